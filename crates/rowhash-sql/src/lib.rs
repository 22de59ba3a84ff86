//! Teradata's SQL as text: the lexer, the parser and the syntax tree.
//!
//! Invariant: every word of a request is either in the tree or refused, except the table options
//! that only tune Teradata's disks. No tree is higher than [`NESTING_MAX`], so a pass may recurse.

pub mod ast;
mod command;
mod lexer;
mod parameters;
mod parser;
mod rename;
mod script;

pub use lexer::{Kind as TokenKind, Lexer, Token};
pub use parameters::{Sizes, parameter_count};
pub use parser::{is_type_name, parse, parse_expression, parse_in_mode, parse_with_sizes, without_passwords};
pub use rename::replace_names;
pub use script::{Script, ScriptStatement, split};

use rowhash_core::{Code, Error};

pub const REQUEST_BYTES_MAX: usize = 16 << 20;
/// Levels of parentheses, operators, joins and subqueries. A chain of ANDs or ORs is one level.
pub const NESTING_MAX: usize = 256;
pub const NAME_CHARACTERS_MAX: usize = 128;
/// Tables in one FROM clause.
pub const TABLES_MAX: usize = 128;

impl ast::Position {
    /// An error that begins with this position.
    pub fn error(self, code: Code, message: impl Into<String>) -> Error {
        Error::new(code, message).at(self.line, self.column)
    }

    /// Refuses, by name, SQL that rowhash does not run.
    pub fn unsupported(self, feature: &str) -> Error {
        self.error(Code::Unsupported, format!("{feature} is not supported"))
    }

    /// Refuses a request that has more than `limit` of `things`.
    pub fn too_many(self, limit: usize, things: &str) -> Error {
        self.error(Code::Limit, format!("more than {limit} {things}"))
    }
}
