//! An AMP in this process: a directory with a log and the segment files that the log lists.
//!
//! Locks are taken in the order `maintenance`, `gate`, `state`. No sync happens under `state`.
//!
//! Invariant: a change is visible only once it is durable. Two changes that are logged in one order and
//! made visible in the other hold no conflicting locks, so replay gives the same rows.

mod import;
mod maintenance;
mod recovery;
mod state;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use rowhash_core::{Code, Error, Result, TableDef, TableId, Vector};

pub use self::recovery::CatalogLog;
use self::state::{State, Transaction};
use crate::record::{Record, TableRecord};
use crate::segment::Directory;
use crate::{
    AmpHandle, Change, DeleteMarks, Delta, Export, LiveSegment, Log, Segment, Shard, TransactionId, lock,
};

pub struct Amp {
    directory: Directory,
    log: Log,
    /// The source of file numbers and uniqueness values.
    next_number: AtomicU64,
    /// Held by the one checkpoint or compaction that may run.
    maintenance: Mutex<()>,
    /// Shared from making a record until acting on it, and held alone to start a new log.
    gate: RwLock<()>,
    state: Mutex<State>,
}

impl Amp {
    /// The highest transaction that has ever been logged here, or 0.
    pub fn highest_transaction(&self) -> TransactionId {
        TransactionId(lock(&self.state).highest_logged)
    }

    /// The tables that have rows here, or have had since they were last cleared.
    pub fn tables(&self) -> Vec<TableId> {
        let mut tables: Vec<_> = lock(&self.state).tables.keys().copied().collect();
        tables.sort();
        tables
    }

    /// The committed rows of each table that has any, with the definition that it first came with.
    pub fn contents(&self) -> Vec<(Arc<TableDef>, Shard)> {
        let state = lock(&self.state);
        let tables = state.tables.values().filter(|table| !table.shard.is_empty());
        tables.map(|table| (table.definition.clone(), table.shard.clone())).collect()
    }

    pub fn directory(&self) -> &Path {
        &self.directory.path
    }

    fn take_numbers(&self, count: u64) -> u64 {
        self.next_number.fetch_add(count, Ordering::Relaxed)
    }

    fn record<'a>(&self, id: TransactionId, transaction: &'a Transaction, known: &[bool]) -> Record<'a> {
        let tables = transaction.tables.iter().zip(known);
        Record {
            transaction: id,
            is_prepared: transaction.is_prepared,
            next_number: self.next_number.load(Ordering::Relaxed),
            catalog_frames: lock(&self.state).catalog_frames,
            tables: tables.map(|(changes, &is_known)| TableRecord::new(changes, is_known)).collect(),
        }
    }

    /// Takes a transaction out of the state and makes its changes durable. The caller must put them back
    /// or apply them before it lets go of the gate.
    fn write(
        &self,
        id: TransactionId,
        is_prepared: bool,
    ) -> Result<Option<(Transaction, RwLockReadGuard<'_, ()>)>> {
        let gate = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        let mut state = lock(&self.state);
        if state.unlogged.is_some() && state.transactions.contains_key(&id) {
            // The record would name files that the log has not heard of.
            drop((state, gate));
            self.restart_log(&[], false).inspect_err(|_| self.abort(id))?;
            return self.write(id, is_prepared);
        }
        let Some(mut transaction) = state.transactions.remove(&id) else { return Ok(None) };
        if state.is_destroyed {
            return Err(Error::new(
                Code::Restarted,
                format!("{} has been given up", self.directory.path.display()),
            ));
        }
        let known = state.settle(&mut transaction);
        (state.highest_logged, state.has_log_grown) = (state.highest_logged.max(id.0), true);
        drop(state);

        transaction.is_prepared = is_prepared;
        if transaction.stored_segments().next().is_some() {
            self.sync_directory()?;
        }
        let written = self.log.write(&self.record(id, &transaction, &known));
        transaction.set_listed(written.is_ok() || self.log.is_in_doubt());
        written.map(|()| Some((transaction, gate)))
    }

    fn insert(
        &self,
        id: TransactionId,
        table: &Arc<TableDef>,
        segments: impl Iterator<Item = LiveSegment>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        state.changes(id, table).insert(segments);
        while let Some(piece) = state.changes(id, table).overflow() {
            drop(state);
            let merged = self.merge(table, piece)?;
            state = lock(&self.state);
            state.changes(id, table).replace_overflow(&merged);
        }
        Ok(())
    }

    fn sync_directory(&self) -> Result<()> {
        let Directory { disk, path } = &self.directory;
        disk.sync_directory(path).map_err(|cause| Error::io("sync", path, &cause))
    }
}

impl AmpHandle for Amp {
    fn read(&self, transaction: Option<TransactionId>, table: TableId) -> Shard {
        let mut state = lock(&self.state);
        let committed = state.shard(table);
        let transaction = transaction.and_then(|id| state.transactions.get_mut(&id));
        match transaction.and_then(|own| own.tables.iter_mut().find(|changes| changes.table.id == table)) {
            Some(changes) => changes.view(&committed),
            None => committed,
        }
    }

