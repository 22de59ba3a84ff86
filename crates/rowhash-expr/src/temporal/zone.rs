//! AT TIME ZONE, and the zones that it names.
//!
//! Invariant: AT keeps the instant, and changes only the zone in which it is shown.

use jiff::tz::TimeZone;
use rowhash_core::DataType::{self, Date, Interval, Null, Time, Timestamp};
use rowhash_core::temporal::{DAY, FRACTION_MAX, MINUTE, Moment, SECOND};
use rowhash_core::{Code, Error, Result, Value, Vector};

use super::argument::Argument;
use super::arithmetic::{fixed_point, ratio};
use super::extract::{local, local_date};
use super::pattern::Cursor;
use super::typing::{fraction, has_time, restyled};
use super::{implicit, invalid_operation, moments, quoted, with_today};
use crate::kernel::{Operands, ten_to};
use crate::recipe::Recipe;
use crate::{CastKind, Expr, Scalar};

/// Teradata's names, each with the place in the IANA database whose rules it follows.
const REGIONS: &[(&str, &str)] = &[
    ("Africa Egypt", "Africa/Cairo"),
    ("Africa Morocco", "Africa/Casablanca"),
    ("Africa Namibia", "Africa/Windhoek"),
    ("America Alaska", "America/Anchorage"),
    ("America Aleutian", "America/Adak"),
    ("America Argentina", "America/Argentina/Buenos_Aires"),
    ("America Atlantic", "America/Halifax"),
    ("America Brazil", "America/Sao_Paulo"),
    ("America Central", "America/Chicago"),
    ("America Chile", "America/Santiago"),
    ("America Cuba", "America/Havana"),
    ("America Eastern", "America/New_York"),
    ("America Mountain", "America/Denver"),
    ("America Newfoundland", "America/St_Johns"),
    ("America Pacific", "America/Los_Angeles"),
    ("America Paraguay", "America/Asuncion"),
    ("America Uruguay", "America/Montevideo"),
    ("Asia Gaza", "Asia/Gaza"),
    ("Asia Iran", "Asia/Tehran"),
    ("Asia Iraq", "Asia/Baghdad"),
    ("Asia Irkutsk", "Asia/Irkutsk"),
    ("Asia Israel", "Asia/Jerusalem"),
    ("Asia Jordan", "Asia/Amman"),
    ("Asia Kamchatka", "Asia/Kamchatka"),
    ("Asia Krasnoyarsk", "Asia/Krasnoyarsk"),
    ("Asia Lebanon", "Asia/Beirut"),
    ("Asia Magadan", "Asia/Magadan"),
    ("Asia Omsk", "Asia/Omsk"),
    ("Asia Syria", "Asia/Damascus"),
    ("Asia Vladivostok", "Asia/Vladivostok"),
    ("Asia West Bank", "Asia/Hebron"),
    ("Asia Yakutsk", "Asia/Yakutsk"),
    ("Asia Yekaterinburg", "Asia/Yekaterinburg"),
    ("Australia Central", "Australia/Adelaide"),
    ("Australia Eastern", "Australia/Sydney"),
    ("Australia Western", "Australia/Perth"),
    ("Europe Central", "Europe/Berlin"),
    ("Europe Eastern", "Europe/Helsinki"),
    ("Europe Kaliningrad", "Europe/Kaliningrad"),
    ("Europe Moscow", "Europe/Moscow"),
    ("Europe Samara", "Europe/Samara"),
    ("Europe Western", "Europe/London"),
    ("Indian Mauritius", "Indian/Mauritius"),
    ("Mexico Central", "America/Mexico_City"),
    ("Mexico Northwest", "America/Tijuana"),
    ("Mexico Pacific", "America/Mazatlan"),
    ("Pacific New Zealand", "Pacific/Auckland"),
    ("Pacific Samoa", "Pacific/Apia"),
];

enum Zone {
    Fixed(i16),
    Region(TimeZone),
}

impl Zone {
    /// An offset as in -08:00 or GMT+5:30, one of Teradata's names, or one of IANA's.
    fn named(text: &[u8]) -> Result<Self> {
        let name = String::from_utf8_lossy(text.trim_ascii());
        let mut cursor = Cursor(name.as_bytes());
        let offset =
            if cursor.eat_word("GMT") && cursor.0.is_empty() { Some(0) } else { cursor.offset(true) };
        if let Some(offset) = offset.filter(|_| cursor.0.is_empty()) {
            return Ok(Self::Fixed(offset));
        }
        let region = REGIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        let zone =
            TimeZone::get(region.map_or(&name, |&(_, place)| place)).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self::Region).ok_or_else(|| invalid_zone(quoted(text)))
    }

    /// In whole minutes, at an instant.
    fn offset(&self, utc: i64) -> i16 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Region(zone) => {
                // jiff's instants end a day before ours.
                let instant =
                    jiff::Timestamp::from_second(utc.div_euclid(SECOND)).unwrap_or(jiff::Timestamp::MAX);
                (zone.to_offset(instant).seconds() / 60) as i16
            }
        }
    }
}

