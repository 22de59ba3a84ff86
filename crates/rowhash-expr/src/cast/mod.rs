//! Conversions between types, for queries and for loaders.
//!
//! Invariant: a result fits its type whatever the source type claims about length or precision,
//! so a loader may describe its input loosely.

mod format;
pub(crate) mod parse;
mod picture;

use std::borrow::Cow;
use std::fmt::Write;

use ethnum::U256;
use rowhash_core::calendar::Civil;
use rowhash_core::collation::push_upper;
use rowhash_core::exact::Departure;
use rowhash_core::number::{Number, Rounding};
use rowhash_core::{
    Bounds, CharacterSet, Code, ColumnDef, DataType, Error, Layout, Result, Rows, Value, Values, Vector, simd,
};

pub(crate) use self::format::{Format, default_format, width as text_width};
use self::parse::ExactReader;
use crate::kernel::text::{character_count, split_characters};
use crate::kernel::{Operands, arithmetic, ten_to, texts};
use crate::{Arithmetic, CastKind, temporal};

/// The type of text on its way to or from another type.
const ANY_TEXT: DataType = DataType::var_char(DataType::LENGTH_MAX);

/// Converts a vector by SQL's rules. Text must be UTF-8. An error carries the row at fault.
pub fn cast(vector: &Vector, from: DataType, to: DataType, kind: CastKind) -> Result<Vector> {
    check(from, to)?;
    convert(vector, from, to, Rules { kind, lossless: false, constant: false }).map(Cow::into_owned)
}

/// Converts for a loader: as [`CastKind::Assign`], but a value is refused if SQL would change it.
///
/// That is a number with more decimals than `to` holds, blank text for a number, and a comma that
/// does not separate thousands. Numbers become text without leading blanks.
pub fn cast_lossless(vector: &Vector, from: DataType, to: DataType) -> Result<Vector> {
    Converter::new(from, to, None, Rules::LOAD)?.run(vector)
}

/// As [`cast_lossless`], with the column's FORMAT, UPPERCASE and character set applied.
pub fn cast_for_column(vector: &Vector, from: DataType, column: &ColumnDef) -> Result<Vector> {
    let (to, attributes) = (column.data_type, &column.attributes);
    let format = attributes.format.as_deref().filter(|_| from.is_text() && !to.is_text());
    let converted = Converter::new(from, to, format, Rules::LOAD)?.run(vector)?;
    if !to.is_text() {
        return Ok(converted);
    }
    constrain(converted, attributes.character_set == Some(CharacterSet::Latin), attributes.uppercase)
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub kind: CastKind,
    pub lossless: bool,
    /// A bad constant and a bad column value have different error numbers.
    pub constant: bool,
}

impl Rules {
    pub const LITERAL: Self = Self { kind: CastKind::Explicit, lossless: true, constant: true };
    const LOAD: Self = Self { kind: CastKind::Assign, lossless: true, constant: false };
}

/// Refuses a pair of types between which nothing converts.
pub(crate) fn check(from: DataType, to: DataType) -> Result<()> {
    use DataType::{Boolean, Null};
    let code = match (from, to) {
        (Null, _) | (Boolean, Boolean) => return Ok(()),
        (Boolean, _) if to.is_numeric() => return Ok(()),
        _ if from.is_bytes() != to.is_bytes() => Code::ByteConversion,
        (Boolean, _) | (_, Boolean | Null) => Code::TypeMismatch,
        _ if from != to && temporal::converts(from, to) => return temporal::check(from, to),
        _ => return Ok(()),
    };
    Err(Error::new(code, format!("{from} cannot be converted to {to}")))
}

/// A conversion whose types have been checked and whose FORMAT has been parsed.
pub(crate) struct Converter {
    from: DataType,
    to: DataType,
    format: Option<Format>,
    rules: Rules,
}

