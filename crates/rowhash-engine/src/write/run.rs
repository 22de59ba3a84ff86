//! Turns partitioned rows into each AMP's sorted run of segments.
//!
//! A partition too large for memory is partitioned again over its own range of keys. That cannot
//! divide the rows of a single hash, so those are divided by a fingerprint of the values that must
//! be unique. The stored rows of that hash are divided in the same way, and each part is checked
//! against its like, which keeps the work linear however skewed the primary index is.
//!
//! Invariant: rows that are equal always meet in one group.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rowhash_amp::{Change, LiveSegment, Segment, Shard};
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, HashRange, Result, Rows, TableDef};

use super::budget::Budget;
use super::chunk::{Chunk, amp_at};
use super::partition::{Group, Partitioner, Partitions};
use super::spool::Spool;
use super::unique::{Duplicates, Uniqueness};
use crate::statistics::Statistics;
use crate::store::Store;
use crate::transaction::Transaction;
use crate::{Loaded, lock};

/// What a segment aims for; it may have half as many again.
const SEGMENT_ROWS: usize = 1 << 18;
/// Beyond this a group's columns are too far out of cache for sorting them to be quick.
const GROUP_ROWS_MAX: usize = 4 * SEGMENT_ROWS;

struct Run<'a> {
    transaction: &'a Transaction,
    store: &'a Store,
    table: &'a Arc<TableDef>,
    /// For each AMP, from before the write.
    shards: Vec<Shard>,
    budget: Budget,
    uniqueness: Option<Uniqueness<'a>>,
    written: Mutex<Written>,
}

struct Written {
    segments: Vec<(AmpId, Arc<Segment>)>,
    statistics: Statistics,
    duplicates: u64,
}

/// Where a group finds the stored rows that it must not repeat.
#[derive(Clone, Copy)]
enum Stored<'a> {
    Segments,
    /// The identities of one hash's stored rows, keyed by fingerprint as the group is.
    Fingerprinted(&'a Partitions<'a>),
}

/// Also gives the new segments.
pub fn write(
    transaction: &Transaction,
    table: &Arc<TableDef>,
    budget: Budget,
    duplicates: Duplicates,
    rows: &Partitions,
) -> Result<(Loaded, Vec<LiveSegment>)> {
    let run = Run {
        transaction,
        store: transaction.store(),
        table,
        shards: transaction.shards(table.id),
        budget,
        uniqueness: Uniqueness::of(table, duplicates),
        written: Mutex::new(Written {
            segments: Vec::new(),
            statistics: Statistics::empty(table),
            duplicates: 0,
        }),
    };
    run.write_places(rows)?;
    let Written { mut segments, statistics, duplicates } =
        run.written.into_inner().expect("a panic would not have got here");
    segments.sort_by_key(|(amp, segment)| (*amp, segment.hash_range().first));
    for run in segments.chunk_by(|a, b| a.0 == b.0) {
        let segments = run.iter().map(|(_, segment)| segment.clone());
        transaction.change(run[0].0, table, Change::Insert(segments.collect()))?;
    }
    if !segments.is_empty() && !table.id.is_subtable() {
        transaction.note_statistics(table.id, |all| all.merge(&statistics));
    }
    let segments = segments.into_iter().map(|(_, segment)| segment.into()).collect();
    Ok((Loaded { rows: statistics.rows(), duplicates }, segments))
}

impl<'a> Run<'a> {
    /// Writes rows keyed by AMP and hash.
    fn write_places(&self, rows: &Partitions) -> Result<()> {
        let partitions: Vec<_> = rows.groups().collect();
        let amp_of = |group: &Group| amp_at(*group.keys.start());
        let by_amp = partitions.chunk_by(|a, b| amp_of(a) == amp_of(b));
        let groups: Vec<_> = by_amp.flat_map(|partitions| self.join(partitions)).collect();
        let (fitting, oversize): (Vec<_>, Vec<_>) =
            groups.iter().cloned().partition(|group| self.fits(group));

        self.for_each(&fitting, |group| self.write_group(rows, group, Stored::Segments))?;
        oversize.iter().try_for_each(|group| {
            if group.keys.start() == group.keys.end() {
                return self.write_one_hash(rows, group);
            }
            let again = self.partitioner(group.keys.clone(), self.table.columns.len(), rows.allowance());
            self.for_each(&rows.pieces(group), |piece| {
                let chunk = self.read(rows, piece)?;
                let places = chunk.places(self.transaction.amp_map());
                again.append(chunk, &places)
            })?;
            self.write_places(&again.finish()?)
        })
    }

    fn write_one_hash(&self, rows: &Partitions, group: &Group) -> Result<()> {
        let Some(rule) = &self.uniqueness else {
            let parts = self.join(&rows.pieces(group));
            return self.for_each(&parts, |part| self.write_group(rows, part, Stored::Segments));
        };
        let (amp, hash) = (amp_at(*group.keys.start()), *group.keys.start() as u32);
        let stored = self.partitioner(0..=u64::MAX, rule.width(), 0);
        self.shards[amp.index()].par_iter().try_for_each(|LiveSegment { segment, deleted }| {
            let range = HashRange { first: hash, last: hash };
            let found =
                if segment.hash_range().overlaps(range) { segment.hashes()?.rows_in(range) } else { 0..0 };
            found.clone().step_by(BATCH_ROWS).try_for_each(|start| {
                let batch = Rows::Range(start..found.end.min(start + BATCH_ROWS as u32));
                let batch =
                    deleted.as_ref().map_or(batch.clone(), |deleted| Rows::List(deleted.keep_live(&batch)));
                let columns = rule.stored_identity(segment, &batch)?;
                let prints = rule.fingerprints(&columns);
                stored.append(Chunk { hashes: vec![hash; batch.len()], columns }, &prints)
            })
        })?;
        self.write_fingerprinted(rule, rows, group, 0..=u64::MAX, &stored.finish()?)
    }

