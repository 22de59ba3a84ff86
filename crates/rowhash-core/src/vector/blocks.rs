//! The least and greatest value in each block of a column's rows, by which a scan leaves blocks unread.
//!
//! Invariant: every value that is not NULL lies within its block's bounds.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Bounds, IntTest};
use crate::simd;

const BLOCK_ROWS: usize = 1024;
/// So many blocks, spread over a column, decide whether the others are worth measuring.
const TRIAL_BLOCKS: usize = 8;
const NO_VALUE: Bounds = Bounds { min: i64::MAX, max: i64::MIN };

#[derive(Serialize, Deserialize)]
pub struct Blocks {
    rows_each: u32,
    bounds: Vec<Bounds>,
}

impl Blocks {
    /// One block, of any number of rows.
    pub fn whole(bounds: Bounds) -> Self {
        Self { rows_each: u32::MAX, bounds: vec![bounds] }
    }

    /// `None` if the values are scattered, so that a block spans about as much as `whole` does.
    pub fn of<T: Copy + Into<i64>>(values: &[T], nulls: Option<&[bool]>, whole: Bounds) -> Option<Self> {
        let measure = |block: usize| {
            let rows = block * BLOCK_ROWS..values.len().min((block + 1) * BLOCK_ROWS);
            let point = |value: T| Bounds { min: value.into(), max: value.into() };
            let Some(nulls) = nulls else {
                return simd::dispatch(
                    #[inline(always)]
                    || values[rows.clone()].iter().map(|&value| point(value)).fold(NO_VALUE, Bounds::union),
                );
            };
            rows.filter(|&row| !nulls[row]).map(|row| point(values[row])).fold(NO_VALUE, Bounds::union)
        };
        let is_narrow = |bounds: Bounds| bounds == NO_VALUE || bounds.span() <= whole.span() / 2;
        let count = values.len().div_ceil(BLOCK_ROWS);
        let mut trials = (0..count).step_by(count.div_ceil(TRIAL_BLOCKS).max(1));
        (count > 1 && whole.span() > 0 && trials.any(|block| is_narrow(measure(block))))
            .then(|| Self { rows_each: BLOCK_ROWS as u32, bounds: (0..count).map(measure).collect() })
    }

    /// Whether these are the blocks of a column of so many rows.
    pub fn fit(&self, rows: u32) -> bool {
        self.rows_each > 0 && self.bounds.len() == rows.div_ceil(self.rows_each) as usize
    }

    /// The parts of `ranges` in which a row may pass `test`. Both ascend, and none is empty.
    pub fn keep(&self, test: &IntTest, ranges: &[Range<u32>]) -> Vec<Range<u32>> {
        let mut kept: Vec<Range<u32>> = Vec::new();
        for range in ranges {
            let blocks = range.start / self.rows_each..range.end.div_ceil(self.rows_each);
            for block in blocks.filter(|&block| test.may_pass(self.bounds[block as usize])) {
                let start = range.start.max(block * self.rows_each);
                let end = range.end.min((block + 1).saturating_mul(self.rows_each));
                match kept.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => kept.push(start..end),
                }
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::IntSet;
    use crate::{Rows, Vector};

    const ROWS: u32 = 20_000;

    #[test]
    fn scattered_and_constant_values_get_no_blocks() {
        let mut random = fastrand::Rng::with_seed(1);
        for span in [1, 2, 50, 1 << 40] {
            let values = Vec::from_iter((0..ROWS).map(|_| random.i64(0..span)));
            assert!(Blocks::of(&values, None, Bounds::of(&values)).is_none());
        }
    }

    #[test]
    fn every_row_that_passes_is_kept_and_few_others_are() {
        let mut random = fastrand::Rng::with_seed(2);
        let values = Vec::from_iter((0..ROWS).map(|row| i64::from(row) - 9000 + random.i64(0..20)));
        let nulls = Vec::from_iter((0..ROWS).map(|row| random.u8(..9) == 0 || (3000..6000).contains(&row)));
        let blocks = Blocks::of(&values, Some(&nulls), Bounds::of(&values)).unwrap();
        let vector = Vector::ints(values).with_nulls(Some(nulls));
        assert!(blocks.fit(ROWS) && !blocks.fit(2 * ROWS));
        for _ in 0..200 {
            let (min, rows) =
                (random.i64(-10_000..12_000), random.u32(..ROWS / 2)..random.u32(ROWS / 2..=ROWS));
            let mut ends = IntSet::new(Bounds { min, max: min + 9000 });
            [min, min + 9000].into_iter().for_each(|value| ends.insert(value));
            for test in [IntTest::Between(Bounds { min, max: min + 100 }), IntTest::In(ends.into())] {
                let (kept, all) =
                    (blocks.keep(&test, std::slice::from_ref(&rows)), Rows::Range(rows.clone()));
                let passed = test.select(&vector.take(&all), &all);
                assert!(passed.iter().all(|row| kept.iter().any(|range| range.contains(row))));
                assert!(kept.iter().all(|range| rows.start <= range.start && range.end <= rows.end));
                assert!(kept.iter().map(Range::len).sum::<usize>() <= 4 * BLOCK_ROWS);
            }
        }
    }
}
