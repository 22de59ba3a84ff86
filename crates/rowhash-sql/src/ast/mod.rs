//! The syntax tree: what was written, with no name looked up and no type checked.
//!
//! Invariant: whatever the binder can find fault with carries its [`Position`].

mod analytic;
mod describe;
mod dml;
mod expr;
mod join_index;
mod object;
mod procedure;
mod query;
mod rights;
mod statement;
mod statistics;
mod system;
mod table;
mod temporal;

use std::fmt;

pub use self::analytic::*;
pub use self::describe::*;
pub use self::dml::*;
pub use self::expr::*;
pub use self::join_index::*;
pub use self::object::*;
pub use self::procedure::*;
pub use self::query::*;
pub use self::rights::*;
pub use self::statement::*;
pub use self::statistics::*;
pub use self::system::*;
pub use self::table::*;
pub use self::temporal::*;

/// Where something starts in its request. Both count from 1; columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// A name without its quotes. Quoted or not, it matches in any case.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub struct TableName {
    pub database: Option<Name>,
    pub name: Name,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// Prints in quotes, as messages do.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.text)
    }
}
