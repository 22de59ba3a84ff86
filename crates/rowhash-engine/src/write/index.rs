//! Keeps the subtables of secondary indexes equal to their table.
//!
//! A subtable is written as any table with a unique primary index is, so a repeated value meets its
//! twin on the one AMP that the value hashes to. A statement removes the entries of its old rows, and
//! then adds those of the new rows that it has stored.
//!
//! An entry is locked as a row hash of the table itself, so a lock on the table covers its indexes.
//!
//! Invariant: at the end of a statement, each live row has exactly one entry in each subtable.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rowhash_amp::{Change, LiveSegment, Segment, SegmentId};
use rowhash_core::{AmpId, Code, Error, LockMode, Result, Rows, TableDef, Vector, simd};

use super::chunk::Chunk;
use super::unique::{Duplicates, Uniqueness};
use super::{Constraints, Writer};
use crate::lock;
use crate::transaction::Transaction;

/// How many rows of a segment become entries at a time.
const STEP_ROWS: usize = 1 << 15;

#[derive(Clone)]
pub struct Index {
    table: Arc<TableDef>,
    number: u16,
    /// Positions in the table.
    pub columns: Vec<usize>,
    subtable: Constraints,
}

impl Index {
    pub(super) fn all_of(table: &Arc<TableDef>) -> impl Iterator<Item = Self> {
        table.subtables().map(|(index, subtable)| Self {
            table: table.clone(),
            number: index.number,
            columns: index.columns.clone(),
            subtable: Constraints::none(subtable.into()),
        })
    }

    fn lock(&self, transaction: &Transaction, hash: u32) -> Result<()> {
        transaction.lock_row(&self.table, entry_lock(hash, self.number), LockMode::Write).map(drop)
    }

    /// Locks and adds the entries of a few rows that have just been stored.
    pub(super) fn add_few(&self, transaction: &Transaction, rows: &Chunk) -> Result<()> {
        let key = self.columns.iter().map(|&position| rows.columns[position].clone());
        let entries = key.chain([hash_column(&rows.hashes)]).collect();
        let lock = |hash| self.lock(transaction, hash);
        super::store_few(transaction, &self.subtable, entries, Duplicates::Refused, &lock).map(drop)
    }

    /// Adds the entries of all the rows of `segments`. Call it on the database's threads, with the table
    /// locked.
    pub(super) fn add_all(&self, transaction: &Transaction, segments: &[LiveSegment]) -> Result<()> {
        let writer = Writer::new(transaction.database(), transaction, self.subtable.clone());
        segments.par_iter().try_for_each(|live| {
            live_rows(live).try_for_each(|rows| writer.append(entries(&self.columns, &live.segment, &rows)?))
        })?;
        writer.finish(transaction, Duplicates::Refused).map(drop)
    }
}

/// The row hash of the table that stands for an entry. The index's number changes bits below the bucket, so
/// that the lock is on the entry's own AMP but is not that of the row whose primary index has the same value.
pub(super) fn entry_lock(hash: u32, index_number: u16) -> u32 {
    hash ^ u32::from(index_number)
}

/// The live rows of a segment, some at a time.
pub fn live_rows(LiveSegment { segment, deleted }: &LiveSegment) -> impl Iterator<Item = Rows> {
    let steps = (0..segment.len()).step_by(STEP_ROWS).map(move |start| {
        let rows = Rows::Range(start as u32..segment.len().min(start + STEP_ROWS) as u32);
        deleted.as_ref().map(|marks| Rows::List(marks.keep_live(&rows))).unwrap_or(rows)
    });
    steps.filter(|rows| !rows.is_empty())
}

/// What an index on `columns` holds for stored rows.
pub fn entries(columns: &[usize], segment: &Segment, rows: &Rows) -> Result<Vec<Vector>> {
    let key = columns.iter().map(|&position| segment.column(position).read(rows));
    key.chain([Ok(hash_column(&segment.hashes()?.read(rows)))]).collect()
}

