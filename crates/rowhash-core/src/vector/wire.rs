//! A vector as bytes, for another node, a log or a backup: a tag, the values and any NULL flags.
//!
//! Integers are [packed](super::packed) and flags take a bit each. Text is the entries that some row uses, and
//! codes for them unless each row has the next.
//!
//! Invariant: whatever the bytes, a vector that is read from them keeps the invariants of a vector.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::packed::{self, put_varint, take_len};
use super::{Pool, Texts, Values, Vector};
use crate::{Code, Error, Result, simd};

const BOOL: u8 = 0;
const INT: u8 = 1;
const WIDE: u8 = 2;
const FLOAT: u8 = 3;
const TEXT: u8 = 4;
const DICTIONARY: u8 = 5;
const HAS_NULLS: u8 = 0x80;

/// With more entries than this for each row, a pass over the pool costs more than hashing the codes.
const ENTRIES_PER_ROW_MAX: usize = 16;

impl Vector {
    /// Appends the bytes that [`Self::decode`] reads.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let nulls = self.nulls.as_ref().filter(|nulls| nulls.contains(&true));
        let tag = match &self.values {
            Values::Bool(_) => BOOL,
            Values::Int(..) => INT,
            Values::Wide(_) => WIDE,
            Values::Float(_) => FLOAT,
            Values::Text(texts) if texts.pool.is_dictionary() => DICTIONARY,
            Values::Text(_) => TEXT,
        };
        out.push(if nulls.is_some() { tag | HAS_NULLS } else { tag });
        match &self.values {
            Values::Bool(values) => put_flags(out, values),
            Values::Int(values, _) => packed::put(out, values),
            Values::Wide(values) => {
                // Both halves are signed, so that the high one is 0 wherever 64 bits would do.
                packed::put(out, &simd::map(values, |value| value as i64));
                packed::put(out, &simd::map(values, |value| (value.wrapping_add(1 << 63) >> 64) as i64));
            }
            Values::Float(values) => packed::put(out, bytemuck::cast_slice::<f64, i64>(values)),
            Values::Text(texts) => put_texts(out, texts),
        }
        nulls.inspect(|nulls| put_flags(out, nulls));
    }

    /// Takes one vector from the front of `bytes`.
    pub fn decode(bytes: &mut &[u8]) -> Result<Self> {
        take_vector(bytes).ok_or_else(|| Error::new(Code::Protocol, "a column's bytes cannot be decoded"))
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        packed::serialize_bytes(serializer, |out| self.encode(out))
    }
}

impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        packed::deserialize_bytes(deserializer, take_vector)
    }
}

fn take_vector(bytes: &mut &[u8]) -> Option<Vector> {
    let tag = *bytes.split_off_first()?;
    let vector: Vector = match tag & !HAS_NULLS {
        BOOL => Values::Bool(take_flags(bytes)?).into(),
        INT => Vector::ints(packed::take(bytes)?),
        WIDE => {
            let (low, high) = (packed::take::<i64>(bytes)?, packed::take::<i64>(bytes)?);
            let join = |low, high| (i128::from(high) << 64).wrapping_add(i128::from(low));
            (low.len() == high.len()).then(|| Values::Wide(simd::zip(&low, &high, join)))?.into()
        }
        FLOAT => Values::Float(bytemuck::cast_vec(packed::take::<i64>(bytes)?)).into(),
        kind @ (TEXT | DICTIONARY) => Values::Text(take_texts(bytes, kind == DICTIONARY)?).into(),
        _ => return None,
    };
    if tag & HAS_NULLS == 0 {
        return Some(vector);
    }
    take_flags(bytes).filter(|nulls| nulls.len() == vector.len()).map(|nulls| vector.with_nulls(Some(nulls)))
}

fn put_flags(out: &mut Vec<u8>, flags: &[bool]) {
    put_varint(out, flags.len() as u64);
    let (eights, rest) = bytemuck::cast_slice::<bool, u8>(flags).as_chunks();
    // The product has the low bit of each byte in its top byte.
    out.extend(
        eights
            .iter()
            .map(|&eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8),
    );
    out.extend(rest.iter().rev().copied().reduce(|byte, flag| byte << 1 | flag));
}

