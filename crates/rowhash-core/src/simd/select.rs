//! Turns tests into lists of rows, without a branch for each row.

use super::{Level, level};
use crate::vector::Rows;

/// The positions that are true, ascending.
pub fn positions(keep: &[bool]) -> Vec<u32> {
    select(&Rows::all(keep.len()), keep)
}

/// The `rows` whose flag is true.
pub fn select(rows: &Rows, keep: &[bool]) -> Vec<u32> {
    assert_eq!(rows.len(), keep.len());
    match level() {
        // SAFETY: `level` found these instructions on this processor.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::select(rows, keep) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => marked(rows, &unsafe { avx2::flags(keep) }),
        _ => marked(rows, &marks_where(keep, |keep| keep)),
    }
}

/// The `rows` whose code is from `min` to `max`, where `min <= max`.
pub fn select_between(rows: &Rows, codes: &[u32], min: u32, max: u32) -> Vec<u32> {
    assert_eq!(rows.len(), codes.len());
    match level() {
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::select_between(rows, codes, min, max) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => marked(rows, &unsafe { avx2::between(codes, min, max) }),
        _ => marked(rows, &marks_where(codes, |code| code.wrapping_sub(min) <= max - min)),
    }
}

/// The `rows` for which bit `code + offset` (wrapping) exists in `bits` and is set.
pub fn select_members(rows: &Rows, codes: &[u32], bits: &[u32], offset: u32) -> Vec<u32> {
    assert_eq!(rows.len(), codes.len());
    let is_member = |code: u32| {
        let bit = code.wrapping_add(offset);
        bits.get(bit as usize / 32).is_some_and(|word| word >> (bit % 32) & 1 == 1)
    };
    match level() {
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512::select_members(rows, codes, bits, offset) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => marked(rows, &unsafe { avx2::members(codes, bits, offset) }),
        _ => marked(rows, &marks_where(codes, is_member)),
    }
}

/// For each 8-bit mask, the positions of its set bits.
static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut mask = 0;
    while mask < 256 {
        let (mut rest, mut count) = (mask, 0);
        while rest != 0 {
            table[mask][count] = rest.trailing_zeros();
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        mask += 1;
    }
    table
};

/// A bit for each value, in words of 64.
#[inline(always)]
fn marks_where<T: Copy>(values: &[T], keep: impl Fn(T) -> bool) -> Vec<u64> {
    let word =
        |chunk: &[T]| chunk.iter().enumerate().fold(0, |word, (at, &it)| word | u64::from(keep(it)) << at);
    values.chunks(64).map(word).collect()
}

/// The `rows` whose bit is set. Unless they are rare, the positions of each 8 are looked up at once.
fn marked(rows: &Rows, marks: &[u64]) -> Vec<u32> {
    let first = if let Rows::Range(range) = rows { range.start } else { 0 };
    let kept = super::dispatch(
        #[inline(always)]
        move || {
            let mut total = 0;
            for word in marks {
                total += word.count_ones() as usize;
            }
            let (mut kept, mut count, mut first) = (vec![0; total + 8], 0, first);
            for &(mut word) in marks {
                if total < marks.len() {
                    while word != 0 {
                        kept[count] = first + word.trailing_zeros();
                        (count, word) = (count + 1, word & (word - 1));
                    }
                } else {
                    for at in 0..8 {
                        let (byte, first) = ((word >> (8 * at)) as u8, first.wrapping_add(8 * at));
                        let bits = SET_BITS[usize::from(byte)];
                        for (slot, bit) in kept[count..count + 8].iter_mut().zip(bits) {
                            *slot = first.wrapping_add(bit);
                        }
                        count += byte.count_ones() as usize;
                    }
                }
                first = first.wrapping_add(64);
            }
            kept.truncate(total);
            kept
        },
    );
    if let Rows::List(list) = rows { super::gather(list, &kept) } else { kept }
}

