//! Join indexes and hash indexes: the queries that keep them current, and their use in place of their tables.
//!
//! ```text
//! a table's changed rows --delta--> the index's changed rows, or subtotals --merge--> its changed groups
//! a query's joins --block--> tables and conditions --cover--> the same rows from an index --choice--> by cost
//! ```
//!
//! Invariant: an index holds exactly its definition's rows, to the byte. An aggregate one therefore keeps apart
//! the groups whose keys are equal but spelled differently, and a query always totals its rows again.

mod block;
mod choice;
mod cover;
mod delta;
mod implication;
mod merge;
mod upkeep;

use std::collections::BTreeSet;
use std::sync::Arc;

use rowhash_core::{Code, ColumnId, DataType, Error, Layout, Result, TableDef, TableId, Value};
use rowhash_expr::{Expr, Function, Op};

pub use self::block::{Block, Flat};
pub(crate) use self::choice::substitute;
pub use self::upkeep::{Probe, Template, Upkeep, with_listings};
pub use crate::bind::join_index::require_table;
use crate::logical::{Aggregate, AggregateFunction, Columns, Plan};

#[derive(Clone)]
pub(crate) struct Definition {
    /// Only inner and left joins, conditions and expressions. For an aggregate index, the rows that it groups.
    pub rows: Plan,
    /// One for each column of the index. In an aggregate index the first is COUNT(*).
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    /// One of the rows' columns, or else the total's output.
    pub column: ColumnId,
    pub total: Option<Aggregate>,
}

impl Field {
    pub fn of(name: &str, column: ColumnId) -> Self {
        Self { name: name.into(), column, total: None }
    }

    pub fn is_total(&self, function: AggregateFunction, argument: Option<ColumnId>) -> bool {
        self.total.as_ref().is_some_and(|total| total.function == function && total.argument == argument)
    }
}

impl Definition {
    pub fn is_aggregate(&self) -> bool {
        self.totals().next().is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = ColumnId> {
        self.fields.iter().filter(|field| field.total.is_none()).map(|field| field.column)
    }

    pub fn totals(&self) -> impl Iterator<Item = &Aggregate> {
        self.fields.iter().flat_map(|field| &field.total)
    }

    /// Each as often as it is joined.
    pub fn tables(&self) -> Vec<Arc<TableDef>> {
        let mut tables = Vec::new();
        self.rows.walk(&mut |node| {
            if let Plan::Scan { table, .. } = node {
                tables.push(table.clone());
            }
        });
        tables
    }

    /// Those that it reads of a table, ascending.
    pub fn positions_in(&self, id: TableId) -> Vec<usize> {
        let mut positions = BTreeSet::new();
        self.rows.walk(&mut |node| match node {
            Plan::Scan { table, columns, .. } if table.id == id => {
                positions.extend(columns.iter().map(|it| it.1))
            }
            _ => {}
        });
        positions.into_iter().collect()
    }
}

/// Refuses a table that has a join index or hash index.
pub fn require_none_on(table: &TableDef) -> Result<()> {
    let Some(index) = table.join_indexes.first() else { return Ok(()) };
    let kind = if index.is_hash_index { "hash" } else { "join" };
    let message =
        format!("table \"{}\" has the {kind} index \"{}.{}\"", table.name, index.database, index.name);
    Err(Error::new(Code::HasJoinIndex, message)
        .hint(format!("Use DROP {} INDEX first.", kind.to_uppercase())))
}

/// What tells equal values apart that differ in case, in trailing blanks or zeros, in time zone or in the sign of 0.
fn spelling(value: &Expr) -> Option<Expr> {
    let has_several = matches!(value.data_type.layout(), Layout::Text | Layout::Float);
    let bytes = DataType::VarByte { length: DataType::LENGTH_MAX };
    has_several.then(|| Expr::new(Op::Call(Function::Spelling), vec![value.clone()], bytes))
}

/// Groups the rows that are the same to the byte in all of `keys`.
fn group_exactly(rows: Plan, mut keys: Vec<ColumnId>, totals: Vec<Aggregate>, columns: &mut Columns) -> Plan {
    let spellings = Vec::from_iter(keys.iter().filter_map(|&key| spelling(&columns.expr(key))));
    let spellings =
        Vec::from_iter(spellings.into_iter().map(|it| (columns.add("spelling", it.data_type), it)));
    keys.extend(spellings.iter().map(|(id, _)| *id));
    rows.compute(spellings).aggregate(keys, totals)
}

/// The function that totals subtotals.
fn rolled_up(function: AggregateFunction) -> AggregateFunction {
    if function == AggregateFunction::Count { AggregateFunction::SumCounts } else { function }
}

fn number(value: i128) -> Expr {
    Expr::literal(Value::Exact(value), DataType::BigInt)
}

/// `CASE WHEN condition THEN result ELSE otherwise END`, where the two have one type.
fn when(condition: Expr, result: Expr, otherwise: Expr) -> Expr {
    let data_type = result.data_type;
    Expr::new(Op::Case, vec![condition, result, otherwise], data_type)
}

fn not(condition: Expr) -> Expr {
    Expr::condition(Op::Not, vec![condition])
}
