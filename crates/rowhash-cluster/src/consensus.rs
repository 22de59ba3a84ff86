//! The replicated log, on openraft, behind methods that block.
//!
//! Invariant: openraft has a runtime to itself, on which nothing waits for a disk, a socket or a query. So
//! heartbeats go on however busy the node is.

mod log;
mod machine;
mod network;
mod post;
mod runtime;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::{LogIdOf, StoredMembershipOf};
use openraft::{ChangeMembers, EmptyNode, LinearizerOption, LogIdOptionExt, SnapshotPolicy};
use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::Replica;
use rowhash_engine::link::Patience;
use serde::{Deserialize, Serialize};

pub use self::log::{Identity, RaftLog};
pub use self::machine::found;
use self::machine::{Applied, Machine};
use self::network::{Network, Request};
pub use self::post::{Post, Seat, Topic, Whom, decode, encode, within};
pub use self::runtime::Runtime;

const HEARTBEAT_MS: u64 = 150;
/// A follower stands for election after the upper one and a time between the two: 1.4 to 1.8 seconds.
const ELECTION_MS: (u64, u64) = (500, 900);
/// The log is cut after this many entries.
const SNAPSHOT_ENTRIES: u64 = 4096;
/// What is left of it then, for a node that is only a little behind.
const KEPT_ENTRIES: u64 = 1024;
const CONFIRM_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a leader works on another node's proposal, in case that node has gone.
const FORWARDED_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a wait asks its patience.
const GLANCE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(20);

openraft::declare_raft_types!(pub Types: D = Command, R = Vec<u8>, Node = EmptyNode);

type Raft = openraft::Raft<Types, Machine>;
type LogId = LogIdOf<Types>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Command(Arc<[u8]>);

/// A command may hold a password's verifier, so it is never shown.
impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// The nodes that get the log, and those of them whose majority commits it.
#[derive(Clone, Debug, Default)]
pub struct Roll {
    pub nodes: BTreeSet<NodeId>,
    pub voters: BTreeSet<NodeId>,
    /// Halfway from one set of voters to another, when a majority of each is needed.
    pub is_joint: bool,
    pub is_committed: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Enrolment {
    Add(BTreeSet<NodeId>),
    Voters(BTreeSet<NodeId>),
    Remove(BTreeSet<NodeId>),
}

pub struct Consensus {
    node: NodeId,
    raft: Raft,
    applied: Arc<Applied>,
    post: Arc<Post>,
    runtime: Arc<Runtime>,
}

impl Consensus {
    pub fn start(
        node: NodeId,
        log: RaftLog,
        replica: Replica,
        post: Arc<Post>,
        runtime: Arc<Runtime>,
    ) -> Result<Self> {
        let config = openraft::Config {
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS.0,
            election_timeout_max: ELECTION_MS.1,
            // With these two, a node that thaws or starts again cannot depose a leader that the others hear.
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            // Followers write an entry while the leader does.
            broadcast_submitted_on_append: Some(true),
            backoff: Some("50ms 100ms ...250ms".into()),
            install_snapshot_timeout: network::SNAPSHOT_TIMEOUT.as_millis() as u64,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(SNAPSHOT_ENTRIES),
            max_in_snapshot_log_to_keep: KEPT_ENTRIES,
            ..openraft::Config::default()
        };
        let config = Arc::new(config.validate().expect("the timings agree"));
        let machine = Machine::new(replica)?;
        let applied = machine.applied();
        let raft = runtime.block_on(Raft::new(node.0.into(), config, Network(post.clone()), log, machine));
        Ok(Self { node, raft: raft.map_err(halted)?, applied, post, runtime })
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.raft.server_metrics().borrow_watched().current_leader.map(node_id)
    }

    pub fn roll(&self) -> Roll {
        let metrics = self.raft.server_metrics().borrow_watched().clone();
        let latest: &StoredMembershipOf<Types> = &metrics.membership_config;
        Roll {
            nodes: latest.nodes().map(|(id, _)| node_id(*id)).collect(),
            voters: latest.voter_ids().map(node_id).collect(),
            is_joint: latest.get_joint_config().len() > 1,
            is_committed: latest.log_id() == metrics.committed_membership_config.log_id(),
        }
    }

    /// How many entries this node has applied.
    pub fn applied(&self) -> u64 {
        self.applied.get()
    }

    /// How many it knows to be committed.
    pub fn committed(&self) -> u64 {
        self.raft.metrics().borrow_watched().local_committed.next_index()
    }

    /// Fails once the log has stopped, as it does when its disk fails.
    pub fn require_running(&self) -> Result<()> {
        self.raft.metrics().borrow_watched().running_state.clone().map_err(halted)
    }

    /// This node's term, if a majority took it for the leader at some moment during the call. It has then applied
    /// all that earlier leaders committed, and nothing else of theirs can be.
    pub fn confirm(&self) -> Option<u64> {
        let afresh = LinearizerOption::new(Some(Duration::ZERO), true).with_wait_timeout(CONFIRM_TIMEOUT);
        let confirmed =
            self.wait(self.raft.get_read_linearizer(afresh), &within(CONFIRM_TIMEOUT)).ok()?.ok()?;
        let first = confirmed.noop_log_id();
        self.applied.reach(first.index + 1, &within(CONFIRM_TIMEOUT)).ok()?;
        Some(first.leader_id.term)
    }

