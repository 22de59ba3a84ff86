//! Removes and adds the rows of an index's hidden table, which are named by their values.
//!
//! Invariant: each row to remove deletes one stored row that is exactly equal to it, and all are gone before a row
//! is added.

mod search;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rowhash_amp::{Change, DeleteMarks, LiveSegment, Shard};
use rowhash_core::{AmpId, Code, Error, LockMode, Result, Rows, TableDef, Vector};
use serde::{Deserialize, Serialize};

use self::search::Search;
use super::changed::{Changed, RowSet};
use super::chunk::{Chunk, concat, hashes_of};
use super::courier::{Courier, Effect, Errand, Site};
use super::pages::{Pages, Spans};
use super::{Constraints, Duplicates, Writer, few};
use crate::lock;
use crate::transaction::Transaction;

/// A table with no primary index is scanned for this many rows at a time.
const SOUGHT_ROWS_MAX: usize = 1 << 18;

type Lock<'a> = &'a (dyn Fn(&[u32]) -> Result<()> + Sync);

pub struct Edit<'a> {
    constraints: &'a Constraints,
    courier: Courier<'a>,
    lock: Option<Lock<'a>>,
    /// Present in a bulk edit.
    writer: Option<Writer<'a>>,
    /// The rows to remove and those to add, in any other.
    waiting: Mutex<[Vec<Vec<Vector>>; 2]>,
    /// The AMPs at which rows wait to be deleted, so that each segment is marked only once.
    doomed: Mutex<BTreeSet<AmpId>>,
}

impl<'a> Edit<'a> {
    /// A bulk edit needs the table locked, and takes rows on any thread. Any other locks its rows' hashes.
    pub fn new(transaction: &'a Transaction, constraints: &'a Constraints, is_bulk: bool) -> Self {
        Self {
            constraints,
            courier: Courier::new(transaction, &constraints.table),
            lock: None,
            writer: is_bulk.then(|| Writer::new(transaction.database(), transaction, constraints.clone())),
            waiting: Mutex::default(),
            doomed: Mutex::default(),
        }
    }

    /// For a table whose row hashes are locked as something else.
    pub(super) fn locking(self, lock: Lock<'a>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Takes whole rows.
    pub fn remove(&self, rows: Vec<Vector>) -> Result<()> {
        match self.writer {
            Some(_) if self.courier.table.has_no_index() => {
                let mut waiting = lock(&self.waiting);
                waiting[0].push(rows);
                let is_enough = waiting[0].iter().map(|rows| rows[0].len()).sum::<usize>() >= SOUGHT_ROWS_MAX;
                let sought = is_enough.then(|| std::mem::take(&mut waiting[0]));
                drop(waiting);
                sought.map_or(Ok(()), |rows| self.doom_anywhere(concat(self.courier.table, rows)))
            }
            Some(_) => self.doom(self.sort(rows)?),
            None => self.wait(0, rows),
        }
    }

    pub fn add(&self, rows: Vec<Vector>) -> Result<()> {
        match &self.writer {
            Some(writer) => writer.append(rows),
            None => self.wait(1, rows),
        }
    }

    /// Call it outside the database's threads.
    pub fn finish(self) -> Result<()> {
        let (transaction, constraints, own_lock) = (self.courier.transaction, self.constraints, self.lock);
        let table = &constraints.table;
        let lock_rows = |hashes: &[u32]| match own_lock {
            Some(lock) => lock(hashes),
            None => transaction.lock_rows(table, hashes, LockMode::Write),
        };
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        let [mut removed, added] = waiting.map(|rows| (!rows.is_empty()).then(|| concat(table, rows)));
        if let Some(rows) = removed.take_if(|_| table.has_no_index()) {
            transaction.lock_table(table, LockMode::Write)?;
            self.doom_anywhere(rows)?;
        }
        if let Some(rows) = removed {
            let sorted = self.sort(rows)?;
            lock_rows(&hashes_of(sorted.iter().map(|(_, rows)| rows)))?;
            // Only the table's own indexes need to read the rows again.
            match constraints.indexes.is_empty() {
                true => {
                    self.courier.send_each(sorted.into_iter().map(|(amp, it)| (amp, Expel(it))), |_, ()| ())
                }
                false => self.doom(sorted),
            }?;
        }
        let Self { courier, writer, doomed, .. } = self;
        let discards = std::mem::take(&mut *lock(&doomed)).into_iter().map(|amp| (amp, Discard));
        let changed =
            Changed { removed: RowSet::Stored(Pages::new(courier, discards)?), ..Changed::default() };
        match writer {
            Some(writer) => writer.replace(transaction, Duplicates::Refused, changed),
            None => {
                few::replace(transaction, constraints, added, Duplicates::Refused, &lock_rows, changed, None)
            }
        }
        .map(drop)
    }

    fn wait(&self, side: usize, rows: Vec<Vector>) -> Result<()> {
        lock(&self.waiting)[side].extend(Some(rows).filter(|rows| !rows[0].is_empty()));
        Ok(())
    }

    fn sort(&self, rows: Vec<Vector>) -> Result<Vec<(AmpId, Chunk)>> {
        let Courier { transaction, table, .. } = self.courier;
        Ok(self.constraints.admit(rows)?.sort(&transaction.amp_map().of(table)))
    }

    fn doom(&self, sorted: Vec<(AmpId, Chunk)>) -> Result<()> {
        lock(&self.doomed).extend(sorted.iter().map(|(amp, _)| *amp));
        let (dooms, mut missing) = (sorted.into_iter().map(|(amp, rows)| (amp, Doom(rows.into()))), 0);
        self.courier.send_each(dooms, |_, rows| missing += rows.len())?;
        require_none(missing, self.courier.table)
    }

    /// With no primary index, the values do not tell where a row is. Each AMP is asked for those still missing.
    fn doom_anywhere(&self, mut rows: Vec<Vector>) -> Result<()> {
        let no_hashes = Vector::ints(vec![0; rows[0].len()]);
        rows.push(no_hashes);
        let mut rows = Arc::new(self.constraints.admit(rows)?);
        for amp in self.courier.amps() {
            if rows.len() == 0 {
                break;
            }
            let missing = self.courier.send(amp, Doom(rows.clone()))?;
            if missing.len() < rows.len() {
                lock(&self.doomed).insert(amp);
                rows = rows.take(&Rows::List(missing)).into();
            }
        }
        require_none(rows.len(), self.courier.table)
    }
}

/// A shard, with a bit for each of its rows that is to be deleted.
pub struct Doomed(Vec<(LiveSegment, OnceLock<Box<[AtomicU64]>>)>);

impl Doomed {
    fn of(shard: &Shard) -> Self {
        Self(shard.iter().map(|live| (live.clone(), OnceLock::new())).collect())
    }
}

/// Deletes the stored rows that equal these.
#[derive(Serialize, Deserialize)]
pub struct Expel(Chunk);

impl Errand for Expel {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<()> {
        let mut search = Search::new(site.table, &self.0);
        for live in site.shard().iter() {
            let mut rows = Vec::new();
            search.within(live, |row| {
                rows.push(row);
                true
            })?;
            if !rows.is_empty() {
                site.change(Change::Delete { segment: live.segment.clone(), rows })?;
            }
        }
        require_none(search.finish().len(), site.table)
    }
}

/// Marks them on the shelf instead, and gives the positions of the rows that it lacks.
#[derive(Serialize, Deserialize)]
pub struct Doom(Arc<Chunk>);

impl Errand for Doom {
    type Reply = Vec<u32>;
    const EFFECT: Effect = Effect::Shelves;

