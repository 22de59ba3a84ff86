//! Lets transactions drain before a planned end of the epoch, so that none is rolled back by it.
//!
//! A transaction passes its own node's turnstile before its first lock, and leaves when it has ended on every
//! node. The gate belongs to the epoch. So it is open again in the next, which also comes if its closer dies.
//!
//! Invariant: while a [`Gate`] is held no transaction has a lock, and every node has applied every commit.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rowhash_amp::TransactionId;
use rowhash_core::{NodeId, Result};
use serde::{Deserialize, Serialize};

use super::requests::Reach;
use super::{Epoch, beside};
use crate::link::Patience;
use crate::remote::{Request, Visit};
use crate::{Database, lock};

const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Turnstile {
    inside: AtomicU64,
    is_closed: AtomicBool,
    /// Each with the nodes that it drains.
    closers: Mutex<BTreeMap<TransactionId, Vec<NodeId>>>,
}

impl Epoch {
    /// Says whether the gate is open. If so, [`Self::leave`] must follow.
    pub fn try_enter(&self) -> bool {
        self.turnstile.inside.fetch_add(1, Ordering::SeqCst);
        let is_open = !self.turnstile.is_closed.load(Ordering::SeqCst);
        if !is_open {
            self.leave();
        }
        is_open
    }

    pub fn leave(&self) {
        self.turnstile.inside.fetch_sub(1, Ordering::SeqCst);
    }

    /// Waits for the gate to open, and fails if the epoch ends instead.
    pub fn await_opening(&self, patience: Patience) -> Result<()> {
        self.wait_while(|| self.turnstile.is_closed.load(Ordering::SeqCst), patience)
    }

    /// Holds up a node that came up after the gate was closed, and whose own turnstile is therefore open.
    pub(super) fn admit(&self, node: NodeId, patience: Patience) -> Result<()> {
        self.wait_while(
            || lock(&self.turnstile.closers).values().any(|nodes| !nodes.contains(&node)),
            patience,
        )
    }

    fn wait_while(&self, must_wait: impl Fn() -> bool, patience: Patience) -> Result<()> {
        while must_wait() {
            self.require_current()?;
            patience()?;
            thread::sleep(POLL);
        }
        self.require_current()
    }

    fn change_closers(&self, change: impl FnOnce(&mut BTreeMap<TransactionId, Vec<NodeId>>)) {
        let mut closers = lock(&self.turnstile.closers);
        change(&mut closers);
        self.turnstile.is_closed.store(!closers.is_empty(), Ordering::SeqCst);
    }
}

/// Dropping it opens it, unless the epoch has ended or is about to.
pub struct Gate {
    database: Database,
    epoch: Arc<Epoch>,
    closer: TransactionId,
    nodes: Vec<NodeId>,
}

impl Gate {
    /// Closes it on every node, and waits for the transactions inside. `None` if they outlast `patience`.
    pub fn close(database: &Database, epoch: &Arc<Epoch>, patience: Duration) -> Result<Option<Self>> {
        let store = database.store();
        let (closer, nodes) = (store.next_transaction(), Vec::from_iter(store.topology().up()));
        let gate = Self { database: database.clone(), epoch: epoch.clone(), closer, nodes };
        let close = || Close { closer, nodes: gate.nodes.clone(), patience };
        let far = gate.nodes.iter().filter(|node| **node != epoch.node).map(|node| (*node, close()));
        let far = Vec::from_iter(far);
        let (mut drained, here) = beside(
            !far.is_empty(),
            || database.ask_all(epoch, far, &|| Ok(())),
            || database.ask(epoch, epoch.node, close(), &|| Ok(())),
        );
        drained.push(here);
        // A request that failed may yet arrive, after the one that opens the gate.
        let drained =
            drained.into_iter().collect::<Result<Option<Vec<_>>>>().inspect_err(|_| store.doubt(epoch))?;
        let Some(sequence) = drained.and_then(|applied| applied.into_iter().max()) else { return Ok(None) };
        let reach = gate.nodes.iter().map(|node| (*node, Reach(sequence))).collect();
        database.ask_all(epoch, reach, &|| epoch.require_current()).into_iter().collect::<Result<()>>()?;
        epoch.require_current()?;
        Ok(store.topology().up().all(|node| gate.nodes.contains(&node)).then_some(gate))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // A node that has yet to hear of the end must not serve rows that have moved.
        if self.epoch.is_doomed() {
            return;
        }
        let open = self.nodes.iter().map(|node| (*node, Open(self.closer))).collect();
        if self.database.ask_all(&self.epoch, open, &|| Ok(())).iter().any(Result::is_err) {
            self.database.store().doubt(&self.epoch);
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Close {
    closer: TransactionId,
    nodes: Vec<NodeId>,
    patience: Duration,
}

impl Request for Close {
    /// How many commands the node had applied when it had drained, if it did.
    type Reply = Option<u64>;

    fn serve(self, Visit { database, epoch, .. }: &Visit) -> Result<Self::Reply> {
        epoch.change_closers(|closers| _ = closers.insert(self.closer, self.nodes));
        let started = Instant::now();
        while epoch.turnstile.inside.load(Ordering::SeqCst) > 0 {
            epoch.require_current()?;
            if started.elapsed() >= self.patience {
                return Ok(None);
            }
            thread::sleep(POLL);
        }
        Ok(Some(database.store().applied()))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Open(TransactionId);

impl Request for Open {
    type Reply = ();

    fn serve(self, visit: &Visit) -> Result<()> {
        visit.epoch.change_closers(|closers| _ = closers.remove(&self.0));
        Ok(())
    }
}
