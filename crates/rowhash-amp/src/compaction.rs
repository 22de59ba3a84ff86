//! Which rows to merge next, and what merging them does to a shard.
//!
//! A *piece* makes one segment of the live rows in a hash range, taken from an *anchor* and from every
//! sparser segment that overlaps it. The rows that it takes are marked as deleted in those segments. So a
//! run that spans every hash is absorbed a range at a time, and its file goes with its last row.
//!
//! ```text
//! before   [ anchor  ][         ][         ]      after   [ output  ][         ][         ]
//!          [ a   s p a r s e r   r u n     ]              [xxxxxxxxxx r s e r   r u n     ]
//! ```
//!
//! In a clustered table an anchor takes only the rows of its own [`band`].
//!
//! Invariant: a piece takes at least one row of its anchor, and holds about one segment in memory.

pub mod arrival;
mod band;

use std::ops::Range;
use std::sync::Arc;

use rowhash_core::{Bounds, HashRange, Result, Rows, TableDef, clustering};

use crate::segment::{Directory, Parcel, fits_memory};
use crate::shard::{marked_ids, remove_dead};
use crate::{DeleteMarks, LiveSegment, Segment, Shard};

/// A row weighs its decoded size, but at least this, so that one limit bounds both rows and memory.
const ROW_WEIGHT_MIN: usize = 256;
/// The weight to aim for: 262,144 rows, or 64 MiB of wide ones.
const SEGMENT_WEIGHT: usize = 64 << 20;
/// When idle, a segment is rewritten once one row in this many is deleted or lies in a sparser run.
const IDLE_ROWS_PER_STRAY: usize = 250;
/// Under load it takes this many sparser files with half its rows, or one row in four deleted. A row is
/// then rewritten only a few times as its table grows.
const BUSY_RUNS_MIN: usize = 3;
const BUSY_ROWS_PER_DELETED: usize = 4;
/// A transaction merges its own files in tiers of this many.
const SMALL_RUNS_MAX: usize = 8;

/// A range of each of some segments.
pub struct Piece(Vec<(LiveSegment, Range<u32>)>);

pub struct Merged {
    piece: Piece,
    /// At least one.
    pub outputs: Vec<Arc<Segment>>,
}

impl Piece {
    /// The whole write buffer, if it is worth a file.
    pub fn of_buffer(shard: &[LiveSegment]) -> Option<Self> {
        let buffer = || shard.iter().filter(|live| live.segment.is_in_memory());
        let rows = buffer().map(|live| live.segment.len()).sum();
        let is_small = fits_memory(rows, buffer().map(|live| live.segment.plain_bytes()).sum());
        (!is_small).then(|| Self::whole(buffer()))
    }

    /// The whole write buffer, if it is in so many segments that each join must probe them all.
    pub fn of_scattered_buffer(shard: &[LiveSegment]) -> Option<Self> {
        let buffer = Self::whole(shard.iter().filter(|live| live.segment.is_in_memory()));
        (buffer.0.len() > 2).then_some(buffer)
    }

    /// Files of about one size that each span most hashes, once there are enough to be worth merging.
    pub fn of_small_runs(shard: &[LiveSegment]) -> Option<Self> {
        let is_run = |live: &&LiveSegment| {
            let HashRange { first, last } = live.segment.hash_range();
            !live.segment.is_in_memory() && last - first > u32::MAX / 2
        };
        let tier = |live: &LiveSegment| live.segment.len().ilog(SMALL_RUNS_MAX);
        let newest = shard.iter().rfind(is_run)?;
        // Bands that lie side by side are one run.
        let key = Bounds { max: newest.segment.band().min, ..newest.segment.band() };
        let is_like = |live: &&LiveSegment| tier(live) == tier(newest) && live.segment.band().overlaps(key);
        let runs = Self::whole(shard.iter().filter(is_run).filter(is_like));
        (runs.0.len() >= SMALL_RUNS_MAX && runs.weight() <= 2 * SEGMENT_WEIGHT).then_some(runs)
    }

