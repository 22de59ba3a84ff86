//! Session settings that steer the optimizer.

use serde::{Deserialize, Serialize};

/// Choices to force wherever they are legal. Answers never depend on them, which tests check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub join_method: Option<JoinMethod>,
    pub geography: Option<Geography>,
    /// Whether to use an index wherever one can serve, or never. With neither, costs decide.
    pub indexes: Option<bool>,
    /// Runs the plan as it was bound, with only the rewrites that running it takes.
    pub unoptimized: bool,
    /// Reads no join index or hash index in place of its tables.
    pub without_join_indexes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinMethod {
    /// Both sides are in row-hash order, and the right side is read only where hashes match.
    Merge,
    /// The right side becomes a hash table.
    Hash,
    /// Every pair is compared.
    Product,
}

/// How the matching rows of a join come to share an AMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geography {
    /// A side that is not hashed on the join columns already is hashed on them anew.
    Redistribute,
    /// The right side is copied to every AMP.
    Duplicate,
}
