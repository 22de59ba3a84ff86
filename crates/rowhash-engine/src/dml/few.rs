//! Changes a few rows on the caller's thread. An update deletes a row and inserts its new version.

use rowhash_core::{LockMode, Result, Vector};

use super::affected::{Matches, Shards};
use super::{Counts, Statement, concat};
use crate::write::index::Removal;
use crate::{Loaded, write};

/// `chunks` are all of the query's rows. The stored rows that they name are locked already.
pub fn apply<'a>(
    statement: Statement<'a>,
    chunks: impl IntoIterator<Item = Vec<Vector>>,
    shards: Shards<'a>,
) -> Result<Counts> {
    let Statement { transaction, modify, constraints } = statement;
    let (mut old, mut new, mut moved) = (Vec::new(), Vec::new(), 0);
    for chunk in chunks {
        let (matches, inserted) = statement.split(chunk)?;
        for Matches { amp, segment, rows, values } in matches {
            old.extend(rows.iter().map(|&row| (amp, segment, row)));
            if !values.is_empty() {
                moved += rows.len() as u64;
                new.push(statement.updated(&statement.held(shards, amp, segment)?, &rows, values)?);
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
    let entries = Removal::new(transaction, constraints, false);
    for rows in old.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (amp, segment, _) = rows[0];
        let (segment, rows) =
            (statement.held(shards, amp, segment)?, Vec::from_iter(rows.iter().map(|row| row.2)));
        entries.note(&segment, &rows)?;
        segment.delete(rows)?;
    }
    entries.finish()?;
    let written = if new.is_empty() {
        Loaded::default()
    } else {
        let lock = |hashes: &[u32]| match statement.makes_index_values() {
            true => transaction.lock_rows(&modify.table, hashes, LockMode::Write),
            false => Ok(()),
        };
        write::few::insert(transaction, constraints, concat(modify, new), statement.duplicates(), &lock)?
    };
    Ok(Statement::counts(old.len() as u64, moved, written))
}
