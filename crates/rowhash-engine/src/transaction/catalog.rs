//! The catalog as one transaction sees it: the committed tables, with its own definitions on top.
//!
//! Invariant: a transaction holds EXCLUSIVE locks on the tables and names that it defines, so its
//! changes fit whatever others commit meanwhile.

mod discreet;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rowhash_core::collected::Collected;
use rowhash_core::object::{DBC, DatabaseDef, MapDef, SYS_CALENDAR};
use rowhash_core::rights::{Grant, Id, Membership, Rights, RoleDef};
use rowhash_core::{AmpMap, Code, Error, Lifetime, Result, TableDef, TableId, TableStats, Vector};
use rowhash_plan::bands::Level;
use rowhash_plan::{Access, Catalog, Object, SessionState, Target, partition};
use rowhash_sql::ast::ObjectKind;

use super::Transaction;
use crate::estimates::Survey;
use crate::snapshot::{CatalogChange, Entry, Snapshot, VOLATILE, listed_in, same};
use crate::{dictionary, lock};

/// Twice Teradata's. Each commit of temporary rows looks at all of a session's tables.
const VOLATILE_TABLES_MAX: usize = 2000;

impl Transaction {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.with_snapshot(Arc::clone)
    }

    /// Equal versions mean equal definitions, across transactions too. It takes nanoseconds.
    pub fn catalog_version(&self) -> u64 {
        self.with_snapshot(|snapshot| snapshot.version)
    }

    pub fn with_snapshot<T>(&self, look: impl FnOnce(&Arc<Snapshot>) -> T) -> T {
        let state = &mut *lock(&self.state);
        self.context.workspace.with_snapshot(self.store(), |committed| match &mut state.draft {
            None => look(committed),
            Some((base, draft)) => {
                if *base != committed.version {
                    (*base, *draft) = (committed.version, committed.clone());
                    state
                        .definitions
                        .iter()
                        .chain(&state.volatile_definitions)
                        .for_each(|change| Arc::make_mut(draft).apply(change));
                }
                look(draft)
            }
        })
    }

    pub fn define(&self, change: CatalogChange) {
        let state = &mut *lock(&self.state);
        let (_, draft) = state.draft.get_or_insert_with(|| {
            let committed = self.context.workspace.with_snapshot(self.store(), Arc::clone);
            (committed.version, committed)
        });
        let table = match &change {
            CatalogChange::Put(table) => Some(table),
            CatalogChange::Drop(id) => draft.tables.get(id),
            CatalogChange::Entry(_) => None,
        };
        let is_volatile = table.is_some_and(|table| listed_in(&table.def) == VOLATILE)
            || matches!(change, CatalogChange::Entry(Entry::Statistics { is_private: true, .. }));
        Arc::make_mut(draft).apply(&change);
        if is_volatile { &mut state.volatile_definitions } else { &mut state.definitions }.push(change);
    }

    pub fn enter(&self, entry: Entry) {
        self.define(CatalogChange::Entry(entry));
    }

    /// For what enters the catalog. They are drawn with the tables' ids, whose count is kept on disk.
    pub fn next_id(&self) -> Result<Id> {
        Ok(Id(self.store().next_table()?.0))
    }

    /// For planning one statement. It takes no lock.
    pub fn catalog(&self) -> StatementCatalog<'_> {
        StatementCatalog {
            transaction: self,
            snapshot: self.snapshot(),
            surveys: Mutex::default(),
            is_fleeting: false.into(),
            failure: OnceLock::new(),
            has_dictionary_rows: true,
        }
    }

    /// Locks the name of a table that is to be made, which must be free.
    pub fn claim_name(&self, table: &TableDef) -> Result<()> {
        if listed_in(table) == VOLATILE && self.snapshot().objects(VOLATILE).count() >= VOLATILE_TABLES_MAX {
            let message = format!("a session has at most {VOLATILE_TABLES_MAX} volatile tables");
            return Err(Error::new(Code::Limit, message).hint("Drop those that are no longer needed."));
        }
        self.claim(listed_in(table), &table.name)?;
        self.require_perm(table)
    }

    /// Locks a name that must be free, in a database that must exist or among the volatile tables.
    pub fn claim(&self, database: &str, name: &str) -> Result<()> {
        self.lock_name(database, name)?;
        let (snapshot, user) = (self.snapshot(), &*self.session().user);
        if database != VOLATILE && snapshot.database(database).is_none() {
            return Err(Error::new(Code::NoSuchDatabase, format!("database \"{database}\" does not exist")));
        }
        if same(database, SYS_CALENDAR) {
            return Err(Error::new(Code::NoRight, format!("nothing can be created in {SYS_CALENDAR}")));
        }
        // Volatile tables share their names with the objects of the user's own database.
        let places =
            if database == VOLATILE || same(database, user) { [VOLATILE, user] } else { [database; 2] };
        let Some(existing) = places.iter().find_map(|place| snapshot.object(place, name)) else {
            return Ok(());
        };
        let code = match existing.kind() {
            ObjectKind::Table => Code::TableExists,
            ObjectKind::View => Code::ViewExists,
            ObjectKind::Macro => Code::MacroExists,
            ObjectKind::Procedure => Code::ProcedureExists,
        };
        Err(Error::new(code, format!("{} \"{}\" already exists", existing.kind(), existing.name())))
    }

    /// The table to load, by a name that a program gives, which may be `database.table`.
    pub fn table_to_load(&self, name: &str) -> Result<Arc<TableDef>> {
        let catalog = self.catalog();
        let Some(object) = catalog.snapshot.object_from(name, &self.session().database) else {
            return Err(Error::new(Code::NoSuchObject, format!("table \"{name}\" does not exist")));
        };
        let access = Access::of_session(&catalog);
        access.require_user()?;
        access.require(Rights::INSERT, Target::Object(object))?;
        match object {
            Object::Table(table) if table.lifetime != Lifetime::Permanent && self.session().number == 0 => {
                let message = format!("table \"{name}\" is temporary, so only a session has rows in it");
                Err(Error::new(Code::BadInput, message).hint("Load it through that session."))
            }
            Object::Table(table) => {
                rowhash_plan::join_index::require_table(table)?;
                table.notes.require_usable(name).map(|()| table.clone())
            }
            _ => {
                Err(Error::new(Code::NotATable, format!("\"{name}\" is not a table but a {}", object.kind()))
                    .hint("Rows are loaded only into a table."))
            }
        }
    }
}

