//! An inventory in PostgreSQL's terms: schemas, relations, constraints and roles, each with an oid.
//!
//! Invariant: an object keeps its oid for as long as it lives, whoever looks and whatever it is renamed to.

mod keys;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use datafusion::datasource::MemTable;
use rowhash_core::browse::{Inventory, SeenDef, SeenObject};
use rowhash_core::object::{DBC, ViewDef, name_key, same};
use rowhash_core::pg_type::PgType;
use rowhash_core::rights::{Id, Rights};
use rowhash_core::table::{ColumnDef, ColumnDefault, Identity, TableDef};

pub use self::keys::{Constraint, Index, Rule};
pub use self::text::query_of;
use crate::system::{INFORMATION_SCHEMA, PG_CATALOG};
use crate::tables;
use crate::types::quote;

/// DBC as a role. PostgreSQL's own rows name this owner.
pub const SUPERUSER: u32 = 10;
/// The schema of the volatile tables.
pub const TEMPORARY: u32 = 16001;
pub const DATABASE: u32 = 16002;
/// Objects with an id have oids from here.
const FIRST_OID: u32 = 16384;
/// Parts of tables have oids from here.
const FIRST_PART_OID: u32 = 1 << 30;

#[derive(Default)]
pub struct Model {
    pub schemas: BTreeMap<u32, Schema>,
    pub relations: BTreeMap<u32, Relation>,
    pub constraints: BTreeMap<u32, Constraint>,
    pub roles: BTreeMap<u32, Role>,
    /// Those that have been read, with the database name that their rows hold.
    pub tables: Mutex<HashMap<u32, (String, Arc<MemTable>)>>,
    /// In bytes, of the views, comments, defaults and checks.
    pub longest_text: usize,
    relation_oids: HashMap<(u32, Vec<u8>), u32>,
    schema_oids: HashMap<Vec<u8>, u32>,
    role_oids: HashMap<Vec<u8>, u32>,
}

pub struct Schema {
    pub oid: u32,
    pub name: Arc<str>,
    pub owner: u32,
    pub comment: Option<String>,
    pub rights: Rights,
}

pub struct Role {
    pub oid: u32,
    pub name: Arc<str>,
    pub is_user: bool,
    pub roles: Vec<u32>,
}

#[derive(Clone)]
pub struct Relation {
    pub oid: u32,
    pub schema: u32,
    pub name: Arc<str>,
    pub owner: u32,
    pub comment: Option<String>,
    pub columns: Arc<[Column]>,
    pub rights: Rights,
    pub rights_in_part: Rights,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Table(Arc<TableDef>),
    View(Arc<ViewDef>),
    Index(Index),
    /// What numbers an identity column. It can be named, but is not listed.
    Sequence(Identity),
    Catalog {
        is_view: bool,
    },
}

#[derive(Clone)]
pub struct Column {
    pub name: Arc<str>,
    pub pg_type: PgType,
    pub is_nullable: bool,
    pub default: Option<String>,
    pub identity: Option<Identity>,
    pub comment: Option<String>,
}

impl Column {
    pub fn new(name: &str, pg_type: PgType) -> Self {
        Self { name: name.into(), pg_type, is_nullable: true, default: None, identity: None, comment: None }
    }

    fn of(def: &ColumnDef) -> Self {
        let default = def.default.as_ref().map(|default| match default {
            ColumnDefault::Value(value) => value.literal(def.data_type),
            ColumnDefault::Function(sql) => sql.clone(),
        });
        Self {
            is_nullable: def.nullable,
            default,
            identity: def.identity,
            comment: def.comment.clone(),
            ..Self::new(&def.name, PgType::of(def.data_type))
        }
    }
}

impl Relation {
    /// PostgreSQL's `relkind`.
    pub fn code(&self) -> &'static str {
        match self.kind {
            Kind::Table(_) | Kind::Catalog { is_view: false } => "r",
            Kind::View(_) | Kind::Catalog { is_view: true } => "v",
            Kind::Index(_) => "i",
            Kind::Sequence(_) => "S",
        }
    }

    pub fn numbered_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        (1..).zip(&*self.columns)
    }

    pub fn column(&self, number: i64) -> Option<&Column> {
        self.columns.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    fn longest_text(&self) -> usize {
        let of_columns = self.columns.iter().flat_map(|it| it.default.iter().chain(&it.comment));
        let own = match &self.kind {
            Kind::View(view) => view.text.len(),
            Kind::Table(table) => table.checks.iter().map(|check| check.sql.len()).max().unwrap_or(0),
            _ => 0,
        };
        of_columns.chain(&self.comment).map(String::len).fold(own, usize::max)
    }

    pub fn sequence_name(&self, column: &Column) -> String {
        format!("{}_{}_seq", self.name, column.name)
    }
}

/// DBC is the one name that no user chose, and clients know it in lower case.
pub fn shown(name: &str) -> Arc<str> {
    if same(name, DBC) { "dbc" } else { name }.into()
}

