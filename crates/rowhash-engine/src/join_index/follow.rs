//! Turns a statement's change to a table into an edit of a join index or hash index on it.
//!
//! ```text
//! delta     the index's query, on the changed rows in the table's place    all indexes
//! merge     the old and the new row of each group that those touch         aggregate ones
//! refresh   the groups that cannot be told from the change alone           MIN, MAX and floating sums
//! ```
//!
//! Invariant: the index changes only once all of that has run. A table that another transaction has redefined
//! meanwhile therefore means only a new start here, and never of the statement, which has changed rows by now.

use std::sync::{Arc, Mutex};

use rowhash_core::join_index::Dependent;
use rowhash_core::table::{ROW_ID, ROW_KEY};
use rowhash_core::{Layout, LockMode, Result, Rows, TableDef, Value, Vector, simd};
use rowhash_exec::Sink;
use rowhash_plan::Modify;
use rowhash_plan::join_index::Upkeep;

use super::task::{Pile, Task};
use super::{refill, upkeep, veil};
use crate::lock;
use crate::statement::until_current;
use crate::transaction::Transaction;
use crate::write::Constraints;
use crate::write::index::{Changed, Edit, Index};

/// The changed rows that are followed at once take a sixteenth of the memory budget, within these bounds.
const BATCH_BYTES_MIN: usize = 1 << 20;
const BATCH_BYTES_MAX: usize = 128 << 20;

pub fn all_of(table: &Arc<TableDef>) -> impl Iterator<Item = Arc<dyn Index>> {
    table.join_indexes.iter().map(|listed| {
        let positions = listed.columns.iter().filter_map(|name| table.column(name));
        let used = positions.chain(ROW_ID.into_iter().filter(|_| listed.uses_row_ids)).collect();
        let (table, listed) = (table.clone(), listed.clone());
        Arc::new(JoinIndex { table, listed, used, plans: Mutex::default() }) as Arc<dyn Index>
    })
}

struct JoinIndex {
    table: Arc<TableDef>,
    listed: Dependent,
    used: Vec<usize>,
    /// They last as long as the plan of the statement does.
    plans: Mutex<Option<Plans>>,
}

struct Plans {
    /// Of the catalog.
    version: u64,
    upkeep: Upkeep,
    /// The table's columns that `delta` takes.
    positions: Vec<usize>,
    is_linear: bool,
    delta: Option<Task>,
    merge: Option<Task>,
    refresh: Option<Task>,
    constraints: Constraints,
}

impl Index for JoinIndex {
    fn uses(&self, position: usize) -> bool {
        self.used.contains(&position)
    }

    fn apply(&self, transaction: &Transaction, changed: &Changed) -> Result<()> {
        let rows = changed.removed.len() + changed.added.len();
        let is_few = rows <= 2 * Modify::FEW_ROWS_MAX;
        let is_most = !is_few && 2 * rows as u64 >= transaction.estimated_rows(self.table.id);
        let follow = || {
            let kept =
                lock(&self.plans).take().filter(|plans| plans.version == transaction.catalog_version());
            let mut plans = kept.map_or_else(|| self.plan(transaction), Ok)?;
            veil(transaction, &plans.upkeep);
            let is_done = plans.follow(transaction, changed, is_few)?;
            *lock(&self.plans) = Some(plans);
            Ok(is_done)
        };
        if changed.is_cleared || is_most || !until_current(follow)? {
            refill(transaction, &self.listed.database, &self.listed.name)?;
        }
        Ok(())
    }
}

impl JoinIndex {
    fn plan(&self, transaction: &Transaction) -> Result<Plans> {
        let version = transaction.catalog_version();
        let upkeep = upkeep(transaction, &self.listed.database, &self.listed.name)?;
        transaction.database().plan(|| {
            Ok(Plans {
                version,
                positions: upkeep.positions_in(self.table.id),
                is_linear: upkeep.is_linear_in(self.table.id),
                delta: upkeep.delta(&self.table).map(Task::new),
                merge: upkeep.merge()?.map(Task::new),
                refresh: None,
                constraints: Constraints::of(&upkeep.index, Some(&transaction.catalog()))?,
                upkeep,
            })
        })
    }
}

