//! Comparisons of values and of rows, BETWEEN, IN, ANY and ALL.
//!
//! Invariant: each is reduced to plain comparisons, LIKE, IN lists, AND, OR and NOT with the same
//! three-valued result.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, DataType, Error, Result};
use rowhash_expr::{Comparison, Expr, build};
use rowhash_sql::ast::{self, ExprKind, Position, Set, Test};

use super::{At, Binder};

impl<'a> Binder<'a> {
    /// The conjuncts of WHERE, ON or HAVING. `bars_aggregates` names the clause if it can have none.
    pub(super) fn clause(
        &mut self,
        written: Option<&'a ast::Expr>,
        bars_aggregates: Option<&'static str>,
    ) -> Result<Vec<Expr>> {
        let Some(written) = written else { return Ok(Vec::new()) };
        self.block().bars_aggregates = bars_aggregates;
        let condition = self.condition(written)?;
        self.block().bars_aggregates = None;
        Ok(condition.into_conjuncts())
    }

    pub(super) fn condition(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let condition = self.value_or_condition(written)?;
        self.expect(&condition, DataType::Boolean);
        // A BOOLEAN column is a BYTEINT. A literal stays an error, as in `k = 1 OR 2`.
        if condition.data_type == DataType::ByteInt && condition.as_literal().is_none() {
            self.extension(Extension::ConditionAsValue, written.at)?;
            return build::compare(Comparison::Ne, condition, build::integer_literal(0)).at(written.at);
        }
        build::condition(condition).at(written.at)
    }

    pub(super) fn conditions(&mut self, written: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        written.iter().map(|condition| self.condition(condition)).collect()
    }

    /// The values of a row; any other expression is a row of one.
    fn row(&mut self, written: &'a ast::Expr) -> Result<Vec<Expr>> {
        match &written.kind {
            ExprKind::Row(values) => self.exprs(values),
            _ => Ok(vec![self.expr(written)?]),
        }
    }

    pub(super) fn test(
        &mut self,
        test: Test,
        left: &'a ast::Expr,
        right: &'a ast::Expr,
        at: Position,
    ) -> Result<Expr> {
        let left = self.row(left)?;
        self.test_with(test, left, right, at)
    }

    fn test_with(&mut self, test: Test, left: Vec<Expr>, right: &'a ast::Expr, at: Position) -> Result<Expr> {
        let right = self.row(right)?;
        if !matches!(test, Test::Like { .. }) {
            left.iter().zip(&right).for_each(|(left, right)| self.expect_alike(left, right));
        }
        test_rows(test, false, left, right).at(at)
    }

    pub(super) fn between(&mut self, [operand, low, high]: [&'a ast::Expr; 3], at: Position) -> Result<Expr> {
        let (operand, ends) = (self.expr(operand)?, [self.expr(low)?, self.expr(high)?]);
        ends.iter().for_each(|end| self.expect_alike(&operand, end));
        self.within(operand, ends, at)
    }

    fn within(&mut self, operand: Expr, [low, high]: [Expr; 2], at: Position) -> Result<Expr> {
        let from = build::compare(Comparison::Ge, self.spent.copy(&operand, at)?, low).at(at)?;
        Ok(Expr::and([from, build::compare(Comparison::Le, operand, high).at(at)?]))
    }

    pub(super) fn quantified(
        &mut self,
        test: Test,
        left: &'a ast::Expr,
        all: bool,
        set: &'a Set,
        at: Position,
    ) -> Result<Expr> {
        let items = match set {
            Set::Query(query) => {
                let left = self.row(left)?;
                return self.quantified_subquery(test, left, all, query, at);
            }
            Set::Ranges { values, ranges } => return self.in_ranges(left, values, ranges, at),
            Set::List(items) => items,
        };
        let mut left = self.row(left)?;
        if left.len() == 1 && test == if all { Test::Ne } else { Test::Eq } {
            let among = self.in_list(left.remove(0), items, at)?;
            return if all { build::not(among) } else { Ok(among) };
        }
        let mut tests = Vec::new();
        for item in items {
            let left = left.iter().map(|value| self.spent.copy(value, at)).collect::<Result<_>>()?;
            tests.push(self.test_with(test, left, item, item.at)?);
        }
        Ok(if all { Expr::and(tests) } else { Expr::or(tests) })
    }

    fn in_ranges(
        &mut self,
        written: &'a ast::Expr,
        values: &'a [ast::Expr],
        ranges: &'a [[ast::Expr; 2]],
        at: Position,
    ) -> Result<Expr> {
        let (subject, mut tests) = (self.expr(written)?, Vec::new());
        for [first, second] in ranges {
            let mut ends = [self.expr(first)?, self.expr(second)?];
            if ends.iter().any(|end| end.as_literal().is_none() || !end.data_type.is_numeric()) {
                return Err(first
                    .at
                    .error(Code::Syntax, "the ends of a range in an IN list must be numeric constants")
                    .hint("Write BETWEEN for other values."));
            }
            if build::compare(Comparison::Gt, ends[0].clone(), ends[1].clone())? == Expr::boolean(true) {
                ends.reverse();
            }
            let subject = self.spent.copy(&subject, at)?;
            tests.push(self.within(subject, ends, at)?);
        }
        if !values.is_empty() {
            tests.push(self.in_list(subject, values, at)?);
        }
        Ok(Expr::or(tests))
    }

    fn in_list(&mut self, subject: Expr, items: &'a [ast::Expr], at: Position) -> Result<Expr> {
        // The subject is copied for each item that is not a plain literal, and for each type among the rest.
        let plain = |item: &&ast::Expr| {
            matches!(item.kind, ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Temporal(_))
        };
        self.spent.add_copies(&subject, items.len() - items.iter().filter(plain).count(), at)?;
        let items = self.exprs(items)?;
        items.iter().for_each(|item| self.expect_alike(&subject, item));
        let among = build::in_list(subject, items).at(at)?;
        self.spent.add_copies(&among, 1, at)?;
        Ok(among)
    }
}

/// Applies `test`, or its opposite, to two rows. Rows of several values are equal if each pair is.
pub fn test_rows(test: Test, opposite: bool, left: Vec<Expr>, right: Vec<Expr>) -> Result<Expr> {
    if left.len() != right.len() {
        let message = format!("a row of {} cannot be compared with a row of {}", left.len(), right.len());
        return Err(Error::new(Code::Syntax, message));
    }
    if left.len() > 1 && !matches!(test, Test::Eq | Test::Ne) {
        return Err(Error::new(Code::Unsupported, "a test of rows other than = and <> is not supported"));
    }
    let pairs = left.into_iter().zip(right);
    let tests =
        pairs.map(|(left, right)| test_values(test, opposite, left, right)).collect::<Result<Vec<_>>>()?;
    Ok(if (test == Test::Eq) != opposite { Expr::and(tests) } else { Expr::or(tests) })
}

fn test_values(test: Test, opposite: bool, left: Expr, right: Expr) -> Result<Expr> {
    let comparison = match test {
        Test::Eq => Comparison::Eq,
        Test::Ne => Comparison::Ne,
        Test::Lt => Comparison::Lt,
        Test::Le => Comparison::Le,
        Test::Gt => Comparison::Gt,
        Test::Ge => Comparison::Ge,
        Test::Like { negated, escape } => {
            let like = build::like(left, right, escape)?;
            return if negated == opposite { Ok(like) } else { build::not(like) };
        }
    };
    build::compare(if opposite { comparison.negated() } else { comparison }, left, right)
}
