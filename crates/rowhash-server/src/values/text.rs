//! PostgreSQL's text forms, with `DateStyle` ISO and `IntervalStyle` postgres.
//!
//! Numbers, dates and times are read by the engine's own conversions. Only the spellings that those
//! do not know are read here.

use rowhash_core::calendar::Civil;
use rowhash_core::number::{Number, Rounding, float_parts, write_digits};
use rowhash_core::temporal::{DAY, HOUR, MINUTE, SECOND};
use rowhash_core::vector::Pool;
use rowhash_core::{Code, DataType, Error, Result, Value, Values, Vector};
use rowhash_expr::cast_lossless;

use super::output::{digit_count, fill_digits};
use super::{ANY_TEXT, Output, Span, quoted};

/// `scale` is not 0.
#[inline(always)]
pub(super) fn write_decimal(held: i64, scale: usize, out: &mut Output) {
    if held < 0 {
        out.push(b'-');
    }
    let size = held.unsigned_abs();
    let whole = digit_count(size).saturating_sub(scale).max(1);
    let room = out.next(whole + 1 + scale);
    let size = fill_digits(&mut room[whole + 1..], size);
    room[whole] = b'.';
    fill_digits(&mut room[..whole], size);
}

/// `digits * 10^exponent`, with `-exponent` decimals.
pub(super) fn write_numeric(digits: i128, exponent: i32, out: &mut Output) {
    if digits < 0 {
        out.push(b'-');
    }
    let (mut buffer, decimals) = ([0; 39], (-exponent).max(0) as usize);
    let digits = write_digits(digits, &mut buffer);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    out.put(if whole.is_empty() { b"0" } else { whole });
    out.next(exponent.max(0) as usize).fill(b'0');
    if decimals > 0 {
        out.push(b'.');
        out.next(decimals - fraction.len()).fill(b'0');
        out.put(fraction);
    }
}

/// The fewest digits that read back as the same value.
pub(super) fn write_float(value: f64, out: &mut Output) {
    if value == 0.0 || (1e-4..1e15).contains(&value.abs()) {
        let mut buffer = zmij::Buffer::new();
        let printed = buffer.format_finite(value);
        return out.put(printed.strip_suffix(".0").unwrap_or(printed).as_bytes());
    }
    let (digits, exponent) = float_parts(value);
    let decimals = digit_count(digits.unsigned_abs() as u64) as i32 - 1;
    let power = exponent + decimals;
    write_numeric(digits, -decimals, out);
    out.put(if power < 0 { b"e-" } else { b"e+" });
    out.digits(power.unsigned_abs().into(), if power.abs() < 100 { 2 } else { 3 });
}

#[inline(always)]
pub(super) fn write_date(day: i64, out: &mut Output) {
    let (Civil { year, month, day }, room) = (Civil::of(day as i32), out.next(10));
    fill_digits(&mut room[..4], year as u64);
    fill_digits(&mut room[5..7], month.into());
    fill_digits(&mut room[8..], day.into());
    (room[4], room[7]) = (b'-', b'-');
}

/// Hours, minutes and seconds, and their decimals without trailing zeros.
pub(super) fn write_clock(micros: u64, out: &mut Output) {
    let (seconds, mut fraction, mut decimals) = (micros / SECOND as u64, micros % SECOND as u64, 6);
    out.digits(seconds / 3600, digit_count(seconds / 3600).max(2));
    for sixtieths in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        out.digits(sixtieths, 2);
    }
    if fraction > 0 {
        while fraction % 10 == 0 {
            (fraction, decimals) = (fraction / 10, decimals - 1);
        }
        out.push(b'.');
        out.digits(fraction, decimals);
    }
}

pub(super) fn write_timestamp(micros: i64, out: &mut Output) {
    write_date(micros.div_euclid(DAY), out);
    out.push(b' ');
    write_clock(micros.rem_euclid(DAY) as u64, out);
}

pub(super) fn write_offset(minutes: i16, out: &mut Output) {
    let size = u64::from(minutes.unsigned_abs());
    out.push(if minutes < 0 { b'-' } else { b'+' });
    out.digits(size / 60, 2);
    if size % 60 > 0 {
        out.push(b':');
        out.digits(size % 60, 2);
    }
}

/// As in `1 year 2 mons` and `-3 days -04:05:06.5`. The parts have one sign.
pub(super) fn write_span(span: Span, out: &mut Output) {
    let (start, months) = (out.position(), span.months as i64);
    for (count, unit) in [(months / 12, " year"), (months % 12, " mon"), (span.days as i64, " day")] {
        if count != 0 {
            out.integer(count);
            out.put(unit.as_bytes());
            out.put(if count == 1 { b" " } else { b"s " });
        }
    }
    if span.micros == 0 && out.position() > start {
        return out.rewind(out.position() - 1);
    }
    if span.micros < 0 {
        out.push(b'-');
    }
    write_clock(span.micros.unsigned_abs() as u64, out);
}

pub(super) fn write_hex(bytes: &[u8], out: &mut Output) {
    out.put(b"\\x");
    for (pair, byte) in out.next(2 * bytes.len()).as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    }
}

/// One value, as a load reads it.
pub(crate) fn read(text: &[u8], to: DataType) -> Result<Value> {
    let vector = Vector::from(Values::Text(Pool::from_iter([text]).into()));
    Ok(cast_lossless(&vector, ANY_TEXT, to)?.value(0))
}

pub(super) fn number(text: &[u8]) -> Result<Number> {
    match read(text, DataType::Number)? {
        Value::Text(bytes) => Ok(Number::decode(&bytes)),
        other => unreachable!("{other:?} is not a NUMBER"),
    }
}

