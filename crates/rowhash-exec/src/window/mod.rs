//! Window functions, over the partitions of one morsel at a time.
//!
//! At the morsel's end its rows are put in order once, each function makes its column in one pass, and the rows
//! leave in that order. A morsel that is too large for that is sorted in runs and cut into [pages](pages), on all
//! cores and if need be on disk.
//!
//! Invariant: each partition is whole in one morsel.

mod contenders;
mod frames;
mod long;
mod pages;
mod selection;
mod sequence;
mod shape;
#[cfg(test)]
mod tests;
mod values;

use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, Bounds, Collation, ColumnId, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::{Window, WindowCall};

pub use self::contenders::ContenderRows;
use self::pages::Pages;
use self::sequence::Sequence;
use self::shape::Shape;
use crate::host::{Charge, Peak};
use crate::keys::KeyTable;
use crate::sort::{Intake, Key, Order, SHARE_ROWS_MIN, SORT_BYTES_PER_ROW, Sorter, chunks};
use crate::spool::{Chunk, ChunkBuilder};
use crate::stage::{Next, Stage};

/// More rows than this are worth sorting twice, in cache and on all cores.
const AT_ONCE_ROWS_MAX: usize = 1 << 18;
/// A partition's number, which sorts faster than its keys do.
const NUMBER: Key = Key { column: ColumnId(u32::MAX), descending: false, collation: Collation::Binary };

pub struct WindowRows<'a> {
    shape: Shape<'a>,
    rows: ChunkBuilder,
    /// The earlier rows of a large morsel.
    intake: Intake<'a>,
    /// In the last morsel.
    partition_count: usize,
    peak: Peak<'a>,
    memory: &'a Charge,
    spilled: &'a AtomicU64,
}

impl<'a> WindowRows<'a> {
    /// `passed_on` are the input columns that later operators need.
    pub fn new(
        window: &'a Window,
        passed_on: &'a [ColumnId],
        types: &'a Columns,
        memory: &'a Charge,
        spilled: &'a AtomicU64,
    ) -> Self {
        let mut held = [passed_on, &window.used()].concat();
        held.sort_unstable();
        held.dedup();
        let shape = Shape::new(window, passed_on, types);
        let keys = [&shape.partition[..], &shape.order].concat();
        let intake = Intake::new(Sorter::new(keys, memory, shape.call_bytes_per_row()), spilled);
        let (rows, peak) = (ChunkBuilder::new(&held, types), Peak::new(memory));
        Self { shape, rows, intake, partition_count: 0, peak, memory, spilled }
    }

    /// Of each row's partition, in order of arrival.
    fn numbers(&mut self, chunk: &Chunk) -> Vector {
        let Shape { window, types, .. } = self.shape;
        let mut table = partition_table(&window.partition, types, self.partition_count);
        let mut numbers = Vec::with_capacity(chunk.len);
        for rows in chunks::parts(&Rows::all(chunk.len), BATCH_ROWS) {
            let key = Vec::from_iter(window.partition.iter().map(|&id| chunk.column(id).take(&rows)));
            numbers.extend(simd::map(&table.insert(&key).numbers, i64::from));
        }
        self.partition_count = table.len();
        Values::Int(numbers, Bounds { min: 0, max: table.len() as i64 - 1 }).into()
    }

    fn pass_on_at_once(&mut self, mut chunk: Chunk, next: &mut Next<'_, 'a>) -> Result<()> {
        let partition = if self.shape.partition.is_empty() { &[][..] } else { &[NUMBER] };
        if !partition.is_empty() {
            chunk.columns.push((NUMBER.column, self.numbers(&chunk)));
        }
        let (shape, interrupt) = (&self.shape, next.interrupt);
        let is_each_alone = self.partition_count == chunk.len;
        let keys = if is_each_alone { Vec::new() } else { [partition, &shape.order].concat() };
        let order = Order::new(&chunk, &keys).sorted(interrupt)?;
        let sequence = Sequence::new(shape.edges(&chunk, partition, &order));
        let column = |_, call: &WindowCall| {
            let arguments = Vec::from_iter(call.arguments.iter().map(|&id| chunk.column(id).take(&order)));
            sequence.evaluate(shape, call, &arguments)
        };
        let results = shape.results(chunk.len >= SHARE_ROWS_MIN, interrupt, column)?;

        // A column that only passes through is copied only for the rows that QUALIFY keeps.
        let mut whole = Batch::new(chunk.len);
        for (id, vector) in chunk.columns.into_iter().filter(|(id, _)| shape.passed_on.contains(id)) {
            whole.add(id, Rc::new(vector));
        }
        for (start, rows) in (0..).step_by(BATCH_ROWS).zip(chunks::parts(&order, BATCH_ROWS)) {
            let places = Rows::Range(start..start + rows.len() as u32);
            let mut batch = whole.take(chunks::listed(rows));
            results.iter().for_each(|(id, result)| batch.add(*id, result.take(&places)));
            next.push(batch)?;
        }
        Ok(())
    }
}

fn partition_table(partition: &[ColumnId], types: &Columns, expected: usize) -> KeyTable {
    KeyTable::new(partition.iter().map(|&id| [types.data_type(id); 2]), expected)
}

impl<'a> Stage<'a> for WindowRows<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        self.rows.append(&mut batch)?;
        let (rows, bytes, sorter) = (self.rows.len(), self.rows.bytes(), &self.intake.sorter);
        let is_full = match self.intake.is_empty() {
            true => rows > AT_ONCE_ROWS_MAX || sorter.is_too_much(rows, bytes),
            false => sorter.is_enough(rows, bytes),
        };
        if is_full {
            self.peak = Peak::new(self.memory);
            return self.intake.add(self.rows.take(), next.interrupt);
        }
        self.peak.reach(bytes + (SORT_BYTES_PER_ROW + self.shape.call_bytes_per_row()) * rows)
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let chunk = self.rows.take();
        if self.intake.is_empty() {
            return if chunk.len == 0 { Ok(()) } else { self.pass_on_at_once(chunk, next) };
        }
        self.peak = Peak::new(self.memory);
        self.intake.add(chunk, next.interrupt)?;
        let slices = self.intake.finish(next.interrupt)?;
        let pages = Pages::new(slices, &self.shape, self.memory, self.spilled, next.interrupt)?;
        pages.pass_on(self.intake.sorter.helpers(), next)
    }
}
