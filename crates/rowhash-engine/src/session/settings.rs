//! What SET and DATABASE do to a session.
//!
//! Invariant: a query band is pairs with distinct names, each written `name=value;`.

use rowhash_core::{Code, Error, Result, Value};
use rowhash_plan::{SessionState, Setting};

use crate::snapshot::same;
use crate::statement::evaluate;

const QUERY_BAND_CHARACTERS_MAX: usize = 4096;

pub fn apply(session: &mut SessionState, setting: &Setting, parameters: &[Value]) -> Result<()> {
    match setting {
        Setting::JoinMethod(method) => session.settings.join_method = *method,
        Setting::Geography(geography) => session.settings.geography = *geography,
        Setting::Indexes(are_used) => session.settings.indexes = *are_used,
        Setting::Optimizer(is_on) => session.settings.unoptimized = !is_on,
        Setting::Exact(is_on) => session.exact = *is_on,
        Setting::Database(name) => session.database.clone_from(name),
        Setting::Trace(trace) => session.trace.clone_from(trace),
        Setting::Roles(roles) => session.roles = *roles,
        Setting::QueryBand { pairs, update, for_transaction } => {
            let text = match pairs.as_ref().map(|pairs| evaluate(pairs, parameters)).transpose()? {
                Some(Value::Text(text)) => String::from_utf8_lossy(&text).into_owned(),
                _ => String::new(),
            };
            let band = &mut session.query_band[usize::from(*for_transaction)];
            *band = updated(if *update && pairs.is_some() { band } else { "" }, &text)?;
        }
    }
    Ok(())
}

fn updated(old: &str, new: &str) -> Result<String> {
    let mut pairs = pairs_of(old)?;
    for (name, value) in pairs_of(new)? {
        match pairs.iter_mut().find(|(other, _)| same(other, name)) {
            Some(pair) => pair.1 = value,
            None => pairs.push((name, value)),
        }
    }
    let band: String = pairs.iter().flat_map(|&(name, value)| [name, "=", value, ";"]).collect();
    check_length(&band).map(|()| band)
}

fn pairs_of(band: &str) -> Result<Vec<(&str, &str)>> {
    check_length(band)?;
    let refuse = |why: String| {
        Err(Error::new(Code::Syntax, format!("the query band {why}"))
            .hint("Write it as 'name=value;other=value;'."))
    };
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for pair in band.trim().split_inclusive(';') {
        let parts = pair.strip_suffix(';').and_then(|pair| pair.split_once('='));
        match parts.map(|(name, value)| (name.trim(), value.trim())) {
            None | Some(("", _)) => return refuse(format!("has \"{pair}\", which is not a pair")),
            Some((name, _)) if pairs.iter().any(|(other, _)| same(other, name)) => {
                return refuse(format!("names \"{name}\" twice"));
            }
            Some(pair) => pairs.push(pair),
        }
    }
    Ok(pairs)
}

fn check_length(band: &str) -> Result<()> {
    if band.chars().count() > QUERY_BAND_CHARACTERS_MAX {
        return Err(Error::new(
            Code::Limit,
            format!("a query band has at most {QUERY_BAND_CHARACTERS_MAX} characters"),
        ));
    }
    Ok(())
}
