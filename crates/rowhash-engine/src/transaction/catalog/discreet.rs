//! Keeps the errors of a change from telling what its user may not read.
//!
//! Invariant: an error keeps its number, and its whole text if the user may read the tables that it is about.

use rowhash_core::object::same;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, TableDef};
use rowhash_plan::{Access, Action, Definition, Object, Target};

use crate::transaction::Transaction;

impl Transaction {
    /// Must be given each error from running `action`. Those of constraints quote keys and name tables.
    #[cold]
    pub fn discreet(&self, error: Error, action: &Action) -> Error {
        let catalog = self.catalog();
        let access = Access::of_all_present(&catalog);
        let (table, database) = match action {
            _ if access.is_exempt() => return error,
            Action::Modify(modify) => (Some(&modify.table), &*modify.table.database),
            Action::AlterTable { old, .. } => (Some(&old.table), &*old.table.database),
            Action::Define(
                Definition::Drop { object: Object::Table(table), .. }
                | Definition::Rename { object: Object::Table(table), .. },
            ) => (Some(table), &*table.database),
            Action::Define(Definition::DeleteDatabase(name)) => (None, &**name),
            _ => return error,
        };
        let object = table.cloned().map(Object::Table);
        let may_read = |object: &Object| access.has(Rights::SELECT, Target::Object(object));
        let is_child = |child: &TableDef| {
            child.references.iter().any(|key| {
                same(&key.parent_database, database)
                    && table.is_none_or(|table| same(&key.parent, &table.name))
            })
        };
        let may_read_children = || {
            let children = catalog.snapshot.children().filter(|child| is_child(child));
            children.cloned().map(Object::Table).all(|child| may_read(&child))
        };
        let is_readable = object.as_ref().is_none_or(may_read);
        let is_visible = object.as_ref().is_some_and(|object| access.may_see(Target::Object(object)));
        let fault = match error.code() {
            Code::ParentKeyInUse | Code::TableReferenced | Code::BadParentKey | Code::ConditionalAbort
                if !(is_readable && may_read_children()) =>
            {
                "the change would break a foreign key"
            }
            _ if is_readable => return error,
            Code::DuplicateUniquePrimaryKey => "duplicate unique primary key",
            Code::DuplicateUniqueSecondaryKey => "duplicate value of a unique secondary index",
            Code::DuplicateRow => "duplicate row",
            Code::NoParentRow => "a row would have no parent",
            Code::NullInNotNull if !is_visible => "a NOT NULL column cannot take a NULL",
            Code::CheckViolated if !is_visible => "a row would break a CHECK",
            Code::NoPartition if !is_visible => "a row has no partition",
            // A new CHECK is any expression, and is tried on every row.
            _ if matches!(action, Action::AlterTable { .. }) && is_about_value(&error) => {
                "a row does not fit the change"
            }
            _ => return error,
        };
        let place = table.filter(|_| is_visible).map(|table| format!(" in table \"{}\"", table.name));
        Error::new(error.code(), format!("{fault}{}", place.unwrap_or_default()))
            .detail("More is told only to a user who may read the tables involved.")
    }
}

/// Whether it is among the errors of arithmetic, conversions and functions.
fn is_about_value(error: &Error) -> bool {
    !matches!(error.code(), Code::Deadlock | Code::OutOfPerm | Code::OutOfSpool)
        && matches!(error.number(), 2600..2700 | 3996 | 5407 | 6700..6800 | 7452..=7455 | 9134 | 9906)
}
