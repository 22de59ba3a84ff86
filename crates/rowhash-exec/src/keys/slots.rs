//! A table from 64-bit keys to their numbers, worked a batch at a time.
//!
//! A key's home is a cache line with room for five, which are compared without a branch. So a search is
//! one cache miss that can be started well ahead, and is seldom mispredicted.

use std::hint::select_unpredictable;

use rowhash_core::{Rows, simd};

use super::hasher::{mix, random_seed};
use super::{ABSENT, Numbered};

const LINE_KEYS: usize = 5;
/// The table grows when its lines have this many keys on average. One line in twelve has then overflowed.
const LOAD_MAX: usize = 3;
/// Up to this many lines it is kept emptier, since memory that is in cache costs less than a misprediction.
const CACHED_LINES_MAX: usize = 1 << 11;
/// How many rows ahead a line is fetched.
const AHEAD: usize = 24;

pub struct Slots {
    lines: Vec<Line>,
    len: u32,
    /// Random, so that nobody can choose keys that collide.
    seed: u64,
    /// Whether nearly all of the last batch's keys were new, so that the next is not worth looking up first.
    mostly_new: bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Line {
    keys: [u64; LINE_KEYS],
    /// Each key's number plus one, and 0 where there is no key.
    marks: [u32; LINE_KEYS],
    /// One more than there is room for, once a key has had to go on to the next line.
    len: u32,
}

impl Line {
    #[inline(always)]
    fn mark_of(&self, key: u64) -> u32 {
        let mut mark = 0;
        for at in 0..LINE_KEYS {
            mark |= select_unpredictable(self.keys[at] == key, self.marks[at], 0);
        }
        mark
    }
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        let lines = (capacity / 2).max(capacity.min(CACHED_LINES_MAX)) + 1;
        Self { lines: vec![Line::default(); lines], len: 0, seed: random_seed(), mostly_new: true }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.lines[..])
    }

    /// The number of each key, or [`ABSENT`].
    pub fn find(&self, keys: &[u64]) -> Vec<u32> {
        let (lines, mut numbers) = (&self.lines[..], self.homes(keys));
        for (row, &key) in keys.iter().enumerate() {
            simd::prefetch(lines.as_ptr().wrapping_add(numbers[row + AHEAD] as usize));
            let mut at = numbers[row] as usize;
            numbers[row] = loop {
                let mark = lines[at].mark_of(key);
                // One test, since whether the key is there cannot be predicted.
                if select_unpredictable(mark == 0, lines[at].len, 0) <= LINE_KEYS as u32 {
                    break mark.wrapping_sub(1);
                }
                at = after(at, lines);
            };
        }
        numbers.truncate(keys.len());
        numbers
    }

    pub fn insert(&mut self, keys: &[u64]) -> Numbered {
        let numbered = if self.mostly_new {
            self.add(keys)
        } else {
            let mut numbers = self.find(keys);
            let missing = simd::select_between(&Rows::all(keys.len()), &numbers, ABSENT, ABSENT);
            let added = self.add(&simd::gather(keys, &missing));
            missing.iter().zip(added.numbers).for_each(|(&row, number)| numbers[row as usize] = number);
            Numbered { numbers, new_rows: simd::gather(&missing, &added.new_rows) }
        };
        self.mostly_new = numbered.new_rows.len() * 8 > keys.len() * 7;
        numbered
    }

    fn add(&mut self, keys: &[u64]) -> Numbered {
        self.reserve(keys.len());
        let (mut numbers, mut new_rows) = (self.homes(keys), vec![0; keys.len()]);
        let (lines, mut count) = (&mut self.lines[..], 0);
        for (row, &key) in keys.iter().enumerate() {
            simd::prefetch(lines.as_ptr().wrapping_add(numbers[row + AHEAD] as usize));
            let next = self.len + count + 1;
            let mark = place(lines, numbers[row] as usize, key, next);
            (numbers[row], new_rows[count as usize]) = (mark - 1, row as u32);
            count += u32::from(mark == next);
        }
        self.len += count;
        numbers.truncate(keys.len());
        new_rows.truncate(count as usize);
        Numbered { numbers, new_rows }
    }

    /// Each key's line, and then some to be fetched ahead of the last keys.
    fn homes(&self, keys: &[u64]) -> Vec<u32> {
        let (seed, count, mut homes) = (self.seed, self.lines.len() as u32, vec![0; keys.len() + AHEAD]);
        let slots = &mut homes[..];
        simd::dispatch(
            #[inline(always)]
            move || {
                for (slot, &key) in slots.iter_mut().zip(keys) {
                    *slot = home(key, seed, count);
                }
            },
        );
        homes
    }

    fn reserve(&mut self, more: usize) {
        let (len, lines) = (self.len as usize, self.lines.len());
        let load_max = if lines < CACHED_LINES_MAX { LOAD_MAX - 1 } else { LOAD_MAX };
        if len <= load_max * lines && len + more <= (LINE_KEYS - 1) * lines {
            return;
        }
        // Homes keep their order under the same seed, so both tables are walked from end to end.
        let old = std::mem::replace(&mut self.lines, Self::new(len + len.max(more)).lines);
        let count = self.lines.len() as u32;
        for line in old {
            for (&key, mark) in line.keys.iter().zip(line.marks).take(line.len as usize) {
                place(&mut self.lines, home(key, self.seed, count) as usize, key, mark);
            }
        }
    }
}

#[inline(always)]
fn home(key: u64, seed: u64, lines: u32) -> u32 {
    (((mix(key ^ seed) >> 32) * u64::from(lines)) >> 32) as u32
}

#[inline(always)]
fn after(at: usize, lines: &[Line]) -> usize {
    if at + 1 == lines.len() { 0 } else { at + 1 }
}

/// The mark of `key`, which is `new` if it was not there.
#[inline(always)]
fn place(lines: &mut [Line], mut at: usize, key: u64, new: u32) -> u32 {
    loop {
        let line = &mut lines[at];
        let (mark, len) = (line.mark_of(key), line.len as usize);
        if mark != 0 {
            return mark;
        }
        line.len = line.len.min(LINE_KEYS as u32) + 1;
        if len < LINE_KEYS {
            (line.keys[len], line.marks[len]) = (key, new);
            return new;
        }
        at = after(at, lines);
    }
}
