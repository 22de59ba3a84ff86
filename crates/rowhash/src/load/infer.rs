//! Designs a table for files that have none.
//!
//! Invariant: the table loses nothing. It is MULTISET, and the types of delimited text come from
//! every row of every file, not from a sample.

use rowhash_core::calendar::Civil;
use rowhash_core::object::DBC;
use rowhash_core::{ColumnDef, DataType, Result, TableDef, TableKind};

use super::convert::survives_as_float;
use super::{Input, bad_input};

const FRACTION_DIGITS_MAX: usize = 6;

/// The first file gives the columns, and its first column is the primary index, as in Teradata.
pub fn table(name: &str, inputs: &[Input]) -> Result<TableDef> {
    if name.trim().is_empty() {
        return Err(bad_input("a table needs a name"));
    }
    let first = inputs.first().ok_or_else(|| bad_input("there is no file to create the table from"))?;
    let columns = match first {
        Input::Parquet(file) => file.columns(),
        Input::Delimited(file) => file.names().into_iter().map(|name| (name, DataType::Null)).collect(),
    };
    let columns = columns.into_iter().map(|(name, data_type)| ColumnDef::new(name, data_type));
    let mut table = TableDef::new(name, TableKind::Multiset, columns.collect());
    first.sources(&table)?;
    if first.delimited().is_some() {
        let mut seen = vec![Seen::default(); table.columns.len()];
        for file in inputs.iter().filter_map(Input::delimited) {
            file.survey(&file.sources(&table)?, &mut seen)?;
        }
        table.columns.iter_mut().zip(seen).for_each(|(column, seen)| column.data_type = seen.data_type());
    }
    Ok(table)
}

/// The SQL that would create a table made by [`table`].
pub fn create_statement(table: &TableDef) -> String {
    let database = if table.database == DBC { String::new() } else { identifier(&table.database) + "." };
    create_named(table, &(database + &identifier(&table.name)))
}

/// The same, with `name` as SQL spells it.
pub fn create_named(table: &TableDef, name: &str) -> String {
    let columns =
        table.columns.iter().map(|column| format!("    {} {}", identifier(&column.name), column.data_type));
    let (columns, index) = (columns.collect::<Vec<_>>().join(",\n"), identifier(&table.columns[0].name));
    format!("CREATE MULTISET TABLE {name} (\n{columns}\n) PRIMARY INDEX ({index});")
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Number,
    Date,
    Time {
        zoned: bool,
    },
    Timestamp {
        zoned: bool,
    },
    /// Also any mixture of the others.
    Text,
}

/// What the fields of one column have shown so far.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// `None` while every field is blank.
    kind: Option<Kind>,
    exponent: bool,
    /// Some number has more digits than a FLOAT gives back.
    long_number: bool,
    whole_digits_max: usize,
    scale_max: usize,
    bytes_max: usize,
}

impl Seen {
    pub fn add(&mut self, field: &[u8]) {
        self.bytes_max = self.bytes_max.max(field.len());
        let text = field.trim_ascii();
        if self.kind == Some(Kind::Text) || text.is_empty() {
            return;
        }
        let Some((whole_digits, scale, exponent)) = number_shape(text) else {
            let (kind, scale) = time_shape(text).unwrap_or((Kind::Text, 0));
            self.scale_max = self.scale_max.max(scale);
            return self.note(kind);
        };
        let doubtful = exponent || whole_digits + scale > f64::DIGITS as usize;
        self.note(Kind::Number);
        self.exponent |= exponent;
        self.long_number = self.long_number || (doubtful && !survives_as_float(text));
        self.whole_digits_max = self.whole_digits_max.max(whole_digits);
        self.scale_max = self.scale_max.max(scale);
    }

    fn note(&mut self, kind: Kind) {
        self.kind = Some(if self.kind.is_none_or(|earlier| earlier == kind) { kind } else { Kind::Text });
    }

    pub fn merge(&mut self, other: Self) {
        other.kind.inspect(|&kind| self.note(kind));
        self.exponent |= other.exponent;
        self.long_number |= other.long_number;
        self.whole_digits_max = self.whole_digits_max.max(other.whole_digits_max);
        self.scale_max = self.scale_max.max(other.scale_max);
        self.bytes_max = self.bytes_max.max(other.bytes_max);
    }

