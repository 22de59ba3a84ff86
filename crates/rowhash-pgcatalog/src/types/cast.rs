//! Casts, by way of PostgreSQL's text forms.

use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use rowhash_core::{Code, Error, Result};

use super::*;
use crate::context::Context;
use crate::datum::Datum;
use crate::system::PG_CATALOG;

pub fn cast(context: &Context, value: &Datum, from: u32, to: u32) -> Result<Datum> {
    let is_whole = matches!(to, INT2 | INT4 | INT8 | OID) || is_reference(to);
    match (value, element_of(to)) {
        (Datum::Null, _) => Ok(Datum::Null),
        _ if from == to => Ok(value.clone()),
        (Datum::List(items), Some(element)) => {
            let from = element_of(from).unwrap_or(TEXT);
            items.iter().map(|item| cast(context, item, from, element)).collect()
        }
        (Datum::Int(_), _) if is_whole => Ok(value.clone()),
        (Datum::Int(number), _) if to == BOOL => Ok((*number != 0).into()),
        (Datum::Bool(truth), _) if is_whole => Ok(i64::from(*truth).into()),
        (Datum::Bool(truth), _) if is_text(to) => Ok(truth.to_string().into()),
        (Datum::Float(bits), _) if is_whole => {
            from_text(context, &format!("{:.0}", f64::from_bits(*bits).round()), to)
        }
        (Datum::Text(text), _) => from_text(context, text, to),
        _ => from_text(context, &to_text(context, value, from), to),
    }
}

fn from_text(context: &Context, text: &str, to: u32) -> Result<Datum> {
    let word = text.trim();
    let value = match to {
        BOOL => match &*word.to_lowercase() {
            "t" | "true" | "y" | "yes" | "on" | "1" => Some(true.into()),
            "f" | "false" | "n" | "no" | "off" | "0" => Some(false.into()),
            _ => None,
        },
        INT2 | INT4 | INT8 | OID => word.parse().ok().map(Datum::Int),
        FLOAT4 | FLOAT8 => word.parse::<f64>().ok().map(Datum::from),
        TIMESTAMPTZ => {
            let utc: datafusion::arrow::array::timezone::Tz = "+00:00".parse().expect("it is an offset");
            string_to_datetime(&utc, word).ok().map(|moment| moment.timestamp_micros().into())
        }
        CHAR => Some(String::from_iter(text.chars().take(1)).into()),
        _ if is_reference(to) => {
            let oid = word.parse().ok().or_else(|| object_named(context, word, to));
            let missing = || Error::new(Code::NoSuchObject, format!("object \"{word}\" does not exist"));
            Some(oid.ok_or_else(missing)?.into())
        }
        _ => match element_of(to) {
            None => Some(text.into()),
            Some(element) => {
                let items = if is_vector(to) {
                    Some(Datum::from_iter(word.split_whitespace()))
                } else {
                    parse_list(word)
                };
                let each =
                    |list: Datum| list.items().iter().map(|it| cast(context, it, TEXT, element)).collect();
                items.map(each).transpose()?
            }
        },
    };
    value.ok_or_else(|| {
        let name = type_name(to, None).unwrap_or_default();
        Error::new(Code::BadCharacter, format!("\"{text}\" is not a value of type {name}"))
    })
}

/// Reads `{a,"b c",NULL}` as a list of texts.
pub fn parse_list(written: &str) -> Option<Datum> {
    let inner = written.strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut items, mut item, mut was_quoted, mut is_quoted) = (Vec::new(), String::new(), false, false);
    let mut characters = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.push(characters.next()?),
            '"' => (is_quoted, was_quoted) = (!is_quoted, true),
            _ if is_quoted => item.push(character),
            '{' | '}' => return None,
            ' ' if was_quoted || item.is_empty() => {}
            ',' => {
                let text = if was_quoted { &item } else { item.trim_end() };
                items.push(Datum::from(
                    Some(text).filter(|it| was_quoted || !it.eq_ignore_ascii_case("null")),
                ));
                (item, was_quoted) = (String::new(), false);
            }
            _ => item.push(character),
        }
    }
    (!is_quoted).then(|| items.into_iter().collect())
}

/// Empty for NULL.
pub fn to_text(context: &Context, value: &Datum, oid: u32) -> String {
    match value {
        Datum::Null => String::new(),
        Datum::Bool(truth) => if *truth { "t" } else { "f" }.into(),
        Datum::Int(0) if is_reference(oid) => "-".into(),
        Datum::Int(number) if is_reference(oid) => {
            name_of(context, *number as u32, oid).unwrap_or_else(|| number.to_string())
        }
        Datum::Int(micros) if oid == TIMESTAMPTZ => {
            timestamp_us_to_datetime(*micros).map(|moment| format!("{moment}+00")).unwrap_or_default()
        }
        Datum::Int(number) => number.to_string(),
        Datum::Float(bits) if oid == FLOAT4 => (f64::from_bits(*bits) as f32).to_string(),
        Datum::Float(bits) => f64::from_bits(*bits).to_string(),
        Datum::Text(text) => text.to_string(),
        Datum::List(items) => {
            let element = element_of(oid).unwrap_or(TEXT);
            let items = Vec::from_iter(items.iter().map(|item| {
                let text = to_text(context, item, element);
                let is_odd = text.is_empty()
                    || text.eq_ignore_ascii_case("null")
                    || text.contains(|it: char| it.is_ascii_whitespace() || "{},\"\\".contains(it));
                match item {
                    Datum::Null => "NULL".into(),
                    Datum::List(_) => text,
                    _ if is_odd => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
                    _ => text,
                }
            }));
            if is_vector(oid) { items.join(" ") } else { format!("{{{}}}", items.join(",")) }
        }
    }
}

fn object_named(context: &Context, written: &str, kind: u32) -> Option<u32> {
    if kind == REGTYPE {
        return type_named(written);
    }
    let mut parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(written).ok()?;
    let name = parser.parse_object_name(false).ok().filter(|_| parser.peek_token().token == Token::EOF)?;
    let parts = Vec::from_iter(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())));
    let (model, system) = (context.model(), system());
    match (kind, &parts[..]) {
        (REGPROC, [.., name]) => system.procedures().oids.get(&**name).copied(),
        (REGROLE, [name]) => model.role_named(name),
        (REGNAMESPACE, [name]) => Some(model.schema_named(name)?.oid),
        (REGCLASS, [name]) => {
            context.find(name).map(|it| it.oid).or_else(|| system.relation(PG_CATALOG, name))
        }
        (REGCLASS, [.., schema, name]) => {
            let schema = model.schema_named(schema)?.oid;
            model.find(schema, name).map(|it| it.oid).or_else(|| system.relation(schema, name))
        }
        _ => None,
    }
}

fn name_of(context: &Context, oid: u32, kind: u32) -> Option<String> {
    match kind {
        REGTYPE => type_name(oid, None),
        REGPROC => system().procedures().names.get(&oid).map(|name| name.to_string()),
        REGROLE => Some(quote(&context.model().role(oid)?.name)),
        REGNAMESPACE => Some(quote(&context.model().schema(oid)?.name)),
        _ => Some(context.name_of(context.model().relation(oid)?)),
    }
}
