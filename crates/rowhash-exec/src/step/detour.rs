//! Takes a step's rows to the partitions of a duplicated spool that is too large for memory, and back.
//!
//! ```text
//! tasks -> earlier operators -> partitions by key -> join -> partitions by task -> later operators
//! ```
//!
//! The way back is left out if nothing later minds which morsel a row is in.
//!
//! Invariant: the later operators, and so the plan, cannot tell that the rows have been away.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rowhash_core::{AmpId, Batch, ColumnId, HashRange, Layout, Result, Value, Values, Vector, simd};
use rowhash_plan::logical::JoinKind;
use rowhash_plan::steps::{Join, Numbering, Operator, Placement, Relation};

use super::{Chain, Common, Prepared, Source, Task};
use crate::join::{Partitioner, RightSide};
use crate::morsel::Morsel;
use crate::run::{Context, Held};
use crate::spool::{Partitions, TAG};
use crate::stage::{Next, Stage};

impl<'a> Prepared<'a> {
    /// Runs the step as far as its last such join, and leaves the rest to be run.
    pub(super) fn after_detours(mut self) -> Result<Self> {
        for feed in 0..self.feeds.len() {
            while let Some((at, join, count)) = self.feeds[feed].1.next_detour(0) {
                let of_feed = |task: &Task<'a>| {
                    task.iter()
                        .filter(|(own, _)| *own == feed)
                        .map(|(_, morsel)| (0, morsel.clone()))
                        .collect()
                };
                let (source, chain) = &mut self.feeds[feed];
                let feeds = vec![(std::mem::take(source), chain.split_off_first(at))];
                let before = Self {
                    tasks: self.tasks.iter().map(of_feed).collect(),
                    feeds,
                    own: Chain::default(),
                    ..self
                };
                let partitions = before.into_partitions(join, count, true)?;
                let (source, chain) = &mut self.feeds[feed];
                *source = partitions.joined_by_task(join, chain.split_off_first(1), self.tasks.len())?;
            }
        }
        // A join whose rows stay in its partitions becomes the first operator.
        let mut first = 0;
        while let Some((at, join, count)) = self.own.next_detour(first) {
            let (goes_back, own) = (self.minds_morsels_after(at), self.own.split_off_first(at));
            let last_morsel = |task: &Task| task.last().map(|(_, morsel)| task_at(morsel.amp, morsel.hashes));
            let (mut rest, tasks) = (self.own, Vec::from_iter(self.tasks.iter().filter_map(last_morsel)));
            let partitions = Self { own, ..self }.into_partitions(join, count, goes_back)?;
            first = usize::from(!goes_back);
            self = if goes_back {
                let Self { step, context, .. } = partitions;
                let source = partitions.joined_by_task(join, rest.split_off_first(1), tasks.len())?;
                Self {
                    step,
                    context,
                    tasks,
                    feeds: vec![(source, Chain::default())],
                    own: rest,
                    is_tagged: false,
                }
            } else {
                Self { own: rest, ..partitions }
            };
        }
        Ok(self)
    }

    /// Whether it matters, beyond one of the step's own operators, which morsel and AMP a row is in.
    fn minds_morsels_after(&self, at: usize) -> bool {
        let is_duplicated =
            |relation: &Relation| matches!(relation, Relation::Spool(id) if self.context.is_duplicated(*id));
        let minds = |operator: &Operator| match operator {
            Operator::Join(join) => !is_duplicated(&join.right.relation),
            Operator::Number(numbering, _) => *numbering == Numbering::Amp,
            other => other.needs_whole_hashes(),
        };
        let moves_them = match self.step.placement {
            Placement::Hashed { ref split, .. } => split.is_none(),
            Placement::Duplicated => true,
            // A client takes one task's rows at a time, and a partition may have very many.
            Placement::Answer { .. } => !self.step.is_streamed(),
            Placement::Local | Placement::Loose | Placement::Round { .. } => false,
        };
        !moves_them || self.own.operators[at + 1..].iter().any(minds)
    }

    /// Runs all the operators, and gives a step without any that has a task for each partition of their rows.
    fn into_partitions(self, join: &'a Join, count: usize, is_tagged: bool) -> Result<Self> {
        let Self { step, context, .. } = self;
        let keys = join.keys.iter().map(|key| key.left);
        let ids =
            Vec::from_iter(join.left_columns.iter().copied().chain(keys).chain(is_tagged.then_some(TAG)));
        let hashes = |number| Partitioner::hashes(number, count);
        let rows = self.set_aside(&ids, count, Some(join), hashes)?;
        // Any AMP of this site will do.
        let amps = self.tasks.iter().flatten().map(|(_, morsel)| morsel.amp);
        let amps = Vec::from_iter(amps.collect::<BTreeSet<_>>());
        let tasks =
            (0..count).zip(amps.iter().cycle()).map(|(number, &amp)| task_at(amp, hashes(number))).collect();
        let feeds = vec![(Source::SetAside(rows.into()), Chain::default())];
        Ok(Self { step, context, tasks, feeds, own: Chain::default(), is_tagged })
    }

    /// Takes partitions through a chain that is only their join, and back to the tasks that their tags name.
    fn joined_by_task(self, join: &Join, own: Chain<'a>, tasks: usize) -> Result<Source<'a>> {
        let added = match &join.kind {
            JoinKind::Mark { mark, .. } => std::slice::from_ref(mark),
            JoinKind::Semi | JoinKind::Anti => &[],
            _ => &join.right_columns,
        };
        let ids = [&join.left_columns, added].concat();
        Ok(Source::SetAside(Self { own, ..self }.set_aside(&ids, tasks, None, |_| HashRange::ALL)?.into()))
    }

    /// Runs all the tasks. Their rows are partitioned by the left key of a join, or else by their tags.
    fn set_aside(
        &self,
        ids: &[ColumnId],
        count: usize,
        by: Option<&Join>,
        hashes: impl Fn(usize) -> HashRange,
    ) -> Result<Held> {
        let (context, written) = (self.context, Mutex::default());
        let writer = || {
            let (rows, by) = (
                Partitions::new(ids.iter().copied(), count, &context),
                by.map(|join| Partitioner::new(join, 0, count, &context)),
            );
            Box::new(Writer { rows: Some(rows), by, written: &written, context }) as Box<dyn Stage<'_>>
        };
        self.run_tasks(&writer, crate::cores::count())?;
        Partitions::finish(written.into_inner().expect("workers only push"), hashes, &context)
    }
}

