//! Turns a key into 64-bit words that are equal exactly when the keys are.
//!
//! Text is replaced by its number among the distinct values met, under the key's collation.

use std::borrow::Cow;

use rowhash_core::vector::{Pool, PoolMemo, Texts};
use rowhash_core::{Bounds, Collation, DataType, Layout, Values, Vector, simd};

use super::texts::TextNumbers;
use super::{ABSENT, room_for};

/// One word of each row of a batch.
pub struct Word<'a> {
    /// `None` if every row's is 0.
    values: Option<Cow<'a, [i64]>>,
    pub bounds: Bounds,
}

impl<'a> Word<'a> {
    pub const ZERO: Self = Self { values: None, bounds: Bounds { min: 0, max: 0 } };

    pub fn owned(values: Vec<i64>, bounds: Bounds) -> Self {
        Self { values: Some(values.into()), bounds }
    }

    fn measured(values: Vec<i64>) -> Self {
        let bounds = Bounds::of(&values);
        Self::owned(values, bounds)
    }

    #[inline]
    pub fn get(&self, row: usize) -> i64 {
        self.values.as_ref().map_or(0, |values| values[row])
    }

    pub fn map<T: Clone>(&self, rows: usize, f: impl Fn(i64) -> T) -> Vec<T> {
        match &self.values {
            Some(values) => simd::map(values, f),
            None => vec![f(0); rows],
        }
    }

    pub fn zip<T: Copy>(&self, others: &[T], f: impl Fn(T, i64) -> T) -> Vec<T> {
        match &self.values {
            Some(values) => simd::zip(others, values, f),
            None => simd::map(others, |other| f(other, 0)),
        }
    }

    fn zeroed_where(self, nulls: &[bool]) -> Self {
        let Some(values) = self.values else { return self };
        Self::owned(
            simd::zip(&values, nulls, |value, null| if null { 0 } else { value }),
            self.bounds.union(Self::ZERO.bounds),
        )
    }
}

pub struct Encoder(Vec<Field>);

struct Field {
    may_be_wide: bool,
    /// The place of its first word in the key.
    first_word: usize,
    text: Option<Box<TextField>>,
}

struct TextField {
    numbers: TextNumbers,
    memo: PoolMemo<u32>,
    expected: usize,
    /// The keys whose first row spelled this field otherwise than `numbers` holds it, and how it did.
    respelled: Vec<u32>,
    spellings: Pool,
}

impl TextField {
    fn new(collation: Collation, expected: usize) -> Box<Self> {
        let (numbers, (memo, respelled, spellings)) =
            (TextNumbers::new(collation, expected), Default::default());
        Box::new(Self { numbers, memo, expected, respelled, spellings })
    }
}

/// One thread's memory of which number each dictionary entry has in a finished table.
#[derive(Default)]
pub struct TextMemos(Vec<PoolMemo<u32>>);

impl Encoder {
    /// `expected` is the number of keys.
    pub fn new(fields: impl IntoIterator<Item = [DataType; 2]>, expected: usize) -> Self {
        let (fields, mut words) = (Vec::from_iter(fields), 0);
        let expected = if fields.len() == 1 { expected } else { 0 };
        let field = |types: [DataType; 2]| {
            let (may_be_wide, first_word) = (types.into_iter().any(may_be_wide), words);
            words += 2 + usize::from(may_be_wide);
            let collation = types[0].collation().with(types[1].collation());
            let text = (types[0].layout() == Layout::Text).then(|| TextField::new(collation, expected));
            Field { may_be_wide, first_word, text }
        };
        Self(fields.into_iter().map(field).collect())
    }

    /// An empty one that expects as many texts as this has.
    pub fn renewed(&self) -> Self {
        let renewed = |text: &TextField| TextField::new(text.numbers.collation, text.numbers.held.len());
        Self(
            self.0.iter().map(|field| Field { text: field.text.as_deref().map(renewed), ..*field }).collect(),
        )
    }

    pub fn is_one_text(&self) -> bool {
        matches!(self.0[..], [Field { text: Some(_), .. }])
    }

    pub fn bytes(&self) -> usize {
        let texts = self.0.iter().filter_map(|field| field.text.as_ref());
        texts.map(|text| text.numbers.bytes() + text.spellings.size()).sum()
    }

