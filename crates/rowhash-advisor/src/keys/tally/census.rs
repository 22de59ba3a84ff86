//! The rows of every value and every row hash, for as long as they fit in memory.
//!
//! Keys are only appended, to parts by their row hash, and a part is settled while it is in cache. When they no
//! longer fit, the census goes on with a fraction of the row hashes and all the rows of those (distinct sampling:
//! Gibbons, 2001). Values that collide stay or go together, so every count scales up without bias.

use rayon::prelude::*;

use super::heavy::LISTED;
use super::{Key, NULL};

pub struct Census {
    parts: Vec<Part>,
    /// Only the keys that have zeros in so many bits are kept.
    thinning: u32,
    bytes: usize,
    /// When the parts are next settled.
    bytes_due: usize,
    bytes_max: usize,
}

/// When it is settled, `counted` ascends, and a key of `single` shares its row hash with no other row.
#[derive(Clone, Default)]
struct Part {
    single: Vec<Key>,
    counted: Vec<(Key, u64)>,
}

/// What a census has found. `values` and `collisions` leave out [`NULL`].
pub struct Found {
    pub is_exact: bool,
    pub values: u64,
    pub collisions: u64,
    pub rows_per_hash_max: u64,
    pub null_rows: u64,
    /// Whether NULL occurs, and no value has its row hash.
    pub is_null_alone: bool,
    /// The rows of the heaviest keys that repeat, descending: one more than are ever listed.
    pub most_rows: Vec<u64>,
    census: Census,
}

fn same_hash(a: &(Key, u64), b: &(Key, u64)) -> bool {
    a.0 >> 32 == b.0 >> 32
}

impl Census {
    const PART_BYTES: usize = 256 << 10;
    const PARTS_MAX: usize = 256;
    const FIRST_DUE_BYTES: usize = 2 << 20;
    /// An estimate from so many keys is within a few parts in a thousand.
    const SAMPLED_KEYS_MAX: usize = 512 << 10;

    pub fn new(bytes_max: usize) -> Self {
        let parts = (bytes_max / Self::PART_BYTES).clamp(1, Self::PARTS_MAX).next_power_of_two();
        let (parts, bytes_max) = (vec![Part::default(); parts], bytes_max.max(32 << 10));
        Self { parts, thinning: 0, bytes: 0, bytes_due: bytes_max.min(Self::FIRST_DUE_BYTES), bytes_max }
    }

    /// It starts with the bits of the row hash. Only if countless values had one row hash would it pass them.
    fn mask(&self) -> u64 {
        ((1_u64 << self.thinning) - 1).rotate_left(32)
    }

    #[inline(always)]
    fn part_of(key: Key, parts: usize) -> usize {
        (key >> 56) as usize & (parts - 1)
    }

    pub fn add(&mut self, keys: &[Key], rows: Option<&[u64]>) {
        let (mask, parts, mut bytes) = (self.mask(), &mut self.parts[..], 0);
        for (at, &key) in keys.iter().enumerate().filter(|&(_, key)| key & mask == 0) {
            let part = &mut parts[Self::part_of(key, parts.len())];
            match rows.map_or(1, |rows| rows[at]) {
                1 => part.single.push(key),
                rows => {
                    part.counted.push((key, rows));
                    bytes += size_of::<u64>();
                }
            }
            bytes += size_of::<Key>();
        }
        self.bytes += bytes;
        if self.bytes > self.bytes_due {
            self.make_room();
        }
    }

    /// It runs under a lock, and so on this thread alone.
    fn make_room(&mut self) {
        let before = self.bytes;
        self.parts.iter_mut().for_each(Part::settle);
        if self.thinning > 0 || self.settled_bytes() > self.bytes_max / 4 * 3 {
            self.thin();
        }
        self.bytes = self.settled_bytes();
        // Keys that seldom repeat are not worth settling until they must be.
        let is_worthwhile = self.thinning > 0 || self.bytes < before / 2;
        let due = if is_worthwhile { (4 * self.bytes).max(Self::FIRST_DUE_BYTES) } else { usize::MAX };
        self.bytes_due = due.min(self.bytes_max);
    }

    fn settled_bytes(&self) -> usize {
        self.parts.iter().map(|part| size_of_val(&part.single[..]) + size_of_val(&part.counted[..])).sum()
    }

