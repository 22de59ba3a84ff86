//! The statements that change the session, and those that are accepted and have no effect.
//!
//! Invariant: a statement is passed over only if it cannot change a result.

use rowhash_core::Result;

use super::Parser;
use crate::ast::{Setting, Statement, TableName};
use crate::lexer::Kind;

/// Settings that ask for what is so already. A READ lock gives all that READ UNCOMMITTED promises.
const SETTINGS_IN_FORCE: [&str; 8] = [
    "CALENDAR = TERADATA",
    "CHARACTER SET UNICODE PASS THROUGH ON",
    "CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
    "CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL RU",
    "CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    "CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SR",
    "COLLATION ASCII",
    "COLLATION HOST",
];

impl Parser<'_> {
    /// Takes such a statement if one comes next.
    pub(super) fn session_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.eat("DATABASE") {
            Statement::Set(Setting::Database(self.name()?))
        } else if self.eat("SET SESSION") || self.eat("SS") {
            self.set("SET SESSION ")?
        } else if self.eat("SET") {
            self.set("SET ")?
        } else if self.eat("ECHO") {
            Statement::Echo(self.text()?)
        } else if self.eat("DIAGNOSTIC") {
            self.pass_over_statement();
            Statement::Harmless
        } else {
            return self.statistics_statement();
        }))
    }

    fn set(&mut self, before: &str) -> Result<Statement> {
        Ok(Statement::Set(if self.eat("JOIN METHOD") {
            Setting::JoinMethod(self.name()?)
        } else if self.eat("JOIN GEOGRAPHY") {
            Setting::JoinGeography(self.name()?)
        } else if self.eat("INDEXES") {
            Setting::Indexes(self.name()?)
        } else if self.eat("EXACT") {
            Setting::Exact(self.on_or_off()?)
        } else if self.eat("OPTIMIZER") {
            Setting::Optimizer(self.on_or_off()?)
        } else if self.eat("DATABASE") {
            Setting::Database(self.name()?)
        } else if self.eat("ROLE") {
            self.refuse("EXTERNAL")?;
            Setting::Role(self.role_choice()?)
        } else if self.eat("FUNCTION TRACE") {
            Setting::Trace((!self.eat("OFF")).then(|| self.trace_target()).transpose()?)
        } else if self.eat("QUERY_BAND") {
            self.query_band()?
        } else if self.eat("DATEFORM") {
            self.eat("=");
            if self.sees("INTEGERDATE") {
                return Err(self.unsupported_after("DATEFORM = "));
            }
            return self.expect("ANSIDATE").map(|()| Statement::Harmless);
        } else if SETTINGS_IN_FORCE.iter().any(|setting| self.eat(setting)) {
            return Ok(Statement::Harmless);
        } else if self.eat("ACCOUNT =") {
            self.text()?;
            _ = self.eat("FOR SESSION") || self.eat("FOR REQUEST");
            return Ok(Statement::Harmless);
        } else if self.eat("TIME ZONE") {
            return self.session_zone().map(|()| Statement::Harmless);
        } else if self.token.kind == Kind::Word && !self.token.is("JOIN") {
            return Err(self.unsupported_after(before));
        } else {
            return Err(self.unexpected("EXACT, DATABASE, JOIN METHOD or JOIN GEOGRAPHY"));
        }))
    }

    fn on_or_off(&mut self) -> Result<bool> {
        self.choose(&[("ON", true), ("OFF", false)]).ok_or_else(|| self.unexpected("ON or OFF"))
    }

    fn trace_target(&mut self) -> Result<(String, TableName)> {
        if !self.eat("USING") {
            return Err(self.unexpected("USING or OFF"));
        }
        let mask = self.text()?;
        self.expect("FOR")?;
        self.eat("TRACE");
        self.expect("TABLE")?;
        Ok((mask, self.table_name()?))
    }

    fn query_band(&mut self) -> Result<Setting> {
        self.expect("=")?;
        let pairs = (!self.eat("NONE")).then(|| self.expression()).transpose()?;
        let update = self.eat("UPDATE");
        let for_transaction = self.choose(&[("FOR SESSION", false), ("FOR TRANSACTION", true)]);
        let for_transaction =
            for_transaction.ok_or_else(|| self.unexpected("FOR SESSION or FOR TRANSACTION"))?;
        self.eat("VOLATILE");
        Ok(Setting::QueryBand { pairs, update, for_transaction })
    }

    /// Every session's is UTC.
    fn session_zone(&mut self) -> Result<()> {
        if self.eat_any("LOCAL USER") {
            return Ok(());
        }
        let (at, is_interval) = (self.token.at, self.eat("INTERVAL"));
        _ = self.eat("+") || self.eat("-");
        let zone = self.advance().text.trim_matches('\'');
        let is_zero = zone.contains('0') && zone.chars().all(|character| "+-0:.".contains(character));
        if !is_zero && !["GMT", "UTC"].iter().any(|name| name.eq_ignore_ascii_case(zone)) {
            return Err(at
                .unsupported("a session time zone other than UTC")
                .hint("Convert values with AT TIME ZONE."));
        }
        if is_interval { self.expect("HOUR TO MINUTE") } else { Ok(()) }
    }
}
