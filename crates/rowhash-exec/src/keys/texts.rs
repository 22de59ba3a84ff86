//! Numbers distinct texts under a collation, so that the rest of a key table sees only integers.
//!
//! Each is held once, as it was first spelled. Only its hash is of the folded form.

use rowhash_core::vector::{Pool, PoolMemo, Texts};
use rowhash_core::{Collation, Rows, simd};

use super::ABSENT;
use super::hasher::Hasher;
use super::slots::Slots;

/// Texts compared at once: few enough that they stay in cache from prefetch to use.
const GROUP_ROWS: usize = 64;

pub struct TextNumbers {
    pub collation: Collation,
    /// By number.
    pub held: Pool,
    /// Whether any text has come in a second spelling.
    pub has_variants: bool,
    slots: Slots,
    hasher: Hasher,
}

impl TextNumbers {
    pub fn new(collation: Collation, expected: usize) -> Self {
        let slots = Slots::new(expected);
        Self { collation, held: Pool::default(), has_variants: false, slots, hasher: Hasher::first() }
    }

    pub fn bytes(&self) -> usize {
        self.held.size() + self.slots.bytes()
    }

    /// Gives new text a new number.
    pub fn insert(&mut self, texts: &Texts, memo: &mut PoolMemo<u32>) -> Vec<u32> {
        memo.map_all(texts, |texts| {
            loop {
                let before = self.held.len();
                let numbered = self.slots.insert(&self.hashes(texts));
                self.held.append(&texts.pool, &simd::gather(&texts.codes, &numbered.new_rows));
                let (known, numbers) = (numbered.known_rows(), numbered.numbers);
                let unlike = self.spelled_otherwise(texts, &numbers, &known);
                if unlike.iter().all(|&row| self.is_equal(texts, &numbers, row)) {
                    self.has_variants |= !unlike.is_empty();
                    return numbers;
                }
                self.held.truncate(before);
                self.hash_anew();
            }
        })
    }

    /// Gives new text [`ABSENT`].
    pub fn find(&self, texts: &Texts, memo: &mut PoolMemo<u32>) -> Vec<u32> {
        memo.map_all(texts, |texts| {
            let mut numbers = self.slots.find(&self.hashes(texts));
            let found = simd::select_between(&Rows::all(numbers.len()), &numbers, 0, ABSENT - 1);
            for row in self.spelled_otherwise(texts, &numbers, &found) {
                if !self.is_equal(texts, &numbers, row) {
                    numbers[row as usize] = ABSENT;
                }
            }
            numbers
        })
    }

    /// Those of `rows` whose bytes are not the ones held under their number.
    pub fn spelled_otherwise(&self, texts: &Texts, numbers: &[u32], rows: &[u32]) -> Vec<u32> {
        let (mut unlike, mut held) = (Vec::new(), [&[][..]; GROUP_ROWS]);
        for group in rows.chunks(GROUP_ROWS) {
            for (held, &row) in held.iter_mut().zip(group) {
                *held = self.held.get(numbers[row as usize]);
                simd::prefetch_ends(held);
            }
            // The C library is slow to compare nothing at an address that is not mapped.
            let differs =
                |text: &[u8], held: &[u8]| text.len() != held.len() || !text.is_empty() && text != held;
            let pairs = group.iter().zip(held);
            unlike.extend(
                pairs.filter(|&(&row, held)| differs(texts.get(row as usize), held)).map(|(row, _)| row),
            );
        }
        unlike
    }

    fn is_equal(&self, texts: &Texts, numbers: &[u32], row: u32) -> bool {
        self.collation.compare(texts.get(row as usize), self.held.get(numbers[row as usize])).is_eq()
    }

    fn hashes(&self, texts: &Texts) -> Vec<u64> {
        self.collation.map_keys(texts, |key| self.hasher.of_text(key))
    }

    fn hash_anew(&mut self) {
        loop {
            (self.hasher, self.slots) = (Hasher::another(), Slots::new(self.held.len()));
            let mut scratch = Vec::new();
            let hashes =
                self.held.iter().map(|text| self.hasher.of_text(self.collation.key(text, &mut scratch)));
            if self.slots.insert(&Vec::from_iter(hashes)).new_rows.len() == self.held.len() {
                return;
            }
        }
    }
}
