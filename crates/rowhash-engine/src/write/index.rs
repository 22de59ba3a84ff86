//! Keeps the subtables of secondary indexes equal to their table.
//!
//! A subtable is written as any table with a unique primary index is, so a repeated value meets its
//! twin on the one AMP that the value hashes to. A statement removes the entries of its old rows, and
//! then adds those of the new rows that it has stored.
//!
//! An entry is locked as a row hash of the table itself, so a lock on the table covers its indexes.
//!
//! Invariant: at the end of a statement, each live row has exactly one entry in each subtable.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rowhash_amp::{Change, LiveSegment, Segment};
use rowhash_core::{AmpId, Code, Error, LockMode, Result, Rows, TableDef, Vector, simd};
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, hashes_of};
use super::courier::{Courier, Effect, Errand, Site};
use super::held::Held;
use super::pages::{self, PAGE_ROWS_MAX, Pages, ROW_HASH, hash_column};
use super::unique::{Duplicates, Uniqueness};
use super::{Constraints, Writer, few, whole};
use crate::lock;
use crate::transaction::Transaction;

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

    fn lock(&self, transaction: &Transaction, hashes: &[u32]) -> Result<()> {
        let locks = simd::map(hashes, |hash| entry_lock(hash, self.number));
        transaction.lock_rows(&self.table, &locks, LockMode::Write)
    }

    /// Locks and adds the entries of a few rows that have just been stored.
    pub(super) fn add_few(&self, transaction: &Transaction, rows: &Chunk) -> Result<()> {
        let key = self.columns.iter().map(|&position| rows.columns[position].clone());
        let entries = key.chain([hash_column(&rows.hashes)]).collect();
        let lock = |hashes: &[u32]| self.lock(transaction, hashes);
        few::insert(transaction, &self.subtable, entries, Duplicates::Refused, &lock).map(drop)
    }

    /// Adds the entries of stored rows. Call it on the database's threads, with the table locked.
    pub(super) fn add_all(&self, transaction: &Transaction, rows: &Pages) -> Result<()> {
        let writer = Writer::new(transaction.database(), transaction, self.subtable.clone());
        rows.for_each(&entry_columns(&self.columns), |entries| writer.append(entries))?;
        writer.finish(transaction, Duplicates::Refused).map(drop)
    }
}

/// The row hash of the table that stands for an entry. The index's number changes bits below the bucket, so
/// that the lock is on the entry's own AMP but is not that of the row whose primary index has the same value.
pub(super) fn entry_lock(hash: u32, index_number: u16) -> u32 {
    hash ^ u32::from(index_number)
}

/// The live rows of a segment, some at a time.
pub fn live_rows(live: &LiveSegment) -> impl Iterator<Item = Rows> {
    let len = live.segment.len();
    let step = move |start: usize| live.live_rows(start as u32..len.min(start + PAGE_ROWS_MAX) as u32);
    (0..len).step_by(PAGE_ROWS_MAX).map(step).filter(|rows| !rows.is_empty())
}

/// What an index on `columns` holds for stored rows.
pub fn entries(columns: &[usize], segment: &Segment, rows: &Rows) -> Result<Vec<Vector>> {
    pages::read(segment, rows, &entry_columns(columns))
}

fn entry_columns(columns: &[usize]) -> Vec<usize> {
    [columns, &[ROW_HASH]].concat()
}

/// The entries of the rows that one statement deletes. Any thread may note some.
pub struct Removal<'a> {
    /// With the AMPs at which entries wait to be deleted.
    indexes: Vec<(&'a Index, Courier<'a>, Mutex<BTreeSet<AmpId>>)>,
    is_table_locked: bool,
}

impl<'a> Removal<'a> {
    /// Unless the table is locked, noting takes locks, and so belongs on the caller's thread.
    pub fn new(transaction: &'a Transaction, constraints: &'a Constraints, is_table_locked: bool) -> Self {
        let of =
            |index: &'a Index| (index, Courier::new(transaction, &index.subtable.table), Mutex::default());
        Self { indexes: constraints.indexes.iter().map(of).collect(), is_table_locked }
    }