impl Plans {
    /// Says whether it could. If not, the index is as it was.
    fn follow(&mut self, transaction: &Transaction, changed: &Changed, is_few: bool) -> Result<bool> {
        let (constraints, index) = (self.constraints.clone(), self.upkeep.index.clone());
        // Whether the whole index must be locked is known only once its changes are.
        let found = Pile::new(BATCH_BYTES_MIN);
        if is_few && !self.changes(transaction, changed, &into(&found))? {
            return Ok(false);
        }
        let is_known = is_few && !found.has_overflowed();
        let is_bulk = !is_known || found.len() > 2 * Modify::FEW_ROWS_MAX;
        if is_bulk {
            transaction.lock_table(&index, LockMode::Write)?;
        } else if found.len() == 0 {
            return Ok(true);
        }
        let edit = Edit::new(transaction, &constraints, is_bulk);
        let make =
            |chunk: Vec<Vector>| chunk.chunks(index.columns.len() + 1).try_for_each(|rows| make(&edit, rows));
        if is_known {
            found.take().into_iter().try_for_each(make)?;
        } else if !self.changes(transaction, changed, &make)? {
            return Ok(false);
        }
        edit.finish().map(|()| true)
    }

    /// Gives `sink` the index's rows that come and go, each with its weight, unless they need too much memory.
    fn changes(&mut self, transaction: &Transaction, changed: &Changed, sink: &Sink) -> Result<bool> {
        let Self { upkeep, positions, is_linear, delta: Some(delta), merge, refresh, .. } = self else {
            return Ok(false);
        };
        let bytes_max = (transaction.database().memory_bytes() / 16).clamp(BATCH_BYTES_MIN, BATCH_BYTES_MAX);
        let (batch, subtotals, stale) = (Pile::new(usize::MAX), Pile::new(bytes_max), Pile::new(bytes_max));
        let gather = into(&subtotals);
        let first: &Sink = if merge.is_some() { &gather } else { sink };
        // COUNT(*) reads no column, but a page needs one to have a length.
        let read = if positions.is_empty() { &[ROW_KEY][..] } else { &positions[..] };
        for (rows, weight) in [(&changed.removed, -1), (&changed.added, 1)] {
            for page in rows.pages(read) {
                let mut page = page?;
                let weights = Vector::repeat(&Value::Exact(weight), Layout::Exact, page[0].len());
                page.truncate(positions.len());
                page.push(weights);
                batch.push(page);
                if batch.bytes() > bytes_max {
                    if !*is_linear || subtotals.has_overflowed() {
                        return Ok(false);
                    }
                    delta.run(transaction, &batch, first)?;
                }
            }
        }
        delta.run(transaction, &batch, first)?;
        let Some(merge) = merge else { return Ok(true) };
        if subtotals.has_overflowed() {
            return Ok(false);
        }
        merge.run(transaction, &subtotals, &|chunk| {
            let new = &chunk[chunk.len() / 2..];
            if let Some(nulls) = new[new.len() - 1].nulls.as_ref().filter(|nulls| nulls.contains(&true)) {
                stale.push(take(new, simd::positions(nulls)));
            }
            sink(chunk)
        })?;
        if stale.has_overflowed() {
            return Ok(false);
        }
        if stale.len() > 0 {
            refresh.get_or_insert_with(|| Task::new(upkeep.refresh())).run(transaction, &stale, sink)?;
        }
        Ok(true)
    }
}

fn into(pile: &Pile) -> impl Fn(Vec<Vector>) -> Result<()> + Sync {
    |chunk| {
        pile.push(chunk);
        Ok(())
    }
}

/// Removes or adds as many copies of each row as its weight says.
fn make(edit: &Edit, weighted: &[Vector]) -> Result<()> {
    let (weights, columns) = weighted.split_last().expect("the weight is last");
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (row, &weight) in weights.widened().iter().enumerate().filter(|(row, _)| !weights.is_null(*row)) {
        let side = if weight < 0 { &mut removed } else { &mut added };
        side.extend(std::iter::repeat_n(row as u32, weight.unsigned_abs() as usize));
    }
    if !removed.is_empty() {
        edit.remove(take(columns, removed))?;
    }
    if added.is_empty() { Ok(()) } else { edit.add(take(columns, added)) }
}

fn take(columns: &[Vector], rows: Vec<u32>) -> Vec<Vector> {
    let rows = Rows::List(rows);
    columns.iter().map(|column| column.take(&rows)).collect()
}
