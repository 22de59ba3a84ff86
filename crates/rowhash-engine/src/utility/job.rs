//! The three tables of a FastLoad job, and the mark that keeps others from them until it ends.
//!
//! A paused job keeps its rows in the second error table, which has the target's columns and is empty until
//! END LOADING anyway. So a pause needs no storage of its own, and survives whatever a table does.
//!
//! Invariant: the target is marked from BEGIN LOADING to END LOADING, and the second error table whenever it
//! holds such rows. A step lifts the marks inside its own transaction, and does the rest by SQL, with its rights.

use std::fmt;
use std::sync::Arc;

use rowhash_core::object::Loading;
use rowhash_core::rights::Rights;
use rowhash_core::table::IndexOrigin;
use rowhash_core::{Code, ColumnDef, Error, Lifetime, Result, TableDef};
use rowhash_plan::{Access, Action, Catalog, Object, Target};
use serde::{Deserialize, Serialize};

use crate::statement::{Plan, Within, until_current};
use crate::transaction::Transaction;
use crate::{Reply, Session, ddl};

/// The most bytes of a record that the first error table keeps.
pub const PARCEL_BYTES: usize = 64_000;

/// It displays as SQL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.database.iter().chain([&self.name]);
        f.write_str(&Vec::from_iter(parts.map(|part| format!("\"{}\"", part.replace('"', "\"\"")))).join("."))
    }
}

/// What BEGIN LOADING names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub table: TableName,
    pub errors: [TableName; 2],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Begun {
    /// The records that it has read so far, if the job was paused.
    pub resumed_after: Option<u64>,
    pub columns: Vec<String>,
}

/// A job's tables, locked and without their marks.
pub struct Tables {
    pub target: Arc<TableDef>,
    pub errors: [Arc<TableDef>; 2],
    pub loading: Loading,
}

impl Session {
    /// Starts a job and creates its error tables, or finds the job paused.
    pub fn begin_loading(&mut self, job: &Job) -> Result<Begun> {
        self.step(&format!("BEGIN LOADING {}", job.table), |transaction| {
            let (target, mark) = unmarked(transaction, &job.table)?;
            let has_lost_tables = job.errors.iter().all(|name| find(transaction, name).is_none());
            let (tables, resumed_after) = match mark {
                // Where nothing was read, nothing went with the error tables.
                Some(loading) if loading.accepted > 0 || !has_lost_tables => (
                    Tables::paused(transaction, job, target, loading)?,
                    Some(loading.accepted + loading.rejected),
                ),
                _ => (Tables::create(transaction, job, target)?, None),
            };
            tables.require_loadable(transaction, job)?;
            tables.mark(transaction);
            let columns = tables.target.columns.iter().map(|column| column.name.clone()).collect();
            Ok(Begun { resumed_after, columns })
        })
    }

    /// Does `work` as a request, and a transaction, of its own.
    pub(super) fn step<T>(
        &mut self,
        text: &str,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.open(text);
        let done = self.attempt(|session| {
            if session.in_transaction() {
                return Err(Error::new(Code::TransactionActive, "FastLoad cannot run inside a transaction"));
            }
            session.check_writable("FastLoad")?;
            let transaction = session.transaction()?;
            transaction.start_statement(&[])?;
            work(transaction)
        })?;
        self.finish().map(|()| done)
    }
}

impl Tables {
    pub fn resume(transaction: &mut Transaction, job: &Job) -> Result<Self> {
        let (target, Some(loading)) = unmarked(transaction, &job.table)? else {
            let message = format!("table {} is not being loaded", job.table);
            return Err(Error::new(Code::BadErrorTables, message).hint("Start with BEGIN LOADING."));
        };
        let tables = Self::paused(transaction, job, target, loading)?;
        tables.require_loadable(transaction, job).map(|()| tables)
    }

    fn paused(transaction: &Transaction, job: &Job, target: Arc<TableDef>, loading: Loading) -> Result<Self> {
        let changed = || {
            let message =
                format!("these are not the error tables with which the load of {} began", job.table);
            Error::new(Code::BadErrorTables, message).hint(
                "To go on, name those and do not drop them. To start again, drop all three and create the table.",
            )
        };
        let [first, second] = [0, 1].map(|at| match find(transaction, &job.errors[at]) {
            Some(Object::Table(table)) if table.notes.id == loading.error_tables[at] => {
                unmarked(transaction, &job.errors[at]).map(|(table, _)| table)
            }
            _ => Err(changed()),
        });
        let errors = [first?, second?];
        let types = |table: &TableDef| Vec::from_iter(table.columns.iter().map(|column| column.data_type));
        if types(&target) != types(&errors[1]) {
            return Err(changed());
        }
        Ok(Self { target, errors, loading })
    }