    /// Divides a `group` of one hash by its rows' fingerprints, which lie within `prints`.
    fn write_fingerprinted(
        &self,
        rule: &Uniqueness,
        rows: &Partitions,
        group: &Group,
        prints: RangeInclusive<u64>,
        stored: &Partitions,
    ) -> Result<()> {
        let again = self.partitioner(prints, self.table.columns.len(), rows.allowance());
        self.for_each(&rows.pieces(group), |piece| {
            // Nothing divides equal rows, so they go now. At most one for each block is left.
            let chunk = self.read(rows, piece)?;
            let keep = rule.check(&chunk)?.finish();
            let chunk = self.keep(chunk, keep);
            let prints = rule.fingerprints(&rule.identity(&chunk));
            again.append(chunk, &prints)
        })?;
        let rows = again.finish()?;
        let (fitting, oversize): (Vec<_>, Vec<_>) = self
            .join(&rows.groups().collect::<Vec<_>>())
            .into_iter()
            .partition(|group| self.fits(group) || group.keys.start() == group.keys.end());
        self.for_each(&fitting, |group| self.write_group(&rows, group, Stored::Fingerprinted(stored)))?;
        oversize
            .iter()
            .try_for_each(|group| self.write_fingerprinted(rule, &rows, group, group.keys.clone(), stored))
    }

    fn for_each(&self, groups: &[Group], work: impl Fn(&Group) -> Result<()> + Sync) -> Result<()> {
        self.budget.for_each(self.transaction, groups, work)
    }

    /// Every piece of work starts here, so this is where a write is interrupted.
    fn read(&self, rows: &Partitions, group: &Group) -> Result<Chunk> {
        self.transaction.context.watch.interrupt.check()?;
        rows.read(group)
    }

    fn partitioner(&self, keys: RangeInclusive<u64>, columns: usize, allowance: usize) -> Partitioner<'a> {
        Partitioner::new(keys, columns, self.budget.block_bytes, Spool::new(self.store, allowance))
    }

    fn fits(&self, group: &Group) -> bool {
        group.rows <= GROUP_ROWS_MAX && group.bytes <= self.budget.group_bytes
    }

    /// Joins neighbours into groups of even size, each about a segment if that fits in memory.
    fn join(&self, parts: &[Group]) -> Vec<Group> {
        let total: usize = parts.iter().map(|part| part.rows).sum();
        let aim = total.div_ceil(segments_for(total));
        let (mut groups, mut before) = (Vec::<Group>::new(), 0);
        let mut last_share = 0;
        for part in parts {
            let share = (before + part.rows / 2) / aim;
            let has_room = |group: &&mut Group| {
                group.bytes + part.bytes <= self.budget.group_bytes
                    && group.rows + part.rows <= GROUP_ROWS_MAX
            };
            match groups.last_mut().filter(has_room) {
                Some(group) if share == last_share => group.extend(part),
                _ => groups.push(part.clone()),
            }
            (before, last_share) = (before + part.rows, share);
        }
        groups
    }

    fn write_group(&self, rows: &Partitions, group: &Group, stored: Stored) -> Result<()> {
        for (amp, mut chunk) in self.read(rows, group)?.sort(self.transaction.amp_map()) {
            if let Some(rule) = &self.uniqueness {
                let mut check = rule.check(&chunk)?;
                match stored {
                    Stored::Segments => check.against_shard(&self.shards[amp.index()])?,
                    Stored::Fingerprinted(stored) => {
                        let overlaps = |other: &Group| {
                            other.keys.start() <= group.keys.end() && group.keys.start() <= other.keys.end()
                        };
                        let mut pieces =
                            stored.groups().filter(overlaps).flat_map(|like| stored.pieces(&like));
                        pieces.try_for_each(|piece| check.against(&self.read(stored, &piece)?))?;
                    }
                }
                let keep = check.finish();
                chunk = self.keep(chunk, keep);
            }
            if chunk.len() > 0 {
                self.write_segments(amp, chunk)?;
            }
        }
        Ok(())
    }

    /// Leaves out duplicates, and counts them.
    fn keep(&self, chunk: Chunk, rows: Option<Rows>) -> Chunk {
        let Some(rows) = rows else { return chunk };
        lock(&self.written).duplicates += (chunk.len() - rows.len()) as u64;
        chunk.into_rows(&rows)
    }

    fn write_segments(&self, amp: AmpId, chunk: Chunk) -> Result<()> {
        let (table, mut statistics) = (self.table, Statistics::empty(self.table));
        statistics.add(table, chunk.columns.iter().enumerate());
        lock(&self.written).statistics.merge(&statistics);

        // A segment ends only where a hash does.
        let (rows, count) = (chunk.len(), segments_for(chunk.len()));
        let mut start = 0;
        for share in 1..=count {
            let last_hash = chunk.hashes[rows * share / count - 1];
            let end = chunk.hashes.partition_point(|&hash| hash <= last_hash);
            if start < end {
                let slice = (end - start < rows).then(|| chunk.slice(start..end));
                let Chunk { hashes, columns } = slice.as_ref().unwrap_or(&chunk);
                let segment = self.transaction.write_segment(amp, table, hashes, columns)?;
                lock(&self.written).segments.push((amp, segment));
            }
            start = end;
        }
        Ok(())
    }
}

fn segments_for(rows: usize) -> usize {
    ((rows + SEGMENT_ROWS / 2) / SEGMENT_ROWS).max(1)
}
