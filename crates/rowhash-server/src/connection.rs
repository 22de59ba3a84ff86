//! The life of one connection, on its own thread.
//!
//! Invariant: the session is rolled back, and its place is free, before the client is told that it is over.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::startup::{Authentication, BackendKeyData, SecretKey};
use rowhash_core::{Code, Error, Result};

use crate::conversation::converse;
use crate::link::Link;
use crate::log::quoted;
use crate::logon::{self, Opening};
use crate::server::Shared;
use crate::wire::Wire;

pub fn run(shared: &Shared, id: u64, link: &Arc<Link>) {
    let (mut wire, mut number) = (Wire::new(link.clone(), &shared.config), None);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| serve(shared, id, link, &mut wire, &mut number)));
    let outcome = outcome.unwrap_or_else(|_| {
        // It may end in half a message.
        wire.buffer().clear();
        Err(Error::new(Code::Internal, "internal error in the connection")
            .hint("This is a fault in rowhash. Please report it with the server's log."))
    });
    shared.connections.release(id);
    // Whoever ended the connection knows better why than the request that it interrupted.
    let reason = outcome.err().filter(|_| !wire.has_left()).map(|error| link.check().err().unwrap_or(error));
    let (client, why) = (link.peer, reason.as_ref().map(|reason| quoted(&reason.parts().0)));
    match (number, reason.as_ref().map(Error::code).zip(why)) {
        (Some(session), None) => tracing::info!(%client, session, "logoff"),
        (Some(session), Some((_, why))) => tracing::info!(%client, session, "disconnected: {why}"),
        (None, None) => {}
        // A refused password is in the log already. The rest are port scans, health checks and mistakes.
        (None, Some((Code::BadLogon | Code::Disconnected | Code::ShuttingDown, why))) => {
            tracing::debug!(%client, "no logon: {why}");
        }
        (None, Some((_, why))) => tracing::info!(%client, "connection refused: {why}"),
    }
    wire.close(reason.as_ref());
}

fn serve(shared: &Shared, id: u64, link: &Link, wire: &mut Wire, number: &mut Option<u32>) -> Result<()> {
    let startup = match logon::open(wire, link, &shared.config)? {
        Opening::Startup(startup) => startup,
        Opening::Cancel { session, secret } => {
            shared.connections.cancel(session, &secret);
            return Ok(());
        }
    };
    let mut session = logon::authenticate(wire, link, shared, &startup)?;
    if shared.config.exact {
        session.execute("SET SESSION EXACT ON")?;
    }
    let (state, secret) = (session.state(), logon::random(startup.secret_bytes)?);
    shared.connections.admit(id, &session, &secret, shared.config.connections_max)?;
    *number = Some(state.number);
    tracing::info!(
        client = %link.peer,
        session = state.number,
        user = %quoted(&state.user),
        program = %quoted(startup.parameters.get("application_name").map_or("", String::as_str)),
        tls = wire.is_encrypted(),
        "logon"
    );
    let key = BackendKeyData::new(state.number as i32, SecretKey::Bytes(secret.into()));
    wire.send(PgWireBackendMessage::Authentication(Authentication::Ok))?;
    converse(wire, &mut session, &startup.parameters, key)
}
