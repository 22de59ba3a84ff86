//! Loops compiled once for each instruction set and chosen at run time.
//!
//! No build flag is involved, so an installed binary is as fast as a benchmarked one. NEON is part
//! of the aarch64 baseline and needs no dispatch. Pass closures that are small or
//! `#[inline(always)]`: only inlined code gets the wider instructions.

mod gather;
mod select;

use std::ops::Range;
use std::sync::LazyLock;

pub use gather::{gather, look_up};
pub use select::{positions, select, select_between, select_members};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Baseline,
    Avx2,
    Avx512,
}

/// The widest instructions that this processor has. `ROWHASH_SIMD=avx2` or `baseline` narrows
/// the choice, so that every kernel can be tested on one machine.
#[inline]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| match std::env::var("ROWHASH_SIMD").as_deref() {
        Ok("baseline") => Level::Baseline,
        Ok("avx2") => detect().min(Level::Avx2),
        _ => detect(),
    });
    *LEVEL
}

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("avx2", "bmi1", "bmi2", "fma", "lzcnt", "popcnt") {
            let wide =
                has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vbmi", "avx512vbmi2");
            return if wide { Level::Avx512 } else { Level::Avx2 };
        }
    }
    Level::Baseline
}

/// Compiles functions for a [`Level`]. Calling one is sound once [`level`] has returned that level.
#[macro_export]
macro_rules! compile_for {
    (Avx2 $($function:item)*) => {$(
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,bmi1,bmi2,fma,lzcnt,popcnt")]
        $function
    )*};
    (Avx512 $($function:item)*) => {$(
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,bmi1,bmi2,fma,lzcnt,popcnt")]
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")]
        $function
    )*};
}

/// Runs `kernel`, compiled for this processor. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn dispatch<R>(kernel: impl FnOnce() -> R) -> R {
    compile_for!(Avx2 fn avx2<R>(kernel: impl FnOnce() -> R) -> R { kernel() });
    compile_for!(Avx512 fn avx512<R>(kernel: impl FnOnce() -> R) -> R { kernel() });
    match level() {
        // SAFETY: `level` found these instructions on this processor.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { avx512(kernel) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { avx2(kernel) },
        _ => kernel(),
    }
}

/// Starts fetching a cache line. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of the x86-64 baseline.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts fetching all of a short text.
#[inline(always)]
pub fn prefetch_ends(text: &[u8]) {
    let Range { start, end } = text.as_ptr_range();
    prefetch(start);
    prefetch(end.wrapping_sub(1));
}

/// Collects `items` in a dispatched loop. `Iterator::collect` is not inlined, and so stays narrow.
#[inline(always)]
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut out = Vec::with_capacity(items.len());
    let slots = out.spare_capacity_mut();
    let written = dispatch(
        #[inline(always)]
        move || {
            let mut written = 0;
            for (slot, item) in slots.iter_mut().zip(items) {
                slot.write(item);
                written += 1;
            }
            written
        },
    );
    // SAFETY: the loop initialised the first `written` slots.
    unsafe { out.set_len(written) };
    out
}

#[inline]
pub fn map<A: Copy, T>(values: &[A], mut f: impl FnMut(A) -> T) -> Vec<T> {
    collect(values.iter().map(
        #[inline(always)]
        move |&a| f(a),
    ))
}

#[inline]
pub fn zip<A: Copy, B: Copy, T>(left: &[A], right: &[B], mut f: impl FnMut(A, B) -> T) -> Vec<T> {
    assert_eq!(left.len(), right.len());
    collect(left.iter().zip(right).map(
        #[inline(always)]
        move |(&a, &b)| f(a, b),
    ))
}

/// Whether `holds` of each value and the next.
#[inline]
pub fn all_neighbours<T: Copy>(values: &[T], holds: impl Fn(T, T) -> bool) -> bool {
    dispatch(
        #[inline(always)]
        || {
            let mut all = true;
            for (&a, &b) in values.iter().zip(values.get(1..).unwrap_or_default()) {
                all &= holds(a, b);
            }
            all
        },
    )
}

/// Appends `bytes[span]`. A short span is copied at a fixed size and then cut, which needs no call, and no branch
/// on its length.
#[inline(always)]
pub fn push_span(bytes: &[u8], span: Range<usize>, out: &mut Vec<u8>) {
    const COPY_BYTES: usize = 64;
    let (rest, len) = (&bytes[span.start..], span.end - span.start);
    match rest.first_chunk::<COPY_BYTES>() {
        Some(chunk) if len <= COPY_BYTES => {
            let end = out.len() + len;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&rest[..len]),
    }
}
