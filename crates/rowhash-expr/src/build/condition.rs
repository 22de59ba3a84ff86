//! Comparisons, IN and LIKE.
//!
//! Invariant: a literal is converted rather than what it is compared with, wherever that gives the
//! same answer. A bare column can be tested inside storage and looked up by its hash.

use std::cmp::Ordering;

use rowhash_core::calendar::Civil;
use rowhash_core::number::{Number, Rounding};
use rowhash_core::{Code, ColumnId, DataType, Error, Result, Value};

use super::{at_scale, common_type, convert, decimal, digits, node, padded, read_as, text};
use crate::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};
use crate::kernel::Operands;
use crate::kernel::like::Pattern;
use crate::recipe::Recipe;
use crate::{Expr, Op, Scalar, temporal};

/// Checks that `expr` can stand where a condition is needed.
pub fn condition(expr: Expr) -> Result<Expr> {
    match expr.data_type {
        DataType::Boolean | DataType::Null => convert(expr, DataType::Boolean),
        other => Err(Error::new(
            Code::Syntax,
            format!("a value of type {other} stands where a condition is needed"),
        )
        .hint("Compare it with something, as in x <> 0.")),
    }
}

pub fn not(expr: Expr) -> Result<Expr> {
    Ok(test(Op::Not, vec![condition(expr)?]))
}

pub fn is_null(expr: Expr) -> Expr {
    test(Op::IsNull, vec![expr])
}

fn test(op: Op, args: Vec<Expr>) -> Expr {
    node(op, args, DataType::Boolean)
}

/// A lone literal ends up on the right, and so does a parameter that is compared with a column.
pub fn compare(op: Comparison, left: Expr, right: Expr) -> Result<Expr> {
    if left.as_literal().is_some() && right.as_literal().is_none() || is_column_and_parameter(&right, &left) {
        return compare(op.flipped(), right, left);
    }
    if let Some(test) = temporal::compare_with_day(op, &left, &right) {
        return Ok(test);
    }
    let (left_type, right_type) = comparison_types(left.data_type, right.data_type)?;
    // Exact literals are left as they are, since bringing one to another scale can overflow.
    let exact =
        right.as_literal().is_some() && right_type.scale().is_some() && right.data_type.scale().is_some();
    let right = if exact { right } else { compared_as(right, right_type, &left)? };
    if !left.data_type.hashes_like(right.data_type)
        && let Some((op, held)) = restate(op, left.data_type, &right)
    {
        let literal = Expr::literal(Value::Exact(held), left.data_type);
        return Ok(test(Op::Compare(op), vec![left, literal]));
    }
    if !left.data_type.hashes_like(left_type)
        && is_column_and_parameter(&left, &right)
        && let Some(bound) = bound_for(op, left.data_type, &right)
    {
        return Ok(test(Op::Compare(op), vec![left, bound]));
    }
    let left = compared_as(left, left_type, &right)?;
    let right = compared_as(right, right_type, &left)?;
    Ok(test(Op::Compare(op), vec![left, right]))
}

fn is_column_and_parameter(column: &Expr, other: &Expr) -> bool {
    column.as_column().is_some() && other.has_parameters() && other.columns().is_empty()
}

/// What [`restate`] does for a literal, done at each execution: the value at a column's own scale that gives
/// the same answers under `op` as `number`. It may lie just outside the column's type.
pub(crate) fn bound_for(op: Comparison, column: DataType, number: &Expr) -> Option<Expr> {
    let (scale, (min, max), from) = (column.scale()?, column.range()?, number.data_type);
    let (whole_digits, _) = digits(column);
    let precision = whole_digits + scale;
    // Beyond 15 digits, several values can equal one FLOAT.
    let is_ambiguous = from == DataType::Float && precision > 15 && matches!(op, Eq | Ne);
    if !from.is_numeric() || precision == DataType::PRECISION_MAX || is_ambiguous {
        return None;
    }
    let kernel = move |operands: Operands, to| {
        let numbers = operands.vector(0);
        operands.make_exact(to, |row| {
            let range = equal_range(column, &Expr::literal(numbers.value(row), from));
            Ok(range.map(|(equal, greater)| match op {
                Eq | Ne if greater == equal => max + 1,
                Eq | Ne | Lt | Ge => equal.clamp(min - 1, max + 1),
                Le | Gt => greater.clamp(min, max + 1) - 1,
            }))
        })
    };
    let _recording = Recipe::Bound(op, column).record([number]);
    let bound = Scalar::new("BOUND", format!("{op:?} {column} {from}"), false, kernel);
    Some(bound.call([number.clone()], decimal(whole_digits + 1, scale)))
}

