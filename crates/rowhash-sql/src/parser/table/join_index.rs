//! CREATE and DROP of join indexes and hash indexes.
//!
//! Invariant: the query is one SELECT with no other inside it, and only FROM, WHERE and GROUP BY.

use rowhash_core::{Code, Error, Lifetime, Result, TableKind};

use super::{BARRED_FROM_ROWS, SESSION_WORDS};
use crate::ast::{
    CreateTable, Definition, Elements, Expr, ExprKind, GroupItem, JoinIndex, Key, KeyKind, Name, OrderItem,
    Position, Query, RowIdItem, Select, SelectItem, Statement, StorageOrder, TableExpr,
};
use crate::lexer::{Lexer, Token};
use crate::parser::Parser;

/// Each with whether it is a hash index.
pub(in crate::parser) const INDEX_KINDS: &[(&str, bool)] = &[("JOIN INDEX", false), ("HASH INDEX", true)];
const CLAUSES: [&str; 6] =
    ["PRIMARY INDEX", "PRIMARY AMP", "UNIQUE PRIMARY", "UNIQUE INDEX", "NO PRIMARY", "PARTITION BY"];
const BARRED: &str = "CROSS DISTINCT EXCEPT FULL HAVING INTERSECT OVER QUALIFY UNION";

fn fault(at: Position, what: &str) -> Error {
    at.error(Code::BadJoinIndex, format!("a join index cannot have {what}"))
}

