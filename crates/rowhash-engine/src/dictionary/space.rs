//! The views of space: the bytes that each AMP holds, on whichever node. Fallback copies are not counted.

use rowhash_core::object::{DBC, DatabaseDef};
use rowhash_core::{AmpId, Lifetime};
use rowhash_plan::describe::{CODE, COUNT, Lister, SHORT, SIZE};
use rowhash_plan::{Access, Catalog, Listing, Target};

use super::{Dictionary, table};

/// What one AMP holds of a table, or with none of a whole database.
struct Space<'a> {
    amp: i64,
    database: &'a DatabaseDef,
    table: Option<&'a str>,
    bytes: i64,
    /// In the volatile and the global temporary tables of a user's sessions.
    spool: i64,
    temporary: i64,
}

/// A table has a row for each AMP of its map on which its rows are in service.
fn spaces<'a>(dictionary: &'a Dictionary, keep: fn(&Space) -> bool) -> Vec<Space<'a>> {
    let (catalog, mut rows) = (dictionary.catalog, Vec::new());
    let (map, epoch) = (catalog.amp_map(), catalog.transaction().epoch());
    let stored = |database: &'a DatabaseDef| {
        let objects = catalog.snapshot.objects(&database.name);
        objects.filter_map(|object| {
            Some((object, table(object).filter(|it| it.lifetime == Lifetime::Permanent)?))
        })
    };
    let databases = Vec::from_iter(catalog.databases().map(|def| &**def));
    let tables = Vec::from_iter(databases.iter().flat_map(|&def| stored(def)).map(|(_, table)| table));
    let mut sizes = catalog.gathered(|it| it.database().sizes(epoch, Some(it.id()), &tables)).into_iter();
    let in_sessions =
        catalog.gathered(|it| it.temporary_bytes(databases.iter().map(|def| def.name.clone()).collect()));
    for (&database, [spool, temporary]) in databases.iter().zip(in_sessions) {
        let row = |amp: AmpId, table, bytes: u64| Space {
            amp: amp.0.into(),
            database,
            table,
            bytes: bytes as i64,
            spool: 0,
            temporary: 0,
        };
        let mut totals = vec![0; map.amp_count()];
        for ((object, table), sizes) in stored(database).zip(&mut sizes) {
            totals.iter_mut().zip(&sizes).for_each(|(total, size)| *total += size.bytes);
            if catalog.may_see(object) {
                let own = map.of(table);
                let amps = own.amps().filter(|&amp| epoch.topology.serving(table, amp).is_ok());
                rows.extend(amps.map(|amp| row(amp, Some(&*table.name), sizes[amp.index()].bytes)));
            }
        }
        if Access::of_session(catalog).may_see(Target::Database(&database.name)) {
            rows.extend(map.amps().map(|amp| Space {
                spool: spool[amp.index()] as i64,
                temporary: temporary[amp.index()] as i64,
                ..row(amp, None, totals[amp.index()])
            }));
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
    owner(dictionary, rows).column("TableName", dictionary.names, |row| row.table.unwrap_or("All"))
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
