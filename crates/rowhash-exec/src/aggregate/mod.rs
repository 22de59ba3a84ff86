//! GROUP BY, over one morsel or over all that one worker meets.
//!
//! When a group's rows are all in one morsel, the groups are finished and forgotten at each morsel's
//! end. Grouping on the primary index therefore streams, in cache, however many groups there are.
//!
//! When memory is short, subtotals are passed on early. Other groups cannot be, so the table is closed, and the
//! rows of new groups wait in partitions for the morsel's end.

mod accumulator;
mod distinct;
mod groups;
mod overflow;
mod runs;

use std::rc::Rc;

use rowhash_core::{Batch, ColumnId, Layout, Result, Rows, Vector, simd};
use rowhash_plan::logical::{self, AggregateFunction, Columns};
use rowhash_plan::steps::{Aggregation, Phase};

use self::accumulator::Accumulator;
pub use self::accumulator::{checked_totals, total_overflow};
use self::distinct::Distinct;
use self::groups::Groups;
use self::overflow::{Backlog, Overflow};
use self::runs::Runs;
use crate::host::Peak;
use crate::keys::{ABSENT, KeyTable, Numbered, TextMemos};
use crate::run::Context;
use crate::spool::ChunkBuilder;
use crate::stage::{Next, Stage};

/// A worker with this many subtotals sends them on and starts again, which bounds its memory.
const PARTIAL_GROUPS_MAX: usize = 1 << 22;
const STRAYS_PER_RUN_MAX: usize = 8;
/// What a worker may have for its groups when nothing else is free.
const BUFFERS: usize = 4;

pub struct Aggregate<'a> {
    groups: Grouped<'a>,
    memory: Peak<'a>,
}

/// The groups since the last flush.
struct Grouped<'a> {
    aggregation: &'a Aggregation,
    context: Context<'a>,
    /// Numbers the groups that come in order. The table numbers the rest, after them.
    runs: Runs,
    /// Off once a morsel has had far more groups out of order than in it, as a table of many bands gives.
    expects_order: bool,
    table: KeyTable,
    /// The keys, and the columns that they determine, from each group's first row. But the table has those of text.
    firsts: ChunkBuilder,
    totals: Vec<Total<'a>>,
    is_closed: bool,
    /// Present if it is closed and has keys.
    overflow: Option<Box<Overflow>>,
}

struct Total<'a> {
    aggregate: &'a logical::Aggregate,
    accumulator: Accumulator,
    distinct: Option<Distinct>,
}

impl<'a> Aggregate<'a> {
    pub fn new(aggregation: &'a Aggregation, context: &Context<'a>) -> Self {
        Self { groups: Grouped::new(aggregation, context), memory: Peak::new(&context.meters.memory) }
    }

    /// Says whether the groups have just become too many.
    fn add(&mut self, batch: Batch) -> Result<bool> {
        self.groups.add(batch)?;
        let bytes = self.groups.bytes();
        let is_full = !self.groups.is_closed && is_too_much(bytes, &self.memory);
        self.memory.reach(bytes).map(|()| is_full)
    }

    /// Passes on the groups, and then those of the rows that wait.
    fn flush(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let (context, mut backlog) = (self.groups.context, Backlog::default());
        loop {
            backlog.add(self.groups.overflow.take(), &context)?;
            if self.groups.is_closed {
                self.memory = Peak::new(&context.meters.memory);
            }
            self.groups.flush(next)?;
            let add = |batch: Batch| {
                self.add(batch).map(|is_full| {
                    if is_full {
                        self.groups.close()
                    }
                })
            };
            if !backlog.take(&context, add)? {
                return Ok(());
            }
        }
    }
}

/// A table must have room to double.
fn is_too_much(bytes: usize, memory: &Peak) -> bool {
    bytes > BUFFERS * memory.working_bytes() && !memory.fits(2 * bytes)
}