/// Both operands of a comparison, in types that hash alike.
pub(crate) fn comparable(left: Expr, right: Expr) -> Result<(Expr, Expr)> {
    let (left_type, right_type) = comparison_types(left.data_type, right.data_type)?;
    let right = compared_as(right, right_type, &left)?;
    Ok((compared_as(left, left_type, &right)?, right))
}

/// Text that is compared with a date or a time is read by that operand's FORMAT. A number
/// with a FORMAT such as '99:99:99' counts as a time.
fn compared_as(operand: Expr, to: DataType, other: &Expr) -> Result<Expr> {
    if to.hashes_like(operand.data_type) {
        return Ok(operand);
    }
    let shows_clock =
        |format: &str| format.contains(':') && format.chars().all(|letter| "9:.".contains(letter));
    read_as(operand, to, other.format().filter(|format| !to.is_numeric() || shows_clock(format)))
}

/// The types as which two operands are compared.
pub(crate) fn comparison_types(left: DataType, right: DataType) -> Result<(DataType, DataType)> {
    use DataType::{Boolean, ByteInt, Date, Float, Integer, Null};
    let converts = |data_type: DataType| data_type.is_numeric() || data_type.is_text() || data_type == Date;
    Ok(match (left, right) {
        _ if left.hashes_like(right) => (left, right),
        (Null, other) | (other, Null) => (other, other),
        // A BOOLEAN column is a BYTEINT.
        (Boolean, _) if right.is_numeric() => comparison_types(ByteInt, right)?,
        (_, Boolean) if left.is_numeric() => comparison_types(left, ByteInt)?,
        _ if left.is_temporal() || right.is_temporal() => {
            let common = temporal::comparison_type(left, right)?;
            (common, common)
        }
        _ if !converts(left) || !converts(right) => {
            let error = Error::new(Code::TypeMismatch, format!("{left} cannot be compared with {right}"));
            let has_bytes = left.is_bytes() || right.is_bytes();
            return Err(if has_bytes { error.hint("Write bytes as in '0AFF'XB.") } else { error });
        }
        (Date, other) | (other, Date) if other.is_text() => (Date, Date),
        (Date, _) => comparison_types(Integer, right)?,
        (_, Date) => comparison_types(left, Integer)?,
        // Teradata refuses these, since a FLOAT would make different values equal.
        _ if is_long(left) && is_long(right) && left.is_text() != right.is_text() => {
            (DataType::Number, DataType::Number)
        }
        _ if left.is_text() || right.is_text() => (Float, Float),
        _ if (left.is_number() || right.is_number()) && common_type(left, right)? == DataType::Number => {
            (DataType::Number, DataType::Number)
        }
        _ => match (left.scale(), right.scale()) {
            (Some(left_scale), Some(right_scale)) => {
                (at_scale(left, right_scale), at_scale(right, left_scale))
            }
            _ => (Float, Float),
        },
    })
}

/// Whether a value can have more digits than a FLOAT keeps.
fn is_long(data_type: DataType) -> bool {
    match data_type {
        DataType::Char { length, .. } | DataType::VarChar { length, .. } => length > 16,
        DataType::Decimal { precision, .. } => precision > 16,
        _ => data_type == DataType::BigInt || data_type.is_number(),
    }
}

/// Restates `x op literal` as a comparison with a value of x's own exact or DATE type:
/// `x < 2.5` becomes `x <= 2` for an integer x.
fn restate(op: Comparison, data_type: DataType, literal: &Expr) -> Option<(Comparison, i128)> {
    let (min, max) = data_type.range()?;
    let (equal, greater) = equal_range(data_type, literal)?;
    let (equal, greater) = (equal.clamp(min, max + 1), greater.clamp(min, max + 1));
    // These two still give NULL for NULL.
    let (never, always) = ((Lt, min), (Ge, min));
    Some(match op {
        _ if greater == equal + 1 => (op, equal),
        Eq | Ne if greater > equal => return None,
        Eq => never,
        Ne => always,
        Lt | Le => match if op == Lt { equal } else { greater } {
            end if end > min => (Le, end - 1),
            _ => never,
        },
        Ge | Gt => match if op == Ge { equal } else { greater } {
            start if start <= max => (Ge, start),
            _ => never,
        },
    })
}