    /// As [`rowhash_engine::link::Link::propose`].
    pub fn propose(&self, command: Vec<u8>, patience: Patience) -> Result<Vec<u8>> {
        let command = Command(command.into());
        loop {
            let leader = self.leader();
            let is_awaited = || patience().and_then(|()| self.require_leader(leader));
            let attempt = match leader {
                Some(leader) if leader == self.node => self.write(command.clone(), &is_awaited),
                Some(leader) => self.post.ask(
                    Whom::Node(leader),
                    Topic::Log,
                    &Request::Propose(command.clone()),
                    &is_awaited,
                ),
                None => Err(leaderless()),
            };
            match attempt {
                Ok((entries, reply)) => {
                    let is_awaited = || patience().and_then(|()| self.require_running());
                    return self.applied.reach(entries, &is_awaited).map(|()| reply);
                }
                Err(error) if error.code() == Code::Limit => return Err(error),
                Err(_) => patience().and_then(|()| self.require_running())?,
            }
            std::thread::sleep(RETRY);
        }
    }

    /// Proposes once, and only if this node leads in `term`. After an error it may yet be applied.
    pub fn decree(&self, term: u64, command: Vec<u8>) -> Result<Vec<u8>> {
        let leader = openraft::impls::leader_id_adv::LeaderId { term, node_id: u64::from(self.node.0) };
        let written = async {
            let (responder, outcome) = openraft::impls::ProgressResponder::complete_only();
            self.raft.write(Command(command.into())).with_leader(leader).responder(responder).await.ok()?;
            outcome.await.ok()?.ok()
        };
        let written = self.wait(written, &|| self.require_leader(Some(self.node)))?;
        written.map(|written| written.data).ok_or_else(leaderless)
    }

    /// Only a leader can, and one at a time.
    pub fn enrol(&self, enrolment: Enrolment) -> Result<()> {
        let ids = |nodes: BTreeSet<NodeId>| nodes.into_iter().map(|node| u64::from(node.0));
        let change = match enrolment {
            Enrolment::Add(nodes) => {
                ChangeMembers::AddNodes(ids(nodes).map(|id| (id, EmptyNode {})).collect())
            }
            Enrolment::Voters(nodes) => ChangeMembers::ReplaceAllVoters(ids(nodes).collect()),
            Enrolment::Remove(nodes) => ChangeMembers::RemoveNodes(ids(nodes).collect()),
        };
        let changed = self.raft.change_membership(change, true);
        self.wait(changed, &|| self.require_leader(Some(self.node)))?.map(drop).map_err(|_| leaderless())
    }

    /// Asks the one of these voters that has the most of the log to lead.
    pub fn hand_over(&self, heirs: impl Iterator<Item = NodeId>) {
        let progress = self.raft.metrics().borrow_watched().replication.clone().unwrap_or_default();
        let heir =
            heirs.map(|node| u64::from(node.0)).max_by_key(|id| progress.get(id).copied().flatten().index());
        if let Some(heir) = heir {
            let _ = self.wait(self.raft.trigger().transfer_leader(heir), &within(CONFIRM_TIMEOUT));
        }
    }

    pub fn stop(&self) {
        let _ = self.wait(self.raft.shutdown(), &within(CONFIRM_TIMEOUT));
    }

    /// Gives the length of the log up to the command, and its reply.
    fn write(&self, command: Command, patience: Patience) -> Result<(u64, Vec<u8>)> {
        let written = self.wait(self.raft.client_write(command), patience)?.map_err(|_| leaderless())?;
        Ok((written.log_id.index + 1, written.data))
    }

    fn write_forwarded(&self, command: Command) -> Result<(u64, Vec<u8>)> {
        let started = Instant::now();
        self.write(command, &|| match started.elapsed() < FORWARDED_TIMEOUT {
            true => self.require_leader(Some(self.node)),
            false => Err(leaderless()),
        })
    }

    fn require_leader(&self, leader: Option<NodeId>) -> Result<()> {
        self.require_running()?;
        if self.leader() == leader { Ok(()) } else { Err(leaderless()) }
    }

    fn wait<T>(&self, future: impl Future<Output = T>, patience: Patience) -> Result<T> {
        let mut future = std::pin::pin!(future);
        loop {
            match self.runtime.block_on(async { tokio::time::timeout(GLANCE, &mut future).await }) {
                Ok(done) => return Ok(done),
                Err(_) => patience()?,
            }
        }
    }
}

fn node_id(id: u64) -> NodeId {
    NodeId(id as u32)
}

pub fn leaderless() -> Error {
    Error::new(Code::NodeUnreachable, "the cluster has no leader at present")
        .hint("A majority of the voting nodes must run, and reach each other.")
}

fn halted(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Io, format!("the replicated log has stopped on this node: {cause}"))
}