fn hash_column(hashes: &[u32]) -> Vector {
    Vector::ints(simd::map(hashes, i64::from))
}

/// The entries of the rows that one statement deletes. Any thread may note some.
pub struct Removal<'a> {
    transaction: &'a Transaction,
    indexes: &'a [Index],
    is_table_locked: bool,
    /// By the index's place in `indexes`, and by where they lie.
    found: Mutex<BTreeMap<(usize, AmpId, SegmentId), Found>>,
}

struct Found {
    segment: Arc<Segment>,
    rows: Vec<u32>,
}

impl<'a> Removal<'a> {
    /// Unless the table is locked, noting takes locks, and so belongs on the caller's thread.
    pub fn new(transaction: &'a Transaction, constraints: &'a Constraints, is_table_locked: bool) -> Self {
        Self { transaction, indexes: &constraints.indexes, is_table_locked, found: Mutex::default() }
    }

    /// Finds the entries of `rows`, none of which has been noted before.
    pub fn note(&self, segment: &Segment, rows: &[u32]) -> Result<()> {
        for (place, index) in self.indexes.iter().enumerate() {
            let entries = entries(&index.columns, segment, &Rows::List(rows.to_vec()))?;
            for (amp, chunk) in index.subtable.admit(entries)?.sort(self.transaction.amp_map()) {
                self.find(place, amp, &chunk)?;
            }
        }
        Ok(())
    }

    fn find(&self, place: usize, amp: AmpId, entries: &Chunk) -> Result<()> {
        let (index, transaction) = (&self.indexes[place], self.transaction);
        if !self.is_table_locked {
            entries.hashes.iter().try_for_each(|&hash| index.lock(transaction, hash))?;
        }
        let subtable = &index.subtable.table;
        let rule = Uniqueness::of(subtable, Duplicates::Refused).expect("a subtable has a unique index");
        let (check, mut count) = (rule.check(entries)?, 0);
        for live in transaction.shard(subtable.id, amp).iter() {
            let rows = check.equal_rows_of(live)?;
            if !rows.is_empty() {
                count += rows.len();
                let mut found = lock(&self.found);
                let new = || Found { segment: live.segment.clone(), rows: Vec::new() };
                found.entry((place, amp, live.segment.id())).or_insert_with(new).rows.extend(rows);
            }
        }
        if count == entries.len() { Ok(()) } else { Err(mismatch(&index.table, index.number)) }
    }

    /// Deletes them.
    pub fn finish(self) -> Result<()> {
        for ((place, amp, _), Found { segment, mut rows }) in std::mem::take(&mut *lock(&self.found)) {
            rows.sort_unstable();
            self.transaction.change(
                amp,
                &self.indexes[place].subtable.table,
                Change::Delete { segment, rows },
            )?;
        }
        Ok(())
    }
}

pub fn mismatch(table: &TableDef, number: u16) -> Error {
    let message =
        format!("index {number} of table \"{}\" is damaged: it does not match the rows", table.name);
    Error::new(Code::Damaged, message).hint("Drop the index and create it again.")
}

/// Empties the subtables that only `old` has, and fills those that only `new` has. The table is locked.
pub fn reindex(transaction: &Transaction, old: &Arc<TableDef>, new: &Arc<TableDef>) -> Result<()> {
    let only_in = |own: &Arc<TableDef>, other: &TableDef| {
        let is_shared = |index: &Index| other.subtables().any(|(_, it)| it.id == index.subtable.table.id);
        Index::all_of(own).filter(|index| !is_shared(index)).collect::<Vec<_>>()
    };
    for index in only_in(old, new) {
        let mut amps = transaction.amp_map().amps();
        amps.try_for_each(|amp| transaction.change(amp, &index.subtable.table, Change::Clear))?;
    }
    only_in(new, old).iter().try_for_each(|index| {
        let segments = transaction.shards(new.id).concat();
        transaction.on_workers(|| index.add_all(transaction, &segments))
    })
}
