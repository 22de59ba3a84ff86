//! The scalar functions that bring their own kernels. Each file has a table of signatures.
//!
//! Invariant: the functions of Teradata's library, TD_SYSFNLIB, match text exactly whatever its case
//! attribute, and get a CHAR without its padding.

mod bits;
pub(crate) mod bytes;
pub(crate) mod chain;
mod character_set;
pub(crate) mod choice;
mod math;
mod number_text;
pub mod partition;
mod regex;
mod similarity;
#[cfg(test)]
mod tests;
mod text;

use rowhash_core::{Code, DataType, Error, Result, Vector};

use crate::build::function::{Args, Signature};
use crate::build::{self, integer_literal, text_literal};
use crate::kernel::Operands;
use crate::kernel::text::character_count;
use crate::{Expr, Scalar};

pub use self::character_set::character_set;

pub(crate) const TABLES: &[&[Signature]] = &[
    bits::SIGNATURES,
    bytes::SIGNATURES,
    character_set::SIGNATURES,
    choice::SIGNATURES,
    math::SIGNATURES,
    number_text::SIGNATURES,
    regex::SIGNATURES,
    similarity::SIGNATURES,
    text::SIGNATURES,
];

/// The length that Teradata declares for most text that its library returns.
const RESULT_LENGTH: u32 = 8000;

impl Args<'_> {
    /// The text that a library function works on.
    fn subject(&mut self) -> Result<Expr> {
        build::text(self.next())
    }

    /// Text in which every blank counts, or `default` if the argument is left out.
    fn text_or(&mut self, default: &str) -> Result<Expr> {
        self.rest.next().map_or_else(|| text_literal(default), build::padded)
    }

    /// Text for which NULL, or leaving it out, means the same as an empty string.
    fn text_or_empty(&mut self) -> Result<Expr> {
        build::coalesce(vec![self.text_or("")?, text_literal("")?])
    }

    fn whole_or(&mut self, default: i64) -> Result<Expr> {
        build::whole(self.rest.next().unwrap_or_else(|| integer_literal(default)))
    }

    fn float(&mut self) -> Result<Expr> {
        build::convert(build::number(self.next())?, DataType::Float)
    }
}

/// A call whose kernel captures nothing and raises no error.
fn total(
    name: &'static str,
    args: impl IntoIterator<Item = Expr>,
    to: DataType,
    kernel: fn(Operands) -> Result<Vector>,
) -> Result<Expr> {
    Ok(Scalar::new(name, "", false, move |operands, _| kernel(operands)).call(args, to))
}

/// A call whose kernel captures nothing and refuses some values.
fn partial(
    name: &'static str,
    args: impl IntoIterator<Item = Expr>,
    to: DataType,
    kernel: fn(Operands) -> Result<Vector>,
) -> Result<Expr> {
    Ok(Scalar::new(name, "", true, move |operands, _| kernel(operands)).call(args, to))
}

/// A VARCHAR with the case attribute of `subject`.
fn text_like(subject: &Expr, length: u32) -> DataType {
    build::varchar(length.min(DataType::LENGTH_MAX), subject.data_type.collation())
}

fn length_of(text: &Expr) -> u32 {
    build::text_length(text.data_type)
}

/// As [`Operands::make_text`], where a row for which `write` gives false is NULL.
fn make_optional_text(
    operands: Operands,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
) -> Result<Vector> {
    let mut nulls = vec![true; operands.len()];
    let vector = operands.make_text(|row, out| write(row, out).map(|present| nulls[row] = !present))?;
    Ok(vector.with_nulls(nulls.contains(&true).then_some(nulls)))
}

fn make_integer(operands: Operands, mut compute: impl FnMut(usize) -> Result<usize>) -> Result<Vector> {
    operands.make_exact(DataType::Integer, |row| Ok(Some(compute(row)? as i128)))
}

/// Text in a vector is valid UTF-8, unless its file is damaged.
fn as_str(text: &[u8]) -> &str {
    std::str::from_utf8(text).unwrap_or_default()
}

fn push_character(character: char, out: &mut Vec<u8>) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}

/// Refuses a result, whole or in part, that has grown too long for any VARCHAR.
fn check_length(name: &str, result: &[u8]) -> Result<()> {
    const LIMIT: usize = DataType::LENGTH_MAX as usize;
    if result.len() > LIMIT && character_count(result) > LIMIT { Err(too_long(name)) } else { Ok(()) }
}

/// As [`check_length`], for each step of a loop: it looks only at the number of bytes.
fn check_growth(name: &str, bytes: usize) -> Result<()> {
    if bytes > 4 * DataType::LENGTH_MAX as usize { Err(too_long(name)) } else { Ok(()) }
}

#[cold]
fn too_long(name: &str) -> Error {
    Error::new(Code::Limit, format!("{name} would give more than {} characters", DataType::LENGTH_MAX))
}

#[cold]
pub(crate) fn bad_input(message: String) -> Error {
    Error::new(Code::BadFunctionInput, message)
}

/// `value`, which `what` names, as a count from 1.
#[inline]
fn positive(value: i64, what: &str) -> Result<usize> {
    let count = usize::try_from(value).ok().filter(|&count| count > 0);
    count.ok_or_else(|| bad_input(format!("{what} must be 1 or more, not {value}")))
}

/// What was prepared from the arguments of the last row. They seldom differ from row to row.
struct Prepared<K, T>(Option<(K, T)>);

impl<K: PartialEq + Copy, T> Prepared<K, T> {
    fn new() -> Self {
        Self(None)
    }

    #[inline]
    fn get(&mut self, key: K, prepare: impl FnOnce(K) -> Result<T>) -> Result<&mut T> {
        if self.0.as_ref().is_none_or(|(last, _)| *last != key) {
            self.0 = Some((key, prepare(key)?));
        }
        Ok(&mut self.0.as_mut().expect("it was just prepared").1)
    }
}
