//! Removes and adds the rows of an index's hidden table, which are named by their values.
//!
//! Invariant: each row to remove deletes one stored row that is exactly equal to it, and all are gone before a row
//! is added.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rowhash_amp::{Change, DeleteMarks, LiveSegment, Shard};
use rowhash_core::vector::{BATCH_ROWS, IntTest};
use rowhash_core::{AmpId, Bounds, Code, Collation, Error, LockMode, Result, Rows, TableDef, Values, Vector};
use serde::{Deserialize, Serialize};

use super::changed::{Changed, RowSet};
use super::chunk::{Chunk, concat, hashes_of};
use super::courier::{Courier, Effect, Errand, Site};
use super::pages::{self, Pages, Spans};
use super::{Constraints, Duplicates, Writer, few};
use crate::transaction::Transaction;
use crate::{fingerprint, lock};

/// With more candidates than this for each row, one column is tested before the others are read.
const CANDIDATES_READ_MAX: usize = 16;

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
        let [removed, added] = waiting.map(|rows| (!rows.is_empty()).then(|| concat(table, rows)));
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
        self.courier.send_each(sorted.into_iter().map(|(amp, rows)| (amp, Doom(rows))), |_, ()| ())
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
        let mut search = Search::new(&self.0);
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
        search.finish(site.table)
    }
}

/// Marks them on the shelf instead.
#[derive(Serialize, Deserialize)]
pub struct Doom(Chunk);

impl Errand for Doom {
    type Reply = ();
    const EFFECT: Effect = Effect::Shelves;

    fn run(self, site: &Site) -> Result<()> {
        let (shard, mut search) = (site.shard(), Search::new(&self.0));
        let doomed =
            site.with_shelf(|shelf| shelf.doomed.get_or_insert_with(|| Doomed::of(&shard).into()).clone());
        for (live, bits) in &doomed.0 {
            let clear = || (0..live.segment.len().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
            search.within(live, |row| {
                let bit = 1 << (row % 64);
                bits.get_or_init(clear)[row as usize / 64].fetch_or(bit, Relaxed) & bit == 0
            })?;
        }
        search.finish(site.table)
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

/// Pairs each of some rows, in row-hash order, with a stored row of its own.
struct Search<'a> {
    rows: &'a Chunk,
    /// Each row's fingerprint and position, in order. Among equal fingerprints, the paired rows come first.
    prints: Vec<(u64, u32)>,
    /// At the first of some equal fingerprints, how many of them are paired.
    paired: Vec<u32>,
    unpaired: usize,
}

impl<'a> Search<'a> {
    fn new(rows: &'a Chunk) -> Self {
        let mut prints: Vec<_> = fingerprint::of_exact_rows(&rows.columns).into_iter().zip(0..).collect();
        prints.sort_unstable();
        Self { rows, prints, paired: vec![0; rows.len()], unpaired: rows.len() }
    }

    /// Offers `take` each live row, in order, that equals a row without a partner. It says whether that was free.
    fn within(&mut self, live: &LiveSegment, mut take: impl FnMut(u32) -> bool) -> Result<()> {
        if self.unpaired == 0 {
            return Ok(());
        }
        let columns = &self.rows.columns;
        for rows in self.candidates(live)?.chunks(BATCH_ROWS) {
            let all = Vec::from_iter(0..columns.len());
            let stored = pages::read(&live.segment, &Rows::List(rows.into()), &all)?;
            for (at, print) in fingerprint::of_exact_rows(&stored).into_iter().enumerate() {
                let first = self.prints.partition_point(|(own, _)| *own < print);
                let next = first + self.paired.get(first).map_or(0, |&count| count as usize);
                let is_equal = |&(_, row): &(u64, u32)| {
                    let mut pairs = columns.iter().zip(&stored);
                    pairs.all(|(own, theirs)| {
                        own.compare_rows(row as usize, theirs, at, Collation::Binary).is_eq()
                    })
                };
                let found =
                    self.prints[next..].iter().take_while(|(own, _)| *own == print).position(is_equal);
                if let Some(found) = found.filter(|_| take(rows[at])) {
                    self.prints.swap(next, next + found);
                    self.paired[first] += 1;
                    self.unpaired -= 1;
                }
            }
        }
        Ok(())
    }

    fn candidates(&self, live: &LiveSegment) -> Result<Vec<u32>> {
        let rows = live.rows_with(&self.rows.hashes)?;
        // In an entry that is the uniqueness value.
        let last_number =
            self.rows.columns.iter().enumerate().rev().find_map(|(position, column)| match column {
                Vector { values: Values::Int(values, _), nulls: None } => Some((position, values)),
                _ => None,
            });
        match last_number.filter(|_| rows.len() > CANDIDATES_READ_MAX * self.rows.len()) {
            Some((position, values)) => {
                live.segment.column(position).select(&IntTest::Between(Bounds::of(values)), &rows)
            }
            None => Ok(rows.iter().collect()),
        }
    }

    fn finish(self, table: &TableDef) -> Result<()> {
        if self.unpaired == 0 { Ok(()) } else { Err(mismatch(table, None)) }
    }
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
