//! The library's functions that search, pad, cut and rewrite text.
//!
//! Invariant: positions and lengths count characters, and no result is longer than its type.

use memchr::memmem::{Finder, FinderRev};
use rowhash_core::collation::upper;
use rowhash_core::{CharacterSet, Collation, DataType, Result, Value, Vector, simd};

use super::character_set::declared;
use super::number_text::plain_text;
use super::{
    Prepared, RESULT_LENGTH, as_str, bad_input, check_growth, check_length, length_of, make_integer,
    make_optional_text, partial, positive, push_character, text_like, too_long, total,
};
use crate::build::function::{Args, Signature};
use crate::build::{self, varchar};
use crate::input::find_any;
use crate::kernel::strip::Strip;
use crate::kernel::text::{
    character_count, is_all_ascii, length, lower, skip_characters, split_characters, trimmed,
};
use crate::kernel::{Operands, texts};
use crate::{Expr, TrimSide};

pub(super) const SIGNATURES: &[Signature] = &[
    (&["ASCII"], 1, 1, |mut args| total("ASCII", [args.text_or("")?], DataType::Integer, ascii)),
    (&["CHR"], 1, 1, |mut args| {
        let character = partial("CHR", [args.whole_or(0)?], varchar(1, Collation::CaseBlind), chr)?;
        Ok(declared(character, CharacterSet::Latin))
    }),
    (&["INITCAP"], 1, 1, |args| rewriting("INITCAP", args, initcap)),
    (&["INSTR"], 2, 4, |mut args| {
        let args = [args.subject()?, args.text_or("")?, args.whole_or(1)?, args.whole_or(1)?];
        partial("INSTR", args, DataType::Integer, instr)
    }),
    (&["LEFT", "TD_LEFT"], 2, 2, |args| cutting("LEFT", args, left)),
    (&["LENGTH"], 1, 1, |mut args| total("LENGTH", [plain_text(args.next())?], DataType::Integer, length)),
    (&["LPAD"], 2, 3, |args| padding("LPAD", args, |operands| pad(operands, "LPAD", TrimSide::Leading))),
    (&["LTRIM"], 1, 2, |args| trimming("LTRIM", args, |operands| trim(operands, TrimSide::Leading))),
    (&["NVP"], 2, 5, |mut args| {
        let (subject, name) = (args.subject()?, args.text_or("")?);
        let (pairs, values) = match args.rest.len() {
            0 | 1 => (build::text_literal("&")?, build::text_literal("=")?),
            _ => (args.text_or("")?, args.text_or("")?),
        };
        let to = text_like(&subject, length_of(&subject));
        partial("NVP", [subject, name, pairs, values, args.whole_or(1)?], to, nvp)
    }),
    (&["OREPLACE", "REPLACE"], 2, 3, |mut args| {
        let (subject, sought, new) = (args.subject()?, args.text_or_empty()?, args.text_or_empty()?);
        let to = text_like(
            &subject,
            length_of(&subject).saturating_mul(length_of(&new).max(1)).max(RESULT_LENGTH),
        );
        partial("OREPLACE", [subject, sought, new], to, replace)
    }),
    (&["OTRANSLATE"], 3, 3, |mut args| {
        let subject = args.subject()?;
        let to = text_like(&subject, length_of(&subject).max(RESULT_LENGTH));
        total("OTRANSLATE", [subject, args.text_or_empty()?, args.text_or("")?], to, translate)
    }),
    (&["REVERSE"], 1, 1, |args| rewriting("REVERSE", args, reverse)),
    (&["RIGHT", "TD_RIGHT"], 2, 2, |args| cutting("RIGHT", args, right)),
    (&["RPAD"], 2, 3, |args| padding("RPAD", args, |operands| pad(operands, "RPAD", TrimSide::Trailing))),
    (&["RTRIM"], 1, 2, |args| trimming("RTRIM", args, |operands| trim(operands, TrimSide::Trailing))),
    (&["STRTOK"], 1, 3, |mut args| {
        let subject = args.subject()?;
        let to = text_like(&subject, length_of(&subject).max(256));
        partial("STRTOK", [subject, args.text_or(" ")?, args.whole_or(1)?], to, strtok)
    }),
];

type Kernel = fn(Operands) -> Result<Vector>;

