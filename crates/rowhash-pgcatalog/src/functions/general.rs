//! Casts, and the functions on arrays and text that DataFusion lacks, means otherwise, or does not limit.

use rowhash_core::{Code, Error, Result};

use super::{CAST, Call, Function, Returns, lenient, ok, strict};
use crate::context::unsupported;
use crate::datum::Datum;
use crate::types::*;

fn first(types: &[u32]) -> u32 {
    types.first().copied().unwrap_or(TEXT)
}

fn with_rule(rule: fn(&[u32]) -> u32, function: Function) -> Function {
    Function { returns: Returns::Rule(rule), ..function }
}

pub fn function(name: &str) -> Option<Function> {
    if let Some(to) = name.strip_prefix(CAST) {
        return Some(strict(carried(to.parse().ok()?)?, |call| call.cast(0, call.result)));
    }
    Some(match name {
        "$bounded" => with_rule(first, strict(0, |call| call.value(0).cloned())),
        "$key" => strict(TEXT, |call| Ok(call.cast(0, TEXT)?.key())),
        "$escaped" => strict(TEXT, with_backslashes),
        "$any" => lenient(BOOL, any),
        "$array" => with_rule(
            |types| array_of(types.iter().copied().find(|&oid| oid != TEXT).unwrap_or(TEXT)),
            lenient(0, |call| {
                let element = element_of(call.result).unwrap_or(TEXT);
                (0..call.values.len()).map(|at| call.cast(at, element)).collect()
            }),
        ),
        // Its subquery takes its place before anything runs.
        "$collect" => with_rule(|types| array_of(first(types)), lenient(0, |_| Err(unsupported("$collect")))),
        "$element" => with_rule(
            |types| element_of(first(types)).unwrap_or(TEXT),
            strict(0, |call| {
                let at = call.int(1)?.checked_sub(lower_bound(call)).and_then(|at| usize::try_from(at).ok());
                let list = call.list(0)?;
                ok(at.and_then(|at| list.items().get(at).cloned()))
            }),
        ),
        "$field" => strict(INT8, |call| ok(call.value(0)?.items().get(call.int(1)? as usize).cloned())),
        "$join" | "array_cat" | "array_append" | "array_prepend" => with_rule(
            |types| types.iter().find_map(|&oid| element_of(oid)).map_or(TEXT, array_of),
            lenient(0, join),
        ),
        "$series" => strict(array_of(INT8), series),
        "$subscripts" => strict(array_of(INT4), |call| {
            let count = if call.int(1)? == 1 { call.list(0)?.items().len() } else { 0 };
            Ok((lower_bound(call)..).take(count).collect())
        }),
        "$ordinals" => lenient(array_of(INT8), |call| {
            Ok((1..=call.values.iter().map(|list| list.items().len()).max().unwrap_or(0)).collect())
        }),
        // Pairs of an item and its number, which stand for the records of `_pg_expandarray`.
        "$expand" => strict(PAIRS, |call| {
            let pair = |(item, number): (&Datum, i64)| Datum::from_iter([item.clone(), number.into()]);
            Ok(call.list(0)?.items().iter().zip(1..).map(pair).collect())
        }),
        "$ancestors" => lenient(array_of(REGCLASS), |_| Ok(Datum::List([].into()))),
        "array_lower" => strict(INT4, |call| ok(length(call)?.map(|_| lower_bound(call)))),
        "array_upper" => strict(INT4, |call| ok(length(call)?.map(|length| lower_bound(call) + length - 1))),
        "array_length" => strict(INT4, |call| ok(length(call)?)),
        "cardinality" => strict(INT4, |call| ok(call.list(0)?.items().len())),
        "array_remove" => with_rule(
            first,
            lenient(0, |call| {
                let (list, unwanted) =
                    (call.list(0)?, call.cast(1, element_of(call.types[0]).unwrap_or(TEXT))?);
                let kept = Datum::from_iter(list.items().iter().filter(|item| **item != unwanted).cloned());
                ok(Some(kept).filter(|_| !list.is_null()))
            }),
        ),
        "array_position" => strict(INT4, |call| {
            let (list, sought) = (call.list(0)?, call.cast(1, element_of(call.types[0]).unwrap_or(TEXT))?);
            ok(list.items().iter().position(|it| *it == sought).map(|at| at as i64 + lower_bound(call)))
        }),
        "array_to_string" => strict(TEXT, |call| {
            let (list, element) = (call.list(0)?, element_of(call.types[0]).unwrap_or(TEXT));
            let for_null = call.text(2).ok();
            let text = |item: &Datum| {
                if item.is_null() { for_null.clone() } else { Some(to_text(call.context, item, element)) }
            };
            let separator = call.text(1)?;
            call.context.require_fit(
                list.items().len() * separator.len().max(for_null.as_ref().map_or(0, String::len)),
            )?;
            ok(Vec::from_iter(list.items().iter().filter_map(text)).join(&separator))
        }),
        // The values of `string_agg`, which is NULL if all of them are.
        "$present" => with_rule(
            first,
            strict(0, |call| {
                ok(Some(call.value(0)?.clone()).filter(|list| !list.items().iter().all(Datum::is_null)))
            }),
        ),
        "string_to_array" => strict(array_of(TEXT), |call| {
            let (text, separator) = (call.text(0)?, call.text(1)?);
            Ok(match (&*text, &*separator) {
                ("", _) => Datum::List([].into()),
                (_, "") => [text].into_iter().collect(),
                _ => text.split(&separator).collect(),
            })
        }),
        "concat" => lenient(TEXT, |call| ok(texts(call, 0)?.concat())),
        "concat_ws" => lenient(TEXT, |call| {
            let separator = call.text(0)?;
            call.context.require_fit(call.values.len() * separator.len())?;
            ok(Some(texts(call, 1)?.join(&separator)).filter(|_| !call.values[0].is_null()))
        }),
        "replace" => strict(TEXT, |call| {
            let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
            if old.is_empty() {
                return ok(text);
            }
            call.context.require_fit(text.matches(&old).count() * new.len())?;
            ok(text.replace(&old, &new))
        }),
        "format" => lenient(TEXT, format),
        "quote_ident" => strict(TEXT, |call| ok(quote(&call.text(0)?))),
        "quote_literal" => strict(TEXT, |call| ok(literal(&call.text(0)?))),
        "json_build_object" => lenient(JSON, |call| {
            let pair =
                |at| Ok(format!("{} : {}", json(&call.text(at)?.into()), json_argument(call, at + 1)?));
            let pairs: Vec<_> = (0..call.values.len()).step_by(2).map(pair).collect::<Result<_>>()?;
            ok(format!("{{{}}}", pairs.join(", ")))
        }),
        _ => return None,
    })
}

