//! A request for the rows of one value of a primary or unique secondary index, run on the caller's thread.
//!
//! It has the same meaning as its one step run the usual way, but keeps its evaluators from one
//! execution to the next and starts no worker.

use std::rc::Rc;

use rowhash_amp::LiveSegment;
use rowhash_core::hash::RowHasher;
use rowhash_core::{AmpId, Batch, ColumnId, HashRange, Layout, Result, Value, Vector, VectorBuilder};
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::Program;
use rowhash_plan::bands::Bands;
use rowhash_plan::logical::ROW_ADDRESS;
use rowhash_plan::steps::{Feed, Operator, Relation, TableAccess};

use crate::morsel::Store;
use crate::stage::{Compute, all_of};

/// More rows than this are worth the workers, which also keep to the memory limit.
const ROWS_MAX: usize = 256;
/// Probing this many costs less than finding out which to probe.
const PROBED_SEGMENTS_MAX: usize = 8;

pub struct Lookup {
    access: TableAccess,
    index_value: Vec<Evaluator>,
    hasher: RowHasher,
    conditions: Option<Evaluator>,
    /// Those of them that could rule bands out.
    narrowing: Vec<Expr>,
    computes: Vec<Compute>,
    outputs: Vec<(ColumnId, Layout)>,
}

impl Lookup {
    /// `None` unless the program only filters and computes on one index value's rows.
    pub fn new(program: &Program) -> Option<Self> {
        let [step] = &program.steps[..] else { return None };
        let [Feed { input, .. }] = &step.feeds[..] else { return None };
        let Relation::Table(access) = &input.relation else { return None };
        let compute = |operator: &Operator| {
            if let Operator::Compute(columns) = operator { Some(Compute::new(columns)) } else { None }
        };
        Some(Self {
            index_value: access
                .index_value
                .as_ref()
                .filter(|_| step.is_streamed())?
                .iter()
                .map(Evaluator::new)
                .collect(),
            computes: step.operators.iter().map(compute).collect::<Option<_>>()?,
            access: access.clone(),
            hasher: access.index_hasher(),
            conditions: all_of(input.conditions.iter().cloned()),
            narrowing: access.narrowing(&input.conditions).cloned().collect(),
            outputs: program
                .outputs
                .iter()
                .map(|(id, _)| (*id, program.columns.data_type(*id).layout()))
                .collect(),
        })
    }

    pub fn access(&self) -> &TableAccess {
        &self.access
    }

    /// The index value's hash, and the value as one row.
    pub fn key(&mut self, parameters: &[Value]) -> Result<(u32, Vec<Rc<Vector>>)> {
        let mut row = Batch::new(1).with_parameters(parameters);
        let key =
            self.index_value.iter_mut().map(|field| field.evaluate(&mut row)).collect::<Result<Vec<_>>>()?;
        Ok((self.hasher.hash(&key)[0], key))
    }

    /// The output columns, from the `shard` of the AMP that owns `hash`. `None` if that has many rows. With a
    /// `uniqueness` value it reads just the row that has that ID.
    pub fn run(
        &mut self,
        (hash, uniqueness): (u32, Option<i64>),
        amp: AmpId,
        shard: &[LiveSegment],
        parameters: &[Value],
    ) -> Result<Option<Vec<Vector>>> {
        let hashes = HashRange { first: hash, last: hash };
        let (mut found, mut row_count) = (Vec::<Vec<Vector>>::new(), 0);
        let bands = (!self.narrowing.is_empty() && shard.len() > PROBED_SEGMENTS_MAX)
            .then(|| {
                Bands::reached(&self.access, self.narrowing.iter().map(|it| it.with_parameters(parameters)))
            })
            .flatten();
        let is_reached = |live: &LiveSegment| {
            live.segment.hash_range().overlaps(hashes)
                && bands.as_ref().is_none_or(|it| it.touch(live.segment.band()))
        };
        for (at, live) in shard.iter().enumerate().filter(|(_, live)| is_reached(live)) {
            let store = Store::segment(live, amp, at, &self.access);
            let rows = live.rows_of(hash, uniqueness)?;
            row_count += rows.len();
            if row_count > ROWS_MAX {
                return Ok(None);
            }
            let Some(first) = rows.iter().next() else { continue };
            let stored = self.access.columns.iter().filter(|(_, position)| *position != ROW_ADDRESS);
            stored.for_each(|&(_, position)| live.segment.column(position).prefetch(first));
            let mut batch = store.batch(rows).with_parameters(parameters);
            if let Some(conditions) = &mut self.conditions {
                let kept = conditions.select(&mut batch)?;
                batch = batch.filter(kept);
            }
            self.computes.iter_mut().try_for_each(|compute| compute.apply(&mut batch))?;
            let columns = self.outputs.iter().map(|(id, _)| batch.column(*id)).collect::<Result<Vec<_>>>()?;
            drop(batch);
            found.push(columns.into_iter().map(Rc::unwrap_or_clone).collect());
        }
        if found.len() == 1 {
            return Ok(found.pop());
        }
        let column = |(at, (_, layout)): (usize, &(_, Layout))| {
            VectorBuilder::concat(*layout, found.iter().map(|columns| &columns[at]))
        };
        Ok(Some(self.outputs.iter().enumerate().map(column).collect()))
    }
}
