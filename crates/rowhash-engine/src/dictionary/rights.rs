//! The views of rights and roles.
//!
//! Invariant: a user sees the rights that they or their roles hold, and those that they could revoke.

use rowhash_core::DataType;
use rowhash_core::object::Notes;
use rowhash_core::rights::{Grant, Id, Privilege, Rights, Roles};
use rowhash_plan::describe::{CODE, COMMENT, Lister, MOMENT, yes_no};
use rowhash_plan::{Access, Catalog, Listing, Target, roles_of};

use super::{Dictionary, created};
use crate::snapshot::same;

/// In place of the name of a table or column.
const WHOLE: &str = "All";

/// One privilege of one grant.
struct Right<'a> {
    grantee: Id,
    name: &'a str,
    is_of_role: bool,
    database: &'a str,
    object: &'a str,
    notes: Option<&'a Notes>,
    privilege: Privilege,
    grant: &'a Grant,
}

fn rights<'a>(dictionary: &'a Dictionary, keep: impl Fn(&Right) -> bool) -> Vec<Right<'a>> {
    let (catalog, mut rows) = (dictionary.catalog, Vec::new());
    let (snapshot, session, access) = (&catalog.snapshot, catalog.session(), Access::of_session(catalog));
    let own = Vec::from_iter(roles_of(catalog, session.actor().1).chain([session.actor().1, Id::PUBLIC]));
    let mut add = |target: Target, database: &'a str, object: &'a str, notes: Option<&'a Notes>| {
        for (grantee, grants) in snapshot.ledger.grants_on(notes.map_or(Id::SYSTEM, |notes| notes.id)) {
            let Some(name) = snapshot.ledger.name(grantee) else { continue };
            let is_of_role = snapshot.role(name).is_some();
            for grant in grants {
                let visible = match own.contains(&grantee) {
                    true => Rights::ALL,
                    false => access.grantable(target, grant.column.as_deref()),
                };
                let row = |privilege| Right {
                    grantee,
                    name,
                    is_of_role,
                    database,
                    object,
                    notes,
                    privilege,
                    grant,
                };
                rows.extend((grant.rights & visible).privileges().map(row).filter(&keep));
            }
        }
    };
    add(Target::System, "PUBLIC", WHOLE, None);
    for def in snapshot.databases() {
        add(Target::Database(&def.name), &def.name, WHOLE, Some(&def.notes));
        for object in snapshot.objects(&def.name) {
            add(Target::Object(object), &def.name, object.name(), object.notes());
        }
    }
    rows
}

fn subject<'a, 'r>(dictionary: &Dictionary, lister: Lister<'a, Right<'r>>) -> Lister<'a, Right<'r>> {
    lister
        .column("DatabaseName", dictionary.names, |right| right.database)
        .column("TableName", dictionary.names, |right| right.object)
        .column("ColumnName", dictionary.names, |right| right.grant.column.as_deref().unwrap_or(WHOLE))
}

fn code<'a, 'r>(lister: Lister<'a, Right<'r>>) -> Lister<'a, Right<'r>> {
    lister.column("AccessRight", DataType::fixed_char(2), |right| right.privilege.code)
}

fn authority<'a, 'r>(lister: Lister<'a, Right<'r>>) -> Lister<'a, Right<'r>> {
    code(lister).column("GrantAuthority", CODE, |right| yes_no(right.grant.is_grantable))
}

fn grantor<'a, 'r>(dictionary: &Dictionary, lister: Lister<'a, Right<'r>>) -> Lister<'a, Right<'r>> {
    lister.column("GrantorName", dictionary.names, |right| &right.grant.grantor)
}

fn allness<'a, 'r>(lister: Lister<'a, Right<'r>>) -> Lister<'a, Right<'r>> {
    lister.column("AllnessFlag", CODE, |right| yes_no(right.grant.is_inherited))
}

fn finish(dictionary: &Dictionary, lister: Lister<Right>) -> Listing {
    let lister = dictionary.creator(lister, |right| right.notes);
    dictionary.finish(lister.column("CreateTimeStamp", MOMENT, |right| right.grant.granted))
}

