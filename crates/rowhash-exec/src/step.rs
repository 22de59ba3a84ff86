//! Runs one step's morsels on the workers.
//!
//! A worker has its own copy of the step's operators, and puts those of a union's feed in front of them
//! while it reads that feed. The rows of a union are therefore never stored on the way.

mod detour;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use rowhash_core::{AmpId, HashRange, Result};
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::JoinMethod;
use rowhash_plan::steps::{Feed, Input, Operator, Relation, Step};

use crate::aggregate::Aggregate;
use crate::cores;
use crate::host::Peak;
use crate::join::{Joiner, Passes, Rest, RightSide, Room};
use crate::morsel::{MORSEL_ROWS, Morsel, Reach, aligned_morsels, live_rows, morsels, pieces, row_count};
use crate::run::{Context, Held, Tally};
use crate::sample::{Sampler, Urn};
use crate::scan::Scan;
use crate::stage::{Compute, Filter, Next, Number, Place, PutOff, Rename, Stage};
use crate::top::TopRows;
use crate::window::{ContenderRows, WindowRows};

/// What the workers' copies of one operator have in common.
enum Common<'a> {
    Nothing,
    RightSide(RightSide<'a>),
    /// How many rows have been numbered.
    Counter(AtomicU64),
    Urn(Mutex<Urn>),
}

/// Morsels that are one to the step's own operators, each with the position of its feed.
pub type Task<'a> = Vec<(usize, Morsel<'a>)>;

type Stages<'a> = Vec<Box<dyn Stage<'a> + 'a>>;

/// Makes a worker's last stage, which takes the rows that come out of the step's operators.
pub type Writers<'w, 'a> = &'w (dyn Fn() -> Box<dyn Stage<'a> + 'a> + Sync + 'w);

/// A step whose morsels have been cut, and whose joins have their right sides.
pub struct Prepared<'a> {
    step: &'a Step,
    pub context: Context<'a>,
    tasks: Vec<Task<'a>>,
    feeds: Vec<(Source<'a>, Chain<'a>)>,
    own: Chain<'a>,
    /// Whether the rows carry the task that they must go back to.
    is_tagged: bool,
}

/// Operators that have yet to run.
#[derive(Default)]
struct Chain<'a> {
    operators: &'a [Operator],
    common: Vec<Common<'a>>,
}

/// Where a feed's rows come from.
#[derive(Default)]
enum Source<'a> {
    Input(&'a Input),
    /// With a part for each task.
    SetAside(Box<Held>),
    #[default]
    Taken,
}

