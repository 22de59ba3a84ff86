//! RANGE_N and CASE_N.
//!
//! Invariant: both are ordinary expressions, whether or not they partition a table.

use rowhash_core::Result;
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{self, Leftovers, Position, RangeEnd, RangeN};

use crate::bind::{At, Binder};

impl<'a> Binder<'a> {
    pub(super) fn case_n(&mut self, conditions: &'a [ast::Expr], leftovers: Leftovers) -> Result<Expr> {
        Ok(build::case_n(self.conditions(conditions)?, [leftovers.unmatched, leftovers.unknown]))
    }

    pub(super) fn range_n(&mut self, written: &'a RangeN, at: Position) -> Result<Expr> {
        let (operand, ranges) = (self.expr(&written.operand)?, self.ranges(&written.ranges)?);
        build::range_n(operand, ranges, [written.leftovers.unmatched, written.leftovers.unknown]).at(at)
    }

    pub(in crate::bind) fn ranges(&mut self, written: &'a [ast::Range]) -> Result<Vec<build::Range>> {
        let mut ranges = Vec::new();
        for range in written {
            let low = self.optional(range.low.as_ref())?;
            let high = match &range.high {
                RangeEnd::At(high) => Some(Some(self.expr(high)?)),
                RangeEnd::Open => Some(None),
                RangeEnd::Next => None,
            };
            ranges.push(build::Range { low, high, step: self.optional(range.step.as_ref())? });
        }
        Ok(ranges)
    }
}