pub fn all(dictionary: &Dictionary) -> Listing {
    let rows = rights(dictionary, |right| !right.is_of_role);
    let lister = Lister::new(&rows).column("UserName", dictionary.names, |right| right.name);
    finish(dictionary, allness(grantor(dictionary, authority(subject(dictionary, lister)))))
}

pub fn own(dictionary: &Dictionary) -> Listing {
    let rows = rights(dictionary, |right| right.grantee == dictionary.catalog.session().actor().1);
    finish(dictionary, grantor(dictionary, authority(subject(dictionary, Lister::new(&rows)))))
}

pub fn granted(dictionary: &Dictionary) -> Listing {
    let rows = rights(dictionary, |right| same(&right.grant.grantor, dictionary.catalog.session().actor().0));
    let lister =
        subject(dictionary, Lister::new(&rows)).column("Grantee", dictionary.names, |right| right.name);
    finish(dictionary, allness(authority(lister)))
}

fn role_rights(dictionary: &Dictionary, rows: &[Right]) -> Listing {
    let lister = Lister::new(rows).column("RoleName", dictionary.names, |right| right.name);
    let lister = grantor(dictionary, code(subject(dictionary, lister)));
    dictionary.finish(lister.column("CreateTimeStamp", MOMENT, |right| right.grant.granted))
}

pub fn of_roles(dictionary: &Dictionary) -> Listing {
    role_rights(dictionary, &rights(dictionary, |right| right.is_of_role))
}

/// Of the roles that count in this session.
pub fn of_own_roles(dictionary: &Dictionary) -> Listing {
    let access = Access::of_session(dictionary.catalog);
    role_rights(dictionary, &rights(dictionary, |right| right.is_of_role && access.has_role(right.grantee)))
}

/// Those granted to the user. Whoever may drop any role sees all.
pub fn roles(dictionary: &Dictionary) -> Listing {
    let (catalog, names) = (dictionary.catalog, dictionary.names);
    let own = Vec::from_iter(roles_of(catalog, catalog.session().actor().1));
    let sees_all = catalog.has_right(Rights::DROP_ROLE);
    let rows =
        Vec::from_iter(catalog.snapshot.roles().filter(|role| sees_all || own.contains(&role.notes.id)));
    let lister = dictionary
        .creator(Lister::new(&rows).column("RoleName", names, |role| &role.name), |role| Some(&role.notes))
        .column("CommentString", COMMENT, |role| role.notes.comment.as_ref());
    dictionary.finish(created(lister, |role| Some(&role.notes)).constant("ExtRole", CODE, "N"))
}

/// The user's own memberships and those of their roles, and all those of the roles that they administer.
pub fn members(dictionary: &Dictionary) -> Listing {
    let (catalog, names) = (dictionary.catalog, dictionary.names);
    let (snapshot, user, access) =
        (&catalog.snapshot, catalog.session().actor().1, Access::of_session(catalog));
    let own = Vec::from_iter(roles_of(catalog, user).chain([user]));
    let visible =
        snapshot.ledger.memberships().filter(|it| own.contains(&it.member) || access.administers(it.role));
    let rows = Vec::from_iter(visible.filter_map(|it| Some((it, snapshot.ledger.name(it.member)?))));
    dictionary.finish(
        Lister::new(&rows)
            .column("RoleName", names, |(it, _)| snapshot.ledger.name(it.role))
            .column("Grantee", names, |&(_, name)| name)
            .column("GranteeKind", DataType::var_char(4), |(_, name)| {
                snapshot.role(name).map_or("User", |_| "Role")
            })
            .column("Grantor", names, |(it, _)| &it.grantor)
            .column("WhenGranted", MOMENT, |(it, _)| it.granted)
            .column("DefaultRole", CODE, |(it, name)| {
                let roles = snapshot.database(name).map(|user| user.logon.roles);
                yes_no(roles == Some(Roles::All) || roles == Some(Roles::One(it.role)))
            })
            .column("WithAdmin", CODE, |(it, _)| yes_no(it.is_admin)),
    )
}
