//! What the loaders and COPY share: scanning their input, and turning its values into a column's type.
//!
//! Invariant: no value is cut, rounded or padded. One that would be is an error that has its row.

mod chunks;
mod fields;
mod records;

use memchr::{memchr, memchr_iter};
use rowhash_core::vector::Pool;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Values, Vector};

pub use self::chunks::{Chunk, Chunks, Dialect};
pub use self::fields::{Fields, PlainNumber, Span};
pub use self::records::{Flaw, Misfit, Record, Records, Splitter, not_utf8};
use crate::kernel::texts;
use crate::{cast_for_column, cast_lossless};

pub const ANY_TEXT: DataType = DataType::var_char(DataType::LENGTH_MAX);

/// Reads fields of valid UTF-8, where `None` is NULL. Outside text and VARBYTE columns, a blank field is NULL too.
pub fn from_text<'a>(
    fields: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    column: &ColumnDef,
) -> Result<Vector> {
    let to = column.data_type;
    let (len, keeps_blanks) = (fields.len(), to.is_text() || matches!(to, DataType::VarByte { .. }));
    let (mut pool, mut nulls) = (Pool::default(), None);
    for (row, field) in fields.enumerate() {
        let field = field.filter(|text| keeps_blanks || !text.trim_ascii_start().is_empty());
        if field.is_none() {
            nulls.get_or_insert_with(|| vec![false; len])[row] = true;
        }
        pool.push(field.unwrap_or_default());
    }
    if to.is_bytes() {
        let bytes = pool.iter().enumerate().map(|(row, text)| hex(text).map_err(|error| error.at_row(row)));
        let values = Values::Text(bytes.collect::<Result<Pool>>()?.into());
        return from_typed(Vector { values, nulls }, to, column);
    }
    from_texts(&Vector { values: Values::Text(pool.into()), nulls }, column)
}

/// Reads text whose NULLs are known, and whose pool has an entry for each row. The column does not hold bytes.
pub fn from_texts(fields: &Vector, column: &ColumnDef) -> Result<Vector> {
    let to = column.data_type;
    if to.is_numeric() {
        refuse_lone_commas(&texts(fields).pool)?;
    }
    let or_later = |first: Error| move |second| std::cmp::max_by_key(second, first, Error::row);
    let mut read = cast_for_column(fields, ANY_TEXT, column);
    // Files from other tools have plain numbers, whatever FORMAT the column declares. The cast itself
    // takes ISO dates and times.
    if column.attributes.format.is_some() && to.is_numeric() {
        read = read.or_else(|error| cast_lossless(fields, ANY_TEXT, to).map_err(or_later(error)));
    }
    // Spreadsheets and data frames write a date as its midnight.
    if to == DataType::Date {
        let through = DataType::Timestamp { precision: 6, zoned: false };
        let midnights = || cast_lossless(&cast_lossless(fields, ANY_TEXT, through)?, through, to);
        read = read.or_else(|error| midnights().map_err(or_later(error)));
    }
    read
}

