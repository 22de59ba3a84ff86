//! Teradata's values in PostgreSQL's text and binary forms.
//!
//! Invariant: no value is cut, rounded or wrapped in either direction.

pub(crate) mod binary;
mod encoder;
mod output;
mod parameter;
pub(crate) mod text;

use std::ops::Range;

use bytes::BytesMut;
use rowhash_core::temporal::{DAY, IntervalType, Unit};
use rowhash_core::{Code, DataType, Error, Result, Vector};
use rowhash_expr::input::{ANY_TEXT, quoted};

pub(crate) use self::encoder::{Encoder, tuple};
pub(crate) use self::output::Output;
pub use self::parameter::{declared_type, parameter};

/// 2000-01-01, from which PostgreSQL counts, as one of our day numbers.
const EPOCH_DAY: i64 = 10_957;

/// Appends a DataRow message for each of `rows`. There is an `are_binary` for each column.
pub fn write_rows(
    columns: &[(String, DataType)],
    are_binary: &[bool],
    chunk: &[Vector],
    rows: Range<usize>,
    out: &mut BytesMut,
) -> Result<()> {
    let encoders = Encoder::for_chunk(columns, |column| are_binary[column], chunk, rows.clone())?;
    let mut out = Output::new(out);
    for row in rows {
        out.message(b'D', |out| tuple(&encoders, row, out));
    }
    Ok(())
}

/// PostgreSQL's interval, which has all three parts at once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    months: i128,
    days: i128,
    micros: i128,
}

impl Span {
    fn of(held: i64, fields: IntervalType) -> Self {
        let (months, days, micros) = match fields.first {
            Unit::Year | Unit::Month => (held, 0, 0),
            Unit::Day => (0, held / DAY, held % DAY),
            _ => (0, 0, held),
        };
        Self { months: months.into(), days: days.into(), micros: micros.into() }
    }

    fn total_micros(self) -> i128 {
        self.days * i128::from(DAY) + self.micros
    }

    /// The held value, if the span is of the kind that `fields` counts, and the type holds it exactly.
    pub(crate) fn held(self, fields: IntervalType) -> Result<i64> {
        let micros = self.total_micros();
        let (own, other) = if fields.counts_months() { (self.months, micros) } else { (micros, self.months) };
        let refuse = |code, fault| Error::new(code, format!("the interval {fault} INTERVAL {fields}"));
        match i64::try_from(own).ok().filter(|held| held.unsigned_abs() <= fields.greatest() as u64) {
            _ if other != 0 => Err(refuse(Code::InvalidInterval, "has fields that are not those of")
                .hint("An interval counts either years and months, or days and time.")),
            None => Err(refuse(Code::IntervalOverflow, "does not fit")),
            Some(held) if held % fields.step() != 0 => Err(refuse(Code::PrecisionLoss, "is finer than")),
            Some(held) => Ok(held),
        }
    }
}

#[cold]
fn not_finite() -> Error {
    Error::new(Code::NumericOverflow, "NaN and the infinities are not values of any type")
        .hint("Send NULL for a missing value.")
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|cause| not_utf8(bytes[cause.valid_up_to()]))
}

#[cold]
pub(crate) fn not_utf8(byte: u8) -> Error {
    Error::new(Code::Untranslatable, format!("the text is not UTF-8: it has the byte {byte:#04X}"))
}
