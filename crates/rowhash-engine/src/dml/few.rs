//! Changes a few rows on the caller's thread. An update deletes a row and inserts its new version.

use rowhash_core::{LockMode, Result, Vector};

use super::affected::{Matches, Shards};
use super::{Counts, Statement};
use crate::write::index::{Changed, RowSet};
use crate::write::{self, concat};

/// `chunks` are all of the query's rows. The stored rows that they name are locked already.
pub fn apply<'a>(
    statement: Statement<'a>,
    chunks: impl IntoIterator<Item = Vec<Vector>>,
    shards: Shards<'a>,
) -> Result<Counts> {
    let Statement { transaction, modify, constraints } = statement;
    let (mut old, mut new, mut moved) = (Vec::new(), Vec::new(), 0);
    let (columns, is_indexed) = (statement.only_updated(), !constraints.indexes.is_empty());
    let mut old_ids = (is_indexed && columns.is_some()).then(Vec::new);
    for chunk in chunks {
        let (matches, inserted) = statement.split(chunk)?;
        for Matches { amp, segment, rows, values } in matches {
            old.extend(rows.iter().map(|&row| (amp, segment, row)));
            if !values.is_empty() {
                moved += rows.len() as u64;
                let segment = statement.held(shards, amp, segment)?;
                new.push(statement.updated(&segment, &rows, values)?);
                if let Some(ids) = &mut old_ids {
                    ids.extend(segment.row_ids(&rows)?);
                }
            }
        }
        new.extend(inserted);
    }

    let named = old.len();
    old.sort_unstable();
    old.dedup();
    if old.len() < named {
        statement.allow_repeat()?;
    }
    let mut removed = Vec::new();
    for rows in old.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (amp, segment, _) = rows[0];
        let (segment, rows) =
            (statement.held(shards, amp, segment)?, Vec::from_iter(rows.iter().map(|row| row.2)));
        removed.extend(is_indexed.then(|| (segment, rows.clone())));
        segment.delete(rows)?;
    }
    let lock = |hashes: &[u32]| match statement.makes_index_values() {
        true => transaction.lock_rows(&modify.table, hashes, LockMode::Write),
        false => Ok(()),
    };
    let columns = columns.filter(|_| is_indexed).map(Vec::from);
    let changed = Changed { removed: RowSet::Held(removed), columns, ..Changed::default() };
    let (new, duplicates) = ((!new.is_empty()).then(|| concat(&modify.table, new)), statement.duplicates());
    let written =
        write::few::replace(transaction, constraints, new, duplicates, &lock, changed, old_ids.as_deref())?;
    Ok(Statement::counts(old.len() as u64, moved, written))
}
