//! What can be known about an expression without any rows: its constant parts, and whether it can
//! raise an error.

use rowhash_core::{Batch, DataType, Layout, Value};

use crate::kernel::arithmetic::{Interval, dividend_shift, interval};
use crate::kernel::ten_to;
use crate::{Arithmetic, CastKind, Evaluator, Expr, Function, Op};

impl Expr {
    /// Turns constant subtrees into literals. One that fails is left for run time.
    #[must_use]
    pub fn fold(mut self) -> Self {
        self.args = self.args.into_iter().map(Self::fold).collect();
        self.fold_root()
    }

    /// Folds this node, whose arguments are already folded. It keeps its own attributes, and does not
    /// take on those of a branch that it is reduced to.
    pub(crate) fn fold_root(mut self) -> Self {
        Self { attributes: self.attributes.take(), ..self.reduced() }
    }

    fn reduced(self) -> Self {
        let data_type = self.data_type;
        let is_null = |arg: &Self| arg.as_literal() == Some(&Value::Null);
        let expr = match self.op {
            Op::And => Self::and(self.args),
            Op::Or => Self::or(self.args),
            Op::Case => return prune_case(self.args, data_type),
            Op::Coalesce => return prune_coalesce(self.args, data_type),
            _ if self.op.is_strict() && self.args.iter().any(is_null) => {
                Self::literal(Value::Null, data_type)
            }
            _ => self,
        };
        if expr.args.is_empty()
            || expr.op.is_volatile()
            || expr.args.iter().any(|arg| arg.as_literal().is_none())
        {
            return expr;
        }
        match Evaluator::new(&expr).evaluate(&mut Batch::new(1)) {
            Ok(vector) => Self::literal(vector.value(0), data_type),
            Err(_) => expr,
        }
    }

    /// False only if no row can make this raise an error, so that it may run on rows which a join
    /// or another condition would have removed.
    pub fn can_fail(&self) -> bool {
        self.safe_range().is_none()
    }

    /// If nothing can fail, limits on the held value. They mean nothing unless its layout is exact.
    fn safe_range(&self) -> Option<Interval> {
        if self.op == Op::Tentative {
            return Some((0, 0));
        }
        let ranges = self.args.iter().map(Self::safe_range).collect::<Option<Vec<_>>>()?;
        let limits = self.data_type.range().unwrap_or((0, 0));
        let exact = self.data_type.layout() == Layout::Exact;
        let times = |range, factor| interval(Arithmetic::Multiply, range, (factor, factor), limits);
        let type_of = |at: usize| self.args[at].data_type;
        let safe = match &self.op {
            &Op::Literal(Value::Exact(value)) => return Some((value, value)),
            Op::Arithmetic(_) if !exact => false,
            Op::Arithmetic(op @ (Arithmetic::Divide | Arithmetic::Modulo)) => {
                let shift = dividend_shift(type_of(0), type_of(1), self.data_type);
                let fits = || {
                    interval(Arithmetic::Multiply, ranges[0], (0, 10_i128.checked_pow(shift.into())?), limits)
                };
                ranges[1].0 > 0 && (*op == Arithmetic::Modulo || fits().is_some())
            }
            Op::Arithmetic(op) => return interval(*op, ranges[0], ranges[1], limits),
            Op::Cast(kind) => match (type_of(0).scale(), self.data_type.scale()) {
                (Some(from), Some(to)) if from <= to => return times(ranges[0], ten_to(to - from)),
                (Some(from), Some(to)) => {
                    let size = ranges[0].0.abs().max(ranges[0].1.abs());
                    size / ten_to(from - to) < limits.1
                }
                _ => match (type_of(0), self.data_type) {
                    (DataType::Null, _) | (DataType::Date, DataType::Integer | DataType::BigInt) => true,
                    (DataType::Date, DataType::Timestamp { .. })
                    | (DataType::Timestamp { zoned: false, .. }, DataType::Date) => true,
                    (from, DataType::Float) => from.is_numeric() || from == DataType::Date,
                    (from, DataType::Number) => from.scale().is_some(),
                    (_, to) => (to.is_text() || to.is_bytes()) && *kind != CastKind::Assign,
                },
            },
            Op::Like { escape } => escape.is_none() || self.args[1].as_literal().is_some(),
            Op::Call(function) => match function {
                Function::HashBucket(map) => return Some((0, map.last_bucket().0.into())),
                Function::HashAmp(map) | Function::HashBakAmp(map) => {
                    ranges[0].0 >= 0 && ranges[0].1 <= i128::from(map.last_bucket().0)
                }
                Function::Extract(_) => return Some((1, 9999)),
                Function::HashRow
                | Function::Upper
                | Function::Lower
                | Function::Spelling
                | Function::CharacterLength
                | Function::Index => true,
                Function::Concat => {
                    !matches!(self.data_type, DataType::VarChar { length: DataType::LENGTH_MAX, .. })
                }
                Function::Substring => ranges.get(2).is_none_or(|count| count.0 >= 0),
                Function::Trim(_) => {
                    matches!(self.args[1].as_literal(), Some(Value::Text(text)) if text.len() == 1)
                }
                Function::Scalar(scalar) => !scalar.can_fail(),
                Function::Abs => -ranges[0].0 <= limits.1,
                Function::NullIf => type_of(0).hashes_like(type_of(1)),
                _ => false,
            },
            _ => true,
        };
        safe.then_some(limits)
    }
}

/// Drops the branches that no row can reach.
fn prune_case(args: Vec<Expr>, data_type: DataType) -> Expr {
    let (mut kept, mut args) = (Vec::new(), args.into_iter());
    while let Some(when) = args.next() {
        let otherwise = match (when.as_literal(), args.next()) {
            (_, None) => when,
            (Some(Value::Bool(true)), Some(result)) => result,
            (Some(_), Some(_)) => continue,
            (None, Some(result)) => {
                kept.extend([when, result]);
                continue;
            }
        };
        kept.push(otherwise);
        break;
    }
    choice(Op::Case, kept, data_type)
}

/// Drops NULLs, and whatever follows another literal.
fn prune_coalesce(mut args: Vec<Expr>, data_type: DataType) -> Expr {
    args.retain(|arg| arg.as_literal() != Some(&Value::Null));
    if let Some(literal) = args.iter().position(|arg| arg.as_literal().is_some()) {
        args.truncate(literal + 1);
    }
    choice(Op::Coalesce, args, data_type)
}

fn choice(op: Op, mut args: Vec<Expr>, data_type: DataType) -> Expr {
    match args.len() {
        0 => Expr::literal(Value::Null, data_type),
        1 => args.remove(0),
        _ => Expr::new(op, args, data_type),
    }
}
