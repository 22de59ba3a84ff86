//! Codes of 0 to 32 bits laid end to end: row `n` starts at bit `n * width`, least significant first.
//!
//! Invariant: `bytes` runs on for [`Packed::PADDING_BYTES`] past the last code, so a kernel may load
//! that much from the first byte of any row. Rows are checked against `len` before a kernel starts.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::mem::MaybeUninit;

use bytes::Bytes;
use rowhash_core::Rows;
use rowhash_core::simd::{self, Level};

use super::{Reader, put};

pub struct Packed {
    bytes: Bytes,
    len: u32,
    width: u32,
}

impl Packed {
    pub const PADDING_BYTES: usize = 256;

    /// The bits needed for codes up to `greatest`.
    pub fn width_for(greatest: u64) -> u32 {
        u64::BITS - greatest.leading_zeros()
    }

    /// Appends the `code` of each of `values`, which must fit in `width` bits.
    #[inline]
    pub fn encode<T: Copy>(out: &mut Vec<u8>, width: u32, values: &[T], code: impl Fn(T) -> u32) {
        put(out, &width);
        if width == 0 {
            return;
        }
        let start = out.len();
        out.resize(start + stored_bytes(values.len(), width), 0);
        let out = &mut out[start..];
        match width {
            16 => out.as_chunks_mut().0.iter_mut().zip(values).for_each(|(slot, &value)| {
                *slot = (code(value) as u16).to_le_bytes();
            }),
            32 => out.as_chunks_mut().0.iter_mut().zip(values).for_each(|(slot, &value)| {
                *slot = code(value).to_le_bytes();
            }),
            _ => pack(out.as_chunks_mut().0, width, values.iter().map(|&value| code(value))),
        }
    }

