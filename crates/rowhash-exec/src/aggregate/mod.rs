//! GROUP BY, over one morsel or over all that one worker meets.
//!
//! When a group's rows are all in one morsel, the groups are finished and forgotten at each morsel's
//! end. Grouping on the primary index therefore streams, in cache, however many groups there are.

mod accumulator;
mod groups;
mod runs;

use std::rc::Rc;

use rowhash_core::{Batch, ColumnId, DataType, Layout, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::{self, AggregateFunction, Columns};
use rowhash_plan::steps::{Aggregation, Phase};

use self::accumulator::Accumulator;
pub use self::accumulator::{checked_totals, total_overflow};
use self::groups::Groups;
use self::runs::Runs;
use crate::host::Peak;
use crate::keys::{ABSENT, KeyTable, Numbered, room_for};
use crate::spool::ChunkBuilder;
use crate::stage::{Next, Stage};

/// A worker with this many subtotals sends them on and starts again, which bounds its memory.
const PARTIAL_GROUPS_MAX: usize = 1 << 22;
const STRAYS_PER_RUN_MAX: usize = 8;
const BYTES_PER_TOTAL: usize = 16;

pub struct Aggregate<'a> {
    groups: Grouped<'a>,
    memory: Peak<'a>,
}

/// The groups since the last flush.
struct Grouped<'a> {
    aggregation: &'a Aggregation,
    types: &'a Columns,
    /// Numbers the groups that come in order. The table numbers the rest, after them.
    runs: Runs,
    /// Off once a morsel has had far more groups out of order than in it, as a table of many bands gives.
    expects_order: bool,
    table: KeyTable,
    /// The keys, and the columns that they determine, from each group's first row. But the table has those of text.
    firsts: ChunkBuilder,
    totals: Vec<Total<'a>>,
}

struct Total<'a> {
    aggregate: &'a logical::Aggregate,
    accumulator: Accumulator,
    /// For DISTINCT: the pairs of group and value met so far.
    seen: Option<KeyTable>,
}

impl<'a> Aggregate<'a> {
    pub fn new(aggregation: &'a Aggregation, types: &'a Columns, memory: Peak<'a>) -> Self {
        Self { groups: Grouped::new(aggregation, types), memory }
    }
}

impl<'a> Grouped<'a> {
    fn new(aggregation: &'a Aggregation, types: &'a Columns) -> Self {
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
            seen: aggregate
                .argument
                .filter(|_| aggregate.distinct)
                .map(|id| KeyTable::new([[DataType::BigInt; 2], [types.data_type(id); 2]], 0)),
        };
        Self {
            aggregation,
            types,
            runs: Runs::new(&aggregation.keys.iter().map(|&id| types.data_type(id)).collect::<Vec<_>>()),
            expects_order: aggregation.phase == Phase::Local,
            table: KeyTable::new(aggregation.keys.iter().map(|&id| [types.data_type(id); 2]), 0),
            firsts: ChunkBuilder::new(&firsts, types),
            totals: totals.into_iter().map(total).collect(),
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

    fn flush(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        // The next morsel will have about as many groups as this one.
        let mut fresh = Self { table: self.table.renewed(), ..Self::new(self.aggregation, self.types) };
        // A morsel whose order broke in its first batch says nothing of the next.
        let is_scattered = self.runs.len() > 0 && self.table.len() > STRAYS_PER_RUN_MAX * self.runs.len();
        fresh.expects_order = self.expects_order && !is_scattered;
        let Self { mut firsts, totals, table, .. } = std::mem::replace(self, fresh);
        let len = if self.aggregation.keys.is_empty() { 1 } else { firsts.len() };
        let mut columns = firsts.take().columns;
        let texts = self.aggregation.keys.iter().copied().filter(|&id| is_text(id, self.types));
        columns.extend(texts.zip(table.into_texts()));
        for Total { aggregate, accumulator, .. } in totals {
            columns.push((
                aggregate.output,
                accumulator.finish(len).map_err(|error| error.within(self.types.name(aggregate.output)))?,
            ));
        }
        next.push_columns(&columns, len)
    }

    fn bytes(&self) -> usize {
        let seen: usize =
            self.totals.iter().filter_map(|total| total.seen.as_ref()).map(KeyTable::bytes).sum();
        let totals = self.firsts.len() * self.totals.len();
        self.firsts.bytes() + self.table.bytes() + seen + BYTES_PER_TOTAL * totals
    }

    fn add(&mut self, mut batch: Batch<'a>) -> Result<()> {
        let groups = if self.aggregation.keys.is_empty() {
            Groups::one(batch.len())
        } else {
            let (groups, new_rows) = self.number(&batch.columns(&self.aggregation.keys)?);
            if !new_rows.is_empty() {
                self.firsts.append(&mut batch.clone().filter(new_rows))?;
            }
            groups
        };
        for Total { aggregate, accumulator, seen } in &mut self.totals {
            let values = aggregate.argument.map(|id| batch.column(id)).transpose()?;
            match (seen, values.as_deref()) {
                (Some(seen), Some(values)) => {
                    let bounds = room_for(groups.count());
                    let numbers: Vector = Values::Int(simd::map(&groups.numbers(), i64::from), bounds).into();
                    accumulator.add_rows(&groups, values, seen.insert(&[&numbers, values]).new_rows)?;
                }
                (_, values) => accumulator.add(&groups, values)?,
            }
        }
        Ok(())
    }
}

fn is_text(id: ColumnId, types: &Columns) -> bool {
    types.data_type(id).layout() == Layout::Text
}

impl<'a> Stage<'a> for Aggregate<'a> {
    fn push(&mut self, batch: Batch<'a>, _: &mut Next<'_, 'a>) -> Result<()> {
        self.groups.add(batch)?;
        self.memory.reach(self.groups.bytes())
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let groups = &mut self.groups;
        if groups.aggregation.phase != Phase::Partial || groups.table.len() > PARTIAL_GROUPS_MAX {
            groups.flush(next)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.groups.aggregation.phase == Phase::Partial { self.groups.flush(next) } else { Ok(()) }
    }
}