    fn write_segment(
        &self,
        table: &Arc<TableDef>,
        hashes: &[u32],
        columns: &[Vector],
    ) -> Result<Arc<Segment>> {
        // A row's place among those with its hash takes few bits, and the base makes it unique.
        let (mut uniqueness, mut greatest) = (vec![0; hashes.len()], 0);
        for row in 1..hashes.len() {
            uniqueness[row] = (uniqueness[row - 1] + 1) * i64::from(hashes[row] == hashes[row - 1]);
            greatest = greatest.max(uniqueness[row]);
        }
        let base = self.take_numbers(greatest as u64 + 1) as i64;
        uniqueness.iter_mut().for_each(|value| *value += base);
        Segment::new(&self.directory, || self.take_numbers(1), table, hashes, uniqueness, columns)
    }

    fn change(&self, transaction: TransactionId, table: &Arc<TableDef>, change: Change) -> Result<()> {
        match change {
            Change::Insert(segments) => {
                self.insert(transaction, table, segments.into_iter().map(Into::into))?
            }
            Change::Delete { segment, rows } => {
                assert!(rows.is_sorted_by(|a, b| a < b) && rows.last() < Some(&(segment.len() as u32)));
                let marks = DeleteMarks::of(segment.len(), &rows).into();
                let mut state = lock(&self.state);
                let committed = state.shard(table.id);
                if state.changes(transaction, table).delete(&committed, &segment, marks)?.is_some() {
                    return Err(Error::new(
                        Code::Internal,
                        format!("a row of \"{}\" was deleted twice", table.name),
                    ));
                }
            }
            Change::Rewrite { segment: old, columns } => {
                let segment = old.segment.rewrite(&self.directory, self.take_numbers(1), table, &columns)?;
                let rows = old.live_marks(0..segment.len() as u32).into();
                let mut new = LiveSegment { segment, deleted: old.deleted };
                let mut state = lock(&self.state);
                let committed = state.shard(table.id);
                let changes = state.changes(transaction, table);
                if let Some(deleted_since) = changes.delete(&committed, &old.segment, rows)? {
                    new.mark(&deleted_since);
                }
                changes.insert([new].into_iter());
            }
            Change::Clear => {
                let subtables = table.subtables().map(|(_, subtable)| Arc::new(subtable));
                let mut state = lock(&self.state);
                subtables.chain([table.clone()]).for_each(|it| state.changes(transaction, &it).clear());
            }
        }
        Ok(())
    }

    fn export(&self, id: TransactionId, chosen: &dyn Fn(&TableDef) -> bool) -> Export {
        let state = lock(&self.state);
        let tables = state.transactions.get(&id).into_iter().flat_map(|transaction| &transaction.tables);
        Export::of(tables.filter(|changes| chosen(&changes.table)))
    }

    fn import(&self, id: TransactionId, table: &Arc<TableDef>, delta: Delta) -> Result<()> {
        match delta {
            Delta::Clear => {
                lock(&self.state).changes(id, table).clear();
                Ok(())
            }
            Delta::Delete(ids) => self.import_deletes(id, table, &ids),
            Delta::Insert(parcel) => self.import_rows(id, table, parcel),
            Delta::Segment(shipment) => self.import_segment(id, table, *shipment),
        }
    }

    fn commit_alone(&self, id: TransactionId) -> Result<()> {
        if let Some((mut transaction, _gate)) = self.write(id, false)? {
            let mut state = lock(&self.state);
            transaction.tables.iter_mut().for_each(|changes| state.apply(changes));
        }
        Ok(())
    }

    fn prepare(&self, id: TransactionId) -> Result<()> {
        if let Some((transaction, _gate)) = self.write(id, true)? {
            lock(&self.state).transactions.insert(id, transaction);
        }
        Ok(())
    }

    fn log_frames(&self) -> u64 {
        self.log.frames()
    }

    fn commit(&self, id: TransactionId, catalog_frames: u64) {
        let mut state = lock(&self.state);
        state.catalog_frames = state.catalog_frames.max(catalog_frames);
        let Some(mut transaction) = state.transactions.remove(&id) else { return };
        assert!(transaction.is_prepared, "a transaction prepares before it commits");
        transaction.tables.iter_mut().for_each(|changes| state.apply(changes));
        drop(state);
    }

    fn abort(&self, id: TransactionId) {
        let transaction = lock(&self.state).transactions.remove(&id);
        transaction.inspect(|transaction| transaction.set_listed(false));
    }

    fn checkpoint(&self) -> Result<()> {
        let _alone = lock(&self.maintenance);
        self.flush()
    }

    fn maintain(&self, is_idle: bool) -> Result<bool> {
        let _alone = lock(&self.maintenance);
        if self.is_checkpoint_due() { self.flush().map(|()| true) } else { self.compact(is_idle) }
    }
}
