//! Each kind of secondary index is chosen when it helps, and passed over when it does not.

use std::sync::LazyLock;

use rowhash_engine::{Database, Session, params};

use super::{analyze, assert_says, one_line};
use crate::support::{AMPLE_MEMORY, database, int, query};

const AMPS: u64 = 4;
const SALES: u64 = 600_000;

/// Each test has a session of its own, and commits no change.
fn shop() -> Session {
    static SHOP: LazyLock<Database> = LazyLock::new(|| {
        let database = database(AMPS as usize, AMPLE_MEMORY);
        let request = format!(
            "CREATE TABLE n AS (SELECT day_of_calendar - 1 AS i FROM Sys_Calendar.CALENDAR WHERE i < 1000) WITH DATA;
             CREATE MULTISET TABLE sale (id INTEGER, receipt INTEGER, item INTEGER, sold DATE, price INTEGER)
             PRIMARY INDEX (id) UNIQUE INDEX (receipt) INDEX (item) INDEX (sold) ORDER BY VALUES;
             INSERT INTO sale SELECT i / 2, -i, CASE WHEN i MOD 2 = 0 THEN 0 ELSE i MOD 20000 END,
                 DATE '2020-01-01' + i MOD 2000, i MOD 100
             FROM (SELECT a.i * 1000 + b.i AS i FROM n a, n b) x WHERE i < {SALES}"
        );
        database.session().execute(&request).unwrap();
        database
    });
    SHOP.session()
}

/// How many AMPs a request touches, by the query log.
fn amps_touched(session: &mut Session, request: &str) -> u64 {
    session.execute(request).unwrap();
    let logged =
        "SELECT TOP 1 NumOfActiveAMPs FROM DBC.QryLogV WHERE SessionID = SESSION ORDER BY QueryID DESC";
    query(session, logged)[0].parse().unwrap()
}

/// Its plan, and how many stored rows and entries it reads.
fn plan(session: &mut Session, select: &str) -> (String, u64) {
    let (text, profile) = analyze(session, select);
    (text, profile.steps.iter().map(|step| step.rows_read).sum())
}

#[track_caller]
fn assert_scans(session: &mut Session, select: &str) {
    let (text, _) = plan(session, select);
    assert!(!text.contains("index #"), "{text}");
    assert_eq!(amps_touched(session, select), AMPS);
}

#[test]
fn a_unique_index_reaches_a_row_through_two_amps() {
    let mut session = shop();
    let (text, read) = plan(&mut session, "SELECT id FROM sale WHERE receipt = -77 AND price > 5");
    assert_says(&text, &["First, we do a two-AMP RETRIEVE step", "unique index # 4 \"sale.receipt = -77\""]);
    assert!(read <= 2 && !text.contains("lock"), "{read}: {text}");
    for request in ["SELECT id FROM sale", "SELECT MAX(id) FROM sale", "UPDATE sale SET price = price"] {
        let touched = |n| amps_touched(&mut session, &format!("{request} WHERE receipt = -{n}"));
        assert_eq!((1..20).map(touched).max(), Some(2), "{request}");
    }
    assert_eq!(amps_touched(&mut session, "SELECT id FROM sale WHERE receipt = 1"), 1);
    let text = one_line(&query(&mut session, "EXPLAIN DELETE sale WHERE receipt = -77"));
    assert!(text.contains("two-AMP") && !text.contains("lock"), "{text}");

    let mut prepared = session.prepare("SELECT id FROM sale WHERE receipt = ?").unwrap();
    for n in [5, 6, 7] {
        let found = session.query(&mut prepared, params![-n]).unwrap();
        assert!(found.profile.is_none(), "it runs no step");
        assert_eq!(Vec::from_iter(found.rows()), [[int(n / 2)]]);
    }
    assert_eq!(prepared.times_planned(), 1);
}

#[test]
fn a_unique_index_is_passed_over_for_a_range_and_for_the_primary_index() {
    let mut session = shop();
    assert_scans(&mut session, "SELECT id FROM sale WHERE receipt > -77");
    let both = "SELECT price FROM sale WHERE receipt = -77 AND id = 38";
    assert_says(&plan(&mut session, both).0, &["single-AMP", "by way of the primary index"]);
    assert_eq!(amps_touched(&mut session, both), 1);
}

#[test]
fn a_hash_ordered_index_serves_a_rare_value_and_no_common_one() {
    let mut session = shop();
    let rare = "SELECT price FROM sale WHERE item = 77";
    let (text, read) = plan(&mut session, rare);
    assert_says(&text, &["lock DBC.sale for read", "index # 8 \"sale.item = 77\" extracting row ids only"]);
    assert!(
        read < SALES / 2 && text.contains("row id join") && !text.contains("redistributed"),
        "{read}: {text}"
    );
    assert_eq!((query(&mut session, rare).len(), amps_touched(&mut session, rare)), (30, AMPS));
    // The same words with another literal have a plan of their own.
    assert_scans(&mut session, "SELECT price FROM sale WHERE item = 0");
    assert_scans(&mut session, "SELECT price FROM sale WHERE item > 19995");

    let mut prepared = session.prepare("SELECT COUNT(price) FROM sale WHERE item = ?").unwrap();
    for (item, count) in [(77, 30), (0, SALES / 2), (78, 0)] {
        let found = session.query(&mut prepared, params![item]).unwrap();
        assert_eq!(Vec::from_iter(found.rows()), [[int(count)]]);
    }
}

