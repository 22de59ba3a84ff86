//! The functions that tell of the session and of its objects.

use std::time::UNIX_EPOCH;

use rowhash_core::object::same;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, Result};

use super::{Call, Function, lenient, ok, strict};
use crate::context::unsupported;
use crate::datum::Datum;
use crate::model::{Index, Kind, Relation, Rule, SUPERUSER, TEMPORARY, query_of, shown};
use crate::types::*;

pub fn function(name: &str) -> Option<Function> {
    Some(match name {
        "version" => strict(TEXT, |call| {
            let version = call.context.setting("server_version").and_then(|it| it.split(' ').next());
            ok(format!("PostgreSQL {} (rowhash {})", version.unwrap_or("15.0"), env!("CARGO_PKG_VERSION")))
        }),
        "current_database" | "current_catalog" => strict(NAME, |call| ok(&call.context.database)),
        "current_user" | "session_user" | "current_role" | "user" => {
            strict(NAME, |call| ok(&shown(&call.context.visible.user)))
        }
        "current_schema" => strict(NAME, |call| ok(call.context.default_schema().map(|it| &it.name))),
        "current_schemas" => strict(array_of(NAME), |call| {
            let implicit = [TEMPORARY, crate::system::PG_CATALOG].map(|oid| call.context.model().schema(oid));
            let count = if call.cast(0, BOOL)? == true.into() { implicit.len() } else { 0 };
            let schemas = implicit.into_iter().take(count).chain([call.context.default_schema()]);
            Ok(schemas.flatten().map(|schema| &schema.name).collect())
        }),
        "current_setting" => strict(TEXT, |call| match setting(call) {
            Err(_) if call.cast(1, BOOL).is_ok_and(|may_lack| may_lack == true.into()) => Ok(Datum::Null),
            found => found,
        }),
        "set_config" => strict(TEXT, |call| {
            let is_unchanged = setting(call)? == call.text(1)?.into();
            let refusal = || unsupported("changing a setting by set_config").hint("Use SET.");
            if is_unchanged { setting(call) } else { Err(refusal()) }
        }),
        "now" | "current_timestamp" => strict(TIMESTAMPTZ, |call| {
            ok(call.context.now.duration_since(UNIX_EPOCH).ok().map(|since| since.as_micros() as i64))
        }),
        "pg_backend_pid" => strict(INT4, |call| ok(call.context.visible.session as i32)),
        "pg_my_temp_schema" => {
            strict(OID, |call| ok(call.context.model().schema(TEMPORARY).map_or(0, |it| it.oid)))
        }
        "pg_is_in_recovery" | "pg_is_other_temp_schema" | "pg_relation_is_publishable" => {
            strict(BOOL, |_| ok(false))
        }
        "pg_advisory_unlock_all" => strict(TEXT, |_| ok("")),
        "pg_client_encoding" | "getdatabaseencoding" => strict(NAME, |_| ok("UTF8")),
        "pg_encoding_to_char" => strict(NAME, |call| ok(if call.int(0)? == 6 { "UTF8" } else { "" })),
        "pg_tablespace_location" => strict(TEXT, |_| ok("")),
        "pg_typeof" => lenient(REGTYPE, |call| call.value(0).map(|_| call.types[0].into())),

        "to_regclass" => strict(REGCLASS, if_found),
        "to_regtype" => strict(REGTYPE, if_found),
        "to_regnamespace" => strict(REGNAMESPACE, if_found),
        "to_regrole" => strict(REGROLE, if_found),
        "to_regproc" => strict(REGPROC, if_found),
        "format_type" => lenient(TEXT, |call| {
            let modifier = call.cast(1, INT4)?.int().map(|modifier| modifier as i32);
            let name = type_name(call.oid(0, OID)?, modifier).unwrap_or_else(|| "???".into());
            ok(Some(name).filter(|_| !call.values[0].is_null()))
        }),
        "pg_get_userbyid" => strict(NAME, |call| {
            let oid = call.oid(0, OID)?;
            ok(call
                .context
                .model()
                .role(oid)
                .map_or(format!("unknown (OID={oid})"), |it| it.name.to_string()))
        }),
        "pg_table_is_visible" => {
            strict(BOOL, |call| ok(relation(call, 0)?.map(|it| call.context.is_on_path(it))))
        }
        // All of these objects are in `pg_catalog`.
        _ if name.starts_with("pg_") && name.ends_with("_is_visible") => strict(BOOL, |_| ok(true)),

        // Expressions are kept as their text.
        "pg_get_expr" => lenient(TEXT, |call| call.cast(0, TEXT)),
        "pg_get_viewdef" => strict(TEXT, |call| match relation(call, 0)?.map(|it| &it.kind) {
            Some(Kind::View(view)) => ok(query_of(view)),
            _ => Ok(Datum::Null),
        }),
        "pg_get_indexdef" => strict(TEXT, index_text),
        "pg_get_constraintdef" => strict(TEXT, constraint_text),
        "pg_get_serial_sequence" => strict(TEXT, |call| {
            let (model, name) = (call.context.model(), call.text(1)?);
            ok(relation(call, 0)?.and_then(|table| {
                let column =
                    table.columns.iter().find(|it| it.identity.is_some() && same(&it.name, &name))?;
                Some(model.full_name(model.find(table.schema, &table.sequence_name(column))?))
            }))
        }),
        "obj_description" => strict(TEXT, |call| {
            let (model, oid, catalog) = (call.context.model(), call.oid(0, OID)?, call.text(1).ok());
            let is_in = |its: &str| catalog.as_ref().is_none_or(|catalog| catalog == its);
            let of_relation = model.relation(oid).filter(|_| is_in("pg_class")).map(|it| &it.comment);
            let of_schema = model.schema(oid).filter(|_| is_in("pg_namespace")).map(|it| &it.comment);
            ok(of_relation.or(of_schema).and_then(Option::as_ref))
        }),
        "col_description" => strict(TEXT, |call| {
            let number = call.int(1)?;
            ok(relation(call, 0)?.and_then(|it| it.column(number)?.comment.as_ref()))
        }),
        // Nothing here is of the kinds that these describe.
        "shobj_description"
        | "pg_get_partkeydef"
        | "pg_get_partition_constraintdef"
        | "pg_get_triggerdef"
        | "pg_get_ruledef" => strict(TEXT, |_| Ok(Datum::Null)),

        "pg_table_size" | "pg_relation_size" | "pg_total_relation_size" => strict(INT8, |call| {
            ok(relation(call, 0)?.and_then(|it| match &it.kind {
                Kind::Table(def) => (call.context.visible.measure)(def).map(|bytes| bytes as i64),
                _ => Some(0),
            }))
        }),
        "pg_indexes_size" => strict(INT8, |call| ok(relation(call, 0)?.map(|_| 0))),
        "pg_database_size" | "pg_tablespace_size" => strict(INT8, |call| {
            let sizes = call.context.model().listed().filter_map(|it| match &it.kind {
                Kind::Table(def) => (call.context.visible.measure)(def),
                _ => None,
            });
            ok(sizes.sum::<u64>() as i64)
        }),
        "pg_size_pretty" => strict(TEXT, |call| ok(pretty(call.int(0)?))),

        "has_table_privilege" => strict(BOOL, |call| on_table(call, |table| table.rights)),
        "has_any_column_privilege" => strict(BOOL, |call| on_table(call, |table| table.rights_in_part)),
        "has_schema_privilege" => strict(BOOL, |call| {
            let schema = call.context.model().schema(call.oid(subject(call)?, REGNAMESPACE)?);
            schema.map(|schema| holds(call, schema.rights)).transpose().map(Datum::from)
        }),
        "has_database_privilege" => strict(BOOL, |call| {
            subject(call)?;
            holds(call, if is_superuser(call) { Rights::ALL } else { Rights::NONE }).map(Datum::from)
        }),
        // A client may call one of these on rows that turn out not to be there.
        _ if name.starts_with("pg_") || name.starts_with("has_") => {
            let returns = if name.starts_with("has_") || name == "pg_has_role" { BOOL } else { TEXT };
            strict(returns, |call| Err(unsupported(format_args!("the function {}", call.name))))
        }
        _ => return None,
    })
}

