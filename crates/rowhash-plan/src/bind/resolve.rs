//! Finds what a name stands for, and checks the right to use it so.
//!
//! Invariant: every table, view and macro that a statement names is found here, by a call that says which
//! right it needs. A column that may not be read is either replaced by NULL or belongs to the table being
//! changed, and naming it is an error.

use std::cell::RefCell;
use std::sync::Arc;

use rowhash_core::object::{DatabaseDef, Source};
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, Error, LockMode, Result, TableDef, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::{Name, ObjectKind, Position, TableName};

use super::from::Table;
use super::{At, Binder, names, view};
use crate::describe::is_missing_view;
use crate::logical::{Plan, Query};
use crate::{Access, Catalog, Object, Target};

/// For HELP and SHOW, which need some right or ownership.
pub const ANY: Rights = Rights::ALL;

/// What stands for a column that may not be read.
pub struct Barred {
    object: Object,
    /// `None` if no column of it may be.
    column: Option<String>,
}

/// The right to drop, alter, rename or replace such an object.
pub fn to_drop(kind: ObjectKind) -> Rights {
    match kind {
        ObjectKind::Table => Rights::DROP_TABLE,
        ObjectKind::View => Rights::DROP_VIEW,
        ObjectKind::Macro => Rights::DROP_MACRO,
        ObjectKind::Procedure => Rights::DROP_PROCEDURE,
    }
}

pub fn to_create(kind: ObjectKind) -> Rights {
    match kind {
        ObjectKind::Table => Rights::CREATE_TABLE,
        ObjectKind::View => Rights::CREATE_VIEW,
        ObjectKind::Macro => Rights::CREATE_MACRO,
        ObjectKind::Procedure => Rights::CREATE_PROCEDURE,
    }
}

/// The right to drop, modify or empty it.
pub fn to_drop_database(def: &DatabaseDef) -> Rights {
    if def.is_user { Rights::DROP_USER } else { Rights::DROP_DATABASE }
}

/// Any one of these allows the lock. `drop` is the right to drop what is locked.
pub fn to_lock(mode: LockMode, drop: Rights) -> Rights {
    match mode {
        LockMode::Access | LockMode::Read => Rights::SELECT,
        LockMode::Write => Rights::ROWS - Rights::SELECT,
        LockMode::Exclusive => drop,
    }
}

/// Whether the user may know how many rows each step reads and moves. That tells how many meet a condition, also
/// among those that a view leaves out.
pub fn is_measurable(catalog: &dyn Catalog, query: &Query) -> bool {
    let (access, mut is_allowed) = (Access::of_all_present(catalog), true);
    for plan in query.shared.iter().chain([&query.plan]) {
        plan.walk(&mut |node| {
            if let Plan::Scan { table, .. } = node {
                is_allowed &= access.has(Rights::SELECT, Target::Object(&Object::Table(table.clone())));
            }
        });
    }
    is_allowed
}

pub fn require_measurable(catalog: &dyn Catalog, query: &Query) -> Result<()> {
    let message =
        "the user does not have SELECT access to all of each table that EXPLAIN ANALYZE would measure";
    let refusal = || Error::new(Code::NoRight, message).hint("Leave out ANALYZE.");
    is_measurable(catalog, query).then_some(()).ok_or_else(refusal)
}

