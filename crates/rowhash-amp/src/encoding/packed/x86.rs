//! Unpacking with AVX-512 and AVX2.
//!
//! Each kernel fills a leading part of `out`, which has one slot for each row, and returns its length.
//!
//! Invariant: every load starts at the first byte of a row that was asked for and is no longer than
//! the padding. So a kernel is safe to call if the width is not 0 and the column has all the rows.

use std::arch::x86_64::*;

use rowhash_core::simd::prefetch;
use std::array;
use std::mem::MaybeUninit;

use bytemuck::cast;
use rowhash_core::compile_for;

use super::{Packed, View};

/// How far ahead of a scan its bytes are fetched. A batch is a short run in each of several columns,
/// which the processor's own prefetcher follows poorly.
const PREFETCH_BYTES: usize = 2048;

const _: () = assert!(4 * size_of::<__m512i>() <= Packed::PADDING_BYTES);

#[inline(always)]
fn emit<T, const N: usize>(out: &mut [MaybeUninit<T>; N], codes: [u32; N], convert: impl Fn(u32) -> T) {
    for (slot, code) in out.iter_mut().zip(codes) {
        slot.write(convert(code));
    }
}

compile_for! { Avx512
    /// Sixteen codes take a whole number of bytes, so one permutation serves every step.
    pub unsafe fn range_avx512<T>(
        view: View,
        start: u32,
        out: &mut [MaybeUninit<T>],
        convert: impl Fn(u32) -> T + Copy,
    ) -> usize {
        let (mut bytes, first_bit) = view.locate(start);
        let bits = cast(array::from_fn::<_, 16, _>(|lane| first_bit + lane as u32 * view.width));
        let steps = out.as_chunks_mut::<16>().0;
        for out in steps.iter_mut() {
            prefetch(bytes.wrapping_add(PREFETCH_BYTES));
            // SAFETY: see the module's invariant.
            let window = unsafe { _mm512_loadu_si512(bytes.cast()) };
            emit(out, extract(view, bits, |words| _mm512_permutexvar_epi32(words, window)), convert);
            bytes = bytes.wrapping_add(2 * view.width as usize);
        }
        steps.len() * 16
    }

    /// Picks a window that most groups of 16 rows will fit.
    pub unsafe fn list_avx512<T>(
        view: View,
        rows: &[u32],
        out: &mut [MaybeUninit<T>],
        convert: impl Fn(u32) -> T + Copy,
    ) -> usize {
        let &[first, .., last] = rows else { return 0 };
        let group_bytes = 2 * last.wrapping_sub(first) as usize * view.width as usize / rows.len();
        // SAFETY: the caller's promise covers these calls.
        unsafe {
            match group_bytes {
                0..40 => windows::<_, 1>(view, rows, out, convert),
                40..80 => windows::<_, 2>(view, rows, out, convert),
                80..200 => windows::<_, 4>(view, rows, out, convert),
                _ => list_avx2(view, rows, out, convert),
            }
        }
    }

    /// Takes each 16 rows from `VECTORS` registers loaded at the first of them. The groups that do
    /// not lie there are done again afterwards, which keeps the main loop free of branches.
    unsafe fn windows<T, const VECTORS: usize>(
        view: View,
        rows: &[u32],
        out: &mut [MaybeUninit<T>],
        convert: impl Fn(u32) -> T + Copy,
    ) -> usize {
        let splat = |value: u32| _mm512_set1_epi32(value as i32);
        let window_rows = splat((VECTORS as u32 * 512 - 7) / view.width);
        let (groups, out) = (rows.as_chunks::<16>().0, out.as_chunks_mut::<16>().0);
        for (groups, out) in groups.chunks(64).zip(out.chunks_mut(64)) {
            let mut missed = 0_u64;
            for (group, (rows, out)) in groups.iter().zip(out.iter_mut()).enumerate() {
                let (bytes, first_bit) = view.locate(rows[0]);
                (0..VECTORS).for_each(|line| prefetch(bytes.wrapping_add(PREFETCH_BYTES + 64 * line)));
                let ahead = _mm512_sub_epi32(cast(*rows), splat(rows[0]));
                missed |= u64::from(_mm512_cmpge_epu32_mask(ahead, window_rows) != 0) << group;
                let bits = _mm512_add_epi32(_mm512_mullo_epi16(ahead, splat(view.width)), splat(first_bit));
                // SAFETY: see the module's invariant.
                let window = unsafe { bytes.cast::<[__m512i; VECTORS]>().read_unaligned() };
                let pick = |words| {
                    let near = _mm512_permutex2var_epi32(window[0], words, window[1 % VECTORS]);
                    let far = _mm512_permutex2var_epi32(window[2 % VECTORS], words, window[3 % VECTORS]);
                    _mm512_mask_blend_epi32(_mm512_test_epi32_mask(words, splat(32)), near, far)
                };
                emit(out, extract(view, bits, pick), convert);
            }
            while missed != 0 {
                let group = missed.trailing_zeros() as usize;
                // SAFETY: the caller checked the rows.
                unsafe { list_avx2(view, &groups[group], &mut out[group], convert) };
                missed &= missed - 1;
            }
        }
        groups.len() * 16
    }

    /// The codes that start at `bits` in a window, whose 32-bit words `pick` fetches by number.
    #[inline]
    fn extract(view: View, bits: __m512i, pick: impl Fn(__m512i) -> __m512i) -> [u32; 16] {
        let words = _mm512_srli_epi32::<5>(bits);
        // The second word may wrap round the window, but only when the code does not reach into it.
        let (low, high) = (pick(words), pick(_mm512_add_epi32(words, _mm512_set1_epi32(1))));
        cast(_mm512_and_si512(_mm512_shrdv_epi32(low, high, bits), _mm512_set1_epi32(view.mask as i32)))
    }
}

