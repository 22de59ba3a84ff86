//! Defines databases, views and macros, and renames, drops and comments on any object, in a transaction.
//!
//! Invariant: a statement takes all of its locks, and then finds the catalog as it was bound to, before
//! it changes anything.

use std::sync::Arc;

use rowhash_core::object::DatabaseDef;
use rowhash_core::{Code, Error, LockMode, Result, TableDef};
use rowhash_plan::{Catalog, Definition, Object};

use crate::snapshot::{CatalogChange, Entry, listed_in, name_key, same};
use crate::transaction::Transaction;
use crate::write::reference;
use crate::{Activity, ddl, logon};

/// `version` is that of the catalog that the statement was bound to.
pub fn define(transaction: &Transaction, definition: &Definition, version: u64) -> Result<Activity> {
    take_locks(transaction, definition)?;
    let snapshot = transaction.snapshot();
    if snapshot.version != version {
        return Err(
            Error::new(Code::TableChanged, "another transaction changed the catalog").hint("Try again.")
        );
    }
    let enter = |entry| transaction.define(CatalogChange::Entry(entry));
    match definition {
        Definition::CreateDatabase(def, password) => {
            if let Some(existing) = snapshot.database(&def.name) {
                return Err(Error::new(
                    Code::DatabaseExists,
                    format!("database \"{}\" already exists", existing.name),
                ));
            }
            let mut def = logon::with_password(def, password.as_ref());
            def.notes.id = transaction.next_id();
            enter(Entry::Database(def.into()));
        }
        Definition::ModifyDatabase(def, password) => {
            enter(Entry::Database(logon::with_password(def, password.as_ref()).into()))
        }
        Definition::DeleteDatabase(name) => {
            snapshot.objects(name).try_for_each(|object| remove(transaction, object, false))?;
        }
        Definition::DropDatabase(name) => {
            let not_empty =
                |why| Error::new(Code::DatabaseNotEmpty, format!("database \"{name}\" still {why}"));
            if let Some(object) = snapshot.objects(name).next() {
                let error = not_empty(format!("holds the {} \"{}\"", object.kind(), object.name()));
                return Err(error.hint("DELETE DATABASE drops all that is in it."));
            }
            if let Some(DatabaseDef { name, .. }) =
                snapshot.databases().map(Arc::as_ref).find(|def| same(&def.owner, name))
            {
                return Err(not_empty(format!("owns the database \"{name}\"")).hint("Drop that first."));
            }
            enter(Entry::NoDatabase(name.clone()));
        }
        Definition::Create { object, replace } => {
            let old = snapshot.object(object.database(), object.name());
            match old.filter(|old| *replace && old.kind() == object.kind()) {
                Some(old) => put(transaction, replacing(object.clone(), old)),
                None => transaction
                    .claim(object.database(), object.name())
                    .map(|()| put(transaction, object.clone()))?,
            }
        }
        Definition::Rename { object, to } => {
            // An object may take another spelling of its own name.
            if !same(to, object.name()) {
                transaction.claim(home(object), to)?;
            }
            if !matches!(object, Object::Table(_)) {
                remove(transaction, object, false)?;
            }
            put(transaction, renamed(object.clone(), to.clone()));
        }
        Definition::Comment(object) => put(transaction, object.clone()),
        Definition::Drop { object, all } => remove(transaction, object, *all)?,
        Definition::DropTemporary(table) => ddl::clear(transaction, table)?,
        Definition::DropNothing { .. } => {}
    }
    if let Definition::Rename { object: Object::Table(_), .. }
    | Definition::Drop { object: Object::Table(_), .. }
    | Definition::DeleteDatabase(_) = definition
    {
        reference::require_parent_keys(transaction)?;
    }
    Ok(match definition {
        Definition::Rename { .. } => Activity::Renamed,
        Definition::Drop { .. }
        | Definition::DropNothing { .. }
        | Definition::DropTemporary(_)
        | Definition::DropDatabase(_)
        | Definition::DeleteDatabase(_) => Activity::Dropped,
        _ => Activity::Defined,
    })
}

