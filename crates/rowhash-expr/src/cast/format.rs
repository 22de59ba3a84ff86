//! The FORMAT phrase, and numbers as text in Teradata's default formats.

use std::io::Write;

use rowhash_core::number::{
    Number, Rounding, digit_count, float_parts, push_decimal, push_digits, ten_to, write_digits,
};
use rowhash_core::{Code, DataType, Error, Result, Values, Vector};

use super::picture::Picture;
use super::{Rules, quoted};
use crate::build::digits;
use crate::kernel::Operands;
use crate::{CastKind, temporal};

/// The most characters that the FORMAT of a number can give.
pub const WIDTH_MAX: usize = 255;
/// The most characters of FN9 and FNE. A number that needs more in FN9 is written as in FNE.
const SHORTEST_WIDTH: usize = 64;

/// A FORMAT that has been checked against its type.
pub enum Format {
    /// That of text or bytes, which lays out reports and has no part in conversions.
    Characters,
    Temporal(String),
    Picture(Picture),
    /// FN9 and FNE: as few characters as show the whole value.
    Shortest {
        scientific: bool,
    },
}

impl Format {
    pub fn parse(format: &str, data_type: DataType) -> Result<Self> {
        let is_characters = format.trim_start().starts_with(['X', 'x']);
        let holds_characters = data_type.is_text() || data_type.is_bytes();
        match data_type {
            DataType::Null => Ok(Self::Characters),
            DataType::Boolean => Err(mismatch(format, data_type)),
            _ if is_characters != holds_characters => Err(mismatch(format, data_type)),
            _ if holds_characters => {
                match runs(format, data_type)?.iter().all(|(letter, _)| matches!(letter, 'X' | 'B')) {
                    true => Ok(Self::Characters),
                    false => Err(bad_format(format, data_type, "only X, B and counts describe characters")),
                }
            }
            _ if !data_type.is_numeric() => {
                temporal::text_width(data_type, Some(format)).map(|_| Self::Temporal(format.to_owned()))
            }
            _ if format.trim().eq_ignore_ascii_case("FN9") => Ok(Self::Shortest { scientific: false }),
            _ if format.trim().eq_ignore_ascii_case("FNE") => Ok(Self::Shortest { scientific: true }),
            _ => Picture::parse(format, data_type).map(Self::Picture),
        }
    }

    pub fn temporal(&self) -> Option<&str> {
        if let Self::Temporal(format) = self { Some(format) } else { None }
    }
}

fn mismatch(format: &str, data_type: DataType) -> Error {
    let message = format!("FORMAT {} is not one for {data_type}", quoted(format.as_bytes()));
    Error::new(Code::FormatMismatch, message).hint("CAST the value to the type that the format describes.")
}

pub fn bad_format(format: &str, data_type: DataType, cause: &str) -> Error {
    Error::new(
        Code::BadFormat,
        format!("FORMAT {} is invalid for {data_type}: {cause}", quoted(format.as_bytes())),
    )
}

/// Each letter, in upper case, and how often it stands: `9(3)` is three, and `(I)` and `(F)` count the
/// type's digits before and after the point.
fn runs(format: &str, data_type: DataType) -> Result<Vec<(char, usize)>> {
    let refuse = |cause| bad_format(format, data_type, cause);
    let (mut runs, mut rest) = (Vec::new(), format.trim());
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        let mut count = 1;
        if let Some(inside) = rest.strip_prefix('(') {
            let written;
            (written, rest) = inside.split_once(')').ok_or_else(|| refuse("a parenthesis is not closed"))?;
            count = match (written.trim(), data_type.scale()) {
                ("I" | "i", Some(_)) => digits(data_type).0.into(),
                ("F" | "f", Some(scale)) => scale.into(),
                ("I" | "i" | "F" | "f", None) if data_type.is_numeric() => {
                    let message = format!("(I) and (F) in the FORMAT of a {data_type} are not supported");
                    return Err(Error::new(Code::Unsupported, message).hint("Write the number of digits."));
                }
                (written, _) => {
                    written.parse::<u16>().map_err(|_| refuse("a count must be a number, I or F"))?.into()
                }
            };
        }
        runs.push((letter.to_ascii_uppercase(), count));
        if runs.len() > WIDTH_MAX {
            return Err(refuse("it is longer than 255 characters"));
        }
    }
    Ok(runs)
}

