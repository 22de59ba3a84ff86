//! Which band keys an anchor takes from other segments, so that merging keeps a clustered table's bands apart.
//!
//! A large key's own segments take only that key. A band that is shared takes the keys within its bounds and in the
//! gaps beside it, so small neighbours grow together, and the merged rows are cut into bands afresh.
//!
//! Invariant: no cut leaves two bands side by side that are not full, so merging comes to an end.

use std::ops::Range;

use rowhash_core::clustering::OWN_BAND_ROWS;
use rowhash_core::{Bounds, Result, Rows, TableDef, simd};

use crate::{DeleteMarks, LiveSegment, Segment};

/// Whether it is large enough to be left apart from the bands beside it.
fn is_full(segment: &Segment) -> bool {
    !segment.is_in_memory() && segment.len() >= OWN_BAND_ROWS || super::is_full(segment)
}

/// A segment gives up rows only to one that comes before it in this order: full ones first, and of those the one
/// with the fewest keys for each row.
pub fn looseness(segment: &Segment) -> u128 {
    match is_full(segment) {
        true => (u128::from(segment.band().span()) << u32::BITS) / segment.len() as u128,
        false => u128::MAX,
    }
}

/// The keys whose stray rows make an anchor due, and those that it then takes.
pub fn windows(anchor: &LiveSegment, shard: &[LiveSegment]) -> (Bounds, Bounds) {
    let (own, is_settled) = (anchor.segment.band(), is_full(&anchor.segment));
    if own == Bounds::ALL || is_settled && own.span() == 0 {
        return (own, own);
    }
    let full = || shard.iter().filter(|live| is_full(&live.segment)).map(|live| live.segment.band());
    let reach = Bounds {
        min: full().filter(|band| band.max < own.min).map(|band| band.max + 1).max().unwrap_or(i64::MIN),
        max: full().filter(|band| band.min > own.max).map(|band| band.min - 1).min().unwrap_or(i64::MAX),
    };
    (if is_settled { own } else { reach }, reach)
}

/// `live`, as if those of `rows` whose keys are outside `band` were deleted.
pub fn only(table: &TableDef, live: &LiveSegment, rows: Range<u32>, band: Bounds) -> Result<LiveSegment> {
    let (segment, rows, mut masked) = (&live.segment, Rows::Range(rows), live.clone());
    if let Some(clustering) = table.clustering.as_ref().filter(|_| band.union(segment.band()) != band) {
        let sources =
            clustering.sources(table).into_iter().map(|position| segment.column(position).read(&rows));
        let keys = clustering.keys(table, &sources.collect::<Result<Vec<_>>>()?);
        let outside = simd::select(&rows, &simd::map(&keys, |key| (key < band.min) | (key > band.max)));
        masked.mark(&DeleteMarks::of(segment.len(), &outside).into());
    }
    Ok(masked)
}
