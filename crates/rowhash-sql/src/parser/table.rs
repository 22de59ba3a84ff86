//! CREATE TABLE, and the other statements about tables that take more than a word to recognise.
//!
//! Invariant: the clauses after the columns may come in any order, with or without commas.

mod column;
mod index;
pub(super) mod join_index;
mod option;

use rowhash_core::exact::Extension;
use rowhash_core::table::Enforcement;
use rowhash_core::{Code, Lifetime, Result, TableKind};

use super::Parser;
use crate::ast::{
    Check, CopySource, CreateTable, Elements, Key, KeyKind, Name, Reference, RowExpression, Statement,
    TableCopy, Target,
};
use crate::lexer::Lexer;

const CONSTRAINTS: &[(&str, KeyKind)] = &[("PRIMARY KEY", KeyKind::PrimaryKey), ("UNIQUE", KeyKind::Unique)];
const KINDS: &[(&str, TableKind)] = &[("SET", TableKind::Set), ("MULTISET", TableKind::Multiset)];
const TEMPORARY: &[(&str, Lifetime)] = &[
    ("VOLATILE", Lifetime::Volatile { preserves_rows: false }),
    ("GLOBAL TEMPORARY", Lifetime::GlobalTemporary { preserves_rows: false }),
];
const ON_COMMIT: &[(&str, bool)] = &[("DELETE ROWS", false), ("PRESERVE ROWS", true)];

/// What gives a row a value that does not come from the row.
const BARRED_FROM_ROWS: &str = "HASHAMP HASHBAKAMP RANDOM SEL SELECT";
const SESSION_WORDS: &str = "ACCOUNT CURRENT_ROLE CURRENT_USER DATABASE PROFILE ROLE SESSION USER";

impl<'a> Parser<'a> {
    /// CREATE TABLE, CREATE INDEX, DROP INDEX or TRUNCATE, if one comes next.
    pub(super) fn table_statement(&mut self) -> Result<Option<Statement>> {
        let at = self.token.at;
        let creates = |words| self.sees("CREATE") && self.peek(1).is_any(words);
        Ok(Some(if self.sees("CT") || creates("GLOBAL MULTISET SET TABLE VOLATILE") {
            Statement::CreateTable(self.create_table()?)
        } else if creates("INDEX UNIQUE") {
            self.create_index()?
        } else if self.sees_join_index() {
            self.join_index_statement()?
        } else if self.sees("DROP INDEX") {
            self.drop_index()?
        } else if self.eat("TRUNCATE") {
            self.extension(Extension::Truncate, at)?;
            self.eat("TABLE");
            let table = self.table_name()?;
            Statement::Delete(Target { table, alias: None, from: Vec::new(), filter: None }.into())
        } else {
            return Ok(None);
        }))
    }

    fn create_table(&mut self) -> Result<CreateTable> {
        let (mut kind, mut lifetime, mut is_trace) = (None, Lifetime::Permanent, false);
        if self.advance().is("CREATE") {
            kind = self.choose(KINDS);
            lifetime = self.choose(TEMPORARY).unwrap_or(lifetime);
            kind = kind.or_else(|| self.choose(KINDS));
            is_trace = matches!(lifetime, Lifetime::GlobalTemporary { .. }) && self.eat("TRACE");
            self.expect("TABLE")?;
        }
        let at = self.token.at;
        let if_not_exists = self.eat("IF NOT EXISTS");
        if if_not_exists {
            self.extension(Extension::IfExists, at)?;
        }
        let mut table = CreateTable::new(self.table_name()?, kind, lifetime);
        (table.if_not_exists, table.is_trace, table.options) =
            (if_not_exists, is_trace, self.table_options()?);
        if !self.sees("AS") {
            self.list(|parser| parser.table_element(&mut table.elements))?;
        }
        table.copy = self.eat("AS").then(|| self.table_copy()).transpose()?;
        while self.table_clause(&mut table)? {}
        Ok(table)
    }

    fn table_copy(&mut self) -> Result<TableCopy> {
        const HINT: &str = "Write AS (SELECT ...) WITH DATA.";
        let source = if self.sees("(") {
            CopySource::Query(self.subquery()?)
        } else if self.sees_query() {
            return Err(self.unexpected("'('").hint(HINT));
        } else {
            CopySource::Table(self.table_name()?)
        };
        let Some(with_data) = self.choose(&[("WITH DATA", true), ("WITH NO DATA", false)]) else {
            return Err(self.unexpected("WITH DATA or WITH NO DATA"));
        };
        let mut with_statistics = false;
        if self.eat("AND") {
            with_statistics = !self.eat("NO");
            if !self.eat_any("STAT STATS") {
                self.expect("STATISTICS")?;
            }
        }
        Ok(TableCopy { source, with_data, with_statistics })
    }