impl<'a> Prepared<'a> {
    pub fn new(at: usize, context: Context<'a>) -> Result<Self> {
        let step = &context.program.steps[at];
        context.interrupt.check()?;
        let_packets_leave(&context);
        let room = Room::new(step, &context);
        let tasks = crate::heavy::share_out(tasks(step, &room, &context), step)?;
        for (feed, morsel) in tasks.iter().flatten() {
            let (relation, meters) = (&step.feeds[*feed].input.relation, context.meters);
            if matches!(relation, Relation::Table(access) if access.index_value.is_some()) {
                for piece in &morsel.pieces {
                    meters.not_skipped.fetch_add(piece.rows_in(morsel.hashes)?.len() as u64, Relaxed);
                }
                meters
                    .skippable
                    .fetch_add(row_count(&pieces(relation, morsel.amp, &context)) as u64, Relaxed);
            }
        }
        let of_feed = |feed: usize, operators| {
            prepare(operators, &step.feeds[feed].input, context.tally(at, feed), &room, &context)
        };
        let feeds = step
            .feeds
            .iter()
            .enumerate()
            .map(|(at, feed)| Ok((Source::Input(&feed.input), of_feed(at, &feed.operators)?)))
            .collect::<Result<_>>()?;
        let own = of_feed(0, &step.operators)?;
        Self { step, context, tasks, feeds, own, is_tagged: false }.after_detours()
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// `last` takes the rows that come out of the step's operators.
    pub fn worker(&'a self, last: Box<dyn Stage<'a> + 'a>) -> Worker<'a> {
        let mut stages = stages(&self.own, self.is_tagged, &self.context);
        stages.push(last);
        let place = Place { number: 0, feed: 0, amp: AmpId(0), hashes: HashRange::ALL };
        Worker { prepared: self, stages, feeds: HashMap::default(), place }
    }

    /// Runs all the tasks. `is_repeated` says that this is a later round of a recursion.
    pub fn fill(&'a self, writers: Writers<'_, 'a>, is_repeated: bool) -> Result<()> {
        let rows = row_count(self.tasks.iter().flatten().flat_map(|(_, morsel)| &morsel.pieces));
        // Waking a thread takes longer than a few rows do, unless joins multiply them.
        let few = match self.step.all_operators().any(|operator| operator.as_join().is_some()) {
            false => MORSEL_ROWS / 16,
            true if is_repeated => MORSEL_ROWS / 256,
            true => 0,
        };
        let (step, surplus) = (self.step, &self.context.meters.surplus);
        let chains = || self.feeds.iter().map(|(_, chain)| chain).chain([&self.own]);
        let is_large = |common: &Common| matches!(common, Common::RightSide(RightSide::Large(_)));
        let is_beyond_memory = chains().any(|chain| chain.common.iter().any(is_large))
            || self.feeds.iter().any(|(source, _)| matches!(source, Source::SetAside(_)));
        if cores::count() > 1
            && !is_beyond_memory
            && !step.needs_whole_hashes()
            && !step.all_operators().any(Operator::needs_whole_hashes)
        {
            surplus.open();
        }
        let workers = if rows < few && !is_beyond_memory { 1 } else { cores::count() };
        self.run_tasks(writers, workers)?;
        let rests = surplus.close();
        let slices = Vec::from_iter(rests.iter().flat_map(Rest::slices));
        if slices.is_empty() {
            return Ok(());
        }
        let make = |worker: &mut Worker, at: usize| worker.make_pairs(slices[at].0, slices[at].1.clone());
        self.work_off(slices.len(), cores::count(), writers, make)
    }

    fn run_tasks(&'a self, writers: Writers<'_, 'a>, workers: usize) -> Result<()> {
        self.work_off(self.tasks.len(), workers, writers, |worker, number| worker.run(number, number))
    }

    /// Has up to so many `workers` do `count` jobs between them.
    fn work_off(
        &'a self,
        count: usize,
        workers: usize,
        writers: Writers<'_, 'a>,
        job: impl Fn(&mut Worker, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let taken = AtomicUsize::new(0);
        let work = || {
            let mut worker = self.worker(writers());
            let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
            for number in numbers.take_while(|&number| number < count) {
                job(&mut worker, number)?;
                if worker.next().is_satisfied() {
                    break;
                }
            }
            // The rest of the jobs, if there are any, would change nothing.
            taken.fetch_max(count, Relaxed);
            worker.next().finish()
        };
        let stop = |_: &_| _ = taken.fetch_max(count, Relaxed);
        cores::map::<_, _, Result<()>>(0..workers.min(count).max(1), |_| work().inspect_err(stop))
    }
}

fn tasks<'a>(step: &'a Step, room: &Room, context: &Context<'a>) -> Vec<Task<'a>> {
    let whole_hashes = step.needs_whole_hashes() || room.needs_ranges(&step.operators, context);
    if step.aligned && whole_hashes {
        let tables: Vec<_> = step.feeds.iter().map(|feed| Reach::new(&feed.input, context)).collect();
        let ranges = aligned_morsels(&tables, context).into_iter();
        return ranges.map(|morsels| morsels.into_iter().enumerate().collect()).collect();
    }
    // With no groups to keep in cache, a big table does with fewer morsels, and so fuller batches. But the
    // rows of an answer's morsel wait in memory together.
    let rows_max = if step.is_streamed() { MORSEL_ROWS } else { MORSEL_ROWS * 8 };
    let of_feed = |(at, feed): (usize, &'a Feed)| {
        // Each partition would sweep a merge join's right side again. A range of hashes keeps it in cache for them all.
        let is_partitioned = matches!(&feed.input.relation, Relation::Table(it) if !it.levels.is_empty() && !it.table.has_no_index());
        let mut joins = feed.operators.iter().chain(&step.operators).filter_map(Operator::as_join);
        let sweeps =
            is_partitioned && !step.is_streamed() && joins.any(|join| join.method == JoinMethod::Merge);
        let whole_hashes = whole_hashes
            || sweeps
            || feed.operators.iter().any(Operator::needs_whole_hashes)
            || room.needs_ranges(&feed.operators, context);
        morsels(&feed.input, whole_hashes, rows_max, context)
            .into_iter()
            .map(move |morsel| vec![(at, morsel)])
    };
    step.feeds.iter().enumerate().flat_map(of_feed).collect()
}

fn prepare<'a>(
    operators: &'a [Operator],
    input: &'a Input,
    tally: Option<&Tally>,
    room: &Room,
    context: &Context<'a>,
) -> Result<Chain<'a>> {
    let common = |operator: &'a Operator| {
        Ok(match operator {
            Operator::Join(join) => Common::RightSide(RightSide::new(join, room, context)?),
            Operator::Number(..) => {
                Common::Counter(tally.map_or(0, |tally| tally.before.iter().sum()).into())
            }
            Operator::Sample(sample) => Common::Urn(Mutex::new(match tally {
                Some(tally) => Urn::of_site(sample, tally)?,
                None => Urn::new(sample, live_rows(&input.relation, context))?,
            })),
            _ => Common::Nothing,
        })
    };
    let is_unbuilt = |operator: &&Operator| {
        operator.as_join().is_some_and(|join| RightSide::needs_building(join, context))
    };
    let common: Result<_> = if operators.iter().filter(is_unbuilt).count() > 1 {
        cores::map(operators, common)
    } else {
        operators.iter().map(common).collect()
    };
    Ok(Chain { operators, common: common? })
}

