//! Takes a transaction's locks, as the statement's LOCKING modifiers adjust them.
//!
//! Invariant: an all-AMP lock is taken in AMP order. The first AMP is thus a gatekeeper, at which
//! two rivals for a table queue instead of each getting half of it.

use std::sync::Arc;
use std::time::Duration;

use rowhash_amp::LockTarget;
use rowhash_core::{AmpId, Code, Error, Lifetime, LockMode, Result, RowHash, TableDef, TableId};
use rowhash_plan::{self as plan, LockNeed, Locking, Object};
use xxhash_rust::xxh3::xxh3_64;

use super::Transaction;
use crate::database::Waiting;
use crate::snapshot::{VOLATILE, listed_in, name_key};
use crate::{State, lock};

/// A database is locked as a table whose id has this bit, which no catalog has. Its names are the rows.
const NAMES: u64 = 1 << 39;
/// A waiter looks for a deadlock after this long, and then at doubling intervals up to the longest.
const PATIENCE_FIRST: Duration = Duration::from_millis(4);
const PATIENCE_MAX: Duration = Duration::from_millis(64);

impl Transaction {
    /// Starts a statement with these modifiers, which hold until the next starts. Locks on what
    /// they name are taken now, in the order written.
    pub fn start_statement(&mut self, locking: &[Locking]) -> Result<()> {
        locking.clone_into(&mut self.locking);
        locking.iter().try_for_each(|modifier| match &modifier.target {
            plan::LockTarget::Database(name) => {
                self.lock_names(name, modifier.mode)?;
                self.tables_in(name).iter().try_for_each(|table| self.lock_table(table, modifier.mode))
            }
            plan::LockTarget::Table(table) => self.lock_table(table, modifier.mode),
            plan::LockTarget::Row | plan::LockTarget::RowOf(_) => Ok(()),
        })
    }

    /// Ask for READ to read; a modifier may turn that into ACCESS.
    pub fn lock_table(&self, table: &Arc<TableDef>, mode: LockMode) -> Result<()> {
        self.lock(LockNeed { table, hash: None, mode }).map(drop)
    }

    /// As [`Self::lock_table`], for one row hash. Gives the AMP that owns it.
    pub fn lock_row(&self, table: &Arc<TableDef>, hash: u32, mode: LockMode) -> Result<AmpId> {
        self.lock(LockNeed { table, hash: Some(hash), mode })?;
        Ok(self.amp_map().amp_of(RowHash(hash)))
    }

    pub fn lock_rows(&self, table: &Arc<TableDef>, hashes: &[u32], mode: LockMode) -> Result<()> {
        hashes.iter().try_for_each(|&hash| self.lock_row(table, hash, mode).map(drop))
    }

    pub fn lock_keys(&self, table: &Arc<TableDef>, hashes: &[u32]) -> Result<()> {
        hashes.iter().try_for_each(|&hash| self.lock_key(table, Some(hash)))
    }

    pub fn ask_locked<R: crate::remote::Request>(
        &self,
        _node: rowhash_core::NodeId,
        _table: &Arc<TableDef>,
        _hashes: &[u32],
        _mode: LockMode,
        _request: impl FnOnce(crate::store::Claim) -> R,
    ) -> Result<R::Reply> {
        todo!()
    }

    /// READ on a row hash or a whole table, for a foreign key. No modifier lowers it.
    pub fn lock_key(&self, table: &Arc<TableDef>, hash: Option<u32>) -> Result<()> {
        self.lock_as(LockNeed { table, hash, mode: LockMode::Read }, LockMode::Read, self.has_nowait())
    }

    /// Keeps every other transaction from giving an object this name, or changing the one that has it.
    pub fn lock_name(&self, database: &str, name: &str) -> Result<()> {
        if database == VOLATILE {
            return Ok(());
        }
        let target = LockTarget::Row(names_of(database), xxh3_64(&name_key(name)) as u32);
        self.acquire(AmpId(0), target, LockMode::Exclusive, self.has_nowait(), name)
    }

    /// Locks all the names of a database, whether it exists or not. In any mode, nothing in it can then be
    /// created or dropped by another transaction.
    pub fn lock_names(&self, database: &str, mode: LockMode) -> Result<()> {
        self.acquire(AmpId(0), LockTarget::Table(names_of(database)), mode, self.has_nowait(), database)
    }

