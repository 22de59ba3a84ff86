//! Verifies everything that a node stores: the bytes, and the promises that queries rely on.
//!
//! Opening a database has already verified the catalog and the logs, since it reads
//! them whole. Segments are read only when needed, so damage to one may lie unnoticed until now.
//!
//! Invariant: a fault names its file, and does not stop the other files from being checked.

mod part;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use rowhash_amp::{Amp, LiveSegment, Shard};
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, Error, NodeId, Result, TableDef, TableId};

use self::part::{Duty, Part, read};
use crate::snapshot::Snapshot;
use crate::topology::{CopyId, Standing, Topology};
use crate::{Database, fingerprint, write};

/// What [`Database::check`] read and found.
#[derive(Debug)]
pub struct Checked {
    pub node: NodeId,
    pub epoch: u64,
    pub tables: usize,
    pub segments: usize,
    /// In all of this node's copies, not counting deleted ones or index entries.
    pub rows: u64,
    pub copies: Vec<CheckedCopy>,
    /// The first fault of each file that has any. A sound database has none.
    pub faults: Vec<Error>,
}

/// One copy of an AMP.
#[derive(Debug)]
pub struct CheckedCopy {
    pub id: CopyId,
    pub amp: AmpId,
    pub is_primary: bool,
    /// `in service`, `behind`, `new`, or `target` if only a reconfiguration has it so far.
    pub standing: &'static str,
    /// Those that have rows in it, by id.
    pub tables: Vec<CheckedTable>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct CheckedTable {
    pub id: TableId,
    /// With its database. `None` if it has been dropped since the copy left service.
    pub name: Option<String>,
    /// The index's number, if this is its subtable.
    pub index: Option<u16>,
    pub rows: u64,
    /// Of the row IDs and the exact values, in any order and any segments. `None` after a fault.
    pub digest: Option<u128>,
}

const IN_SERVICE: &str = "in service";

struct Contents {
    directory: PathBuf,
    /// As the copy knows them.
    tables: BTreeMap<TableId, (Arc<TableDef>, Shard)>,
}

impl Database {
    /// Reads every committed row on this node, verifying checksums, row hashes, row IDs and their order. In copies
    /// that are in service it also verifies placement, NOT NULL, SET and unique indexes, and that each
    /// secondary index matches its table, if for a unique one they are of every AMP. It reads a snapshot and holds up no writer.
    pub fn check(&self) -> Result<Checked> {
        let store = self.store();
        let (topology, snapshot, contents) = self.contents();
        let copies =
            contents.into_iter().filter_map(|(id, contents)| Some((describe(&topology, id)?, contents)));
        let mut copies: Vec<_> = copies.collect();
        let known = known_tables(&snapshot);
        let check_copy = |(copy, contents): &mut (CheckedCopy, Contents)| {
            let CheckedCopy { amp, is_primary, standing, .. } = *copy;
            let directory = &contents.directory;
            let check_table = |(id, (stored, shard)): (&TableId, &(Arc<TableDef>, Shard))| {
                let known = known.get(id);
                let current = known.map(|(def, _)| def).filter(|_| standing == IN_SERVICE);
                let duty = current.map(|def| Duty { map: topology.layout.map.of(def), amp, is_primary });
                let (faults, digest) =
                    Part { directory, table: current.unwrap_or(stored), shard, duty }.check();
                let name = known.map(|(def, _)| format!("{}.{}", def.database, def.name));
                let (index, rows) =
                    (known.and_then(|(_, index)| *index), shard.iter().map(|live| live.len() as u64).sum());
                (CheckedTable { id: *id, name, index, rows, digest }, faults)
            };
            let faults: Vec<_>;
            (copy.tables, faults) = contents.tables.par_iter().map(check_table).unzip();
            faults.concat()
        };
        let faults = self.run(|| {
            let mut faults: Vec<_> = copies.par_iter_mut().flat_map(check_copy).collect();
            let whole = snapshot.tables.values().filter(|table| !topology.lost.contains(&table.def.id));
            faults.extend(whole.flat_map(|table| index_faults(&topology, &table.def, &copies)));
            Ok(faults)
        })?;
        let faults = if faults.is_empty() { crate::join_index::faults(self) } else { faults };
        let tables = copies.iter().flat_map(|(copy, _)| &copy.tables).filter(|table| !table.id.is_subtable());
        Ok(Checked {
            node: store.epoch().node,
            epoch: topology.epoch,
            tables: snapshot.tables.size(),
            segments: copies
                .iter()
                .flat_map(|(_, contents)| contents.tables.values())
                .map(|(_, shard)| shard.len())
                .sum(),
            rows: tables.map(|table| table.rows).sum(),
            copies: copies.into_iter().map(|(copy, _)| copy).collect(),
            faults,
        })
    }