    fn whole<'a>(segments: impl Iterator<Item = &'a LiveSegment>) -> Self {
        Self(segments.map(|live| (live.clone(), 0..live.segment.len() as u32)).collect())
    }

    /// The piece that is due, if any. The densest anchor goes first, so that a half-absorbed run is
    /// finished rather than rewritten for its own sake.
    pub fn choose(table: &TableDef, shard: &Shard, is_idle: bool) -> Result<Option<Self>> {
        if table.is_in_stretches() {
            return arrival::choose(table, shard, is_idle);
        }
        let mut segments: Vec<&LiveSegment> = shard.iter().collect();
        segments.sort_by(|a, b| density(&b.segment).total_cmp(&density(&a.segment)));
        if table.clustering.is_some() {
            segments.sort_by_key(|live| band::looseness(&live.segment));
        }
        for (index, anchor) in segments.iter().enumerate() {
            let (own_band, band_reach) = band::windows(anchor, shard);
            let others =
                || segments[index + 1..].iter().copied().filter(|it| it.segment.band().overlaps(band_reach));
            let strays = || {
                let near = others().filter(|other| other.segment.band().overlaps(own_band));
                near.filter(|other| is_idle || !other.segment.is_in_memory())
            };
            let is_due = |runs: usize, rows: usize| {
                let (len, deleted) = (anchor.segment.len(), anchor.segment.len() - anchor.len());
                if is_idle {
                    return (rows + deleted) * IDLE_ROWS_PER_STRAY >= len;
                }
                let is_worn =
                    deleted * BUSY_ROWS_PER_DELETED >= len || runs >= BUSY_RUNS_MIN && 2 * rows >= len;
                is_worn && !anchor.segment.is_in_memory()
            };
            // Most segments are ruled out without reading any hashes.
            let reach = reach(anchor, shard);
            let near = || strays().filter(|other| other.segment.hash_range().overlaps(reach));
            if !is_due(near().count(), near().map(LiveSegment::len).sum()) {
                continue;
            }

            let own = live_range(anchor)?;
            let mut counted = Some(if is_full(&anchor.segment) { own } else { reach });
            let mut taken = Some(reach);
            // Only the rows of one hash make a segment so large, and more of them must go elsewhere.
            if weight(&anchor.segment, anchor.len()) >= 2 * SEGMENT_WEIGHT {
                counted = (own.first < own.last).then(|| HashRange { last: own.last - 1, ..own });
                taken = counted;
            }
            let found = Self::within(table, strays(), counted, own_band)?;
            if is_due(found.0.len(), found.0.iter().map(|(live, rows)| live.live_count(rows)).sum()) {
                let mut piece = Self::within(table, others(), taken, band_reach)?;
                piece.0.insert(0, ((*anchor).clone(), 0..anchor.segment.len() as u32));
                return piece.cut(own.first).map(Some);
            }
        }
        Ok(None)
    }

    /// Makes one segment, or one for each band or stretch. `number` names each file.
    pub fn merge(self, directory: &Directory, number: impl Fn() -> u64, table: &TableDef) -> Result<Merged> {
        let sources = self.0.iter().map(|(live, rows)| (&*live.segment, live.live_rows(rows.clone())));
        let all = Parcel::merge(table, &sources.collect::<Vec<_>>(), None)?;
        let write = |Parcel { hashes, uniqueness, columns }: Parcel| -> Result<Arc<Segment>> {
            let output = Segment::new(directory, &number, table, &hashes, uniqueness, &columns)?;
            // With its row IDs loaded, moving deletes to it cannot fail.
            output.row_ids(&Rows::all(0)).map(|_| output)
        };
        let parts =
            match table.is_in_stretches() && self.0.iter().all(|(live, _)| live.segment.is_in_memory()) {
                true => arrival::stretches(&all.uniqueness),
                false => table.band_keys(&all.columns).and_then(|keys| clustering::bands(&keys)),
            };
        let outputs = match parts {
            Some(bands) => {
                bands.into_iter().map(|rows| write(all.take(&Rows::List(rows)))).collect::<Result<_>>()?
            }
            None => vec![write(all)?],
        };
        Ok(Merged { piece: self, outputs })
    }

    /// Those of `segments` that have live rows in `range` and `band`, without their other bands.
    fn within<'a>(
        table: &TableDef,
        segments: impl Iterator<Item = &'a LiveSegment>,
        range: Option<HashRange>,
        band: Bounds,
    ) -> Result<Self> {
        let Some(range) = range else { return Ok(Self(Vec::new())) };
        let mut sources = Vec::new();
        for live in segments.filter(|live| live.segment.hash_range().overlaps(range)) {
            let rows = live.segment.hashes()?.rows_in(range);
            let live = band::only(table, live, rows.clone(), band)?;
            if live.live_count(&rows) > 0 {
                sources.push((live, rows));
            }
        }
        Ok(Self(sources))
    }

    fn weight(&self) -> usize {
        self.0.iter().map(|(live, rows)| weight(&live.segment, live.live_count(rows))).sum()
    }

    fn up_to(&self, last: u32) -> Result<Self> {
        let mut sources = Vec::new();
        for (live, rows) in &self.0 {
            let end = live.segment.hashes()?.rows_in(HashRange { first: 0, last }).end;
            sources.push((live.clone(), rows.start..end.clamp(rows.start, rows.end)));
        }
        Ok(Self(sources))
    }

    /// Its first segment's worth of rows, reaching at least to `least_hash`.
    fn cut(self, least_hash: u32) -> Result<Self> {
        if self.weight() <= SEGMENT_WEIGHT * 3 / 2 {
            return Ok(self);
        }
        let (mut low, mut high) = (least_hash, u32::MAX);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.up_to(middle)?.weight() < SEGMENT_WEIGHT {
                (middle + 1, high)
            } else {
                (low, middle)
            };
        }
        let mut piece = self.up_to(low)?;
        // The others may have a great many rows before the anchor's first.
        if piece.weight() > 2 * SEGMENT_WEIGHT {
            for (live, rows) in &mut piece.0 {
                let start = live.segment.hashes()?.rows_in(HashRange { first: least_hash, last: low }).start;
                rows.start = start.clamp(rows.start, rows.end);
            }
        }
        piece.0.retain(|(live, rows)| live.live_count(rows) > 0);
        // One hash may have any number of rows.
        while piece.0.len() > 2 && piece.weight() > 3 * SEGMENT_WEIGHT {
            piece.0.pop();
        }
        Ok(piece)
    }
}

