//! The views of `information_schema`.

use super::views::definition;
use super::{Row, Rows, Source, Table, row};
use crate::context::Context;
use crate::model::{Constraint, Relation, Rule, TEMPORARY};
use crate::system::system;
use crate::types::*;

const TABLE: &str = "table_catalog:name table_schema@schema table_name@relation";
const CONSTRAINT: &str = "constraint_catalog:name constraint_schema@schema constraint_name@constraint";

const SCHEMATA: &str = "catalog_name:name schema_name@schema schema_owner@role default_character_set_catalog \
    default_character_set_schema default_character_set_name sql_path";
const TABLES: &str = "table_type self_referencing_column_name reference_generation user_defined_type_catalog \
    user_defined_type_schema user_defined_type_name is_insertable_into is_typed commit_action";
const COLUMNS: &str = "column_name@column ordinal_position:int4 column_default is_nullable data_type \
    character_maximum_length:int4 character_octet_length:int4 numeric_precision:int4 \
    numeric_precision_radix:int4 numeric_scale:int4 datetime_precision:int4 interval_type \
    interval_precision:int4 character_set_catalog character_set_schema character_set_name collation_catalog \
    collation_schema collation_name domain_catalog domain_schema domain_name udt_catalog udt_schema udt_name \
    scope_catalog scope_schema scope_name maximum_cardinality:int4 dtd_identifier is_self_referencing \
    is_identity identity_generation identity_start identity_increment identity_maximum identity_minimum \
    identity_cycle is_generated generation_expression is_updatable";
const VIEWS: &str = "view_definition check_option is_updatable is_insertable_into is_trigger_updatable \
    is_trigger_deletable is_trigger_insertable_into";
const TABLE_CONSTRAINTS: &str = "constraint_type is_deferrable initially_deferred enforced nulls_distinct";
const KEY_COLUMNS: &str = "column_name@column ordinal_position:int4 position_in_unique_constraint:int4";
const REFERENCES: &str = "unique_constraint_catalog:name unique_constraint_schema@schema \
    unique_constraint_name@constraint match_option update_rule delete_rule";
const ROUTINES: &str = "specific_catalog specific_schema specific_name routine_catalog routine_schema \
    routine_name routine_type data_type type_udt_name routine_body routine_definition external_language";
const PARAMETERS: &str = "specific_catalog specific_schema specific_name ordinal_position:int4 parameter_mode \
    parameter_name data_type udt_name parameter_default";
const SEQUENCES: &str = "sequence_catalog sequence_schema sequence_name data_type numeric_precision:int4 \
    numeric_precision_radix:int4 numeric_scale:int4 start_value minimum_value maximum_value increment cycle_option";
const TRIGGERS: &str = "trigger_catalog trigger_schema trigger_name event_manipulation event_object_catalog \
    event_object_schema event_object_table action_order:int4 action_condition action_statement \
    action_orientation action_timing";
const DOMAINS: &str = "domain_catalog domain_schema domain_name data_type domain_default udt_name";

pub fn tables() -> Vec<Table> {
    let view = |name, columns: &[&str], rows| Table::new(name, &columns.join(" "), Source::Model(rows));
    vec![
        view("information_schema_catalog_name", &["catalog_name:name"], catalog_name),
        view("schemata", &[SCHEMATA], schemata),
        view("tables", &[TABLE, TABLES], tables_and_views),
        view("columns", &[TABLE, COLUMNS], columns),
        view("views", &[TABLE, VIEWS], views),
        view("table_constraints", &[CONSTRAINT, TABLE, TABLE_CONSTRAINTS], table_constraints),
        view("key_column_usage", &[CONSTRAINT, TABLE, KEY_COLUMNS], key_column_usage),
        view("constraint_column_usage", &[TABLE, "column_name@column", CONSTRAINT], constraint_column_usage),
        view("referential_constraints", &[CONSTRAINT, REFERENCES], referential_constraints),
        view("check_constraints", &[CONSTRAINT, "check_clause"], check_constraints),
        Table::new("routines", ROUTINES, Source::Nothing),
        Table::new("parameters", PARAMETERS, Source::Nothing),
        Table::new("sequences", SEQUENCES, Source::Nothing),
        Table::new("triggers", TRIGGERS, Source::Nothing),
        Table::new("domains", DOMAINS, Source::Nothing),
    ]
}

