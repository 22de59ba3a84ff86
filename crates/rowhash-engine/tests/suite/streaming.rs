//! Cursors, cancels, and how sessions share cores and memory.

use std::thread;
use std::time::{Duration, Instant};

use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, DataType, Result, TableKind, Value};
use rowhash_engine::{Client, Cursor, Database, Outcome, Reply, Session};

use crate::support::{AMPLE_MEMORY, Row, TEXT, database, int, load, query, table, text};

const MIB: usize = 1 << 20;
const ROWS: i64 = 100_000;
/// Ten billion pairs for each row of `c`, and not one row out.
const ENDLESS: &str = "SELECT a.c0 FROM t a, t b, t c WHERE a.c0 + b.c0 + c.c0 < 0";

/// With a table `t` of a key, that key modulo 1,000, and a text.
fn filled(memory_bytes: usize) -> Database {
    let database = database(4, memory_bytes);
    let table = table(TableKind::Multiset, &[DataType::Integer, DataType::Integer, TEXT]);
    let rows = Vec::from_iter((0..ROWS).map(|n| vec![int(n), int(n % 1000), text(format!("row {n}"))]));
    load(&database, &table, &rows).unwrap();
    database
}

/// The cursor outlives its request.
fn open(session: &mut Session, select: &str) -> Cursor {
    let Some(Reply::Rows(cursor)) = session.start_text(select).unwrap().pop() else { panic!("no rows") };
    session.finish().unwrap();
    cursor
}

fn read(session: &mut Session, cursor: &mut Cursor, rows_min: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    while rows.len() < rows_min {
        let Some(chunk) = session.fetch(cursor)? else { break };
        assert!(!chunk[0].is_empty());
        rows.extend((0..chunk[0].len()).map(|row| chunk.iter().map(|column| column.value(row)).collect()));
    }
    session.finish().map(|()| rows)
}

fn collected(session: &mut Session, select: &str) -> Vec<Row> {
    let Some(Outcome::Rows(result)) = session.execute(select).unwrap().pop() else { panic!("no rows") };
    result.rows().collect()
}

fn number(value: &Value) -> i64 {
    let Value::Exact(number) = value else { panic!("{value:?} is not a number") };
    *number as i64
}