impl Merged {
    pub fn has_files(&self) -> bool {
        let sources = self.piece.0.iter().map(|(live, _)| &live.segment);
        sources.chain(&self.outputs).any(|segment| !segment.is_in_memory())
    }

    pub fn has_sources_in(&self, shard: &[LiveSegment]) -> bool {
        self.piece.0.iter().all(|(source, _)| shard.iter().any(|live| live.is(&source.segment)))
    }

    /// `shard` with the merged rows moved to the outputs, and the segments with files that this empties.
    pub fn replace_sources(&self, shard: &[LiveSegment]) -> (Shard, Vec<Arc<Segment>>) {
        let (mut segments, mut deleted_since) = (shard.to_vec(), Vec::new());
        for (source, rows) in &self.piece.0 {
            let taken: Arc<DeleteMarks> = source.live_marks(rows.clone()).into();
            // Nothing else moves a source's rows meanwhile, so one that has gone was wholly deleted.
            let dead = match segments.iter_mut().find(|live| live.is(&source.segment)) {
                Some(live) => {
                    let (moved, dead) = live.split(taken);
                    live.mark(&moved);
                    dead
                }
                None => Some(taken),
            };
            if let Some(dead) = dead {
                deleted_since
                    .extend(marked_ids(&source.segment, &dead).expect("the merge read these row IDs"));
            }
        }
        deleted_since.sort();
        for mut output in self.outputs.iter().cloned().map(LiveSegment::from) {
            output.deleted = output.locate(&deleted_since).expect("the output's row IDs are loaded");
            segments.push(output);
        }
        let removed = remove_dead(&mut segments);
        (segments.into(), removed)
    }
}

fn weight(segment: &Segment, rows: usize) -> usize {
    rows * (segment.plain_bytes() / segment.len()).max(ROW_WEIGHT_MIN)
}

/// Whether it is large enough to be left apart from its neighbours.
fn is_full(segment: &Segment) -> bool {
    !segment.is_in_memory() && weight(segment, segment.len()) >= SEGMENT_WEIGHT / 4
}

/// Rows for each hash. A few rows say nothing of their run, so they count as spread over every hash.
fn density(segment: &Segment) -> f64 {
    let range = if is_full(segment) { segment.hash_range() } else { HashRange::ALL };
    segment.len() as f64 / (f64::from(range.last - range.first) + 1.0)
}

/// The anchor's hashes and the gaps between it and its full neighbours, so that no row is left between.
fn reach(anchor: &LiveSegment, shard: &Shard) -> HashRange {
    let own = anchor.segment.hash_range();
    let is_neighbour = |other: &&Segment| is_full(other) && other.band().overlaps(anchor.segment.band());
    let full = || shard.iter().map(|live| &*live.segment).filter(is_neighbour).map(Segment::hash_range);
    HashRange {
        first: full().filter(|range| range.last < own.first).map(|range| range.last + 1).max().unwrap_or(0),
        last: full()
            .filter(|range| range.first > own.last)
            .map(|range| range.first - 1)
            .min()
            .unwrap_or(u32::MAX),
    }
}

/// From the first live row's hash to the last's.
fn live_range(live: &LiveSegment) -> Result<HashRange> {
    if live.deleted.is_none() {
        return Ok(live.segment.hash_range());
    }
    let rows = || (0..live.segment.len() as u32).filter(|&row| live.is_live(row));
    let ends = live.segment.hashes()?.read(&Rows::List(rows().take(1).chain(rows().next_back()).collect()));
    Ok(HashRange { first: ends[0], last: ends[1] })
}
