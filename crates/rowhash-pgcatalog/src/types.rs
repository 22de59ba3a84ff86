//! PostgreSQL's types: their names, and the Arrow fields that carry them.
//!
//! Invariant: a field's metadata gives its PostgreSQL type only while its Arrow type still fits that.

mod cast;

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
pub use rowhash_core::pg_type::oid::*;

pub use self::cast::{cast, parse_list, to_text};
use crate::system::system;

pub const INT2VECTOR: u32 = 22;
pub const REGPROC: u32 = 24;
pub const OIDVECTOR: u32 = 30;
pub const REGCLASS: u32 = 2205;
pub const REGTYPE: u32 = 2206;
pub const REGNAMESPACE: u32 = 4089;
pub const REGROLE: u32 = 4096;
/// PostgreSQL's `record[]`. The only records here are pairs of integers.
pub const PAIRS: u32 = 2287;

const TYPE_KEY: &str = "type";
/// Marks a column of names that match in any case. Its value says what they name.
pub const NAMES_KEY: &str = "names";

/// The names that SQL has for a type, of which PostgreSQL shows the first.
const SPELLINGS: &[(u32, &[&str])] = &[
    (BOOL, &["boolean"]),
    (INT2, &["smallint"]),
    (INT4, &["integer", "int"]),
    (INT8, &["bigint"]),
    (FLOAT4, &["real"]),
    (FLOAT8, &["double precision", "float"]),
    (NUMERIC, &["numeric", "decimal"]),
    (CHAR, &["\"char\""]),
    (BPCHAR, &["character", "char"]),
    (VARCHAR, &["character varying"]),
    (TIME, &["time without time zone"]),
    (TIMETZ, &["time with time zone"]),
    (TIMESTAMP, &["timestamp without time zone"]),
    (TIMESTAMPTZ, &["timestamp with time zone"]),
];

/// Whether it is an oid that is written as the name of its object.
pub fn is_reference(oid: u32) -> bool {
    matches!(oid, REGPROC | REGCLASS | REGTYPE | REGNAMESPACE | REGROLE)
}

pub fn is_text(oid: u32) -> bool {
    matches!(oid, TEXT | NAME | VARCHAR | BPCHAR | CHAR)
}

/// Whether it is an array whose subscripts start at 0.
pub fn is_vector(oid: u32) -> bool {
    matches!(oid, INT2VECTOR | OIDVECTOR)
}

pub fn element_of(oid: u32) -> Option<u32> {
    system().types.get(&oid)?.element
}

pub fn array_of(oid: u32) -> u32 {
    let array = |oid| system().types.get(&oid).map(|it| it.array).filter(|&array| array != 0);
    array(oid).or_else(|| array(TEXT)).unwrap_or(TEXT)
}

/// The type as which a value of this one is held and sent. `None` if we have no such values.
pub fn carried(oid: u32) -> Option<u32> {
    match oid {
        BOOL | INT2 | INT4 | INT8 | OID | FLOAT4 | FLOAT8 | JSON | TIMESTAMPTZ => Some(oid),
        NUMERIC => Some(FLOAT8),
        _ if is_text(oid) || is_reference(oid) || is_vector(oid) => Some(oid),
        _ => carried(element_of(oid)?).map(array_of),
    }
}

pub fn arrow_type(oid: u32) -> DataType {
    match oid {
        BOOL => DataType::Boolean,
        INT2 => DataType::Int16,
        INT4 => DataType::Int32,
        INT8 => DataType::Int64,
        FLOAT4 => DataType::Float32,
        FLOAT8 => DataType::Float64,
        TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        PAIRS => DataType::new_list(DataType::new_list(DataType::Int64, true), true),
        _ if oid == OID || is_reference(oid) => DataType::UInt32,
        _ => element_of(oid).map_or(DataType::Utf8, |element| DataType::new_list(arrow_type(element), true)),
    }
}

