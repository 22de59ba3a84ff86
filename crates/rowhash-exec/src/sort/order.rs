//! An ORDER BY over the rows of one chunk, on one core.

use std::cmp::Ordering;

use rowhash_core::{Collation, ColumnId, Interrupt, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::{Columns, SortKey};

use super::chunks::compacted;
use super::digits::Digits;
use crate::spool::Chunk;

#[derive(Clone, Copy)]
pub struct Key {
    pub column: ColumnId,
    pub descending: bool,
    pub collation: Collation,
}

impl Key {
    pub fn all(keys: &[SortKey], types: &Columns) -> Vec<Self> {
        let key = |&SortKey { column, descending }| Self {
            column,
            descending,
            collation: types.data_type(column).collation(),
        };
        keys.iter().map(key).collect()
    }

    /// The key columns of some rows, with text of their own.
    pub fn of_rows(keys: &[Self], chunk: &Chunk, rows: Vec<u32>) -> Chunk {
        let rows = Rows::List(rows);
        let columns = chunk.columns.iter().filter(|(id, _)| keys.iter().any(|key| key.column == *id));
        let columns = columns.map(|(id, vector)| (*id, compacted(vector.take(&rows)))).collect();
        Chunk { len: rows.len(), columns, ..Chunk::default() }
    }

    #[inline]
    pub fn compare(self, a: &Vector, a_row: usize, b: &Vector, b_row: usize) -> Ordering {
        let ordering = a.compare_rows(a_row, b, b_row, self.collation);
        if self.descending { ordering.reverse() } else { ordering }
    }
}

pub struct Order<'a> {
    keys: Vec<(Key, &'a Vector)>,
    len: usize,
}

impl<'a> Order<'a> {
    pub fn new(chunk: &'a Chunk, keys: &[Key]) -> Self {
        Self { keys: keys.iter().map(|&key| (key, chunk.column(key.column))).collect(), len: chunk.len }
    }

    /// The rows in order. Equal ones stay as they are.
    pub fn sorted(&self, interrupt: &Interrupt) -> Result<Rows> {
        if self.keys.is_empty() || self.len < 2 {
            return Ok(Rows::all(self.len));
        }
        let rows = self.digits(interrupt)?.sorted()?;
        Ok(if rows.is_sorted() { Rows::all(self.len) } else { Rows::List(rows) })
    }

    /// The rows that would be the first `count`, as they lie, and the one that would be the last of them.
    pub fn first(
        &self,
        count: usize,
        with_ties: bool,
        interrupt: &Interrupt,
    ) -> Result<(Vec<u32>, Option<u32>)> {
        if count == 0 || count > self.len {
            return Ok(((0..count.min(self.len) as u32).collect(), None));
        }
        let ((rows, last), mut is_kept) =
            (self.digits(interrupt)?.first(count, with_ties)?, vec![false; self.len]);
        rows.into_iter().for_each(|row| is_kept[row as usize] = true);
        Ok((simd::positions(&is_kept), Some(last)))
    }

    fn digits<'i>(&self, interrupt: &'i Interrupt) -> Result<Digits<'i>> {
        let mut digits = Digits::new(self.len, interrupt);
        self.keys
            .iter()
            .try_for_each(|&(key, vector)| digits.add_key(vector, key.descending, key.collation))?;
        Ok(digits)
    }

    /// For each key, how a row compares with a row of another chunk.
    fn orderings(&self, row: usize, other: &Order, other_row: usize) -> impl Iterator<Item = Ordering> {
        let keys = self.keys.iter().zip(&other.keys);
        keys.map(move |(&(key, own), &(_, other))| key.compare(own, row, other, other_row))
    }

    pub fn compare(&self, row: usize, other: &Order, other_row: usize) -> Ordering {
        self.orderings(row, other, other_row).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Marks each of `rows` that differs from the one before.
    pub fn mark_changes(&self, rows: &Rows, changes: &mut [bool]) {
        fn differ<T: Copy + PartialEq>(values: &[T]) -> Vec<bool> {
            simd::zip(&values[..values.len() - 1], &values[1..], |before, value| before != value)
        }
        for &(Key { collation, .. }, vector) in &self.keys {
            let key = vector.take(rows);
            let mut differs = match &key.values {
                Values::Bool(values) => differ(values),
                Values::Int(values, _) => differ(values),
                Values::Wide(values) => differ(values),
                Values::Float(values) => differ(values),
                Values::Text(texts) => {
                    let mut differs =
                        simd::zip(&differ(&texts.codes), &changes[1..], |new, known| new & !known);
                    for before in simd::positions(&differs).into_iter().map(|row| row as usize) {
                        differs[before] = !collation.equal(texts.get(before), texts.get(before + 1));
                    }
                    differs
                }
            };
            if let Some(nulls) = &key.nulls {
                differs = simd::zip(&differs, &nulls[1..], |differs, null| differs & !null);
                differs = simd::zip(&differs, &differ(nulls), |differs, is_edge| differs | is_edge);
            }
            changes[1..].iter_mut().zip(differs).for_each(|(changed, differs)| *changed |= differs);
        }
    }
}
