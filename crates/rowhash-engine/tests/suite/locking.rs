//! Locks between sessions. NOWAIT shows whether a request would wait, so that no test times anything.

use std::thread;

use rowhash_core::Code;
use rowhash_engine::{Database, Session};

use crate::support::*;

fn accounts() -> (Database, Session, Session) {
    let database = database(4, AMPLE_MEMORY);
    let (mut a, b) = (database.session(), database.session());
    a.execute("CREATE TABLE t (k INTEGER, n INTEGER) UNIQUE PRIMARY INDEX (k); CREATE TABLE u (k INTEGER)")
        .unwrap();
    (1..=8).for_each(|k| _ = a.execute(&format!("INSERT INTO t VALUES ({k}, 10)")).unwrap());
    (database, a, b)
}

fn would_wait(session: &mut Session, request: &str) -> bool {
    let outcome = session.execute(&format!("BT; {request}"));
    session.execute("ROLLBACK").unwrap();
    outcome.inspect_err(|error| assert_eq!(error.code(), Code::LockNotAvailable, "{error}")).is_err()
}

/// Returns once a request is queued for more than READ on `t`, which must be held for READ at most.
fn await_queued_writer(database: &Database) {
    while !would_wait(&mut database.session(), "LOCKING TABLE t FOR READ NOWAIT SELECT 1") {
        thread::yield_now();
    }
}

#[test]
fn modes_are_compatible_as_in_teradata_at_every_level() {
    let (_database, mut a, mut b) = accounts();
    let modes = [("ACCESS", "yyyn"), ("READ", "yynn"), ("WRITE", "ynnn"), ("EXCLUSIVE", "nnnn")];
    let levels = ["DATABASE dbc", "TABLE t", "ROW"];
    for (held_level, (held, (held_mode, _))) in
        levels.iter().flat_map(|l| modes.iter().enumerate().map(move |m| (l, m)))
    {
        a.execute(&format!("BT; LOCKING {held_level} FOR {held_mode} SELECT n FROM t WHERE k = 1")).unwrap();
        for (level, (mode, granted)) in levels.iter().flat_map(|level| modes.map(|mode| (level, mode))) {
            let request = format!("LOCKING {level} FOR {mode} NOWAIT SELECT n FROM t WHERE k = 1");
            let expected = granted.as_bytes()[held] == b'n';
            assert_eq!(would_wait(&mut b, &request), expected, "{held_level} {held_mode}, then {request}");
        }
        a.execute("ET").unwrap();
    }
}

#[test]
fn a_statement_locks_what_it_touches_and_no_more() {
    let (_database, mut a, mut b) = accounts();
    for (statement, locked) in [
        ("UPDATE t SET n = 0 WHERE k = 1", &[1][..]),
        ("DELETE FROM t WHERE k = 2", &[2]),
        ("INSERT INTO t VALUES (20, 0)", &[20]),
        ("UPDATE t SET k = 20 WHERE k = 1", &[1, 20]),
        ("SELECT n FROM t WHERE k = 20", &[20]),
        ("SELECT n FROM t WHERE n = 3", &[1, 2, 20]),
        ("DELETE FROM t WHERE n = 3", &[1, 2, 20]),
        ("INSERT INTO t SELECT k, k FROM u", &[1, 2, 20]),
        ("SELECT * FROM u", &[]),
        ("EXPLAIN LOCKING TABLE t FOR WRITE SELECT * FROM t", &[]),
    ] {
        a.execute(&format!("BT; {statement}")).unwrap();
        let is_locked = |k: &i32| {
            would_wait(&mut b, &format!("LOCKING ROW FOR WRITE NOWAIT SELECT n FROM t WHERE k = {k}"))
        };
        assert_eq!(Vec::from_iter([1, 2, 20].into_iter().filter(is_locked)), locked, "{statement}");
        a.execute("ROLLBACK").unwrap();
    }
}

#[test]
fn a_modifier_cannot_lower_the_lock_on_rows_that_change() {
    let (_database, mut a, mut b) = accounts();
    a.execute("BT; LOCKING TABLE t FOR ACCESS UPDATE t SET n = 0 WHERE k = 1").unwrap();
    assert!(would_wait(&mut b, "LOCKING ROW FOR READ NOWAIT SELECT n FROM t WHERE k = 1"));
}

#[test]
fn nowait_rolls_back_the_whole_transaction() {
    let (_database, mut a, mut b) = accounts();
    a.execute("BT; UPDATE t SET n = 1 WHERE k = 1").unwrap();
    b.execute("BT; UPDATE t SET n = 2 WHERE k = 2").unwrap();
    let error = b.execute("LOCKING ROW FOR WRITE NOWAIT UPDATE t SET n = 2 WHERE k = 1").unwrap_err();
    assert!(error.number() == 7423 && error.to_string().contains("\"t\""), "{error}");
    assert_eq!(query(&mut a, "LOCKING TABLE t FOR READ NOWAIT SELECT SUM(n) FROM t"), ["71"]);
}

