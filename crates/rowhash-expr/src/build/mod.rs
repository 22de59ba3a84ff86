//! Constructors that apply Teradata's typing rules, with MaxDecimal 38.
//!
//! Each one checks its operands, inserts the casts that the evaluator expects and folds constants.
//! A constant that fails, such as `1 / 0`, is left to fail at run time, because it may stand in a
//! CASE branch that no row reaches.

mod arithmetic;
mod choice;
mod condition;
mod conversion;
pub(crate) mod function;
mod literal;
mod numeric;

use rowhash_core::{Code, Collation, DataType, Error, Result};

pub use self::arithmetic::{arithmetic, negate, sum_type};
pub use self::choice::{case, coalesce, common_type};
pub(crate) use self::condition::{bound_for, comparable, comparison_types};
pub use self::condition::{compare, condition, in_list, is_null, like, not};
pub use self::conversion::{
    Conversion, assign, cast, check_format, converted, default_format, try_cast, with_collation,
};
pub(crate) use self::conversion::{cast_by, constrained, read_as, try_cast_by};
pub use self::function::*;
pub use self::literal::{byte_literal, integer_literal, null, number_literal, text_literal};
pub use crate::temporal::date_literal;
use crate::{CastKind, Expr, Op};

pub(crate) fn node(op: Op, args: Vec<Expr>, data_type: DataType) -> Expr {
    Expr::new(op, args, data_type).fold_root()
}

pub(crate) fn convert(expr: Expr, to: DataType) -> Result<Expr> {
    cast(expr, to, CastKind::Implicit)
}

/// `expr` as CHAR or VARCHAR, for a use in which a CHAR's padding cannot show.
pub(crate) fn text(expr: Expr) -> Result<Expr> {
    if expr.data_type.is_text() { Ok(expr) } else { padded(expr) }
}

/// `expr` as VARCHAR: a CHAR gets its padding, and any other value its FORMAT.
pub(crate) fn padded(expr: Expr) -> Result<Expr> {
    let to = conversion::text_type(&expr)?;
    convert(expr, to)
}

/// `expr` as a number: text is read as FLOAT, a DATE takes its integer form, and an interval is its one field.
pub(crate) fn number(expr: Expr) -> Result<Expr> {
    match expr.data_type {
        data_type if data_type.is_numeric() => Ok(expr),
        DataType::Date | DataType::Null => convert(expr, DataType::Integer),
        DataType::Interval(fields) if fields.fraction == 0 && fields.precision <= 9 => {
            convert(expr, DataType::Integer)
        }
        DataType::Interval(fields) => convert(expr, decimal(fields.precision, fields.fraction)),
        DataType::Boolean => Err(Error::new(Code::Syntax, "a condition stands where a number is needed")
            .hint("Write CASE WHEN condition THEN 1 ELSE 0 END.")),
        _ => convert(expr, DataType::Float),
    }
}

/// `expr` as an integer, without any fraction.
pub(crate) fn whole(expr: Expr) -> Result<Expr> {
    if expr.data_type.is_integer() { Ok(expr) } else { convert(number(expr)?, DataType::BigInt) }
}

pub(crate) fn varchar(length: u32, collation: Collation) -> DataType {
    DataType::VarChar { length, collation }
}

/// The characters that a value of this type takes as text, in its default format.
pub(crate) fn text_length(data_type: DataType) -> u32 {
    crate::cast::text_width(data_type, None)
}

pub(crate) fn text_collation(data_type: DataType) -> Collation {
    if data_type.is_text() || data_type.is_bytes() { data_type.collation() } else { Collation::CaseBlind }
}

/// A NUMBER for every value with these digits. Its point floats only if they are more than 38.
pub(crate) fn fixed_number(whole_digits: u8, scale: u8) -> DataType {
    match whole_digits + scale {
        precision @ ..=DataType::PRECISION_MAX => {
            DataType::FixedNumber { precision: precision.max(1), scale }
        }
        _ => DataType::Number,
    }
}

/// A DECIMAL with room for `whole_digits` before the point, as far as 38 digits allow.
pub(crate) fn decimal(whole_digits: u8, scale: u8) -> DataType {
    DataType::Decimal { precision: (whole_digits + scale).clamp(1, DataType::PRECISION_MAX), scale }
}

/// The digits before and after the point, for the exact types.
pub(crate) fn digits(data_type: DataType) -> (u8, u8) {
    match data_type {
        DataType::Decimal { precision, scale } | DataType::FixedNumber { precision, scale } => {
            (precision - scale, scale)
        }
        DataType::ByteInt => (3, 0),
        DataType::SmallInt => (5, 0),
        DataType::Integer => (10, 0),
        _ => (19, 0),
    }
}

/// The type that holds an exact number with at least `scale` digits after the point.
pub(crate) fn at_scale(data_type: DataType, scale: u8) -> DataType {
    let (whole_digits, own_scale) = digits(data_type);
    if own_scale >= scale { data_type } else { decimal(whole_digits, scale) }
}
