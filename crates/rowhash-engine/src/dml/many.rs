//! Changes any number of rows, as a query yields them on all cores.
//!
//! Each segment collects a bitmap of its rows that are named, and their new values. When the query
//! ends, a segment with enough updated rows has just the assigned columns *rewritten*. Other updated
//! rows *move*: they are deleted, and their new versions go to the writer with the inserted rows.
//!
//! Invariant: the values that wait fit the budget. Past it, rows move without waiting for the end.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
use rowhash_amp::{Change, LiveSegment, Segment};
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, Layout, Result, Rows, TableKind, Vector, VectorBuilder, simd};

use super::affected::{Matches, Shards, take};
use super::{Counts, Statement};
use crate::lock;
use crate::statistics::Statistics;
use crate::write::Writer;
use crate::write::index::Removal;

// Costs, in units of what it takes to rewrite one number or dictionary code: about 4 ns.
const REWRITE_TEXT_COST: usize = 12;
const REWRITE_FILE_COST: usize = 50_000;
/// For each column of a row that moves, which is fetched out of order, packed, sorted and encoded.
const MOVE_COST: usize = 32;

pub struct Many<'a> {
    statement: Statement<'a>,
    /// For each AMP, in the order of its shard.
    targets: Vec<Vec<Target<'a>>>,
    writer: Writer<'a>,
    may_rewrite: bool,
    waiting_bytes: AtomicUsize,
}

struct Target<'a> {
    amp: AmpId,
    live: &'a LiveSegment,
    named: Mutex<Named>,
}

#[derive(Default)]
struct Named {
    /// A bit for each row of the segment, once any is named.
    bits: Vec<u64>,
    count: usize,
    waiting: Updates,
}

/// Rows of one segment, in any order, with a value for each assigned column.
#[derive(Default)]
struct Updates {
    rows: Vec<u32>,
    values: Vec<VectorBuilder>,
}

impl Updates {
    fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + self.values.iter().map(VectorBuilder::bytes).sum::<usize>()
    }

    fn finish(self) -> (Vec<u32>, Vec<Vector>) {
        (self.rows, self.values.into_iter().map(VectorBuilder::finish).collect())
    }
}

impl Named {
    /// Says whether all of `rows` are new.
    fn mark(&mut self, rows: &[u32], segment_rows: usize) -> bool {
        self.bits.resize(segment_rows.div_ceil(64), 0);
        let mut added = 0;
        for &row in rows {
            let (word, bit) = (&mut self.bits[row as usize / 64], 1 << (row % 64));
            added += usize::from(*word & bit == 0);
            *word |= bit;
        }
        self.count += added;
        added == rows.len()
    }

    fn rows(&self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.count);
        for (&word, start) in self.bits.iter().zip((0..).step_by(64)) {
            let mut word = word;
            while word != 0 {
                rows.push(start + word.trailing_zeros());
                word &= word - 1;
            }
        }
        rows
    }
}

impl<'a> Many<'a> {
    /// `is_table_locked` says that the whole table was locked before `shards` were read.
    pub fn new<'s: 'a>(statement: Statement<'a>, shards: &Shards<'s>, is_table_locked: bool) -> Self {
        let (database, table) = (statement.transaction.database(), &statement.modify.table);
        let targets = statement.transaction.amp_map().amps().map(|amp| {
            shards(amp).iter().map(|live| Target { amp, live, named: Mutex::default() }).collect()
        });
        // Only the writer compares whole rows, and an untouched unique index already tells them apart.
        let compares_rows = table.kind != TableKind::Multiset && !table.primary_index.unique;
        let mut indexed = statement.constraints.indexes.iter().flat_map(|index| &index.columns);
        let assigns_entries = indexed.any(|position| statement.assigned().contains(position));
        Self {
            statement,
            targets: targets.collect(),
            writer: Writer::new(database, statement.transaction, statement.constraints.clone()),
            may_rewrite: is_table_locked
                && !statement.assigns_index()
                && !assigns_entries
                && statement.constraints.references.is_empty()
                && !compares_rows,
            waiting_bytes: AtomicUsize::new(0),
        }
    }

    /// Takes some of the query's rows, on any thread. It changes nothing yet.
    pub fn push(&self, chunk: Vec<Vector>) -> Result<()> {
        let (matches, inserted) = self.statement.split(chunk)?;
        matches.into_iter().try_for_each(|matches| self.note(matches))?;
        inserted.map_or(Ok(()), |columns| self.writer.append(columns))
    }

