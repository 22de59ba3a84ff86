//! Designs a table for files that have none.
//!
//! Invariant: the table loses nothing. It is MULTISET, and the types of text come from every row of every file.
//! Only the primary index is chosen from a sample.

use std::collections::HashMap;

use rowhash_core::hash::RowHasher;
use rowhash_core::object::name_key;
use rowhash_core::{ColumnDef, DataType, Lifetime, Result, Rows, TableDef, TableKind, Vector};

use super::text::Found;
use super::{Input, bad_input};
use crate::connection::{identifier, sql_name};

/// A table with no columns yet, from `table` or `database.table`.
pub fn named(written: &str) -> Result<TableDef> {
    if written.trim().is_empty() {
        return Err(bad_input("a table needs a name"));
    }
    let (database, name) = written.split_once('.').unwrap_or(("", written));
    Ok(TableDef { database: database.into(), ..TableDef::new(name, TableKind::Multiset, Vec::new()) })
}

/// One that lasts until it is dropped or its session ends.
pub fn volatile(name: &str, columns: Vec<ColumnDef>) -> TableDef {
    let lifetime = Lifetime::Volatile { preserves_rows: true };
    TableDef { lifetime, ..TableDef::new(name, TableKind::Multiset, columns) }
}

/// Gives `table` its columns and its primary index. The first file has the columns, but JSON may add to them.
pub fn table(mut table: TableDef, inputs: &mut [Input]) -> Result<TableDef> {
    // A file that is queried in place need not be sorted.
    let (mut sample, wants_index) = (Sample::default(), table.lifetime == Lifetime::Permanent);
    if let Some(Input::Parquet(file)) = inputs.first() {
        table.columns = file.columns();
        wants_index.then(|| file.sample(&mut sample)).transpose()?;
    } else {
        let mut found = Vec::<Found>::new();
        for (number, input) in inputs.iter_mut().enumerate() {
            let Input::Text(file) = input else { continue };
            for (name, more) in file.survey(None, wants_index.then_some(&mut sample))? {
                match super::columns::find(&table, &name).filter(|_| number > 0) {
                    Some(position) => found[position].merge(more),
                    None if number == 0 || file.is_json() => {
                        table.columns.push(ColumnDef::new(name, DataType::Null));
                        found.push(more);
                    }
                    None => {}
                }
            }
        }
        table.columns.iter_mut().zip(found).for_each(|(column, found)| column.data_type = found.data_type());
    }
    if table.columns.is_empty() {
        return Err(bad_input("the input has no columns to create the table from"));
    }
    table.primary_index.columns = if wants_index { sample.even_index(&table.columns) } else { Vec::new() };
    Ok(table)
}

/// The SQL that creates a table made here.
pub fn create_statement(table: &TableDef) -> String {
    let column = |column: &ColumnDef| format!("    {} {}", identifier(&column.name), column.data_type);
    let columns = Vec::from_iter(table.columns.iter().map(column)).join(",\n");
    let index = table.primary_index.columns.iter().map(|&at| identifier(&table.columns[at].name));
    let (name, index) = (sql_name(table), Vec::from_iter(index).join(", "));
    let index = if index.is_empty() { "NO PRIMARY INDEX".into() } else { format!("PRIMARY INDEX ({index})") };
    let (lifetime, ending) = match table.lifetime {
        Lifetime::Permanent => ("", ""),
        _ => ("VOLATILE ", " ON COMMIT PRESERVE ROWS"),
    };
    format!("CREATE MULTISET {lifetime}TABLE {name} (\n{columns}\n) {index}{ending};")
}

/// The row hash of each value in some thousand rows, spread over all the input.
///
/// A row is in it if the hash of its number ends in enough zeros, and more are asked for whenever it is full.
/// So it is the same in whatever order the rows come.
#[derive(Default)]
pub struct Sample {
    zeros: u32,
    /// The zeros that each row has.
    rows: Vec<u32>,
    /// By the key of a column's name. Rows past a column's end have NULL.
    columns: HashMap<Vec<u8>, Vec<u32>>,
}

