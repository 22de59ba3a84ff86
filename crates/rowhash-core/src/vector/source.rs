//! Columns that can be read in part: stored ones and spooled ones alike.

use std::ops::Range;
use std::sync::Arc;

use super::{Blocks, Bounds, Values, Vector};
use crate::{Result, simd};

/// Positions in a column. A list may repeat positions and come in any order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rows {
    Range(Range<u32>),
    List(Vec<u32>),
}

impl Rows {
    pub fn all(len: usize) -> Self {
        Self::Range(0..len as u32)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let (range, list) = match self {
            Self::Range(range) => (range.clone(), &[][..]),
            Self::List(list) => (0..0, &list[..]),
        };
        range.chain(list.iter().copied())
    }

    /// The rows at the given places among these.
    pub fn pick(&self, places: &[u32]) -> Vec<u32> {
        match self {
            &Self::Range(Range { start, .. }) => simd::map(places, move |place| start + place),
            Self::List(list) => simd::gather(list, places),
        }
    }

    /// The values at these rows.
    pub fn take<T: Copy>(&self, values: &[T]) -> Vec<T> {
        match self {
            Self::Range(range) => values[range.start as usize..range.end as usize].to_vec(),
            Self::List(list) => simd::gather(values, list),
        }
    }
}

/// A set of integers from a modest range, as a bitmap.
#[derive(Debug)]
pub struct IntSet {
    bounds: Bounds,
    /// Bit `n` stands for `bounds.min + n`.
    words: Vec<u32>,
}

impl IntSet {
    /// An empty set with room for the values within `bounds`, whose span must be under 2^31.
    pub fn new(bounds: Bounds) -> Self {
        assert!(bounds.span() < 1 << 31);
        Self { bounds, words: vec![0; bounds.span() as usize / 32 + 1] }
    }

    #[inline]
    pub fn insert(&mut self, value: i64) {
        let bit = (value - self.bounds.min) as usize;
        self.words[bit / 32] |= 1 << (bit % 32);
    }

    #[inline(always)]
    pub fn contains(&self, value: i64) -> bool {
        let bit = value.wrapping_sub(self.bounds.min) as u64;
        bit <= self.bounds.span() && self.words[bit as usize / 32] >> (bit % 32) & 1 == 1
    }

    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }
}

/// A test on a column in the `Exact` layout that storage can make without decoding. NULL fails it.
#[derive(Clone, Debug)]
pub enum IntTest {
    /// Nothing passes if `min > max`.
    Between(Bounds),
    In(Arc<IntSet>),
}

impl IntTest {
    /// Which of `rows` pass, given their values.
    pub fn select(&self, vector: &Vector, rows: &Rows) -> Vec<u32> {
        let mut keep = match (&vector.values, self) {
            (Values::Int(values, _), &Self::Between(b)) => {
                simd::map(values, move |v| (b.min <= v) & (v <= b.max))
            }
            (Values::Int(values, _), Self::In(set)) => simd::map(values, |value| set.contains(value)),
            _ => simd::map(&vector.widened(), |value| {
                i64::try_from(value).is_ok_and(|value| self.passes(value))
            }),
        };
        if let Some(nulls) = &vector.nulls {
            keep = simd::zip(&keep, nulls, |keep, null| keep & !null);
        }
        simd::select(rows, &keep)
    }

    /// False only if no value within `bounds` passes.
    pub fn may_pass(&self, bounds: Bounds) -> bool {
        /// A longer stretch of a set costs more to search than a block does to read.
        const WORDS_MAX: usize = 1024;
        let wanted = self.bounds();
        let (min, max) = (wanted.min.max(bounds.min), wanted.max.min(bounds.max));
        match self {
            Self::In(set) if min <= max => {
                let [first, last] = [min, max].map(|value| (value - wanted.min) as usize);
                let has_any = |at: usize| {
                    let from = if at == first / 32 { u32::MAX << (first % 32) } else { u32::MAX };
                    let to = if at == last / 32 { u32::MAX >> (31 - last % 32) } else { u32::MAX };
                    set.words[at] & from & to != 0
                };
                (last - first) / 32 > WORDS_MAX || (first / 32..=last / 32).any(has_any)
            }
            _ => min <= max,
        }
    }

    /// No value outside these passes.
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Between(bounds) => *bounds,
            Self::In(set) => set.bounds,
        }
    }

    fn passes(&self, value: i64) -> bool {
        match self {
            Self::Between(bounds) => (bounds.min..=bounds.max).contains(&value),
            Self::In(set) => set.contains(value),
        }
    }
}

pub trait Source: Sync {
    /// Decodes the given rows and no others.
    fn read(&self, rows: &Rows) -> Result<Vector>;

    /// Which of `rows` are NULL, if any may be.
    fn nulls(&self, rows: &Rows) -> Result<Option<Vec<bool>>> {
        Ok(self.read(rows)?.nulls)
    }

    /// Those of `rows` that pass `test`, in the same order.
    fn select(&self, test: &IntTest, rows: &Rows) -> Result<Vec<u32>> {
        Ok(test.select(&self.read(rows)?, rows))
    }

    /// Bounds on the integers of a column that has no NULL, if they are known without reading it.
    fn bounds_of_all(&self) -> Result<Option<Bounds>> {
        Ok(None)
    }

    /// Starts fetching a row that will soon be read, so that several columns' cache misses overlap.
    fn prefetch(&self, _row: u32) {}

    /// For dictionary-coded text without NULLs: the dictionary, whose codes `select` then tests.
    fn dictionary(&self) -> Result<Option<&Arc<super::Pool>>> {
        Ok(None)
    }

    /// Bounds on the values or codes that `select` tests, if any are known.
    fn blocks(&self) -> Result<Option<&Blocks>> {
        Ok(None)
    }
}

impl Source for Vector {
    fn read(&self, rows: &Rows) -> Result<Vector> {
        Ok(self.take(rows))
    }

    fn nulls(&self, rows: &Rows) -> Result<Option<Vec<bool>>> {
        Ok(self.nulls.as_ref().map(|nulls| rows.take(nulls)))
    }
}
