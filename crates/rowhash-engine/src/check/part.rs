//! Verifies one copy's rows of one table.
//!
//! Invariant: a segment whose checksums fail is not read any further.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use rayon::prelude::*;
use rowhash_amp::{LiveSegment, Parcel, RowId, Segment};
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{
    AmpId, Bounds, Code, Collation, Error, HashRange, Result, Rows, TableDef, TableKind, TableMap, Vector,
};

use crate::fingerprint;
use crate::write::Constraints;

/// The search for duplicates takes about this many rows of each overlapping segment at a time.
const RANGE_ROWS: usize = 1 << 14;

pub struct Part<'a> {
    /// The copy's.
    pub directory: &'a Path,
    pub table: &'a TableDef,
    pub shard: &'a [LiveSegment],
    /// `None` if the rows may be older than the catalog, whose map and constraints then need not hold of them.
    pub duty: Option<Duty<'a>>,
}

/// Which rows a copy in service may have.
pub struct Duty<'a> {
    pub map: TableMap<'a>,
    pub amp: AmpId,
    pub is_primary: bool,
}

/// A live row that shares its row hash with another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    fingerprint: u64,
    segment: usize,
    row: u32,
}

impl Part<'_> {
    /// With a digest of the rows if there is no fault.
    pub fn check(&self) -> (Vec<Error>, Option<u128>) {
        let check = |live: &LiveSegment| {
            let damage: Vec<_> = live.segment.verify().filter_map(Result::err).collect();
            if damage.is_empty() { self.check_rows(live).map_err(|fault| vec![fault]) } else { Err(damage) }
        };
        let (mut faults, mut sound, mut digest) = (Vec::new(), Vec::new(), 0);
        for (live, found) in self.shard.iter().zip(self.shard.par_iter().map(check).collect::<Vec<_>>()) {
            match found {
                Ok(sum) => {
                    sound.push(live);
                    digest += sum;
                }
                Err(found) => faults.extend(found),
            }
        }
        faults.extend(self.duplicates(&sound).unwrap_or_else(|error| vec![error]));
        let digest = faults.is_empty().then_some(digest);
        (faults, digest)
    }

    /// Gives the sum of its live rows' fingerprints.
    fn check_rows(&self, live: &LiveSegment) -> Result<u128> {
        let (segment, TableDef { columns, primary_index, .. }) = (&*live.segment, self.table);
        let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(self.fault(segment, why)) };
        let mut hasher = RowHasher::new(primary_index.columns.iter().map(|&at| columns[at].data_type));
        let HashRange { first, last } = segment.hash_range();
        let constraints = self.duty.as_ref().filter(|_| self.table.band_column().is_some());
        let constraints =
            constraints.map(|_| Constraints::of(&self.table.clone().into(), None)).transpose()?;
        // Without a request there is no telling how wide a hash bucket is.
        let constraints = constraints.filter(|it| !it.needs_request);
        let (mut previous, mut digest) = (RowId { hash: first, uniqueness: i64::MIN }, 0);
        for start in (0..segment.len()).step_by(BATCH_ROWS) {
            let range = start as u32..segment.len().min(start + BATCH_ROWS) as u32;
            let mut rows = Parcel::of_rows(self.table, segment, &Rows::Range(range.clone()), None)?;
            let key: Vec<_> = primary_index.columns.iter().map(|&at| &rows.columns[at]).collect();
            require(
                key.is_empty() || hasher.hash(&key) == rows.hashes,
                "a row hash is not that of the row's primary index",
            )?;
            let ids = rows.row_ids();
            let is_ordered = [previous].iter().chain(&ids).is_sorted_by(|a, b| a < b);
            previous = ids[ids.len() - 1];
            require(is_ordered && previous.hash <= last, "its rows are not in row-hash order")?;

            let is_banded = |keys: Vec<i64>| segment.band().union(Bounds::of(&keys)) == segment.band();
            require(
                self.table.band_keys(&rows.columns).is_none_or(is_banded),
                "it has a row outside its band",
            )?;

            // Deleted rows may be of buckets that have since moved, or older than a constraint.
            if let Some(deleted) = &live.deleted {
                rows = rows.take(&Rows::List(deleted.live_places(&Vec::from_iter(range))));
            }
            digest += fingerprint::of_stored_rows(&rows).into_iter().map(u128::from).sum::<u128>();
            let Some(Duty { map, amp, is_primary }) = &self.duty else { continue };
            require(
                map.amps_of(&rows.hashes).iter().all(|owner| owner == amp),
                "it has a row that belongs on another AMP",
            )?;
            require(
                *is_primary || self.table.has_fallback(),
                "it is in a fallback copy, and its table has NO FALLBACK",
            )?;
            if let Some(constraints) = &constraints
                && let Some((stored, own)) = rows.columns.split_last().filter(|_| !rows.is_empty())
            {
                let is_right =
                    constraints.band_keys(own).is_ok_and(|keys| keys.widened() == stored.widened());
                require(is_right, "it has a row that is filed under another partition")?;
            }
            let mut required = columns.iter().zip(&rows.columns).filter(|(column, _)| !column.nullable);
            if let Some((column, _)) =
                required.find(|(_, values)| values.nulls.iter().flatten().any(|&null| null))
            {
                return Err(self.fault(segment, format!("NOT NULL column \"{}\" has a NULL", column.name)));
            }
        }
        Ok(digest)
    }

    /// A fault for each segment with a row that repeats an earlier one, where none may.
    fn duplicates(&self, segments: &[&LiveSegment]) -> Result<Vec<Error>> {
        let TableDef { kind, columns, primary_index, .. } = self.table;
        let rule = match kind {
            _ if self.duty.is_none() => None,
            _ if self.table.id.is_subtable() && primary_index.unique => {
                Some((primary_index.columns.clone(), "unique secondary index value"))
            }
            _ if primary_index.unique => Some((primary_index.columns.clone(), "unique primary index value")),
            TableKind::Set | TableKind::SetByDefault => Some(((0..columns.len()).collect(), "row")),
            TableKind::Multiset => None,
        };
        let within = |range| {
            let shared = rows_sharing_a_hash(segments, range)?;
            let mut found = Vec::from_iter(
                repeated_ids(segments, &shared)?.map(|(later, earlier)| (later, (earlier, "row ID"))),
            );
            if let Some((identity, what)) = &rule {
                let repeats = self.repeats(segments, identity, &shared)?;
                found.extend(repeats.into_iter().map(|(later, earlier)| (later, (earlier, *what))));
            }
            Ok(found)
        };
        let found = ranges(segments)?.into_par_iter().map(within);
        let found: BTreeMap<_, _> = found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let fault = |(later, (earlier, what)): (usize, (usize, &str))| {
            let why = format!("it repeats a {what} of {}", self.file(&segments[earlier].segment));
            self.fault(&segments[later].segment, why)
        };
        Ok(found.into_iter().map(fault).collect())
    }

    /// Each segment that repeats an identity among its `shared` rows, and a segment that had it before.
    fn repeats(
        &self,
        segments: &[&LiveSegment],
        identity: &[usize],
        shared: &[Vec<u32>],
    ) -> Result<BTreeMap<usize, usize>> {
        let collations = identity.iter().map(|&at| self.table.columns[at].data_type.collation());
        let collations: Vec<Collation> = collations.collect();
        let identify = |at: usize, rows: &[u32]| {
            read(&segments[at].segment, identity.iter().copied(), &Rows::List(rows.to_vec()))
        };

        let mut suspects = Vec::new();
        for (segment, rows) in shared.iter().enumerate() {
            for rows in rows.chunks(BATCH_ROWS) {
                let prints = fingerprint::of_rows(identify(segment, rows)?.iter().zip(collations.clone()));
                let suspect = |(fingerprint, &row)| Suspect { fingerprint, segment, row };
                suspects.extend(prints.into_iter().zip(rows).map(suspect));
            }
        }
        suspects.sort_unstable();

        let mut found = BTreeMap::new();
        for alike in suspects.chunk_by(|a, b| a.fingerprint == b.fingerprint).filter(|alike| alike.len() > 1)
        {
            // Fingerprints can collide, so values decide.
            let mut distinct: Vec<(usize, Vec<Vector>)> = Vec::new();
            for &Suspect { segment, row, .. } in alike {
                let values = identify(segment, &[row])?;
                let is_equal = |other: &[Vector]| {
                    (0..values.len())
                        .all(|at| values[at].compare_rows(0, &other[at], 0, collations[at]).is_eq())
                };
                match distinct.iter().find(|(_, other)| is_equal(other)) {
                    Some(&(earlier, _)) => _ = found.insert(segment, earlier),
                    None => distinct.push((segment, values)),
                }
            }
        }
        Ok(found)
    }

    fn file(&self, segment: &Segment) -> String {
        let paths: Vec<_> = segment.paths().map(|path| path.display().to_string()).collect();
        if paths.is_empty() {
            return self.directory.join("log").display().to_string();
        }
        paths.join(" or ")
    }

    fn fault(&self, segment: &Segment, why: impl Display) -> Error {
        Error::new(Code::Damaged, format!("{} is damaged: {why}", self.file(segment)))
            .detail(format!("It holds rows of table \"{}\".", self.table.name))
    }
}

