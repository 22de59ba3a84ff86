//! One statement's plans, and the fast way to run those that reach one index value.
//!
//! Invariant: a plan is used only with the parameter types, settings and catalog that it was made
//! for. Table sizes decide only whether it is still a good one.

use std::sync::Arc;

use rowhash_core::{AmpMap, DataType, LockMode, Result, TableId, Value};
use rowhash_exec::Lookup;
use rowhash_plan::{Action, SessionState, is_measurable};
use rowhash_sql::ast::Statement;

use super::shape::fit::Fit;
use crate::statement::{Plan, Within, until_current};
use crate::transaction::Transaction;
use crate::{Activity, Reply, ResultSet, Session, dml, look_up};

/// Sets of parameter types. The one that has gone unused for longest makes way.
const PLANS_MAX: usize = 16;
/// Tables smaller than this count as equally small.
const ROWS_MIN: usize = 64;

#[derive(Default)]
pub struct Plans {
    /// The last used is last.
    kept: Vec<Kept>,
    pub made: u64,
}

/// All that a statement's meaning depends on, beside its text and its parameters' types.
pub struct Basis {
    version: u64,
    session: Arc<SessionState>,
    /// Tells databases apart, whose catalogs may be empty alike.
    amp_map: Arc<AmpMap>,
}

impl Basis {
    pub fn of(transaction: &Transaction) -> Self {
        let (session, amp_map) = (transaction.context.session.clone(), transaction.amp_map().clone());
        Self { version: transaction.catalog_version(), session, amp_map }
    }

    pub fn holds(&self, transaction: &Transaction) -> bool {
        self.version == transaction.catalog_version()
            && self.session == transaction.context.session
            && Arc::ptr_eq(&self.amp_map, transaction.amp_map())
    }
}

pub struct Kept {
    types: Vec<DataType>,
    basis: Basis,
    /// The rows that each table had, unless no size could change the plan.
    sizes: Vec<(TableId, usize)>,
    plan: Plan,
    runner: Runner,
    /// It reads a table that the user may not.
    is_veiled: bool,
    /// Found when a shape first asks.
    fit: Option<Fit>,
}

/// What is built for a plan's first execution and serves the rest.
enum Runner {
    Lookup { lookup: Box<Lookup>, columns: Vec<usize>, empty: ResultSet },
    Modify(Box<dml::Runner>),
    General,
}

impl Plans {
    /// The plan for these types, made now if there is none or it is out of date.
    pub fn current(
        &mut self,
        transaction: &Transaction,
        statement: &Statement,
        types: &[DataType],
        within: Within,
    ) -> Result<&mut Kept> {
        match self.kept.iter().rposition(|kept| kept.types == types) {
            Some(at) if self.kept[at].is_current(transaction) => self.kept[at..].rotate_left(1),
            stale => {
                let fresh = Kept::new(transaction, statement, types, within)?;
                if let Some(at) = stale.or((self.kept.len() == PLANS_MAX).then_some(0)) {
                    self.kept.remove(at);
                }
                // Most statements only ever have one, and each is large.
                self.kept.reserve_exact(1);
                self.kept.push(fresh);
                self.made += 1;
            }
        }
        Ok(self.kept.last_mut().expect("a plan has just been put last"))
    }

    /// Runs the statement in the session's transaction, by a plan that is current.
    #[inline]
    pub fn start(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        types: &[DataType],
        values: &[Value],
        within: Within,
    ) -> Result<Reply> {
        // A procedure's dynamic SQL is a request too, but may have another user's rights.
        let is_outlined =
            session.keeps_outlines && matches!(within, Within::Request) && session.state().acting.is_none();
        let transaction = session.next_statement()?;
        let reply = until_current(|| {
            let kept = self.current(transaction, statement, types, within)?;
            if is_outlined {
                transaction.context.watch.replace_outline(kept.plan.outline(transaction, values)?);
            }
            kept.start(transaction, values).map_err(|error| transaction.discreet(error, kept.action()))
        });
        self.drop_fleeting();
        // An error too may come of another transaction's changes, if the locks were void.
        transaction.confirm()?;
        if matches!(reply, Ok(Reply::Done(Activity::SessionSet))) {
            session.keep_settings();
            // A trace starts and ends at once, for a load that may come next.
            session.next_statement()?;
        }
        reply
    }