#[cold]
fn invalid_zone(zone: String) -> Error {
    Error::new(Code::InvalidTimeZone, format!("{zone} is not a valid time zone")).hint(
        "Give an offset from '-12:59' to '+14:00', or a name such as 'America Pacific' or 'Europe/Paris'.",
    )
}

/// What follows AT.
pub enum Zoning {
    Local,
    /// The zone that the value has already.
    Source,
    Given(Expr),
}

/// `value AT zone`; with `cast_to`, what `CAST(value AS type AT zone)` then
/// converts. A TIME takes a region's offset on the day of `now`.
pub fn at_zone(
    value: Expr,
    zone: Zoning,
    cast_to: Option<DataType>,
    now: impl Fn() -> i64 + Copy,
) -> Result<Expr> {
    let value = match (value.data_type, cast_to) {
        (from, _) if has_time(from) => value,
        (Null, _) => implicit(
            value,
            cast_to.filter(|&to| has_time(to)).unwrap_or(Timestamp { precision: FRACTION_MAX, zoned: true }),
        )?,
        (from, Some(to)) => {
            return Err(Error::new(
                Code::Unsupported,
                format!("AT in a CAST from {from} to {to} is not supported"),
            )
            .hint("CAST the value first, and put AT after the parenthesis."));
        }
        (from, None) => {
            return Err(
                invalid_operation(format!("{from} has no time zone")).hint("CAST it to TIMESTAMP first.")
            );
        }
    };
    let zoned = match zone {
        Zoning::Local => rezoned(value, Expr::literal(Value::Exact(0), DataType::ByteInt), now)?,
        Zoning::Given(zone) => rezoned(value, zone, now)?,
        Zoning::Source if value.data_type.is_zoned() => value,
        Zoning::Source => {
            return Err(invalid_operation(format!(
                "AT SOURCE needs a value WITH TIME ZONE, not {}",
                value.data_type
            )));
        }
    };
    match cast_to {
        Some(Date) => local_date(zoned),
        Some(Time { zoned: false, .. }) if matches!(zoned.data_type, Timestamp { .. }) => Ok(local(zoned)),
        // The TIME is yet to get today's date, which is that of its zone.
        Some(Timestamp { .. }) if matches!(zoned.data_type, Time { .. }) => Ok(with_today(
            zoned,
            Timestamp { precision: FRACTION_MAX, zoned: true },
            None,
            CastKind::Explicit,
            now,
        )),
        Some(to) if !to.is_zoned() => Err(invalid_operation(format!("{to} has no time zone for AT to set"))
            .hint("CAST to a type WITH TIME ZONE.")),
        _ => Ok(zoned),
    }
}

pub fn rezoned(value: Expr, zone: Expr, now: impl FnOnce() -> i64) -> Result<Expr> {
    let recording = Recipe::Rezoned.record([&value, &zone]);
    let from = value.data_type;
    let to = restyled(from, fraction(from), true);
    if zone.data_type.is_text() {
        let zones = Argument::new(&zone, Zone::named)?;
        let needs_day = matches!(from, Time { .. }) && !matches!(zones.constant(), Some(Zone::Fixed(_)));
        let midnight = if needs_day { recording.note_clock(now()).div_euclid(DAY) * DAY } else { 0 };
        let kernel = move |operands: Operands, to| {
            let (moment, name, mut last) = (moments::read(&operands, 0, from), operands.texts(1), None);
            moments::make(operands, to, |row| {
                let utc = moment(row).utc;
                Ok(Moment { utc, offset: zones.get(name(row), &mut last)?.offset(midnight + utc) })
            })
        };
        return Ok(
            Scalar::new("AT_TIME_ZONE", format!("{from} by name"), true, kernel).call([value, zone], to)
        );
    }
    // The held value times `minutes`, over `per`, is the offset.
    let (zone, minutes, per) = match zone.data_type {
        Interval(fields) if !fields.counts_months() => (zone, 1, MINUTE.into()),
        hours if hours.is_numeric() || hours == Null => {
            fixed_point(zone).map(|(zone, scale)| (zone, 60, ten_to(scale)))?
        }
        other => return Err(invalid_zone(format!("a value of type {other}"))),
    };
    let zone_type = zone.data_type;
    let kernel = move |operands: Operands, to| -> Result<Vector> {
        let (moment, held) = (moments::read(&operands, 0, from), operands.exacts(1));
        moments::make(operands, to, |row| {
            let offset = ratio(minutes, held(row), per).and_then(Cursor::valid_offset);
            let offset = offset.ok_or_else(|| invalid_zone(Value::Exact(held(row)).literal(zone_type)))?;
            Ok(Moment { offset, ..moment(row) })
        })
    };
    Ok(Scalar::new("AT_TIME_ZONE", format!("{from} by {zone_type}"), true, kernel).call([value, zone], to))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_rules() {
        for (name, _) in REGIONS {
            assert!(matches!(Zone::named(name.as_bytes()), Ok(Zone::Region(_))), "{name}");
        }
    }
}
