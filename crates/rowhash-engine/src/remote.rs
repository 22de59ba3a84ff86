//! Requests that one node makes of another.
//!
//! Each part of the engine lists its own with [`requests!`]. A request names the epoch that its sender is in, and
//! a fenced one is served only in that epoch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Database;
use crate::database::catch_panic;
use crate::link::Patience;
use crate::store::Epoch;
use crate::store::requests::Ping;

/// Far longer than the cluster takes to fence a node that has died.
const FENCING_WAIT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_millis(50);

pub trait Request: Tagged + Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;
    /// Whether it is refused once the sender's epoch has ended.
    const IS_FENCED: bool = true;

    /// Runs on a thread of its own, which may wait.
    fn serve(self, visit: &Visit) -> Result<Self::Reply>;
}

/// Where a request is served.
pub struct Visit<'a> {
    pub database: &'a Database,
    pub epoch: Arc<Epoch>,
    pub from: NodeId,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Family {
    Transaction,
    Write,
    Spread,
    Census,
    Mover,
    Backup,
    Monitor,
}

pub trait Tagged {
    const TAG: (Family, u8);
}

/// Tags a family's requests, and defines the function `serve` that answers them.
macro_rules! requests {
    ($family:ident: $($request:ident),* $(,)?) => {
        enum RequestTag { $($request,)* }

        $(impl $crate::remote::Tagged for $request {
            const TAG: ($crate::remote::Family, u8) = ($crate::remote::Family::$family, RequestTag::$request as u8);
        })*

        pub(crate) fn serve(arrival: &$crate::remote::Arrival) -> rowhash_core::Result<Vec<u8>> {
            $(if arrival.is::<$request>() {
                return arrival.answer::<$request>();
            })*
            Err(arrival.unknown())
        }
    };
}
pub(crate) use requests;

#[derive(Serialize, Deserialize)]
struct Header {
    family: Family,
    tag: u8,
    epoch: u64,
    /// The changes to the topology that the sender knows of lie within this many commands.
    after: u64,
    from: NodeId,
}

pub struct Arrival<'a> {
    database: &'a Database,
    header: Header,
    body: &'a [u8],
}

impl Arrival<'_> {
    pub fn is<R: Request>(&self) -> bool {
        self.header.tag == R::TAG.1
    }

    pub fn answer<R: Request>(&self) -> Result<Vec<u8>> {
        let (database, &Header { epoch, after, from, .. }) = (self.database, &self.header);
        let store = database.store();
        let epoch = match R::IS_FENCED {
            true => store.reach(after).and_then(|()| store.reach_epoch(epoch))?,
            false => store.epoch(),
        };
        let visit = Visit { database, epoch, from };
        let reply = catch_panic(|| decode::<R>(self.body)?.serve(&visit));
        // Whatever it read or ran into may be the work of the next epoch.
        if R::IS_FENCED {
            store.confirm(&visit.epoch)?;
        }
        Ok(encode(&reply?))
    }

    pub fn unknown(&self) -> Error {
        Error::new(Code::Protocol, format!("{} sent a request that this version lacks", self.header.from))
    }
}

pub fn serve(database: &Database, request: &[u8]) -> Result<Vec<u8>> {
    let (header, body) = postcard::take_from_bytes::<Header>(request).map_err(unreadable)?;
    let arrival = Arrival { database, header, body };
    catch_panic(|| match arrival.header.family {
        Family::Transaction => crate::store::requests::serve(&arrival),
        Family::Write => crate::write::requests::serve(&arrival),
        Family::Spread => crate::spread::requests::serve(&arrival),
        Family::Census => crate::census::serve(&arrival),
        Family::Mover => crate::mover::requests::serve(&arrival),
        Family::Backup => crate::backup::requests::serve(&arrival),
        Family::Monitor => crate::monitor::requests::serve(&arrival),
    })
}

