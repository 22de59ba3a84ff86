//! The register of sessions, the query log, and the limits on space.

use std::time::{Duration, Instant};

use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Result};
use rowhash_engine::{Client, Database, Options, Session};

use crate::support::{self, AMPLE_MEMORY, TINY_MEMORY, int, query};

/// With manual maintenance, sizes change only when the test says so.
fn options() -> Options {
    Options { manual_maintenance: true, ..support::options(4, AMPLE_MEMORY) }
}

fn start(setup: &str) -> (Database, Session) {
    let database = Database::temporary(&options()).unwrap();
    let mut session = database.session();
    session.execute(setup).unwrap();
    (database, session)
}

#[track_caller]
fn refused(session: &mut Session, request: &str) -> (u16, String) {
    let error = session.execute(request).unwrap_err();
    (error.number(), error.to_string())
}

fn number(session: &mut Session, request: &str) -> i64 {
    query(session, request)[0].parse().unwrap()
}

fn used(session: &mut Session) -> i64 {
    number(session, "SELECT SUM(CurrentPerm) FROM DBC.DiskSpaceV WHERE DatabaseName = 'd'")
}

/// The columns of the log's row for a request.
fn logged(session: &mut Session, request: &str, columns: &str) -> Vec<String> {
    let text = request.replace('\'', "''");
    query(session, &format!("SELECT {columns} FROM DBC.QryLogV WHERE QueryText = '{text}' ORDER BY QueryID"))
}

/// Inserts the numbers from 1, with a text that does not compress away.
fn fill(table: &str, rows: u32) -> String {
    format!(
        "INSERT INTO {table} SELECT day_of_calendar, CAST(day_of_calendar * 1.618e0 ** 9 AS VARCHAR(40))
         FROM Sys_Calendar.Calendar WHERE day_of_calendar <= {rows}"
    )
}

const COLUMNS: &str = "(k INTEGER, v VARCHAR(2000))";

#[test]
fn a_session_is_listed_with_what_it_waits_for_until_it_ends() {
    let (database, mut holder) = start("CREATE TABLE t (k INTEGER)");
    holder.execute("BT; INSERT INTO t VALUES (1)").unwrap();
    let client =
        Client { address: Some(([127, 0, 0, 1], 4321).into()), program: "tool".into(), is_encrypted: true };
    let (mut waiter, mut observer) = (database.session_of("dbc", client).unwrap(), database.session());
    let listing = "SELECT SessionNo, State, InTransaction, ClientIpAddress, ClientProgramName, RequestText
                   FROM DBC.SessionInfoV WHERE SessionNo <> SESSION ORDER BY 1";
    std::thread::scope(|scope| {
        scope.spawn(move || assert_eq!(query(&mut waiter, "SELECT k FROM t"), ["1"]));
        let expected = ["1|IDLE|Y|NULL|NULL|NULL", "2|BLOCKED|N|127.0.0.1|tool|SELECT k FROM t"];
        let deadline = Instant::now() + Duration::from_secs(30);
        while query(&mut observer, listing) != expected && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let seen = query(&mut observer, listing);
        holder.execute("ET").unwrap();
        assert_eq!(seen, expected);
    });
    assert_eq!(query(&mut observer, listing), ["1|IDLE|N|NULL|NULL|NULL"]);
    assert_eq!(logged(&mut observer, "SELECT k FROM t", "SessionID, AppID, NumResultRows"), ["2|tool|1"]);
}

#[test]
fn the_log_has_each_requests_rows_error_and_amps() {
    let (_database, mut session) = start(&format!("CREATE TABLE t {COLUMNS} UNIQUE PRIMARY INDEX (k)"));
    session.execute(&fill("t", 1000)).unwrap();
    for (request, expected) in [
        ("SELECT v FROM t WHERE k = 7", "Select|0|1|0|1"),
        ("/* all */ SEL k FROM t WHERE k > 990", "Select|0|10|0|4"),
        ("UPDATE t SET v = 'x' WHERE k = 7", "Update|0|0|1|1"),
        ("DELETE FROM t WHERE k > 700", "Delete|0|0|300|4"),
        ("INSERT INTO t VALUES (7, 'again')", "Insert|2801|0|0|1"),
        ("DROP VIEW nothing", "Drop View|3807|0|0|0"),
    ] {
        _ = session.execute(request);
        let columns = "StatementType, ErrorCode, NumResultRows, NumChangedRows, NumOfActiveAMPs";
        assert_eq!(logged(&mut session, request, columns), [expected], "{request}");
    }
    let odd = "SELECT COUNT(*) FROM DBC.QryLogV WHERE FirstRespTime < StartTime OR ElapsedTime < 0";
    assert_eq!(number(&mut session, odd), 0);
}