fn relation<'a>(call: &Call<'a>, at: usize) -> Result<Option<&'a Relation>> {
    Ok(call.context.model().relation(call.oid(at, REGCLASS)?))
}

fn if_found(call: &Call) -> Result<Datum> {
    call.value(0)?;
    ok(call.cast(0, call.result).ok())
}

fn setting(call: &Call) -> Result<Datum> {
    let name = call.text(0)?;
    let missing = || Error::new(Code::BadArgument, format!("there is no setting \"{name}\""));
    call.context.setting(&name).map(Datum::from).ok_or_else(missing)
}

pub fn index_definition(relation: &Relation, index: &Index, table: &Relation, table_name: &str) -> String {
    let (unique, columns) = (if index.is_unique { "UNIQUE " } else { "" }, table.column_list(&index.columns));
    format!("CREATE {unique}INDEX {} ON {table_name} USING btree ({columns})", quote(&relation.name))
}

/// With a column's number, only that column's name.
fn index_text(call: &Call) -> Result<Datum> {
    let Some(relation @ Relation { kind: Kind::Index(index), .. }) = relation(call, 0)? else {
        return Ok(Datum::Null);
    };
    let (model, is_plain) = (call.context.model(), call.values.len() == 1);
    let table = &model.relations[&index.table];
    ok(match if is_plain { 0 } else { call.int(1)? } {
        0 if is_plain => index_definition(relation, index, table, &model.full_name(table)),
        0 => index_definition(relation, index, table, &call.context.name_of(table)),
        number => relation.column(number).map(|column| quote(&column.name)).unwrap_or_default(),
    })
}

