//! What one statement has done to a table, as its indexes are told.
//!
//! Invariant: an updated row is among both the removed rows and the added ones, unless it has kept its ID and
//! every value that an index uses.

use std::sync::Arc;

use rayon::prelude::*;
use rowhash_core::table::ROW_ID;
use rowhash_core::{Result, TableDef, Vector};

use super::held::Held;
use super::pages::{self, PAGE_ROWS_MAX, Pages};
use crate::transaction::Transaction;

#[derive(Default)]
pub struct Changed<'a> {
    /// As they were.
    pub removed: RowSet<'a>,
    pub added: RowSet<'a>,
    /// Every row has been deleted, and none is listed.
    pub is_cleared: bool,
    /// If not, the rows are few and only their hashes are locked.
    pub is_table_locked: bool,
    /// If rows were only updated: the columns that were set, and [`ROW_ID`] unless the rows have kept theirs.
    pub columns: Option<Vec<usize>>,
}

/// Rows of one table. Any of their columns, and their [`ROW_ID`], can be read any number of times.
#[derive(Default)]
pub enum RowSet<'a> {
    #[default]
    Empty,
    /// Whole rows, and then their IDs.
    Plain(Vec<Vector>),
    /// Some rows of each segment, which may have been deleted.
    Held(Vec<(Held<'a>, Vec<u32>)>),
    Stored(Pages<'a>),
}

impl Changed<'_> {
    pub fn finish(self) -> Result<()> {
        self.removed.finish().and(self.added.finish())
    }
}

impl<'a> RowSet<'a> {
    /// All the rows of a table that is locked.
    pub fn of_table(transaction: &'a Transaction, table: &'a Arc<TableDef>) -> Result<Self> {
        Pages::of_table(transaction, table).map(Self::Stored)
    }

    /// It has at most so many rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Plain(columns) => columns[0].len(),
            Self::Held(segments) => segments.iter().map(|(_, rows)| rows.len()).sum(),
            Self::Stored(pages) => pages.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// These columns, of at least one row at a time, read on the caller's thread.
    pub fn pages<'b>(&'b self, columns: &'b [usize]) -> Box<dyn Iterator<Item = Result<Vec<Vector>>> + 'b> {
        match self {
            Self::Empty => Box::new(std::iter::empty()),
            Self::Plain(all) => {
                let ids = all.len() - ROW_ID.len();
                let place =
                    |position: usize| ROW_ID.iter().position(|&id| id == position).map(|half| ids + half);
                let column = |&position: &usize| all[place(position).unwrap_or(position)].clone();
                Box::new(std::iter::once(Ok(columns.iter().map(column).collect())))
            }
            Self::Held(segments) => {
                Box::new(parts(segments, columns).map(move |(segment, rows)| segment.read(rows, columns)))
            }
            Self::Stored(pages) => Box::new(pages.iter(columns)),
        }
    }

    /// As [`Self::pages`], on all cores. Call it outside the database's threads.
    pub fn for_each(&self, columns: &[usize], work: impl Fn(Vec<Vector>) -> Result<()> + Sync) -> Result<()> {
        match self {
            Self::Held(segments) if let Some((first, _)) = segments.first() => {
                let (transaction, parts) = (first.transaction, Vec::from_iter(parts(segments, columns)));
                let read = |(segment, rows): &(&Held, &[u32])| {
                    transaction.context.watch.interrupt.check()?;
                    work(segment.read(rows, columns)?)
                };
                transaction.on_workers(|| parts.par_iter().try_for_each(read))
            }
            Self::Stored(pages) if pages.len() > 0 => {
                pages.transaction().on_workers(|| pages.for_each(columns, &work))
            }
            _ => self.pages(columns).try_for_each(|page| work(page?)),
        }
    }

    /// Lets other nodes forget the rows.
    pub fn finish(self) -> Result<()> {
        if let Self::Stored(pages) = self { pages.finish() } else { Ok(()) }
    }
}

fn parts<'b, 'a>(
    segments: &'b [(Held<'a>, Vec<u32>)],
    columns: &'b [usize],
) -> impl Iterator<Item = (&'b Held<'a>, &'b [u32])> {
    segments.iter().flat_map(move |(segment, rows)| {
        let step = pages::page_rows(segment.table, columns).min(PAGE_ROWS_MAX);
        rows.chunks(step).map(move |rows| (segment, rows))
    })
}
