//! Starts and stops a member of a cluster. `docs/cluster/membership.md` tells how one behaves.
//!
//! ```text
//! joining  takes a seat: founds a cluster, or is admitted to one
//! member   the running node: answers the others, and comes back after it was fenced
//! lease    how long this node may serve
//! probes   which nodes this one cannot reach
//! steward  the leader's rounds: beats, fences and changes of voters
//! ledger   what the leader knows of each node, and when it may fence one
//! voters   which nodes vote
//! link     the engine's way to the others
//! ```

mod joining;
mod lease;
mod ledger;
mod link;
mod member;
mod probes;
mod steward;
mod voters;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::link::Patience;
use rowhash_engine::{Database, Options};

use self::joining::Entrance;
use self::link::NodeLink;
use self::member::Member;
use crate::consensus::{Consensus, Post, Runtime, Topic, decode, encode};
use crate::exchange::Exchange;
use crate::peers::{Peers, Service};

pub struct Config {
    pub directory: PathBuf,
    /// `amps` is for a new node, and the rest as for any database.
    pub options: Options,
    /// For the other nodes.
    pub listen: SocketAddr,
    /// The HOST:PORT that they dial, if it is not `listen`.
    pub advertise: Option<String>,
    /// Any member's. Without it, a directory that is in no cluster founds one.
    pub join: Option<String>,
    pub secret: String,
}

/// Why a node cannot go on.
pub enum Ending {
    /// A reconfiguration has taken it out of the cluster.
    Dropped,
    Failed(Error),
}

/// Dropping it takes the node out of service, so that the others need not wait for its lease to end.
pub struct Node {
    member: Arc<Member>,
    /// For the exchange, whose work must not delay a heartbeat.
    stages: Runtime,
}

impl Node {
    /// Returns once the node can take requests. It waits for a majority until `patience` fails.
    pub fn start(config: &Config, patience: Patience) -> Result<Self> {
        let peers = Peers::bind(config.listen, &config.secret)?;
        let address = config.advertise.clone().unwrap_or_else(|| peers.address().to_string());
        require_dialable(&address)?;
        let (replica, log) = joining::open(config, &address)?;
        let post = Arc::new(Post::new(address, peers.clone(), replica.clone()));
        let runtime = Arc::new(Runtime::new("rowhash-raft", 1)?);

        let desk =
            Arc::new(Desk { post: post.clone(), token: log.identity().token, member: OnceLock::new() });
        let answering = desk.clone();
        let handler = Arc::new(move |service, message: &[u8]| answering.answer(service, message));
        let streams = peers.serve(handler, (**runtime).clone())?;
        let seat = joining::take_seat(config, &log, &replica, &post, patience)?;
        let consensus = Consensus::start(seat.node, log, replica.clone(), post.clone(), runtime.clone())?;
        let member = Arc::new(Member::new(seat, replica.clone(), consensus, post, runtime));
        let _ = desk.member.set(Arc::downgrade(&member));
        replica.attach(Arc::new(NodeLink::new(&member)));

        let node = Self { member, stages: Runtime::new("rowhash-stage", replica.database().threads())? };
        node.member.start_threads()?;
        node.member.enter(config.join.as_deref(), patience)?;
        replica.start()?;
        node.member.open(Exchange::start(replica.clone(), peers, streams, node.stages.clone()));
        node.member.await_service(patience)?;
        tracing::info!("this is {} at {}", seat.node, node.member.post.address);
        Ok(node)
    }

    pub fn id(&self) -> NodeId {
        self.member.seat.node
    }

    pub fn database(&self) -> &Database {
        self.member.replica.database()
    }

    /// Lets new nodes join while this one leads. They wait until then, and so find the database as it was set up.
    pub fn admit(&self) {
        self.member.start_admitting();
    }

    pub fn ending(&self) -> Option<Ending> {
        self.member.ending()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.member.leave();
    }
}

/// Hands each message to whoever answers it. A node that is joining is dialled before it is a member.
struct Desk {
    post: Arc<Post>,
    token: u64,
    member: OnceLock<Weak<Member>>,
}

impl Desk {
    fn answer(&self, service: Service, message: &[u8]) -> Result<Vec<u8>> {
        let member = || self.member.get().and_then(Weak::upgrade).ok_or_else(|| self.post.starting());
        if service == Service::Engine {
            return member()?.serve(self.post.open_call(message)?);
        }
        match self.post.open(message)? {
            (Topic::Log, request) => member()?.consensus.answer(request),
            (Topic::Membership, request) => member()?.answer(decode(request)?),
            (Topic::Joining, request) => match decode(request)? {
                Entrance::Identify => Ok(encode(&self.token)),
                Entrance::Apply(application) => Ok(encode(&member()?.admit(application)?)),
            },
        }
    }
}

fn require_dialable(address: &str) -> Result<()> {
    if address.parse().is_ok_and(|it: SocketAddr| it.ip().is_unspecified()) || address.ends_with(":0") {
        return Err(Error::new(Code::BadInput, format!("other nodes cannot dial {address}"))
            .hint("Give the address at which they reach this node, with --cluster or --advertise."));
    }
    Ok(())
}
