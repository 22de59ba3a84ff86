//! The tables that a user may see, and how evenly they lie on the AMPs.
//!
//! Invariant: rows are counted only for a user who may SELECT them. Others get the bytes, as in DBC.TableSizeV.

use std::sync::Arc;

use rowhash_advisor::keys::skew;
use rowhash_core::browse::{Inventory, SeenDef, Visible};
use rowhash_core::object::same;
use rowhash_core::rights::Rights;
use rowhash_core::{AmpId, Code, Error, Lifetime, Result, TableDef, TableKind};
use rowhash_engine::{Session, Size};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Answer, Call};

const TABLES_MAX: usize = 500;
/// Of a table in the list. With more AMPs, a bar is the fullest of several.
const BARS_MAX: usize = 64;
/// Of objects and columns, for completion.
const NAMES_MAX: usize = 50_000;

#[derive(Deserialize)]
pub struct Name {
    pub database: String,
    pub table: String,
}

#[derive(Deserialize)]
pub struct Filter {
    /// Any part of `database.table`, in any case.
    #[serde(default)]
    containing: String,
}

fn browse(session: &mut Session) -> Result<Arc<Visible>> {
    let visible = session.browse()?;
    session.finish().map(|()| visible)
}

/// Each with whether the user may read it.
fn stored(inventory: &Inventory) -> impl Iterator<Item = (&Arc<TableDef>, bool)> {
    inventory.databases.iter().flat_map(|database| &database.objects).filter_map(|object| match &object.def {
        SeenDef::Table(table) if table.lifetime == Lifetime::Permanent => {
            Some((table, object.rights.has_any(Rights::SELECT)))
        }
        _ => None,
    })
}

pub fn find(session: &mut Session, name: &Name) -> Result<(Arc<TableDef>, bool)> {
    let visible = browse(session)?;
    let mut tables = stored(&visible.inventory);
    let found = tables.find(|(it, _)| same(&it.database, &name.database) && same(&it.name, &name.table));
    found.map(|(table, may_read)| (table.clone(), may_read)).ok_or_else(|| {
        let Name { database, table } = name;
        Error::new(Code::NoSuchObject, format!("table \"{database:.128}.{table:.128}\" does not exist"))
    })
}

pub async fn names(call: Call) -> Answer {
    call.beside(None, |session, _| {
        let (visible, mut count) = (browse(session)?, 0);
        let objects = visible.inventory.databases.iter().flat_map(|database| {
            database.objects.iter().map(move |object| match &object.def {
                SeenDef::Table(table) => (&database.name, &table.name, &table.columns[..], Some(table)),
                SeenDef::View(view, columns) => (&database.name, &view.name, &columns[..], None),
            })
        });
        let objects = objects.map_while(|(database, name, columns, table)| {
            count += 1 + columns.len();
            let table = table.filter(|table| table.lifetime == Lifetime::Permanent);
            let columns =
                columns.iter().map(|it| json!({ "name": it.name, "type": it.data_type.to_string() }));
            (count <= NAMES_MAX).then(|| {
                json!({
                    "database": database, "name": name, "columns": Vec::from_iter(columns),
                    "key": table.map(|table| &table.primary_index.columns),
                })
            })
        });
        Ok(json!({ "objects": Vec::from_iter(objects) }))
    })
    .await
}

pub async fn list(call: Call<Filter>) -> Answer {
    call.beside(None, |session, Filter { containing }| {
        let (visible, wanted) = (browse(session)?, containing.to_lowercase());
        let matches =
            |table: &TableDef| format!("{}.{}", table.database, table.name).to_lowercase().contains(&wanted);
        let tables = Vec::from_iter(stored(&visible.inventory).filter(|(table, _)| matches(table)));
        let mut listed = Vec::new();
        // The largest are kept, of any number.
        for some in tables.chunks(TABLES_MAX) {
            session.interrupt().check()?;
            let sizes =
                session.database().table_sizes(&Vec::from_iter(some.iter().map(|(table, _)| &***table)))?;
            listed.extend(
                some.iter().zip(sizes).map(|(&(table, may_read), sizes)| summary(table, may_read, &sizes)),
            );
            listed.sort_by_key(|summary| std::cmp::Reverse(summary["bytes"].as_u64()));
            listed.truncate(TABLES_MAX);
        }
        Ok(json!({ "tables": listed, "count": tables.len() }))
    })
    .await
}

pub async fn one(call: Call<Name>) -> Answer {
    call.beside(None, |session, name| {
        let (table, may_read) = find(session, &name)?;
        let sizes = session.database().table_sizes(&[&table])?.remove(0);
        let each = |part: fn(Size) -> u64| Vec::from_iter(sizes.iter().map(|(_, size)| size.map_or(0, part)));
        let columns = table.columns.iter().map(|column| {
            json!({ "name": column.name, "type": column.data_type.to_string(), "nullable": column.nullable })
        });
        let indexes = table
            .indexes
            .iter()
            .map(|index| json!({ "unique": index.unique, "columns": column_names(&table, &index.columns) }));
        let mut described = summary(&table, may_read, &sizes);
        described["amps"] = Vec::from_iter(sizes.iter().map(|(amp, _)| amp.0)).into();
        described["rows_per_amp"] = json!(may_read.then(|| each(|size| size.rows)));
        described["bytes_per_amp"] = each(|size| size.bytes).into();
        described["columns"] = Vec::from_iter(columns).into();
        described["indexes"] = Vec::from_iter(indexes).into();
        described["partitioning"] = Vec::from_iter(table.partitioning.iter().map(|level| &*level.sql)).into();
        Ok(described)
    })
    .await
}

fn column_names<'a>(table: &'a TableDef, positions: &[usize]) -> Vec<&'a str> {
    positions.iter().map(|&at| &*table.columns[at].name).collect()
}

fn summary(table: &TableDef, may_read: bool, sizes: &[(AmpId, Option<Size>)]) -> Value {
    let weight = |size: Size| if may_read { size.rows } else { size.bytes };
    let weights = Vec::from_iter(sizes.iter().map(|(_, size)| size.map_or(0, weight)));
    let bars = weights.chunks(weights.len().div_ceil(BARS_MAX)).map(|some| some.iter().max());
    let in_service = Vec::from_iter(sizes.iter().filter_map(|(_, size)| *size));
    let index = match &table.primary_index {
        _ if table.has_no_index() => "NoPI",
        index if index.is_amp_only => "PA",
        index if index.unique => "UPI",
        _ => "NUPI",
    };
    json!({
        "database": table.database,
        "name": table.name,
        "kind": if table.kind == TableKind::Multiset { "MULTISET" } else { "SET" },
        "index": index,
        "key": column_names(table, &table.primary_index.columns),
        "rows": may_read.then(|| weights.iter().sum::<u64>()),
        "bytes": in_service.iter().map(|size| size.bytes).sum::<u64>(),
        "skew": skew(&Vec::from_iter(in_service.iter().copied().map(weight))),
        "bars": Vec::from_iter(bars),
        "amp_count": sizes.len(),
        "amps_down": sizes.len() - in_service.len(),
    })
}