/// The type of a value of which only the Arrow type is known.
pub fn plain_type(data_type: &DataType) -> u32 {
    match data_type {
        DataType::Boolean => BOOL,
        DataType::Int16 => INT2,
        DataType::Int32 => INT4,
        DataType::UInt32 => OID,
        DataType::Float32 => FLOAT4,
        DataType::Timestamp(TimeUnit::Microsecond, _) => TIMESTAMPTZ,
        DataType::List(item) => array_of(plain_type(item.data_type())),
        it if it.is_integer() => INT8,
        it if it.is_numeric() => FLOAT8,
        _ => TEXT,
    }
}

pub fn field(name: &str, oid: u32, names: Option<&str>) -> Field {
    let data_type = arrow_type(oid);
    let special = (plain_type(&data_type) != oid).then(|| (TYPE_KEY.into(), oid.to_string()));
    let names = names.map(|names| (NAMES_KEY.into(), names.into()));
    Field::new(name, data_type, true).with_metadata(HashMap::from_iter(special.into_iter().chain(names)))
}

pub fn type_of(field: &Field) -> u32 {
    let marked = field.metadata().get(TYPE_KEY).and_then(|oid| oid.parse().ok());
    marked
        .filter(|&oid| arrow_type(oid) == *field.data_type())
        .unwrap_or_else(|| plain_type(field.data_type()))
}

/// Reads a type as SQL writes it. What is in brackets is passed over.
pub fn type_named(written: &str) -> Option<u32> {
    let written = written.trim().to_lowercase();
    if let Some(element) = written.strip_suffix("[]") {
        return type_named(element.trim_end_matches("[]")).map(array_of);
    }
    let name = match (written.split_once('('), written.split_once(')')) {
        (Some((before, _)), Some((_, after))) => format!("{}{after}", before.trim_end()),
        _ => written,
    };
    let spelled = SPELLINGS.iter().find(|(_, names)| names.contains(&&*name)).map(|(oid, _)| *oid);
    let stored = name.replace('"', "");
    let stored = stored.strip_prefix("pg_catalog.").unwrap_or(&stored);
    spelled.or_else(|| system().type_oids.get(stored).copied())
}

/// As PostgreSQL's `format_type`.
pub fn type_name(oid: u32, modifier: Option<i32>) -> Option<String> {
    let stored = system().types.get(&oid)?;
    if let Some(element) = stored.element.filter(|_| !is_vector(oid)) {
        return Some(type_name(element, modifier)? + "[]");
    }
    let name = SPELLINGS.iter().find(|(its, _)| *its == oid).map_or(&*stored.name, |(_, names)| names[0]);
    let Some(modifier) = modifier.filter(|&modifier| modifier >= 0) else {
        return Some(if oid == BPCHAR && modifier.is_some() { &stored.name } else { name }.into());
    };
    Some(match oid {
        BPCHAR | VARCHAR => format!("{name}({})", modifier - 4),
        NUMERIC => format!("{name}({},{})", (modifier - 4) >> 16, (modifier - 4) & 0xFFFF),
        TIME | TIMETZ | TIMESTAMP | TIMESTAMPTZ => name.replacen(' ', &format!("({modifier}) "), 1),
        INTERVAL => {
            let units = interval_units(modifier).map(|units| format!(" {units}")).unwrap_or_default();
            let fraction = Some(modifier & 0xFFFF).filter(|&digits| digits != 0xFFFF);
            format!("{name}{units}{}", fraction.map(|digits| format!("({digits})")).unwrap_or_default())
        }
        _ => name.into(),
    })
}

/// Such as `day to second`.
pub fn interval_units(modifier: i32) -> Option<String> {
    let all = [("year", 18), ("month", 17), ("day", 19), ("hour", 26), ("minute", 27), ("second", 28)];
    match Vec::from_iter(all.iter().filter(|(_, bit)| modifier & 1 << bit != 0).map(|(unit, _)| *unit))[..] {
        [] | [_, _, _, _, _, _] => None,
        [only] => Some(only.into()),
        [first, .., last] => Some(format!("{first} to {last}")),
    }
}

/// As PostgreSQL's `quote_ident`.
pub fn quote(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !system().reserved_words.contains(name);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
