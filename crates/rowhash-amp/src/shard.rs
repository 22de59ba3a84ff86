//! What can be done to a list of live segments: mark rows, find rows by ID, keep the write buffer short.
//!
//! Invariant: each segment in a list has a live row, and no two live rows have the same row ID.

use std::ops::Range;
use std::sync::Arc;

use rowhash_core::{HashRange, Result, Rows, TableDef, simd};

use crate::segment::{Parcel, RowId};
use crate::{DeleteMarks, LiveSegment, Segment, SegmentId};

/// This many memory segments of about one size are merged, so a row is copied once for each
/// fourfold growth of the buffer.
const TIER_SEGMENTS: usize = 4;

impl LiveSegment {
    pub(crate) fn is(&self, segment: &Arc<Segment>) -> bool {
        Arc::ptr_eq(&self.segment, segment)
    }

    pub fn is_live(&self, row: u32) -> bool {
        !self.deleted.as_ref().is_some_and(|deleted| deleted.contains(row))
    }

    pub fn live_rows(&self, rows: Range<u32>) -> Rows {
        let rows = Rows::Range(rows);
        self.deleted.as_ref().map(|deleted| Rows::List(deleted.keep_live(&rows))).unwrap_or(rows)
    }

    /// Its live rows that have any of `hashes`, which ascend and may repeat.
    pub fn rows_with(&self, hashes: &[u32]) -> Result<Rows> {
        let HashRange { first, last } = self.segment.hash_range();
        let within =
            hashes.partition_point(|&hash| hash < first)..hashes.partition_point(|&hash| hash <= last);
        if within.is_empty() {
            return Ok(Rows::List(Vec::new()));
        }
        let mut hashes = hashes[within].to_vec();
        hashes.dedup();
        let matches = self.segment.hashes()?.matches(&hashes);
        let rows = matches.iter().flat_map(|found| found.start..found.end).filter(|&row| self.is_live(row));
        Ok(Rows::List(rows.collect()))
    }

    /// Its live rows in a range of hashes.
    pub fn rows_in(&self, range: HashRange) -> Result<Rows> {
        let overlaps = self.segment.hash_range().overlaps(range);
        Ok(if overlaps { self.live_rows(self.segment.hashes()?.rows_in(range)) } else { Rows::all(0) })
    }

    /// Its live rows with one hash, or with one row ID.
    #[inline]
    pub fn rows_of(&self, hash: u32, uniqueness: Option<i64>) -> Result<Rows> {
        let range = HashRange { first: hash, last: hash };
        if !self.segment.hash_range().overlaps(range) {
            return Ok(Rows::all(0));
        }
        let rows = self.segment.hashes()?.rows_in(range);
        let rows = match uniqueness {
            Some(uniqueness) => self.segment.row_among(rows, uniqueness)?,
            None => rows,
        };
        Ok(if rows.is_empty() { Rows::all(0) } else { self.live_rows(rows) })
    }

    /// Its live rows from `start` on, as many as take about `bytes`, and the row at which the next piece
    /// starts. A piece has under twice `bytes`, or one row.
    pub fn piece(&self, table: &TableDef, start: u32, bytes: usize) -> Result<(Parcel, Option<u32>)> {
        let len = self.segment.len() as u32;
        let next_live = |from: u32| (from..len).find(|&row| self.is_live(row));
        let start = next_live(start).unwrap_or(len);
        // Pieces are of one size, so that the last is no scrap.
        let left = (len - start) as usize;
        let pieces = (left * (self.segment.plain_bytes() / self.segment.len())).div_ceil(bytes.max(1));
        let mut rows = left.div_ceil(pieces.max(1)) as u32;
        loop {
            let parcel = Parcel::of_rows(table, &self.segment, &self.live_rows(start..start + rows), None)?;
            if rows <= 1 || parcel.bytes() / 2 < bytes {
                return Ok((parcel, next_live(start + rows)));
            }
            rows /= 2;
        }
    }

    pub(crate) fn live_count(&self, rows: &Range<u32>) -> usize {
        rows.len() - self.deleted.as_ref().map_or(0, |deleted| deleted.count_in(rows))
    }