impl Converter {
    /// `format` is that of the side which is not text.
    pub fn new(from: DataType, to: DataType, format: Option<&str>, rules: Rules) -> Result<Self> {
        check(from, to)?;
        let format = format.map(|format| Format::parse(format, if from.is_text() { to } else { from }));
        Ok(Self { from, to, format: format.transpose()?, rules })
    }

    pub fn run(&self, vector: &Vector) -> Result<Vector> {
        convert_by(vector, self.from, self.to, self.format.as_ref(), self.rules).map(Cow::into_owned)
    }

    /// Gives NULL for each value that cannot be converted.
    pub fn run_or_null(&self, vector: &Vector) -> Result<Vector> {
        /// A bad value costs another try of its neighbours, so they are kept few.
        const NEIGHBOURS: usize = 8;
        if let Ok(converted) = self.run(vector) {
            return Ok(converted);
        }
        let mut nulls = vector.nulls.clone().unwrap_or_else(|| vec![false; vector.len()]);
        for (at, nulls) in nulls.chunks_mut(NEIGHBOURS).enumerate() {
            let start = (at * NEIGHBOURS) as u32;
            let mut few = vector.take(&Rows::Range(start..start + nulls.len() as u32));
            while let Err(error) = self.run(&few) {
                nulls[error.row().filter(|&row| !nulls[row]).ok_or(error)?] = true;
                few.nulls = Some(nulls.to_vec());
            }
        }
        self.run(&vector.clone().with_nulls(Some(nulls)))
    }
}

/// Borrows the input if no held value changes. The types must have passed [`check`].
pub(crate) fn convert(
    vector: &Vector,
    from: DataType,
    to: DataType,
    rules: Rules,
) -> Result<Cow<'_, Vector>> {
    convert_by(vector, from, to, None, rules)
}

fn convert_by<'a>(
    vector: &'a Vector,
    from: DataType,
    to: DataType,
    format: Option<&Format>,
    rules: Rules,
) -> Result<Cow<'a, Vector>> {
    let then = |between: Vector, via| {
        let changed =
            if let Cow::Owned(changed) = convert(&between, via, to, rules)? { Some(changed) } else { None };
        Ok(Cow::Owned(changed.unwrap_or(between)))
    };
    let owned = match &vector.values {
        _ if vector.is_empty() => Vector::repeat(&Value::Null, to.layout(), 0).with_nulls(None),
        _ if from == DataType::Null => Vector::repeat(&Value::Null, to.layout(), vector.len()),
        // A plan tells equal instants in different zones apart by their bytes.
        _ if from.is_zoned() && to.is_bytes() => return Ok(Cow::Borrowed(vector)),
        _ if temporal::converts(from, to) => {
            let converted = temporal::convert(vector, from, to, format.and_then(Format::temporal), rules)?;
            return if to.is_text() { then(converted, ANY_TEXT) } else { Ok(Cow::Owned(converted)) };
        }
        _ if from.is_bytes() || (from.is_text() && to.is_text()) => return fit_text(vector, from, to, rules),
        _ if from.is_text() => match format {
            Some(Format::Picture(picture)) => {
                let operands = Operands::new([vector]);
                let text = operands.texts(0);
                let plain = operands.make_text(|row, out| {
                    picture.write_plain(text(row), out);
                    Ok(())
                });
                parse::column(&plain?, to, rules)?
            }
            _ => parse::column(vector, to, rules)?,
        },
        _ if to.is_text() => {
            let hint = "A number is stored as text with leading blanks. TRIM drops them.";
            let hinted = |error: Error| {
                if rules.lossless {
                    error
                } else {
                    error.hint(format!("{hint} {}", Departure::CutText.hint()))
                }
            };
            return then(format::column(vector, from, format, rules)?, ANY_TEXT).map_err(hinted);
        }
        _ if from == to && to.layout() != Layout::Exact => return Ok(Cow::Borrowed(vector)),
        Values::Bool(values) => {
            return then(
                Vector::ints(simd::map(values, i64::from)).with_nulls(vector.nulls.clone()),
                DataType::ByteInt,
            );
        }
        Values::Int(days, _) if from == DataType::Date && to != from => {
            let integers = Vector::ints(simd::map(days, |day| Civil::of(day as i32).as_integer()));
            return then(integers.with_nulls(vector.nulls.clone()), DataType::Integer);
        }
        _ if to == DataType::Date && to != from => {
            integer_to_date(&*convert(vector, from, DataType::BigInt, rules)?, rules)?
        }
        _ if to == DataType::Number => to_number(vector, from).map_err(quoting(vector, from, to))?,
        Values::Text(_) => from_number(vector, to, rules).map_err(quoting(vector, from, to))?,
        _ if to == DataType::Float => exact_to_float(vector, from.scale().unwrap_or(0))?,
        Values::Float(values) => {
            float_to_exact(vector, values, to, rules).map_err(quoting(vector, from, to))?
        }
        _ => return rescale(vector, from, to, rules).map_err(quoting(vector, from, to)),
    };
    Ok(Cow::Owned(owned))
}

