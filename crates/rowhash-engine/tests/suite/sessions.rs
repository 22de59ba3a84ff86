//! Requests: their outcomes, and what sessions see of each other.

use rowhash_core::{Code, DataType, TableDef, TableKind};
use rowhash_engine::{Activity, Database, Loaded, Options, Outcome, Session};

use crate::support::*;

#[test]
fn each_statement_of_a_request_has_its_outcome() {
    let mut session = database(4, AMPLE_MEMORY).session();
    let request = "CREATE SET TABLE t (n INTEGER); INSERT INTO t VALUES (1), (2);
                   INSERT INTO t SELECT n + 1 FROM t; SET SESSION JOIN METHOD HASH; DROP TABLE t";
    let activities = session.execute(request).unwrap().into_iter().map(|outcome| match outcome {
        Outcome::Done(activity) => activity,
        Outcome::Rows(result) => panic!("{result:?}"),
    });
    let inserted = |rows, duplicates| Activity::Inserted(Loaded { rows, duplicates });
    assert_eq!(
        activities.collect::<Vec<_>>(),
        [Activity::TableCreated, inserted(2, 0), inserted(1, 1), Activity::SessionSet, Activity::Dropped]
    );
}

#[test]
fn explain_runs_the_query_only_with_analyze() {
    let mut session = database(4, AMPLE_MEMORY).session();
    session.execute("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)").unwrap();
    let outcomes = session.execute("EXPLAIN SELECT n FROM t; EXPLAIN ANALYZE SELECT n FROM t").unwrap();
    let [Outcome::Rows(plain), Outcome::Rows(analyzed)] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert!(plain.profile.is_none() && analyzed.profile.is_some());
    assert!(plain.columns[0].0 == "Explanation" && !plain.is_empty());
}

#[test]
fn an_access_reader_neither_waits_for_a_load_nor_sees_it_early() {
    let (database, table) = (database(4, AMPLE_MEMORY), table(TableKind::Set, &[DataType::Integer]));
    load(&database, &table, &[vec![int(1)]]).unwrap();
    let load = database.load("t").unwrap();
    load.append(columns(&table, &[vec![int(2)]])).unwrap();
    assert_eq!(query(&mut database.session(), "LOCKING t FOR ACCESS SELECT COUNT(*) FROM t"), ["1"]);
    load.commit().unwrap();
    assert_eq!(query(&mut database.session(), "SELECT COUNT(*) FROM t"), ["2"]);
}

#[test]
fn concurrent_writers_lose_nothing_and_readers_see_whole_requests() {
    let database = database(4, AMPLE_MEMORY);
    database.session().execute("CREATE MULTISET TABLE t (k INTEGER, amount INTEGER)").unwrap();
    std::thread::scope(|threads| {
        for mut session in [(); 4].map(|()| database.session()) {
            threads.spawn(move || {
                for k in 0..25 {
                    let request =
                        format!("INSERT INTO t VALUES ({k}, 5); INSERT INTO t VALUES ({k} + 100, -5)");
                    session.execute(&request).unwrap();
                    assert_eq!(query(&mut session, "LOCKING t FOR ACCESS SELECT SUM(amount) FROM t"), ["0"]);
                }
            });
        }
    });
    assert_eq!(query(&mut database.session(), "SELECT COUNT(*) FROM t"), ["200"]);
}

fn code(session: &mut Session, request: &str) -> Code {
    session.execute(request).unwrap_err().code()
}

#[test]
fn only_the_outermost_et_commits() {
    let database = database(4, AMPLE_MEMORY);
    let (mut session, count) = (database.session(), "LOCKING t FOR ACCESS SELECT COUNT(*) FROM t");
    session.execute("CREATE TABLE t (n INTEGER)").unwrap();
    session.execute("BT; BT; INSERT INTO t VALUES (1); ET").unwrap();
    assert!(session.in_transaction() && query(&mut database.session(), count) == ["0"]);
    session.execute("ET").unwrap();
    assert!(!session.in_transaction() && query(&mut database.session(), count) == ["1"]);
    assert_eq!(code(&mut session, "ET"), Code::NoTransaction);
}

