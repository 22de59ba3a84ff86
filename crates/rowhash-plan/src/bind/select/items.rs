//! The select list, and the ways in which GROUP BY and ORDER BY refer to it.
//!
//! Invariant: `*` stands for the tables that FROM lists, and for each column of a USING only once.

use rowhash_core::{Code, DataType, Result};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, ExprKind, Name, Position, SelectItem, TableName};

use super::{COLUMNS_MAX, Output};
use crate::bind::scope::{Item, ItemValue, Relation, ambiguous};
use crate::bind::{Binder, Computed, limits, names};

impl<'a> Binder<'a> {
    pub(super) fn declare_item(&mut self, item: &'a SelectItem) -> Result<()> {
        let (expr, alias, text) = match item {
            SelectItem::Star { table, at } => return self.declare_star(table.as_ref(), *at),
            SelectItem::Expr { expr, alias, text } => (expr, alias.as_ref().or(expr.named()), text),
        };
        let block = self.block();
        if let Some(alias) = alias {
            block.aliases.add(&alias.text, block.items.len());
        }
        let name = alias.or(self.column_name(expr));
        let title = name.map_or(text, |name| &name.text).clone();
        let (named, aliased) = (name.is_some(), alias.is_some());
        self.add_item(Item { value: ItemValue::Written(expr), title, named, aliased, at: expr.at })
    }

    /// Binds ON, which can use an alias unless a table so far has a column of that name.
    pub(in crate::bind) fn on_clause(&mut self, on: &'a ast::Expr) -> Result<Vec<Expr>> {
        for item in self.block().select_list {
            if let SelectItem::Expr { expr, alias, .. } = item
                && let Some(alias) = alias.as_ref().or(expr.named())
                && self.block().relations.iter().all(|table| table.index.find(&alias.text).is_none())
            {
                self.declare_item(item)?;
            }
        }
        let conditions = self.clause(Some(on), Some("ON"))?;
        let block = self.block();
        (block.items, block.aliases) = Default::default();
        Ok(conditions)
    }

    fn declare_star(&mut self, table: Option<&TableName>, at: Position) -> Result<()> {
        let columns = match table {
            Some(table) => {
                let (level, place) = self.named_relation(table)?;
                let columns = self.blocks[level].relations[place].columns.clone();
                columns.iter().for_each(|&(_, id)| _ = self.use_column(level, id, at));
                columns
            }
            None => self.block().relations.iter().flat_map(Relation::starred).cloned().collect(),
        };
        if columns.is_empty() {
            return Err(at.error(Code::Syntax, "SELECT * needs a FROM clause"));
        }
        columns.into_iter().try_for_each(|(title, id)| {
            self.require_readable(id, at)?;
            let value = ItemValue::Fixed(self.columns.expr(id));
            self.add_item(Item { value, title, named: true, aliased: false, at })
        })
    }

    pub(super) fn add_item(&mut self, item: Item<'a>) -> Result<()> {
        limits::check(self.block().items.len() + 1, COLUMNS_MAX, "columns in a select list", item.at)?;
        self.block().items.push(item);
        Ok(())
    }

    /// The column for the select item at `place`, whose value is `value`.
    pub(super) fn output(&mut self, place: usize, value: Expr, computed: &mut Computed) -> Result<Output> {
        let block = self.block();
        let Item { title, named, aliased, .. } = &block.items[place];
        let (title, named) = (title.clone(), *named);
        // An alias outranks the TITLE that a column was defined with, but not one written beside it.
        let defined = value.as_column().filter(|id| *aliased && block.inputs.contains(id));
        let defined = defined.and_then(|id| self.columns.attributes(id));
        let heading = value.attributes.as_ref().and_then(|attributes| attributes.title.clone());
        let heading = heading.filter(|heading| defined.is_none_or(|own| own.title.as_ref() != Some(heading)));
        let untyped = value.data_type == DataType::Null;
        let column = self.column_for(value, Some(&title), computed)?;
        Ok(Output { column, title, named, heading, untyped })
    }

    /// The place in the select list that a number in GROUP BY or ORDER BY stands for.
    pub(in crate::bind) fn ordinal(&mut self, expr: &ast::Expr, code: Code) -> Result<Option<usize>> {
        let ExprKind::Number(text) = &expr.kind else { return Ok(None) };
        let count = self.block().items.len();
        match text.parse() {
            Ok(number) if (1..=count).contains(&number) => Ok(Some(number - 1)),
            _ => {
                Err(expr.at.error(code, format!("the select list has columns 1 to {count}, not {text:.40}")))
            }
        }
    }

    /// The select item that an item of ORDER BY names. A real column wins over an alias here too. Where
    /// Teradata would then fail, because the column is ambiguous or not `sortable`, the item is meant.
    pub(super) fn sorted_item(
        &mut self,
        expr: &ast::Expr,
        values: &[Expr],
        sortable: &dyn Fn(&Expr) -> bool,
    ) -> Result<Option<usize>> {
        if let ExprKind::Column { table: None, name } = &expr.kind
            && !matches!(self.block().column(name), Ok(Some(id)) if sortable(&self.columns.expr(id)))
        {
            return self.titled(name, values);
        }
        self.ordinal(expr, Code::BadOrderOrdinal)
    }

    fn titled(&mut self, name: &Name, values: &[Expr]) -> Result<Option<usize>> {
        let items = self.block().items.iter().enumerate();
        let mut places = items.filter(|(_, item)| item.named && names::same(&item.title, &name.text));
        let Some((first, _)) = places.next() else { return Ok(None) };
        if places.all(|(place, _)| values[place] == values[first]) {
            Ok(Some(first))
        } else {
            Err(ambiguous(name))
        }
    }
}
