//! Builds tables and rows, and reads back what the AMPs hold without going through a query.

use rayon::prelude::*;
use rowhash_amp::LiveSegment;
use rowhash_core::hash::RowHasher;
use rowhash_core::{
    BucketBits, Collation, ColumnDef, DataType, Result, RowHash, Rows, TableDef, TableKind, Value, Vector,
    VectorBuilder,
};
use rowhash_engine::{Database, Load, Loaded, Options, Session};

pub use crate::scripts::runner::{files, lines};

pub type Row = Vec<Value>;

pub const TEXT: DataType = DataType::VarChar { length: 1000, collation: Collation::CaseBlind };
/// So little that a few thousand rows go to disk.
pub const TINY_MEMORY: usize = 1 << 20;
pub const AMPLE_MEMORY: usize = 1 << 30;

pub fn options(amps: usize, memory_bytes: usize) -> Options {
    let bucket_bits = Some(BucketBits::Sixteen);
    Options {
        amps: Some(amps),
        bucket_bits,
        memory_bytes: Some(memory_bytes),
        threads: Some(2),
        ..Options::default()
    }
}

pub fn database(amps: usize, memory_bytes: usize) -> Database {
    Database::temporary(&options(amps, memory_bytes)).unwrap()
}

/// The spool files that this process has open in a directory, and that have lost their names.
#[cfg(target_os = "linux")]
pub fn unnamed_files(directory: &std::path::Path) -> Vec<std::fs::Metadata> {
    let start = directory.canonicalize().unwrap().join("spool-").display().to_string();
    let open = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| {
        let link = entry.ok()?.path();
        let file = std::fs::read_link(&link).ok()?.display().to_string();
        (file.starts_with(&start) && file.ends_with("(deleted)")).then(|| link.metadata().ok())?
    });
    open.collect()
}

/// A table `t` of nullable columns `c0`, `c1`..., with a non-unique primary index on the first.
pub fn table(kind: TableKind, types: &[DataType]) -> TableDef {
    let column = |(at, &data_type)| ColumnDef::new(format!("c{at}"), data_type);
    TableDef::new("t", kind, types.iter().enumerate().map(column).collect())
}

pub fn int(value: impl Into<i128>) -> Value {
    Value::Exact(value.into())
}

pub fn text(value: impl Into<String>) -> Value {
    Value::Text(value.into().into_bytes())
}

pub fn columns(table: &TableDef, rows: &[Row]) -> Vec<Vector> {
    let layouts = table.columns.iter().map(|column| column.data_type.layout()).enumerate();
    layouts.map(|(at, layout)| VectorBuilder::from_values(layout, rows.iter().map(|row| &row[at]))).collect()
}

/// Loads rows into `table`, creating it if need be, from several threads.
pub fn load(database: &Database, table: &TableDef, rows: &[Row]) -> Result<Loaded> {
    let load: Load = match database.table(&table.name) {
        Some(_) => database.load(&table.name)?,
        None => database.load_new(table.clone())?,
    };
    database.install(|| rows.par_chunks(1500).try_for_each(|rows| load.append(columns(table, rows))))?;
    load.commit()
}

/// A table's rows as [`sorted`] gives them, once each has been found in its place.
pub fn stored(database: &Database, name: &str) -> Result<Vec<String>> {
    let Some(table) = database.table(name) else { return Ok(Vec::new()) };
    let (survey, index, mut rows) =
        (database.survey(name).unwrap(), &table.primary_index.columns, Vec::new());
    for (amp, shard) in database.amp_map().amps().zip(survey.shards()) {
        for LiveSegment { segment, deleted } in shard.iter() {
            let all = Rows::all(segment.len());
            let columns = (0..table.columns.len()).map(|at| segment.column(at).read(&all));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let key: Vec<_> = index.iter().map(|&at| &columns[at]).collect();
            let mut hasher = RowHasher::new(index.iter().map(|&at| table.columns[at].data_type));
            let hashes = segment.hashes()?.read(&all);
            assert!(
                key.is_empty() || hasher.hash(&key) == hashes,
                "the stored hashes are those of the index"
            );
            assert!(hashes.is_sorted(), "rows are in row-hash order");

            let live = (0..segment.len())
                .filter(|&row| deleted.as_ref().is_none_or(|marks| !marks.contains(row as u32)));
            // Rows that a reconfiguration has moved away stay behind as deleted ones.
            assert!(live.clone().all(|row| database.amp_map().amp_of(RowHash(hashes[row])) == amp));
            rows.extend(live.map(|row| columns.iter().map(|c| c.value(row)).collect()));
        }
    }
    Ok(sorted(&rows))
}

/// Rows in a form and order that can be compared.
pub fn sorted(rows: &[Row]) -> Vec<String> {
    let mut rows: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
    rows.sort();
    rows
}

pub fn query(session: &mut Session, request: &str) -> Vec<String> {
    lines(&session.execute(request).unwrap()).expect("the request ends with a query")
}

/// The number in an environment variable, if it is set.
pub fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

pub fn first_seed() -> u64 {
    setting("ROWHASH_SEED").unwrap_or(0) as u64
}