#[test]
fn the_log_shows_the_skew_of_a_load_and_of_a_scan() {
    let (_database, mut session) =
        start(&format!("CREATE TABLE even {COLUMNS}; CREATE MULTISET TABLE lump {COLUMNS}"));
    session.execute(&fill("even", 40_000)).unwrap();
    session.execute("INSERT INTO lump SELECT 1, v FROM even").unwrap();
    let mut skew = |request: &str| {
        session.execute(request).unwrap();
        logged(&mut session, request, "Skew")[0].parse::<f64>().unwrap()
    };
    // With all the rows on one of four AMPs, the average is a quarter of the maximum.
    assert!(skew("SELECT MAX(v) FROM even") < 5.0);
    assert!((74.9..=75.0).contains(&skew("SELECT MAX(v) FROM lump")));
    assert_eq!(skew("UPDATE lump SET v = v || 'x'"), 75.0);
}

#[test]
fn users_see_only_their_own_sessions_and_requests_and_nobody_sees_a_password() {
    let (database, mut dbc) = start("CREATE USER ann AS PERM = 0, PASSWORD = swordfish");
    _ = dbc.execute("CREATE USER bob AS PERM = 0, PASSWORD = swordfish swordfish");
    let mut ann = database.session_of("ann", Client::default()).unwrap();
    let users = |session: &mut Session| {
        ["SessionInfoV", "QryLogV"].map(|view| {
            query(session, &format!("SELECT DISTINCT UserName FROM DBC.{view} ORDER BY 1")).join(" ")
        })
    };
    assert_eq!(users(&mut ann), ["ann", "ann"]);
    assert_eq!(users(&mut dbc), ["ann DBC", "ann DBC"]);
    let all = query(&mut dbc, "SELECT * FROM DBC.QryLogV").concat();
    assert!(all.contains("CREATE USER bob") && !all.contains("swordfish"), "{all}");
}

#[test]
fn an_interrupted_load_stores_nothing() {
    let (_database, mut session) = start("CREATE TABLE t (k INTEGER)");
    let interrupt = session.interrupt().clone();
    let load = session.load("t").unwrap();
    load.append(support::columns(load.table(), &[vec![int(1)]])).unwrap();
    interrupt.raise(Cause::Cancelled);
    assert_eq!(load.commit().unwrap_err().code(), Code::Cancelled);
    interrupt.clear();
    assert_eq!(number(&mut session, "SELECT COUNT(*) FROM t"), 0);
}

#[test]
fn perm_0_allows_views_but_no_table() {
    let (_database, mut session) = start("CREATE DATABASE d AS PERM = 0; CREATE VIEW d.v AS SELECT 1 AS k");
    let (number, text) = refused(&mut session, "CREATE TABLE d.t (k INTEGER)");
    assert!(number == 2644 && text.contains("\"d\""), "{text}");
    session.execute("MODIFY DATABASE d AS PERM = 1000").unwrap();
    session.execute("CREATE TABLE d.t (k INTEGER)").unwrap();
}

#[test]
fn every_kind_of_write_stops_at_perm_and_changes_nothing() {
    let (_database, mut session) = start(&format!(
        "CREATE DATABASE d AS PERM = 400000; CREATE TABLE d.t {COLUMNS} UNIQUE PRIMARY INDEX (k);
         CREATE TABLE big {COLUMNS}"
    ));
    session.execute(&format!("{}; {}", fill("d.t", 12_000), fill("big", 70_000))).unwrap();
    let before = used(&mut session);
    for request in [
        "INSERT INTO d.t SELECT * FROM big WHERE k > 12000",
        "CREATE TABLE d.copy AS big WITH DATA",
        "UPDATE d.t SET v = v || TRIM(k * 7.1e0 ** 5) || TRIM(k * 3.3e0 ** 7) || TRIM(k / 7e0) || TRIM(k / 13e0)",
        "MERGE INTO d.t t USING big b ON t.k = b.k WHEN NOT MATCHED THEN INSERT VALUES (b.k, b.v)",
    ] {
        assert_eq!(refused(&mut session, request).0, 2644, "{request}");
        assert_eq!(used(&mut session), before, "{request}");
    }

    // Full to the byte, a database can still shrink.
    session.execute(&format!("MODIFY DATABASE d AS PERM = {before}")).unwrap();
    assert_eq!(refused(&mut session, "INSERT INTO d.t VALUES (0, 'x')").0, 2644);
    assert_eq!(refused(&mut session, "CREATE UNIQUE INDEX (v) ON d.t").0, 2644);
    session.execute("DELETE FROM d.t WHERE k = 1").unwrap();
    session.execute("DELETE FROM d.t WHERE k > 10").unwrap();
    session.execute("INSERT INTO d.t VALUES (0, 'x')").unwrap();
    session.execute("DELETE FROM d.t ALL").unwrap();
    assert_eq!(used(&mut session), 0);
}

