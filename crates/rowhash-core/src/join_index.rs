//! What the catalog knows of join indexes and hash indexes.
//!
//! Each is a table of its own, whose rows are those of a query. It and its base tables name each other, and none of
//! them can be renamed, so the names hold through ALTER TABLE and RESTORE, which change ids.

use serde::{Deserialize, Serialize};

use crate::object::Source;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derivation {
    pub is_hash_index: bool,
    /// The whole CREATE statement, as it was written.
    pub text: String,
    /// The mode in which it was made, and so is always read.
    pub exact: bool,
    /// Its base tables.
    pub sources: Vec<Source>,
}

impl Derivation {
    pub fn noun(&self) -> &'static str {
        if self.is_hash_index { "hash index" } else { "join index" }
    }
}

/// A join index or hash index, as one of its base tables lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependent {
    pub database: String,
    pub name: String,
    pub is_hash_index: bool,
    /// Those of the base table that its rows depend on.
    pub columns: Vec<String>,
    pub uses_row_ids: bool,
}
