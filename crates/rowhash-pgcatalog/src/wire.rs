//! Parameters and rows in the forms of PostgreSQL's protocol.

use datafusion::arrow::datatypes::FieldRef;
use pgwire::messages::data::{DataRow, FieldDescription};
use rowhash_core::object::name_key;
use rowhash_core::{Code, Error, Result};

use crate::Argument;
use crate::context::{Context, unsupported};
use crate::datum::Datum;
use crate::plan::{Parameter, Planned};
use crate::system::system;
use crate::types::*;

/// From 1970 to 2000, from which PostgreSQL counts.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub fn parameter(argument: &Argument) -> Result<Parameter> {
    let oid = argument.oid;
    let text = |bytes| {
        let text = if argument.is_binary { text_of_binary(bytes, oid) } else { text_of_binary(bytes, TEXT) };
        text.ok_or_else(|| {
            Error::new(Code::BadInput, format!("a parameter is not a value of the type {oid}"))
        })
    };
    Ok(Parameter { oid, text: argument.bytes.map(text).transpose()? })
}

fn text_of_binary(mut bytes: &[u8], oid: u32) -> Option<String> {
    Some(match oid {
        BOOL => (*bytes.first()? != 0).to_string(),
        INT2 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        INT4 => i32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        INT8 => i64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        FLOAT4 => f32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        FLOAT8 => f64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        _ if oid == OID || is_reference(oid) => u32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        _ if matches!(oid, 0 | UNKNOWN) || is_text(oid) => std::str::from_utf8(bytes).ok()?.into(),
        _ => {
            let element = element_of(oid).filter(|&element| element_of(element).is_none())?;
            let int = |bytes: &mut &[u8]| Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?));
            let [dimensions, _has_null, _element] = [(); 3].map(|()| int(&mut bytes));
            let [count, _lower_bound] = match dimensions? {
                0 => [Some(0); 2],
                1 => [(); 2].map(|()| int(&mut bytes)),
                _ => return None,
            };
            let items = (0..count?).map(|_| match usize::try_from(int(&mut bytes)?) {
                Ok(length) => {
                    let text = text_of_binary(bytes.split_off(..length)?, element)?;
                    Some(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
                }
                Err(_) => Some("NULL".into()),
            });
            format!("{{{}}}", items.collect::<Option<Vec<_>>>()?.join(","))
        }
    })
}

pub fn fields(columns: &[FieldRef], formats: &[i16]) -> Result<Vec<FieldDescription>> {
    if formats.len() > 1 && formats.len() != columns.len()
        || formats.iter().any(|format| !matches!(format, 0 | 1))
    {
        return Err(Error::new(Code::Protocol, "the result formats do not fit the query's columns"));
    }
    let field = |(at, column): (usize, &FieldRef)| {
        let (oid, format) = (type_of(column), formats.get(at).or(formats.first()).copied().unwrap_or(0));
        let size = system().types.get(&oid).and_then(|it| it.length.int()).unwrap_or(-1) as i16;
        FieldDescription::new(column.name().clone(), 0, 0, oid, size, -1, format)
    };
    Ok(columns.iter().enumerate().map(field).collect())
}

pub fn row(
    context: &Context,
    planned: &Planned,
    fields: &[FieldDescription],
    row: Vec<Datum>,
) -> Result<DataRow> {
    let mut out = Vec::new();
    for ((value, field), column) in row.iter().zip(fields).zip(&planned.columns) {
        // A name is given back as the query spelled it, for clients that then look for it in the answer.
        let spellings = column.metadata().get(NAMES_KEY).and_then(|names| planned.spellings.get(names));
        let respelled =
            spellings.and_then(|spellings| spellings.get(&name_key(value.text()?))).map(Datum::from);
        put(context, respelled.as_ref().unwrap_or(value), field.type_id, field.format_code == 1, &mut out)?;
    }
    Ok(DataRow::new(out[..].into(), fields.len() as i16))
}

/// With its length before it.
fn put(context: &Context, value: &Datum, oid: u32, is_binary: bool, out: &mut Vec<u8>) -> Result<()> {
    out.extend((-1_i32).to_be_bytes());
    let start = out.len();
    match (value, oid) {
        (Datum::Null, _) => return Ok(()),
        _ if !is_binary => out.extend(to_text(context, value, oid).bytes()),
        (Datum::Bool(truth), _) => out.push((*truth).into()),
        (Datum::Int(number), INT2) => out.extend((*number as i16).to_be_bytes()),
        (Datum::Int(number), INT8) => out.extend(number.to_be_bytes()),
        (Datum::Int(micros), TIMESTAMPTZ) => out.extend(micros.saturating_sub(EPOCH_MICROS).to_be_bytes()),
        (Datum::Int(number), _) => out.extend((*number as u32).to_be_bytes()),
        (Datum::Float(bits), FLOAT4) => out.extend((f64::from_bits(*bits) as f32).to_be_bytes()),
        (Datum::Float(bits), _) => out.extend(bits.to_be_bytes()),
        (Datum::Text(text), CHAR) => out.push(text.bytes().next().unwrap_or(0)),
        (Datum::Text(text), _) => out.extend(text.bytes()),
        (Datum::List(items), _) => {
            let is_flat = !items.iter().any(|item| matches!(item, Datum::List(_)));
            let element =
                element_of(oid).filter(|_| is_flat).ok_or_else(|| unsupported("an array of arrays"))?;
            let header = [!items.is_empty() as u32, items.contains(&Datum::Null) as u32, element];
            let bounds =
                [items.len() as u32, !is_vector(oid) as u32].into_iter().filter(|_| !items.is_empty());
            out.extend(header.into_iter().chain(bounds).flat_map(u32::to_be_bytes));
            items.iter().try_for_each(|item| put(context, item, element, true, out))?;
        }
    }
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