fn lower_bound(call: &Call) -> i64 {
    i64::from(!is_vector(call.types[0]))
}

/// Along the dimension that is the second argument. An empty array has none.
fn length(call: &Call) -> Result<Option<i64>> {
    let (length, dimension) = (call.list(0)?.items().len() as i64, call.int(1)?);
    Ok((length > 0 && dimension == 1).then_some(length))
}

/// Those that are not NULL.
fn texts(call: &Call, from: usize) -> Result<Vec<String>> {
    call.context.require_fit(call.values.iter().map(|value| value.bytes()).sum())?;
    (from..call.values.len()).filter(|&at| !call.values[at].is_null()).map(|at| call.text(at)).collect()
}

/// `value = ANY (array)`.
fn any(call: &Call) -> Result<Datum> {
    // A literal takes the type of the other side.
    let element = call.value(1).map(|_| element_of(call.types[1]))?;
    let (sought, list) = match element {
        Some(element) if is_text(call.types[0]) => (call.cast(0, element)?, call.list(1)?),
        _ => (call.value(0)?.clone(), call.cast(1, array_of(call.types[0]))?),
    };
    Ok(match list.items() {
        [] if !list.is_null() => false.into(),
        _ if sought.is_null() || list.is_null() => Datum::Null,
        items if items.contains(&sought) => true.into(),
        items => Some(false).filter(|_| !items.contains(&Datum::Null)).into(),
    })
}