pub(crate) fn bool(text: &[u8]) -> Option<bool> {
    let is_among =
        |words: [&str; 6]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()));
    let is_true = is_among(["t", "true", "y", "yes", "on", "1"]);
    (is_true || is_among(["f", "false", "n", "no", "off", "0"])).then_some(is_true)
}

/// Appends a bytea: `\x` and hex digits, or else bytes as they are, with `\\` and `\ooo` as escapes.
pub(crate) fn bytes(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let refuse = || {
        Error::new(Code::BadCharacter, format!("{} is not a string of bytes", quoted(text)))
            .hint("Write \\x and then pairs of hex digits.")
    };
    let (is_hex, mut rest) = text.strip_prefix(b"\\x").map_or((false, text), |digits| (true, digits));
    let digit = |byte: u8| char::from(byte).to_digit(16).ok_or_else(refuse);
    loop {
        let (byte, taken) = match *rest {
            [] => return Ok(()),
            [blank, ..] if is_hex && blank.is_ascii_whitespace() => (None, 1),
            [high, low, ..] if is_hex => (Some((digit(high)? * 16 + digit(low)?) as u8), 2),
            [b'\\', b'\\', ..] => (Some(b'\\'), 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                (Some((a & 3) << 6 | (b & 7) << 3 | c & 7), 4)
            }
            [byte, ..] if !is_hex && byte != b'\\' => (Some(byte), 1),
            _ => return Err(refuse()),
        };
        out.extend(byte);
        rest = &rest[taken..];
    }
}

/// Counts with their units, then perhaps a time, as in `-1 day +23:59:59`; or ISO 8601's `P1DT2H`.
pub(crate) fn span(text: &[u8]) -> Result<Span> {
    let lower = String::from_utf8_lossy(text.trim_ascii()).to_ascii_lowercase();
    let span = match lower.strip_prefix('p') {
        Some(rest) => iso_span(rest),
        None => worded_span(lower.trim_start_matches('@')),
    };
    span.ok_or_else(|| {
        Error::new(Code::InvalidInterval, format!("{} is not a valid interval", quoted(text)))
            .hint("Write it as in '1 year 2 months' or '3 days 04:05:06.5'.")
    })
}

fn worded_span(text: &str) -> Option<Span> {
    let (mut rest, sign) = text.strip_suffix(" ago").map_or((text, 1), |rest| (rest, -1));
    let mut span = None::<Span>;
    while !rest.is_empty() {
        let (count, unit);
        (count, rest) =
            take(rest.trim_start_matches([' ', ',']), |c| c.is_ascii_digit() || "+-.:".contains(c));
        (unit, rest) = take(rest.trim_start(), |c| c.is_ascii_alphabetic());
        let span = span.get_or_insert_default();
        if !unit.is_empty() {
            span.add(count, unit, sign)?;
            continue;
        }
        let (clock, sign) = count.strip_prefix('-').map_or((count, sign), |clock| (clock, -sign));
        let parts: Vec<&str> = clock.splitn(4, ':').collect();
        let is_sixtieths = |part: &&str| {
            matches!(part.as_bytes(), [b'0'..=b'5', b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9', b'.', ..])
        };
        // With one colon, 3:04.5 would be minutes and seconds to PostgreSQL.
        let is_clock = parts.len() == 3 || parts.len() == 2 && !clock.contains('.');
        (is_clock && parts[1..].iter().all(is_sixtieths)).then_some(())?;
        parts.iter().zip(["h", "m", "s"]).try_for_each(|(count, unit)| span.add(count, unit, sign))?;
    }
    span
}

fn iso_span(text: &str) -> Option<Span> {
    let ((date, time), mut span) = (text.split_once('t').unwrap_or((text, "")), None::<Span>);
    for (mut rest, m) in [(date, "mon"), (time, "min")] {
        while !rest.is_empty() {
            let (count, unit);
            (count, rest) = take(rest, |c| c.is_ascii_digit() || "+-.".contains(c));
            (unit, rest) = rest.split_at_checked(1)?;
            span.get_or_insert_default().add(count, if unit == "m" { m } else { unit }, 1)?;
        }
    }
    span
}

fn take(text: &str, is_wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !is_wanted(c)).unwrap_or(text.len()))
}

impl Span {
    /// `None` if the sum would not be whole months or microseconds.
    fn add(&mut self, count: &str, unit: &str, sign: i64) -> Option<()> {
        let (part, size) = match unit.strip_suffix('s').filter(|unit| unit.len() > 1).unwrap_or(unit) {
            "year" | "yr" | "y" => (&mut self.months, 12),
            "month" | "mon" => (&mut self.months, 1),
            "week" | "w" => (&mut self.micros, 7 * DAY),
            "day" | "d" => (&mut self.micros, DAY),
            "hour" | "hr" | "h" => (&mut self.micros, HOUR),
            "minute" | "min" | "m" => (&mut self.micros, MINUTE),
            "second" | "sec" | "s" => (&mut self.micros, SECOND),
            "millisecond" | "msec" | "ms" => (&mut self.micros, 1000),
            "microsecond" | "usec" | "us" => (&mut self.micros, 1),
            _ => return None,
        };
        let amount = number(count.as_bytes()).ok()?.checked_mul(Number::new((sign * size).into(), 0))?;
        *part = part.checked_add(amount.held(0, Rounding::Truncate).filter(|_| amount.parts().1 >= 0)?)?;
        Some(())
    }
}
