//! The regular-expression functions, with the syntax of Perl that Teradata uses.
//!
//! Invariant: a constant pattern is compiled once, and neither compiling nor matching is unbounded.

mod matcher;
mod syntax;

use std::ops::Range;
use std::sync::Mutex;

use rowhash_core::{DataType, Result, Value, Vector};

use self::matcher::{Extent, Groups, Matcher};
use super::{
    Prepared, RESULT_LENGTH, bad_input, check_growth, check_length, length_of, make_integer,
    make_optional_text, positive, text_like,
};
use crate::build::function::Signature;
use crate::kernel::Operands;
use crate::kernel::text::{character_count, skip_characters};
use crate::{Expr, Scalar};

pub(super) const SIGNATURES: &[Signature] = &[
    (&["REGEXP_INSTR"], 2, 6, |mut args| {
        let (subject, pattern) = (args.subject()?, args.text_or("")?);
        let (position, occurrence, after) = (args.whole_or(1)?, args.whole_or(1)?, args.whole_or(0)?);
        let args = vec![subject, pattern, position, occurrence, after, args.text_or_empty()?];
        matching("REGEXP_INSTR", Extent::Part, args, DataType::Integer, instr)
    }),
    (&["REGEXP_REPLACE"], 2, 6, |mut args| {
        let (subject, pattern, new) = (args.subject()?, args.text_or("")?, args.text_or_empty()?);
        // Each character, and the end, can be replaced; a reference to a group can repeat the whole.
        let refers = !matches!(new.as_literal(), Some(Value::Text(new)) if !new.contains(&b'\\'));
        let longest =
            if refers { u32::MAX } else { (length_of(&subject) + 1).saturating_mul(length_of(&new) + 1) };
        let to = text_like(&subject, longest.max(RESULT_LENGTH));
        let args = vec![subject, pattern, new, args.whole_or(1)?, args.whole_or(0)?, args.text_or_empty()?];
        matching("REGEXP_REPLACE", Extent::Part, args, to, replace)
    }),
    (&["REGEXP_SIMILAR"], 2, 3, |mut args| {
        let args = vec![args.subject()?, args.text_or("")?, args.text_or_empty()?];
        matching("REGEXP_SIMILAR", Extent::Whole, args, DataType::Integer, similar)
    }),
    (&["REGEXP_SUBSTR"], 2, 5, |mut args| {
        let (subject, pattern) = (args.subject()?, args.text_or("")?);
        let to = text_like(&subject, length_of(&subject).max(RESULT_LENGTH));
        let args = vec![subject, pattern, args.whole_or(1)?, args.whole_or(1)?, args.text_or_empty()?];
        matching("REGEXP_SUBSTR", Extent::Part, args, to, substr)
    }),
];

/// The compiled pattern of each row.
struct Patterns<'a> {
    constant: Option<Matcher>,
    written: &'a dyn Fn(usize) -> [&'a [u8]; 2],
    extent: Extent,
    prepared: Prepared<[&'a [u8]; 2], Matcher>,
}

impl Patterns<'_> {
    #[inline]
    fn get(&mut self, row: usize) -> Result<&mut Matcher> {
        match &mut self.constant {
            Some(matcher) => Ok(matcher),
            None => self.prepared.get((self.written)(row), |written| Matcher::new(written, self.extent)),
        }
    }
}

/// The pattern is the second argument, and the match options are the last.
fn matching(
    name: &'static str,
    extent: Extent,
    args: Vec<Expr>,
    to: DataType,
    kernel: fn(Operands, &mut Patterns) -> Result<Vector>,
) -> Result<Expr> {
    let last = args.len() - 1;
    let constant = match (args[1].as_literal(), args[last].as_literal()) {
        (Some(Value::Text(pattern)), Some(Value::Text(options))) => {
            Some(Matcher::new([pattern, options], extent)?)
        }
        _ => None,
    };
    // Each thread takes a copy for a whole batch, and with it the states that its automaton has worked out.
    let idle = Mutex::new(Vec::new());
    let run = move |operands: Operands, _| {
        let (pattern, options) = (operands.texts(1), operands.texts(last));
        let written = &|row| [pattern(row), options(row)];
        let own = idle.lock().ok().and_then(|mut idle| idle.pop()).or_else(|| constant.clone());
        let mut patterns = Patterns { constant: own, written, extent, prepared: Prepared::new() };
        let result = kernel(operands, &mut patterns);
        _ = idle.lock().map(|mut idle| idle.extend(patterns.constant));
        result
    };
    Ok(Scalar::new(name, "", true, run).call(args, to))
}

