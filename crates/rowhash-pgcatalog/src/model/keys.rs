//! The parts of tables: indexes, constraints and the sequences of identity columns.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rowhash_core::object::{name_key, same};
use rowhash_core::table::{Enforcement, IndexOrigin, Reference, TableDef};

use super::text::words_of;
use super::{FIRST_PART_OID, Kind, Model, Relation};
use crate::types::quote;

#[derive(Clone)]
pub struct Index {
    pub table: u32,
    /// Numbered from 1, as are all columns here.
    pub columns: Vec<usize>,
    pub is_unique: bool,
    pub is_primary: bool,
}

pub struct Constraint {
    pub oid: u32,
    pub name: Arc<str>,
    pub table: u32,
    pub columns: Vec<usize>,
    /// The index that enforces a key, or that a foreign key refers to. 0 if there is none.
    pub index: u32,
    pub rule: Rule,
}

pub enum Rule {
    PrimaryKey,
    Unique,
    Check(String),
    ForeignKey { parent: u32, columns: Vec<usize>, is_enforced: bool },
}

impl Rule {
    /// PostgreSQL's `contype`, and SQL's words.
    pub fn names(&self) -> (&'static str, &'static str) {
        match self {
            Self::PrimaryKey => ("p", "PRIMARY KEY"),
            Self::Unique => ("u", "UNIQUE"),
            Self::Check(_) => ("c", "CHECK"),
            Self::ForeignKey { .. } => ("f", "FOREIGN KEY"),
        }
    }
}

impl Relation {
    /// Quoted, and with commas between them.
    pub fn column_list(&self, numbers: &[usize]) -> String {
        Vec::from_iter(numbers.iter().map(|number| quote(&self.columns[number - 1].name))).join(", ")
    }
}

/// Names the parts of one table.
struct Namer<'a> {
    table: &'a Relation,
    taken: HashSet<Vec<u8>>,
}

impl Namer<'_> {
    /// The declared name, or else the one that PostgreSQL would make.
    fn name(&mut self, declared: Option<&str>, columns: &[usize], suffix: &str) -> Arc<str> {
        let columns =
            String::from_iter(columns.iter().map(|at| format!("{}_", self.table.columns[at - 1].name)));
        let stem = declared.map_or_else(|| format!("{}_{columns}{suffix}", self.table.name), String::from);
        let mut names = std::iter::once(stem.clone()).chain((1..).map(|count| format!("{stem}{count}")));
        names.find(|name| self.taken.insert(name_key(name))).unwrap_or_default().into()
    }
}

fn numbers(positions: &[usize]) -> Vec<usize> {
    positions.iter().map(|position| position + 1).collect()
}

impl Model {
    pub(super) fn add_keys(&mut self) {
        let tables = Vec::from_iter(self.relations.values().filter_map(|relation| match &relation.kind {
            Kind::Table(def) => Some((relation.clone(), def.clone())),
            _ => None,
        }));
        let mut namers =
            Vec::from_iter(tables.iter().map(|(table, _)| Namer { table, taken: HashSet::new() }));
        let mut keys = Vec::new();
        for (namer, (table, def)) in namers.iter_mut().zip(&tables) {
            keys.push(self.add_indexes(namer, def));
            self.add_checks(namer, def);
            if let Some((position, identity)) = def.identity() {
                let name = table.sequence_name(&table.columns[position]).into();
                self.add_part(
                    table,
                    self.part_oid(table, "sequence"),
                    name,
                    &[position + 1],
                    Kind::Sequence(identity),
                );
            }
        }
        let keys_of =
            |oid| tables.binary_search_by_key(&oid, |(table, _)| table.oid).map_or(&[][..], |at| &keys[at]);
        for (namer, (_, def)) in namers.iter_mut().zip(&tables) {
            for reference in &def.references {
                self.add_reference(namer, reference, keys_of);
            }
        }
    }

    /// Parts have no ids, so this hashes what they are. If two collide, that of the older table stays.
    fn part_oid(&self, table: &Relation, part: impl Hash) -> u32 {
        let mut hasher = DefaultHasher::new();
        (table.oid, part).hash(&mut hasher);
        let start = hasher.finish() as u32;
        let mut oids = (0..).map(|step| FIRST_PART_OID + start.wrapping_add(step) % FIRST_PART_OID);
        oids.find(|oid| !self.relations.contains_key(oid) && !self.constraints.contains_key(oid)).unwrap_or(0)
    }

