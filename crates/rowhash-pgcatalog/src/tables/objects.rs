//! The tables of `pg_catalog` that describe the user's objects.

use super::library::like;
use super::{Row, Rows, Source, Table, row};
use crate::context::Context;
use crate::datum::Datum;
use crate::model::{Column, DATABASE, Kind, Relation, Rule, SUPERUSER, TEMPORARY};
use crate::system::{PG_CATALOG, as_oid, system, values};
use crate::types::{TEXT, VARCHAR};

const HEAP: u32 = 2;
const BTREE: u32 = 403;
const UTF8: u32 = 6;
const DEFAULT_TABLESPACE: u32 = 1663;

const CLASS: &str = "oid:oid relname@relation relnamespace:oid reltype:oid reloftype:oid relowner:oid relam:oid \
    relfilenode:oid reltablespace:oid relpages:int4 reltuples:float4 relallvisible:int4 reltoastrelid:oid \
    relhasindex:bool relisshared:bool relpersistence:char relkind:char relnatts:int2 relchecks:int2 \
    relhasrules:bool relhastriggers:bool relhassubclass:bool relrowsecurity:bool relforcerowsecurity:bool \
    relispopulated:bool relreplident:char relispartition:bool relrewrite:oid relfrozenxid:oid relminmxid:oid \
    relacl:text[] reloptions:text[] relpartbound";
const ATTRIBUTE: &str = "attrelid:oid attname@column atttypid:oid attstattarget:int4 attlen:int2 attnum:int2 \
    attndims:int4 attcacheoff:int4 atttypmod:int4 attbyval:bool attalign:char attstorage:char \
    attcompression:char attnotnull:bool atthasdef:bool atthasmissing:bool attidentity:char attgenerated:char \
    attisdropped:bool attislocal:bool attinhcount:int4 attcollation:oid attacl:text[] attoptions:text[] \
    attfdwoptions:text[] attmissingval";
const DATABASE_COLUMNS: &str = "oid:oid datname:name datdba:oid encoding:int4 datlocprovider:char \
    datistemplate:bool datallowconn:bool datconnlimit:int4 datfrozenxid:oid datminmxid:oid dattablespace:oid \
    datcollate datctype daticulocale datlocale daticurules datcollversion datacl:text[]";

pub fn tables() -> Vec<Table> {
    let library = &system().tables;
    vec![
        Table::new("pg_class", CLASS, Source::Model(class)),
        Table::new("pg_attribute", ATTRIBUTE, Source::Model(attribute)),
        Table::new(
            "pg_namespace",
            "oid:oid nspname@schema nspowner:oid nspacl:text[]",
            Source::Model(namespace),
        ),
        Table::new("pg_database", DATABASE_COLUMNS, Source::Session(database)),
        like("pg_attrdef", &library.pg_attrdef, Source::Model(attrdef)),
        like("pg_index", &library.pg_index, Source::Model(index)),
        like("pg_constraint", &library.pg_constraint, Source::Model(constraint)),
        like("pg_description", &library.pg_description, Source::Model(description)),
        like("pg_sequence", &library.pg_sequence, Source::Model(sequence)),
        like("pg_authid", &library.pg_authid, Source::Model(roles)),
        like("pg_auth_members", &library.pg_auth_members, Source::Model(members)),
    ]
}

pub fn has_index(relation: &Relation) -> bool {
    matches!(&relation.kind, Kind::Table(def) if def.primary_index.origin.is_some() || !def.indexes.is_empty())
}

fn class(context: &Context) -> Rows<'_> {
    Box::new(context.model().listed().map(|it| {
        row! {
            oid: it.oid,
            relname: &it.name,
            relnamespace: it.schema,
            relowner: it.owner,
            relam: match it.code() { "r" => HEAP, "i" => BTREE, _ => 0 },
            // PostgreSQL's mark for a table that has not been counted.
            reltuples: -1,
            relhasindex: has_index(it),
            relpersistence: if it.schema == TEMPORARY { "t" } else { "p" },
            relkind: it.code(),
            relnatts: it.columns.len(),
            relchecks: if let Kind::Table(def) = &it.kind { def.checks.len() } else { 0 },
            // PostgreSQL enforces foreign keys by triggers, and psql looks for none unless this is set.
            relhastriggers: matches!(it.kind, Kind::Table(_)),
            relispopulated: true,
            relreplident: if it.code() == "r" { "d" } else { "n" },
        }
    }))
}

fn columns(context: &Context) -> impl Iterator<Item = (&Relation, usize, &Column)> {
    let relations = context.model().listed();
    relations.flat_map(|relation| relation.numbered_columns().map(move |(number, it)| (relation, number, it)))
}

fn attribute(context: &Context) -> Rows<'_> {
    Box::new(columns(context).map(|(relation, number, it)| {
        let stored = &system().types[&it.pg_type.oid];
        row! {
            attrelid: relation.oid,
            attname: &it.name,
            atttypid: it.pg_type.oid,
            attstattarget: -1,
            attlen: it.pg_type.size,
            attnum: number,
            attcacheoff: -1,
            atttypmod: it.pg_type.modifier,
            attbyval: stored.is_by_value.clone(),
            attalign: stored.alignment.clone(),
            attstorage: stored.storage.clone(),
            attnotnull: !it.is_nullable,
            atthasdef: it.default.is_some(),
            attidentity: it.identity.map_or("", |identity| if identity.always { "a" } else { "d" }),
            attislocal: true,
            attcollation: stored.collation.clone(),
        }
    }))
}

