//! Tells the statements apart.
//!
//! Invariant: a statement of Teradata's that rowhash does not run is refused by name.

use rowhash_core::{Error, Result};

use super::Parser;
use crate::ast::Statement;
use crate::lexer::{Kind, Token};

/// The first words of the statements that rowhash does not run.
const UNSUPPORTED_STATEMENTS: &str = "CHECKPOINT DUMP FLUSH GET GIVE INITIATE LOGGING RELEASE \
    RESTART SAVEPOINT";

/// What Teradata can define and rowhash cannot.
const UNSUPPORTED_OBJECTS: &str = "AUTHORIZATION CAST CONSTRAINT FOREIGN FUNCTION GLOP MAP METHOD \
    ORDERING PROFILE ROLE SPECIFIC TRANSFORM TRIGGER TYPE ZONE";
const UNSUPPORTED_LONGER_OBJECTS: [&str; 2] = ["ERROR TABLE", "QUERY LOGGING"];

/// How the qualifier of a statement on temporal tables starts.
const TEMPORAL_QUALIFIERS: &str = "CURRENT NONSEQUENCED NONTEMPORAL SEQUENCED TRANSACTIONTIME VALIDTIME";

impl Parser<'_> {
    /// Any number, with semicolons between them, up to a token that `is_last`.
    pub(super) fn statements(
        &mut self,
        is_last: impl Fn(Token) -> bool,
        mut statement: impl FnMut(&mut Self) -> Result<Statement>,
    ) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if is_last(self.token) {
                return Ok(statements);
            }
            statements.push(statement(self)?);
            if !is_last(self.token) && !self.sees(";") {
                return Err(self.unexpected("the end of the statement"));
            }
        }
    }

    /// A parenthesis ends the last statement of a macro.
    pub(super) fn at_statement_end(&self) -> bool {
        self.token.kind == Kind::End || self.sees(";") || self.sees(")")
    }

    /// Passes over the rest of a statement whose words have no effect.
    pub(super) fn pass_over_statement(&mut self) {
        while !self.sees(";") && !matches!(self.token.kind, Kind::End | Kind::Unclosed) {
            self.advance();
        }
    }

    pub(super) fn statement(&mut self) -> Result<Statement> {
        let at = self.token.at;
        if self.token.is_any("DYNAMIC INSERT STATIC")
            && self.peek(1).is("EXPLAIN")
            && !self.peek(2).is_any("( VALUES")
        {
            Err(at.unsupported(&format!("{} EXPLAIN", self.token.text.to_uppercase())))
        } else if self.eat("EXPLAIN") {
            self.refuse("IN XML")?;
            let analyze = self.eat("ANALYZE");
            Ok(Statement::Explain { statement: self.with_locking()?.into(), analyze, at })
        } else if let Some(statement) = self.rights_statement()? {
            Ok(statement)
        } else if let Some(control) = self.control()? {
            Ok(control)
        } else if self.eat_any("EXEC EXECUTE") {
            self.execute().map(Statement::Execute)
        } else if self.eat("CALL") {
            self.procedure_call().map(Statement::Call)
        } else {
            self.with_locking()
        }
    }

    pub(super) fn with_locking(&mut self) -> Result<Statement> {
        let modifiers = self.modifiers()?;
        if modifiers.is_empty() {
            return self.plain_statement();
        }
        let statement = if self.at_statement_end() { None } else { Some(self.plain_statement()?.into()) };
        Ok(Statement::Locking { modifiers, statement })
    }

    fn plain_statement(&mut self) -> Result<Statement> {
        if self.sees_query() {
            Ok(Statement::Query(self.query()?))
        } else if self.eat_any("INSERT INS") {
            self.insert().map(Statement::Insert)
        } else if self.eat_any("UPDATE UPD") {
            Ok(Statement::Update(self.update()?.into()))
        } else if let Some(definition) = self.database_definition()? {
            Ok(Statement::Define(definition.into()))
        } else if self.eat_any("DELETE DEL") {
            Ok(Statement::Delete(self.delete()?.into()))
        } else if self.eat("MERGE") {
            Ok(Statement::Merge(self.merge()?.into()))
        } else if self.sees_system_statement() {
            self.system_statement()
        } else if let Some(statement) = self.table_statement()? {
            Ok(statement)
        } else if self.eat("ALTER") {
            self.alter_table()
        } else if let Some(statement) = self.session_statement()? {
            Ok(statement)
        } else if self.token.is_any("CM CREATE CV DROP RENAME REPLACE") {
            Ok(Statement::Define(self.object_definition()?.into()))
        } else if self.eat("COMMENT") {
            self.comment()
        } else if self.token.is_any("HELP SHOW") {
            self.describe().map(Statement::Describe)
        } else if self.eat("MODIFY") {
            Err(self.unsupported_after("MODIFY "))
        } else if self.token.is_any("CALL EXEC EXECUTE") {
            Err(self.token.at.unsupported("CALL or EXEC after EXPLAIN or LOCKING"))
        } else if self.token.is_any("GRANT REVOKE") {
            Err(self.token.at.unsupported("GRANT or REVOKE after EXPLAIN or LOCKING"))
        } else if self.token.is_any(UNSUPPORTED_STATEMENTS) {
            Err(self.unsupported_after(""))
        } else if self.token.is_any(TEMPORAL_QUALIFIERS) || self.sees("AS OF") {
            Err(self.token.at.unsupported("a temporal qualifier"))
        } else if self.sees(".") && self.peek(1).kind == Kind::Word {
            Err(self
                .token
                .at
                .unsupported(&format!("the BTEQ command .{:.20}", self.peek(1).text.to_uppercase())))
        } else {
            Err(self.unexpected("a statement"))
        }
    }

    /// Refuses the feature named by `before` and the next word.
    pub(super) fn unsupported_after(&self, before: &str) -> Error {
        self.token.at.unsupported(&format!("{before}{:.40}", self.token.text.to_uppercase()))
    }

    /// Refuses by name a kind of object that rowhash does not have, if one comes next.
    pub(super) fn refuse_object(&self, verb: &str) -> Result<()> {
        if let Some(kind) = UNSUPPORTED_LONGER_OBJECTS.iter().find(|kind| self.sees(kind)) {
            return Err(self.token.at.unsupported(&format!("{verb}{kind}")));
        }
        if self.token.is_any(UNSUPPORTED_OBJECTS) { Err(self.unsupported_after(verb)) } else { Ok(()) }
    }

    pub(super) fn expect_table(&mut self, verb: &str) -> Result<()> {
        self.refuse_object(verb)?;
        if self.sees("PROCEDURE") {
            return Err(self.unsupported_after(verb));
        }
        self.expect("TABLE")
    }
}
