//! A function that brings its own kernel, so that all of it is written in one place.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rowhash_core::{DataType, Result, Vector};

use crate::kernel::Operands;
use crate::{Expr, Function, Op};

type StrictKernel = dyn Fn(Operands, DataType) -> Result<Vector> + Send + Sync;
type LenientKernel = dyn Fn(&[&Vector], DataType) -> Result<Vector> + Send + Sync;

/// Two are the same if their names and details are.
#[derive(Clone)]
pub struct Scalar(Arc<Parts>);

struct Parts {
    name: &'static str,
    detail: String,
    can_fail: bool,
    kernel: Kernel,
}

enum Kernel {
    Strict(Box<StrictKernel>),
    Lenient(Box<LenientKernel>),
    Volatile(Box<StrictKernel>),
}

impl Scalar {
    /// Gives NULL for any NULL argument. `kernel` gets the arguments and the result's type. `detail` must
    /// tell apart everything that it captures, such as a format or the types of the arguments.
    pub(crate) fn new(
        name: &'static str,
        detail: impl ToString,
        can_fail: bool,
        kernel: impl Fn(Operands, DataType) -> Result<Vector> + Send + Sync + 'static,
    ) -> Self {
        Self::of(name, detail.to_string(), can_fail, Kernel::Strict(Box::new(kernel)))
    }

    /// Sees NULL arguments. A vector of one row stands for that value in every row.
    pub(crate) fn lenient(
        name: &'static str,
        detail: impl ToString,
        can_fail: bool,
        kernel: impl Fn(&[&Vector], DataType) -> Result<Vector> + Send + Sync + 'static,
    ) -> Self {
        Self::of(name, detail.to_string(), can_fail, Kernel::Lenient(Box::new(kernel)))
    }

    /// Runs for every row, whatever its arguments, and needs none. It equals only its own copies.
    pub(crate) fn volatile(
        name: &'static str,
        detail: impl fmt::Display,
        can_fail: bool,
        kernel: impl Fn(Operands, DataType) -> Result<Vector> + Send + Sync + 'static,
    ) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let detail = format!("{detail} #{}", CALLS.fetch_add(1, Ordering::Relaxed));
        Self::of(name, detail, can_fail, Kernel::Volatile(Box::new(kernel)))
    }

    fn of(name: &'static str, detail: String, can_fail: bool, kernel: Kernel) -> Self {
        Self(Arc::new(Parts { name, detail, can_fail, kernel }))
    }

    /// A call, folded if it has arguments and they are constants.
    pub(crate) fn call(self, args: impl IntoIterator<Item = Expr>, data_type: DataType) -> Expr {
        Expr::new(Op::Call(Function::Scalar(self)), args.into_iter().collect(), data_type).fold_root()
    }

    pub fn name(&self) -> &'static str {
        self.0.name
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    pub(crate) fn is_strict(&self) -> bool {
        !matches!(self.0.kernel, Kernel::Lenient(_))
    }

    pub(crate) fn is_volatile(&self) -> bool {
        matches!(self.0.kernel, Kernel::Volatile(_))
    }

    pub(crate) fn run(&self, args: &[Rc<Vector>], rows: usize, to: DataType) -> Result<Vector> {
        let args = args.iter().map(Rc::as_ref);
        match &self.0.kernel {
            Kernel::Strict(kernel) => kernel(Operands::new(args), to),
            Kernel::Lenient(kernel) => kernel(&args.collect::<Vec<_>>(), to),
            Kernel::Volatile(kernel) => kernel(Operands::spanning(args.collect(), rows), to),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        (self.0.name, &self.0.detail) == (other.0.name, &other.0.detail)
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.0.name, self.0.detail)
    }
}

impl serde::Serialize for Scalar {
    fn serialize<S: serde::Serializer>(&self, _: S) -> std::result::Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("todo"))
    }
}

impl<'de> serde::Deserialize<'de> for Scalar {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> std::result::Result<Self, D::Error> {
        Err(serde::de::Error::custom("todo"))
    }
}
