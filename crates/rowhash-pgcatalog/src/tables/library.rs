//! The tables whose columns the library gives. It holds arrays and references as text, which is put right here.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::datasource::MemTable;
use datafusion_pg_catalog::pg_catalog::ArrowTable;
use datafusion_pg_catalog::pg_catalog::oid_field::OID_ALIAS_KEY;
use rowhash_core::Result;

use super::{Source, Table, batch_of, table_of};
use crate::datum::Datum;
use crate::run::BATCH_ROWS;
use crate::system::{PG_CATALOG, as_oid, system, values};
use crate::types::{
    CHAR, INT2, INT2VECTOR, NAME, OID, OIDVECTOR, REGPROC, TEXT, array_of, carried, element_of, field,
    is_vector, parse_list, plain_type, type_named, type_of,
};

const CHARS: &str = "typtype typcategory typdelim typalign typstorage contype confupdtype confdeltype \
    confmatchtype prokind provolatile proparallel amtype collprovider castcontext castmethod oprkind aggkind \
    deptype ev_type ev_enabled tgenabled polcmd partstrat defaclobjtype evtenabled";
const INT2_VECTORS: &str = "indkey indoption tgattr partattrs stxkeys prattrs";
const OID_VECTORS: &str = "indcollation indclass proargtypes partclass partcollation";
const INT2_ARRAYS: &str = "conkey confkey confdelsetcols";
const OID_ARRAYS: &str =
    "conpfeqop conppeqop conffeqop conexclop proallargtypes protrftypes polroles extconfig";
const TEXT_ARRAYS: &str =
    "proargmodes proargnames proconfig stxkind setconfig evttags extcondition subpublications initprivs";

pub fn tables() -> Vec<Table> {
    let library = &system().tables;
    macro_rules! tables {
        (copied: $($copied:ident)*; empty: $($empty:ident)*) => {
            vec![
                $(like(stringify!($copied), &library.$copied, Source::Library(&library.$copied, OnceLock::new())),)*
                $(like(stringify!($empty), &library.$empty, Source::Nothing),)*
            ]
        };
    }
    tables! {
        copied: pg_aggregate pg_am pg_amop pg_amproc pg_cast pg_collation pg_get_keywords pg_opclass pg_operator
            pg_opfamily pg_proc pg_range pg_tablespace pg_type;
        empty: pg_conversion pg_db_role_setting pg_default_acl pg_depend pg_enum pg_event_trigger pg_extension
            pg_foreign_data_wrapper pg_foreign_server pg_foreign_table pg_inherits pg_init_privs pg_language
            pg_largeobject pg_largeobject_metadata pg_partitioned_table pg_policy pg_publication
            pg_publication_namespace pg_publication_rel pg_replication_origin pg_rewrite pg_seclabel pg_shdepend
            pg_shdescription pg_shseclabel pg_statistic pg_statistic_ext pg_statistic_ext_data pg_subscription
            pg_subscription_rel pg_trigger pg_ts_config pg_ts_dict pg_ts_parser pg_ts_template pg_user_mapping
    }
}

/// A table with the columns of one of the library's.
pub fn like(name: &'static str, stored: &ArrowTable, source: Source) -> Table {
    let mut fields = Vec::from_iter(stored.schema().fields().iter().map(|it| corrected(it)));
    if name == "pg_collation" {
        // Its name before PostgreSQL 17.
        fields.push(field("colliculocale", TEXT, None));
    }
    Table { name, schema: Schema::new(fields).into(), source }
}

fn corrected(stored: &Field) -> Field {
    let name = stored.name();
    let is_in = |list: &str| list.split_whitespace().any(|it| it == name);
    let oid = match stored.metadata().get(OID_ALIAS_KEY) {
        _ if name == "conname" => return field(name, NAME, Some("constraint")),
        _ if name == "rolname" => return field(name, NAME, Some("role")),
        _ if is_in(CHARS) => CHAR,
        _ if is_in(INT2_VECTORS) => INT2VECTOR,
        _ if is_in(OID_VECTORS) => OIDVECTOR,
        _ if is_in(INT2_ARRAYS) => array_of(INT2),
        _ if is_in(OID_ARRAYS) => array_of(OID),
        _ if is_in(TEXT_ARRAYS) || name.ends_with("acl") || name.ends_with("options") => array_of(TEXT),
        _ if name.ends_with("name") => NAME,
        Some(alias) => type_named(alias).and_then(carried).unwrap_or(OID),
        None => plain_type(stored.data_type()),
    };
    field(name, oid, None)
}

pub fn copy(table: &Table, stored: &ArrowTable) -> Result<Arc<MemTable>> {
    let count = stored.data().iter().map(|batch| batch.num_rows()).sum();
    let mut kept = Vec::from_iter(0..count);
    if table.name == "pg_type" {
        let oids = values(stored, "oid");
        kept.retain(|&row| system().types.contains_key(&as_oid(&oids[row])));
    } else if table.name == "pg_proc" {
        let schemas = values(stored, "pronamespace");
        kept.retain(|&row| as_oid(&schemas[row]) == PG_CATALOG);
    }
    let columns = Vec::from_iter(table.schema.fields().iter().map(|field| {
        // The rights in its rows are those of another server's users.
        let stored = if field.name().ends_with("acl") { Vec::new() } else { values(stored, field.name()) };
        let oid = type_of(field);
        Vec::from_iter(kept.iter().map(|&row| stored.get(row).map_or(Datum::Null, |it| convert(it, oid))))
    }));
    let batches = (0..kept.len()).step_by(BATCH_ROWS).map(|start| {
        let rows = start..kept.len().min(start + BATCH_ROWS);
        batch_of(&table.schema, columns.iter().map(|column| column[rows.clone()].to_vec()))
    });
    table_of(&table.schema, batches.collect::<Result<_>>()?)
}

fn convert(stored: &Datum, oid: u32) -> Datum {
    let Some(text) = stored.text() else { return stored.clone() };
    let number = |text: &str| Datum::from(text.parse::<i64>().ok());
    match element_of(oid) {
        None if oid == REGPROC => system()
            .procedures()
            .oids
            .get(text.trim_start_matches("pg_catalog."))
            .copied()
            .unwrap_or(0)
            .into(),
        None if oid == OID => number(text),
        None => stored.clone(),
        Some(_) if is_vector(oid) => text.split_whitespace().map(number).collect(),
        Some(element) => {
            // The library has these as Python prints them.
            let list = parse_list(&text.replace('[', "{").replace(']', "}").replace('\'', "\""));
            list.map(|list| Datum::from_iter(list.items().iter().map(|item| convert(item, element)))).into()
        }
    }
}