    /// Marks on those of `rows` that are live.
    pub(crate) fn live_marks(&self, rows: Range<u32>) -> DeleteMarks {
        let marks = DeleteMarks::of_range(self.segment.len(), rows);
        self.deleted.as_ref().map(|deleted| marks.without(deleted)).unwrap_or(marks)
    }

    /// Divides `marks` into those on live rows and, if there are any, those on deleted rows.
    pub(crate) fn split(&self, marks: Arc<DeleteMarks>) -> (Arc<DeleteMarks>, Option<Arc<DeleteMarks>>) {
        let Some(deleted) = self.deleted.as_ref().filter(|deleted| marks.overlaps(deleted)) else {
            return (marks, None);
        };
        let live = marks.without(deleted);
        let dead = marks.without(&live);
        (live.into(), Some(dead.into()))
    }

    pub(crate) fn mark(&mut self, marks: &Arc<DeleteMarks>) {
        if marks.count() > 0 {
            self.deleted =
                Some(self.deleted.as_ref().map_or_else(|| marks.clone(), |old| old.union(marks).into()));
        }
    }

    /// Marks on its live rows that have any of `ids`, which ascend.
    pub(crate) fn locate(&self, ids: &[RowId]) -> Result<Option<Arc<DeleteMarks>>> {
        let HashRange { first, last } = self.segment.hash_range();
        let ids = &ids[ids.partition_point(|id| id.hash < first)..ids.partition_point(|id| id.hash <= last)];
        if ids.is_empty() {
            return Ok(None);
        }
        let rows = self.rows_with(&simd::map(ids, |id| id.hash))?;
        let candidates = rows.iter().zip(self.segment.row_ids(&rows)?);
        let found: Vec<u32> =
            candidates.filter(|(_, id)| ids.binary_search(id).is_ok()).map(|(row, _)| row).collect();
        Ok((!found.is_empty()).then(|| DeleteMarks::of(self.segment.len(), &found).into()))
    }
}

/// The row IDs of the marked rows, ascending.
pub fn marked_ids(segment: &Segment, marks: &DeleteMarks) -> Result<Vec<RowId>> {
    segment.row_ids(&Rows::List(marks.rows()))
}

/// Takes out the segments that have no live row, and returns those of them that have files.
pub fn remove_dead(segments: &mut Vec<LiveSegment>) -> Vec<Arc<Segment>> {
    let dead = segments.extract_if(.., |live| live.deleted.is_some() && live.len() == 0);
    dead.map(|live| live.segment).filter(|segment| !segment.is_in_memory()).collect()
}

/// Merges memory segments until no tier is full, leaving alone any that is older than `frozen`.
pub fn merge_tiers(table: &TableDef, segments: &mut Vec<LiveSegment>, frozen: Option<SegmentId>) {
    let tier = |live: &LiveSegment| {
        let is_free = live.segment.is_in_memory() && Some(live.segment.id()) > frozen;
        is_free.then(|| live.len().ilog(TIER_SEGMENTS) as usize)
    };
    loop {
        let mut counts = [0; u32::BITS as usize];
        segments.iter().filter_map(tier).for_each(|tier| counts[tier] += 1);
        let Some(full) = counts.iter().position(|&count| count >= TIER_SEGMENTS) else { return };
        let mut merged: Vec<_> = segments.extract_if(.., |live| tier(live) == Some(full)).collect();
        // Rows that came between these stay between them.
        if table.has_no_index() {
            let ranges = merged.iter().map(|live| live.segment.hash_range());
            let (first, last) =
                ranges.fold((u32::MAX, 0), |(first, last), it| (it.first.min(first), it.last.max(last)));
            let is_between = |range: HashRange| first < range.first && range.last < last;
            merged.extend(
                segments.extract_if(.., |live| tier(live).is_some() && is_between(live.segment.hash_range())),
            );
        }
        let sources =
            merged.iter().map(|live| (&*live.segment, live.live_rows(0..live.segment.len() as u32)));
        let plain = Parcel::merge(table, &sources.collect::<Vec<_>>(), None).expect("memory can be read");
        segments.push(Segment::in_memory(table, plain).into());
    }
}
