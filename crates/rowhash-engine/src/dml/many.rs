//! Changes any number of rows, as a query yields them on all cores.
//!
//! Each segment collects a bitmap of its rows that are named, and their new values. When the query
//! ends, a segment with enough updated rows has just the assigned columns *rewritten*. Other updated
//! rows *move*: they are deleted, and their new versions go to the writer with the inserted rows.
//!
//! Invariant: the values that wait fit the budget. Past it, rows move without waiting for the end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rowhash_core::table::ROW_ID;
use rowhash_core::{AmpId, Result, Rows, TableKind, Vector, VectorBuilder};

use super::affected::{Matches, Shards, take};
use super::{Counts, Statement};
use crate::lock;
use crate::statistics::Statistics;
use crate::write::held::{Held, Updates};
use crate::write::index::{Changed, RowSet};
use crate::write::{Writer, whole};

pub struct Many<'a> {
    statement: Statement<'a>,
    shards: Shards<'a>,
    /// By AMP, and position in its shard.
    targets: Mutex<BTreeMap<(AmpId, usize), Arc<Target<'a>>>>,
    writer: Writer<'a>,
    may_rewrite: bool,
    waiting_bytes: AtomicUsize,
}

struct Target<'a> {
    segment: Held<'a>,
    batch_rows: usize,
    named: Mutex<Named>,
}

#[derive(Default)]
struct Named {
    /// A bit for each row of the segment, as far as the last that is named.
    bits: Vec<u64>,
    count: usize,
    waiting: Waiting,
}

/// Rows of one segment, in any order, with a value for each assigned column.
#[derive(Default)]
struct Waiting {
    rows: Vec<u32>,
    values: Vec<VectorBuilder>,
}

impl Waiting {
    fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + self.values.iter().map(VectorBuilder::bytes).sum::<usize>()
    }

    fn finish(self, assigned: &[usize]) -> Updates {
        let values = self.values.into_iter().map(VectorBuilder::finish).collect();
        Updates { rows: self.rows, columns: assigned.into(), values }
    }
}

impl Named {
    /// Says whether all of `rows`, which ascend, are new.
    fn mark(&mut self, rows: &[u32]) -> bool {
        let words = rows.last().map_or(0, |&last| last as usize / 64 + 1);
        self.bits.resize(words.max(self.bits.len()), 0);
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
    pub fn new(statement: Statement<'a>, shards: Shards<'a>, is_table_locked: bool) -> Self {
        let (database, table) = (statement.transaction.database(), &statement.modify.table);
        // Only the writer compares whole rows, and an untouched unique index already tells them apart.
        let compares_rows = table.kind != TableKind::Multiset && !table.primary_index.unique;
        let is_indexed =
            |&position: &usize| statement.constraints.indexes.iter().any(|index| index.uses(position));
        let assigns_entries = statement.assigned().iter().any(is_indexed);
        Self {
            statement,
            shards,
            targets: Mutex::default(),
            writer: Writer::new(database, statement.transaction, statement.constraints.clone()),
            may_rewrite: is_table_locked
                && !statement.assigns_index()
                && !assigns_entries
                && !table.clustering_columns().iter().any(|position| statement.assigned().contains(position))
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

    fn target(&self, amp: AmpId, position: usize) -> Result<Arc<Target<'a>>> {
        let segment = self.statement.held(self.shards, amp, position)?;
        let new = || Target { segment, batch_rows: segment.batch_rows(), named: Mutex::default() }.into();
        Ok(lock(&self.targets).entry((amp, position)).or_insert_with(new).clone())
    }

    fn note(&self, Matches { amp, segment, rows, values }: Matches) -> Result<()> {
        let target = &self.target(amp, segment)?;
        let mut named = lock(&target.named);
        if !named.mark(&rows) {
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
        if has_room && (self.may_rewrite || waiting.rows.len() < target.batch_rows) {
            return Ok(());
        }
        let waiting = std::mem::take(waiting);
        drop(named);
        self.waiting_bytes.fetch_sub(waiting.bytes(), Relaxed);
        self.move_rows(target, &waiting.finish(self.statement.assigned()))
    }

    fn move_rows(&self, target: &Target, Updates { rows, values, .. }: &Updates) -> Result<()> {
        rows.chunks(target.batch_rows).zip((0..).step_by(target.batch_rows)).try_for_each(|(rows, start)| {
            let values = take(values, &Rows::Range(start..start + rows.len() as u32));
            self.writer.append(self.statement.updated(&target.segment, rows, values)?)
        })
    }

    /// Says whether that was worth doing.
    fn rewrite(&self, segment: &Held, updates: &Arc<Updates>) -> Result<bool> {
        let Statement { transaction, modify, constraints } = self.statement;
        if !segment.rewrite(updates)? {
            return Ok(false);
        }
        constraints.check_updates(segment, updates)?;
        let mut statistics = Statistics::empty(&modify.table);
        statistics.add(&modify.table, updates.columns.iter().copied().zip(&updates.values));
        transaction.note_statistics(modify.table.id, |all| all.merge(&statistics));
        Ok(true)
    }

    /// Makes the changes. Call it outside the database's threads, with every new row's hash locked, and
    /// the table if it has an index.
    pub fn finish(self) -> Result<Counts> {
        let Statement { transaction, modify, constraints } = self.statement;
        let removed = Mutex::new(Vec::new());
        let touched: Vec<_> = std::mem::take(&mut *lock(&self.targets)).into_values().collect();
        let (matched, moved) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let change = |target: &Arc<Target<'a>>| {
            transaction.context.watch.interrupt.check()?;
            let mut named = std::mem::take(&mut *lock(&target.named));
            let updates = Arc::new(std::mem::take(&mut named.waiting).finish(self.statement.assigned()));
            matched.fetch_add(named.count, Relaxed);
            if self.may_rewrite
                && updates.rows.len() == named.count
                && self.rewrite(&target.segment, &updates)?
            {
                return Ok(());
            }
            moved.fetch_add(if self.statement.assigned().is_empty() { 0 } else { named.count }, Relaxed);
            self.move_rows(target, &updates)?;
            let rows = named.rows();
            if !constraints.indexes.is_empty() {
                lock(&removed).push((target.segment, rows.clone()));
            }
            target.segment.delete(rows)
        };
        if !touched.is_empty() {
            let change_all = || touched.par_iter().with_max_len(1).try_for_each(change);
            transaction.on_workers(|| whole::measuring(transaction, &modify.table, change_all))?;
        }
        let changed = Changed {
            removed: RowSet::Held(std::mem::take(&mut *lock(&removed))),
            columns: self.statement.only_updated().map(|assigned| [assigned, &ROW_ID].concat()),
            ..Changed::default()
        };
        let written = self.writer.replace(transaction, self.statement.duplicates(), changed)?;
        Ok(Statement::counts(matched.into_inner() as u64, moved.into_inner() as u64, written))
    }
}
