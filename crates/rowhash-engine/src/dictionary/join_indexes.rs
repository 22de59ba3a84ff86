//! DBC.JoinIndicesV: each base table with each of its join indexes and hash indexes.

use rowhash_plan::describe::{CODE, Lister};
use rowhash_plan::{Listing, Object};

use super::{Dictionary, created};

pub fn join_indices(dictionary: &Dictionary) -> Listing {
    let (catalog, names, mut rows) = (dictionary.catalog, dictionary.names, Vec::new());
    for table in dictionary.tables() {
        let found = table
            .join_indexes
            .iter()
            .filter_map(|it| Some((it, catalog.snapshot.object(&it.database, &it.name)?)));
        rows.extend(found.map(|(listed, index): (_, &Object)| (table, listed, index)));
    }
    let lister = Lister::new(&rows)
        .column("DatabaseName", names, |(table, ..)| &table.database)
        .column("TableName", names, |(table, ..)| &table.name)
        .column("JoinIdxDatabaseName", names, |(_, listed, _)| &listed.database)
        .column("JoinIdxName", names, |(_, listed, _)| &listed.name)
        .column("IndexType", CODE, |(_, listed, _)| if listed.is_hash_index { "N" } else { "J" });
    let lister = dictionary.creator(lister, |(.., index)| index.notes());
    dictionary.finish(created(lister, |(.., index)| index.notes()))
}
