//! UPDATE and DELETE: a query for the address of each row to change, and for its new values.
//!
//! Invariant: the query yields no column of the table that the statement does not assign, and a
//! statement on one table with no subquery is only a scan, a filter and computed columns.

mod gate;
mod target;

use foldhash::HashMap;
use rowhash_core::exact::Extension;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, DataType, Result};
use rowhash_expr::{Expr, Op, build};
use rowhash_sql::ast::{self, Name, TableExpr, TableName};

pub use self::gate::Reach;
pub use self::target::Target;
use super::scope::Block;
use super::{Binder, Matched, Modify, RowSource, Verb, check, limits, names, resolve};
use crate::Object;
use crate::logical::{JoinKind, Plan, ROW_ADDRESS};
use crate::walk::equality;

/// The rows that a statement changes.
pub struct Found {
    pub target: Target,
    pub plan: Plan,
    pub address: ColumnId,
    /// The table's columns as the statement sees them, with their positions.
    pub positions: HashMap<ColumnId, usize>,
}

/// What happens to a row that is found.
pub struct Changed {
    pub matched: Matched,
    /// One for each assigned column.
    pub values: Vec<Expr>,
}

impl Changed {
    pub const DELETE: Self = Self { matched: Matched::Delete, values: Vec::new() };
}