fn take_flags(bytes: &mut &[u8]) -> Option<Vec<bool>> {
    let len = take_len(bytes)?;
    let spread = |byte: u8| ((u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201).to_le_bytes();
    Some(simd::map(&simd::map(bytes.split_off(..len.div_ceil(8))?, spread).as_flattened()[..len], |bit| {
        bit != 0
    }))
}

fn put_texts(out: &mut Vec<u8>, texts: &Texts) {
    let (pool, offsets) = (&texts.pool, texts.pool.offsets());
    if let [code] = texts.codes[..] {
        packed::put(out, &[pool.get(code).len()]);
        out.extend_from_slice(pool.get(code));
        return out.push(0);
    }
    let (used, codes) = used_entries(texts);
    match (used.first(), used.last()) {
        (Some(&first), Some(&last)) if simd::all_neighbours(&used, |a, b| a.wrapping_add(1) == b) => {
            let (first, end) = (first as usize, last as usize + 1);
            packed::put(out, &simd::zip(&offsets[first..end], &offsets[first + 1..=end], |a, b| b - a));
            out.extend_from_slice(&pool.bytes()[offsets[first]..offsets[end]]);
        }
        _ => {
            let lengths = simd::map(&used, |code| offsets[code as usize + 1] - offsets[code as usize]);
            packed::put(out, &lengths);
            out.reserve(lengths.iter().sum());
            used.iter().for_each(|&code| out.extend_from_slice(pool.get(code)));
        }
    }
    out.push(codes.is_some().into());
    codes.inspect(|codes| packed::put(out, codes));
}

/// The codes that rows have, once each, and every row's place among them unless that is the row's own.
fn used_entries(Texts { pool, codes }: &Texts) -> (Cow<'_, [u32]>, Option<Cow<'_, [u32]>>) {
    if codes.len() <= pool.len() && simd::all_neighbours(codes, |a, b| a < b) {
        return (codes.into(), None);
    }
    if pool.len() > ENTRIES_PER_ROW_MAX * codes.len() {
        let (mut used, mut places) = (Vec::new(), HashMap::default());
        places.reserve(codes.len());
        let place = |&code: &u32| {
            *places.entry(code).or_insert_with(|| {
                used.push(code);
                used.len() as u32 - 1
            })
        };
        let places: Vec<u32> = codes.iter().map(place).collect();
        let places = (used.len() < codes.len()).then(|| places.into());
        return (used.into(), places);
    }
    let mut is_used = vec![false; pool.len()];
    codes.iter().for_each(|&code| is_used[code as usize] = true);
    let used = simd::positions(&is_used);
    if used.len() == pool.len() {
        return (used.into(), Some(codes.into()));
    }
    let mut places = vec![0; pool.len()];
    used.iter().zip(0..).for_each(|(&code, place)| places[code as usize] = place);
    (used.into(), Some(simd::look_up(&places, codes).into()))
}

fn take_texts(bytes: &mut &[u8], is_dictionary: bool) -> Option<Texts> {
    let (mut offsets, mut end) = (packed::take::<usize>(bytes)?, 0_usize);
    for slot in &mut offsets {
        (*slot, end) = (end, end.checked_add(*slot)?);
    }
    offsets.push(end);
    let pool = Pool::from_parts(offsets, bytes.split_off(..end)?.to_vec());
    let pool = if is_dictionary { pool.into_dictionary() } else { pool };
    if *bytes.split_off_first()? == 0 {
        return Some(pool.into());
    }
    let codes = packed::take::<u32>(bytes)?;
    let greatest = simd::dispatch(
        #[inline(always)]
        || codes.iter().fold(0, |greatest, &code| code.max(greatest)),
    );
    ((greatest as usize) < pool.len()).then(|| Texts { pool: pool.into(), codes })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fastrand::Rng;

    use super::*;
    use crate::{Bounds, Value};

    fn any_vector(random: &mut Rng, len: usize) -> Vector {
        let (bits, least) = (random.u32(0..=64), random.i64(..) >> random.u32(0..64));
        let int = |random: &mut Rng| least.wrapping_add(random.u64(..).unbounded_shr(64 - bits) as i64);
        let values = match random.u32(0..8) {
            0 => Values::Bool((0..len).map(|_| random.bool()).collect()),
            1 | 2 => Vector::ints((0..len).map(|_| int(random)).collect()).values,
            3 => Values::Wide((0..len).map(|_| random.i128(..) >> random.u32(0..128)).collect()),
            4 => Values::Float((0..len).map(|_| int(random) as f64 / 7.0).collect()),
            _ => {
                let entries = [1, 3, len + 1, 20 * len + 1][random.usize(0..4)];
                let pool = Pool::from_iter((0..entries).map(|_| vec![random.u8(..); random.usize(0..12)]));
                let codes = match random.usize(0..3) {
                    0 if entries > len => (1..=len as u32).collect(),
                    1 if entries > 2 * len => (0..len as u32).map(|row| 2 * row).collect(),
                    _ => (0..len).map(|_| random.u32(0..entries as u32)).collect(),
                };
                let pool = if random.bool() { pool.into_dictionary() } else { pool };
                Values::Text(Texts { pool: pool.into(), codes })
            }
        };
        Vector { values, nulls: random.bool().then(|| (0..len).map(|_| random.u32(0..4) == 0).collect()) }
    }

    fn encoded(vector: &Vector) -> Vec<u8> {
        let mut bytes = Vec::new();
        vector.encode(&mut bytes);
        bytes
    }

    /// Also checks the bounds, and that every code has an entry.
    fn values(vector: &Vector) -> Vec<Value> {
        if let Values::Int(values, Bounds { min, max }) = &vector.values {
            assert!(values.iter().all(|value| (min..=max).contains(&value)));
        }
        (0..vector.len()).map(|row| vector.value(row)).collect()
    }

    #[test]
    fn any_vector_comes_back_as_it_went() {
        let mut random = Rng::with_seed(1);
        for len in [0, 1, 2, 7, 8, 9, 63, 300].repeat(150) {
            let vector = any_vector(&mut random, len);
            let bytes = encoded(&vector);
            let mut rest = &bytes[..];
            let back = Vector::decode(&mut rest).unwrap();
            assert!(rest.is_empty());
            assert_eq!(values(&back), values(&vector));
            if let (Values::Text(back), Values::Text(texts)) = (&back.values, &vector.values) {
                assert_eq!(back.pool.is_dictionary(), texts.pool.is_dictionary());
                assert_eq!(back.pool.len(), std::collections::HashSet::<_>::from_iter(&texts.codes).len());
            }
        }
    }

    #[test]
    fn values_take_the_bytes_that_their_span_needs() {
        for width in 0..=8 {
            let span = u64::MAX.unbounded_shr(64 - 8 * width) as i64;
            let bytes = encoded(&Vector::ints([i64::MIN, i64::MIN.wrapping_add(span)].repeat(500)));
            assert_eq!(bytes.len() / 1000, width as usize);
        }
        let pool = Arc::new(Pool::from_iter((0..1000).map(|_| [0; 1000])));
        assert!(encoded(&Values::Text(Texts { pool, codes: vec![5; 20] }).into()).len() < 1020);
        let many = Vector::ints(vec![-3; 70_000]);
        assert_eq!(values(&Vector::decode(&mut &encoded(&many)[..]).unwrap()), values(&many));
    }

    #[test]
    fn bad_bytes_are_an_error_or_a_sound_vector() {
        let mut random = Rng::with_seed(2);
        for len in [1, 3, 20].repeat(1000) {
            let mut bytes = encoded(&any_vector(&mut random, len));
            assert!(Vector::decode(&mut &bytes[..random.usize(0..bytes.len())]).is_err());
            for _ in 0..3 {
                let at = random.usize(0..bytes.len());
                bytes[at] = random.u8(..);
                Vector::decode(&mut &bytes[..]).iter().for_each(|vector| _ = values(vector));
            }
        }
        assert!(Vector::decode(&mut &[INT, 0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0][..]).is_err());
    }
}