pub struct StatementCatalog<'a> {
    transaction: &'a Transaction,
    pub snapshot: Arc<Snapshot>,
    /// Kept, so that all of a table's sampled columns are of the same rows.
    surveys: Mutex<Vec<(TableId, Survey)>>,
    is_fleeting: AtomicBool,
    /// Why the rows of a dictionary view could not be had.
    failure: OnceLock<Error>,
    has_dictionary_rows: bool,
}

impl StatementCatalog<'_> {
    pub fn transaction(&self) -> &Transaction {
        self.transaction
    }

    /// Whether it has told something that can change while the catalog's version stays the same.
    pub fn is_fleeting(&self) -> bool {
        self.is_fleeting.load(Ordering::Relaxed)
    }

    /// Whether the session's user owns it or has some right on it.
    pub fn may_see(&self, object: &Object) -> bool {
        Access::of_session(self).may_see(Target::Object(object))
    }

    /// Whether the session's user has one of these rights that have no ON, such as MONSESSION.
    pub fn has_right(&self, any_of: Rights) -> bool {
        Access::of_session(self).has(any_of, Target::System)
    }

    /// Those that the user may see, or see something in, in the order of their names.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<DatabaseDef>> {
        let access = Access::of_session(self);
        self.snapshot
            .databases()
            .filter(move |def| self.has_dictionary_rows && access.may_see_database(&def.name))
    }

    /// The objects of a database that the user may see, in the order of their names.
    pub fn visible_objects(&self, database: &str) -> impl Iterator<Item = &Object> + use<'_> {
        let access = Access::of_session(self);
        self.snapshot.objects(database).filter(move |object| access.may_see(Target::Object(object)))
    }

    /// For a dictionary view's rows that may have to come from other nodes. There are none if the view is only
    /// being bound, or if `gather` fails, which [`Self::require_whole`] then tells.
    pub fn gathered<T>(&self, gather: impl FnOnce(&Transaction) -> Result<Vec<T>>) -> Vec<T> {
        let rows =
            (self.has_dictionary_rows && self.failure.get().is_none()).then(|| gather(self.transaction));
        rows.and_then(|rows| rows.map_err(|error| self.failure.set(error)).ok()).unwrap_or_default()
    }

    /// Must be called between binding a statement and running it.
    pub fn require_whole(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The same catalog, but its dictionary views are empty. That is enough to bind a view that reads them.
    pub fn without_dictionary_rows(&self) -> Self {
        Self { snapshot: self.snapshot.clone(), has_dictionary_rows: false, ..self.transaction.catalog() }
    }

    fn with_survey<T>(&self, table: TableId, look: impl FnOnce(&Survey) -> T) -> T {
        let mut surveys = lock(&self.surveys);
        let at = surveys.iter().position(|(id, _)| *id == table).unwrap_or_else(|| {
            let entry = &self.snapshot.tables[&table];
            surveys.push((table, self.transaction.survey(entry)));
            surveys.len() - 1
        });
        look(&surveys[at].1)
    }
}

