//! Moves rows between copies: to catch one up, to rebuild one, or to reconfigure.

pub(crate) mod requests;

use rowhash_core::{NodeId, Result};

use crate::Database;
use crate::monitor::Watch;

/// What ALTER SYSTEM RECONFIGURE asks for.
pub enum Reconfiguration {
    /// Over all the nodes that have joined.
    All,
    Amps(usize),
    Without(Vec<NodeId>),
    Abort,
}

/// Returns when the new map is in use. The caller must be in no transaction.
pub fn reconfigure(_: &Database, _: Reconfiguration, _: &Watch) -> Result<()> {
    todo!()
}
