//! HELP and SHOW.

use rowhash_core::object::same;
use rowhash_core::{Code, Result, TableDef};

use super::{Parser, keywords};
use crate::TABLES_MAX;
use crate::ast::{Describe, ObjectKind, TableName};
use crate::lexer::Kind;

const KINDS: &[(&str, ObjectKind)] = &[
    ("TABLE", ObjectKind::Table),
    ("TEMPORARY TABLE", ObjectKind::Table),
    ("VIEW", ObjectKind::View),
    ("MACRO", ObjectKind::Macro),
    ("PROCEDURE", ObjectKind::Procedure),
];

impl Parser<'_> {
    pub(super) fn describe(&mut self) -> Result<Describe> {
        let shows = self.advance().is("SHOW");
        if let Some(statistics) = self.describe_statistics(shows)? {
            return Ok(statistics);
        }
        if let Some(is_hash_index) = self.choose(super::table::join_index::INDEX_KINDS) {
            return Ok(Describe::JoinIndex { name: self.table_name()?, is_hash_index, shows });
        }
        Ok(match self.choose(KINDS) {
            Some(kind) if shows => Describe::Show(kind, self.table_name()?),
            Some(kind) => Describe::Help(kind, self.table_name()?),
            None if shows && self.eat("MAP") => Describe::ShowMap(self.name()?),
            None if shows && self.sees_query() => Describe::ShowQuery(self.query()?),
            None if !shows && self.token.kind == Kind::Text => {
                return Err(self.token.at.unsupported("HELP on a topic"));
            }
            None if self.token.kind != Kind::Word => return Err(self.unexpected("TABLE, VIEW or MACRO")),
            None if shows => {
                let hint = "SHOW takes TABLE, VIEW, MACRO, PROCEDURE, MAP, STATISTICS or a SELECT. HELP DATABASE lists a database's objects.";
                return Err(self.unsupported_after("SHOW ").hint(hint));
            }
            None if self.eat("COLUMN") => self.help_columns()?,
            None if self.eat("INDEX") => {
                self.eat("TEMPORARY");
                Describe::HelpIndex(self.table_name()?, self.column_names()?)
            }
            None if self.eat_any("DATABASE USER") => Describe::HelpDatabase(self.name()?),
            None if self.eat("SESSION") => Describe::HelpSession,
            None if self.eat("VOLATILE TABLE") => match self.token.kind {
                Kind::Word | Kind::QuotedName => Describe::Help(ObjectKind::Table, self.table_name()?),
                _ => Describe::HelpVolatileTables,
            },
            None => return Err(self.unsupported_after("HELP ")),
        })
    }

    /// `t.a, t.*`, or `a, x.b FROM t x`, or `* FROM t, u`.
    fn help_columns(&mut self) -> Result<Describe> {
        let at = self.token.at;
        let part = |parser: &mut Self| if parser.eat("*") { Ok(None) } else { parser.any_name().map(Some) };
        let paths = self.separated(",", |parser| parser.separated(".", part))?;
        if !self.at_statement_end() && !self.sees("FROM") {
            return Err(at.unsupported("HELP COLUMN of an expression"));
        }
        let aliased = |parser: &mut Self| {
            let table = parser.table_name()?;
            let has_alias = parser.eat("AS") || keywords::is_bare_alias(parser.token);
            Ok((if has_alias { parser.name()? } else { table.name.clone() }, table))
        };
        let from = if self.eat("FROM") { self.separated(",", aliased)? } else { Vec::new() };
        if let Some((extra, _)) = from.get(TABLES_MAX) {
            return Err(extra.at.too_many(TABLES_MAX, "tables in a FROM clause"));
        }
        let mut columns = Vec::new();
        for mut path in paths {
            let column = path.pop().flatten();
            match &path[..] {
                [] if from.len() == 1 || !from.is_empty() && column.is_none() => {
                    columns.extend(from.iter().map(|(_, table)| (table.clone(), column.clone())));
                }
                [Some(name)] => {
                    let table = from
                        .iter()
                        .find(|(alias, _)| same(&alias.text, &name.text))
                        .map(|(_, table)| table.clone());
                    columns.push((
                        table.unwrap_or_else(|| TableName { database: None, name: name.clone() }),
                        column,
                    ));
                }
                [Some(database), Some(name)] => {
                    columns
                        .push((TableName { database: Some(database.clone()), name: name.clone() }, column));
                }
                _ => {
                    return Err(at.error(
                        Code::Syntax,
                        "HELP COLUMN needs table.column, table.* or one table in FROM",
                    ));
                }
            }
            if columns.len() > TableDef::COLUMNS_MAX {
                return Err(at.too_many(TableDef::COLUMNS_MAX, "items in HELP COLUMN"));
            }
        }
        Ok(Describe::HelpColumns(columns))
    }
}