/// Converts values that have a type of their own. Their text and bytes may be of any length.
pub fn from_typed(vector: Vector, from: DataType, column: &ColumnDef) -> Result<Vector> {
    let to = column.data_type;
    let is_time = |data_type: DataType| data_type == DataType::Date || data_type.is_temporal();
    let mut present = (0..vector.len()).filter(|&row| !vector.is_null(row));
    match (&vector.values, to) {
        (Values::Text(texts), DataType::Byte { length }) if from.is_bytes() => {
            if let Some(row) = present.find(|&row| texts.get(row).len() != length as usize) {
                let message =
                    format!("a value of length {} does not fill {to} exactly", texts.get(row).len());
                return Err(Error::new(Code::BadInput, message).at_row(row));
            }
            cast_for_column(&vector, from, column)
        }
        (Values::Text(_), _) if !from.is_text() && (!from.is_bytes() || to.is_bytes()) => {
            cast_for_column(&vector, from, column)
        }
        (Values::Text(texts), _) if !(from.is_text() && to.is_text()) => {
            // Some writers store text as plain binary.
            if let Some(row) = present.find(|&row| str::from_utf8(texts.get(row)).is_err()) {
                return Err(Error::new(Code::BadInput, "the bytes are not UTF-8 text").at_row(row));
            }
            from_text(
                texts.iter().enumerate().map(|(row, text)| (!vector.is_null(row)).then_some(text)),
                column,
            )
        }
        (Values::Text(_), _) => cast_for_column(&vector, from, column),
        _ if from == to => Ok(vector),
        // SQL has a rule for this, by which a file's 20240229 would be a day in the year 3924.
        _ if (is_time(from) && to.is_numeric()) || (from.is_numeric() && is_time(to)) => {
            Err(Error::new(Code::TypeMismatch, format!("the input has {from} and the table {to}")))
        }
        (Values::Int(..) | Values::Wide(_), DataType::Float) => {
            let floats = cast_for_column(&vector, from, column)?;
            let changed = |&row: &usize| {
                let shown = vector.value(row).display(from).to_string();
                !survives_as_float(shown.as_bytes())
            };
            match present.find(changed) {
                Some(row) => {
                    let message =
                        format!("{} has more digits than FLOAT holds", vector.value(row).display(from));
                    Err(Error::new(Code::PrecisionLoss, message).at_row(row))
                }
                None => Ok(floats),
            }
        }
        // SQL's own format for a FLOAT has only 15 digits.
        _ if to.is_text() => {
            let shown: Pool =
                (0..vector.len()).map(|row| vector.value(row).display(from).to_string()).collect();
            from_text(
                shown.iter().enumerate().map(|(row, text)| (!vector.is_null(row)).then_some(text)),
                column,
            )
        }
        _ => cast_for_column(&vector, from, column),
    }
}

/// Whether a number's nearest FLOAT prints with the same digits again.
pub fn survives_as_float(number: &[u8]) -> bool {
    fn significant_digits(number: &str) -> String {
        let mantissa = number.chars().take_while(|&c| c != 'e' && c != 'E');
        mantissa.filter(char::is_ascii_digit).collect::<String>().trim_matches('0').to_owned()
    }
    let number = String::from_utf8_lossy(number);
    number
        .parse::<f64>()
        .is_ok_and(|value| significant_digits(&format!("{value:e}")) == significant_digits(&number))
}

/// 1,234 is a thousand times as much in one country as in the next.
fn refuse_lone_commas(numbers: &Pool) -> Result<()> {
    let is_ambiguous = |text: &[u8]| memchr_iter(b',', text).count() == 1 && !text.contains(&b'.');
    match memchr(b',', numbers.bytes()).and_then(|_| numbers.iter().position(is_ambiguous)) {
        Some(row) => {
            let shown = quoted(numbers.get(row as u32));
            Err(Error::new(Code::BadCharacterInColumn, format!("{shown} is not a number with one meaning"))
                .hint("Write numbers with a decimal point, and without commas.")
                .at_row(row))
        }
        None => Ok(()),
    }
}

fn hex(text: &[u8]) -> Result<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let pairs =
        text.trim_ascii().chunks(2).map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8));
    let refusal =
        || Error::new(Code::BadCharacterInColumn, format!("{} is not pairs of hex digits", quoted(text)));
    pairs.collect::<Option<_>>().ok_or_else(refusal)
}

/// A file's text in quotes for a message, on one line and cut short if it is long.
pub fn quoted(text: &[u8]) -> String {
    const CHARACTERS_MAX: usize = 60;
    let text = String::from_utf8_lossy(text);
    let shown: String = text.chars().take(CHARACTERS_MAX).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// The place of the first of `ends` from `at` on, or the length. It is found eight bytes at a time. Fields are
/// too short to repay a call to `memchr`.
#[inline(always)]
pub fn find_any<const COUNT: usize>(bytes: &[u8], mut at: usize, ends: [u8; COUNT]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    while let Some(&word) = bytes[at..].first_chunk() {
        // A byte that equals an end becomes zero. The lowest flag marks the first such byte.
        let flags = ends.map(|end| u64::from_le_bytes(word) ^ (ONES * u64::from(end)));
        let flags = flags.iter().fold(0, |all, word| all | (word.wrapping_sub(ONES) & !word)) & (ONES << 7);
        if flags != 0 {
            return at + flags.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !ends.contains(byte)).count()
}

/// Counts LFs, or CRs in a text whose lines end with those alone.
pub fn line_breaks(bytes: &[u8]) -> u64 {
    match memchr_iter(b'\n', bytes).count() {
        0 => memchr_iter(b'\r', bytes).count() as u64,
        count => count as u64,
    }
}