#[test]
fn a_value_ordered_index_serves_a_short_range_and_no_long_one() {
    let mut session = shop();
    let days =
        |last| format!("SELECT price FROM sale WHERE sold BETWEEN DATE '2020-01-01' AND DATE '{last}'");
    let (text, read) = plan(&mut session, &days("2020-01-02"));
    assert_says(&text, &["a traversal of index # 12 with a range constraint of", "row id join"]);
    assert!(read < SALES / 2, "{read}");
    assert_eq!(amps_touched(&mut session, &days("2020-01-02")), AMPS);
    assert_scans(&mut session, &days("2022-12-31"));
}

#[test]
fn a_covering_index_answers_alone_even_for_a_long_range() {
    let mut session = shop();
    let select = "SELECT COUNT(*), MAX(sold) FROM sale WHERE sold < DATE '2020-01-01' + 200";
    let (text, read) = plan(&mut session, select);
    assert_says(&text, &["index # 12", "without accessing the base table"]);
    assert!(read < SALES / 2 && !text.contains("join"), "{read}: {text}");
    assert_eq!(query(&mut session, select), ["60000|2020-07-18"]);
}

#[test]
fn a_few_rows_probe_an_index_in_a_nested_join_and_many_do_not() {
    let mut session = shop();
    for (on, index, count) in [("receipt = -i", "unique index # 4", "1"), ("item = i", "index # 8", "30")] {
        let select = format!("SELECT COUNT(price) FROM n JOIN sale ON {on} WHERE i * 2 = 154");
        let (text, read) = plan(&mut session, &select);
        assert_says(&text, &[index, "using a nested join", "using a row id join"]);
        assert!(read < SALES / 2, "{read}: {text}");
        assert_eq!(query(&mut session, &select), [count]);
    }
    assert_scans(&mut session, "SELECT SUM(a.price + b.price) FROM sale a JOIN sale b ON a.receipt = -b.id");
    assert_scans(&mut session, "SELECT COUNT(price) FROM n JOIN sale ON item = i");
}

#[test]
fn a_look_up_by_unique_index_locks_only_its_entry_and_its_row() {
    let database = database(AMPS as usize, AMPLE_MEMORY);
    let (mut first, mut second) = (database.session(), database.session());
    first.execute("CREATE TABLE t (k INTEGER, u INTEGER, v INTEGER) UNIQUE INDEX (u)").unwrap();
    first.execute("INSERT INTO t VALUES (1, 10, 0), (2, 20, 0), (3, 30, 0)").unwrap();
    first.execute("BT; UPDATE t SET v = 1 WHERE u = 10; SELECT COUNT(*) FROM t WHERE u = 40").unwrap();
    for (request, is_blocked) in [
        ("UPDATE t SET v = 2 WHERE u = 20", false),
        ("DELETE t WHERE u = 30", false),
        ("INSERT INTO t VALUES (5, 50, 0)", false),
        ("SELECT v FROM t WHERE u = 10", true),
        ("SELECT v FROM t WHERE k = 1", true),
        // The value that was found missing stays so.
        ("INSERT INTO t VALUES (4, 40, 0)", true),
    ] {
        let outcome = second.execute(&format!("LOCKING ROW FOR READ NOWAIT {request}"));
        assert_eq!(outcome.err().map(|error| error.number()), is_blocked.then_some(7423), "{request}");
    }
    assert_eq!(query(&mut second, "LOCKING ROW FOR ACCESS SELECT v FROM t WHERE u = 10"), ["0"]);
}

#[test]
fn a_reader_under_an_access_lock_never_misses_a_value_that_moves_between_rows() {
    let database = database(AMPS as usize, AMPLE_MEMORY);
    let (mut writer, mut reader) = (database.session(), database.session());
    writer
        .execute("CREATE TABLE t (k INTEGER, u INTEGER) UNIQUE INDEX (u); INSERT INTO t VALUES (1, 7)")
        .unwrap();
    std::thread::scope(|scope| {
        let moves =
            scope.spawn(move || (0..300).for_each(|_| _ = writer.execute("UPDATE t SET k = k + 1").unwrap()));
        while !moves.is_finished() {
            assert_eq!(query(&mut reader, "LOCKING ROW FOR ACCESS SELECT u FROM t WHERE u = 7"), ["7"]);
            assert_eq!(
                query(&mut reader, "LOCKING ROW FOR ACCESS SELECT COUNT(*) FROM t WHERE u = 7"),
                ["1"]
            );
        }
    });
}
