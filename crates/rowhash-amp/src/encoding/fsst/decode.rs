//! Decompresses many rows in one loop, noting where each code's text starts so as to find their ends.

#[cfg(target_arch = "x86_64")]
mod avx512;

use std::mem::MaybeUninit;

use ::fsst::ESCAPE_CODE;
use rowhash_core::simd::{self, Level};

/// Rows decoded at once: few enough that their codes' positions stay in the nearest cache.
const GROUP_ROWS: usize = 64;

/// Invariant: no length is above 8, and that of the escape code is 0.
pub struct Decoder {
    bytes: [[u8; 8]; 256],
    /// The first byte of each symbol, then the second of each, and so on.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only the wide kernel reads it"))]
    planes: [[u8; 256]; 8],
    lengths: [u8; 256],
}

impl Decoder {
    pub fn new(symbols: &[Vec<u8>]) -> Option<Self> {
        let (mut bytes, mut lengths) = ([[0; 8]; 256], [0; 256]);
        for (code, symbol) in symbols.iter().enumerate() {
            bytes[..ESCAPE_CODE.into()].get_mut(code)?.get_mut(..symbol.len())?.copy_from_slice(symbol);
            lengths[code] = symbol.len() as u8;
        }
        Some(Self { bytes, planes: std::array::from_fn(|at| bytes.map(|symbol| symbol[at])), lengths })
    }

    /// The text of `codes`. `offsets`, which bound the rows in `codes` from 0 on, then bound them in it.
    pub fn decode(&self, codes: &[u8], offsets: &mut [usize]) -> Vec<u8> {
        self.decode_at(simd::level(), codes, offsets)
    }

    fn decode_at(&self, level: Level, codes: &[u8], offsets: &mut [usize]) -> Vec<u8> {
        assert!(level <= simd::level());
        #[cfg(target_arch = "x86_64")]
        if level == Level::Avx512 && codes.len() >= avx512::BLOCK {
            // SAFETY: the level was checked above.
            return unsafe { avx512::decode(self, codes, offsets) };
        }
        let mut text = Vec::with_capacity(4 * codes.len());
        let (mut positions, mut start) = (Vec::new(), 0);
        for ends in offsets[1..].chunks_mut(GROUP_ROWS) {
            let group = &codes[start..ends[ends.len() - 1]];
            self.decode_group(group, &mut text, &mut positions);
            ends.iter_mut().for_each(|end| *end = positions[*end - start]);
            start += group.len();
        }
        text
    }

    /// Appends to `text`, and sets `positions[n]` to its length after the first `n` of `codes`.
    fn decode_group(&self, codes: &[u8], text: &mut Vec<u8>, positions: &mut Vec<usize>) {
        text.reserve(8 * codes.len());
        positions.clear();
        positions.reserve(codes.len() + 1);
        let (out, mut end) = (text.as_mut_ptr(), text.len());
        let slots = &mut positions.spare_capacity_mut()[..=codes.len()];
        let mut emit = |slot: &mut MaybeUninit<usize>, bytes: [u8; 8], len: u8| {
            slot.write(end);
            // SAFETY: this runs once for each code and advances by at most the 8 reserved for it.
            unsafe { out.add(end).cast::<[u8; 8]>().write(bytes) };
            end += usize::from(len);
        };
        let mut at = 0;
        while at < codes.len() {
            while let Some(eight) = codes[at..].first_chunk::<8>().filter(|eight| !has_escape(**eight)) {
                for (slot, &code) in slots[at..at + 8].iter_mut().zip(eight) {
                    emit(slot, self.bytes[usize::from(code)], self.lengths[usize::from(code)]);
                }
                at += 8;
            }
            // One code at a time, until past an escape or at the end.
            while let Some(&code) = codes.get(at) {
                if let (ESCAPE_CODE, Some(&literal)) = (code, codes.get(at + 1)) {
                    emit(&mut slots[at], [0; 8], 0);
                    emit(&mut slots[at + 1], [literal; 8], 1);
                    at += 2;
                    break;
                }
                emit(&mut slots[at], self.bytes[usize::from(code)], self.lengths[usize::from(code)]);
                at += 1;
            }
        }
        slots[codes.len()].write(end);
        // SAFETY: `emit` wrote the text up to `end` and a position for each code; the last is above.
        unsafe {
            text.set_len(end);
            positions.set_len(codes.len() + 1);
        }
    }
}

/// Whether any byte is [`ESCAPE_CODE`], which has every bit set.
#[inline(always)]
fn has_escape(codes: [u8; 8]) -> bool {
    let codes = u64::from_le_bytes(codes);
    (!codes).wrapping_sub(0x0101_0101_0101_0101) & codes & 0x8080_8080_8080_8080 != 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::levels;

    #[test]
    fn any_symbols_and_escapes_decode_at_every_level() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..300 {
            let mut symbol = |_| Vec::from_iter((0..random.usize(1..=8)).map(|_| random.u8(..)));
            let symbols = Vec::from_iter((0..255).map(&mut symbol));
            let (mut codes, mut offsets, mut text, mut ends) = (Vec::new(), vec![0], Vec::new(), vec![0]);
            for _ in 0..[1, 9, 400][round % 3] {
                for _ in 0..random.usize(..[3, 40][round % 2]) {
                    if random.usize(..4) < round % 5 {
                        let literal = if random.bool() { ESCAPE_CODE } else { random.u8(..) };
                        codes.extend([ESCAPE_CODE, literal]);
                        text.push(literal);
                    } else {
                        let code = random.u8(..ESCAPE_CODE);
                        codes.push(code);
                        text.extend(&symbols[usize::from(code)]);
                    }
                }
                offsets.push(codes.len());
                ends.push(text.len());
            }
            for level in levels() {
                let mut offsets = offsets.clone();
                assert_eq!(Decoder::new(&symbols).unwrap().decode_at(level, &codes, &mut offsets), text);
                assert_eq!(offsets, ends, "{level:?}");
            }
        }
    }
}