#[test]
fn access_sees_committed_rows_and_its_own_changes() {
    let (_database, mut a, mut b) = accounts();
    let total = "LOCKING TABLE t FOR ACCESS SELECT SUM(n) FROM t";
    a.execute("BT; UPDATE t SET n = 110 WHERE k = 1").unwrap();
    b.execute("BT; UPDATE t SET n = 1010 WHERE k = 2").unwrap();
    assert_eq!([query(&mut a, total), query(&mut b, total)], [["180"], ["1080"]]);
    a.execute("ET").unwrap();
    assert_eq!([query(&mut a, total), query(&mut b, total)], [["180"], ["1180"]]);
}

#[test]
fn access_sees_commits_in_the_order_that_they_happened() {
    let (database, mut writer, mut reader) = accounts();
    thread::scope(|threads| {
        // Each commit is on one AMP, and the values never ascend with the key.
        let writer = threads.spawn(move || {
            for k in (0..1600).map(|turn| turn % 8 + 1) {
                writer.execute(&format!("UPDATE t SET n = n + 1 WHERE k = {k}")).unwrap();
            }
        });
        while !writer.is_finished() {
            let values = query(&mut reader, "LOCKING TABLE t FOR ACCESS SELECT n FROM t ORDER BY k");
            let values: Vec<i32> = values.iter().map(|value| value.parse().unwrap()).collect();
            assert!(values.is_sorted_by(|a, b| a >= b) && values[0] - values[7] <= 1, "{values:?}");
        }
    });
    assert_eq!(query(&mut database.session(), "SELECT SUM(n) FROM t"), ["1680"]);
}

#[test]
fn the_youngest_in_a_deadlock_is_rolled_back_and_the_rest_commit() {
    let (database, mut checker, _) = accounts();
    // Each holds one row and wants the next one's, so the cycle crosses AMPs.
    let sessions = (1..=8).map(|k| {
        let mut session = database.session();
        session.execute(&format!("BT; UPDATE t SET n = n + 1 WHERE k = {k}")).unwrap();
        (format!("UPDATE t SET n = n + 1 WHERE k = {}; ET", k % 8 + 1), session)
    });
    let threads = Vec::from_iter(sessions).into_iter().map(|(request, mut session)| {
        thread::spawn(move || session.execute(&request).err().map(|error| error.number()))
    });
    let failures: Vec<_> = Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()).collect();
    assert_eq!(failures, [None, None, None, None, None, None, None, Some(2631)]);
    assert_eq!(query(&mut checker, "SELECT SUM(n) FROM t"), ["94"]);
}

#[test]
fn two_readers_that_both_upgrade_cannot_lose_an_update() {
    let (_database, mut a, mut b) = accounts();
    for session in [&mut a, &mut b] {
        session.execute("BT; SELECT n FROM t WHERE k = 1").unwrap();
    }
    let younger = thread::spawn(move || b.execute("UPDATE t SET n = 12 WHERE k = 1; ET").unwrap_err().code());
    a.execute("UPDATE t SET n = 11 WHERE k = 1; ET").unwrap();
    assert_eq!(younger.join().unwrap(), Code::Deadlock);
    assert_eq!(query(&mut a, "SELECT n FROM t WHERE k = 1"), ["11"]);
}

#[test]
fn single_statements_on_whole_tables_never_deadlock() {
    let (database, mut checker, _) = accounts();
    let statements = [
        "UPDATE t SET n = n + 1",
        "UPDATE t SET n = n + 1 WHERE k NOT IN (SELECT k FROM u)",
        "INSERT INTO u SELECT k FROM t WHERE n < 0",
        "DELETE FROM u WHERE k IN (SELECT n FROM t)",
    ];
    thread::scope(|threads| {
        for statement in statements {
            let mut session = database.session();
            threads.spawn(move || (0..50).for_each(|_| _ = session.execute(statement).unwrap()));
        }
    });
    assert_eq!(query(&mut checker, "SELECT MIN(n), MAX(n) FROM t"), ["110|110"]);
}

#[test]
fn a_statement_that_waited_is_bound_to_the_table_as_it_then_is() {
    let (database, mut a, mut b) = accounts();
    a.execute("BT; SELECT COUNT(*) FROM t").unwrap();
    let waiter = thread::spawn(move || query(&mut b, "UPDATE t SET n = n + 1; SELECT * FROM t WHERE k = 1"));
    await_queued_writer(&database);
    a.execute("ALTER TABLE t DROP n; ALTER TABLE t ADD m INTEGER DEFAULT 5, ADD n INTEGER DEFAULT 7; ET")
        .unwrap();
    assert_eq!(waiter.join().unwrap(), ["1|5|8"]);
}

