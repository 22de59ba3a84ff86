//! Draws the rows from which the optimizer judges a table.
//!
//! Hash order has already shuffled the rows, so a few segments speak for all, and the rest are
//! never opened. Segments are picked in proportion to their rows, which keeps a skewed index fair.
//!
//! Invariant: the rows depend only on the segments, so every column gives the same ones.

use rowhash_amp::{LiveSegment, Shard};
use rowhash_core::{Layout, Result, Rows, Vector, VectorBuilder};

pub const ROWS: usize = 2048;
/// A prime, so that the picks do not fall on the same run of every AMP.
const SEGMENTS: usize = 11;

pub fn draw(shards: &[Shard], column: usize, layout: Layout, wanted: usize) -> Result<Vector> {
    let segments: Vec<&LiveSegment> = shards.iter().flat_map(|shard| shard.iter()).collect();
    let total: usize = segments.iter().map(|segment| segment.len()).sum();
    let rows = total.min(wanted.max(1));
    // Evenly spaced points among all the rows each bring an equal share from their segment.
    let are_large = segments.len() > SEGMENTS && total / segments.len() >= ROWS;
    let points = if are_large { SEGMENTS } else { rows };
    let points_before = |row: usize| (row * points + total / 2) / total;

    let (mut sample, mut start) = (VectorBuilder::with_capacity(layout, rows), 0);
    for live @ LiveSegment { segment, deleted } in segments {
        let (len, end) = (live.len(), start + live.len());
        let count = ((points_before(end) - points_before(start)) * rows / points).min(len);
        if count > 0 {
            // Enough picks that about `count` of them are live.
            let (len, count) = (segment.len(), count * segment.len() / len);
            let picks = (0..count).map(|pick| ((2 * pick + 1) * len / (2 * count)) as u32);
            let picks = picks.filter(|&row| !deleted.as_ref().is_some_and(|deleted| deleted.contains(row)));
            sample.append(&segment.column(column).read(&Rows::List(picks.collect()))?);
        }
        start = end;
    }
    Ok(sample.finish())
}
