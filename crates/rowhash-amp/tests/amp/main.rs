//! One AMP, through its handle.

mod bands;
mod compaction;
mod failing_disk;
mod files;
mod mirror;
mod model;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rowhash_amp::{Amp, AmpHandle, Change, Disk, LiveSegment, OsDisk, Segment, TransactionId};
use rowhash_core::hash::RowHasher;
use rowhash_core::*;

/// A table's rows by a serial number that each has. The values are the key and a note.
type Contents = BTreeMap<i64, (i64, Value)>;

const NOTE: usize = 2;

static TABLE: LazyLock<Arc<TableDef>> = LazyLock::new(|| table(DataType::BigInt));

fn table(key_type: DataType) -> Arc<TableDef> {
    let note = ColumnDef::new("note", DataType::VarChar { length: 100, collation: Collation::CaseBlind });
    let columns = vec![ColumnDef::new("k", key_type), ColumnDef::new("serial", DataType::BigInt), note];
    TableDef::new("t", TableKind::Multiset, columns).with_id(TableId(1)).into()
}

fn create() -> (tempfile::TempDir, Amp) {
    let directory = tempfile::tempdir().unwrap();
    let amp = Amp::create(Arc::new(OsDisk::Temporary), directory.path()).unwrap();
    (directory, amp)
}

fn open(directory: &Path) -> Result<Amp> {
    Amp::open(Arc::new(OsDisk::Temporary), directory, Default::default(), &|_| false)
}

fn files(directory: &Path) -> Vec<String> {
    let mut names = OsDisk::Temporary.list(directory).unwrap();
    names.sort();
    names
}

fn write_columns(amp: &Amp, table: &Arc<TableDef>, columns: [Vector; 3]) -> Result<Arc<Segment>> {
    let hashes = RowHasher::new([table.columns[0].data_type]).hash(&columns[..1]);
    let mut order: Vec<u32> = (0..hashes.len() as u32).collect();
    order.sort_by_key(|&row| hashes[row as usize]);
    let order = Rows::List(order);
    amp.write_segment(table, &order.take(&hashes), &columns.map(|column| column.take(&order)))
}

fn insert(amp: &Amp, id: u64, rows: &Contents) -> Result<()> {
    let keys = Vector::ints(rows.values().map(|row| row.0).collect());
    let notes = VectorBuilder::from_values(Layout::Text, rows.values().map(|row| &row.1));
    let segment = write_columns(amp, &TABLE, [keys, Vector::ints(rows.keys().copied().collect()), notes])?;
    amp.change(TransactionId(id), &TABLE, Change::Insert(vec![segment]))
}

/// Commits a row for each serial number, with the key that `key` gives it and no note.
fn load(amp: &Amp, serials: std::ops::Range<i64>, key: impl Fn(i64) -> i64) {
    let (id, serials): (_, Vec<i64>) = (TransactionId(serials.end as u64), serials.collect());
    let keys = Vector::ints(serials.iter().map(|&serial| key(serial)).collect());
    let notes = Vector::repeat(&Value::Null, Layout::Text, serials.len());
    let segment = write_columns(amp, &TABLE, [keys, Vector::ints(serials), notes]).unwrap();
    amp.change(id, &TABLE, Change::Insert(vec![segment])).unwrap();
    amp.commit_alone(id).unwrap();
}

/// Deletes the rows of `shard` whose serial numbers are chosen.
fn delete(amp: &Amp, id: u64, shard: &[LiveSegment], mut is_chosen: impl FnMut(i64) -> bool) -> Result<()> {
    for live in shard {
        let rows = live_rows(live);
        let chosen = rows.iter().zip(ints(live, 1, &rows)?).filter(|&(_, serial)| is_chosen(serial));
        let rows: Vec<u32> = chosen.map(|(row, _)| row).collect();
        if !rows.is_empty() {
            amp.change(TransactionId(id), &TABLE, Change::Delete { segment: live.segment.clone(), rows })?;
        }
    }
    Ok(())
}

fn live_rows(live: &LiveSegment) -> Rows {
    let all = Rows::all(live.segment.len());
    live.deleted.as_ref().map(|deleted| Rows::List(deleted.keep_live(&all))).unwrap_or(all)
}

fn ints(live: &LiveSegment, position: usize, rows: &Rows) -> Result<Vec<i64>> {
    Ok(live.segment.column(position).read(rows)?.widened().iter().map(|&value| value as i64).collect())
}

/// Also checks that each row is there once, in hash order, under its key's hash.
fn contents(shard: &[LiveSegment]) -> Result<Contents> {
    let mut all = Vec::new();
    for live in shard {
        let rows = live_rows(live);
        let (keys, notes) = (ints(live, 0, &rows)?, live.segment.column(NOTE).read(&rows)?);
        let hashes = RowHasher::new([DataType::BigInt]).hash(&[Vector::ints(keys.clone())]);
        assert!(!hashes.is_empty() && hashes.is_sorted() && hashes == live.segment.hashes()?.read(&rows));
        let serials = ints(live, 1, &rows)?.into_iter().enumerate();
        all.extend(serials.map(|(row, serial)| (serial, (keys[row], notes.value(row)))));
    }
    let all = Contents::from_iter(all);
    assert_eq!(all.len(), shard.iter().map(LiveSegment::len).sum());
    Ok(all)
}

fn serials(amp: &Amp) -> Result<Vec<i64>> {
    Ok(contents(&amp.read(None, TABLE.id))?.into_keys().collect())
}

/// Says how many pieces of work it took.
fn tidy(amp: &Amp, is_idle: bool) -> usize {
    (0..500).position(|_| !amp.maintain(is_idle).unwrap()).expect("maintenance comes to an end")
}
