//! ALTER TABLE's MODIFY with DROP RANGE and ADD RANGE.

use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{Leftovers, LevelChange, Orphans, RangeChanges, RangeList};
use crate::lexer::{Kind, Token};

/// What follows RANGE in the word, if that is RANGE or RANGE#Ln.
fn range_suffix<'a>(token: &Token<'a>) -> Option<&'a str> {
    let (word, suffix) = token.text.split_at_checked("RANGE".len())?;
    let is_range = token.kind == Kind::Word && word.eq_ignore_ascii_case("RANGE");
    (is_range && (suffix.is_empty() || suffix.starts_with('#'))).then_some(suffix)
}

impl Parser<'_> {
    pub(super) fn sees_range_changes(&self) -> bool {
        let mut rest =
            self.lexer.clone().take_while(|token| !token.is(";") && !token.is_any("PARTITION CONSTRAINT"));
        self.sees("MODIFY")
            && rest.any(|token| token.is_any("ADD DROP"))
            && rest.next().is_some_and(|token| range_suffix(&token).is_some())
    }

    pub(super) fn range_changes(&mut self) -> Result<RangeChanges> {
        self.expect("MODIFY")?;
        let mut index = Vec::new();
        if self.eat("PRIMARY") {
            self.eat("AMP");
            self.eat("INDEX");
            index = self.column_names()?;
        }
        let mut levels = vec![self.level_change(1)?];
        while self.eat(",") {
            levels.push(self.level_change(levels[levels.len() - 1].level + 1)?);
        }
        let orphans = if self.eat("WITH DELETE") {
            Orphans::Deleted
        } else if self.eat("WITH INSERT") {
            self.eat("INTO");
            Orphans::Saved(self.table_name()?)
        } else {
            Orphans::Refused
        };
        Ok(RangeChanges { index, levels, orphans })
    }

    /// It is for the level `next`, unless it names another.
    fn level_change(&mut self, next: usize) -> Result<LevelChange> {
        let (at, (dropped, added)) = (self.token.at, Default::default());
        let mut change = LevelChange { level: next, dropped, dropped_where: None, added, at };
        let drops = self.eat("DROP");
        if drops {
            change.level = self.range_word()?.unwrap_or(next);
            if self.eat("WHERE") {
                change.dropped_where = Some(self.expression()?);
            } else {
                change.dropped = self.range_list()?;
            }
        }
        if self.eat("ADD") {
            let (at, level) = (self.token.at, self.range_word()?.unwrap_or(change.level));
            if drops && level != change.level {
                let error = at.error(Code::Syntax, "this ADD RANGE is for another level than its DROP RANGE");
                return Err(error.hint("Put a comma between the changes to two levels."));
            }
            (change.level, change.added) = (level, self.range_list()?);
        } else if !drops {
            return Err(self.unexpected("DROP RANGE or ADD RANGE"));
        }
        Ok(change)
    }

    /// Takes RANGE or RANGE#Ln, and gives the n.
    fn range_word(&mut self) -> Result<Option<usize>> {
        let level = match range_suffix(&self.token) {
            Some("") => Some(None),
            Some(suffix) => {
                suffix.to_ascii_uppercase().strip_prefix("#L").and_then(|n| n.parse::<u8>().ok()).map(Some)
            }
            None => None,
        };
        let level = level.ok_or_else(|| self.unexpected("RANGE or RANGE#Ln"))?;
        self.advance();
        Ok(level.map(usize::from))
    }

    fn range_list(&mut self) -> Result<RangeList> {
        let (mut list, has_ranges) = (RangeList::default(), self.eat("BETWEEN"));
        if has_ranges {
            list.ranges.push(self.partition_range()?);
            while self.sees(",") && !self.peek(1).is_any("ADD DROP NO UNKNOWN") {
                self.advance();
                list.ranges.push(self.partition_range()?);
            }
            if !self.sees(", NO") && !self.sees(", UNKNOWN") {
                return Ok(list);
            }
            self.advance();
        }
        list.leftovers = if self.eat("NO RANGE") {
            Leftovers { unmatched: Some(1), unknown: self.choose(&[("OR UNKNOWN", 1), (", UNKNOWN", 2)]) }
        } else if self.eat("UNKNOWN") {
            Leftovers { unmatched: None, unknown: Some(1) }
        } else {
            return Err(self.unexpected("BETWEEN, NO RANGE or UNKNOWN"));
        };
        Ok(list)
    }
}
