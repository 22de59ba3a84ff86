//! CREATE JOIN INDEX and CREATE HASH INDEX.

use super::*;

/// A hash index is a join index on one table, in another spelling.
#[derive(Debug)]
pub struct JoinIndex {
    pub is_hash_index: bool,
    /// Its name, options, indexes and partitioning.
    pub table: CreateTable,
    /// One SELECT, without its ROWID items and its ORDER BY.
    pub query: Box<Query>,
    pub row_ids: Vec<RowIdItem>,
    pub order: Option<StorageOrder>,
    /// Words such as USER and PARTITION, which are allowed only as the names of columns.
    pub session_words: Vec<Name>,
    /// The whole statement.
    pub text: String,
}

#[derive(Debug)]
pub struct RowIdItem {
    pub table: Option<Name>,
    /// ROWID, unless it has an alias.
    pub name: Name,
}

#[derive(Debug)]
pub struct StorageOrder {
    pub by_hash: bool,
    /// Empty for those of the primary index.
    pub columns: Vec<Name>,
    pub at: Position,
}
