//! The arguments of RANGE_N and CASE_N.
//!
//! Invariant: there is at least one range or condition, and the options for the rest come last.

use rowhash_core::Result;

use crate::ast::{ExprKind, Leftovers, Range, RangeEnd, RangeN};
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn case_n(&mut self) -> Result<ExprKind> {
        let (conditions, leftovers) = self.with_leftovers("NO CASE", Self::expression)?;
        Ok(ExprKind::CaseN { conditions, leftovers })
    }

    pub(super) fn range_n(&mut self) -> Result<ExprKind> {
        let operand = self.operand()?;
        self.expect("BETWEEN")?;
        let (ranges, leftovers) = self.with_leftovers("NO RANGE", Self::partition_range)?;
        Ok(ExprKind::RangeN(RangeN { operand, ranges, leftovers }.into()))
    }

    pub(in crate::parser) fn partition_range(&mut self) -> Result<Range> {
        let low = if self.eat("*") { None } else { Some(self.operand()?) };
        let high = if self.eat("AND *") {
            RangeEnd::Open
        } else if self.eat("AND") {
            RangeEnd::At(self.operand()?)
        } else {
            RangeEnd::Next
        };
        Ok(Range { low, high, step: self.eat("EACH").then(|| self.operand()).transpose()? })
    }

    /// `unmatched` is the phrase for what matches no item.
    fn with_leftovers<T>(
        &mut self,
        unmatched: &str,
        item: fn(&mut Self) -> Result<T>,
    ) -> Result<(Vec<T>, Leftovers)> {
        let (mut items, mut leftovers) = (vec![item(self)?], Leftovers::default());
        while leftovers == Leftovers::default() && self.eat(",") {
            if self.eat(unmatched) {
                let unknown = self.choose(&[("OR UNKNOWN", 1), (", UNKNOWN", 2)]);
                leftovers = Leftovers { unmatched: Some(1), unknown };
            } else if self.sees("UNKNOWN )") {
                self.advance();
                leftovers.unknown = Some(1);
            } else {
                items.push(item(self)?);
            }
        }
        Ok((items, leftovers))
    }
}
