//! Writes a column's values. The form is chosen once for each column, and no value allocates.

use std::ops::Range;

use rowhash_core::number::Number;
use rowhash_core::temporal::{DAY, IntervalType, Moment};
use rowhash_core::vector::Texts;
use rowhash_core::{Code, DataType, Error, Result, Values, Vector};

use super::{EPOCH_DAY, Output, Span, binary, text};

pub(crate) struct Encoder<'a> {
    nulls: Option<&'a [bool]>,
    form: Form<'a>,
    is_binary: bool,
}

enum Form<'a> {
    Integer(&'a [i64]),
    Int2(&'a [i64]),
    Int4(&'a [i64]),
    /// With what is taken from each value.
    Int8(&'a [i64], i64),
    /// With the scale.
    Decimal(&'a [i64], u8),
    WideDecimal(&'a [i128], u8),
    FixedNumber(&'a Vector, u8),
    Number(&'a Texts),
    Float(&'a [f64]),
    Date(&'a [i64]),
    Time(&'a [i64]),
    Timestamp(&'a [i64]),
    ZonedTime(&'a Texts),
    ZonedTimestamp(&'a Texts),
    Interval(&'a [i64], IntervalType),
    Plain(&'a Texts),
    /// With the length in characters.
    Padded(&'a Texts, usize),
    Hex(&'a Texts),
    Bool(&'a [bool]),
}

impl<'a> Encoder<'a> {
    /// One for each column. Whatever could fail among `rows` fails here, so no message is left half written.
    pub fn for_chunk(
        columns: &[(String, DataType)],
        is_binary: impl Fn(usize) -> bool,
        chunk: &'a [Vector],
        rows: Range<usize>,
    ) -> Result<Vec<Self>> {
        let mut encoders = Vec::with_capacity(columns.len());
        for (at, ((name, data_type), vector)) in columns.iter().zip(chunk).enumerate() {
            let encoder = Self::new(vector, *data_type, is_binary(at));
            if let Form::Interval(held, fields) = encoder.form
                && encoder.is_binary
                && fields.counts_months()
                && rows.clone().any(|row| !encoder.is_null(row) && i32::try_from(held[row]).is_err())
            {
                let message = format!("column \"{name}\" has more months than PostgreSQL's interval holds");
                return Err(Error::new(Code::IntervalOverflow, message).hint("CAST it to text."));
            }
            encoders.push(encoder);
        }
        Ok(encoders)
    }

    fn new(vector: &'a Vector, data_type: DataType, is_binary: bool) -> Self {
        let form = match (&vector.values, data_type) {
            (Values::Bool(values), _) => Form::Bool(values),
            (Values::Float(values), _) => Form::Float(values),
            (Values::Text(texts), DataType::Number) => Form::Number(texts),
            (Values::Text(texts), DataType::Time { .. }) => Form::ZonedTime(texts),
            (Values::Text(texts), DataType::Timestamp { .. }) => Form::ZonedTimestamp(texts),
            (Values::Text(texts), DataType::Char { length, .. }) => Form::Padded(texts, length as usize),
            (Values::Text(texts), _) if data_type.is_bytes() && !is_binary => Form::Hex(texts),
            (Values::Text(texts), _) => Form::Plain(texts),
            (_, DataType::FixedNumber { scale, .. }) => Form::FixedNumber(vector, scale),
            (Values::Wide(held), _) => Form::WideDecimal(held, data_type.scale().unwrap_or(0)),
            (Values::Int(held, _), _) => match data_type {
                DataType::Decimal { scale, .. } if scale > 0 || is_binary => Form::Decimal(held, scale),
                DataType::Date => Form::Date(held),
                DataType::Interval(fields) => Form::Interval(held, fields),
                DataType::Timestamp { .. } if is_binary => Form::Int8(held, EPOCH_DAY * DAY),
                DataType::Timestamp { .. } => Form::Timestamp(held),
                DataType::Time { .. } if !is_binary => Form::Time(held),
                _ if !is_binary => Form::Integer(held),
                DataType::ByteInt | DataType::SmallInt => Form::Int2(held),
                DataType::Integer => Form::Int4(held),
                _ => Form::Int8(held, 0),
            },
        };
        Self { nulls: vector.nulls.as_deref(), form, is_binary }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls[row])
    }

    /// Writes a value that is not NULL, without its length.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Output) {
        match self.form {
            Form::Integer(held) => out.integer(held[row]),
            Form::Int2(held) => out.put(&(held[row] as i16).to_be_bytes()),
            Form::Int4(held) => out.put(&(held[row] as i32).to_be_bytes()),
            Form::Int8(held, epoch) => out.put(&(held[row] - epoch).to_be_bytes()),
            Form::Decimal(held, scale) if self.is_binary => {
                binary::write_numeric(held[row].into(), -i32::from(scale), out);
            }
            Form::Decimal(held, scale) => text::write_decimal(held[row], scale.into(), out),
            Form::Date(days) if self.is_binary => out.put(&((days[row] - EPOCH_DAY) as i32).to_be_bytes()),
            Form::Date(days) => text::write_date(days[row], out),
            Form::Plain(texts) => out.put(texts.get(row)),
            Form::Padded(texts, length) => {
                let text = texts.get(row);
                let characters = text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
                out.put(text);
                out.next(length.saturating_sub(characters)).fill(b' ');
            }
            _ => self.write_rarer(row, out),
        }
    }

    /// Kept out of line, so that the loop over the common forms stays small.
    #[inline(never)]
    fn write_rarer(&self, row: usize, out: &mut Output) {
        let numeric = if self.is_binary { binary::write_numeric } else { text::write_numeric };
        let mut number = |number: Number| numeric(number.parts().0, number.parts().1, out);
        match self.form {
            Form::Number(texts) => number(Number::decode(texts.get(row))),
            Form::FixedNumber(vector, scale) => match &vector.values {
                Values::Int(held, _) => number(Number::new(held[row].into(), scale)),
                Values::Wide(held) => number(Number::new(held[row], scale)),
                _ => unreachable!("NUMBER(p,s) is held as an integer"),
            },
            Form::WideDecimal(held, scale) => numeric(held[row], -i32::from(scale), out),
            Form::Float(values) if self.is_binary => out.put(&values[row].to_be_bytes()),
            Form::Float(values) => text::write_float(values[row], out),
            Form::Time(micros) => text::write_clock(micros[row] as u64, out),
            Form::Timestamp(micros) => text::write_timestamp(micros[row], out),
            Form::ZonedTime(texts) => {
                let moment = Moment::unpack(texts.get(row));
                let local = moment.local().rem_euclid(DAY);
                if self.is_binary {
                    out.put(&local.to_be_bytes());
                    return out.put(&(-60 * i32::from(moment.offset)).to_be_bytes());
                }
                text::write_clock(local as u64, out);
                text::write_offset(moment.offset, out);
            }
            Form::ZonedTimestamp(texts) => {
                let moment = Moment::unpack(texts.get(row));
                if self.is_binary {
                    return out.put(&(moment.utc - EPOCH_DAY * DAY).to_be_bytes());
                }
                text::write_timestamp(moment.local(), out);
                text::write_offset(moment.offset, out);
            }
            Form::Interval(held, fields) if self.is_binary => {
                binary::write_span(Span::of(held[row], fields), out)
            }
            Form::Interval(held, fields) => text::write_span(Span::of(held[row], fields), out),
            Form::Hex(texts) => text::write_hex(texts.get(row), out),
            Form::Bool(values) if self.is_binary => out.push(values[row].into()),
            Form::Bool(values) => out.push(if values[row] { b't' } else { b'f' }),
            _ => unreachable!("`write` takes the other forms"),
        }
    }
}

/// A count of values, then each with its length: the body of a DataRow, and a row of a binary COPY.
#[inline(always)]
pub(crate) fn tuple(encoders: &[Encoder], row: usize, out: &mut Output) {
    out.put(&(encoders.len() as u16).to_be_bytes());
    for encoder in encoders {
        if encoder.is_null(row) {
            out.put(&(-1_i32).to_be_bytes());
        } else {
            out.counted(
                0,
                #[inline(always)]
                |out| encoder.write(row, out),
            );
        }
    }
}