    fn add_part(&mut self, table: &Relation, oid: u32, name: Arc<str>, columns: &[usize], kind: Kind) {
        let columns = columns.iter().map(|at| &table.columns[at - 1]);
        let columns = columns.map(|column| super::Column::new(&column.name, column.pg_type)).collect();
        self.add(Relation { oid, name, columns, kind, comment: None, ..table.clone() });
    }

    fn add_constraint(
        &mut self,
        table: &Relation,
        name: Arc<str>,
        columns: Vec<usize>,
        index: u32,
        rule: Rule,
    ) {
        let oid = self.part_oid(table, (rule.names().0, &columns));
        self.constraints.insert(oid, Constraint { oid, name, table: table.oid, columns, index, rule });
    }

    /// Gives the oids of the unique ones.
    fn add_indexes(&mut self, namer: &mut Namer, def: &TableDef) -> Vec<u32> {
        let (table, primary) = (namer.table, &def.primary_index);
        let first = primary.origin.map(|origin| (1, origin, primary.unique, &primary.name, &primary.columns));
        let rest = def.indexes.iter().map(|it| (it.number, it.origin, it.unique, &it.name, &it.columns));
        let declares_key = def.indexes.iter().any(|index| index.origin == IndexOrigin::PrimaryKey);
        let mut unique = Vec::new();
        for (number, origin, is_unique, name, positions) in first.into_iter().chain(rest) {
            let is_primary = origin == IndexOrigin::PrimaryKey || number == 1 && is_unique && !declares_key;
            let (oid, columns) = (self.part_oid(table, number), numbers(positions));
            let (rule, name) = match origin {
                _ if is_primary => (Some(Rule::PrimaryKey), namer.name(name.as_deref(), &[], "pkey")),
                IndexOrigin::Unique => (Some(Rule::Unique), namer.name(name.as_deref(), &columns, "key")),
                _ => (None, namer.name(name.as_deref(), &columns, "idx")),
            };
            let index = Index { table: table.oid, columns: columns.clone(), is_unique, is_primary };
            self.add_part(table, oid, name.clone(), &columns, Kind::Index(index));
            if let Some(rule) = rule {
                self.add_constraint(table, name, columns, oid, rule);
            }
            unique.extend(is_unique.then_some(oid));
        }
        unique
    }

    fn add_checks(&mut self, namer: &mut Namer, def: &TableDef) {
        for check in &def.checks {
            let words = words_of(&check.sql);
            let named = namer
                .table
                .numbered_columns()
                .filter(|(_, it)| words.iter().any(|word| same(word, &it.name)));
            let columns = Vec::from_iter(named.map(|(number, _)| number));
            let name =
                namer.name(check.name.as_deref(), if columns.len() == 1 { &columns } else { &[] }, "check");
            self.add_constraint(namer.table, name, columns, 0, Rule::Check(check.sql.clone()));
        }
    }

    /// It is left out if the user may not see the parent.
    fn add_reference<'a>(
        &mut self,
        namer: &mut Namer,
        reference: &Reference,
        keys_of: impl Fn(u32) -> &'a [u32],
    ) -> Option<()> {
        let parent = self.find(self.schema_named(&reference.parent_database)?.oid, &reference.parent)?;
        let number = |name: &String| Some(parent.numbered_columns().find(|(_, it)| same(&it.name, name))?.0);
        let key: Vec<_> = reference.parent_columns.iter().map(number).collect::<Option<_>>()?;
        let covers = |oid: &&u32| match &self.relations[*oid].kind {
            Kind::Index(it) => it.columns.len() == key.len() && key.iter().all(|at| it.columns.contains(at)),
            _ => false,
        };
        let index = keys_of(parent.oid).iter().find(covers).copied().unwrap_or(0);
        let is_enforced = reference.enforcement != Enforcement::Soft;
        let (rule, columns) =
            (Rule::ForeignKey { parent: parent.oid, columns: key, is_enforced }, numbers(&reference.columns));
        let name = namer.name(reference.name.as_deref(), &columns, "fkey");
        self.add_constraint(namer.table, name, columns, index, rule);
        Some(())
    }
}
