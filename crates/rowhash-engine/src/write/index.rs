//! Keeps every kind of index equal to its definition.
//!
//! An index is a hidden table. When a statement has changed a table, each of its indexes is told what has
//! [changed](Changed), and turns that into an [edit](Edit) of its own rows in the same transaction.
//!
//! A secondary index has an entry for each row. Those of a unique index are written as any table with a unique
//! primary index is, so a repeated value meets its twin on the one AMP that the value hashes to. Such an entry is
//! locked as a row hash of the table itself, so a lock on the table covers its indexes. Any other entry has its
//! row's hash, and that row's lock covers it.
//!
//! Invariant: at the end of a statement, each live row has exactly one entry in each subtable.

use std::sync::Arc;

use rowhash_core::table::{SecondaryIndex, entry_lock};
use rowhash_core::{LockMode, Result, TableDef, simd};
use rowhash_plan::Modify;

pub use super::changed::{Changed, RowSet};
pub use super::edit::Edit;
use super::{Constraints, whole};
use crate::transaction::Transaction;

pub trait Index: Send + Sync {
    /// Whether its rows depend on this column of the table, or on this half of the row ID.
    fn uses(&self, position: usize) -> bool;

    /// Follows a change that the table has had. It runs outside the database's threads, and may take locks.
    fn apply(&self, transaction: &Transaction, changed: &Changed) -> Result<()>;
}

pub(super) fn all_of(table: &Arc<TableDef>) -> Vec<Arc<dyn Index>> {
    let secondary =
        table.indexes.iter().map(|index| Arc::new(Secondary::new(table, index)) as Arc<dyn Index>);
    // Last, since their queries may read the others.
    secondary.chain(crate::join_index::all_of(table)).collect()
}

/// Call it outside the database's threads.
pub fn maintain(transaction: &Transaction, constraints: &Constraints, changed: &Changed) -> Result<()> {
    if changed.removed.is_empty() && changed.added.is_empty() && !changed.is_cleared {
        return Ok(());
    }
    let is_affected = |index: &&Arc<dyn Index>| {
        changed.columns.as_ref().is_none_or(|columns| columns.iter().any(|&position| index.uses(position)))
    };
    constraints.indexes.iter().filter(is_affected).try_for_each(|index| index.apply(transaction, changed))
}

struct Secondary {
    table: Arc<TableDef>,
    number: u16,
    /// Of an entry, as positions in the table.
    columns: Vec<usize>,
    subtable: Constraints,
}

impl Secondary {
    fn new(table: &Arc<TableDef>, index: &SecondaryIndex) -> Self {
        let subtable = Constraints::none(table.subtable(index).into());
        Self { table: table.clone(), number: index.number, columns: index.entry_columns(), subtable }
    }
}

impl Index for Secondary {
    fn uses(&self, position: usize) -> bool {
        self.columns.contains(&position)
    }

    /// An AMP clears a table's subtables with it, so that case needs nothing here.
    fn apply(&self, transaction: &Transaction, changed: &Changed) -> Result<()> {
        let Changed { removed, added, is_table_locked, .. } = changed;
        let is_bulk = *is_table_locked && removed.len().max(added.len()) > Modify::FEW_ROWS_MAX;
        let lock = |hashes: &[u32]| match self.subtable.table.primary_index.unique && !is_table_locked {
            true => {
                let locks = simd::map(hashes, |hash| entry_lock(hash, self.number));
                transaction.lock_rows(&self.table, &locks, LockMode::Write)
            }
            false => Ok(()),
        };
        let edit = Edit::new(transaction, &self.subtable, is_bulk).locking(&lock);
        if is_bulk {
            removed.for_each(&self.columns, |entries| edit.remove(entries))?;
            added.for_each(&self.columns, |entries| edit.add(entries))?;
        } else {
            removed.pages(&self.columns).try_for_each(|entries| edit.remove(entries?))?;
            added.pages(&self.columns).try_for_each(|entries| edit.add(entries?))?;
        }
        edit.finish()
    }
}

/// Empties the subtables that only `old` has, and fills those that only `new` has. The table is locked.
pub fn reindex(transaction: &Transaction, old: &Arc<TableDef>, new: &Arc<TableDef>) -> Result<()> {
    let only_in = |own: &Arc<TableDef>, other: &TableDef| {
        let is_own = |index: &&SecondaryIndex| other.indexes.iter().all(|it| it.subtable != index.subtable);
        own.indexes.iter().filter(is_own).map(|index| Secondary::new(own, index)).collect::<Vec<_>>()
    };
    only_in(old, new)
        .iter()
        .try_for_each(|index| whole::clear(transaction, &index.subtable.table).map(drop))?;
    only_in(new, old).iter().try_for_each(|index| {
        let added = RowSet::of_table(transaction, new)?;
        let changed = Changed { added, is_table_locked: true, ..Changed::default() };
        index.apply(transaction, &changed)?;
        changed.finish()
    })
}
