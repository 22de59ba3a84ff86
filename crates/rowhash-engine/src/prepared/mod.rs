//! Prepared requests: parsed once, planned once for each set of parameter types, and run many times.
//!
//! Every request runs this way. [`Session::execute`] keeps its recent ones in a [`RequestCache`].
//!
//! Invariant: a request means what it would if it were parsed and planned afresh each time.

mod cache;
mod describe;
mod macros;
mod parameter;
mod plans;
mod procedure;
mod row;
mod scalar;
mod shape;

use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::{Code, DataType, Error, Result, Value};
use rowhash_plan::Action;
use rowhash_sql::Sizes;
use rowhash_sql::ast::Statement;

pub(crate) use self::cache::RequestCache;
use self::describe::Described;
use self::macros::Calls;
pub use self::parameter::Parameter;
use self::plans::Plans;
use self::procedure::Invocation;
pub(crate) use self::procedure::Procedures;
pub use self::row::{FromValue, Row};
pub use self::scalar::{Date, Decimal};
pub(crate) use self::shape::Shapes;
use crate::statement::evaluate;
use crate::{Outcome, Reply, ResultSet, Session};

/// A parsed request with its plans, from [`Session::prepare`]. Any session can run it.
///
/// It follows the catalog: after ALTER TABLE, or DROP and CREATE, its names mean the new tables.
pub struct Prepared {
    /// It is parsed again for a session in the other mode.
    text: Box<str>,
    is_exact: bool,
    statements: Vec<(Statement, Plans)>,
    /// Of the execution in progress, one for each parameter. They are kept to save allocating them.
    types: Vec<DataType>,
    values: Vec<Value>,
    /// The values with which it was parsed.
    sizes: Sizes,
    described: Vec<Described>,
    /// The macro whose body this is.
    within: Option<Arc<MacroDef>>,
    /// If not, each plan goes as soon as it has run, since a long request can have a great many.
    is_reused: bool,
}

impl Prepared {
    pub(crate) fn new(
        text: &str,
        is_exact: bool,
        statements: Vec<Statement>,
        parameter_count: usize,
    ) -> Self {
        Self {
            text: text.into(),
            is_exact,
            statements: statements.into_iter().map(|statement| (statement, Plans::default())).collect(),
            types: vec![DataType::Null; parameter_count],
            values: vec![Value::Null; parameter_count],
            sizes: Sizes::default(),
            described: Vec::new(),
            within: None,
            is_reused: true,
        }
    }

    fn has_definitions(&self) -> bool {
        self.statements.iter().any(|(statement, _)| statement.is_definition())
    }

    /// As it was given to [`Session::prepare`].
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The kind of each of its statements, such as `CREATE VIEW`.
    pub fn commands(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.statements.iter().map(|(statement, _)| statement.command())
    }

    /// How many values each execution needs.
    pub fn parameter_count(&self) -> usize {
        self.values.len()
    }

    /// How many times its statements have been bound and optimized.
    pub fn times_planned(&self) -> u64 {
        self.statements.iter().map(|(_, plans)| plans.made).sum()
    }

    fn set(&mut self, parameters: &[Parameter]) -> Result<()> {
        let (wanted, given) = (self.values.len(), parameters.len());
        if wanted != given {
            let noun = if wanted == 1 { "parameter" } else { "parameters" };
            let message = format!("the request has {wanted} {noun}, and was given {given}");
            return Err(Error::new(Code::ParameterCount, message));
        }
        for (at, parameter) in parameters.iter().enumerate() {
            parameter.check().map_err(|error| error.within(format_args!("parameter {}", at + 1)))?;
            (self.types[at], self.values[at]) = (parameter.data_type, parameter.value.clone());
        }
        Ok(())
    }

    /// Runs one of the statements, as part of the session's request.
    fn run(&mut self, session: &mut Session, index: usize, calls: &mut Calls) -> Result<()> {
        let Self { statements, types, values, within, .. } = self;
        let ((statement, plans), within) = (&mut statements[index], within.as_deref());
        session.admit(statement)?;
        let activity = match &*statement {
            Statement::Control(control) => Some(session.control(*control)?),
            Statement::System(system, at) => Some(
                session
                    .run_system(system, statement.command(), *at)
                    .inspect(|_| session.note_system_statement())?,
            ),
            _ => None,
        };
        if let Some(activity) = activity {
            calls.add(session, statement, Reply::Done(activity));
            return Ok(());
        }
        if matches!(statement, Statement::Call(_) | Statement::Execute(_) | Statement::Using(_)) {
            return match plans.current(session.transaction()?, statement, types, within.into())?.action() {
                Action::Execute { definition, arguments } => {
                    let arguments =
                        arguments.iter().map(|argument| evaluate(argument, values)).collect::<Result<_>>()?;
                    session.run_macro(definition, arguments, calls)
                }
                Action::Call(call) => {
                    let replies = session.call(Invocation::of(call, values)?, within)?;
                    replies.into_iter().for_each(|reply| calls.add(session, statement, reply));
                    Ok(())
                }
                _ => unreachable!("that is what these statements are bound to"),
            };
        }
        let reply = plans.start(session, statement, types, values, within.into())?;
        calls.add(session, statement, reply);
        Ok(())
    }

