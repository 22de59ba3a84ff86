//! PostgreSQL's dialect, with a limit on the parser's work.
//!
//! The parser backs up and tries again, so a short wrong text could otherwise keep it busy for years.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

const TRIES_PER_TOKEN: usize = 20;

#[derive(Debug)]
pub struct Rationed {
    /// At reading an operand.
    tries_left: Cell<usize>,
}

impl Rationed {
    pub fn for_tokens(count: usize) -> Self {
        Self { tries_left: (count * TRIES_PER_TOKEN).into() }
    }
}

macro_rules! as_postgres {
    ($($method:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {
        $(fn $method(&self $(, $argument: $type)?) -> $result {
            PostgreSqlDialect {}.$method($($argument)?)
        })*
    };
}

impl Dialect for Rationed {
    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let is_spent = self.tries_left.replace(self.tries_left.get().saturating_sub(1)) == 0;
        is_spent.then_some(Err(ParserError::RecursionLimitExceeded))
    }

    // All that PostgreSQL's dialect has to say of the queries that we can answer.
    as_postgres! {
        dialect() -> TypeId;
        is_identifier_start(character: char) -> bool;
        is_identifier_part(character: char) -> bool;
        is_reserved_for_identifier(keyword: Keyword) -> bool;
        get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        prec_value(precedence: Precedence) -> u8;
        supports_array_typedef_with_brackets() -> bool;
        supports_bitwise_shift_operators() -> bool;
        supports_comma_separated_trim() -> bool;
        supports_empty_projections() -> bool;
        supports_filter_during_aggregation() -> bool;
        supports_notnull_operator() -> bool;
    }
}
