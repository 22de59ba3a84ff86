//! Numbers distinct keys densely, in order of arrival. Groupings and hash joins both stand on it.
//!
//! A key first becomes a few 64-bit words. If the words' ranges are small enough they are packed into
//! one, and if that is small too it indexes an array. Ranges are learned from the vectors' bounds,
//! and the table is laid out again when one grows.
//!
//! The row hash is no use here: an AMP's keys agree in much of it, and it is easy to make collide.

mod slots;
mod texts;
mod words;

use rowhash_core::{Bounds, DataType, Vector, simd};

use self::slots::Slots;
pub use self::words::TextMemos;
use self::words::{Encoder, Word};

/// The number of a key that is not in the table.
pub const ABSENT: u32 = u32::MAX;
/// About what a table takes: a word, and two or three slots.
pub const BYTES_PER_KEY: usize = 40;

/// An array may have this many cells, and this many more for each key.
const DIRECT_CELLS_FREE: u128 = 1 << 14;
const DIRECT_CELLS_PER_KEY: u128 = 16;

pub struct KeyTable {
    encoder: Encoder,
    /// The range that each word may have under the present layout.
    windows: Vec<Bounds>,
    index: Index,
    /// By number: each packed key or, if unpacked, each key's words.
    keys: Vec<u64>,
    len: usize,
    expected: usize,
}

enum Index {
    /// For each packed key, its number plus one.
    Direct(Vec<u32>),
    Packed(Slots),
    /// Slots hold a hash of the words, which are then compared.
    Unpacked(Slots),
}

/// The number of each row's key, and the rows that brought a new key.
pub struct Numbered {
    pub numbers: Vec<u32>,
    pub new_rows: Vec<u32>,
}

