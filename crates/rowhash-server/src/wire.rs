//! One client's messages, in and out.

use bytes::BytesMut;
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use rowhash_core::Result;

/// After any error the connection is over, and every later call fails too.
pub struct Wire {
    out: BytesMut,
}

/// What the session holds while the server waits for the client, which decides how long it will.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// Nothing.
    Idle,
    /// An explicit transaction, between its requests.
    InTransaction,
    /// A request that has not been synced, a COPY, or a suspended portal.
    InRequest,
}

impl Wire {
    /// Flushes first if it has to wait. Terminate, and the end of the input, are errors too.
    pub fn receive(&mut self, waiting: Waiting) -> Result<PgWireFrontendMessage> {
        todo!()
    }

    /// Only buffers it.
    pub fn send(&mut self, message: PgWireBackendMessage) -> Result<()> {
        todo!()
    }

    /// For rows, which are written in place. Call [`Self::flush_if_full`] between whole messages.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.out
    }

    /// Waits for a slow client, up to the limit.
    pub fn flush_if_full(&mut self) -> Result<()> {
        todo!()
    }

    pub fn flush(&mut self) -> Result<()> {
        todo!()
    }

    pub fn is_broken(&self) -> bool {
        todo!()
    }
}
