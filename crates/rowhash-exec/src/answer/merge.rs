//! Merges the sites' sorted rows, and applies the limit.
//!
//! Each site has a run of rows in hand. Whichever run ends first sets the bound: no row that is still to
//! come sorts before its last. The rows up to that bound are merged together and passed on.
//!
//! Invariant: every site's rows are sorted alike, and have the columns of [`part_columns`].

use std::cmp::Ordering;
use std::sync::Arc;

use rowhash_core::{ColumnId, Result, Rows, Vector, VectorBuilder};
use rowhash_plan::Program;
use rowhash_plan::logical::Limit;

use super::gather::Parts;
use crate::host::{Charge, Host};
use crate::route::Site;
use crate::sort::{Key, Order, partition_point, rows_within};
use crate::spool::Chunk;

pub struct Merge {
    program: Arc<Program>,
    host: Arc<dyn Host>,
    order: Vec<Key>,
    /// Each column's id, and where each sort key is among them.
    ids: Vec<ColumnId>,
    key_places: Vec<usize>,
    limit: Option<Limit>,
    runs: Vec<Run>,
    passed: usize,
    /// The row that reached the limit.
    last: Option<Vec<Vector>>,
    charge: Charge,
}

struct Run {
    site: Site,
    columns: Vec<Vector>,
    /// The rows that have not been merged.
    rest: std::ops::Range<usize>,
}

/// The columns of a site's part: the answer's, and then the sort keys that are not among them.
pub fn part_columns(program: &Program) -> Vec<ColumnId> {
    let mut ids = Vec::from_iter(program.outputs.iter().map(|(id, _)| *id));
    for key in program.order().0 {
        if !ids.contains(&key.column) {
            ids.push(key.column);
        }
    }
    ids
}

impl Merge {
    pub fn new(program: Arc<Program>, sites: &[Site], host: &Arc<dyn Host>) -> Self {
        let (ids, (order, limit)) = (part_columns(&program), program.order());
        let order = Key::all(order, &program.columns);
        let key_places = order.iter().filter_map(|key| ids.iter().position(|&id| id == key.column)).collect();
        let runs = sites.iter().map(|&site| Run { site, columns: Vec::new(), rest: 0..0 }).collect();
        let (host, charge) = (host.clone(), Charge::new(host));
        Self { program, host, order, ids, key_places, limit, runs, passed: 0, last: None, charge }
    }

    /// The next rows, of which there is at least one, or `None` at the end.
    pub fn next(&mut self, parts: &mut Parts) -> Result<Option<Vec<Vector>>> {
        if let Some(mut columns) = self.merge(parts)? {
            let kept = self.within_limit(&columns, parts.size);
            columns.truncate(self.program.outputs.len());
            if kept == columns[0].len() {
                return Ok(Some(columns));
            }
            self.runs.clear();
            if kept > 0 {
                return Ok(Some(columns.iter().map(|column| column.take(&Rows::all(kept))).collect()));
            }
        }
        // Only the end of its stream shows that a site has not failed.
        while let Some(&site) = parts.open.first() {
            self.host.interrupt().check()?;
            parts.next(site)?;
        }
        Ok(None)
    }

    fn compare(&self, a: &[Vector], a_row: usize, b: &[Vector], b_row: usize) -> Ordering {
        let keys = self.order.iter().zip(&self.key_places);
        let mut orderings = keys.map(|(key, &at)| key.compare(&a[at], a_row, &b[at], b_row));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn refill(&mut self, parts: &mut Parts) -> Result<()> {
        for run in self.runs.iter_mut().filter(|run| run.rest.is_empty()) {
            run.columns = parts.next(run.site)?.unwrap_or_default();
            run.rest = 0..run.columns.first().map_or(0, Vector::len);
        }
        self.runs.retain(|run| !run.rest.is_empty());
        self.charge.subtract(self.charge.bytes());
        self.charge.add(self.runs.iter().flat_map(|run| &run.columns).map(super::own_bytes).sum())
    }

    fn merge(&mut self, parts: &mut Parts) -> Result<Option<Vec<Vector>>> {
        self.refill(parts)?;
        let by_last =
            |a: &&Run, b: &&Run| self.compare(&a.columns, a.rest.end - 1, &b.columns, b.rest.end - 1);
        let Some(bound) = self.runs.iter().min_by(by_last) else { return Ok(None) };
        let up_to_bound = |run: &Run| {
            partition_point(run.rest.clone(), |row| {
                self.compare(&run.columns, row, &bound.columns, bound.rest.end - 1).is_le()
            }) - run.rest.start
        };
        let lengths = Vec::from_iter(self.runs.iter().map(up_to_bound));
        let mut taken = Vec::new();
        for (run, &len) in self.runs.iter_mut().zip(&lengths).filter(|(_, len)| **len > 0) {
            let rows = Rows::Range(run.rest.start as u32..(run.rest.start + len) as u32);
            run.rest.start += len;
            taken.push(match len == run.columns[0].len() {
                true => std::mem::take(&mut run.columns),
                false => run.columns.iter().map(|column| column.take(&rows)).collect(),
            });
        }
        if taken.len() == 1 {
            return Ok(taken.pop());
        }
        let types = &self.program.columns;
        let column = |(at, &id): (usize, &ColumnId)| {
            (
                id,
                VectorBuilder::concat(types.data_type(id).layout(), taken.iter().map(|columns| &columns[at])),
            )
        };
        let columns = self.ids.iter().enumerate().map(column).collect();
        let all = Chunk { len: lengths.iter().sum(), columns, ..Chunk::default() };
        let rows = Order::new(&all, &self.order).sorted(self.host.interrupt())?;
        Ok(Some(all.columns.iter().map(|(_, column)| column.take(&rows)).collect()))
    }

    /// How many of the next rows the limit keeps, in an answer that would have `size` without it.
    fn within_limit(&mut self, columns: &[Vector], size: usize) -> usize {
        let len = columns[0].len();
        let Some(limit) = self.limit else { return len };
        let room = rows_within(limit.size, size) - self.passed;
        let counted = room.min(len);
        self.passed += counted;
        if limit.with_ties && (1..=len).contains(&room) {
            self.last =
                Some(columns.iter().map(|column| column.take(&Rows::List(vec![room as u32 - 1]))).collect());
        }
        let ties = |last: &Vec<Vector>| {
            partition_point(counted..len, |row| self.compare(columns, row, last, 0).is_eq())
        };
        self.last.as_ref().map_or(counted, ties)
    }
}
