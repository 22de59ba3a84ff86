//! The loops that compute one operation on whole vectors.
//!
//! Invariant: a vector of one row stands for that value in every row, so constants are never
//! copied out to the length of a batch. No vector is empty, and a NULL's slot never causes an error.

pub mod arithmetic;
pub mod blend;
pub mod compare;
mod date;
mod hash;
pub mod like;
pub mod members;
pub mod number;
pub mod strip;
pub mod text;

use std::ops::Range;
use std::rc::Rc;

use rowhash_core::number::Number;
pub use rowhash_core::number::ten_to;
use rowhash_core::vector::{Pool, Texts};
use rowhash_core::{Code, DataType, Error, Result, Rows, Values, Vector, simd};

pub use self::hash::hash_row;
use crate::Function;

/// Runs a function that gives NULL for any NULL argument.
pub fn call(function: &Function, operands: Operands, types: &[DataType], to: DataType) -> Result<Vector> {
    match function {
        Function::HashBucket(map) => hash::bucket(operands, map),
        Function::HashAmp(map) => hash::amp(operands, map, |bucket| map.owner(bucket)),
        Function::HashBakAmp(map) => hash::amp(operands, map, |bucket| map.fallback(bucket)),
        Function::Extract(field) => Ok(date::extract(operands, *field)),
        Function::AddMonths => date::add_months(operands, date::MissingDay::MonthEnd),
        Function::AddMonthInterval => date::add_months(operands, date::MissingDay::Fails),
        Function::Concat => text::concat(operands),
        Function::Substring => text::substring(operands),
        Function::Trim(side) => text::trim(operands, *side),
        Function::Upper => text::upper(operands),
        Function::Lower => text::lower(operands),
        Function::Spelling => spelling(operands),
        Function::CharacterLength => text::length(operands),
        Function::Index => text::index(operands, types[0].collation().with(types[1].collation())),

        Function::Abs => number::abs(operands, to),
        Function::HashRow | Function::NullIf | Function::Scalar(_) => {
            unreachable!("{function:?} has a node of its own")
        }
    }
}

/// Bytes compare without their trailing zeros, so each value ends with another byte.
fn spelling(operands: Operands) -> Result<Vector> {
    let floats = matches!(operands.values(0), Values::Float(_)).then(|| operands.floats(0));
    let texts = floats.is_none().then(|| operands.texts(0));
    operands.make_text(|row, out| {
        floats.iter().for_each(|floats| out.extend(floats(row).to_le_bytes()));
        texts.iter().for_each(|texts| out.extend_from_slice(texts(row)));
        out.push(1);
        Ok(())
    })
}

/// The arguments of an operation that gives NULL for any NULL argument.
pub struct Operands<'a> {
    vectors: Vec<&'a Vector>,
    len: usize,
    nulls: Option<Vec<bool>>,
}

impl<'a> Operands<'a> {
    pub fn new(vectors: impl IntoIterator<Item = &'a Vector>) -> Self {
        let vectors: Vec<_> = vectors.into_iter().collect();
        let len = vectors.iter().map(|vector| vector.len()).max().unwrap_or(1);
        Self::spanning(vectors, len)
    }

    /// For a result of `len` rows, even if every operand is a constant.
    pub fn spanning(vectors: Vec<&'a Vector>, len: usize) -> Self {
        let mut nulls = vectors.iter().filter_map(|vector| vector.nulls.as_ref());
        let nulls = nulls.next().map(|first| {
            let first = if first.len() == len { first.clone() } else { vec![first[0]; len] };
            nulls.fold(first, |all, more| zip(&all, more, |a, b| a | b))
        });
        Self { vectors, len, nulls }
    }

