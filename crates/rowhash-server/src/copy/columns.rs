//! Turns one column's fields into its type, as a load does, with PostgreSQL's spellings besides.
//!
//! Invariant: no value is cut, rounded or padded. One that would be is an error that has its row.

use rowhash_core::number::{Number, Rounding};
use rowhash_core::temporal::FRACTION_MAX;
use rowhash_core::vector::Pool;
use rowhash_core::{Code, ColumnDef, DataType, Error, Layout, Result, Value, Values, Vector};
use rowhash_expr::input::{self, ANY_TEXT, quoted};
use rowhash_expr::{cast_for_column, cast_lossless};

use crate::values::{binary, text, utf8};

/// The text of a column's fields.
#[derive(Default)]
pub struct Fields {
    pool: Pool,
    null_rows: Vec<u32>,
}

impl Fields {
    #[inline(always)]
    pub fn push(&mut self, field: Option<&[u8]>) {
        let row = self.pool.push(field.unwrap_or_default());
        if field.is_none() {
            self.null_rows.push(row);
        }
    }

    pub fn into_vector(self) -> Vector {
        let mut nulls = None;
        for row in self.null_rows {
            nulls.get_or_insert_with(|| vec![false; self.pool.len()])[row as usize] = true;
        }
        Vector { values: Values::Text(self.pool.into()), nulls }
    }
}

/// `column` without a FORMAT that would misread what COPY TO writes, as 'YYYY-DD-MM' would.
pub fn for_reading(column: &ColumnDef) -> ColumnDef {
    let (mut column, to) = (column.clone(), column.data_type);
    let samples = ["-1234.5", "1.5", "1", "2001-02-03", "2001-02-03 04:05:06", "04:05:06", "12:05:06"];
    let is_misread = |sample: &&str| {
        let sample = Vector::repeat(&Value::Text(sample.as_bytes().into()), Layout::Text, 1);
        let both = cast_lossless(&sample, ANY_TEXT, to)
            .and_then(|plain| Ok((plain, cast_for_column(&sample, ANY_TEXT, &column)?)));
        both.is_ok_and(|(plain, formatted)| plain.value(0) != formatted.value(0))
    };
    if column.attributes.format.is_some() && samples.iter().any(is_misread) {
        column.attributes.format = None;
    }
    column
}

pub fn from_text(fields: Fields, column: &ColumnDef) -> Result<Vector> {
    let (vector, to) = (fields.into_vector(), column.data_type);
    let Values::Text(texts) = &vector.values else { unreachable!("fields are text") };
    let fields = || texts.iter().enumerate().map(|(row, text)| (!vector.is_null(row)).then_some(text));
    let read = match to {
        _ if to.is_bytes() => pooled(fields(), bytes).and_then(|bytes| input::from_typed(bytes, to, column)),
        // A column that was declared BOOLEAN is a BYTEINT.
        DataType::ByteInt => input::from_texts(&vector, column).or_else(|_| {
            let words: [&[u8]; 4] = [b"f", b"t", b"false", b"true"];
            let digits = pooled(fields(), |field, out| {
                let word = words.iter().position(|word| word.eq_ignore_ascii_case(field));
                out.extend_from_slice(word.map_or(field, |at| [b"0", b"1"][at % 2]));
                Ok(())
            });
            input::from_texts(&digits?, column)
        }),
        DataType::Interval(kind) => input::from_texts(&vector, column).or_else(|_| {
            let (held, nulls) = each(fields(), |field| match text::read(field, to) {
                Ok(Value::Exact(held)) => Ok(held as i64),
                Err(error) if error.code() != Code::InvalidInterval => Err(error),
                _ => text::span(field)?.held(kind),
            })?;
            Ok(Vector::ints(held).with_nulls(nulls))
        }),
        _ => input::from_texts(&vector, column),
    };
    read.map_err(|error| match error.row().map(|row| texts.get(row).trim_ascii()) {
        Some(b"") if !to.is_text() => {
            error.hint("If an empty field is NULL, add NULL '', or FORCE_NULL if it is quoted.")
        }
        Some(word @ (b"NULL" | b"null" | b"\\N" | b"NA" | b"N/A" | b"NaN" | b"nan" | b"None")) => {
            error.hint(format!("If it stands for NULL, add NULL '{}'.", String::from_utf8_lossy(word)))
        }
        _ => error,
    })
}

/// The shell prints bytes as bare hex digits, which PostgreSQL would store as that text.
fn bytes(field: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if !field.is_empty() && field.len().is_multiple_of(2) && field.iter().all(u8::is_ascii_hexdigit) {
        let message = format!("{} could be hex digits or the bytes themselves", quoted(field));
        return Err(Error::new(Code::BadCharacterInColumn, message)
            .hint("Write \\x and then hex digits. In the text format that is \\\\x."));
    }
    text::bytes(field, out)
}

