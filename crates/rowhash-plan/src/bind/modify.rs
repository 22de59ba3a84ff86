//! What a statement that changes rows asks for, once its names and types are settled.

use std::sync::Arc;

use rowhash_core::{ColumnDef, Result, TableDef, Value, Vector};
use rowhash_expr::Expr;
use rowhash_sql::ast::Position;

use super::Binder;
use crate::bands::Bands;
use crate::logical::Query;
use crate::steps::{Feed, Input, Operator, Relation};
use crate::{Catalog, Program};

/// INSERT, UPDATE, DELETE or MERGE. Each row of the source stands for one row of the table, and has
/// these columns, in this order:
///
/// | Columns | If | Mean something |
/// |---|---|---|
/// | the row's address, a BIGINT | `matched` is set | always: NULL marks a row to insert |
/// | a new value for each of `assigned` | `matched` is `Update` | where there is an address |
/// | a value for each column of the table | `inserts` | where there is no address |
/// | an AMP's number | it only inserts, into a table with NO PRIMARY INDEX | always. Without it the writer chooses |
///
/// Values have their column's type, and defaults are filled in. An identity column's NULLs are still to be
/// replaced, and NOT NULL, CHECK, SET and unique indexes to be enforced.
/// The source may read the table, and must not see the changes. A join can yield an address twice, which is
/// an error for `Update` and harmless for `Delete`.
#[derive(Clone, Debug)]
pub struct Modify {
    pub table: Arc<TableDef>,
    /// Only for reporting: a MERGE with one branch is otherwise a plain UPDATE, DELETE or INSERT.
    pub verb: Verb,
    pub source: RowSource,
    pub matched: Option<Matched>,
    pub inserts: bool,
    /// Whether a duplicate row is dropped rather than an error: INSERT SELECT into a SET table.
    pub drops_duplicates: bool,
    /// ELSE INSERT: runs if the UPDATE found no row. Its source is one row of `Expressions`.
    pub else_insert: Option<Box<Modify>>,
    /// WITH CHECK OPTION: the view's name, and its condition over `ColumnId(position)`.
    pub view_condition: Option<(String, Expr)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
    Merge,
}

#[derive(Clone, Debug)]
pub enum RowSource {
    Query(Box<Query>),
    /// INSERT VALUES with no parameter: the columns.
    Values(Vec<Vector>),
    /// INSERT VALUES to evaluate at each execution: the rows. They use parameters, but no column.
    Expressions(Vec<Vec<Expr>>),
    /// DELETE with no condition, which need read nothing.
    AllRows,
}

/// What becomes of a row that has an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Matched {
    /// Positions in the table, ascending. There is at least one.
    Update {
        assigned: Vec<usize>,
    },
    Delete,
}

impl Modify {
    /// Up to this many rows cost less to lock and write one by one than to hand to other threads.
    pub const FEW_ROWS_MAX: usize = 256;

    /// Inserts every row of `source`; a duplicate in a SET table is an error.
    pub fn insert(table: Arc<TableDef>, source: RowSource) -> Self {
        Self {
            table,
            verb: Verb::Insert,
            source,
            matched: None,
            inserts: true,
            drops_duplicates: false,
            else_insert: None,
            view_condition: None,
        }
    }

    /// `rows` has exactly the table's columns.
    pub fn bulk(table: Arc<TableDef>, rows: Query, exact: bool) -> Self {
        Self { drops_duplicates: table.kind.drops_duplicates(exact), ..Self::copy(table, rows) }
    }

    /// As [`Self::bulk`], but no row may be lost.
    pub fn copy(table: Arc<TableDef>, rows: Query) -> Self {
        Self::insert(table, RowSource::Query(rows.into()))
    }

    /// The partitions that it empties, if it is a DELETE that need not know their rows. `program` is that of its
    /// query, with the parameters in place.
    pub fn emptied(&self, program: &Program) -> Option<Bands> {
        let ([step], Verb::Delete) = (&program.steps[..], self.verb) else { return None };
        let [Feed { input: Input { relation: Relation::Table(access), conditions, .. }, .. }] =
            &step.feeds[..]
        else {
            return None;
        };
        let keeps_all =
            step.operators.iter().all(|it| matches!(it, Operator::Compute(_) | Operator::Rename(_)));
        let is_own =
            access.table.id == self.table.id && !access.levels.is_empty() && access.index_value.is_none();
        // An index's entries are found by reading the rows.
        let has_no_index = self.table.indexes.is_empty() && self.table.join_indexes.is_empty();
        (is_own && keeps_all && has_no_index).then(|| Bands::filled(access, conditions))?
    }

    /// What to optimize and run for the source, if anything.
    pub fn query(&self) -> Option<&Query> {
        match &self.source {
            RowSource::Query(query) => Some(query),
            _ => None,
        }
    }
}

/// What a row that gives no value for `column` gets in this request.
pub fn default_value(catalog: &dyn Catalog, column: &ColumnDef) -> Result<Value> {
    let at = Position { line: 1, column: 1 };
    let value =
        Binder::new(catalog, &[]).default(column, at).and_then(|it| Binder::evaluate(&it, column, at));
    value.map(|value| value.value(0)).map_err(|mut error| {
        error.take_position();
        error
    })
}