fn wait_for_state(database: &Database, session: u32, state: &str) {
    let (mut observer, started) = (database.session(), Instant::now());
    let select = format!("SELECT State FROM DBC.SessionInfoV WHERE SessionNo = {session}");
    while query(&mut observer, &select) != [state] {
        assert!(started.elapsed() < Duration::from_secs(120), "session {session} never became {state}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `request`, which must not end by itself, and cancels it once it is in `state` and `meanwhile` is done.
pub fn cancel(session: &mut Session, request: &str, state: &str, meanwhile: impl FnOnce()) {
    let (database, interrupt) = (session.database().clone(), session.interrupt().clone());
    let number = session.state().number;
    let error = thread::scope(|scope| {
        let running = scope.spawn(|| session.execute(request).err());
        let waited = rowhash_engine::catch_panic(|| {
            wait_for_state(&database, number, state);
            meanwhile();
            Ok(())
        });
        interrupt.raise(Cause::Cancelled);
        waited.unwrap();
        running.join().unwrap()
    });
    assert_eq!(error.map(|error| error.code()), Some(Code::Cancelled), "{request}");
    interrupt.clear();
}

#[test]
fn waves_give_the_rows_that_one_pass_does_in_the_same_order() {
    // Its waves are a quarter the size of the other's.
    let (mut tight, mut ample) = (filled(16 * MIB).session(), filled(AMPLE_MEMORY).session());
    let cases = [
        ("SELECT * FROM t", ROWS),
        ("SELECT c2, c1 FROM t ORDER BY c1 DESC, c0", ROWS),
        ("SELECT c2, c0 FROM t UNION ALL SELECT c2, c1 FROM t WHERE c1 < 500", ROWS * 3 / 2),
        ("SELECT a.c0, b.c2 FROM t a JOIN t b ON a.c1 = b.c1 WHERE a.c0 < 3000", 3000 * 100),
        ("SELECT a.c0, b.c0 FROM t a LEFT JOIN t b ON a.c0 = b.c1 WHERE a.c0 < 2000", 1000 * 100 + 1000),
        (
            "SELECT a.c0, b.c0, c.c0 FROM t a, t b, t c WHERE a.c0 < 9 AND b.c0 < 300 AND c.c0 < 200",
            9 * 300 * 200,
        ),
        ("SELECT a.c2, b.c2 FROM t a FULL JOIN t b ON a.c0 = b.c0 + 10", ROWS + 10),
        ("SELECT c0, MAX(c2), COUNT(*) FROM t GROUP BY c0", ROWS),
    ];
    let sorted = |rows: &[Row]| {
        let mut rows = Vec::from_iter(rows.iter().map(|row| format!("{row:?}")));
        rows.sort_unstable();
        rows
    };
    for (at, (select, count)) in cases.into_iter().enumerate() {
        let mut cursor = open(&mut tight, select);
        let (streamed, whole) =
            (read(&mut tight, &mut cursor, usize::MAX).unwrap(), collected(&mut ample, select));
        assert_eq!(streamed.len() as i64, count, "{select}");
        // The order of an exchange's rows depends on which thread sent them.
        assert!(if at < 3 { streamed == whole } else { sorted(&streamed) == sorted(&whole) }, "{select}");
        assert_eq!(tight.database().memory_bytes_reserved(), 0, "{select}");
    }
}

#[test]
fn a_join_that_multiplies_its_rows_streams_in_little_memory() {
    let database = filled(32 * MIB);
    let mut session = database.session();
    let mut cursor = open(&mut session, "SELECT a.c0, b.c0, c.c0 FROM t a, t b, t c");
    let mut rows = 0;
    while rows < 10_000_000 {
        rows += session.fetch(&mut cursor).unwrap().unwrap()[0].len();
        assert!(!cursor.is_computed() && database.memory_bytes_reserved() < 24 * MIB);
    }
    drop(cursor);
    assert_eq!(database.memory_bytes_reserved(), 0);
}

#[test]
fn a_cursor_keeps_its_rows_whatever_becomes_of_the_table() {
    let database = filled(16 * MIB);
    let (mut session, mut other) = (database.session(), database.session());
    session
        .execute("CREATE VOLATILE TABLE v AS (SELECT * FROM t) WITH DATA ON COMMIT PRESERVE ROWS")
        .unwrap();
    let cursors =
        ["t", "v"].map(|name| open(&mut session, &format!("SELECT c0, c1, c2 || c2 || c2 FROM {name}")));
    assert!(cursors.iter().all(|cursor| !cursor.is_computed()));
    session.execute("DROP TABLE v").unwrap();
    drop(session);
    for change in ["UPDATE t SET c1 = -1", "DELETE FROM t WHERE c0 > 5", "DROP TABLE t"] {
        other.execute(change).unwrap();
        database.compact().and_then(|()| database.checkpoint()).unwrap();
    }
    drop(database);
    for mut cursor in cursors {
        let mut rows = read(&mut other, &mut cursor, usize::MAX).unwrap();
        rows.sort_by_key(|row| number(&row[0]));
        let expected = (0..ROWS).map(|n| vec![int(n), int(n % 1000), text(format!("row {n}").repeat(3))]);
        assert!(rows.into_iter().eq(expected));
    }
}

#[test]
fn a_small_result_fails_before_any_row_and_a_large_one_stays_failed() {
    let mut session = filled(16 * MIB).session();
    assert!(open(&mut session, "SELECT c0 FROM t WHERE c1 = 7").is_computed());
    let error = session.start_text("SELECT 1 / (c0 - 99007) FROM t WHERE c1 = 7").err().unwrap();

    let last = number(&collected(&mut session, "SELECT c0 FROM t").pop().unwrap()[0]);
    let mut cursor = open(&mut session, &format!("SELECT c2 || c2 || c2 || c2, 1 / (c0 - {last}) FROM t"));
    assert!(!read(&mut session, &mut cursor, 1).unwrap().is_empty());
    for _ in 0..2 {
        assert_eq!(read(&mut session, &mut cursor, usize::MAX).unwrap_err().code(), error.code());
    }
    assert_eq!(session.database().memory_bytes_reserved(), 0);
}

#[test]
fn a_cancel_stops_a_request_wherever_it_is() {
    let database = filled(AMPLE_MEMORY);
    let mut session = database.session();
    let insert = format!("INSERT INTO t (c0) {ENDLESS}");
    let requests = [
        ENDLESS,
        &insert,
        "SELECT COUNT(*) FROM t a, t b, t c",
        "SELECT COUNT(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE a.c0 + b.c0 < 0)",
        "SELECT SUM(CAST(c0 AS BIGINT)) FROM (SELECT c0 FROM t SAMPLE WITH REPLACEMENT 60000000000) s",
        "WITH RECURSIVE r (n) AS (SELECT c0 FROM t WHERE c0 = 0
             UNION ALL SELECT n + 1 FROM r, t WHERE n + c0 = n) SELECT COUNT(*) FROM r",
    ];
    for request in requests {
        cancel(&mut session, request, "ACTIVE", || thread::sleep(Duration::from_millis(50)));
        assert_eq!(database.memory_bytes_reserved(), 0, "{request}");
    }

    let mut cursor = open(&mut session, "SELECT a.c0 FROM t a, t b");
    session.interrupt().raise(Cause::Cancelled);
    assert_eq!(read(&mut session, &mut cursor, 10_000_000).unwrap_err().code(), Code::Cancelled);
    session.interrupt().clear();

    let mut writer = database.session();
    writer.execute("BT; DELETE FROM t WHERE c0 = 1").unwrap();
    cancel(&mut session, "DELETE FROM t", "BLOCKED", || ());
    // The cancelled request has left the lock's queue.
    assert_eq!(
        query(&mut database.session(), "LOCKING ROW FOR READ NOWAIT SELECT c1 FROM t WHERE c0 = 2"),
        ["2"]
    );
    writer.execute("ROLLBACK").unwrap();
    assert_eq!(query(&mut session, "SELECT COUNT(*) FROM t"), [ROWS.to_string()]);
}

#[test]
fn no_request_waits_for_the_end_of_another() {
    fn beside(endless: usize, database: &Database) {
        if endless > 0 {
            return cancel(&mut database.session(), ENDLESS, "ACTIVE", || beside(endless - 1, database));
        }
        let mut session = database.session();
        assert_eq!(query(&mut session, "SELECT COUNT(*) FROM t WHERE c0 = 5"), ["1"]);
        assert_eq!(query(&mut session, "SELECT COUNT(DISTINCT c1) FROM t"), ["1000"]);
    }
    // More than the lanes that start without a wait.
    let database = filled(AMPLE_MEMORY);
    beside(4 + 8 * database.threads() + 1, &database);
}

#[test]
fn requests_that_fit_alone_all_finish_together() {
    let database = filled(24 * MIB);
    // The optimizer cannot tell that the second keeps every row, so it starts with too little.
    let selects = [
        "SELECT COUNT(*) FROM (SELECT c2 FROM t GROUP BY c2) g",
        "SELECT MAX(n) FROM (SELECT ROW_NUMBER() OVER (ORDER BY c2) AS n FROM t WHERE RANDOM(1, 1) = 1) w",
        "SELECT COUNT(*) FROM t a JOIN t b ON a.c2 = b.c2",
    ];
    thread::scope(|scope| {
        for client in 0..9 {
            let mut session = database.session();
            scope.spawn(move || {
                assert_eq!(query(&mut session, selects[client % 3]), [ROWS.to_string()]);
                let copy = format!("CREATE TABLE t{client} AS (SELECT c2 FROM t GROUP BY c2) WITH DATA");
                session.execute(&copy).unwrap();
                assert_eq!(
                    query(&mut session, &format!("SELECT COUNT(*) FROM t{client}")),
                    [ROWS.to_string()]
                );
            });
        }
    });
    let error = database.session().execute("SELECT a.c2, b.c2 FROM t a, t b ORDER BY 2, 1").unwrap_err();
    assert_eq!(error.code(), Code::OutOfSpool);
    assert_eq!(database.memory_bytes_reserved(), 0);
}

#[test]
fn idle_cursors_make_requests_queue_only_once_they_hold_all_the_memory() {
    // Its rows take over 6 MiB, and twice that while they are put together.
    const SORT: &str = "SELECT c0, c1, c2, c2 || c2 FROM t ORDER BY c2";
    let database = filled(16 * MIB);
    let (mut holder, mut session, mut cursors) = (database.session(), database.session(), Vec::new());
    // The last of these must pass the session's own cursors, which nobody else can close.
    while database.memory_bytes_reserved() <= 21 * MIB {
        cursors.push(open(&mut holder, "SELECT * FROM t ORDER BY c2"));
    }
    cancel(&mut session, SORT, "DELAYED", || {
        assert_eq!(query(&mut database.session(), "SELECT COUNT(*) FROM t WHERE c1 = 3"), ["100"]);
    });
    let number = session.state().number;
    thread::scope(|scope| {
        let running = scope.spawn(|| collected(&mut session, SORT).len());
        wait_for_state(&database, number, "DELAYED");
        drop(cursors);
        assert_eq!(running.join().unwrap() as i64, ROWS);
    });
}

#[test]
fn a_user_s_spool_limit_covers_all_sessions_and_whole_answers() {
    let database = filled(AMPLE_MEMORY);
    let setup =
        ["CREATE USER ann AS PERM = 0, SPOOL = 12000000, PASSWORD = secret", "GRANT SELECT ON t TO ann"];
    setup.iter().for_each(|request| drop(database.session().execute(request).unwrap()));
    let [mut first, mut second] = [(); 2].map(|()| database.session_of("ann", Client::default()).unwrap());
    let refuses = |outcome: Result<usize>| {
        let error = outcome.unwrap_err();
        assert_eq!(error.code(), Code::OutOfSpool);
        assert!(error.to_string().contains("\"ann\", whose SPOOL limit is 12000000 bytes"), "{error}");
    };
    let mut cursor = open(&mut first, "SELECT a.c0 FROM dbc.t a, dbc.t b");
    refuses(read(&mut first, &mut cursor, 3_000_000).map(|rows| rows.len()));

    // 900,000 numbers of eight bytes fit once, but not twice.
    let select = "SELECT a.c0 FROM dbc.t a, dbc.t b WHERE b.c0 < 9";
    let mut cursor = open(&mut first, select);
    read(&mut first, &mut cursor, 800_000).unwrap();
    refuses(second.execute(select).map(|outcomes| outcomes.len()));
    drop(cursor);
    assert_eq!(collected(&mut second, select).len(), 900_000);
}
