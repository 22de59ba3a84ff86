//! Ranks the primary indexes that a table could have, in one pass over its rows.
//!
//! ```text
//! sample      some thousand rows, which choose the combinations to try, and the index of a table that a load creates
//! tally       one candidate's rows per AMP, values and row hashes
//! rank        what speaks for and against it
//! placement   whether Teradata would put each row on the same AMP
//! stored      the rows of a table in a database
//! ```
//!
//! Invariant: rows per AMP, skew and NULLs are exact. Any other figure is too, unless its candidate names it as
//! estimated. Memory does not grow with the rows.

mod placement;
mod rank;
mod sample;
mod stored;
mod tally;

use std::sync::Arc;

use rayon::prelude::*;
use rowhash_core::{AmpMap, BucketBits, Code, Error, Lifetime, Result, TableDef, Vector};
use rowhash_engine::Database;
use serde::{Deserialize, Serialize};

pub use self::placement::Placement;
pub use self::rank::Grade;
pub(crate) use self::rank::busiest_by_chance;
pub use self::sample::Sample;
pub use self::stored::advise_table;
use self::tally::Tally;

/// For all candidates together, unless the options give a limit or the database has less to spare.
const MEMORY_BYTES: usize = 2 << 30;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// By default those of the database.
    pub amps: Option<usize>,
    pub bucket_bits: Option<BucketBits>,
    /// More candidates, by their columns' names.
    pub keys: Vec<Vec<String>>,
    /// Whether those and the table's own index are the only candidates, so that no other column is read.
    pub only_keys: bool,
    /// For counting values, outside the database's budget. With more, figures stay exact for larger tables.
    #[serde(skip)]
    pub memory_bytes: Option<usize>,
}

impl Options {
    /// The database's own hash map, unless another number of AMPs or of buckets is asked for.
    pub fn map(&self, database: &Database) -> Result<Arc<AmpMap>> {
        let own = database.amp_map();
        let (amps, bits) =
            (self.amps.unwrap_or(own.amp_count()), self.bucket_bits.unwrap_or(own.bucket_bits()));
        let is_own = (amps, bits) == (own.amp_count(), own.bucket_bits());
        if is_own { Ok(own) } else { AmpMap::new(amps, bits).map(Arc::new) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub table: String,
    pub rows: u64,
    pub amps: usize,
    pub bucket_bits: u32,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// What gives the table the best candidate. It is empty if the table has that already.
    pub ddl: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub columns: Vec<String>,
    pub skew: f64,
    pub grade: Grade,
    /// Short phrases, the weightiest first.
    pub reasons: Vec<String>,
    pub types: Vec<String>,
    /// Its clause in CREATE TABLE.
    pub index: String,
    /// Whether the table has it now.
    pub current: bool,
    pub placement: Placement,
    /// Whether no two rows have one value. NULL counts as a value here.
    pub unique: bool,
    /// Without the key that is NULL throughout.
    pub distinct: u64,
    /// The rows that have a NULL in any of the columns.
    pub nulls: u64,
    /// The mean, over the row hashes that occur.
    pub rows_per_hash: f64,
    pub rows_per_hash_max: u64,
    /// The distinct values, less their distinct row hashes.
    pub collisions: u64,
    /// Heaviest first. A value that has one row is not listed.
    pub heaviest: Vec<Heavy>,
    /// The fields that are not exact.
    pub estimated: Vec<&'static str>,
    pub rows_per_amp: Vec<u64>,
    /// Of the columns, in the table.
    #[serde(skip)]
    pub positions: Vec<usize>,
    /// Whether the options named it.
    #[serde(skip)]
    pub is_asked_for: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Heavy {
    /// For each column, as the shell prints it but cut if it is long. `None` is NULL.
    pub values: Vec<Option<String>>,
    pub rows: u64,
}

impl Candidate {
    pub fn is_estimated(&self, field: &str) -> bool {
        self.estimated.contains(&field)
    }

    /// Whether these rows are known to fit a unique index, and the columns look meant to.
    pub fn suits_unique_index(&self) -> bool {
        let is_certain = self.unique && !self.is_estimated("unique");
        is_certain && self.nulls == 0 && self.distinct > 1 && self.grade == Grade::Good
    }
}

/// Teradata's skew factor: 100 × (1 - the mean / the most). 0 is even, and 100 is never reached.
pub fn skew(rows_per_amp: &[u64]) -> f64 {
    let mean = rows_per_amp.iter().sum::<u64>() as f64 / rows_per_amp.len() as f64;
    match rows_per_amp.iter().max() {
        None | Some(0) => 0.0,
        Some(&most) => (10_000.0 * (1.0 - mean / most as f64)).round() / 100.0,
    }
}

/// `1234567` as `1,234,567`.
pub fn thousands(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        more => format!("{},{:03}", thousands(more), number % 1000),
    }
}

/// The candidates of one table, while its rows go by.
pub struct Profile<'a> {
    database: &'a Database,
    table: &'a TableDef,
    map: &'a AmpMap,
    /// The table's columns that some candidate has, ascending.
    columns: Vec<usize>,
    asked: Vec<Vec<usize>>,
    tallies: Vec<Tally<'a>>,
}

impl<'a> Profile<'a> {
    /// `table` has no primary index if it has yet to be created. `map` is [`Options::map`].
    pub fn new(
        database: &'a Database,
        table: &'a TableDef,
        map: &'a AmpMap,
        sample: &Sample,
        options: &Options,
    ) -> Result<Self> {
        let asked = options.keys.iter().map(|names| positions(table, names)).collect::<Result<Vec<_>>>()?;
        let mut keys = asked.clone();
        keys.extend((!table.has_no_index()).then(|| table.primary_index.columns.clone()));
        if !options.only_keys {
            keys.extend((0..table.columns.len()).map(|position| vec![position]));
            keys.extend(table.indexes.iter().filter(|it| it.unique).map(|it| it.columns.clone()));
            keys.extend(table.references.iter().map(|it| it.columns.clone()));
            keys.extend(sample.combinations(&table.columns));
        }
        // The order of a key's columns does not change its hash.
        let mut seen = foldhash::HashSet::default();
        keys.retain(|key| seen.insert(sorted(key)));
        let mut columns = sorted(&keys.concat());
        columns.dedup();

        let bytes = options.memory_bytes.unwrap_or_else(|| MEMORY_BYTES.min(database.memory_bytes() / 4));
        let bytes = bytes / keys.len().max(1);
        let tallies = keys.into_iter().map(|key| Tally::new(table, key, map.of(table), bytes)).collect();
        Ok(Self { database, table, map, columns, asked, tallies })
    }

