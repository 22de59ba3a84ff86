//! Runs INSERT, UPDATE, DELETE, MERGE and UPDATE ... ELSE INSERT.
//!
//! A statement's query yields the address of each row to change and the new values. A [`few`] rows
//! are changed on the caller's thread, under locks on their row hashes; [`many`] stream through all
//! cores. Either way the new rows pass the checks of [`crate::write`].
//!
//! Invariant: the query has ended before the first change, and every old row is gone before a new
//! one is checked for uniqueness. So `SET k = k + 1` works, in whatever order the rows come.

mod affected;
mod few;
mod many;

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Mutex;

use rowhash_core::{Batch, LockMode, Result, Value, Vector};
use rowhash_exec::Lookup;
use rowhash_expr::Evaluator;
use rowhash_plan::{Matched, Modify, Program, RowSource, Verb};

use self::affected::Shards;
use self::many::Many;
use crate::transaction::Transaction;
use crate::write::index::{self, Changed};
use crate::write::{Constraints, Duplicates, deal, reference, whole};
use crate::{Activity, Loaded, ddl, lock, look_up, write};

/// Runs a statement once. `program` is that of [`Modify::query`], its parameters still open.
/// Like all that takes locks, call it outside the database's threads.
pub fn run(
    transaction: &Transaction,
    modify: &Modify,
    program: Option<&Program>,
    parameters: &[Value],
) -> Result<Activity> {
    Runner::new(modify, program)?.run(transaction, modify, program, parameters)
}

/// What is worth keeping from one execution of a statement to the next. With it, a change to the
/// rows of one primary index value takes microseconds.
pub struct Runner {
    constraints: Constraints,
    lookup: Option<Lookup>,
    /// For each row of [`RowSource::Expressions`].
    expressions: Vec<Vec<Evaluator>>,
    else_insert: Option<Box<Runner>>,
}

/// One execution.
#[derive(Clone, Copy)]
struct Statement<'a> {
    transaction: &'a Transaction,
    modify: &'a Modify,
    constraints: &'a Constraints,
}

#[derive(Default)]
struct Counts {
    /// The rows updated or deleted.
    matched: u64,
    inserted: Loaded,
}

impl Runner {
    pub fn new(modify: &Modify, program: Option<&Program>) -> Result<Self> {
        let rows = if let RowSource::Expressions(rows) = &modify.source { &rows[..] } else { &[] };
        Ok(Self {
            constraints: Constraints::of_statement(modify, None)?,
            lookup: program.and_then(Lookup::new),
            expressions: rows.iter().map(|row| row.iter().map(Evaluator::new).collect()).collect(),
            else_insert: modify
                .else_insert
                .as_ref()
                .map(|it| Self::new(it, None).map(Box::new))
                .transpose()?,
        })
    }

    /// As [`run`], for the `modify` and `program` that this was made for.
    pub fn run(
        &mut self,
        transaction: &Transaction,
        modify: &Modify,
        program: Option<&Program>,
        parameters: &[Value],
    ) -> Result<Activity> {
        if self.constraints.needs_request {
            self.constraints = Constraints::of_statement(modify, Some(&transaction.catalog()))?;
        }
        let statement = Statement { transaction, modify, constraints: &self.constraints };
        let Counts { matched, inserted } = match &modify.source {
            RowSource::Values(columns) => statement.insert(columns.clone())?,
            RowSource::Expressions(_) => {
                statement.insert(evaluate(modify, &mut self.expressions, parameters)?)?
            }
            RowSource::AllRows => statement.clear()?,
            RowSource::Query(_) => {
                let looked_up = self
                    .lookup
                    .as_mut()
                    .filter(|_| transaction.session().trace.is_none())
                    .map(|lookup| statement.look_up(lookup, parameters));
                match looked_up.transpose()?.flatten() {
                    Some(counts) => counts,
                    None => statement.query(program.expect("a query has a program"), parameters)?,
                }
            }
        };
        if matched > 0 {
            let assigned = statement.assigned();
            let is_changed = |position| assigned.is_empty() || assigned.contains(&position);
            reference::require_no_orphans(transaction, &modify.table, is_changed)?;
        }
        if let (0, Some(runner), Some(insert)) = (matched, &mut self.else_insert, &modify.else_insert) {
            return runner.run(transaction, insert, None, parameters);
        }
        Ok(match (modify.verb, &modify.matched) {
            (Verb::Insert, _) => Activity::Inserted(inserted),
            (Verb::Update, _) => Activity::Updated(matched),
            (Verb::Delete, _) => Activity::Deleted(matched),
            (Verb::Merge, Some(Matched::Delete)) => {
                Activity::Merged { inserted: inserted.rows, updated: 0, deleted: matched }
            }
            (Verb::Merge, _) => Activity::Merged { inserted: inserted.rows, updated: matched, deleted: 0 },
        })
    }
}

fn evaluate(modify: &Modify, rows: &mut [Vec<Evaluator>], parameters: &[Value]) -> Result<Vec<Vector>> {
    let mut batch = Batch::new(1).with_parameters(parameters);
    let row = |row: &mut Vec<Evaluator>| {
        row.iter_mut().map(|value| value.evaluate(&mut batch).map(Rc::unwrap_or_clone)).collect()
    };
    Ok(write::concat(&modify.table, rows.iter_mut().map(row).collect::<Result<_>>()?))
}

