//! Rows with their row hashes: the unit that the writer passes around.

use std::borrow::Cow;
use std::ops::Range;

use rowhash_core::vector::packed;
use rowhash_core::{AmpId, RowHash, Rows, TableDef, TableMap, Values, Vector, VectorBuilder, simd};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    #[serde(with = "packed")]
    pub hashes: Vec<u32>,
    pub columns: Vec<Vector>,
}

/// A row's AMP and then its hash. All of a table's rows in this order are each AMP's in its own.
#[inline(always)]
fn place(map: &TableMap, hash: u32) -> u64 {
    u64::from(map.amp_of(RowHash(hash)).0) << u32::BITS | u64::from(hash)
}

pub fn amp_at(place: u64) -> AmpId {
    AmpId((place >> u32::BITS) as u16)
}

/// The memory that rows take as vectors, apart from their text.
pub fn fixed_bytes(rows: usize, columns: usize) -> usize {
    rows * (4 + 9 * columns)
}

pub fn hashes_of<'a>(mut chunks: impl ExactSizeIterator<Item = &'a Chunk>) -> Cow<'a, [u32]> {
    match chunks.len() {
        1 => chunks.next().map_or(&[][..], |only| &only.hashes).into(),
        _ => chunks.flat_map(|chunk| &chunk.hashes).copied().collect(),
    }
}

/// Joins batches of whole rows.
pub fn concat(table: &TableDef, mut batches: Vec<Vec<Vector>>) -> Vec<Vector> {
    if batches.len() == 1 {
        return batches.remove(0);
    }
    // Any further column is part of a row ID.
    let column = |at| VectorBuilder::concat(table.layout(at), batches.iter().map(|rows| &rows[at]));
    (0..batches.first().map_or(table.columns.len(), Vec::len)).map(column).collect()
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// The memory that the rows would take if each had its own copy of its text.
    pub fn bytes(&self) -> usize {
        let text = self.columns.iter().map(|column| match &column.values {
            Values::Text(texts) => texts.iter().map(<[u8]>::len).sum(),
            _ => 0,
        });
        fixed_bytes(self.len(), self.columns.len()) + text.sum::<usize>()
    }

    pub fn places(&self, map: &TableMap) -> Vec<u64> {
        self.hashes.iter().map(|&hash| place(map, hash)).collect()
    }

    pub fn take(&self, rows: &Rows) -> Self {
        Self {
            hashes: rows.take(&self.hashes),
            columns: self.columns.iter().map(|column| column.take(rows)).collect(),
        }
    }

    /// As [`Self::take`], freeing each column as soon as it has been copied.
    pub fn into_rows(self, rows: &Rows) -> Self {
        Self {
            hashes: rows.take(&self.hashes),
            columns: self.columns.into_iter().map(|column| column.take(rows)).collect(),
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        self.take(&Rows::Range(rows.start as u32..rows.end as u32))
    }

    /// Each AMP's rows in row-hash order. Rows with one hash keep their order.
    pub fn sort(self, map: &TableMap) -> Vec<(AmpId, Self)> {
        if let [hash] = self.hashes[..] {
            return vec![(map.amp_of(RowHash(hash)), self)];
        }
        let places = self.places(map);
        let first = places.iter().copied().min().unwrap_or(0);
        let last = places.iter().copied().max().unwrap_or(0);
        // One word holds both a row's place and its number.
        let row_bits = self.len().next_power_of_two().ilog2();
        assert!((last - first).leading_zeros() >= row_bits);
        let mut keys: Vec<u64> =
            places.into_iter().zip(0..).map(|(place, row)| (place - first) << row_bits | row).collect();
        keys.sort_unstable();

        let amp_of = |key: u64| amp_at((key >> row_bits) + first);
        let rows_of = |keys: &[u64]| Rows::List(simd::map(keys, |key| (key & ((1 << row_bits) - 1)) as u32));
        if amp_at(first) == amp_at(last) {
            return vec![(amp_at(first), self.into_rows(&rows_of(&keys)))];
        }
        let amps = keys.chunk_by(|&a, &b| amp_of(a) == amp_of(b));
        amps.map(|keys| (amp_of(keys[0]), self.take(&rows_of(keys)))).collect()
    }
}
