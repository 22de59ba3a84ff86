//! Plans one statement, and runs the plan in a transaction.
//!
//! Invariant: a plan runs only against the definitions that it was bound to.

use std::borrow::Cow;
use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::vector::{Batch, Pool};
use rowhash_core::{Code, DataType, LockMode, Result, Value, Values};
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::{
    Action, Bound, Outline, Program, Settings, Variables, bind, bind_in_macro, bind_in_procedure, explain,
    optimize,
};
use rowhash_sql::ast::Statement;

use crate::session::settings;
use crate::transaction::Transaction;
use crate::{Activity, Cursor, Reply, ResultSet, collect, ddl, dml, join_index, objects};

/// It can be run any number of times while the catalog's version is `version`.
pub struct Plan {
    pub version: u64,
    /// It holds the time or the dictionary's rows, and so serves only once.
    pub is_fleeting: bool,
    pub bound: Bound,
    /// For the statement's query, if it has one.
    pub program: Option<Program>,
}

/// What a statement is part of, which gives it its variables.
#[derive(Clone, Copy)]
pub enum Within<'a> {
    Request,
    Macro(&'a MacroDef),
    Procedure { variables: &'a Variables, is_for_loop: bool },
}

impl<'a> From<Option<&'a MacroDef>> for Within<'a> {
    fn from(definition: Option<&'a MacroDef>) -> Self {
        definition.map_or(Self::Request, Self::Macro)
    }
}

impl Plan {
    /// Binds and optimizes.
    pub fn new(
        transaction: &Transaction,
        statement: &Statement,
        types: &[DataType],
        within: Within,
    ) -> Result<Self> {
        transaction.database().plan(|| {
            let catalog = transaction.catalog();
            let bound = match within {
                Within::Request => bind(statement, &catalog, types)?,
                Within::Macro(definition) => bind_in_macro(statement, &catalog, definition)?,
                Within::Procedure { variables, is_for_loop } => {
                    bind_in_procedure(statement, &catalog, variables, is_for_loop)?
                }
            };
            catalog.require_whole()?;
            let query = bound.action.query();
            // A lock that is taken for a later change must be on the table's own rows.
            let without_join_indexes = bound.locking.iter().any(|modifier| modifier.mode > LockMode::Read);
            let settings = Settings { without_join_indexes, ..transaction.session().settings };
            let program = query.map(|query| optimize(query.clone(), &catalog, &settings)).transpose()?;
            Ok(Self { version: catalog.snapshot.version, is_fleeting: catalog.is_fleeting(), bound, program })
        })
    }

    #[cold]
    pub fn outline(&self, transaction: &Transaction, parameters: &[Value]) -> Result<Option<Outline>> {
        let outline = |program: &Program| {
            Outline::of(&self.bound, &program.with_parameters(parameters), &transaction.catalog())
        };
        transaction.database().plan(|| Ok(self.program.as_ref().map(outline)))
    }

    /// Fails with [`Code::TableChanged`], having changed nothing, if it must be made again.
    pub fn start(&self, transaction: &mut Transaction, parameters: &[Value]) -> Result<Reply> {
        transaction.start_statement(&self.bound.locking)?;
        let program = || {
            let program = self.program.as_ref().expect("a query has a program");
            if parameters.is_empty() {
                Cow::Borrowed(program)
            } else {
                Cow::Owned(program.with_parameters(parameters))
            }
        };
        Ok(Reply::Done(match &self.bound.action {
            Action::Query(_) => return select(transaction, program()).map(Reply::Rows),
            Action::Explain { explained, analyze } => {
                let program = self.program.is_some().then(program);
                return describe(transaction, explained, program.as_deref(), *analyze)
                    .map(|lines| Reply::Rows(lines.into()));
            }
            Action::Modify(modify) => dml::run(transaction, modify, self.program.as_ref(), parameters)?,
            Action::CreateTable { table, .. } if table.derivation.is_some() => {
                objects::maps::hold(transaction, table)?;
                join_index::create(transaction, table, self.version)?
            }
            Action::CreateTable { table, if_not_exists, statistics_of, rows } => {
                objects::maps::hold(transaction, table)?;
                let program = rows.is_some().then(program);
                ddl::create(
                    transaction,
                    table,
                    *if_not_exists,
                    statistics_of.as_deref(),
                    rows.as_ref().zip(program.as_deref()),
                )?
            }
            Action::AlterTable { old, new, rows } => {
                if new.sparse != old.table.sparse {
                    objects::maps::hold(transaction, new)?;
                }
                ddl::alter(transaction, old, new, rows.as_ref().zip(self.program.as_ref()))?
            }
            Action::Define(definition) => objects::define(transaction, definition, self.version)?,
            Action::Statistics(collection) => collect::run(transaction, collection)?,
            Action::Set(setting) => {
                settings::apply(Arc::make_mut(&mut transaction.context.session), setting, parameters)?;
                Activity::SessionSet
            }
            Action::Abort { error, condition } => {
                if condition.is_none() || select(transaction, program())?.fetch()?.is_some() {
                    return Err(error.clone());
                }
                Activity::NoEffect
            }
            Action::Harmless => Activity::NoEffect,
            Action::Nothing => Activity::Locked,
            Action::Call(_) | Action::Control(_) | Action::Execute { .. } => {
                unreachable!("the session runs these itself")
            }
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

fn select(transaction: &Transaction, program: Cow<Program>) -> Result<Cursor> {
    let (view, empty) = (transaction.view(&program, None)?, ResultSet::of(&program));
    Cursor::open(empty, view.query(program)?)
}

fn describe(
    transaction: &Transaction,
    statement: &Bound,
    program: Option<&Program>,
    analyze: bool,
) -> Result<ResultSet> {
    let measure = |program| transaction.view(program, None)?.run(program, &|_| Ok(()));
    let profile = program.filter(|_| analyze).map(measure).transpose()?;
    transaction.database().plan(|| {
        let lines = Pool::from_iter(explain(statement, program, profile.as_ref(), &transaction.catalog()));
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
