//! The views of `pg_catalog`.

use super::objects::{has_index, roles};
use super::{Rows, Source, Table, row};
use crate::context::Context;
use crate::functions::index_definition;
use crate::model::{Kind, Model, Relation, SUPERUSER, query_of};

const ROLES: &str = "rolname@role rolsuper:bool rolinherit:bool rolcreaterole:bool rolcreatedb:bool \
    rolcanlogin:bool rolreplication:bool rolconnlimit:int4 rolpassword rolvaliduntil:timestamptz \
    rolbypassrls:bool rolconfig:text[] oid:oid";
const USER: &str = "usename@role usesysid:oid usecreatedb:bool usesuper:bool userepl:bool usebypassrls:bool \
    passwd valuntil:timestamptz useconfig:text[]";
const TABLES: &str = "schemaname@schema tablename@relation tableowner@role tablespace:name hasindexes:bool \
    hasrules:bool hastriggers:bool rowsecurity:bool";
const VIEWS: &str = "schemaname@schema viewname@relation viewowner@role definition";
const INDEXES: &str = "schemaname@schema tablename@relation indexname@relation tablespace:name indexdef";
const SETTINGS: &str = "name@setting setting unit category short_desc extra_desc context vartype source min_val \
    max_val enumvals:text[] boot_val reset_val sourcefile sourceline:int4 pending_restart:bool";
const MATERIALIZED_VIEWS: &str =
    "schemaname matviewname matviewowner tablespace hasindexes:bool ispopulated:bool definition";
const SEQUENCES: &str = "schemaname sequencename sequenceowner data_type:regtype start_value:int8 min_value:int8 \
    max_value:int8 increment_by:int8 cycle:bool cache_size:int8 last_value:int8";
const POLICIES: &str = "schemaname tablename policyname permissive roles:name[] cmd qual with_check";

pub fn tables() -> Vec<Table> {
    vec![
        Table::new("pg_roles", ROLES, Source::Model(roles)),
        Table::new("pg_user", USER, Source::Model(users)),
        Table::new("pg_tables", TABLES, Source::Model(base_tables)),
        Table::new("pg_views", VIEWS, Source::Model(views)),
        Table::new("pg_indexes", INDEXES, Source::Model(indexes)),
        Table::new("pg_settings", SETTINGS, Source::Session(settings)),
        Table::new("pg_matviews", MATERIALIZED_VIEWS, Source::Nothing),
        Table::new("pg_sequences", SEQUENCES, Source::Nothing),
        Table::new("pg_policies", POLICIES, Source::Nothing),
        Table::new("pg_rules", "schemaname tablename rulename definition", Source::Nothing),
    ]
}

fn owner<'a>(model: &'a Model, relation: &Relation) -> Option<&'a str> {
    Some(&model.role(relation.owner)?.name)
}

pub fn definition(relation: &Relation) -> Option<String> {
    if let Kind::View(view) = &relation.kind { Some(query_of(view)) } else { None }
}

fn users(context: &Context) -> Rows<'_> {
    Box::new(context.model().roles.values().filter(|it| it.is_user).map(|it| {
        row! {
            usename: &it.name,
            usesysid: it.oid,
            usecreatedb: it.oid == SUPERUSER,
            usesuper: it.oid == SUPERUSER,
            userepl: false,
            usebypassrls: false,
        }
    }))
}

fn base_tables(context: &Context) -> Rows<'_> {
    let model = context.model();
    Box::new(model.listed().filter(|it| it.code() == "r").map(|it| {
        row! {
            schemaname: model.schema_name(it),
            tablename: &it.name,
            tableowner: owner(model, it),
            hasindexes: has_index(it),
            hasrules: false,
            hastriggers: false,
            rowsecurity: false,
        }
    }))
}

fn views(context: &Context) -> Rows<'_> {
    let model = context.model();
    Box::new(model.listed().filter(|it| it.code() == "v").map(|it| {
        row! { schemaname: model.schema_name(it), viewname: &it.name, viewowner: owner(model, it), definition: definition(it) }
    }))
}

fn indexes(context: &Context) -> Rows<'_> {
    let model = context.model();
    Box::new(model.indexes().map(|(it, index)| {
        let table = &model.relations[&index.table];
        row! {
            schemaname: model.schema_name(it),
            tablename: &table.name,
            indexname: &it.name,
            indexdef: index_definition(it, index, table, &model.full_name(table)),
        }
    }))
}

fn settings(context: &Context) -> Rows<'_> {
    Box::new(
        context
            .settings
            .iter()
            .map(|(name, value)| row! { name: name, setting: value, pending_restart: false }),
    )
}