impl<'a> Chain<'a> {
    /// The position of its first join, from `first` on, that needs partitions, and how many it needs.
    fn next_detour(&self, first: usize) -> Option<(usize, &'a Join, usize)> {
        (first..self.operators.len()).find_map(|at| match &self.common[at] {
            Common::RightSide(RightSide::Large(large)) => {
                Some((at, self.operators[at].as_join()?, large.partitions()?))
            }
            _ => None,
        })
    }

    fn split_off_first(&mut self, count: usize) -> Self {
        let operators = self.operators.split_off(..count).expect("it has so many");
        Self { operators, common: self.common.drain(..count).collect() }
    }
}

/// One whose rows have been set aside.
fn task_at<'a>(amp: AmpId, hashes: HashRange) -> Task<'a> {
    vec![(0, Morsel { amp, hashes, pieces: Vec::new() })]
}

struct Writer<'a> {
    /// `None` once the worker has finished.
    rows: Option<Partitions>,
    by: Option<Partitioner<'a>>,
    written: &'a Mutex<Vec<Partitions>>,
    context: Context<'a>,
}

impl<'a> Stage<'a> for Writer<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let numbers = if let Some(partitioner) = &mut self.by {
            let task = Value::Exact(next.place.number as i128);
            batch.add(TAG, Vector::repeat(&task, Layout::Exact, batch.len()));
            partitioner.numbers(&mut batch)?
        } else {
            let tags = batch.column(TAG)?;
            let Values::Int(tasks, _) = &tags.values else { unreachable!("a tag is an integer") };
            simd::map(tasks, |task| task as u32)
        };
        self.rows.as_mut().map_or(Ok(()), |rows| rows.add(&mut batch, &numbers, &self.context))
    }

    fn finish(&mut self, _: &mut Next<'_, 'a>) -> Result<()> {
        self.written.lock().expect("workers only push").extend(self.rows.take());
        Ok(())
    }
}