/// The letters of a number's FORMAT, with the counts written out.
pub fn expand(format: &str, data_type: DataType) -> Result<Vec<char>> {
    let runs = runs(format, data_type)?;
    if runs.iter().map(|(_, count)| count).sum::<usize>() > WIDTH_MAX {
        return Err(bad_format(format, data_type, "it is wider than 255 characters"));
    }
    Ok(runs.into_iter().flat_map(|(letter, count)| std::iter::repeat_n(letter, count)).collect())
}

/// The FORMAT of a type that declares none.
pub fn default_format(data_type: DataType) -> String {
    match data_type {
        DataType::Decimal { precision, scale } => {
            format!("{}.{}", "-".repeat((precision - scale + 1).into()), "9".repeat(scale.into()))
        }
        DataType::FixedNumber { .. } | DataType::Number => "FN9".to_owned(),
        DataType::Float => "-9.99999999999999E-999".to_owned(),
        DataType::Char { length, .. } | DataType::VarChar { length, .. } => format!("X({length})"),
        DataType::Byte { length } | DataType::VarByte { length } => format!("X({})", 2 * length),
        DataType::Null | DataType::Boolean => default_format(DataType::Integer),
        _ if data_type.is_integer() => format!("-({})9", digits(data_type).0),
        _ => temporal::default_format(data_type),
    }
}

/// The most characters that a value takes as text.
pub fn width(data_type: DataType, format: Option<&Format>) -> u32 {
    match (data_type, format) {
        (_, Some(Format::Picture(picture))) => picture.width() as u32,
        (DataType::FixedNumber { .. } | DataType::Number, _) | (_, Some(Format::Shortest { .. })) => {
            SHORTEST_WIDTH as u32
        }
        (DataType::Decimal { precision, .. }, _) => u32::from(precision) + 2,
        (DataType::Float, _) => 22,
        (DataType::Char { length, .. } | DataType::VarChar { length, .. }, _) => length,
        (DataType::Byte { length } | DataType::VarByte { length }, _) => length,
        (DataType::Null | DataType::Boolean, _) => 0,
        _ if data_type.is_integer() => u32::from(digits(data_type).0) + 1,
        _ => temporal::text_width(data_type, format.and_then(Format::temporal))
            .expect("the format was checked"),
    }
}

/// Numbers as text. CAST gives the bare characters; other conversions keep the format's blanks.
pub fn column(vector: &Vector, from: DataType, format: Option<&Format>, rules: Rules) -> Result<Vector> {
    let operands = Operands::new([vector]);
    let (is_bare, scale) = (rules.kind == CastKind::Explicit, from.scale().unwrap_or(0));
    let padded_width = if is_bare { 0 } else { width(from, None) as usize };
    let parts = |row| match &vector.values {
        Values::Int(values, _) => (i128::from(values[row]), -i32::from(scale)),
        Values::Wide(values) => (values[row], -i32::from(scale)),
        Values::Float(values) => float_parts(values[row]),
        Values::Text(texts) => Number::decode(texts.get(row)).parts(),
        Values::Bool(_) => unreachable!("a condition is not a number"),
    };
    let each = |write: &mut dyn FnMut(usize, &mut Vec<u8>)| {
        Operands::new([vector]).make_text(|row, out| {
            write(row, out);
            Ok(())
        })
    };
    match (format, &vector.values) {
        // The default formats drop digits of a FLOAT, which a loader must not.
        _ if rules.lossless => each(&mut |row, out| {
            write!(out, "{}", vector.value(row).display(from)).expect("a Vec takes any bytes")
        }),
        (Some(Format::Picture(picture)), _) => {
            let (rounding, mut padded) =
                (if from.is_number() { Rounding::HalfAway } else { Rounding::HalfEven }, Vec::new());
            each(&mut |row, out| {
                padded.clear();
                picture.write(parts(row), rounding, &mut padded);
                out.extend_from_slice(if is_bare { padded.trim_ascii() } else { &padded });
            })
        }
        (Some(&Format::Shortest { scientific }), _) => {
            each(&mut |row, out| write_shortest(parts(row), scientific, out))
        }
        _ if from.is_number() => each(&mut |row, out| write_shortest(parts(row), false, out)),
        (_, Values::Float(values)) => each(&mut |row, out| write_float(values[row], is_bare, out)),
        (_, Values::Int(values, _)) if is_bare => operands.make_text(|row, out| {
            push_decimal(values[row], scale, 0, out);
            if scale == 0 && !from.is_integer() {
                out.push(b'.');
            }
            Ok(())
        }),
        _ => {
            let (held, point) = (operands.exacts(0), (!from.is_integer()).then_some(scale.into()));
            operands.make_text(|row, out| {
                write_exact(held(row), point, padded_width, out);
                Ok(())
            })
        }
    }
}

