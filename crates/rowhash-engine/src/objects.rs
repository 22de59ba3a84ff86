//! Runs the statements that change the catalog, other than those that make or alter a table.
//!
//! Invariant: a statement takes all of its locks, and then finds the catalog as it was bound to, before
//! it changes anything.

mod databases;
pub mod maps;
pub mod rights;

use std::sync::Arc;

use rowhash_core::object::Notes;
use rowhash_core::rights::{Rights, RoleDef};
use rowhash_core::{Code, Error, LockMode, Result, TableDef};
use rowhash_plan::{Catalog, Definition, Object};

use crate::snapshot::{Entry, listed_in, name_key, same};
use crate::transaction::Transaction;
use crate::write::reference;
use crate::{Activity, ddl, join_index};

/// Lists that are locked as if they were databases: of all databases, users and roles, and of those that may be
/// getting a child. They are apart from the names in a database, and from each other, so that neither a reader's
/// LOCKING DATABASE nor a GRANT TO ALL holds up a REVOKE or a new password.
const ENTRIES: &str = "\0entries";
const OFFSPRING: &str = "\0offspring";

/// `version` is that of the catalog that the statement was bound to.
pub fn define(transaction: &Transaction, definition: &Definition, version: u64) -> Result<Activity> {
    if let Definition::AbortSession { number, is_any } = *definition {
        return transaction.abort_session(number, is_any).map(|()| Activity::NoEffect);
    }
    take_locks(transaction, definition)?;
    let snapshot = transaction.snapshot();
    if snapshot.version != version {
        return Err(
            Error::new(Code::TableChanged, "another transaction changed the catalog").hint("Try again.")
        );
    }
    match definition {
        Definition::CreateDatabase(def, password) => databases::create(transaction, def, password.as_ref())?,
        Definition::ModifyDatabase(def, password) => databases::modify(transaction, def, password.as_ref())?,
        Definition::DeleteDatabase(name) => {
            let mut objects = Vec::from_iter(snapshot.objects(name));
            objects.sort_by_key(|it| !matches!(it, Object::Table(table) if table.derivation.is_some()));
            objects.into_iter().try_for_each(|object| drop_object(transaction, object, false))?;
        }
        Definition::DropDatabase(name) => databases::drop(transaction, name)?,
        Definition::CreateRole(def) => databases::create_role(transaction, def)?,
        Definition::ModifyRole(def) => transaction.enter(Entry::Role(def.clone().into())),
        Definition::DropRole(name) => transaction.enter(Entry::NoRole(name.clone())),
        Definition::CreateMap(def) => maps::create(transaction, def)?,
        Definition::DropMap(def) => maps::drop(transaction, def)?,
        Definition::Rights(granting) => rights::grant(transaction, granting),
        Definition::MapRights(grantings) => grantings.iter().for_each(|it| rights::grant(transaction, it)),
        Definition::Roles { verb, roles, members } => {
            for role in roles {
                members.iter().try_for_each(|member| rights::grant_role(transaction, *verb, role, member))?;
            }
        }
        Definition::Logon(users) => {
            users.iter().for_each(|def| transaction.enter(Entry::Database(def.clone().into())))
        }
        Definition::Create { object, replace, rights } => {
            let old = snapshot.object(object.database(), object.name());
            create(
                transaction,
                object.clone(),
                old.filter(|old| *replace && old.kind() == object.kind()),
                *rights,
            )?;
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
        Definition::Drop { object, all } => drop_object(transaction, object, *all)?,
        Definition::DropTemporary(table) => ddl::clear(transaction, table)?,
        Definition::DropNothing { .. } | Definition::AbortSession { .. } => {}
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
        | Definition::DropRole(_)
        | Definition::DropMap(_)
        | Definition::DeleteDatabase(_) => Activity::Dropped,
        _ => Activity::Defined,
    })
}

