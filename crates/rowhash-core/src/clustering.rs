//! What keeps a table's rows apart within an AMP, besides their row hash.
//!
//! Each row of a clustered table has a 64-bit *band key*. A segment holds a *band* of neighbouring keys and
//! records the least and the greatest, so that a scan can pass it over. Within a segment the order is by row hash.
//!
//! Invariant: no answer depends on where bands begin and end. A unique primary index holds every clustering column.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::hash::RowHasher;
use crate::{Bounds, Layout, TableDef, Values, Vector, simd};

/// Small keys share a band until it has this many rows.
pub const BAND_ROWS: usize = 1 << 15;
/// A key with this many rows has a band of its own.
pub const OWN_BAND_ROWS: usize = BAND_ROWS / 2;

/// Columns are given by their positions in [`TableDef::columns`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clustering {
    /// By the value of a column in the `Exact` layout. NULL comes first.
    Values(usize),
    /// By the row hash of these columns.
    Hash(Vec<usize>),
    /// By PARTITION BY, which only the writer can evaluate. The key is stored after the table's last column.
    Partitions {
        columns: Vec<usize>,
        /// Of the levels that are not by COLUMN.
        levels: Vec<LevelCodes>,
        /// Whether texts that are equal, but for case or blanks, can be in different partitions.
        splits_equals: bool,
    },
}

/// Gives each partition of one level a code that it keeps when ranges are added or dropped at either end, though
/// its number changes. A band key has each level's code as one digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LevelCodes {
    /// The partitions apart from NO RANGE and UNKNOWN.
    pub ranges: u64,
    /// Those two, which have the highest codes.
    pub leftovers: u64,
    /// The code of partition 1.
    pub origin: u64,
    /// Every code is below this.
    pub radix: u64,
}

impl LevelCodes {
    pub fn count(&self) -> u64 {
        self.ranges + self.leftovers
    }

    #[inline]
    pub fn code(&self, number: u64) -> u64 {
        if number <= self.ranges {
            self.origin + number - 1
        } else {
            self.radix - 1 - (self.count() - number)
        }
    }

    /// Takes this level's code off the end of a key, and gives what is left and the code.
    #[inline]
    pub fn split(&self, key: u64) -> (u64, u64) {
        if key < self.radix { (0, key) } else { (key / self.radix, key % self.radix) }
    }

    /// The number of the last partition whose code is at most `code`, or 0.
    #[inline]
    pub fn number(&self, code: u64) -> u64 {
        match (code + 1).checked_sub(self.radix - self.leftovers) {
            Some(leftover) => self.ranges + leftover,
            None => (code + 1).saturating_sub(self.origin).min(self.ranges),
        }
    }
}

/// What each level's partition counts for in a combined number, if the levels have these sizes.
pub fn weights(sizes: &[u64]) -> Vec<u64> {
    (1..=sizes.len()).map(|later| sizes[later..].iter().product()).collect()
}

/// How many partitions come before that of a band key, by these [`weights`].
#[inline]
pub fn partitions_before(levels: &[LevelCodes], weights: &[u64], key: i64) -> u64 {
    let (mut rest, mut before) = (key as u64, 0);
    for (level, weight) in levels.iter().zip(weights).rev() {
        let (higher, code) = level.split(rest);
        (rest, before) = (higher, before + level.number(code).saturating_sub(1) * weight);
    }
    before
}

