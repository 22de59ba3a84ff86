//! Whole queries: WITH, set operations, ORDER BY and row limits.
//!
//! Invariant: INTERSECT binds tighter than UNION and MINUS, and a chain of operators adds one level
//! to the tree however long it is.

mod from;
mod pivot;
mod select;

use std::collections::HashSet;

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Result};

use super::Parser;
use crate::NESTING_MAX;
use crate::ast::{Body, NamedQuery, OrderItem, Query, RowRange, SetKind, SetOperator};
use crate::lexer::Lexer;

pub(super) const QUERY_WORDS: &str = "SELECT SEL WITH";
/// What can follow an operand in parentheses within the same query.
const CONTINUATIONS: &str = "UNION INTERSECT MINUS EXCEPT ORDER LIMIT OFFSET FETCH";

const UNIONS: &[(&str, SetKind)] =
    &[("UNION", SetKind::Union), ("MINUS", SetKind::Minus), ("EXCEPT", SetKind::Minus)];
const INTERSECTIONS: &[(&str, SetKind)] = &[("INTERSECT", SetKind::Intersect)];

/// What looking ahead has learnt about parentheses, so that no text is looked through twice.
#[derive(Default)]
pub(super) struct Groups {
    /// The offsets of those that start with another parenthesis and go on as no query can.
    not_queries: HashSet<usize>,
    known_to: usize,
}