impl Statement<'_> {
    fn insert(self, mut columns: Vec<Vector>) -> Result<Counts> {
        deal::to_request_amp(self.transaction, &self.modify.table, &mut columns);
        if columns[0].len() <= Modify::FEW_ROWS_MAX {
            return few::apply(self, [columns], Shards::One(&[]));
        }
        self.transaction.lock_table(&self.modify.table, LockMode::Write)?;
        self.constraints.lock_parents(self.transaction)?;
        let many = Many::new(self, Shards::One(&[]), true);
        self.transaction.on_workers(|| many.push(columns))?;
        many.finish()
    }

    fn clear(self) -> Result<Counts> {
        let (transaction, table) = (self.transaction, &self.modify.table);
        let matched = if whole::is_whole(transaction, table) {
            transaction.lock_table(table, LockMode::Write)?;
            whole::clear(transaction, table)?
        } else {
            ddl::renew(transaction, table)?
        };
        let changed = Changed { is_cleared: true, is_table_locked: true, ..Changed::default() };
        index::maintain(transaction, self.constraints, &changed)?;
        Ok(Counts { matched, ..Counts::default() })
    }

    /// `None`, with nothing changed, if the row hash has more than a few rows.
    fn look_up(self, lookup: &mut Lookup, parameters: &[Value]) -> Result<Option<Counts>> {
        let is_own = lookup.access().table.id == self.modify.table.id;
        let mode = if is_own { LockMode::Write } else { LockMode::Read };
        let found = look_up::run(self.transaction, lookup, parameters, mode, None)?;
        found.map(|(rows, shard)| few::apply(self, [rows], Shards::One(&shard))).transpose()
    }

    fn query(self, program: &Program, parameters: &[Value]) -> Result<Counts> {
        let table = &self.modify.table;
        let program = if parameters.is_empty() {
            Cow::Borrowed(program)
        } else {
            Cow::Owned(program.with_parameters(parameters))
        };
        let mut emptied = 0;
        if let Some(bands) = self.modify.emptied(&program) {
            self.transaction.lock_table(table, LockMode::Write)?;
            emptied = whole::drop_bands(self.transaction, table, &bands)?;
        }
        let counts = self.run_query(&program)?;
        Ok(Counts { matched: counts.matched + emptied, ..counts })
    }

    fn run_query(self, program: &Program) -> Result<Counts> {
        let table = &self.modify.table;
        let view = self.transaction.view(program, Some(table))?;
        let is_table_locked = program.tables().any(|access| access.row_hash().is_none());
        let shards = Shards::Of(&view);
        let many = Many::new(self, shards, is_table_locked);

        // The first chunks wait, in case they are all.
        let first = Mutex::new((0, Vec::new()));
        let sink = |chunk: Vec<Vector>| {
            let mut first = lock(&first);
            first.0 += chunk[0].len();
            first.1.extend(Some(chunk).filter(|chunk| !chunk[0].is_empty()));
            let chunks =
                if first.0 > Modify::FEW_ROWS_MAX { std::mem::take(&mut first.1) } else { Vec::new() };
            drop(first);
            chunks.into_iter().try_for_each(|chunk| many.push(chunk))
        };
        let has_order =
            || !program.order().0.is_empty() || program.tables().any(|it| it.table.keeps_arrival_order());
        match self.modify.matched.is_none() && table.keeps_arrival_order() && has_order() {
            true => view.run_in_order(program, &sink),
            false => view.run(program, &sink).map(drop),
        }?;
        let (rows, chunks) = std::mem::take(&mut *lock(&first));
        if rows <= Modify::FEW_ROWS_MAX {
            return few::apply(self, chunks, shards);
        }
        if (self.makes_index_values() || !self.constraints.indexes.is_empty()) && !is_table_locked {
            self.transaction.lock_table(table, LockMode::Write)?;
        }
        if self.modify.inserts || !self.assigned().is_empty() {
            self.constraints.lock_parents(self.transaction)?;
        }
        many.finish()
    }

    /// The positions of the columns that an update sets; none for any other statement.
    fn assigned(&self) -> &[usize] {
        if let Some(Matched::Update { assigned }) = &self.modify.matched { assigned } else { &[] }
    }

    /// The same, if it does nothing else.
    fn only_updated(&self) -> Option<&[usize]> {
        Some(self.assigned()).filter(|assigned| !assigned.is_empty() && !self.modify.inserts)
    }

    fn assigns_index(&self) -> bool {
        self.modify.table.primary_index.columns.iter().any(|position| self.assigned().contains(position))
    }

    /// Whether a new row can have a primary index value other than that of a row which it replaces.
    fn makes_index_values(&self) -> bool {
        self.modify.inserts || self.assigns_index()
    }

    fn duplicates(&self) -> Duplicates {
        if self.modify.table.primary_index.unique && !self.makes_index_values() {
            Duplicates::Impossible
        } else if self.modify.drops_duplicates {
            Duplicates::Dropped
        } else {
            Duplicates::Refused
        }
    }

    /// `written` includes the new versions of updated rows, of which there are `moved`.
    fn counts(matched: u64, moved: u64, written: Loaded) -> Counts {
        Counts { matched, inserted: Loaded { rows: written.rows - moved, ..written } }
    }
}
