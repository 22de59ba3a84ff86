//! Index clauses, CREATE INDEX, DROP INDEX and PARTITION BY.

use rowhash_core::Result;
use rowhash_core::exact::Extension;

use crate::ast::{Alteration, Elements, Key, KeyKind, KeyOrder, PartitionLevel, RowExpression, Statement};
use crate::parser::Parser;
use crate::parser::placement::unique_amp_index;

const PRIMARY: &[(&str, KeyKind)] = &[
    ("PRIMARY INDEX", KeyKind::PrimaryIndex),
    ("UNIQUE PRIMARY INDEX", KeyKind::UniquePrimaryIndex),
    ("PRIMARY AMP INDEX", KeyKind::PrimaryAmp),
    ("PRIMARY AMP", KeyKind::PrimaryAmp),
];
const SECONDARY: &[(&str, KeyKind)] = &[("INDEX", KeyKind::Index), ("UNIQUE INDEX", KeyKind::UniqueIndex)];

impl Parser<'_> {
    pub(super) fn index_clause(&mut self) -> Result<Option<Key>> {
        let at = self.token.at;
        if self.sees("UNIQUE PRIMARY AMP") {
            return Err(unique_amp_index(at));
        }
        self.refuse("PRIMARY TIME INDEX")?;
        if self.eat("NO PRIMARY INDEX") {
            return Ok(Some(Key::new(KeyKind::NoPrimaryIndex, None, Vec::new(), at)));
        }
        let Some(kind) = self.choose(PRIMARY) else { return self.secondary_index() };
        let name = (!self.sees("(")).then(|| self.name()).transpose()?;
        Ok(Some(Key::new(kind, name, self.list(Self::name)?, at)))
    }

    fn secondary_index(&mut self) -> Result<Option<Key>> {
        let at = self.token.at;
        let Some(kind) = self.choose(SECONDARY) else { return Ok(None) };
        let name = (!self.sees("(") && !self.sees("ALL")).then(|| self.name()).transpose()?;
        let all = self.eat("ALL");
        let (columns, order) = (self.list(Self::name)?, self.index_order()?);
        if self.eat("WITH") {
            self.eat("NO");
            self.expect("LOAD IDENTITY")?;
        }
        Ok(Some(Key { kind, name, columns, all, order, at }))
    }

    fn index_order(&mut self) -> Result<Option<KeyOrder>> {
        if !self.eat("ORDER BY") {
            return Ok(None);
        }
        let by_hash = self.choose(&[("HASH", true), ("VALUES", false)]).unwrap_or(false);
        let column = self.sees("(").then(|| self.parenthesized(Self::name)).transpose()?;
        Ok(Some(KeyOrder { by_hash, column }))
    }

    pub(super) fn create_index(&mut self) -> Result<Statement> {
        self.expect("CREATE")?;
        let (at, words) = (self.token.at, if self.sees("UNIQUE") { 2 } else { 1 });
        if self.peek(words + 1).is("ON")
            && let Some(kind) = self.choose(SECONDARY)
        {
            self.extension(Extension::TableBeforeColumns, at)?;
            let name = self.name()?;
            self.advance();
            let table = self.table_name()?;
            let keys = vec![Key::new(kind, Some(name), self.list(Self::name)?, at)];
            let changes = vec![Alteration::Add(Elements { keys, ..Elements::default() })];
            return Ok(Statement::AlterTable { table, changes });
        }
        let keys = self
            .separated(",", |parser| parser.secondary_index()?.ok_or_else(|| parser.unexpected("INDEX")))?;
        self.alteration_on(Alteration::Add(Elements { keys, ..Elements::default() }))
    }

    pub(super) fn drop_index(&mut self) -> Result<Statement> {
        let at = self.advance().at;
        self.expect("INDEX")?;
        let is_listed = self.sees("(") || self.eat("ALL");
        let key = if is_listed {
            let columns = self.list(Self::name)?;
            Key { order: self.index_order()?, ..Key::new(KeyKind::Index, None, columns, at) }
        } else {
            Key::new(KeyKind::Index, Some(self.name()?), Vec::new(), at)
        };
        self.alteration_on(Alteration::DropIndex(key))
    }

    fn alteration_on(&mut self, change: Alteration) -> Result<Statement> {
        self.expect("ON")?;
        if self.sees("TEMPORARY") && self.peek(1).kind != crate::lexer::Kind::End && !self.peek(1).is(";") {
            return Err(self.token.at.unsupported("an index on one session's rows of a temporary table"));
        }
        Ok(Statement::AlterTable { table: self.table_name()?, changes: vec![change] })
    }

    pub(in crate::parser) fn partitioning(&mut self) -> Result<Vec<PartitionLevel>> {
        if self.sees_levels() { self.list(Self::partition_level) } else { Ok(vec![self.partition_level()?]) }
    }

    /// Whether a parenthesis opens a list of levels, rather than an expression such as `(a + 1) MOD 9`.
    fn sees_levels(&self) -> bool {
        if !self.sees("(") {
            return false;
        }
        let (mut lexer, mut depth) = (self.lexer.clone(), 1);
        lexer.by_ref().find(|token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth == 0
        });
        let next = lexer.token();
        !["+", "-", "*", "/", "**", "MOD"].iter().any(|operator| next.is(operator))
    }

    fn partition_level(&mut self) -> Result<PartitionLevel> {
        let (at, by_column) = (self.token.at, self.sees("COLUMN"));
        let expression = if by_column {
            let text = self.with_text(Self::column_level)?.1.into();
            RowExpression { text, at, session_words: Vec::new() }
        } else {
            self.row_expression("PARTITION BY")?
        };
        let spare = self.eat("ADD").then(|| self.number("a number of partitions", |_| true)).transpose()?;
        Ok(PartitionLevel { expression, by_column, spare })
    }

    /// All storage is by column, so only the text is kept.
    fn column_level(&mut self) -> Result<()> {
        self.expect("COLUMN")?;
        self.auto_compress();
        if self.eat("ALL BUT") || self.sees("(") {
            self.list(|parser| {
                if parser.peek(1).is("(") {
                    parser.eat_any("COLUMN ROW");
                }
                if parser.column_names()?.is_empty() {
                    parser.name()?;
                }
                parser.auto_compress();
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(super) fn auto_compress(&mut self) -> bool {
        self.eat("AUTO COMPRESS") || self.eat("NO AUTO COMPRESS")
    }
}
