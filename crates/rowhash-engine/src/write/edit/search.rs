//! Finds stored rows by all their values.
//!
//! Invariant: no row is paired twice, however many are equal.

use rowhash_amp::LiveSegment;
use rowhash_core::vector::{BATCH_ROWS, IntTest};
use rowhash_core::{Bounds, Collation, Result, Rows, TableDef, Values, Vector};

use crate::fingerprint;
use crate::write::chunk::Chunk;
use crate::write::pages;

/// With more candidates than this for each row, columns are tested before they are read.
const CANDIDATES_READ_MAX: usize = 16;

/// Pairs each of some rows, in row-hash order, with a stored row that is exactly equal to it.
pub struct Search<'a> {
    table: &'a TableDef,
    rows: &'a Chunk,
    /// If the table is clustered, each row's band key and hash, in order.
    by_band: Option<Vec<(i64, u32)>>,
    /// Each row's fingerprint and position, in order. Among equal fingerprints, the paired rows come first.
    prints: Vec<(u64, u32)>,
    /// At the first of some equal fingerprints, how many of them are paired.
    paired: Vec<u32>,
    unpaired: usize,
}

impl<'a> Search<'a> {
    pub fn new(table: &'a TableDef, rows: &'a Chunk) -> Self {
        let mut prints: Vec<_> = fingerprint::of_exact_rows(&rows.columns).into_iter().zip(0..).collect();
        prints.sort_unstable();
        let keys = table.band_keys(&rows.columns);
        let mut by_band = keys.map(|keys| Vec::from_iter(keys.into_iter().zip(rows.hashes.iter().copied())));
        by_band.iter_mut().for_each(|rows| rows.sort_unstable());
        Self { table, rows, by_band, prints, paired: vec![0; rows.len()], unpaired: rows.len() }
    }

    /// Offers `take` each live row, in order, that equals a row without a partner. It says whether that was free.
    pub fn within(&mut self, live: &LiveSegment, mut take: impl FnMut(u32) -> bool) -> Result<()> {
        if self.unpaired == 0 {
            return Ok(());
        }
        let columns = &self.rows.columns;
        for rows in self.candidates(live)?.chunks(BATCH_ROWS) {
            let all = Vec::from_iter(0..columns.len());
            let stored = pages::read(&live.segment, &Rows::List(rows.into()), &all)?;
            for (at, print) in fingerprint::of_exact_rows(&stored).into_iter().enumerate() {
                let first = self.prints.partition_point(|(own, _)| *own < print);
                let next = first + self.paired.get(first).map_or(0, |&count| count as usize);
                let is_equal = |&(_, row): &(u64, u32)| {
                    let mut pairs = columns.iter().zip(&stored);
                    pairs.all(|(own, theirs)| {
                        own.compare_rows(row as usize, theirs, at, Collation::Binary).is_eq()
                    })
                };
                let found =
                    self.prints[next..].iter().take_while(|(own, _)| *own == print).position(is_equal);
                if let Some(found) = found.filter(|_| take(rows[at])) {
                    self.prints.swap(next, next + found);
                    self.paired[first] += 1;
                    self.unpaired -= 1;
                }
            }
        }
        Ok(())
    }

    /// The positions of the rows that have no partner.
    pub fn finish(self) -> Vec<u32> {
        let (mut rows, mut paired_end) = (Vec::with_capacity(self.unpaired), 0);
        for (at, (&(_, row), &paired)) in self.prints.iter().zip(&self.paired).enumerate() {
            paired_end = paired_end.max(at + paired as usize);
            rows.extend((at >= paired_end).then_some(row));
        }
        rows
    }

    fn candidates(&self, live: &LiveSegment) -> Result<Vec<u32>> {
        let in_band = self.by_band.as_ref().map(|rows| {
            let Bounds { min, max } = live.segment.band();
            &rows[rows.partition_point(|(key, _)| *key < min)..rows.partition_point(|(key, _)| *key <= max)]
        });
        let mut rows = match in_band {
            Some([]) => return Ok(Vec::new()),
            _ if self.table.has_no_index() => live.live_rows(0..live.segment.len() as u32),
            None => live.rows_with(&self.rows.hashes)?,
            Some(rows) => {
                let mut hashes = Vec::from_iter(rows.iter().map(|(_, hash)| *hash));
                hashes.sort_unstable();
                live.rows_with(&hashes)?
            }
        };
        // An entry ends in its row's uniqueness value.
        for (position, column) in self.rows.columns.iter().enumerate().rev() {
            if let Vector { values: Values::Int(values, _), nulls: None } = column
                && rows.len() > CANDIDATES_READ_MAX * self.rows.len()
            {
                let test = IntTest::Between(Bounds::of(values));
                rows = Rows::List(live.segment.column(position).select(&test, &rows)?);
            }
        }
        Ok(rows.iter().collect())
    }
}