#[test]
fn after_any_failure_a_transaction_refuses_statements_until_it_is_ended() {
    let mut session = database(4, AMPLE_MEMORY).session();
    session.execute("CREATE TABLE t (n INTEGER)").unwrap();
    for failure in ["INSERT INTO t VALUES (1)", "SELECT * FROM nowhere", "SELEKT"] {
        for end in ["ROLLBACK", "ET", "COMMIT"] {
            session.execute("BT; INSERT INTO t VALUES (1)").unwrap();
            assert!(session.execute(failure).is_err() && session.in_transaction());
            assert_eq!(code(&mut session, "INSERT INTO t VALUES (2)"), Code::TransactionFailed);
            assert_eq!(session.execute(end).is_ok(), end == "ROLLBACK");
            assert!(!session.in_transaction() && query(&mut session, "SELECT n FROM t").is_empty());
        }
    }
}

#[test]
fn a_request_that_holds_its_own_bt_and_et_leaves_no_transaction_when_it_fails() {
    let mut session = database(4, AMPLE_MEMORY).session();
    session.execute("CREATE TABLE t (n INTEGER)").unwrap();
    let request = "BT; INSERT INTO t VALUES (1); INSERT INTO t VALUES (1); ET";
    assert_eq!(code(&mut session, request), Code::DuplicateRow);
    assert!(!session.in_transaction() && query(&mut session, "SELECT n FROM t").is_empty());
}

#[test]
fn a_load_in_a_session_shares_the_fate_of_its_transaction() {
    let (database, table) = (database(4, AMPLE_MEMORY), table(TableKind::Set, &[DataType::Integer]));
    load(&database, &table, &[]).unwrap();
    let mut session = database.session();
    for (is_finished, end, count) in [(true, "ROLLBACK", "0"), (false, "ET", "0"), (true, "ET", "2")] {
        session.execute("BT; INSERT INTO t VALUES (1)").unwrap();
        let load = session.load("t").unwrap();
        load.append(columns(&table, &[vec![int(2)]])).unwrap();
        if is_finished {
            _ = load.commit().unwrap()
        } else {
            drop(load)
        }
        assert_eq!(session.execute(end).is_ok(), is_finished);
        assert_eq!(query(&mut session, "SELECT COUNT(*) FROM t"), [count]);
    }
}

#[test]
fn a_result_counts_against_the_memory_limit() {
    let (database, table) = (database(2, TINY_MEMORY), table(TableKind::Set, &[DataType::Integer]));
    load(&database, &table, &Vec::from_iter((0..1000).map(|n| vec![int(n)]))).unwrap();
    assert_eq!(code(&mut database.session(), "SELECT a.c0, b.c0 FROM t a, t b"), Code::OutOfSpool);
}

#[test]
fn a_long_transaction_moves_its_rows_from_memory_to_files() {
    let (directory, options) = (tempfile::tempdir().unwrap(), options(1, AMPLE_MEMORY));
    let open = || Database::open(directory.path(), &options).unwrap().session();
    let (mut session, wide) = (open(), "x".repeat(60_000));
    session.execute("CREATE TABLE t (k INTEGER, v VARCHAR(60000)) UNIQUE PRIMARY INDEX (k); BT").unwrap();
    for k in 0..400 {
        session.execute(&format!("INSERT INTO t VALUES ({k}, '{wide}')")).unwrap();
    }
    assert_eq!(files(directory.path()).iter().filter(|name| name.contains("segment-")).count(), 1);
    session.execute("DELETE FROM t WHERE k MOD 4 = 0; UPDATE t SET v = 'y' WHERE k = 1; ET").unwrap();
    drop(session);
    let totals = query(&mut open(), "SELECT COUNT(*), SUM(k), SUM(CHARACTER_LENGTH(v)) FROM t");
    assert_eq!(totals, ["300|60000|17940001"]);
}

