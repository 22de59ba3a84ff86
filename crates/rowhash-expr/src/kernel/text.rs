//! Text functions. Text is UTF-8, and positions and lengths count characters.

use memchr::memmem::{self, Finder};
use rowhash_core::case::Case;
use rowhash_core::vector::Texts;
use rowhash_core::{Code, Collation, DataType, Error, Result, Values, Vector, simd};

use super::strip::{Strip, is_ascii};
use super::{Operands, texts};
use crate::TrimSide;

pub const WORD: usize = size_of::<u64>();

#[inline(always)]
pub fn starts_character(byte: u8) -> bool {
    byte & 0xC0 != 0x80
}

#[inline]
pub fn character_count(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|&&byte| starts_character(byte)).count() }
}

/// What follows the first `count` characters, if there are that many.
#[inline]
pub fn skip_characters(text: &[u8], count: usize) -> Option<&[u8]> {
    let (skipped, rest) = text.split_at_checked(count)?;
    if skipped.is_ascii() {
        return Some(rest);
    }
    let starts = (0..text.len()).filter(|&at| starts_character(text[at]));
    starts.chain([text.len()]).nth(count).map(|at| &text[at..])
}

/// The first `count` characters and the rest.
#[inline]
pub fn split_characters(text: &[u8], count: usize) -> (&[u8], &[u8]) {
    text.split_at(text.len() - skip_characters(text, count).map_or(0, <[u8]>::len))
}

pub fn concat(operands: Operands) -> Result<Vector> {
    const LIMIT: usize = DataType::LENGTH_MAX as usize;
    let parts: Vec<_> = (0..operands.vectors.len()).map(|at| operands.spans(at)).collect();
    operands.make_text(|row, out| {
        let start = out.len();
        for (bytes, span) in &parts {
            simd::push_span(bytes, span(row), out);
            if out.len() - start > 4 * LIMIT {
                break;
            }
        }
        if out.len() - start > LIMIT && character_count(&out[start..]) > LIMIT {
            return Err(Error::new(Code::Limit, format!("|| would give more than {LIMIT} characters")));
        }
        Ok(())
    })
}

/// The places, from 0, between which SUBSTR cuts. A start before 1 uses up part of the count.
#[inline]
pub fn span(start: i64, count: Option<i64>) -> Result<(usize, usize)> {
    let end = match count {
        Some(count @ ..0) => {
            return Err(Error::new(Code::SubstringBounds, format!("SUBSTR cannot take {count} characters")));
        }
        Some(count) => start.saturating_add(count),
        None => i64::MAX,
    };
    let before = |position: i64| usize::try_from(position.max(1) - 1).unwrap_or(usize::MAX);
    Ok((before(start), before(end)))
}

/// Whether the first operand is known to be ASCII. One pass over a pool that is mostly in use saves looking for
/// wide characters in each row.
pub fn is_all_ascii(operands: &Operands) -> bool {
    let pool = &texts(operands.vectors[0]).pool;
    pool.len() <= 4 * operands.len && is_ascii(pool.bytes())
}

pub fn substring(operands: Operands) -> Result<Vector> {
    let (start, ascii) = (operands.ints(1), is_all_ascii(&operands));
    let count = (operands.vectors.len() > 2).then(|| operands.ints(2));
    operands.make_part(|row, text| {
        let (from, to) = span(start(row), count.as_ref().map(|count| count(row)))?;
        Ok(Some(match ascii {
            true => &text[from.min(text.len())..to.min(text.len())],
            false => split_characters(split_characters(text, from).1, to - from).0,
        }))
    })
}

pub fn trim(operands: Operands, side: TrimSide) -> Result<Vector> {
    if let Some(&[byte]) = operands.constant_text(1) {
        return operands.make_part(|_, text| Ok(Some(trimmed(text, &[byte], side))));
    }
    let character = operands.texts(1);
    operands.make_part(|row, text| match character(row) {
        character if character_count(character) == 1 => Ok(Some(trimmed(text, character, side))),
        _ => Err(Error::new(Code::BadArgument, "TRIM removes exactly one character")),
    })
}

