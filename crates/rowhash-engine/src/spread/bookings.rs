//! What a node keeps for another node's query: pinned shards, memory, and programs that are running.
//!
//! The coordinator has a [`Booking`] on each. A cursor outlives its transaction and even its epoch, so neither of
//! those ends a booking. Dropping it does, by a message that a thread sends later. That thread also asks the
//! coordinators of what is kept here whether they still want it, since the message may never come.
//!
//! Invariant: nothing is kept for long after its booking is dropped, its coordinator is down, or this node is cut off.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use rowhash_amp::Shard;
use rowhash_core::interrupt::Cause;
use rowhash_core::{AmpId, Code, Error, NodeId, Result, TableId};
use serde::{Deserialize, Serialize};

use super::part::Part;
use super::relay::Whole;
use super::requests::{Release, Unwanted};
use super::restarted;
use crate::cursor::Means;
use crate::remote::Visit;
use crate::transaction::Rows;
use crate::{Database, lock};

/// How often coordinators are asked, and how long one is waited for.
const ROUND: Duration = Duration::from_millis(500);
/// The thread ends when it has had nothing to do for this long.
const IDLE_MAX: Duration = Duration::from_secs(10);

/// The number is random, so that a coordinator that has started again uses none of its former ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BookingId {
    pub coordinator: NodeId,
    number: u64,
}

/// That of the booking on a view's shards.
pub type ViewId = BookingId;

pub struct Booking {
    pub id: BookingId,
    /// Those to tell when it is dropped.
    pub nodes: Vec<NodeId>,
    database: Database,
}

#[derive(Clone)]
pub enum Holding {
    View(Arc<Rows>),
    /// Memory for a part that has yet to start.
    Room(Arc<Means>),
    /// The network owns it.
    Part(Weak<Part>),
    Whole(Arc<Whole>),
}

#[derive(Default)]
pub struct Registry(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    bookings: HashSet<BookingId>,
    dropped: BTreeMap<NodeId, Vec<BookingId>>,
    holdings: HashMap<BookingId, Holding>,
    /// Only while the thread has work, so that the database can close.
    home: Option<Database>,
    has_thread: bool,
}

impl BookingId {
    /// For a view with no shard on another node.
    pub const NONE: Self = Self { coordinator: NodeId::FIRST, number: 0 };
}

impl Booking {
    /// It must be made before any node is asked to keep something under it.
    pub fn new(database: &Database, coordinator: NodeId, nodes: Vec<NodeId>) -> Self {
        let id = BookingId { coordinator, number: fastrand::u64(1..) };
        lock(&database.spread().0.0).bookings.insert(id);
        Self { id, nodes, database: database.clone() }
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        let (registry, id) = (self.database.spread(), self.id);
        let mut state = lock(&registry.0.0);
        state.bookings.remove(&id);
        if !self.nodes.is_empty() {
            self.nodes.iter().for_each(|&node| state.dropped.entry(node).or_default().push(id));
            registry.employ(&mut state, &self.database);
            registry.0.1.notify_one();
        }
    }
}

impl Registry {
    pub fn hold(&self, database: &Database, id: BookingId, holding: Holding) {
        let mut state = lock(&self.0.0);
        let former = state.holdings.insert(id, holding);
        self.employ(&mut state, database);
        drop((state, former));
    }

    pub fn find(&self, id: BookingId) -> Option<Holding> {
        lock(&self.0.0).holdings.get(&id).cloned()
    }

    pub fn rows(&self, view: ViewId) -> Result<Arc<Rows>> {
        match self.find(view) {
            Some(Holding::View(rows)) => Ok(rows),
            _ => Err(gone()),
        }
    }

    pub fn remove(&self, id: BookingId) -> Option<Holding> {
        lock(&self.0.0).holdings.remove(&id)
    }

    /// Also stops whatever runs under it.
    pub fn release(&self, id: BookingId) {
        match self.remove(id) {
            Some(Holding::Room(means)) => means.watch.interrupt.raise(Cause::Aborted),
            Some(Holding::Part(part)) => part.upgrade().iter().for_each(|part| part.halt()),
            Some(Holding::Whole(whole)) => whole.interrupt.raise(Cause::Aborted),
            Some(Holding::View(_)) | None => {}
        }
    }

    /// Those of `ids` that this node has no booking on.
    pub fn unwanted(&self, mut ids: Vec<BookingId>) -> Vec<BookingId> {
        let state = lock(&self.0.0);
        ids.retain(|id| !state.bookings.contains(id));
        ids
    }

    fn employ(&self, state: &mut State, database: &Database) {
        state.home.get_or_insert_with(|| database.clone());
        if !state.has_thread {
            let registry = Self(self.0.clone());
            // It may be the last to hold a program, which is dropped as deeply as it was planned.
            let thread =
                std::thread::Builder::new().name("bookings".into()).stack_size(Database::STACK_BYTES);
            state.has_thread = thread.spawn(move || registry.tend()).is_ok();
        }
    }

    fn tend(&self) {
        let ((state, changed), mut asked, mut worked) = (&*self.0, Instant::now(), Instant::now());
        loop {
            let waited = changed.wait_timeout_while(lock(state), ROUND, |state| state.dropped.is_empty());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let home = if state.holdings.is_empty() { state.home.take() } else { state.home.clone() };
            let Some(database) = home else {
                if worked.elapsed() < IDLE_MAX {
                    continue;
                }
                state.has_thread = false;
                return;
            };
            let (dropped, mut held) = (std::mem::take(&mut state.dropped), BTreeMap::<_, Vec<_>>::new());
            if asked.elapsed() >= ROUND {
                state.holdings.keys().for_each(|&id| held.entry(id.coordinator).or_default().push(id));
                asked = Instant::now();
            }
            drop(state);
            self.settle(&database, dropped, held);
            worked = Instant::now();
        }
    }

    fn settle(
        &self,
        database: &Database,
        dropped: BTreeMap<NodeId, Vec<BookingId>>,
        held: BTreeMap<NodeId, Vec<BookingId>>,
    ) {
        let (store, epoch) = (database.store(), database.store().epoch());
        let patience = || {
            let started = Instant::now();
            move || match started.elapsed() < ROUND {
                true => Ok(()),
                false => Err(Error::new(Code::NodeUnreachable, "a node is slow to answer")),
            }
        };
        let releases = dropped.into_iter().map(|(node, ids)| (node, Release(ids)));
        database.ask_all(&epoch, releases.collect(), &patience());
        // Each is asked alone, since one that is down would end the wait for all.
        for (node, ids) in held {
            let is_lost = || store.require_lease().is_err() || !store.topology().up().any(|up| up == node);
            let unwanted = match is_lost() {
                true => ids,
                false => database.ask(&epoch, node, Unwanted(ids), &patience()).unwrap_or_default(),
            };
            unwanted.into_iter().for_each(|id| self.release(id));
        }
    }
}

/// A shard of a view, on the node that has its AMP.
pub fn pinned(visit: &Visit, view: ViewId, table: TableId, amp: AmpId) -> Result<Shard> {
    Ok(visit.database.spread().rows(view)?.get(table, amp).cloned().unwrap_or_default())
}

pub fn gone() -> Error {
    restarted("A node let go of the query's rows while it could not reach the session's node.")
}
