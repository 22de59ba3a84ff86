//! Window functions, over the partitions of one morsel at a time.
//!
//! Rows are numbered by partition as they arrive. At the morsel's end they are put in order once, each
//! function makes its column in one pass, and the rows leave in that order. A column that only passes
//! through is copied only for the rows that QUALIFY keeps.
//!
//! Invariant: each partition is whole in one morsel.

mod frames;
mod sequence;
#[cfg(test)]
mod tests;
mod values;

use std::rc::Rc;

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, Code, ColumnId, Error, Result, Rows, Vector};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::{Window, WindowCall, WindowFunction};

use self::sequence::Sequence;
use crate::cores;
use crate::host::Peak;
use crate::keys::KeyTable;
use crate::sort::{SHARE_ROWS_MIN, SORT_BYTES_PER_ROW};
use crate::spool::{Chunk, ChunkBuilder};
use crate::stage::{Next, Stage};

const CALL_BYTES_PER_ROW: usize = 16;

pub struct WindowRows<'a> {
    window: &'a Window,
    passed_on: &'a [ColumnId],
    types: &'a Columns,
    rows: ChunkBuilder,
    partitions: KeyTable,
    /// Of each row's partition.
    numbers: Vec<u32>,
    memory: Peak<'a>,
}

impl<'a> WindowRows<'a> {
    /// `passed_on` are the input columns that later operators need.
    pub fn new(window: &'a Window, passed_on: &'a [ColumnId], types: &'a Columns, memory: Peak<'a>) -> Self {
        let mut held = [passed_on, &window.used()[window.partition.len()..]].concat();
        held.sort_unstable();
        held.dedup();
        Self {
            window,
            passed_on,
            types,
            rows: ChunkBuilder::new(&held, types),
            partitions: partition_table(window, types, 0),
            numbers: Vec::new(),
            memory,
        }
    }

    fn count_memory(&mut self) -> Result<()> {
        if self.rows.len() > i32::MAX as usize {
            return Err(Error::new(Code::Limit, "a window's partition has more than 2,147,483,647 rows"));
        }
        let per_row = SORT_BYTES_PER_ROW + CALL_BYTES_PER_ROW * self.window.calls.len();
        self.memory.reach(self.rows.bytes() + per_row * self.rows.len())
    }
}

fn partition_table(window: &Window, types: &Columns, expected: usize) -> KeyTable {
    KeyTable::new(window.partition.iter().map(|&id| [types.data_type(id); 2]), expected)
}

impl<'a> Stage<'a> for WindowRows<'a> {
    fn push(&mut self, mut batch: Batch<'a>, _: &mut Next<'_, 'a>) -> Result<()> {
        if !self.window.partition.is_empty() {
            self.numbers.extend(self.partitions.insert(&batch.columns(&self.window.partition)?).numbers);
        }
        self.rows.append(&mut batch)?;
        self.count_memory()
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let Self { window, types, .. } = *self;
        if self.rows.len() == 0 {
            return Ok(());
        }
        let (chunk, count) = (self.rows.take(), self.partitions.len());
        self.partitions = partition_table(window, types, count);
        let (numbers, interrupt) = (std::mem::take(&mut self.numbers), next.interrupt);
        let sequence = Sequence::new(&chunk, window, types, &numbers, count, interrupt)?;
        drop(numbers);
        let column = |call: &WindowCall| {
            interrupt.check()?;
            evaluate(call, &chunk, &sequence, types).map_err(|error| error.within(types.name(call.output)))
        };
        let results: Result<Vec<Vector>> = match chunk.len {
            ..SHARE_ROWS_MIN => window.calls.iter().map(column).collect(),
            _ => cores::map(&window.calls, column),
        };
        let results = results?;
        let order = sequence.into_rows();

        let mut whole = Batch::new(chunk.len);
        for (id, vector) in chunk.columns.into_iter().filter(|(id, _)| self.passed_on.contains(id)) {
            whole.add(id, Rc::new(vector));
        }
        for (start, rows) in (0..).step_by(BATCH_ROWS).zip(order.chunks(BATCH_ROWS)) {
            let (mut batch, places) =
                (whole.take(rows.to_vec()), Rows::Range(start..start + rows.len() as u32));
            window
                .calls
                .iter()
                .zip(&results)
                .for_each(|(call, result)| batch.add(call.output, result.take(&places)));
            next.push(batch)?;
        }
        Ok(())
    }
}

/// One call's column, in the order of `sequence`.
fn evaluate(call: &WindowCall, chunk: &Chunk, sequence: &Sequence, types: &Columns) -> Result<Vector> {
    let arguments: Vec<Vector> =
        call.arguments.iter().map(|&id| sequence.arrange(chunk.column(id))).collect();
    let (data_type, keys) = (types.data_type(call.output), call.peer_keys);
    let frames = |frame| sequence.frames(frame, keys);
    Ok(match call.function {
        WindowFunction::RowNumber => sequence.row_numbers(),
        WindowFunction::Rank => sequence.ranks(keys, false),
        WindowFunction::DenseRank => sequence.ranks(keys, true),
        WindowFunction::Ntile(tiles) => sequence.tiles(tiles),
        WindowFunction::Count(frame) => frames::count(&frames(frame), arguments.first()),
        WindowFunction::Sum(frame) => frames::sum(&frames(frame), &arguments[0], data_type)?,
        WindowFunction::Min(frame) => frames::extreme(&frames(frame), &arguments[0], data_type, false),
        WindowFunction::Max(frame) => frames::extreme(&frames(frame), &arguments[0], data_type, true),
        WindowFunction::First { frame, ignore_nulls } => {
            values::end_of_frame(&frames(frame), &arguments[0], ignore_nulls, false)
        }
        WindowFunction::Last { frame, ignore_nulls } => {
            values::end_of_frame(&frames(frame), &arguments[0], ignore_nulls, true)
        }
        WindowFunction::Shift { rows, ignore_nulls } => {
            values::shift(sequence, &arguments, data_type, rows, ignore_nulls)
        }
        WindowFunction::List => values::list(sequence, &arguments[0], &arguments[1])?,
        WindowFunction::Percentile(fraction, pick) => {
            values::percentile(sequence, &arguments[0], fraction, pick)
        }
    })
}
