//! A session: runs requests, and keeps the transaction that they are part of.
//!
//! Invariant: any failure rolls the whole transaction back. If that was an explicit one, statements
//! are refused until it is ended, so that the rest of it cannot commit alone. In exact mode the failure
//! ends it, as in Teradata, unless a driver began it.

mod enclosure;
mod open;
mod rerun;
pub(crate) mod settings;
mod system;
mod trace;

use std::sync::Arc;

use rowhash_core::exact::{Departure, Extension};
use rowhash_core::{Code, DataType, Error, Result};
use rowhash_plan::{Control, Outline, SessionState};
use rowhash_sql::ast::Statement;

pub(crate) use self::enclosure::Enclosure;
pub use self::open::{Description, Status};
use self::rerun::Journal;
use self::trace::Tracer;
use crate::monitor::Watch;
use crate::prepared::{Procedures, RequestCache, Shapes};
use crate::transaction::{Context, Transaction, clock};
use crate::{Activity, Client, Cursor, Database, Load, Outcome};

/// Runs requests one after another. Dropping it rolls back a transaction that is still open.
pub struct Session {
    /// Before the database, in whose directory its workspace has files.
    pub(crate) context: Context,
    pub(crate) database: Database,
    pub(crate) recent: RequestCache,
    pub(crate) shapes: Shapes,
    /// The bodies of recent macros, by the text of their definitions.
    pub(crate) macros: RequestCache,
    pub(crate) procedures: Procedures,
    pub(crate) keeps_outlines: bool,
    /// The kind of statement that gave each reply of the last start.
    pub(crate) commands: Vec<&'static str>,
    /// While a request is open, the settings that its failure puts back.
    open: Option<Arc<SessionState>>,
    /// The columns of the last start's cursor, for as long as that has rows to compute.
    streaming: Option<Arc<[(String, DataType)]>>,
    /// Between requests there is one only if it is explicit.
    transaction: Option<Transaction>,
    /// The settings with which it began.
    logon: Arc<SessionState>,
    is_read_only: bool,
    /// How many BTs await their ET.
    depth: usize,
    /// The explicit transaction has been rolled back, but not ended.
    has_failed: bool,
    /// A driver began the explicit transaction, and takes it to last until it ends it.
    is_drivers: bool,
    /// The transaction has run DDL.
    has_defined: bool,
    /// How often it has done something that no rollback undoes.
    commits: u64,
    journal: Option<Journal>,
    tracer: Tracer,
}

/// A session whose transaction is with a load, and must outlast it. It counts as failed unless that gives it back.
pub(crate) struct Loan<'a> {
    slot: &'a mut Option<Transaction>,
    has_failed: &'a mut bool,
}

impl Loan<'_> {
    pub(crate) fn give_back(self, transaction: Transaction) {
        (*self.slot, *self.has_failed) = (Some(transaction), false);
    }
}

impl Session {
    /// With no client, it is in no list of sessions and its requests are not logged.
    pub(crate) fn new(database: Database, mut session: SessionState, client: Option<Client>) -> Self {
        let watch = client.map(|client| Watch::register(&database, &mut session, client)).unwrap_or_default();
        let session = Arc::new(session);
        Self {
            database,
            logon: session.clone(),
            is_read_only: false,
            context: Context { session, watch, ..Context::default() },
            macros: RequestCache::default(),
            procedures: Procedures::default(),
            keeps_outlines: false,
            has_defined: false,
            commits: 0,
            journal: None,
            tracer: Tracer::default(),
            recent: RequestCache::default(),
            commands: Vec::new(),
            open: None,
            streaming: None,
            shapes: Shapes::default(),
            transaction: None,
            depth: 0,
            has_failed: false,
            is_drivers: false,
        }
    }