/// The first held value that is not less than `literal`, and the first that is greater. Either may be
/// outside the type.
fn equal_range(data_type: DataType, literal: &Expr) -> Option<(i128, i128)> {
    let number = match (literal.as_literal()?, literal.data_type) {
        _ if data_type.is_temporal() => return None,
        (&Value::Float(value), _) => {
            let scale = data_type.scale().unwrap_or(0);
            return search(data_type, |number| {
                crate::cast::to_float(number, scale).total_cmp(&(value + 0.0))
            });
        }
        (&Value::Exact(held), own) => Number::new(held, own.scale()?),
        (Value::Text(bytes), DataType::Number) => Number::decode(bytes),
        _ => return None,
    };
    let Some(scale) = data_type.scale() else {
        return search(data_type, |date| Number::new(date, 0).cmp(&number));
    };
    let far = if number < Number::ZERO { i128::MIN } else { i128::MAX };
    let held = |rounding| number.held(scale, rounding).unwrap_or(far);
    Some((held(Rounding::Ceiling), held(Rounding::Floor).saturating_add(1)))
}

/// As [`equal_range`], given how each value compares as a number. Every conversion to one keeps order.
fn search(data_type: DataType, order: impl Fn(i128) -> Ordering) -> Option<(i128, i128)> {
    let (min, max) = data_type.range()?;
    let number = |held: i128| {
        if data_type == DataType::Date { Civil::of(held as i32).as_integer().into() } else { held }
    };
    let first_reaching = |goal: Ordering| {
        let (mut low, mut high) = (min, max + 1);
        while low < high {
            let middle = low + (high.abs_diff(low) / 2) as i128;
            if order(number(middle)) >= goal { high = middle } else { low = middle + 1 }
        }
        low
    };
    Some((first_reaching(Ordering::Equal), first_reaching(Ordering::Greater)))
}

/// `subject IN (items)`. Literals form a set, which never holds NULL; other items become ORs.
pub fn in_list(subject: Expr, items: Vec<Expr>) -> Result<Expr> {
    // The stand-in shows how each item compares, without a copy of the subject for each.
    let stand_in =
        Expr { attributes: subject.attributes.clone(), ..Expr::column(ColumnId(0), subject.data_type) };
    let mut sets: Vec<(DataType, Expr, Vec<Value>)> = Vec::new();
    let (mut others, mut unmatched) = (Vec::new(), None);
    for item in items {
        if item.as_literal().is_none() {
            others.push(compare(Eq, subject.clone(), item)?);
            continue;
        }
        let equality = compare(Eq, stand_in.clone(), item.clone())?;
        match (&equality.op, &equality.args[..]) {
            (
                Op::Compare(Eq),
                [Expr { data_type, .. }, Expr { op: Op::Literal(value), data_type: own, .. }],
            ) if data_type.collation().with(own.collation()) == data_type.collation() => {
                match sets.iter_mut().find(|(compared_as, ..)| compared_as == data_type) {
                    Some((.., values)) => values.push(value.clone()),
                    None => sets.push((*data_type, item, vec![value.clone()])),
                }
            }
            (Op::Compare(Lt), _) => unmatched = Some(item),
            _ => others.push(compare(Eq, subject.clone(), item)?),
        }
    }
    if let Some(item) = unmatched.filter(|_| sets.is_empty()) {
        others.push(compare(Eq, subject.clone(), item)?);
    }
    let mut tests = Vec::new();
    for (data_type, first_item, values) in sets {
        tests.push(match values.len() {
            1 => compare(Eq, subject.clone(), first_item)?,
            _ => test(Op::InList(values.into()), vec![convert(subject.clone(), data_type)?]),
        });
    }
    Ok(Expr::or(tests.into_iter().chain(others)))
}

/// `subject LIKE pattern ESCAPE escape`.
pub fn like(subject: Expr, pattern: Expr, escape: Option<char>) -> Result<Expr> {
    let pattern = padded(pattern)?;
    let sees_padding = match pattern.as_literal() {
        Some(Value::Text(written)) => {
            Pattern::new(written, escape, pattern.data_type.collation())?.sees_padding()
        }
        _ => true,
    };
    let subject = if sees_padding { padded(subject)? } else { text(subject)? };
    Ok(test(Op::Like { escape }, vec![subject, pattern]))
}