    /// The rows of the result.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether any operand is NULL in this row.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls[row])
    }

    pub fn vector(&self, operand: usize) -> &'a Vector {
        self.vectors[operand]
    }

    pub fn values(&self, operand: usize) -> &'a Values {
        &self.vectors[operand].values
    }

    /// Reads an integer or DATE operand by row.
    pub fn ints(&self, operand: usize) -> impl Fn(usize) -> i64 + use<'a> {
        let Values::Int(values, _) = self.values(operand) else { unreachable!("the operand is an integer") };
        by_row(values)
    }

    /// Reads an integer or DECIMAL operand by row.
    pub fn exacts(&self, operand: usize) -> impl Fn(usize) -> i128 + use<'a> {
        let values = self.values(operand);
        move |row| match values {
            Values::Int(values, _) => by_row(values)(row).into(),
            Values::Wide(values) => by_row(values)(row),
            _ => unreachable!("the operand is an exact number"),
        }
    }

    /// Reads a FLOAT operand by row.
    pub fn floats(&self, operand: usize) -> impl Fn(usize) -> f64 + use<'a> {
        let Values::Float(values) = self.values(operand) else { unreachable!("the operand is a FLOAT") };
        by_row(values)
    }

    /// Reads a floating NUMBER operand by row.
    pub fn numbers(&self, operand: usize) -> impl Fn(usize) -> Number + use<'a> {
        let bytes = self.texts(operand);
        move |row| Number::decode(bytes(row))
    }

    /// Reads a text operand by row.
    pub fn texts(&self, operand: usize) -> impl Fn(usize) -> &'a [u8] + use<'a> {
        let Texts { pool, codes } = texts(self.vectors[operand]);
        let code = by_row(codes);
        move |row| pool.get(code(row))
    }

    /// Finds a text operand's rows among the bytes of its pool.
    pub fn spans(&self, operand: usize) -> (&'a [u8], impl Fn(usize) -> Range<usize> + use<'a>) {
        let Texts { pool, codes } = texts(self.vectors[operand]);
        let (code, offsets) = (by_row(codes), pool.offsets());
        (pool.bytes(), move |row| offsets[code(row) as usize]..offsets[code(row) as usize + 1])
    }

    /// The text of an operand that is the same in every row.
    pub fn constant_text(&self, operand: usize) -> Option<&'a [u8]> {
        let vector = self.vectors[operand];
        (vector.len() == 1 && !vector.is_null(0)).then(|| texts(vector).get(0))
    }

    /// The result, given a value for every row.
    pub fn finish(self, values: Values) -> Vector {
        Vector { values, nulls: self.nulls }
    }

    /// Calls `compute` on each row that is not NULL.
    #[inline]
    pub fn each<T: Default + Clone>(&self, mut compute: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
        let mut results = vec![T::default(); self.len];
        for (row, result) in results.iter_mut().enumerate() {
            if !self.is_null(row) {
                *result = compute(row).map_err(|error| error.at_row(row))?;
            }
        }
        Ok(results)
    }

    /// A result of an exact type or DATE, where `None` or a value outside the type is an overflow.
    #[inline]
    pub fn make_exact(
        self,
        to: DataType,
        mut compute: impl FnMut(usize) -> Result<Option<i128>>,
    ) -> Result<Vector> {
        let (min, max) = to.range().expect("an exact type has a range");
        let mut checked =
            |row| compute(row)?.filter(|value| (min..=max).contains(value)).ok_or_else(|| overflow(to));
        let vector = if i64::try_from(max).is_ok() {
            Vector::ints(self.each(|row| Ok(checked(row)? as i64))?)
        } else {
            Vector::exact(self.each(checked)?)
        };
        Ok(self.finish(vector.values))
    }

    /// A FLOAT result, where a value that is not finite is an overflow.
    #[inline]
    pub fn make_float(self, mut compute: impl FnMut(usize) -> Result<f64>) -> Result<Vector> {
        let finite = |value: f64| if value.is_finite() { Ok(value) } else { Err(overflow(DataType::Float)) };
        let values = self.each(|row| finite(compute(row)?))?;
        Ok(self.finish(Values::Float(values)))
    }

    /// A floating NUMBER result, where `None` is an overflow.
    #[inline]
    pub fn make_number(self, mut compute: impl FnMut(usize) -> Result<Option<Number>>) -> Result<Vector> {
        self.make_text(|row, out| {
            compute(row)?.ok_or_else(|| overflow(DataType::Number))?.encode(out);
            Ok(())
        })
    }

    /// A text result, to which `write` appends each row's bytes.
    #[inline]
    pub fn make_text(self, mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>) -> Result<Vector> {
        let (mut offsets, mut bytes) = (Vec::with_capacity(self.len + 1), Vec::with_capacity(16 * self.len));
        offsets.push(0);
        for row in 0..self.len {
            if !self.is_null(row) {
                write(row, &mut bytes).map_err(|error| error.at_row(row))?;
            }
            offsets.push(bytes.len());
        }
        Ok(self.finish(Values::Text(Pool::from_parts(offsets, bytes).into())))
    }

    /// A result that is a part of the first operand's text. `cut` gives that part, or `None` for NULL.
    #[inline]
    pub fn make_part(
        self,
        mut cut: impl FnMut(usize, &'a [u8]) -> Result<Option<&'a [u8]>>,
    ) -> Result<Vector> {
        let ((bytes, span), mut nulls) = (self.spans(0), vec![true; self.len]);
        let vector = self.make_text(|row, out| {
            if let Some(part) = cut(row, &bytes[span(row)])? {
                let start = part.as_ptr().addr() - bytes.as_ptr().addr();
                simd::push_span(bytes, start..start + part.len(), out);
                nulls[row] = false;
            }
            Ok(())
        })?;
        Ok(vector.with_nulls((count(&nulls) > 0).then_some(nulls)))
    }
}

