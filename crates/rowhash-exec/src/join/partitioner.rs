//! Partitions the two sides of a join alike, where the plan has left them apart.
//!
//! Invariant: a pair that can match, or leave a mark unknown, is in partitions whose ranges of hashes overlap.

use rowhash_core::hash::RowHasher;
use rowhash_core::{Batch, ColumnId, HashRange, Result, simd};
use rowhash_plan::steps::Join;

use super::right_side::{null_keys, row_cost};
use crate::cores;
use crate::morsel::{Store, batches};
use crate::run::{Context, Held};
use crate::spool::{self, Partitions, Spool};

/// Tables of this many rows stay in cache. That is worth a few partitions more than memory asks for.
const CACHED_ROWS: usize = 1 << 16;
const CACHED_PARTITIONS_MAX: usize = 128;
/// Each partition has at least this much of a writer's buffer, unless that would leave fewer than these.
const BLOCK_BYTES_MIN: usize = 2 << 10;
const PARTITIONS_ALLOWED: usize = 16;

pub struct Partitioner<'a> {
    join: &'a Join,
    key: Vec<ColumnId>,
    hasher: RowHasher,
    /// Of the partitions that have a range each. One more, with every hash, is for the NULL keys of a mark's test.
    ranges: usize,
}

impl<'a> Partitioner<'a> {
    /// `side` is 0 for the left.
    pub fn new(join: &'a Join, side: usize, count: usize, context: &Context) -> Self {
        let key = Vec::from_iter(join.keys.iter().map(|key| [key.left, key.right][side]));
        Self {
            join,
            hasher: RowHasher::new(key.iter().map(|&id| context.data_type(id))),
            key,
            ranges: count - 1,
        }
    }

    pub fn hashes(number: usize, count: usize) -> HashRange {
        if number + 1 < count { HashRange::slice(number, count - 1) } else { HashRange::ALL }
    }

    /// Each row's partition.
    pub fn numbers(&mut self, batch: &mut Batch) -> Result<Vec<u32>> {
        let (key, ranges) = (batch.columns(&self.key)?, self.ranges);
        let numbers =
            simd::map(&self.hasher.hash(&key), move |hash| HashRange::slice_of(hash, ranges) as u32);
        Ok(match null_keys(self.join, &key).filter(|_| self.join.null_aware) {
            Some(nulls) => {
                simd::zip(&numbers, &nulls, move |number, null| if null { ranges as u32 } else { number })
            }
            None => numbers,
        })
    }
}

/// Cuts a right side into partitions whose tables should take less than `bytes_max`.
pub fn partition(spool: &Spool, join: &Join, bytes_max: usize, context: &Context) -> Result<Held> {
    let chunks = spool.chunks();
    let cost: usize = chunks.iter().map(|piece| piece.rows.len() * row_cost(piece)).sum();
    let wanted = (2 * cost).div_ceil(bytes_max).max((spool.len() / CACHED_ROWS).min(CACHED_PARTITIONS_MAX));
    let allowed = (context.meters.memory.working_bytes() / BLOCK_BYTES_MIN).max(PARTITIONS_ALLOWED);
    let count = wanted.clamp(1, allowed) + 1;
    let write = |pieces: Vec<_>| {
        let ids = join.right_columns.iter().copied().chain(join.keys.iter().map(|key| key.right));
        let (mut rows, mut partitioner) =
            (Partitions::new(ids, count, context), Partitioner::new(join, 1, count, context));
        spool::read(&pieces, context, |chunk, range| {
            for mut batch in batches(range).map(|range| Store::Chunk(chunk).batch(range)) {
                context.interrupt.check()?;
                let numbers = partitioner.numbers(&mut batch)?;
                rows.add(&mut batch, &numbers, context)?;
            }
            Ok(true)
        })?;
        Ok(rows)
    };
    let shares = spool::groups(&chunks, spool.len().div_ceil(cores::count()), |_| 1);
    let writers = cores::map::<_, _, Result<_>>(shares, write)?;
    Partitions::finish(writers, |number| Partitioner::hashes(number, count), context)
}
