//! Addresses the messages between members, and refuses those that were meant for somebody else.
//!
//! Invariant: a node answers only for its own cluster and number. An address may pass to a replacement, which has
//! made none of the promises of the node before it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::Replica;
use rowhash_engine::link::{Patience, unreadable};
pub use rowhash_engine::link::{decode, encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::lock;
use crate::peers::{Peers, Service};

/// Messages have no field names, so nodes of different versions cannot read each other's.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 1)");

/// A place in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// Drawn by the first node.
    pub cluster: u64,
    pub node: NodeId,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    Log,
    Membership,
    /// The only one for which either side may lack a seat.
    Joining,
}

#[derive(Clone, Copy)]
pub enum Whom<'a> {
    Node(NodeId),
    /// Whichever node is there.
    Address(&'a str),
}

/// It follows the version.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    topic: Topic,
    from: Option<Seat>,
    address: &'a str,
    to: Option<NodeId>,
}

pub struct Post {
    /// At which the others reach this node.
    pub address: String,
    pub seat: OnceLock<Seat>,
    pub peers: Arc<Peers>,
    replica: Replica,
    /// What each node last gave as its address. One that has moved must be reached before the log can say so.
    heard: Mutex<BTreeMap<NodeId, String>>,
    warning: Once,
}

impl Post {
    pub fn new(address: String, peers: Arc<Peers>, replica: Replica) -> Self {
        Self { address, seat: OnceLock::new(), peers, replica, heard: Mutex::default(), warning: Once::new() }
    }

    pub fn address_of(&self, node: NodeId) -> Option<String> {
        let heard = lock(&self.heard).get(&node).cloned();
        heard.or_else(|| Some(self.replica.topology().nodes.get(&node)?.address.clone()))
    }

    pub fn ask<R: DeserializeOwned>(
        &self,
        whom: Whom,
        topic: Topic,
        request: &impl Serialize,
        patience: Patience,
    ) -> Result<R> {
        let (to, address) = match whom {
            Whom::Node(node) => (Some(node), self.address_of(node).ok_or_else(|| unknown(node))?),
            Whom::Address(address) => (None, address.into()),
        };
        let envelope = Envelope { topic, from: self.seat.get().copied(), address: &self.address, to };
        let message = encode(&(VERSION, envelope, request));
        decode(&self.peers.call(Service::Consensus, &[(&address, &message)], patience).remove(0)?)
    }

    /// Gives the topic and the body of what another node [asked](Self::ask).
    pub fn open<'a>(&self, message: &'a [u8]) -> Result<(Topic, &'a [u8])> {
        let (version, rest) = postcard::take_from_bytes::<&str>(message).map_err(unreadable)?;
        if version != VERSION {
            let message = format!("the node at {} runs version {VERSION}, not {version}", self.address);
            return Err(Error::new(Code::Protocol, message).hint("Run one version of rowhash on every node."));
        }
        let (Envelope { topic, from, address, to }, body) =
            postcard::take_from_bytes(rest).map_err(unreadable)?;
        if topic == Topic::Joining {
            return Ok((topic, body));
        }
        let from = from.ok_or_else(|| self.starting())?;
        self.require_addressee(from.cluster, to)?;
        let mut heard = lock(&self.heard);
        if heard.get(&from.node).is_none_or(|known| known != address) {
            heard.insert(from.node, address.into());
        }
        Ok((topic, body))
    }

    /// As [`rowhash_engine::link::Link::call`].
    pub fn call(&self, requests: &[(NodeId, &[u8])], patience: Patience) -> Vec<Result<Vec<u8>>> {
        let (topology, cluster) = (self.replica.topology(), self.seat.get().map_or(0, |seat| seat.cluster));
        let address = |node: &NodeId| topology.nodes.get(node).map(|node| node.address.as_str());
        let seal = |(node, request): &(NodeId, &[u8])| {
            Some((address(node)?, [&cluster.to_le_bytes()[..], &node.0.to_le_bytes(), request].concat()))
        };
        let sealed = Vec::from_iter(requests.iter().filter_map(seal));
        let sealed = Vec::from_iter(sealed.iter().map(|(address, request)| (*address, &request[..])));
        let mut replies = self.peers.call(Service::Engine, &sealed, patience).into_iter();
        let reply = |(node, _): &(NodeId, _)| {
            address(node).and_then(|_| replies.next()).ok_or_else(|| unknown(*node))?
        };
        requests.iter().map(reply).collect()
    }

    /// Gives the request of another node's [call](Self::call).
    pub fn open_call<'a>(&self, message: &'a [u8]) -> Result<&'a [u8]> {
        let short = || unreadable(postcard::Error::DeserializeUnexpectedEnd);
        let (cluster, rest) = message.split_first_chunk().ok_or_else(short)?;
        let (node, request) = rest.split_first_chunk().ok_or_else(short)?;
        let node = NodeId(u32::from_le_bytes(*node));
        self.require_addressee(u64::from_le_bytes(*cluster), Some(node)).map_err(|_| self.absent(node))?;
        Ok(request)
    }

    pub fn starting(&self) -> Error {
        Error::new(Code::NodeUnreachable, format!("the node at {} is still starting", self.address))
    }

    fn require_addressee(&self, cluster: u64, node: Option<NodeId>) -> Result<()> {
        let own = self.seat.get().ok_or_else(|| self.starting())?;
        if own.cluster != cluster {
            self.warning.call_once(|| {
                tracing::warn!("another cluster calls this address; to replace its node, use --join and an empty directory");
            });
            let message = format!("the node at {} is in another cluster than this directory", self.address);
            return Err(Error::new(Code::BadConfiguration, message)
                .hint("Name a member of the directory's own cluster, or join with an empty directory."));
        }
        node.filter(|&node| node != own.node).map_or(Ok(()), |node| Err(self.absent(node)))
    }

    fn absent(&self, node: NodeId) -> Error {
        Error::new(Code::NodeUnreachable, format!("{node} is no longer at {}", self.address))
    }
}

/// Patience that lasts this long from now.
pub fn within(limit: Duration) -> impl Fn() -> Result<()> + Sync + Send {
    let started = Instant::now();
    move || match started.elapsed() < limit {
        true => Ok(()),
        false => Err(Error::new(Code::NodeUnreachable, format!("no answer came within {limit:?}"))),
    }
}

fn unknown(node: NodeId) -> Error {
    Error::new(Code::NodeUnreachable, format!("{node} is not in the cluster"))
}
