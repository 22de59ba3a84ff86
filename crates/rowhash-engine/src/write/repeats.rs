//! Finds the rows that an insert would refuse as repeats, without inserting any.

use rowhash_core::{LockMode, Result, Values, Vector};
use serde::{Deserialize, Serialize};

use super::Constraints;
use super::chunk::Chunk;
use super::courier::{Courier, Effect, Errand, Site};
use super::unique::{Duplicates, Uniqueness};
use crate::transaction::Transaction;

/// Those that repeat a stored row or an earlier one, in its unique primary index or in all of a SET table's columns.
/// `None` if the table can refuse rows, that are sound by themselves, in another way too. It locks the table.
pub fn find(
    transaction: &Transaction,
    constraints: &Constraints,
    rows: Vec<Vector>,
) -> Result<Option<Vec<u32>>> {
    let table = &constraints.table;
    let has_rule = Uniqueness::of(table, Duplicates::Refused).is_some();
    if table.indexes.iter().any(|index| index.unique)
        || !table.join_indexes.is_empty()
        || !constraints.references.is_empty()
        || has_rule && table.identity().is_some()
    {
        return Ok(None);
    }
    let mut repeats = Vec::new();
    if has_rule {
        transaction.lock_table(table, LockMode::Write)?;
        let mut rows = constraints.admit(rows)?;
        rows.columns.push(Vector::ints((0..rows.len() as i64).collect()));
        let sorted = rows.sort(&transaction.amp_map().of(table));
        let errands = sorted.into_iter().map(|(amp, rows)| (amp, Repeats(rows)));
        Courier::new(transaction, table).send_each(errands, |_, found: Vec<u32>| repeats.extend(found))?;
        repeats.sort_unstable();
    }
    Ok(Some(repeats))
}

/// A further column has each row's number.
#[derive(Serialize, Deserialize)]
pub struct Repeats(Chunk);

impl Errand for Repeats {
    type Reply = Vec<u32>;
    const EFFECT: Effect = Effect::Reads;

    fn run(mut self, site: &Site) -> Result<Vec<u32>> {
        let Some(Vector { values: Values::Int(numbers, _), .. }) = self.0.columns.pop() else {
            unreachable!("the rows have been numbered")
        };
        let Some(kept) = Uniqueness::sift(site, &self.0, Duplicates::Discarded)? else {
            return Ok(Vec::new());
        };
        let left_out = (0..numbers.len() as u32).filter(|row| kept.binary_search(row).is_err());
        Ok(left_out.map(|row| numbers[row as usize] as u32).collect())
    }
}
