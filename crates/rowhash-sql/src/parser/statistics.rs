//! COLLECT, DROP, HELP and SHOW STATISTICS, with the table before its columns or after them.

use rowhash_core::{Code, Result, TableDef};

use super::Parser;
use crate::ast::{
    CollectStatistics, Describe, Measured, Statement, StatisticsOf, StatisticsSample, StatisticsSubject,
    StatisticsTarget,
};
use crate::lexer::Kind;

const STATISTICS: &str = "STAT STATISTICS STATS";
const TARGETS: &str = "COLUMN INDEX PRIMARY UNIQUE";
/// Options that leave the choice to us. Every collection reads all rows unless it is given a percentage.
const WHOLE_TABLE: [&str; 3] = ["NO SAMPLE", "SYSTEM SAMPLE", "SAMPLE"];

impl Parser<'_> {
    /// Takes COLLECT or DROP STATISTICS if one comes next.
    pub(super) fn statistics_statement(&mut self) -> Result<Option<Statement>> {
        if self.sees("DROP") && self.peek(1).is_any(STATISTICS) {
            self.advance();
            self.advance();
            return Ok(Some(Statement::DropStatistics(self.statistics_of(false)?)));
        }
        if !self.eat("COLLECT") {
            return Ok(None);
        }
        let is_summary = self.eat("SUMMARY");
        if !self.eat_any(STATISTICS) {
            return Err(self.unsupported_after("COLLECT "));
        }
        self.refuse("FOR SAMPLE")?;
        let options = if self.eat("USING") { self.separated("AND", Self::using_option)? } else { Vec::new() };
        let mut of = self.statistics_of(is_summary)?;
        let like = self.eat("FROM").then(|| self.statistics_of(is_summary)).transpose()?;
        if self.eat("VALUES") {
            self.pass_over_values()?;
        }
        of.targets.extend(self.statistics_targets()?);
        let sample = options.into_iter().flatten().last();
        Ok(Some(Statement::CollectStatistics(CollectStatistics { of, sample, like }.into())))
    }

    /// What follows HELP or SHOW, if that is about statistics. They are never extrapolated, even with CURRENT.
    pub(super) fn describe_statistics(&mut self, shows: bool) -> Result<Option<Describe>> {
        let words = (0..2).take_while(|&at| self.peek(at).is_any("CURRENT SUMMARY")).count();
        if !self.peek(words).is_any(STATISTICS) {
            return Ok(None);
        }
        let is_summary = (0..=words).fold(false, |is_summary, _| self.advance().is("SUMMARY") | is_summary);
        let with_values = shows && self.eat("VALUES");
        self.eat("SEQUENCED");
        let of = self.statistics_of(is_summary)?;
        Ok(Some(if shows {
            Describe::ShowStatistics { of, with_values }
        } else {
            Describe::HelpStatistics(of)
        }))
    }

    fn using_option(&mut self) -> Result<Option<StatisticsSample>> {
        let mut percent = None;
        if self.sees("SAMPLE") && self.peek(1).kind == Kind::Number {
            self.advance();
            percent = Some(self.number("a percentage from 2 to 100", |it| (2.0..=100.0).contains(it))?);
            self.expect("PERCENT")?;
        } else if WHOLE_TABLE.iter().any(|option| self.eat(option)) {
            percent = Some(100.0);
        } else if self.eat("NO THRESHOLD") || self.eat("SYSTEM THRESHOLD") {
            self.eat_any("DAYS PERCENT");
        } else if self.eat("THRESHOLD") {
            self.number::<f64>("a number", |_| true)?;
            if !self.eat_any("DAYS PERCENT") {
                return Err(self.unexpected("PERCENT or DAYS"));
            }
        } else if self.eat_any("MAXINTERVALS MAXVALUELENGTH") {
            self.number::<u32>("a whole number", |_| true)?;
        } else if !self.eat("SYSTEM MAXINTERVALS") && !self.eat("SYSTEM MAXVALUELENGTH") {
            return Err(self.unexpected("SAMPLE, THRESHOLD, MAXINTERVALS or MAXVALUELENGTH"));
        }
        let is_once = self.eat("FOR CURRENT");
        Ok(percent.map(|percent| StatisticsSample { percent, is_once }))
    }

    fn statistics_of(&mut self, is_summary: bool) -> Result<StatisticsOf> {
        let mut targets = self.statistics_targets()?;
        self.eat("ON");
        let (is_temporary, table) = (self.eat("TEMPORARY"), self.table_name()?);
        targets.extend(self.statistics_targets()?);
        if let Some(target) = targets.first().filter(|_| is_summary) {
            return Err(target
                .at
                .error(Code::Syntax, "SUMMARY statistics are of a whole table, not of columns"));
        }
        Ok(StatisticsOf { table, is_temporary, is_summary, targets })
    }

    fn statistics_targets(&mut self) -> Result<Vec<StatisticsTarget>> {
        let mut targets = Vec::new();
        while self.token.is_any(TARGETS) {
            let at = self.token.at;
            let measured = if self.eat("COLUMN") {
                self.statistics_subjects()?
            } else {
                while self.eat_any("ALL INDEX PRIMARY UNIQUE") {}
                let name = (!self.sees("(")).then(|| self.name()).transpose()?;
                self.eat("ALL");
                match name {
                    Some(name) if !self.sees("(") => Measured::Index(name),
                    _ => self.statistics_subjects()?,
                }
            };
            if self.eat("ORDER BY") {
                self.eat_any("HASH VALUES");
                self.column_names()?;
            }
            let name = self.eat("AS").then(|| self.name()).transpose()?;
            targets.push(StatisticsTarget { measured, name, at });
            self.eat(",");
        }
        Ok(targets)
    }

    fn statistics_subjects(&mut self) -> Result<Measured> {
        let at = self.token.at;
        let subjects = if self.sees("(") {
            self.list(Self::statistics_subject)?
        } else {
            vec![self.statistics_subject()?]
        };
        if subjects.len() > TableDef::INDEX_COLUMNS_MAX {
            return Err(at.too_many(TableDef::INDEX_COLUMNS_MAX, "columns in one statistic"));
        }
        Ok(Measured::Subjects(subjects))
    }

    fn statistics_subject(&mut self) -> Result<StatisticsSubject> {
        let next = self.peek(1);
        let is_name = matches!(self.token.kind, Kind::Word | Kind::QuotedName)
            && (matches!(next.kind, Kind::Word | Kind::End) && !next.is("MOD") && !self.sees("CASE")
                || [",", ")", ";"].iter().any(|symbol| next.is(symbol)));
        let is_partition =
            self.token.text.split('#').next().is_some_and(|word| word.eq_ignore_ascii_case("PARTITION"));
        match is_name {
            true if is_partition => self.any_name().map(StatisticsSubject::Partition),
            true => self.name().map(StatisticsSubject::Name),
            false => self.row_expression("a statistic").map(StatisticsSubject::Expression),
        }
    }

    /// Those that SHOW STATISTICS VALUES has printed. The rows are measured instead.
    fn pass_over_values(&mut self) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")") {
            if self.sees(";") || matches!(self.token.kind, Kind::End | Kind::Unclosed) {
                return Err(self.unexpected("')'"));
            }
            self.advance();
        }
        Ok(())
    }
}