    /// What each copy here has committed, at one moment.
    fn contents(&self) -> (Arc<Topology>, Arc<Snapshot>, Vec<(CopyId, Contents)>) {
        let store = self.store();
        let read = |(id, copy): (CopyId, Arc<Amp>)| {
            let tables = copy.contents().into_iter().map(|(def, shard)| (def.id, (def, shard))).collect();
            (id, Contents { directory: copy.directory().into(), tables })
        };
        loop {
            let (before, epoch) = (store.snapshot(), store.epoch());
            let places =
                known_tables(&before).into_keys().flat_map(|id| epoch.amps().map(move |(amp, _)| (id, amp)));
            let gather =
                || (store.topology(), store.snapshot(), store.copies().into_iter().map(read).collect());
            let (topology, snapshot, copies) = store.at_one_moment(&Vec::from_iter(places), gather);
            if snapshot.version == before.version && topology.epoch == epoch.topology.epoch {
                return (topology, snapshot, copies);
            }
        }
    }
}

/// `None` if the topology no longer has it, and it is about to be removed.
fn describe(topology: &Topology, id: CopyId) -> Option<CheckedCopy> {
    let layouts =
        [(&topology.layout, false)].into_iter().chain(topology.target.iter().map(|target| (target, true)));
    layouts.into_iter().find_map(|(layout, is_target)| {
        let (amp, copies) =
            layout.map.amps().zip(&layout.amps).find(|(_, copies)| copies.iter().any(|it| it.id == id))?;
        let standing = match layout.copy(id)?.standing {
            _ if is_target => "target",
            Standing::InService => IN_SERVICE,
            Standing::Behind(_) => "behind",
            Standing::New => "new",
        };
        Some(CheckedCopy { id, amp, is_primary: copies.primary.id == id, standing, tables: Vec::new() })
    })
}

/// The catalog's tables, and their subtables with their indexes' numbers.
fn known_tables(snapshot: &Snapshot) -> BTreeMap<TableId, (Arc<TableDef>, Option<u16>)> {
    let mut known = BTreeMap::new();
    for def in snapshot.tables.values().map(|table| &table.def) {
        known.insert(def.id, (def.clone(), None));
        known.extend(
            def.subtables().map(|(index, subtable)| (subtable.id, (subtable.into(), Some(index.number)))),
        );
    }
    known
}

/// Compares a table with each of its subtables. Those of a unique index are on any AMP, so for them this node must
/// have all the rows. What cannot be read has a fault already.
fn index_faults(topology: &Topology, table: &TableDef, copies: &[(CheckedCopy, Contents)]) -> Vec<Error> {
    let serving = copies
        .iter()
        .filter(|(copy, _)| copy.standing == IN_SERVICE && (copy.is_primary || table.has_fallback()));
    let serving = BTreeMap::from_iter(serving.map(|(copy, contents)| (copy.amp, contents)));
    let is_whole = topology.layout.map.of(table).amps().all(|amp| serving.contains_key(&amp));
    let shards = |id| {
        Vec::from_iter(serving.values().filter_map(|contents| Some(contents.tables.get(&id)?.1.clone())))
    };
    let faults = table.indexes.iter().filter(|index| is_whole || !index.unique).filter_map(|index| {
        let columns = index.entry_columns();
        let wanted = digest(&shards(table.id), &columns);
        let stored = digest(&shards(table.subtable_id(index)), &Vec::from_iter(0..columns.len()));
        (wanted.ok()? != stored.ok()?).then(|| write::mismatch(table, Some(index.number)))
    });
    faults.collect()
}

/// A sum over the exact values in these columns of all live rows, which does not depend on their order.
fn digest(shards: &[Shard], columns: &[usize]) -> Result<u128> {
    let of_batch = |live: &LiveSegment, start: usize| {
        let rows = live.live_rows(start as u32..live.segment.len().min(start + BATCH_ROWS) as u32);
        let prints = fingerprint::of_exact_rows(&read(&live.segment, columns.iter().copied(), &rows)?);
        Ok(prints.into_iter().map(u128::from).sum::<u128>())
    };
    let of_segment = |live: &LiveSegment| {
        (0..live.segment.len()).step_by(BATCH_ROWS).map(|start| of_batch(live, start)).sum::<Result<u128>>()
    };
    shards.par_iter().flat_map(|shard| shard.par_iter()).map(of_segment).sum()
}

#[cfg(test)]
mod tests {
    use rowhash_amp::{Change, Delta, Parcel};
    use rowhash_core::hash::RowHasher;
    use rowhash_core::{Code, DataType, HashRange, Layout, RowHash, Value, Vector};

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
        for index in ["UNIQUE INDEX (u)", "INDEX (u)"] {
            let database = Database::temporary(&Options { amps: Some(1), ..Options::default() }).unwrap();
            let request =
                format!("CREATE TABLE t (k INTEGER, u INTEGER) {index}; INSERT INTO t VALUES (1, 2)");
            database.session().execute(&request).unwrap();
            let Checked { tables, rows, faults, .. } = database.check().unwrap();
            assert_eq!((tables, rows, faults.len()), (1, 1, 0));

            // The entry gets another row's uniqueness value.
            let (store, subtable) =
                (database.store(), database.table("t").unwrap().subtables().next().unwrap().1);
            let (epoch, transaction, subtable) =
                (store.epoch(), store.next_transaction(), Arc::new(subtable));
            let amp = epoch.amp(AmpId(0));
            let mut entry =
                Parcel::of_range(&subtable, &amp.read(None, subtable.id), HashRange::ALL, None).unwrap();
            entry.columns[2] = Vector::ints(vec![1 << 40]);
            amp.change(transaction, &subtable, Change::Clear).unwrap();
            amp.import(transaction, &subtable, Delta::Insert(entry)).unwrap();
            amp.commit_alone(transaction).unwrap();
            assert!(
                database.check().unwrap().faults[0].to_string().contains("index 4 of table \"t\" is damaged")
            );
            assert_eq!(database.session().execute("DELETE t WHERE k = 1").unwrap_err().code(), Code::Damaged);
            database.session().execute(&format!("DROP INDEX (u) ON t; CREATE {index} ON t")).unwrap();
            assert!(database.check().unwrap().faults.is_empty());
        }
    }

