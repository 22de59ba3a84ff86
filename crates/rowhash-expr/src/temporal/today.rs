//! The conversions that take a part of their result from today's date.
//!
//! Invariant: the clock is read only if the result depends on it.

use rowhash_core::DataType::{self, Time, Timestamp};
use rowhash_core::calendar::Civil;
use rowhash_core::temporal::Moment;

use super::convert::read_moments;
use super::moments::{self, join, split};
use super::pattern::Pattern;
use super::typing::{fraction, has_date};
use crate::cast::Rules;
use crate::kernel::Operands;
use crate::recipe::Recipe;
use crate::{CastKind, Expr, Scalar};

/// Completes a value on its way to the type `to`. A TIME gets today's date, and text whose FORMAT has
/// no year is read as in this year. Any other value stays as it is.
pub fn with_today(
    value: Expr,
    to: DataType,
    format: Option<&str>,
    kind: CastKind,
    now: impl FnOnce() -> i64,
) -> Expr {
    let recording = Recipe::Today { to, format: format.map(str::to_owned), kind }.record([&value]);
    let now = || recording.note_clock(now());
    let from = value.data_type;
    if let (Time { .. }, Timestamp { zoned, .. }) = (from, to) {
        return time_today(value, zoned, now());
    }
    let format = format.filter(|_| from.is_text() && has_date(to));
    let pattern = format.and_then(|format| Pattern::of_phrase(format, to).ok()).filter(Pattern::lacks_year);
    let (Some(format), Some(pattern)) = (format.map(str::to_owned), pattern) else { return value };
    let year = Civil::of(split(now()).0).year;
    let (pattern, detail) = (pattern.assuming(year, 1), format!("{from} {kind:?} {format} {year}"));
    let rules = Rules { kind, lossless: false, constant: value.as_literal().is_some() };
    let kernel = move |operands: Operands, to| read_moments(operands, to, Some((&format, &pattern)), rules);
    Scalar::new("CAST", detail, true, kernel).call([value], to)
}

/// Today is that of the time's own zone if the result keeps the zone, and otherwise the session's.
fn time_today(time: Expr, zoned: bool, now: i64) -> Expr {
    let from = time.data_type;
    let kernel = move |operands: Operands, to| {
        let time = moments::read(&operands, 0, from);
        moments::make(operands, to, |row| {
            let Moment { utc, offset } = time(row);
            let offset = if zoned { offset } else { 0 };
            let [today, time] = [now, utc].map(|utc| split(Moment { utc, offset }.local()));
            Ok(Moment::from_local(join(today.0, time.1), offset))
        })
    };
    Scalar::new("TODAY_AT", format!("{from} {now}"), true, kernel)
        .call([time], Timestamp { precision: fraction(from), zoned })
}