    /// In the order in which tables are locked.
    pub fn tables_in(&self, database: &str) -> Vec<Arc<TableDef>> {
        let table =
            |object: &Object| if let Object::Table(table) = object { Some(table.clone()) } else { None };
        let mut tables: Vec<_> = self.snapshot().objects(database).filter_map(table).collect();
        tables.sort_by_key(|table| table.id);
        tables
    }

    /// Takes the locks to alter, rename or drop a table.
    pub fn lock_definition(&self, table: &Arc<TableDef>) -> Result<()> {
        self.lock_name(listed_in(table), &table.name)?;
        self.lock_table(table, LockMode::Exclusive)
    }

    fn has_nowait(&self) -> bool {
        self.locking.iter().any(|modifier| modifier.nowait)
    }

    /// Gives the mode that the modifiers left.
    pub(super) fn lock(&self, need: LockNeed) -> Result<LockMode> {
        let (mode, nowait) = need.under(&self.locking);
        self.lock_as(need, mode, nowait).map(|()| mode)
    }

    fn lock_as(&self, need: LockNeed, mode: LockMode, nowait: bool) -> Result<()> {
        let LockNeed { table, hash, .. } = need;
        let (whole, name, amp_map) = (LockTarget::Table(table.id), &table.name, self.amp_map());
        self.context.watch.activate(hash.map(|hash| amp_map.amp_of(RowHash(hash))));
        match (table.lifetime, hash) {
            (Lifetime::Permanent, Some(hash)) => {
                self.acquire(
                    amp_map.amp_of(RowHash(hash)),
                    LockTarget::Row(table.id, hash),
                    mode,
                    nowait,
                    name,
                )?;
            }
            (Lifetime::Permanent, None) => {
                amp_map.amps().try_for_each(|amp| self.acquire(amp, whole, mode, nowait, name))?;
            }
            // Sessions share only the definition.
            (Lifetime::GlobalTemporary { .. }, _) => {
                let mode = if need.mode == LockMode::Exclusive { need.mode } else { LockMode::Access };
                self.acquire(AmpId(0), whole, mode, nowait, name)?;
            }
            (Lifetime::Volatile { .. }, _) => {}
        }
        if !self.with_snapshot(|snapshot| snapshot.holds(table)) {
            let message = format!("table \"{}\" was changed by another transaction", table.name);
            return Err(Error::new(Code::TableChanged, message).hint("Try again."));
        }
        Ok(())
    }

    /// After an error the request is still queued, until the rollback that must follow.
    fn acquire(
        &self,
        amp: AmpId,
        target: LockTarget,
        mode: LockMode,
        nowait: bool,
        name: &str,
    ) -> Result<()> {
        lock(&self.state).locked.insert(amp);
        let locks = self.epoch.amp(amp).locks();
        if locks.acquire(self.id, target, mode) {
            return Ok(());
        }
        let wanted = || describe(target, mode, name);
        if nowait {
            let message = format!("NOWAIT was given, and another transaction is in the way of {}", wanted());
            return Err(Error::new(Code::LockNotAvailable, message));
        }
        let (mut patience, watch) = (PATIENCE_FIRST, &self.context.watch);
        let _blocked = Waiting::new(watch, State::Blocked);
        while !locks.wait(self.id, patience) {
            watch.interrupt.check()?;
            if self.store().is_victim(self.id) {
                return Err(Error::new(Code::Deadlock, "the transaction was rolled back to end a deadlock")
                    .detail(format!("It was waiting for {}.", wanted()))
                    .hint("Run the transaction again."));
            }
            patience = (patience * 2).min(PATIENCE_MAX);
        }
        Ok(())
    }
}

fn names_of(database: &str) -> TableId {
    TableId(NAMES | (xxh3_64(&name_key(database)) % NAMES))
}

fn describe(target: LockTarget, mode: LockMode, name: &str) -> String {
    match target {
        LockTarget::Row(table, _) if table.0 & NAMES != 0 => {
            format!("the {mode} lock on the name \"{name}\"")
        }
        LockTarget::Row(_, hash) => format!("the {mode} lock on row hash {hash:08X} of table \"{name}\""),
        LockTarget::Table(table) if table.0 & NAMES == 0 => format!("the {mode} lock on table \"{name}\""),
        _ => format!("the {mode} lock on database \"{name}\""),
    }
}