fn to_number(vector: &Vector, from: DataType) -> Result<Vector> {
    let operands = Operands::new([vector]);
    if let Some(scale) = from.scale() {
        let held = operands.exacts(0);
        return operands.make_number(|row| Ok(Some(Number::new(held(row), scale))));
    }
    let value = operands.floats(0);
    operands.make_number(|row| Ok(Number::from_f64(value(row))))
}

fn from_number(vector: &Vector, to: DataType, rules: Rules) -> Result<Vector> {
    let operands = Operands::new([vector]);
    let number = operands.numbers(0);
    let Some(scale) = to.scale() else { return operands.make_float(|row| Ok(number(row).to_f64())) };
    operands.make_exact(to, |row| match number(row) {
        number if rules.lossless && number.parts().1 < -i32::from(scale) => Err(too_precise(number, to)),
        number => Ok(number.held(scale, to.rounding())),
    })
}

/// Makes an overflow name the value that did not fit.
fn quoting(vector: &Vector, from: DataType, to: DataType) -> impl Fn(Error) -> Error {
    move |error| match error.row() {
        Some(row) if error.code() == Code::NumericOverflow => {
            too_large(vector.value(row).display(from), to).at_row(row)
        }
        _ => error,
    }
}

#[cold]
fn too_large(value: impl std::fmt::Display, to: DataType) -> Error {
    Error::new(Code::NumericOverflow, format!("numeric overflow: {value} does not fit {to}"))
}

#[cold]
fn too_precise(value: impl std::fmt::Display, to: DataType) -> Error {
    Error::new(Code::PrecisionLoss, format!("{value} has more decimals than {to} holds"))
}

/// Text for a message, cut short if it is long.
pub(crate) fn quoted(text: &[u8]) -> String {
    let (shown, rest) = split_characters(text, 60);
    format!("'{}'{}", String::from_utf8_lossy(shown), if rest.is_empty() { "" } else { "..." })
}

fn rescale(vector: &Vector, from: DataType, to: DataType, rules: Rules) -> Result<Cow<'_, Vector>> {
    let (from_scale, to_scale) = (from.scale().unwrap_or(0), to.scale().unwrap_or(0));
    if from_scale == to_scale
        && matches!(vector.values, Values::Int(_, bounds) if arithmetic::holds(to, bounds))
    {
        return Ok(Cow::Borrowed(vector));
    }
    let unit = ten_to(from_scale.abs_diff(to_scale));
    let factor = Vector::exact(vec![unit]);
    let operands = Operands::new([vector, &factor]);
    if from_scale <= to_scale {
        return arithmetic::exact(Arithmetic::Multiply, operands, to).map(Cow::Owned);
    }
    if rules.lossless {
        let value = operands.exacts(0);
        operands.each(|row| match value(row) % unit {
            0 => Ok(()),
            _ => Err(too_precise(vector.value(row).display(from), to)),
        })?;
    }
    if to.rounding() == Rounding::HalfAway {
        let (value, dropped) = (operands.exacts(0), (from_scale - to_scale).into());
        return operands
            .make_exact(to, |row| Ok(Some(Rounding::HalfAway.drop_digits(value(row), dropped))))
            .map(Cow::Owned);
    }
    arithmetic::quotient(operands, 0, to).map(Cow::Owned)
}

