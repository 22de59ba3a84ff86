//! How a member arrives, returns and leaves.

use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::Replica;
use rowhash_engine::link::Patience;
use rowhash_engine::topology::Change;

use super::{Member, Phase, Request, stopped};
use crate::consensus::{Topic, Whom, leaderless, within};
use crate::lock;
use crate::node::joining::{Delay, ask_leader};
use crate::node::lease::LEASE;
use crate::node::ledger::{Beat, Order};
use crate::node::steward::standings;
use crate::node::{Ending, voters};

const PAUSE: Duration = Duration::from_millis(30);
/// After this long without a beat, a node looks for the leader.
const LONELY: Duration = Duration::from_secs(1);
const GREET_TIMEOUT: Duration = Duration::from_secs(1);
const GREETED_MAX: usize = 8;
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node that starts or stops waits for the voters to be put right.
const COURTESY: Duration = Duration::from_secs(3);
/// Lets the request that dropped this node be answered.
const FAREWELL: Duration = Duration::from_secs(1);

impl Member {
    /// Returns once this process's [`Change::Start`] has been applied here.
    pub fn enter(&self, join: Option<&str>, patience: Patience) -> Result<()> {
        let (join, mut delay) = (join.filter(|&member| member != self.post.address), Delay::new());
        let (started, mut cause) = (Instant::now(), self.look_for_leader(join)?);
        loop {
            if self.may_start() {
                self.set_phase(Phase::Opening);
                return self.propose_start(patience);
            }
            delay.report("for the cluster", &cause);
            patience().and_then(|()| self.require_member())?;
            std::thread::sleep(if started.elapsed() < COURTESY { PAUSE } else { PAUSE * 5 });
            cause = match self.beat(LONELY) {
                Some(_) => self.greet_leader(),
                None => self.look_for_leader(join)?,
            };
        }
    }

