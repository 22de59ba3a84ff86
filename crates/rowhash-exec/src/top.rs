//! TOP: keeps the first rows in an order, without sorting or even fetching the rest.

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, ColumnId, Interrupt, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::{Columns, LimitSize};
use rowhash_plan::steps::{Phase, Top};

use crate::host::Peak;
use crate::sort::{Order, SORT_BYTES_PER_ROW};
use crate::spool::{Chunk, ChunkBuilder};
use crate::stage::{Next, Stage};

pub struct TopRows<'a> {
    top: &'a Top,
    types: &'a Columns,
    rows: ChunkBuilder,
    /// The number of rows wanted; all, for a percentage.
    wanted: usize,
    /// The size at which to cut back again.
    room: usize,
    /// The first key of the last row kept. No row that sorts after it can be wanted.
    cutoff: Option<Vector>,
    memory: Peak<'a>,
}

impl<'a> TopRows<'a> {
    pub fn new(top: &'a Top, columns: &[ColumnId], types: &'a Columns, memory: Peak<'a>) -> Self {
        let wanted = match top.limit.size {
            LimitSize::Rows(count) => usize::try_from(count).unwrap_or(usize::MAX),
            LimitSize::Percent(_) => usize::MAX,
        };
        Self {
            top,
            types,
            rows: ChunkBuilder::new(columns, types),
            wanted,
            room: wanted.saturating_mul(2),
            cutoff: None,
            memory,
        }
    }

    fn first_rows(&mut self, interrupt: &Interrupt) -> Result<Chunk> {
        let chunk = self.rows.take();
        let order = Order::new(&chunk, &self.top.order, self.types, interrupt);
        Ok(chunk.take(order.first_rows(&[chunk.len], Some(self.top.limit))?))
    }

    fn cut_back(&mut self, interrupt: &Interrupt) -> Result<()> {
        let kept = self.first_rows(interrupt)?;
        if let (Some(key), Some(last)) = (self.top.order.first(), kept.len.checked_sub(1)) {
            self.cutoff = Some(kept.column(key.column).take(&Rows::List(vec![last as u32])));
        }
        self.room = 2 * kept.len + BATCH_ROWS / 8;
        self.rows.append(&mut kept.batch())
    }

    fn contenders(&self, keys: &Vector, cutoff: &Vector) -> Vec<bool> {
        let key = self.top.order[0];
        if let (Values::Int(values, _), Values::Int(last, _), None, false) =
            (&keys.values, &cutoff.values, &keys.nulls, cutoff.is_null(0))
        {
            let last = last[0];
            return simd::map(
                values,
                move |value| if key.descending { value >= last } else { value <= last },
            );
        }
        let collation = self.types.data_type(key.column).collation();
        let orderings = (0..keys.len()).map(|row| keys.compare_rows(row, cutoff, 0, collation));
        orderings.map(|ordering| if key.descending { ordering.is_ge() } else { ordering.is_le() }).collect()
    }

    fn flush(&mut self, next: &mut Next) -> Result<()> {
        let Chunk { columns, len, .. } = self.first_rows(next.interrupt)?;
        next.push_columns(&columns, len)
    }
}

impl<'a> Stage<'a> for TopRows<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        if let Some(cutoff) = &self.cutoff {
            let keys = batch.column(self.top.order[0].column)?;
            batch = batch.filter(simd::positions(&self.contenders(&keys, cutoff)));
        } else if self.top.order.is_empty() && !self.top.limit.with_ties {
            let count = batch.len().min(self.wanted - self.rows.len());
            batch = batch.filter((0..count as u32).collect());
        }
        if !batch.is_empty() {
            self.rows.append(&mut batch)?;
            self.memory.reach(self.rows.bytes() + SORT_BYTES_PER_ROW * self.rows.len())?;
        }
        if self.rows.len() > self.room { self.cut_back(next.interrupt) } else { Ok(()) }
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.top.phase == Phase::Partial { Ok(()) } else { self.flush(next) }
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        self.flush(next)
    }

    fn is_satisfied(&self) -> bool {
        self.top.order.is_empty() && !self.top.limit.with_ties && self.rows.len() >= self.wanted
    }
}
