//! Answers a client that has logged on, in PostgreSQL's message flow.
//!
//! All that comes between two ReadyForQuery messages is one request of the session. Each statement is routed
//! ([`route`]), performed ([`perform`]) and its answers sent ([`answer`]), whether it came as a [`simple`] query
//! or an [`extended`] one.
//!
//! Invariant: every error fails the request, and so its transaction. The last command tag of a request is sent
//! only after the commit, whenever the request is known to end there.

mod answer;
mod command;
mod cursors;
mod extended;
mod named;
mod perform;
mod route;
mod settings;
mod simple;
mod startup;
mod statement;
mod transaction;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use pgwire::messages::response::{ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::BackendKeyData;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, Result};
use rowhash_engine::{Session, Status, catch_panic};

use self::answer::Answer;
use self::extended::Portal;
use self::named::Named;
use self::settings::Settings;
use self::statement::{Parsed, Recent, Statement};
use self::transaction::Savepoint;
use crate::wire::{Waiting, Wire};
use crate::{native, sqlstate};

struct Conversation<'a> {
    wire: &'a mut Wire,
    session: &'a mut Session,
    /// As the startup message named it.
    database: &'a str,
    /// The client is rowhash's own shell, whose simple queries are not routed.
    is_native: bool,
    /// The rows that it has yet to ask for.
    paused: Option<rowhash_engine::Cursor>,
    /// The server started the session in exact mode.
    started_exact: bool,
    settings: Settings,
    statements: Named<Rc<Statement>>,
    portals: Named<Portal>,
    recent: Recent,
    savepoints: Vec<Savepoint>,
    /// Of the statement last performed, and not yet sent.
    answers: VecDeque<Answer>,
    /// For each column of the rows being sent. It is kept to save allocating it.
    are_binary: Vec<bool>,
    /// The text that the extended message in hand is about.
    subject: Option<Rc<Parsed>>,
    /// An extended message has come since the last ReadyForQuery.
    is_in_request: bool,
    /// One of those has failed.
    skips_to_sync: bool,
}

/// Starts just after AuthenticationOk. It ends with the reason, which the caller sends as FATAL if it can.
pub fn converse(
    wire: &mut Wire,
    session: &mut Session,
    startup: &BTreeMap<String, String>,
    key: BackendKeyData,
) -> Result<()> {
    let user = startup.get("user").map_or("", String::as_str);
    let mut conversation = Conversation {
        database: startup.get("database").filter(|name| !name.is_empty()).map_or(user, String::as_str),
        is_native: native::is_asked(startup),
        paused: None,
        started_exact: session.state().exact,
        settings: Settings::new(&session.state().database),
        wire,
        session,
        statements: Named::default(),
        portals: Named::default(),
        recent: Recent::default(),
        savepoints: Vec::new(),
        answers: VecDeque::new(),
        are_binary: Vec::new(),
        subject: None,
        is_in_request: false,
        skips_to_sync: false,
    };
    conversation.start(startup, key)?;
    conversation.run()
}

impl Conversation<'_> {
    fn run(&mut self) -> Result<()> {
        let mut has_paused = true;
        loop {
            let message = match self.wire.receive(self.waiting()) {
                Ok(message) => message,
                Err(error) => {
                    self.refuse(error)?;
                    continue;
                }
            };
            if has_paused {
                // A cancel that came while nothing was running is not meant for what runs next.
                self.session.interrupt().clear();
            }
            has_paused = matches!(message, Frontend::Query(_) | Frontend::Sync(_) | Frontend::Flush(_));
            match message {
                Frontend::Sync(_) => self.ready()?,
                Frontend::Flush(_) => self.wire.flush()?,
                // What is left of a COPY that has failed.
                Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => {}
                _ if self.skips_to_sync => {}
                Frontend::Query(query) => {
                    if let Err(error) = catch_panic(|| self.query(&query.query)) {
                        self.fail(error, Some(&query.query))?;
                    }
                    self.ready()?;
                }
                message if message.is_extended_query() => {
                    self.is_in_request = true;
                    let outcome = catch_panic(|| self.extended(message));
                    let subject = self.subject.take();
                    if let Err(error) = outcome {
                        self.skips_to_sync = true;
                        self.fail(error, subject.as_ref().map(|subject| subject.text.as_str()))?;
                    }
                }
                _ => return Err(Error::new(Code::Protocol, "the client sent a logon message after logon")),
            }
        }
    }

    /// A Query or Parse whose text cannot be read fails as any other would.
    fn refuse(&mut self, error: Error) -> Result<()> {
        match self.wire.refused() {
            None => Err(error),
            Some(_) if self.skips_to_sync => Ok(()),
            Some(b'Q') => self.fail(error, None).and_then(|()| self.ready()),
            Some(_) => {
                (self.is_in_request, self.skips_to_sync) = (true, true);
                self.fail(error, None)
            }
        }
    }

    fn waiting(&self) -> Waiting {
        match self.session.status() {
            _ if self.is_in_request => Waiting::InRequest,
            Status::Idle => Waiting::Idle,
            _ if self.portals.values().any(Portal::is_suspended) => Waiting::InRequest,
            _ => Waiting::InTransaction,
        }
    }

    /// Ends the request, and tells the client that it may send the next.
    fn ready(&mut self) -> Result<()> {
        (self.is_in_request, self.skips_to_sync) = (false, false);
        if let Err(error) = self.finish() {
            self.fail(error, None)?;
        }
        self.report_settings()?;
        self.wire.send(Backend::ReadyForQuery(ReadyForQuery::new(match self.session.status() {
            Status::Idle => TransactionStatus::Idle,
            Status::InTransaction => TransactionStatus::Transaction,
            Status::Failed => TransactionStatus::Error,
        })))
    }

    /// Fails the request, and tells the client. An error that ends the connection is given back instead.
    fn fail(&mut self, error: Error, text: Option<&str>) -> Result<()> {
        self.session.abandon(&error);
        if self.session.interrupt().cause().is_some_and(|cause| cause != Cause::Cancelled) {
            return self.session.interrupt().check();
        }
        if self.wire.is_broken() {
            return Err(error);
        }
        if error.code() == Code::Internal {
            tracing::error!(%error, "a request failed");
        }
        self.session.interrupt().clear();
        self.answers.clear();
        self.fail_transaction();
        self.wire.send(sqlstate::response(&error, false, text))
    }

    fn notify(&mut self, is_warning: bool, message: &str) -> Result<()> {
        if self.settings.wants_notice(is_warning) {
            self.wire.send(sqlstate::notice(is_warning, message))?;
        }
        Ok(())
    }
}
