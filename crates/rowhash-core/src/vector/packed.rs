//! Integers as bytes: each one's excess over the least, at the narrowest width that holds them all.
//!
//! ```text
//! count (varint) | least (varint) | width, 0 to 8 | planes
//! ```
//!
//! A width is a sum of powers of two, and each of those has a *plane*: that many bytes of every value, end to
//! end. So every loop is one that vectorises. Use `#[serde(with = "rowhash_core::vector::packed")]` on a
//! `Vec<u32>` or a `Vec<i64>`.
//!
//! Invariant: no bytes, however bad, make a reader panic or allocate far beyond their length.

use std::cell::Cell;
use std::fmt;

use serde::{Deserializer, Serializer, de};

use crate::simd;

/// More equal values than this take a byte each, so that a bad count cannot ask for gigabytes.
const UNSTORED_MAX: usize = 1 << 16;
const SCRATCH_BYTES_MAX: usize = 1 << 20;

/// An integer that can be packed. Both conversions wrap.
pub trait Word: Copy + Ord + Default {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn to_bits(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}
words!(u32, i64, usize);

pub fn serialize<T: Word, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serialize_bytes(serializer, |out| put(out, values))
}

pub fn deserialize<'de, T: Word, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deserialize_bytes(deserializer, take)
}

/// Gives what `write` appends as one byte string. The buffer is kept, so a row's columns allocate nothing.
pub(super) fn serialize_bytes<S: Serializer>(
    serializer: S,
    write: impl FnOnce(&mut Vec<u8>),
) -> Result<S::Ok, S::Error> {
    thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    // The last commit of a thread may come after its locals have gone.
    let mut bytes = SCRATCH.try_with(Cell::take).unwrap_or_default();
    bytes.clear();
    write(&mut bytes);
    let result = serializer.serialize_bytes(&bytes);
    if bytes.capacity() <= SCRATCH_BYTES_MAX {
        let _ = SCRATCH.try_with(|scratch| scratch.set(bytes));
    }
    result
}

pub(super) fn deserialize_bytes<'de, T, D: Deserializer<'de>>(
    deserializer: D,
    read: fn(&mut &[u8]) -> Option<T>,
) -> Result<T, D::Error> {
    struct Visitor<T>(fn(&mut &[u8]) -> Option<T>);

    impl<T> de::Visitor<'_> for Visitor<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("packed values")
        }

        fn visit_bytes<E: de::Error>(self, mut bytes: &[u8]) -> Result<T, E> {
            self.0(&mut bytes).filter(|_| bytes.is_empty()).ok_or_else(|| E::custom("badly packed values"))
        }
    }
    deserializer.deserialize_bytes(Visitor(read))
}

pub(super) fn put<T: Word>(out: &mut Vec<u8>, values: &[T]) {
    let (least, greatest) = match *values {
        [] => Default::default(),
        [only] => (only, only),
        [first, ..] => simd::dispatch(
            #[inline(always)]
            || {
                let (mut least, mut greatest) = (first, first);
                for &value in values {
                    (least, greatest) = (least.min(value), greatest.max(value));
                }
                (least, greatest)
            },
        ),
    };
    let least = least.to_bits();
    let span = greatest.to_bits().wrapping_sub(least) | u64::from(values.len() > UNSTORED_MAX);
    let width = (u64::BITS - span.leading_zeros()).div_ceil(8) as u8;
    put_varint(out, values.len() as u64);
    // Zigzag, so that small negative numbers are short too.
    put_varint(out, least << 1 ^ (least as i64 >> 63) as u64);
    out.push(width);
    if width > 0 {
        out.reserve(values.len() * usize::from(width));
        put_plane::<8, T>(out, values, least, width);
        put_plane::<4, T>(out, values, least, width);
        put_plane::<2, T>(out, values, least, width);
        put_plane::<1, T>(out, values, least, width);
    }
}

pub(super) fn take<T: Word>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    let (len, zigzag, &width) = (take_len(bytes)?, take_varint(bytes)?, bytes.split_off_first()?);
    if usize::from(width) > size_of::<T>() || width == 0 && len > UNSTORED_MAX {
        return None;
    }
    let planes = &mut bytes.split_off(..len * usize::from(width))?;
    let mut values = vec![T::from_bits(zigzag >> 1 ^ (zigzag & 1).wrapping_neg()); len];
    add_plane::<8, T>(planes, &mut values, width);
    add_plane::<4, T>(planes, &mut values, width);
    add_plane::<2, T>(planes, &mut values, width);
    add_plane::<1, T>(planes, &mut values, width);
    Some(values)
}

/// Where the plane of `bytes` starts in a value, in bits, if `width` has one. Wider planes are lower.
#[inline(always)]
fn plane_shift(bytes: usize, width: u8) -> Option<usize> {
    (usize::from(width) & bytes != 0).then_some(8 * (usize::from(width) & !(2 * bytes - 1)))
}

fn put_plane<const N: usize, T: Word>(out: &mut Vec<u8>, values: &[T], least: u64, width: u8) {
    let Some(shift) = plane_shift(N, width) else { return };
    let start = out.len();
    out.resize(start + N * values.len(), 0);
    let slots = out[start..].as_chunks_mut::<N>().0;
    simd::dispatch(
        #[inline(always)]
        move || {
            for (slot, value) in slots.iter_mut().zip(values) {
                slot.copy_from_slice(&(value.to_bits().wrapping_sub(least) >> shift).to_le_bytes()[..N]);
            }
        },
    );
}

fn add_plane<const N: usize, T: Word>(planes: &mut &[u8], values: &mut [T], width: u8) {
    let Some(shift) = plane_shift(N, width) else { return };
    let plane;
    (plane, *planes) = planes.split_at(N * values.len());
    simd::dispatch(
        #[inline(always)]
        move || {
            for (value, part) in values.iter_mut().zip(plane.as_chunks::<N>().0) {
                let mut bits = [0; 8];
                bits[..N].copy_from_slice(part);
                *value = T::from_bits(value.to_bits().wrapping_add(u64::from_le_bytes(bits) << shift));
            }
        },
    );
}

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A count of rows, which fits 32 bits.
pub(super) fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    u32::try_from(take_varint(bytes)?).ok().map(|len| len as usize)
}