impl Catalog for StatementCatalog<'_> {
    fn database(&self, name: &str) -> Option<Arc<DatabaseDef>> {
        self.snapshot.database(name).cloned()
    }

    fn database_names(&self) -> Vec<String> {
        self.databases().map(|def| def.name.clone()).collect()
    }

    fn object(&self, database: Option<&str>, name: &str) -> Option<Object> {
        let SessionState { user, database: default, .. } = self.session();
        let sees_volatile = database.is_none_or(|database| same(database, user));
        let volatile = self.snapshot.object(VOLATILE, name).filter(|_| sees_volatile);
        let database = database.unwrap_or(default);
        let stored = volatile.or_else(|| self.snapshot.object(database, name));
        stored.cloned().or_else(|| self.built_in(database, name))
    }

    fn built_in(&self, database: &str, name: &str) -> Option<Object> {
        if same(database, SYS_CALENDAR) {
            return dictionary::calendar(name);
        }
        let listing = same(database, DBC).then(|| dictionary::view(self, name))??;
        self.is_fleeting.store(true, Ordering::Relaxed);
        Some(Object::Listing(listing.into()))
    }

    fn objects(&self, database: Option<&str>) -> Vec<Object> {
        self.snapshot.objects(database.unwrap_or(VOLATILE)).cloned().collect()
    }

    fn role(&self, name: &str) -> Option<Arc<RoleDef>> {
        self.snapshot.role(name).cloned()
    }

    fn map(&self, name: &str) -> Option<Arc<MapDef>> {
        self.snapshot.map(name).cloned()
    }

    fn is_cluster(&self) -> bool {
        self.transaction.database().is_cluster()
    }

    fn role_name(&self, role: Id) -> Option<&str> {
        self.snapshot.ledger.name(role)
    }

    fn memberships(&self, member: Id) -> Vec<Membership> {
        self.snapshot.ledger.memberships_of(member).cloned().collect()
    }

    fn grants(&self, target: Id, grantee: Id) -> &[Grant] {
        self.snapshot.ledger.grants(target, grantee)
    }

    fn session(&self) -> &SessionState {
        self.transaction.session()
    }

    fn now(&self) -> i64 {
        self.is_fleeting.store(true, Ordering::Relaxed);
        self.transaction.context.now
    }

    fn amp_map(&self) -> &Arc<AmpMap> {
        self.transaction.amp_map()
    }

    fn stats(&self, table: TableId) -> Arc<TableStats> {
        self.with_survey(table, Survey::stats)
    }

    fn levels(&self, table: &Arc<TableDef>) -> Result<Arc<[Level]>> {
        let bind = || Ok(partition::levels(table, Some(self))?.into());
        match self.snapshot.tables.get(&table.id).filter(|_| !table.partitioning.is_empty()) {
            Some(entry) => entry.estimates.levels(table, self.amp_map(), bind),
            None => bind(),
        }
    }

    fn collected(&self, table: TableId) -> Option<Arc<Collected>> {
        self.snapshot.collected(table)
    }

    fn sample(&self, table: TableId, column: usize) -> Result<Arc<Vector>> {
        let draw_far = |wanted| self.transaction.draw_far(&self.snapshot.tables[&table].def, wanted);
        self.with_survey(table, |survey| survey.sample_with(column, &draw_far))
    }
}