fn yes_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

/// NULL for a view, since that is not known until a change is tried.
fn is_writable(relation: &Relation) -> Option<&'static str> {
    (relation.code() == "r").then_some("YES")
}

fn of_table(context: &Context, table: &Relation, rest: Row) -> Row {
    let schema = context.model().schema_name(table);
    [row! { table_catalog: &context.database, table_schema: schema, table_name: &table.name }, rest].concat()
}

fn of_constraint(context: &Context, constraint: &Constraint, rest: Row) -> Row {
    let schema = context.model().schema_name(&context.model().relations[&constraint.table]);
    let name = &constraint.name;
    [row! { constraint_catalog: &context.database, constraint_schema: schema, constraint_name: name }, rest]
        .concat()
}

fn catalog_name(context: &Context) -> Rows<'_> {
    Box::new(std::iter::once(row! { catalog_name: &context.database }))
}

fn schemata(context: &Context) -> Rows<'_> {
    let model = context.model();
    Box::new(model.schemas.values().map(|it| {
        let owner = model.role(it.owner).map(|role| &role.name);
        row! { catalog_name: &context.database, schema_name: &it.name, schema_owner: owner }
    }))
}

fn tables_and_views(context: &Context) -> Rows<'_> {
    Box::new(context.model().tables_and_views().map(|it| {
        let kind = match it.code() {
            "v" => "VIEW",
            _ if it.schema == TEMPORARY => "LOCAL TEMPORARY",
            _ => "BASE TABLE",
        };
        of_table(context, it, row! { table_type: kind, is_insertable_into: is_writable(it), is_typed: "NO" })
    }))
}

fn columns(context: &Context) -> Rows<'_> {
    Box::new(context.model().tables_and_views().flat_map(move |table| {
        table.numbered_columns().map(move |(number, it)| {
            let (oid, modifier) = (it.pg_type.oid, Some(it.pg_type.modifier).filter(|&modifier| modifier >= 0));
            let length = modifier.filter(|_| is_text(oid)).map(|modifier| modifier - 4);
            let (precision, radix, scale) = match oid {
                INT2 | INT4 | INT8 => (Some(8 * i32::from(it.pg_type.size)), Some(2), Some(0)),
                FLOAT4 => (Some(24), Some(2), None),
                FLOAT8 => (Some(53), Some(2), None),
                NUMERIC => (modifier.map(|it| (it - 4) >> 16), Some(10), modifier.map(|it| (it - 4) & 0xFFFF)),
                _ => (None, None, None),
            };
            let fraction = match oid {
                DATE => Some(0),
                TIME | TIMETZ | TIMESTAMP | TIMESTAMPTZ | INTERVAL => Some(modifier.map_or(6, |it| (it & 0xFFFF).min(6))),
                _ => None,
            };
            let identity = it.identity.as_ref();
            let rest = row! {
                column_name: &it.name,
                ordinal_position: number,
                column_default: it.default.as_ref(),
                is_nullable: yes_no(it.is_nullable),
                data_type: element_of(oid).map_or_else(|| type_name(oid, None), |_| Some("ARRAY".into())),
                character_maximum_length: length,
                character_octet_length: length.map(|length| length.saturating_mul(4)),
                numeric_precision: precision,
                numeric_precision_radix: radix,
                numeric_scale: scale,
                datetime_precision: fraction,
                interval_type: modifier.filter(|_| oid == INTERVAL).and_then(interval_units).map(|it| it.to_uppercase()),
                udt_catalog: &context.database,
                udt_schema: "pg_catalog",
                udt_name: &system().types[&oid].name,
                dtd_identifier: number.to_string(),
                is_self_referencing: "NO",
                is_identity: yes_no(identity.is_some()),
                identity_generation: identity.map(|it| if it.always { "ALWAYS" } else { "BY DEFAULT" }),
                identity_start: identity.map(|it| it.start.to_string()),
                identity_increment: identity.map(|it| it.increment.to_string()),
                identity_maximum: identity.map(|it| it.max.to_string()),
                identity_minimum: identity.map(|it| it.min.to_string()),
                identity_cycle: yes_no(identity.is_some_and(|it| it.cycle)),
                is_generated: "NEVER",
                is_updatable: is_writable(table),
            };
            of_table(context, table, rest)
        })
    }))
}

