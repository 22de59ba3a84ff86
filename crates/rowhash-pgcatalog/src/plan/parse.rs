//! Parses a query, and refuses one that is too long or too deep for what follows.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use rowhash_core::{Code, Error, Result};

use super::dialect::Rationed;
use super::syntax::fold;
use crate::context::within;

const TEXT_BYTES_MAX: usize = 1 << 20;
/// Leaving out lists of values. Any other word or sign can add a level to the tree, and so to the stack.
const WORDS_MAX: usize = 4000;
/// The parser backs up, so its time can double with each level.
const BRACKETS_MAX: usize = 16;
const OPERATOR_DEPTH_MAX: usize = 100;
/// Counting those of a common table expression each time that it is read.
const PARTS_MAX: usize = 256;
pub const COLUMNS_MAX: usize = 512;

pub fn parse(text: &str) -> Result<Box<Query>> {
    within(text.len() <= TEXT_BYTES_MAX, format_args!("have {} MB of text", TEXT_BYTES_MAX >> 20))?;
    let syntax = |cause: ParserError| match cause {
        ParserError::RecursionLimitExceeded => {
            Error::new(Code::Limit, "the catalog query is nested too deeply")
        }
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
            Error::new(Code::Syntax, format!("syntax error in a catalog query: {cause}"))
                .hint("A query on pg_catalog or information_schema is in PostgreSQL's SQL.")
        }
    };
    let dialect = PostgreSqlDialect {};
    let mut tokens =
        Tokenizer::new(&dialect, text).tokenize_with_location().map_err(|it| syntax(it.into()))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    within(words(&tokens) <= WORDS_MAX, format_args!("have {WORDS_MAX} words and signs, besides values"))?;
    let (mut depth, mut parts) = (0_usize, 0);
    for token in &tokens {
        match &token.token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            Token::Word(word)
                if matches!(word.keyword, Keyword::SELECT | Keyword::VALUES | Keyword::JOIN) =>
            {
                parts += 1
            }
            _ => {}
        }
        within(depth <= BRACKETS_MAX, format_args!("nest brackets {BRACKETS_MAX} deep"))?;
    }
    require_few(parts)?;
    let dialect = Rationed::for_tokens(tokens.len());
    let mut parser = Parser::new(&dialect).with_tokens_with_locations(tokens);
    let query = parser.parse_query().map_err(syntax)?;
    let _ = parser.consume_token(&Token::SemiColon);
    parser.expect_token(&Token::EOF).map_err(syntax)?;
    query.visit(&mut Size::default()).break_value().map_or(Ok(query), Err)
}

fn words(mut tokens: &[TokenWithSpan]) -> usize {
    let mut count = 0;
    while let Some(first) = tokens.split_off_first() {
        match (&first.token, tokens) {
            (Token::Placeholder(_), [cast, _, rest @ ..]) if cast.token == Token::DoubleColon => {
                tokens = rest
            }
            (Token::Placeholder(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            _ => count += 1,
        }
    }
    count
}

fn require_few(parts: usize) -> Result<()> {
    within(parts <= PARTS_MAX, format_args!("have {PARTS_MAX} tables and subqueries"))
}

pub fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

#[derive(Default)]
struct Size {
    depth: usize,
    parts: usize,
    /// The names of the common table expressions, by the places of their queries.
    names: HashMap<*const Query, String>,
    /// How many parts each of them has.
    weights: HashMap<String, usize>,
    starts: Vec<usize>,
}

impl Visitor for Size {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(tables.map(|table| (&raw const *table.query, fold(&table.alias.name))));
        self.starts.push(self.parts);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let weight = self.parts - self.starts.pop().unwrap_or(0);
        if let Some(name) = self.names.remove(&std::ptr::from_ref(query)) {
            *self.weights.entry(name).or_default() += weight;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        self.parts += 1;
        flow(require_few(self.parts))?;
        flow(within(select.projection.len() <= COLUMNS_MAX, format_args!("have {COLUMNS_MAX} columns")))
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        let name = if let TableFactor::Table { name, .. } = factor { name.0[0].as_ident() } else { None };
        self.parts += 1 + name.and_then(|name| self.weights.get(&fold(name))).unwrap_or(&0);
        flow(require_few(self.parts))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.depth += 1;
        let subscripts =
            if let Expr::CompoundFieldAccess { access_chain, .. } = expr { access_chain.len() } else { 0 };
        flow(within(
            self.depth + subscripts <= OPERATOR_DEPTH_MAX,
            format_args!("nest operators {OPERATOR_DEPTH_MAX} deep"),
        ))
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