    #[test]
    fn a_repeated_row_id_is_found_and_a_digest_follows_the_exact_values() {
        let database = Database::temporary(&Options { amps: Some(1), ..Options::default() }).unwrap();
        let digest_after = |request: &str| {
            database.session().execute(request).unwrap();
            database.check().unwrap().copies[0].tables[0].digest.unwrap()
        };
        let first =
            digest_after("CREATE MULTISET TABLE t (k INTEGER, v VARCHAR(9)); INSERT INTO t VALUES (1, 'a')");
        assert_eq!(digest_after("INSERT INTO t VALUES (1, 'b'); DELETE t WHERE v = 'b'"), first);

        let (store, table) = (database.store(), database.table("t").unwrap());
        let (epoch, transaction) = (store.epoch(), store.next_transaction());
        let amp = epoch.amp(AmpId(0));
        let mut row = Parcel::of_range(&table, &amp.read(None, table.id), HashRange::ALL, None).unwrap();
        let print = fingerprint::of_stored_rows(&row);
        row.columns[1] = Vector::repeat(&Value::Text(b"A ".into()), Layout::Text, 1);
        assert_ne!(fingerprint::of_stored_rows(&row), print);
        amp.import(transaction, &table, Delta::Insert(row)).unwrap();
        amp.commit_alone(transaction).unwrap();
        assert!(database.check().unwrap().faults[0].to_string().contains("repeats a row ID"));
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