    pub fn parse(reader: &mut Reader, len: u32) -> Option<Self> {
        let width = reader.take()?;
        let bytes = match width {
            0 => Bytes::from_static(&[0; Self::PADDING_BYTES]),
            1..=32 => reader.bytes(stored_bytes(len as usize, width))?,
            _ => return None,
        };
        Some(Self { bytes, len, width })
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    /// The packed codes and their padding.
    pub fn padded(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> u32 {
        assert!(row < self.len);
        // SAFETY: the row was just checked.
        unsafe { self.view().get(row) }
    }

    pub fn prefetch(&self, row: u32) {
        simd::prefetch(self.view().locate(row).0);
    }

    pub fn codes(&self, rows: &Rows) -> Vec<u32> {
        self.map(rows, |code| code)
    }

    /// `convert` of each row's code. It is inlined into the kernels, so keep it to plain
    /// arithmetic. It may also be called on codes that no row has.
    #[inline]
    pub fn map<T: Copy>(&self, rows: &Rows, convert: impl Fn(u32) -> T + Copy) -> Vec<T> {
        self.map_at(simd::level(), rows, convert)
    }

    fn map_at<T: Copy>(&self, level: Level, rows: &Rows, convert: impl Fn(u32) -> T + Copy) -> Vec<T> {
        assert!(level <= simd::level() && self.has(rows), "a row is past the end of its column");
        if self.width == 0 {
            return vec![convert(0); rows.len()];
        }
        let mut values = Vec::with_capacity(rows.len());
        let (view, out) = (self.view(), &mut values.spare_capacity_mut()[..rows.len()]);
        // SAFETY: the level and the rows were checked above. A vector kernel fills as many slots as
        // it returns, and the scalar loop fills the rest.
        unsafe {
            let done = match (level, rows) {
                #[cfg(target_arch = "x86_64")]
                (Level::Avx512, Rows::Range(range)) => x86::range_avx512(view, range.start, out, convert),
                #[cfg(target_arch = "x86_64")]
                (Level::Avx512, Rows::List(list)) => x86::list_avx512(view, list, out, convert),
                #[cfg(target_arch = "x86_64")]
                (Level::Avx2, Rows::Range(range)) => x86::range_avx2(view, range.start, out, convert),
                #[cfg(target_arch = "x86_64")]
                (Level::Avx2, Rows::List(list)) => x86::list_avx2(view, list, out, convert),
                _ => 0,
            };
            let fill = |(slot, row): (&mut MaybeUninit<T>, u32)| _ = slot.write(convert(view.get(row)));
            match rows {
                Rows::Range(range) => out[done..].iter_mut().zip(range.start + done as u32..).for_each(fill),
                Rows::List(list) => out[done..].iter_mut().zip(list[done..].iter().copied()).for_each(fill),
            }
            values.set_len(rows.len());
        }
        values
    }

    fn has(&self, rows: &Rows) -> bool {
        match rows {
            _ if rows.is_empty() => true,
            Rows::Range(range) => range.end <= self.len,
            Rows::List(list) => {
                let greatest = simd::dispatch(
                    #[inline(always)]
                    || list.iter().fold(0, |greatest, &row| row.max(greatest)),
                );
                greatest < self.len
            }
        }
    }

    #[inline(always)]
    fn view(&self) -> View {
        View { bytes: self.bytes.as_ptr(), width: self.width, mask: ((1_u64 << self.width) - 1) as u32 }
    }
}

/// What a kernel needs of a [`Packed`], small enough to stay in registers.
#[derive(Clone, Copy)]
struct View {
    bytes: *const u8,
    width: u32,
    mask: u32,
}

impl View {
    /// The byte in which a row starts, and the bit within it.
    #[inline(always)]
    fn locate(self, row: u32) -> (*const u8, u32) {
        let bit = u64::from(row) * u64::from(self.width);
        (self.bytes.wrapping_add((bit / 8) as usize), (bit % 8) as u32)
    }

    /// # Safety
    /// The [`Packed`] must be alive and have this row.
    #[inline(always)]
    unsafe fn get(self, row: u32) -> u32 {
        let (byte, bit) = self.locate(row);
        // SAFETY: the padding covers 8 bytes from any row's first.
        let word = u64::from_le(unsafe { byte.cast::<u64>().read_unaligned() });
        (word >> bit) as u32 & self.mask
    }
}

fn stored_bytes(len: usize, width: u32) -> usize {
    (len * width as usize).div_ceil(8) + Packed::PADDING_BYTES
}

#[inline]
fn pack(words: &mut [[u8; 8]], width: u32, codes: impl Iterator<Item = u32>) {
    let (mut at, mut word, mut filled) = (0, 0, 0);
    for code in codes.map(u64::from) {
        word |= code << filled;
        filled += width;
        if filled >= 64 {
            words[at] = word.to_le_bytes();
            (at, filled) = (at + 1, filled - 64);
            word = code >> (width - filled);
        }
    }
    words[at] = word.to_le_bytes();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{levels, row_choices};

    fn packed(width: u32, codes: &[u32]) -> Packed {
        let mut chunk = Vec::new();
        Packed::encode(&mut chunk, width, codes, |code| code);
        Packed::parse(&mut Reader::new(chunk.into()), codes.len() as u32).unwrap()
    }

    #[test]
    fn every_width_reads_back_at_every_level() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 0..=32 {
            for len in [1, 15, 16, 17, 100, 3000] {
                let codes: Vec<u32> = (0..len).map(|_| random.u64(0..1 << width) as u32).collect();
                let packed = packed(width, &codes);
                for rows in row_choices(&mut random, len) {
                    let expected = rows.take(&codes);
                    let widened: Vec<i64> = expected.iter().map(|&code| i64::from(code) * 3 - 7).collect();
                    for level in levels() {
                        assert_eq!(packed.map_at(level, &rows, |code| code), expected, "{level:?} {width}");
                        assert_eq!(packed.map_at(level, &rows, |code| i64::from(code) * 3 - 7), widened);
                    }
                }
            }
        }
    }

    #[test]
    fn a_row_past_the_end_is_caught_before_it_is_read() {
        let packed = packed(7, &[5; 100]);
        let late_in_list = Rows::List((0..40).map(|row| if row == 33 { 100 } else { row }).collect());
        for rows in [Rows::Range(90..101), Rows::List(vec![u32::MAX]), late_in_list] {
            assert!(std::panic::catch_unwind(|| packed.codes(&rows)).is_err());
        }
    }
}
