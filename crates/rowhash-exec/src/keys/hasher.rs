//! Seeded 64-bit hashes of keys that are too long to be held in a slot.
//!
//! Invariant: no two keys in one table have the same hash. A table that meets such a pair takes
//! [`Hasher::another`] and indexes its keys again, so a search has only one candidate to compare.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::words::Word;

pub struct Hasher {
    state: RandomState,
    mask: u64,
}

impl Hasher {
    /// Unit tests start with few bits, or they would never meet a collision.
    pub fn first() -> Self {
        Self { mask: if cfg!(test) { 0xFF } else { u64::MAX }, ..Self::another() }
    }

    pub fn another() -> Self {
        Self { state: RandomState::default(), mask: u64::MAX }
    }

    #[inline]
    pub fn of_text(&self, key: &[u8]) -> u64 {
        self.state.hash_one(key) & self.mask
    }

    pub fn of_words(&self, words: &[&Word], rows: usize) -> Vec<u64> {
        let (seed, mask) = (self.state.hash_one(0), self.mask);
        words.iter().fold(vec![0; rows], |hashes, word| {
            word.zip(&hashes, move |hash, value| mix(hash.rotate_left(32) ^ mix(value as u64 ^ seed)) & mask)
        })
    }
}

pub fn random_seed() -> u64 {
    RandomState::default().hash_one(0)
}

/// Makes the top bits depend on every bit.
#[inline(always)]
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (value ^ value >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}
