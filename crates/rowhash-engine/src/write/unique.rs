//! Finds rows that repeat a unique primary index, or a whole row of a SET table.
//!
//! Rows can be equal only if their row hashes are, so only the rows of one hash are ever compared.
//! They are sorted by value, which costs next to nothing for a few rows and stays cheap for many,
//! and a stored row is then sought among them by bisection.
//!
//! Invariant: values decide, under their collations and with NULL equal to NULL. No hash does.

use std::cmp::Ordering;
use std::ops::Range;

use rowhash_amp::{LiveSegment, Segment};
use rowhash_core::exact::Departure;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Bounds, Code, Collation, Error, Layout, Result, Rows, TableDef, TableKind, Vector, simd};
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::courier::Site;
use crate::fingerprint;

/// What becomes of a row that repeats another.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duplicates {
    /// It is an error.
    Refused,
    /// A SET table leaves it out, unless its primary index is unique. For INSERT SELECT and loads.
    Dropped,
    /// Any table leaves it out, as well as a row that repeats a unique index value. For FastLoad.
    Discarded,
    /// There can be none, so nothing is checked.
    Impossible,
}

/// What must not repeat in a table.
pub struct Uniqueness<'a> {
    table: &'a TableDef,
    /// The columns that identify a row, those likeliest to tell two rows apart cheaply first.
    columns: Vec<(usize, Collation)>,
    drops_duplicates: bool,
}

impl<'a> Uniqueness<'a> {
    /// `None` if anything may repeat.
    pub fn of(table: &'a TableDef, duplicates: Duplicates) -> Option<Self> {
        let index = &table.primary_index;
        let mut columns = match table.kind {
            _ if duplicates == Duplicates::Impossible => return None,
            _ if index.unique => index.columns.clone(),
            TableKind::Multiset if duplicates != Duplicates::Discarded || table.keeps_arrival_order() => {
                return None;
            }
            _ => (0..table.columns.len()).collect(),
        };
        let type_of = |position: usize| table.columns[position].data_type;
        columns.sort_by_key(|&at| (index.columns.contains(&at), type_of(at).layout() == Layout::Text));
        Some(Self {
            table,
            columns: columns.into_iter().map(|at| (at, type_of(at).collation())).collect(),
            drops_duplicates: duplicates == Duplicates::Discarded
                || !index.unique && duplicates == Duplicates::Dropped,
        })
    }

    /// The same rule, which leaves a repeated row out instead of failing.
    pub fn dropping(self) -> Self {
        Self { drops_duplicates: true, ..self }
    }

    /// Those of `rows` that may join the site's, unless that is all of them.
    pub fn sift(site: &Site, rows: &Chunk, duplicates: Duplicates) -> Result<Option<Vec<u32>>> {
        let Some(rule) = Uniqueness::of(site.table, duplicates) else { return Ok(None) };
        let (mut check, shard) = (rule.check(rows)?, site.shard());
        match site
            .table
            .clustering
            .as_ref()
            .filter(|it| it.keeps_equals_together())
            .and(site.table.band_keys(&rows.columns))
        {
            Some(keys) => {
                let band = Bounds::of(&keys);
                check.against_shard(&Vec::from_iter(
                    shard.iter().filter(|it| it.segment.band().overlaps(band)).cloned(),
                ))?;
            }
            None => check.against_shard(&shard)?,
        }
        Ok(check.finish())
    }

    /// The positions of the columns that identify a row.
    pub fn positions(&self) -> Vec<usize> {
        self.columns.iter().map(|&(position, _)| position).collect()
    }

    /// The columns of `rows` that identify them.
    pub fn identity<'c>(&self, rows: &'c Chunk) -> Vec<&'c Vector> {
        self.columns.iter().map(|&(position, _)| &rows.columns[position]).collect()
    }

    /// The same columns of stored rows.
    fn stored_identity(&self, segment: &Segment, rows: &Rows) -> Result<Vec<Vector>> {
        self.columns.iter().map(|&(position, _)| segment.column(position).read(rows)).collect()
    }

    /// A number for each row that equal rows share and others seldom do.
    pub fn fingerprints(&self, identity: &[impl AsRef<Vector>]) -> Vec<u64> {
        let collations = self.columns.iter().map(|&(_, collation)| collation);
        fingerprint::of_rows(identity.iter().map(AsRef::as_ref).zip(collations))
    }

    /// Checks rows in row-hash order against each other. Of equal rows the first is kept.
    pub fn check<'c>(&'c self, rows: &'c Chunk) -> Result<Check<'c>> {
        let mut check = Check {
            rule: self,
            rows,
            identity: self.identity(rows),
            by_value: Vec::new(),
            keep: vec![true; rows.len()],
        };
        let mut by_value: Vec<u32> = (0..rows.len() as u32).collect();
        let mut rest = &mut by_value[..];
        for hashes in rows.hashes.chunk_by(u32::eq) {
            let run = rest.split_off_mut(..hashes.len()).expect("each row has a hash");
            // A sort must compare every two rows that it leaves side by side.
            let mut has_equals = false;
            run.sort_by(|&a, &b| {
                let order = check.compare(a, &check.identity, b as usize);
                has_equals |= order.is_eq();
                order
            });
            for pair in run.windows(2).filter(|_| has_equals) {
                if check.compare(pair[0], &check.identity, pair[1] as usize).is_eq() {
                    check.reject(pair[1], "Two of the new rows")?;
                }
            }
        }
        Ok(Check { by_value, ..check })
    }
}

pub struct Check<'a> {
    rule: &'a Uniqueness<'a>,
    rows: &'a Chunk,
    identity: Vec<&'a Vector>,
    /// The rows by hash and then by value.
    by_value: Vec<u32>,
    keep: Vec<bool>,
}

