//! Gives a directory its seat: as the first node of a new cluster, or from the leader of one that runs.
//!
//! Invariant: a directory's token is durable before it asks, and its seat before it takes any part in the log. So
//! after a crash at any point it asks again, and is the same node.

use std::time::{Duration, Instant};

use rowhash_core::{BucketBits, Code, Error, NodeId, Result};
use rowhash_engine::link::Patience;
use rowhash_engine::topology::Change;
use rowhash_engine::{Options, Replica};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Config;
use super::member::Member;
use crate::consensus::{Identity, Post, RaftLog, Seat, Topic, Whom, found, leaderless, within};

const JOIN_TIMEOUT: Duration = Duration::from_secs(60);
const ASK_TIMEOUT: Duration = Duration::from_secs(5);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub enum Entrance {
    Apply(Application),
    /// Asks for the token.
    Identify,
}

#[derive(Serialize, Deserialize)]
pub struct Application {
    address: String,
    token: u64,
    amps: usize,
    bucket_bits: Option<BucketBits>,
}

/// What any member says to a request that is for the leader.
#[derive(Serialize, Deserialize)]
pub enum Referral<T> {
    Answered(T),
    LeaderIsAt(String),
}

/// Says why a node waits, once that has lasted, and then from time to time.
pub struct Delay(Instant);

impl Delay {
    pub fn new() -> Self {
        Self(Instant::now() + Duration::from_secs(2))
    }

    pub fn report(&mut self, awaited: &str, cause: &Error) {
        if Instant::now() >= self.0 {
            tracing::info!("waiting {awaited}: {}", cause.parts().0);
            self.0 = Instant::now() + Duration::from_secs(15);
        }
    }
}

/// Never 0, which is the token of a database that is in no cluster.
pub fn draw() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1
}

/// Locks the directory, and makes it if it is new.
pub fn open(config: &Config, address: &str) -> Result<(Replica, RaftLog)> {
    if config.join.as_deref() == Some(address) && !RaftLog::exists(&config.directory)? {
        return Err(Error::new(
            Code::BadConfiguration,
            format!("--join {address} is this node's own address"),
        )
        .hint("Name a node that is in the cluster, or leave out --join to start a new cluster."));
    }
    let replica = Replica::open(&config.directory, &config.options, config.join.is_some())?;
    open_log(config, &replica).map(|log| (replica, log))
}

fn open_log(config: &Config, replica: &Replica) -> Result<RaftLog> {
    let (directory, shown) = (&config.directory, config.directory.display());
    if RaftLog::exists(directory)? {
        return RaftLog::open(directory);
    }
    if replica.mark().is_some() {
        return Err(Error::new(
            Code::Damaged,
            format!("{shown} is a cluster's node, and its file raft is missing"),
        )
        .hint("Replace the node: start it with an empty directory, its old address and --join."));
    }
    let seat = match (replica.node(), &config.join) {
        (Some(_), Some(_)) => {
            let message = format!("{shown} has a database of its own, and cannot join a cluster");
            return Err(Error::new(Code::BadConfiguration, message).hint(
                "Join with a new or empty directory, or leave out --join to make this the first node.",
            ));
        }
        (node, _) => node.map(|node| Seat { cluster: draw(), node }),
    };
    RaftLog::create(directory, Identity { token: draw(), seat })
}

pub fn take_seat(
    config: &Config,
    log: &RaftLog,
    replica: &Replica,
    post: &Post,
    patience: Patience,
) -> Result<Seat> {
    let Identity { token, seat } = log.identity();
    let seat = match (seat, &config.join) {
        (Some(seat), _) => seat,
        (None, Some(member)) => {
            let Options { amps, bucket_bits, .. } = config.options;
            let (address, amps) = (post.address.clone(), amps.unwrap_or(Options::AMPS_DEFAULT));
            let seat = apply(post, member, Application { address, token, amps, bucket_bits }, patience)?;
            log.set_identity(Identity { token, seat: Some(seat) })?;
            seat
        }
        (None, None) => {
            let message =
                format!("{} began to join a cluster, and is not in it yet", config.directory.display());
            return Err(Error::new(Code::BadConfiguration, message)
                .hint("Give --join again, or empty the directory to start a new cluster."));
        }
    };
    if replica.node().is_none() {
        replica.set_node(seat.node)?;
    }
    if seat.node == NodeId::FIRST && replica.mark().is_none() {
        found(replica, Change::Found { address: post.address.clone(), token })?;
    }
    Ok(*post.seat.get_or_init(|| seat))
}

