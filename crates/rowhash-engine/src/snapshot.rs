//! The catalog at one moment: which databases, tables, views and macros there are. Rows are with the AMPs.
//!
//! Invariant: a snapshot that has been shared never changes, and no two differ but not in version.

mod ledger;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rowhash_core::collected::Collected;
use rowhash_core::object::{DBC, DatabaseDef, MacroDef, MapDef, SYS_CALENDAR, ViewDef};
pub use rowhash_core::object::{name_key, same};
use rowhash_core::rights::{Grant, Id, Membership, RoleDef};
use rowhash_core::{Lifetime, TableDef, TableId};
use rowhash_plan::Object;
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};
use serde::{Deserialize, Serialize};

use self::ledger::Ledger;
use crate::estimates::Estimates;
use crate::statistics::Statistics;

/// In place of a database's name, for the volatile tables. No database can have it.
pub const VOLATILE: &str = "";

/// A copy shares its maps with the original, so DDL takes no longer in a large catalog.
#[derive(Clone)]
pub struct Snapshot {
    pub version: u64,
    pub tables: Map<TableId, Table>,
    databases: Map<Key, Arc<DatabaseDef>>,
    /// By database, and then by name.
    objects: Map<(Key, Key), Object>,
    /// The tables that have an enforced foreign key.
    children: Set<TableId>,
    roles: Map<Key, Arc<RoleDef>>,
    maps: Map<Key, Arc<MapDef>>,
    /// By table, and by whether they are one session's own. Those hide the others, even once they are dropped.
    collected: Map<(TableId, bool), Option<Arc<Collected>>>,
    pub ledger: Ledger,
}

type Key = Arc<[u8]>;

#[derive(Clone)]
pub struct Table {
    pub def: Arc<TableDef>,
    /// Shared by every version of the table.
    pub estimates: Arc<Estimates>,
}

pub enum CatalogChange {
    /// Adds a table, or replaces the one with its id.
    Put(Table),
    Drop(TableId),
    Entry(Entry),
}

/// A change to something that has no rows. It adds that, or replaces what has its name.
#[derive(Clone, Serialize, Deserialize)]
pub enum Entry {
    Database(Arc<DatabaseDef>),
    View(Arc<ViewDef>),
    Macro(Arc<MacroDef>),
    NoDatabase(String),
    /// Drops a view or macro.
    NoObject {
        database: String,
        name: String,
    },
    Role(Arc<RoleDef>),
    NoRole(String),
    /// All that the grantee now holds on the target.
    Grants {
        target: Id,
        grantee: Id,
        grants: Arc<[Grant]>,
    },
    /// Goes with the dropping of a table, view or macro.
    NoGrants(Id),
    Member(Membership),
    NoMember {
        role: Id,
        member: Id,
    },
    Map(Arc<MapDef>),
    NoMap(String),
    /// All of a table's. If they are private, they are of one session's rows, and are kept only as long as those.
    Statistics {
        table: TableId,
        collected: Option<Arc<Collected>>,
        is_private: bool,
    },
}

impl Table {
    pub fn new(def: Arc<TableDef>, statistics: Statistics) -> Self {
        Self { def, estimates: Estimates::new(statistics).into() }
    }
}

/// That of a new database.
impl Default for Snapshot {
    fn default() -> Self {
        let mut snapshot = Self {
            version: 0,
            tables: Map::new_sync(),
            databases: Map::new_sync(),
            objects: Map::new_sync(),
            children: Set::new_sync(),
            roles: Map::new_sync(),
            maps: Map::new_sync(),
            collected: Map::new_sync(),
            ledger: Ledger::default(),
        };
        for (name, id) in [(DBC, Id::DBC), (SYS_CALENDAR, Id::SYS_CALENDAR)] {
            let mut def = DatabaseDef { name: name.into(), owner: DBC.into(), ..DatabaseDef::default() };
            (def.is_user, def.notes.id, def.notes.creator) = (true, id, DBC.into());
            snapshot.enter(Entry::Database(def.into()));
        }
        snapshot.ledger.add_grantee(Id::PUBLIC, "PUBLIC");
        snapshot
    }
}

impl Snapshot {
    pub fn apply(&mut self, change: &CatalogChange) {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        let id = match change {
            CatalogChange::Put(table) => table.def.id,
            CatalogChange::Drop(id) => {
                [false, true]
                    .into_iter()
                    .for_each(|is_private| _ = self.collected.remove_mut(&(*id, is_private)));
                *id
            }
            CatalogChange::Entry(entry) => return self.enter(entry.clone()),
        };
        let old = self.tables.get(&id).cloned();
        self.tables.remove_mut(&id);
        self.children.remove_mut(&id);
        // The name may already have passed to the table that replaces this one.
        if let Some(Table { def, .. }) = old
            && matches!(self.objects.get(&place(&def)), Some(Object::Table(named)) if named.id == def.id)
        {
            self.objects.remove_mut(&place(&def));
        }
        if let CatalogChange::Put(table) = change {
            self.tables.insert_mut(id, table.clone());
            self.objects.insert_mut(place(&table.def), Object::Table(table.def.clone()));
            if table.def.enforced_references().next().is_some() {
                self.children.insert_mut(id);
            }
        }
    }