compile_for! { Avx2
    /// One load for each row. Inlined into an AVX-512 kernel it would become gathers, which are slower.
    #[inline(never)]
    pub unsafe fn list_avx2<T>(
        view: View,
        rows: &[u32],
        out: &mut [MaybeUninit<T>],
        convert: impl Fn(u32) -> T + Copy,
    ) -> usize {
        for (slot, &row) in out.iter_mut().zip(rows) {
            prefetch(view.locate(row).0.wrapping_add(PREFETCH_BYTES));
            // SAFETY: the caller checked the rows.
            slot.write(convert(unsafe { view.get(row) }));
        }
        rows.len()
    }

    /// Takes four codes from each of two 16-byte loads. Each code must lie within four bytes.
    pub unsafe fn range_avx2<T>(
        view: View,
        start: u32,
        out: &mut [MaybeUninit<T>],
        convert: impl Fn(u32) -> T + Copy,
    ) -> usize {
        if (26..32).contains(&view.width) || out.len() < 8 {
            return 0;
        }
        let mut halves = [view.locate(start), view.locate(start + 4)];
        let bits: [u32; 8] = array::from_fn(|lane| halves[lane / 4].1 + lane as u32 % 4 * view.width);
        let picks = cast(bits.map(|bit| bit / 8 * 0x0101_0101 + 0x0302_0100));
        let shifts = cast(bits.map(|bit| bit % 8));
        let steps = out.as_chunks_mut::<8>().0;
        for out in steps.iter_mut() {
            prefetch(halves[0].0.wrapping_add(PREFETCH_BYTES));
            // SAFETY: see the module's invariant.
            let window = unsafe { _mm256_loadu2_m128i(halves[1].0.cast(), halves[0].0.cast()) };
            let codes = _mm256_srlv_epi32(_mm256_shuffle_epi8(window, picks), shifts);
            emit(out, cast(_mm256_and_si256(codes, _mm256_set1_epi32(view.mask as i32))), convert);
            halves.iter_mut().for_each(|(bytes, _)| *bytes = bytes.wrapping_add(view.width as usize));
        }
        steps.len() * 8
    }
}