    fn create(transaction: &mut Transaction, job: &Job, target: Arc<TableDef>) -> Result<Self> {
        let [first, second] = [0, 1].map(|at| {
            let name = &job.errors[at];
            if find(transaction, name).is_some() {
                return Err(Error::new(Code::ErrorTableExists, format!("error table {name} already exists"))
                    .hint("Look at what an earlier job left in it, and drop it before BEGIN LOADING."));
            }
            let statement = format!(
                "CREATE MULTISET TABLE {name} (ErrorCode INTEGER, ErrorFieldName VARCHAR(128), \
                 DataParcel VARBYTE({PARCEL_BYTES})) PRIMARY INDEX (DataParcel)"
            );
            let Action::CreateTable { table, .. } = plan(transaction, &statement)?.bound.action else {
                unreachable!("that is what the statement is bound to")
            };
            let mut table = TableDef::clone(&table);
            if at == 1 {
                let plain = |column: &ColumnDef| ColumnDef { identity: None, ..column.clone() };
                table.columns = target.columns.iter().map(plain).collect();
                table.primary_index = target.primary_index.clone();
                table.primary_index.unique = false;
                table.primary_index.name = None;
                table.primary_index.origin = table.primary_index.origin.map(|_| IndexOrigin::Index);
            }
            ddl::create(transaction, &table, false, None, None)?;
            unmarked(transaction, name).map(|(table, _)| table)
        });
        let errors = [first?, second?];
        let loading =
            Loading { error_tables: [0, 1].map(|at| errors[at].notes.id), accepted: 0, rejected: 0 };
        Ok(Self { target, errors, loading })
    }

    fn require_loadable(&self, transaction: &mut Transaction, job: &Job) -> Result<()> {
        let (table, name) = (&self.target, &job.table);
        let obstacle = match table.lifetime {
            Lifetime::Permanent if !table.indexes.is_empty() || !table.join_indexes.is_empty() => {
                Some("has a secondary, hash or join index")
            }
            Lifetime::Permanent => table.enforced_references().next().map(|_| "has a foreign key"),
            _ => Some("is temporary"),
        };
        if let Some(obstacle) = obstacle {
            return Err(Error::new(
                Code::NotLoadable,
                format!("FastLoad cannot fill {name}, which {obstacle}"),
            )
            .hint("Load a plain staging table and INSERT ... SELECT from it, or use `rowhash load`."));
        }
        if has_rows(transaction, name)? {
            return Err(Error::new(Code::TargetNotEmpty, format!("table {name} must be empty for FastLoad"))
                .hint("DELETE its rows first, or use `rowhash load`, which appends."));
        }
        Ok(())
    }

    /// Leaves the job paused.
    pub fn mark(&self, transaction: &Transaction) {
        let holder = Some(&self.errors[1]).filter(|_| self.loading.accepted > 0);
        for table in [&self.target].into_iter().chain(holder) {
            let mut table = TableDef::clone(table);
            table.notes.loading = Some(self.loading);
            ddl::redefine(transaction, table);
        }
    }
}

fn find(transaction: &Transaction, TableName { database, name }: &TableName) -> Option<Object> {
    transaction.catalog().object(database.as_deref(), name)
}

/// Locks a table that the user may insert into, and takes off any mark.
fn unmarked(transaction: &Transaction, name: &TableName) -> Result<(Arc<TableDef>, Option<Loading>)> {
    let table = until_current(|| {
        let missing = || Error::new(Code::NoSuchObject, format!("table {name} does not exist"));
        let (object, catalog) = (find(transaction, name).ok_or_else(missing)?, transaction.catalog());
        let access = Access::of_session(&catalog);
        access.require_user()?;
        access.require(Rights::INSERT, Target::Object(&object))?;
        let Object::Table(table) = object else {
            return Err(Error::new(Code::NotATable, format!("{name} is not a table")));
        };
        transaction.lock_definition(&table).map(|()| table)
    })?;
    let mut plain = TableDef::clone(&table);
    let Some(mark) = plain.notes.loading.take() else { return Ok((table, None)) };
    ddl::redefine(transaction, plain);
    Ok((transaction.snapshot().tables[&table.id].def.clone(), Some(mark)))
}

pub fn plan(transaction: &Transaction, statement: &str) -> Result<Plan> {
    let planned =
        rowhash_sql::parse(statement).and_then(|it| Plan::new(transaction, &it[0], &[], Within::Request));
    // The user has not seen the statement that a position is in.
    planned.map_err(|mut error| {
        error.take_position();
        error
    })
}

pub fn run(transaction: &mut Transaction, statement: &str) -> Result<Reply> {
    until_current(|| plan(transaction, statement)?.start(transaction, &[]))
}

pub fn has_rows(transaction: &mut Transaction, table: &TableName) -> Result<bool> {
    let Reply::Rows(mut cursor) = run(transaction, &format!("SELECT TOP 1 1 FROM {table}"))? else {
        unreachable!("a query has a result")
    };
    Ok(cursor.fetch()?.is_some())
}
