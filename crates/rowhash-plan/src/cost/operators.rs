//! Where unions, windows, samples and recursions run.

use std::rc::Rc;

use rowhash_core::{Code, ColumnId, DataType, Error, Result};
use rowhash_expr::Expr;

use super::Planner;
use super::node::{Candidates, Node};
use crate::logical::{Limit, LimitSize, Plan, SortKey};
use crate::rewrite::facts::Dependencies;
use crate::steps::{Numbering, Sample};
use crate::window::Window;

/// Fewer values than this would leave some workers idle.
const KEY_VALUES_MIN: f64 = 100.0;
/// A sample of up to this many rows is picked as they go by, so that its input is never stored.
const STREAMED_SAMPLE_ROWS_MAX: u64 = 10_000;

pub struct Recursion {
    number: usize,
    columns: Vec<ColumnId>,
    last_round: Rc<Node>,
}

impl Planner<'_> {
    pub(super) fn union(
        &mut self,
        inputs: Vec<Plan>,
        columns: &[(ColumnId, Vec<ColumnId>)],
    ) -> Result<Candidates> {
        let mut planned = Vec::new();
        for (at, input) in inputs.into_iter().enumerate() {
            planned.push(self.under_ids(input, columns.iter().map(|(id, ids)| (*id, ids[at])).collect())?);
        }
        columns.iter().for_each(|(id, ids)| self.estimator.unite(*id, ids));
        if planned.len() == 1 {
            return Ok(planned.remove(0));
        }
        if self.network.is_spread() && planned.iter().any(|input| input.cheapest().repeats) {
            planned.iter_mut().for_each(|input| *input = input.map(Node::for_rounds));
        }
        let cheapest = planned.iter().map(|input| input.cheapest().clone()).collect();
        let mut candidates = Candidates::from(Node::union(cheapest, None));
        for first in planned[0].iter().filter(|_| !self.settings.unoptimized) {
            hashed_alike(first, &planned).into_iter().for_each(|union| candidates.add(union));
        }
        Ok(candidates)
    }

    /// The candidates for `input`, with only these columns: each a new id and then the old one.
    fn under_ids(&mut self, input: Plan, columns: Vec<(ColumnId, ColumnId)>) -> Result<Candidates> {
        self.needed.extend(columns.iter().map(|(_, old)| old));
        Ok(self.candidates(input)?.map(|input| self.renamed(input, columns.clone())))
    }

    /// `conditions` will be tried on its result.
    pub(super) fn window(&mut self, input: Plan, window: Window, conditions: &[Expr]) -> Result<Candidates> {
        self.needed.extend(window.used());
        let optimizes = !self.settings.unoptimized;
        if window.only_numbers() && optimizes {
            return Ok(self
                .candidates(input)?
                .map(|input| Node::number(input, Numbering::Consecutive, window.made())));
        }
        let mut partition = window.partition.clone();
        partition.sort();
        partition.dedup();
        let determined = Dependencies::of(&input).closure(partition.iter().copied());
        // Hashing on the columns that it has in common with the window above serves both.
        let common: Vec<ColumnId> =
            partition.iter().copied().filter(|id| self.partition_above.contains(id)).collect();
        let wanted_below = if common.is_empty() { &partition } else { &common }.clone();
        let above = std::mem::replace(&mut self.partition_above, wanted_below);
        let inputs = self.candidates(input)?;
        self.partition_above = above;

        let (width, mut candidates) = (self.width(window.made()), Candidates::default());
        for input in inputs.iter() {
            let is_together = optimizes && input.spread.keeps_together(|id| determined.contains(id));
            let contenders = self.contenders(&window, conditions, input.rows, is_together);
            let filtered = |input: &Rc<Node>, is_together: bool| match &contenders {
                Some(it) if it.is_together == is_together => Node::contenders(input, it.clone()),
                _ => input.clone(),
            };
            let input = &filtered(input, false);
            let placed = if is_together {
                input.clone()
            } else {
                let spreads_well = optimizes
                    && !common.is_empty()
                    && self.estimator.groups(&common, input.rows) >= KEY_VALUES_MIN;
                Node::redistribute(input, if spreads_well { &common } else { &partition }.clone(), false)
            };
            candidates.add(Node::window(&filtered(&placed, true), window.clone(), width));
        }
        Ok(candidates)
    }

    pub(super) fn sample(&mut self, input: Plan, sample: Sample) -> Result<Candidates> {
        let mut input = self.candidates(input)?.cheapest().clone();
        let stated = |size: &LimitSize| if let LimitSize::Rows(rows) = *size { Some(rows) } else { None };
        let total = sample.sizes.iter().try_fold(0_u64, |total, size| total.checked_add(stated(size)?));
        if let Some(total) = total
            && total <= STREAMED_SAMPLE_ROWS_MAX
            && input.rows > STREAMED_SAMPLE_ROWS_MAX as f64
            && !sample.with_replacement
            && !self.settings.unoptimized
            && !input.is_whole_table()
        {
            // The rows with the least random numbers are a uniform sample, and so is any sample of them.
            let column = self.columns.add("a random number", DataType::BigInt);
            let (order, limit) = (
                vec![SortKey { column, descending: false }],
                Limit { size: LimitSize::Rows(total), with_ties: false },
            );
            input = self.top(Node::number(&input, Numbering::Random, vec![column]), order, limit);
        }
        let sizes = sample.sizes.iter().map(|size| match *size {
            LimitSize::Rows(rows) => rows as f64,
            LimitSize::Percent(percent) => input.rows * percent / 100.0,
        });
        let rows = sizes.sum::<f64>().min(if sample.with_replacement { f64::MAX } else { input.rows });
        Ok(Node::sample(&input, sample, rows).into())
    }

    pub(super) fn recursive(
        &mut self,
        number: usize,
        seed: Plan,
        step: Plan,
        columns: &[(ColumnId, [ColumnId; 2])],
    ) -> Result<Candidates> {
        let ids: Vec<ColumnId> = columns.iter().map(|(id, _)| *id).collect();
        self.needed.extend(&ids);
        let made_by = |side: usize| columns.iter().map(|(id, ids)| (*id, ids[side])).collect();
        let seed = self.under_ids(seed, made_by(0))?.cheapest().clone();
        let around = self.recursion.replace(Recursion {
            number,
            columns: ids.clone(),
            last_round: Node::last_round(&seed),
        });
        let step = Node::for_rounds(self.under_ids(step, made_by(1))?.cheapest());
        self.recursion = around;
        Ok(Node::recursive(seed, step, ids.into_iter().collect()).into())
    }

    pub(super) fn last_round(&self, number: usize, columns: &[(ColumnId, usize)]) -> Result<Candidates> {
        let Some(recursion) = self.recursion.as_ref().filter(|recursion| recursion.number == number) else {
            return Err(Error::new(
                Code::Unsupported,
                "a recursive query that reads the rounds of another is not supported",
            ));
        };
        let columns = columns.iter().map(|&(id, at)| (id, recursion.columns[at])).collect();
        Ok(self.renamed(&recursion.last_round, columns).into())
    }
}