    /// Runs one request, and gives an outcome for each of its statements. Outside an explicit
    /// transaction it commits as a whole, and is durable when this returns. It waits for the locks
    /// that it needs.
    pub fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        self.rerunning(|session| {
            let replies = session.start_text_once(request)?;
            session.complete(replies)
        })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Starts a load into a table that exists. It is part of the explicit transaction or the open request if there
    /// is one, and a load that fails or is dropped then rolls that back. Otherwise it is a request of its own.
    pub fn load(&mut self, table: &str) -> Result<Load<'_>> {
        self.start_request();
        self.journal = None;
        let is_lent = self.in_transaction() || self.open.is_some();
        self.transaction()?;
        self.check_writable("a load")?;
        let Self { database, transaction: slot, has_failed, .. } = self;
        let transaction = slot.take().expect("a transaction was just started");
        *has_failed = is_lent;
        let transaction = transaction.entered()?;
        Load::start(database, transaction, is_lent.then_some(Loan { slot, has_failed }), table)
    }

    /// Whether a BT or BEGIN has yet to be ended, even if a failure has rolled its work back. In exact mode
    /// a failure ends any but a driver's.
    pub fn in_transaction(&self) -> bool {
        self.depth > 0 && (self.is_drivers || !(self.has_failed && self.context.session.exact))
    }

    /// Whether [`Self::start_control`] began a transaction that has yet to be ended.
    pub fn in_drivers_transaction(&self) -> bool {
        self.depth > 0 && self.is_drivers
    }

    fn start_request(&mut self) {
        self.context.now = clock();
        self.is_drivers = self.in_drivers_transaction();
        if self.has_failed && !self.in_transaction() && self.open.is_none() {
            (self.depth, self.has_failed) = (0, false);
        }
        if self.transaction.is_none() {
            self.forget_transaction();
        }
    }

    /// Ends what lasts only as long as a transaction.
    fn forget_transaction(&mut self) {
        self.has_defined = false;
        if !self.context.session.query_band[1].is_empty() {
            Arc::make_mut(&mut self.context.session).query_band[1].clear();
        }
    }

    /// Must be given each statement before it runs.
    pub(crate) fn admit(&mut self, statement: &Statement) -> Result<()> {
        let ends = matches!(
            statement,
            Statement::Control(Control::End | Control::Commit | Control::Rollback) | Statement::Abort { .. }
        );
        if self.has_defined && self.context.session.exact && !ends {
            return Err(Extension::StatementAfterDdl.refusal());
        }
        if !matches!(statement, Statement::Control(Control::Rollback)) {
            self.interrupt().check()?;
        }
        if self.is_read_only && statement.writes() {
            self.check_writable(statement.command())?;
        }
        self.has_defined |= statement.is_definition();
        Ok(())
    }

    pub(crate) fn check_writable(&self, what: &str) -> Result<()> {
        match self.is_read_only {
            true => Err(Error::new(Code::ReadOnly, format!("{what} cannot run in a read-only transaction"))),
            false => Ok(()),
        }
    }

    /// While it is on, whatever would change rows or definitions is refused.
    pub fn set_read_only(&mut self, is_on: bool) {
        self.is_read_only = is_on;
    }

    /// While it is on, each statement leaves its plan for [`Self::take_outline`]. Those of macros and procedures do not.
    pub fn keep_outlines(&mut self, is_on: bool) {
        self.keeps_outlines = is_on;
        self.take_outline();
    }

    /// It has what the steps did if they ran to their end, and if the user could have had that by EXPLAIN ANALYZE.
    pub fn take_outline(&mut self) -> Option<Outline> {
        self.context.watch.replace_outline(None)
    }

    /// Gives up the rest of a result, so that [`Self::finish`] ends its request in a transaction too.
    pub fn close(&mut self, cursor: Cursor) {
        self.streaming.take_if(|columns| Arc::ptr_eq(columns, &cursor.columns));
    }

    /// Puts back the settings with which it began, and drops its temporary tables. Call it outside a transaction.
    pub fn reset(&mut self) {
        self.drop_temporary_tables();
        self.context.session = self.logon.clone();
        self.settle_settings();
        (self.recent, self.shapes, self.macros, self.procedures) = Default::default();
    }

    /// Drops its volatile tables and its rows of global temporary ones. It commits nothing: a transaction
    /// that is still open is rolled back.
    pub fn drop_temporary_tables(&mut self) {
        self.fail();
        self.context.watch.take_steps(false);
        (self.context.workspace, self.tracer) = Default::default();
    }

    fn fail(&mut self) {
        (self.transaction, self.has_failed) = (None, self.depth > 0);
        self.forget_transaction();
    }

    /// The transaction of the request in progress, started if need be.
    pub(crate) fn transaction(&mut self) -> Result<&mut Transaction> {
        if self.has_failed {
            return Err(rolled_back()
                .detail("End it with ROLLBACK, and then start again.")
                .hint(Departure::FailedTransaction.hint()));
        }
        let Self { database, context, transaction, .. } = self;
        database.store().await_lease(&|| context.watch.interrupt.check())?;
        transaction.take_if(|it| it.epoch().has_ended() && it.is_blank());
        let transaction = match transaction {
            Some(transaction) => transaction,
            None => {
                let new = Transaction::begin_in(database, context.clone());
                context.workspace.follow(database.store(), new.amp_map())?;
                transaction.insert(new)
            }
        };
        transaction.context.now = context.now;
        if !Arc::ptr_eq(&transaction.context.session, &context.session) {
            transaction.context.session = context.session.clone();
        }
        Ok(transaction)
    }

    /// As [`Self::transaction`], for a statement that is about to run.
    pub(crate) fn next_statement(&mut self) -> Result<&mut Transaction> {
        self.transaction()?;
        let transaction = self.transaction.as_mut().expect("a transaction was just started");
        self.tracer.catch_up(transaction).map(|()| transaction)
    }

    /// Takes over what a statement has set.
    pub(crate) fn keep_settings(&mut self) {
        if let Some(transaction) = &self.transaction {
            self.context.session = transaction.context.session.clone();
        }
    }

    /// Must be given each statement of a request that comes after one that failed. A skipped BT or ET
    /// still says where the user takes the transaction to end.
    pub(crate) fn skip(&mut self, statement: &Statement) {
        if let Statement::Control(control) = statement {
            self.depth = depth_after(self.depth, *control).unwrap_or(0);
        }
    }

    pub(crate) fn control(&mut self, control: Control) -> Result<Activity> {
        self.depth = depth_after(self.depth, control).ok_or_else(|| {
            Error::new(Code::NoTransaction, "there is no transaction to end").hint("Start one with BT.")
        })?;
        match control {
            Control::Begin => self.transaction().map(|_| Activity::Begun),
            Control::Rollback => {
                self.fail();
                Ok(Activity::RolledBack)
            }
            _ if self.has_failed => Err(rolled_back().detail("Nothing of it has been committed.")),
            _ if self.depth > 0 => Ok(Activity::Ended),
            _ => self.commit().map(|()| Activity::Committed),
        }
    }

    /// Must follow a statement on the whole system, which is not to be run again.
    pub(crate) fn note_system_statement(&mut self) {
        self.commits += 1;
    }

    fn commit(&mut self) -> Result<()> {
        self.forget_transaction();
        if let Some(transaction) = self.transaction.take() {
            let id = transaction.id();
            transaction.commit()?;
            self.tracer.note_commit(id);
        }
        self.commits += 1;
        Ok(())
    }
}

fn rolled_back() -> Error {
    Error::new(Code::TransactionFailed, "an earlier failure rolled this transaction back")
}

/// `None` for an ET too many.
fn depth_after(depth: usize, control: Control) -> Option<usize> {
    match control {
        Control::Begin => Some(depth + 1),
        Control::End => depth.checked_sub(1),
        Control::Commit | Control::Rollback => Some(0),
    }
}
