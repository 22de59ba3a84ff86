//! Counts one candidate's rows, values and row hashes.
//!
//! ```text
//! rows --> repeats --> values with their rows --+--> rows per AMP
//!    \______ or as they are, if few repeat ____/ +--> census      distinct values, collisions
//!                                                 +--> heavy       the heaviest values
//! ```
//!
//! A value is known by a [`Key`]. Hashing is done outside the locks, and there is one set of counts however many
//! threads feed it.

mod census;
mod heavy;
mod repeats;

use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::quality::FixedState;
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::PoolMemo;
use rowhash_core::{DataType, RowHash, TableDef, TableMap, Values, Vector, simd};

use self::census::Census;
use self::heavy::Frequent;
use self::repeats::Dense;
use super::rank::{Grade, Wording};
use super::{Candidate, Placement, listed, skew};

/// A value's row hash, scrambled one to one, above 32 bits of another hash. Two values are taken for one only if
/// both agree, which befalls one collision in four billion.
type Key = u64;

/// The key that is NULL throughout.
const NULL: Key = 0;

pub struct Tally<'a> {
    /// Of its columns, in the table.
    pub positions: Vec<usize>,
    table: &'a TableDef,
    types: Vec<DataType>,
    map: TableMap<'a>,
    dense: Mutex<Dense>,
    wordings: Mutex<Vec<Wording>>,
    counts: Mutex<Counts>,
}

struct Counts {
    /// By the AMP's number, even under a sparse map.
    rows_per_amp: Vec<u64>,
    nulls: u64,
    placement: Placement,
    census: Census,
    frequent: Frequent,
}

impl<'a> Tally<'a> {
    /// It keeps to about `bytes` of memory, beside a count for each AMP.
    pub fn new(table: &'a TableDef, positions: Vec<usize>, map: TableMap<'a>, bytes: usize) -> Self {
        let counts = Counts {
            rows_per_amp: vec![0; map.amps().last().map_or(0, |last| last.index() + 1)],
            nulls: 0,
            placement: Placement::Exact,
            census: Census::new(bytes / 8 * 5),
            frequent: Frequent::new(bytes / 8 / positions.len()),
        };
        Self {
            types: positions.iter().map(|&position| table.columns[position].data_type).collect(),
            dense: Dense::new(bytes / 4).into(),
            wordings: vec![Wording::default(); positions.len()].into(),
            counts: counts.into(),
            positions,
            table,
            map,
        }
    }

    /// `key` has a vector for each of its columns.
    pub fn add(&self, key: &[&Vector]) {
        for ((wording, field), &data_type) in lock(&self.wordings).iter_mut().zip(key).zip(&self.types) {
            wording.add(Wording::of(field, data_type));
        }
        let &[field] = key else { return self.count(key, None) };
        match &field.values {
            Values::Int(values, bounds) if lock(&self.dense).add(values, *bounds, field.nulls.as_deref()) => {
            }
            Values::Text(texts) if let Some((values, rows)) = repeats::of_text(field, texts) => {
                self.count(&[&values], Some(&rows));
            }
            _ => self.count(key, None),
        }
    }

    /// `rows` has the rows that each value stands for, if that is not always one.
    fn count(&self, key: &[&Vector], rows: Option<&[u64]>) {
        let hashes = RowHasher::new(self.types.iter().copied()).hash(key);
        let keys = simd::zip(&hashes, &self.checks(key), |hash, check| {
            u64::from((hash ^ hash >> 16).wrapping_mul(0x85EB_CA6B).rotate_left(13).wrapping_mul(0xC2B2_AE35))
                << 32
                | check >> 32
        });
        let weight = |value: usize| rows.map_or(1, |rows| rows[value]);
        let nulls = match key.iter().any(|field| field.nulls.is_some()) {
            true => (0..keys.len()).filter(|&at| key.iter().any(|field| field.is_null(at))).map(weight).sum(),
            false => 0,
        };
        let amps = simd::map(&hashes, |hash| self.map.amp_of(RowHash(hash)));
        let placement = Placement::of(&self.types, key);

        let counts = &mut *lock(&self.counts);
        amps.iter().enumerate().for_each(|(value, amp)| counts.rows_per_amp[amp.index()] += weight(value));
        counts.nulls += nulls;
        counts.placement = counts.placement.max(placement);
        counts.census.add(&keys, rows);
        counts.frequent.add(&keys, rows, key);
    }

