//! What a node holds for a transaction whose fate is not in its own hands: locks, changes and pinned rows.
//!
//! A request holds the guest for as long as it works, and the last to let go cleans up. So nothing that is
//! still in flight when the transaction or the epoch ends can leave anything behind.
//!
//! Invariant: a guest is dismissed only when its transaction's decision has been applied here, or cannot come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rowhash_amp::{Amp, AmpHandle, Change, Shard, TransactionId};
use rowhash_core::{AmpId, Result, TableDef, TableId};

use super::epoch::restarted;
use super::{Epoch, Moment};
use crate::lock;
use crate::topology::CopyId;
use crate::write::Shelves;

/// A late request is seconds late at most, so the oldest of this many can be forgotten.
const BARRED_MAX: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Guests {
    present: BTreeMap<TransactionId, Arc<Guest>>,
    /// Those that ended while a request of theirs may have been on its way.
    barred: BTreeSet<TransactionId>,
}

pub struct Guest {
    pub shelves: Shelves,
    id: TransactionId,
    epoch: Arc<Epoch>,
    /// Those that it may have changed.
    copies: Mutex<BTreeMap<CopyId, Arc<Amp>>>,
    /// Its latest, with the sequence of the command that pinned it.
    pub(super) moment: Mutex<Option<(u64, Arc<Moment>)>>,
    is_dismissed: AtomicBool,
}

impl Epoch {
    /// The part here of a transaction that has enlisted this node. It is made at first use, and lasts until that
    /// transaction or the epoch ends.
    pub fn guest(self: &Arc<Self>, id: TransactionId) -> Result<Arc<Guest>> {
        let mut guests = lock(&self.guests);
        if self.has_ended() || guests.barred.contains(&id) {
            return Err(restarted());
        }
        let new = || {
            let (shelves, copies, moment, is_dismissed) = Default::default();
            Arc::new(Guest { shelves, id, epoch: self.clone(), copies, moment, is_dismissed })
        };
        Ok(guests.present.entry(id).or_insert_with(new).clone())
    }

    pub(super) fn present_guest(&self, id: TransactionId) -> Option<Arc<Guest>> {
        lock(&self.guests).present.get(&id).cloned()
    }

    /// With `is_barred`, it cannot come back.
    pub(super) fn dismiss(&self, id: TransactionId, is_barred: bool) {
        let mut guests = lock(&self.guests);
        if is_barred && guests.barred.insert(id) && guests.barred.len() > BARRED_MAX {
            guests.barred.pop_first();
        }
        let guest = guests.present.remove(&id);
        drop(guests);
        guest.inspect(|guest| guest.is_dismissed.store(true, Ordering::SeqCst)).into_iter().for_each(
            |guest| {
                // A request of its own may be waiting for a lock.
                if Arc::into_inner(guest).is_none() {
                    self.release_all(id);
                }
            },
        );
    }

    pub(super) fn dismiss_all(&self) {
        let present = std::mem::take(&mut lock(&self.guests).present);
        drop(present);
    }
}

impl Guest {
    /// Fails once its transaction or its epoch has ended.
    pub fn require_alive(&self) -> Result<()> {
        if self.is_dismissed.load(Ordering::SeqCst) { Err(restarted()) } else { self.epoch.require_current() }
    }

    /// With the transaction's changes.
    pub fn shard(&self, table: TableId, amp: AmpId) -> Shard {
        self.epoch.amp(amp).read(Some(self.id), table)
    }

    pub fn change(&self, amp: AmpId, table: &Arc<TableDef>, change: Change) -> Result<()> {
        self.acting(amp)?.change(self.id, table, change)
    }

    /// As [`Self::copy`], for the acting copy of an AMP.
    pub fn acting(&self, amp: AmpId) -> Result<Arc<Amp>> {
        self.copy(self.epoch.acting(amp).ok_or_else(restarted)?.id)
    }

    /// A copy on this node. What the transaction changes there is aborted with the guest, unless it has committed.
    pub fn copy(&self, id: CopyId) -> Result<Arc<Amp>> {
        self.require_alive()?;
        let copy = self.epoch.copies.get(id)?;
        lock(&self.copies).insert(id, copy.clone());
        Ok(copy)
    }

    /// Leaves it to the caller to commit or abort on this copy.
    pub(super) fn disown(&self, id: CopyId) {
        lock(&self.copies).remove(&id);
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if !self.epoch.is_closed.load(Ordering::SeqCst) {
            lock(&self.copies).values().for_each(|copy| copy.abort(self.id));
        }
        // Those of an epoch that has ended are void, and their waiters must fail rather than go on.
        if !self.epoch.has_ended() {
            self.epoch.release_all(self.id);
        }
    }
}