fn rewriting(name: &'static str, mut args: Args, kernel: Kernel) -> Result<Expr> {
    let subject = args.subject()?;
    let to = text_like(&subject, length_of(&subject));
    total(name, [subject], to, kernel)
}

fn trimming(name: &'static str, mut args: Args, kernel: Kernel) -> Result<Expr> {
    let subject = args.subject()?;
    let to = text_like(&subject, length_of(&subject));
    total(name, [subject, args.text_or(" ")?], to, kernel)
}

fn cutting(name: &'static str, mut args: Args, kernel: Kernel) -> Result<Expr> {
    let subject = args.subject()?;
    let to = text_like(&subject, length_of(&subject));
    partial(name, [subject, args.whole_or(0)?], to, kernel)
}

fn padding(name: &'static str, mut args: Args, kernel: Kernel) -> Result<Expr> {
    let (subject, length) = (args.subject()?, args.whole_or(0)?);
    let to = match length.as_literal() {
        Some(&Value::Exact(length)) => {
            text_like(&subject, length.clamp(RESULT_LENGTH.into(), u32::MAX.into()) as u32)
        }
        _ => text_like(&subject, DataType::LENGTH_MAX),
    };
    partial(name, [subject, length, args.text_or(" ")?], to, kernel)
}

/// The characters of an argument, for quick tests.
struct Characters {
    ascii: u128,
    others: Vec<char>,
}

impl Characters {
    fn new(text: &[u8]) -> Result<Self> {
        let mut others: Vec<_> = as_str(text).chars().filter(|character| !character.is_ascii()).collect();
        others.sort_unstable();
        Ok(Self {
            ascii: text.iter().filter(|byte| byte.is_ascii()).fold(0, |all, &byte| all | 1 << byte),
            others,
        })
    }

    #[inline]
    fn contains(&self, character: char) -> bool {
        match character.is_ascii() {
            true => self.ascii >> u32::from(character) & 1 == 1,
            false => self.others.binary_search(&character).is_ok(),
        }
    }
}

fn count(value: i64, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| bad_input(format!("{name} cannot give {value} characters")))
}

fn ascii(operands: Operands) -> Result<Vector> {
    let subject = operands.texts(0);
    make_integer(operands, |row| Ok(as_str(subject(row)).chars().next().map_or(0, |first| first as usize)))
}

/// Codes past 255 wrap around.
fn chr(operands: Operands) -> Result<Vector> {
    let code = operands.ints(0);
    operands.make_text(|row, out| match code(row) {
        code @ ..0 => Err(bad_input(format!("CHR has no character for {code}"))),
        code => {
            push_character(char::from(code as u8), out);
            Ok(())
        }
    })
}

fn initcap(operands: Operands) -> Result<Vector> {
    let lowered = lower(operands)?;
    let operands = Operands::new([&lowered]);
    let subject = operands.texts(0);
    operands.make_text(|row, out| {
        let mut in_word = false;
        for character in as_str(subject(row)).chars() {
            push_character(if in_word { character } else { upper(character) }, out);
            in_word = character.is_alphanumeric();
        }
        Ok(())
    })
}

fn reverse(operands: Operands) -> Result<Vector> {
    let subject = operands.texts(0);
    operands.make_text(|row, out| {
        match subject(row) {
            text if text.is_ascii() => out.extend(text.iter().rev()),
            text => as_str(text).chars().rev().for_each(|character| push_character(character, out)),
        }
        Ok(())
    })
}

fn left(operands: Operands) -> Result<Vector> {
    let wanted = operands.ints(1);
    operands.make_part(|row, text| Ok(Some(split_characters(text, count(wanted(row), "LEFT")?).0)))
}

fn right(operands: Operands) -> Result<Vector> {
    let (wanted, ascii) = (operands.ints(1), is_all_ascii(&operands));
    operands.make_part(|row, text| {
        let wanted = count(wanted(row), "RIGHT")?;
        Ok(Some(match ascii {
            true => &text[text.len().saturating_sub(wanted)..],
            false => split_characters(text, character_count(text).saturating_sub(wanted)).1,
        }))
    })
}

