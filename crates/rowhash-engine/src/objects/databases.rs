//! Creates, modifies and drops databases, users and roles.
//!
//! Invariant: PERM only moves between a database and its owner, under the locks on both their names. An owner
//! with no limit gives any amount.

use std::sync::Arc;

use rowhash_core::object::DatabaseDef;
use rowhash_core::rights::{Id, RoleDef, Secret};
use rowhash_core::{Code, Error, Result};
use rowhash_plan::{Access, Target};

use super::rights;
use crate::logon::with_password;
use crate::snapshot::{Entry, Snapshot, same};
use crate::transaction::Transaction;

pub fn create(transaction: &Transaction, def: &DatabaseDef, password: Option<&Secret>) -> Result<()> {
    let snapshot = transaction.snapshot();
    require_free(&snapshot, &def.name)?;
    let (owner, mut def) = (owner_of(&snapshot, def), with_password(def, password));
    def.notes.id = transaction.next_id()?;
    def.perm = def.perm.or(owner.perm.and(Some(0)));
    (def.spool, def.temporary) = (def.spool.or(owner.spool), def.temporary.or(owner.temporary));
    take_space(transaction, owner, &DatabaseDef::default(), &def)?;
    let id = def.notes.id;
    transaction.enter(Entry::Database(def.into()));
    rights::give_new_database(transaction, id, owner.notes.id);
    Ok(())
}

pub fn modify(transaction: &Transaction, def: &DatabaseDef, password: Option<&Secret>) -> Result<()> {
    let snapshot = transaction.snapshot();
    let old = snapshot.database(&def.name).expect("it was there when the statement was bound");
    if let Some(perm) = def.perm.filter(|&perm| old.perm.is_none_or(|old| perm < old)) {
        let used = transaction.perm_used(&def.name)?;
        if perm < used {
            let message = format!("the tables of \"{}\" already take {used} bytes", def.name);
            return Err(
                Error::new(Code::BadPermRequest, message).hint("Delete rows first, or give a larger PERM.")
            );
        }
    }
    if def.notes.id != Id::DBC {
        take_space(transaction, owner_of(&snapshot, def), old, def)?;
    }
    transaction.enter(Entry::Database(with_password(def, password).into()));
    Ok(())
}

pub fn drop(transaction: &Transaction, name: &str) -> Result<()> {
    let catalog = transaction.catalog();
    let (snapshot, access) = (&catalog.snapshot, Access::of_session(&catalog));
    let not_empty =
        |why: String| Error::new(Code::DatabaseNotEmpty, format!("database \"{name}\" still {why}"));
    if let Some(object) = snapshot.objects(name).next() {
        let why = match access.may_see(Target::Object(object)) {
            true => format!("holds the {} \"{}\"", object.kind(), object.name()),
            false => "holds objects".into(),
        };
        return Err(not_empty(why).hint("DELETE DATABASE drops all that is in it."));
    }
    if let Some(child) = snapshot.databases().find(|def| same(&def.owner, name)) {
        let why = match access.may_see_database(&child.name) {
            true => format!("owns the database \"{}\"", child.name),
            false => "owns another".into(),
        };
        return Err(not_empty(why).hint("Drop that first."));
    }
    let old = snapshot.database(name).expect("it was there when the statement was bound");
    take_space(transaction, owner_of(snapshot, old), old, &DatabaseDef::default())?;
    transaction.enter(Entry::NoDatabase(name.into()));
    Ok(())
}

pub fn create_role(transaction: &Transaction, def: &RoleDef) -> Result<()> {
    require_free(&transaction.snapshot(), &def.name)?;
    let (mut def, id) = (def.clone(), transaction.next_id()?);
    def.notes.id = id;
    transaction.enter(Entry::Role(def.into()));
    rights::add_member(transaction, id, transaction.session().actor().1, true);
    Ok(())
}

fn owner_of<'a>(snapshot: &'a Snapshot, def: &DatabaseDef) -> &'a Arc<DatabaseDef> {
    snapshot.database(&def.owner).expect("an owner cannot be dropped")
}

/// Databases, users and roles share their names.
fn require_free(snapshot: &Snapshot, name: &str) -> Result<()> {
    let database =
        snapshot.database(name).map(|def| (if def.is_user { "user" } else { "database" }, &def.name));
    match database.or(snapshot.role(name).map(|def| ("role", &def.name))) {
        Some((kind, name)) => {
            Err(Error::new(Code::DatabaseExists, format!("{kind} \"{name}\" already exists")))
        }
        None => Ok(()),
    }
}

/// Checks the limits that change from `old` to `new` against the owner's, and settles the difference in PERM.
fn take_space(
    transaction: &Transaction,
    owner: &DatabaseDef,
    old: &DatabaseDef,
    new: &DatabaseDef,
) -> Result<()> {
    let refuse = |kind: &str, most: u64| {
        let message = format!("\"{}\" can have at most {most} bytes of {kind} from its owner", new.name);
        Err(Error::new(Code::BadPermRequest, message)
            .hint(format!("Ask for less, or raise the owner's {kind}.")))
    };
    let others = [
        ("SPOOL", owner.spool, old.spool, new.spool),
        ("TEMPORARY", owner.temporary, old.temporary, new.temporary),
    ];
    for (kind, most, old, new) in others {
        if let Some(most) = most.filter(|&most| new != old && new > Some(most)) {
            return refuse(kind, most);
        }
    }
    let (before, after) = (old.perm.unwrap_or(0), new.perm.unwrap_or(0));
    let Some(perm) = owner.perm.filter(|_| before != after) else { return Ok(()) };
    let most = perm.saturating_sub(transaction.perm_used(&owner.name)?).saturating_add(before);
    if after > most {
        return refuse("PERM", most);
    }
    let perm = Some(perm.saturating_add(before) - after);
    transaction.enter(Entry::Database(DatabaseDef { perm, ..owner.clone() }.into()));
    Ok(())
}
