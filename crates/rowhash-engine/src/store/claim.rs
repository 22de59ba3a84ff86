//! Takes locks on this node's AMPs, for its own transactions and for other nodes'.
//!
//! Invariant: after an error a request may still be queued, until the rollback that must follow.

use std::sync::Arc;
use std::time::Duration;

use rowhash_amp::{LockTarget, TransactionId};
use rowhash_core::{AmpId, Code, Error, LockMode, Result, TableId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::epoch::restarted;
use super::{Epoch, Guest};
use crate::Database;
use crate::remote::Visit;
use crate::snapshot::name_key;

/// A database is locked as a table whose id has this bit, which no catalog has. Its names are the rows.
const NAMES: u64 = 1 << 39;
/// A waiter looks for a deadlock after this long, and then at doubling intervals up to the longest.
const PATIENCE_FIRST: Duration = Duration::from_millis(4);
const PATIENCE_MAX: Duration = Duration::from_millis(64);

/// How a transaction asks for locks on something.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Demand<Name> {
    pub transaction: TransactionId,
    pub mode: LockMode,
    pub nowait: bool,
    /// For errors.
    pub name: Name,
}

/// Locks that another node is to take, in order.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    demand: Demand<String>,
    locks: Vec<(AmpId, LockTarget)>,
}

impl Demand<&str> {
    /// The table whose rows are the names in a database.
    pub fn names_of(database: &str) -> TableId {
        TableId(NAMES | (xxh3_64(&name_key(database)) % NAMES))
    }

    pub fn claim(self, locks: Vec<(AmpId, LockTarget)>) -> Claim {
        let Self { transaction, mode, nowait, name } = self;
        Claim { demand: Demand { transaction, mode, nowait, name: name.into() }, locks }
    }

    /// Takes a lock on an AMP that this node acts for. If it must wait, it first calls `start_waiting` and keeps
    /// what that gives meanwhile. An error of `patience` ends the wait.
    pub fn acquire<Waiting>(
        self,
        database: &Database,
        epoch: &Arc<Epoch>,
        (amp, target): (AmpId, LockTarget),
        start_waiting: impl FnOnce() -> Waiting,
        patience: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let locks = epoch.locks(amp).ok_or_else(restarted)?;
        if locks.acquire(self.transaction, target, self.mode) {
            return Ok(());
        }
        epoch.require_current()?;
        let wanted = || self.describe(target);
        if self.nowait {
            let message = format!("NOWAIT was given, and another transaction is in the way of {}", wanted());
            return Err(Error::new(Code::LockNotAvailable, message));
        }
        let (mut interval, _waiting) = (PATIENCE_FIRST, start_waiting());
        while !locks.wait(self.transaction, interval) {
            patience()?;
            epoch.require_current()?;
            database.store().require_lease()?;
            if database.is_victim(epoch, self.transaction) {
                return Err(Error::new(Code::Deadlock, "the transaction was rolled back to end a deadlock")
                    .detail(format!("It was waiting for {}.", wanted()))
                    .hint("Run the transaction again."));
            }
            interval = (interval * 2).min(PATIENCE_MAX);
        }
        epoch.require_current()
    }

    fn describe(self, target: LockTarget) -> String {
        let Self { mode, name, .. } = self;
        match target {
            LockTarget::Row(table, _) if table.0 & NAMES != 0 => {
                format!("the {mode} lock on the name \"{name}\"")
            }
            LockTarget::Row(_, hash) => format!("the {mode} lock on row hash {hash:08X} of table \"{name}\""),
            LockTarget::Table(table) if table.0 & NAMES == 0 => {
                format!("the {mode} lock on table \"{name}\"")
            }
            _ => format!("the {mode} lock on database \"{name}\""),
        }
    }
}

impl Claim {
    /// Waits for the locks, and gives the guest that holds them.
    pub fn take(&self, visit: &Visit) -> Result<Arc<Guest>> {
        let Demand { transaction, mode, nowait, ref name } = self.demand;
        let (demand, guest) =
            (Demand { transaction, mode, nowait, name: &**name }, visit.epoch.guest(transaction)?);
        visit.epoch.admit(visit.from, &|| guest.require_alive())?;
        for &lock in &self.locks {
            demand.acquire(visit.database, &visit.epoch, lock, || (), || guest.require_alive())?;
            // A request that is withdrawn looks like one that is granted.
            guest.require_alive()?;
        }
        Ok(guest)
    }
}