impl KeyTable {
    /// Each field has the type of the keys inserted and of those looked for.
    pub fn new(fields: impl IntoIterator<Item = [DataType; 2]>, expected: usize) -> Self {
        let encoder = Encoder::new(fields);
        Self {
            encoder,
            windows: Vec::new(),
            index: Index::Direct(Vec::new()),
            keys: Vec::new(),
            len: 0,
            expected,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds keys. NULL is a value like any other.
    pub fn insert(&mut self, key: &[impl AsRef<Vector>]) -> Numbered {
        let rows = key[0].as_ref().len();
        let words = self.encoder.encode(key);
        let fits = self.len > 0
            && words.iter().zip(&self.windows).all(|(word, &window)| window.union(word.bounds) == window);
        let is_now_dense = matches!(self.index, Index::Packed(_)) && is_dense(&self.windows, self.len);
        if rows > 0 && (!fits || is_now_dense) {
            self.lay_out(&words);
        }
        self.insert_words(&words, rows)
    }

    /// The number of each row's key, or [`ABSENT`].
    pub fn find(&self, key: &[impl AsRef<Vector>], memos: &mut TextMemos) -> Vec<u32> {
        let rows = key[0].as_ref().len();
        if self.len == 0 {
            return vec![ABSENT; rows];
        }
        let words = self.encoder.encode_known(key, memos);
        match &self.index {
            Index::Direct(cells) => {
                let last = cells.len() as u64 - 1;
                numbers_in(cells, &simd::map(&self.pack(&words, rows), move |key| key.min(last) as u32))
            }
            Index::Packed(slots) => slots.find_exact(&self.pack(&words, rows)),
            Index::Unpacked(slots) => {
                slots.find(&words::hash(&words, rows), |row, number| is_same(&self.keys, number, &words, row))
            }
        }
    }

    fn insert_words(&mut self, words: &[Word], rows: usize) -> Numbered {
        let numbered = if let Index::Unpacked(slots) = &mut self.index {
            let keys = std::cell::RefCell::new(&mut self.keys);
            let add = |row| keys.borrow_mut().extend(words.iter().map(|word| word.get(row) as u64));
            slots.insert(
                &words::hash(words, rows),
                |row, number| is_same(&keys.borrow(), number, words, row),
                add,
            )
        } else {
            let packed = self.pack(words, rows);
            let numbered = match &mut self.index {
                Index::Direct(cells) => insert_direct(cells, &packed, self.len as u32),
                Index::Packed(slots) => slots.insert_exact(&packed),
                Index::Unpacked(_) => unreachable!("handled above"),
            };
            self.keys.extend(simd::gather(&packed, &numbered.new_rows));
            numbered
        };
        self.len += numbered.new_rows.len();
        numbered
    }

    /// Each row's words as digits of one number; `u64::MAX` if one is outside its window.
    fn pack(&self, words: &[Word], rows: usize) -> Vec<u64> {
        let mut packed: Option<Vec<u64>> = None;
        let mut outside: Vec<Vec<bool>> = Vec::new();
        for (word, &window) in words.iter().zip(&self.windows) {
            let (min, span) = (window.min, window.span());
            if window.union(word.bounds) != window {
                outside.push(word.map(rows, move |value| value.wrapping_sub(min) as u64 > span));
            }
            if span > 0 {
                let digit = move |value: i64| value.wrapping_sub(min) as u64;
                packed = Some(match packed {
                    None => word.map(rows, digit),
                    Some(high) => word.zip(&high, move |high, value| {
                        high.wrapping_mul(span + 1).wrapping_add(digit(value))
                    }),
                });
            }
        }
        let packed = packed.unwrap_or_else(|| vec![0; rows]);
        outside.iter().fold(packed, |packed, outside| {
            simd::zip(&packed, outside, |key, outside| if outside { u64::MAX } else { key })
        })
    }

    /// Makes room for `arriving`, and indexes the keys so far anew under the same numbers.
    fn lay_out(&mut self, arriving: &[Word]) {
        let held = self.held_words();
        if self.len == 0 {
            self.windows = arriving.iter().map(|word| word.bounds).collect();
        }
        self.windows
            .iter_mut()
            .zip(arriving)
            .for_each(|(window, word)| *window = widened(*window, word.bounds));
        let (len, capacity) = (self.len, self.len.max(self.expected));
        self.index = match cell_count(&self.windows) {
            // One more cell, always empty, answers for keys outside the windows.
            cells if is_dense(&self.windows, capacity) => Index::Direct(vec![0; cells as usize + 1]),
            cells if cells < u128::from(u64::MAX) => Index::Packed(Slots::new(capacity)),
            _ => {
                self.windows.fill(Bounds { min: i64::MIN, max: i64::MAX });
                Index::Unpacked(Slots::new(capacity))
            }
        };
        (self.keys, self.len) = (Vec::with_capacity(capacity), 0);
        if len > 0 {
            self.insert_words(&held, len);
        }
    }

    /// The words of the keys so far. An unpacked table takes every word, and is never laid out again.
    fn held_words(&self) -> Vec<Word<'static>> {
        let mut place = 1_u64;
        let mut words = Vec::new();
        for &window in self.windows.iter().rev().filter(|_| self.len > 0) {
            let radix = window.span() + 1;
            // Most words are a NULL flag that has never been set.
            if window == Word::ZERO.bounds {
                words.push(Word::ZERO);
                continue;
            }
            words.push(Word::owned(
                self.keys.iter().map(|key| window.min.wrapping_add((key / place % radix) as i64)).collect(),
                window,
            ));
            place = place.wrapping_mul(radix);
        }
        words.reverse();
        words
    }
}

/// Overshoots, so that a range which keeps growing costs few new layouts.
fn widened(window: Bounds, needed: Bounds) -> Bounds {
    let both = window.union(needed);
    let slack = both.span() / 8;
    Bounds {
        min: if both.min < window.min { both.min.saturating_sub_unsigned(slack) } else { both.min },
        max: if both.max > window.max { both.max.saturating_add_unsigned(slack) } else { both.max },
    }
}

fn cell_count(windows: &[Bounds]) -> u128 {
    windows.iter().fold(1, |cells, window| cells.saturating_mul(u128::from(window.span()) + 1))
}

fn is_dense(windows: &[Bounds], keys: usize) -> bool {
    cell_count(windows) <= (DIRECT_CELLS_FREE + DIRECT_CELLS_PER_KEY * keys as u128).min(1 << 30)
}

fn is_same(keys: &[u64], number: u32, words: &[Word], row: usize) -> bool {
    keys[number as usize * words.len()..].iter().zip(words).all(|(&held, word)| held == word.get(row) as u64)
}

fn numbers_in(cells: &[u32], keys: &[u32]) -> Vec<u32> {
    simd::map(&simd::look_up(cells, keys), |cell| cell.wrapping_sub(1))
}

fn insert_direct(cells: &mut [u32], keys: &[u64], mut len: u32) -> Numbered {
    let mut numbers = numbers_in(cells, &simd::map(keys, |key| key as u32));
    let mut new_rows = simd::select_between(&rowhash_core::Rows::all(keys.len()), &numbers, ABSENT, ABSENT);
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
mod tests {
    use rowhash_core::{Value, VectorBuilder};

    use super::*;

    #[test]
    fn keys_are_numbered_as_a_plain_list_would_number_them() {
        let text = DataType::var_char(9);
        let all_types =
            [DataType::BigInt, text, DataType::Decimal { precision: 38, scale: 0 }, DataType::Float];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let types: Vec<DataType> =
                (0..random.usize(1..4)).map(|_| all_types[random.usize(..4)]).collect();
            let mut table = KeyTable::new(types.iter().map(|&data_type| [data_type; 2]), 0);
            let mut model: Vec<Vec<Value>> = Vec::new();
            for round in 0..6 {
                // Ranges grow from round to round, which forces each layout in turn.
                let (rows, shift) = (random.usize(1..40), random.u32(0..=round * 12));
                let mut value = |data_type: DataType| match (random.i8(-3..4), data_type) {
                    (3, _) if seed % 2 == 0 => Value::Null,
                    (n, DataType::BigInt) => Value::Exact(i128::from(n) << shift),
                    (n, DataType::Float) => Value::Float(f64::from(n)),
                    (n, DataType::Decimal { .. }) => Value::Exact(i128::from(n) << (2 * shift)),
                    (n, _) => Value::Text(format!("K{n}{shift}").into_bytes()),
                };
                let keys: Vec<Vec<Value>> =
                    (0..rows).map(|_| types.iter().map(|&t| value(t)).collect()).collect();
                let column = |at: usize| {
                    VectorBuilder::from_values(types[at].layout(), keys.iter().map(|key| &key[at]))
                };
                let vectors: Vec<Vector> = (0..types.len()).map(column).collect();
                let number = |model: &[Vec<Value>], key| {
                    model.iter().position(|held| held == key).map_or(ABSENT, |at| at as u32)
                };
                let known: Vec<u32> = keys.iter().map(|key| number(&model, key)).collect();
                assert_eq!(table.find(&vectors, &mut TextMemos::default()), known, "seed {seed}");
                let Numbered { numbers, new_rows } = table.insert(&vectors);
                model.extend(new_rows.iter().map(|&row| keys[row as usize].clone()));
                assert_eq!(
                    numbers,
                    keys.iter().map(|key| number(&model, key)).collect::<Vec<_>>(),
                    "seed {seed}"
                );
                assert_eq!(table.len(), model.len());
            }
        }
    }
}