/// Text that is longer already is cut on the right.
fn pad(operands: Operands, name: &str, side: TrimSide) -> Result<Vector> {
    let (subject, length, fill) = (operands.texts(0), operands.ints(1), operands.texts(2));
    operands.make_text(|row, out| {
        let length = count(length(row), name)?;
        if length > DataType::LENGTH_MAX as usize {
            return Err(too_long(name));
        }
        let (kept, fill) = (split_characters(subject(row), length).0, fill(row));
        let missing = length - character_count(kept);
        if side == TrimSide::Trailing {
            out.extend_from_slice(kept);
        }
        match *fill {
            [] => {}
            [byte] => out.resize(out.len() + missing, byte),
            _ => as_str(fill).chars().cycle().take(missing).for_each(|next| push_character(next, out)),
        }
        if side == TrimSide::Leading {
            out.extend_from_slice(kept);
        }
        Ok(())
    })
}

fn trim(operands: Operands, side: TrimSide) -> Result<Vector> {
    if let Some(&[byte]) = operands.constant_text(1) {
        return operands.make_part(|_, text| Ok(Some(trimmed(text, &[byte], side))));
    }
    let (characters, mut prepared) = (operands.texts(1), Prepared::new());
    operands.make_part(|row, text| {
        let (set, Ok(text)) = (prepared.get(characters(row), Characters::new)?, str::from_utf8(text)) else {
            return Ok(Some(text));
        };
        let kept = match side {
            TrimSide::Leading => text.trim_start_matches(|character| set.contains(character)),
            _ => text.trim_end_matches(|character| set.contains(character)),
        };
        Ok(Some(kept.as_bytes()))
    })
}

/// Delimiters side by side count as one, so no token is empty.
fn strtok(operands: Operands) -> Result<Vector> {
    let number = operands.ints(2);
    let before = move |row| Ok(positive(number(row), "the token number of STRTOK")? - 1);
    match operands.constant_text(1) {
        Some(&[one]) => return operands.make_part(|row, text| Ok(token(text, [one], before(row)?))),
        Some(few @ [_, ..]) if few.len() <= 4 && few.is_ascii() => {
            let four: [u8; 4] = std::array::from_fn(|at| few[at % few.len()]);
            return operands.make_part(|row, text| Ok(token(text, four, before(row)?)));
        }
        _ => {}
    }
    let (delimiters, mut prepared) = (operands.texts(1), Prepared::new());
    operands.make_part(|row, text| {
        let set = prepared.get(delimiters(row), Characters::new)?;
        let pieces = as_str(text).split(|character| set.contains(character));
        Ok(pieces.filter(|piece| !piece.is_empty()).nth(before(row)?).map(str::as_bytes))
    })
}

/// The token that has so many `before` it.
#[inline(always)]
fn token<const COUNT: usize>(text: &[u8], delimiters: [u8; COUNT], mut before: usize) -> Option<&[u8]> {
    let mut start = 0;
    while start < text.len() {
        let end = find_any(text, start, delimiters);
        if start < end {
            let Some(fewer) = before.checked_sub(1) else { return Some(&text[start..end]) };
            before = fewer;
        }
        start = end + 1;
    }
    None
}

fn replace(operands: Operands) -> Result<Vector> {
    let (subject, sought, new) = (Strip::of(texts(operands.vector(0))), operands.texts(1), operands.texts(2));
    let finder =
        operands.constant_text(1).filter(|_| operands.vector(0).len() == operands.len()).map(Finder::new);
    let (mut search, mut prepared) = (finder.as_ref().map(|finder| subject.search(finder)), Prepared::new());
    let bytes = subject.bytes();
    operands.make_text(|row, out| {
        let (mut rest, start, sought) = (subject.span(row), out.len(), sought(row));
        while !sought.is_empty() {
            let found = match &mut search {
                Some(search) => search.find(rest.clone()),
                None => {
                    let finder = prepared.get(sought, |sought| Ok(Finder::new(sought)))?;
                    finder.find(&bytes[rest.clone()]).map(|at| rest.start + at)
                }
            };
            let Some(at) = found else { break };
            simd::push_span(bytes, rest.start..at, out);
            out.extend_from_slice(new(row));
            rest.start = at + sought.len();
            check_growth("OREPLACE", out.len() - start)?;
        }
        simd::push_span(bytes, rest, out);
        check_length("OREPLACE", &out[start..])
    })
}

/// What OTRANSLATE puts in place of each character; `None` removes it.
struct Translation {
    ascii: [Option<char>; 128],
    others: foldhash::HashMap<char, Option<char>>,
}

