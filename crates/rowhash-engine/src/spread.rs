//! A program that runs on several nodes.

pub(crate) mod requests;

use rowhash_amp::Shard;
use rowhash_core::{AmpId, NodeId, Result, TableId};
use serde::{Deserialize, Serialize};

use crate::remote::Visit;

/// What the network needs to know of a program.
pub struct Itinerary;

/// The answer's rows, as they arrive from the nodes.
pub trait Gathered: Send {}

#[derive(Default)]
pub(crate) struct Registry {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ViewId(u64, Option<NodeId>);

pub(crate) fn pinned(_: &Visit, _: ViewId, _: TableId, _: AmpId) -> Result<Shard> {
    todo!()
}
