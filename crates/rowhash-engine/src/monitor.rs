//! What each session is doing, and what its requests cost.

use std::net::SocketAddr;

use rowhash_core::{Error, Interrupt, Result};
use rowhash_plan::{Profile, SessionState};

use crate::{Activity, Database};

/// Who is at the other end of a session.
#[derive(Clone, Debug, Default)]
pub struct Client {
    /// `None` in an embedded session.
    pub address: Option<SocketAddr>,
    pub program: String,
    pub is_encrypted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Idle,
    Active,
    /// It waits for a lock.
    Blocked,
    /// It waits for memory or threads.
    Queued,
}

/// The part of a session that other threads can see. It is listed until it is dropped.
#[derive(Default)]
pub struct Watch {
    pub interrupt: Interrupt,
}

impl Watch {
    pub fn register(database: &Database, session: &SessionState, client: Client) -> std::sync::Arc<Self> {
        Default::default()
    }

    pub fn set_state(&self, state: State) {}

    /// A request's text is about to be parsed or run. Passwords in it are never kept.
    pub fn start(&self, text: &str, session: &std::sync::Arc<SessionState>) {}

    /// A program of the current request has run to its end.
    pub fn note(&self, profile: &Profile) {}

    /// One statement has ended, or with `None`, a query has given `rows` more rows.
    pub fn count(&self, activity: Option<Activity>, rows: u64) {}

    /// Ends what [`Self::start`] started, if anything. So does the next start.
    pub fn end(&self, error: Option<&Error>, in_transaction: bool) {}
}

impl Database {
    /// The user of a session that is open.
    pub(crate) fn user_of_session(&self, number: u32) -> Option<String> {
        todo!()
    }

    /// Raises [`rowhash_core::interrupt::Cause::Aborted`] in it. Rights are the caller's job.
    pub(crate) fn abort_session(&self, number: u32) -> Result<()> {
        todo!()
    }
}

/// A database's open sessions and its query log.
#[derive(Default)]
pub struct Monitor {}