impl Translation {
    fn new((from, to): (&[u8], &[u8])) -> Result<Self> {
        let mut ascii = std::array::from_fn(|code| Some(char::from(code as u8)));
        let (mut others, mut to) = (foldhash::HashMap::default(), as_str(to).chars());
        let pairs: Vec<_> = as_str(from).chars().map(|old| (old, to.next())).collect();
        // The first mention of a character is the one that counts.
        for (old, new) in pairs.into_iter().rev() {
            if old.is_ascii() { ascii[old as usize] = new } else { _ = others.insert(old, new) }
        }
        Ok(Self { ascii, others })
    }
}

fn translate(operands: Operands) -> Result<Vector> {
    let (subject, from, to) = (operands.texts(0), operands.texts(1), operands.texts(2));
    let mut prepared = Prepared::new();
    operands.make_text(|row, out| {
        let Translation { ascii, others } = prepared.get((from(row), to(row)), Translation::new)?;
        for old in as_str(subject(row)).chars() {
            match *ascii.get(old as usize).or_else(|| others.get(&old)).unwrap_or(&Some(old)) {
                Some(new) if new.is_ascii() => out.push(new as u8),
                Some(new) => push_character(new, out),
                None => {}
            }
        }
        Ok(())
    })
}

/// A negative position counts from the end and searches backwards. Occurrences may overlap.
fn instr(operands: Operands) -> Result<Vector> {
    let (subject, sought) = (operands.texts(0), operands.texts(1));
    let (position, occurrence, mut prepared) = (operands.ints(2), operands.ints(3), Prepared::new());
    make_integer(operands, |row| {
        let (text, occurrence) = (subject(row), positive(occurrence(row), "the occurrence of INSTR")?);
        let (forwards, backwards) =
            prepared.get(sought(row), |sought| Ok((Finder::new(sought), FinderRev::new(sought))))?;
        let (distance, sought) = (position(row).unsigned_abs() as usize, forwards.needle().len());
        let offset = |characters| skip_characters(text, characters).map(|rest| text.len() - rest.len());
        let found = match position(row) {
            _ if sought == 0 || distance == 0 => None,
            1.. => {
                let find = |from: usize| Some(from + forwards.find(&text[from..])?);
                std::iter::successors(offset(distance - 1).and_then(find), |at| find(at + 1))
                    .nth(occurrence - 1)
            }
            _ => {
                let find = |last: usize| backwards.rfind(&text[..text.len().min(last + sought)]);
                let first = character_count(text).checked_sub(distance).and_then(offset).and_then(find);
                std::iter::successors(first, |at| find(at.checked_sub(1)?)).nth(occurrence - 1)
            }
        };
        Ok(found.map_or(0, |at| character_count(&text[..at]) + 1))
    })
}

/// The value of a name among name-value pairs. Each kind of delimiter is a list with blanks between.
fn nvp(operands: Operands) -> Result<Vector> {
    let (subject, name, occurrence) = (operands.texts(0), operands.texts(1), operands.ints(4));
    let (between_pairs, before_value) = (operands.texts(2), operands.texts(3));
    make_optional_text(operands, |row, out| {
        let mut rest = Some(subject(row));
        let pairs = std::iter::from_fn(|| {
            let text = rest?;
            let (pair, after) = split_at_any(text, between_pairs(row)).unzip();
            rest = after;
            Some(pair.unwrap_or(text))
        });
        let mut named =
            pairs.filter_map(|pair| split_at_any(pair, before_value(row))).filter(|pair| pair.0 == name(row));
        let Some((_, mut value)) = named.nth(positive(occurrence(row), "the occurrence of NVP")? - 1) else {
            return Ok(false);
        };
        while let Some(length) = delimiter_at(value, before_value(row)) {
            value = &value[length..];
        }
        out.extend_from_slice(value);
        Ok(true)
    })
}

/// The length of the longest of `delimiters` that `text` starts with.
fn delimiter_at(text: &[u8], delimiters: &[u8]) -> Option<usize> {
    let each = delimiters.split(|&byte| byte == b' ').filter(|delimiter| !delimiter.is_empty());
    each.filter(|delimiter| text.starts_with(delimiter)).map(<[u8]>::len).max()
}

fn split_at_any<'a>(text: &'a [u8], delimiters: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    (0..text.len()).find_map(|at| Some((&text[..at], &text[at + delimiter_at(&text[at..], delimiters)?..])))
}