impl Found {
    /// The value that one of `conditions` gives to the table's column at `position`, if it does not
    /// come from the table.
    pub fn fixed<'e>(&self, position: usize, conditions: &'e [Expr]) -> Option<&'e Expr> {
        let is_it = |mut side: &Expr| {
            while matches!(side.op, Op::Cast(_)) {
                side = &side.args[0];
            }
            side.as_column().is_some_and(|id| self.positions.get(&id) == Some(&position))
        };
        let is_outside = |side: &Expr| side.columns().iter().all(|id| !self.positions.contains_key(id));
        let sides = conditions.iter().filter_map(equality).flat_map(|[a, b]| [(a, b), (b, a)]);
        sides.filter(|(own, other)| is_it(own) && is_outside(other)).map(|(_, other)| other).next()
    }

    /// The columns that Teradata needs fixed to find a row to update or else insert; `None` if there
    /// is no primary index.
    pub fn row_key(&self) -> Result<Option<Vec<usize>>> {
        let table = &self.target.table;
        let mut key = check::partitioning_columns(table)?;
        key.extend(&table.primary_index.columns);
        Ok(table.primary_index.origin.map(|_| key))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn update(mut self, update: &'a ast::Update) -> Result<Modify> {
        let (found, changed) = self.find(&update.target, Some(update))?;
        self.blocks.clear();
        let else_insert = update.else_insert.as_ref().map(|insert| {
            let (target, updated) = (self.target(&insert.table, Rights::INSERT)?, &found.target.table);
            if target.table.id != updated.id {
                let message = format!("ELSE INSERT must be into the updated table, \"{}\"", updated.name);
                return Err(insert.table.name.at.error(Code::Syntax, message));
            }
            self.insert_expressions(&target, insert).map(Box::new)
        });
        Ok(Modify {
            else_insert: else_insert.transpose()?,
            ..self.change(Verb::Update, found, changed, None)?
        })
    }

    pub(super) fn delete(mut self, target: &'a ast::Target) -> Result<Modify> {
        let (found, changed) = self.find(target, None)?;
        let is_whole = matches!(found.plan, Plan::Scan { .. });
        let delete = self.change(Verb::Delete, found, changed, None)?;
        Ok(if is_whole { Modify { source: RowSource::AllRows, ..delete } } else { delete })
    }

    /// Lays the query's columns out as [`Modify`] describes.
    pub(super) fn change(
        self,
        verb: Verb,
        Found { target, plan, address, .. }: Found,
        Changed { matched, values }: Changed,
        inserted: Option<Vec<Expr>>,
    ) -> Result<Modify> {
        let assigned = if let Matched::Update { assigned } = &matched { &assigned[..] } else { &[] };
        let (table, inserts) = (&target.table, inserted.is_some());
        let positions = assigned.iter().copied().chain(0..table.columns.len());
        let names = positions.map(|position| &*table.columns[position].name);
        let values = names.zip(values.into_iter().chain(inserted.into_iter().flatten()));
        let address = ("ROWID", self.columns.expr(address));
        let source = RowSource::Query(self.rows_of(plan, [address].into_iter().chain(values))?.into());
        let insert = Modify::insert(table.clone(), source);
        Ok(target.restrict(Modify { verb, matched: Some(matched), inserts, ..insert }))
    }

    pub(super) fn assignments(&mut self, target: &Target, set: &'a ast::Assignments) -> Result<Changed> {
        self.block().bars_aggregates = Some("SET");
        let positions = target.positions(&set.columns, set.columns[0].at)?;
        self.permit(target, Rights::UPDATE, &positions, set.columns[0].at)?;
        let mut pairs = Vec::new();
        for ((position, name), written) in positions.into_iter().zip(&set.columns).zip(&set.values) {
            let column = &target.table.columns[position];
            if column.identity.is_some_and(|identity| identity.always) {
                let message = format!("column {name} is GENERATED ALWAYS, and cannot be updated");
                return Err(name.at.error(Code::IdentityUpdated, message));
            }
            pairs.push((position, self.value(written, column)?));
        }
        pairs.sort_by_key(|&(position, _)| position);
        let (assigned, values) = pairs.into_iter().unzip();
        Ok(Changed { matched: Matched::Update { assigned }, values })
    }

    /// Opens the statement's block, with the table to change as its only relation.
    pub(super) fn scan_target(
        &mut self,
        name: &TableName,
        alias: Option<&Name>,
        needs: Rights,
    ) -> Result<Found> {
        let (target, visible) = (self.target(name, needs)?, alias.unwrap_or(&name.name));
        self.blocks.push(Block::default());
        let object = self.object(name, resolve::ANY)?;
        let rows = match &object {
            Object::View(view) => self.view(view, name.name.at)?,
            _ => self.scan_table(target.table.clone(), alias, name.name.at)?,
        };
        let rows = self.bar_columns(&object, rows, true);
        let plan = self.add_relation(Some(visible), Some(name.name.text.clone()), rows)?;
        let plan = self.with_derived_columns(&object, plan);
        self.with_address(plan, target, visible)
    }

    /// The rows of a DELETE, or those of `update` and their new values.
    fn find(
        &mut self,
        written: &'a ast::Target,
        update: Option<&'a ast::Update>,
    ) -> Result<(Found, Changed)> {
        let mut found =
            self.join_target(written, if update.is_some() { Rights::UPDATE } else { Rights::DELETE })?;
        self.allow_implicit_joins(&[])?;
        let conditions = self.clause(written.filter.as_ref(), Some("WHERE"))?;
        let mut in_conditions = self.take_subqueries();
        let changed =
            update.map_or(Ok(Changed::DELETE), |update| self.assignments(&found.target, &update.set))?;
        let is_joined = self.block().relations.len() > 1;
        if let Some(insert) = update.and_then(|update| update.else_insert.as_ref()).filter(|_| self.exact()) {
            let is_fixed = |position: &usize| {
                found.fixed(*position, &conditions).is_some_and(|value| value.columns().is_empty())
                    && !matches!(&changed.matched, Matched::Update { assigned } if assigned.contains(position))
            };
            if is_joined || !found.row_key()?.is_some_and(|key| key.iter().all(is_fixed)) {
                self.extension(Extension::LooseUpsert, insert.table.name.at)?;
            }
        }
        let plan = self.join_implicit(found.plan);
        let mut in_values = self.take_subqueries();
        let plan = self.join_used(plan, &mut in_conditions, &conditions)?.filter(conditions);
        found.plan = self.join_used(plan, &mut in_values, &changed.values)?;
        limits::check_height(&found.plan, written.table.name.at)?;
        Ok((found, changed))
    }

    /// The table to change, joined to the others of FROM.
    fn join_target(&mut self, written: &'a ast::Target, need: Rights) -> Result<Found> {
        let ast::Target { table, alias, from, .. } = written;
        let Some((listed, is_nulled)) = self.listed_target(written)? else {
            let mut found = self.scan_target(table, alias.as_ref(), need)?;
            if !from.is_empty() {
                found.plan = found.plan.join(JoinKind::Inner, self.from(from)?, Vec::new());
            }
            return Ok(found);
        };
        let target = self.target(listed, need)?;
        self.changed = Some(listed);
        self.blocks.push(Block::default());
        let plan = self.from(from)?;
        let mut found = self.with_address(plan, target, &table.name)?;
        if is_nulled {
            let exists = build::not(build::is_null(self.columns.expr(found.address)))?;
            found.plan = found.plan.filter(vec![exists]);
        }
        Ok(found)
    }

    /// Has the scan behind the relation `visible`, which is `target`, give each row's address.
    fn with_address(&mut self, plan: Plan, target: Target, visible: &Name) -> Result<Found> {
        let columns = &self.block().relation(visible).expect("the target is in FROM").columns;
        let positions =
            columns.iter().enumerate().filter_map(|(at, &(_, id))| Some((id, target.position(at)?)));
        let positions: HashMap<_, _> = positions.collect();
        let Some(&any) = positions.keys().next() else {
            return Err(visible
                .at
                .error(Code::ViewNotUpdatable, format!("every column of {visible} is computed")));
        };
        let scanned = target::original(&target::copies(&plan), any);
        let address = self.columns.add(format!("{}.ROWID", visible.text), DataType::BigInt);
        let plan = plan.rewrite(&mut |mut node| {
            if let Plan::Scan { columns, .. } = &mut node
                && columns.iter().any(|&(id, _)| id == scanned)
            {
                columns.push((address, ROW_ADDRESS));
            }
            Ok(node)
        })?;
        Ok(Found { target, plan, address, positions })
    }

    /// The table of FROM that the statement's first name stands for, if there is one, and whether an
    /// outer join can leave it without a row.
    fn listed_target(&self, target: &'a ast::Target) -> Result<Option<(&'a TableName, bool)>> {
        if target.alias.is_some() || target.from.is_empty() {
            return Ok(None);
        }
        let (name, is_bare) = (&target.table.name, target.table.database.is_none());
        let is_it = |other: &Name| names::same(&other.text, &name.text);
        let database = |name| match self.object(name, resolve::ANY) {
            Ok(Object::Table(table)) => Some(table.database.clone()),
            Ok(Object::View(view)) => Some(view.database.clone()),
            _ => None,
        };
        let (own, mut aliased, mut namesake) = (database(&target.table), None, None);
        for (listed, is_nulled) in target.from.iter().flat_map(TableExpr::leaves) {
            let is_named = is_bare && listed.name().is_some_and(is_it);
            let TableExpr::Table { table, alias } = listed else {
                if is_named {
                    return Err(name
                        .at
                        .error(Code::Syntax, format!("derived table {name} cannot be changed")));
                }
                continue;
            };
            let is_same = is_it(&table.name) && (is_bare && own.is_none() || own == database(table));
            match alias {
                Some(_) if is_named => return Ok(Some((table, is_nulled))),
                Some(alias) if is_same => aliased = Some(alias),
                None if is_same => return Ok(Some((table, is_nulled))),
                None if is_named => namesake = Some(table),
                _ => {}
            }
        }
        // Guessing wrong about either would change every row of some table.
        if let Some(alias) = aliased {
            let error = name.at.error(Code::Syntax, format!("FROM gives table {name} the alias {alias}"));
            Err(error
                .hint("Name the table to change by its alias. To join it to itself, list it twice in FROM."))
        } else if namesake.is_some_and(|other| database(other).is_some()) {
            let message = format!("{name} could mean the table in FROM or the one in the default database");
            Err(name.at.error(Code::DuplicateTableName, message).hint("Write its database before it."))
        } else {
            Ok(None)
        }
    }
}
