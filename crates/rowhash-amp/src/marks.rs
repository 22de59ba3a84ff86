//! Which rows of a segment are deleted: a bitmap in pages that its versions share.
//!
//! Invariant: a page is never changed once shared, so a reader's marks stay as they were, and marking
//! one more row copies one page.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rowhash_core::{Rows, simd};
use serde::{Deserialize, Serialize};

const PAGE_WORDS: usize = 256;
const PAGE_ROWS: u32 = 32 * PAGE_WORDS as u32;
/// Fewer rows than this are tested one by one, so that a look-up never pays for the flat bitmap.
const SCANNED_ROWS_MIN: usize = 32;

type Page = [u32; PAGE_WORDS];

const BLANK: Page = [0; PAGE_WORDS];

#[derive(Debug)]
pub struct DeleteMarks {
    /// `None` for a page with no mark.
    pages: Vec<Option<Arc<Page>>>,
    count: usize,
    /// A bit for each live row, in one piece. The first scan builds it.
    live: OnceLock<Vec<u32>>,
}

/// Marks in the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum StoredMarks {
    /// Each row's distance from the one before.
    Gaps(Vec<u32>),
    Bits(bytes::Bytes),
}

impl DeleteMarks {
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.word(row as usize / 32) >> (row % 32) & 1 == 1
    }

    /// Those of `rows` that are not deleted, in the same order.
    pub fn keep_live(&self, rows: &Rows) -> Vec<u32> {
        match rows {
            _ if rows.len() < SCANNED_ROWS_MIN => rows.iter().filter(|&row| !self.contains(row)).collect(),
            Rows::Range(range) => simd::select_members(rows, &simd::collect(range.clone()), self.live(), 0),
            Rows::List(list) => simd::select_members(rows, list, self.live(), 0),
        }
    }

    /// The places in `rows` of those that are not deleted, ascending.
    pub fn live_places(&self, rows: &[u32]) -> Vec<u32> {
        if rows.len() < SCANNED_ROWS_MIN {
            return (0..rows.len() as u32).filter(|&place| !self.contains(rows[place as usize])).collect();
        }
        simd::select_members(&Rows::all(rows.len()), rows, self.live(), 0)
    }

    /// Marks `rows`, which ascend, in a segment of `len` rows.
    pub fn of(len: usize, rows: &[u32]) -> Self {
        let mut pages = vec![None; len.div_ceil(PAGE_ROWS as usize)];
        let mut rest = rows;
        while let Some(first) = rest.first() {
            let (index, mut page) = (first / PAGE_ROWS, BLANK);
            let here = rest.split_off(..rest.partition_point(|row| row / PAGE_ROWS <= index));
            for row in here.into_iter().flatten() {
                page[(row % PAGE_ROWS / 32) as usize] |= 1 << (row % 32);
            }
            pages[index as usize] = Some(Arc::new(page));
        }
        Self { pages, count: rows.len(), live: OnceLock::new() }
    }

    /// Marks a range of rows in a segment of `len` rows.
    pub(crate) fn of_range(len: usize, rows: Range<u32>) -> Self {
        Self::from_words(len, |word| mask(word, &rows))
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        self.combine(other, |mine, theirs| mine | theirs)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |mine, theirs| mine & !theirs)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.pages.iter().zip(&other.pages).any(|pair| match pair {
            (Some(mine), Some(theirs)) => mine.iter().zip(&**theirs).fold(0, |any, (a, b)| any | a & b) != 0,
            _ => false,
        })
    }

    pub(crate) fn count_in(&self, rows: &Range<u32>) -> usize {
        let words = rows.start as usize / 32..rows.end.div_ceil(32) as usize;
        words.map(|word| (self.word(word) & mask(word, rows)).count_ones() as usize).sum()
    }

    /// The marked rows, ascending.
    pub fn rows(&self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.count);
        for (page, start) in self.pages.iter().zip((0..).step_by(PAGE_ROWS as usize)) {
            for (&word, start) in page.iter().flat_map(|page| page.iter()).zip((start..).step_by(32)) {
                let mut word = word;
                while word != 0 {
                    rows.push(start + word.trailing_zeros());
                    word &= word - 1;
                }
                if rows.len() == self.count {
                    return rows;
                }
            }
        }
        rows
    }

    pub(crate) fn to_stored(&self, len: usize) -> StoredMarks {
        if self.count * 16 > len {
            let words = (0..len.div_ceil(32)).map(|word| self.word(word).to_le_bytes());
            return StoredMarks::Bits(words.collect::<Vec<_>>().into_flattened().into());
        }
        let (mut rows, mut before) = (self.rows(), 0);
        rows.iter_mut().for_each(|row| *row -= std::mem::replace(&mut before, *row));
        StoredMarks::Gaps(rows)
    }

    pub(crate) fn from_stored(len: usize, stored: &StoredMarks) -> Self {
        match stored {
            StoredMarks::Gaps(gaps) => {
                let mut row = 0;
                let next = |gap: &u32| {
                    row += gap;
                    row
                };
                Self::of(len, &gaps.iter().map(next).collect::<Vec<_>>())
            }
            StoredMarks::Bits(bytes) => {
                let words = bytes.as_chunks().0;
                Self::from_words(len, |word| words.get(word).map_or(0, |&bytes| u32::from_le_bytes(bytes)))
            }
        }
    }

    fn from_words(len: usize, word: impl Fn(usize) -> u32) -> Self {
        let mut count = 0;
        let page = |index: usize| {
            let page: Page = std::array::from_fn(|at| word(index * PAGE_WORDS + at));
            count += ones(&page);
            (page != BLANK).then(|| Arc::new(page))
        };
        let pages = (0..len.div_ceil(PAGE_ROWS as usize)).map(page).collect();
        Self { pages, count, live: OnceLock::new() }
    }

    /// `word` must leave its first argument as it is where the second has no mark.
    fn combine(&self, other: &Self, word: impl Fn(u32, u32) -> u32) -> Self {
        let (mut pages, mut count) = (self.pages.clone(), self.count);
        for (slot, theirs) in pages.iter_mut().zip(&other.pages) {
            let Some(theirs) = theirs else { continue };
            let mine = slot.as_deref().unwrap_or(&BLANK);
            let page: Page = std::array::from_fn(|at| word(mine[at], theirs[at]));
            count = count + ones(&page) - ones(mine);
            *slot = (page != BLANK).then(|| Arc::new(page));
        }
        Self { pages, count, live: OnceLock::new() }
    }

    #[inline]
    fn word(&self, word: usize) -> u32 {
        self.pages[word / PAGE_WORDS].as_ref().map_or(0, |page| page[word % PAGE_WORDS])
    }

    fn live(&self) -> &[u32] {
        self.live.get_or_init(|| {
            let pages = self.pages.iter().map(|page| page.as_deref().unwrap_or(&BLANK).map(|word| !word));
            pages.collect::<Vec<_>>().into_flattened()
        })
    }
}