    /// A plan that serves only once may hold the whole dictionary.
    pub fn drop_fleeting(&mut self) {
        self.kept.pop_if(|kept| kept.plan.is_fleeting);
    }

    pub fn len(&self) -> usize {
        self.kept.len()
    }
}

impl Kept {
    fn new(
        transaction: &Transaction,
        statement: &Statement,
        types: &[DataType],
        within: Within,
    ) -> Result<Self> {
        transaction.database().plan(|| {
            let plan = Plan::new(transaction, statement, types, within)?;
            let (program, lookup) = (plan.program.as_ref(), plan.program.as_ref().and_then(Lookup::new));
            // A look-up runs no step to trace.
            let lookup = lookup.filter(|_| transaction.session().trace.is_none());
            let tables =
                program.filter(|_| lookup.is_none()).into_iter().flat_map(|program| program.tables());
            let sizes =
                tables.map(|access| (access.base().id, size(transaction, access.base().id))).collect();
            let runner = match (&plan.bound.action, lookup.zip(program)) {
                (Action::Query(_), Some((lookup, program))) => {
                    let read = program.tables().flat_map(|access| &access.columns);
                    let columns = read.map(|&(_, position)| position).collect();
                    Runner::Lookup { lookup: lookup.into(), columns, empty: ResultSet::of(program) }
                }
                (Action::Modify(modify), _) => Runner::Modify(dml::Runner::new(modify, program)?.into()),
                _ => Runner::General,
            };
            let is_veiled = !matches!(runner, Runner::Lookup { .. })
                && plan
                    .bound
                    .action
                    .query()
                    .is_some_and(|query| !is_measurable(&transaction.catalog(), query));
            let basis = Basis { version: plan.version, ..Basis::of(transaction) };
            Ok(Self { types: types.to_vec(), basis, sizes, plan, runner, is_veiled, fit: None })
        })
    }

    /// A table that has doubled or halved may call for another join order or geography.
    fn is_current(&self, transaction: &Transaction) -> bool {
        let is_near = |then: usize, now: usize| then.max(now) < 2 * then.min(now);
        self.basis.holds(transaction)
            && !self.plan.is_fleeting
            && self.sizes.iter().all(|&(table, then)| is_near(then, size(transaction, table)))
    }

    pub fn action(&self) -> &Action {
        &self.plan.bound.action
    }

    pub fn fit(&mut self) -> &mut Fit {
        let Self { plan, fit, .. } = self;
        fit.get_or_insert_with(|| Fit::of(plan, plan.program.as_ref().and_then(Lookup::new).is_some()))
    }

    /// Those of its result, if it has one.
    pub fn columns(&self) -> Option<Arc<[(String, DataType)]>> {
        match self.action() {
            Action::Query(_) => self.plan.program.as_ref().map(|program| ResultSet::of(program).columns),
            Action::Explain { .. } => {
                Some([("Explanation".into(), DataType::var_char(DataType::LENGTH_MAX))].into())
            }
            _ => None,
        }
    }

    /// As [`Plan::start`].
    pub fn start(&mut self, transaction: &mut Transaction, parameters: &[Value]) -> Result<Reply> {
        if self.is_veiled {
            transaction.context.watch.veil();
        }
        let Plan { bound, program, .. } = &self.plan;
        match (&mut self.runner, &bound.action) {
            (Runner::Lookup { lookup, columns, empty }, _) => {
                transaction.start_statement(&bound.locking)?;
                let Some((found, _)) =
                    look_up::run(transaction, lookup, parameters, LockMode::Read, Some(columns))?
                else {
                    return self.plan.start(transaction, parameters);
                };
                let chunks = if found[0].is_empty() { Vec::new() } else { vec![found] };
                let (columns, formats) = (empty.columns.clone(), empty.formats.clone());
                Ok(Reply::Rows(ResultSet { columns, formats, chunks, profile: None }.into()))
            }
            (Runner::Modify(runner), Action::Modify(modify)) => {
                transaction.start_statement(&bound.locking)?;
                runner.run(transaction, modify, program.as_ref(), parameters).map(Reply::Done)
            }
            _ => self.plan.start(transaction, parameters),
        }
    }
}

fn size(transaction: &Transaction, table: TableId) -> usize {
    (transaction.estimated_rows(table) as usize).max(ROWS_MIN)
}
