//! A client's parameters.
//!
//! Invariant: a parameter means what the same literal would. One without a declared type takes the type
//! that its place implies if that holds it exactly, and a type of its own if not. Types of their own are
//! few and wide, so that one plan serves many values.

use postgres_protocol::Oid;
use rowhash_core::number::{Number, Rounding, ten_to};
use rowhash_core::pg_type::{PgType, oid};
use rowhash_core::temporal::{DAY, FRACTION_MAX, IntervalType, Moment, Unit, tick};
use rowhash_core::{Code, DataType, Error, Result, Value};
use rowhash_engine::Parameter;

use super::{ANY_TEXT, Span, binary, not_finite, quoted, text, utf8};

/// The type that a parameter's oid declares. `None` for 0 and `unknown`.
pub fn declared_type(oid: Oid) -> Result<Option<DataType>> {
    match PgType::data_type(oid, -1) {
        Some(DataType::Interval(fields)) => {
            Ok(Some(DataType::Interval(IntervalType { precision: IntervalType::PRECISION_MAX, ..fields })))
        }
        None if !is_untyped(oid) => Err(unsupported(oid)),
        data_type => Ok(data_type),
    }
}

fn is_untyped(oid: Oid) -> bool {
    matches!(oid, 0 | oid::UNKNOWN)
}

#[cold]
fn unsupported(oid: Oid) -> Error {
    let known = pgwire::api::Type::from_oid(oid);
    let (kind, hint) = match known.as_ref().map(|known| known.name()) {
        Some(name) if name.starts_with('_') => {
            ("an array".into(), "Give each element its own parameter, as in IN ($1, $2).")
        }
        Some(name) => (format!("of type {name}"), "Send it as text."),
        None => (format!("of the type with oid {oid}"), "Send it as text."),
    };
    Error::new(Code::Unsupported, format!("a parameter cannot be {kind}")).hint(hint)
}

/// `oid` is what the client declared, which may be 0, and `data_type` what the statement was described with.
pub fn parameter(bytes: Option<&[u8]>, is_binary: bool, oid: Oid, data_type: DataType) -> Result<Parameter> {
    let implied = is_untyped(oid).then_some(data_type);
    let Some(bytes) = bytes else {
        return Ok(Parameter::new(Value::Null, if data_type.is_text() { ANY_TEXT } else { data_type }));
    };
    let oid = implied.map_or(oid, |data_type| PgType::of(data_type).oid);
    let read = if is_binary { from_binary(bytes, oid)? } else { from_text(utf8(bytes)?, oid, implied)? };
    read.typed(if implied.is_some() { implied } else { declared_type(oid)?.filter(|to| to.is_integer()) })
}

/// A value whose type has yet to be chosen.
enum Read {
    Typed(Value, DataType),
    Integer(i64),
    /// With the decimals that it is written with.
    Number(Number, u16),
    /// With a TIME or TIMESTAMP type of any precision.
    Moment(Moment, DataType),
    Span(Span),
}

fn from_binary(bytes: &[u8], oid: Oid) -> Result<Read> {
    let moment = |moment| Ok(Read::Moment(moment, declared_type(oid)?.expect("the oid is a time's")));
    Ok(match oid {
        oid::INT2 => Read::Integer(binary::int2(bytes)?),
        oid::INT4 => Read::Integer(binary::int4(bytes)?),
        oid::INT8 => Read::Integer(binary::int8(bytes)?),
        oid::OID => Read::Integer(u32::from_be_bytes(binary::sized(bytes, "oid")?).into()),
        oid::NUMERIC => binary::numeric(bytes).map(|(number, decimals)| Read::Number(number, decimals))?,
        oid::FLOAT4 => Read::Typed(Value::Float(binary::float4(bytes)?), DataType::Float),
        oid::FLOAT8 => Read::Typed(Value::Float(binary::float8(bytes)?), DataType::Float),
        oid::BOOL => Read::Typed(Value::Bool(binary::bool(bytes)?), DataType::Boolean),
        oid::BYTEA => Read::bytes(bytes.into()),
        oid::DATE => Read::Typed(Value::Exact(binary::date(bytes)?.into()), DataType::Date),
        oid::TIME => moment(Moment::at_utc(binary::time(bytes)?))?,
        oid::TIMETZ => moment(binary::zoned_time(bytes)?)?,
        oid::TIMESTAMP | oid::TIMESTAMPTZ => moment(Moment::at_utc(binary::timestamp(bytes)?))?,
        oid::INTERVAL => Read::Span(binary::span(bytes)?),
        oid::UUID => Read::text(&binary::uuid(bytes)?),
        // Its first byte is the version of the form.
        oid::JSONB => Read::text(utf8(bytes.strip_prefix(&[1]).unwrap_or(bytes))?),
        _ => Read::text(utf8(bytes)?),
    })
}