/// The union of `inputs`, hashed as `first` is, if each has a candidate that is hashed on the same columns.
fn hashed_alike(first: &Node, inputs: &[Candidates]) -> Option<Rc<Node>> {
    let mut key = first.spread.key.clone()?;
    let mut chosen = Vec::new();
    for input in inputs {
        let in_common = |node: &Node| -> Option<Rc<[Vec<ColumnId>]>> {
            let own = node
                .spread
                .key
                .as_ref()
                .filter(|own| own.len() == key.len() && node.spread.sparse == first.spread.sparse)?;
            let field = |(field, own): (&Vec<ColumnId>, &Vec<ColumnId>)| {
                Some(field.iter().copied().filter(|id| own.contains(id)).collect::<Vec<_>>())
                    .filter(|field| !field.is_empty())
            };
            key.iter().zip(own.iter()).map(field).collect()
        };
        let (node, common) = input.iter().find_map(|node| Some((node, in_common(node)?)))?;
        key = common;
        chosen.push(node.clone());
    }
    let columns = key.iter().map(|field| field[0]).collect();
    let are_tables = chosen.iter().all(|node| node.streams_from_table());
    let union = Node::union(chosen, Some(key));
    // Spools are each cut into their own ranges, so their rows must be brought together within each AMP.
    Some(if are_tables { union } else { Node::redistribute(&union, columns, false) })
}