fn stages<'a>(
    Chain { operators, common }: &'a Chain<'a>,
    is_tagged: bool,
    context: &Context<'a>,
) -> Stages<'a> {
    let (types, context) = (&*context.program.columns, *context);
    let (memory, spilled) = (&context.meters.memory, &context.meters.spilled);
    let peak = || Peak::new(memory);
    let stage = |pair: (&'a Operator, &'a Common<'a>)| -> Box<dyn Stage<'a> + 'a> {
        match pair {
            (Operator::Filter(conditions), _) => {
                Box::new(Filter(Evaluator::new(&Expr::and(conditions.clone()))))
            }
            (Operator::Compute(columns), _) => Box::new(Compute::new(columns)),
            (Operator::Rename(columns), _) => Box::new(Rename(columns)),
            (Operator::Aggregate(aggregation), _) => Box::new(Aggregate::new(aggregation, &context)),
            (Operator::Top(top, columns), _) => Box::new(TopRows::new(top, columns, types, memory, spilled)),
            (Operator::Window(window, columns), _) => {
                Box::new(WindowRows::new(window, columns, types, memory, spilled))
            }
            (Operator::Join(join), Common::RightSide(right @ RightSide::Large(large))) => {
                Box::new(Passes::new(Joiner::new(join, right, &context), large, is_tagged))
            }
            (Operator::Contenders(plan), _) => Box::new(ContenderRows::new(plan, types, peak())),
            (Operator::Join(join), Common::RightSide(right)) => Box::new(Joiner::new(join, right, &context)),
            (Operator::Number(numbering, columns), Common::Counter(counter)) => {
                Box::new(Number::new(*numbering, columns, counter))
            }
            (Operator::Sample(sample), Common::Urn(urn)) => Box::new(Sampler::new(sample, urn)),
            (Operator::Join(_) | Operator::Number(..) | Operator::Sample(_), _) => {
                unreachable!("each was prepared")
            }
        }
    };
    operators.iter().zip(common).map(stage).collect()
}

