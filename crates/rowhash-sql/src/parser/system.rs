//! ALTER SYSTEM, BACKUP and RESTORE.
//!
//! Invariant: each is the whole of its request, since it cannot be part of a transaction.

use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{NodeName, Position, Reconfiguration, Statement, System};
use crate::lexer::{Kind, Lexer};

impl Parser<'_> {
    pub(super) fn sees_system_statement(&self) -> bool {
        self.token.is_any("BACKUP RESTORE") || self.sees("ALTER SYSTEM")
    }

    pub(super) fn system_statement(&mut self) -> Result<Statement> {
        let verb = self.advance();
        let system = if verb.is("BACKUP") {
            System::Backup(self.folder("TO")?)
        } else if verb.is("RESTORE") {
            System::Restore(self.folder("FROM")?)
        } else {
            self.expect("SYSTEM")?;
            if self.token.is_any("RESET SET") {
                return Err(self.unsupported_after("ALTER SYSTEM "));
            }
            self.expect("RECONFIGURE")?;
            System::Reconfigure(self.reconfiguration()?)
        };
        let statement = Statement::System(system, verb.at);
        let is_first =
            Lexer::new(self.request).find(|token| !token.is(";")).is_some_and(|it| it.at == verb.at);
        if !is_first || self.sees(";") && self.lexer.clone().any(|token| !token.is(";")) {
            let message = format!("{} must be the only statement of its request", statement.command());
            return Err(verb.at.error(Code::TransactionActive, message).hint("Send it by itself."));
        }
        Ok(statement)
    }

    fn folder(&mut self, preposition: &str) -> Result<String> {
        let has_noun = self.eat_any("DATABASE SYSTEM");
        self.expect(preposition).map_err(|error| match has_noun {
            true => error.hint("A backup is of all the databases, so none is named."),
            false => error,
        })?;
        let (at, folder) = (self.token.at, self.text()?);
        if folder.is_empty() { Err(at.error(Code::BadInput, "the folder has no name")) } else { Ok(folder) }
    }

    fn reconfiguration(&mut self) -> Result<Reconfiguration> {
        Ok(if self.eat("AMPS") {
            self.eat("=");
            Reconfiguration::Amps(self.number("a number of AMPs", |_| true)?)
        } else if self.eat("WITHOUT") {
            if !self.eat("NODES") {
                self.expect("NODE")?;
            }
            Reconfiguration::Without(self.limited(Self::node)?)
        } else if self.eat("ABORT") {
            Reconfiguration::Abort
        } else if self.at_statement_end() {
            Reconfiguration::All
        } else {
            return Err(self.unexpected("AMPS, WITHOUT NODE, ABORT or the end of the statement"));
        })
    }

    fn node(&mut self) -> Result<(NodeName, Position)> {
        self.eat("NODE");
        let at = self.token.at;
        let name = match self.token.kind {
            Kind::Text => NodeName::Address(self.text()?),
            _ => NodeName::Number(self.number("a node's number, or its 'host:port'", |_| true)?),
        };
        Ok((name, at))
    }
}