/// The nearest FLOAT. So equal numbers of any scale convert alike, and order is kept, which
/// comparisons with FLOAT literals rely on.
pub(crate) fn to_float(held: i128, scale: u8) -> f64 {
    let (size, unit) = (held.unsigned_abs(), ten_to(scale) as u128);
    if size == 0 || rounds_once(size, scale) {
        return held as f64 / unit as f64;
    }
    // The quotient gets over 54 bits, so its last one can record a remainder and break a false tie.
    let shift = (56 + unit.ilog2()).saturating_sub(size.ilog2());
    let (quotient, rest) = (U256::new(size) << shift).div_rem(unit.into());
    let shifted = (quotient.as_u128() | u128::from(rest != 0)) as f64;
    (shifted / 2_f64.powi(shift as i32)).copysign(held as f64)
}

/// Whether FLOATs hold both `size` and the scale's unit exactly, or there is nothing to divide.
fn rounds_once(size: u128, scale: u8) -> bool {
    scale == 0 || (size <= 1 << 53 && scale <= 22)
}

fn exact_to_float(vector: &Vector, scale: u8) -> Result<Vector> {
    let (operands, unit) = (Operands::new([vector]), ten_to(scale) as f64);
    if let Values::Int(values, bounds) = &vector.values
        && (rounds_once(bounds.magnitude().into(), scale)
            || rounds_once(Bounds::of(values).magnitude().into(), scale))
    {
        return Ok(operands.finish(Values::Float(simd::map(values, move |value| value as f64 / unit))));
    }
    let value = operands.exacts(0);
    operands.make_float(|row| Ok(to_float(value(row), scale)))
}

/// A FLOAT becomes the DECIMAL that its printed digits would, so 2.675E0 counts as a tie.
fn float_to_exact(vector: &Vector, values: &[f64], to: DataType, rules: Rules) -> Result<Vector> {
    let (reader, unit) = (ExactReader::new(to, rules), ten_to(to.scale().unwrap_or(0)) as f64);
    let mut printed = String::new();
    Operands::new([vector]).make_exact(to, |row| {
        let (value, scaled) = (values[row], values[row] * unit);
        let (nearest, settled) = if to.is_integer() {
            (value.trunc(), true)
        } else {
            (scaled.round(), scaled.abs() < 1e12 && (scaled - scaled.round()).abs() < 0.499)
        };
        if settled && (!rules.lossless || nearest / unit == value) {
            return Ok(Some(nearest as i128));
        }
        printed.clear();
        write!(printed, "{value:?}").expect("a String takes any text");
        reader.read(printed.as_bytes()).map(Some)
    })
}

fn integer_to_date(vector: &Vector, rules: Rules) -> Result<Vector> {
    let operands = Operands::new([vector]);
    let integer = operands.ints(0);
    operands.make_exact(DataType::Date, |row| {
        let integer = integer(row);
        let (year, in_year) = (integer.div_euclid(10_000) + 1900, integer.rem_euclid(10_000) as u32);
        let civil = Civil { year: year.try_into().unwrap_or(0), month: in_year / 100, day: in_year % 100 };
        let hint = "As a number, a date is (year - 1900) * 10000 + month * 100 + day.";
        let code = if rules.constant { Code::InvalidDate } else { Code::InvalidDateInColumn };
        let days = civil
            .days()
            .ok_or_else(|| Error::new(code, format!("{integer} is not a valid date")).hint(hint))?;
        Ok(Some(days.into()))
    })
}

