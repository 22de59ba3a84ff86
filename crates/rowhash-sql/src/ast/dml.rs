//! The statements that change rows.

use super::*;

#[derive(Debug)]
pub struct Insert {
    pub table: TableName,
    /// Empty for all of the table's columns.
    pub columns: Vec<Name>,
    pub source: InsertSource,
    pub hash_by: Option<(HashBy, Position)>,
    /// Where LOCAL ORDER BY stands. Its items end the source's ORDER BY.
    pub local_order: Option<Position>,
}

#[derive(Clone, Copy, Debug)]
pub enum HashBy {
    Random,
    /// So many expressions. Their names mean what they would in the source's ORDER BY, so they start that.
    Keys(usize),
}

#[derive(Debug)]
pub enum InsertSource {
    /// No row is empty.
    Values(Vec<Vec<Expr>>),
    DefaultValues,
    Query(Box<Query>),
}

/// The rows that an UPDATE or DELETE changes.
#[derive(Debug)]
pub struct Target {
    /// A table, or the alias of one in `from`.
    pub table: TableName,
    pub alias: Option<Name>,
    /// It may or may not list the target.
    pub from: Vec<TableExpr>,
    pub filter: Option<Expr>,
}

#[derive(Debug)]
pub struct Update {
    pub target: Target,
    pub set: Assignments,
    /// Its source is one row of values.
    pub else_insert: Option<Insert>,
}

/// A SET clause: a value for each column.
#[derive(Debug)]
pub struct Assignments {
    pub columns: Vec<Name>,
    pub values: Vec<Expr>,
}

/// It has at least one of its two branches.
#[derive(Debug)]
pub struct Merge {
    pub table: TableName,
    pub alias: Option<Name>,
    /// VALUES is a derived table with no FROM.
    pub source: TableExpr,
    pub on: Expr,
    pub matched: Option<WhenMatched>,
    pub not_matched: Option<WhenNotMatched>,
}

#[derive(Debug)]
pub enum WhenMatched {
    Update(Assignments),
    Delete,
}

#[derive(Debug)]
pub struct WhenNotMatched {
    /// Empty for all of the table's columns.
    pub columns: Vec<Name>,
    pub values: Vec<Expr>,
}