impl Clustering {
    /// The columns that decide a row's band key.
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Values(column) => std::slice::from_ref(column),
            Self::Hash(columns) | Self::Partitions { columns, .. } => columns,
        }
    }

    /// Whether rows that are equal in [`Self::columns`] have one band key.
    pub fn keeps_equals_together(&self) -> bool {
        !matches!(self, Self::Partitions { splits_equals: true, .. })
    }

    /// The stored columns that [`Self::keys`] reads.
    pub fn sources(&self, table: &TableDef) -> Vec<usize> {
        table.band_column().map_or_else(|| self.columns().to_vec(), |position| vec![position])
    }

    /// The band keys of rows, given their [`Self::sources`].
    pub fn keys(&self, table: &TableDef, sources: &[impl AsRef<Vector>]) -> Vec<i64> {
        if let Self::Hash(columns) = self {
            let mut hasher = RowHasher::new(columns.iter().map(|&at| table.columns[at].data_type));
            return simd::map(&hasher.hash(sources), i64::from);
        }
        let source = sources[0].as_ref();
        let keys = match &source.values {
            Values::Int(values, _) => values.clone(),
            _ => simd::map(&source.widened(), Self::key_of_value),
        };
        match &source.nulls {
            Some(nulls) => simd::zip(&keys, nulls, |key, null| if null { i64::MIN } else { key }),
            None => keys,
        }
    }

    #[inline]
    pub fn key_of_value(value: i128) -> i64 {
        value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

impl TableDef {
    /// Where a partitioned table's rows have their band key, which is in none of [`Self::columns`].
    pub fn band_column(&self) -> Option<usize> {
        matches!(self.clustering, Some(Clustering::Partitions { .. })).then_some(self.columns.len())
    }

    /// Of each level of PARTITION BY that is not by COLUMN.
    pub fn level_codes(&self) -> &[LevelCodes] {
        if let Some(Clustering::Partitions { levels, .. }) = &self.clustering { levels } else { &[] }
    }

    pub fn clustering_columns(&self) -> &[usize] {
        self.clustering.as_ref().map_or(&[], Clustering::columns)
    }

    /// How many columns a stored row has.
    pub fn stored_width(&self) -> usize {
        self.columns.len() + usize::from(self.band_column().is_some())
    }

    /// The layout of a stored column.
    pub fn layout(&self, position: usize) -> Layout {
        self.columns.get(position).map_or(Layout::Exact, |column| column.data_type.layout())
    }

    /// The band keys of stored rows, if the table is clustered and the columns that give them are not left empty.
    pub fn band_keys(&self, columns: &[Vector]) -> Option<Vec<i64>> {
        let clustering = self.clustering.as_ref()?;
        let sources = Vec::from_iter(clustering.sources(self).into_iter().map(|at| &columns[at]));
        sources.iter().all(|source| !source.is_empty()).then(|| clustering.keys(self, &sources))
    }
}

/// Divides rows into bands by their keys, and gives each band's rows in their old order. `None` if they are one.
pub fn bands(keys: &[i64]) -> Option<Vec<Vec<u32>>> {
    if keys.len() <= OWN_BAND_ROWS || Bounds::of(keys).span() == 0 {
        return None;
    }
    let mut sorted = keys.to_vec();
    sorted.sort_unstable();
    let (mut cuts, mut start) = (Vec::<Range<usize>>::new(), 0);
    let mut is_open = false;
    for equal in sorted.chunk_by(i64::eq) {
        let (end, is_large) = (start + equal.len(), equal.len() >= OWN_BAND_ROWS);
        // The last few rows are no band of their own.
        let has_room =
            |band: &&mut Range<usize>| band.len() < BAND_ROWS || keys.len() - start < OWN_BAND_ROWS;
        match cuts.last_mut().filter(has_room).filter(|_| is_open && !is_large) {
            Some(band) => band.end = end,
            None => cuts.push(start..end),
        }
        (start, is_open) = (end, !is_large);
    }
    if cuts.len() == 1 {
        return None;
    }
    let lasts: Vec<i64> = cuts.iter().map(|band| sorted[band.end - 1]).collect();
    let mut bands: Vec<Vec<u32>> = cuts.iter().map(|band| Vec::with_capacity(band.len())).collect();
    for (&key, row) in keys.iter().zip(0..) {
        bands[lasts.partition_point(|&last| last < key)].push(row);
    }
    Some(bands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_key_has_its_own_band_and_small_ones_share() {
        let counts =
            [(1, 10), (2, 20), (3, OWN_BAND_ROWS)].into_iter().chain((4..104).map(|key| (key, 1000)));
        let keys: Vec<i64> = counts.flat_map(|(key, rows)| vec![key; rows]).rev().collect();
        let ends = |rows: &Vec<u32>| (keys[rows[rows.len() - 1] as usize], keys[rows[0] as usize]);
        let found: Vec<_> = bands(&keys).unwrap().iter().map(ends).collect();
        assert_eq!(found, [(1, 2), (3, 3), (4, 36), (37, 69), (70, 103)]);
    }

    #[test]
    fn codes_give_their_numbers_back() {
        let level = LevelCodes { ranges: 3, leftovers: 2, origin: 4, radix: 11 };
        assert_eq!(Vec::from_iter((1..=5).map(|number| level.code(number))), [4, 5, 6, 9, 10]);
        assert_eq!(Vec::from_iter((0..11).map(|code| level.number(code))), [0, 0, 0, 0, 1, 2, 3, 3, 3, 4, 5]);
    }
}
