//! The order in which a large write deals its rows into groups: by AMP, then by band key, then by row hash.
//!
//! One word holds all three, so it may have only the high bits of the last two. That makes bands less even, and
//! never changes an answer.
//!
//! Invariant: rows that are equal have one key.

use std::ops::RangeInclusive;

use rowhash_core::{AmpId, Clustering, DataType, RowHash, TableDef, TableMap, clustering, simd};

use super::chunk::Chunk;

/// What the AMP's number leaves of the word.
const BITS: u32 = 52;
const BAND_BITS_MAX: u32 = 44;
/// Makes steps of a fifteenth of a second.
const TIMESTAMP_SHIFT: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Order {
    band_bits: u32,
    /// A band key is shifted, and then counted from `least`.
    shift: u32,
    least: i64,
}

impl Order {
    /// With no regard to bands.
    pub const BY_HASH: Self = Self { band_bits: 0, shift: 0, least: 0 };

    pub fn of(table: &TableDef) -> Self {
        let bits = |greatest: u64| u64::BITS - greatest.leading_zeros();
        match table.clustering.as_ref().filter(|clustering| clustering.keeps_equals_together()) {
            None => Self::BY_HASH,
            Some(Clustering::Hash(_)) => Self { band_bits: u32::BITS, ..Self::BY_HASH },
            Some(Clustering::Partitions { levels, .. }) => {
                let all = bits(levels.iter().map(|level| level.count()).product::<u64>() - 1);
                Self { band_bits: all.min(BAND_BITS_MAX), shift: all.saturating_sub(BAND_BITS_MAX), least: 0 }
            }
            Some(&Clustering::Values(position)) => {
                let data_type = table.columns[position].data_type;
                let shift = if matches!(data_type, DataType::Timestamp { .. }) { TIMESTAMP_SHIFT } else { 0 };
                let (least, greatest) = data_type.range().unwrap_or_default();
                let half = 1_i128 << (BAND_BITS_MAX - 1);
                let [least, greatest] =
                    [least, greatest].map(|end| (end >> shift).clamp(-half, half - 1) as i64);
                Self { band_bits: bits(greatest.abs_diff(least)), shift, least }
            }
        }
    }

    fn hash_bits(self) -> u32 {
        (BITS - self.band_bits).min(u32::BITS)
    }

    pub fn amp_at(self, key: u64) -> AmpId {
        AmpId((key >> (self.band_bits + self.hash_bits())) as u16)
    }

    /// The keys on this many AMPs.
    pub fn all_keys(self, amps: usize) -> RangeInclusive<u64> {
        0..=u64::MAX >> (u64::BITS - self.band_bits - self.hash_bits())
            | (amps as u64 - 1) << (self.band_bits + self.hash_bits())
    }

    pub fn keys(self, table: &TableDef, map: &TableMap, rows: &Chunk) -> Vec<u64> {
        let Some(mut bands) = (self != Self::BY_HASH).then(|| table.band_keys(&rows.columns)).flatten()
        else {
            return rows.places(map);
        };
        // Partitions' numbers have no gaps, so they spread more evenly than their keys.
        if let levels @ [_, ..] = table.level_codes() {
            let weights = clustering::weights(&Vec::from_iter(levels.iter().map(|level| level.count())));
            bands = simd::map(&bands, |key| clustering::partitions_before(levels, &weights, key) as i64);
        }
        let (hash_bits, last) = (self.hash_bits(), (1_i64 << self.band_bits) - 1);
        simd::zip(&rows.hashes, &bands, |hash, band| {
            let band = (band >> self.shift).saturating_sub(self.least).clamp(0, last) as u64;
            let amp = u64::from(map.amp_of(RowHash(hash)).0);
            (amp << self.band_bits | band) << hash_bits | u64::from(hash >> (u32::BITS - hash_bits))
        })
    }
}