pub struct Worker<'a> {
    prepared: &'a Prepared<'a>,
    stages: Stages<'a>,
    /// The scan and the own stages of each feed that it has met.
    feeds: HashMap<usize, (Scan, Stages<'a>)>,
    place: Place,
}

impl<'a> Worker<'a> {
    /// Runs a task, whose rows are then known by `number`.
    pub fn run(&mut self, task: usize, number: usize) -> Result<()> {
        if matches!(task, 2 | 8) {
            let_packets_leave(&self.prepared.context);
        }
        let Prepared { tasks, feeds, context, .. } = self.prepared;
        for (feed, morsel) in &tasks[task] {
            let place = Place { number, feed: *feed, amp: morsel.amp, hashes: morsel.hashes };
            self.with_feed(place, |scan, next| {
                let (source, chain) = &feeds[*feed];
                if let Source::SetAside(rows) = source {
                    let Morsel { pieces, .. } = rows.spool.part(task);
                    scan.run(&Morsel { amp: morsel.amp, hashes: HashRange::ALL, pieces }, context, next)?;
                } else {
                    let read = scan.run(morsel, context, next)?;
                    context.meters.read_per_amp[morsel.amp.index()].fetch_add(read, Relaxed);
                }
                // A feed has no partial operator, so it holds nothing back beyond this.
                next.end_morsel_of_first(chain.operators.len())
            })?;
        }
        self.next().end_morsel()
    }

    /// Takes up rows where a join left them.
    pub fn resume(&mut self, PutOff { place, stages_after, rows }: PutOff, number: usize) -> Result<()> {
        self.with_feed(Place { number, ..place }, |_, next| {
            let first = next.stages.len() - stages_after - 1;
            let mut next = Next { stages: &mut next.stages[first..], ..*next };
            next.push_columns(&rows.columns, rows.len)?;
            next.end_morsel()
        })
    }

    /// Makes a slice of the pairs that a join has left for later.
    fn make_pairs(&mut self, rest: &Rest, rights: Range<u32>) -> Result<()> {
        self.with_feed(rest.left.place, |_, next| {
            let (place, interrupt, end) =
                (next.place, next.interrupt, next.stages.len() - rest.left.stages_after);
            let (before, stages) = next.stages.split_at_mut(end);
            let mut next = Next { stages, place, interrupt };
            before.last_mut().expect("it is the join").make_pairs(rest, rights, &mut next)?;
            next.end_morsel()
        })
    }

    pub fn next(&mut self) -> Next<'_, 'a> {
        Next { stages: &mut self.stages, place: self.place, interrupt: self.prepared.context.interrupt }
    }

    /// Does `work` with the stages of the place's feed in front of the step's own.
    fn with_feed(
        &mut self,
        place: Place,
        work: impl FnOnce(&mut Scan, &mut Next<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let Prepared { context, feeds, .. } = self.prepared;
        let (scan, own) = self.feeds.entry(place.feed).or_insert_with(|| {
            let (source, chain) = &feeds[place.feed];
            let scan =
                if let Source::Input(input) = source { Scan::new(input, context) } else { Scan::default() };
            (scan, stages(chain, false, context))
        });
        let count = own.len();
        self.place = place;
        self.stages.splice(..0, own.drain(..));
        work(scan, &mut Next { stages: &mut self.stages, place, interrupt: context.interrupt })?;
        own.extend(self.stages.drain(..count));
        Ok(())
    }
}

/// Other sites may be waiting for what this one has yet to send. Once a worker has the core, the kernel can leave
/// it there until its next tick, which is milliseconds away.
fn let_packets_leave(context: &Context) {
    if context.seat.is_some() && rayon::current_thread_index().is_some() {
        std::thread::yield_now();
    }
}