    /// Gives new text a new number.
    pub fn encode<'a>(&mut self, key: &'a [impl AsRef<Vector>]) -> Vec<Word<'a>> {
        let mut words = Vec::new();
        for (field, vector) in self.0.iter_mut().zip(key) {
            push_words(vector.as_ref(), field.may_be_wide, &mut words, |values| {
                let text = field.text.as_mut().expect("text comes for a field of text");
                let numbers = text.numbers.insert(values, &mut text.memo);
                Word::owned(
                    simd::map(&numbers, i64::from),
                    room_for(text.numbers.held.len().max(text.expected)),
                )
            });
        }
        words
    }

    /// Gives new text a number that no key has.
    pub fn encode_known<'a>(&self, key: &'a [impl AsRef<Vector>], memos: &mut TextMemos) -> Vec<Word<'a>> {
        let mut words = Vec::new();
        memos.0.resize_with(key.len(), PoolMemo::default);
        for ((field, vector), memo) in self.0.iter().zip(key).zip(&mut memos.0) {
            push_words(vector.as_ref(), field.may_be_wide, &mut words, |values| {
                let text = field.text.as_ref().expect("text comes for a field of text");
                let numbers = text.numbers.find(values, memo);
                Word::owned(simd::map(&numbers, i64::from), Bounds { min: 0, max: ABSENT.into() })
            });
        }
        words
    }

    /// Notes how the rows that brought the keys from number `first` on spell their texts.
    pub fn note_spellings(
        &mut self,
        key: &[impl AsRef<Vector>],
        words: &[Word],
        new_rows: &[u32],
        first: usize,
    ) {
        for (field, vector) in self.0.iter_mut().zip(key) {
            if let (Some(text), Values::Text(texts)) = (&mut field.text, &vector.as_ref().values)
                && text.numbers.has_variants
                && !new_rows.is_empty()
            {
                let numbers = words[field.first_word].map(texts.codes.len(), |number| number as u32);
                for row in text.numbers.spelled_otherwise(texts, &numbers, new_rows) {
                    text.respelled.push((first + new_rows.partition_point(|&new| new < row)) as u32);
                    text.spellings.push(texts.get(row as usize));
                }
            }
        }
    }

    /// Each field of text for all `len` keys, given each word of those.
    pub fn into_texts(self, len: usize, word: impl Fn(usize) -> Word<'static>) -> Vec<Vector> {
        let vector = |field: Field| {
            let TextField { numbers: TextNumbers { held: mut pool, .. }, respelled, spellings, .. } =
                *field.text?;
            let mut codes = word(field.first_word).map(len, |number| number as u32);
            for (key, spelling) in respelled.into_iter().zip(spellings.iter()) {
                codes[key as usize] = pool.push(spelling);
            }
            let nulls =
                word(field.first_word + 1 + usize::from(field.may_be_wide)).map(len, |null| null != 0);
            let repeats = pool.len() <= Pool::DICTIONARY_ENTRIES_MAX.min(len / 2);
            let pool = if repeats { pool.into_dictionary() } else { pool }.into();
            Some(Vector {
                values: Values::Text(Texts { pool, codes }),
                nulls: nulls.contains(&true).then_some(nulls),
            })
        };
        self.0.into_iter().filter_map(vector).collect()
    }
}

/// Whether its values can come at 128 bits.
fn may_be_wide(data_type: DataType) -> bool {
    data_type.range().is_some_and(|(_, max)| max > i128::from(i64::MAX))
}

/// A field is its low word, its high word if it may be wide, and whether it is NULL.
fn push_words<'a>(
    vector: &'a Vector,
    may_be_wide: bool,
    words: &mut Vec<Word<'a>>,
    number: impl FnOnce(&Texts) -> Word<'a>,
) {
    let low = match &vector.values {
        Values::Int(values, bounds) => Word { values: Some(values.into()), bounds: *bounds },
        Values::Wide(values) => Word::measured(simd::map(values, |value| value as i64)),
        // Adding zero turns -0.0 into 0.0.
        Values::Float(values) => Word::measured(simd::map(values, |value| (value + 0.0).to_bits() as i64)),
        Values::Bool(values) => Word::owned(simd::map(values, i64::from), Bounds { min: 0, max: 1 }),
        Values::Text(texts) => number(texts),
    };
    // The high word is what the low one, taken as signed, leaves over: 0 for any narrow value.
    let high = match &vector.values {
        Values::Wide(values) => {
            Word::measured(simd::map(values, |value| ((value - i128::from(value as i64)) >> 64) as i64))
        }
        _ => Word::ZERO,
    };
    let own = [low].into_iter().chain(may_be_wide.then_some(high));
    match &vector.nulls {
        None => words.extend(own.chain([Word::ZERO])),
        Some(nulls) => words.extend(
            own.map(|word| word.zeroed_where(nulls)).chain([Word::measured(simd::map(nulls, i64::from))]),
        ),
    }
}
