//! Expressions as SQL text, for EXPLAIN.

use std::fmt::{self, Display, Formatter};

use rowhash_core::{ColumnId, DataType};

use crate::{Arithmetic, CastKind, Comparison, Expr, Function, Op};

/// A longer IN list is shown in part.
const ITEMS_SHOWN_MAX: usize = 12;

type Namer<'a> = &'a dyn Fn(ColumnId) -> String;

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Or,
    And,
    Not,
    Test,
    Concat,
    Sum,
    Product,
    Power,
    Atom,
}

impl Expr {
    /// SQL text, with only the parentheses that it needs.
    pub fn display(&self, name: &dyn Fn(ColumnId) -> String) -> String {
        fmt::from_fn(|f| self.write(f, name)).to_string()
    }

    /// Looks through the casts that only pad or rescale.
    fn shown(&self) -> &Self {
        let same_kind = |from: DataType, to: DataType| {
            (from.scale().is_some() && to.scale().is_some())
                || (from.is_text() && from.collation() == to.collation())
        };
        match (&self.op, &self.args[..]) {
            (Op::Cast(CastKind::Implicit), [arg]) if same_kind(arg.data_type, self.data_type) => arg.shown(),
            _ => self,
        }
    }

    fn binding(&self) -> Binding {
        match &self.shown().op {
            Op::Or => Binding::Or,
            Op::And => Binding::And,
            Op::Not => Binding::Not,
            Op::IsNull | Op::Compare(_) | Op::NotDistinct | Op::InList(_) | Op::Like { .. } => Binding::Test,
            Op::Call(Function::Concat) => Binding::Concat,
            Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract) | Op::Call(Function::AddMonthInterval) => {
                Binding::Sum
            }
            Op::Arithmetic(Arithmetic::Power) => Binding::Power,
            Op::Arithmetic(_) => Binding::Product,
            _ => Binding::Atom,
        }
    }

    fn bare<'a>(&'a self, name: Namer<'a>) -> impl Display {
        fmt::from_fn(move |f| self.write(f, name))
    }

    /// The argument at `at`, in parentheses unless it binds more tightly than this expression.
    fn operand<'a>(&'a self, at: usize, name: Namer<'a>) -> impl Display {
        let (arg, own) = (&self.args[at], self.binding());
        let leads_chain = at == 0 && arg.binding() == own && own > Binding::Test;
        let (open, close) = if arg.binding() > own || leads_chain { ("", "") } else { ("(", ")") };
        fmt::from_fn(move |f| write!(f, "{open}{}{close}", arg.bare(name)))
    }

    fn write(&self, f: &mut Formatter, name: Namer) -> fmt::Result {
        let expr = self.shown();
        let (args, bare) = (&expr.args, |at: usize| expr.args[at].bare(name));
        let mut infix = |symbol: &str| separated(f, symbol, (0..args.len()).map(|at| expr.operand(at, name)));
        let call = |f: &mut Formatter, function: &str| {
            write!(f, "{function}({})", fmt::from_fn(|f| separated(f, ", ", (0..args.len()).map(bare))))
        };
        match &expr.op {
            Op::Column(id) => f.write_str(&name(*id)),
            Op::Parameter(index) => write!(f, "${}", index + 1),
            Op::Literal(value) => f.write_str(&value.literal(expr.data_type)),
            Op::And => infix(" AND "),
            Op::Or => infix(" OR "),
            Op::Not => match args[0].op {
                Op::IsNull | Op::InList(_) | Op::Like { .. } => args[0].write_test(f, name, "NOT "),
                _ => write!(f, "NOT ({})", bare(0)),
            },
            Op::IsNull | Op::InList(_) | Op::Like { .. } => expr.write_test(f, name, ""),
            Op::Compare(op) => infix(&format!(" {op} ")),
            Op::NotDistinct => infix(" IS NOT DISTINCT FROM "),
            Op::Case => {
                f.write_str("CASE")?;
                for at in (0..args.len() - 1).step_by(2) {
                    write!(f, " WHEN {} THEN {}", bare(at), bare(at + 1))?;
                }
                write!(f, " ELSE {} END", bare(args.len() - 1))
            }
            Op::Tentative => write!(f, "TENTATIVELY ({})", bare(0)),
            Op::Coalesce => call(f, "COALESCE"),
            Op::Arithmetic(op) => infix(&format!(" {op} ")),
            Op::Cast(_) => write!(f, "CAST({} AS {})", bare(0), expr.data_type),
            Op::Call(function) => match function {
                Function::Concat => infix(" || "),
                Function::AddMonthInterval => {
                    write!(f, "{} + INTERVAL '{}' MONTH", expr.operand(0, name), bare(1))
                }
                Function::Extract(field) => write!(f, "EXTRACT({} FROM {})", keyword(field), bare(0)),
                Function::Trim(side) => write!(f, "TRIM({} {} FROM {})", keyword(side), bare(1), bare(0)),
                Function::HashBucket(_) => call(f, "HASHBUCKET"),
                Function::HashAmp(_) => call(f, "HASHAMP"),
                Function::HashBakAmp(_) => call(f, "HASHBAKAMP"),
                Function::AddMonths => call(f, "ADD_MONTHS"),
                Function::CharacterLength => call(f, "CHARACTER_LENGTH"),
                Function::Scalar(scalar) if matches!(scalar.name(), "CAST" | "TRYCAST") => {
                    write!(f, "{}({} AS {})", scalar.name(), bare(0), expr.data_type)
                }
                _ if let Some((.., suffix)) = crate::partition::number_parts(expr) => {
                    write!(f, "{}{suffix}", bare(0))
                }
                Function::Scalar(scalar) => call(f, scalar.name()),
                Function::Substring => call(f, "SUBSTR"),
                _ => call(f, &keyword(function)),
            },
        }
    }

    /// Writes a test that takes its NOT inside.
    fn write_test(&self, f: &mut Formatter, name: Namer, not: &str) -> fmt::Result {
        write!(f, "{} ", self.operand(0, name))?;
        match &self.op {
            Op::InList(values) => {
                let shown =
                    values.iter().take(ITEMS_SHOWN_MAX).map(|value| value.literal(self.args[0].data_type));
                let hidden = values.len().saturating_sub(ITEMS_SHOWN_MAX);
                write!(f, "{not}IN (")?;
                separated(f, ", ", shown.chain((hidden > 0).then(|| format!("and {hidden} more"))))?;
                f.write_str(")")
            }
            Op::Like { escape } => {
                write!(f, "{not}LIKE {}", self.operand(1, name))?;
                escape.map_or(Ok(()), |escape| write!(f, " ESCAPE '{escape}'"))
            }
            _ => write!(f, "IS {not}NULL"),
        }
    }
}

fn separated(f: &mut Formatter, separator: &str, items: impl Iterator<Item = impl Display>) -> fmt::Result {
    items.enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { separator }))
}

/// The SQL word that a variant is named for.
fn keyword(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_uppercase()
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        })
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "MOD",
            Self::Power => "**",
        })
    }
}