#[test]
fn a_long_transaction_merges_its_small_files() {
    let (directory, options) = (tempfile::tempdir().unwrap(), options(1, AMPLE_MEMORY));
    let database = Database::open(directory.path(), &options).unwrap();
    let source = table(TableKind::Multiset, &[DataType::Integer]);
    load(&database, &source, &(0..5000).map(|k| vec![int(k)]).collect::<Vec<_>>()).unwrap();
    let mut session = database.session();
    session.execute("CREATE TABLE u (k INTEGER) UNIQUE PRIMARY INDEX (k); BT").unwrap();
    for part in 0..40 {
        session
            .execute(&format!(
                "INSERT INTO u SELECT c0 + {part} * 5000 FROM t; DELETE FROM u WHERE k = {part}"
            ))
            .unwrap();
    }
    assert!(files(directory.path()).iter().filter(|name| name.contains("segment-")).count() < 10);
    assert_eq!(query(&mut session, "ET; SELECT COUNT(*), MIN(k), MAX(k) FROM u"), ["199960|40|199999"]);
}

#[test]
fn a_reload_replaces_the_statistics_only_if_it_commits() {
    let database = database(4, AMPLE_MEMORY);
    let mut session = database.session();
    session.execute("CREATE TABLE t (k INTEGER); INSERT INTO t VALUES (1), (2), (3)").unwrap();
    let reload = "DELETE FROM t ALL; INSERT INTO t VALUES (9);";
    for (end, greatest) in [("ROLLBACK", 3), ("ET", 9)] {
        session.execute(&format!("BT; {reload} {reload} {end}")).unwrap();
        assert_eq!(database.survey("t").unwrap().stats().columns[0].bounds.unwrap().max, greatest);
    }
}

#[test]
fn databases_views_macros_and_comments_outlast_the_process_and_passwords_do_not() {
    let directory = tempfile::tempdir().unwrap();
    let open = || {
        Database::open(directory.path(), &Options { manual_maintenance: true, ..options(2, AMPLE_MEMORY) })
            .unwrap()
    };
    let request = "CREATE USER d AS PERM = 1e6 PASSWORD = swordfish; DATABASE d; CREATE TABLE t (k INTEGER);
                   INSERT INTO t VALUES (4); CREATE VIEW v AS SELECT * FROM t; COMMENT ON v 'said';
                   CREATE MACRO m (n INTEGER DEFAULT 3) AS (SELECT k * :n FROM v;);
                   CREATE VIEW gone AS SELECT 1 AS k; DROP VIEW gone";
    open().session().execute(request).unwrap();
    // From the log as it was written, and then from a checkpoint.
    for _ in 0..2 {
        let catalog = std::fs::read(directory.path().join("catalog")).unwrap();
        assert!(!String::from_utf8_lossy(&catalog).contains("swordfish"));
        let mut session = open().session();
        assert_eq!(query(&mut session, "EXEC d.m"), ["12"]);
        assert_eq!(query(&mut session, "COMMENT d.v"), ["said"]);
        assert_eq!(session.execute("SELECT * FROM d.gone").unwrap_err().code(), Code::NoSuchObject);
        session.database().checkpoint().unwrap();
    }
}

#[test]
fn temporary_rows_are_never_logged_and_their_files_go_with_them() {
    let directory = tempfile::tempdir().unwrap();
    let open = || {
        Database::open(directory.path(), &Options { manual_maintenance: true, ..options(2, AMPLE_MEMORY) })
            .unwrap()
    };
    let contents = || {
        Vec::from_iter(
            files(directory.path())
                .into_iter()
                .map(|name| (std::fs::read(directory.path().join(&name)).unwrap(), name)),
        )
    };
    let table = table(TableKind::Set, &[DataType::Integer]);
    let fill = |session: &mut Session| {
        session.execute("CREATE VOLATILE TABLE t (c0 INTEGER) ON COMMIT PRESERVE ROWS").unwrap();
        let load = session.load("t").unwrap();
        load.append(columns(&table, &Vec::from_iter((0..50_000).map(|n| vec![int(n)])))).unwrap();
        load.commit().unwrap();
        assert_eq!(query(session, "DELETE FROM t WHERE c0 >= 30000; SELECT SUM(c0) FROM t"), ["449985000"]);
    };
    let (database, empty) = (open(), contents());
    let mut session = database.session();
    fill(&mut session);
    let filled = contents();
    assert!(filled.len() > empty.len() && empty.iter().all(|file| filled.contains(file)));
    session.execute("DROP TABLE t").unwrap();
    assert!(contents() == empty);
    fill(&mut session);
    drop((session, database));
    assert!(contents() == empty);

    // A crash would have left them.
    filled.iter().for_each(|(bytes, name)| std::fs::write(directory.path().join(name), bytes).unwrap());
    let mut session = open().session();
    assert_eq!(contents().len(), empty.len());
    assert_eq!(session.execute("SELECT * FROM t").unwrap_err().code(), Code::NoSuchObject);
}

