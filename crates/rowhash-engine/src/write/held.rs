//! Reads, deletes and rewrites the stored rows that a statement's query has named.
//!
//! A row's address is its AMP, its segment's position in the shard that the query read, and its position there.
//! That shard is here, or is pinned on another node for as long as the query's view lasts, or is a copy of a few
//! rows of another node, which knows them by their row IDs.

use std::sync::Arc;

use rowhash_amp::{Change, LiveSegment, RowId, Segment};
use rowhash_core::table::ROW_UNIQUENESS;
use rowhash_core::vector::{BATCH_ROWS, packed};
use rowhash_core::{AmpId, Code, Error, Layout, Result, Rows, TableDef, Vector, VectorBuilder, simd};
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::courier::{Courier, Effect, Errand, Site};
use super::pages::{self, PAGE_ROWS_MAX, ROW_HASH};
use crate::spread::ViewId;
use crate::transaction::Transaction;

// Costs, in units of what it takes to rewrite one number or dictionary code: about 4 ns.
const REWRITE_TEXT_COST: usize = 12;
const REWRITE_FILE_COST: usize = 50_000;
/// For each column of a row that moves, which is fetched out of order, packed, sorted and encoded.
const MOVE_COST: usize = 32;

/// A segment of the table that a statement changes.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub transaction: &'a Transaction,
    pub table: &'a Arc<TableDef>,
    pub amp: AmpId,
    pub place: Place<'a>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// This node's own, or a copy from [`super::few::look_up`].
    Here(&'a LiveSegment),
    Far(Viewed),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Viewed {
    pub view: ViewId,
    pub position: usize,
}

/// Rows of one segment, in any order, with new values in some columns.
#[derive(Serialize, Deserialize)]
pub struct Updates {
    #[serde(with = "packed")]
    pub rows: Vec<u32>,
    pub columns: Vec<usize>,
    pub values: Vec<Vector>,
}

impl Held<'_> {
    /// How many whole rows are best read at a time.
    pub fn batch_rows(&self) -> usize {
        match self.place {
            Place::Here(_) => BATCH_ROWS,
            Place::Far(_) => {
                let all = Vec::from_iter(0..self.table.columns.len());
                pages::page_rows(self.table, &all).min(PAGE_ROWS_MAX)
            }
        }
    }

    /// The rows should fit in a [page](pages::page_rows).
    pub fn read(&self, rows: &[u32], columns: &[usize]) -> Result<Vec<Vector>> {
        match self.place {
            _ if columns.is_empty() => Ok(Vec::new()),
            Place::Here(live) => pages::read(&live.segment, &Rows::List(rows.into()), columns),
            Place::Far(segment) => {
                self.courier().send(self.amp, Read { segment, rows: rows.into(), columns: columns.into() })
            }
        }
    }

    pub fn row_ids(&self, rows: &[u32]) -> Result<Vec<RowId>> {
        if let Place::Here(live) = self.place {
            return live.segment.row_ids(&Rows::List(rows.into()));
        }
        let halves = self.read(rows, &[ROW_HASH, ROW_UNIQUENESS])?;
        let [hashes, uniqueness] = [0, 1].map(|half| halves[half].widened());
        Ok(simd::zip(&hashes, &uniqueness, |hash, nth| RowId { hash: hash as u32, uniqueness: nth as i64 }))
    }

    /// `rows` ascend.
    pub fn delete(&self, rows: Vec<u32>) -> Result<()> {
        let Self { transaction, table, amp, place } = *self;
        match place {
            Place::Here(live) if transaction.far_node(table, amp)?.is_none() => {
                transaction.change(amp, table, Change::Delete { segment: live.segment.clone(), rows })
            }
            Place::Here(copy) => self.courier().send(amp, Erase(copy.segment.row_ids(&Rows::List(rows))?)),
            Place::Far(segment) => self.courier().send(amp, Delete { segment, rows }),
        }
    }

    /// Rewrites the assigned columns, unless moving the rows would cost less, and says whether it has. The table
    /// must be locked.
    pub fn rewrite(&self, updates: &Arc<Updates>) -> Result<bool> {
        let Self { transaction, table, amp, place } = *self;
        let bytes = || updates.values.iter().map(Vector::bytes).sum::<usize>();
        let is_rewritten = match place {
            Place::Here(live) => updates
                .rewritten(table, live)?
                .map(|it| transaction.change(amp, table, it))
                .transpose()?
                .is_some(),
            Place::Far(_) if bytes() > Budget::SENT_BYTES_MAX => false,
            Place::Far(segment) => self.courier().send(amp, Rewrite { segment, updates: updates.clone() })?,
        };
        if is_rewritten {
            transaction.snapshot().tables[&table.id].estimates.forget_sample();
        }
        Ok(is_rewritten)
    }

    fn courier(&self) -> Courier<'_> {
        Courier::new(self.transaction, self.table)
    }
}

