//! An AMP's side of a large write: it checks and encodes each sorted group as that comes, and inserts them all
//! at the end.
//!
//! Invariant: groups are checked against the rows from before the write, and each only once.

use rowhash_amp::Change;
use rowhash_core::{Result, Rows, clustering};
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::courier::{Effect, Errand, Site};
use super::pages::Spans;
use super::unique::{Duplicates, Uniqueness};
use crate::statistics::Statistics;

/// What a segment aims for; it may have half as many again.
pub const SEGMENT_ROWS: usize = 1 << 18;

pub fn segments_for(rows: usize) -> usize {
    ((rows + SEGMENT_ROWS / 2) / SEGMENT_ROWS).max(1)
}

/// Makes segments of rows in row-hash order, band by band, and shelves them.
#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub rows: Chunk,
    pub duplicates: Duplicates,
}

impl Errand for Stage {
    /// Of the rows that it has kept.
    type Reply = Statistics;
    const EFFECT: Effect = Effect::Shelves;

    fn run(self, site: &Site) -> Result<Statistics> {
        let (mut chunk, mut statistics) = (self.rows, Statistics::empty(site.table));
        if let Some(kept) = Uniqueness::sift(site, &chunk, self.duplicates)? {
            chunk = chunk.into_rows(&Rows::List(kept));
        }
        if chunk.len() == 0 {
            return Ok(statistics);
        }
        statistics.add(site.table, chunk.columns[..site.table.columns.len()].iter().enumerate());
        match site.table.band_keys(&chunk.columns).and_then(|keys| clustering::bands(&keys)) {
            Some(bands) => {
                bands.into_iter().try_for_each(|rows| shelve(site, &chunk.take(&Rows::List(rows))))?
            }
            None => shelve(site, &chunk)?,
        }
        Ok(statistics)
    }
}

/// A segment ends only where a hash does.
fn shelve(site: &Site, chunk: &Chunk) -> Result<()> {
    let (rows, count, mut start) = (chunk.len(), segments_for(chunk.len()), 0);
    for share in 1..=count {
        let last_hash = chunk.hashes[rows * share / count - 1];
        let end = chunk.hashes.partition_point(|&hash| hash <= last_hash);
        if start < end {
            let slice = (end - start < rows).then(|| chunk.slice(start..end));
            let Chunk { hashes, columns } = slice.as_ref().unwrap_or(chunk);
            let segment = site.write_segment(hashes, columns)?;
            site.with_shelf(|shelf| shelf.segments.push(segment.into()));
        }
        start = end;
    }
    Ok(())
}

/// Inserts the shelved segments, which stay on the shelf to be read.
#[derive(Serialize, Deserialize)]
pub struct Adopt;

impl Errand for Adopt {
    type Reply = Spans;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<Spans> {
        let segments: Vec<_> = site.with_shelf(|shelf| {
            match site.table.is_in_stretches() {
                true => shelf.segments.sort_by_key(|live| live.segment.id()),
                false => shelf.segments.sort_by_key(|live| live.segment.hash_range().first),
            }
            shelf.segments.iter().map(|live| live.segment.clone()).collect()
        });
        let spans = segments.iter().map(|segment| 0..segment.len() as u32).collect();
        site.change(Change::Insert(segments)).map(|()| spans)
    }
}
