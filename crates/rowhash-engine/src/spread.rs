//! A program whose rows are not all on its own node, the *coordinator*.
//!
//! ```text
//! bookings  what a node keeps for another, and how that is freed
//! relay     rows that are all on one other node: the program runs there, and its answer is fetched
//! tour      rows on several nodes: the coordinator starts a part on each, and reads their streams
//! part      one node's share of such a program, with its memory
//! ```
//!
//! The types here are all that the network knows of a program. It gives each node a *task*, numbered from 0.

mod bookings;
mod part;
mod relay;
pub(crate) mod requests;
mod tour;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rowhash_core::{Code, Error, Result};
pub use rowhash_exec::Crossing;
use rowhash_plan::Program;
use serde::{Deserialize, Serialize};

pub(crate) use self::bookings::{Booking, Registry, ViewId, pinned};
pub use self::part::open;
pub(crate) use self::relay::Relay;
pub(crate) use self::tour::Tour;
use crate::Database;
use crate::remote::encode;

pub struct Itinerary {
    pub epoch: u64,
    /// Of each task's node.
    pub addresses: Vec<String>,
    /// The coordinator's own task.
    pub here: usize,
    /// Each lies between two legs.
    pub crossings: Vec<Crossing>,
    /// For [`open`], on each node.
    pub order: Vec<u8>,
}

/// What the last legs send, as it arrives. Dropping it stops the program on every node.
pub trait Gathered: Send + Sync {
    /// `None` if nothing came in time. An error means that the network failed.
    fn next(&mut self, wait: Duration) -> Result<Option<Arrival>>;
}

/// Each comes with its sender's task, and in that sender's order.
pub enum Arrival {
    Packet(usize, Bytes),
    /// All of the task's packets have come.
    End(usize),
    Failed(usize, Failure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: Error,
    /// If it failed only because others hold the memory, how much it had come to need.
    pub lacking_bytes: Option<usize>,
}

/// Sends a packet to one task, or to all the others. It never waits.
pub type Sender<'a> = dyn Fn(Option<usize>, Bytes) -> Result<()> + Sync + 'a;

/// One node's share of a program.
pub trait Legs: Send + Sync {
    /// Counts a packet that has come in as the program's memory, until it is dropped. It never waits.
    fn keep(&self, packet: Bytes) -> Result<Bytes>;

    /// How many bytes of packets may wait for their leg.
    fn waiting_bytes_max(&self) -> usize;

    /// Takes packets ahead of their leg, even while an earlier one runs, so that their rows can spill.
    fn take_early(&self, packets: Vec<Bytes>) -> Result<()>;

    /// Runs a leg, given the rest of what the others sent here in the one before, and says whether it has ended. Only
    /// the last does not end at once: it sends a wave, and is run again [when wanted](Self::when_wanted).
    fn run(&self, leg: usize, packets: Vec<Bytes>, send: &Sender) -> Result<bool>;

    /// Calls `wake` once the coordinator has room for another wave.
    fn when_wanted(&self, wake: Box<dyn FnOnce() + Send>);

    /// See [`Failure`].
    fn lacking_bytes(&self) -> Option<usize>;

    /// Interrupts a leg that runs, waits for it, and frees all that the share holds.
    fn stop(&self);
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, lacking_bytes: None }
    }
}

/// Takes over another node's program. Its hash map is mostly this node's, which has worked out the buckets' owners.
fn adopt(database: &Database, mut program: Program) -> Arc<Program> {
    let map = database.amp_map();
    if encode(&program.amp_map) == encode(&map) {
        program.amp_map = map;
    }
    program.into()
}

/// A query changes nothing, so one that has lost a node can be run again.
fn restartable(error: Error) -> Error {
    match error.code() {
        Code::NodeUnreachable => restarted(error.parts().0),
        _ => error,
    }
}

fn restarted(why: impl Into<String>) -> Error {
    Error::new(Code::Restarted, "the query was ended, because a node that it needs was lost")
        .detail(why)
        .hint("Run it again. DBC.NodesV shows the state of each node.")
}
