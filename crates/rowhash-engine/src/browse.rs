//! Lists what a session may see.

use std::sync::Arc;

use rowhash_core::Result;
use rowhash_core::browse::Visible;

use crate::Session;

impl Session {
    /// As part of the open request, so it shows the transaction's own definitions.
    pub fn browse(&mut self) -> Result<Arc<Visible>> {
        todo!()
    }
}