/// Adds rows of a thousand characters until one is refused, and says how many went in.
fn fill_up(session: &mut Session, table: &str, keys: impl Iterator<Item = u32>, code: Code) -> usize {
    let insert =
        |key| session.execute(&format!("INSERT INTO {table} VALUES ({key}, '{}')", "x".repeat(1000)));
    let mut outcomes = keys.map(insert).enumerate();
    let (stored, error) =
        outcomes.find_map(|(at, outcome)| Some((at, outcome.err()?))).expect("there is a limit");
    assert_eq!(error.code(), code, "{error}");
    stored
}

#[test]
fn concurrent_writers_share_perm_and_it_holds_after_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::open(&directory, &options()).unwrap();
    let setup = format!("CREATE DATABASE d AS PERM = 50000; CREATE TABLE d.t {COLUMNS}");
    database.session().execute(&setup).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (mut session, keys) = (database.session(), (writer..400).step_by(4));
            scope.spawn(move || fill_up(&mut session, "d.t", keys, Code::OutOfPerm));
        }
    });
    // A writer may have been refused for a row that another then gave up.
    assert!(fill_up(&mut database.session(), "d.t", 1000..1100, Code::OutOfPerm) < 4);
    drop(database);

    let mut session = Database::open(&directory, &options()).unwrap().session();
    assert!((48_900..=50_000).contains(&used(&mut session)));
    assert_eq!(fill_up(&mut session, "d.t", 2000..2100, Code::OutOfPerm), 0);
    session.execute("DELETE FROM d.t WHERE k IN (SELECT MIN(k) FROM d.t)").unwrap();
    assert_eq!(fill_up(&mut session, "d.t", 2000..2100, Code::OutOfPerm), 1);
}

#[test]
fn space_is_taken_before_a_commit_and_freed_only_by_one() {
    let (database, mut first) = start(&format!(
        "CREATE DATABASE d AS PERM = 1500; CREATE TABLE d.t {COLUMNS}; CREATE TABLE d.u {COLUMNS}"
    ));
    let (mut second, row) = (database.session(), format!("VALUES (1, '{}')", "x".repeat(1000)));
    first.execute(&format!("BT; INSERT INTO d.t {row}")).unwrap();
    assert_eq!(refused(&mut second, &format!("INSERT INTO d.u {row}")).0, 2644);
    first.execute("ROLLBACK").unwrap();
    second.execute(&format!("INSERT INTO d.u {row}")).unwrap();

    second.execute("BT; DELETE FROM d.u").unwrap();
    assert_eq!(refused(&mut first, &format!("INSERT INTO d.t {row}")).0, 2644);
    second.execute(&format!("INSERT INTO d.t {row}; ET")).unwrap();
    (0..50).for_each(|_| _ = first.execute("UPDATE d.t SET k = k + 1").unwrap());
    assert_eq!(refused(&mut first, &format!("INSERT INTO d.u {row}")).0, 2644);
}

#[test]
fn a_load_far_past_perm_is_refused_before_its_end() {
    let database = support::database(4, 8 * TINY_MEMORY);
    let setup = format!("CREATE DATABASE d AS PERM = 1000; CREATE MULTISET TABLE d.t {COLUMNS}");
    database.session().execute(&setup).unwrap();
    let (load, mut random) = (database.load("d.t").unwrap(), fastrand::Rng::with_seed(1));
    let stem: String = std::iter::repeat_with(|| random.alphanumeric()).take(1900).collect();
    let megabyte = |at: u32| -> Result<()> {
        let rows =
            Vec::from_iter((at * 500..).take(500).map(|k| vec![int(k), support::text(format!("{k}{stem}"))]));
        load.append(support::columns(load.table(), &rows))
    };
    assert_eq!((0..100).try_for_each(megabyte).unwrap_err().code(), Code::OutOfPerm);
}

#[test]
fn a_users_sessions_share_spool_and_temporary_space() {
    let (database, mut dbc) =
        start("CREATE USER ann AS PERM = 1000, SPOOL = 5500, TEMPORARY = 3500, PASSWORD = p");
    let [mut first, mut second] = [(); 2].map(|()| database.session_of("ann", Client::default()).unwrap());
    first.execute(&format!("CREATE GLOBAL TEMPORARY TABLE g {COLUMNS} ON COMMIT PRESERVE ROWS")).unwrap();
    for session in [&mut first, &mut second] {
        session.execute(&format!("CREATE VOLATILE TABLE v {COLUMNS} ON COMMIT PRESERVE ROWS")).unwrap();
    }
    let fill_both =
        |session: &mut Session| ["v", "g"].map(|table| fill_up(session, table, 0..20, Code::OutOfSpool));
    assert_eq!([fill_both(&mut first), fill_both(&mut second)], [[5, 3], [0, 0]]);
    let thousands = "SELECT SUM(CurrentSpool) / 1000, SUM(CurrentTemp) / 1000, SUM(CurrentPerm)
                     FROM DBC.DiskSpaceV WHERE DatabaseName = 'ann'";
    assert_eq!(query(&mut dbc, thousands), ["5|3|0"]);
    drop(first);
    assert_eq!(fill_both(&mut second), [5, 3]);
}
