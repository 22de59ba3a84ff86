//! The catalog as it would be after some statements of DDL, which are bound and never run.
//!
//! The binder that would run a statement says what it leaves, so a design that can be costed can also be applied,
//! and by this user. Invariant: nothing stored is changed, and a table keeps its id and so its statistics.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_core::collected::Collected;
use rowhash_core::join_index::Dependent;
use rowhash_core::object::{DatabaseDef, MapDef, same};
use rowhash_core::rights::{Grant, Id, Membership, RoleDef};
use rowhash_core::{AmpMap, ColumnStats, Result, Rows, TableDef, TableId, TableStats, Value, Vector};
use rowhash_plan::bands::Level;
use rowhash_plan::join_index::Upkeep;
use rowhash_plan::{Action, Catalog, Object, SessionState, bind};

/// No database has made so many tables, and the ids above are those of subtables.
const INVENTED_IDS_START: u64 = 1 << 39;
const SAMPLE_ROWS: usize = 2048;

pub type Stored<'a> = &'a (dyn Catalog + Sync);
/// A table, and a position among its columns.
pub type Column = (TableId, usize);

/// How the tables would differ from those that are stored.
#[derive(Clone, Default)]
pub struct Design {
    tables: BTreeMap<TableId, Arc<TableDef>>,
    invented: BTreeMap<TableId, Arc<Invented>>,
    /// Teradata's skew factor of each table that has been measured, from 0 to 100.
    skews: BTreeMap<TableId, f64>,
}

/// A join index that has no rows to measure.
struct Invented {
    stats: Arc<TableStats>,
    /// What each column copies, unless it is a total.
    sources: Vec<Option<Column>>,
}

impl Design {
    pub fn table<'a>(&'a self, stored: &'a Arc<TableDef>) -> &'a Arc<TableDef> {
        self.tables.get(&stored.id).unwrap_or(stored)
    }

    pub fn put(&mut self, table: Arc<TableDef>) {
        self.tables.insert(table.id, table);
    }

    pub fn skew(&self, table: TableId) -> f64 {
        self.skews.get(&table).copied().unwrap_or(0.0)
    }

    pub fn set_skew(&mut self, table: TableId, skew: f64) {
        self.skews.insert(table, skew);
    }

    pub fn new_join_indexes(&self) -> impl Iterator<Item = &Arc<TableDef>> {
        self.invented.keys().map(|id| &self.tables[id])
    }
}

pub struct WhatIf<'a> {
    stored: Stored<'a>,
    design: &'a Design,
    session: &'a SessionState,
}

impl<'a> WhatIf<'a> {
    pub fn new(stored: Stored<'a>, design: &'a Design) -> Self {
        Self { stored, design, session: stored.session() }
    }

    /// For a session that differs from the real one only in its default database.
    pub fn in_session(self, session: &'a SessionState) -> Self {
        Self { session, ..self }
    }

    pub fn bind(&self, sql: &str) -> Result<Action> {
        Ok(bind(&rowhash_sql::parse(sql)?[0], self, &[])?.action)
    }

    /// The table that an ALTER TABLE or CREATE INDEX would leave.
    pub fn altered(&self, sql: &str) -> Result<Arc<TableDef>> {
        let Action::AlterTable { new, .. } = self.bind(sql)? else { unreachable!("it alters a table") };
        Ok(new.into())
    }

    /// The design after a CREATE JOIN INDEX of so many `rows`, and that index. `source` gives what a column copies.
    pub fn with_join_index(
        &self,
        sql: &str,
        rows: u64,
        source: impl Fn(&str) -> Option<Column>,
    ) -> Result<(Design, Arc<TableDef>)> {
        let Action::CreateTable { table, .. } = self.bind(sql)? else { unreachable!("it makes an index") };
        let mut design = self.design.clone();
        let index = Arc::new(table.with_id(TableId(INVENTED_IDS_START + design.invented.len() as u64)));
        let upkeep = Upkeep::new(&index, self)?;
        for base in upkeep.tables() {
            let positions = upkeep.positions_in(base.id);
            let mut base = Arc::unwrap_or_clone(base);
            base.join_indexes.push(Dependent {
                database: index.database.clone(),
                name: index.name.clone(),
                is_hash_index: false,
                columns: positions.into_iter().map(|at| base.columns[at].name.clone()).collect(),
                uses_row_ids: false,
            });
            design.put(base.into());
        }
        let sources = Vec::from_iter(index.columns.iter().map(|column| source(&column.name)));
        let measure = |source: &Option<Column>| {
            let copied = source.and_then(|(table, at)| self.stats(table).columns.get(at).cloned());
            let copied = copied.unwrap_or(ColumnStats { distinct: rows, ..ColumnStats::default() });
            ColumnStats { distinct: copied.distinct.min(rows), nulls: copied.nulls.min(rows), ..copied }
        };
        let stats = TableStats { rows, columns: sources.iter().map(measure).collect() }.into();
        design.invented.insert(index.id, Invented { stats, sources }.into());
        design.put(index.clone());
        Ok((design, index))
    }

