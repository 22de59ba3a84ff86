//! Decompresses many rows at once. One pass finds where each code's text goes, and so where the rows end. Another
//! copies the symbols, and never has to wait for a length.

#[cfg(target_arch = "x86_64")]
mod avx512;

use ::fsst::ESCAPE_CODE;
use rowhash_core::simd::{self, Level};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Invariant: no length is above 8, and that of the escape code is 0.
pub struct Decoder {
    bytes: [[u8; 8]; 256],
    /// The first byte of each symbol, then the second of each, and so on.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only the wide kernel reads it"))]
    planes: [[u8; 256]; 8],
    lengths: [u8; 256],
}

/// Where the text of eight codes goes.
#[derive(Clone, Copy)]
struct Eight {
    start: usize,
    /// A byte for each code, with its distance from the start.
    places: u64,
}

impl Eight {
    #[inline(always)]
    fn place(self, at: usize) -> usize {
        self.start + usize::from((self.places >> (8 * at)) as u8)
    }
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
        // The padding has no text, and gives the end of the last row a place.
        let ((whole, tail), mut padded) = (codes.as_chunks::<8>(), [ESCAPE_CODE; 8]);
        padded[..tail.len()].copy_from_slice(tail);
        let (eights, literals) = self.places(whole, tail);
        let place = |code: usize| eights[code / 8].place(code % 8);
        let len = place(codes.len());
        let mut text = Vec::<u8>::with_capacity(len + 8);
        let out = text.as_mut_ptr();
        let copy = |codes: &[u8; 8], eight: Eight| {
            for (at, &code) in codes.iter().enumerate() {
                // SAFETY: places ascend up to `len`, and there is room for 8 bytes more.
                unsafe { out.add(eight.place(at)).cast::<[u8; 8]>().write(self.bytes[usize::from(code)]) };
            }
        };
        whole.iter().zip(&eights).for_each(|(codes, &eight)| copy(codes, eight));
        copy(&padded, eights[whole.len()]);
        // SAFETY: no code has more text than the 8 bytes that were written for it.
        unsafe { text.set_len(len) };
        literals.into_iter().for_each(|code| text[place(code)] = codes[code]);
        offsets.iter_mut().for_each(|offset| *offset = place(*offset));
        text
    }

    /// One for each of `whole` and one for the `tail`, and the positions of the codes that stand for themselves.
    fn places(&self, whole: &[[u8; 8]], tail: &[u8]) -> (Vec<Eight>, Vec<usize>) {
        let (mut eights, mut literals) = (Vec::with_capacity(whole.len() + 1), Vec::new());
        let (mut start, mut is_literal) = (0, false);
        let mut lengths_in_turn = |codes: &[u8], first: usize, is_literal: &mut bool| {
            let mut lengths = 0;
            for (at, &code) in codes.iter().enumerate() {
                literals.extend(is_literal.then_some(first + at));
                lengths |=
                    u64::from(if *is_literal { 1 } else { self.lengths[usize::from(code)] }) << (8 * at);
                *is_literal = !*is_literal && code == ESCAPE_CODE;
            }
            lengths
        };
        let mut place = |lengths: u64| {
            let ends = lengths.wrapping_mul(EACH_BYTE);
            let eight = Eight { start, places: ends << 8 };
            start += (ends >> 56) as usize;
            eight
        };
        eights.extend(whole.iter().enumerate().map(|(at, &codes)| {
            place(if is_literal || has_escape(codes) {
                lengths_in_turn(&codes, 8 * at, &mut is_literal)
            } else {
                u64::from_le_bytes(codes.map(|code| self.lengths[usize::from(code)]))
            })
        }));
        eights.push(place(lengths_in_turn(tail, 8 * whole.len(), &mut is_literal)));
        (eights, literals)
    }
}

/// Whether any byte is [`ESCAPE_CODE`], which has every bit set.
#[inline(always)]
fn has_escape(codes: [u8; 8]) -> bool {
    let codes = u64::from_le_bytes(codes);
    (!codes).wrapping_sub(EACH_BYTE) & codes & 0x8080_8080_8080_8080 != 0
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
