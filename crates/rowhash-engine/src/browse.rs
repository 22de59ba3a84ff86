//! Lists what a session may see.
//!
//! Invariant: an inventory rests only on the catalog's version, the user and the enabled roles.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use rowhash_core::browse::{Inventory, SeenDatabase, SeenDef, SeenGrantee, SeenObject, Visible};
use rowhash_core::object::DatabaseDef;
use rowhash_core::rights::{Id, Roles};
use rowhash_core::{ColumnDef, Lifetime, Result, TableDef};
use rowhash_plan::{Access, Object, Target, view_columns};

use crate::snapshot::VOLATILE;
use crate::transaction::StatementCatalog;
use crate::{Database, Session, lock};

/// Versions are unique in the process, so one list serves every database.
static RECENT: Mutex<VecDeque<(Viewpoint, Arc<Inventory>)>> = Mutex::new(VecDeque::new());
const RECENT_MAX: usize = 8;

type Viewpoint = (u64, Id, Roles);

impl Session {
    /// As part of the open request, so it shows the transaction's own definitions.
    pub fn browse(&mut self) -> Result<Arc<Visible>> {
        self.attempt(|session| {
            let (database, interrupt) = (session.database.clone(), session.interrupt().clone());
            let transaction = session.transaction()?;
            let spellings = transaction.spellings.get_or_insert_default().clone();
            let (catalog, state) = (transaction.catalog(), transaction.session());
            Access::of_session(&catalog).require_user()?;
            Ok(Arc::new(Visible {
                inventory: recall((catalog.snapshot.version, state.user_id, state.enabled_roles()), &catalog),
                session: state.number,
                user: state.user.clone(),
                default_database: state.database.clone(),
                measure: Box::new(move |table| committed_bytes(&database, table)),
                interrupt,
                spellings,
            }))
        })
    }
}

fn recall(viewpoint: Viewpoint, catalog: &StatementCatalog) -> Arc<Inventory> {
    if let Some((_, inventory)) = lock(&RECENT).iter().find(|(its, _)| *its == viewpoint) {
        return inventory.clone();
    }
    let inventory = Arc::new(take_stock(catalog));
    let mut recent = lock(&RECENT);
    recent.truncate(RECENT_MAX - 1);
    recent.push_front((viewpoint, inventory.clone()));
    inventory
}

fn take_stock(catalog: &StatementCatalog) -> Inventory {
    let (access, for_views) = (Access::of_session(catalog), catalog.without_dictionary_rows());
    let seen = |object: &Object| {
        let def = match object {
            Object::Table(table) if table.derivation.is_some() => return None,
            Object::Table(table) => SeenDef::Table(table.clone()),
            // Whoever may see a view may SHOW it, so its text goes with it.
            Object::View(view) => {
                let typed = view_columns(&for_views, view).into_iter().flatten().zip(&view.columns);
                let columns = typed.map(|(typed, column)| ColumnDef {
                    comment: column.comment.clone(),
                    ..ColumnDef::new(&column.name, typed.data_type)
                });
                SeenDef::View(view.clone(), columns.collect())
            }
            Object::Macro(_) | Object::Listing(_) => return None,
        };
        let target = Target::Object(object);
        Some(SeenObject {
            def,
            rights: access.held(target, None),
            rights_in_part: access.held_in_part(target),
        })
    };
    let objects = |database: &str| catalog.visible_objects(database).filter_map(seen).collect();
    let databases = Vec::from_iter(catalog.databases().map(|def| SeenDatabase {
        name: def.name.clone(),
        is_user: def.is_user,
        notes: def.notes.clone(),
        rights: access.held(Target::Database(&def.name), None),
        objects: objects(&def.name),
    }));
    let grantees = grantees(catalog, &databases);
    Inventory { databases, volatile_tables: objects(VOLATILE), grantees, ..Inventory::default() }
}

/// The users that show as databases or as creators, and the roles that the session's user has. DBC sees all.
fn grantees(catalog: &StatementCatalog, databases: &[SeenDatabase]) -> Vec<SeenGrantee> {
    let (snapshot, own) = (&catalog.snapshot, catalog.transaction().session().user_id);
    let roles_of = |member| Vec::from_iter(snapshot.ledger.memberships_of(member).map(|it| it.role));
    let own_roles = Vec::from_iter(rowhash_plan::roles_of(catalog, own));
    let shows = |id| own == Id::DBC || id == own || own_roles.contains(&id);
    let grantee = |id, name: &String, is_user| {
        (
            id,
            SeenGrantee {
                id,
                name: name.clone(),
                is_user,
                roles: if shows(id) { roles_of(id) } else { vec![] },
            },
        )
    };
    let names = databases.iter().flat_map(|database| {
        let creators = database.objects.iter().map(|object| match &object.def {
            SeenDef::Table(table) => &table.notes.creator,
            SeenDef::View(view, _) => &view.notes.creator,
        });
        creators.chain([&database.name, &database.notes.creator])
    });
    let users = names.filter_map(|name| snapshot.database(name)).filter(|def| def.is_user);
    let users = users.map(|def: &Arc<DatabaseDef>| grantee(def.notes.id, &def.name, true));
    let roles = snapshot.roles().filter(|role| shows(role.notes.id));
    let roles = roles.map(|role| grantee(role.notes.id, &role.name, false));
    BTreeMap::from_iter(users.chain(roles)).into_values().collect()
}

fn committed_bytes(database: &Database, table: &TableDef) -> Option<u64> {
    let table = Some(table).filter(|table| table.lifetime == Lifetime::Permanent)?;
    let sizes = database.sizes(&database.store().epoch(), None, &[table]).ok()?;
    Some(sizes[0].iter().map(|size| size.bytes).sum())
}
