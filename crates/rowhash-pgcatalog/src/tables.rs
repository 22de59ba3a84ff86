//! The tables and views that a catalog query can read. Each is made when first read, and then kept.
//!
//! Invariant: a table is empty only if nothing here is of its kind. One that we cannot fill is refused.

mod information;
mod library;
mod objects;
mod views;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::datasource::MemTable;
use datafusion_pg_catalog::pg_catalog::ArrowTable;
use rowhash_core::pg_type::PgType;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, Result};

use crate::context::{Context, explain, unsupported};
use crate::datum::{Datum, array};
use crate::model::{Column, Kind, Relation, SUPERUSER};
use crate::run::BATCH_ROWS;
use crate::system::{INFORMATION_SCHEMA, PG_CATALOG, system};
use crate::types::{self, BOOL, CHAR, INT2, INT4, NAME, OID, TEXT, type_named, type_of};

/// PostgreSQL's views have oids from here, and its tables below.
const FIRST_VIEW_OID: u32 = 12000;

/// The values of some of the columns. All rows of a table give the same ones.
type Row = Vec<(&'static str, Datum)>;
type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

macro_rules! row {
    ($($column:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($column), $crate::datum::Datum::from($value))),*]
    };
}
use row;

struct Table {
    name: &'static str,
    schema: SchemaRef,
    source: Source,
}

enum Source {
    Nothing,
    /// PostgreSQL's own rows.
    Library(&'static ArrowTable, OnceLock<Arc<MemTable>>),
    /// They rest only on the model and the name of the database.
    Model(fn(&Context) -> Rows<'_>),
    Session(fn(&Context) -> Rows<'_>),
}

impl Table {
    /// Each column is `name:type`, or `name@what` for names that match in any case, or just `name` for text.
    fn new(name: &'static str, columns: &str, source: Source) -> Self {
        let field = |column: &str| match (column.split_once(':'), column.split_once('@')) {
            (Some((name, "char")), _) => types::field(name, CHAR, None),
            (Some((name, written)), _) => {
                types::field(name, type_named(written).expect("it is a type"), None)
            }
            (_, Some((name, names))) => types::field(name, NAME, Some(names)),
            _ => types::field(column, TEXT, None),
        };
        Self {
            name,
            schema: Schema::new(Vec::from_iter(columns.split_whitespace().map(field))).into(),
            source,
        }
    }
}

/// By schema and name.
static TABLES: LazyLock<HashMap<(u32, &str), Table>> = LazyLock::new(|| {
    let catalog = library::tables().into_iter().chain(objects::tables()).chain(views::tables());
    let information = information::tables().into_iter().map(|table| (INFORMATION_SCHEMA, table));
    let all = catalog.map(|table| (PG_CATALOG, table)).chain(information);
    all.map(|(schema, table)| ((schema, table.name), table)).collect()
});

/// How the catalog lists its own tables.
pub fn relations() -> &'static [Relation] {
    static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
        let column = |field: &Arc<Field>| {
            let oid = type_of(field);
            let size = system().types[&oid].length.int().unwrap_or(-1) as i16;
            Column::new(field.name(), PgType { oid, size, modifier: -1 })
        };
        Vec::from_iter(TABLES.iter().filter_map(|(&(schema, name), table)| {
            let oid = system().relation(schema, name)?;
            Some(Relation {
                oid,
                schema,
                name: name.into(),
                owner: SUPERUSER,
                comment: None,
                columns: table.schema.fields().iter().map(column).collect(),
                rights: Rights::SELECT,
                rights_in_part: Rights::SELECT,
                kind: Kind::Catalog { is_view: oid >= FIRST_VIEW_OID },
            })
        }))
    });
    &RELATIONS
}

pub fn open(context: &Context, schema_name: &str, name: &str) -> Result<Arc<MemTable>> {
    let schema = match schema_name {
        "pg_catalog" => PG_CATALOG,
        "information_schema" => INFORMATION_SCHEMA,
        _ => 0,
    };
    let oid = system().relation(schema, name);
    let Some((_, table)) = TABLES.iter().find(|(key, _)| **key == (schema, name)) else {
        let missing =
            || Error::new(Code::NoSuchObject, format!("object \"{schema_name}.{name}\" does not exist"));
        return Err(oid.map_or_else(missing, |_| unsupported(format_args!("{schema_name}.{name}"))));
    };
    let oid = oid.unwrap_or_default();
    let build = |rows| build(&table.schema, rows, oid < FIRST_VIEW_OID);
    match &table.source {
        Source::Nothing => build(Box::new(std::iter::empty())),
        Source::Session(rows) => build(rows(context)),
        Source::Library(stored, kept) => {
            let made = kept.get().cloned().map_or_else(|| library::copy(table, stored), Ok)?;
            Ok(kept.get_or_init(|| made).clone())
        }
        Source::Model(rows) => {
            let kept = || context.model().tables.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((_, made)) = kept().get(&oid).filter(|(database, _)| *database == context.database) {
                return Ok(made.clone());
            }
            let made = build(rows(context))?;
            kept().insert(oid, (context.database.clone(), made.clone()));
            Ok(made)
        }
    }
}

/// A column that the rows leave out is NULL. In a table, as against a view, it is zero if its type has that.
fn build(schema: &SchemaRef, mut rows: Rows, has_zeros: bool) -> Result<Arc<MemTable>> {
    let mut batches = Vec::new();
    loop {
        let mut chunk = Vec::from_iter(rows.by_ref().take(BATCH_ROWS));
        let Some(first) = chunk.first() else { return table_of(schema, batches) };
        let given = Vec::from_iter(first.iter().map(|(name, _)| *name));
        debug_assert!(given.iter().all(|name| schema.index_of(name).is_ok()), "{given:?}");
        let column = |field: &Arc<Field>| match given.iter().position(|name| name == field.name()) {
            Some(at) => chunk.iter_mut().map(|row| std::mem::take(&mut row[at].1)).collect(),
            None => {
                let blank = match type_of(field) {
                    BOOL if has_zeros => false.into(),
                    INT2 | INT4 | OID if has_zeros => 0.into(),
                    CHAR if has_zeros => "".into(),
                    _ => Datum::Null,
                };
                vec![blank; chunk.len()]
            }
        };
        batches.push(batch_of(schema, schema.fields().iter().map(column))?);
    }
}

pub fn batch_of(schema: &SchemaRef, columns: impl Iterator<Item = Vec<Datum>>) -> Result<RecordBatch> {
    let arrays = columns.zip(schema.fields()).map(|(values, field)| array(&values, field.data_type()));
    RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)
        .map_err(|cause| explain(cause.into()))
}

pub fn table_of(schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<MemTable>> {
    Ok(MemTable::try_new(schema.clone(), vec![batches]).map_err(explain)?.into())
}
