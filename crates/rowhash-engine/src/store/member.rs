//! What only a node of a cluster does: holding a lease, proposing commands, and waiting for the log.
//!
//! Invariant: every wait here ends when the node has been without a lease for [`LEASE_WAIT`].

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};

use super::epoch::restarted;
use super::state::{Action, Command, Receipt, Verdict};
use super::{Epoch, Own, Record, Store, read, write};
use crate::link::{Link, Patience};
use crate::lock;
use crate::remote::{decode, encode};
use crate::topology::Change;

/// Longer than an election takes.
const LEASE_WAIT: Duration = Duration::from_secs(8);
/// For a command to be applied, or for a node's copies to open, while the node has a lease.
const LOG_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Member {
    link: RwLock<Option<Arc<dyn Link>>>,
    /// It has started, and is not fenced as far as it knows.
    pub is_up: AtomicBool,
    /// When the lease was first and last found missing, if it has not been seen since.
    lapse: Mutex<Option<(Instant, Instant)>>,
    has_lapsed: AtomicBool,
    /// The serials of the commands whose verdicts are awaited.
    awaited: Mutex<BTreeSet<u64>>,
}

impl Store {
    pub fn is_member(&self) -> bool {
        self.member.is_some()
    }

    /// `None` until a directory that joins has been given one.
    pub fn node(&self) -> Option<NodeId> {
        lock(&self.own).node
    }

    pub fn set_node(&self, node: NodeId) -> Result<()> {
        let mut own = lock(&self.own);
        let named = Own { node: Some(node), ..own.clone() };
        self.log.write(&Record::Own(named.clone()))?;
        *own = named;
        Ok(())
    }

    pub fn mark(&self) -> Option<Vec<u8>> {
        lock(&self.mark).clone()
    }

    /// `None` outside a cluster.
    pub fn link(&self) -> Option<Arc<dyn Link>> {
        read(&self.member.as_ref()?.link).clone()
    }

    pub fn set_link(&self, link: Option<Arc<dyn Link>>) {
        if let Some(member) = &self.member {
            let _former = std::mem::replace(&mut *write(&member.link), link);
        }
    }

    /// Says whether the node has a lease, and fails if it has had none for long.
    fn has_lease(&self) -> Result<bool> {
        let Some(member) = &self.member else { return Ok(true) };
        let has_lease = read(&member.link).as_ref().map(|link| link.has_lease()).ok_or_else(cut_off)?;
        if has_lease && member.is_up.load(Ordering::SeqCst) {
            if member.has_lapsed.load(Ordering::Relaxed) {
                member.has_lapsed.store(false, Ordering::Relaxed);
                *lock(&member.lapse) = None;
            }
            return Ok(true);
        }
        let (mut lapse, now) = (lock(&member.lapse), Instant::now());
        // If nobody has looked for a while, the lease may have come and gone.
        let since = lapse.filter(|(_, seen)| now - *seen < LEASE_WAIT).map_or(now, |(since, _)| since);
        *lapse = Some((since, now));
        member.has_lapsed.store(true, Ordering::Relaxed);
        if now - since < LEASE_WAIT { Ok(false) } else { Err(cut_off()) }
    }

    /// Fails once this node has been cut off from the majority for some seconds. It is for ending waits, and
    /// does not wait itself.
    pub fn require_lease(&self) -> Result<()> {
        self.has_lease().map(drop)
    }

    /// Whether a request could start now, without a wait for the lease.
    pub fn is_serving(&self) -> bool {
        self.has_lease().unwrap_or(false)
    }

    /// Returns at a moment when the others cannot have fenced this node.
    #[inline]
    pub fn await_lease(&self, patience: Patience) -> Result<()> {
        while self.member.is_some() && !self.has_lease()? {
            patience()?;
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// Says that what has been read so far under the epoch's locks was read while they held.
    #[inline]
    pub fn confirm(&self, epoch: &Epoch) -> Result<()> {
        self.await_lease(&|| epoch.require_current())?;
        epoch.require_current()
    }

    /// How many commands this node has applied.
    pub fn applied(&self) -> u64 {
        lock(&self.state).sequence
    }

    /// A node that has applied this many commands knows of every change to the topology that this one does.
    pub fn changed_at(&self) -> u64 {
        lock(&self.state).changed_at
    }

    /// Waits until this node has started and applied so many commands.
    pub fn reach(&self, sequence: u64) -> Result<()> {
        let mut started = None;
        loop {
            let state = lock(&self.state);
            if state.sequence >= sequence && self.is_started() {
                return Ok(());
            }
            drop(self.moved.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner));
            self.bear(*started.get_or_insert_with(Instant::now))?;
        }
    }

    /// Another node's epoch, which this one has [reached](Self::reach). It fails if this node is past it.
    pub fn reach_epoch(&self, number: u64) -> Result<Arc<Epoch>> {
        Some(self.epoch()).filter(|epoch| epoch.topology.epoch == number).ok_or_else(restarted)
    }

    fn bear(&self, started: Instant) -> Result<()> {
        if started.elapsed() < LOG_WAIT {
            return self.require_lease();
        }
        Err(Error::new(Code::NodeUnreachable, "the cluster's log has not moved on for a minute")
            .hint("Look at the nodes' logs, and at their disks."))
    }

    /// After the outer error the command may or may not be applied.
    pub(super) fn propose(&self, member: &Member, action: Action, patience: Patience) -> Result<Verdict> {
        let (link, mut awaited) = (self.link().ok_or_else(cut_off)?, lock(&member.awaited));
        let serial = self.next_transaction();
        awaited.insert(serial.0);
        let floor = *awaited.first().expect("one has just been added");
        drop(awaited);
        let (receipt, started) =
            (Receipt { node: self.epoch().node, serial: serial.0, floor }, Instant::now());
        let command = encode(&Command { receipt: Some(receipt), action });
        let patience = || patience().and_then(|()| self.bear(started));
        let reply = self.cover(serial).and_then(|()| decode(&link.propose(command, &patience)?));
        // It may have been applied all the same, or within a snapshot.
        let verdict = reply.or_else(|error| lock(&self.state).verdict(receipt).ok_or(error));
        lock(&member.awaited).remove(&serial.0);
        verdict
    }

    /// Has the epoch ended, as soon as this node can, because something of it cannot be settled otherwise.
    pub fn doubt(&self, epoch: &Arc<Epoch>) {
        let Some(link) = self.link().as_ref().map(Arc::downgrade) else { return };
        if epoch.has_ended() || epoch.is_doubted.swap(true, Ordering::SeqCst) {
            return;
        }
        let (doubted, action) =
            (epoch.clone(), Action::Change(Change::Restart { epoch: epoch.topology.epoch }));
        let command = encode(&Command { receipt: None, action });
        let restart = move || {
            while let Some(link) = link.upgrade().filter(|_| !doubted.has_ended()) {
                let _ = link.propose(command.clone(), &|| doubted.require_current());
                thread::sleep(POLL);
            }
        };
        tracing::warn!("Restarting epoch {}, in which something is in doubt", epoch.topology.epoch);
        if thread::Builder::new().name("rowhash-restart".into()).spawn(restart.clone()).is_err() {
            restart();
        }
    }

    /// Ends all that runs, and leaves what has prepared for the next start to settle.
    pub fn close(&self) {
        self.epoch().close();
        self.set_link(None);
    }
}

fn cut_off() -> Error {
    Error::new(Code::NodeUnreachable, "this node is cut off from the majority of the cluster")
        .detail("It serves nothing meanwhile, since the others may have gone on without it.")
        .hint("Connect to another node, or start those that are down.")
}