impl Sample {
    const ROWS_MAX: usize = 16 << 10;
    /// Only an input's first columns are considered.
    const COLUMNS_MAX: usize = 64;
    const INDEX_COLUMNS_MAX: usize = 4;
    /// If two rows share a value no more often than this, a few dozen AMPs fill to within a few percent.
    const EVEN_ENOUGH: f64 = 1e-4;
    const TOO_CROWDED: f64 = 1e-2;

    /// Offers rows that are numbered from `first`. `column` gives the values that some of them have.
    pub fn add(
        &mut self,
        first: u64,
        rows: usize,
        names: &[String],
        column: impl Fn(usize, &Rows) -> Option<(Vector, DataType)>,
    ) {
        let zeros = |row: u32| fastrand::Rng::with_seed(first + u64::from(row)).u64(..).trailing_zeros();
        let chosen = Vec::from_iter((0..rows as u32).filter(|&row| zeros(row) >= self.zeros));
        let before = self.rows.len();
        self.rows.extend(chosen.iter().map(|&row| zeros(row)));
        let chosen = Rows::List(chosen);
        for (position, name) in names.iter().enumerate().take(Self::COLUMNS_MAX) {
            let Some((values, data_type)) = column(position, &chosen) else { continue };
            let hashes = self.columns.entry(name_key(name)).or_default();
            hashes.resize(before, 0);
            hashes.extend(RowHasher::new([data_type]).hash(&[values]));
        }
        while self.rows.len() > Self::ROWS_MAX {
            self.zeros += 1;
            for hashes in self.columns.values_mut() {
                let mut rows = self.rows.iter();
                hashes.retain(|_| rows.next().is_some_and(|&zeros| zeros >= self.zeros));
            }
            self.rows.retain(|&zeros| zeros >= self.zeros);
        }
    }

    /// The first column that spreads the rows evenly, or else the few that do so best together. Measures come
    /// last, since nobody joins on them. If the rows are too much alike for any, there is no index.
    fn even_index(&self, columns: &[ColumnDef]) -> Vec<usize> {
        let hashes = |position: usize| self.columns.get(&name_key(&columns[position].name));
        let mut candidates =
            Vec::from_iter((0..columns.len()).filter(|&position| hashes(position).is_some()));
        candidates.sort_by_key(|&position| match columns[position].data_type {
            DataType::Float => true,
            other => other.scale().is_some_and(|scale| scale > 0),
        });
        let count = self.rows.len();
        let with = |keys: &[u64], position: usize| {
            let hash =
                |row: usize| hashes(position).and_then(|it| it.get(row)).map_or(0, |&it| u64::from(it));
            let mix = |row| (keys[row] ^ hash(row)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32);
            Vec::from_iter((0..count).map(mix))
        };
        // The chance that two rows have one key.
        let crowding = |mut keys: Vec<u64>| {
            keys.sort_unstable();
            let pairs: usize = keys.chunk_by(u64::eq).map(|equal| equal.len() * (equal.len() - 1)).sum();
            pairs as f64 / (count * count).max(1) as f64
        };
        // Among few rows, a few that share a key do no harm.
        let enough = Self::EVEN_ENOUGH.max(4.0 / count.max(1) as f64);

        let (mut index, mut keys, mut so_far) = (Vec::new(), vec![0; count], f64::INFINITY);
        while so_far > enough && index.len() < Self::INDEX_COLUMNS_MAX {
            let scores = Vec::from_iter(candidates.iter().map(|&at| (at, crowding(with(&keys, at)))));
            let best = scores.iter().map(|&(_, score)| score).fold(f64::INFINITY, f64::min);
            let wanted = if count > 100 { enough.max(1.25 * best) } else { 1.25 * best };
            match scores.into_iter().find(|&(_, score)| score <= wanted) {
                Some((position, score)) if 1.5 * score < so_far => {
                    (keys, so_far) = (with(&keys, position), score);
                    index.push(position);
                }
                _ => break,
            }
        }
        index.sort_unstable();
        match index.is_empty() {
            true => vec![0],
            false if so_far > Self::TOO_CROWDED && count > Self::ROWS_MAX / 4 => Vec::new(),
            false => index,
        }
    }
}
