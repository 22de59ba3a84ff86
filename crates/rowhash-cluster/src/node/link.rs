//! The engine's way to the other nodes.

use std::sync::{Arc, Weak};

use rowhash_core::{NodeId, Result};
use rowhash_engine::link::{Link, Patience};
use rowhash_engine::spread::{Gathered, Itinerary};

use super::lease::Lease;
use super::member::{Member, stopped};

pub struct NodeLink {
    /// Weak, since the member holds the database that holds this.
    member: Weak<Member>,
    lease: Arc<Lease>,
}

impl NodeLink {
    pub fn new(member: &Arc<Member>) -> Self {
        Self { member: Arc::downgrade(member), lease: member.lease.clone() }
    }

    fn member(&self) -> Result<Arc<Member>> {
        self.member.upgrade().ok_or_else(stopped)
    }
}

impl Link for NodeLink {
    fn call(&self, requests: &[(NodeId, &[u8])], patience: Patience) -> Vec<Result<Vec<u8>>> {
        match self.member() {
            Ok(member) => member.post.call(requests, patience),
            Err(error) => vec![Err(error); requests.len()],
        }
    }

    fn propose(&self, command: Vec<u8>, patience: Patience) -> Result<Vec<u8>> {
        self.member()?.consensus.propose(command, patience)
    }

    fn leader(&self) -> Option<NodeId> {
        self.member.upgrade()?.consensus.leader()
    }

    fn has_lease(&self) -> bool {
        self.lease.is_held()
    }

    fn spread(&self, itinerary: Itinerary) -> Result<Box<dyn Gathered>> {
        self.member()?.exchange()?.spread(itinerary)
    }
}
