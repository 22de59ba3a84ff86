//! Finds a column's repeats before anything is hashed, where that costs less than hashing them.
//!
//! Invariant: it is only a short cut. Whatever it declines, and values that it keeps apart though they are equal, come
//! together in the census.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use rowhash_core::vector::Texts;
use rowhash_core::{Bounds, Layout, Rows, Value, Vector};

/// A count for every integer of a range, which widens as the rows come.
pub struct Dense {
    first: i64,
    counts: Vec<u32>,
    counts_max: usize,
    nulls: u64,
    offered: u64,
    taken: u64,
}

impl Dense {
    /// Integers sparser than this cost more to sweep than to hash.
    const COUNTS_PER_ROW: u64 = 4;
    const DRAINED_TOGETHER: usize = 16 << 10;

    pub fn new(bytes: usize) -> Self {
        Self {
            first: 0,
            counts: Vec::new(),
            counts_max: bytes / size_of::<u32>(),
            nulls: 0,
            offered: 0,
            taken: 0,
        }
    }

    /// Takes all of the rows or none.
    pub fn add(&mut self, values: &[i64], bounds: Bounds, nulls: Option<&[bool]>) -> bool {
        self.offered += values.len() as u64;
        // Stored columns have the bounds of their whole segment.
        let is_covered = self.cover(bounds) || self.cover(Bounds::of(values));
        if !is_covered || self.taken + values.len() as u64 > u32::MAX.into() {
            return false;
        }
        self.taken += values.len() as u64;
        let (first, counts) = (self.first, &mut self.counts[..]);
        match nulls {
            None => values.iter().for_each(|&value| counts[(value - first) as usize] += 1),
            Some(nulls) => {
                values
                    .iter()
                    .zip(nulls)
                    .for_each(|(&it, &null)| counts[(it - first) as usize] += u32::from(!null));
                self.nulls += nulls.iter().filter(|&&null| null).count() as u64;
            }
        }
        true
    }

    fn cover(&mut self, bounds: Bounds) -> bool {
        let length = self.counts.len();
        let own = (length > 0).then(|| Bounds { min: self.first, max: self.first + (length - 1) as i64 });
        let both = own.map_or(bounds, |own| own.union(bounds));
        if own == Some(both) {
            return true;
        }
        let limit = (Self::COUNTS_PER_ROW * self.offered).min(self.counts_max as u64);
        if both.span() >= limit {
            return false;
        }
        // Room in front is made by half again, so that falling values do not copy the counts for every batch.
        let spare = match own {
            Some(own) if both.min < own.min => (length / 2).min(self.counts_max - 1 - both.span() as usize),
            _ => 0,
        };
        let first = both.min.saturating_sub(spare as i64);
        if own.is_some() {
            self.counts.splice(..0, std::iter::repeat_n(0, self.first.abs_diff(first) as usize));
        }
        self.counts.resize(both.max.abs_diff(first) as usize + 1, 0);
        self.first = first;
        true
    }

    /// Gives `take` the values that it has met, and the rows of each.
    pub fn drain(self, take: impl Fn(&Vector, &[u64])) {
        for (number, counts) in self.counts.chunks(Self::DRAINED_TOGETHER).enumerate() {
            let first = self.first + (number * Self::DRAINED_TOGETHER) as i64;
            let met = counts.iter().enumerate().filter(|&(_, &count)| count > 0);
            let (values, rows): (_, Vec<_>) =
                met.map(|(at, &count)| (first + at as i64, u64::from(count))).unzip();
            if !rows.is_empty() {
                take(&Vector::ints(values), &rows);
            }
        }
        if self.nulls > 0 {
            take(&Vector::repeat(&Value::Null, Layout::Exact, 1), &[self.nulls]);
        }
    }
}

/// The values of a batch and the rows of each, if they are few. `texts` are those of `field`.
pub fn of_text(field: &Vector, texts: &Texts) -> Option<(Vector, Vec<u64>)> {
    let values_max = (texts.codes.len() / 8).min(512);
    // For each group one of its rows, and its count. The first is for NULL.
    let (mut examples, mut rows) = (vec![0], vec![0_u64]);
    if texts.pool.is_dictionary() && texts.pool.len() <= texts.codes.len() {
        examples.resize(1 + texts.pool.len(), 0);
        rows.resize(1 + texts.pool.len(), 0);
        for (row, &code) in texts.codes.iter().enumerate() {
            let group = if field.is_null(row) { 0 } else { 1 + code as usize };
            examples[group] = row as u32;
            rows[group] += 1;
        }
    } else {
        let (hasher, mut groups) = (FixedState::default(), HashTable::<(&[u8], usize)>::new());
        for (row, text) in texts.iter().enumerate() {
            let group = if field.is_null(row) {
                0
            } else if let Some(&(_, group)) = groups.find(hasher.hash_one(text), |it| it.0 == text) {
                group
            } else if groups.len() < values_max {
                groups.insert_unique(hasher.hash_one(text), (text, rows.len()), |it| hasher.hash_one(it.0));
                examples.push(0);
                rows.push(0);
                groups.len()
            } else {
                return None;
            };
            examples[group] = row as u32;
            rows[group] += 1;
        }
    }
    let (examples, rows) = examples.into_iter().zip(rows).filter(|&(_, rows)| rows > 0).unzip();
    Some((field.take(&Rows::List(examples)), rows))
}
