//! The values of an IN list, arranged so that a test costs the same however many there are.

use hashbrown::HashSet;
use rowhash_core::vector::{IntSet, Pool, Texts};
use rowhash_core::{Bounds, Collation, Value, Values, Vector, simd};

use super::text::{WORD, first_words, unfolded_bits};
use super::texts;

/// Up to this many integers are compared one by one, a register of rows at a time.
const FEW: usize = 8;
/// A bitmap of 512 KiB, which is still quick to clear and stays in cache.
const BITMAP_SPAN_MAX: u64 = 1 << 22;

pub enum Members {
    Few([i64; FEW]),
    Bitmap(IntSet),
    /// Exact values, or the bits of FLOATs.
    Numbers(HashSet<i128>),
    /// Collation keys. Those that fit a word are also in `words`, padded, to be tested as integers.
    Texts {
        keys: HashSet<Box<[u8]>>,
        words: Box<Members>,
        collation: Collation,
    },
}

impl Members {
    pub fn new(values: &[Value], collation: Collation) -> Self {
        let (mut numbers, mut keys, mut scratch) = (Vec::new(), HashSet::<Box<[u8]>>::new(), Vec::new());
        for value in values {
            match value {
                Value::Exact(value) => numbers.push(*value),
                Value::Bool(value) => numbers.push((*value).into()),
                Value::Float(value) => numbers.push(float_bits(*value).into()),
                Value::Text(text) => drop(keys.insert(collation.key(text, &mut scratch).into())),
                Value::Null => unreachable!("an IN list holds no NULL"),
            }
        }
        if keys.is_empty() {
            return Self::of_numbers(numbers);
        }
        let short = Pool::from_iter(keys.iter().filter(|key| key.len() <= WORD));
        let words = simd::map(&first_words(&short.into(), collation).0, |word| i128::from(word as i64));
        Self::Texts { keys, words: Self::of_numbers(words).into(), collation }
    }

    fn of_numbers(numbers: Vec<i128>) -> Self {
        match numbers.iter().map(|&number| i64::try_from(number)).collect::<Result<Vec<_>, _>>() {
            Ok(ints) if (1..=FEW).contains(&ints.len()) => {
                Self::Few(std::array::from_fn(|at| ints[at % ints.len()]))
            }
            Ok(ints) if Bounds::of(&ints).span() < BITMAP_SPAN_MAX => {
                let mut set = IntSet::new(Bounds::of(&ints));
                ints.iter().for_each(|&value| set.insert(value));
                Self::Bitmap(set)
            }
            _ => Self::Numbers(numbers.into_iter().collect()),
        }
    }

    pub fn test(&self, vector: &Vector) -> Vector {
        let found = match (self, &vector.values) {
            (Self::Texts { keys, words, collation }, _) => test_texts(texts(vector), keys, words, *collation),
            (_, Values::Int(values, _)) => self.test_ints(values),
            (_, Values::Float(values)) => self.test_ints(&simd::map(values, float_bits)),
            (_, Values::Bool(values)) => self.test_ints(&simd::map(values, i64::from)),
            (Self::Numbers(set), Values::Wide(values)) => {
                values.iter().map(|value| set.contains(value)).collect()
            }
            (_, Values::Wide(values)) => {
                let found = self.test_ints(&simd::map(values, |value| value as i64));
                simd::zip(&found, values, |found, value| found & i64::try_from(value).is_ok())
            }
            (_, Values::Text(texts)) => vec![false; texts.codes.len()],
        };
        Vector { values: Values::Bool(found), nulls: vector.nulls.clone() }
    }

    fn test_ints(&self, values: &[i64]) -> Vec<bool> {
        match self {
            &Self::Few([a, b, c, d, e, f, g, h]) => simd::map(
                values,
                #[inline(always)]
                move |v| {
                    (v == a) | (v == b) | (v == c) | (v == d) | (v == e) | (v == f) | (v == g) | (v == h)
                },
            ),
            Self::Bitmap(set) => simd::map(values, |value| set.contains(value)),
            Self::Numbers(set) => values.iter().map(|&value| set.contains(&i128::from(value))).collect(),
            Self::Texts { .. } => unreachable!("text is tested against text"),
        }
    }
}

fn test_texts(texts: &Texts, keys: &HashSet<Box<[u8]>>, words: &Members, collation: Collation) -> Vec<bool> {
    let ((row_words, is_longer), unfolded) = (first_words(texts, collation), unfolded_bits(collation));
    let (mut found, mut scratch) = (words.test_ints(&simd::map(&row_words, |word| word as i64)), Vec::new());
    let is_open =
        simd::zip(&row_words, &is_longer, move |word, is_longer| is_longer | (word & unfolded != 0));
    for row in simd::positions(&is_open) {
        found[row as usize] = keys.contains(collation.key(texts.get(row as usize), &mut scratch));
    }
    found
}

/// Adding zero turns -0.0 into 0.0.
fn float_bits(value: f64) -> i64 {
    (value + 0.0).to_bits() as i64
}
