//! A function that brings its own kernel, so that all of it is written in one place.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rowhash_core::{DataType, Result, Vector};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::kernel::Operands;
use crate::recipe::{self, Origin, Recipe};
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
    origin: Option<Arc<Origin>>,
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
        let origin = recipe::running();
        debug_assert!(origin.is_some(), "the constructor of {name} must record its recipe");
        let scalar = Self(Arc::new(Parts { name, detail, can_fail, kernel, origin }));
        recipe::note_made(&scalar);
        scalar
    }

    /// A call, folded if it has arguments and they are constants.
    pub(crate) fn call(self, args: impl IntoIterator<Item = Expr>, data_type: DataType) -> Expr {
        Expr::new(Op::Call(Function::Scalar(self)), args.into_iter().collect(), data_type).fold_root()
    }

    pub fn name(&self) -> &'static str {
        self.0.name
    }

    pub(crate) fn recipe(&self) -> Option<&Recipe> {
        self.0.origin.as_ref().map(|origin| &origin.recipe)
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

#[derive(Serialize, Deserialize)]
struct Sent<'a> {
    name: Cow<'a, str>,
    detail: Cow<'a, str>,
    recipe: Cow<'a, Recipe>,
    args: Cow<'a, [Expr]>,
    now: i64,
}

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Parts { name, detail, origin, .. } = &*self.0;
        let lacking = || ser::Error::custom(format!("{name} has no recipe"));
        let Origin { recipe, args, now } = origin.as_deref().ok_or_else(lacking)?;
        let (recipe, now) = (Cow::Borrowed(recipe), now.get().copied().unwrap_or(0));
        Sent { name: (*name).into(), detail: detail.into(), recipe, args: args.into(), now }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Sent { name, detail, recipe, args, now } = Sent::deserialize(deserializer)?;
        let made = recipe.into_owned().replay(args.into_owned(), now).map_err(de::Error::custom)?;
        // A volatile scalar's detail is its own.
        let is_same = |made: &Self| made.name() == name && (made.is_volatile() || made.0.detail == detail);
        made.into_iter().rfind(is_same).ok_or_else(|| de::Error::custom(format!("{name} cannot be rebuilt")))
    }
}