    /// Finds the entries of `rows`, none of which has been noted before.
    pub fn note(&self, segment: &Held, rows: &[u32]) -> Result<()> {
        for (index, courier, waiting) in &self.indexes {
            let (transaction, columns) = (courier.transaction, entry_columns(&index.columns));
            for rows in rows.chunks(pages::page_rows(&index.table, &columns)) {
                let entries = index.subtable.admit(segment.read(rows, &columns)?)?;
                let (sorted, mut found) = (entries.sort(&transaction.amp_map().of(courier.table)), 0);
                let count = |_, count| found += count;
                // Many entries wait, so that each of the index's segments is marked only once.
                if self.is_table_locked {
                    lock(waiting).extend(sorted.iter().map(|(amp, _)| *amp));
                    courier.send_each(sorted.into_iter().map(|(amp, it)| (amp, Doom(it))), count)?;
                } else {
                    index.lock(transaction, &hashes_of(sorted.iter().map(|(_, entries)| entries)))?;
                    courier.send_each(sorted.into_iter().map(|(amp, it)| (amp, Discard(Some(it)))), count)?;
                }
                if found != rows.len() {
                    return Err(mismatch(&index.table, index.number));
                }
            }
        }
        Ok(())
    }

    /// Deletes those that have waited.
    pub fn finish(self) -> Result<()> {
        self.indexes.into_iter().try_for_each(|(_, courier, waiting)| {
            courier.send_each(lock(&waiting).iter().map(|&amp| (amp, Discard(None))), |_, _| ())?;
            courier.finish()
        })
    }
}

/// Shelves the stored entries that equal these, and counts them.
#[derive(Serialize, Deserialize)]
pub struct Doom(Chunk);

impl Errand for Doom {
    type Reply = usize;
    const EFFECT: Effect = Effect::Shelves;

    fn run(self, site: &Site) -> Result<usize> {
        find(site, &self.0, |segment, rows| {
            let new = || (segment.clone(), Vec::new());
            site.with_shelf(|shelf| shelf.doomed.entry(segment.id()).or_insert_with(new).1.extend(rows));
            Ok(())
        })
    }
}

/// Deletes the stored entries that equal these and counts them, or else deletes the shelved ones.
#[derive(Serialize, Deserialize)]
pub struct Discard(Option<Chunk>);

impl Errand for Discard {
    type Reply = usize;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<usize> {
        let delete = |segment: &Arc<Segment>, mut rows: Vec<u32>| {
            rows.sort_unstable();
            site.change(Change::Delete { segment: segment.clone(), rows })
        };
        if let Some(entries) = &self.0 {
            return find(site, entries, delete);
        }
        let doomed = site.with_shelf(|shelf| std::mem::take(&mut shelf.doomed));
        doomed.into_values().try_for_each(|(segment, rows)| delete(&segment, rows)).map(|()| 0)
    }
}

fn find(
    site: &Site,
    entries: &Chunk,
    found: impl Fn(&Arc<Segment>, Vec<u32>) -> Result<()>,
) -> Result<usize> {
    let rule = Uniqueness::of(site.table, Duplicates::Refused).expect("a subtable has a unique index");
    let (check, mut count) = (rule.check(entries)?, 0);
    for live in site.shard().iter() {
        let rows = check.equal_rows_of(live)?;
        if !rows.is_empty() {
            count += rows.len();
            found(&live.segment, rows)?;
        }
    }
    Ok(count)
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
    only_in(old, new)
        .iter()
        .try_for_each(|index| whole::clear(transaction, &index.subtable.table).map(drop))?;
    only_in(new, old).iter().try_for_each(|index| {
        let rows = Pages::of_table(transaction, new)?;
        transaction.on_workers(|| index.add_all(transaction, &rows))?;
        rows.finish()
    })
}
