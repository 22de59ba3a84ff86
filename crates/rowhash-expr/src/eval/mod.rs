//! Runs an expression on batch after batch.
//!
//! An expression becomes a tree of nodes, each holding what its kernel prepares once: a compiled
//! pattern, a set, results for a dictionary. Inside the tree a constant is a vector of one row.

mod control;
mod per_entry;

use std::borrow::Cow;
use std::rc::Rc;

use rowhash_core::hash::RowHasher;
use rowhash_core::{Batch, Collation, ColumnId, DataType, Layout, Result, Value, Values, Vector, simd};

use self::control::Need;
use self::per_entry::PerEntry;
use crate::cast::{Rules, convert};
use crate::kernel::like::{self, Pattern};
use crate::kernel::members::Members;
use crate::kernel::{self, Operands, arithmetic, compare, expand};
use crate::{Arithmetic, CastKind, Comparison, Expr, Function, Op, Scalar, build};

/// The column of [`Kernel::Composed`].
const COMPUTED: ColumnId = ColumnId(0);

/// Evaluates one expression. It remembers work between batches, so each thread has its own.
pub struct Evaluator(Node);

impl Evaluator {
    pub fn new(expr: &Expr) -> Self {
        let (node, inputs) = Node::compile(expr);
        Self(node.per_entry(inputs))
    }

    /// The value for each row.
    pub fn evaluate(&mut self, batch: &mut Batch) -> Result<Rc<Vector>> {
        if batch.is_empty() {
            return Ok(Vector::repeat(&Value::Null, self.0.data_type.layout(), 0).with_nulls(None).into());
        }
        Ok(expand(self.0.evaluate(batch, Need::Value)?, batch.len()))
    }

    /// The places, ascending, at which a condition is TRUE.
    pub fn select(&mut self, batch: &mut Batch) -> Result<Vec<u32>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        if let Kernel::PerEntry(per_entry) = &mut self.0.kernel {
            return per_entry.select(&mut self.0.args[0], batch);
        }
        self.0.select(batch)
    }
}

struct Node {
    kernel: Kernel,
    args: Vec<Node>,
    arg_types: Vec<DataType>,
    data_type: DataType,
    /// Set once rows that were not wanted have raised an error here.
    has_failed: bool,
}

enum Kernel {
    Column(ColumnId),
    Constant(Vector),
    Parameter(usize),
    /// AND, which FALSE settles, or OR, which TRUE settles.
    Chain {
        settled_by: bool,
    },
    Tentative,
    Case,
    Coalesce,
    PerEntry(Box<PerEntry>),
    /// The second argument, on a batch whose only column is the value of the first.
    Composed,
    Scalar(Scalar),
    /// Needs all of its arguments for every row.
    Eager(Eager),
}

enum Eager {
    Not,
    IsNull,
    Compare(Comparison),
    NotDistinct,
    InList(Members),
    Like(Box<Pattern>),
    LikeVarying { escape: Option<char> },
    Arithmetic(Arithmetic),
    Cast(Rules),
    HashRow(RowHasher),
    NullIf,
    Call(Function),
}

/// The columns that a subtree reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Inputs {
    None,
    /// Text, or a date or exact number, which may well have few distinct values.
    One(ColumnId, DataType),
    Other,
}

impl Node {
    fn compile(expr: &Expr) -> (Self, Inputs) {
        let args: Vec<_> = expr.args.iter().map(Self::compile).collect();
        let inputs = match expr.op {
            Op::Column(id) if PerEntry::takes(expr.data_type) => Inputs::One(id, expr.data_type),
            // Results kept for a dictionary would outlast a parameter's value.
            Op::Column(_) | Op::Parameter(_) => Inputs::Other,
            // One bad entry would make a tentative condition pass every row that uses the dictionary.
            Op::Tentative => Inputs::Other,
            // This needs no values, which a look-up would read.
            Op::IsNull if expr.args[0].as_column().is_some() => Inputs::Other,
            _ if expr.op.is_volatile() => Inputs::Other,
            _ => args.iter().fold(Inputs::None, |all, &(_, more)| match (all, more) {
                (Inputs::None, only) | (only, Inputs::None) => only,
                _ if all == more => all,
                _ => Inputs::Other,
            }),
        };
        let args = args.into_iter().map(|(arg, own)| if own == inputs { arg } else { arg.per_entry(own) });
        let node = Self::new(Kernel::compile(expr), args.collect(), expr.data_type);
        (if inputs == Inputs::Other && !expr.op.is_volatile() { node.per_day() } else { node }, inputs)
    }