impl Binder<'_> {
    fn lookup(&self, written: &TableName) -> Option<Object> {
        self.catalog.object(written.database.as_ref().map(|database| &*database.text), &written.name.text)
    }

    /// The view of DBC or Sys_Calendar that a name with its database stands for. All may read those.
    pub(super) fn dictionary_view(&self, written: &TableName) -> Option<Object> {
        self.catalog.built_in(&written.database.as_ref()?.text, &written.name.text)
    }

    /// Whether a stored object has the name. A table may have that of a dictionary view, which it hides.
    pub(super) fn is_stored(&self, written: &TableName) -> bool {
        !matches!(self.lookup(written), None | Some(Object::Listing(_)))
    }

    /// What a name stands for, if the right that `need` asks of it is held on it or on some of its columns.
    pub(super) fn resolve(
        &self,
        written: &TableName,
        kind: Option<ObjectKind>,
        need: impl FnOnce(ObjectKind) -> Rights,
    ) -> Result<Object> {
        let missing = || names::missing(self.catalog, written, kind.unwrap_or(ObjectKind::Table));
        let (found, name) = (self.lookup(written).ok_or_else(missing)?, &written.name);
        let Some(kind) = kind.filter(|&kind| kind != found.kind()) else {
            self.access.require_in_part(need(found.kind()), Target::Object(&found)).at(name.at)?;
            return Ok(found);
        };
        self.access.require_in_part(ANY, Target::Object(&found)).at(name.at)?;
        let code = match kind {
            ObjectKind::Table => Code::NotATable,
            ObjectKind::View => Code::NotAView,
            ObjectKind::Macro => Code::NotAMacro,
            ObjectKind::Procedure => Code::NotAProcedure,
        };
        Err(name.at.error(code, format!("{name} is not a {kind} but a {}", found.kind())))
    }

    pub(super) fn stored_table(&self, written: &TableName, need: Rights) -> Result<Arc<TableDef>> {
        match self.resolve(written, Some(ObjectKind::Table), |_| need)? {
            Object::Table(table) => Ok(table),
            _ => unreachable!("only a table is of that kind"),
        }
    }

    /// What a name in FROM stands for, also inside a view or macro. A dictionary view that is written with
    /// its database comes before a table that has its name.
    pub(super) fn object(&self, written: &TableName, need: Rights) -> Result<Object> {
        let found = self.dictionary_view(written).or_else(|| self.lookup(&self.qualified(written)));
        let Some(object) = found else { return Err(self.no_object(written)) };
        let (target, at) = (Target::Object(&object), written.name.at);
        self.access.require_in_part(need, target).at(at)?;
        if self.lock > LockMode::Read && !matches!(object, Object::Listing(_)) {
            self.access.require_in_part(to_lock(self.lock, to_drop(object.kind())), target).at(at)?;
        }
        if let Object::Table(table) = &object {
            table.notes.require_usable(&table.name).at(at)?;
            self.view_locks.borrow_mut().note_read(table);
        }
        if let Some(mut sources) = self.sources.map(RefCell::borrow_mut)
            && !sources.iter().any(|source| view::is_named(source, written))
        {
            sources.push(Source {
                database: object.database().into(),
                name: object.name().into(),
                is_qualified: written.database.is_some(),
                columns: object.column_names().into_iter().map(String::from).collect(),
            });
        }
        Ok(object)
    }

    #[cold]
    fn no_object(&self, written: &TableName) -> Error {
        let name = &written.name;
        match written.database.as_ref().and_then(|database| self.catalog.database(&database.text)) {
            Some(database) if is_missing_view(&database.name, &name.text) => {
                name.at.unsupported(&format!("{}.{}", database.name, name.text))
            }
            _ => names::missing(self.catalog, &self.qualified(written), ObjectKind::Table),
        }
    }

    pub(super) fn database(
        &self,
        name: &Name,
        need: impl FnOnce(&DatabaseDef) -> Rights,
    ) -> Result<Arc<DatabaseDef>> {
        let def = names::database(self.catalog, name)?;
        self.access.require_in_part(need(&def), Target::Database(&def.name)).at(name.at)?;
        Ok(def)
    }

    /// The database in which an object of this name would be created, if that is allowed.
    pub(super) fn new_home(&self, written: &TableName, kind: ObjectKind) -> Result<String> {
        let home = names::home(self.catalog, written)?;
        self.access.require(to_create(kind), Target::Database(&home)).at(written.name.at)?;
        Ok(home)
    }

    /// Requires `right` on the whole object, or else on each of these columns.
    pub(super) fn require_on_columns<'c>(
        access: &Access,
        right: Rights,
        object: &Object,
        columns: impl IntoIterator<Item = &'c str>,
    ) -> Result<()> {
        let target = Target::Object(object);
        if access.has(right, target) {
            return Ok(());
        }
        access.require_in_part(right, target)?;
        let lacking = columns.into_iter().find(|&column| !access.held(target, Some(column)).has_any(right));
        lacking.map_or(Ok(()), |column| Err(access.refusal(right, target, Some(column))))
    }

    /// Must be given the rows of each object that is put in sight. Only the table being changed keeps
    /// the values of the columns that may not be read, since its rows are found by them.
    pub(super) fn bar_columns(
        &mut self,
        object: &Object,
        (plan, mut columns): Table,
        is_changed: bool,
    ) -> Table {
        let target = Target::Object(object);
        if self.access.has(Rights::SELECT, target) {
            return (plan, columns);
        }
        let (reads_some, mut stand_ins) =
            (self.access.held_in_part(target).has_any(Rights::SELECT), Vec::new());
        for (name, id) in &mut columns {
            if self.access.held(target, Some(name)).has_any(Rights::SELECT) {
                continue;
            }
            // Two columns of a view may be one value, of which only one may be read.
            if !(is_changed && matches!(object, Object::Table(_))) {
                let null = Expr::literal(Value::Null, self.columns.data_type(*id));
                let value = if is_changed { self.columns.expr(*id) } else { null };
                *id = self.columns.add_like(*id);
                stand_ins.push((*id, value));
            }
            self.barred
                .insert(*id, Barred { object: object.clone(), column: reads_some.then(|| name.clone()) });
        }
        (plan.compute(stand_ins), columns)
    }

    /// Must be given each column of a relation that the statement names, or takes in with others.
    pub(super) fn require_readable(&self, id: ColumnId, at: Position) -> Result<()> {
        let Some(Barred { object, column }) = self.barred.get(&id) else { return Ok(()) };
        Err(self.access.refusal(Rights::SELECT, Target::Object(object), column.as_deref())).at(at)
    }
}