fn apply(post: &Post, member: &str, application: Application, patience: Patience) -> Result<Seat> {
    let (request, started, mut delay) = (Entrance::Apply(application), Instant::now(), Delay::new());
    loop {
        match ask_leader(post, Whom::Address(member), Topic::Joining, &request, ASK_TIMEOUT) {
            Err(cause) if cause.code() == Code::NodeUnreachable && started.elapsed() < JOIN_TIMEOUT => {
                delay.report("to join", &cause);
            }
            outcome => return outcome.map_err(|cause| cause.within(format_args!("cannot join {member}"))),
        }
        patience()?;
        std::thread::sleep(RETRY);
    }
}

/// Asks a member, and then the leader that it names.
pub fn ask_leader<T: DeserializeOwned>(
    post: &Post,
    member: Whom,
    topic: Topic,
    request: &impl Serialize,
    limit: Duration,
) -> Result<T> {
    let referral = match post.ask(member, topic, request, &within(limit))? {
        // A replacement may be at a dead leader's address.
        Referral::LeaderIsAt(leader) if leader != post.address => {
            post.ask(Whom::Address(&leader), topic, request, &within(limit))?
        }
        referral => referral,
    };
    if let Referral::Answered(answer) = referral { Ok(answer) } else { Err(leaderless()) }
}

impl Member {
    /// Runs `answer` if this node is the leader, and has applied all that earlier ones committed.
    pub fn as_leader<T>(&self, answer: impl FnOnce() -> Result<T>) -> Result<Referral<T>> {
        let leader = self.consensus.leader().ok_or_else(leaderless)?;
        if leader != self.seat.node {
            return self.post.address_of(leader).map(Referral::LeaderIsAt).ok_or_else(leaderless);
        }
        self.consensus.confirm().ok_or_else(leaderless)?;
        answer().map(Referral::Answered)
    }

    /// [`Code::NodeUnreachable`] tells the applicant to ask again.
    pub fn admit(
        &self,
        Application { address, token, amps, bucket_bits }: Application,
    ) -> Result<Referral<Seat>> {
        let seat = || {
            let node =
                self.replica.topology().nodes.iter().find(|(_, node)| node.token == token).map(|it| *it.0);
            node.map(|node| Seat { node, ..self.seat })
        };
        self.as_leader(|| {
            if let Some(seat) = seat() {
                return Ok(seat);
            }
            self.require_admitting()?;
            self.require_fit(&address, token, bucket_bits)?;
            let command = Replica::command(Change::Join { address, token, amps });
            Replica::verdict(&self.consensus.propose(command, &within(ASK_TIMEOUT))?)?;
            seat().ok_or_else(leaderless)
        })
    }

    fn require_fit(&self, address: &str, token: u64, bucket_bits: Option<BucketBits>) -> Result<()> {
        let topology = self.replica.topology();
        let own = topology.layout.map.bucket_bits();
        if let Some(asked) = bucket_bits.filter(|&asked| asked != own) {
            let message = format!("the cluster's buckets have {} bits, not {}", own.get(), asked.get());
            return Err(Error::new(Code::BadConfiguration, message).hint("Leave out --bucket-bits."));
        }
        // A node that nobody can dial would be a member that never starts.
        let hint = "Give the address at which the others reach this node, with --cluster or --advertise.";
        let dialled: Result<u64> =
            self.post.ask(Whom::Address(address), Topic::Joining, &Entrance::Identify, &within(DIAL_TIMEOUT));
        if token != dialled.map_err(|cause| cause.within("the leader cannot dial this node").hint(hint))? {
            return Err(
                Error::new(Code::BadConfiguration, format!("another node answers at {address}")).hint(hint)
            );
        }
        match topology.nodes.iter().find(|(_, node)| node.address == address && node.is_up) {
            Some((id, _)) => {
                Err(Error::new(Code::NodeUnreachable, format!("{id} at {address} is not fenced yet")))
            }
            None => Ok(()),
        }
    }
}
