//! PostgreSQL's binary forms. Each reader refuses what our type of that kind cannot hold.

use rowhash_core::calendar::{FIRST_DAY, LAST_DAY};
use rowhash_core::number::{Number, digit_count, ten_to};
use rowhash_core::temporal::{DAY, Moment, TIMESTAMPS};
use rowhash_core::{Code, DataType, Error, Result};

use super::{EPOCH_DAY, Output, Span, not_finite};

/// A numeric is written in groups of four digits.
const BASE: u64 = 10_000;
const NEGATIVE: u16 = 0x4000;

/// `digits * 10^exponent`, shown with `-exponent` decimals.
#[inline]
pub(super) fn write_numeric(digits: i128, exponent: i32, out: &mut Output) {
    // The groups are found from the last, which the point may leave with fewer than four digits.
    let (mut groups, mut count, mut wide) = ([0_u16; 11], 0, digits.unsigned_abs());
    let (mut unit, mut filler) = [(BASE, 1), (1000, 10), (100, 100), (10, 1000)][exponent as usize % 4];
    while wide > 0 {
        let (rest, group) = match u64::try_from(wide) {
            Ok(narrow) if unit == BASE => ((narrow / BASE).into(), narrow % BASE),
            Ok(narrow) => ((narrow / unit).into(), narrow % unit),
            Err(_) => (wide / u128::from(unit), (wide % u128::from(unit)) as u64),
        };
        groups[count] = (group * filler) as u16;
        (wide, count, unit, filler) = (rest, count + 1, BASE, 1);
    }
    let weight = if count == 0 { 0 } else { exponent.div_euclid(4) + count as i32 - 1 };
    let groups = &groups[groups[..count].iter().take_while(|&&group| group == 0).count()..count];
    let head = [
        groups.len() as u16,
        weight as u16,
        if digits < 0 { NEGATIVE } else { 0 },
        (-exponent).max(0) as u16,
    ];
    out.put(head.map(u16::to_be_bytes).as_flattened());
    groups.iter().rev().for_each(|group| out.put(&group.to_be_bytes()));
}

pub(super) fn write_span(span: Span, out: &mut Output) {
    out.put(&(span.micros as i64).to_be_bytes());
    out.put(&(span.days as i32).to_be_bytes());
    out.put(&(span.months as i32).to_be_bytes());
}

/// `name` is PostgreSQL's for the type.
#[inline(always)]
pub(crate) fn sized<const SIZE: usize>(bytes: &[u8], name: &str) -> Result<[u8; SIZE]> {
    #[cold]
    fn refuse(name: &str, size: usize, found: usize) -> Error {
        Error::new(Code::BadInput, format!("a binary {name} has {size} bytes, and this value has {found}"))
            .hint("Send the value in that type, or as text.")
    }
    bytes.try_into().map_err(|_| refuse(name, SIZE, bytes.len()))
}

#[inline(always)]
pub(crate) fn int2(bytes: &[u8]) -> Result<i64> {
    Ok(i16::from_be_bytes(sized(bytes, "int2")?).into())
}

#[inline(always)]
pub(crate) fn int4(bytes: &[u8]) -> Result<i64> {
    Ok(i32::from_be_bytes(sized(bytes, "int4")?).into())
}

#[inline(always)]
pub(crate) fn int8(bytes: &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(sized(bytes, "int8")?))
}

pub(crate) fn bool(bytes: &[u8]) -> Result<bool> {
    Ok(sized(bytes, "bool")? != [0])
}

/// Goes by the printed digits, so that 19.99 does not become 19.989999771118164.
pub(crate) fn float4(bytes: &[u8]) -> Result<f64> {
    match f32::from_be_bytes(sized(bytes, "float4")?) {
        value if !value.is_finite() => Err(not_finite()),
        value if value.fract() == 0.0 && value.abs() <= 16_777_216.0 => Ok(value.into()),
        value => Ok(format!("{value:e}").parse().expect("a printed number reads back")),
    }
}

#[inline(always)]
pub(crate) fn float8(bytes: &[u8]) -> Result<f64> {
    Some(f64::from_be_bytes(sized(bytes, "float8")?)).filter(|value| value.is_finite()).ok_or_else(not_finite)
}

