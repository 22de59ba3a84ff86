//! Slows down the guessing of passwords.
//!
//! Invariant: the delay comes before the verdict, right or wrong, so hanging up early tells a guesser nothing.
//! Failures count for one user at one address, so they do not slow that user down elsewhere.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Pairs share slots, so that made-up names take no memory and push out no count.
const SLOTS: usize = 4096;
const FREE_FAILURES: u32 = 3;
const DELAY_MIN: Duration = Duration::from_millis(125);
const DELAY_MAX: Duration = Duration::from_secs(1);
const MEMORY: Duration = Duration::from_secs(5 * 60);

pub struct Throttle {
    hasher: RandomState,
    /// The failures in a row, and the time of the last.
    slots: Mutex<Vec<(u32, Instant)>>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { hasher: RandomState::new(), slots: vec![(0, Instant::now()); SLOTS].into() }
    }
}

impl Throttle {
    /// Counts an attempt, and says how long its verdict must be held back.
    pub fn count(&self, address: IpAddr, user: &[u8], is_right: bool) -> Duration {
        let slot = &mut lock(&self.slots)[self.hasher.hash_one((address, user)) as usize % SLOTS];
        let failures = if slot.1.elapsed() < MEMORY { slot.0 } else { 0 };
        *slot = (if is_right { 0 } else { failures.saturating_add(1) }, Instant::now());
        let excess = failures.checked_sub(FREE_FAILURES);
        excess.map_or(Duration::ZERO, |excess| DELAY_MAX.min(DELAY_MIN * 2_u32.saturating_pow(excess)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_after_three_failures_and_a_success_ends_it() {
        let throttle = Throttle::default();
        let delay = |is_right| throttle.count([127, 0, 0, 1].into(), b"ada", is_right).as_millis();
        assert_eq!([false; 8].map(delay), [0, 0, 0, 125, 250, 500, 1000, 1000]);
        assert_eq!([false; 100].map(delay), [1000; 100]);
        assert_eq!([true; 2].map(delay), [1000, 0]);
    }
}
