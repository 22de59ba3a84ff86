//! The keys of a spool, as a test for the scans that will be joined to it.

use std::sync::Arc;

use rowhash_core::hash::RowHasher;
use rowhash_core::vector::{IntSet, IntTest};
use rowhash_core::{Bounds, ColumnId, Layout, Result, Rows, Source, Values, Vector, simd};

use crate::run::Context;
use crate::spool::{self, Spool};

/// A bitmap this small stays in cache however few keys it has.
const SPARSE_BITS_MAX: u64 = 1 << 23;
const BITS_PER_KEY_MAX: u64 = 64;
/// The most that a filter takes of the memory budget.
const BUFFERS_MAX: u64 = 4;
/// With one bit set for each key, about 1 stranger in 30 gets through.
const HASHED_BITS_PER_KEY: usize = 32;

#[derive(Clone)]
pub enum KeySet {
    /// Exactly the keys. It is tested on stored codes, without decoding.
    Values(Arc<IntSet>),
    /// The top bits of their row hashes: a Bloom filter.
    Hashes { set: Arc<IntSet>, shift: u32 },
}

impl KeySet {
    /// If the spool cannot be read it lets every row through, and the join then meets the same error.
    pub fn new(spool: &Spool, column: ColumnId, context: &Context) -> Self {
        Self::of(spool, column, context).unwrap_or_else(|_| {
            let mut set = IntSet::new(Bounds { min: 0, max: 1 });
            [0, 1].into_iter().for_each(|bit| set.insert(bit));
            Self::Hashes { set: set.into(), shift: u32::BITS - 1 }
        })
    }

    fn of(spool: &Spool, column: ColumnId, context: &Context) -> Result<Self> {
        let (data_type, chunks) = (context.data_type(column), spool.chunks());
        let each = |take: &mut dyn FnMut(&Vector)| {
            spool::read(&chunks, context, |chunk, rows| {
                match chunk.column(column) {
                    whole if rows.len() == chunk.len => take(whole),
                    whole => take(&whole.take(&Rows::Range(rows))),
                }
                Ok(true)
            })
        };
        let bits_max = (context.meters.memory.working_bytes() as u64)
            .saturating_mul(8 * BUFFERS_MAX)
            .max(SPARSE_BITS_MAX);
        let bounds = if spool.is_empty() { Some(Bounds { min: 0, max: 0 }) } else { spool.bounds(column) };
        let bounds = bounds.filter(|bounds| data_type.layout() == Layout::Exact && bounds.span() < bits_max);
        if let Some(mut set) = bounds.and_then(|bounds| bitmap(bounds, spool.len())) {
            each(&mut |keys| insert(&mut set, keys))?;
            return Ok(Self::Values(set.into()));
        }
        let bits = (spool.len() * HASHED_BITS_PER_KEY)
            .next_power_of_two()
            .ilog2()
            .clamp(9, 30)
            .min(bits_max.ilog2());
        let (mut set, shift) = (IntSet::new(Bounds { min: 0, max: (1 << bits) - 1 }), u32::BITS - bits);
        let mut hasher = RowHasher::new([data_type]);
        each(&mut |keys| {
            hasher.hash(&[keys]).into_iter().for_each(|hash| set.insert((hash >> shift).into()))
        })?;
        Ok(Self::Hashes { set: set.into(), shift })
    }

    /// Nanoseconds to test a row.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Values(set) if set.words().len() <= 16 => 0.1,
            Self::Values(_) => 0.4,
            Self::Hashes { .. } => 1.5,
        }
    }

    /// Those of `rows` of `column` that may be among the keys. `hasher` is for the column's type.
    pub fn select(&self, column: &dyn Source, rows: &Rows, hasher: &mut RowHasher) -> Result<Vec<u32>> {
        match *self {
            Self::Values(ref set) => column.select(&IntTest::In(set.clone()), rows),
            Self::Hashes { ref set, shift } => {
                let bits = simd::map(&hasher.hash(&[column.read(rows)?]), move |hash| hash >> shift);
                Ok(simd::select_members(rows, &bits, set.words(), 0))
            }
        }
    }
}

/// The values other than NULL, if they are integers close enough together for a bitmap.
pub fn exact_set(vector: &Vector) -> Option<IntSet> {
    let Values::Int(values, _) = &vector.values else { return None };
    let mut set = bitmap(Bounds::of(values), values.len())?;
    insert(&mut set, vector);
    Some(set)
}

/// An empty one, if it is worth its size for so many keys.
fn bitmap(bounds: Bounds, count: usize) -> Option<IntSet> {
    (bounds.span() < SPARSE_BITS_MAX.max(count as u64 * BITS_PER_KEY_MAX).min(1 << 31))
        .then(|| IntSet::new(bounds))
}

fn insert(set: &mut IntSet, keys: &Vector) {
    let Values::Int(values, _) = &keys.values else { unreachable!("only integers have bounds") };
    match &keys.nulls {
        None => values.iter().for_each(|&value| set.insert(value)),
        Some(nulls) => {
            values.iter().zip(nulls).filter(|(_, null)| !**null).for_each(|(&value, _)| set.insert(value))
        }
    }
}
