//! Text as codes into a pool of byte strings.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use crate::simd;

/// Entries copied at once: few enough that they stay in cache from prefetch to use.
const GROUP_ENTRIES: usize = 64;

/// Byte strings laid end to end. Entries need not be distinct.
#[derive(Debug)]
pub struct Pool {
    /// Entry `code` is `bytes[offsets[code]..offsets[code + 1]]`.
    offsets: Vec<usize>,
    bytes: Vec<u8>,
    dictionary: Option<u64>,
}

impl Default for Pool {
    fn default() -> Self {
        Self::from_parts(vec![0], Vec::new())
    }
}

impl Pool {
    /// The most entries for which remembering a result for each is worth its memory.
    pub const DICTIONARY_ENTRIES_MAX: usize = 1 << 16;

    /// `offsets` ascends within `bytes` and has one more item than there are entries.
    pub fn from_parts(offsets: Vec<usize>, bytes: Vec<u8>) -> Self {
        assert!(offsets.last().is_some_and(|&end| end <= bytes.len()));
        Self { offsets, bytes, dictionary: None }
    }

    /// Marks a finished pool as one whose entries will be met again and again.
    #[must_use]
    pub fn into_dictionary(self) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { dictionary: Some(NEXT.fetch_add(1, Ordering::Relaxed)), ..self }
    }

    /// Identifies a dictionary within this process, for remembering results by its codes.
    pub fn dictionary(&self) -> Option<u64> {
        self.dictionary
    }

    pub fn is_dictionary(&self) -> bool {
        self.dictionary.is_some()
    }

    /// Adds an entry and returns its code.
    #[inline]
    pub fn push(&mut self, entry: &[u8]) -> u32 {
        self.push_with(|bytes| bytes.extend_from_slice(entry))
    }

    /// Adds the entry that `write` appends to the pool's bytes.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> u32 {
        write(&mut self.bytes);
        self.offsets.push(self.bytes.len());
        self.len() as u32 - 1
    }

    /// Adds a copy of each of these entries of another pool.
    pub fn append(&mut self, from: &Self, codes: &[u32]) {
        let Some(&first) = codes.first() else { return };
        if simd::all_neighbours(codes, |a, b| a.wrapping_add(1) == b) {
            let ends = &from.offsets[first as usize..][..=codes.len()];
            let (start, base) = (ends[0], self.bytes.len());
            self.bytes.extend_from_slice(&from.bytes[start..ends[codes.len()]]);
            return self.offsets.extend(ends[1..].iter().map(|end| end - start + base));
        }
        self.offsets.reserve(codes.len());
        let span = |code: u32| from.offsets[code as usize]..from.offsets[code as usize + 1];
        for group in codes.chunks(GROUP_ENTRIES) {
            group.iter().for_each(|&code| simd::prefetch_ends(&from.bytes[span(code)]));
            for &code in group {
                simd::push_span(&from.bytes, span(code), &mut self.bytes);
                self.offsets.push(self.bytes.len());
            }
        }
    }

    /// Keeps the first `len` entries of a pool that is not yet a dictionary.
    pub fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len + 1);
        self.bytes.truncate(self.offsets[self.len()]);
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// Roughly the memory held.
    pub fn size(&self) -> usize {
        8 * self.len() + self.bytes.len()
    }

    #[inline]
    pub fn get(&self, code: u32) -> &[u8] {
        &self.bytes[self.offsets[code as usize]..self.offsets[code as usize + 1]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Pool {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        let mut pool = Self::default();
        for entry in entries {
            pool.push(entry.as_ref());
        }
        pool
    }
}

#[derive(Clone, Debug)]
pub struct Texts {
    pub pool: Arc<Pool>,
    pub codes: Vec<u32>,
}

/// One row for each entry.
impl From<Pool> for Texts {
    fn from(pool: Pool) -> Self {
        Self { codes: (0..pool.len() as u32).collect(), pool: Arc::new(pool) }
    }
}

impl Texts {
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        self.pool.get(self.codes[row])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.codes.iter().map(|&code| self.pool.get(code))
    }

    /// The same rows in a pool of their own, end to end.
    #[must_use]
    pub fn compacted(&self) -> Self {
        let mut pool = Pool::default();
        pool.bytes.reserve(self.pool.bytes.len() / self.pool.len().max(1) * self.codes.len() * 17 / 16);
        pool.append(&self.pool, &self.codes);
        pool.into()
    }
}

/// Remembers one function's result for each entry of the dictionary last seen.
#[derive(Debug, Default)]
pub struct PoolMemo<T> {
    dictionary: Option<u64>,
    results: Vec<T>,
    known: Vec<bool>,
    unknown_count: usize,
}

impl<T: Pod + Default> PoolMemo<T> {
    /// `f` of each row. It may also be called on entries that no row uses.
    pub fn map(&mut self, texts: &Texts, mut f: impl FnMut(&[u8]) -> T) -> Vec<T> {
        self.map_all(texts, |texts| texts.iter().map(&mut f).collect())
    }

    /// As [`Self::map`], for a function that takes many texts at once.
    pub fn map_all(&mut self, texts: &Texts, f: impl FnOnce(&Texts) -> Vec<T>) -> Vec<T> {
        let Texts { pool, codes } = texts;
        let is_new = self.dictionary != pool.dictionary;
        // Starting afresh costs a pass over the dictionary, which a few rows do not repay.
        if !pool.is_dictionary() || is_new && codes.len() * 64 < pool.len() {
            return f(texts);
        }
        if is_new {
            (self.dictionary, self.unknown_count) = (pool.dictionary, pool.len());
            (self.results, self.known) = (vec![T::default(); pool.len()], vec![false; pool.len()]);
        }
        if self.unknown_count > 0 {
            let unknown = if is_new && pool.len() <= codes.len() {
                (0..pool.len() as u32).collect()
            } else {
                let is_first_use = |code: &u32| !std::mem::replace(&mut self.known[*code as usize], true);
                codes.iter().copied().filter(is_first_use).collect()
            };
            let unknown = Texts { pool: pool.clone(), codes: unknown };
            self.unknown_count -= unknown.codes.len();
            for (&code, result) in unknown.codes.iter().zip(f(&unknown)) {
                self.results[code as usize] = result;
            }
        }
        simd::look_up(&self.results, codes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_copies_each_entry() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let longest = [0, 32, 33, 200][seed as usize % 4];
            let mut entry = |_| Vec::from_iter((0..random.usize(..=longest)).map(|_| random.u8(..)));
            let from = Pool::from_iter((0..90).map(&mut entry));
            let scattered = Vec::from_iter((0..random.usize(..200)).map(|_| random.u32(..90)));
            let (mut pool, run) = (Pool::default(), Vec::from_iter(random.u32(..90)..90));
            [&scattered, &run, &scattered].into_iter().for_each(|codes| pool.append(&from, codes));
            pool.truncate(pool.len() - 1);
            let mut codes = [&scattered[..], &run, &scattered].concat();
            codes.pop();
            assert!(pool.iter().eq(codes.into_iter().map(|code| from.get(code))), "seed {seed}");
        }
    }
}
