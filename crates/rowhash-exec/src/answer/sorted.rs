//! An answer that has been sorted on each AMP and merged. Only row numbers are in order: its columns are
//! gathered as they are read.

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{ColumnId, Interrupt, Result, Rows, Vector};
use rowhash_plan::Program;
use rowhash_plan::logical::LimitSize;

use super::merge::part_columns;
use crate::host::Charge;
use crate::run::Held;
use crate::sort::{Order, SORT_BYTES_PER_ROW};
use crate::spool::Chunk;

const TASK_ROWS: usize = 4 * BATCH_ROWS;

pub struct Sorted {
    all: Chunk,
    rows: Vec<u32>,
    outputs: Vec<ColumnId>,
    _charge: Charge,
}

impl Sorted {
    /// From the spool of the program's last step. One site's part keeps what the merge needs.
    pub fn new(
        Held { spool, charge, .. }: Held,
        program: &Program,
        is_part: bool,
        interrupt: &Interrupt,
    ) -> Result<Self> {
        let step = program.steps.last().expect("a program has a step");
        let (order, limit) = program.order();
        // The spool goes before sorting starts, so only the larger of the two needs is added to it.
        let sorting_bytes =
            SORT_BYTES_PER_ROW * spool.slices(None).iter().map(|(_, rows)| rows.len()).sum::<usize>();
        charge.add(sorting_bytes.max(spool.bytes()))?;
        let all = Chunk::concat(&spool.slices(None), &step.columns, &program.columns, interrupt)?;
        let rows_on = |amp| spool.slices(Some(amp)).iter().map(|(_, rows)| rows.len()).sum();
        let run_lengths: Vec<usize> = program.amp_map.amps().map(rows_on).filter(|&rows| rows > 0).collect();
        drop(spool);
        // A percentage is of all the parts.
        let limit = limit.filter(|limit| !is_part || matches!(limit.size, LimitSize::Rows(_)));
        let rows = Order::new(&all, order, &program.columns, interrupt).first_rows(&run_lengths, limit)?;
        charge.subtract(charge.bytes());
        charge.add(all.bytes() + size_of_val(&rows[..]))?;
        let mut outputs = part_columns(program);
        outputs.truncate(if is_part { usize::MAX } else { program.outputs.len() });
        Ok(Self { all, rows, outputs, _charge: charge })
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn task_count(&self) -> usize {
        self.rows.len().div_ceil(TASK_ROWS)
    }

    pub fn gather(&self, task: usize) -> Vec<Vector> {
        let rows = Rows::List(self.rows.chunks(TASK_ROWS).nth(task).unwrap_or_default().to_vec());
        self.outputs.iter().map(|&id| self.all.column(id).take(&rows)).collect()
    }
}
