//! Bulk loading: rows from many threads into one table.
//!
//! Invariant: all of the rows are stored, with the table if it is new, or nothing is.

use std::sync::Arc;

use rowhash_core::{
    Code, ColumnDef, DataType, Error, Layout, LockMode, Result, TableDef, TableKind, Value, Values, Vector,
};
use rowhash_sql::NAME_CHARACTERS_MAX;

use crate::database::catch_panic;
use crate::session::Loan;
use crate::statement::until_current;
use crate::transaction::Transaction;
use crate::write::{Constraints, Duplicates, Writer, identity};
use crate::{Activity, Database, ddl};

/// A load in progress. Other threads may append to it, and the one that started it ends it.
/// Dropping it rolls its transaction back.
pub struct Load<'a> {
    writer: Writer<'a>,
    transaction: Transaction,
    /// Where the transaction goes back to, if it is a session's explicit one.
    loan: Option<Loan<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Loaded {
    /// The rows stored.
    pub rows: u64,
    /// The duplicate rows that a SET table left out.
    pub duplicates: u64,
}

impl<'a> Load<'a> {
    pub(crate) fn start(
        database: &'a Database,
        mut transaction: Transaction,
        loan: Option<Loan<'a>>,
        name: &str,
    ) -> Result<Self> {
        transaction.start_statement(&[])?;
        let table = until_current(|| {
            let table = transaction.table_to_load(name)?;
            transaction.lock_table(&table, LockMode::Write).map(|()| table)
        })?;
        Self::start_locked(database, transaction, loan, &table)
    }

    fn start_locked(
        database: &'a Database,
        transaction: Transaction,
        loan: Option<Loan<'a>>,
        table: &Arc<TableDef>,
    ) -> Result<Self> {
        Ok(Self {
            writer: Writer::new(
                database,
                &transaction,
                Constraints::of(table, Some(&transaction.catalog()))?,
            ),
            transaction,
            loan,
        })
    }

    pub(crate) fn start_new(database: &'a Database, table: TableDef) -> Result<Self> {
        check_new(&table)?;
        let transaction = Transaction::begin_entered(database)?;
        transaction.claim_name(&table)?;
        let table = ddl::add(&transaction, table)?;
        transaction.lock_table(&table, LockMode::Write)?;
        Self::start_locked(database, transaction, None, &table)
    }

    pub fn table(&self) -> &Arc<TableDef> {
        self.writer.table()
    }

    /// The value for a column that the input lacks: its DEFAULT as of this load, or else NULL.
    pub fn default(&self, position: usize) -> Result<Value> {
        rowhash_plan::default_value(&self.transaction.catalog(), &self.table().columns[position])
    }

    /// Adds rows: one vector for each column, already cast to the column's type. Any size works;
    /// 8 to 64 thousand rows is best. An identity column gets a new value where it is NULL, and
    /// everywhere if it is GENERATED ALWAYS.
    ///
    /// A row that breaks NOT NULL or a CHECK is an error that has `row()`. After any
    /// error the load cannot commit.
    pub fn append(&self, mut columns: Vec<Vector>) -> Result<()> {
        self.transaction.context.watch.interrupt.check().map_err(|it| self.writer.fail(it))?;
        let table = self.table();
        // The writer would take one more for the rows' AMPs.
        if columns.len() > table.columns.len() {
            return Err(self.writer.fail(self.writer.constraints().misfit()));
        }
        if let Some((position, rule)) = table.identity()
            && let Some(column) = columns.get_mut(position)
            && matches!(column.values, Values::Int(..) | Values::Wide(_))
        {
            if rule.always {
                *column = Vector::repeat(&Value::Null, Layout::Exact, column.len());
            }
            identity::generate(self.transaction.store(), table, &mut columns)
                .map_err(|it| self.writer.fail(it))?;
        }
        self.writer.append(columns)
    }

