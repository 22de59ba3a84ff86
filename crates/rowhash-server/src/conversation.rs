//! Answers a client that has logged on.

use std::collections::BTreeMap;

use pgwire::messages::startup::BackendKeyData;
use rowhash_core::Result;
use rowhash_engine::Session;

use crate::wire::Wire;

/// Starts just after AuthenticationOk. It ends with the reason, which the caller sends as FATAL if it can.
pub fn converse(
    wire: &mut Wire,
    session: &mut Session,
    startup: &BTreeMap<String, String>,
    key: BackendKeyData,
) -> Result<()> {
    todo!()
}