#[inline(always)]
pub fn by_row<T: Copy>(values: &[T]) -> impl Fn(usize) -> T {
    move |row| values[row.min(values.len() - 1)]
}

/// As [`simd::zip`], where either side may be a constant.
#[inline(always)]
pub fn zip<A: Copy, B: Copy, T>(left: &[A], right: &[B], f: impl Fn(A, B) -> T) -> Vec<T> {
    match (left, right) {
        (_, &[b]) => simd::map(left, move |a| f(a, b)),
        (&[a], _) => simd::map(right, move |b| f(a, b)),
        _ => simd::zip(left, right, f),
    }
}

/// Writes a constant out in full.
pub fn expand(vector: Rc<Vector>, len: usize) -> Rc<Vector> {
    if vector.len() == len { vector } else { vector.take(&Rows::List(vec![0; len])).into() }
}

pub fn count(flags: &[bool]) -> usize {
    // Adding in bytes fills a register with as many flags as it can hold.
    let count_few =
        |few: &[bool]| usize::from(few.iter().fold(0_u8, |sum, &flag| sum.wrapping_add(flag.into())));
    flags.chunks(128).map(count_few).sum()
}

pub fn bools(vector: &Vector) -> &[bool] {
    let Values::Bool(values) = &vector.values else { unreachable!("the operand is a condition") };
    values
}

pub fn texts(vector: &Vector) -> &Texts {
    let Values::Text(texts) = &vector.values else { unreachable!("the operand is text") };
    texts
}

#[cold]
pub fn overflow(to: DataType) -> Error {
    let error = Error::new(Code::NumericOverflow, format!("numeric overflow: a result does not fit {to}"));
    match to {
        DataType::Date => {
            Error::new(Code::InvalidDate, "invalid date: a result is outside the years 1 to 9999")
        }
        DataType::Float | DataType::Number | DataType::FixedNumber { .. } => error,
        _ if to.is_temporal() => crate::temporal::overflow(to),
        DataType::BigInt => error.hint("CAST an operand to DECIMAL(38,0)."),
        DataType::Decimal { .. } => error.hint("CAST an operand to fewer decimals or to FLOAT."),
        _ => error.hint("CAST an operand to BIGINT."),
    }
}
