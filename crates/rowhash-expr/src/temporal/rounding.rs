//! TRUNC and ROUND of a date or timestamp. The result is always a DATE, as it is in Teradata by default.

use rowhash_core::calendar::Civil;
use rowhash_core::temporal::{DAY, HOUR, MINUTE, Moment};
use rowhash_core::{Code, DataType, Error, Result};

use super::argument::Argument;
use super::calendar::{Calendar, Period};
use super::extract::{dated, local, local_date};
use super::moments::{self, join, split};
use super::{overflow, quoted};
use crate::kernel::Operands;
use crate::{Expr, Scalar, build};

#[derive(Clone, Copy)]
enum Step {
    Century,
    Period(Calendar, Period),
    /// Weeks that start on the weekday of the month's first day.
    WeekOfMonth,
    /// In microseconds.
    Fixed(i64),
}

const STEPS: &[(&str, Step)] = &[
    ("CC SCC", Step::Century),
    ("SYYYY YYYY YEAR SYEAR YYY YY Y", Step::Period(Calendar::Teradata, Period::Year)),
    ("IYYY IYY IY I", Step::Period(Calendar::Iso, Period::Year)),
    ("Q", Step::Period(Calendar::Teradata, Period::Quarter)),
    ("MONTH MON MM RM", Step::Period(Calendar::Teradata, Period::Month)),
    ("WW", Step::Period(Calendar::Compatible, Period::Week)),
    ("IW", Step::Period(Calendar::Iso, Period::Week)),
    ("W", Step::WeekOfMonth),
    ("DAY DY D", Step::Period(Calendar::Teradata, Period::Week)),
    ("DDD DD J", Step::Fixed(DAY)),
    ("HH HH12 HH24", Step::Fixed(HOUR)),
    ("MI", Step::Fixed(MINUTE)),
];

impl Step {
    fn named(text: &[u8]) -> Result<Self> {
        let is_named = |names: &str| {
            names.split(' ').any(|name| name.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
        };
        STEPS.iter().find(|(names, _)| is_named(names)).map(|&(_, step)| step).ok_or_else(|| {
            Error::new(Code::BadFunctionInput, format!("{} is not a unit of the calendar", quoted(text)))
                .hint("The units are CC, YYYY, IYYY, Q, MM, WW, IW, W, D, DD, HH and MI.")
        })
    }

    /// The day on which the step around `micros` starts. `None` is past the calendar.
    #[inline]
    fn truncate(self, micros: i64) -> Option<i32> {
        let day = split(micros).0;
        match self {
            Self::Century => {
                Civil { year: (Civil::of(day).year - 1) / 100 * 100 + 1, month: 1, day: 1 }.days()
            }
            Self::Period(calendar, period) => Some(calendar.begin(period, day)),
            Self::WeekOfMonth => Some(day - (Civil::of(day).day as i32 - 1) % 7),
            Self::Fixed(_) => Some(day),
        }
    }

    /// Years round up from July, quarters from the 16th of their second month, months from their 16th.
    fn round(self, micros: i64) -> Option<i32> {
        let day = split(micros).0;
        let civil = Civil::of(day);
        let (calendar, period, up) = match self {
            Self::Century => {
                return Civil { year: (civil.year + 49) / 100 * 100 + 1, month: 1, day: 1 }.days();
            }
            Self::Fixed(size) => return Some(split(micros + size / 2).0),
            Self::WeekOfMonth | Self::Period(_, Period::Week) => {
                let begin = self.truncate(micros)?;
                return Some(if micros < join(begin, 7 * DAY / 2) { begin } else { begin + 7 });
            }
            Self::Period(calendar, Period::Year) => {
                let fourth = Civil { year: civil.year + i32::from(civil.month > 6), month: 1, day: 4 };
                return Some(calendar.begin(Period::Year, fourth.days()?));
            }
            Self::Period(calendar, period @ Period::Quarter) => {
                (calendar, period, ((civil.month - 1) % 3, civil.day) >= (1, 16))
            }
            Self::Period(calendar, period) => (calendar, period, civil.day >= 16),
        };
        Some(if up { calendar.next(period, day) } else { calendar.begin(period, day) })
    }
}

/// ROUND if `nearest`, else TRUNC. Without a unit it is to the day.
pub fn rounded(nearest: bool, value: Expr, unit: Option<Expr>) -> Result<Expr> {
    // Truncation needs only the day, and can then be worked out once for each.
    let value = if nearest { local(dated(value)?) } else { local_date(value)? };
    let unit = unit.map_or_else(|| build::text_literal("DD"), build::text)?;
    let (from, steps) = (value.data_type, Argument::new(&unit, Step::named)?);
    let kernel = move |operands: Operands, to| {
        let (moment, unit, mut last) = (moments::read(&operands, 0, from), operands.texts(1), None);
        moments::make(operands, to, |row| {
            let (step, micros) = (*steps.get(unit(row), &mut last)?, moment(row).utc);
            let day = if nearest { step.round(micros) } else { step.truncate(micros) };
            Ok(Moment::at_utc(join(day.ok_or_else(|| overflow(to))?, 0)))
        })
    };
    Ok(Scalar::new(if nearest { "ROUND" } else { "TRUNC" }, from, true, kernel)
        .call([value, unit], DataType::Date))
}
