//! A node that has its seat: it answers the others, and comes back by itself after it was fenced.
//!
//! Invariant: it proposes to start only when a leader that reaches it says that it may, and it has caught up with
//! the log. So a node that is still cut off in any way does not come and go.

mod presence;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::Replica;
use serde::{Deserialize, Serialize};

use super::lease::Lease;
use super::ledger::{Answer, BEAT, Beat, Order};
use super::probes::{self, Probes};
use super::steward::Steward;
use crate::consensus::{Consensus, Post, Runtime, Seat, encode};
use crate::exchange::Exchange;
use crate::lock;

/// A node that answers beats but applies nothing for this long would hold up the others. Its disk may have hung.
const STUCK: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Beat(Beat),
    Probe,
    /// Asks the leader whether this node is still a member, and for a round at once.
    Greet(NodeId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Arriving,
    /// The others may take it for up, and its AMPs are not open yet.
    Opening,
    Open,
    Leaving,
    Stopped,
}

pub struct Member {
    pub seat: Seat,
    pub replica: Replica,
    pub consensus: Consensus,
    pub post: Arc<Post>,
    pub lease: Arc<Lease>,
    pub probes: Mutex<Probes>,
    exchange: OnceLock<Exchange>,
    runtime: Arc<Runtime>,
    phase: Mutex<Phase>,
    phase_changed: Condvar,
    last_beat: Mutex<Option<(Instant, Beat)>>,
    /// Since when it has been behind the log without applying more than this many entries.
    behind: Mutex<Option<(Instant, u64)>>,
    dropped: OnceLock<Instant>,
    is_admitting: AtomicBool,
    steward: OnceLock<Thread>,
}

impl Member {
    pub fn new(
        seat: Seat,
        replica: Replica,
        consensus: Consensus,
        post: Arc<Post>,
        runtime: Arc<Runtime>,
    ) -> Self {
        Self {
            seat,
            replica,
            consensus,
            post,
            lease: Lease::new().into(),
            probes: Mutex::default(),
            exchange: OnceLock::new(),
            runtime,
            phase: Phase::Arriving.into(),
            phase_changed: Condvar::new(),
            last_beat: Mutex::default(),
            behind: Mutex::default(),
            dropped: OnceLock::new(),
            is_admitting: false.into(),
            steward: OnceLock::new(),
        }
    }

    pub fn start_threads(self: &Arc<Self>) -> Result<()> {
        let mut steward = Steward::default();
        let thread = self.repeat("rowhash-steward", move |member| steward.round(member))?;
        let _ = self.steward.set(thread.thread().clone());
        let mut known = None;
        self.repeat("rowhash-probes", move |member| {
            probes::round(member);
            if let Some(leader) =
                member.consensus.leader().filter(|&leader| known.replace(leader) != Some(leader))
            {
                tracing::info!("{leader} is the leader");
            }
        })?;
        self.repeat("rowhash-keeper", |member| member.keep()).map(drop)
    }

    /// Runs `work`, which may wait, on another thread.
    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let member = self.clone();
        self.runtime.spawn_blocking(move || work(&member));
    }

    pub fn open(&self, exchange: Exchange) {
        let _ = self.exchange.set(exchange);
        self.set_phase(Phase::Open);
    }

    pub fn exchange(&self) -> Result<&Exchange> {
        self.exchange.get().ok_or_else(|| self.post.starting())
    }

    pub fn start_admitting(&self) {
        self.is_admitting.store(true, Ordering::Release);
    }

    pub fn require_admitting(&self) -> Result<()> {
        if self.is_admitting.load(Ordering::Acquire) { Ok(()) } else { Err(self.post.starting()) }
    }

    /// Answers another node's engine.
    pub fn serve(&self, request: &[u8]) -> Result<Vec<u8>> {
        let opened = self.phase_changed.wait_while(lock(&self.phase), |phase| *phase == Phase::Opening);
        drop(opened.unwrap_or_else(PoisonError::into_inner));
        self.exchange()?;
        self.replica.serve(request)
    }

    pub fn answer(&self, request: Request) -> Result<Vec<u8>> {
        Ok(match request {
            Request::Beat(beat) => encode(&self.obey(beat)),
            Request::Probe => Vec::new(),
            Request::Greet(node) => encode(&self.as_leader(|| {
                self.hasten();
                // A dropped node must run until its vote has passed to another.
                Ok(self.replica.topology().nodes.contains_key(&node)
                    || self.consensus.roll().nodes.contains(&node))
            })?),
        })
    }

    pub fn obey(&self, beat: Beat) -> Answer {
        let is_leaving = matches!(self.phase(), Phase::Leaving | Phase::Stopped);
        let surrenders = self.is_stuck(beat.committed) || is_leaving || beat.order == Order::Surrender;
        match beat.order {
            _ if surrenders => self.lease.surrender(),
            Order::Serve(Some(stamp)) if self.replica.topology().epoch >= beat.epoch => {
                self.lease.renew(stamp)
            }
            _ => {}
        }
        *lock(&self.last_beat) = Some((Instant::now(), beat));
        Answer {
            stamp: (!surrenders).then(|| self.lease.stamp()),
            unreachable: lock(&self.probes).unreachable(),
        }
    }

    pub fn is_stuck(&self, committed: u64) -> bool {
        let (own, mut behind) = (self.consensus.applied(), lock(&self.behind));
        *behind = (own < committed).then(|| behind.filter(|it| it.1 == own).unwrap_or((Instant::now(), own)));
        behind.is_some_and(|(since, _)| since.elapsed() > STUCK)
    }

    /// Has the next round come at once, if this node leads.
    fn hasten(&self) {
        self.steward.get().into_iter().for_each(Thread::unpark);
    }

    fn phase(&self) -> Phase {
        *lock(&self.phase)
    }

    fn set_phase(&self, phase: Phase) {
        *lock(&self.phase) = phase;
        self.phase_changed.notify_all();
    }

    fn repeat(
        self: &Arc<Self>,
        name: &str,
        mut round: impl FnMut(&Arc<Self>) + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let member = self.clone();
        let rounds = move || {
            while member.phase() != Phase::Stopped {
                round(&member);
                std::thread::park_timeout(BEAT);
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(rounds);
        thread.map_err(|cause| Error::new(Code::Limit, format!("cannot start a thread: {cause}")))
    }
}

pub fn stopped() -> Error {
    Error::new(Code::ShuttingDown, "this node is shutting down")
}