    /// The table's columns that [`Self::add`] takes: all of them, unless the options have `only_keys`.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Takes at least one row, from any thread.
    pub fn add(&self, rows: &[Vector]) {
        let column = |position| &rows[self.columns.binary_search(position).expect("it is among them")];
        self.tallies.iter().for_each(|tally| tally.add(&Vec::from_iter(tally.positions.iter().map(column))));
    }

    /// Its DDL alters the table.
    pub fn finish(self) -> Advice {
        let Self { database, table, map, asked, tallies, .. } = self;
        let (asked, own) = (Vec::from_iter(asked.iter().map(|it| sorted(it))), &table.primary_index.columns);
        let weighed = tallies.into_par_iter().with_max_len(1).map(|tally| {
            let (mut candidate, wordings) = tally.finish();
            let key = sorted(&candidate.positions);
            (candidate.is_asked_for, candidate.current) = (asked.contains(&key), key == sorted(own));
            (rank::weigh(&mut candidate, table, &wordings), candidate)
        });
        let mut weighed: Vec<_> = database.install(|| weighed.collect());
        weighed
            .sort_by(|(a, first), (b, second)| a.total_cmp(b).then(first.positions.cmp(&second.positions)));
        let mut candidates = Vec::from_iter(weighed.into_iter().map(|(_, candidate)| candidate));
        let mut notes = rank::notes(table, &candidates);
        let is_as_new =
            AmpMap::new(map.amp_count(), map.bucket_bits()).is_ok_and(|new| map.places_like(&new));
        if table.sparse.is_some() || !is_as_new {
            let why = if table.sparse.is_some() {
                "The table's map is sparse"
            } else {
                "The database has lost AMPs"
            };
            notes.push(format!("{why}, so its buckets are not dealt as Teradata is known to deal them."));
            candidates.iter_mut().for_each(|it| it.placement = Placement::Alike);
        }
        // What was unique becomes a secondary index, and the new index promises nothing of rows yet to come.
        let unique = if table.primary_index.unique { "NOT UNIQUE " } else { "" };
        let alter =
            |best: &Candidate| format!("ALTER TABLE {} MODIFY {unique}{};", sql_name(table), best.index);
        Advice {
            table: table.name.clone(),
            rows: candidates.first().map_or(0, |it| it.rows_per_amp.iter().sum()),
            amps: map.of(table).amps().count(),
            bucket_bits: map.bucket_bits().get(),
            ddl: candidates.first().filter(|best| !best.current).map(alter).unwrap_or_default(),
            notes,
            candidates,
        }
    }
}

fn positions(table: &TableDef, names: &[String]) -> Result<Vec<usize>> {
    let position = |name: &String| {
        table.column(name).ok_or_else(|| {
            let all = Vec::from_iter(table.columns.iter().map(|column| &*column.name)).join(", ");
            Error::new(Code::NoSuchColumn, format!("column \"{name}\" does not exist"))
                .detail(format!("The columns are {all:.2000}."))
        })
    };
    let key = names.iter().map(position).collect::<Result<Vec<_>>>()?;
    if !(1..=TableDef::INDEX_COLUMNS_MAX).contains(&key.len()) || !sorted(&key).is_sorted_by(|a, b| a < b) {
        let message = format!("a key has 1 to {} columns, each once", TableDef::INDEX_COLUMNS_MAX);
        return Err(Error::new(Code::BadInput, message).within(format!("({})", names.join(", "))));
    }
    Ok(key)
}

fn sorted(positions: &[usize]) -> Vec<usize> {
    let mut sorted = positions.to_vec();
    sorted.sort_unstable();
    sorted
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn sql_name(table: &TableDef) -> String {
    match table.lifetime {
        Lifetime::Volatile { .. } => quoted(&table.name),
        _ => format!("{}.{}", quoted(&table.database), quoted(&table.name)),
    }
}

/// Names as SQL lists them.
fn listed(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ")
}
