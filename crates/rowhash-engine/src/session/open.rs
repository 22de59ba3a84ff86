//! A request that is run in parts, as a server needs: it stays open until it is finished or fails.
//!
//! Invariant: every request takes this path. Whatever fails while one is open rolls its transaction back,
//! puts its settings back and closes it.

use std::sync::Arc;

use rowhash_core::{DataType, Error, Interrupt, Result, Vector};
use rowhash_plan::{Catalog, Control, SessionState};
use rowhash_sql::ast::Statement;

use super::rolled_back;
use crate::database::catch_panic;
use crate::transaction::{Context, Transaction};
use crate::{Cursor, Outcome, Parameter, Prepared, Reply, Session, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    InTransaction,
    /// An explicit transaction has been rolled back, but not ended.
    Failed,
}

/// What a request takes and gives.
#[derive(Clone, Debug)]
pub struct Description {
    /// As given, or else as the place where each stands implies. `None` where nothing does.
    /// An interval takes its fields from its place.
    pub parameters: Vec<Option<DataType>>,
    /// Of its first result, if it has one.
    pub columns: Option<Arc<[(String, DataType)]>>,
    /// For a CALL with DYNAMIC RESULT SETS, the most results that it can give. It may give none, or one whose
    /// columns are not known before it runs.
    pub results: Option<usize>,
}

impl Session {
    /// Runs `request` as part of the open request, which it opens if need be. Nothing commits by itself until
    /// [`Self::finish`]. Any error here or in [`Self::fetch`] fails the open request, and so closes it.
    ///
    /// Only the last reply can have rows yet to be computed. Read them before starting anything that may commit.
    pub fn start(&mut self, request: &mut Prepared, parameters: &[Parameter]) -> Result<Vec<Reply>> {
        let text = self.database.store().is_member().then(|| request.text().into());
        self.journaled(text, parameters, |session| session.start_once(request, parameters))
    }

    pub(crate) fn start_once(
        &mut self,
        request: &mut Prepared,
        parameters: &[Parameter],
    ) -> Result<Vec<Reply>> {
        self.open(request.text());
        self.reply(|session| request.run_all(session, parameters))
    }

    /// As [`Self::start`], through the session's cache of recent requests.
    pub fn start_text(&mut self, request: &str) -> Result<Vec<Reply>> {
        let text = self.database.store().is_member().then(|| request.into());
        self.journaled(text, &[], |session| session.start_text_once(request))
    }

    pub(super) fn start_text_once(&mut self, request: &str) -> Result<Vec<Reply>> {
        self.open(request);
        self.reply(|session| session.run_text(request))
    }

    /// As [`Self::start`], for a driver's BEGIN, COMMIT or ROLLBACK, which mean the same in exact mode.
    pub fn start_control(&mut self, control: Control) -> Result<Vec<Reply>> {
        let (statement, was_idle) = (Statement::Control(control), !self.in_transaction());
        let mut request = Prepared::new(statement.command(), self.state().exact, vec![statement], 0);
        self.start(&mut request, &[]).inspect(|_| self.is_drivers |= was_idle)
    }

    /// For each reply of the last start, the kind of statement that gave it, such as `CREATE VIEW`.
    pub fn commands(&self) -> &[&'static str] {
        &self.commands
    }

    /// Opens a request if none is open, for work that the caller does itself, such as [`Self::load`]. `text` is
    /// what the query log shows for it.
    pub fn open(&mut self, text: &str) {
        self.open_unlogged();
        (self.streaming, self.journal) = (None, None);
        self.context.watch.start(text, &self.context.session, self.context.now);
    }

    fn open_unlogged(&mut self) {
        self.start_request();
        self.open.get_or_insert_with(|| self.context.session.clone());
    }

    fn reply(&mut self, run: impl FnOnce(&mut Self) -> Result<Vec<Reply>>) -> Result<Vec<Reply>> {
        self.commands.clear();
        let replies = self.attempt(run)?;
        if let Some(Reply::Rows(cursor)) = replies.last() {
            self.streaming = (!cursor.is_computed()).then(|| cursor.columns.clone());
        }
        Ok(replies)
    }

