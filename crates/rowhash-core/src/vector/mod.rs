//! Columns of values in flight.
//!
//! Two choices carry most of the engine's speed:
//!
//! - Integers, decimals and dates are 64-bit whatever their declared type, and each vector knows
//!   bounds on its values. A kernel that can prove from them that nothing overflows runs unchecked.
//! - Text is always codes into a [`Pool`]. Filtering and joining move only the codes, and work on a
//!   dictionary is done once for each entry.
//!
//! Invariant: the slot of a NULL holds some valid value: within the bounds, or a code of the pool.

mod batch;
mod blocks;
mod builder;
pub mod packed;
mod pool;
mod source;
mod wire;

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

pub use self::batch::{Batch, ColumnId};
pub use self::blocks::Blocks;
pub use self::builder::VectorBuilder;
pub use self::pool::{Pool, PoolMemo, Texts};
pub use self::source::{IntSet, IntTest, Rows, Source};
use crate::{Collation, Layout, Value, simd};

/// The rows in a batch: few enough that a step's vectors stay in cache.
pub const BATCH_ROWS: usize = 2048;

/// Limits that every value of a vector lies within. They need not be tight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

impl Bounds {
    pub const ALL: Self = Self { min: i64::MIN, max: i64::MAX };

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.min <= other.max && other.min <= self.max
    }

    /// The tight bounds of `values`; 0 to 0 if there are none.
    pub fn of(values: &[i64]) -> Self {
        let first = values.first().copied().unwrap_or(0);
        simd::dispatch(
            #[inline(always)]
            || {
                let mut bounds = Self { min: first, max: first };
                for &value in values {
                    bounds = bounds.union(Self { min: value, max: value });
                }
                bounds
            },
        )
    }

    #[inline(always)]
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// `max - min`.
    pub fn span(self) -> u64 {
        self.max.abs_diff(self.min)
    }

    /// The greatest absolute value.
    pub fn magnitude(self) -> u64 {
        self.min.unsigned_abs().max(self.max.unsigned_abs())
    }
}

#[derive(Clone, Debug)]
pub enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>, Bounds),
    /// Only a DECIMAL of more than 18 digits can be wide, and it may be narrow in the next batch.
    Wide(Vec<i128>),
    /// Always finite.
    Float(Vec<f64>),
    Text(Texts),
}

#[derive(Clone, Debug)]
pub struct Vector {
    pub values: Values,
    /// True for each NULL. `None` promises that there is none.
    pub nulls: Option<Vec<bool>>,
}

impl From<Values> for Vector {
    fn from(values: Values) -> Self {
        Self { values, nulls: None }
    }
}

impl AsRef<Self> for Vector {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Vector {
    /// Measures the bounds.
    pub fn ints(values: Vec<i64>) -> Self {
        let bounds = Bounds::of(&values);
        Values::Int(values, bounds).into()
    }

    /// Narrow if every value fits.
    pub fn exact(values: Vec<i128>) -> Self {
        if values.iter().all(|&value| i64::try_from(value).is_ok()) {
            Self::ints(simd::map(&values, |value| value as i64))
        } else {
            Values::Wide(values).into()
        }
    }

    /// `len` copies of `value`. Only a NULL needs `layout`.
    pub fn repeat(value: &Value, layout: Layout, len: usize) -> Self {
        match value {
            Value::Null => {
                let filler = match layout {
                    Layout::Bool => Value::Bool(false),
                    Layout::Exact => Value::Exact(0),
                    Layout::Float => Value::Float(0.0),
                    Layout::Text => Value::Text(Vec::new()),
                };
                return Self::repeat(&filler, layout, len).with_nulls(Some(vec![true; len]));
            }
            Value::Bool(value) => Values::Bool(vec![*value; len]),
            Value::Exact(value) => match i64::try_from(*value) {
                Ok(value) => Values::Int(vec![value; len], Bounds { min: value, max: value }),
                Err(_) => Values::Wide(vec![*value; len]),
            },
            Value::Float(value) => Values::Float(vec![*value; len]),
            Value::Text(text) => Values::Text(Texts {
                pool: Pool::from_iter([text]).into_dictionary().into(),
                codes: vec![0; len],
            }),
        }
        .into()
    }

