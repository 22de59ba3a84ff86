//! Verifies everything that a database stores: the bytes, and the promises that queries rely on.
//!
//! Opening a database has already verified the catalog and the logs, since it reads
//! them whole. Segments are read only when needed, so damage to one may lie unnoticed until now.
//!
//! Invariant: a fault names its file, and does not stop the other files from being checked.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rowhash_amp::{LiveSegment, Segment, Shard};
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{
    AmpId, AmpMap, Code, Collation, Error, HashRange, Result, RowHash, Rows, TableDef, TableKind, Vector,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::write::index;
use crate::{Database, fingerprint};

/// The search for duplicates takes about this many rows of each overlapping segment at a time.
const RANGE_ROWS: usize = 1 << 14;

/// What [`Database::check`] read and found.
#[derive(Debug, Default)]
pub struct Checked {
    pub tables: usize,
    pub segments: usize,
    /// Not counting deleted ones.
    pub rows: u64,
    /// The first fault of each file that has any. A sound database has none.
    pub faults: Vec<Error>,
}

impl Database {
    /// Reads every committed row, verifying checksums, row hashes, row order, placement on AMPs,
    /// NOT NULL, SET, unique indexes, and that each secondary index matches its table. It reads a
    /// snapshot and holds up no writer.
    pub fn check(&self) -> Result<Checked> {
        let (tables, map) = (self.store().committed_tables(), &self.amp_map());
        let parts = tables.iter().flat_map(|(table, shards)| {
            map.amps().zip(shards).map(|(amp, shard)| Part {
                directory: &self.store().directory,
                map,
                table,
                amp,
                shard,
            })
        });
        let parts: Vec<_> = parts.collect();
        let segments = parts.iter().flat_map(|part| part.shard);
        let rows = parts.iter().filter(|part| !part.table.id.is_subtable()).flat_map(|part| part.shard);
        let faults = self.run(|| {
            let mut faults: Vec<_> = parts.par_iter().flat_map(Part::faults).collect();
            faults.extend(tables.chunk_by(|_, (next, _)| next.id.is_subtable()).flat_map(index_faults));
            Ok(faults)
        })?;
        Ok(Checked {
            tables: tables.iter().filter(|(table, _)| !table.id.is_subtable()).count(),
            segments: segments.count(),
            rows: rows.map(|live| live.len() as u64).sum(),
            faults,
        })
    }
}

/// Compares a table, which is first, with each of its subtables. What cannot be read has a fault already.
fn index_faults(family: &[(Arc<TableDef>, Vec<Shard>)]) -> Vec<Error> {
    let (table, rows) = &family[0];
    let faults = table.subtables().zip(&family[1..]).filter_map(|((index, subtable), (_, entries))| {
        let wanted = digest(&subtable, rows, |segment, rows| index::entries(&index.columns, segment, rows));
        let stored =
            digest(&subtable, entries, |segment, rows| read(segment, 0..subtable.columns.len(), rows));
        (wanted.ok()? != stored.ok()?).then(|| index::mismatch(table, index.number))
    });
    faults.collect()
}

/// A sum over the entries of all live rows, which does not depend on their order.
fn digest(
    subtable: &TableDef,
    shards: &[Shard],
    entries: impl Fn(&Segment, &Rows) -> Result<Vec<Vector>> + Sync,
) -> Result<u128> {
    let collations = subtable.columns.iter().map(|column| column.data_type.collation());
    let of_rows = |live: &LiveSegment, rows: Rows| {
        let prints = fingerprint::of_rows(entries(&live.segment, &rows)?.iter().zip(collations.clone()));
        // Hashed again, so that two faults cannot cancel.
        Ok(prints.into_iter().map(|print| u128::from(xxh3_64(&print.to_le_bytes()))).sum::<u128>())
    };
    let of_segment = |live| index::live_rows(live).map(|rows| of_rows(live, rows)).sum::<Result<u128>>();
    shards.par_iter().flat_map(|shard| shard.par_iter()).map(of_segment).sum()
}

/// One AMP's rows of one table.
struct Part<'a> {
    directory: &'a Path,
    map: &'a AmpMap,
    table: &'a TableDef,
    amp: AmpId,
    shard: &'a [LiveSegment],
}

