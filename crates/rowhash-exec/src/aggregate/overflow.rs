//! Rows whose keys a full table does not have, set aside by hash until the table has been passed on.
//!
//! Invariant: rows with equal keys are in one partition, and none of those keys is in the table. Each table takes at
//! least a batch before it is full, so even keys that share a hash are all reached in the end.

use std::rc::Rc;

use rowhash_core::hash::RowHasher;
use rowhash_core::{Batch, ColumnId, DataType, HashRange, Result, Rows, simd};

use crate::keys::{ABSENT, TextMemos};
use crate::morsel::{Store, batches};
use crate::run::{Context, Held};
use crate::spool::{self, Partitions, TAG};

const PARTITIONS: usize = 32;

pub struct Overflow {
    rows: Partitions,
    key: Vec<ColumnId>,
    hasher: RowHasher,
    /// Random, since the rows of a morsel or of a partition agree in part of their hashes.
    multiplier: u32,
    /// For looking keys up in the table.
    pub memos: TextMemos,
}

impl Overflow {
    pub fn new(key: &[ColumnId], others: impl IntoIterator<Item = ColumnId>, context: &Context) -> Self {
        let types = key.iter().map(|&id| if id == TAG { DataType::BigInt } else { context.data_type(id) });
        Self {
            rows: Partitions::new(key.iter().copied().chain(others), PARTITIONS, context),
            key: key.to_vec(),
            hasher: RowHasher::new(types),
            multiplier: fastrand::u32(..) | 1,
            memos: TextMemos::default(),
        }
    }

    /// Takes the rows whose number in the table is [`ABSENT`].
    pub fn add(&mut self, batch: &Batch, numbers: &[u32], context: &Context) -> Result<()> {
        let absent = simd::select_between(&Rows::all(numbers.len()), numbers, ABSENT, ABSENT);
        if absent.is_empty() {
            return Ok(());
        }
        let (mut batch, multiplier) = (batch.clone().filter(absent), self.multiplier);
        let partition =
            move |hash: u32| HashRange::slice_of(hash.wrapping_mul(multiplier), PARTITIONS) as u32;
        let partitions = simd::map(&self.hasher.hash(&batch.columns(&self.key)?), partition);
        self.rows.add(&mut batch, &partitions, context)
    }
}

/// Partitions that wait for a table of their own. The newest come first, so that few are on disk at once.
#[derive(Default)]
pub struct Backlog(Vec<(Rc<Held>, usize)>);

impl Backlog {
    pub fn add(&mut self, overflow: Option<Box<Overflow>>, context: &Context) -> Result<()> {
        let Some(overflow) = overflow else { return Ok(()) };
        let held = Rc::new(Partitions::finish(vec![overflow.rows], |_| HashRange::ALL, context)?);
        let partitions = (0..PARTITIONS).filter(|&at| !held.spool.part(at).pieces.is_empty());
        self.0.extend(partitions.map(|at| (held.clone(), at)));
        Ok(())
    }

    /// Hands over the rows of one partition, and says whether there was one.
    pub fn take(&mut self, context: &Context, mut take: impl FnMut(Batch) -> Result<()>) -> Result<bool> {
        let Some((held, at)) = self.0.pop() else { return Ok(false) };
        spool::read(&held.spool.part(at).pieces, context, |chunk, rows| {
            context.interrupt.check()?;
            batches(rows).try_for_each(|rows| take(Store::Chunk(chunk).batch(rows))).map(|()| true)
        })?;
        Ok(true)
    }
}
