//! A sort whose rows all come through one worker, which has the others help.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rowhash_core::{Interrupt, Result};

use super::chunks::concat;
use super::{Run, Slices, Sorter};
use crate::cores;
use crate::host::Charge;
use crate::spool::Chunk;

pub struct Intake<'a> {
    pub sorter: Sorter,
    /// Up to one for each core.
    unsorted: Vec<Chunk>,
    charge: Charge,
    runs: Vec<Run>,
    spilled: &'a AtomicU64,
}

impl<'a> Intake<'a> {
    pub fn new(sorter: Sorter, spilled: &'a AtomicU64) -> Self {
        Self { charge: sorter.charge.sibling(), sorter, unsorted: Vec::new(), runs: Vec::new(), spilled }
    }

    pub fn is_empty(&self) -> bool {
        self.unsorted.is_empty() && self.runs.is_empty()
    }

    pub fn add(&mut self, chunk: Chunk, interrupt: &Interrupt) -> Result<()> {
        let Some(row_bytes) = chunk.held_bytes().checked_div(chunk.len) else { return Ok(()) };
        let size = self.sorter.rows_per_run(row_bytes);
        if chunk.len > 2 * size {
            let part = |start: usize| concat(&[(&chunk, start..chunk.len.min(start + size))]);
            return (0..chunk.len).step_by(size).try_for_each(|start| self.add(part(start), interrupt));
        }
        self.charge.add(chunk.held_bytes())?;
        self.unsorted.push(chunk);
        if self.unsorted.len() >= self.sorter.helpers() { self.sort(interrupt) } else { Ok(()) }
    }

    fn sort(&mut self, interrupt: &Interrupt) -> Result<()> {
        self.charge.subtract(self.charge.bytes());
        let runs: Result<Vec<Run>> =
            cores::map(std::mem::take(&mut self.unsorted), |chunk| self.sorter.run(chunk, interrupt));
        self.runs.extend(runs?);
        Ok(())
    }

    /// Gives up the rows so far, and starts again.
    pub fn finish(&mut self, interrupt: &Interrupt) -> Result<Slices> {
        self.sort(interrupt)?;
        let slices = Slices::new(&self.sorter, std::mem::take(&mut self.runs), interrupt)?;
        self.spilled.fetch_add(self.sorter.spilled(), Relaxed);
        // The file goes with the slices.
        self.sorter = Sorter::new(self.sorter.keys.clone(), &self.charge, self.sorter.extra_row_bytes);
        Ok(slices)
    }
}