    /// Sorts the rows, checks that they are unique where they must be, and stores them. In an
    /// explicit transaction they are committed when that is.
    pub fn commit(self) -> Result<Loaded> {
        let drops = self.table().kind.drops_duplicates(self.transaction.session().exact);
        let duplicates = if drops { Duplicates::Dropped } else { Duplicates::Refused };
        let Self { writer, transaction, loan } = self;
        writer.constraints().lock_parents(&transaction)?;
        let loaded = writer.finish(&transaction, duplicates)?;
        transaction.context.watch.count(Some(Activity::Inserted(loaded)), loaded.rows);
        match loan {
            Some(loan) => loan.give_back(transaction),
            None => catch_panic(|| transaction.commit())?,
        }
        Ok(loaded)
    }
}

/// NOT NULL, CHECK and partitioning, for a loader to try on rows before it appends them. They need no database.
/// An identity column and a CHECK that reads the clock or the hash map are left to the load.
pub struct RowRules(Constraints);

impl RowRules {
    pub fn of(table: &TableDef) -> Result<Self> {
        let mut table = table.clone();
        let mut rules = rowhash_plan::checks(&table, None)?.into_iter();
        table.checks.retain(|_| rules.next().is_some_and(|rule| !rule.needs_request));
        for column in table.columns.iter_mut().filter(|column| column.identity.is_some()) {
            (column.identity, column.nullable) = (None, true);
        }
        Constraints::of(&Arc::new(table), None).map(Self)
    }

    /// The error has the row at fault.
    pub fn check(&self, columns: &[Vector]) -> Result<()> {
        self.0.try_rows(columns)
    }
}

/// Refuses a table that CREATE TABLE could not make, and that SQL might therefore be unable to use.
fn check_new(table: &TableDef) -> Result<()> {
    let TableDef { name, columns, primary_index, .. } = table;
    let refuse = |code, message| Err(Error::new(code, format!("cannot create table \"{name}\": {message}")));
    if columns.len() > TableDef::COLUMNS_MAX {
        return refuse(Code::Limit, format!("it has more than {} columns", TableDef::COLUMNS_MAX));
    }
    let index = &primary_index.columns;
    if columns.is_empty()
        || index.len() > TableDef::INDEX_COLUMNS_MAX
        || index.is_empty() != primary_index.origin.is_none()
        || index.iter().any(|&at| at >= columns.len())
    {
        let message =
            format!("its primary index must be 1 to {} of its columns", TableDef::INDEX_COLUMNS_MAX);
        return refuse(Code::BadInput, message);
    }
    if table.keeps_arrival_order() && (primary_index.unique || table.kind != TableKind::Multiset) {
        let message = "with NO PRIMARY INDEX or PRIMARY AMP it must be MULTISET, and its index not unique";
        return refuse(Code::BadInput, message.into());
    }
    if table.derivation.is_some() || !table.join_indexes.is_empty() {
        return refuse(Code::BadInput, "only SQL makes join indexes and hash indexes".into());
    }
    if !table.indexes.is_empty() || !table.references.is_empty() || table.identity().is_some() {
        let message = "only CREATE TABLE makes secondary indexes, foreign keys and identity columns";
        return refuse(Code::BadInput, message.into());
    }
    if !table.partitioning.is_empty() || table.clustering.is_some() {
        return refuse(Code::BadInput, "only CREATE TABLE makes partitions and bands".into());
    }
    let mut names = [name].into_iter().chain(columns.iter().map(|column| &column.name));
    if let Some(bad) = names.find(|name| name.trim().is_empty() || name.chars().count() > NAME_CHARACTERS_MAX)
    {
        let message = format!("{bad:?} is not a name of 1 to {NAME_CHARACTERS_MAX} characters");
        return refuse(Code::BadInput, message);
    }
    for (position, ColumnDef { name, data_type, .. }) in columns.iter().enumerate() {
        if matches!(data_type, DataType::Boolean | DataType::Null) {
            return refuse(Code::BadInput, format!("column \"{name}\" cannot have the type {data_type}"));
        }
        if table.column(name) != Some(position) {
            return refuse(Code::BadInput, format!("it has two columns named \"{name}\""));
        }
    }
    Ok(())
}
