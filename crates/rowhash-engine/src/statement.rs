//! Plans one statement, and runs the plan in a transaction.
//!
//! Invariant: a plan runs only against the definitions that it was bound to.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rowhash_core::object::MacroDef;
use rowhash_core::vector::{Batch, Pool};
use rowhash_core::{Code, DataType, Error, Result, Value, Values, Vector};
use rowhash_exec::Storage;
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::{Action, Bound, Program, bind, bind_in_macro, explain, optimize};
use rowhash_sql::ast::Statement;

use crate::session::settings;
use crate::transaction::Transaction;
use crate::{Activity, Outcome, ResultSet, ddl, dml, lock, objects};

/// A result this small is not worth finding out the memory limit for.
const RESULT_BYTES_UNCHECKED: usize = 256 << 10;

/// It can be run any number of times while the catalog's version is `version`.
pub struct Plan {
    pub version: u64,
    /// It holds the time or the dictionary's rows, and so serves only once.
    pub is_fleeting: bool,
    pub bound: Bound,
    /// For the statement's query, if it has one.
    pub program: Option<Program>,
}

impl Plan {
    /// Binds and optimizes. `within` is the macro that the statement is part of.
    pub fn new(
        transaction: &Transaction,
        statement: &Statement,
        types: &[DataType],
        within: Option<&MacroDef>,
    ) -> Result<Self> {
        transaction.database().plan(|| {
            let catalog = transaction.catalog();
            let bound = match within {
                None => bind(statement, &catalog, types)?,
                Some(definition) => bind_in_macro(statement, &catalog, definition)?,
            };
            let query = bound.action.query();
            let program = query
                .map(|query| optimize(query.clone(), &catalog, &transaction.session().settings))
                .transpose()?;
            Ok(Self { version: catalog.snapshot.version, is_fleeting: catalog.is_fleeting(), bound, program })
        })
    }

    /// As [`Self::run`], with a query's rows yet to be read.
    pub fn start(&self, transaction: &mut Transaction, parameters: &[Value]) -> Result<crate::Reply> {
        self.run(transaction, parameters).map(Into::into)
    }

    /// Fails with [`Code::TableChanged`], having changed nothing, if it must be made again.
    pub fn run(&self, transaction: &mut Transaction, parameters: &[Value]) -> Result<Outcome> {
        transaction.start_statement(&self.bound.locking)?;
        let program = || {
            let program = self.program.as_ref().expect("a query has a program");
            if parameters.is_empty() {
                Cow::Borrowed(program)
            } else {
                Cow::Owned(program.with_parameters(parameters))
            }
        };
        Ok(Outcome::Done(match &self.bound.action {
            Action::Query(_) => return select(transaction, &program()).map(Outcome::Rows),
            Action::Explain { explained, analyze } => {
                let program = self.program.is_some().then(program);
                return describe(transaction, explained, program.as_deref(), *analyze).map(Outcome::Rows);
            }
            Action::Modify(modify) => dml::run(transaction, modify, self.program.as_ref(), parameters)?,
            Action::CreateTable { table, if_not_exists, rows } => {
                let program = rows.is_some().then(program);
                ddl::create(transaction, table, *if_not_exists, rows.as_ref().zip(program.as_deref()))?
            }
            Action::AlterTable { old, new, rows } => {
                ddl::alter(transaction, old, new, rows.as_ref().zip(self.program.as_ref()))?
            }
            Action::Define(definition) => objects::define(transaction, definition, self.version)?,
            Action::Set(setting) => {
                settings::apply(Arc::make_mut(&mut transaction.context.session), setting, parameters)?;
                Activity::SessionSet
            }
            Action::Abort { error, condition } => {
                if condition.is_none() || !select(transaction, &program())?.is_empty() {
                    return Err(error.clone());
                }
                Activity::NoEffect
            }
            Action::Harmless => Activity::NoEffect,
            Action::Nothing => Activity::Locked,
            Action::Control(_) | Action::Execute { .. } => unreachable!("the session runs these itself"),
        }))
    }
}

/// Repeats `attempt`, which binds afresh, for as long as it finds that a table has changed.
pub fn until_current<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(error) if error.code() == Code::TableChanged => {}
            outcome => return outcome,
        }
    }
}

/// The value of an expression that uses no column.
pub fn evaluate(expr: &Expr, parameters: &[Value]) -> Result<Value> {
    match expr.as_literal() {
        Some(value) => Ok(value.clone()),
        None => Ok(Evaluator::new(expr).evaluate(&mut Batch::new(1).with_parameters(parameters))?.value(0)),
    }
}

fn select(transaction: &Transaction, program: &Program) -> Result<ResultSet> {
    let view = transaction.view(program, None)?;
    let (chunks, held) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
    let collect = |number, chunk: Vec<Vector>| {
        let bytes: usize = chunk.iter().map(Vector::bytes).sum();
        let bytes = bytes + held.fetch_add(bytes, Ordering::Relaxed);
        if bytes > RESULT_BYTES_UNCHECKED && bytes > view.spool_bytes_max() {
            let message =
                format!("the result needs more than the memory limit of {} bytes", view.spool_bytes_max());
            return Err(Error::new(Code::OutOfSpool, message)
                .hint("Select fewer rows or columns, or raise the limit."));
        }
        lock(&chunks).push((number, chunk));
        Ok(())
    };
    let profile = transaction.database().run(|| rowhash_exec::run(program, &view, &collect))?;
    let mut chunks = std::mem::take(&mut *lock(&chunks));
    chunks.sort_by_key(|&(number, _)| number);
    let chunks = chunks.into_iter().map(|(_, chunk)| chunk).filter(|chunk| !chunk[0].is_empty());
    Ok(ResultSet { chunks: chunks.collect(), profile: Some(profile), ..ResultSet::of(program) })
}

fn describe(
    transaction: &Transaction,
    statement: &Bound,
    program: Option<&Program>,
    analyze: bool,
) -> Result<ResultSet> {
    let measured = program.filter(|_| analyze);
    let view = measured.map(|program| transaction.view(program, None)).transpose()?;
    transaction.database().run(|| {
        let profile = measured
            .zip(view)
            .map(|(program, view)| rowhash_exec::run(program, &view, &|_, _| Ok(())))
            .transpose()?;
        let lines = Pool::from_iter(explain(statement, program, profile.as_ref()));
        let text = DataType::var_char(DataType::LENGTH_MAX);
        let chunks = vec![vec![Values::Text(lines.into()).into()]];
        Ok(ResultSet {
            columns: [("Explanation".into(), text)].into(),
            formats: [None].into(),
            chunks,
            profile,
        })
    })
}
