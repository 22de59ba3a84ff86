//! Spreads work over the threads of the current rayon pool, and outside a pool does it in place.
//!
//! Invariant: rayon's global pool is never started.

use rayon::prelude::*;

pub fn count() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// Each item is a job of its own.
pub fn map<T: Send, R: Send, C: FromIterator<R> + FromParallelIterator<R>>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Send + Sync,
) -> C {
    if count() == 1 {
        return items.into_iter().map(work).collect();
    }
    Vec::from_iter(items).into_par_iter().with_max_len(1).map(work).collect()
}

pub fn join<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
    if count() == 1 { (a(), b()) } else { rayon::join(a, b) }
}