/// A live row that shares its row hash with another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    fingerprint: u64,
    segment: usize,
    row: u32,
}

impl Part<'_> {
    fn faults(&self) -> Vec<Error> {
        let faults_of = |live: &LiveSegment| {
            let damage: Vec<_> = live.segment.verify().filter_map(Result::err).collect();
            if damage.is_empty() { Vec::from_iter(self.check_rows(live).err()) } else { damage }
        };
        let faults: Vec<_> = self.shard.par_iter().map(faults_of).collect();
        let sound = self.shard.iter().zip(&faults).filter(|(_, faults)| faults.is_empty());
        let sound: Vec<_> = sound.map(|(live, _)| live).collect();
        let duplicates = self.duplicates(&sound).unwrap_or_else(|error| vec![error]);
        faults.into_iter().flatten().chain(duplicates).collect()
    }

    fn check_rows(&self, live: &LiveSegment) -> Result<()> {
        let (segment, TableDef { columns, primary_index, .. }) = (&*live.segment, self.table);
        let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(self.fault(segment, why)) };
        let mut hasher = RowHasher::new(primary_index.columns.iter().map(|&at| columns[at].data_type));
        let HashRange { first: mut previous, last } = segment.hash_range();
        for start in (0..segment.len()).step_by(BATCH_ROWS) {
            let rows = Rows::Range(start as u32..segment.len().min(start + BATCH_ROWS) as u32);
            let hashes = segment.hashes()?.read(&rows);
            let key = read(segment, primary_index.columns.iter().copied(), &rows)?;
            require(hasher.hash(&key) == hashes, "a row hash is not that of the row's primary index")?;
            let is_ordered = [previous].iter().chain(&hashes).chain([&last]).is_sorted();
            require(is_ordered, "its rows are not in row-hash order")?;
            previous = hashes[hashes.len() - 1];
            let is_owned = hashes.iter().all(|&hash| self.map.amp_of(RowHash(hash)) == self.amp);
            require(is_owned, "it has a row that belongs on another AMP")?;

            for (position, column) in columns.iter().enumerate() {
                let values = segment.column(position).read(&rows)?;
                let is_live = |row| live.deleted.as_ref().is_none_or(|marks| !marks.contains(row));
                let is_live_null = |(row, &is_null): (u32, &bool)| is_null && is_live(row);
                if !column.nullable && rows.iter().zip(values.nulls.iter().flatten()).any(is_live_null) {
                    return Err(
                        self.fault(segment, format!("NOT NULL column \"{}\" has a NULL", column.name))
                    );
                }
            }
        }
        Ok(())
    }

    /// A fault for each segment with a row that repeats an earlier one, where none may.
    fn duplicates(&self, segments: &[&LiveSegment]) -> Result<Vec<Error>> {
        let TableDef { kind, columns, primary_index, .. } = self.table;
        let (identity, what) = match kind {
            _ if self.table.id.is_subtable() => {
                (primary_index.columns.clone(), "unique secondary index value")
            }
            _ if primary_index.unique => (primary_index.columns.clone(), "unique primary index value"),
            TableKind::Set | TableKind::SetByDefault => ((0..columns.len()).collect(), "row"),
            TableKind::Multiset => return Ok(Vec::new()),
        };
        let found = ranges(segments)?.into_par_iter().map(|range| self.repeats(segments, &identity, range));
        let found: BTreeMap<_, _> = found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let fault = |(later, earlier): (usize, usize)| {
            let why = format!("it repeats a {what} of {}", self.file(&segments[earlier].segment));
            self.fault(&segments[later].segment, why)
        };
        Ok(found.into_iter().map(fault).collect())
    }

    /// Each segment that repeats an identity within `range`, and a segment that had it before.
    fn repeats(
        &self,
        segments: &[&LiveSegment],
        identity: &[usize],
        range: HashRange,
    ) -> Result<BTreeMap<usize, usize>> {
        let collations = identity.iter().map(|&at| self.table.columns[at].data_type.collation());
        let collations: Vec<Collation> = collations.collect();
        let identify = |at: usize, rows: &[u32]| {
            read(&segments[at].segment, identity.iter().copied(), &Rows::List(rows.to_vec()))
        };

        let mut suspects = Vec::new();
        for (segment, rows) in rows_sharing_a_hash(segments, range)?.iter().enumerate() {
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
            return format!("the log of AMP {} in {}", self.amp.0, self.directory.display());
        }
        paths.join(" or ")
    }

    fn fault(&self, segment: &Segment, why: impl Display) -> Error {
        Error::new(Code::Damaged, format!("{} is damaged: {why}", self.file(segment)))
            .detail(format!("It holds rows of table \"{}\".", self.table.name))
    }
}

