//! Compaction under a PRIMARY AMP INDEX, where each segment is a *stretch* of rows that came together.
//!
//! Invariant: only segments that came one after another are merged, so the bounds of a stretch's columns stay as
//! narrow as the rows' order made them.

use rowhash_core::{Result, TableDef};

use super::{BUSY_ROWS_PER_DELETED, BUSY_RUNS_MIN, IDLE_ROWS_PER_STRAY, Piece, SEGMENT_WEIGHT, weight};
use crate::LiveSegment;

/// The most rows in a stretch, on an AMP that has `total`. A scan for a range of values reads about a stretch too
/// many, and a look-up probes every stretch, so both grow as the square root.
pub fn stretch_rows(total: usize) -> usize {
    (32 * total.isqrt()).clamp(1 << 13, 1 << 18)
}

/// The rows of each stretch, if a write buffer with these uniqueness values is too large to be one.
pub fn stretches(uniqueness: &[i64]) -> Option<Vec<Vec<u32>>> {
    let (rows, mut order) = (uniqueness.len(), Vec::from_iter(0..uniqueness.len() as u32));
    let count = Some(rows.div_ceil(stretch_rows(rows))).filter(|&count| count > 1)?;
    order.sort_unstable_by_key(|&row| uniqueness[row as usize]);
    let mut stretches = Vec::from_iter(order.chunks(rows.div_ceil(count)).map(Vec::from));
    stretches.iter_mut().for_each(|rows| rows.sort_unstable());
    Some(stretches)
}

pub fn choose(table: &TableDef, shard: &[LiveSegment], is_idle: bool) -> Result<Option<Piece>> {
    let rows_max = stretch_rows(shard.iter().map(LiveSegment::len).sum());
    let candidates = || shard.iter().filter(|live| is_idle || !live.segment.is_in_memory());
    let in_order = candidates().map(|live| Ok((live.segment.arrival(table)?, live)));
    let mut in_order = in_order.collect::<Result<Vec<_>>>()?;
    in_order.sort_by_key(|&(came, _)| came);

    for first in 0..in_order.len() {
        let (mut rows, mut load) = (0, 0);
        let neighbours = in_order[first..].iter().map(|&(_, live)| live).take_while(|live| {
            (rows, load) = (rows + live.len(), load + weight(&live.segment, live.len()));
            rows <= rows_max && load <= SEGMENT_WEIGHT
        });
        let piece = Piece::whole(neighbours);
        let sizes = || piece.0.iter().map(|(live, _)| live.len());
        let (largest, all) = (sizes().max().unwrap_or(0), sizes().sum::<usize>());
        let is_due = match is_idle {
            true => (all - largest) * IDLE_ROWS_PER_STRAY >= largest,
            false => piece.0.len() > BUSY_RUNS_MIN && 2 * (all - largest) >= largest,
        };
        if is_due && piece.0.len() > 1 {
            return Ok(Some(piece));
        }
    }
    let rows_per_deleted = if is_idle { IDLE_ROWS_PER_STRAY } else { BUSY_ROWS_PER_DELETED };
    let is_worn =
        |live: &&LiveSegment| (live.segment.len() - live.len()) * rows_per_deleted >= live.segment.len();
    Ok(candidates().find(is_worn).map(|live| Piece::whole([live].into_iter())))
}