impl Database {
    /// Makes a request outside any transaction. This node serves its own without the network.
    pub(crate) fn ask<R: Request>(
        &self,
        epoch: &Arc<Epoch>,
        node: NodeId,
        request: R,
        patience: Patience,
    ) -> Result<R::Reply> {
        self.ask_all(epoch, vec![(node, request)], patience).remove(0)
    }

    /// As [`Self::ask`]. The other nodes serve theirs at the same time, and this node its own afterwards.
    pub(crate) fn ask_all<R: Request>(
        &self,
        epoch: &Arc<Epoch>,
        requests: Vec<(NodeId, R)>,
        patience: Patience,
    ) -> Vec<Result<R::Reply>> {
        let (store, (family, tag), from) = (self.store(), R::TAG, epoch.node);
        let header = Header { family, tag, epoch: epoch.topology.epoch, after: store.changed_at(), from };
        let far = requests.iter().filter(|(node, _)| *node != from);
        let far: Vec<_> = far.map(|(node, request)| (*node, encode(&(&header, request)))).collect();
        let is_awaited = |node: NodeId| match R::IS_FENCED {
            true => epoch.require_current(),
            false if store.topology().up().any(|up| up == node) => Ok(()),
            false => Err(Error::new(Code::NodeUnreachable, format!("{node} is down"))),
        };
        let patience = || {
            patience()?;
            far.iter().try_for_each(|(node, _)| is_awaited(*node))?;
            store.require_lease()
        };
        let calls: Vec<_> = far.iter().map(|(node, bytes)| (*node, &bytes[..])).collect();
        let link = store.link().filter(|_| !calls.is_empty());
        let mut replies = link.map_or_else(Vec::new, |link| link.call(&calls, &patience)).into_iter();
        let reply = |(node, request): (NodeId, R)| match node == from {
            true => request.serve(&Visit { database: self, epoch: epoch.clone(), from }),
            false => decode(&replies.next().unwrap_or_else(|| Err(unlinked(node)))?),
        };
        requests.into_iter().map(reply).collect()
    }

    /// As [`Self::ask_all`], where every reply is needed.
    pub(crate) fn demand_all<R: Request>(
        &self,
        epoch: &Arc<Epoch>,
        requests: Vec<(NodeId, R)>,
        patience: Patience,
    ) -> Result<Vec<R::Reply>> {
        let nodes = Vec::from_iter(requests.iter().map(|(node, _)| *node));
        let replies = self.ask_all(epoch, requests, patience).into_iter().zip(nodes);
        replies
            .map(|(reply, node)| reply.map_err(|error| self.explain_failure(epoch, node, error, patience)))
            .collect()
    }

    /// Turns a failure to reach a node into the end of the epoch, for which it waits. The node is either fenced,
    /// or it answers again, and then nobody knows what became of the request.
    fn explain_failure(&self, epoch: &Arc<Epoch>, node: NodeId, error: Error, patience: Patience) -> Error {
        if error.code() != Code::NodeUnreachable || node == epoch.node {
            return error;
        }
        let (store, started) = (self.store(), Instant::now());
        let patience = || {
            epoch.require_current().and_then(|()| patience()).and_then(|()| store.require_lease())?;
            if started.elapsed() < FENCING_WAIT { Ok(()) } else { Err(error.clone()) }
        };
        loop {
            if let Err(explained) = patience() {
                return explained;
            }
            if !epoch.is_doomed() && self.ask(epoch, node, Ping, &patience).is_ok() {
                store.doubt(epoch);
            }
            std::thread::sleep(PING_INTERVAL);
        }
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a message has no value that postcard lacks")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(unreadable)
}

pub fn unreadable(cause: postcard::Error) -> Error {
    Error::new(Code::Protocol, format!("another node's message cannot be read: {cause}"))
}

fn unlinked(node: NodeId) -> Error {
    Error::new(
        Code::NodeUnreachable,
        format!("{node} is needed, and this directory is open outside its cluster"),
    )
}