    /// A hash that owes nothing to the row hash, in the upper half of each word. It is 0 for [`NULL`] alone.
    fn checks(&self, key: &[&Vector]) -> Vec<u64> {
        let fields = key.iter().zip(&self.types).map(|(field, data_type)| {
            let words = match &field.values {
                Values::Int(values, _) => simd::map(values, |value| value as u64),
                // It must agree with a narrow vector's.
                Values::Wide(values) => simd::map(values, |value| {
                    value as u64 ^ mix(((value - i128::from(value as i64)) >> 64) as u64)
                }),
                // Adding zero turns -0.0 into 0.0.
                Values::Float(values) => simd::map(values, |value| (value + 0.0).to_bits()),
                Values::Bool(values) => simd::map(values, u64::from),
                Values::Text(texts) => {
                    let hash = |key: &[u8]| FixedState::default().hash_one(key);
                    PoolMemo::default().map_all(texts, |texts| data_type.collation().map_keys(texts, hash))
                }
            };
            let check = |word: u64| mix(word).max(1 << 32);
            match &field.nulls {
                Some(nulls) => simd::zip(&words, nulls, |word, null| if null { 0 } else { check(word) }),
                None => simd::map(&words, check),
            }
        });
        let together =
            |key: u64, field: u64| if key | field == 0 { 0 } else { mix(mix(key) ^ field).max(1 << 32) };
        fields.reduce(|key, field| simd::zip(&key, &field, together)).expect("a key has a field")
    }

    /// Its figures, yet to be weighed, and the wording of each column.
    pub fn finish(self) -> (Candidate, Vec<Wording>) {
        let dense = std::mem::replace(&mut *lock(&self.dense), Dense::new(0));
        dense.drain(|values, rows| self.count(&[values], Some(rows)));
        let wordings = lock(&self.wordings).clone();
        let Counts { rows_per_amp, nulls, placement, census, frequent } =
            self.counts.into_inner().unwrap_or_else(PoisonError::into_inner);
        let rows_per_amp = Vec::from_iter(self.map.amps().map(|amp| rows_per_amp[amp.index()]));
        let (rows, found): (u64, _) = (rows_per_amp.iter().sum(), census.finish());
        let (heaviest, is_heaviest_exact) = frequent.heaviest(&found, &self.types);

        let most = heaviest.first().map_or(0, |heavy| heavy.rows).max(found.rows_per_hash_max);
        let unique = heaviest.is_empty() && found.most_rows.is_empty();
        let distinct = if unique { rows - found.null_rows } else { found.values.min(rows - found.null_rows) };
        let hashes = (distinct.saturating_sub(found.collisions) + u64::from(found.is_null_alone)).max(1);
        let mut estimated = Vec::new();
        if !found.is_exact {
            estimated.extend(["distinct", "rows_per_hash", "rows_per_hash_max", "collisions"]);
            estimated.extend(unique.then_some("unique"));
        }
        estimated.extend((!is_heaviest_exact).then_some("heaviest"));
        let columns = Vec::from_iter(self.positions.iter().map(|&at| self.table.columns[at].name.clone()));
        let candidate = Candidate {
            skew: skew(&rows_per_amp),
            grade: Grade::Good,
            reasons: Vec::new(),
            types: self.types.iter().map(DataType::to_string).collect(),
            index: format!("PRIMARY INDEX ({})", listed(&columns)),
            current: false,
            rows_per_hash: (100.0 * rows as f64 / hashes as f64).round() / 100.0,
            rows_per_hash_max: most,
            collisions: found.collisions.min(distinct),
            positions: self.positions,
            is_asked_for: false,
            columns,
            placement,
            unique,
            distinct,
            nulls,
            heaviest,
            estimated,
            rows_per_amp,
        };
        (candidate, wordings)
    }
}

/// One to one, and 0 for 0.
#[inline(always)]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (word ^ word >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
