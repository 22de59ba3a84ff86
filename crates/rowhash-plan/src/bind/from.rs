//! The FROM clause: tables, views and derived tables, and the tables that exact mode joins in.
//!
//! Invariant: every mention of a table or of a WITH query gets columns of its own.

mod join;
mod pivot;

use std::sync::Arc;

use rowhash_core::exact::Extension;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, Result, TableDef};
use rowhash_sql::ast::{self, ExprKind, Name, Position, SelectItem, TableExpr, TableName};

use super::names::{self, NameIndex};
use super::scope::Relation;
use super::select::Output;
use super::{At, Binder, Computed, limits, resolve};
use crate::logical::{JoinKind, Plan};
use crate::walk::ColumnSet;
use crate::{Listing, Object};

/// A plan, and the names and ids of its columns.
pub type Table = (Plan, Vec<(String, ColumnId)>);

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, tables: &'a [TableExpr]) -> Result<Plan> {
        let Some((first, rest)) = tables.split_first() else { return Ok(Plan::OneRow) };
        let mut plan = self.table_expr(first)?;
        for table in rest {
            plan = plan.join(JoinKind::Inner, self.table_expr(table)?, Vec::new());
        }
        self.block().hidden = 0;
        Ok(plan)
    }

    fn table_expr(&mut self, table: &'a TableExpr) -> Result<Plan> {
        let block = self.block();
        block.hidden = block.relations.len();
        match table {
            TableExpr::Table { table, alias } => self.named_table(table, alias.as_ref()),
            TableExpr::Derived { query, alias, columns } => {
                let bound = self.derived_table(query, columns)?;
                self.add_relation(alias.as_ref(), None, bound)
            }
            TableExpr::Join(join) => self.join(join),
            TableExpr::Turned(turned) => self.turned(turned),
        }
    }

    /// A WITH query, table, view or listing.
    fn named_table(&mut self, table: &TableName, alias: Option<&Name>) -> Result<Plan> {
        let (name, own_name) = (alias.unwrap_or(&table.name), Some(table.name.text.clone()));
        if let Some(rows) = self.with_query(table)? {
            return self.add_relation_in(None, Some(name), own_name, rows);
        }
        let is_changed = self.changed.is_some_and(|changed| std::ptr::eq(changed, table));
        let object = self.object(table, if is_changed { resolve::ANY } else { Rights::SELECT })?;
        let (database, rows) = match object.clone() {
            Object::Table(table) => (table.database.clone(), self.scan_table(table, alias, name.at)?),
            Object::View(view) => (view.database.clone(), self.view(&view, table.name.at)?),
            Object::Listing(listing) => (listing.database.clone(), self.listing(listing, name)?),
            Object::Macro(_) => {
                let message = format!("{} is a {}, not a table or view", table.name, object.kind());
                return Err(table.name.at.error(Code::NotATable, message).hint("Run it with EXEC or CALL."));
            }
        };
        self.note_reach(&object, &rows.1);
        let rows = self.bar_columns(&object, rows, is_changed);
        let rows = self.as_defined(table, rows);
        let plan =
            self.add_relation_in(Some(database).filter(|_| alias.is_none()), Some(name), own_name, rows)?;
        Ok(self.with_derived_columns(&object, plan))
    }

    /// Puts `rows` in sight under `name`. `table` is their own name, if they have one.
    pub(super) fn add_relation(
        &mut self,
        name: Option<&Name>,
        table: Option<String>,
        rows: Table,
    ) -> Result<Plan> {
        let database = match (&rows.0, name) {
            (Plan::Scan { table, .. }, Some(name)) if names::same(&table.name, &name.text) => {
                Some(table.database.clone())
            }
            _ => None,
        };
        self.add_relation_in(database, name, table, rows)
    }

    fn add_relation_in(
        &mut self,
        database: Option<String>,
        name: Option<&Name>,
        table: Option<String>,
        (plan, columns): Table,
    ) -> Result<Plan> {
        let block = self.block();
        block.hidden = 0;
        let clashes = |name: &Name, other: &Relation| {
            let databases = database.as_ref().zip(other.database.as_ref());
            names::same(&other.name, &name.text) && databases.is_none_or(|(a, b)| names::same(a, b))
        };
        if let Some(name) = name.filter(|name| block.relations.iter().any(|other| clashes(name, other))) {
            let message = format!("the FROM clause has two tables named {name}");
            return Err(name.at.error(Code::DuplicateTableName, message).hint("Give each its own alias."));
        }
        block.inputs.extend(columns.iter().map(|&(_, id)| id));
        let name = name.map(|name| name.text.clone()).unwrap_or_default();
        block.relations.push(Relation { database, ..Relation::new(name, table, columns) });
        Ok(plan)
    }

    pub(super) fn scan_table(
        &mut self,
        table: Arc<TableDef>,
        alias: Option<&Name>,
        at: Position,
    ) -> Result<Table> {
        if !self.reads_join_indexes {
            super::join_index::require_table(&table).at(at)?;
        }
        self.spent.add_source(at)?;
        self.spent.add_columns(table.columns.len(), at)?;
        let alias = alias.map_or(&table.name, |alias| &alias.text).clone();
        let named: Vec<_> = (table.columns.iter())
            .map(|column| {
                let attributes =
                    (column.attributes != Default::default()).then(|| column.attributes.clone().into());
                (
                    column.name.clone(),
                    self.columns.add_with(format!("{alias}.{}", column.name), column.data_type, attributes),
                )
            })
            .collect();
        let columns = named.iter().map(|&(_, id)| id).zip(0..).collect();
        Ok((Plan::Scan { table, alias, columns }, named))
    }

    fn listing(&mut self, listing: Arc<Listing>, alias: &Name) -> Result<Table> {
        self.spent.add_source(alias.at)?;
        let named: Vec<_> = (listing.columns.iter())
            .map(|(name, data_type, _)| {
                (name.clone(), self.columns.add(format!("{}.{name}", alias.text), *data_type))
            })
            .collect();
        let columns = named.iter().map(|&(_, id)| id).zip(0..).collect();
        Ok((Plan::Values { listing, columns }, named))
    }

    pub(super) fn derived_table(&mut self, query: &'a ast::Query, renamed: &[Name]) -> Result<Table> {
        let (plan, outputs) = self.inner_select(query)?;
        Ok((plan, self.name_columns(outputs, renamed, query.at)?))
    }

    /// The columns of a query that is used as a table. `renamed` replaces their names unless it is empty.
    pub(super) fn name_columns(
        &mut self,
        outputs: Vec<Output>,
        renamed: &[Name],
        at: Position,
    ) -> Result<Vec<(String, ColumnId)>> {
        if renamed.is_empty() && outputs.iter().any(|output| !output.named) {
            self.extension(Extension::UnnamedDerivedColumn, at)?;
        }
        distinct_names(
            outputs.into_iter().map(|output| (output.title, output.column, output.named)),
            renamed,
            at,
        )
    }

    /// Gives each name in FROM a column of its own, where a derived table has one value under several.
    /// A total or a PIVOT can then treat them differently.
    pub(super) fn separate_columns(&mut self, plan: Plan) -> Plan {
        let block = self.blocks.last_mut().expect("FROM is in a block");
        let (mut seen, mut copies) = (ColumnSet::default(), Computed::new());
        for (_, id) in block.relations.iter_mut().flat_map(|relation| &mut relation.columns) {
            if !seen.insert(*id) {
                let original = self.columns.expr(*id);
                *id = self.columns.add_like(*id);
                block.inputs.insert(*id);
                copies.push((*id, original));
            }
        }
        plan.compute(copies)
    }

    /// From here on, exact mode joins in a table that is named but is not in FROM. Those that the plain
    /// columns among `items` name are added at once, so that the other items can use them unqualified.
    pub(super) fn allow_implicit_joins(&mut self, items: &[SelectItem]) -> Result<()> {
        self.block().implicit = Some(Vec::new());
        for item in items {
            if let SelectItem::Expr {
                expr: ast::Expr { kind: ExprKind::Column { table: Some(table), .. }, .. },
                ..
            } = item
            {
                self.named_relation(table)?;
            }
        }
        Ok(())
    }

    pub(super) fn add_implicit(&mut self, table: &TableName) -> Result<()> {
        let count = self.block().relations.len() + 1;
        limits::check(count, rowhash_sql::TABLES_MAX, "tables in one FROM clause", table.name.at)?;
        let hidden = self.block().hidden;
        let plan = self.named_table(table, None)?;
        let block = self.block();
        block.hidden = hidden;
        block.relations.last_mut().expect("it was just added").implicit = true;
        block.implicit.get_or_insert_default().push(plan);
        Ok(())
    }

    /// Joins to `plan` the tables that the block has named outside FROM.
    pub(super) fn join_implicit(&mut self, plan: Plan) -> Plan {
        self.block().implicit.take().into_iter().flatten().fold(plan, |plan, table| match plan {
            Plan::OneRow => table,
            _ => plan.join(JoinKind::Inner, table, Vec::new()),
        })
    }
}

/// Each of `columns` comes with whether its text is a name. No two of those may be the same.
fn distinct_names(
    columns: impl ExactSizeIterator<Item = (String, ColumnId, bool)>,
    renamed: &[Name],
    at: Position,
) -> Result<Vec<(String, ColumnId)>> {
    if let Some(first) = renamed.first().filter(|_| renamed.len() != columns.len()) {
        let message = format!("{} names are given for {} columns", renamed.len(), columns.len());
        return Err(first.at.error(Code::Syntax, message));
    }
    let mut seen = NameIndex::default();
    let columns = columns.enumerate().map(|(place, (text, id, named))| {
        let name = renamed.get(place).map_or(text, |name| name.text.clone());
        if (named || !renamed.is_empty()) && !seen.add(&name, place) {
            let message = format!("this derived table has two columns named \"{name}\"");
            return Err(at.error(Code::DuplicateDerivedColumn, message).hint("Give one an alias."));
        }
        Ok((name, id))
    });
    columns.collect()
}