/// The operator `||`.
fn join(call: &Call) -> Result<Datum> {
    let (left, right) = (call.value(0)?, call.value(1)?);
    let Some(element) = element_of(call.result) else {
        let texts = [call.cast(0, TEXT)?, call.cast(1, TEXT)?];
        return ok(texts[0].text().zip(texts[1].text()).map(|(left, right)| [left, right].concat()));
    };
    if left.is_null() && right.is_null() {
        return Ok(Datum::Null);
    }
    let items = |at: usize| match element_of(call.types[at]) {
        Some(_) => Ok(call.cast(at, call.result)?.items().to_vec()),
        None => call.cast(at, element).map(|item| vec![item]),
    };
    Ok([items(0)?, items(1)?].concat().into_iter().collect())
}

fn series(call: &Call) -> Result<Datum> {
    let (start, stop) = (i128::from(call.int(0)?), i128::from(call.int(1)?));
    let step = if call.values.len() > 2 { call.int(2)?.into() } else { 1 };
    if step == 0 {
        return Err(Error::new(Code::BadFunctionInput, "the step of generate_series cannot be 0"));
    }
    let count = ((stop - start + step) / step).clamp(0, u32::MAX.into());
    call.context.require_fit(count as usize * size_of::<i64>())?;
    Ok((0..count).map(|at| (start + at * step) as i64).collect())
}

/// A LIKE pattern with the escape character that DataFusion knows, in place of the second argument.
fn with_backslashes(call: &Call) -> Result<Datum> {
    let (pattern, escape) = (call.text(0)?, call.text(1)?.chars().next());
    let (mut characters, mut changed) = (pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => changed.extend(['\\'].into_iter().chain(characters.next())),
            '\\' => changed.push_str("\\\\"),
            _ => changed.push(character),
        }
    }
    ok(changed)
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn format(call: &Call) -> Result<Datum> {
    texts(call, 0)?;
    let (pattern, mut made, mut at) = (call.text(0)?, String::new(), 0);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let code = if character == '%' { characters.next() } else { None };
        at += usize::from(code.is_some_and(|code| code != '%'));
        made += &match code {
            None | Some('%') => character.into(),
            Some('s') => call.text(at)?,
            Some('I') => quote(&call.text(at)?),
            Some('L') if call.value(at)?.is_null() => "NULL".into(),
            Some('L') => literal(&call.text(at)?),
            Some(other) => return Err(unsupported(format_args!("%{other} in format"))),
        };
    }
    ok(Some(made).filter(|_| !call.values[0].is_null()))
}

fn json_argument(call: &Call, at: usize) -> Result<String> {
    Ok(match call.value(at)? {
        Datum::Text(text) if call.types[at] == JSON => text.to_string(),
        Datum::Int(_) if !matches!(call.types[at], INT2 | INT4 | INT8) => json(&call.text(at)?.into()),
        value => json(value),
    })
}

fn json(value: &Datum) -> String {
    match value {
        Datum::Null => "null".into(),
        Datum::Bool(truth) => truth.to_string(),
        Datum::Int(number) => number.to_string(),
        Datum::Float(bits) => f64::from_bits(*bits).to_string(),
        Datum::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(json)).join(",")),
        Datum::Text(text) => {
            let escaped = String::from_iter(text.chars().map(|character| match character {
                '"' | '\\' => format!("\\{character}"),
                ..' ' => format!("\\u{:04x}", u32::from(character)),
                _ => character.into(),
            }));
            format!("\"{escaped}\"")
        }
    }
}
