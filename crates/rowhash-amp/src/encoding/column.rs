//! One column of a segment: which rows are NULL, and the values in the encoding that suits them.
//!
//! Invariant: reading gives back every value that is not NULL bit for bit. The slot of a NULL holds
//! whatever costs least.

use std::borrow::Cow;
use std::sync::Arc;

use rowhash_core::vector::{Blocks, IntTest, Pool, Texts};
use rowhash_core::{Bounds, Rows, Values, Vector, simd};
use serde::{Deserialize, Serialize};

use super::dictionary::Dictionary;
use super::ints::Ints;
use super::strings::Strings;
use super::{Packed, Reader, put};

#[derive(Serialize, Deserialize)]
enum Tag {
    Int,
    Wide,
    Float,
    Dictionary,
    Strings,
}

enum Encoded {
    Int(Ints),
    /// A value is `high * 2^64 + low`, with `low` signed so that small negative values need no `high`.
    Wide {
        low: Ints,
        high: Ints,
    },
    /// The IEEE bits.
    Float(Ints),
    Dictionary(Dictionary),
    Strings(Strings),
}

pub struct Column {
    /// One bit for each row, or none at all if no row is NULL.
    nulls: Packed,
    values: Encoded,
    blocks: Option<Blocks>,
}

impl Column {
    pub fn encode(vector: &Vector) -> Vec<u8> {
        let nulls = vector.nulls.as_deref().filter(|nulls| nulls.contains(&true));
        let mut chunk = Vec::new();
        let out = &mut chunk;
        Packed::encode(out, nulls.is_some().into(), nulls.unwrap_or(&[]), u32::from);
        let blocks = match &vector.values {
            Values::Int(values, _) => {
                put(out, &Tag::Int);
                Blocks::of(values, nulls, Ints::encode(out, &fill_nulls(values, nulls)))
            }
            Values::Wide(values) => {
                let values = fill_nulls(values, nulls);
                let low = simd::map(&values, |value| value as i64);
                let high =
                    simd::map(&values, |value| (value.wrapping_sub((value as i64).into()) >> 64) as i64);
                let wide = high.iter().any(|&high| high != 0);
                put(out, &if wide { Tag::Wide } else { Tag::Int });
                let bounds = Ints::encode(out, &low);
                if wide {
                    Ints::encode(out, &high);
                    None
                } else {
                    Blocks::of(&low, nulls, bounds)
                }
            }
            Values::Float(values) => {
                put(out, &Tag::Float);
                Ints::encode(out, &fill_nulls(bytemuck::cast_slice(values), nulls));
                None
            }
            Values::Text(texts) => encode_text(out, texts, nulls),
            Values::Bool(_) => unreachable!("no column is BOOLEAN"),
        };
        put(out, &blocks);
        chunk
    }

    pub fn parse(reader: &mut Reader, rows: u32) -> Option<Self> {
        let nulls = Packed::parse(reader, rows)?;
        let values = match reader.take()? {
            Tag::Int => Encoded::Int(Ints::parse(reader, rows)?),
            Tag::Wide => Encoded::Wide { low: Ints::parse(reader, rows)?, high: Ints::parse(reader, rows)? },
            Tag::Float => Encoded::Float(Ints::parse(reader, rows)?),
            Tag::Dictionary => Encoded::Dictionary(Dictionary::parse(reader, rows)?),
            Tag::Strings => Encoded::Strings(Strings::parse(reader, rows)?),
        };
        let blocks = match (reader.take::<Option<Blocks>>()?, &values) {
            (None, Encoded::Int(ints)) => Some(Blocks::whole(ints.bounds())),
            (Some(blocks), _) if !blocks.fit(rows) => return None,
            (blocks, _) => blocks,
        };
        Some(Self { nulls, values, blocks })
    }

    pub fn read(&self, rows: &Rows) -> Vector {
        let values = match &self.values {
            Encoded::Int(ints) => Values::Int(ints.read(rows), ints.bounds()),
            Encoded::Wide { low, high } => {
                Values::Wide(simd::zip(&low.read(rows), &high.read(rows), |low, high| {
                    (i128::from(high) << 64).wrapping_add(low.into())
                }))
            }
            Encoded::Float(bits) => {
                Values::Float(simd::map(&bits.read(rows), |bits| f64::from_bits(bits as u64)))
            }
            Encoded::Dictionary(dictionary) => Values::Text(dictionary.read(rows)),
            Encoded::Strings(strings) => Values::Text(strings.read(rows).into()),
        };
        Vector { values, nulls: self.nulls(rows) }
    }

    pub fn nulls(&self, rows: &Rows) -> Option<Vec<bool>> {
        self.has_nulls().then(|| self.nulls.map(rows, |bit| bit != 0))
    }

    pub fn select(&self, test: &IntTest, rows: &Rows) -> Vec<u32> {
        let on_codes = match &self.values {
            Encoded::Int(ints) => ints.select(test, rows),
            Encoded::Dictionary(dictionary) => Some(dictionary.select(test, rows)),
            _ => None,
        };
        match on_codes {
            None => test.select(&self.read(rows), rows),
            Some(passed) if self.has_nulls() => {
                let passed = Rows::List(passed);
                simd::select_between(&passed, &self.nulls.codes(&passed), 0, 0)
            }
            Some(passed) => passed,
        }
    }

    pub fn prefetch(&self, row: u32) {
        self.nulls.prefetch(row);
        match &self.values {
            Encoded::Int(ints) | Encoded::Float(ints) | Encoded::Wide { low: ints, .. } => ints.prefetch(row),
            Encoded::Dictionary(dictionary) => dictionary.prefetch(row),
            Encoded::Strings(strings) => strings.prefetch(row),
        }
    }

    pub fn dictionary(&self) -> Option<&Arc<Pool>> {
        match &self.values {
            Encoded::Dictionary(dictionary) if !self.has_nulls() => Some(dictionary.pool()),
            _ => None,
        }
    }

    pub fn bounds_of_all(&self) -> Option<Bounds> {
        match &self.values {
            Encoded::Int(ints) if !self.has_nulls() => Some(ints.bounds()),
            _ => None,
        }
    }

    pub fn blocks(&self) -> Option<&Blocks> {
        self.blocks.as_ref()
    }

    fn has_nulls(&self) -> bool {
        self.nulls.width() > 0
    }
}

/// Puts a value that some row has in the slot of each NULL, so that it widens no frame.
fn fill_nulls<'a, T: Copy + Default>(values: &'a [T], nulls: Option<&[bool]>) -> Cow<'a, [T]> {
    let Some(nulls) = nulls else { return values.into() };
    let filler = nulls.iter().position(|null| !null).map_or_else(T::default, |row| values[row]);
    simd::zip(values, nulls, move |value, null| if null { filler } else { value }).into()
}

/// Codes are given in order of appearance, so texts that come in runs have blocks of few codes.
fn encode_text(out: &mut Vec<u8>, texts: &Texts, nulls: Option<&[bool]>) -> Option<Blocks> {
    let is_null = |row: usize| nulls.is_some_and(|nulls| nulls[row]);
    if let Some((entries, codes)) = Dictionary::find(texts, is_null) {
        put(out, &Tag::Dictionary);
        Dictionary::encode(out, &entries, &codes);
        Blocks::of(&codes, nulls, Bounds { min: 0, max: entries.len() as i64 - 1 })
    } else {
        put(out, &Tag::Strings);
        Strings::encode(
            out,
            texts.codes.len(),
            #[inline(always)]
            |row| if is_null(row) { &[] } else { texts.get(row) },
        );
        None
    }
}
