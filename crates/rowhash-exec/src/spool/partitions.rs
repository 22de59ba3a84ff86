//! Rows that an operator sets aside under a number, to take up one number at a time.
//!
//! Invariant: a partition gives back its rows in the order in which each writer had them.

use std::ops::Range;
use std::sync::Arc;

use rowhash_core::{AmpId, Batch, ColumnId, HashRange, Result};

use super::{ChunkBuilder, Part, Spool, Stored};
use crate::host::Charge;
use crate::run::{Context, Held};
use crate::sort::group_by_number;
use crate::spill::SpillFile;

/// A column of integers that no plan has, for an operator's own use while rows are set aside.
pub const TAG: ColumnId = ColumnId(u32::MAX);

/// One writer's rows. They stay in memory while there is room.
pub struct Partitions {
    ids: Vec<ColumnId>,
    rows: ChunkBuilder,
    numbers: Vec<u32>,
    chunks: Vec<Stored>,
    /// For each partition.
    slices: Vec<Vec<(usize, Range<u32>)>>,
    file: Arc<SpillFile>,
    charge: Charge,
}

impl Partitions {
    pub fn new(ids: impl IntoIterator<Item = ColumnId>, count: usize, context: &Context) -> Self {
        let (mut ids, charge) = (Vec::from_iter(ids), context.meters.memory.sibling());
        ids.sort_unstable();
        ids.dedup();
        Self {
            rows: ChunkBuilder::new(&ids, &context.program.columns),
            ids,
            numbers: Vec::new(),
            chunks: Vec::new(),
            slices: vec![Vec::new(); count],
            file: charge.spill_file().into(),
            charge,
        }
    }

    pub fn count(&self) -> usize {
        self.slices.len()
    }

    /// `numbers` has each row's partition.
    pub fn add(&mut self, batch: &mut Batch, numbers: &[u32], context: &Context) -> Result<()> {
        let before = self.rows.bytes();
        self.rows.append(batch)?;
        self.numbers.extend_from_slice(numbers);
        self.charge.add(self.rows.bytes() - before)?;
        if self.rows.bytes() + size_of_val(&self.numbers[..]) >= self.charge.working_bytes() {
            self.flush(true, context)?;
        }
        Ok(())
    }

    fn flush(&mut self, may_spill: bool, context: &Context) -> Result<()> {
        let (order, starts) = group_by_number(&std::mem::take(&mut self.numbers), self.count());
        self.charge.subtract(self.rows.bytes());
        let chunk = self.rows.take();
        let mut stored = Stored::Kept(if order.is_sorted() { chunk } else { chunk.arranged(order) });
        if may_spill && !self.charge.fits(stored.bytes()) {
            stored.spill(&starts, &self.file, context.interrupt, context.meters)?;
        }
        self.charge.add(stored.bytes())?;
        for (slices, ends) in
            self.slices.iter_mut().zip(starts.windows(2)).filter(|(_, ends)| ends[0] < ends[1])
        {
            slices.push((self.chunks.len(), ends[0]..ends[1]));
        }
        self.chunks.push(stored);
        Ok(())
    }

    /// A spool with a part for each partition of `writers`, of which there must be one. `hashes` labels the parts.
    pub fn finish(
        writers: Vec<Self>,
        hashes: impl Fn(usize) -> HashRange,
        context: &Context,
    ) -> Result<Held> {
        let part = |number| Part { amp: AmpId(0), hashes: hashes(number), slices: Vec::new() };
        let (mut parts, mut chunks) = (Vec::from_iter((0..writers[0].count()).map(part)), Vec::new());
        let (ids, charge) = (writers[0].ids.clone(), context.meters.memory.sibling());
        for mut writer in writers {
            if writer.rows.len() > 0 {
                writer.flush(!writer.chunks.is_empty(), context)?;
            }
            for (part, slices) in parts.iter_mut().zip(writer.slices) {
                part.slices.extend(slices.into_iter().map(|(chunk, rows)| (chunks.len() + chunk, rows)));
            }
            chunks.append(&mut writer.chunks);
        }
        Held::new(Spool::new(&ids, chunks, parts), charge)
    }
}