fn read(segment: &Segment, columns: impl Iterator<Item = usize>, rows: &Rows) -> Result<Vec<Vector>> {
    columns.map(|position| segment.column(position).read(rows)).collect()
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

#[cfg(test)]
mod tests {
    use rowhash_amp::Change;
    use rowhash_core::DataType;

    use super::*;
    use crate::Options;

    /// Stores rows past every guard, on the AMP that is `amps_along` from the first one's owner.
    fn faults(key: &[i64], hashed: &[i64], values: Vector, amps_along: u16) -> String {
        let database = Database::temporary(&Options { amps: Some(2), ..Options::default() }).unwrap();
        let table = "CREATE SET TABLE t (k INTEGER, v INTEGER NOT NULL)";
        let rows = "INSERT INTO t VALUES (-1, 1), (-1, 2), (-1, 3); DELETE t WHERE v = 2";
        database.session().execute(&format!("{table}; {rows}")).unwrap();

        let (store, table) = (database.store(), database.table("t").unwrap());
        let hashes = RowHasher::new([DataType::Integer]).hash(&[Vector::ints(hashed.into())]);
        let epoch = store.epoch();
        let amp = epoch.amp(AmpId((epoch.map().amp_of(RowHash(hashes[0])).0 + amps_along) % 2));
        let segment = amp.write_segment(&table, &hashes, &[Vector::ints(key.into()), values]).unwrap();
        let transaction = store.next_transaction();
        amp.change(transaction, &table, Change::Insert(vec![segment])).unwrap();
        amp.commit_alone(transaction).unwrap();
        database.check().unwrap().faults.iter().map(Error::to_string).collect()
    }

    #[test]
    fn an_index_that_does_not_match_its_table_is_found() {
        let database = Database::temporary(&Options { amps: Some(1), ..Options::default() }).unwrap();
        let request = "CREATE TABLE t (k INTEGER, u INTEGER) UNIQUE INDEX (u); INSERT INTO t VALUES (1, 2)";
        database.session().execute(request).unwrap();
        let Checked { tables, rows, faults, .. } = database.check().unwrap();
        assert_eq!((tables, rows, faults.len()), (1, 1, 0));

        let (store, table) = (database.store(), database.table("t").unwrap());
        let epoch = store.epoch();
        let (amp, transaction) = (epoch.amp(AmpId(0)), store.next_transaction());
        amp.change(transaction, &table.subtables().next().unwrap().1.into(), Change::Clear).unwrap();
        amp.commit_alone(transaction).unwrap();
        assert!(
            database.check().unwrap().faults[0].to_string().contains("index 4 of table \"t\" is damaged")
        );
        assert_eq!(database.session().execute("DELETE t WHERE k = 1").unwrap_err().code(), Code::Damaged);
        database.session().execute("DROP INDEX (u) ON t; CREATE UNIQUE INDEX (u) ON t").unwrap();
        assert!(database.check().unwrap().faults.is_empty());
    }

    #[test]
    fn rows_that_break_a_promise_are_found_though_their_checksums_are_right() {
        let ints = |values: &[i64]| Vector::ints(values.into());
        assert_eq!(faults(&[-1, -1], &[-1, -1], ints(&[2, 4]), 0), "");
        assert!(faults(&[-1], &[-1], ints(&[3]), 0).contains("repeats a row"));
        assert!(faults(&[-2, -2], &[-2, -2], ints(&[3, 3]), 0).contains("repeats a row"));
        assert!(faults(&[-2], &[-3], ints(&[3]), 0).contains("a row hash is not"));
        assert!(faults(&[-2], &[-2], ints(&[3]), 1).contains("another AMP"));
        assert!(faults(&[-2], &[-2], ints(&[0]).with_nulls(Some(vec![true])), 0).contains("has a NULL"));
    }
}
