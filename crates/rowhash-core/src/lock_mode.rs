//! The severities of a lock.

use std::fmt;

use serde::{Deserialize, Serialize};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LockMode {
    Access,
    Read,
    Write,
    Exclusive,
}

impl LockMode {
    pub fn conflicts_with(self, other: Self) -> bool {
        match self.max(other) {
            Self::Access | Self::Read => false,
            Self::Write => self.min(other) != Self::Access,
            Self::Exclusive => true,
        }
    }
}

impl fmt::Display for LockMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Access => "ACCESS",
            Self::Read => "READ",
            Self::Write => "WRITE",
            Self::Exclusive => "EXCLUSIVE",
        })
    }
}