pub fn read(segment: &Segment, columns: impl Iterator<Item = usize>, rows: &Rows) -> Result<Vec<Vector>> {
    columns.map(|position| segment.column(position).read(rows)).collect()
}

/// Each segment with a row ID among its `shared` rows that an earlier one has too, and that one.
fn repeated_ids(
    segments: &[&LiveSegment],
    shared: &[Vec<u32>],
) -> Result<impl Iterator<Item = (usize, usize)>> {
    let mut ids = Vec::new();
    for (at, (live, rows)) in
        segments.iter().zip(shared).enumerate().filter(|(_, (_, rows))| !rows.is_empty())
    {
        ids.extend(live.segment.row_ids(&Rows::List(rows.clone()))?.into_iter().map(|id| (id, at)));
    }
    ids.sort();
    let pairs = ids.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    Ok(BTreeMap::from_iter(pairs.map(|pair| (pair[1].1, pair[0].1))).into_iter())
}

/// Ranges that cover every row. They are cut by the rows themselves, so that skew does not swell one.
fn ranges(segments: &[&LiveSegment]) -> Result<Vec<HashRange>> {
    let mut cuts = vec![0];
    for LiveSegment { segment, .. } in segments {
        let rows = (0..segment.len() as u32).step_by(RANGE_ROWS).skip(1).collect();
        cuts.extend(segment.hashes()?.read(&Rows::List(rows)));
    }
    cuts.sort_unstable();
    cuts.dedup();
    let lasts = cuts[1..].iter().map(|next| next - 1).chain([u32::MAX]);
    Ok(cuts.iter().zip(lasts).map(|(&first, last)| HashRange { first, last }).collect())
}

/// For each segment, its live rows within `range` whose row hash another live row has.
fn rows_sharing_a_hash(segments: &[&LiveSegment], range: HashRange) -> Result<Vec<Vec<u32>>> {
    let mut all = Vec::new();
    for (at, LiveSegment { segment, deleted }) in segments.iter().enumerate() {
        let hashes = segment.hashes()?;
        let rows = Rows::Range(hashes.rows_in(range));
        let rows = deleted.as_ref().map(|marks| Rows::List(marks.keep_live(&rows))).unwrap_or(rows);
        all.extend(hashes.read(&rows).into_iter().zip(rows.iter()).map(|(hash, row)| (hash, at, row)));
    }
    // The stable sort merges runs that are already in order.
    all.sort();
    let mut shared = vec![Vec::new(); segments.len()];
    for &(_, at, row) in all.chunk_by(|a, b| a.0 == b.0).filter(|rows| rows.len() > 1).flatten() {
        shared[at].push(row);
    }
    Ok(shared)
}
