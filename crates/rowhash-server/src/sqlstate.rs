//! Errors as PostgreSQL's clients expect them.

use pgwire::messages::PgWireBackendMessage;
use rowhash_core::Error;

/// `request` is the text that the error's position counts in.
pub fn response(error: &Error, is_fatal: bool, request: Option<&str>) -> PgWireBackendMessage {
    todo!()
}
