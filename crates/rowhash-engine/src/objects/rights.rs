//! Records GRANT and REVOKE, and the rights that come and go with an object.
//!
//! Invariant: the grants on a target change only under the lock on its name, and the members of a role only
//! under the lock on the role's.

use std::collections::BTreeMap;

use rowhash_core::object::{DatabaseDef, name_key};
use rowhash_core::rights::{Grant, Id, Membership, Rights, RoleDef};
use rowhash_core::{Code, Error, Result};
use rowhash_plan::{GrantVerb, Granting};

use crate::snapshot::{Entry, Snapshot, same};
use crate::transaction::Transaction;

/// A grant by the session's user, now.
fn new_grant(transaction: &Transaction, rights: Rights, is_grantable: bool) -> Grant {
    let (grantor, granted) = (transaction.session().actor().0.to_owned(), transaction.context.now);
    Grant { rights, is_grantable, grantor, granted, ..Grant::default() }
}

fn edit(transaction: &Transaction, target: Id, grantee: Id, change: impl FnOnce(&mut Vec<Grant>)) {
    let old = transaction.with_snapshot(|snapshot| snapshot.ledger.grants(target, grantee).to_vec());
    let mut grants = old.clone();
    change(&mut grants);
    grants.retain(|grant| !grant.rights.is_empty());
    // DBC needs none.
    if grants != old && grantee != Id::DBC {
        transaction.enter(Entry::Grants { target, grantee, grants: grants.into() });
    }
}

/// A right that is held already keeps its GRANT OPTION.
fn add(grants: &mut Vec<Grant>, mut new: Grant) {
    for old in
        grants.iter_mut().filter(|old| old.column == new.column && old.is_inherited == new.is_inherited)
    {
        if new.is_grantable && !old.is_grantable {
            old.rights = old.rights - new.rights;
        } else {
            new.rights = new.rights - old.rights;
        }
    }
    grants.push(new);
}

/// With no column, it is taken from each column too.
fn take(grants: &mut Vec<Grant>, rights: Rights, column: &Option<String>, only_option: bool) {
    let mut kept = Vec::new();
    for old in grants.iter_mut().filter(|old| column.is_none() || old.column == *column) {
        if only_option && !old.is_grantable || !old.rights.has_any(rights) {
            continue;
        } else if only_option {
            kept.push(Grant { rights: old.rights & rights, is_grantable: false, ..old.clone() });
        }
        old.rights = old.rights - rights;
    }
    grants.extend(kept);
}

/// The users and databases that ALL stands for among the grantees.
pub fn families<'a>(snapshot: &'a Snapshot, granting: &Granting) -> Vec<&'a DatabaseDef> {
    let is_head = |def: &DatabaseDef| granting.grantees.contains(&(def.notes.id, true));
    if granting.grantees.iter().all(|&(_, is_family)| !is_family) {
        return Vec::new();
    }
    snapshot.databases().map(|def| &**def).filter(|def| snapshot.with_owners(def).any(is_head)).collect()
}

pub fn grant(transaction: &Transaction, granting: &Granting) {
    let (Granting { verb, target, rights, .. }, snapshot) = (granting, transaction.snapshot());
    let named = granting.grantees.iter().copied().filter(|&(_, is_family)| !is_family);
    for (grantee, is_inherited) in
        named.chain(families(&snapshot, granting).iter().map(|def| (def.notes.id, true)))
    {
        edit(transaction, *target, grantee, |grants| {
            for (rights, column) in rights {
                let new = || new_grant(transaction, *rights, *verb == GrantVerb::GrantWithOption);
                match verb {
                    GrantVerb::Grant | GrantVerb::GrantWithOption => {
                        add(grants, Grant { column: column.clone(), is_inherited, ..new() });
                    }
                    _ => take(grants, *rights, column, *verb == GrantVerb::RevokeOption),
                }
            }
        });
    }
}