fn oid_of(id: Id) -> u32 {
    match id {
        // That of PostgreSQL's schema `public`.
        Id::DBC => 2200,
        Id::SYS_CALENDAR => 16000,
        Id(number) => FIRST_OID + (number % u64::from(FIRST_PART_OID - FIRST_OID)) as u32,
    }
}

impl Model {
    pub fn of(inventory: &Inventory) -> Self {
        let mut model = Self::default();
        let role_oid = |id| if id == Id::DBC { SUPERUSER } else { oid_of(id) };
        for grantee in &inventory.grantees {
            let (oid, roles) = (role_oid(grantee.id), grantee.roles.iter().copied().map(role_oid).collect());
            model.role_oids.insert(name_key(&grantee.name), oid);
            model
                .roles
                .insert(oid, Role { oid, name: shown(&grantee.name), is_user: grantee.is_user, roles });
        }
        let temporary = (!inventory.volatile_tables.is_empty()).then_some((TEMPORARY, "pg_temp_1"));
        let system = [(PG_CATALOG, "pg_catalog"), (INFORMATION_SCHEMA, "information_schema")];
        for (oid, name) in system.into_iter().chain(temporary) {
            model.add_schema(Schema {
                oid,
                name: name.into(),
                owner: SUPERUSER,
                comment: None,
                rights: Rights::NONE,
            });
        }
        tables::relations().iter().for_each(|relation| model.add(relation.clone()));
        inventory.volatile_tables.iter().for_each(|object| model.add_object(TEMPORARY, object));
        for database in &inventory.databases {
            let (oid, notes) = (oid_of(database.notes.id), &database.notes);
            let owner = model.owner(if database.is_user { &database.name } else { &notes.creator });
            let (name, comment) = (shown(&database.name), notes.comment.clone());
            model.add_schema(Schema { oid, name, owner, comment, rights: database.rights });
            database.objects.iter().for_each(|object| model.add_object(oid, object));
        }
        model.add_keys();
        model.longest_text = model.relations.values().map(Relation::longest_text).max().unwrap_or(0);
        model
    }

    fn owner(&self, creator: &str) -> u32 {
        self.role_named(creator).unwrap_or(SUPERUSER)
    }

    fn add_schema(&mut self, schema: Schema) {
        self.schema_oids.entry(name_key(&schema.name)).or_insert(schema.oid);
        self.schemas.insert(schema.oid, schema);
    }

    fn add_object(&mut self, schema: u32, object: &SeenObject) {
        let (name, notes, columns, kind) = match &object.def {
            SeenDef::Table(table) => {
                (&table.name, &table.notes, &table.columns[..], Kind::Table(table.clone()))
            }
            SeenDef::View(view, columns) => (&view.name, &view.notes, &columns[..], Kind::View(view.clone())),
        };
        self.add(Relation {
            oid: oid_of(notes.id),
            schema,
            name: name.as_str().into(),
            owner: self.owner(&notes.creator),
            comment: notes.comment.clone(),
            columns: columns.iter().map(Column::of).collect(),
            rights: object.rights,
            rights_in_part: object.rights_in_part,
            kind,
        });
    }

    /// An index may have the name of something else, which then keeps it.
    fn add(&mut self, relation: Relation) {
        self.relation_oids.entry((relation.schema, name_key(&relation.name))).or_insert(relation.oid);
        self.relations.insert(relation.oid, relation);
    }

    pub fn schema(&self, oid: u32) -> Option<&Schema> {
        self.schemas.get(&oid)
    }

    pub fn schema_named(&self, name: &str) -> Option<&Schema> {
        self.schema(*self.schema_oids.get(&name_key(name))?)
    }

    pub fn role(&self, oid: u32) -> Option<&Role> {
        self.roles.get(&oid)
    }

    pub fn role_named(&self, name: &str) -> Option<u32> {
        self.role_oids.get(&name_key(name)).copied()
    }

    pub fn relation(&self, oid: u32) -> Option<&Relation> {
        self.relations.get(&oid)
    }

    pub fn find(&self, schema: u32, name: &str) -> Option<&Relation> {
        self.relation(*self.relation_oids.get(&(schema, name_key(name)))?)
    }

    pub fn schema_name(&self, relation: &Relation) -> &Arc<str> {
        &self.schemas[&relation.schema].name
    }

    pub fn full_name(&self, relation: &Relation) -> String {
        format!("{}.{}", quote(self.schema_name(relation)), quote(&relation.name))
    }

    /// What `pg_class` has.
    pub fn listed(&self) -> impl Iterator<Item = &Relation> {
        self.relations.values().filter(|it| !matches!(it.kind, Kind::Sequence(_)))
    }

    pub fn tables_and_views(&self) -> impl Iterator<Item = &Relation> {
        self.listed().filter(|it| !matches!(it.kind, Kind::Index(_)))
    }

    pub fn indexes(&self) -> impl Iterator<Item = (&Relation, &Index)> {
        self.relations
            .values()
            .filter_map(|it| if let Kind::Index(index) = &it.kind { Some((it, index)) } else { None })
    }
}
