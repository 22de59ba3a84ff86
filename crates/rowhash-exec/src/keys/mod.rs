//! Numbers distinct keys densely, in order of arrival. Groupings and hash joins both stand on it.
//!
//! A key first becomes a few 64-bit words. If the words' ranges are small enough they are packed into
//! one, and if that is small too it indexes an array. Ranges are learned from the vectors' bounds,
//! and the table is laid out again when one grows.
//!
//! The row hash is no use here: an AMP's keys agree in much of it, and it is easy to make collide.

mod hasher;
mod slots;
mod texts;
mod words;

use rowhash_core::{Bounds, DataType, Rows, Vector, simd};

use self::hasher::Hasher;
use self::slots::Slots;
pub use self::words::TextMemos;
use self::words::{Encoder, Word};

/// The number of a key that is not in the table.
pub const ABSENT: u32 = u32::MAX;
/// About what a table takes: a word, and its share of the slots.
pub const BYTES_PER_KEY: usize = 40;

/// An array may have this many cells, and this many more for each key.
const DIRECT_CELLS_FREE: u128 = 1 << 14;
const DIRECT_CELLS_PER_KEY: u128 = 16;
/// As many as a word can tell apart.
const PACKED_CELLS_MAX: u128 = 1 << u64::BITS;

pub struct KeyTable {
    encoder: Encoder,
    /// The range that each word may have under the present layout.
    windows: Vec<Bounds>,
    index: Index,
    /// By number: each packed key or, if unpacked, those of each key's words that vary.
    keys: Vec<u64>,
    len: usize,
    expected: usize,
    /// Whether each key's number has been that of its one text.
    is_ordinal: bool,
}

enum Index {
    /// Each packed key is its own number.
    Ordinal,
    /// For each packed key, its number plus one.
    Direct(Vec<u32>),
    Packed(Slots),
    /// Slots hold a hash of the words, which are then compared.
    Unpacked(Slots, Hasher),
}

/// The number of each row's key, and the rows that brought a new key.
pub struct Numbered {
    pub numbers: Vec<u32>,
    pub new_rows: Vec<u32>,
}

impl KeyTable {
    /// Each field has the type of the keys inserted and of those looked for.
    pub fn new(fields: impl IntoIterator<Item = [DataType; 2]>, expected: usize) -> Self {
        Self::empty(Encoder::new(fields, expected), expected)
    }

    /// An empty table that expects as many keys as this one has.
    pub fn renewed(&self) -> Self {
        Self::empty(self.encoder.renewed(), self.len)
    }

    fn empty(encoder: Encoder, expected: usize) -> Self {
        let (is_ordinal, (windows, keys)) = (encoder.is_one_text(), Default::default());
        Self { encoder, windows, index: Index::Ordinal, keys, len: 0, expected, is_ordinal }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        let index = match &self.index {
            Index::Ordinal => 0,
            Index::Direct(cells) => size_of_val(&cells[..]),
            Index::Packed(slots) | Index::Unpacked(slots, _) => slots.bytes(),
        };
        index + size_of_val(&self.keys[..]) + self.encoder.bytes()
    }

    /// Adds keys. NULL is a value like any other.
    pub fn insert(&mut self, key: &[impl AsRef<Vector>]) -> Numbered {
        let (rows, first) = (key[0].as_ref().len(), self.len);
        if rows == 0 {
            return Numbered { numbers: Vec::new(), new_rows: Vec::new() };
        }
        let words = self.encoder.encode(key);
        let fits = self.len > 0
            && words.iter().zip(&self.windows).all(|(word, &window)| window.union(word.bounds) == window);
        let is_now_dense = matches!(self.index, Index::Packed(_)) && is_dense(&self.windows, self.len);
        let numbered = match (fits && !is_now_dense).then(|| self.try_insert(&words, rows)).flatten() {
            Some(numbered) => numbered,
            None => self.lay_out(&words, rows),
        };
        self.encoder.note_spellings(key, &words, &numbered.new_rows, first);
        numbered
    }

    /// The number of each row's key, or [`ABSENT`].
    pub fn find(&self, key: &[impl AsRef<Vector>], memos: &mut TextMemos) -> Vec<u32> {
        let rows = key[0].as_ref().len();
        if self.len == 0 {
            return vec![ABSENT; rows];
        }
        let words = self.encoder.encode_known(key, memos);
        let mut numbers = match &self.index {
            Index::Ordinal => {
                let len = self.len as i64;
                words[0].map(rows, move |number| if number < len { number as u32 } else { ABSENT })
            }
            Index::Direct(cells) => {
                let last = cells.len() as u64 - 1;
                numbers_in(cells, &simd::map(&self.pack(&words, rows), move |key| key.min(last) as u32))
            }
            Index::Packed(slots) => slots.find(&self.pack(&words, rows)),
            Index::Unpacked(slots, hasher) => {
                let varying = varying(&words, &self.windows);
                let mut numbers = slots.find(&hasher.of_words(&varying, rows));
                let found = simd::select_between(&Rows::all(rows), &numbers, 0, ABSENT - 1);
                unlike(&self.keys, &varying, &numbers, &found)
                    .iter()
                    .for_each(|&row| numbers[row as usize] = ABSENT);
                numbers
            }
        };
        for (word, &window) in words.iter().zip(&self.windows) {
            if window.union(word.bounds) != window {
                let (min, span) = (window.min, window.span());
                numbers =
                    word.zip(
                        &numbers,
                        move |number, value| {
                            if value.wrapping_sub(min) as u64 > span { ABSENT } else { number }
                        },
                    );
            }
        }
        numbers
    }