impl Updates {
    fn rewritten(&self, table: &TableDef, live: &LiveSegment) -> Result<Option<Change>> {
        let segment = &live.segment;
        if !self.is_worth_rewriting(table, segment)? {
            return Ok(None);
        }
        // Each row's place among the old values followed by the new.
        let len = segment.len() as u32;
        let mut places = simd::collect(0..len);
        self.rows.iter().zip(len..).for_each(|(&row, place)| places[row as usize] = place);
        let places = Rows::List(places);
        let column = |(&position, new): (&usize, &Vector)| {
            let old = segment.column(position).read(&Rows::Range(0..len))?;
            let layout = table.columns[position].data_type.layout();
            Ok((position, VectorBuilder::concat(layout, [&old, new].into_iter()).take(&places)))
        };
        let columns = self.columns.iter().zip(&self.values).map(column).collect::<Result<_>>()?;
        Ok(Some(Change::Rewrite { segment: live.clone(), columns }))
    }

    fn is_worth_rewriting(&self, table: &TableDef, segment: &Segment) -> Result<bool> {
        let mut cost = REWRITE_FILE_COST;
        for &position in &self.columns {
            let is_text = table.columns[position].data_type.layout() == Layout::Text;
            let is_plain_text = is_text && segment.column(position).dictionary()?.is_none();
            cost += segment.len() * if is_plain_text { REWRITE_TEXT_COST } else { 1 };
        }
        Ok(cost <= self.rows.len() * table.columns.len() * MOVE_COST)
    }
}

impl Viewed {
    fn at(self, site: &Site) -> Result<LiveSegment> {
        site.viewed(self.view, self.position)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Read {
    segment: Viewed,
    #[serde(with = "packed")]
    rows: Vec<u32>,
    columns: Vec<usize>,
}

impl Errand for Read {
    type Reply = Vec<Vector>;
    const EFFECT: Effect = Effect::Reads;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        pages::read(&self.segment.at(site)?.segment, &Rows::List(self.rows), &self.columns)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Delete {
    segment: Viewed,
    #[serde(with = "packed")]
    rows: Vec<u32>,
}

impl Errand for Delete {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<()> {
        site.change(Change::Delete { segment: self.segment.at(site)?.segment, rows: self.rows })
    }
}

/// Deletes a few rows by their IDs, which ascend.
#[derive(Serialize, Deserialize)]
pub struct Erase(Vec<RowId>);

impl Errand for Erase {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<()> {
        let (hashes, mut found) = (simd::map(&self.0, |id| id.hash), 0);
        for live in site.shard().iter() {
            let candidates = live.rows_with(&hashes)?;
            if candidates.is_empty() {
                continue;
            }
            let named = candidates.iter().zip(live.segment.row_ids(&candidates)?);
            let rows: Vec<_> =
                named.filter(|(_, id)| self.0.binary_search(id).is_ok()).map(|(row, _)| row).collect();
            found += rows.len();
            if !rows.is_empty() {
                site.change(Change::Delete { segment: live.segment.clone(), rows })?;
            }
        }
        let gone = || Error::new(Code::Internal, format!("a locked row of \"{}\" has gone", site.table.name));
        if found == self.0.len() { Ok(()) } else { Err(gone()) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rewrite {
    segment: Viewed,
    updates: Arc<Updates>,
}

impl Errand for Rewrite {
    type Reply = bool;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<bool> {
        let change = self.updates.rewritten(site.table, &self.segment.at(site)?)?;
        Ok(change.map(|change| site.change(change)).transpose()?.is_some())
    }
}
