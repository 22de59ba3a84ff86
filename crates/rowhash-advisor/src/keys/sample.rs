//! Some thousand rows of a table, by which columns are combined before all the rows are read.

use foldhash::HashMap;
use rowhash_core::hash::RowHasher;
use rowhash_core::object::name_key;
use rowhash_core::{ColumnDef, DataType, Rows, Vector};

use super::rank::{Wording, is_unfit};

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
    columns: HashMap<Vec<u8>, (Vec<u32>, Wording)>,
}

/// A column of the sample.
struct Sampled {
    position: usize,
    hashes: Vec<u32>,
    is_unfit: bool,
}

impl Sample {
    pub(super) const ROWS_MAX: usize = 16 << 10;
    /// Only an input's first columns are considered.
    pub(super) const COLUMNS_MAX: usize = 64;
    const INDEX_COLUMNS_MAX: usize = 4;
    /// If two rows share a value no more often than this, a few dozen AMPs fill to within a few percent.
    const EVEN_ENOUGH: f64 = 1e-4;
    const TOO_CROWDED: f64 = 1e-2;
    /// Two columns with no repeat between them are taken for a key if chance would have given them so many.
    const REPEATS_MISSED: f64 = 5.0;
    const PAIRS_MAX: usize = 2;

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
            let (hashes, wording) = self.columns.entry(name_key(name)).or_default();
            wording.add(Wording::of(&values, data_type));
            hashes.resize(before, 0);
            hashes.extend(RowHasher::new([data_type]).hash(&[values]));
        }
        while self.rows.len() > Self::ROWS_MAX {
            self.zeros += 1;
            for (hashes, _) in self.columns.values_mut() {
                let mut rows = self.rows.iter();
                hashes.retain(|_| rows.next().is_some_and(|&zeros| zeros >= self.zeros));
            }
            self.rows.retain(|&zeros| zeros >= self.zeros);
        }
    }

    /// For a table that is made without asking: the first column that spreads the rows evenly, or else the few that
    /// do so best together. If the rows are too much alike for any, there is no index.
    pub fn even_index(&self, columns: &[ColumnDef]) -> Vec<usize> {
        let (index, crowding) = self.combine(&self.sampled(columns), self.even_enough());
        match index.is_empty() {
            true => vec![0],
            false if crowding > Self::TOO_CROWDED && self.rows.len() > Self::ROWS_MAX / 4 => Vec::new(),
            false => index,
        }
    }

    /// The keys of several columns that are worth a count: those that look like the table's own key, and those
    /// that spread it evenly where no one column does.
    pub(super) fn combinations(&self, columns: &[ColumnDef]) -> Vec<Vec<usize>> {
        let mut sampled = self.sampled(columns);
        let mut keys = vec![self.combine(&sampled, self.even_enough()).0];
        sampled.retain(|column| !column.is_unfit);
        keys.push(self.combine(&sampled, self.even_enough()).0);
        let pairs = self.unique_pairs(&sampled);
        keys.extend(pairs.is_empty().then(|| self.combine(&sampled, 0.0).0));
        keys.extend(pairs);
        keys.retain(|key| key.len() > 1);
        keys
    }

    /// Measures and free text come last, since nobody joins on them.
    fn sampled(&self, columns: &[ColumnDef]) -> Vec<Sampled> {
        let mut sampled = Vec::from_iter(columns.iter().enumerate().filter_map(|(position, column)| {
            let (mut hashes, wording) = self.columns.get(&name_key(&column.name))?.clone();
            hashes.resize(self.rows.len(), 0);
            Some(Sampled { position, hashes, is_unfit: is_unfit(column.data_type, wording) })
        }));
        sampled.sort_by_key(|column| column.is_unfit);
        sampled
    }

    /// Among few rows, a few that share a key do no harm.
    fn even_enough(&self) -> f64 {
        Self::EVEN_ENOUGH.max(4.0 / self.rows.len().max(1) as f64)
    }

    /// Takes the first of the columns that help most, until the [`crowding`] is down to `enough`. Gives that too.
    fn combine(&self, columns: &[Sampled], enough: f64) -> (Vec<usize>, f64) {
        let with = |keys: &[u64], column: &Sampled| {
            let mix = |(&key, &hash): (&u64, &u32)| {
                (key ^ u64::from(hash)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32)
            };
            Vec::from_iter(keys.iter().zip(&column.hashes).map(mix))
        };
        let (mut index, mut keys, mut so_far) = (Vec::new(), vec![0; self.rows.len()], f64::INFINITY);
        while so_far > enough && index.len() < Self::INDEX_COLUMNS_MAX {
            let scores = Vec::from_iter(columns.iter().map(|column| (column, crowding(with(&keys, column)))));
            let best = scores.iter().map(|&(_, score)| score).fold(f64::INFINITY, f64::min);
            let wanted = if keys.len() > 100 { enough.max(1.25 * best) } else { 1.25 * best };
            match scores.into_iter().find(|&(_, score)| score <= wanted) {
                Some((column, score)) if 1.5 * score < so_far => {
                    (keys, so_far) = (with(&keys, column), score);
                    index.push(column.position);
                }
                _ => break,
            }
        }
        index.sort_unstable();
        (index, so_far)
    }

    /// Any two columns of many values have no repeat in a sample. A real key has none though its values are few.
    fn unique_pairs(&self, columns: &[Sampled]) -> Vec<Vec<usize>> {
        let count = self.rows.len();
        let crowdings = Vec::from_iter(columns.iter().map(|column| crowding(column.hashes.clone())));
        let missed = |&(a, b): &(usize, usize)| crowdings[a] * crowdings[b] * (count * count) as f64 / 2.0;
        let mut pairs = Vec::from_iter((0..columns.len()).flat_map(|b| (0..b).map(move |a| (a, b))));
        pairs.retain(|pair| missed(pair) >= Self::REPEATS_MISSED);
        pairs.sort_by(|a, b| missed(b).total_cmp(&missed(a)));
        let is_unique = |&(a, b): &(usize, usize)| {
            let mut seen = foldhash::HashSet::default();
            columns[a].hashes.iter().zip(&columns[b].hashes).all(|(&a, &b)| seen.insert((a, b)))
        };
        let pairs = pairs.into_iter().filter(is_unique).take(Self::PAIRS_MAX);
        pairs.map(|(a, b)| vec![columns[a].position, columns[b].position]).collect()
    }
}

/// The chance that two rows have one key.
fn crowding<T: Ord>(mut keys: Vec<T>) -> f64 {
    keys.sort_unstable();
    let pairs: usize = keys.chunk_by(T::eq).map(|equal| equal.len() * (equal.len() - 1)).sum();
    pairs as f64 / (keys.len() * keys.len()).max(1) as f64
}
