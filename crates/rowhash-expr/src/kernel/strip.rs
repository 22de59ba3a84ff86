//! The text of a vector's rows laid end to end, so that one vector loop can recase or search them all.
//!
//! Invariant: there is an entry for each row, NULL or not, and no byte outside the entries.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::Finder;
use rowhash_core::case::Case;
use rowhash_core::simd;
use rowhash_core::vector::{Pool, Texts};

use super::text::starts_character;

/// The first bytes of `ı` and `ſ`, the only other characters whose upper case is ASCII.
const LEADS_TO_ASCII: [u8; 2] = [0xC4, 0xC5];

pub struct Strip<'a> {
    offsets: Vec<usize>,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Strip<'a> {
    /// Rows that are neighbours in their pool, as those just read from a segment are, are not copied.
    pub fn of(Texts { pool, codes }: &'a Texts) -> Self {
        let (all, first) = (pool.offsets(), codes[0] as usize);
        if simd::all_neighbours(codes, |a, b| a.wrapping_add(1) == b) {
            let (start, end) = (all[first], all[first + codes.len()]);
            let offsets = simd::map(&all[first..=first + codes.len()], move |offset| offset - start);
            return Self { offsets, bytes: pool.bytes()[start..end].into() };
        }
        let (mut offsets, mut bytes) = (Vec::with_capacity(codes.len() + 1), Vec::new());
        offsets.push(0);
        for &code in codes {
            simd::push_span(pool.bytes(), all[code as usize]..all[code as usize + 1], &mut bytes);
            offsets.push(bytes.len());
        }
        Self { offsets, bytes: bytes.into() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// One row stands for all.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        let row = row.min(self.offsets.len() - 2);
        self.offsets[row]..self.offsets[row + 1]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.span(row)]
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    pub fn into_texts(self) -> Texts {
        Pool::from_parts(self.offsets, self.bytes.into_owned()).into()
    }

    /// The characters in each row.
    pub fn lengths(&self) -> Vec<i64> {
        let differences = |ends: &[usize]| {
            simd::zip(&ends[..ends.len() - 1], &ends[1..], |start, end| (end - start) as i64)
        };
        if is_ascii(&self.bytes) {
            return differences(&self.offsets);
        }
        let mut starts = simd::map(&self.bytes, |byte| u8::from(starts_character(byte)));
        starts.extend([0; 8]);
        let words = starts.as_chunks().0;
        // The product has the sum of the word's bytes in its highest.
        let sum = |word: u64| (word.wrapping_mul(0x0101_0101_0101_0101) >> 56) as usize;
        let mut total = 0;
        let before = Vec::from_iter(words.iter().map(|&word| {
            let next = total + sum(u64::from_le_bytes(word));
            std::mem::replace(&mut total, next)
        }));
        let characters_before =
            |at: usize| before[at / 8] + sum(u64::from_le_bytes(words[at / 8]) & !(u64::MAX << (at % 8 * 8)));
        differences(&Vec::from_iter(self.offsets.iter().copied().map(characters_before)))
    }

    pub fn recased(self, case: Case) -> Self {
        self.recased_if(case, |_| true)
    }

    /// In upper case, as far as that matters to a search for upper-case text that is all ASCII, or not.
    pub fn folded(self, seeks_ascii: bool) -> Self {
        let [a, b] = LEADS_TO_ASCII;
        self.recased_if(Case::Upper, |bytes| !seeks_ascii || memchr::memchr2(a, b, bytes).is_some())
    }

    fn recased_if(self, case: Case, needs_wide: impl Fn(&[u8]) -> bool) -> Self {
        let mut bytes = self.bytes.to_vec();
        if case.apply_in_place(&mut bytes, needs_wide) {
            return Self { offsets: self.offsets, bytes: bytes.into() };
        }
        let mut offsets = vec![0];
        bytes.clear();
        for span in self.spans() {
            case.push(&self.bytes[span], &mut bytes);
            offsets.push(bytes.len());
        }
        Self { offsets, bytes: bytes.into() }
    }

    pub fn search<'s>(&'s self, finder: &'s Finder<'s>) -> Search<'s> {
        let mut search = Search { finder, bytes: &self.bytes, next: 0 };
        search.look_from(0);
        search
    }
}

pub fn is_ascii(bytes: &[u8]) -> bool {
    simd::dispatch(
        #[inline(always)]
        || bytes.iter().fold(0, |seen, &byte| seen | byte).is_ascii(),
    )
}

/// Finds one text in spans that ascend. It searches on past each, so those before the next match cost nothing.
pub struct Search<'a> {
    finder: &'a Finder<'a>,
    bytes: &'a [u8],
    /// Where the first match from the last span's start on is, or past the end.
    next: usize,
}

impl Search<'_> {
    /// Where the first match within `span` starts.
    #[inline(always)]
    pub fn find(&mut self, span: Range<usize>) -> Option<usize> {
        if self.next < span.start {
            self.look_from(span.start);
        }
        (self.next + self.finder.needle().len() <= span.end).then_some(self.next)
    }

    fn look_from(&mut self, start: usize) {
        self.next = self.finder.find(&self.bytes[start..]).map_or(self.bytes.len() + 1, |at| start + at);
    }
}

#[cfg(test)]
mod tests {
    use rowhash_core::collation::upper;

    use super::*;

    #[test]
    fn no_other_character_folds_to_ascii() {
        let folding =
            String::from_iter(('\u{80}'..=char::MAX).filter(|&character| upper(character).is_ascii()));
        assert_eq!(Vec::from_iter(folding.bytes().filter(|&byte| starts_character(byte))), LEADS_TO_ASCII);
    }
}