#[test]
fn a_statement_that_waited_for_a_dropped_table_finds_none() {
    let (database, mut a, mut b) = accounts();
    a.execute("BT; SELECT COUNT(*) FROM t").unwrap();
    let waiter = thread::spawn(move || b.execute("DELETE FROM t WHERE k = 1").unwrap_err().code());
    await_queued_writer(&database);
    a.execute("DROP TABLE t; ET").unwrap();
    assert_eq!(waiter.join().unwrap(), Code::NoSuchObject);
}

#[test]
fn definitions_are_private_until_they_commit_and_one_creator_of_a_name_wins() {
    let (database, mut a, mut b) = accounts();
    a.execute("BT; CREATE TABLE v (k INTEGER); RENAME TABLE u TO w").unwrap();
    assert_eq!(b.execute("SELECT * FROM v").unwrap_err().code(), Code::NoSuchObject);
    assert!(would_wait(&mut b, "LOCKING ROW FOR ACCESS NOWAIT SELECT * FROM u"));
    b.execute("CREATE TABLE other (k INTEGER)").unwrap();
    let rival = thread::spawn(move || b.execute("CREATE TABLE V (j INTEGER)").unwrap_err().code());
    a.execute("INSERT INTO other VALUES (1); INSERT INTO v SELECT k FROM other; ET").unwrap();
    assert_eq!(rival.join().unwrap(), Code::TableExists);
    let names: Vec<_> = database.tables().iter().map(|table| table.name.clone()).collect();
    assert_eq!(names, ["t", "w", "v", "other"]);
}

#[test]
fn a_dropped_session_rolls_back_and_lets_go() {
    let (_database, mut a, mut b) = accounts();
    a.execute("BT; DELETE FROM t; DROP TABLE u").unwrap();
    drop(a);
    let request = "LOCKING DATABASE dbc FOR EXCLUSIVE NOWAIT SELECT * FROM u; SELECT COUNT(*) FROM t";
    assert_eq!(query(&mut b, request), ["8"]);
}

#[test]
fn a_long_queue_for_one_row_has_no_victim() {
    let (database, mut holder, _) = accounts();
    holder.execute("BT; SELECT COUNT(*) FROM t").unwrap();
    thread::scope(|threads| {
        for mut session in (0..200).map(|_| database.session()) {
            threads.spawn(move || session.execute("UPDATE t SET n = n + 1 WHERE k = 1").unwrap());
        }
        await_queued_writer(&database);
        holder.execute("ET").unwrap();
    });
    assert_eq!(query(&mut holder, "SELECT n FROM t WHERE k = 1"), ["210"]);
}

#[test]
fn a_view_s_modifier_applies_to_the_tables_that_only_it_reads() {
    let (_database, mut a, mut b) = accounts();
    a.execute("CREATE VIEW v AS LOCKING ROW FOR ACCESS SELECT k, n FROM t; CREATE VIEW w AS SELECT n FROM v")
        .unwrap();
    a.execute("BT; UPDATE t SET n = 0").unwrap();
    assert_eq!(query(&mut b, "SELECT SUM(n) FROM w"), ["80"]);
    assert_eq!(query(&mut b, "SELECT n FROM v WHERE k = 1"), ["10"]);
    assert!(would_wait(&mut b, "LOCKING VIEW w FOR READ NOWAIT SELECT 1"));
    a.execute("ROLLBACK").unwrap();
    for (read, locked) in [("v", [false, false]), ("v, u", [false, true]), ("v, t", [true, false])] {
        a.execute(&format!("BT; SELECT COUNT(*) FROM {read}")).unwrap();
        let is_locked = |table| would_wait(&mut b, &format!("LOCKING {table} FOR WRITE NOWAIT"));
        assert_eq!(["t", "u"].map(is_locked), locked, "{read}");
        a.execute("ET").unwrap();
    }
}

#[test]
fn a_lock_on_a_database_covers_its_tables_and_names_and_no_others() {
    let (_database, mut a, mut b) = accounts();
    a.execute("CREATE DATABASE d AS PERM = 1e6; CREATE TABLE d.t (k INTEGER)").unwrap();
    a.execute("BT; LOCKING DATABASE d FOR READ").unwrap();
    for (request, waits) in [
        ("INSERT INTO d.t VALUES (1)", true),
        ("CREATE TABLE d.new (k INTEGER)", true),
        ("SELECT * FROM d.t", false),
        ("DELETE FROM t", false),
        ("CREATE TABLE new (k INTEGER)", false),
    ] {
        assert_eq!(would_wait(&mut b, &format!("LOCKING ROW FOR READ NOWAIT {request}")), waits, "{request}");
    }
    a.execute("ET; DELETE DATABASE d; BT; CREATE VIEW d.v AS SELECT 1 AS k").unwrap();
    assert!(would_wait(&mut b, "LOCKING ROW FOR READ NOWAIT DROP DATABASE d"));
}
