//! 64-bit hashes of values, for where the row hash has too few bits or is the same for every row.
//!
//! Invariant: values that compare equal have one fingerprint, in every process and version, since
//! the catalog's distinct counts are built on them.

use rowhash_amp::Parcel;
use rowhash_core::vector::{PoolMemo, Texts};
use rowhash_core::{Collation, Values, Vector, simd};
use xxhash_rust::xxh3::xxh3_64;

/// One for each row. All NULLs share one.
pub fn of_values(vector: &Vector, collation: Collation) -> Vec<u64> {
    let prints = match &vector.values {
        Values::Bool(values) => simd::map(values, |value| of_int(value.into())),
        Values::Int(values, _) => simd::map(values, of_int),
        Values::Wide(values) => simd::map(values, |value| {
            i64::try_from(value).map_or_else(|_| xxh3_64(&value.to_le_bytes()), of_int)
        }),
        // Adding zero turns -0.0 into 0.0.
        Values::Float(values) => simd::map(values, |value| mix((value + 0.0).to_bits())),
        Values::Text(texts) => of_texts(texts, collation),
    };
    without_nulls(vector, prints)
}

/// One for each row of at least one column.
pub fn of_rows<'a>(columns: impl Iterator<Item = (&'a Vector, Collation)>) -> Vec<u64> {
    columns
        .map(|(vector, collation)| of_values(vector, collation))
        .reduce(|rows, column| simd::zip(&rows, &column, |row, value| mix(row) ^ value))
        .expect("a row has a column")
}

/// One for each row, of its values exactly as stored: unlike the others, it tells 'a' from 'A '.
pub fn of_exact_rows(columns: &[Vector]) -> Vec<u64> {
    with_exact(vec![0; columns[0].len()], columns)
}

/// The same, of its ID too.
pub fn of_stored_rows(rows: &Parcel) -> Vec<u64> {
    with_exact(
        simd::zip(&rows.hashes, &rows.uniqueness, |hash, nth| mix(hash.into()) ^ nth as u64),
        &rows.columns,
    )
}

fn with_exact(mut prints: Vec<u64>, columns: &[Vector]) -> Vec<u64> {
    for column in columns {
        let values = match &column.values {
            Values::Float(values) => without_nulls(column, simd::map(values, |value| mix(value.to_bits()))),
            Values::Text(texts) => without_nulls(column, PoolMemo::default().map(texts, xxh3_64)),
            _ => of_values(column, Collation::Binary),
        };
        prints = simd::zip(&prints, &values, |row, value| mix(row) ^ value);
    }
    simd::map(&prints, mix)
}

fn without_nulls(vector: &Vector, prints: Vec<u64>) -> Vec<u64> {
    match &vector.nulls {
        Some(nulls) => simd::zip(&prints, nulls, |print, null| if null { 0 } else { print }),
        None => prints,
    }
}

fn of_texts(texts: &Texts, collation: Collation) -> Vec<u64> {
    let Texts { pool, codes } = texts;
    let is_mostly_used = pool.len() <= 2 * codes.len();
    if collation == Collation::CaseBlind && is_mostly_used && pool.bytes().is_ascii() {
        // Folding the case of the whole pool at once is several times faster than entry by entry.
        let upper = simd::map(pool.bytes(), |byte| byte.to_ascii_uppercase());
        let entries = pool.offsets().windows(2).map(|ends| xxh3_64(collation.trim(&upper[ends[0]..ends[1]])));
        return simd::gather(&entries.collect::<Vec<_>>(), codes);
    }
    let mut scratch = Vec::new();
    PoolMemo::default().map(texts, |text| xxh3_64(collation.key(text, &mut scratch)))
}

#[inline(always)]
fn of_int(value: i64) -> u64 {
    mix(value as u64)
}

/// One step of SplitMix64.
#[inline(always)]
fn mix(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use rowhash_core::vector::Pool;

    use super::*;

    #[test]
    fn equal_values_share_a_fingerprint_whatever_their_neighbours() {
        let first = |texts: &[&str]| of_texts(&Pool::from_iter(texts).into(), Collation::CaseBlind)[0];
        assert_eq!([first(&["FIR  ", "é"]), first(&["fır"])], [first(&["Fir "]); 2]);
        assert_ne!(first(&["fir"]), first(&[" fir"]));
        let first = |values: Vec<i128>| of_values(&Vector::exact(values), Collation::Binary)[0];
        assert_eq!(first(vec![-7]), first(vec![-7, i128::MAX]));
    }
}