impl<'a> Grouped<'a> {
    fn new(aggregation: &'a Aggregation, context: &Context<'a>) -> Self {
        let types = &context.program.columns;
        let (carried, totals): (Vec<_>, Vec<_>) =
            aggregation.aggregates.iter().partition(|a| a.function == AggregateFunction::AnyValue);
        let firsts: Vec<_> = aggregation
            .keys
            .iter()
            .copied()
            .filter(|&id| !is_text(id, types))
            .chain(carried.iter().map(|a| a.output))
            .collect();
        let total = |aggregate: &'a logical::Aggregate| Total {
            aggregate,
            accumulator: Accumulator::new(aggregate.function, types.data_type(aggregate.output)),
            distinct: aggregate.argument.filter(|_| aggregate.distinct).map(|id| Distinct::new(id, context)),
        };
        Self {
            aggregation,
            context: *context,
            runs: Runs::new(&aggregation.keys.iter().map(|&id| types.data_type(id)).collect::<Vec<_>>()),
            expects_order: aggregation.phase == Phase::Local,
            table: KeyTable::new(aggregation.keys.iter().map(|&id| [types.data_type(id); 2]), 0),
            firsts: ChunkBuilder::new(&firsts, types),
            totals: totals.into_iter().map(total).collect(),
            is_closed: false,
            overflow: None,
        }
    }

    /// The group of each row, and the rows that start a new one.
    fn number(&mut self, key: &[Rc<Vector>]) -> (Groups, Vec<u32>) {
        let may_be_in_order = self.expects_order && self.table.len() == 0;
        if may_be_in_order && let Some(numbered) = self.runs.extend(key) {
            return numbered;
        }
        let in_runs = self.runs.len();
        if in_runs == 0 {
            let Numbered { numbers, new_rows } = self.table.insert(key);
            return (Groups::numbered(numbers, self.table.len()), new_rows);
        }
        let mut numbers = self.runs.find(key);
        let others = Rows::List(simd::select_between(&Rows::all(numbers.len()), &numbers, ABSENT, ABSENT));
        let mut new_rows = Vec::new();
        if !others.is_empty() {
            let added = self.table.insert(&key.iter().map(|field| field.take(&others)).collect::<Vec<_>>());
            others
                .iter()
                .zip(added.numbers)
                .for_each(|(row, number)| numbers[row as usize] = in_runs as u32 + number);
            new_rows = others.pick(&added.new_rows);
        }
        (Groups::numbered(numbers, in_runs + self.table.len()), new_rows)
    }

    /// The group of each row, or [`ABSENT`].
    fn find(&mut self, key: &[Rc<Vector>], memos: &mut TextMemos) -> Vec<u32> {
        let (in_runs, in_table) = (self.runs.len() as u32, self.table.find(key, memos));
        if in_runs == 0 {
            return in_table;
        }
        simd::zip(&self.runs.find(key), &in_table, move |run, other| run.min(other.saturating_add(in_runs)))
    }

    fn len(&self) -> usize {
        if self.aggregation.keys.is_empty() { 1 } else { self.firsts.len() }
    }

    /// From now on, it takes no new group and no new distinct value.
    fn close(&mut self) {
        let Self { aggregation: Aggregation { keys, aggregates, .. }, context, .. } = &*self;
        let arguments = aggregates.iter().filter_map(|aggregate| aggregate.argument);
        self.overflow = (!keys.is_empty()).then(|| Overflow::new(keys, arguments, context).into());
        self.totals
            .iter_mut()
            .filter_map(|total| total.distinct.as_mut())
            .for_each(|it| it.close(&self.context));
        self.is_closed = true;
    }

    fn settle_distinct(&mut self) -> Result<()> {
        let count = self.len();
        self.totals.iter_mut().try_for_each(|Total { accumulator, distinct, .. }| {
            distinct.as_mut().map_or(Ok(()), |distinct| distinct.settle(count, accumulator, &self.context))
        })
    }

    fn flush(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.is_closed {
            self.settle_distinct()?;
        }
        // The next morsel will have about as many groups as this one.
        let (len, mut fresh) = (self.len(), Self::new(self.aggregation, &self.context));
        if !self.is_closed {
            fresh.table = self.table.renewed();
        }
        // A morsel whose order broke in its first batch says nothing of the next.
        let is_scattered = self.runs.len() > 0 && self.table.len() > STRAYS_PER_RUN_MAX * self.runs.len();
        fresh.expects_order = self.expects_order && !is_scattered;
        let Self { mut firsts, totals, table, .. } = std::mem::replace(self, fresh);
        let mut columns = firsts.take().columns;
        let texts =
            self.aggregation.keys.iter().copied().filter(|&id| is_text(id, &self.context.program.columns));
        columns.extend(texts.zip(table.into_texts()));
        for Total { aggregate, accumulator, .. } in totals {
            columns.push((
                aggregate.output,
                accumulator
                    .finish(len)
                    .map_err(|error| error.within(self.context.program.columns.name(aggregate.output)))?,
            ));
        }
        next.push_columns(&columns, len)
    }

    fn bytes(&self) -> usize {
        let total =
            |total: &Total| total.accumulator.bytes() + total.distinct.as_ref().map_or(0, Distinct::bytes);
        self.firsts.bytes() + self.table.bytes() + self.totals.iter().map(total).sum::<usize>()
    }

    fn add(&mut self, mut batch: Batch) -> Result<()> {
        let key = batch.columns(&self.aggregation.keys)?;
        let groups = if key.is_empty() {
            Groups::one(batch.len())
        } else if let Some(mut overflow) = self.overflow.take() {
            let numbers = self.find(&key, &mut overflow.memos);
            overflow.add(&batch, &numbers, &self.context)?;
            self.overflow = Some(overflow);
            let known = simd::select_between(&Rows::all(numbers.len()), &numbers, 0, ABSENT - 1);
            if known.is_empty() {
                return Ok(());
            }
            let numbers = simd::gather(&numbers, &known);
            batch = batch.filter(known);
            Groups::numbered(numbers, self.len())
        } else {
            let (groups, new_rows) = self.number(&key);
            if !new_rows.is_empty() {
                self.firsts.append(&mut batch.clone().filter(new_rows))?;
            }
            groups
        };
        for Total { aggregate, accumulator, distinct } in &mut self.totals {
            if let (AggregateFunction::Count, Some(id), None) =
                (aggregate.function, aggregate.argument, &distinct)
            {
                accumulator.count(&groups, batch.nulls(id)?);
                continue;
            }
            match (distinct, aggregate.argument.map(|id| batch.column(id)).transpose()?) {
                (Some(distinct), Some(values)) => {
                    distinct.add(&groups, values, accumulator, &self.context)?
                }
                (_, values) => accumulator.add(&groups, values.as_deref())?,
            }
        }
        Ok(())
    }
}

fn is_text(id: ColumnId, types: &Columns) -> bool {
    types.data_type(id).layout() == Layout::Text
}

impl<'a> Stage<'a> for Aggregate<'a> {
    fn push(&mut self, batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.add(batch)? {
            let Grouped { aggregation, totals, .. } = &self.groups;
            if aggregation.phase == Phase::Partial && totals.iter().all(|total| total.distinct.is_none()) {
                return self.flush(next);
            }
            self.groups.close();
        }
        Ok(())
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let groups = &mut self.groups;
        if groups.aggregation.phase != Phase::Partial
            || groups.is_closed
            || groups.table.len() > PARTIAL_GROUPS_MAX
        {
            return self.flush(next);
        }
        // No later morsel has the same value in the same group.
        groups.settle_distinct()
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.groups.aggregation.phase == Phase::Partial { self.flush(next) } else { Ok(()) }
    }
}
