//! Runs a program on several nodes.

use std::sync::Arc;

use rowhash_core::Result;
use rowhash_engine::Replica;
use rowhash_engine::spread::{Gathered, Itinerary};
use tokio::runtime::Handle;

use crate::peers::{Peers, Streams};

pub struct Exchange {}

impl Exchange {
    /// Serves the other nodes' stages on `streams`.
    pub fn start(_: Replica, _: Arc<Peers>, _streams: Streams, _: Handle) -> Self {
        Self {}
    }

    pub fn spread(&self, _: Itinerary) -> Result<Box<dyn Gathered>> {
        todo!()
    }
}