/// Each gives a bit for each value, as [`marks_where`] does.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice};

    crate::compile_for! { Avx2
        pub fn flags(keep: &[bool]) -> Vec<u64> {
            words(cast_slice::<_, u8>(keep), |chunk| {
                let half = |flags| u64::from(_mm256_movemask_epi8(_mm256_slli_epi32::<7>(flags)) as u32);
                let [low, high]: [__m256i; 2] = cast(*chunk);
                half(low) | half(high) << 32
            })
        }

        pub fn between(codes: &[u32], min: u32, max: u32) -> Vec<u64> {
            let (span, min) = (_mm256_set1_epi32((max - min) as i32), _mm256_set1_epi32(min as i32));
            signs(codes, |codes| {
                let distances = _mm256_sub_epi32(codes, min);
                _mm256_cmpeq_epi32(_mm256_min_epu32(distances, span), distances)
            })
        }

        pub fn members(codes: &[u32], bits: &[u32], offset: u32) -> Vec<u64> {
            let Some(last) = bits.len().min(1 << 27).checked_sub(1) else { return Vec::new() };
            let (offset, last) = (_mm256_set1_epi32(offset as i32), _mm256_set1_epi32(last as i32));
            let first_words = cast(std::array::from_fn::<u32, 8, _>(|at| bits.get(at).copied().unwrap_or(0)));
            signs(codes, |codes| {
                let bit = _mm256_add_epi32(codes, offset);
                let wanted = _mm256_srli_epi32::<5>(bit);
                let word = _mm256_min_epu32(wanted, last);
                let words = if bits.len() <= 8 {
                    _mm256_permutevar8x32_epi32(first_words, word)
                } else {
                    // SAFETY: no position is past the last word.
                    unsafe { _mm256_i32gather_epi32::<4>(bits.as_ptr().cast(), word) }
                };
                let at_sign = _mm256_sllv_epi32(words, _mm256_andnot_si256(bit, _mm256_set1_epi32(31)));
                _mm256_and_si256(at_sign, _mm256_cmpeq_epi32(wanted, word))
            })
        }

        /// The sign bit that `test` gives for each code.
        #[inline]
        fn signs(codes: &[u32], test: impl Fn(__m256i) -> __m256i) -> Vec<u64> {
            words(codes, |chunk| {
                let mut word = 0;
                for (at, &eight) in chunk.as_chunks::<8>().0.iter().enumerate() {
                    word |= (_mm256_movemask_ps(cast(test(cast(eight)))) as u64) << (8 * at);
                }
                word
            })
        }

        #[inline]
        fn words<T: Copy + Default>(values: &[T], word: impl Fn(&[T; 64]) -> u64) -> Vec<u64> {
            let (chunks, tail) = values.as_chunks::<64>();
            let (mut words, mut padded) = (vec![0; values.len().div_ceil(64)], [T::default(); 64]);
            padded[..tail.len()].copy_from_slice(tail);
            // One call, so that it is inlined.
            for (at, slot) in words.iter_mut().enumerate() {
                *slot = word(chunks.get(at).unwrap_or(&padded));
            }
            if let Some(last) = words.get_mut(chunks.len()) {
                *last &= (1 << tail.len()) - 1;
            }
            words
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use crate::vector::Rows;

    crate::compile_for! { Avx512
        pub fn select(rows: &Rows, keep: &[bool]) -> Vec<u32> {
            compress(rows, keep, |flags, lanes| {
                // SAFETY: `compress` promises that `lanes` covers only readable values.
                let flags = unsafe { _mm_maskz_loadu_epi8(lanes, flags.cast()) };
                _mm_test_epi8_mask(flags, flags)
            })
        }

        pub fn select_between(rows: &Rows, codes: &[u32], min: u32, max: u32) -> Vec<u32> {
            let (span, min) = (_mm512_set1_epi32((max - min) as i32), _mm512_set1_epi32(min as i32));
            compress(rows, codes, |codes, lanes| {
                // SAFETY: as above.
                let codes = unsafe { _mm512_maskz_loadu_epi32(lanes, codes.cast()) };
                _mm512_mask_cmple_epu32_mask(lanes, _mm512_sub_epi32(codes, min), span)
            })
        }

        pub fn select_members(rows: &Rows, codes: &[u32], bits: &[u32], offset: u32) -> Vec<u32> {
            let (offset, one) = (_mm512_set1_epi32(offset as i32), _mm512_set1_epi32(1));
            let word_count = _mm512_set1_epi32(bits.len().min(1 << 27) as i32);
            // SAFETY: the mask covers only words that `bits` has.
            let first_words = unsafe { _mm512_maskz_loadu_epi32(first_lanes(bits.len()), bits.as_ptr().cast()) };
            compress(rows, codes, |codes, lanes| {
                // SAFETY: as above.
                let bit = _mm512_add_epi32(unsafe { _mm512_maskz_loadu_epi32(lanes, codes.cast()) }, offset);
                let word = _mm512_srli_epi32::<5>(bit);
                let lanes = _mm512_mask_cmplt_epu32_mask(lanes, word, word_count);
                // Neighbouring rows' delete marks lie in a few words, which one load fetches.
                let first = _mm512_cvtsi512_si32(word) as usize;
                let ahead = _mm512_sub_epi32(word, _mm512_set1_epi32(first as i32));
                let words = if bits.len() <= 16 {
                    _mm512_permutexvar_epi32(word, first_words)
                } else if _mm512_cmpge_epu32_mask(ahead, _mm512_set1_epi32(16)) == 0
                    && let Some(near) = bits.get(first..).and_then(<[u32]>::first_chunk::<16>)
                {
                    _mm512_permutexvar_epi32(ahead, bytemuck::cast(*near))
                } else {
                    // SAFETY: `lanes` now covers only words that `bits` has.
                    unsafe { _mm512_mask_i32gather_epi32::<4>(_mm512_setzero_si512(), lanes, word, bits.as_ptr().cast()) }
                };
                _mm512_mask_test_epi32_mask(lanes, words, _mm512_rolv_epi32(one, bit))
            })
        }

        #[inline]
        fn first_lanes(count: usize) -> u16 {
            ((1_u32 << count.min(16)) - 1) as u16
        }

        /// `test` gets a pointer into `values` and the mask of lanes that may be read from it.
        #[inline]
        fn compress<T>(rows: &Rows, values: &[T], test: impl Fn(*const T, u16) -> u16) -> Vec<u32> {
            assert_eq!(rows.len(), values.len());
            let mut kept = Vec::<u32>::with_capacity(values.len() + 16);
            let steps = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let (out, mut count) = (kept.as_mut_ptr(), 0);
            let (first, list) = match rows {
                Rows::Range(range) => (range.start, None),
                Rows::List(list) => (0, Some(list.as_ptr())),
            };
            let mut keep = |at: usize, lanes: u16| {
                let ids = match list {
                    // SAFETY: the list is as long as `values`, and `lanes` stops at its end.
                    Some(list) => unsafe { _mm512_maskz_loadu_epi32(lanes, list.add(at).cast()) },
                    None => _mm512_add_epi32(steps, _mm512_set1_epi32((first + at as u32) as i32)),
                };
                let mask = test(values.as_ptr().wrapping_add(at), lanes);
                // SAFETY: `count` is at most `at`, and `kept` has 16 slots to spare.
                unsafe { _mm512_storeu_si512(out.add(count).cast(), _mm512_maskz_compress_epi32(mask, ids)) };
                count += mask.count_ones() as usize;
            };
            let whole = values.len() / 16 * 16;
            for at in (0..whole).step_by(16) {
                keep(at, u16::MAX);
            }
            keep(whole, first_lanes(values.len() - whole));
            // SAFETY: the stores above initialised the first `count` slots.
            unsafe { kept.set_len(count) };
            kept
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_agrees_with_a_plain_filter() {
        let mut random = fastrand::Rng::with_seed(4);
        for len in (0..70).chain([1000]) {
            let greatest = [900, 400][len as usize % 2];
            let codes: Vec<u32> = (0..len).map(|_| random.u32(greatest / 20..greatest)).collect();
            let bits: Vec<u32> = (0..random.usize(0..30)).map(|_| random.u32(..)).collect();
            for rows in [Rows::Range(5..5 + len), Rows::List((0..len).map(|_| random.u32(..)).collect())] {
                let plain = |keep: &dyn Fn(u32) -> bool| -> Vec<u32> {
                    rows.iter().zip(&codes).filter(|&(_, &code)| keep(code)).map(|(row, _)| row).collect()
                };
                let odd = |code| code % 2 == 1;
                assert_eq!(select(&rows, &crate::simd::map(&codes, odd)), plain(&odd));
                assert_eq!(marked(&rows, &marks_where(&codes, odd)), plain(&odd));
                assert_eq!(
                    select_between(&rows, &codes, 100, 500),
                    plain(&|code| (100..=500).contains(&code))
                );
                assert_eq!(select_between(&rows, &codes, 77, 79), plain(&|code| (77..=79).contains(&code)));
                let member = |c: u32| {
                    c >= 40 && bits.get((c - 40) as usize / 32).is_some_and(|w| w >> ((c - 40) % 32) & 1 == 1)
                };
                assert_eq!(select_members(&rows, &codes, &bits, 40_u32.wrapping_neg()), plain(&member));
            }
        }
    }
}
