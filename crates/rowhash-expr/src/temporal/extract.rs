//! EXTRACT. A value WITH TIME ZONE gives the fields that its own zone shows.

use rowhash_core::DataType::{self, Date, Float, Integer, Interval, Null, Time, Timestamp};
use rowhash_core::temporal::{FRACTION_MAX, HOUR, MINUTE, Moment, SECOND, Unit, tick};
use rowhash_core::{Code, Error, Result, Value, Vector};

use super::pattern::iso;
use super::typing::{fraction, has_date, has_time, without_zone};
use super::{implicit, moments};
use crate::kernel::Operands;
use crate::recipe::Recipe;
use crate::{DateField, Expr, Function, Op, Scalar};

/// `EXTRACT(unit FROM value)`: an INTEGER, or for SECOND a DECIMAL if the type has decimals.
pub fn extract(unit: Unit, value: Expr) -> Result<Expr> {
    let _recording = Recipe::Extract(unit).record([&value]);
    let value = match value.data_type {
        Interval(_) | Date | Time { .. } | Timestamp { .. } => value,
        _ if unit <= Unit::Day => dated(value)?,
        text if text.is_text() && is_timestamp_text(&value) => dated(value)?,
        other if other.is_text() || matches!(other, Null | Float) => {
            implicit(value, Time { precision: FRACTION_MAX, zoned: false })?
        }
        other => return Err(lacks(other, unit.name())),
    };
    let from = value.data_type;
    let (has_field, leads) = match from {
        Interval(fields) => ((fields.first..=fields.last).contains(&unit), unit == fields.first),
        _ => (if unit <= Unit::Day { has_date(from) } else { has_time(from) }, false),
    };
    if !has_field {
        return Err(lacks(from, unit.name()));
    }
    let is_interval = matches!(from, Interval(_));
    if let Some(&field) =
        [DateField::Year, DateField::Month, DateField::Day].get(unit as usize).filter(|_| !is_interval)
    {
        return Ok(
            Expr::new(Op::Call(Function::Extract(field)), vec![local_date(value)?], Integer).fold_root()
        );
    }
    let scale = if unit == Unit::Second { fraction(from) } else { 0 };
    let whole_digits = if let (Interval(fields), true) = (from, leads) { fields.precision.max(2) } else { 2 };
    let to = match scale {
        0 if whole_digits > 9 => DataType::BigInt,
        0 => Integer,
        _ => DataType::Decimal { precision: (whole_digits + scale).max(8), scale },
    };
    let step = if unit == Unit::Second { tick(scale) } else { unit.size() };
    let kernel = move |operands: Operands, _| {
        // Each arm divides by constants, which is many times faster.
        Ok(match unit {
            _ if leads => moments::map(operands, |held| held / step),
            _ if is_interval => {
                moments::map(operands, |held| held % (unit.size() * unit.per_larger()) / step)
            }
            Unit::Hour => moments::map(operands, |micros| micros.div_euclid(HOUR).rem_euclid(24)),
            Unit::Minute => moments::map(operands, |micros| micros.div_euclid(MINUTE).rem_euclid(60)),
            _ if scale == 0 => moments::map(operands, |micros| micros.div_euclid(SECOND).rem_euclid(60)),
            _ => moments::map(operands, |micros| i64::from(micros.rem_euclid(MINUTE) as u32 / step as u32)),
        })
    };
    Ok(Scalar::new(unit.name(), from, false, kernel).call([local(value)], to))
}

/// `EXTRACT(TIMEZONE_HOUR FROM value)` for HOUR, and TIMEZONE_MINUTE for MINUTE. Both have the zone's sign.
pub fn extract_zone(unit: Unit, value: Expr) -> Result<Expr> {
    let _recording = Recipe::ExtractZone(unit).record([&value]);
    let (from, name) =
        (value.data_type, if unit == Unit::Hour { "TIMEZONE_HOUR" } else { "TIMEZONE_MINUTE" });
    if !has_time(from) && from != Null {
        return Err(lacks(from, name));
    }
    let kernel = move |operands: Operands, _| {
        let moment = moments::read(&operands, 0, from);
        let field = |offset: i16| i64::from(if unit == Unit::Hour { offset / 60 } else { offset % 60 });
        let fields = operands.each(|row| Ok(field(moment(row).offset)))?;
        Ok(operands.finish(Vector::ints(fields).values))
    };
    Ok(Scalar::new(name, from, false, kernel).call([value], Integer))
}

#[cold]
fn lacks(data_type: DataType, field: &str) -> Error {
    Error::new(Code::BadExtract, format!("{data_type} has no {field} to extract"))
}

/// What the clocks of a value's own zone show, as a value without a zone.
pub fn local(value: Expr) -> Expr {
    let from = value.data_type;
    if !from.is_zoned() {
        return value;
    }
    let kernel = move |operands: Operands, to| {
        let moment = moments::read(&operands, 0, from);
        moments::make(operands, to, |row| Ok(Moment::at_utc(moment(row).local())))
    };
    let _recording = Recipe::Local.record([&value]);
    Scalar::new("LOCAL", from, false, kernel).call([value], without_zone(from))
}

/// The date in a value's own zone.
pub fn local_date(value: Expr) -> Result<Expr> {
    implicit(local(dated(value)?), Date)
}

/// `value` as a DATE or TIMESTAMP. Text is a date, unless it is a literal with a time as well.
pub fn dated(value: Expr) -> Result<Expr> {
    match value.as_literal() {
        _ if has_date(value.data_type) => Ok(value),
        Some(Value::Text(text)) if value.data_type.is_text() && is_timestamp_text(&value) => {
            super::timestamp_literal(&String::from_utf8_lossy(text))
        }
        _ => implicit(value, Date),
    }
}

fn is_timestamp_text(value: &Expr) -> bool {
    matches!(value.as_literal(), Some(Value::Text(text)) if iso::timestamp(text.trim_ascii(), false).is_some())
}