fn ones(page: &Page) -> usize {
    simd::dispatch(
        #[inline(always)]
        || page.iter().map(|word| word.count_ones()).sum::<u32>() as usize,
    )
}

/// The bits of a word that stand for `rows`.
fn mask(word: usize, rows: &Range<u32>) -> u32 {
    let below = |row: u32| ((1_u64 << (row as usize).saturating_sub(32 * word).min(32)) - 1) as u32;
    below(rows.end) & !below(rows.start)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::testing::row_choices;

    #[test]
    fn marks_behave_as_a_set_of_rows() {
        let mut random = Rng::with_seed(4);
        for (len, percent) in [(1, 100), (33, 50), (8192, 1), (8193, 100), (20_000, 2), (20_000, 60)] {
            let [some, others]: [Vec<u32>; 2] =
                [0; 2].map(|_| (0..len).filter(|_| random.u32(0..100) < percent).collect());
            let [marks, other_marks] = [&some, &others].map(|rows| DeleteMarks::of(len as usize, rows));
            let has = |rows: &[u32], row: u32| rows.binary_search(&row).is_ok();
            let check = |marks: DeleteMarks, is_marked: &dyn Fn(u32) -> bool| {
                let expected: Vec<u32> = (0..len).filter(|&row| is_marked(row)).collect();
                assert_eq!((marks.count(), marks.rows()), (expected.len(), expected));
            };
            check(marks.union(&other_marks), &|row| has(&some, row) || has(&others, row));
            check(marks.without(&other_marks), &|row| has(&some, row) && !has(&others, row));
            let stored = marks.to_stored(len as usize);
            check(DeleteMarks::from_stored(len as usize, &stored), &|row| has(&some, row));
            assert_eq!(marks.overlaps(&other_marks), some.iter().any(|&row| has(&others, row)));
            for rows in row_choices(&mut random, len) {
                let live: Vec<u32> = rows.iter().filter(|&row| !has(&some, row)).collect();
                assert_eq!(marks.keep_live(&rows), live);
                assert_eq!(rows.pick(&marks.live_places(&rows.iter().collect::<Vec<_>>())), live);
                if let Rows::Range(range) = rows {
                    assert_eq!(marks.count_in(&range), range.len() - live.len());
                    check(DeleteMarks::of_range(len as usize, range.clone()), &|row| range.contains(&row));
                }
            }
        }
    }
}
