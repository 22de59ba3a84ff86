//! Candidate pairs of rows, and the conditions that they must meet.

use std::rc::Rc;

use rowhash_amp::Match;
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, ColumnId, Result, Rows, Vector, simd};
use rowhash_expr::Evaluator;
use rowhash_plan::steps::Join;

use crate::key_filter::KeySet;
use crate::morsel::Store;
use crate::run::Context;
use crate::stage::all_of;

/// A range is written this many pairs at a time whatever its length, so short ones need no branch.
const LANES: usize = 8;

pub struct Pairs {
    pub lefts: Vec<u32>,
    pub rights: Vec<u32>,
}

impl Pairs {
    fn keep(&mut self, places: &[u32]) {
        if places.len() < self.lefts.len() {
            *self =
                Self { lefts: simd::gather(&self.lefts, places), rights: simd::gather(&self.rights, places) };
        }
    }
}

pub struct PairBuffer(Box<[[u32; BATCH_ROWS + LANES]; 2]>);

impl Default for PairBuffer {
    fn default() -> Self {
        Self(Box::new([[0; BATCH_ROWS + LANES]; 2]))
    }
}

impl PairBuffer {
    /// Takes a batch of pairs off the front of `ranges`, at most `share` from each. Also returns how
    /// many ranges have given their share.
    pub fn fill(&mut self, ranges: &mut [Match], share: u32) -> (Pairs, usize) {
        let [lefts, rights] = &mut *self.0;
        let (len, done) = simd::dispatch(
            #[inline(always)]
            || {
                let mut len = 0;
                for (done, range) in ranges.iter_mut().enumerate() {
                    let wanted = (range.end - range.start).min(share) as usize;
                    let count = wanted.min(BATCH_ROWS - len);
                    let mut at = 0;
                    loop {
                        let first = range.start + at as u32;
                        lefts[len + at..][..LANES].fill(range.probe);
                        rights[len + at..][..LANES]
                            .copy_from_slice(&[0, 1, 2, 3, 4, 5, 6, 7].map(|lane| first + lane));
                        at += LANES;
                        if at >= count {
                            break;
                        }
                    }
                    range.start += count as u32;
                    len += count;
                    if count < wanted {
                        // A limited share is made up in the next round, not by starting it again.
                        return (len, done + usize::from(share < u32::MAX && count > 0));
                    }
                }
                (len, ranges.len())
            },
        );
        (Pairs { lefts: lefts[..len].to_vec(), rights: rights[..len].to_vec() }, done)
    }
}

pub struct PairTests {
    /// A table on the right is not scanned, so its own filters are applied to the rows reached.
    right_keys: Vec<(ColumnId, KeySet, RowHasher)>,
    right_conditions: Option<Evaluator>,
    keys_equal: Option<Evaluator>,
    residual: Option<Evaluator>,
    mark: Option<Evaluator>,
}

impl PairTests {
    pub fn new(join: &Join, context: &Context) -> Self {
        let right_keys = context.key_filters(&join.right).map(|filter| {
            let (keys, hasher) = context.key_test(filter);
            (filter.column, keys, hasher)
        });
        Self {
            right_keys: right_keys.collect(),
            right_conditions: all_of(join.right.conditions.iter().cloned()),
            keys_equal: all_of(
                join.keys
                    .iter()
                    .map(|key| context.program.columns.equality(key.left, key.right, key.nulls_equal)),
            ),
            residual: all_of(join.residual.iter().cloned()),
            mark: all_of(join.kind.test().cloned()),
        }
    }

    /// Whether equal keys are all it takes to match.
    pub fn are_none(&self) -> bool {
        self.right_conditions.is_none() && self.residual.is_none() && self.mark.is_none()
    }

    /// The pairs that match, and their columns.
    pub fn apply<'a>(
        &mut self,
        left: &Batch<'a>,
        right: Store<'a>,
        mut pairs: Pairs,
        keys_are_equal: bool,
    ) -> Result<(Pairs, Batch<'a>)> {
        if let Some(deleted) = right.deleted() {
            pairs.keep(&deleted.live_places(&pairs.rights));
        }
        if let Some(conditions) = self.right_conditions.as_mut().filter(|_| !pairs.rights.is_empty()) {
            pairs.keep(&conditions.select(&mut right.batch(Rows::List(pairs.rights.clone())))?);
        }
        for (column, keys, hasher) in &mut self.right_keys {
            let values = right.column(*column).read(&Rows::List(pairs.rights.clone()))?;
            pairs.keep(&keys.select(&values, &Rows::all(values.len()), hasher)?);
        }
        let is_each_once = pairs.lefts.len() == left.len()
            && (0..).zip(&pairs.lefts).fold(true, |all, (at, &row)| all & (at == row));
        let mut joined = if is_each_once { left.clone() } else { left.take(pairs.lefts.clone()) };
        right.add_to(&mut joined, Rows::List(pairs.rights.clone()));
        for test in self.keys_equal.iter_mut().filter(|_| !keys_are_equal).chain(&mut self.residual) {
            if !joined.is_empty() {
                let kept = test.select(&mut joined)?;
                pairs.keep(&kept);
                joined = joined.filter(kept);
            }
        }
        Ok((pairs, joined))
    }

    /// The value of a mark's test for each pair, if there is one.
    pub fn mark(&mut self, joined: &mut Batch) -> Result<Option<Rc<Vector>>> {
        self.mark.as_mut().filter(|_| !joined.is_empty()).map(|test| test.evaluate(joined)).transpose()
    }
}
