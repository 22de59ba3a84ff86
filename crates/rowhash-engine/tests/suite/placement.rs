//! Where the rows of tables with NO PRIMARY INDEX or PRIMARY AMP go, and what their order of arrival saves.

use rowhash_core::{DataType, PrimaryIndex, TableDef, TableKind, Vector};
use rowhash_engine::{Database, Options, Session};
use tempfile::tempdir;

use crate::plans::{analyze, assert_says};
use crate::support::*;

const ROWS: u64 = 200_000;
const KEYS: u64 = 1000;

fn run(session: &mut Session, request: &str) {
    session.execute(request).unwrap_or_else(|error| panic!("{request}: {error}"));
}

/// Creates a table, and loads `n` from 0 upwards with `k = n MOD KEYS`.
fn loaded(database: &Database, name: &str, index: &str) -> Session {
    let mut session = database.session();
    run(&mut session, &format!("CREATE MULTISET TABLE {name} (k INTEGER, n INTEGER) {index}"));
    let load = database.load(name).unwrap();
    for start in (0..ROWS as i64).step_by(25_000) {
        let numbers = || start..start + 25_000;
        let columns = [numbers().map(|n| n % KEYS as i64).collect(), numbers().collect()];
        load.append(columns.map(Vector::ints).into()).unwrap();
    }
    load.commit().unwrap();
    session
}

fn rows_per_amp(session: &mut Session, rest: &str) -> Vec<u64> {
    analyze(session, &format!("SELECT * FROM {rest}")).1.steps.remove(0).rows_per_amp
}

/// How many rows are read to find the hundred in a range of `n`.
fn read_for_range(session: &mut Session, name: &str) -> u64 {
    let select = format!("SELECT k FROM {name} WHERE n BETWEEN 70000 AND 70099");
    assert_eq!(query(session, &select).len(), 100);
    let step = analyze(session, &select).1.steps.remove(0);
    assert!(step.rows_read + step.rows_skipped >= ROWS);
    step.rows_read
}

#[track_caller]
fn assert_even(counts: &[u64]) {
    let total: u64 = counts.iter().sum();
    assert!(counts.iter().all(|count| count * counts.len() as u64 <= total * 11 / 10), "{counts:?}");
}

#[test]
fn each_insert_goes_to_the_one_amp_that_its_query_id_hashes_to() {
    let mut session = database(5, AMPLE_MEMORY).session();
    run(&mut session, "CREATE TABLE t (n INTEGER) NO PRIMARY INDEX");
    let mut expected = [0; 5];
    for rows in [1, 3, 300].into_iter().cycle().take(30) {
        run(&mut session, &format!("INSERT INTO t VALUES {}", vec!["(7)"; rows].join(", ")));
        let last =
            "SELECT TOP 1 HASHAMP(HASHBUCKET(HASHROW(QueryID))) FROM DBC.QryLogV ORDER BY QueryID DESC";
        expected[query(&mut session, last)[0].parse::<usize>().unwrap()] += rows as u64;
    }
    assert_eq!(rows_per_amp(&mut session, "t"), expected);
    assert!(!expected.contains(&0));
    assert_says(
        &query(&mut session, "EXPLAIN INSERT INTO t VALUES (1), (2)")[0],
        &["single-AMP INSERT of 2 rows"],
    );
    assert_says(&analyze(&mut session, "SELECT * FROM t WHERE n = 7").0, &["all-AMPs", "all-rows scan"]);
}

