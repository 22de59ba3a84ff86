//! Spreads work over the threads of the current rayon pool, and outside a pool does it in place.
//!
//! Invariant: rayon's global pool is never started.

use rayon::prelude::*;
use rowhash_core::Result;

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

/// Makes `count` things on any thread, two ahead for each of so many `helpers`, while this one takes them in order.
pub fn ahead<T: Send>(
    count: usize,
    helpers: usize,
    make: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if helpers == 1 {
        return (0..count).try_for_each(|at| take(make(at)?));
    }
    let (width, make, mut made) = (2 * helpers, &make, Vec::new());
    for first in (0..count + width).step_by(width) {
        let mut making = Vec::from_iter((first..count.min(first + width)).map(|_| None));
        rayon::in_place_scope(|scope| {
            making
                .iter_mut()
                .zip(first..)
                .for_each(|(slot, at)| scope.spawn(move |_| *slot = Some(make(at))));
            made.drain(..).flatten().try_for_each(|thing: Result<T>| take(thing?))
        })?;
        made = making;
    }
    Ok(())
}