impl Parser<'_> {
    pub(super) fn sees_join_index(&self) -> bool {
        self.token.is_any("CREATE DROP") && self.peek(1).is_any("JOIN HASH") && self.peek(2).is("INDEX")
    }

    /// Whether the query of a join index ends here, with a word that could otherwise be an alias.
    pub(in crate::parser) fn sees_join_index_clause(&self) -> bool {
        self.is_in_join_index && (self.sees("INDEX") || CLAUSES.iter().any(|clause| self.sees(clause)))
    }

    pub(super) fn join_index_statement(&mut self) -> Result<Statement> {
        let first = self.advance();
        let is_hash_index = self.choose(INDEX_KINDS) == Some(true);
        if first.is("DROP") {
            let (if_exists, name) = (self.drop_if_exists()?, self.table_name()?);
            return Ok(Statement::Define(
                Definition::DropJoinIndex { name, is_hash_index, if_exists }.into(),
            ));
        }
        let name = self.table_name()?;
        let mut table = CreateTable::new(name, Some(TableKind::Multiset), Lifetime::Permanent);
        table.options = self.table_options()?;
        let mut index = JoinIndex {
            is_hash_index,
            table,
            query: Query::of_items(Vec::new(), first.at),
            row_ids: Vec::new(),
            order: None,
            session_words: Vec::new(),
            text: String::new(),
        };
        if is_hash_index {
            self.hash_index(&mut index)?;
        } else {
            self.join_index(&mut index)?;
        }
        index.text = self.request[first.offset..self.consumed].into();
        Ok(Statement::Define(Definition::JoinIndex(index.into()).into()))
    }

    fn hash_index(&mut self, index: &mut JoinIndex) -> Result<()> {
        let item = |name: Name| SelectItem::Expr {
            text: name.text.clone(),
            expr: Expr { at: name.at, kind: ExprKind::Column { table: None, name } },
            alias: None,
        };
        let at = self.token.at;
        let mut select = Select::of_items(self.list(Self::name)?.into_iter().map(item).collect(), at);
        self.expect("ON")?;
        select.from.push(TableExpr::Table { table: self.table_name()?, alias: None });
        index.query = Query::of_select(select);
        index.row_ids.push(RowIdItem { table: None, name: Name { text: "ROWID".into(), at } });
        let at = self.token.at;
        if self.eat("BY") {
            let Elements { keys, .. } = &mut index.table.elements;
            keys.push(Key::new(KeyKind::PrimaryIndex, None, self.list(Self::name)?, at));
            if !self.sees("ORDER BY") {
                let error = at.error(Code::BadJoinIndex, "a hash index with BY needs ORDER BY");
                return Err(error.hint("Add ORDER BY HASH, or ORDER BY VALUES (column)."));
            }
        }
        self.storage_order(index).map(drop)
    }

    fn storage_order(&mut self, index: &mut JoinIndex) -> Result<bool> {
        let at = self.token.at;
        if index.order.is_some() || !self.eat("ORDER BY") {
            return Ok(false);
        }
        let by_hash = self.choose(&[("HASH", true), ("VALUES", false)]);
        let columns = match by_hash.is_some() || self.sees("(") {
            true => self.column_names()?,
            false => vec![self.name()?],
        };
        index.order = Some(StorageOrder { by_hash: by_hash == Some(true), columns, at });
        Ok(true)
    }

    fn join_index(&mut self, index: &mut JoinIndex) -> Result<()> {
        self.expect("AS")?;
        let (at, start) = (self.token.at, self.token.offset);
        if !self.eat_any("SELECT SEL") {
            return Err(self.unexpected("SELECT"));
        }
        if self.sees("DISTINCT") || self.sees("TOP") && self.peek(1).kind == crate::lexer::Kind::Number {
            return Err(fault(at, &self.token.text.to_uppercase()));
        }
        let (mut select, mut order_by) = (Select::of_items(Vec::new(), at), Vec::new());
        self.is_in_join_index = true;
        let is_compressed = self.sees_column_groups();
        let mut items = |parser: &mut Self| {
            parser.separated(",", |parser| parser.index_item(&mut select.items, &mut index.row_ids)).map(drop)
        };
        if is_compressed {
            self.parenthesized(&mut items)?;
            self.expect(",")?;
            self.parenthesized(&mut items)?;
        } else {
            items(self)?;
        }
        while self.select_clause(&mut select, &mut order_by)? {}
        self.is_in_join_index = false;

        let mut words = Lexer::new(&self.request[start..self.token.end()]).skip(1);
        let is_barred = |it: &Token| it.is_parameter() || it.is_any(BARRED) || it.is_any(BARRED_FROM_ROWS);
        match words.find(is_barred) {
            Some(word) if word.is_any("SEL SELECT") => return Err(fault(at, "a subquery")),
            Some(word) => return Err(fault(at, &word.text.to_uppercase())),
            None if select.sample.is_some() => return Err(fault(at, "SAMPLE")),
            None if select.group_by.iter().any(|item| !matches!(item, GroupItem::Keys(_))) => {
                return Err(fault(at, "ROLLUP, CUBE or GROUPING SETS"));
            }
            None => {}
        }
        let is_doubtful = |it: &Token| {
            it.is_any(SESSION_WORDS)
                || it.text.split('#').next().is_some_and(|it| it.eq_ignore_ascii_case("PARTITION"))
        };
        let words = Lexer::new(&self.request[start..self.consumed]).filter(is_doubtful);
        index.session_words = words.map(|word| Name { text: word.text.into(), at }).collect();
        index.order = order_by.first().map(|first| ordering(first, &order_by, &select)).transpose()?;
        index.query = Query::of_select(select);
        while self.table_clause(&mut index.table)? || self.storage_order(index)? {}
        if is_compressed && !index.table.partitioning.is_empty() {
            return Err(fault(at, "both row compression and PARTITION BY"));
        }
        Ok(())
    }

    /// Whether the select list is `(fixed columns), (repeating columns)`. Storage compresses every column anyway,
    /// so the two make one list.
    fn sees_column_groups(&self) -> bool {
        let mut tokens = std::iter::once(self.token).chain(self.lexer.clone());
        [",", "FROM"].iter().all(|after| {
            let mut depth = 0;
            let last = tokens.find(|token| {
                depth += i32::from(token.is("(")) - i32::from(token.is(")"));
                depth <= 0
            });
            last.is_some_and(|last| last.is(")")) && tokens.next().is_some_and(|next| next.is(after))
        })
    }

    fn index_item(&mut self, items: &mut Vec<SelectItem>, row_ids: &mut Vec<RowIdItem>) -> Result<()> {
        let is_qualified = self.peek(1).is(".") && self.peek(2).is("ROWID");
        if !is_qualified && !self.sees("ROWID") {
            return self.select_item().map(|item| items.push(item));
        }
        let table = is_qualified.then(|| self.name()).transpose()?;
        self.eat(".");
        let word = self.any_name()?;
        row_ids.push(RowIdItem { table, name: self.alias()?.unwrap_or(word) });
        Ok(())
    }
}

/// The ORDER BY of the SELECT, which names an item or gives its place.
fn ordering(first: &OrderItem, all: &[OrderItem], select: &Select) -> Result<StorageOrder> {
    let column = |expr: &Expr| match &expr.kind {
        ExprKind::Column { name, .. } => Some(name.clone()),
        _ => expr.named().cloned(),
    };
    let item = |number: &str| match select.items.get(number.parse::<usize>().ok()?.checked_sub(1)?)? {
        SelectItem::Expr { expr, alias, .. } => alias.clone().or_else(|| column(expr)),
        SelectItem::Star { .. } => None,
    };
    let name =
        if let ExprKind::Number(number) = &first.expr.kind { item(number) } else { column(&first.expr) };
    match name.filter(|_| all.len() == 1 && !first.descending) {
        Some(name) => Ok(StorageOrder { by_hash: false, columns: vec![name], at: first.expr.at }),
        None => {
            let message = "a join index is ordered by one of its columns, ascending";
            Err(first.expr.at.error(Code::BadOrderingColumn, message))
        }
    }
}