/// An integer, or with `decimals` a DECIMAL, which always has its point and never a zero before a fraction.
#[inline]
fn write_exact(held: i128, decimals: Option<usize>, width: usize, out: &mut Vec<u8>) {
    let mut buffer = [b'0'; 39];
    let count = write_digits(held, &mut buffer).len().max(decimals.unwrap_or(0)).max(1);
    let (whole, fraction) = buffer[39 - count..].split_at(count - decimals.unwrap_or(0));
    let length = count + usize::from(held < 0) + usize::from(decimals.is_some());
    out.resize(out.len() + width.saturating_sub(length), b' ');
    if held < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(whole);
    if decimals.is_some() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}

/// As in `1.50000000000000E 003`.
fn write_float(value: f64, is_bare: bool, out: &mut Vec<u8>) {
    out.extend((value >= 0.0 && !is_bare).then_some(b' '));
    out.extend((value < 0.0).then_some(b'-'));
    let ((digits, power), unit) = (fifteen_digits(value.abs()), ten_to(14) as u64);
    out.extend([b'0' + (digits / unit) as u8, b'.']);
    push_digits(digits % unit, 14, out);
    out.extend([b'E', if power < 0 { b'-' } else { b' ' }]);
    push_digits(power.unsigned_abs().into(), 3, out);
}

/// The first 15 digits of a FLOAT's size, rounded, and the power of ten of the first.
fn fifteen_digits(size: f64) -> (u64, i32) {
    let (digits, exponent) = float_parts(size);
    let count = digit_count(digits) as u8;
    // The shortest digits round as the exact value does, unless they end in a tie or are few for lack of bits.
    if size.is_subnormal() || count == 16 && digits % 10 == 5 {
        let printed = format!("{size:.14e}").replace('.', "");
        let parts =
            printed.split_once('e').and_then(|(digits, power)| digits.parse().ok().zip(power.parse().ok()));
        return parts.expect("the format has digits and an exponent");
    }
    let power = exponent + i32::from(count.max(1)) - 1;
    match Rounding::HalfAway.drop_digits(digits * ten_to(17 - count), 2) {
        rounded if rounded == ten_to(15) => (ten_to(14) as u64, power + 1),
        rounded => (rounded as u64, power),
    }
}

/// As in `.5`, `1200` and `1.2E+03`.
fn write_shortest((digits, exponent): (i128, i32), scientific: bool, out: &mut Vec<u8>) {
    let mut buffer = [0; 39];
    let all = write_digits(digits, &mut buffer);
    let (significant, whole) = match all.iter().rposition(|&digit| digit != b'0') {
        Some(last) => (&all[..=last], all.len() as i32 + exponent),
        None => (&b"0"[..], 1),
    };
    out.extend((digits < 0).then_some(b'-'));
    let (count, zeros) =
        (significant.len() as i32, |count: i32| std::iter::repeat_n(b'0', count.max(0) as usize));
    let length = i32::from(digits < 0) + if whole >= count { whole } else { count + 1 - whole.min(0) };
    let scientific = scientific || length > SHORTEST_WIDTH as i32;
    let before_point = if scientific { 1 } else { whole };
    let (before, after) = significant.split_at(before_point.clamp(0, count) as usize);
    out.extend(before.iter().copied().chain(zeros(before_point - count)));
    if !after.is_empty() {
        out.extend([b'.'].into_iter().chain(zeros(-before_point)).chain(after.iter().copied()));
    }
    if scientific {
        write!(out, "E{:+03}", whole - 1).expect("a Vec takes any bytes");
    }
}
