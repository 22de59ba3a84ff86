//! The row hash: the one function that places rows, routes joins and spreads groups.
//!
//! ```text
//! one field   f = (the value's bytes as one big-endian number) * K mod P
//! a key       h = 0, then for each field  h = (h*f + h + f) mod P
//! row hash    h with its 16-bit halves exchanged
//! ```
//!
//! It is part of the storage format. `docs/row-hash.md` gives each type's bytes.

use xxhash_rust::xxh3::xxh3_64;

use crate::calendar::Civil;
use crate::vector::PoolMemo;
use crate::{Bounds, Collation, DataType, Values, Vector, simd};

const P: u64 = (1 << 32) - 5;
const K: u64 = 0x9E37_79B6;
const K_INVERSE: u64 = power(K, P - 2);

/// The hash of a key. Distinct keys can share one, so look-ups compare values too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowHash(pub u32);

/// The row hashes from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashRange {
    pub first: u32,
    pub last: u32,
}

impl HashRange {
    pub const ALL: Self = Self { first: 0, last: u32::MAX };

    /// The `index`th of `count` equal ranges that together cover every hash.
    pub fn slice(index: usize, count: usize) -> Self {
        let start = |index: usize| ((index as u64) << 32).div_ceil(count as u64);
        Self { first: start(index) as u32, last: (start(index + 1) - 1) as u32 }
    }

    /// Which of `count` such slices holds `hash`.
    #[inline(always)]
    pub fn slice_of(hash: u32, count: usize) -> usize {
        ((u64::from(hash) * count as u64) >> 32) as usize
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// Hashes batch after batch of one key, remembering the hashes of dictionary entries.
pub struct RowHasher {
    fields: Vec<(DataType, PoolMemo<u32>)>,
}

impl RowHasher {
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        Self { fields: types.into_iter().map(|data_type| (data_type, PoolMemo::default())).collect() }
    }

    /// The row hash of each row of `key`, which has one vector for each of at least one field.
    pub fn hash(&mut self, key: &[impl AsRef<Vector>]) -> Vec<u32> {
        let fields =
            self.fields.iter_mut().zip(key).map(|((ty, memo), field)| hash_field(*ty, field.as_ref(), memo));
        let combined = fields.reduce(|key, field| {
            simd::zip(&key, &field, |h, f| reduce(u64::from(h) * u64::from(f) + u64::from(h) + u64::from(f)))
        });
        simd::map(&combined.expect("a key has a field"), |h| h.rotate_left(16))
    }
}

/// Whether one-column keys of this type within these bounds never share a row hash.
pub fn is_one_to_one(data_type: DataType, bounds: Bounds) -> bool {
    data_type.scale().is_some() && is_residue(bounds)
}

/// The only number in `0..P` with this row hash, which lets a segment leave such a key unstored.
#[inline(always)]
pub fn key_of(hash: u32) -> u32 {
    reduce(u64::from(hash.rotate_left(16)) * K_INVERSE)
}

/// The row hash that [`key_of`] gives this number for.
#[inline(always)]
pub fn of_key(key: u32) -> u32 {
    scatter(key).rotate_left(16)
}

fn is_residue(bounds: Bounds) -> bool {
    bounds.min >= 0 && bounds.max < P as i64
}

fn hash_field(data_type: DataType, field: &Vector, memo: &mut PoolMemo<u32>) -> Vec<u32> {
    let hashes = match &field.values {
        Values::Int(days, _) if data_type == DataType::Date => {
            simd::map(days, |day| hash_integer(Civil::of(day as i32).as_integer()))
        }
        Values::Int(values, bounds) if is_residue(*bounds) => {
            simd::map(values, |value| scatter(value as u32))
        }
        Values::Int(values, _) => simd::map(values, hash_integer),
        Values::Wide(values) => values.iter().map(|&value| hash_wide(value)).collect(),
        // Adding zero turns -0.0 into 0.0.
        Values::Float(values) => {
            simd::map(values, |value| scatter(reduce((value + 0.0).to_bits().swap_bytes())))
        }
        Values::Bool(values) => simd::map(values, |value| scatter(value.into())),
        Values::Text(texts) if data_type.is_text() => {
            let hash = |key: &[u8]| if key.is_empty() { 0 } else { reduce(xxh3_64(key)) };
            memo.map_all(texts, |texts| Collation::CaseBlind.map_keys(texts, hash))
        }
        Values::Text(bytes) => memo.map(bytes, |bytes| hash_bytes(data_type.collation().trim(bytes))),
    };
    match &field.nulls {
        Some(nulls) => simd::zip(&hashes, nulls, |hash, null| if null { 0 } else { hash }),
        None => hashes,
    }
}

/// An integer's bytes are its shortest two's complement.
#[inline(always)]
fn hash_integer(value: i64) -> u32 {
    let spare_bits = if value < 0 { (value.leading_ones() - 1) & !7 } else { 0 };
    scatter(reduce(value as u64 & (u64::MAX >> spare_bits)))
}

fn hash_wide(value: i128) -> u32 {
    let spare_bytes = if value < 0 { (value.leading_ones() - 1) / 8 } else { 0 };
    hash_bytes(&value.to_be_bytes()[spare_bytes as usize..])
}

fn hash_bytes(bytes: &[u8]) -> u32 {
    scatter(bytes.iter().fold(0, |number, &byte| reduce(u64::from(number) << 8 | u64::from(byte))))
}

#[inline(always)]
fn scatter(number: u32) -> u32 {
    reduce(u64::from(number) * K)
}

/// `number mod P` without a division, since 2^32 is 5 modulo P.
#[inline(always)]
const fn reduce(number: u64) -> u32 {
    let number = (number >> 32) * 5 + (number & 0xFFFF_FFFF);
    let number = (number >> 32) * 5 + (number & 0xFFFF_FFFF);
    (if number >= P { number - P } else { number }) as u32
}

const fn power(base: u64, exponent: u64) -> u64 {
    match exponent {
        0 => 1,
        _ if exponent % 2 == 1 => power(base, exponent - 1) * base % P,
        _ => power(base * base % P, exponent / 2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(values: Vec<i64>) -> Vec<u32> {
        RowHasher::new([DataType::BigInt]).hash(&[Vector::ints(values)])
    }

    #[test]
    fn small_keys_come_back_from_their_hashes() {
        let mut random = fastrand::Rng::with_seed(2);
        let keys: Vec<i64> = (0..1000).map(|_| random.i64(0..P as i64)).chain([0, P as i64 - 1]).collect();
        assert_eq!(hash(keys.clone()).into_iter().map(|h| i64::from(key_of(h))).collect::<Vec<_>>(), keys);
    }

    #[test]
    fn a_number_hashes_alike_at_every_width() {
        let mut random = fastrand::Rng::with_seed(3);
        let keys: Vec<i64> =
            (0..5000).map(|_| random.i64(..) >> random.u32(0..64)).chain([i64::MIN]).collect();
        assert_eq!(
            hash(keys.clone()),
            keys.iter().map(|&k| hash_wide(k.into()).rotate_left(16)).collect::<Vec<_>>()
        );
        assert!(keys.iter().all(|&key| u64::from(reduce(key as u64)) == key as u64 % P));
    }

    #[test]
    fn slices_cover_every_hash_once() {
        for count in [1, 3, 7, 1000] {
            for index in 0..count {
                let HashRange { first, last } = HashRange::slice(index, count);
                assert_eq!([first, last].map(|hash| HashRange::slice_of(hash, count)), [index; 2]);
                assert_eq!(last.wrapping_add(1), HashRange::slice((index + 1) % count, count).first);
            }
        }
    }
}