    fn enter(&mut self, entry: Entry) {
        match entry {
            Entry::Database(def) => {
                self.ledger.add_grantee(def.notes.id, &def.name);
                self.databases.insert_mut(key(&def.name), def);
            }
            Entry::NoDatabase(name) => {
                self.databases.get(&key(&name)).iter().for_each(|def| self.ledger.forget(def.notes.id));
                self.databases.remove_mut(&key(&name));
            }
            Entry::Role(def) => {
                self.ledger.add_grantee(def.notes.id, &def.name);
                self.roles.insert_mut(key(&def.name), def);
            }
            Entry::NoRole(name) => {
                self.roles.get(&key(&name)).iter().for_each(|def| self.ledger.forget(def.notes.id));
                self.roles.remove_mut(&key(&name));
            }
            Entry::Map(def) => self.maps.insert_mut(key(&def.name), def),
            Entry::NoMap(name) => _ = self.maps.remove_mut(&key(&name)),
            Entry::Statistics { table, collected, is_private } => {
                self.collected.insert_mut((table, is_private), collected)
            }
            Entry::Grants { target, grantee, grants } => self.ledger.set_grants(target, grantee, grants),
            Entry::NoGrants(target) => self.ledger.forget(target),
            Entry::Member(membership) => self.ledger.add_member(membership),
            Entry::NoMember { role, member } => self.ledger.remove_member(role, member),
            Entry::View(def) => {
                self.objects.insert_mut((key(&def.database), key(&def.name)), Object::View(def))
            }
            Entry::Macro(def) => {
                self.objects.insert_mut((key(&def.database), key(&def.name)), Object::Macro(def))
            }
            Entry::NoObject { database, name } => _ = self.objects.remove_mut(&(key(&database), key(&name))),
        }
    }

    /// With the tables, they make this snapshot again.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let objects = self.objects.values().filter_map(|object| match object {
            Object::View(def) => Some(Entry::View(def.clone())),
            Object::Macro(def) => Some(Entry::Macro(def.clone())),
            Object::Table(_) | Object::Listing(_) => None,
        });
        let grantees =
            self.databases().cloned().map(Entry::Database).chain(self.roles().cloned().map(Entry::Role));
        let statistics = self.collected.iter().map(|(&(table, is_private), collected)| Entry::Statistics {
            table,
            collected: collected.clone(),
            is_private,
        });
        let objects = objects.chain(statistics);
        grantees.chain(self.maps().cloned().map(Entry::Map)).chain(objects).chain(self.ledger.entries())
    }

    /// The database, its owner, that one's owner, and so on up to DBC.
    pub fn with_owners<'a>(&'a self, def: &'a DatabaseDef) -> impl Iterator<Item = &'a DatabaseDef> {
        std::iter::successors(Some(def), |def| {
            Some(&**self.database(&def.owner).filter(|_| def.notes.id != Id::DBC)?)
        })
    }

    pub fn collected(&self, table: TableId) -> Option<Arc<Collected>> {
        self.collected.get(&(table, true)).cloned().unwrap_or_else(|| self.shared_collected(table))
    }

    /// Those that all sessions see.
    pub fn shared_collected(&self, table: TableId) -> Option<Arc<Collected>> {
        self.collected.get(&(table, false))?.clone()
    }

    pub fn role(&self, name: &str) -> Option<&Arc<RoleDef>> {
        self.roles.get(&key(name))
    }

    /// In the order of their names.
    pub fn roles(&self) -> impl Iterator<Item = &Arc<RoleDef>> {
        self.roles.values()
    }

    pub fn map(&self, name: &str) -> Option<&Arc<MapDef>> {
        self.maps.get(&key(name))
    }

    /// Those that CREATE MAP made, in the order of their names.
    pub fn maps(&self) -> impl Iterator<Item = &Arc<MapDef>> {
        self.maps.values()
    }

    /// The tables that have an enforced foreign key.
    pub fn children(&self) -> impl Iterator<Item = &Arc<TableDef>> {
        self.children.iter().map(|id| &self.tables[id].def)
    }

    /// Names match in any case.
    pub fn database(&self, name: &str) -> Option<&Arc<DatabaseDef>> {
        self.databases.get(&key(name))
    }

    /// In the order of their names.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<DatabaseDef>> {
        self.databases.values()
    }

    pub fn object(&self, database: &str, name: &str) -> Option<&Object> {
        self.objects.get(&(key(database), key(name)))
    }

    /// In the order of their names.
    pub fn objects(&self, database: &str) -> impl Iterator<Item = &Object> + use<'_> {
        let database = key(database);
        let from_first = self.objects.range((database.clone(), Key::default())..);
        from_first.take_while(move |((its, _), _)| *its == database).map(|(_, object)| object)
    }

    /// Reads a name that a program gives: `database.table` if there is such a database, and otherwise
    /// that of a table in `default`.
    pub fn split<'a>(&'a self, name: &'a str, default: &'a str) -> (&'a str, &'a str) {
        let parts = name.split_once('.').filter(|_| self.object(default, name).is_none());
        parts.and_then(|(first, rest)| Some((&*self.database(first)?.name, rest))).unwrap_or((default, name))
    }

    /// The table that [`Self::split`] finds, unless a volatile one has the name.
    pub fn object_from(&self, name: &str, default: &str) -> Option<&Object> {
        let (database, local) = self.split(name, default);
        self.object(VOLATILE, name).or_else(|| self.object(database, local))
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        match self.object_from(name, DBC)? {
            Object::Table(def) => self.tables.get(&def.id),
            _ => None,
        }
    }

    /// Whether this is still its table's definition.
    pub fn holds(&self, def: &Arc<TableDef>) -> bool {
        self.tables.get(&def.id).is_some_and(|table| Arc::ptr_eq(&table.def, def))
    }
}

/// The database among whose objects the table is listed.
pub fn listed_in(table: &TableDef) -> &str {
    if matches!(table.lifetime, Lifetime::Volatile { .. }) { VOLATILE } else { &table.database }
}

fn place(table: &TableDef) -> (Key, Key) {
    (key(listed_in(table)), key(&table.name))
}

fn key(name: &str) -> Key {
    name_key(name).into()
}
