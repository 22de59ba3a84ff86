//! The views of space: the bytes that each AMP holds.

use rowhash_core::object::{DBC, DatabaseDef};
use rowhash_core::{Lifetime, TableDef};
use rowhash_plan::describe::{CODE, COUNT, Lister, SHORT, SIZE};
use rowhash_plan::{Access, Catalog, Listing, Object, Target};

use super::Dictionary;
use crate::store::space::{Kind, shard_bytes};

/// What one AMP holds of a table, or with none of a whole database.
struct Space<'a> {
    amp: i64,
    database: &'a DatabaseDef,
    table: Option<String>,
    bytes: i64,
    /// In the volatile and the global temporary tables of a user's sessions.
    spool: i64,
    temporary: i64,
}

/// A table's segments and those of its indexes, whether in files or still in the write buffer.
fn table_bytes(dictionary: &Dictionary, table: &TableDef, amps: usize) -> Vec<i64> {
    let mut bytes = vec![0; amps];
    for id in table.subtables().map(|(_, subtable)| subtable.id).chain([table.id]) {
        for (total, shard) in bytes.iter_mut().zip(dictionary.catalog.shards(id)) {
            *total += shard_bytes(&shard) as i64;
        }
    }
    bytes
}

fn spaces<'a>(dictionary: &'a Dictionary, keep: fn(&Space) -> bool) -> Vec<Space<'a>> {
    let (amps, mut rows) = (dictionary.catalog.amp_map().amp_count(), Vec::new());
    for database in dictionary.catalog.databases() {
        let [spool, temporary] = [Kind::Spool, Kind::Temporary]
            .map(|kind| dictionary.catalog.transaction().database().temporary_bytes(&database.name, kind));
        let mut add = |table: Option<&String>, bytes: &[i64]| {
            let of_user = |bytes: &[u64], amp| if table.is_none() { bytes[amp as usize] as i64 } else { 0 };
            rows.extend((0..).zip(bytes).map(|(amp, &bytes)| Space {
                amp,
                database,
                table: table.cloned(),
                bytes,
                spool: of_user(&spool, amp),
                temporary: of_user(&temporary, amp),
            }));
        };
        let mut totals = vec![0; amps];
        for object in dictionary.catalog.snapshot.objects(&database.name) {
            if let Object::Table(table) = object
                && table.lifetime == Lifetime::Permanent
            {
                let bytes = table_bytes(dictionary, table, amps);
                totals.iter_mut().zip(&bytes).for_each(|(total, bytes)| *total += bytes);
                if dictionary.catalog.may_see(object) {
                    add(Some(&table.name), &bytes);
                }
            }
        }
        if Access::of_session(dictionary.catalog).may_see(Target::Database(&database.name)) {
            add(None, &totals);
        }
    }
    rows.retain(keep);
    rows
}

fn owner<'a, 'd>(dictionary: &Dictionary, rows: &'a [Space<'d>]) -> Lister<'a, Space<'d>> {
    Lister::new(rows)
        .column("Vproc", COUNT, |row| row.amp)
        .column("DatabaseName", dictionary.names, |row| &row.database.name)
        .constant("AccountName", dictionary.names, DBC)
}

fn with_table<'a, 'd>(dictionary: &Dictionary, rows: &'a [Space<'d>]) -> Lister<'a, Space<'d>> {
    owner(dictionary, rows).column("TableName", dictionary.names, |row| row.table.as_deref().unwrap_or("All"))
}

/// No peak is recorded, and the spools of queries are in memory. A limit holds for the sum over the AMPs.
fn amounts(dictionary: &Dictionary, lister: Lister<Space>) -> Listing {
    let amps = dictionary.catalog.amp_map().amp_count() as u64;
    let share = |row: &Space, limit: Option<u64>| match limit {
        Some(bytes) if row.table.is_none() => (bytes / amps).try_into().unwrap_or(i64::MAX),
        _ => 0,
    };
    dictionary.finish(
        lister
            .column("MaxPerm", SIZE, |row| share(row, row.database.perm))
            .column("MaxSpool", SIZE, |row| share(row, row.database.spool))
            .column("MaxTemp", SIZE, |row| share(row, row.database.temporary))
            .column("CurrentPerm", SIZE, |row| row.bytes)
            .column("CurrentSpool", SIZE, |row| row.spool)
            .constant("CurrentPersistentSpool", SIZE, 0)
            .column("CurrentTemp", SIZE, |row| row.temporary)
            .column("PeakPerm", SIZE, |row| row.bytes)
            .column("PeakSpool", SIZE, |row| row.spool)
            .constant("PeakPersistentSpool", SIZE, 0)
            .column("PeakTemp", SIZE, |row| row.temporary)
            .nulls("MaxProfileSpool MaxProfileTemp", SIZE)
            .nulls("TrustUserName", dictionary.names)
            .nulls("AppProxyUser", CODE)
            .column("AllocatedPerm", SIZE, |row| share(row, row.database.perm))
            .constant("AllocatedSpool", SIZE, 0)
            .constant("AllocatedTemp", SIZE, 0)
            .constant("PermSkew", SHORT, 0)
            .constant("SpoolSkew", SHORT, 0)
            .constant("TempSkew", SHORT, 0),
    )
}

pub fn table_size(dictionary: &Dictionary) -> Listing {
    let rows = spaces(dictionary, |row| row.table.is_some());
    let lister = with_table(dictionary, &rows);
    dictionary
        .finish(lister.column("CurrentPerm", SIZE, |row| row.bytes).column("PeakPerm", SIZE, |row| row.bytes))
}

pub fn disk_space(dictionary: &Dictionary) -> Listing {
    amounts(dictionary, owner(dictionary, &spaces(dictionary, |row| row.table.is_none())))
}

pub fn all_space(dictionary: &Dictionary) -> Listing {
    amounts(dictionary, with_table(dictionary, &spaces(dictionary, |_| true)))
}