    fn note(&self, Matches { amp, segment, rows, values }: Matches) -> Result<()> {
        let target = &self.targets[amp.index()][segment];
        let mut named = lock(&target.named);
        if !named.mark(&rows, target.live.segment.len()) {
            self.statement.allow_repeat()?;
        }
        if values.is_empty() {
            return Ok(());
        }
        let (waiting, columns) = (&mut named.waiting, &self.statement.modify.table.columns);
        let before = waiting.bytes();
        if waiting.values.is_empty() {
            let builder = |&position: &usize| VectorBuilder::new(columns[position].data_type.layout());
            waiting.values = self.statement.assigned().iter().map(builder).collect();
        }
        waiting.rows.extend_from_slice(&rows);
        waiting.values.iter_mut().zip(&values).for_each(|(all, more)| all.append(more));
        let added = waiting.bytes() - before;
        let has_room = self.waiting_bytes.fetch_add(added, Relaxed) + added <= self.writer.spare_bytes();
        if has_room && (self.may_rewrite || waiting.rows.len() < BATCH_ROWS) {
            return Ok(());
        }
        let updates = std::mem::take(waiting);
        drop(named);
        self.waiting_bytes.fetch_sub(updates.bytes(), Relaxed);
        self.move_rows(target, updates)
    }

    fn move_rows(&self, target: &Target, updates: Updates) -> Result<()> {
        let (rows, values) = updates.finish();
        rows.chunks(BATCH_ROWS).zip((0..).step_by(BATCH_ROWS)).try_for_each(|(rows, start)| {
            let values = take(&values, &Rows::Range(start..start + rows.len() as u32));
            self.writer.append(self.statement.updated(
                &target.live.segment,
                &Rows::List(rows.to_vec()),
                values,
            )?)
        })
    }

    fn is_worth_rewriting(&self, segment: &Segment, updated_rows: usize) -> Result<bool> {
        let columns = &self.statement.modify.table.columns;
        let mut cost = REWRITE_FILE_COST;
        for &position in self.statement.assigned() {
            let is_text = columns[position].data_type.layout() == Layout::Text;
            let is_plain_text = is_text && segment.column(position).dictionary()?.is_none();
            cost += segment.len() * if is_plain_text { REWRITE_TEXT_COST } else { 1 };
        }
        Ok(cost <= updated_rows * columns.len() * MOVE_COST)
    }

    fn rewrite(&self, target: &Target, updates: Updates) -> Result<Change> {
        let Statement { transaction, modify, constraints } = self.statement;
        let (segment, assigned) = (&target.live.segment, self.statement.assigned());
        let (rows, values) = updates.finish();
        let given = || assigned.iter().copied().zip(&values);
        constraints.check(given(), Some((segment, &rows)))?;
        let mut statistics = Statistics::empty(&modify.table);
        statistics.add(&modify.table, given());
        transaction.note_statistics(modify.table.id, |all| all.merge(&statistics));

        // Each row's place among the old values followed by the new.
        let len = segment.len() as u32;
        let mut places = simd::collect(0..len);
        rows.iter().zip(len..).for_each(|(&row, place)| places[row as usize] = place);
        let places = Rows::List(places);
        let column = |(position, new): (usize, &Vector)| {
            let old = segment.column(position).read(&Rows::Range(0..len))?;
            let layout = modify.table.columns[position].data_type.layout();
            Ok((position, VectorBuilder::concat(layout, [&old, new].into_iter()).take(&places)))
        };
        Ok(Change::Rewrite {
            segment: target.live.clone(),
            columns: given().map(column).collect::<Result<_>>()?,
        })
    }

    /// Makes the changes. Call it on the database's threads, with every new row's hash locked, and
    /// the table if an index changes.
    pub fn finish(self) -> Result<Counts> {
        let Statement { transaction, modify, constraints } = self.statement;
        let entries = Removal::new(transaction, constraints, true);
        let touched: Vec<_> =
            self.targets.iter().flatten().filter(|target| lock(&target.named).count > 0).collect();
        let (matched, moved) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let change = |target: &Target| {
            transaction.context.watch.interrupt.check()?;
            let mut named = std::mem::take(&mut *lock(&target.named));
            let (waiting, segment) = (std::mem::take(&mut named.waiting), &target.live.segment);
            matched.fetch_add(named.count, Relaxed);
            let may_rewrite = self.may_rewrite && waiting.rows.len() == named.count;
            let change = if may_rewrite && self.is_worth_rewriting(segment, named.count)? {
                self.rewrite(target, waiting)?
            } else {
                moved.fetch_add(if self.statement.assigned().is_empty() { 0 } else { named.count }, Relaxed);
                self.move_rows(target, waiting)?;
                let rows = named.rows();
                entries.note(segment, &rows)?;
                Change::Delete { segment: segment.clone(), rows }
            };
            transaction.change(target.amp, &modify.table, change)
        };
        transaction
            .measuring(&modify.table, || touched.into_par_iter().with_max_len(1).try_for_each(change))?;
        entries.finish()?;
        let written = self.writer.finish(transaction, self.statement.duplicates())?;
        Ok(Statement::counts(matched.into_inner() as u64, moved.into_inner() as u64, written))
    }
}
