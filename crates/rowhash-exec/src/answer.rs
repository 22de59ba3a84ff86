//! A program's answer, computed in waves as it is read.
//!
//! The earlier steps run to their end. What is left is a row of items in the answer's order, each either
//! rows or the work that makes them:
//!
//! ```text
//! rows rows put-off put-off rows task task task ...
//!           `--- a wave does work from the left, and puts what each makes in its place
//! ```
//!
//! Invariant: between waves nothing runs, and the rows do not depend on where waves end.

mod sorted;
mod wave;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_core::{Result, Vector};
use rowhash_plan::{Profile, Program};
use self_cell::self_cell;

use self::sorted::Sorted;
use self::wave::{Item, Pass, Work};
use crate::cores;
use crate::host::{Charge, Host, Storage};
use crate::run::{Meters, Run};
use crate::step::Prepared;

/// Takes chunks of the answer from any thread, in no order.
pub type Sink<'a> = dyn Fn(Vec<Vector>) -> Result<()> + Sync + 'a;

/// How much to compute, and where the rows go.
#[derive(Clone, Copy)]
pub enum Wave<'a> {
    /// Until about this many bytes wait to be taken. `usize::MAX` computes all.
    Keep(usize),
    /// All that is left.
    Into(&'a Sink<'a>),
}

pub struct Answer {
    host: Arc<dyn Host>,
    items: VecDeque<Item>,
    /// For the rows in `items`.
    waiting: Charge,
    /// Dropped, with its spools and segments, when no work is left.
    source: Option<Source>,
    profile: Profile,
    /// What the waves have taken.
    time: Duration,
}

enum Source {
    Step(LastStep),
    Sorted(Box<Sorted>),
}

self_cell!(
    struct LastStep {
        owner: (Meters, Run),
        #[covariant]
        dependent: Prepared,
    }
);

impl Answer {
    /// Runs the earlier steps and a first wave. The caller's thread runs steps until it meets one that is
    /// not small.
    pub fn start(
        program: Arc<Program>,
        storage: Arc<dyn Storage>,
        host: Arc<dyn Host>,
        wave: Wave,
    ) -> Result<Self> {
        let mut run = Run::new(program, storage, host.clone());
        while run.is_next_small()? {
            if run.is_at_last_step() {
                return Self::from_run(run, wave);
            }
            run.advance()?;
        }
        let (mut run, mut answer) = (Some(run), None);
        host.on_workers(&mut || {
            answer = run.take().map(|run| Self::from_run(run, wave)).transpose()?;
            Ok(())
        })?;
        Ok(answer.expect("the host has called the work"))
    }

    fn from_run(mut run: Run, wave: Wave) -> Result<Self> {
        while !run.is_at_last_step() {
            run.advance()?;
        }
        let (host, program, started) = (run.host.clone(), run.program.clone(), Instant::now());
        let last = program.steps.len() - 1;
        let (tasks, profile, source) = if program.steps[last].is_streamed() {
            let profile = std::mem::take(&mut run.profile);
            let step = LastStep::try_new((run.meters(), run), |(meters, run)| {
                Prepared::new(&run.program.steps[last], run.context(meters))
            })?;
            (step.borrow_dependent().task_count(), profile, Source::Step(step))
        } else {
            let (held, profile) = run.finish()?;
            let sorted = Sorted::new(held, &program, host.interrupt())?;
            (sorted.task_count(), profile, Source::Sorted(sorted.into()))
        };
        let mut answer = Self {
            items: (0..tasks).map(|task| Item::Work(Work::Task(task))).collect(),
            waiting: Charge::new(&host),
            host,
            source: Some(source),
            profile,
            time: started.elapsed(),
        };
        answer.run_wave(wave)?;
        Ok(answer)
    }

    /// The next rows, if they have been computed: at least one, as a vector for each column. Also the
    /// bytes that they were counted as.
    pub fn take(&mut self) -> Option<(Vec<Vector>, usize)> {
        let Item::Rows(columns, bytes) = self.items.pop_front_if(|item| matches!(item, Item::Rows(..)))?
        else {
            unreachable!("only rows are taken");
        };
        self.waiting.subtract(bytes);
        Some((columns, bytes))
    }

    /// Computes more, which may be no row at all. After an error the answer must be dropped.
    pub fn compute(&mut self, wave: Wave) -> Result<()> {
        self.host.clone().on_workers(&mut || self.run_wave(wave))
    }

    /// `None` until every row has been computed.
    pub fn profile(&self) -> Option<&Profile> {
        self.source.is_none().then_some(&self.profile)
    }

    fn run_wave(&mut self, wave: Wave) -> Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        let (started, workers) = (Instant::now(), cores::count().min(self.items.len()));
        let pass = Pass::new(std::mem::take(&mut self.items), wave, &self.waiting);
        let work = || match source {
            Source::Step(step) => {
                let prepared = step.borrow_dependent();
                let mut worker = prepared.worker(pass.writer(prepared.context));
                while let Some((number, work)) = pass.next_work() {
                    match work {
                        Work::Task(task) => worker.run(task, number)?,
                        Work::PutOff(rest, _) => worker.resume(rest, number)?,
                    }
                }
                worker.next().finish()
            }
            Source::Sorted(sorted) => {
                while let Some((number, Work::Task(task))) = pass.next_work() {
                    self.host.interrupt().check()?;
                    pass.add_rows(number, sorted.gather(task))?;
                }
                Ok(())
            }
        };
        cores::map::<_, _, Result<()>>(0..workers, |_| work().inspect_err(|_| pass.stop()))?;
        self.items = pass.finish();
        self.time += started.elapsed();
        if !self.items.iter().rev().any(|item| matches!(item, Item::Work(_))) {
            let last = self.profile.steps.last_mut().expect("a program has a step");
            match self.source.take() {
                Some(Source::Step(step)) => *last = step.borrow_owner().0.profile(self.time),
                _ => last.time = self.time,
            }
        }
        Ok(())
    }
}
