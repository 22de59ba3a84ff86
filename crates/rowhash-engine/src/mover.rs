//! Moves rows between copies: to catch one up, to rebuild one, or to reconfigure.

pub(crate) mod requests;
pub(crate) mod rows;

use rowhash_core::Result;
use serde::{Deserialize, Serialize};

use crate::Database;
use crate::link::Patience;
use crate::monitor::Watch;
use crate::topology::Moved;
pub use crate::topology::Reconfiguration;

/// One reconfiguration, or one catch-up of copies that were out of service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// `Reconfiguration` or `Catch-up`.
    pub kind: String,
    /// `Copying`, `Following`, `Switching`, `Waiting`, `Done` or `Aborted`.
    pub phase: String,
    pub waiting_for: Option<String>,
    pub moved: Moved,
}

/// Returns when the new map is in use. The caller must be in no transaction.
pub fn reconfigure(_: &Database, _: Reconfiguration, _: &Watch) -> Result<()> {
    todo!()
}

/// The latest of each kind, running or ended.
pub fn progress(_: &Database, _: Patience) -> Result<Vec<Progress>> {
    Ok(Vec::new())
}