impl Check<'_> {
    /// Checks against those live rows that have the hash of a new row.
    pub fn against_shard(&mut self, shard: &[LiveSegment]) -> Result<()> {
        let mut repeated = Vec::new();
        for live in shard {
            self.each_equal_in(live, |row, _| repeated.push(row))?;
        }
        self.reject_stored(repeated)
    }

    /// Checks against the identity of some stored rows.
    pub fn against(&mut self, stored: &Chunk) -> Result<()> {
        let mut repeated = Vec::new();
        self.each_equal(&stored.hashes, &stored.columns, |row, _| repeated.push(row));
        self.reject_stored(repeated)
    }

    fn reject_stored(&mut self, repeated: Vec<u32>) -> Result<()> {
        repeated.into_iter().try_for_each(|row| self.reject(row, "A new row and a stored row"))
    }

    /// Tells `found` of each of these rows that equals a live row of the segment, and of that row.
    fn each_equal_in(&self, live: &LiveSegment, mut found: impl FnMut(u32, u32)) -> Result<()> {
        let LiveSegment { segment, deleted } = live;
        let range = segment.hash_range();
        let mut probes = self.rows.hashes[self.rows_between(range.first, range.last)].to_vec();
        probes.dedup();
        if probes.is_empty() {
            return Ok(());
        }
        let matches = segment.hashes()?.matches(&probes);
        let is_live = |row: &u32| !deleted.as_ref().is_some_and(|deleted| deleted.contains(*row));
        let mut stored = matches.iter().flat_map(|found| {
            let hash = probes[found.probe as usize];
            (found.start..found.end).filter(is_live).map(move |row| (row, hash))
        });
        loop {
            let (rows, hashes): (Vec<u32>, Vec<u32>) = stored.by_ref().take(BATCH_ROWS).unzip();
            if rows.is_empty() {
                return Ok(());
            }
            let columns = self.rule.stored_identity(segment, &Rows::List(rows.clone()))?;
            self.each_equal(&hashes, &columns, |row, place| found(row, rows[place]));
        }
    }

    /// As [`Self::each_equal_in`], for the hashes and identity of some stored rows.
    fn each_equal(&self, hashes: &[u32], identity: &[Vector], mut found: impl FnMut(u32, usize)) {
        let mut stored_rows = 0..hashes.len();
        for hashes in hashes.chunk_by(u32::eq) {
            let run = &self.by_value[self.rows_between(hashes[0], hashes[0])];
            for stored_row in stored_rows.by_ref().take(hashes.len()) {
                let order = |&row: &u32| self.compare(row, identity, stored_row);
                let first = run.get(run.partition_point(|row| order(row).is_lt()));
                if let Some(&row) = first.filter(|row| order(row).is_eq()) {
                    found(row, stored_row);
                }
            }
        }
    }

    pub fn first_kept(&self) -> Option<usize> {
        self.keep.iter().position(|&keep| keep)
    }

    /// The rows to keep; `None` if that is all of them.
    pub fn finish(self) -> Option<Vec<u32>> {
        self.keep.contains(&false).then(|| simd::positions(&self.keep))
    }

    fn rows_between(&self, first: u32, last: u32) -> Range<usize> {
        let hashes = &self.rows.hashes;
        hashes.partition_point(|&hash| hash < first)..hashes.partition_point(|&hash| hash <= last)
    }

    #[inline]
    fn compare(&self, row: u32, other: &[impl AsRef<Vector>], other_row: usize) -> Ordering {
        for ((mine, theirs), &(_, collation)) in self.identity.iter().zip(other).zip(&self.rule.columns) {
            let order = mine.compare_rows(row as usize, theirs.as_ref(), other_row, collation);
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    /// Leaves a duplicate out, or fails. `pair` names the two equal rows.
    fn reject(&mut self, row: u32, pair: &str) -> Result<()> {
        if self.rule.drops_duplicates {
            self.keep[row as usize] = false;
            return Ok(());
        }
        let TableDef { name, kind, columns, primary_index, .. } = self.rule.table;
        let key = primary_index.columns.iter().map(|&position| {
            let value = self.rows.columns[position].value(row as usize);
            format!("{} = {}", columns[position].name, value.literal(columns[position].data_type))
        });
        let key = key.collect::<Vec<_>>().join(", ");
        if self.rule.table.id.is_subtable() {
            let index = primary_index.name.as_ref().map_or(String::new(), |index| format!(" \"{index}\""));
            let message =
                format!("duplicate value in unique secondary index{index} of table \"{name}\": {key}");
            return Err(Error::new(Code::DuplicateUniqueSecondaryKey, message)
                .detail("Two rows would have this value."));
        }
        if primary_index.unique {
            let message = format!("duplicate unique primary index value in table \"{name}\": {key}");
            return Err(Error::new(Code::DuplicateUniquePrimaryKey, message)
                .detail(format!("{pair} have this value."))
                .hint("Remove one of the rows, or create the table with a non-unique PRIMARY INDEX."));
        }
        let hint = match kind {
            TableKind::Set => "Remove the duplicate, or create the table as MULTISET to keep both.".into(),
            _ => format!(
                "Declare the table SET, so that bulk inserts drop duplicates, or MULTISET to keep them. In \
                 a bulk insert, {}",
                Departure::DroppedDuplicates.hint()
            ),
        };
        Err(Error::new(Code::DuplicateRow, format!("duplicate row in SET table \"{name}\""))
            .detail(format!("{pair} have {key} and are equal in every column."))
            .hint(hint))
    }
}
