//! Row hashes for a table with NO PRIMARY INDEX. An AMP counts upwards through the buckets that it owns:
//!
//! ```text
//! bucket    0       1       2       3       4       5
//! AMP 0   [1..16]                 [17..32]                  its rows, in order of arrival
//! AMP 1           [1..16]                 [17..32]
//! AMP 2                   [1..16]                 [17..33]
//! ```
//!
//! So the order of row hashes is the order of arrival, and the rest of the system needs no other kind of row: it
//! is locked, copied and moved by its hash. A reconfiguration deals neighbouring buckets to different AMPs, and
//! the first buckets take few rows, so that even a small table stays even.
//!
//! Invariant: an AMP's hashes are its own and never descend, and each is the row hash of some integer.

use crate::{AmpId, RowHash, TableMap};

/// No value hashes to five numbers above this.
const HASH_END: u32 = 0xFFFB_0000;
/// Past half way, which is some billions of rows, this many rows share each hash.
const LATE_ROWS_PER_HASH: u64 = 256;

#[derive(Clone)]
pub struct Arrivals<'a> {
    map: &'a TableMap<'a>,
    amp: AmpId,
    /// The AMP's last bucket, whose last hash takes any number of rows.
    last: u32,
    bucket: u32,
    /// How many rows the bucket has had.
    used: u64,
}

impl<'a> Arrivals<'a> {
    /// For an AMP of the table, whose rows have no hash above `latest`.
    pub fn after(map: &'a TableMap<'a>, amp: AmpId, latest: Option<u32>) -> Self {
        let mut arrivals = Self { map, amp, last: 0, bucket: 0, used: 0 };
        let (bucket, shift) = (|hash| map.all.bucket(RowHash(hash)).0, arrivals.shift());
        arrivals.last = (0..bucket(HASH_END)).rfind(|&it| arrivals.owns(it)).expect("an AMP has buckets");
        arrivals.enter(latest.map_or(0, bucket));
        if let Some(taken) = latest.and_then(|hash| hash.checked_sub(arrivals.bucket << shift)) {
            arrivals.used = (u64::from(taken) + 1) * arrivals.shape().1;
        }
        arrivals
    }

    pub fn take(&mut self, rows: usize) -> Vec<u32> {
        let mut hashes = Vec::with_capacity(rows);
        self.advance(rows, |at, count| {
            let (first, (width, depth)) = (at.bucket << at.shift(), at.shape());
            let hash = |slot: u64| first + (slot >> depth.ilog2()).min(width - 1) as u32;
            hashes.extend((at.used..at.used + count).map(hash));
        });
        hashes
    }

    pub fn skip(&mut self, rows: usize) {
        self.advance(rows, |_, _| ());
    }

    /// Tells `fill` how many of the rows go to each bucket in turn.
    fn advance(&mut self, rows: usize, mut fill: impl FnMut(&Self, u64)) {
        let mut left = rows as u64;
        while left > 0 {
            let (width, depth) = self.shape();
            let room =
                if self.bucket == self.last { left } else { (width * depth).saturating_sub(self.used) };
            let count = room.min(left);
            fill(self, count);
            (self.used, left) = (self.used + count, left - count);
            if left > 0 {
                self.enter(self.bucket + 1);
            }
        }
    }

    /// Moves to the AMP's first bucket from `least` on.
    fn enter(&mut self, least: u32) {
        (self.bucket, self.used) = ((least..self.last).find(|&it| self.owns(it)).unwrap_or(self.last), 0);
    }

    /// How many of the bucket's hashes are used, and by how many rows each.
    fn shape(&self) -> (u64, u64) {
        let (bucket, is_late) = (u64::from(self.bucket), self.bucket << self.shift() > u32::MAX / 2);
        let width = (16 + bucket / 4 + bucket * bucket / 4096).min(1 << self.shift());
        (width, if is_late { LATE_ROWS_PER_HASH } else { 1 })
    }

    fn owns(&self, bucket: u32) -> bool {
        self.map.amp_of(RowHash(bucket << self.shift())) == self.amp
    }

    fn shift(&self) -> u32 {
        u32::BITS - self.map.all.bucket_bits().get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::{RowHasher, key_of};
    use crate::{AmpMap, BucketBits, DataType, TableDef, TableKind, Vector};

    fn table() -> TableDef {
        TableDef::new("t", TableKind::Multiset, Vec::new())
    }

    #[test]
    fn hashes_ascend_on_their_amp_however_the_rows_are_grouped() {
        let mut random = fastrand::Rng::with_seed(1);
        for (amps, bits) in [(1, BucketBits::Twenty), (5, BucketBits::Twenty), (7, BucketBits::Sixteen)] {
            let (all, amp) = (AmpMap::new(amps, bits).unwrap(), AmpId(amps as u16 / 2));
            let (map, mut hashes) = (all.of(&table()), Vec::new());
            while hashes.len() < 50_000 {
                hashes.extend(Arrivals::after(&map, amp, hashes.last().copied()).take(random.usize(1..300)));
            }
            assert!(hashes.is_sorted_by(|a, b| a < b) && map.amps_of(&hashes).iter().all(|&it| it == amp));
            let mut at_once = Arrivals::after(&map, amp, None);
            at_once.skip(777);
            assert_eq!(at_once.take(hashes.len() - 777), hashes[777..]);
        }
    }

    #[test]
    fn the_hashes_never_run_out() {
        let all = AmpMap::new(3, BucketBits::Twenty).unwrap();
        let map = all.of(&table());
        for (amp, latest) in all.amps().flat_map(|amp| [(amp, HASH_END - 20_000), (amp, u32::MAX)]) {
            let mut arrivals = Arrivals::after(&map, amp, Some(latest));
            let mut hashes = arrivals.take(1000);
            arrivals.skip(1 << 40);
            hashes.extend(arrivals.take(10));
            assert!(hashes.is_sorted() && map.amps_of(&hashes).iter().all(|&it| it == amp));
            let keys = Vector::ints(hashes.iter().map(|&hash| key_of(hash).into()).collect());
            assert_eq!(RowHasher::new([DataType::BigInt]).hash(&[keys]), hashes);
        }
    }

    #[test]
    fn rows_that_were_even_stay_so_under_another_map() {
        for bits in [BucketBits::Sixteen, BucketBits::Twenty] {
            let before = AmpMap::new(4, bits).unwrap();
            let map = before.of(&table());
            let hashes =
                Vec::from_iter(before.amps().flat_map(|amp| Arrivals::after(&map, amp, None).take(5000)));
            for after in [before.with_added(3).unwrap(), before.without(&[AmpId(1)]).unwrap()] {
                let mut counts = vec![0; after.amp_count()];
                after.amps_of(&hashes).into_iter().for_each(|amp| counts[amp.index()] += 1);
                assert!(
                    counts.iter().all(|count| count * counts.len() < hashes.len() * 11 / 10),
                    "{counts:?}"
                );
            }
        }
    }
}