    fn redesigned(&self, object: Object) -> Object {
        match &object {
            Object::Table(table) => Object::Table(self.design.table(table).clone()),
            _ => object,
        }
    }
}

impl Catalog for WhatIf<'_> {
    fn object(&self, database: Option<&str>, name: &str) -> Option<Object> {
        let default = &*self.session.database;
        let database = database.or((default != self.stored.session().database).then_some(default));
        let invented = || {
            let is_it =
                |it: &&Arc<TableDef>| same(&it.name, name) && same(&it.database, database.unwrap_or(default));
            self.design.new_join_indexes().find(is_it).cloned().map(Object::Table)
        };
        self.stored.object(database, name).map(|object| self.redesigned(object)).or_else(invented)
    }

    fn objects(&self, database: Option<&str>) -> Vec<Object> {
        self.stored.objects(database).into_iter().map(|object| self.redesigned(object)).collect()
    }

    fn session(&self) -> &SessionState {
        self.session
    }

    fn stats(&self, table: TableId) -> Arc<TableStats> {
        self.design.invented.get(&table).map_or_else(|| self.stored.stats(table), |it| it.stats.clone())
    }

    /// No design changes the partitioning, and the stored catalog keeps it bound for its own definition.
    fn levels(&self, table: &Arc<TableDef>) -> Result<Arc<[Level]>> {
        match self.stored.object(Some(&table.database), &table.name) {
            Some(Object::Table(own)) if own.id == table.id => self.stored.levels(&own),
            _ => self.stored.levels(table),
        }
    }

    /// A join index has its tables' samples, stretched to one length as if the tables were independent.
    fn sample(&self, table: TableId, column: usize) -> Result<Arc<Vector>> {
        let Some(invented) = self.design.invented.get(&table) else {
            return self.stored.sample(table, column);
        };
        let own = invented.sources[column].map(|(table, at)| self.stored.sample(table, at)).transpose()?;
        Ok(Arc::new(match own.filter(|own| !own.is_empty()) {
            Some(own) => own.take(&Rows::List(
                (0..SAMPLE_ROWS).map(|at| (at * own.len() / SAMPLE_ROWS) as u32).collect(),
            )),
            None => {
                let layout = self.design.tables[&table].columns[column].data_type.layout();
                Vector::repeat(&Value::Null, layout, SAMPLE_ROWS)
            }
        }))
    }

    fn collected(&self, table: TableId) -> Option<Arc<Collected>> {
        self.stored.collected(table)
    }

    fn database(&self, name: &str) -> Option<Arc<DatabaseDef>> {
        self.stored.database(name)
    }

    fn database_names(&self) -> Vec<String> {
        self.stored.database_names()
    }

    fn built_in(&self, database: &str, name: &str) -> Option<Object> {
        self.stored.built_in(database, name)
    }

    fn role(&self, name: &str) -> Option<Arc<RoleDef>> {
        self.stored.role(name)
    }

    fn map(&self, name: &str) -> Option<Arc<MapDef>> {
        self.stored.map(name)
    }

    fn is_cluster(&self) -> bool {
        self.stored.is_cluster()
    }

    fn role_name(&self, role: Id) -> Option<&str> {
        self.stored.role_name(role)
    }

    fn memberships(&self, member: Id) -> Vec<Membership> {
        self.stored.memberships(member)
    }

    fn grants(&self, target: Id, grantee: Id) -> &[Grant] {
        self.stored.grants(target, grantee)
    }

    fn now(&self) -> i64 {
        self.stored.now()
    }

    fn amp_map(&self) -> &Arc<AmpMap> {
        self.stored.amp_map()
    }
}
