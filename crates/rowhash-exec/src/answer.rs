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

mod gather;
mod merge;
mod sorted;
mod wave;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_core::{Layout, Result, Vector, VectorBuilder};
use rowhash_plan::{Profile, Program};
use self_cell::self_cell;

use self::gather::Gathering;
pub use self::merge::part_columns;
use self::sorted::Sorted;
pub use self::wave::own_bytes;
use self::wave::{Item, Pass, Work};
use crate::cores;
use crate::host::{Charge, Host, Storage};
use crate::run::{Meters, Run};
use crate::spill::SpillFile;
use crate::step::Prepared;

/// The workers pass this much of a gathered answer to a sink at a time.
const SINK_BYTES: usize = 16 << 20;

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
    /// For those that found no memory.
    file: SpillFile,
    /// Dropped, with its spools and segments, when no work is left.
    source: Option<Source>,
    /// How many rows there are in all, if they were sorted here.
    sorted_rows: Option<usize>,
    profile: Profile,
    /// What the waves have taken.
    time: Duration,
}

enum Source {
    Here(Maker),
    Sites(Box<Gathering>),
}

enum Maker {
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
        Self::of(Run::new(program, storage, host, None), wave)
    }

    pub(crate) fn of(mut run: Run, wave: Wave) -> Result<Self> {
        while run.is_next_small()? {
            if run.is_at_last_step() {
                return Self::from_run(run, wave);
            }
            run.advance(None)?;
        }
        let (host, mut run, mut answer) = (run.host.clone(), Some(run), None);
        host.on_workers(&mut || {
            answer = run.take().map(|run| Self::from_run(run, wave)).transpose()?;
            Ok(())
        })?;
        Ok(answer.expect("the host has called the work"))
    }

    fn from_run(mut run: Run, wave: Wave) -> Result<Self> {
        while !run.is_at_last_step() {
            run.advance(None)?;
        }
        let (host, program, started) = (run.host.clone(), run.program.clone(), Instant::now());
        let last = program.steps.len() - 1;
        let (tasks, profile, source) = if program.steps[last].is_streamed() {
            let profile = std::mem::take(&mut run.profile);
            let step = LastStep::try_new((run.meters(), run), |(meters, run)| {
                Prepared::new(last, run.context(meters))
            })?;
            (step.borrow_dependent().task_count(), profile, Maker::Step(step))
        } else {
            let (sorted, profile) = Sorted::new(run)?;
            (sorted.task_count(), profile, Maker::Sorted(sorted.into()))
        };
        let mut answer = Self {
            items: (0..tasks).map(|task| Item::Work(Work::Task(task))).collect(),
            waiting: Charge::new(&host),
            file: SpillFile::new(&host),
            host,
            sorted_rows: if let Maker::Sorted(sorted) = &source { Some(sorted.row_count()) } else { None },
            source: Some(Source::Here(source)),
            profile,
            time: started.elapsed(),
        };
        answer.run_wave(wave)?;
        Ok(answer)
    }

    fn of_gathering(gathering: Gathering, host: Arc<dyn Host>, wave: Wave) -> Result<Self> {
        let (items, waiting, profile, time) =
            (VecDeque::new(), Charge::new(&host), Profile::default(), Duration::ZERO);
        let source = Some(Source::Sites(gathering.into()));
        let file = SpillFile::new(&host);
        let mut answer = Self { host, items, waiting, file, source, sorted_rows: None, profile, time };
        answer.compute(wave)?;
        Ok(answer)
    }

    pub(crate) fn sorted_rows(&self) -> Option<usize> {
        self.sorted_rows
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

    /// How many rows have been computed and not yet taken.
    pub fn rows_waiting(&self) -> usize {
        self.items
            .iter()
            .map(|item| if let Item::Rows(columns, _) = item { columns[0].len() } else { 0 })
            .sum()
    }

    /// As [`Self::take`], with as many more rows as make about `bytes`.
    pub(crate) fn take_together(&mut self, layouts: &[Layout], bytes: usize) -> Option<Vec<Vector>> {
        let (first, mut taken_bytes) = self.take()?;
        let mut taken = vec![first];
        while let Some((columns, more)) = (taken_bytes < bytes).then(|| self.take()).flatten() {
            taken.push(columns);
            taken_bytes += more;
        }
        if taken.len() == 1 {
            return taken.pop();
        }
        let column = |(at, &layout): (usize, &Layout)| {
            VectorBuilder::concat(layout, taken.iter().map(|columns| &columns[at]))
        };
        Some(layouts.iter().enumerate().map(column).collect())
    }

    /// Computes more, which may be no row at all. After an error the answer must be dropped.
    pub fn compute(&mut self, wave: Wave) -> Result<()> {
        match (&self.source, wave) {
            (Some(Source::Sites(_)), Wave::Keep(bytes)) => self.receive(bytes),
            (Some(Source::Sites(_)), Wave::Into(sink)) => {
                while self.source.is_some() {
                    let kept = self.items.len();
                    self.receive(self.waiting.bytes() + SINK_BYTES)?;
                    let (mut items, waiting) = (self.items.split_off(kept), &self.waiting);
                    let pass_on = |item| match item {
                        Item::Rows(columns, bytes) => sink(columns).map(|()| waiting.subtract(bytes)),
                        Item::Work(_) => unreachable!("the sites do the work"),
                    };
                    self.host.on_workers(&mut || cores::map(std::mem::take(&mut items), pass_on))?;
                }
                Ok(())
            }
            _ => self.host.clone().on_workers(&mut || self.run_wave(wave)),
        }
    }

    /// A wave of the sites' rows. It waits for the network, and so must not keep a worker.
    fn receive(&mut self, bytes_max: usize) -> Result<()> {
        let Some(Source::Sites(gathering)) = &mut self.source else { return Ok(()) };
        while let Some(columns) = gathering.next()? {
            self.host.interrupt().check()?;
            let bytes = columns.iter().map(own_bytes).sum();
            self.waiting.add(bytes)?;
            self.items.push_back(Item::Rows(columns, bytes));
            if self.waiting.bytes() >= bytes_max {
                return Ok(());
            }
        }
        (self.profile, self.source) = (gathering.take_profile(), None);
        Ok(())
    }

    /// `None` until every row has been computed.
    pub fn profile(&self) -> Option<&Profile> {
        self.source.is_none().then_some(&self.profile)
    }

    fn run_wave(&mut self, wave: Wave) -> Result<()> {
        let Some(Source::Here(source)) = &self.source else { return Ok(()) };
        let (started, workers) = (Instant::now(), cores::count().min(self.items.len()));
        let pass = Pass::new(std::mem::take(&mut self.items), wave, &self.waiting, &self.file);
        let work = || match source {
            Maker::Step(step) => {
                let prepared = step.borrow_dependent();
                let mut worker = prepared.worker(pass.writer(prepared.context));
                while let Some((number, work)) = pass.next_work() {
                    match work {
                        Work::Task(task) => worker.run(task, number)?,
                        Work::PutOff(rest, _) => worker.resume(rest, number)?,
                        Work::Spilled(rows) => _ = pass.add_rows(number, self.file.read(rows)?)?,
                    }
                }
                worker.next().finish()
            }
            Maker::Sorted(sorted) => {
                while let Some((number, Work::Task(task))) = pass.next_work() {
                    sorted
                        .gather(task, self.host.interrupt(), |rows| pass.add_rows(number, rows).map(drop))?;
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
                Some(Source::Here(Maker::Step(step))) => *last = step.borrow_owner().0.profile(self.time),
                _ => last.time = self.time,
            }
            last.bytes_spilled += std::mem::replace(&mut self.file, SpillFile::new(&self.host)).bytes();
        }
        Ok(())
    }
}
