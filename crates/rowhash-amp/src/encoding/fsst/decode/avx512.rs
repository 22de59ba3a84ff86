//! Decompresses 64 codes at once, with no branch on a length or an escape.
//!
//! Each byte of the symbols is looked up for all 64 by a permutation. The eight results are interleaved into whole
//! symbols, eight to a register, and each register is then squeezed to the bytes that its symbols have.

use std::arch::x86_64::*;

use ::fsst::ESCAPE_CODE;
use bytemuck::{cast, cast_ref};

use super::Decoder;

pub const BLOCK: usize = 64;
/// Blocks decoded before their rows' ends are found.
const GROUP_BLOCKS: usize = 32;

/// What became of eight codes.
#[derive(Clone, Copy, Default)]
struct Eight {
    /// Where their text starts.
    start: usize,
    /// A byte for each code, with a bit for each byte of its text.
    kept: u64,
}

/// Interleaving works within quarters of a register. It leaves the symbols in order if the codes start in this one.
const SHUFFLED: [u8; BLOCK] = {
    let (mut order, mut at) = ([0; BLOCK], 0);
    while at < BLOCK {
        order[at] = (at % 16 / 2 * 8 + at / 16 * 2 + at % 2) as u8;
        at += 1;
    }
    order
};

/// Which codes are escapes and which are their literals. A literal may look like an escape, so those in a run of
/// such bytes take turns; the subtraction carries along each run, and so tells where it started.
#[inline(always)]
fn literals(like_escapes: u64, starts_with_literal: &mut bool) -> u64 {
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let first = u64::from(*starts_with_literal);
    let candidates = like_escapes & !first;
    let escapes_and_ends = (candidates << 1 | ODD).wrapping_sub(candidates) ^ ODD;
    *starts_with_literal = (escapes_and_ends & like_escapes) >> 63 == 1;
    escapes_and_ends ^ (like_escapes | first)
}

rowhash_core::compile_for! { Avx512
    /// As [`Decoder::decode`].
    pub fn decode(decoder: &Decoder, codes: &[u8], offsets: &mut [usize]) -> Vec<u8> {
        let mut text: Vec<u8> = Vec::with_capacity(4 * codes.len() + 8 * BLOCK);
        let (mut eights, mut starts_with_literal) = ([[Eight::default(); 8]; GROUP_BLOCKS], false);
        let masks = decoder.lengths.map(|length| !u8::MAX.unbounded_shl(length.into()));
        let mut row = 0;
        for (group, first) in codes.chunks(GROUP_BLOCKS * BLOCK).zip((0..).step_by(GROUP_BLOCKS * BLOCK)) {
            for (block, eights) in group.chunks(BLOCK).zip(&mut eights) {
                let present = u64::MAX >> (BLOCK - block.len());
                // SAFETY: only the bytes of the block are loaded.
                let block = unsafe { _mm512_maskz_loadu_epi8(present, block.as_ptr().cast()) };
                let like_escapes = _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(ESCAPE_CODE as i8));
                let literals = literals(like_escapes, &mut starts_with_literal);
                let kept = _mm512_mask_set1_epi8(look_up(&masks, block), literals, 1);
                let kept: [u64; 8] = cast(_mm512_maskz_mov_epi8(present, kept));
                text.reserve(8 * BLOCK);
                let (out, mut end) = (text.as_mut_ptr(), text.len());
                let symbols = symbols(decoder, block, literals);
                for at in 0..8 {
                    eights[at] = Eight { start: end, kept: kept[at] };
                    // SAFETY: each of the eight writes and advances by at most 64 of the bytes reserved above.
                    unsafe { _mm512_storeu_si512(out.add(end).cast(), _mm512_maskz_compress_epi8(kept[at], symbols[at])) };
                    end += kept[at].count_ones() as usize;
                }
                // SAFETY: the text was written up to there.
                unsafe { text.set_len(end) };
            }
            while let Some(offset) = offsets.get_mut(row).filter(|offset| **offset < first + group.len()) {
                let Eight { start, kept } = eights.as_flattened()[(*offset - first) / 8];
                *offset = start + (kept & !(u64::MAX << (*offset % 8 * 8))).count_ones() as usize;
                row += 1;
            }
        }
        offsets[row..].fill(text.len());
        text
    }

    /// The symbol of each code, in order. That of a literal starts with it.
    #[inline]
    fn symbols(decoder: &Decoder, codes: __m512i, literals: u64) -> [__m512i; 8] {
        let (planes, order) = (&decoder.planes, cast(SHUFFLED));
        let firsts = _mm512_mask_mov_epi8(look_up(&planes[0], codes), literals, codes);
        let codes = _mm512_permutexvar_epi8(order, codes);
        let plane = |at: usize| look_up(&planes[at], codes);
        let twos = |a, b| [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)];
        let fours = |[a, b]: [__m512i; 2], [c, d]: [__m512i; 2]| {
            [_mm512_unpacklo_epi16(a, c), _mm512_unpackhi_epi16(a, c), _mm512_unpacklo_epi16(b, d), _mm512_unpackhi_epi16(b, d)]
        };
        let low = fours(twos(_mm512_permutexvar_epi8(order, firsts), plane(1)), twos(plane(2), plane(3)));
        let high = fours(twos(plane(4), plane(5)), twos(plane(6), plane(7)));
        let eights = |at: usize| [_mm512_unpacklo_epi32(low[at], high[at]), _mm512_unpackhi_epi32(low[at], high[at])];
        cast([eights(0), eights(1), eights(2), eights(3)])
    }

    #[inline]
    fn look_up(table: &[u8; 256], codes: __m512i) -> __m512i {
        let [a, b, c, d] = cast_ref::<_, [[u8; 64]; 4]>(table);
        let low = _mm512_permutex2var_epi8(cast(*a), codes, cast(*b));
        let high = _mm512_permutex2var_epi8(cast(*c), codes, cast(*d));
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(codes), low, high)
    }
}