fn take_locks(transaction: &Transaction, definition: &Definition) -> Result<()> {
    match definition {
        Definition::CreateDatabase(def, _) => {
            // No object has the empty name. Locking it keeps the owner from being dropped.
            transaction.lock_name(&def.owner, "")?;
            transaction.lock_names(&def.name, LockMode::Exclusive)
        }
        Definition::ModifyDatabase(def, _) => transaction.lock_name(&def.name, ""),
        Definition::DropDatabase(name) => transaction.lock_names(name, LockMode::Exclusive),
        Definition::DeleteDatabase(name) => {
            transaction.lock_names(name, LockMode::Exclusive)?;
            transaction
                .tables_in(name)
                .iter()
                .try_for_each(|table| transaction.lock_table(table, LockMode::Exclusive))
        }
        Definition::Create { object, .. } => transaction.lock_name(object.database(), object.name()),
        Definition::Rename { object, to } => {
            let mut names = [object.name(), to];
            names.sort_by_key(|name| name_key(name));
            names.into_iter().try_for_each(|name| transaction.lock_name(home(object), name))?;
            lock_object(transaction, object)
        }
        Definition::Comment(object) | Definition::Drop { object, .. } => lock_object(transaction, object),
        Definition::DropNothing { database, name } => transaction.lock_name(database, name),
        Definition::DropTemporary(table) => transaction.lock_table(table, LockMode::Write),
    }
}

/// Locks what now has the object's name.
fn lock_object(transaction: &Transaction, object: &Object) -> Result<()> {
    let (before, database, name) = (transaction.snapshot(), home(object), object.name());
    if before.object(database, name).is_none() && transaction.catalog().built_in(database, name).is_some() {
        return Err(Error::new(Code::NoRight, format!("\"{name}\" is part of the system")));
    }
    transaction.lock_name(database, name)?;
    match transaction.snapshot().object(database, name) {
        Some(Object::Table(table)) => transaction.lock_table(table, LockMode::Exclusive),
        _ => Ok(()),
    }
}

fn home(object: &Object) -> &str {
    if let Object::Table(table) = object { listed_in(table) } else { object.database() }
}

fn put(transaction: &Transaction, object: Object) {
    match object {
        Object::Table(def) => ddl::redefine(transaction, Arc::unwrap_or_clone(def)),
        Object::View(def) => transaction.define(CatalogChange::Entry(Entry::View(def))),
        Object::Macro(def) => transaction.define(CatalogChange::Entry(Entry::Macro(def))),
        Object::Listing(_) => unreachable!("a listing cannot be locked"),
    }
}

fn remove(transaction: &Transaction, object: &Object, all: bool) -> Result<()> {
    let Object::Table(table) = object else {
        let (database, name) = (object.database().into(), object.name().into());
        transaction.define(CatalogChange::Entry(Entry::NoObject { database, name }));
        return Ok(());
    };
    if !all {
        ddl::require_unshared(transaction, table)?;
    }
    ddl::remove(transaction, table)
}

fn renamed(mut object: Object, to: String) -> Object {
    match &mut object {
        Object::Table(def) => {
            let TableDef { database, name, references, .. } = Arc::make_mut(def);
            let own = references
                .iter_mut()
                .filter(|it| same(&it.parent, name) && same(&it.parent_database, database));
            own.for_each(|reference| reference.parent.clone_from(&to));
            *name = to;
        }
        Object::View(def) => Arc::make_mut(def).name = to,
        Object::Macro(def) => Arc::make_mut(def).name = to,
        Object::Listing(_) => unreachable!("a listing cannot be locked"),
    }
    object
}

/// REPLACE keeps the comment, the creator and the time of creation.
fn replacing(mut object: Object, old: &Object) -> Object {
    let (notes, old) = match (&mut object, old) {
        (Object::View(def), Object::View(old)) => (&mut Arc::make_mut(def).notes, &old.notes),
        (Object::Macro(def), Object::Macro(old)) => (&mut Arc::make_mut(def).notes, &old.notes),
        _ => return object,
    };
    (notes.comment, notes.creator, notes.created) = (old.comment.clone(), old.creator.clone(), old.created);
    object
}