fn from_text(text: &str, oid: Oid, implied: Option<DataType>) -> Result<Read> {
    let to = match implied {
        Some(to) => to,
        None => declared_type(oid)?.expect("the oid declares a type"),
    };
    let (trimmed, bytes) = (text.trim_ascii(), text.trim_ascii().as_bytes());
    let read = match to {
        // psycopg leaves out the dashes.
        _ if oid == oid::UUID
            && trimmed.len() == 32
            && let Ok(uuid) = u128::from_str_radix(trimmed, 16) =>
        {
            Ok(Read::text(&binary::uuid(&uuid.to_be_bytes())?))
        }
        _ if to.is_text() || to == DataType::Null => Ok(Read::text(text)),
        _ if to.is_bytes() => {
            let mut bytes = Vec::new();
            return text::bytes(text.as_bytes(), &mut bytes).map(|()| Read::bytes(bytes));
        }
        DataType::Boolean => {
            let refuse =
                || Error::new(Code::BadCharacter, format!("{} is neither true nor false", quoted(bytes)));
            return Ok(Read::Typed(Value::Bool(text::bool(bytes).ok_or_else(refuse)?), to));
        }
        _ if to.is_integer()
            && let Ok(value) = trimmed.parse() =>
        {
            Ok(Read::Integer(value))
        }
        // A BOOLEAN column is a BYTEINT, and some drivers send every value as untyped text.
        DataType::ByteInt if let Some(flag) = text::bool(bytes) => Ok(Read::Integer(flag.into())),
        _ if is_not_finite(trimmed) => return Err(not_finite()),
        DataType::Float => text::read(bytes, to).map(|value| Read::Typed(value, to)),
        _ if to.is_numeric() => match text::number(bytes) {
            Ok(_) if implied.is_none() && to.is_integer() => {
                text::read(bytes, to).map(|value| Read::Typed(value, to))
            }
            // As text it would be rounded.
            Err(error) if error.code() == Code::PrecisionLoss => return Err(error),
            number => number.map(|number| Read::Number(number, written_decimals(trimmed))),
        },
        DataType::Interval(_) => match implied.map(|to| text::read(bytes, to)) {
            Some(Ok(value)) => Ok(Read::Typed(value, to)),
            _ => text::span(bytes).map(Read::Span),
        },
        _ => moment(trimmed, to),
    };
    // The statement may yet read it, as by a column's FORMAT.
    if implied.is_some() { read.or_else(|_| Ok(Read::text(text))) } else { read }
}

fn is_not_finite(text: &str) -> bool {
    ["nan", "inf", "infinity"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text.trim_start_matches(['+', '-'])))
}

fn written_decimals(number: &str) -> u16 {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimals =
        mantissa.split_once('.').map_or(0, |(_, rest)| rest.bytes().filter(u8::is_ascii_digit).count());
    (decimals as i64).saturating_sub(exponent.parse().unwrap_or(0)).clamp(0, u16::MAX.into()) as u16
}

/// pgjdbc adds its own zone to every date and time, and counts on a type without a zone to ignore it.
fn moment(text: &str, to: DataType) -> Result<Read> {
    let date_length = if matches!(to, DataType::Time { .. }) { 0 } else { "YYYY-MM-DD".len() };
    let is_offset = |&at: &usize| {
        let offset = &text.as_bytes()[at + 1..];
        at >= date_length
            && !offset.is_empty()
            && offset.iter().all(|&byte| byte.is_ascii_digit() || byte == b':')
    };
    let (local, offset) = text.split_at(text.rfind(['+', '-']).filter(is_offset).unwrap_or(text.len()));
    let (local, zoned) = (local.trim_ascii_end(), to.is_zoned());
    let written = match zoned {
        true if local.len() == date_length => &format!("{local} 00:00:00{offset}"),
        true => text,
        false => local,
    };
    let own = match to {
        DataType::Time { .. } => DataType::Time { precision: FRACTION_MAX, zoned },
        DataType::Date if local.len() <= date_length => to,
        _ => DataType::Timestamp { precision: FRACTION_MAX, zoned },
    };
    Ok(match text::read(written.as_bytes(), own)? {
        day if own == DataType::Date => Read::Typed(day, to),
        Value::Exact(micros) if to == DataType::Date && micros % i128::from(DAY) == 0 => {
            Read::Typed(Value::Exact(micros / i128::from(DAY)), to)
        }
        Value::Exact(micros) => Read::Moment(Moment::at_utc(micros as i64), own),
        Value::Text(packed) => Read::Moment(Moment::unpack(&packed), own),
        other => unreachable!("{other:?} is not a time"),
    })
}