/// Each field is in the binary form of the PostgreSQL type that stands for the column's.
pub fn from_binary(fields: &[Option<&[u8]>], column: &ColumnDef) -> Result<Vector> {
    let (fields, to, precision) = (fields.iter().copied(), column.data_type, FRACTION_MAX);
    let ints = |(values, nulls)| Vector::ints(values).with_nulls(nulls);
    let (vector, from) = match to {
        DataType::ByteInt => {
            let read = |field: &[u8]| {
                if let [byte] = *field { Ok((byte as i8).into()) } else { binary::int2(field) }
            };
            (ints(each(fields, read)?), DataType::SmallInt)
        }
        DataType::SmallInt => (ints(each(fields, binary::int2)?), to),
        DataType::Integer => (ints(each(fields, binary::int4)?), to),
        DataType::BigInt => (ints(each(fields, binary::int8)?), to),
        DataType::Date => (ints(each(fields, binary::date)?), to),
        DataType::Interval(kind) => (ints(each(fields, |field| binary::span(field)?.held(kind))?), to),
        DataType::Timestamp { .. } => {
            (ints(each(fields, binary::timestamp)?), DataType::Timestamp { precision, zoned: false })
        }
        DataType::Time { zoned: false, .. } => {
            (ints(each(fields, binary::time)?), DataType::Time { precision, zoned: false })
        }
        DataType::Time { zoned, .. } => {
            let packed = pooled(fields, |field, out| {
                binary::zoned_time(field).map(|moment| out.extend(moment.pack()))
            });
            (packed?, DataType::Time { precision, zoned })
        }
        // REAL is another name for FLOAT, so a client may believe that the column is a float4.
        DataType::Float => {
            let (values, nulls) =
                each(
                    fields,
                    |field| if field.len() == 4 { binary::float4(field) } else { binary::float8(field) },
                )?;
            (Vector { values: Values::Float(values), nulls }, to)
        }
        DataType::Number => {
            (pooled(fields, |field, out| binary::numeric(field).map(|(number, _)| number.encode(out)))?, to)
        }
        DataType::Decimal { scale, .. } | DataType::FixedNumber { scale, .. } => {
            let (min, max) = to.range().expect("an exact type has a range");
            let (held, nulls) = each(fields, |field| {
                let (number, _) = binary::numeric(field)?;
                let held =
                    number.held(scale, Rounding::Truncate).filter(|_| -number.parts().1 <= scale.into());
                held.filter(|held| (min..=max).contains(held)).ok_or_else(|| misfit(number, to))
            })?;
            (Vector::exact(held).with_nulls(nulls), to)
        }
        _ => {
            let copied = pooled(fields, |field, out| {
                out.extend_from_slice(field);
                if to.is_bytes() || field.is_ascii() { Ok(()) } else { utf8(field).map(drop) }
            });
            (copied?, if to.is_bytes() { to } else { ANY_TEXT })
        }
    };
    input::from_typed(vector, from, column)
}

/// The error that the conversion has for it.
#[cold]
fn misfit(number: Number, to: DataType) -> Error {
    cast_lossless(&Vector::repeat(&number.value(), Layout::Text, 1), DataType::Number, to)
        .expect_err("it does not fit")
}

/// The values, and which are NULL.
#[inline(always)]
fn each<'a, T: Default>(
    fields: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    read: impl Fn(&[u8]) -> Result<T>,
) -> Result<(Vec<T>, Option<Vec<bool>>)> {
    let (count, mut nulls) = (fields.len(), None);
    let mut values = Vec::with_capacity(count);
    for (row, field) in fields.enumerate() {
        if field.is_none() {
            nulls.get_or_insert_with(|| vec![false; count])[row] = true;
        }
        values.push(field.map_or(Ok(T::default()), &read).map_err(|error| error.at_row(row))?);
    }
    Ok((values, nulls))
}

/// As [`each`], for values that are held as bytes.
#[inline(always)]
fn pooled<'a>(
    fields: impl Iterator<Item = Option<&'a [u8]>>,
    write: impl Fn(&[u8], &mut Vec<u8>) -> Result<()>,
) -> Result<Vector> {
    let mut all = Fields::default();
    for (row, field) in fields.enumerate() {
        let mut written = Ok(());
        match field {
            Some(field) => _ = all.pool.push_with(|out| written = write(field, out)),
            None => all.push(None),
        }
        written.map_err(|error| error.at_row(row))?;
    }
    Ok(all.into_vector())
}