fn views(context: &Context) -> Rows<'_> {
    Box::new(context.model().listed().filter(|it| it.code() == "v").map(|it| {
        let rest = row! {
            view_definition: definition(it),
            is_trigger_updatable: "NO",
            is_trigger_deletable: "NO",
            is_trigger_insertable_into: "NO",
        };
        of_table(context, it, rest)
    }))
}

fn constraints(context: &Context) -> impl Iterator<Item = (&Relation, &Constraint)> {
    let model = context.model();
    model.constraints.values().map(|it| (&model.relations[&it.table], it))
}

fn table_constraints(context: &Context) -> Rows<'_> {
    Box::new(constraints(context).map(|(table, it)| {
        let rest = row! {
            constraint_type: it.rule.names().1,
            is_deferrable: "NO",
            initially_deferred: "NO",
            enforced: yes_no(!matches!(it.rule, Rule::ForeignKey { is_enforced: false, .. })),
        };
        of_constraint(context, it, of_table(context, table, rest))
    }))
}

fn key_column_usage(context: &Context) -> Rows<'_> {
    let keys = constraints(context).filter(|(_, it)| !matches!(it.rule, Rule::Check(_)));
    Box::new(keys.flat_map(move |(table, it)| {
        it.columns.iter().enumerate().map(move |(at, number)| {
            let in_parent_key = || {
                let Rule::ForeignKey { parent, columns, .. } = &it.rule else { return None };
                let name = &context.model().relations[parent].columns[columns[at] - 1].name;
                Some(context.model().relation(it.index)?.numbered_columns().find(|(_, it)| it.name == *name)?.0)
            };
            let name = &table.columns[number - 1].name;
            let rest = row! { column_name: name, ordinal_position: at + 1, position_in_unique_constraint: in_parent_key() };
            of_constraint(context, it, of_table(context, table, rest))
        })
    }))
}

/// For a foreign key, these are the parent's columns.
fn constraint_column_usage(context: &Context) -> Rows<'_> {
    Box::new(constraints(context).flat_map(move |(table, it)| {
        let (table, columns) = match &it.rule {
            Rule::ForeignKey { parent, columns, .. } => (&context.model().relations[parent], columns),
            _ => (table, &it.columns),
        };
        columns.iter().map(move |number| {
            of_constraint(
                context,
                it,
                of_table(context, table, row! { column_name: &table.columns[number - 1].name }),
            )
        })
    }))
}

fn referential_constraints(context: &Context) -> Rows<'_> {
    Box::new(constraints(context).filter(|(_, it)| matches!(it.rule, Rule::ForeignKey { .. })).map(
        |(_, it)| {
            let key = context.model().relation(it.index);
            let rest = row! {
                unique_constraint_catalog: key.map(|_| &context.database),
                unique_constraint_schema: key.map(|key| context.model().schema_name(key)),
                unique_constraint_name: key.map(|key| &key.name),
                match_option: "NONE",
                update_rule: "NO ACTION",
                delete_rule: "NO ACTION",
            };
            of_constraint(context, it, rest)
        },
    ))
}

fn check_constraints(context: &Context) -> Rows<'_> {
    Box::new(constraints(context).filter_map(|(_, it)| {
        let Rule::Check(sql) = &it.rule else { return None };
        Some(of_constraint(context, it, row! { check_clause: format!("({sql})") }))
    }))
}