    /// Waits for the lease, and a little for its vote: whoever sees a third node ready may stop another at once.
    pub fn await_service(&self, patience: Patience) -> Result<()> {
        let (started, mut delay) = (Instant::now(), Delay::new());
        let is_settled = || {
            let (roll, nodes) = (self.consensus.roll(), standings(&self.replica.topology()));
            let step = |leader| voters::next_step(&roll, &nodes, leader, |_| true);
            roll.is_committed && self.consensus.leader().is_some_and(|leader| step(leader).is_none())
        };
        while !(self.lease.is_held() && (is_settled() || started.elapsed() > COURTESY)) {
            delay.report("for a lease", &self.greet_leader());
            patience().and_then(|()| self.require_member())?;
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// One round of a node that runs.
    pub(super) fn keep(&self) {
        if self.phase() != Phase::Open {
            return;
        }
        match self.replica.topology().nodes.get(&self.seat.node) {
            None => _ = self.look_for_leader(None),
            Some(node) if !node.is_up && self.may_start() => {
                let patience = within(START_TIMEOUT);
                // The next round tries again.
                let _ = self
                    .propose_start(&|| if self.phase() == Phase::Open { patience() } else { Err(stopped()) });
                self.greet_leader();
            }
            Some(_) if self.beat(LONELY).is_none() => _ = self.look_for_leader(None),
            Some(_) => {}
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        let dropped = self.dropped.get().filter(|at| at.elapsed() > FAREWELL).map(|_| Ending::Dropped);
        dropped.or_else(|| self.consensus.require_running().err().map(Ending::Failed))
    }

    /// Gives up the lease, at which the leader fences this node at once. Without a majority nobody can, and then
    /// it does not wait for long.
    pub fn leave(&self) {
        let (own, started) = (self.seat.node, Instant::now());
        let is_needed = || {
            let topology = self.replica.topology();
            let is_relieved = match self.consensus.leader() {
                Some(leader) => leader != own,
                None => !self.consensus.roll().voters.contains(&own),
            };
            topology.up().any(|node| node != own) && (topology.up().any(|node| node == own) || !is_relieved)
        };
        let has_majority = || self.beat(LEASE).is_some() && self.consensus.require_running().is_ok();
        // The last node that is up stays so, and starts again with nothing to catch up.
        self.set_phase(if is_needed() { Phase::Leaving } else { Phase::Stopped });
        self.lease.surrender();
        while is_needed() && has_majority() && started.elapsed() < COURTESY {
            self.greet_leader();
            std::thread::sleep(PAUSE);
        }
        self.set_phase(Phase::Stopped);
        self.consensus.stop();
        self.replica.close();
        self.post.peers.close();
    }

    fn beat(&self, age_max: Duration) -> Option<Beat> {
        lock(&self.last_beat).clone().filter(|(at, _)| at.elapsed() < age_max).map(|(_, beat)| beat)
    }

    fn may_start(&self) -> bool {
        self.beat(LONELY).is_some_and(|beat| {
            matches!(beat.order, Order::Return | Order::Serve(_))
                && self.consensus.applied() >= beat.committed
        })
    }

    fn propose_start(&self, patience: Patience) -> Result<()> {
        let start = Change::Start { node: self.seat.node, address: self.post.address.clone() };
        Replica::verdict(&self.consensus.propose(Replica::command(start), patience)?)
    }

    fn require_member(&self) -> Result<()> {
        if self.dropped.get().is_some() {
            let message = format!("{} was dropped from its cluster, or replaced", self.seat.node);
            return Err(Error::new(Code::BadConfiguration, message).hint(
                "Its directory is no longer needed. To add this machine again, join with an empty one.",
            ));
        }
        self.consensus.require_running()
    }

    /// Gives the reason why this node is not in service, supposing that it is not.
    fn greet_leader(&self) -> Error {
        self.consensus.leader().map_or_else(leaderless, |leader| self.greet(Whom::Node(leader)))
    }

    fn greet(&self, whom: Whom) -> Error {
        let own = self.seat.node;
        let is_member = match whom {
            Whom::Node(node) if node == own => {
                self.hasten();
                Ok(true)
            }
            _ => ask_leader(&self.post, whom, Topic::Membership, &Request::Greet(own), GREET_TIMEOUT),
        };
        if let Ok(false) = is_member {
            let _ = self.dropped.set(Instant::now());
        }
        let unreached = || format!("not every node that is up has reached this one at {}", self.post.address);
        is_member.err().unwrap_or_else(|| Error::new(Code::NodeUnreachable, unreached()))
    }

    /// Greets several members at once, who thus learn this node's address. It fails if the one to join, or most
    /// of the others, will never accept this node. One alone may be the one that is wrong.
    fn look_for_leader(&self, join: Option<&str>) -> Result<Error> {
        let own = self.seat.node;
        let mut others: Vec<NodeId> = match self.consensus.applied() {
            0 => Vec::new(),
            _ => self.replica.topology().nodes.keys().copied().filter(|&node| node != own).collect(),
        };
        fastrand::shuffle(&mut others);
        others.truncate(GREETED_MAX);
        let greeted = join.map(Whom::Address).into_iter().chain(others.iter().copied().map(Whom::Node));
        let causes: Vec<Error> = std::thread::scope(|scope| {
            let greet = |whom| std::thread::Builder::new().spawn_scoped(scope, move || self.greet(whom)).ok();
            let threads = Vec::from_iter(greeted.map(greet));
            threads
                .into_iter()
                .map(|it| it.and_then(|it| it.join().ok()).unwrap_or_else(leaderless))
                .collect()
        });
        let (joined, causes) = causes.split_at(join.is_some().into());
        if let Some(cause) = joined.iter().find(|cause| cause.code() != Code::NodeUnreachable) {
            return Err(cause.clone());
        }
        let refusals =
            Vec::from_iter(causes.iter().filter(|it| matches!(it.code(), Code::BadLogon | Code::Protocol)));
        if refusals.len() * 2 > causes.len() {
            return Err(refusals[0].clone());
        }
        if self.consensus.leader() == Some(own) {
            self.greet_leader();
        }
        Ok(refusals.into_iter().chain(joined).chain(causes).next().cloned().unwrap_or_else(leaderless))
    }
}
