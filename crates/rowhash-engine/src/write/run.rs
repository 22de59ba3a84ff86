//! Turns partitioned rows into each AMP's sorted run of segments.
//!
//! A partition too large for memory is partitioned again over its own range of keys. That cannot
//! divide the rows of a single hash, so those are divided by a fingerprint of the values that must
//! be unique. The stored rows of that hash are divided in the same way, and each part is checked
//! against its like, which keeps the work linear however skewed the primary index is.
//!
//! Invariant: rows that are equal always meet in one group.

mod arrivals;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use rowhash_core::{AmpId, Result, Rows, TableDef, TableMap};

use super::budget::Budget;
use super::chunk::{Chunk, amp_at};
use super::courier::Courier;
use super::divert::Clashes;
use super::order::Order;
use super::pages::Pages;
use super::partition::{Group, Partitioner, Partitions};
use super::spool::Spool;
use super::stage::{Adopt, SEGMENT_ROWS, Stage, segments_for};
use super::unique::{Duplicates, Uniqueness};
use crate::statistics::Statistics;
use crate::transaction::Transaction;
use crate::{Loaded, lock};

/// Beyond this a group's columns are too far out of cache for sorting them to be quick.
const GROUP_ROWS_MAX: usize = 4 * SEGMENT_ROWS;

struct Run<'a> {
    transaction: &'a Transaction,
    table: &'a Arc<TableDef>,
    map: TableMap<'a>,
    courier: Courier<'a>,
    budget: Budget,
    duplicates: Duplicates,
    uniqueness: Option<Uniqueness<'a>>,
    /// Takes the rows that repeat a unique primary index value, for FastLoad.
    clashes: Option<&'a dyn Clashes>,
    written: Mutex<Written>,
}

struct Written {
    /// Those that have segments to insert.
    amps: BTreeSet<AmpId>,
    statistics: Statistics,
}

/// Where a group finds the stored rows that it must not repeat.
#[derive(Clone, Copy)]
enum Stored<'a> {
    Segments,
    /// The identities of one hash's stored rows, keyed by fingerprint as the group is.
    Fingerprinted(&'a Partitions<'a>),
}

/// Also gives the new rows. `is_in_order` says that they have been partitioned only by AMP.
pub fn write<'a>(
    transaction: &'a Transaction,
    table: &'a Arc<TableDef>,
    budget: Budget,
    duplicates: Duplicates,
    clashes: Option<&'a dyn Clashes>,
    rows: &Partitions,
    is_in_order: bool,
) -> Result<(Loaded, Pages<'a>)> {
    let run = Run {
        transaction,
        table,
        map: transaction.amp_map().of(table),
        courier: Courier::new(transaction, table),
        budget,
        duplicates,
        uniqueness: Uniqueness::of(table, duplicates),
        clashes,
        written: Mutex::new(Written { amps: BTreeSet::new(), statistics: Statistics::empty(table) }),
    };
    if is_in_order { run.write_arrivals(rows) } else { run.write_places(rows, Order::of(table)) }?;
    let Written { amps, statistics } = run.written.into_inner().expect("a panic would not have got here");
    let stored = Pages::new(run.courier, amps.into_iter().map(|amp| (amp, Adopt)))?;
    let (given, kept) = (rows.groups().map(|group| group.rows as u64).sum::<u64>(), statistics.rows());
    if kept > 0 && !table.id.is_subtable() {
        transaction.note_statistics(table.id, |all| all.merge(&statistics));
    }
    Ok((Loaded { rows: kept, duplicates: given - kept }, stored))
}

