//! An answer with ORDER BY or TOP. The last step's workers make sorted runs, which are merged as they are read.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, Batch, ColumnId, Interrupt, Result, Rows, Vector};
use rowhash_plan::Profile;
use rowhash_plan::logical::LimitSize;

use super::merge::part_columns;
use crate::host::Peak;
use crate::run::{self, Context};
use crate::sort::{Key, Run, Slices, Sorter, chunks};
use crate::spool::{Chunk, ChunkBuilder};
use crate::stage::{Next, Place, Stage};
use crate::step::Prepared;

/// A slice is passed on in parts of this many rows, and fewer are not worth a run of their own.
const PART_ROWS: usize = 4 * BATCH_ROWS;

pub struct Sorted {
    slices: Slices,
    outputs: Vec<ColumnId>,
}

/// What the workers have made.
#[derive(Default)]
struct Made {
    runs: Vec<Run>,
    /// Rows that were too few for a run, with the rows of each morsel.
    rests: Vec<(Chunk, Vec<Stretch>)>,
}

type Stretch = ((AmpId, usize), Range<usize>);

impl Sorted {
    /// Runs the last step. One site's part keeps what the merge needs.
    pub fn new(mut run: run::Run) -> Result<(Self, Profile)> {
        let (started, meters, mut profile) = (Instant::now(), run.meters(), std::mem::take(&mut run.profile));
        let (program, host, is_part) = (run.program.clone(), run.host.clone(), run.is_part());
        let ((order, limit), last, interrupt) = (program.order(), program.steps.len() - 1, host.interrupt());
        let (sorter, made) =
            (Sorter::new(Key::all(order, &program.columns), &meters.memory, 0), Mutex::default());
        let context = run.context(&meters);
        Prepared::new(last, context)?.fill(&|| Box::new(RunMaker::new(&sorter, &made, context)), false)?;
        drop(run);

        let Made { mut runs, rests } = made.into_inner().expect("workers only push");
        // Few rows are put in the order of their morsels, so that ties do not depend on which worker had them.
        let mut stretches =
            Vec::from_iter(rests.iter().flat_map(|(chunk, of)| of.iter().map(move |it| (chunk, it))));
        stretches.sort_by_key(|(_, (morsel, _))| *morsel);
        let stretches = Vec::from_iter(stretches.into_iter().map(|(chunk, (_, rows))| (chunk, rows.clone())));
        if !stretches.is_empty() {
            runs.push(sorter.run(chunks::concat(&stretches), interrupt)?);
        }
        let mut slices = Slices::new(&sorter, runs, interrupt)?;
        // A percentage is of all the parts.
        if let Some(limit) = limit.filter(|limit| !is_part || matches!(limit.size, LimitSize::Rows(_))) {
            slices.limit(limit, interrupt)?;
        }
        meters.spilled.fetch_add(sorter.spilled(), Relaxed);
        profile.steps[last].add(&meters.profile(started.elapsed()));
        let mut outputs = part_columns(&program);
        outputs.truncate(if is_part { usize::MAX } else { program.outputs.len() });
        Ok((Self { slices, outputs }, profile))
    }

    pub fn row_count(&self) -> usize {
        self.slices.row_count()
    }

    pub fn task_count(&self) -> usize {
        self.slices.count()
    }

    pub fn gather(
        &self,
        task: usize,
        interrupt: &Interrupt,
        pass_on: impl Fn(Vec<Vector>) -> Result<()>,
    ) -> Result<()> {
        let Some(slice) = self.slices.slice(task, interrupt)? else { return Ok(()) };
        chunks::parts(&slice.rows, PART_ROWS).try_for_each(|rows: Rows| {
            pass_on(self.outputs.iter().map(|&id| slice.chunk.column(id).take(&rows)).collect())
        })
    }
}

/// The end of one worker's copy of the last step.
struct RunMaker<'a> {
    sorter: &'a Sorter,
    made: &'a Mutex<Made>,
    context: Context<'a>,
    rows: ChunkBuilder,
    stretches: Vec<Stretch>,
    memory: Peak<'a>,
}

impl<'a> RunMaker<'a> {
    fn new(sorter: &'a Sorter, made: &'a Mutex<Made>, context: Context<'a>) -> Self {
        let step = context.program.steps.last().expect("a program has a step");
        let (rows, memory) =
            (ChunkBuilder::new(&step.columns, &context.program.columns), &context.meters.memory);
        Self { sorter, made, context, rows, stretches: Vec::new(), memory: Peak::new(memory) }
    }

    fn make_run(&mut self) -> Result<()> {
        let run = self.sorter.run(self.rows.take(), self.context.interrupt)?;
        self.stretches.clear();
        self.made.lock().expect("workers only push").runs.push(run);
        Ok(())
    }
}

impl<'a> Stage<'a> for RunMaker<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let (Place { amp, number, .. }, start) = (next.place, self.rows.len());
        self.context.meters.rows_per_amp[amp.index()].fetch_add(batch.len() as u64, Relaxed);
        self.rows.append(&mut batch)?;
        self.memory.reach(self.rows.bytes())?;
        match self.stretches.last_mut() {
            Some((morsel, rows)) if *morsel == (amp, number) => rows.end = self.rows.len(),
            _ => self.stretches.push(((amp, number), start..self.rows.len())),
        }
        if self.sorter.is_enough(self.rows.len(), self.rows.bytes()) { self.make_run() } else { Ok(()) }
    }

    fn finish(&mut self, _: &mut Next<'_, 'a>) -> Result<()> {
        if self.rows.len() >= PART_ROWS {
            return self.make_run();
        }
        let rest = (self.rows.take(), std::mem::take(&mut self.stretches));
        self.made.lock().expect("workers only push").rests.push(rest);
        Ok(())
    }
}
