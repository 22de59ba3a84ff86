//! Views: defining one, and expanding it where it is used.
//!
//! A view is kept as text, and bound afresh at each use by a binder of its own, which sees nothing of
//! the statement around it.
//!
//! Invariant: the view's names mean the objects that they did when it was made, and it sees only the
//! columns that those had then.

use std::cell::RefCell;

use rowhash_core::object::{Source, ViewColumn, ViewDef};
use rowhash_core::{Code, DataType, Error, Result, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, Name, Position, Statement, TableName};

use super::from::Table;
use super::names::{self, Found, NameIndex};
use super::{At, Binder, limits};
use crate::{Access, Catalog, Target};

const VIEW_DEPTH_MAX: usize = 64;
/// Ends the name of a stand-in, which copies of a plan keep while they change its id.
const LOST: &str = " is no longer there";

impl<'a> Binder<'a> {
    /// Inside a view or macro, with the database that it meant when that was made.
    pub(super) fn qualified(&self, written: &TableName) -> TableName {
        let mut name = written.clone();
        if name.database.is_none() {
            let database =
                self.source(written).map(|source| &source.database).or(self.view_database.as_ref());
            name.database = database.map(|text| Name { text: text.clone(), at: written.name.at });
        }
        name
    }

    fn source(&self, written: &TableName) -> Option<&'a Source> {
        self.frozen.iter().find(|source| is_named(source, written))
    }

    /// Must be given the columns of each table, view or listing that [`Self::object`] found in FROM.
    /// In a view or macro it leaves only those that there were when that was made. In a view a lost one
    /// keeps its name, which could otherwise come to mean an alias or a column of an outer query.
    pub(super) fn as_defined(&mut self, written: &TableName, (plan, columns): Table) -> Table {
        let Some(source) = self.source(written) else { return (plan, columns) };
        if source.columns.is_empty() || source.columns.iter().eq(columns.iter().map(|(name, _)| name)) {
            return (plan, columns);
        }
        let index = NameIndex::of(columns.iter().map(|(name, _)| &**name));
        let (mut kept, mut stand_ins) = (Vec::new(), Vec::new());
        for name in &source.columns {
            if let Some(Found::One(place)) = index.find(name) {
                kept.push(columns[place].clone());
            } else if self.view_database.is_some() {
                let id = self.columns.add(format!("column {}.{name}{LOST}", source.name), DataType::Integer);
                stand_ins.push((id, Expr::literal(Value::Null, DataType::Integer)));
                kept.push((name.clone(), id));
                self.has_stand_ins = true;
            }
        }
        (plan.compute(stand_ins), kept)
    }

    /// The view's query, for a use of it at `at`.
    pub(super) fn view(&mut self, view: &ViewDef, at: Position) -> Result<Table> {
        let name = format!("{}.{}", view.database, view.name);
        if self.views.iter().any(|outer| names::same(outer, &name)) {
            return Err(at.error(Code::Syntax, format!("view {name} would be defined by itself")));
        }
        limits::check(self.views.len() + 1, VIEW_DEPTH_MAX, "levels of views", at)?;
        let within = |catalog: &dyn Catalog, mut error: Error| {
            let object = catalog.object(Some(&view.database), &view.name);
            if object.is_some_and(|view| Access::of_session(catalog).may_see(Target::Object(&view))) {
                return error.within(format_args!("in view {name}"));
            }
            error.take_position();
            error
        };
        self.expand(view, name.clone()).map_err(|error| within(self.catalog, error)).at(at)
    }

    fn expand(&mut self, view: &ViewDef, name: String) -> Result<Table> {
        let statements = rowhash_sql::parse_in_mode(&view.text, view.exact)?;
        let written = match &statements[..] {
            [Statement::Define(definition)] if let ast::Definition::View { view, .. } = &**definition => view,
            _ => return Err(Error::new(Code::Damaged, "its text defines no view")),
        };
        let mut inner = Binder::new(self.catalog, &[]);
        (inner.access, inner.lock) = (self.access.of_owner(&view.database), self.lock);
        (inner.frozen, inner.is_exact) = (&view.sources, view.exact);
        inner.view_database = Some(view.default_database.clone());
        inner.view_locks = self.view_locks.clone();
        inner.views = self.views.iter().cloned().chain([name]).collect();
        self.exchange(&mut inner);
        let table = inner.view_query(written).and_then(|table| inner.require_unlost(table));
        self.exchange(&mut inner);
        self.checks_view_rows |= inner.checks_view_rows || written.has_check_option;

        let (plan, columns) = table?;
        if columns.len() != view.columns.len() {
            return Err(lost_column(&format!("a column that it selects{LOST}")));
        }
        Ok((
            plan,
            view.columns.iter().zip(columns).map(|(column, (_, id))| (column.name.clone(), id)).collect(),
        ))
    }

    fn require_unlost(&self, table: Table) -> Result<Table> {
        if !self.has_stand_ins {
            return Ok(table);
        }
        let mut used: Vec<_> = table.1.iter().map(|&(_, id)| id).collect();
        self.shared.iter().chain([&table.0]).for_each(|plan| plan.walk(&mut |node| used.extend(node.used())));
        match used.into_iter().map(|id| self.columns.name(id)).find(|name| name.ends_with(LOST)) {
            Some(name) => Err(lost_column(name)),
            None => Ok(table),
        }
    }

    /// Swaps all that belongs to the whole statement.
    fn exchange(&mut self, other: &mut Binder) {
        std::mem::swap(&mut self.columns, &mut other.columns);
        std::mem::swap(&mut self.shared, &mut other.shared);
        std::mem::swap(&mut self.spent, &mut other.spent);
        std::mem::swap(&mut self.reached, &mut other.reached);
    }

    fn view_query(&mut self, view: &'a ast::View) -> Result<Table> {
        let (modifiers, first_read) = (self.modifiers(&view.locking)?, self.view_locks.borrow().reads());
        self.blocks.push(Default::default());
        let table = if view.is_recursive {
            self.recursive_view(view.name.database.as_ref(), &view.name.name, &view.columns, &view.query)?
        } else {
            self.derived_table(&view.query, &view.columns)?
        };
        self.view_locks.borrow_mut().apply(modifiers, first_read);
        Ok(table)
    }

    pub(super) fn define_view(&self, database: String, view: &ast::View) -> Result<ViewDef> {
        let (name, sources) = (view.name.name.text.clone(), RefCell::default());
        let mut inner = self.apart(&[]);
        (inner.sources, inner.views) = (Some(&sources), vec![format!("{database}.{name}")]);
        let (_, columns) = inner.view_query(view)?;
        Ok(ViewDef {
            database,
            name,
            text: view.text.clone(),
            default_database: self.catalog.session().database.clone(),
            exact: self.exact(),
            columns: columns.into_iter().map(|(name, _)| ViewColumn { name, comment: None }).collect(),
            sources: sources.take(),
            notes: self.notes(),
        })
    }
}

fn lost_column(message: &str) -> Error {
    Error::new(Code::NoSuchQualifiedColumn, message).hint("Make the view again with REPLACE VIEW.")
}

pub fn is_named(source: &Source, written: &TableName) -> bool {
    let is_in = |database: &Name| source.is_qualified && names::same(&database.text, &source.database);
    names::same(&source.name, &written.name.text)
        && written.database.as_ref().map_or(!source.is_qualified, is_in)
}