/// Cuts, pads and trims text or bytes to the form in which `to` is held.
fn fit_text(vector: &Vector, from: DataType, to: DataType, rules: Rules) -> Result<Cow<'_, Vector>> {
    let (limit, padded_length) = match (from, to) {
        (DataType::Char { length: own, .. }, DataType::VarChar { length, .. }) => (length, own.min(length)),
        (_, DataType::Char { length, .. } | DataType::VarChar { length, .. }) => (length, 0),
        (_, DataType::Byte { length }) => (length, length),
        (_, DataType::VarByte { length }) => (length, 0),
        _ => unreachable!("{to} is not held as text"),
    };
    let (limit, padded_length, collation) = (limit as usize, padded_length as usize, to.collation());
    let (is_text, trims) = (to.is_text(), matches!(to, DataType::Char { .. }));
    let length = |value: &[u8]| if is_text { character_count(value) } else { value.len() };
    let fits = |value: &[u8]| {
        (value.len() <= limit || length(value) <= limit)
            && !(trims && value.last() == Some(&b' '))
            && (padded_length == 0 || length(value) >= padded_length)
    };
    let (rows, pool) = (texts(vector), &texts(vector).pool);
    // Where no entry is too long and none needs padding or trimming, the offsets alone show it.
    let is_short = || simd::all_neighbours(pool.offsets(), move |start, end| end - start <= limit);
    let pool_fits = || if trims || padded_length > 0 { pool.iter().all(fits) } else { is_short() };
    if pool.len() <= vector.len() && pool_fits()
        || rows.iter().enumerate().all(|(row, value)| fits(value) || vector.is_null(row))
    {
        return Ok(Cow::Borrowed(vector));
    }
    let operands = Operands::new([vector]);
    let value = operands.texts(0);
    let fitted = operands.make_text(|row, out| {
        let value = value(row);
        let (kept, cut) =
            if is_text { split_characters(value, limit) } else { value.split_at(limit.min(value.len())) };
        if rules.kind == CastKind::Assign && !collation.trim(cut).is_empty() {
            let shown = if is_text { quoted(value) } else { "a value".to_owned() };
            let message = format!("{shown} has length {}, too long for {to}", length(collation.trim(value)));
            let hint = if rules.lossless {
                "Widen the column.".to_owned()
            } else {
                format!("Widen the column, or CAST the value to cut it. {}", Departure::CutText.hint())
            };
            return Err(Error::new(Code::Truncation, message).hint(hint));
        }
        out.extend_from_slice(if trims { collation.trim(kept) } else { kept });
        if padded_length > 0 {
            out.resize(out.len() + padded_length.saturating_sub(length(kept)), collation.pad());
        }
        Ok(())
    });
    fitted.map(Cow::Owned)
}

/// Applies a column's CHARACTER SET LATIN and UPPERCASE to text.
pub(crate) fn constrain(vector: Vector, latin: bool, uppercase: bool) -> Result<Vector> {
    let operands = Operands::new([&vector]);
    let (text, pool) = (operands.texts(0), &texts(&vector).pool);
    if latin && !(pool.len() <= 2 * vector.len() && pool.bytes().is_ascii()) {
        operands.each(|row| check_latin(text(row)))?;
    }
    if !uppercase {
        drop(text);
        return Ok(vector);
    }
    operands.make_text(|row, out| {
        push_upper(text(row), out);
        Ok(())
    })
}

/// LATIN has the characters of ISO 8859-1 and ISO 8859-15.
pub(crate) fn is_latin(character: char) -> bool {
    character <= 'ÿ' || "€ŠšŽžŒœŸ".contains(character)
}

fn check_latin(text: &[u8]) -> Result<()> {
    if text.is_ascii() {
        return Ok(());
    }
    let Some(foreign) = String::from_utf8_lossy(text).chars().find(|&character| !is_latin(character)) else {
        return Ok(());
    };
    let message = format!("{} has the character {foreign:?}, which CHARACTER SET LATIN lacks", quoted(text));
    Err(Error::new(Code::Untranslatable, message).hint("Declare the text CHARACTER SET UNICODE."))
}