    /// To the least degree that leaves few enough keys, which does not depend on the order in which they came.
    fn thin(&mut self) {
        let keys_max = Self::SAMPLED_KEYS_MAX.min(self.bytes_max / 2 / size_of::<(Key, u64)>());
        while self.parts.iter().map(Part::len).sum::<usize>() > keys_max {
            self.thinning += 1;
            let mask = self.mask();
            for Part { single, counted } in &mut self.parts {
                *single = single.iter().copied().filter(|key| key & mask == 0).collect();
                *counted = counted.iter().copied().filter(|(key, _)| key & mask == 0).collect();
            }
        }
    }

    pub fn finish(mut self) -> Found {
        self.parts.par_iter_mut().for_each(Part::settle);
        if self.thinning > 0 {
            self.thin();
        }
        let (mut values, mut collisions, mut rows_per_hash_max) = (0, 0, 0);
        let (mut null_rows, mut is_null_alone, mut most_rows) = (0, false, Vec::new());
        for Part { single, counted } in &self.parts {
            values += (single.len() + counted.len()) as u64;
            rows_per_hash_max = rows_per_hash_max.max(u64::from(!single.is_empty()));
            for mut keys in counted.chunk_by(same_hash) {
                rows_per_hash_max = rows_per_hash_max.max(keys.iter().map(|&(_, rows)| rows).sum());
                if let [(NULL, rows), others @ ..] = keys {
                    (null_rows, is_null_alone, keys) = (*rows, others.is_empty(), others);
                    values -= 1;
                }
                collisions += keys.len().saturating_sub(1) as u64;
            }
            for &(_, rows) in counted {
                if rows > most_rows.get(LISTED).copied().unwrap_or(1) {
                    most_rows.insert(most_rows.partition_point(|&more| more >= rows), rows);
                    most_rows.truncate(LISTED + 1);
                }
            }
        }
        let [values, collisions] = [values, collisions].map(|count| count.saturating_mul(1 << self.thinning));
        let is_exact = self.thinning == 0;
        Found {
            is_exact,
            values,
            collisions,
            rows_per_hash_max,
            null_rows,
            is_null_alone,
            most_rows,
            census: self,
        }
    }
}

impl Found {
    /// The rows of a key that repeats, unless it was thinned out.
    pub fn rows_of(&self, key: Key) -> Option<u64> {
        let counted = &self.census.parts[Census::part_of(key, self.census.parts.len())].counted;
        counted.binary_search_by_key(&key, |&(key, _)| key).ok().map(|at| counted[at].1)
    }
}

impl Part {
    fn len(&self) -> usize {
        self.single.len() + self.counted.len()
    }

    /// Two bitmaps show most keys of a nearly unique column to be alone with their hash. Only the rest are sorted.
    fn settle(&mut self) {
        let words = (self.len() / 4).next_power_of_two().min(1 << 18);
        let place = |key: Key| {
            let bits = (key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
            ((bits >> 6) as usize & (words - 1), 1_u64 << (bits & 63))
        };
        // Each word of hashes that have been met, beside those that have been met again.
        let mut met = vec![[0_u64; 2]; words];
        for key in self.counted.iter().map(|&(key, _)| key).chain([NULL]) {
            let (word, bit) = place(key);
            met[word] = met[word].map(|bits| bits | bit);
        }
        for (word, bit) in self.single.iter().map(|&key| place(key)) {
            let [once, again] = met[word];
            met[word] = [once | bit, again | once & bit];
        }
        let (mut shared, mut counts) = (vec![0; self.single.len()], [0; 2]);
        for at in 0..self.single.len() {
            let key = self.single[at];
            let (word, bit) = place(key);
            let is_shared = usize::from(met[word][1] & bit != 0);
            (self.single[counts[0]], shared[counts[1]]) = (key, key);
            counts = [counts[0] + 1 - is_shared, counts[1] + is_shared];
        }
        self.single.truncate(counts[0]);
        shared.truncate(counts[1]);
        shared.sort_unstable();

        self.counted.extend(shared.chunk_by(Key::eq).map(|equal| (equal[0], equal.len() as u64)));
        self.counted.sort_by_key(|&(key, _)| key);
        self.counted.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        self.single.shrink_to(2 * self.single.len());
        self.counted.shrink_to(2 * self.counted.len());
    }
}