    /// Arranges for a costly function of a computed date, such as a timestamp's, to run once for each day.
    fn per_day(mut self) -> Self {
        let is_costly = match &self.kernel {
            Kernel::Eager(Eager::Cast(_)) => self.data_type.is_text(),
            kernel => matches!(kernel, Kernel::Scalar(_) | Kernel::Eager(Eager::Call(Function::AddMonths))),
        };
        let is_constant = |arg: &Self| matches!(arg.kernel, Kernel::Constant(_));
        let (date, data_type) = match &mut self.args[..] {
            [date, others @ ..]
                if is_costly && date.data_type == DataType::Date && others.iter().all(is_constant) =>
            {
                (
                    std::mem::replace(date, Self::new(Kernel::Column(COMPUTED), Vec::new(), DataType::Date)),
                    self.data_type,
                )
            }
            _ => return self,
        };
        Self::new(
            Kernel::Composed,
            vec![date, self.per_entry(Inputs::One(COMPUTED, DataType::Date))],
            data_type,
        )
    }

    fn new(kernel: Kernel, args: Vec<Self>, data_type: DataType) -> Self {
        let arg_types = args.iter().map(|arg| arg.data_type).collect();
        Self { kernel, args, arg_types, data_type, has_failed: false }
    }

    /// Arranges for a function of one column to run once for each of its values, where a look-up is cheaper.
    fn per_entry(self, inputs: Inputs) -> Self {
        match (inputs, self.data_type) {
            (Inputs::One(column, of), data_type)
                if !self.args.is_empty() && (of.layout() == Layout::Text || self.goes_row_by_row()) =>
            {
                Self::new(Kernel::PerEntry(PerEntry::new(column, of).into()), vec![self], data_type)
            }
            _ => self,
        }
    }

    /// The result has one row if it is the same for all. The batch is not empty.
    fn evaluate(&mut self, batch: &mut Batch, need: Need) -> Result<Rc<Vector>> {
        let (args, layout) = (&mut self.args, self.data_type.layout());
        match &mut self.kernel {
            Kernel::Column(id) => batch.column(*id),
            Kernel::Constant(vector) => Ok(vector.clone().into()),
            Kernel::Parameter(index) => Ok(Vector::repeat(batch.parameter(*index), layout, 1).into()),
            Kernel::Chain { settled_by } => control::chain(args, batch, *settled_by, need).map(Rc::new),
            Kernel::Tentative => {
                Ok(args[0].evaluate(batch, need).unwrap_or_else(|_| Rc::new(Values::Bool(vec![true]).into())))
            }
            Kernel::Case => control::case(args, batch, layout),
            Kernel::Coalesce => control::coalesce(args, batch, layout),
            Kernel::PerEntry(per_entry) => per_entry.evaluate(&mut args[0], batch, need),
            Kernel::Composed => {
                let computed = args[0].evaluate(batch, Need::Value)?;
                let mut own = Batch::new(computed.len());
                own.add(COMPUTED, computed);
                args[1].evaluate(&mut own, need)
            }
            Kernel::Scalar(scalar) => {
                scalar.run(&evaluate_all(args, batch)?, batch.len(), self.data_type).map(Rc::new)
            }
            Kernel::Eager(Eager::IsNull) if let Kernel::Column(id) = args[0].kernel => {
                Ok(Rc::new(Values::Bool(batch.nulls(id)?.unwrap_or_else(|| vec![false])).into()))
            }
            Kernel::Eager(eager) => eager.run(evaluate_all(args, batch)?, &self.arg_types, self.data_type),
        }
    }

    fn select(&mut self, batch: &mut Batch) -> Result<Vec<u32>> {
        let condition = expand(self.evaluate(batch, Need::Truth)?, batch.len());
        Ok(simd::positions(&compare::truth(Rc::unwrap_or_clone(condition))))
    }
}