impl<'a> Run<'a> {
    /// Writes rows whose keys are in `order`.
    fn write_places(&self, rows: &Partitions, order: Order) -> Result<()> {
        let partitions: Vec<_> = rows.groups().collect();
        let amp_of = |group: &Group| order.amp_at(*group.keys.start());
        let by_amp = partitions.chunk_by(|a, b| amp_of(a) == amp_of(b));
        let mut groups: Vec<_> = by_amp.flat_map(|partitions| self.join(partitions)).collect();
        // The nodes take turns, so that they all work at once.
        let mut turns = BTreeMap::new();
        groups.sort_by_cached_key(|group| {
            let node = self.transaction.far_node(self.table, amp_of(group)).unwrap_or(None);
            *turns.entry(node).and_modify(|turn| *turn += 1).or_insert(0)
        });
        let (fitting, oversize): (Vec<_>, Vec<_>) =
            groups.iter().cloned().partition(|group| self.fits(group));

        self.for_each(&fitting, |group| self.write_group(rows, group, Stored::Segments))?;
        oversize.iter().try_for_each(|group| {
            let (order, keys) = match group.keys.start() == group.keys.end() {
                false => (order, group.keys.clone()),
                true if order == Order::BY_HASH => return self.write_one_hash(rows, group),
                true => (Order::BY_HASH, Order::BY_HASH.all_keys(amp_of(group).index() + 1)),
            };
            let again = self.partitioner(keys, self.table.stored_width(), rows.allowance());
            self.for_each(&rows.pieces(group), |piece| {
                let chunk = self.read(rows, piece)?;
                let places = order.keys(self.table, &self.map, &chunk);
                again.append(chunk, &places)
            })?;
            self.write_places(&again.finish()?, order)
        })
    }

    fn write_one_hash(&self, rows: &Partitions, group: &Group) -> Result<()> {
        let Some(rule) = &self.uniqueness else {
            let parts = self.join(&rows.pieces(group));
            return self.for_each(&parts, |part| self.write_group(rows, part, Stored::Segments));
        };
        let (amp, hash) = (amp_at(*group.keys.start()), *group.keys.start() as u32);
        let (pages, identity) = (Pages::of_hash(self.transaction, self.table, amp, hash)?, rule.positions());
        let stored = self.partitioner(0..=u64::MAX, identity.len(), 0);
        pages.for_each(&identity, |columns| {
            let prints = rule.fingerprints(&columns);
            stored.append(Chunk { hashes: vec![hash; prints.len()], columns }, &prints)
        })?;
        pages.finish()?;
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
        let again = self.partitioner(prints, self.table.stored_width(), rows.allowance());
        self.for_each(&rows.pieces(group), |piece| {
            // Nothing divides equal rows, so they go now. At most one for each block is left.
            let mut chunk = self.read(rows, piece)?;
            if let Some(clashes) = self.clashes {
                chunk = clashes.take_from(self.table, chunk)?;
            }
            let kept = rule.check(&chunk)?.finish();
            let chunk = keep(chunk, kept);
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
        Partitioner::new(
            keys,
            columns,
            self.budget.block_bytes,
            Spool::new(self.transaction.store(), allowance),
        )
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
        for (amp, mut chunk) in self.read(rows, group)?.sort(&self.map) {
            let mut duplicates = self.duplicates;
            if let Some(clashes) = self.clashes {
                (chunk, duplicates) = (clashes.take_from(self.table, chunk)?, Duplicates::Impossible);
            }
            if let (Stored::Fingerprinted(stored), Some(rule)) = (stored, &self.uniqueness) {
                let mut check = rule.check(&chunk)?;
                let overlaps = |other: &Group| {
                    other.keys.start() <= group.keys.end() && group.keys.start() <= other.keys.end()
                };
                let mut pieces = stored.groups().filter(overlaps).flat_map(|like| stored.pieces(&like));
                pieces.try_for_each(|piece| check.against(&self.read(stored, &piece)?))?;
                let kept = check.finish();
                (chunk, duplicates) = (keep(chunk, kept), Duplicates::Impossible);
            }
            self.stage(amp, chunk, duplicates)?;
        }
        Ok(())
    }

    fn stage(&self, amp: AmpId, rows: Chunk, duplicates: Duplicates) -> Result<()> {
        let statistics = self.courier.send(amp, Stage { rows, duplicates })?;
        if statistics.rows() > 0 {
            let mut written = lock(&self.written);
            written.amps.insert(amp);
            written.statistics.merge(&statistics);
        }
        Ok(())
    }
}

/// Leaves out duplicates.
fn keep(chunk: Chunk, rows: Option<Vec<u32>>) -> Chunk {
    match rows {
        Some(rows) => chunk.into_rows(&Rows::List(rows)),
        None => chunk,
    }
}