    /// The key's fields of text, by number, each as the first row with that key spelled it.
    pub fn into_texts(mut self) -> Vec<Vector> {
        let encoder = std::mem::replace(&mut self.encoder, Encoder::new([], 0));
        encoder.into_texts(self.len, |at| self.held_word(at))
    }

    /// The words must be within their windows. `None` says that the index cannot take them, and is spoilt.
    fn try_insert(&mut self, words: &[Word], rows: usize) -> Option<Numbered> {
        let numbered = if let Index::Unpacked(slots, hasher) = &mut self.index {
            let (varying, before) = (varying(words, &self.windows), self.keys.len());
            let numbered = slots.insert(&hasher.of_words(&varying, rows));
            self.keys.resize(before + varying.len() * numbered.new_rows.len(), 0);
            for (at, word) in varying.iter().enumerate() {
                let keys = self.keys[before..].chunks_exact_mut(varying.len());
                keys.zip(&numbered.new_rows).for_each(|(key, &row)| key[at] = word.get(row as usize) as u64);
            }
            if !unlike(&self.keys, &varying, &numbered.numbers, &numbered.known_rows()).is_empty() {
                self.keys.truncate(before);
                return None;
            }
            numbered
        } else {
            let packed = self.pack(words, rows);
            let numbered = match &mut self.index {
                Index::Ordinal => {
                    let numbered = insert_ordinal(&packed, self.len as u64);
                    self.is_ordinal = numbered.is_some();
                    numbered?
                }
                Index::Direct(cells) => insert_direct(cells, &packed, self.len as u32),
                Index::Packed(slots) => slots.insert(&packed),
                Index::Unpacked(..) => unreachable!("handled above"),
            };
            self.keys.extend(numbered.new_rows.iter().map(|&row| packed[row as usize]));
            numbered
        };
        self.len += numbered.new_rows.len();
        Some(numbered)
    }

    /// Each row's words as digits of one number, which means nothing if one is outside its window.
    fn pack(&self, words: &[Word], rows: usize) -> Vec<u64> {
        let mut packed: Option<Vec<u64>> = None;
        for (word, &window) in words.iter().zip(&self.windows).filter(|(_, window)| window.span() > 0) {
            let (min, radix) = (window.min, window.span().wrapping_add(1));
            let digit = move |value: i64| value.wrapping_sub(min) as u64;
            packed = Some(match packed {
                None => word.map(rows, digit),
                Some(high) => {
                    word.zip(&high, move |high, value| high.wrapping_mul(radix).wrapping_add(digit(value)))
                }
            });
        }
        packed.unwrap_or_else(|| vec![0; rows])
    }

    /// Indexes the keys so far anew under the same numbers, with room for `arriving`, and inserts those.
    fn lay_out(&mut self, arriving: &[Word], rows: usize) -> Numbered {
        let (len, capacity) = (self.len, self.len.max(self.expected));
        let held = Vec::from_iter((0..self.windows.len()).map(|at| self.held_word(at)));
        if len == 0 {
            self.windows = arriving.iter().map(|word| word.bounds).collect();
            // Batches from different segments have slightly different bounds.
            let roomy = Vec::from_iter(self.windows.iter().map(|&window| with_slack(window)));
            if !self.is_ordinal
                && !is_dense(&self.windows, capacity)
                && cell_count(&roomy) <= PACKED_CELLS_MAX
            {
                self.windows = roomy;
            }
        }
        self.windows
            .iter_mut()
            .zip(arriving)
            .for_each(|(window, word)| *window = widened(*window, word.bounds));
        self.is_ordinal = self.is_ordinal && self.windows[1] == Word::ZERO.bounds;
        let mut hasher =
            if matches!(self.index, Index::Unpacked(..)) { Hasher::another() } else { Hasher::first() };
        loop {
            self.index = match cell_count(&self.windows) {
                _ if self.is_ordinal => Index::Ordinal,
                cells if is_dense(&self.windows, capacity) => Index::Direct(vec![0; cells as usize]),
                ..=PACKED_CELLS_MAX => Index::Packed(Slots::new(capacity)),
                _ => {
                    self.windows
                        .iter_mut()
                        .filter(|window| window.span() > 0)
                        .for_each(|window| *window = Bounds::ALL);
                    Index::Unpacked(Slots::new(capacity), std::mem::replace(&mut hasher, Hasher::another()))
                }
            };
            (self.keys, self.len) = (Vec::with_capacity(capacity), 0);
            if (len == 0 || self.try_insert(&held, len).is_some())
                && let Some(numbered) = self.try_insert(arriving, rows)
            {
                return numbered;
            }
        }
    }