#[test]
fn inserts_wait_for_a_reader_but_not_for_each_other() {
    let database = database(1, AMPLE_MEMORY);
    let (mut first, mut second) = (database.session(), database.session());
    run(&mut first, "CREATE TABLE t (n INTEGER) NO PRIMARY INDEX INDEX (n)");
    run(&mut first, "BT; INSERT INTO t VALUES (1)");
    let insert = "LOCKING ROW FOR WRITE NOWAIT INSERT INTO t VALUES (2)";
    run(&mut second, insert);
    assert_eq!(query(&mut first, "SELECT n FROM t ORDER BY 1"), ["1", "2"]);
    assert_eq!(second.execute(insert).unwrap_err().number(), 7423);
    run(&mut first, "ET");
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn a_load_is_dealt_out_evenly_and_keeps_its_order_whether_or_not_it_spills() {
    for (amps, memory) in [(1, TINY_MEMORY), (4, AMPLE_MEMORY), (5, 8 * TINY_MEMORY)] {
        let mut session = loaded(&database(amps, memory), "t", "NO PRIMARY INDEX");
        assert_eq!(rows_per_amp(&mut session, "t"), vec![ROWS / amps as u64; amps]);
        let numbers = query(&mut session, "SELECT n FROM t WHERE k < 20");
        let numbers = Vec::from_iter(numbers.iter().map(|n| n.parse::<u64>().unwrap()));
        assert_eq!(numbers.chunk_by(|a, b| a < b).count(), amps);
        assert!(read_for_range(&mut session, "t") <= ROWS / 20);
    }
}

#[test]
fn a_load_reaches_more_amps_than_there_are_partitions() {
    let database = database(300, AMPLE_MEMORY);
    let table =
        TableDef { primary_index: PrimaryIndex::none(), ..table(TableKind::Multiset, &[DataType::Integer]) };
    let load = database.load_new(table).unwrap();
    load.append(vec![Vector::ints((0..30_000).collect())]).unwrap();
    load.commit().unwrap();
    assert_eq!(rows_per_amp(&mut database.session(), "t"), [100; 300]);
    assert!(database.load("t").unwrap().append(vec![Vector::ints(vec![1]); 2]).is_err());
}

#[test]
fn insert_select_stays_local_unless_it_says_hash_by() {
    let mut session = loaded(&database(4, AMPLE_MEMORY), "source", "PRIMARY INDEX (k)");
    run(&mut session, "CREATE TABLE t (k INTEGER, n INTEGER) NO PRIMARY INDEX");
    run(&mut session, "CREATE TABLE by_n AS (SELECT n FROM source WHERE k < 30) WITH DATA PRIMARY INDEX (n)");
    let mut fill = |rest: &str, phrase: &str| {
        let insert = format!("INSERT INTO t SELECT * FROM source {rest}");
        assert_says(&analyze(&mut session, &insert).0, &[phrase]);
        run(&mut session, &format!("DELETE FROM t; {insert}"));
        rows_per_amp(&mut session, "t")
    };
    let filters = ["WHERE k < 3", "WHERE k = 5", "WHERE n < 9"];
    let local = filters.map(|filter| fill(filter, "appended locally"));
    let hashed = fill("WHERE k < 30 HASH BY n", "redistributed by the hash code of (source.n)");
    assert_even(&fill("WHERE k < 50 HASH BY RANDOM", "dealt out"));
    assert_eq!(local, filters.map(|filter| rows_per_amp(&mut session, &format!("source {filter}"))));
    assert_eq!(hashed, rows_per_amp(&mut session, "by_n"));
    run(&mut session, "DELETE FROM t; INSERT INTO t SELECT 1, day_of_calendar FROM Sys_Calendar.Calendar");
    assert_even(&rows_per_amp(&mut session, "t"));
}

#[test]
fn blocks_are_skipped_only_where_values_follow_the_order_of_the_rows() {
    let mut session = loaded(&database(3, AMPLE_MEMORY), "hashed", "PRIMARY INDEX (k)");
    assert_eq!(read_for_range(&mut session, "hashed"), ROWS);
    run(
        &mut session,
        "CREATE TABLE t (k INTEGER, n INTEGER, part VARCHAR(9), at_time TIMESTAMP(0)) NO PRIMARY INDEX;
         INSERT INTO t SELECT k, n, 'p' || TRIM(n / 10000), TIMESTAMP '2020-01-01 00:00:00' + n / 60 * INTERVAL '1' MINUTE
         FROM hashed LOCAL ORDER BY n;
         CREATE TABLE wanted (n INTEGER); INSERT INTO wanted VALUES (5), (150000)",
    );
    assert!(read_for_range(&mut session, "t") <= 6 * 1024);
    for (rest, rows) in [
        ("WHERE part = 'P7'", 10_000),
        ("WHERE n IN (3, 199999)", 2),
        ("WHERE at_time < TIMESTAMP '2020-01-01 00:01:00'", 60),
        ("WHERE n IN (SELECT n FROM wanted)", 2),
        ("WHERE k > 1000", 0),
    ] {
        let select = format!("SELECT COUNT(*) FROM t {rest}");
        assert_eq!(query(&mut session, &select), [rows.to_string()]);
        assert!(analyze(&mut session, &select).1.rows_skipped() >= ROWS - rows - 6 * 1024, "{rest}");
    }
    // Copying the rows keeps their order, and changing some leaves the others' blocks as they were.
    run(&mut session, "ALTER TABLE t DROP part; UPDATE t SET k = -1 WHERE k = 5");
    assert!(read_for_range(&mut session, "t") <= 7 * 1024);
}

#[test]
fn a_primary_amp_index_finds_one_amp_joins_and_groups_locally_and_still_prunes() {
    let database = database(4, AMPLE_MEMORY);
    loaded(&database, "b", "PRIMARY AMP (k)");
    let mut session = loaded(&database, "a", "PRIMARY AMP INDEX (k) PARTITION BY COLUMN");
    let (text, profile) = analyze(&mut session, "SELECT n FROM a WHERE k = 7");
    assert_says(&text, &["single-AMP RETRIEVE", "by way of the primary AMP index"]);
    let amp: usize = query(&mut session, "SELECT HASHAMP(HASHBUCKET(HASHROW(7)))")[0].parse().unwrap();
    assert_eq!([profile.steps[0].rows_read, profile.steps[0].read_per_amp[amp]], [ROWS / KEYS; 2]);

    let (text, profile) = analyze(&mut session, "SELECT k, SUM(n) FROM a GROUP BY 1");
    assert_says(&text, &["computed locally"]);
    assert_eq!((profile.steps.len(), profile.rows_moved()), (1, 0));
    let (text, profile) = analyze(&mut session, "SELECT a.n FROM a JOIN b ON a.k = b.k AND a.n = b.n");
    assert_says(&text, &["using a hash join"]);
    assert_eq!((profile.steps.last().unwrap().rows_per_amp.iter().sum(), profile.rows_moved()), (ROWS, 0));
    assert!(read_for_range(&mut session, "a") <= ROWS / 4);
}

#[test]
fn they_stay_even_and_in_order_through_reconfigurations_a_restart_and_a_restore() {
    let scratch = tempdir().unwrap();
    let (directory, backup) = (scratch.path().join("db"), scratch.path().join("backup"));
    let verify = |database: &Database| {
        let mut session = database.session();
        for (name, share) in [("heap", 5), ("pa", 2)] {
            assert_even(&rows_per_amp(&mut session, name));
            let read = read_for_range(&mut session, name);
            assert!(read <= ROWS / share, "{read} rows of {name} on {} AMPs", database.amp_map().amp_count());
            run(
                &mut session,
                &format!("INSERT INTO {name} VALUES (1, -1); UPDATE {name} SET k = 2 WHERE n = -1"),
            );
            run(&mut session, &format!("DELETE FROM {name} WHERE n = -1 AND k = 2"));
            let totals = query(&mut session, &format!("SELECT COUNT(*), SUM(n) FROM {name}"));
            assert_eq!(totals, [format!("{ROWS}|{}", ROWS * (ROWS - 1) / 2)]);
        }
        assert_eq!(query(&mut session, "SELECT COUNT(*) FROM pa WHERE k = 9"), [(ROWS / KEYS).to_string()]);
        assert!(database.check().unwrap().faults.is_empty());
    };
    let first = Database::open(&directory, &options(3, AMPLE_MEMORY)).unwrap();
    loaded(&first, "heap", "NO PRIMARY INDEX");
    loaded(&first, "pa", "PRIMARY AMP (k)");
    for amps in [5, 2] {
        run(&mut first.session(), &format!("ALTER SYSTEM RECONFIGURE AMPS {amps}"));
        verify(&first);
    }
    drop(first);
    let again = Database::open(&directory, &Options::default()).unwrap();
    verify(&again);
    run(&mut again.session(), &format!("BACKUP TO '{}'", backup.display()));
    let restored = database(4, AMPLE_MEMORY);
    run(&mut restored.session(), &format!("RESTORE FROM '{}'", backup.display()));
    verify(&restored);
}

#[test]
fn compaction_keeps_the_order_of_many_small_writes() {
    let scratch = tempdir().unwrap();
    let options = Options { manual_maintenance: true, ..options(1, AMPLE_MEMORY) };
    let database = Database::open(scratch.path(), &options).unwrap();
    let tidy = || database.checkpoint().and_then(|()| database.compact()).unwrap();
    for (name, index, read_max) in [("heap", "NO PRIMARY INDEX", 2048), ("pa", "PRIMARY AMP (k)", ROWS / 8)] {
        let (mut session, mut random) = (database.session(), fastrand::Rng::with_seed(first_seed()));
        run(&mut session, &format!("CREATE TABLE {name} (k INTEGER, n INTEGER) {index}"));
        let mut next = 0;
        while next < ROWS as i64 {
            let most = 1 << random.u32(1..14);
            let numbers = next..(ROWS as i64).min(next + random.i64(1..most));
            let load = database.load(name).unwrap();
            load.append(vec![Vector::ints(numbers.clone().collect()); 2]).unwrap();
            load.commit().unwrap();
            next = numbers.end;
            if random.u8(..32) == 0 {
                tidy();
            }
        }
        tidy();
        let read = read_for_range(&mut session, name);
        assert!(read <= read_max, "{read} rows of {name}");
        assert!(database.survey(name).unwrap().shards()[0].len() <= 40);
    }
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn a_new_primary_index_serves_look_ups_and_joins() {
    let database = database(4, AMPLE_MEMORY);
    let mut session = loaded(&database, "t", "NO PRIMARY INDEX");
    run(&mut session, "ALTER TABLE t MODIFY UNIQUE PRIMARY INDEX (n)");
    let (text, profile) = analyze(&mut session, "SELECT k FROM t WHERE n = 7");
    assert_says(&text, &["single-AMP RETRIEVE", "unique primary index"]);
    assert_eq!(profile.steps[0].rows_read, 1);
    assert_eq!(analyze(&mut session, "SELECT a.k FROM t a JOIN t b ON a.n = b.n").1.rows_moved(), 0);
    run(&mut session, "ALTER TABLE t MODIFY NOT UNIQUE PRIMARY INDEX (k)");
    assert_eq!(analyze(&mut session, "SELECT k, COUNT(*) FROM t GROUP BY 1").1.rows_moved(), 0);
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn a_trace_tells_nothing_of_tables_that_the_user_may_not_read() {
    let database = database(2, AMPLE_MEMORY);
    let setup = "CREATE TABLE hidden (n INTEGER); INSERT INTO hidden VALUES (1); CREATE VIEW shown AS SELECT n FROM hidden;
        CREATE GLOBAL TEMPORARY TRACE TABLE steps (vproc BYTE(2), seq INTEGER) ON COMMIT PRESERVE ROWS;
        CREATE USER guest AS PERM = 0, PASSWORD = secret; GRANT SELECT ON shown TO guest; GRANT SELECT ON steps TO guest";
    run(&mut database.session(), setup);
    let mut guest = database.session_of("guest", Default::default()).unwrap();
    let trace = "SET SESSION FUNCTION TRACE USING '' FOR TABLE dbc.steps";
    assert_eq!(guest.execute(trace).unwrap_err().number(), 3523);
    run(&mut database.session(), "GRANT INSERT ON steps TO guest");
    run(&mut guest, trace);
    assert_eq!(query(&mut guest, "SELECT n FROM dbc.shown WHERE n = 1"), ["1"]);
    assert_eq!(query(&mut guest, "SELECT COUNT(*) FROM dbc.steps"), ["0"]);
}