    #[must_use]
    pub fn with_nulls(self, nulls: Option<Vec<bool>>) -> Self {
        Self { nulls, ..self }
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Bool(values) => values.len(),
            Values::Int(values, _) => values.len(),
            Values::Wide(values) => values.len(),
            Values::Float(values) => values.len(),
            Values::Text(texts) => texts.codes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls[row])
    }

    pub fn value(&self, row: usize) -> Value {
        match &self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Bool(values) => Value::Bool(values[row]),
            Values::Int(values, _) => Value::Exact(values[row].into()),
            Values::Wide(values) => Value::Exact(values[row]),
            Values::Float(values) => Value::Float(values[row]),
            Values::Text(texts) => Value::Text(texts.get(row).to_vec()),
        }
    }

    /// The values of a vector in the `Exact` layout, at 128 bits.
    pub fn widened(&self) -> Cow<'_, [i128]> {
        match &self.values {
            Values::Int(values, _) => simd::map(values, i128::from).into(),
            Values::Wide(values) => values.into(),
            _ => unreachable!("only exact numbers widen"),
        }
    }

    /// A copy of the given rows.
    #[must_use]
    pub fn take(&self, rows: &Rows) -> Self {
        let values = match &self.values {
            Values::Bool(values) => Values::Bool(rows.take(values)),
            Values::Int(values, bounds) => Values::Int(rows.take(values), *bounds),
            Values::Wide(values) => Values::Wide(rows.take(values)),
            Values::Float(values) => Values::Float(rows.take(values)),
            Values::Text(Texts { pool, codes }) => {
                Values::Text(Texts { pool: pool.clone(), codes: rows.take(codes) })
            }
        };
        Self { values, nulls: self.nulls.as_ref().map(|nulls| rows.take(nulls)) }
    }

    /// Orders one row against a row of a vector in the same layout. NULL is lowest and equals NULL.
    #[inline]
    pub fn compare_rows(&self, row: usize, other: &Self, other_row: usize, collation: Collation) -> Ordering {
        let (null, other_null) = (self.is_null(row), other.is_null(other_row));
        if null || other_null {
            return other_null.cmp(&null);
        }
        match (&self.values, &other.values) {
            (Values::Int(a, _), Values::Int(b, _)) => a[row].cmp(&b[other_row]),
            (Values::Text(a), Values::Text(b)) => collation.compare(a.get(row), b.get(other_row)),
            // Adding zero turns -0.0 into 0.0.
            (Values::Float(a), Values::Float(b)) => (a[row] + 0.0).total_cmp(&(b[other_row] + 0.0)),
            (Values::Bool(a), Values::Bool(b)) => a[row].cmp(&b[other_row]),
            (Values::Wide(a), Values::Wide(b)) => a[row].cmp(&b[other_row]),
            (Values::Wide(a), Values::Int(b, _)) => a[row].cmp(&b[other_row].into()),
            (Values::Int(a, _), Values::Wide(b)) => i128::from(a[row]).cmp(&b[other_row]),
            _ => unreachable!("compared vectors share a layout"),
        }
    }

    /// Roughly the memory held, counting a dictionary as shared and so as free.
    pub fn bytes(&self) -> usize {
        let values = match &self.values {
            Values::Bool(values) => values.len(),
            Values::Int(..) | Values::Float(_) => 8 * self.len(),
            Values::Wide(values) => 16 * values.len(),
            Values::Text(texts) if texts.pool.is_dictionary() => 4 * self.len(),
            Values::Text(texts) => 4 * self.len() + texts.pool.size(),
        };
        values + self.nulls.as_ref().map_or(0, Vec::len)
    }
}
