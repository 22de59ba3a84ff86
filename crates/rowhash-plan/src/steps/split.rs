//! The rows that an exchange for a join does not send to the AMP of their hash.
//!
//! A heavy value would pile its rows on one AMP. So they stay where they are, and their partners on the other
//! side are duplicated: Teradata's partial redistribution and partial duplication. Values are known by their
//! row hashes, and one that shares a heavy hash is treated alike on both sides.
//!
//! ```text
//!                  heavy side                 other side
//! a heavy hash     Kept                       Duplicated
//! any other        to its AMP                 to its AMP
//! a NULL key       Dropped, or Kept if the join passes on that side's unmatched rows
//! ```
//!
//! Invariant: two rows with equal keys meet on exactly one AMP, unless the join needs only one of them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub heavy: Vec<Heavy>,
    /// The fields of the key in which a NULL matches nothing.
    pub strict_fields: Vec<usize>,
    /// Of the rows with such a NULL. They are never heavy.
    pub nulls: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heavy {
    pub hash: u32,
    /// Of at least one row of each value that has the hash.
    pub first: Fate,
    /// Of a row whose value an earlier one had.
    pub repeats: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// It goes to the AMP of its hash.
    Hashed,
    Kept,
    /// The AMP of its hash gets the original, and every other a copy. An outer join passes on no unmatched copy.
    Duplicated,
    Dropped,
}

impl Split {
    /// Whether it is the fate of any row.
    pub fn has(&self, fate: Fate) -> bool {
        self.nulls == fate || self.heavy.iter().any(|heavy| heavy.has(fate))
    }

    /// Whether a row can end up on an AMP that does not own its hash.
    pub fn scatters(&self) -> bool {
        self.has(Fate::Kept) || self.has(Fate::Duplicated)
    }
}

impl Heavy {
    pub fn has(&self, fate: Fate) -> bool {
        self.first == fate || self.repeats == fate
    }
}