/// The session's user gets `rights` on what they have made, `grantable` of them WITH GRANT OPTION.
pub fn give_creator(transaction: &Transaction, target: Id, [rights, grantable]: [Rights; 2]) {
    edit(transaction, target, transaction.session().actor().1, |grants| {
        add(grants, new_grant(transaction, grantable, true));
        add(grants, new_grant(transaction, rights, false));
    });
}

/// A view that is replaced may read other tables, so the user keeps no more of their own grants than it gives now.
pub fn limit_creator(transaction: &Transaction, target: Id, [rights, grantable]: [Rights; 2]) {
    let (user, id) = transaction.session().actor();
    edit(transaction, target, id, |grants| {
        let mut own = Vec::from_iter(grants.extract_if(.., |grant| same(&grant.grantor, user)));
        take(&mut own, Rights::ROWS - rights, &None, false);
        take(&mut own, Rights::ROWS - grantable, &None, true);
        grants.extend(own);
    });
}

/// A new user or database gets rights on itself, and those that were granted to ALL of its owner.
pub fn give_new_database(transaction: &Transaction, id: Id, owner: Id) {
    edit(transaction, id, id, |grants| grants.push(new_grant(transaction, Rights::ON_ITSELF, false)));
    give_creator(transaction, id, [Rights::ON_CREATED_DATABASE; 2]);
    for (target, held) in transaction.snapshot().ledger.grants_to(owner) {
        edit(transaction, target, id, |grants| {
            grants.extend(held.iter().filter(|it| it.is_inherited).cloned())
        });
    }
}

/// Moves the grants on each column that `renamed` gives a name for, and drops those on the others.
pub fn follow_columns<'a>(
    transaction: &Transaction,
    target: Id,
    renamed: impl IntoIterator<Item = (&'a str, &'a str)>,
) {
    let renamed: BTreeMap<_, _> = renamed.into_iter().map(|(old, new)| (name_key(old), new)).collect();
    for (grantee, _) in transaction.snapshot().ledger.grants_on(target) {
        edit(transaction, target, grantee, |grants| {
            grants.retain_mut(|grant| {
                let Some(column) = &mut grant.column else { return true };
                renamed.get(&name_key(column)).map(|&new| *column = new.into()).is_some()
            });
        });
    }
}

pub fn forget(transaction: &Transaction, target: Id) {
    if transaction.with_snapshot(|snapshot| snapshot.ledger.grants_on(target).next().is_some()) {
        transaction.enter(Entry::NoGrants(target));
    }
}

pub fn add_member(transaction: &Transaction, role: Id, member: Id, is_admin: bool) {
    let (grantor, granted) = (transaction.session().actor().0.to_owned(), transaction.context.now);
    transaction.enter(Entry::Member(Membership { role, member, is_admin, grantor, granted }));
}

pub fn grant_role(
    transaction: &Transaction,
    verb: GrantVerb,
    role: &RoleDef,
    (member, name): &(Id, String),
) -> Result<()> {
    let (snapshot, member, id) = (transaction.snapshot(), *member, role.notes.id);
    let ledger = &snapshot.ledger;
    match (verb, ledger.memberships_of(member).find(|old| old.role == id)) {
        (GrantVerb::Revoke, Some(_)) => transaction.enter(Entry::NoMember { role: id, member }),
        (GrantVerb::GrantWithOption | GrantVerb::RevokeOption, Some(old)) => {
            let is_admin = verb == GrantVerb::GrantWithOption;
            transaction.enter(Entry::Member(Membership { is_admin, ..old.clone() }));
        }
        (GrantVerb::Grant | GrantVerb::GrantWithOption, None) => {
            let is_role = |id| ledger.name(id).is_some_and(|name| snapshot.role(name).is_some());
            let is_nested =
                || ledger.memberships().any(|other| other.role == member && is_role(other.member));
            if is_role(member) && (member == id || ledger.memberships_of(id).next().is_some() || is_nested())
            {
                let message = format!("role \"{}\" cannot be granted to role \"{name}\"", role.name);
                return Err(Error::new(Code::Syntax, message).hint("Roles nest only one level deep."));
            }
            add_member(transaction, id, member, verb == GrantVerb::GrantWithOption);
        }
        _ => {}
    }
    Ok(())
}
