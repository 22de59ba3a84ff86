//! A database as a directory: reopening it, locking it, and finding it damaged.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rowhash_amp::OsDisk;
use rowhash_core::{Bounds, BucketBits, Code, DataType, Error, TableDef, TableKind};
use rowhash_engine::{Database, Options};

use crate::support::*;

fn example() -> (TableDef, Vec<Row>) {
    let rows = (0..9000).map(|n| vec![int(n), text(format!("row {n:>100}"))]);
    (table(TableKind::SetByDefault, &[DataType::Integer, TEXT]), rows.collect())
}

fn create(directory: &Path) -> Database {
    let (database, (table, rows)) =
        (Database::open(directory, &options(3, AMPLE_MEMORY)).unwrap(), example());
    load(&database, &table, &rows).unwrap();
    database
}

fn refusal(directory: &Path, options: &Options) -> Error {
    Database::open(directory, options).err().expect("the database is refused")
}

#[test]
fn rows_statistics_and_the_hash_map_survive_reopening() {
    let directory = tempfile::tempdir().unwrap();
    drop(create(&directory.path().join("new/sales")));
    let database = Database::open(directory.path().join("new/sales"), &Options::default()).unwrap();
    assert_eq!((database.amp_map().amp_count(), database.amp_map().bucket_bits()), (3, BucketBits::Sixteen));
    assert!(stored(&database, "T").unwrap() == sorted(&example().1));
    let stats = database.survey("t").unwrap().stats();
    assert_eq!((stats.rows, stats.columns[0].bounds), (9000, Some(Bounds { min: 0, max: 8999 })));
}

#[test]
fn a_new_database_has_four_amps_twenty_bit_buckets_and_a_memory_limit() {
    let database = Database::temporary(&Options::default()).unwrap();
    assert_eq!((database.amp_map().amp_count(), database.amp_map().bucket_bits()), (4, BucketBits::Twenty));
    assert!((1 << 20..usize::MAX).contains(&database.memory_bytes()));
}

#[test]
fn a_second_open_is_refused_until_the_first_closes() {
    let directory = tempfile::tempdir().unwrap();
    let session = create(directory.path()).session();
    assert_eq!(refusal(directory.path(), &Options::default()).code(), Code::InUse);
    drop(session);
    assert!(Database::open(directory.path(), &Options::default()).is_ok());
}

#[test]
fn another_amp_count_or_bucket_width_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(refusal(directory.path(), &options(0, AMPLE_MEMORY)).code(), Code::Limit);
    drop(create(directory.path()));
    let error = refusal(directory.path(), &options(5, AMPLE_MEMORY));
    assert!(error.to_string().contains("AMP count is 3, not 5"), "{error}");
    let error =
        refusal(directory.path(), &Options { bucket_bits: Some(BucketBits::Twenty), ..Options::default() });
    assert!(error.to_string().contains("16 bits, not 20"), "{error}");
}

#[test]
fn a_directory_of_other_files_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("notes.txt"), "mine").unwrap();
    assert_eq!(refusal(directory.path(), &Options::default()).code(), Code::BadInput);
    assert_eq!(files(directory.path()), ["notes.txt"]);
}

#[test]
fn a_damaged_or_missing_file_is_named_and_costs_no_other_file() {
    let directory = tempfile::tempdir().unwrap();
    drop(create(directory.path()));
    let names = files(directory.path());
    let read_all = || stored(&Database::open(directory.path(), &Options::default())?, "t");
    for name in names.iter().filter(|&name| name != "lock") {
        let path = directory.path().join(name);
        let sound = fs::read(&path).unwrap();
        // A log ends in zeros that hold nothing.
        let middle = sound.iter().rposition(|&byte| byte != 0).unwrap() / 2;
        let mut flipped = sound.clone();
        flipped[middle] ^= 1;
        for damaged in [Some(&flipped[..]), Some(&sound[..middle]), None] {
            damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            let error = read_all().map(drop).expect_err(name);
            assert!(error.code() == Code::Damaged && error.to_string().contains(name), "{name}: {error}");
        }
        fs::write(&path, sound).unwrap();
        assert_eq!(files(directory.path()), names);
    }
    assert!(read_all().unwrap() == sorted(&example().1));
}

#[test]
fn a_failed_or_abandoned_load_leaves_nothing() {
    let (directory, (table, rows)) = (tempfile::tempdir().unwrap(), example());
    let database = Database::open(directory.path(), &options(3, TINY_MEMORY)).unwrap();
    let before = files(directory.path());

    let abandoned = database.load_new(table.clone()).unwrap();
    abandoned.append(columns(&table, &rows)).unwrap();
    assert_eq!(files(directory.path()), before);
    #[cfg(target_os = "linux")]
    assert_eq!(unnamed_files(directory.path()).len(), 1);
    drop(abandoned);
    #[cfg(target_os = "linux")]
    assert!(unnamed_files(directory.path()).is_empty());
    let error = load(&database, &table, &[&rows[..], &rows[8999..]].concat()).unwrap_err();
    assert_eq!(error.code(), Code::DuplicateRow);
    assert!(database.table("t").is_none());
    assert_eq!(files(directory.path()), before);
}

#[test]
fn a_reader_keeps_its_rows_while_the_table_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let database = create(directory.path());
    let survey = database.survey("t").unwrap();
    database.session().execute("DROP TABLE t").unwrap();
    let segments = survey.shards().iter().flat_map(|shard| shard.iter());
    assert_eq!(segments.map(|live| live.segment.hashes().unwrap().len()).sum::<usize>(), 9000);
    drop(survey);
    database.compact().unwrap();
    assert!(!files(directory.path()).iter().any(|name| name.contains("segment")));
}

#[test]
fn a_process_that_only_reads_changes_no_file() {
    let directory = tempfile::tempdir().unwrap();
    create(directory.path()).session().execute("DELETE FROM t WHERE c0 < 10").unwrap();
    let stamps = || {
        let stamp =
            |name: String| (fs::metadata(directory.path().join(&name)).unwrap().modified().unwrap(), name);
        Vec::from_iter(files(directory.path()).into_iter().map(stamp))
    };
    let before = stamps();
    let mut session = Database::open(directory.path(), &Options::default()).unwrap().session();
    assert_eq!(
        query(&mut session, "BT; UPDATE t SET c1 = 'x' WHERE c0 = -1; ET; SELECT COUNT(*) FROM t"),
        ["8990"]
    );
    drop(session);
    assert_eq!(stamps(), before);
}

#[test]
fn a_checkpoint_forgets_old_decisions_and_keeps_their_rows() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options { manual_maintenance: true, ..options(3, AMPLE_MEMORY) };
    let open = || Database::open_on(Arc::new(OsDisk::Temporary), directory.path(), &options).unwrap();
    open().session().execute("CREATE MULTISET TABLE t (k INTEGER)").unwrap();
    let sizes = [1, 300].map(|commits| {
        let database = open();
        let insert = "INSERT INTO t VALUES (1), (2), (3), (4), (5)";
        (0..commits).for_each(|_| _ = database.session().execute(insert).unwrap());
        database.checkpoint().unwrap();
        fs::metadata(directory.path().join("catalog")).unwrap().len()
    });
    assert!(sizes[1] < sizes[0] + 50, "{sizes:?}");
    assert_eq!(query(&mut open().session(), "SELECT COUNT(*) FROM t"), ["1505"]);
}