/// `text` without the repeats of `unit`, which is not empty, at one or both ends.
#[inline(always)]
pub fn trimmed<'a>(mut text: &'a [u8], unit: &[u8], side: TrimSide) -> &'a [u8] {
    // Testing one byte first saves a call to compare for nearly every row.
    let matches = |part: &[u8]| part[0] == unit[0] && (unit.len() == 1 || part == unit);
    while side != TrimSide::Trailing && text.len() >= unit.len() && matches(&text[..unit.len()]) {
        text = &text[unit.len()..];
    }
    while side != TrimSide::Leading && text.len() >= unit.len() && matches(&text[text.len() - unit.len()..]) {
        text = &text[..text.len() - unit.len()];
    }
    text
}

pub fn upper(operands: Operands) -> Result<Vector> {
    Ok(recase(operands, Case::Upper))
}

pub fn lower(operands: Operands) -> Result<Vector> {
    Ok(recase(operands, Case::Lower))
}

fn recase(operands: Operands, case: Case) -> Vector {
    let recased = Strip::of(texts(operands.vectors[0])).recased(case);
    operands.finish(Values::Text(recased.into_texts()))
}

pub fn length(operands: Operands) -> Result<Vector> {
    let lengths = Strip::of(texts(operands.vectors[0])).lengths();
    Ok(operands.finish(Vector::ints(lengths).values))
}

/// Where the second text first stands in the first, from 1; or 0 if it is not there.
pub fn index(operands: Operands, collation: Collation) -> Result<Vector> {
    let [mut subject, mut sought] = [0, 1].map(|operand| Strip::of(texts(operands.vectors[operand])));
    if collation == Collation::CaseBlind {
        sought = sought.recased(Case::Upper);
        subject = subject.folded(is_ascii(sought.bytes()));
    }
    let ascii = is_ascii(subject.bytes());
    let position = |before: Option<&[u8]>| {
        before.map_or(0, |before| if ascii { before.len() } else { character_count(before) } as i64 + 1)
    };
    let positions = if operands.vectors[1].len() == 1 {
        let finder = Finder::new(sought.bytes());
        let mut search = subject.search(&finder);
        let before = |span: std::ops::Range<usize>| {
            search.find(span.clone()).map(|at| &subject.bytes()[span.start..at])
        };
        subject.spans().map(before).map(position).collect()
    } else {
        let before = |row| memmem::find(subject.get(row), sought.get(row)).map(|at| &subject.get(row)[..at]);
        (0..operands.len).map(before).map(position).collect()
    };
    Ok(operands.finish(Vector::ints(positions).values))
}

/// The first bytes of each row, padded to a word and with ASCII letters as the collation sees them, and whether
/// the row has more.
pub fn first_words(texts: &Texts, collation: Collation) -> (Vec<u64>, Vec<bool>) {
    let (offsets, bytes, pad) = (texts.pool.offsets(), texts.pool.bytes(), [collation.pad(); WORD]);
    let mut is_longer = vec![false; texts.codes.len()];
    let words = texts.codes.iter().zip(&mut is_longer).map(|(&code, is_longer)| {
        let (start, end) = (offsets[code as usize], offsets[code as usize + 1]);
        let near_end = || std::array::from_fn(|at| *bytes.get(start + at).unwrap_or(&0));
        let word = u64::from_le_bytes(bytes[start..].first_chunk().copied().unwrap_or_else(near_end));
        let beyond = u64::MAX.unbounded_shl(8 * (end - start).min(WORD) as u32);
        *is_longer = end - start > WORD;
        (word & !beyond | u64::from_le_bytes(pad) & beyond).to_le_bytes()
    });
    let mut words = words.collect::<Vec<_>>().into_flattened();
    if collation == Collation::CaseBlind {
        words = simd::map(&words, |byte| byte.to_ascii_uppercase());
    }
    (simd::map(words.as_chunks().0, u64::from_be_bytes), is_longer)
}

/// The bits of [`first_words`] that show a character which the collation may see as another.
pub fn unfolded_bits(collation: Collation) -> u64 {
    if collation == Collation::CaseBlind { 0x8080_8080_8080_8080 } else { 0 }
}