    /// Does part of the open request, which fails if `work` fails or panics.
    pub(crate) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        catch_panic(|| work(self)).inspect_err(|error| self.abandon(error))
    }

    /// Must be called after each statement of a request. What was set before a COMMIT outlasts a later failure.
    pub(crate) fn end_statement(&mut self) {
        if self.transaction.is_none() {
            self.settle_settings();
        }
    }

    pub(super) fn settle_settings(&mut self) {
        let Context { session, watch, .. } = &self.context;
        if let Some(before) = self.open.as_mut().filter(|before| !Arc::ptr_eq(before, session)) {
            *before = session.clone();
            watch.follow(session);
        }
    }

    /// The next rows, at least one, as a vector for each column.
    pub fn fetch(&mut self, cursor: &mut Cursor) -> Result<Option<Vec<Vector>>> {
        let is_logged = self.streaming.as_ref().is_some_and(|columns| Arc::ptr_eq(columns, &cursor.columns));
        if is_logged {
            self.context.watch.set_state(State::Active);
        }
        if self.open.is_none() {
            self.open_unlogged();
        }
        let chunk = cursor.fetch().inspect_err(|error| self.abandon(error))?;
        match &chunk {
            Some(chunk) => self.context.watch.count(None, chunk[0].len() as u64),
            None if is_logged => self.streaming = None,
            None => {}
        }
        Ok(chunk)
    }

    /// Reads all the rows of `replies`, and finishes.
    pub(crate) fn complete(&mut self, replies: Vec<Reply>) -> Result<Vec<Outcome>> {
        let watch = &self.context.watch;
        let outcome = |reply| match reply {
            Reply::Done(activity) => Ok(Outcome::Done(activity)),
            Reply::Rows(cursor) => Cursor::collect(cursor)
                .inspect(|rows| watch.count(None, rows.len() as u64))
                .map(Outcome::Rows),
        };
        let outcomes: Result<_> = replies.into_iter().map(outcome).collect();
        self.streaming = None;
        let outcomes = outcomes.inspect_err(|error| self.abandon(error))?;
        self.finish_once().map(|()| outcomes)
    }

    /// Closes the open request, if any, and commits unless a transaction is explicit.
    pub fn finish(&mut self) -> Result<()> {
        self.rerunning(Self::finish_once)
    }

    fn finish_once(&mut self) -> Result<()> {
        if self.open.is_none() {
            return Ok(());
        }
        if self.depth == 0 {
            // Only a load leaves a request both failed and open.
            self.attempt(|session| if session.has_failed { Err(rolled_back()) } else { session.commit() })?;
            self.streaming = None;
        }
        self.settle_settings();
        self.open = None;
        match self.streaming {
            Some(_) => self.context.watch.set_state(State::Idle),
            None => self.context.watch.end(None, self.in_transaction()),
        }
        Ok(())
    }

    /// Gives up the locks of an open request that has only read, outside an explicit transaction. Its cursors
    /// stay readable. Call it before waiting for a client, when no more statements will follow.
    pub fn release(&mut self) {
        if self.depth == 0 && self.changes() == 0 {
            self.transaction = None;
        }
    }

    /// Fails the open request, and with it the transaction, for an error of the caller's.
    pub fn abandon(&mut self, error: &Error) {
        if let Some(before) = self.open.take() {
            self.context.session = before;
        }
        self.fail();
        (self.streaming, self.journal) = (None, None);
        self.context.watch.end(Some(error), self.in_transaction());
    }

    /// Binds without running, as part of the open request. `types` may be shorter than the parameters.
    pub fn describe(&mut self, request: &mut Prepared, types: &[Option<DataType>]) -> Result<Description> {
        self.open_unlogged();
        self.attempt(|session| request.describe(session, types))
    }

    /// Lends the catalog as the session sees it, to bind and cost statements without running them. Nothing is
    /// locked. `look` runs on the database's threads, as do its parallel iterators.
    pub fn with_catalog<T: Send>(
        &mut self,
        look: impl FnOnce(&(dyn Catalog + Sync)) -> Result<T> + Send,
    ) -> Result<T> {
        let was_open = self.open.is_some();
        self.open_unlogged();
        let found = self.attempt(|session| {
            let transaction = &*session.transaction()?;
            transaction.database().run_for(&transaction.context.watch, || look(&transaction.catalog()))
        })?;
        if was_open { Ok(found) } else { self.finish().map(|()| found) }
    }

    /// Grows whenever the transaction changes anything, and starts again at 0 with the next one.
    pub fn changes(&self) -> u64 {
        self.transaction.as_ref().map_or(0, Transaction::changes)
    }

    pub fn status(&self) -> Status {
        match (self.in_transaction(), self.has_failed) {
            (false, _) => Status::Idle,
            (true, false) => Status::InTransaction,
            (true, true) => Status::Failed,
        }
    }

    /// Its number, user, default database and settings.
    pub fn state(&self) -> &SessionState {
        &self.context.session
    }

    /// The session checks it, and never clears it.
    pub fn interrupt(&self) -> &Interrupt {
        &self.context.watch.interrupt
    }
}