    /// One word of each key so far.
    fn held_word(&self, at: usize) -> Word<'static> {
        // Most words are a NULL flag that has never been set.
        let Some(&window) = self.windows.get(at).filter(|&&window| window != Word::ZERO.bounds) else {
            return Word::ZERO;
        };
        let (before, after) = (&self.windows[..at], &self.windows[at + 1..]);
        let count = |windows: &[Bounds]| windows.iter().filter(|window| window.span() > 0).count();
        let value = move |digit: u64| window.min.wrapping_add(digit as i64);
        let values = match (&self.index, count(before), count(after)) {
            _ if window.span() == 0 => vec![window.min; self.len],
            (Index::Unpacked(..), before, after) => {
                self.keys.chunks_exact(before + 1 + after).map(|key| key[before] as i64).collect()
            }
            (_, 0, 0) => simd::map(&self.keys, value),
            _ => {
                let (place, radix) = (cell_count(after) as u64, window.span() + 1);
                self.keys.iter().map(|key| value(key / place % radix)).collect()
            }
        };
        Word::owned(values, window)
    }
}

impl Numbered {
    /// The rows whose key had come before.
    fn known_rows(&self) -> Vec<u32> {
        let mut is_known = vec![true; self.numbers.len()];
        self.new_rows.iter().for_each(|&row| is_known[row as usize] = false);
        simd::positions(&is_known)
    }
}

/// Bounds on the numbers of so many things. They leave room to grow in, which keeps new layouts rare.
pub fn room_for(count: usize) -> Bounds {
    let bits = count.next_power_of_two().ilog2();
    Bounds { min: 0, max: (1 << if bits > 10 { bits.next_multiple_of(2) } else { bits }) - 1 }
}

fn with_slack(window: Bounds) -> Bounds {
    let slack = window.span() / 8;
    Bounds { min: window.min.saturating_sub_unsigned(slack), max: window.max.saturating_add_unsigned(slack) }
}

/// Overshoots, so that a range which keeps growing costs few new layouts.
fn widened(window: Bounds, needed: Bounds) -> Bounds {
    let both = window.union(needed);
    let roomy = with_slack(both);
    Bounds {
        min: if both.min < window.min { roomy.min } else { both.min },
        max: if both.max > window.max { roomy.max } else { both.max },
    }
}

fn cell_count(windows: &[Bounds]) -> u128 {
    windows.iter().fold(1, |cells, window| cells.saturating_mul(u128::from(window.span()) + 1))
}

fn is_dense(windows: &[Bounds], keys: usize) -> bool {
    cell_count(windows) <= (DIRECT_CELLS_FREE + DIRECT_CELLS_PER_KEY * keys as u128).min(1 << 30)
}

fn varying<'w, 'a>(words: &'w [Word<'a>], windows: &[Bounds]) -> Vec<&'w Word<'a>> {
    words.iter().zip(windows).filter(|(_, window)| window.span() > 0).map(|(word, _)| word).collect()
}

/// Those of `rows` whose words are not the ones held under their number.
fn unlike(keys: &[u64], words: &[&Word], numbers: &[u32], rows: &[u32]) -> Vec<u32> {
    let mut differs = vec![false; rows.len()];
    for (at, word) in words.iter().enumerate() {
        for (differs, &row) in differs.iter_mut().zip(rows) {
            *differs |=
                keys[numbers[row as usize] as usize * words.len() + at] != word.get(row as usize) as u64;
        }
    }
    simd::gather(rows, &simd::positions(&differs))
}

/// `None` unless each new key is the next number.
fn insert_ordinal(keys: &[u64], len: u64) -> Option<Numbered> {
    let (mut new_rows, mut count, mut skips) = (vec![0; keys.len()], 0, false);
    for (row, &key) in keys.iter().enumerate() {
        new_rows[count as usize] = row as u32;
        skips |= key > len + count;
        count += u64::from(key == len + count);
    }
    new_rows.truncate(count as usize);
    (!skips).then(|| Numbered { numbers: simd::map(keys, |key| key as u32), new_rows })
}

fn numbers_in(cells: &[u32], keys: &[u32]) -> Vec<u32> {
    simd::map(&simd::look_up(cells, keys), |cell| cell.wrapping_sub(1))
}

fn insert_direct(cells: &mut [u32], keys: &[u64], mut len: u32) -> Numbered {
    let mut numbers = numbers_in(cells, &simd::map(keys, |key| key as u32));
    let mut new_rows = simd::select_between(&Rows::all(keys.len()), &numbers, ABSENT, ABSENT);
    new_rows.retain(|&row| {
        let cell = &mut cells[keys[row as usize] as usize];
        let is_new = *cell == 0;
        if is_new {
            len += 1;
            *cell = len;
        }
        numbers[row as usize] = *cell - 1;
        is_new
    });
    Numbered { numbers, new_rows }
}

#[cfg(test)]
mod tests;