impl Groups {
    /// Looks from the parenthesis at `start` to its match.
    fn scan(&mut self, start: usize, tokens: Lexer) {
        let mut tokens = tokens.peekable();
        // The offset of each open parenthesis, and whether it comes straight after another.
        let (mut open, mut is_first) = (vec![(start, false)], true);
        while let Some(token) = tokens.next() {
            self.known_to = token.offset;
            if token.is("(") {
                open.push((token.offset, is_first));
            } else if token.is(")") {
                let (Some((offset, leads)), Some(&(outer, _))) = (open.pop(), open.last()) else { return };
                let goes_on = tokens.peek().is_some_and(|next| next.is(")") || next.is_any(CONTINUATIONS));
                if leads && (!goes_on || self.not_queries.contains(&offset)) {
                    self.not_queries.insert(outer);
                }
            }
            is_first = token.is("(");
            // However it is read, it is refused for its depth.
            if open.len() > 2 * NESTING_MAX {
                return;
            }
        }
    }
}

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.token.is_any(QUERY_WORDS) || self.sees_subquery()
    }

    /// Whether a parenthesis comes next that holds a query and nothing else. `((SELECT ...) UNION ...)`
    /// does and `((SELECT ...) + 1)` does not, so it may have to look far ahead.
    pub(super) fn sees_subquery(&self) -> bool {
        if !self.token.is("(") {
            return false;
        }
        // A longer run is refused for its depth, however it is read.
        let mut tokens = self.lexer.clone().take(NESTING_MAX).enumerate();
        let Some((more, first)) = tokens.find(|(_, token)| !token.is("(")) else {
            return self.peek(NESTING_MAX).is("(");
        };
        if !first.is_any(QUERY_WORDS) {
            return false;
        }
        let mut groups = self.groups.borrow_mut();
        if more > 0 && self.token.offset >= groups.known_to {
            groups.scan(self.token.offset, self.lexer.clone());
        }
        !groups.not_queries.contains(&self.token.offset)
    }

    pub(super) fn subquery(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query)
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.nested(|parser| {
            let with = parser.with()?;
            let mut order_by = Vec::new();
            let body = parser.set_chain(UNIONS, &mut order_by, |parser, order_by| {
                parser.set_chain(INTERSECTIONS, order_by, Self::set_operand)
            })?;
            parser.rest_of_query(with, body, order_by)
        })
    }

    fn with(&mut self) -> Result<Vec<NamedQuery>> {
        if !self.eat("WITH") {
            return Ok(Vec::new());
        }
        // The standard writes RECURSIVE once, and Teradata before each query that needs it.
        let mut recursive = false;
        self.separated(",", |parser| {
            recursive |= !parser.peek(1).is("AS") && !parser.peek(1).is("(") && parser.eat("RECURSIVE");
            let (name, columns) = (parser.name()?, parser.column_names()?);
            parser.expect("AS")?;
            let query = parser.subquery()?;
            if let Some(nested) = query.with.first() {
                parser.extension(Extension::NestedWith, nested.name.at)?;
            }
            Ok(NamedQuery { name, columns, query, recursive })
        })
    }

    /// An ORDER BY among the clauses of the last SELECT is that of the whole query, and goes to `order_by`.
    fn set_chain(
        &mut self,
        operators: &[(&str, SetKind)],
        order_by: &mut Vec<OrderItem>,
        operand: fn(&mut Self, &mut Vec<OrderItem>) -> Result<Body>,
    ) -> Result<Body> {
        let first = operand(self, order_by)?;
        let mut rest = Vec::new();
        while let Some(kind) = self.choose(operators) {
            if let Some(item) = order_by.first() {
                let error = item.expr.at.error(Code::Syntax, "ORDER BY must follow the last SELECT");
                return Err(error.hint("There it sorts the result of the whole set operation."));
            }
            let all = self.choose(&[("ALL", true), ("DISTINCT", false)]).unwrap_or(false);
            rest.push((SetOperator { kind, all }, operand(self, order_by)?));
        }
        Ok(if rest.is_empty() { first } else { Body::Chain { first: first.into(), rest } })
    }

    fn set_operand(&mut self, order_by: &mut Vec<OrderItem>) -> Result<Body> {
        if !self.sees("(") {
            return self.select(order_by).map(Body::Select);
        }
        let query = self.subquery()?;
        let is_bare = query.with.is_empty() && query.order_by.is_empty() && !query.is_limited();
        Ok(if is_bare { query.body } else { Body::Nested(query) })
    }

    fn rest_of_query(
        &mut self,
        with: Vec<NamedQuery>,
        body: Body,
        mut order_by: Vec<OrderItem>,
    ) -> Result<Box<Query>> {
        if order_by.is_empty() && self.eat("ORDER") {
            order_by = self.order_by()?;
        }
        let has_top = matches!(&body, Body::Select(select) if select.top.is_some());
        let range = if has_top { None } else { self.row_range()? };
        Ok(match body {
            Body::Nested(query) if with.is_empty() && order_by.is_empty() && range.is_none() => query,
            _ => Box::new(Query { with, at: body.at(), body, order_by, range }),
        })
    }

    /// What follows the word ORDER.
    pub(super) fn order_by(&mut self) -> Result<Vec<OrderItem>> {
        self.expect("BY")?;
        self.separated(",", Self::order_item)
    }

    pub(super) fn order_item(&mut self) -> Result<OrderItem> {
        Ok(OrderItem {
            expr: self.expression()?,
            descending: self.choose(&[("DESC", true), ("ASC", false)]).unwrap_or(false),
            nulls_first: self.choose(&[("NULLS FIRST", true), ("NULLS LAST", false)]),
        })
    }

    fn row_range(&mut self) -> Result<Option<RowRange>> {
        if !self.token.is_any("LIMIT OFFSET FETCH") {
            return Ok(None);
        }
        self.extension(Extension::Limit, self.token.at)?;
        let (mut skipped, mut rows, mut with_ties) = (None, None, false);
        loop {
            if skipped.is_none() && self.eat("OFFSET") {
                skipped = Some(self.rows_or_null()?.unwrap_or(0));
                self.eat_any("ROW ROWS");
            } else if rows.is_none() && self.eat("LIMIT") {
                rows = Some(if self.eat("ALL") { None } else { self.rows_or_null()? });
            } else if rows.is_none() && self.eat("FETCH") {
                self.choose(&[("NEXT", ())]).map_or_else(|| self.expect("FIRST"), Ok)?;
                rows = Some(Some(if self.token.is_any("ROW ROWS") { 1 } else { self.rows()? }));
                self.choose(&[("ROW", ())]).map_or_else(|| self.expect("ROWS"), Ok)?;
                with_ties = self.eat("WITH TIES");
                if !with_ties {
                    self.expect("ONLY")?;
                }
            } else {
                return Ok(Some(RowRange { skipped: skipped.unwrap_or(0), rows: rows.flatten(), with_ties }));
            }
        }
    }

    fn rows(&mut self) -> Result<u64> {
        let at = self.token.at;
        self.rows_or_null()?.ok_or_else(|| at.error(Code::BadInput, "this number of rows cannot be NULL"))
    }

    /// A number, or a parameter that may have a cast to an integer after it.
    fn rows_or_null(&mut self) -> Result<Option<u64>> {
        if !self.token.is_parameter() {
            return self.number("a whole number of rows", |_| true).map(Some);
        }
        let token = self.advance();
        let parameter = self.parameters.add(token)?;
        if self.eat("::") && !self.eat_any("BIGINT INT INT2 INT4 INT8 INTEGER SMALLINT") {
            return Err(self.unexpected("an integer type"));
        }
        Ok(self.parameters.sizes.of(parameter))
    }
}