fn constraint_text(call: &Call) -> Result<Datum> {
    let model = call.context.model();
    ok(model.constraints.get(&call.oid(0, OID)?).map(|it| {
        let (words, own) = (it.rule.names().1, model.relations[&it.table].column_list(&it.columns));
        match &it.rule {
            Rule::PrimaryKey | Rule::Unique => format!("{words} ({own})"),
            Rule::Check(sql) => format!("{words} ({sql})"),
            Rule::ForeignKey { parent, columns, .. } => {
                let parent = &model.relations[parent];
                format!(
                    "{words} ({own}) REFERENCES {}({})",
                    call.context.name_of(parent),
                    parent.column_list(columns)
                )
            }
        }
    }))
}

fn pretty(bytes: i64) -> String {
    let units = ["bytes", "kB", "MB", "GB", "TB", "PB"].into_iter().zip(0..);
    let mut amounts = units.map(|(unit, power)| ((bytes as f64 / 1024_f64.powi(power)).round(), unit));
    amounts
        .find(|(amount, _)| amount.abs() < 10240.0)
        .map(|(amount, unit)| format!("{amount} {unit}"))
        .unwrap_or_default()
}

fn is_superuser(call: &Call) -> bool {
    call.context.model().role_named(&call.context.visible.user) == Some(SUPERUSER)
}

/// Which argument of a `has_..._privilege` is the object. A user before it must be the session's.
fn subject(call: &Call) -> Result<usize> {
    let has_user = call.values.len() > 2;
    if has_user && call.context.model().role_named(&call.context.visible.user) != Some(call.oid(0, REGROLE)?)
    {
        return Err(unsupported("asking about another user's rights"));
    }
    Ok(has_user.into())
}

fn on_table(call: &Call, rights: fn(&Relation) -> Rights) -> Result<Datum> {
    relation(call, subject(call)?)?.map(|table| holds(call, rights(table))).transpose().map(Datum::from)
}

/// Whether these include any of the privileges that the last argument lists.
fn holds(call: &Call, rights: Rights) -> Result<bool> {
    let listed = call.text(call.values.len().max(2) - 1)?.to_uppercase();
    listed.split(',').try_fold(false, |found, privilege| {
        let needed = match privilege.trim() {
            // Whoever sees a schema may use it.
            "USAGE" | "CONNECT" | "TEMP" | "TEMPORARY" => return Ok(true),
            "SELECT" => Rights::SELECT,
            "INSERT" => Rights::INSERT,
            "UPDATE" => Rights::UPDATE,
            "DELETE" | "TRUNCATE" => Rights::DELETE,
            "REFERENCES" => Rights::REFERENCES,
            "TRIGGER" => Rights::CREATE_TRIGGER,
            "CREATE" => Rights::CREATE_TABLE,
            other => return Err(unsupported(format_args!("the privilege \"{other}\""))),
        };
        Ok(found || rights.has_any(needed))
    })
}