/// The number, and how many decimals it is shown with.
#[inline]
pub(crate) fn numeric(bytes: &[u8]) -> Result<(Number, u16)> {
    let malformed = || {
        Error::new(Code::BadInput, "the value is not a binary numeric")
            .hint("Send the value in that type, or as text.")
    };
    let ([count, weight, sign, shown, groups @ ..], []) = bytes.as_chunks() else { return Err(malformed()) };
    let is_negative = match u16::from_be_bytes(*sign) {
        _ if groups.len() != usize::from(u16::from_be_bytes(*count)) => return Err(malformed()),
        0 => false,
        NEGATIVE => true,
        0xC000 | 0xD000 | 0xF000 => return Err(not_finite()),
        _ => return Err(malformed()),
    };
    let too_long = || Error::new(Code::PrecisionLoss, "the number has more than 38 digits");
    let groups = &groups[..groups.iter().rposition(|&group| group != [0, 0]).map_or(0, |last| last + 1)];
    let (mut size, mut exponent) = (0_i128, 4 * (i64::from(i16::from_be_bytes(*weight)) + 1));
    for (at, &group) in groups.iter().enumerate() {
        let (mut group, mut digits) = (u16::from_be_bytes(group), 4);
        if u64::from(group) >= BASE {
            return Err(malformed());
        }
        while at + 1 == groups.len() && group % 10 == 0 {
            (group, digits) = (group / 10, digits - 1);
        }
        if size >= ten_to(DataType::PRECISION_MAX - digits) {
            return Err(too_long());
        }
        (size, exponent) = (size * ten_to(digits) + i128::from(group), exponent - i64::from(digits));
    }
    match Number::from_parts(if is_negative { -size } else { size }, exponent) {
        Some(number) if size == 0 || number != Number::ZERO => Ok((number, u16::from_be_bytes(*shown))),
        _ => {
            let power = exponent + i64::from(digit_count(size)) - 1;
            Err(Error::new(
                Code::NumericOverflow,
                format!("numeric overflow: a number near 1E{power} does not fit NUMBER"),
            ))
        }
    }
}

#[inline(always)]
pub(crate) fn date(bytes: &[u8]) -> Result<i64> {
    let day = i64::from(i32::from_be_bytes(sized(bytes, "date")?)) + EPOCH_DAY;
    if (FIRST_DAY.into()..=LAST_DAY.into()).contains(&day) {
        Ok(day)
    } else {
        Err(outside(Code::InvalidDate, "date"))
    }
}

/// With or without a zone: the binary form has none, and is in UTC.
#[inline(always)]
pub(crate) fn timestamp(bytes: &[u8]) -> Result<i64> {
    let micros = i64::from_be_bytes(sized(bytes, "timestamp")?).saturating_add(EPOCH_DAY * DAY);
    if TIMESTAMPS.contains(&micros) { Ok(micros) } else { Err(outside(Code::InvalidTimestamp, "timestamp")) }
}

#[cold]
fn outside(code: Code, what: &str) -> Error {
    Error::new(code, format!("the {what} is outside the years 1 to 9999"))
}

#[inline(always)]
pub(crate) fn time(bytes: &[u8]) -> Result<i64> {
    match i64::from_be_bytes(sized(bytes, "time")?) {
        micros @ 0..DAY => Ok(micros),
        _ => Err(Error::new(Code::InvalidTime, "the time is not from 00:00:00 to 23:59:59.999999")),
    }
}

pub(crate) fn zoned_time(bytes: &[u8]) -> Result<Moment> {
    let [clock @ .., a, b, c, d]: [u8; 12] = sized(bytes, "timetz")?;
    let seconds_west = i32::from_be_bytes([a, b, c, d]);
    if seconds_west % 60 != 0 || !(-840..=779).contains(&(seconds_west / 60)) {
        return Err(Error::new(Code::InvalidTimeZone, "the zone is not whole minutes from -12:59 to +14:00"));
    }
    let moment = Moment::from_local(time(&clock)?, (-seconds_west / 60) as i16);
    Ok(Moment { utc: moment.utc.rem_euclid(DAY), ..moment })
}

pub(crate) fn span(bytes: &[u8]) -> Result<Span> {
    let bytes: [u8; 16] = sized(bytes, "interval")?;
    Ok(Span {
        micros: int8(&bytes[..8])?.into(),
        days: int4(&bytes[8..12])?.into(),
        months: int4(&bytes[12..])?.into(),
    })
}

/// As its usual text.
pub(super) fn uuid(bytes: &[u8]) -> Result<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(sized(bytes, "uuid")?));
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
