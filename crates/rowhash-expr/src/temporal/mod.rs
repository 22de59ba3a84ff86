//! Dates, times, timestamps and intervals: their literals, conversions, arithmetic and functions.
//!
//! Invariant: the session's zone is +00:00, so a value without a zone is both UTC and local time.

mod argument;
mod arithmetic;
mod calendar;
mod convert;
mod extract;
mod functions;
mod interval;
mod literal;
mod moments;
mod pattern;
mod rounding;
mod today;
mod typing;
mod zone;

use rowhash_core::{Code, DataType, Error, Result};

pub(crate) use self::arithmetic::{MissingDay, abs, arithmetic, negate};
pub use self::arithmetic::{difference, overlaps};
pub(crate) use self::convert::{convert, default_format, text_width};
pub(crate) use self::extract::local;
pub use self::extract::{extract, extract_zone};
pub(crate) use self::functions::{SIGNATURES, overloaded};
pub use self::literal::{date_literal, interval_literal, now, time_literal, timestamp_literal};
pub use self::today::with_today;
pub(crate) use self::typing::{check, common_type, compare_with_day, comparison_type, converts};
pub(crate) use self::zone::rezoned;
pub use self::zone::{Zoning, at_zone};
use crate::cast::quoted;
use crate::{CastKind, Expr, build};

/// The error for a result outside a DATE or temporal type.
#[cold]
pub fn overflow(to: DataType) -> Error {
    match to {
        DataType::Date => crate::kernel::overflow(to),
        DataType::Interval(_) => {
            Error::new(Code::IntervalOverflow, format!("interval field overflow: a result does not fit {to}"))
                .hint("Give the first field more digits, as in DAY(4), or start from a larger unit.")
        }
        _ => Error::new(
            Code::DateTimeOverflow,
            "datetime field overflow: a result is outside the years 1 to 9999",
        ),
    }
}

#[cold]
fn invalid_operation(message: String) -> Error {
    Error::new(Code::InvalidDateOperation, message)
}

fn implicit(expr: Expr, to: DataType) -> Result<Expr> {
    build::cast(expr, to, CastKind::Implicit)
}
