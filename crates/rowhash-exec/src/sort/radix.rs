//! Sorts entries: 64-bit words with some bits of a key above the number of a row.
//!
//! Invariant: entries with equal keys come with their rows ascending, and stay so.

use std::ops::Range;

use rowhash_core::{Interrupt, Result, simd};

/// Fewer entries are compared instead.
const ENTRIES_MIN: usize = 384;
/// A pass writes to this power of two of places at once, which the cache must hold.
const PASS_BITS_MAX: u32 = 11;
const PASS_CELLS: usize = 1 << PASS_BITS_MAX;
/// With so many more bits than it takes to number the entries, few of them tie.
const SPARE_BITS: u32 = 5;

#[inline]
pub fn sort(entries: &mut [u64], row_bits: u32, spare: &mut Vec<u64>, interrupt: &Interrupt) -> Result<()> {
    match entries {
        [a, b] => (*a, *b) = ((*a).min(*b), (*a).max(*b)),
        _ if entries.len() < ENTRIES_MIN => entries.sort_unstable(),
        _ if entries.is_sorted() => {}
        _ => sort_many(entries, row_bits, spare, interrupt)?,
    }
    Ok(())
}

/// Sorts by the highest bits that vary, low digits first, and then whatever ties in those.
fn sort_many(entries: &mut [u64], row_bits: u32, spare: &mut Vec<u64>, interrupt: &Interrupt) -> Result<()> {
    let (first, size_bits) = (entries[0], entries.len().ilog2());
    let varying = simd::dispatch(
        #[inline(always)]
        || entries.iter().fold(0, |varying, entry| varying | (entry ^ first)),
    ) & u64::MAX << row_bits;
    let (top, bottom) = (u64::BITS - varying.leading_zeros(), varying.trailing_zeros());
    let pass_bits = size_bits.min(PASS_BITS_MAX);
    let passes = (top - bottom).min(size_bits + SPARE_BITS).div_ceil(pass_bits);
    let pass_bits = (top - bottom).div_ceil(passes).min(pass_bits);
    let lowest = top.saturating_sub(passes * pass_bits).max(bottom);

    if spare.len() < entries.len() {
        *spare = vec![0; entries.len()];
    }
    let (mut to, mut from) = (&mut spare[..entries.len()], &mut *entries);
    for pass in 0..passes {
        interrupt.check()?;
        distribute(from, to, lowest + pass * pass_bits, pass_bits);
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    let mut done = 0;
    while let Some(tied) = (lowest > bottom).then(|| next_tie(entries, done, lowest)).flatten() {
        done = tied.end;
        sort(&mut entries[tied], row_bits, spare, interrupt)?;
    }
    Ok(())
}

fn distribute(from: &[u64], to: &mut [u64], shift: u32, bits: u32) {
    let mask = ((1 << bits) - 1) & (PASS_CELLS - 1);
    let mut starts = [0_u32; PASS_CELLS];
    from.iter().for_each(|entry| starts[(entry >> shift) as usize & mask] += 1);
    let mut total = 0;
    for start in &mut starts[..=mask] {
        (*start, total) = (total, total + *start);
    }
    for &entry in from {
        let next = &mut starts[(entry >> shift) as usize & mask];
        to[*next as usize] = entry;
        *next += 1;
    }
}

/// The first stretch of several entries, at `from` or later, that agree in all but their `low_bits`.
#[inline]
pub fn next_tie(entries: &[u64], from: usize, low_bits: u32) -> Option<Range<usize>> {
    let start = from + entries[from..].windows(2).position(|pair| (pair[0] ^ pair[1]) >> low_bits == 0)?;
    let others = entries[start + 2..].iter().take_while(|&entry| (entry ^ entries[start]) >> low_bits == 0);
    Some(start..start + 2 + others.count())
}