fn evaluate_all(args: &mut [Node], batch: &mut Batch) -> Result<Vec<Rc<Vector>>> {
    args.iter_mut().map(|arg| arg.evaluate(batch, Need::Value)).collect()
}

impl Kernel {
    fn compile(expr: &Expr) -> Self {
        let collation = collation(expr.args.iter().map(|arg| arg.data_type));
        Self::Eager(match &expr.op {
            Op::Column(id) => return Self::Column(*id),
            Op::Literal(value) => return Self::Constant(Vector::repeat(value, expr.data_type.layout(), 1)),
            Op::Parameter(index) => return Self::Parameter(*index),
            Op::And => return Self::Chain { settled_by: false },
            Op::Or => return Self::Chain { settled_by: true },
            Op::Tentative => return Self::Tentative,
            Op::Case => return Self::Case,
            Op::Coalesce => return Self::Coalesce,
            Op::Call(Function::Scalar(scalar)) => return Self::Scalar(scalar.clone()),
            Op::Not => Eager::Not,
            Op::IsNull => Eager::IsNull,
            Op::Compare(op) => Eager::Compare(*op),
            Op::NotDistinct => Eager::NotDistinct,
            Op::InList(values) => Eager::InList(Members::new(values, collation)),
            &Op::Like { escape } => match expr.args[1].as_literal() {
                Some(Value::Text(written)) if let Ok(pattern) = Pattern::new(written, escape, collation) => {
                    Eager::Like(pattern.into())
                }
                _ => Eager::LikeVarying { escape },
            },
            Op::Arithmetic(op) => Eager::Arithmetic(*op),
            &Op::Cast(kind) => {
                Eager::Cast(Rules { kind, lossless: false, constant: expr.args[0].as_literal().is_some() })
            }
            Op::Call(Function::HashRow) => {
                Eager::HashRow(RowHasher::new(expr.args.iter().map(|arg| arg.data_type)))
            }
            Op::Call(Function::NullIf) => Eager::NullIf,
            Op::Call(function) => Eager::Call(function.clone()),
        })
    }
}

impl Eager {
    fn run(&mut self, mut args: Vec<Rc<Vector>>, types: &[DataType], to: DataType) -> Result<Rc<Vector>> {
        let operands = || Operands::new(args.iter().map(Rc::as_ref));
        let collation = || collation(types.iter().copied());
        let first = &*args[0];
        Ok(Rc::new(match self {
            Self::Not => operands().finish(Values::Bool(simd::map(kernel::bools(first), |value| !value))),
            Self::IsNull => Values::Bool(first.nulls.clone().unwrap_or_else(|| vec![false])).into(),
            Self::Compare(op) => compare::compare(*op, operands(), collation()),
            Self::NotDistinct => compare::not_distinct(first, &args[1], collation()),
            Self::InList(members) => members.test(first),
            Self::Like(pattern) => pattern.test(first),
            Self::LikeVarying { escape } => like::test_varying(operands(), *escape, collation())?,
            Self::Arithmetic(op) => arithmetic::apply(*op, operands(), types, to)?,
            Self::Cast(rules) => match convert(first, types[0], to, *rules)? {
                Cow::Owned(converted) => converted,
                Cow::Borrowed(_) => return Ok(args.swap_remove(0)),
            },
            Self::HashRow(hasher) => kernel::hash_row(hasher, args),
            Self::NullIf => {
                let (compared_as, _) = build::comparison_types(types[0], types[1])?;
                let rules = Rules { kind: CastKind::Implicit, lossless: false, constant: false };
                let converted = convert(first, types[0], compared_as, rules)?;
                let operands = Operands::new([&*converted, &*args[1]]);
                let mut nulls = compare::truth(compare::compare(Comparison::Eq, operands, collation()));
                if let Some(own) = &first.nulls {
                    nulls = kernel::zip(&nulls, own, |equal, null| equal | null);
                }
                Rc::unwrap_or_clone(expand(args.swap_remove(0), nulls.len())).with_nulls(Some(nulls))
            }
            Self::Call(function) => kernel::call(function, operands(), types, to)?,
        }))
    }
}

/// The collation under which text operands of these types meet.
fn collation(types: impl Iterator<Item = DataType>) -> Collation {
    types.map(DataType::collation).fold(Collation::CaseBlind, Collation::with)
}
