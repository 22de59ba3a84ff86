//! Joins vectors end to end.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Bounds, Pool, PoolMemo, Texts, Values, Vector};
use crate::{Layout, Value};

/// Collects vectors of one layout into one that owns its text.
#[derive(Debug)]
pub struct VectorBuilder {
    values: Collected,
    nulls: Option<Vec<bool>>,
    len: usize,
}

#[derive(Debug)]
enum Collected {
    Bool(Vec<bool>),
    Int(Vec<i64>, Option<Bounds>),
    Wide(Vec<i128>),
    Float(Vec<f64>),
    Text(Box<CollectedText>),
}

#[derive(Debug, Default)]
struct CollectedText {
    pool: Pool,
    codes: Vec<u32>,
    /// The entries that came from dictionaries, so that each is kept once however many had it.
    entries: HashTable<u32>,
    hasher: RandomState,
    entry_codes: PoolMemo<u32>,
}

impl CollectedText {
    fn append(&mut self, more: &Texts) {
        let Self { pool, codes, entries, hasher, entry_codes } = self;
        if !more.pool.is_dictionary() || entries.len() > Pool::DICTIONARY_ENTRIES_MAX {
            codes.extend(pool.len() as u32..(pool.len() + more.codes.len()) as u32);
            return pool.append(&more.pool, &more.codes);
        }
        codes.extend_from_slice(&entry_codes.map(more, |text| {
            let rehash = |&code: &u32| hasher.hash_one(pool.get(code));
            let entry = entries.entry(hasher.hash_one(text), |&code| pool.get(code) == text, rehash);
            *entry.or_insert_with(|| pool.push(text)).get()
        }));
    }
}

impl VectorBuilder {
    pub fn new(layout: Layout) -> Self {
        Self::with_capacity(layout, 0)
    }

    pub fn with_capacity(layout: Layout, rows: usize) -> Self {
        let values = match layout {
            Layout::Bool => Collected::Bool(Vec::with_capacity(rows)),
            Layout::Exact => Collected::Int(Vec::with_capacity(rows), None),
            Layout::Float => Collected::Float(Vec::with_capacity(rows)),
            Layout::Text => Collected::Text(
                CollectedText { codes: Vec::with_capacity(rows), ..Default::default() }.into(),
            ),
        };
        Self { values, nulls: None, len: 0 }
    }

    pub fn concat<'a>(layout: Layout, vectors: impl Iterator<Item = &'a Vector> + Clone) -> Vector {
        let mut builder = Self::with_capacity(layout, vectors.clone().map(Vector::len).sum());
        vectors.for_each(|vector| builder.append(vector));
        builder.finish()
    }

    pub fn from_values<'a>(layout: Layout, values: impl IntoIterator<Item = &'a Value>) -> Vector {
        let mut builder = Self::new(layout);
        values.into_iter().for_each(|value| builder.append(&Vector::repeat(value, layout, 1)));
        builder.finish()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Roughly the memory held.
    pub fn bytes(&self) -> usize {
        match &self.values {
            Collected::Bool(_) => self.len,
            Collected::Int(..) | Collected::Float(_) => 8 * self.len,
            Collected::Wide(_) => 16 * self.len,
            Collected::Text(text) => 4 * self.len + text.pool.size(),
        }
    }

    pub fn append(&mut self, vector: &Vector) {
        if vector.is_empty() {
            return;
        }
        match (&mut self.values, &vector.values) {
            (Collected::Bool(all), Values::Bool(more)) => all.extend_from_slice(more),
            (Collected::Float(all), Values::Float(more)) => all.extend_from_slice(more),
            (Collected::Int(all, bounds), Values::Int(more, more_bounds)) => {
                all.extend_from_slice(more);
                *bounds = Some(bounds.map_or(*more_bounds, |bounds| bounds.union(*more_bounds)));
            }
            (Collected::Int(all, _), Values::Wide(more)) => {
                self.values =
                    Collected::Wide(all.iter().map(|&v| v.into()).chain(more.iter().copied()).collect());
            }
            (Collected::Wide(all), _) => all.extend_from_slice(&vector.widened()),
            (Collected::Text(all), Values::Text(more)) => all.append(more),
            _ => unreachable!("a builder takes vectors of its own layout"),
        }
        if let Some(more) = vector.nulls.as_ref().filter(|nulls| nulls.contains(&true)) {
            self.nulls.get_or_insert_with(|| vec![false; self.len]).extend_from_slice(more);
        }
        self.len += vector.len();
        if let Some(nulls) = &mut self.nulls {
            nulls.resize(self.len, false);
        }
    }

    /// Text becomes a dictionary if its entries repeat.
    pub fn finish(self) -> Vector {
        let entries_max = self.len / 2;
        self.finish_with(entries_max)
    }

    /// For a vector whose rows will each be read many times, so that even distinct text repeats.
    pub fn finish_for_reuse(self) -> Vector {
        self.finish_with(usize::MAX)
    }

    fn finish_with(self, dictionary_entries_max: usize) -> Vector {
        let values = match self.values {
            Collected::Bool(values) => Values::Bool(values),
            Collected::Int(values, bounds) => {
                Values::Int(values, bounds.unwrap_or(Bounds { min: 0, max: 0 }))
            }
            Collected::Wide(values) => Values::Wide(values),
            Collected::Float(values) => Values::Float(values),
            Collected::Text(text) => {
                let CollectedText { pool, codes, .. } = *text;
                let repeats = pool.len() <= Pool::DICTIONARY_ENTRIES_MAX.min(dictionary_entries_max);
                Values::Text(Texts {
                    pool: if repeats { pool.into_dictionary() } else { pool }.into(),
                    codes,
                })
            }
        };
        Vector { values, nulls: self.nulls }
    }
}