impl Read {
    fn text(text: &str) -> Self {
        Self::Typed(Value::Text(text.into()), ANY_TEXT)
    }

    fn bytes(bytes: Vec<u8>) -> Self {
        Self::Typed(Value::Text(bytes), DataType::VarByte { length: DataType::LENGTH_MAX })
    }

    /// In the type `wanted` if that holds it exactly.
    fn typed(self, wanted: Option<DataType>) -> Result<Parameter> {
        let exact = |held: i128, to: DataType| {
            let (min, max) = to.range()?;
            (min..=max).contains(&held).then(|| Parameter::new(Value::Exact(held), to))
        };
        Ok(match self {
            Self::Typed(value, data_type) => Parameter::new(value, data_type),
            Self::Integer(value) => (wanted.into_iter().chain([DataType::Integer, DataType::BigInt]))
                .find_map(|to| exact(value.into(), to))
                .expect("BIGINT holds it"),
            Self::Number(number, _) if wanted == Some(DataType::Number) => {
                Parameter::new(number.value(), DataType::Number)
            }
            Self::Number(number, decimals) => {
                let needed = (-number.parts().1).max(0);
                let scales = [i32::from(decimals).max(needed), needed].map(|scale| scale.min(38) as u8);
                let own = scales.into_iter().flat_map(|scale| {
                    let precisions = [18, DataType::PRECISION_MAX].into_iter().filter(move |&it| it >= scale);
                    precisions.map(move |precision| DataType::Decimal { precision, scale })
                });
                // Written decimals count even as zeros: 7 / 2.0 is not 7 / 2.
                (wanted.filter(|to| to.scale() >= Some(scales[0])).into_iter().chain(own))
                    .find_map(|to| {
                        exact(
                            number.held(to.scale().filter(|&it| needed <= it.into())?, Rounding::Truncate)?,
                            to,
                        )
                    })
                    .unwrap_or_else(|| Parameter::new(number.value(), DataType::Number))
            }
            Self::Moment(moment, mut own) => {
                let declared = match wanted {
                    Some(DataType::Time { precision, .. } | DataType::Timestamp { precision, .. }) => {
                        Some(precision)
                    }
                    _ => None,
                };
                // CAST refuses by the type to drop decimals, even zeros.
                if let DataType::Time { precision, .. } | DataType::Timestamp { precision, .. } = &mut own {
                    let is_enough = |&digits: &u8| moment.utc % tick(digits) == 0;
                    *precision = declared.into_iter().chain([0, 3]).find(is_enough).unwrap_or(FRACTION_MAX);
                }
                Parameter::new(moment.value(own), own)
            }
            Self::Span(span) => {
                let fields = match wanted {
                    Some(DataType::Interval(fields)) if span.held(fields).is_ok() => fields,
                    _ => own_fields(span),
                };
                Parameter::new(Value::Exact(span.held(fields)?.into()), DataType::Interval(fields))
            }
        })
    }
}

/// Whole days can be added to a DATE, and less than a day to a TIME.
fn own_fields(span: Span) -> IntervalType {
    let (day, micros) = (i128::from(DAY), span.total_micros());
    let (first, last) = match span.months {
        0 if micros % day == 0 => (Unit::Day, Unit::Day),
        0 if micros / day == 0 => (Unit::Hour, Unit::Second),
        0 => (Unit::Day, Unit::Second),
        _ => (Unit::Year, Unit::Month),
    };
    let fraction = if micros % ten_to(FRACTION_MAX) == 0 { 0 } else { FRACTION_MAX };
    let short = IntervalType { first, last, precision: IntervalType::PRECISION_MAX, fraction };
    if span.held(short).is_ok() {
        short
    } else {
        IntervalType { precision: IntervalType::LONG_PRECISION_MAX, ..short }
    }
}
