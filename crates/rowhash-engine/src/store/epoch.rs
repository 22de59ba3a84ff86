//! One epoch of the [topology](crate::topology) as this node sees it.
//!
//! Each has lock tables of its own, so a new one begins with no lock held. A transaction of an old one may still
//! read and change rows, but can neither answer with them nor commit.
//!
//! Invariant: an epoch has ended on a node before anything of the next shows there.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rowhash_amp::{Amp, AmpHandle, Locks, TransactionId};
use rowhash_core::{AmpId, AmpMap, Code, Error, NodeId, Result};

use super::copies::OpenCopies;
use super::deadlock::Deadlocks;
use super::gate::Turnstile;
use super::guest::Guests;
use crate::topology::{AmpCopy, Copies, Standing, Topology};

pub struct Epoch {
    /// As it was when the epoch began.
    pub topology: Arc<Topology>,
    /// This one.
    pub node: NodeId,
    /// For each AMP, its acting copy if that is here, and its locks.
    acting: Vec<Option<(Arc<Amp>, Locks)>>,
    nodes: Vec<NodeId>,
    is_whole: bool,
    has_ended: AtomicBool,
    /// Its end has been asked for.
    pub(super) is_doubted: AtomicBool,
    pub(super) copies: Arc<OpenCopies>,
    pub(super) guests: Mutex<Guests>,
    /// The database is closing, and what has prepared must stay for the next open to settle.
    pub(super) is_closed: AtomicBool,
    pub(super) turnstile: Turnstile,
    pub(super) deadlocks: Mutex<Deadlocks>,
}

impl Epoch {
    pub(super) fn new(topology: &Arc<Topology>, node: NodeId, copies: &Arc<OpenCopies>) -> Self {
        let amps = &topology.layout.amps;
        let here = |copy: &AmpCopy| copies.get(copy.id).ok().filter(|_| copy.node == node);
        let acting = amps.iter().map(|amp| Some((here(amp.acting()?)?, Locks::default()))).collect();
        let nodes: BTreeSet<_> = amps.iter().filter_map(Copies::acting).map(|copy| copy.node).collect();
        let has_primaries = amps.iter().all(|amp| amp.primary.standing == Standing::InService);
        Self {
            topology: topology.clone(),
            node,
            acting,
            nodes: Vec::from_iter(nodes),
            is_whole: has_primaries && topology.lost.is_empty(),
            has_ended: false.into(),
            is_doubted: false.into(),
            copies: copies.clone(),
            guests: Mutex::default(),
            is_closed: false.into(),
            turnstile: Turnstile::default(),
            deadlocks: Mutex::default(),
        }
    }

    pub fn map(&self) -> &Arc<AmpMap> {
        &self.topology.layout.map
    }

    /// The AMP, if this node acts for it.
    pub fn local(&self, amp: AmpId) -> Option<&dyn AmpHandle> {
        self.acting.get(amp.index())?.as_ref().map(|(copy, _)| &**copy as _)
    }

    /// An AMP that this node is known to act for.
    pub fn amp(&self, amp: AmpId) -> &dyn AmpHandle {
        self.local(amp).expect("the AMP is on this node")
    }

    /// Those that this node acts for.
    pub fn amps(&self) -> impl Iterator<Item = (AmpId, &dyn AmpHandle)> {
        self.map().amps().filter_map(|amp| Some((amp, self.local(amp)?)))
    }

    /// `None` if no copy is in service.
    pub fn acting(&self, amp: AmpId) -> Option<&AmpCopy> {
        self.topology.layout.amps[amp.index()].acting()
    }

    pub fn acting_node(&self, amp: AmpId) -> Option<NodeId> {
        self.acting(amp).map(|copy| copy.node)
    }

    /// Those that act for an AMP, ascending.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// Whether every row of every table is in service.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The AMP's locks, if this node acts for it.
    pub fn locks(&self, amp: AmpId) -> Option<&Locks> {
        self.acting.get(amp.index())?.as_ref().map(|(_, locks)| locks)
    }

    pub(super) fn all_locks(&self) -> impl DoubleEndedIterator<Item = &Locks> {
        self.acting.iter().flatten().map(|(_, locks)| locks)
    }

    /// The gatekeeper goes last, so that whoever it lets through need not wait again.
    pub(super) fn release_all(&self, id: TransactionId) {
        self.all_locks().rev().for_each(|locks| locks.release_all(id));
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    /// Fails with [`Code::Restarted`] once the epoch has ended.
    pub fn require_current(&self) -> Result<()> {
        if self.has_ended() { Err(restarted()) } else { Ok(()) }
    }

    /// Whether it has ended or is about to, so that its locks need not be released.
    pub fn is_doomed(&self) -> bool {
        self.has_ended() || self.is_doubted.load(Ordering::SeqCst)
    }

    pub(super) fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.end();
        self.dismiss_all();
    }
}

pub(super) fn restarted() -> Error {
    Error::new(Code::Restarted, "the transaction was rolled back, because the system changed while it ran")
        .detail("A node failed, returned or could not be reached, or rows were moved between AMPs.")
        .hint("Run the transaction again.")
}
