//! FastLoad's rule for a unique primary index: of the rows that share a value, one is stored, exact copies are
//! dropped, and the others go to an error table.

use rowhash_core::{Result, Rows, TableDef};

use super::Writer;
use super::chunk::Chunk;
use super::unique::{Duplicates, Uniqueness};

pub trait Clashes: Sync {
    /// Leaves the rows to store, of some that are sorted. The table must have been empty.
    fn take_from(&self, table: &TableDef, rows: Chunk) -> Result<Chunk>;
}

impl Clashes for Writer<'_> {
    fn take_from(&self, table: &TableDef, rows: Chunk) -> Result<Chunk> {
        if kept(table, &rows)?.is_none() {
            return Ok(rows);
        }
        // The error table has the same columns and no unique index, so its rule compares whole rows.
        let rows = match kept(self.table(), &rows)? {
            Some(distinct) => rows.into_rows(&Rows::List(distinct)),
            None => rows,
        };
        let Some(unique) = kept(table, &rows)? else { return Ok(rows) };
        let clashing = (0..rows.len() as u32).filter(|row| unique.binary_search(row).is_err());
        let mut columns = rows.take(&Rows::List(clashing.collect())).columns;
        columns.truncate(table.columns.len());
        self.append(columns)?;
        Ok(rows.into_rows(&Rows::List(unique)))
    }
}

/// `None` if that is all of them.
fn kept(table: &TableDef, rows: &Chunk) -> Result<Option<Vec<u32>>> {
    let Some(rule) = Uniqueness::of(table, Duplicates::Discarded) else { return Ok(None) };
    Ok(rule.check(rows)?.finish())
}
