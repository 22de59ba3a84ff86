//! A database as the state machine of a cluster's replicated log.
//!
//! A node opens its catalog, applies the log, proposes [`Change::Start`] and only then opens its AMPs. By that
//! time the fate of every transaction that they had prepared is known.

use std::path::Path;
use std::sync::Arc;

use rowhash_core::{NodeId, Result};

use crate::link::Link;
use crate::topology::{Change, Topology};
use crate::{Database, Options, remote};

#[derive(Clone)]
pub struct Replica {
    database: Database,
}

impl Replica {
    /// Locks the directory and reads its catalog. If `is_joining`, a new one gets no AMP and no node number.
    pub fn open(_directory: &Path, _options: &Options, _is_joining: bool) -> Result<Self> {
        todo!()
    }

    /// `None` until a new directory has been given one.
    pub fn node(&self) -> Option<NodeId> {
        todo!()
    }

    /// It is durable, and comes before the first command or snapshot.
    pub fn set_node(&self, _node: NodeId) -> Result<()> {
        todo!()
    }

    pub fn attach(&self, _link: Arc<dyn Link>) {
        todo!()
    }

    /// The command that makes this change. What [`Self::apply`] says of it goes to [`Self::verdict`].
    pub fn command(_change: Change) -> Vec<u8> {
        todo!()
    }

    pub fn verdict(_reply: &[u8]) -> Result<()> {
        todo!()
    }

    /// Applies commands in order, durably and together with `mark`, and gives a reply for each. It never waits
    /// for another node. After an error the process must stop.
    pub fn apply(&self, _commands: &[&[u8]], _mark: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        todo!()
    }

    /// The last one given, by which the caller knows how far the log has been applied.
    pub fn mark(&self) -> Option<Vec<u8>> {
        todo!()
    }

    /// All that the commands add up to, and the mark that goes with it.
    pub fn snapshot(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        todo!()
    }

    /// Durably replaces the state by another node's [`Self::snapshot`].
    pub fn install(&self, _snapshot: &[u8], _mark: Vec<u8>) -> Result<()> {
        todo!()
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.database.store().topology()
    }

    /// Opens the AMPs, once this process's [`Change::Start`] has been applied.
    pub fn start(&self) -> Result<()> {
        todo!()
    }

    /// It takes requests after [`Self::start`].
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Answers a [`Link::call`].
    pub fn serve(&self, request: &[u8]) -> Result<Vec<u8>> {
        remote::serve(&self.database, request)
    }
}