fn take_locks(transaction: &Transaction, definition: &Definition) -> Result<()> {
    match definition {
        Definition::CreateDatabase(def, _) => {
            lock_entry(transaction, &def.owner)?;
            transaction.lock_name(OFFSPRING, &def.owner)?;
            lock_database(transaction, &def.name)
        }
        Definition::ModifyDatabase(def, _) => {
            if transaction.snapshot().database(&def.name).is_some_and(|old| old.perm != def.perm) {
                lock_entry(transaction, &def.owner)?;
            }
            lock_entry(transaction, &def.name)
        }
        Definition::DropDatabase(name) => {
            transaction
                .snapshot()
                .database(name)
                .map_or(Ok(()), |def| lock_entry(transaction, &def.owner))?;
            lock_database(transaction, name)
        }
        Definition::CreateRole(RoleDef { name, .. })
        | Definition::ModifyRole(RoleDef { name, .. })
        | Definition::DropRole(name) => lock_entry(transaction, name),
        Definition::CreateMap(def) => transaction.lock_name(maps::MAPS, &def.name),
        Definition::DropMap(def) => transaction.lock_name(maps::MAPS, &def.name),
        Definition::MapRights(grantings) => {
            lock_all(transaction, maps::MAPS, grantings.iter().map(|it| &*it.place.1))
        }
        Definition::Rights(granting) => {
            match &granting.place {
                (database, object) if object.is_empty() => lock_entry(transaction, database)?,
                (database, object) => transaction.lock_name(database, object)?,
            }
            // So none of them can be making another, which would be left out.
            let snapshot = transaction.snapshot();
            lock_all(
                transaction,
                OFFSPRING,
                rights::families(&snapshot, granting).iter().map(|def| &*def.name),
            )
        }
        Definition::Roles { roles, members, .. } => {
            let (snapshot, members) = (transaction.snapshot(), members.iter().map(|(_, name)| &**name));
            let nesting = members.filter(|name| snapshot.role(name).is_some());
            lock_all(transaction, ENTRIES, roles.iter().map(|role| &*role.name).chain(nesting))
        }
        Definition::Logon(users) => lock_all(transaction, ENTRIES, users.iter().map(|def| &*def.name)),
        Definition::AbortSession { .. } => Ok(()),
        Definition::DeleteDatabase(name) => {
            transaction.lock_names(name, LockMode::Exclusive)?;
            transaction.tables_in(name).iter().try_for_each(|table| {
                join_index::lock_bases(transaction, table)?;
                transaction.lock_in_service(table, LockMode::Exclusive)
            })
        }
        Definition::Create { object, .. } => transaction.lock_name(object.database(), object.name()),
        Definition::Rename { object, to } => {
            let mut names = [object.name(), to];
            names.sort_by_key(|name| name_key(name));
            names.into_iter().try_for_each(|name| transaction.lock_name(home(object), name))?;
            lock_object(transaction, object)
        }
        Definition::Drop { object: object @ Object::Table(table), .. } => {
            join_index::lock_bases(transaction, table).and_then(|()| lock_object(transaction, object))
        }
        Definition::Comment(object) | Definition::Drop { object, .. } => lock_object(transaction, object),
        Definition::DropNothing { database, name } => transaction.lock_name(database, name),
        Definition::DropTemporary(table) => transaction.lock_table(table, LockMode::Write),
    }
}

/// Keeps others from changing or dropping a database, user or role, and from changing the rights on it.
pub fn lock_entry(transaction: &Transaction, name: &str) -> Result<()> {
    transaction.lock_name(ENTRIES, name)
}

fn lock_database(transaction: &Transaction, name: &str) -> Result<()> {
    lock_entry(transaction, name)?;
    transaction.lock_names(name, LockMode::Exclusive)
}

fn lock_all<'a>(transaction: &Transaction, list: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| name_key(name));
    names.into_iter().try_for_each(|name| transaction.lock_name(list, name))
}

/// Locks what now has the object's name.
fn lock_object(transaction: &Transaction, object: &Object) -> Result<()> {
    let (before, database, name) = (transaction.snapshot(), home(object), object.name());
    if before.object(database, name).is_none() && transaction.catalog().built_in(database, name).is_some() {
        return Err(Error::new(Code::NoRight, format!("\"{name}\" is part of the system")));
    }
    transaction.lock_name(database, name)?;
    match transaction.snapshot().object(database, name) {
        Some(Object::Table(table)) => transaction.lock_in_service(table, LockMode::Exclusive),
        _ => Ok(()),
    }
}

fn home(object: &Object) -> &str {
    if let Object::Table(table) = object { listed_in(table) } else { object.database() }
}

fn put(transaction: &Transaction, object: Object) {
    match object {
        Object::Table(def) => ddl::redefine(transaction, Arc::unwrap_or_clone(def)),
        Object::View(def) => transaction.enter(Entry::View(def)),
        Object::Macro(def) => transaction.enter(Entry::Macro(def)),
        Object::Listing(_) => unreachable!("a listing cannot be locked"),
    }
}

fn drop_object(transaction: &Transaction, object: &Object, all: bool) -> Result<()> {
    object.notes().iter().for_each(|notes| rights::forget(transaction, notes.id));
    remove(transaction, object, all)
}

fn remove(transaction: &Transaction, object: &Object, all: bool) -> Result<()> {
    let Object::Table(table) = object else {
        let (database, name) = (object.database().into(), object.name().into());
        transaction.enter(Entry::NoObject { database, name });
        return Ok(());
    };
    if !all {
        ddl::require_unshared(transaction, table)?;
    }
    join_index::release(transaction, table)?;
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

/// A view or macro that replaces `old` keeps its rights, its comment, its creator and its time of creation.
fn create(
    transaction: &Transaction,
    mut object: Object,
    old: Option<&Object>,
    given: [Rights; 2],
) -> Result<()> {
    if old.is_none() {
        transaction.claim(object.database(), object.name())?;
    }
    let notes = match &mut object {
        Object::View(def) => &mut Arc::make_mut(def).notes,
        Object::Macro(def) => &mut Arc::make_mut(def).notes,
        _ => unreachable!("only a view or macro is made so"),
    };
    if let Some(old) = old.and_then(Object::notes) {
        *notes = Notes { altered: notes.altered, ..old.clone() };
        rights::follow_columns(
            transaction,
            old.id,
            object.column_names().into_iter().map(|name| (name, name)),
        );
        rights::limit_creator(transaction, old.id, given);
    } else {
        notes.id = transaction.next_id()?;
        rights::give_creator(transaction, notes.id, given);
    }
    put(transaction, object);
    Ok(())
}