    fn follow_mode(&mut self, session: &Session) -> Result<()> {
        if self.is_exact != session.context.session.exact {
            *self = session.prepare(&self.text)?;
        }
        Ok(())
    }

    fn follow_sizes(&mut self, session: &Session, parameters: &[Parameter]) -> Result<()> {
        let size = |at: usize| {
            parameters[at].size().map_err(|error| error.within(format_args!("parameter {}", at + 1)))
        };
        let sizes = Sizes(self.sizes.0.keys().map(|&at| Ok((at, size(at)?))).collect::<Result<_>>()?);
        if sizes != self.sizes {
            let Self { statements, sizes, .. } = session.prepare_with(&self.text, sizes)?;
            (self.statements, self.sizes) = (statements, sizes);
        }
        Ok(())
    }

    pub(crate) fn run_all(&mut self, session: &mut Session, parameters: &[Parameter]) -> Result<Vec<Reply>> {
        self.follow_mode(session)?;
        let ready = self.set(parameters).and_then(|()| self.follow_sizes(session, parameters));
        self.run_statements(session, ready)
    }

    /// With the values that have been set. If that failed, the statements are only skipped.
    fn run_statements(&mut self, session: &mut Session, mut outcome: Result<()>) -> Result<Vec<Reply>> {
        let mut replies = Vec::with_capacity(self.statements.len());
        for index in 0..self.statements.len() {
            if outcome.is_ok() {
                let mut calls = Calls::new(&mut replies);
                outcome = calls.compute_last();
                if outcome.is_ok() {
                    outcome = self.run(session, index, &mut calls).map(|()| session.end_statement());
                    if !self.is_reused {
                        self.statements[index].1 = Plans::default();
                    }
                    continue;
                }
            }
            session.skip(&self.statements[index].0);
        }
        outcome.map(|()| replies)
    }
}

impl Session {
    /// Parses a request in which `?`, or `$1`, `$2` and so on, stand for values, or which starts with
    /// `USING (name type, ...)`. Names and types are checked when it runs. A failure here leaves an open transaction as it was.
    pub fn prepare(&self, request: &str) -> Result<Prepared> {
        self.prepare_with(request, Sizes::default())
    }

    fn prepare_with(&self, request: &str, mut sizes: Sizes) -> Result<Prepared> {
        let is_exact = self.context.session.exact;
        self.database.plan(|| {
            let statements = rowhash_sql::parse_with_sizes(request, is_exact, &mut sizes)?;
            let count = match &statements[..] {
                [Statement::Using(using)] => using.parameters.len(),
                _ => rowhash_sql::parameter_count(request)?,
            };
            Ok(Prepared { sizes, ..Prepared::new(request, is_exact, statements, count) })
        })
    }

    /// As [`Self::execute`], with a value for each of the request's parameters.
    pub fn run(&mut self, request: &mut Prepared, parameters: &[Parameter]) -> Result<Vec<Outcome>> {
        self.rerunning(|session| {
            let replies = session.start_once(request, parameters)?;
            session.complete(replies)
        })
    }

    /// As [`Self::run`], for a request that is one SELECT or EXPLAIN. Any other is refused.
    pub fn query(&mut self, request: &mut Prepared, parameters: &[Parameter]) -> Result<ResultSet> {
        if !matches!(&request.statements[..], [(statement, _)] if gives_rows(statement)) {
            let error = Error::new(Code::BadInput, "the request is not one SELECT or EXPLAIN")
                .hint("Give it to Session::run instead.");
            self.open(request.text());
            self.abandon(&error);
            return Err(error);
        }
        match self.run(request, parameters)?.pop() {
            Some(Outcome::Rows(result)) => Ok(result),
            other => unreachable!("a query ended as {other:?}"),
        }
    }
}

fn gives_rows(statement: &Statement) -> bool {
    match statement {
        Statement::Locking { statement, .. } => statement.as_deref().is_some_and(gives_rows),
        Statement::Using(using) => matches!(&using.body[..], [only] if gives_rows(only)),
        Statement::Query(_)
        | Statement::Explain { .. }
        | Statement::Describe(_)
        | Statement::Comment(_)
        | Statement::Echo(_) => true,
        _ => false,
    }
}
