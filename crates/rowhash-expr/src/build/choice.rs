//! CASE and COALESCE, whose branches are converted to one type.

use rowhash_core::{Code, DataType, Error, Result};

use super::conversion::text_type;
use super::{
    condition, convert, decimal, digits, fixed_number, node, null, text_collation, text_length, varchar,
};
use crate::{Expr, Op, temporal};

/// `CASE WHEN condition THEN result ... ELSE otherwise END`.
pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Result<Expr> {
    let otherwise = otherwise.unwrap_or_else(null);
    let data_type = type_of_all(branches.iter().map(|(_, result)| result).chain([&otherwise]))?;
    let mut args = Vec::with_capacity(2 * branches.len() + 1);
    for (when, result) in branches {
        args.extend([condition(when)?, convert(result, data_type)?]);
    }
    args.push(convert(otherwise, data_type)?);
    Ok(node(Op::Case, args, data_type))
}

pub fn coalesce(args: Vec<Expr>) -> Result<Expr> {
    let data_type = type_of_all(args.iter())?;
    let args = args.into_iter().map(|arg| convert(arg, data_type)).collect::<Result<_>>()?;
    Ok(node(Op::Coalesce, args, data_type))
}

fn type_of_all<'a>(mut results: impl Iterator<Item = &'a Expr> + Clone) -> Result<DataType> {
    let has_text = results.clone().any(|result| result.data_type.is_text());
    results.try_fold(DataType::Null, |common, result| {
        let becomes_text = has_text && result.data_type.is_numeric();
        common_type(common, if becomes_text { text_type(result)? } else { result.data_type })
    })
}

/// The type of a column that holds the values of both types, as in CASE or a set operation. Numbers
/// that meet text become text.
pub fn common_type(left: DataType, right: DataType) -> Result<DataType> {
    use DataType::{Byte, Char, Date, Float, Null, Number, VarByte};
    let length = || text_length(left).max(text_length(right));
    let collation = text_collation(left).with(text_collation(right));
    let both = |test: fn(DataType) -> bool| test(left) && test(right);
    Ok(match (left, right) {
        (Null, other) | (other, Null) => other,
        _ if left == right => left,
        (DataType::Boolean, number) | (number, DataType::Boolean) if number.is_numeric() => {
            common_type(DataType::ByteInt, number)?
        }
        _ if both(|data_type| data_type.is_temporal() || data_type == Date) => {
            temporal::common_type(left, right)?
        }
        (Float, _) | (_, Float) if both(DataType::is_numeric) => Float,
        (Number, _) | (_, Number) if both(DataType::is_numeric) => Number,
        _ if both(DataType::is_integer) => std::cmp::max_by_key(left, right, |&integer| digits(integer)),
        _ if both(DataType::is_numeric) => {
            let ((left_whole, left_scale), (right_whole, right_scale)) = (digits(left), digits(right));
            let with_digits = if left.is_number() || right.is_number() { fixed_number } else { decimal };
            with_digits(left_whole.max(right_whole), left_scale.max(right_scale))
        }
        (Byte { .. }, Byte { .. }) => Byte { length: length() },
        _ if both(DataType::is_bytes) => VarByte { length: length() },
        (Char { .. }, Char { .. }) => Char { length: length(), collation },
        _ if both(|data_type| data_type.is_text() || data_type.is_numeric()) => varchar(length(), collation),
        _ => {
            return Err(Error::new(Code::TypeMismatch, format!("{left} and {right} have no common type"))
                .hint("CAST one of them to the other's type."));
        }
    })
}