#[test]
fn a_macro_gives_an_outcome_for_each_statement_and_a_script_keeps_it_whole() {
    let mut session = database(4, AMPLE_MEMORY).session();
    let script = "REPLACE MACRO m (n INTEGER) AS (SELECT :n; SELECT (:n + 1) (FORMAT '999');); EXEC m (1); CM x AS (SEL 1;";
    let script = rowhash_sql::split(script);
    assert!(script.unfinished && script.statements.len() == 3);
    session.execute(script.statements[0].text).unwrap();
    let outcomes = session.execute(script.statements[1].text).unwrap();
    let [Outcome::Rows(first), Outcome::Rows(second)] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert_eq!([first, second].map(|result| result.first().unwrap().get::<i32>(0).unwrap()), [1, 2]);
    assert_eq!([first, second].map(|result| result.formats[0].as_deref()), [None, Some("999")]);
}

#[test]
fn using_names_a_request_s_parameters_and_converts_them() {
    let mut session = database(4, AMPLE_MEMORY).session();
    session.execute("CREATE TABLE t (k INTEGER, v VARCHAR(9))").unwrap();
    let mut insert =
        session.prepare("USING k (INTEGER), v (CHAR(3)) INSERT INTO t VALUES (:k, :v || '.')").unwrap();
    session.run(&mut insert, &["7".into(), "a".into()]).unwrap();
    assert_eq!(session.run(&mut insert, &[1.into()]).unwrap_err().code(), Code::ParameterCount);
    let mut select = session.prepare("USING (k DECIMAL(3,0)) SELECT v FROM t WHERE k = :k").unwrap();
    let result = session.query(&mut select, &[7.into()]).unwrap();
    assert_eq!(result.first().unwrap().get::<String>(0).unwrap(), "a  .");
}

#[test]
fn each_request_has_one_moment_and_the_next_has_another() {
    let mut session = database(4, AMPLE_MEMORY).session();
    let mut moment = || {
        let outcomes = session.execute("SELECT CURRENT_TIMESTAMP; SELECT CURRENT_TIMESTAMP").unwrap();
        assert_eq!(lines(&outcomes[..1]), lines(&outcomes));
        lines(&outcomes)
    };
    assert!(moment() < moment());
}

#[test]
fn a_load_finds_its_database_in_the_table_s_name() {
    let database = database(2, AMPLE_MEMORY);
    let named =
        |name: &str| TableDef { name: name.into(), ..table(TableKind::Multiset, &[DataType::Integer]) };
    assert_eq!(load(&database, &named("d.t"), &[]).unwrap_err().code(), Code::NoSuchDatabase);
    database.session().execute("CREATE DATABASE d AS PERM = 1e6").unwrap();
    for name in ["d.t", "D.T", "dbc.d.u"] {
        load(&database, &named(name), &[vec![int(1)]]).unwrap();
    }
    assert_eq!(query(&mut database.session(), "SELECT COUNT(*) FROM d.t, \"d.u\""), ["2"]);
}

