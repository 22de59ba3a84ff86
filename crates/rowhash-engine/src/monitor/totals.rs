//! Counts of finished requests, which outlast their entries in the log.
//!
//! Invariant: they say nothing of users, texts or rows.

use super::Entry;

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// For each of [`Self::BOUND_MICROS`], those that took no longer and are in no earlier count. Then the rest.
    pub by_time: [u64; Self::BOUND_MICROS.len() + 1],
    pub micros: u64,
    pub failed: u64,
}

impl Totals {
    pub const BOUND_MICROS: [i64; 9] =
        [100, 1_000, 10_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 60_000_000];

    pub fn requests(&self) -> u64 {
        self.by_time.iter().sum()
    }

    pub(super) fn count(&mut self, entry: &Entry) {
        self.by_time[Self::BOUND_MICROS.iter().take_while(|&&bound| bound < entry.micros).count()] += 1;
        self.micros += entry.micros as u64;
        self.failed += u64::from(entry.error != 0);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.by_time.iter_mut().zip(other.by_time).for_each(|(count, more)| *count += more);
        self.micros += other.micros;
        self.failed += other.failed;
    }
}
