//! What a node of a cluster needs from the network. `rowhash-cluster` provides it.

use rowhash_core::{NodeId, Result};

pub use crate::remote::{decode, encode, unreadable};
use crate::spread::{Gathered, Itinerary};

/// Called several times a second during a wait, which its error ends.
pub type Patience<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Every method blocks, and may be called from any thread that is not one of an async runtime's own.
pub trait Link: Send + Sync {
    /// Has each node's [`crate::Replica::serve`] answer its request, all at once. A connection that fails is
    /// [`rowhash_core::Code::NodeUnreachable`], and the request may or may not have been served.
    fn call(&self, requests: &[(NodeId, &[u8])], patience: Patience) -> Vec<Result<Vec<u8>>>;

    /// Adds a command to the replicated log, and gives what [`crate::Replica::apply`] said of it, once this node
    /// has applied it too. It tries until `patience` fails, so a command may be applied more than once, or
    /// after an error.
    fn propose(&self, command: Vec<u8>, patience: Patience) -> Result<Vec<u8>>;

    fn leader(&self) -> Option<NodeId>;

    /// Whether the others cannot have fenced this node. It reads a clock, and does no I/O.
    fn has_lease(&self) -> bool;

    /// Starts a program's legs on the nodes.
    fn spread(&self, itinerary: Itinerary) -> Result<Box<dyn Gathered>>;
}