#[test]
fn a_repeated_request_follows_what_another_session_redefines() {
    let database = database(3, AMPLE_MEMORY);
    let (mut reader, mut owner) = (database.session(), database.session());
    let setup = "CREATE DATABASE d AS PERM = 1e6; CREATE TABLE d.t (k INTEGER); INSERT INTO d.t VALUES (1); \
        CREATE VIEW d.v AS SELECT k FROM d.t; CREATE MACRO d.m AS (SELECT k FROM d.v;)";
    owner.execute(setup).unwrap();
    reader.execute("CREATE VOLATILE TABLE mine (k INTEGER)").unwrap();
    let mut after = |change: &str| {
        owner.execute(change).unwrap();
        ["EXEC d.m", "SELECT COUNT(*) FROM DBC.TablesV"].map(|request| query(&mut reader, request).concat())
    };
    assert_eq!(after("SELECT 1"), ["1", "3"]);
    assert_eq!(after("BT; REPLACE VIEW d.v AS SELECT k + 10 AS k FROM d.t"), ["1", "3"]);
    assert_eq!(after("ET"), ["11", "3"]);
    let swap = "RENAME TABLE d.t TO d.old; CREATE TABLE d.t (k INTEGER); INSERT INTO d.t VALUES (2)";
    assert_eq!(after(swap), ["12", "4"]);
    assert_eq!(after("REPLACE MACRO d.m AS (SELECT -k FROM d.v;)"), ["-12", "4"]);
}

#[test]
fn sessions_that_define_at_once_lose_nothing_and_keep_their_temporary_rows_apart() {
    let database = database(3, AMPLE_MEMORY);
    let mut main = database.session();
    main.execute("CREATE GLOBAL TEMPORARY TABLE g (k INTEGER) ON COMMIT PRESERVE ROWS").unwrap();
    std::thread::scope(|scope| {
        for own in 1..=3 {
            let mut session = database.session();
            scope.spawn(move || {
                session.execute("CREATE VOLATILE TABLE v (k INTEGER) ON COMMIT PRESERVE ROWS").unwrap();
                for round in 0..20 {
                    let (name, value) = (format!("t{own}_{round}"), own * 100 + round);
                    let request = format!(
                        "CREATE TABLE {name} (k INTEGER); CREATE VIEW {name}v AS SELECT * FROM {name}; \
                        COMMENT ON {name} 'kept'; INSERT INTO g VALUES ({value}); INSERT INTO v VALUES ({value})"
                    );
                    session.execute(&request).unwrap();
                    session.execute("BT; DELETE FROM g; DROP TABLE v; ROLLBACK").unwrap();
                }
                let sum = (own * 2000 + 190).to_string();
                assert_eq!(query(&mut session, "SELECT SUM(k) FROM g"), [&*sum]);
                assert_eq!(query(&mut session, "SELECT SUM(k) FROM v"), [sum]);
            });
        }
    });
    assert_eq!(query(&mut main, "SELECT COUNT(*), COUNT(CommentString) FROM DBC.TablesV"), ["121|60"]);
    assert_eq!(query(&mut main, "SELECT COUNT(*) FROM g"), ["0"]);
}

#[test]
fn a_session_s_volatile_tables_are_limited() {
    let mut session = database(1, AMPLE_MEMORY).session();
    for number in 0..2000 {
        session.execute(&format!("CREATE VOLATILE TABLE t{number} (k INTEGER)")).unwrap();
    }
    assert_eq!(code(&mut session, "CREATE VOLATILE TABLE more (k INTEGER)"), Code::Limit);
    session.execute("DROP TABLE t0; CREATE VOLATILE TABLE more (k INTEGER)").unwrap();
}

/// A waiting worker of the caller's pool used to start its next job inside the request, again and again.
#[test]
fn requests_from_a_rayon_pool_do_not_nest() {
    let (database, pool) =
        (database(2, AMPLE_MEMORY), rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    let is_running = std::sync::atomic::AtomicBool::new(false);
    pool.scope(|scope| {
        for number in 0..50 {
            let (database, is_running) = (&database, &is_running);
            scope.spawn(move |_| {
                assert!(!is_running.swap(true, std::sync::atomic::Ordering::Relaxed));
                assert_eq!(query(&mut database.session(), &format!("SELECT {number}")), [number.to_string()]);
                is_running.store(false, std::sync::atomic::Ordering::Relaxed);
            });
        }
    });
}
