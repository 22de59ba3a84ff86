//! Reads some columns of stored rows a page at a time, from whichever nodes have them.
//!
//! Invariant: the segments are shelved first, so each row is read once however they are compacted meanwhile.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use rowhash_amp::Segment;
use rowhash_core::{AmpId, DataType, HashRange, Result, Rows, TableDef, Vector, simd};
use serde::{Deserialize, Serialize};

use super::courier::{Courier, Effect, Errand, Sent, Site};
use crate::remote::Tagged;
use crate::transaction::Transaction;

/// Stands for the row hash, as a BIGINT, among the positions of columns.
pub const ROW_HASH: usize = usize::MAX;
pub const PAGE_ROWS_MAX: usize = 1 << 15;
const PAGE_BYTES_MAX: usize = 64 << 20;

/// The rows to read of each segment on a shelf.
pub type Spans = Vec<Range<u32>>;

/// Rows to be read, any number of times.
pub struct Pages<'a> {
    courier: Courier<'a>,
    spans: Vec<Span>,
}

/// With the segment's position on the shelf.
type Span = (AmpId, usize, Range<u32>);

impl<'a> Pages<'a> {
    /// All the rows of a table that is locked.
    pub fn of_table(transaction: &'a Transaction, table: &'a Arc<TableDef>) -> Result<Self> {
        let courier = Courier::new(transaction, table);
        let pins: Vec<_> = courier.amps().into_iter().map(|amp| (amp, Pin { hash: None })).collect();
        Self::new(courier, pins)
    }

    pub fn of_hash(
        transaction: &'a Transaction,
        table: &'a Arc<TableDef>,
        amp: AmpId,
        hash: u32,
    ) -> Result<Self> {
        Self::new(Courier::new(transaction, table), [(amp, Pin { hash: Some(hash) })])
    }

    /// The rows that `errands` say are on the courier's shelves.
    pub(super) fn new<E: Errand<Reply = Spans>>(
        courier: Courier<'a>,
        errands: impl IntoIterator<Item = (AmpId, E)>,
    ) -> Result<Self>
    where
        Sent<E>: Tagged,
    {
        let mut spans = Vec::new();
        courier.send_each(errands, |amp, found| {
            spans.extend(found.into_iter().enumerate().map(|(position, rows)| (amp, position, rows)));
        })?;
        Ok(Self { courier, spans })
    }

    pub fn transaction(&self) -> &'a Transaction {
        self.courier.transaction
    }

    /// Deleted rows count too.
    pub fn len(&self) -> usize {
        self.spans.iter().map(|(.., rows)| rows.len()).sum()
    }

    /// Gives `work` these columns of at least one row at a time. Call it on the database's threads.
    pub fn for_each(&self, columns: &[usize], work: impl Fn(Vec<Vector>) -> Result<()> + Sync) -> Result<()> {
        self.spans
            .par_iter()
            .try_for_each(|span| self.of_span(span, columns).try_for_each(|page| work(page?)))
    }

    /// The same, on the caller's thread.
    pub fn iter<'b>(&'b self, columns: &'b [usize]) -> impl Iterator<Item = Result<Vec<Vector>>> {
        self.spans.iter().flat_map(move |span| self.of_span(span, columns))
    }

    fn of_span<'b>(
        &'b self,
        span: &Span,
        columns: &'b [usize],
    ) -> impl Iterator<Item = Result<Vec<Vector>>> + use<'a, 'b> {
        let (amp, position, Range { start, end }) = span.clone();
        let step = page_rows(self.courier.table, columns).min(PAGE_ROWS_MAX);
        let page = move |start: u32| {
            self.transaction().context.watch.interrupt.check()?;
            let rows = start..end.min(start.saturating_add(step as u32));
            self.courier.send(amp, Page { position, rows, columns: columns.into() })
        };
        (start..end).step_by(step).map(page).filter_map(Result::transpose)
    }

    pub fn finish(self) -> Result<()> {
        self.courier.finish()
    }
}

/// How many rows are sure to fit in a page.
pub fn page_rows(table: &TableDef, columns: &[usize]) -> usize {
    let bytes = |&position: &usize| match table.columns.get(position).map(|column| column.data_type) {
        Some(DataType::Char { length, .. } | DataType::VarChar { length, .. }) => 12 + 4 * length as usize,
        Some(DataType::Byte { length } | DataType::VarByte { length }) => 12 + length as usize,
        _ => 16,
    };
    (PAGE_BYTES_MAX / columns.iter().map(bytes).sum::<usize>().max(1)).max(1)
}

pub fn read(segment: &Segment, rows: &Rows, columns: &[usize]) -> Result<Vec<Vector>> {
    let column = |&position| match position {
        ROW_HASH => Ok(hash_column(&segment.hashes()?.read(rows))),
        _ => segment.column(position).read(rows),
    };
    columns.iter().map(column).collect()
}

pub fn hash_column(hashes: &[u32]) -> Vector {
    Vector::ints(simd::map(hashes, i64::from))
}

/// Shelves the shard, to read all its rows or those of one hash.
#[derive(Serialize, Deserialize)]
pub struct Pin {
    hash: Option<u32>,
}

impl Errand for Pin {
    type Reply = Spans;
    const EFFECT: Effect = Effect::Shelves;

    fn run(self, site: &Site) -> Result<Spans> {
        let shard = site.shard();
        site.with_shelf(|shelf| shelf.segments = shard.to_vec());
        let span = |segment: &Segment| match self.hash.map(|hash| HashRange { first: hash, last: hash }) {
            None => Ok(0..segment.len() as u32),
            Some(range) if segment.hash_range().overlaps(range) => Ok(segment.hashes()?.rows_in(range)),
            Some(_) => Ok(0..0),
        };
        shard.iter().map(|live| span(&live.segment)).collect()
    }
}

/// Reads those of `rows` that are live, if any is.
#[derive(Serialize, Deserialize)]
pub struct Page {
    position: usize,
    rows: Range<u32>,
    columns: Vec<usize>,
}

impl Errand for Page {
    type Reply = Option<Vec<Vector>>;
    const EFFECT: Effect = Effect::Reads;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        let live = site.with_shelf(|shelf| shelf.segments.get(self.position).cloned());
        let live = live.expect("a shelf is kept until its courier has finished");
        let rows = live.live_rows(self.rows);
        (!rows.is_empty()).then(|| read(&live.segment, &rows, &self.columns)).transpose()
    }
}
