//! Keeps a join in a streamed step from making more rows than a client has room for.
//!
//! A batch with many candidates is joined a few rows at a time, and once the outlet is full the rest of
//! the left rows wait there unjoined.
//!
//! Invariant: the rows come out in the same order wherever the outlet fills.

use std::ops::Range;
use std::rc::Rc;

use rowhash_core::{Batch, ColumnId, Result};
use rowhash_plan::logical::JoinKind;

use super::Joiner;
use super::finder::{Candidates, Found};
use crate::morsel::MORSEL_ROWS;
use crate::spool::Chunk;
use crate::stage::{Next, PutOff};

/// More candidates than this are tried together only if they are one left row's.
const PAIRS_MAX: usize = MORSEL_ROWS;

impl<'a> Joiner<'a> {
    /// A full join can too, but must see its morsel whole.
    pub(super) fn can_multiply(&self) -> bool {
        matches!(self.join.kind, JoinKind::Inner | JoinKind::Left)
    }

    pub(super) fn put_off(&self, mut left: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let mut ids: Vec<ColumnId> = [&self.join.left_columns[..], &self.left_keys].concat();
        ids.sort_unstable();
        ids.dedup();
        let (vectors, len) = (left.columns(&ids)?, left.len());
        drop(left);
        let columns = ids.into_iter().zip(vectors.into_iter().map(Rc::unwrap_or_clone)).collect();
        let rows = Chunk { len, columns, ..Chunk::default() };
        let rest = PutOff { place: next.place, stages_after: next.stages.len(), rows };
        next.outlet().expect("only a streamed join puts rows off").put_off(rest)
    }
}

/// Cuts a batch of `rows` into several, if its candidates are too many.
pub fn shares(found: &[Found], rows: usize) -> Option<Vec<Range<u32>>> {
    let ranges = found.iter().flat_map(|found| match &found.candidates {
        Candidates::Ranges(ranges) => &ranges[..],
        Candidates::Pairs(_) => &[],
    });
    let ranges = ranges.map(|range| (range.probe as usize, (range.end - range.start) as usize));
    if rows == 1 || ranges.clone().map(|(_, count)| count).sum::<usize>() <= PAIRS_MAX {
        return None;
    }
    let mut counts = vec![0; rows];
    ranges.for_each(|(row, count)| counts[row] += count);
    let (mut shares, mut pairs) = (Vec::<Range<u32>>::new(), 0);
    for (row, count) in (0..).zip(counts) {
        pairs += count;
        match shares.last_mut() {
            Some(share) if pairs <= PAIRS_MAX => share.end += 1,
            _ => {
                shares.push(row..row + 1);
                pairs = count;
            }
        }
    }
    Some(shares)
}