    /// Takes an index, PARTITION BY or ON COMMIT, if one comes next.
    fn table_clause(&mut self, table: &mut CreateTable) -> Result<bool> {
        let after_comma = self.eat(",");
        let at = self.token.at;
        if let Some(index) = self.index_clause()? {
            table.elements.keys.push(index);
        } else if table.partitioning.is_empty() && self.eat("PARTITION BY") {
            table.partitioning = self.partitioning()?;
        } else if self.eat("ON COMMIT") {
            let (Lifetime::Volatile { preserves_rows } | Lifetime::GlobalTemporary { preserves_rows }) =
                &mut table.lifetime
            else {
                return Err(at.error(Code::Syntax, "ON COMMIT is for VOLATILE and GLOBAL TEMPORARY tables"));
            };
            *preserves_rows =
                self.choose(ON_COMMIT).ok_or_else(|| self.unexpected("DELETE ROWS or PRESERVE ROWS"))?;
        } else {
            return if after_comma { Err(self.unexpected("an index")) } else { Ok(false) };
        }
        Ok(true)
    }

    pub(super) fn table_element(&mut self, table: &mut Elements) -> Result<()> {
        let at = self.token.at;
        let name = self.constraint_name()?;
        // All storage is by column, so a group of columns is just those columns.
        if name.is_none() && ["COLUMN (", "ROW (", "("].iter().any(|start| self.sees(start)) {
            self.eat_any("COLUMN ROW");
            let columns = self.list(|parser| parser.column_definition(table))?;
            table.columns.extend(columns);
            self.auto_compress();
            return Ok(());
        }
        self.refuse("PERIOD FOR")?;
        self.refuse("NORMALIZE ON")?;
        if self.sees("CHECK (") {
            table.checks.push(self.check(name)?);
        } else if self.eat("FOREIGN KEY") {
            let columns = self.list(Self::name)?;
            table.references.push(self.reference(name, columns)?);
        } else if let Some(kind) = self.choose(CONSTRAINTS) {
            table.keys.push(Key::new(kind, name, self.list(Self::name)?, at));
        } else if name.is_some() {
            return Err(self.unexpected("CHECK, PRIMARY KEY, UNIQUE or FOREIGN KEY"));
        } else {
            let column = self.column_definition(table)?;
            table.columns.push(column);
        }
        Ok(())
    }

    fn constraint_name(&mut self) -> Result<Option<Name>> {
        self.eat("CONSTRAINT").then(|| self.name()).transpose()
    }

    pub(super) fn check(&mut self, name: Option<Name>) -> Result<Check> {
        self.expect("CHECK")?;
        Ok(Check { name, condition: self.parenthesized(|parser| parser.row_expression("a CHECK"))? })
    }

    pub(super) fn reference(&mut self, name: Option<Name>, columns: Vec<Name>) -> Result<Reference> {
        let enforcement = [Enforcement::Soft, Enforcement::Batch].into_iter().find(|it| self.eat(it.sql()));
        if enforcement.is_none() {
            self.expect("REFERENCES")?;
        }
        let (parent, parent_columns) = (self.table_name()?, self.column_names()?);
        if self.sees("ON DELETE") || self.sees("ON UPDATE") {
            let error = self.token.at.error(Code::Syntax, "a foreign key has no ON DELETE or ON UPDATE");
            return Err(error.hint("Change the child's rows first, and then the parent's."));
        }
        let enforcement = enforcement.unwrap_or(Enforcement::Standard);
        Ok(Reference { name, columns, parent, parent_columns, enforcement })
    }

    /// `place` says where it stands, for messages.
    pub(super) fn row_expression(&mut self, place: &str) -> Result<RowExpression> {
        let at = self.token.at;
        let (_, text) = self.with_text(Self::expression)?;
        if let Some(barred) = Lexer::new(text).find(|t| t.is_parameter() || t.is_any(BARRED_FROM_ROWS)) {
            return Err(at.error(Code::Syntax, format!("{place} cannot use {}", barred.text)));
        }
        let words = Lexer::new(text).filter(|token| token.is_any(SESSION_WORDS));
        let session_words = words.map(|word| Name { text: word.text.into(), at }).collect();
        Ok(RowExpression { text: text.into(), at, session_words })
    }

    /// What `parse` makes, and the text that it took.
    fn with_text<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, &'a str)> {
        let start = self.token.offset;
        let node = parse(self)?;
        Ok((node, &self.request[start..self.consumed.max(start)]))
    }
}
