//! INSERT, UPDATE, DELETE and MERGE, after their first word.
//!
//! Invariant: [`ExprKind::Default`] is made only here, and only as a whole value.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{
    Assignments, Expr, ExprKind, Insert, InsertSource, Merge, Name, Query, SelectItem, TableExpr, Target,
    Update, WhenMatched, WhenNotMatched,
};
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn insert(&mut self) -> Result<Insert> {
        self.eat("INTO");
        let table = self.table_name()?;
        let columns = self.insert_columns()?;
        let source = if self.sees_query() {
            self.is_in_insert = true;
            let query = self.query();
            self.is_in_insert = false;
            InsertSource::Query(query?)
        } else if columns.is_empty() && self.eat("DEFAULT VALUES") {
            InsertSource::DefaultValues
        } else {
            self.eat("VALUES");
            let rows = self.separated(",", Self::row_of_values)?;
            if let Some(second) = rows.get(1) {
                self.extension(Extension::SeveralValueRows, second[0].at)?;
            }
            InsertSource::Values(rows)
        };
        let insert = self.dealing(Insert { table, columns, source, hash_by: None, local_order: None })?;
        self.refuse("LOGGING").map(|()| insert)
    }

    /// VALUES may be left out, so a list of names holds columns only if values follow it.
    fn insert_columns(&mut self) -> Result<Vec<Name>> {
        let mut lexer = self.lexer.clone();
        let mut separator = self.token;
        while separator.is("(") || separator.is(",") {
            if !matches!(lexer.token().kind, Kind::Word | Kind::QuotedName) {
                return Ok(Vec::new());
            }
            separator = lexer.token();
        }
        let next = lexer.token();
        let values_follow = next.is("(") || next.kind == Kind::Word && !next.is("WHEN");
        if separator.is(")") && values_follow { self.column_names() } else { Ok(Vec::new()) }
    }

    fn row_of_values(&mut self) -> Result<Vec<Expr>> {
        self.list(|parser| match parser.token {
            empty if empty.is(",") || empty.is(")") => Ok(Expr { kind: ExprKind::Default, at: empty.at }),
            _ => parser.value(),
        })
    }

    fn value(&mut self) -> Result<Expr> {
        if self.sees("DEFAULT (") {
            return Err(self.token.at.unsupported("the function DEFAULT"));
        }
        let at = self.token.at;
        if self.eat("DEFAULT") { Ok(Expr { kind: ExprKind::Default, at }) } else { self.expression() }
    }

    pub(super) fn update(&mut self) -> Result<Update> {
        let (table, alias) = (self.table_name()?, self.alias()?);
        let from = if self.eat("FROM") { self.from()? } else { Vec::new() };
        let set = self.assignments()?;
        if self.sees("FROM") {
            return Err(self.unexpected("WHERE").hint("In an UPDATE, FROM comes before SET."));
        }
        let target = Target { table, alias, from, filter: self.where_or_all()? };
        let else_insert = self.eat("ELSE").then(|| self.else_insert()).transpose()?;
        Ok(Update { target, set, else_insert })
    }

    fn else_insert(&mut self) -> Result<Insert> {
        let at = self.token.at;
        self.expect_either("INSERT", "INS")?;
        let insert = self.insert()?;
        match &insert.source {
            InsertSource::Values(rows) if rows.len() == 1 => Ok(insert),
            InsertSource::DefaultValues => Ok(insert),
            _ => Err(at.error(Code::Syntax, "ELSE INSERT takes one row of values").hint("Use MERGE.")),
        }
    }

    fn expect_either(&mut self, word: &str, abbreviation: &str) -> Result<()> {
        if self.eat(abbreviation) { Ok(()) } else { self.expect(word) }
    }

    fn assignments(&mut self) -> Result<Assignments> {
        self.expect("SET")?;
        let pairs = self.separated(",", |parser| {
            let column = parser.name()?;
            if parser.sees(".") {
                return Err(parser.unexpected("'='").hint("SET names a column without its table."));
            }
            parser.expect("=")?;
            Ok((column, parser.value()?))
        })?;
        let (columns, values) = pairs.into_iter().unzip();
        Ok(Assignments { columns, values })
    }

    fn where_or_all(&mut self) -> Result<Option<Expr>> {
        self.refuse("WHERE CURRENT OF")?;
        if self.eat("ALL") { Ok(None) } else { self.condition_after("WHERE") }
    }

    pub(super) fn delete(&mut self) -> Result<Target> {
        let before_others = if self.eat("FROM") { "," } else { "FROM" };
        let (table, alias) = (self.table_name()?, self.alias()?);
        let from = if self.eat(before_others) || self.eat(",") { self.from()? } else { Vec::new() };
        Ok(Target { table, alias, from, filter: self.where_or_all()? })
    }

    pub(super) fn merge(&mut self) -> Result<Merge> {
        self.eat("INTO");
        let (table, alias) = (self.table_name()?, self.alias()?);
        self.expect("USING")?;
        let source = if self.sees("VALUES") { self.merge_values()? } else { self.table(&mut 0)? };
        self.expect("ON")?;
        let on = self.expression()?;
        let mut merge = Merge { table, alias, source, on, matched: None, not_matched: None };
        self.expect("WHEN")?;
        self.separated("WHEN", |parser| parser.merge_branch(&mut merge))?;
        self.refuse("LOGGING")?;
        Ok(merge)
    }

    fn merge_values(&mut self) -> Result<TableExpr> {
        let at = self.advance().at;
        let items = self.list(|parser| {
            Ok(SelectItem::Expr { expr: parser.expression()?, alias: None, text: "value".into() })
        })?;
        self.derived_table(Query::of_items(items, at))
    }

    fn merge_branch(&mut self, merge: &mut Merge) -> Result<()> {
        let at = self.token.at;
        let is_matched = !self.eat("NOT");
        self.expect("MATCHED")?;
        if self.sees("AND") {
            return Err(self.token.at.unsupported("a condition on a branch of MERGE"));
        }
        self.expect("THEN")?;
        let is_repeated = if !is_matched {
            self.expect_either("INSERT", "INS")?;
            let columns = self.insert_columns()?;
            self.eat("VALUES");
            merge.not_matched.replace(WhenNotMatched { columns, values: self.row_of_values()? }).is_some()
        } else if self.eat_any("DELETE DEL") {
            merge.matched.replace(WhenMatched::Delete).is_some()
        } else {
            self.expect_either("UPDATE", "UPD")?;
            merge.matched.replace(WhenMatched::Update(self.assignments()?)).is_some()
        };
        if is_repeated { Err(at.error(Code::Syntax, "this MERGE already has such a branch")) } else { Ok(()) }
    }
}