/// The text before `position` and the text to search, unless the position is past the end.
#[inline]
fn from_position(text: &[u8], position: i64) -> Result<Option<(&[u8], &[u8])>> {
    let skipped = positive(position, "the position of a regular-expression function")? - 1;
    let rest = skip_characters(text, skipped).filter(|rest| skipped == 0 || !rest.is_empty());
    Ok(rest.map(|rest| text.split_at(text.len() - rest.len())))
}

/// Where in `text` an occurrence lies, in bytes.
#[inline]
fn find(matcher: &mut Matcher, text: &[u8], position: i64, occurrence: i64) -> Result<Option<Range<usize>>> {
    let occurrence = positive(occurrence, "the occurrence of a regular-expression function")?;
    let Some((before, rest)) = from_position(text, position)? else { return Ok(None) };
    let (mut seen, mut last) = (0, 0..0);
    matcher.each(rest, false, |found, _| {
        (seen, last) = (seen + 1, found);
        Ok(seen < occurrence)
    })?;
    Ok((seen == occurrence).then(|| before.len() + last.start..before.len() + last.end))
}

fn similar(operands: Operands, patterns: &mut Patterns) -> Result<Vector> {
    let subject = operands.texts(0);
    make_integer(operands, |row| Ok(patterns.get(row)?.is_match(subject(row))?.into()))
}

fn substr(operands: Operands, patterns: &mut Patterns) -> Result<Vector> {
    let (position, occurrence) = (operands.ints(2), operands.ints(3));
    operands.make_part(|row, text| {
        Ok(find(patterns.get(row)?, text, position(row), occurrence(row))?.map(|found| &text[found]))
    })
}

fn instr(operands: Operands, patterns: &mut Patterns) -> Result<Vector> {
    let (subject, position, occurrence, after) =
        (operands.texts(0), operands.ints(2), operands.ints(3), operands.ints(4));
    make_integer(operands, |row| {
        let found = find(patterns.get(row)?, subject(row), position(row), occurrence(row))?;
        let offset = match after(row) {
            0 => found.map(|found| found.start),
            1 => found.map(|found| found.end),
            other => {
                return Err(bad_input(format!("the return option of REGEXP_INSTR is 0 or 1, not {other}")));
            }
        };
        Ok(offset.map_or(0, |offset| character_count(&subject(row)[..offset]) + 1))
    })
}

/// Occurrence 0 stands for all.
fn replace(operands: Operands, patterns: &mut Patterns) -> Result<Vector> {
    let (subject, new, position, occurrence) =
        (operands.texts(0), operands.texts(2), operands.ints(3), operands.ints(4));
    make_optional_text(operands, |row, out| {
        let (matcher, new, start) = (patterns.get(row)?, new(row), out.len());
        let only =
            (occurrence(row) != 0).then(|| positive(occurrence(row), "the occurrence of REGEXP_REPLACE"));
        let only = only.transpose()?;
        let Some((before, text)) = from_position(subject(row), position(row))? else { return Ok(false) };
        out.extend_from_slice(before);
        let (mut copied, mut seen, refers) = (0, 0, new.contains(&b'\\'));
        matcher.each(text, refers, |found, groups| {
            seen += 1;
            if only.is_none_or(|only| only == seen) {
                out.extend_from_slice(&text[copied..found.start.max(copied)]);
                copied = found.end.max(copied);
                if refers { expand(new, text, groups, start, out)? } else { out.extend_from_slice(new) }
            }
            check_growth("REGEXP_REPLACE", out.len() - start).map(|()| only != Some(seen))
        })?;
        out.extend_from_slice(&text[copied..]);
        check_length("REGEXP_REPLACE", &out[start..]).map(|()| true)
    })
}

/// Writes a replacement in which `\1` to `\9` stand for groups of `text`. The row's result begins at `start`.
fn expand(mut new: &[u8], text: &[u8], groups: Groups, start: usize, out: &mut Vec<u8>) -> Result<()> {
    loop {
        let (piece, rest) = match new {
            [] => return Ok(()),
            [b'\\', digit @ b'1'..=b'9', rest @ ..] => {
                (&text[groups(usize::from(digit - b'0')).unwrap_or_default()], rest)
            }
            [b'\\', b'\\', rest @ ..] => (&new[..1], rest),
            _ => new.split_at(1),
        };
        out.extend_from_slice(piece);
        check_growth("REGEXP_REPLACE", out.len() - start)?;
        new = rest;
    }
}