    /// Lengths and precisions are rounded up, to leave room for later files.
    pub fn data_type(self) -> DataType {
        let length = self.bytes_max.next_power_of_two().clamp(256, DataType::LENGTH_MAX as usize) as u32;
        let text = DataType::var_char(length);
        let decimal = |precision| DataType::Decimal { precision, scale: self.scale_max as u8 };
        let precision = if self.scale_max == 0 { 0 } else { FRACTION_DIGITS_MAX as u8 };
        match self.kind {
            None | Some(Kind::Text) => return text,
            Some(Kind::Date) => return DataType::Date,
            Some(Kind::Time { zoned }) => return DataType::Time { precision, zoned },
            Some(Kind::Timestamp { zoned }) => return DataType::Timestamp { precision, zoned },
            Some(Kind::Number) => {}
        }
        match (self.whole_digits_max + self.scale_max, self.scale_max) {
            _ if self.exponent && self.long_number => text,
            _ if self.exponent => DataType::Float,
            (..=9, 0) => DataType::Integer,
            (..=18, 0) => DataType::BigInt,
            (..=18, _) => decimal(18),
            (..=38, _) => decimal(DataType::PRECISION_MAX),
            _ => text,
        }
    }
}

/// The digits before and after the point and whether an exponent follows, if the text says nothing
/// that a number would not. A postcode's leading zero does, and a phone number's plus.
fn number_shape(text: &[u8]) -> Option<(usize, usize, bool)> {
    let (whole, rest) = digits(text.strip_prefix(b"-").unwrap_or(text));
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] if rest.first()?.is_ascii_digit() => digits(rest),
        _ => (&[][..], rest),
    };
    // 12E45 is more likely a code than a number. Programs write 1.2E46 or 1e+46.
    let exponent = match rest {
        [] => None,
        [b'e' | b'E', b'+' | b'-', exponent @ ..] => Some(exponent),
        [b'e' | b'E', exponent @ ..] if !fraction.is_empty() => Some(exponent),
        _ => return None,
    };
    let is_number = whole.len() + fraction.len() > 0
        && !matches!(whole, [b'0', _, ..])
        && exponent.is_none_or(|exponent| matches!(digits(exponent), ([_, ..], [])));
    is_number.then_some((whole.len(), fraction.len(), exponent.is_some()))
}

/// The leading digits, and the rest.
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &byte| Some(sum * 10 + char::from(byte).to_digit(10)?))
}

/// The kind of an ISO 8601 date, time or timestamp, and the decimals of its seconds.
fn time_shape(text: &[u8]) -> Option<(Kind, usize)> {
    let Some(([_, _, _, _, first @ (b'-' | b'/'), _, _, second, _, _], rest)) = text.split_first_chunk()
    else {
        return clock_shape(text).map(|(zoned, scale)| (Kind::Time { zoned }, scale));
    };
    let year = number(&text[..4])?;
    Civil { year: year as i32, month: number(&text[5..7])?, day: number(&text[8..10])? }.days()?;
    match rest {
        _ if first != second => None,
        [] => Some((Kind::Date, 0)),
        [b'T' | b' ', clock @ ..] => {
            clock_shape(clock).map(|(zoned, scale)| (Kind::Timestamp { zoned }, scale))
        }
        _ => None,
    }
}

/// Whether a time of day has a zone, and the decimals of its seconds.
fn clock_shape(text: &[u8]) -> Option<(bool, usize)> {
    let ([_, _, b':', _, _, b':', _, _], rest) = text.split_first_chunk()? else { return None };
    let (fraction, zone) = match rest {
        [b'.', rest @ ..] if rest.first()?.is_ascii_digit() => digits(rest),
        _ => (&[][..], rest),
    };
    let offset =
        |hours: &[u8], minutes: &[u8]| Some(number(hours)? * 60 + number(minutes).filter(|&it| it < 60)?);
    let minutes = match zone {
        [] | [b'Z'] => 0,
        [b'+' | b'-', _, _] | [b'+' | b'-', _, _, _, _] => offset(&zone[1..3], &zone[3..])?,
        [b'+' | b'-', _, _, b':', _, _] => offset(&zone[1..3], &zone[4..])?,
        _ => return None,
    };
    let is_valid = number(&text[..2])? < 24
        && number(&text[3..5])? < 60
        && number(&text[6..8])? < 60
        && fraction.iter().skip(FRACTION_DIGITS_MAX).all(|&digit| digit == b'0')
        && minutes <= if zone.starts_with(b"-") { 12 * 60 + 59 } else { 14 * 60 };
    is_valid.then_some((!zone.is_empty(), fraction.len()))
}