fn attrdef(context: &Context) -> Rows<'_> {
    Box::new(columns(context).filter_map(|(relation, number, it)| {
        // Nothing refers to a default by its oid, so this need only be steady.
        let oid = relation.oid.wrapping_mul(2053).wrapping_add(number as u32) & i32::MAX as u32;
        Some(row! { oid: oid, adrelid: relation.oid, adnum: number, adbin: it.default.as_ref()? })
    }))
}

fn namespace(context: &Context) -> Rows<'_> {
    let schemas = context.model().schemas.values();
    Box::new(schemas.map(|it| row! { oid: it.oid, nspname: &it.name, nspowner: it.owner }))
}

fn database(context: &Context) -> Rows<'_> {
    Box::new(std::iter::once(row! {
        oid: DATABASE,
        datname: &context.database,
        datdba: SUPERUSER,
        encoding: UTF8,
        datlocprovider: "c",
        datallowconn: true,
        datconnlimit: -1,
        dattablespace: DEFAULT_TABLESPACE,
        datcollate: "C",
        datctype: "C",
    }))
}

fn index(context: &Context) -> Rows<'_> {
    let classes =
        ["oid", "opcmethod", "opcintype", "opcdefault"].map(|it| values(&system().tables.pg_opclass, it));
    let [oids, methods, types, are_default] = classes;
    let defaults =
        (0..oids.len()).filter(|&at| as_oid(&methods[at]) == BTREE && are_default[at] == true.into());
    let defaults = Vec::from_iter(defaults.map(|at| (as_oid(&types[at]), as_oid(&oids[at]))));
    let class_of = move |column: &Column| {
        let oid = if column.pg_type.oid == VARCHAR { TEXT } else { column.pg_type.oid };
        defaults.iter().find(|(its, _)| *its == oid).map_or(0, |(_, class)| *class)
    };
    Box::new(context.model().indexes().map(move |(relation, it)| {
        let each = || relation.columns.iter();
        row! {
            indexrelid: relation.oid,
            indrelid: it.table,
            indnatts: it.columns.len(),
            indnkeyatts: it.columns.len(),
            indisunique: it.is_unique,
            indisprimary: it.is_primary,
            indimmediate: true,
            indisvalid: true,
            indisready: true,
            indislive: true,
            indkey: numbers(&it.columns),
            indcollation: Datum::from_iter(each().map(|it| system().types[&it.pg_type.oid].collation.clone())),
            indclass: Datum::from_iter(each().map(&class_of)),
            indoption: Datum::from_iter(each().map(|_| 0)),
        }
    }))
}

fn numbers(columns: &[usize]) -> Datum {
    columns.iter().copied().collect()
}

fn constraint(context: &Context) -> Rows<'_> {
    let model = context.model();
    Box::new(model.constraints.values().map(|it| {
        let (parent, parent_columns, is_enforced, action, matching) = match &it.rule {
            Rule::ForeignKey { parent, columns, is_enforced } => {
                (*parent, Some(numbers(columns)), *is_enforced, "a", "s")
            }
            _ => (0, None, true, " ", " "),
        };
        row! {
            oid: it.oid,
            conname: &it.name,
            connamespace: model.relations[&it.table].schema,
            contype: it.rule.names().0,
            convalidated: is_enforced,
            conrelid: it.table,
            conindid: it.index,
            confrelid: parent,
            confupdtype: action,
            confdeltype: action,
            confmatchtype: matching,
            conislocal: true,
            connoinherit: !matches!(it.rule, Rule::Check(_)),
            conkey: Some(numbers(&it.columns)).filter(|_| !it.columns.is_empty()),
            confkey: parent_columns,
            conbin: if let Rule::Check(sql) = &it.rule { Some(sql) } else { None },
        }
    }))
}

fn description(context: &Context) -> Rows<'_> {
    let describe = |oid: u32, catalog: &str, number: usize, comment: &Option<String>| -> Option<Row> {
        let comment = comment.as_ref()?;
        Some(
            row! { objoid: oid, classoid: system().relation(PG_CATALOG, catalog), objsubid: number, description: comment },
        )
    };
    let model = context.model();
    let schemas = model.schemas.values().map(move |it| describe(it.oid, "pg_namespace", 0, &it.comment));
    let relations = model.listed().map(move |it| describe(it.oid, "pg_class", 0, &it.comment));
    let columns = columns(context)
        .map(move |(relation, number, it)| describe(relation.oid, "pg_class", number, &it.comment));
    Box::new(schemas.chain(relations).chain(columns).flatten())
}

fn sequence(context: &Context) -> Rows<'_> {
    Box::new(context.model().relations.values().filter_map(|it| {
        let Kind::Sequence(identity) = it.kind else { return None };
        Some(row! {
            seqrelid: it.oid,
            seqtypid: it.columns[0].pg_type.oid,
            seqstart: identity.start,
            seqincrement: identity.increment,
            seqmax: identity.max,
            seqmin: identity.min,
            seqcache: 1,
            seqcycle: identity.cycle,
        })
    }))
}

pub fn roles(context: &Context) -> Rows<'_> {
    Box::new(context.model().roles.values().map(|it| {
        row! {
            oid: it.oid,
            rolname: &it.name,
            rolsuper: it.oid == SUPERUSER,
            rolinherit: true,
            rolcreaterole: it.oid == SUPERUSER,
            rolcreatedb: it.oid == SUPERUSER,
            rolcanlogin: it.is_user,
            rolreplication: false,
            rolbypassrls: false,
            rolconnlimit: -1,
        }
    }))
}

fn members(context: &Context) -> Rows<'_> {
    Box::new(context.model().roles.values().flat_map(|member| {
        member.roles.iter().map(|role| {
            row! { roleid: *role, member: member.oid, grantor: SUPERUSER, inherit_option: true, set_option: true }
        })
    }))
}