    fn run(self, site: &Site) -> Result<Vec<u32>> {
        let (shard, mut search) = (site.shard(), Search::new(site.table, &self.0));
        let doomed =
            site.with_shelf(|shelf| shelf.doomed.get_or_insert_with(|| Doomed::of(&shard).into()).clone());
        for (live, bits) in &doomed.0 {
            let clear = || (0..live.segment.len().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
            search.within(live, |row| {
                let bit = 1 << (row % 64);
                bits.get_or_init(clear)[row as usize / 64].fetch_or(bit, Relaxed) & bit == 0
            })?;
        }
        Ok(search.finish())
    }
}

/// Deletes the marked rows, and leaves just those on the shelf to be read.
#[derive(Serialize, Deserialize)]
pub struct Discard;

impl Errand for Discard {
    type Reply = Spans;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<Spans> {
        let (doomed, mut spans) = (site.with_shelf(|shelf| shelf.doomed.take()), Spans::new());
        for (LiveSegment { segment, .. }, bits) in doomed.iter().flat_map(|doomed| &doomed.0) {
            let Some(bits) = bits.get() else { continue };
            let is_marked = |row: &u32| bits[*row as usize / 64].load(Relaxed) >> (row % 64) & 1 == 1;
            let (rows, others): (Vec<u32>, Vec<u32>) = (0..segment.len() as u32).partition(is_marked);
            site.change(Change::Delete { segment: segment.clone(), rows })?;
            let deleted = Some(Arc::new(DeleteMarks::of(segment.len(), &others)));
            site.with_shelf(|shelf| shelf.segments.push(LiveSegment { segment: segment.clone(), deleted }));
            spans.push(0..segment.len() as u32);
        }
        Ok(spans)
    }
}

fn require_none(missing: usize, table: &TableDef) -> Result<()> {
    if missing == 0 { Ok(()) } else { Err(mismatch(table, None)) }
}

/// `table` has the index with this number, or else is the index's own.
pub fn mismatch(table: &TableDef, number: Option<u16>) -> Error {
    let index = match number {
        Some(number) => format!("index {number} of table"),
        None => if table.id.is_subtable() { "an index of table" } else { "index" }.into(),
    };
    Error::new(Code::Damaged, format!("{index} \"{}\" is damaged: it does not match the rows", table.name))
        .hint("Drop the index and create it again.")
}
