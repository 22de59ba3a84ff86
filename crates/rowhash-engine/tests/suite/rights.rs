//! Each right, on each path: refused without the grant, allowed with it, and refused again after REVOKE.

mod maps;
mod partitions;
mod passwords;
mod procedures;
mod rules;
mod secrecy;

use rowhash_core::Error;
use rowhash_engine::{Client, Database, Session};

use crate::support::{AMPLE_MEMORY, database, options, query};

const SCHEMA: &str = "
    CREATE DATABASE d AS PERM = 1e8;
    CREATE DATABASE empty FROM d AS PERM = 0;
    CREATE USER carl FROM d AS PERM = 0;
    CREATE USER ann AS PERM = 1e7, DEFAULT ROLE = ALL;
    CREATE USER bob AS PERM = 1e7;
    CREATE TABLE d.t (k INTEGER NOT NULL, a INTEGER, b INTEGER) UNIQUE PRIMARY INDEX (k);
    INSERT INTO d.t VALUES (1, 10, 100), (2, 20, 200);
    CREATE GLOBAL TEMPORARY TABLE d.g (k INTEGER);
    CREATE VIEW d.v AS SELECT k, a, b AS c FROM d.t WHERE k < 9;
    CREATE MACRO d.m AS (UPDATE d.t SET a = a + 1; SELECT * FROM d.t;);
    CREATE TABLE ann.own (k INTEGER, a INTEGER);
    CREATE ROLE spare; CREATE ROLE team; CREATE ROLE inner_team;
    GRANT inner_team TO team; GRANT team TO ann";

/// What is granted, the error without it, and the requests that it allows. After a `+` come rights that
/// are held throughout.
const CASES: &[(&str, u16, &[&str])] = &[
    (
        "SELECT ON d.t",
        3523,
        &[
            "SELECT * FROM d.t",
            "SELECT a FROM d.t WHERE k = 1",
            "SELECT COUNT(*) FROM d.t",
            "SELECT (SELECT MAX(a) FROM d.t)",
            "SELECT 1 FROM own WHERE EXISTS (SELECT 1 FROM d.t)",
            "SELECT * FROM (SELECT k FROM d.t) x",
            "WITH w AS (SELECT k FROM d.t) SELECT * FROM w",
            "SELECT k FROM own UNION SELECT k FROM d.t",
            "SELECT 1 FROM own LEFT JOIN d.t ON 1 = 0",
            "SET SESSION EXACT ON; SELECT d.t.a",
            "DATABASE d; SELECT * FROM t",
            "USING (x INTEGER) SELECT * FROM d.t",
            "EXPLAIN SELECT * FROM d.t",
            "EXPLAIN ANALYZE SELECT * FROM d.t",
            "INSERT INTO own SELECT k, a FROM d.t",
            "INSERT INTO own VALUES (1, (SELECT MAX(a) FROM d.t))",
            "UPDATE own FROM d.t SET a = t.a WHERE own.k = t.k",
            "DELETE FROM own WHERE k IN (SELECT k FROM d.t)",
            "MERGE INTO own USING d.t ON own.k = t.k WHEN MATCHED THEN UPDATE SET a = t.a",
            "ABORT WHERE EXISTS (SELECT 1 FROM d.t WHERE k = 7)",
            "CREATE TABLE copy AS d.t WITH DATA",
            "CREATE TABLE copy AS d.t WITH NO DATA",
            "CREATE VOLATILE TABLE copy AS (SELECT k FROM d.t) WITH DATA",
            "CREATE VIEW mine AS SELECT k FROM d.t",
            "CREATE MACRO mine AS (SELECT k FROM d.t;)",
            "LOCKING TABLE d.t FOR ACCESS",
            "LOCKING d.t FOR READ SELECT 1",
            "SHOW SELECT * FROM d.t",
        ],
    ),
    ("SELECT ON d", 3523, &["SELECT * FROM d.t", "SELECT * FROM d.v", "SELECT * FROM d.g"]),
    (
        "SELECT ON d",
        3524,
        &["LOCKING DATABASE d FOR READ", "LOCKING d FOR ACCESS", "HELP DATABASE d", "COMMENT ON DATABASE d"],
    ),
    (
        "SELECT ON d.v",
        3523,
        &[
            "SELECT * FROM d.v",
            "LOCKING VIEW d.v FOR READ",
            "EXPLAIN SELECT * FROM d.v",
            "SHOW VIEW d.v",
            "HELP VIEW d.v",
        ],
    ),
    ("SELECT ON d.t + SELECT ON d.v", 3523, &["EXPLAIN ANALYZE SELECT * FROM d.v"]),
    ("SELECT (a) ON d.t", 3523, &["SELECT a FROM d.t", "SELECT COUNT(*) FROM d.t"]),
    (
        "SELECT (b) ON d.t + SELECT (k, a) ON d.t",
        5315,
        &[
            "SELECT b FROM d.t",
            "SELECT x.b FROM d.t x",
            "SELECT * FROM d.t",
            "SELECT t.* FROM d.t",
            "SELECT k FROM d.t WHERE b > 0",
            "SELECT k FROM d.t ORDER BY b",
            "SELECT COUNT(*) FROM d.t GROUP BY b",
            "SELECT RANK() OVER (ORDER BY b) FROM d.t",
            "SELECT (SELECT 1 FROM own WHERE own.k = b) FROM d.t",
            "SELECT 1 FROM d.t JOIN (SELECT 1 AS b) x USING (b)",
            "SELECT 1 FROM d.t NATURAL JOIN (SELECT 1 AS b) x",
            "SELECT * FROM d.t PIVOT (SUM(a) FOR k IN (1, 2)) p",
            "CREATE TABLE copy AS d.t WITH DATA",
        ],
    ),
    ("SELECT (ALL BUT a) ON d.v + SELECT (a) ON d.v", 5315, &["SELECT c FROM d.v"]),
    (
        "INSERT ON d.t",
        3523,
        &[
            "INSERT INTO d.t VALUES (3, 0, 0)",
            "INSERT INTO d.t VALUES (3, 0, 0), (4, 0, 0)",
            "INSERT INTO d.t SELECT 3, 0, 0",
            "EXPLAIN INSERT INTO d.t VALUES (3, 0, 0)",
            "LOCKING TABLE d.t FOR WRITE",
        ],
    ),
    ("INSERT ON d.g", 3523, &["INSERT INTO d.g DEFAULT VALUES", "DROP TEMPORARY TABLE d.g"]),
    ("INSERT ON d.v + SELECT ON d.v", 3523, &["INSERT INTO d.v VALUES (3, 0, 0)", "LOCKING d.v FOR WRITE"]),
    (
        "INSERT (b) ON d.t + INSERT (k, a) ON d.t",
        5315,
        &["INSERT INTO d.t (k, b) VALUES (3, 0)", "INSERT INTO d.t VALUES (3, 0, 0)"],
    ),
    (
        "INSERT ON d.t + SELECT, UPDATE ON d.t",
        3523,
        &[
            "UPDATE d.t SET a = 0 WHERE k = 3 ELSE INSERT INTO d.t VALUES (3, 0, 0)",
            "MERGE INTO d.t USING own ON t.k = own.k WHEN MATCHED THEN UPDATE SET a = 0
         WHEN NOT MATCHED THEN INSERT VALUES (own.k, 0, 0)",
        ],
    ),
    ("UPDATE ON d.t", 3523, &["UPDATE d.t SET a = 0", "UPDATE x FROM d.t x, own SET a = own.a"]),
    ("UPDATE ON d.v", 3523, &["UPDATE d.v SET c = 0"]),
    ("UPDATE (b) ON d.t + UPDATE (a) ON d.t", 5315, &["UPDATE d.t SET a = 0, b = 0"]),
    ("UPDATE (c) ON d.v + UPDATE (a) ON d.v", 5315, &["UPDATE d.v SET c = 0"]),
    (
        "UPDATE ON d.t + SELECT, INSERT ON d.t",
        3523,
        &["MERGE INTO d.t USING own ON t.k = own.k WHEN MATCHED THEN UPDATE SET a = 0"],
    ),
    ("DELETE ON d.t", 3523, &["DELETE FROM d.t ALL"]),
    ("DELETE ON d.v + SELECT ON d.v", 3523, &["DELETE FROM d.v WHERE k = 1"]),
    (
        "DELETE ON d.t + SELECT, UPDATE ON d.t",
        3523,
        &["MERGE INTO d.t USING own ON t.k = own.k WHEN MATCHED THEN DELETE"],
    ),
    ("UPDATE ON d.t + SELECT ON d.t", 3523, &["LOCKING ROW FOR WRITE SELECT * FROM d.t WHERE k = 1"]),
    (
        "SELECT ON d.t + INSERT, UPDATE, DELETE ON d.t",
        3523,
        &[
            "UPDATE d.t SET a = 0 WHERE k = 1",
            "UPDATE d.t SET a = b",
            "UPDATE x FROM d.t x, own SET a = 0 WHERE x.k = own.k",
            "DELETE FROM d.t WHERE b = 100",
            "MERGE INTO d.t USING own ON t.k = own.k WHEN MATCHED THEN DELETE",
        ],
    ),
    (
        "SELECT ON d.v + UPDATE, DELETE ON d.v",
        3523,
        &["UPDATE d.v SET a = c", "DELETE FROM d.v WHERE c = 100"],
    ),
    (
        "REFERENCES ON d.t + SELECT ON d.t",
        3523,
        &[
            "CREATE TABLE child (k INTEGER REFERENCES d.t (k))",
            "ALTER TABLE own ADD FOREIGN KEY (k) REFERENCES d.t (k)",
        ],
    ),
    (
        "REFERENCES (k) ON d.t + REFERENCES (a) ON d.t",
        5315,
        &["CREATE TABLE child (k INTEGER REFERENCES d.t)"],
    ),
    ("INDEX ON d.t + SELECT ON d.t", 3523, &["CREATE INDEX (a) ON d.t; DROP INDEX (a) ON d.t"]),
    ("EXECUTE ON d.m", 3523, &["EXEC d.m", "SHOW MACRO d.m", "HELP MACRO d.m"]),
    ("EXECUTE ON d + SELECT ON d", 3523, &["EXEC d.m"]),
    (
        "STATISTICS ON d.t + SELECT ON d.t",
        3523,
        &[
            "COLLECT STATISTICS COLUMN (a) ON d.t",
            "COLLECT SUMMARY STATISTICS ON d.t; DROP STATISTICS ON d.t",
        ],
    ),
    ("STATISTICS ON d.t", 3523, &["COLLECT STATISTICS COLUMN (a, b) ON d.t; SHOW STATISTICS ON d.t"]),
    (
        "SELECT ON d.t + STATISTICS ON d.t",
        3523,
        &[
            "COLLECT STATISTICS COLUMN (a / 2) AS x ON d.t",
            "COLLECT STATS COLUMN a ON d.t; SHOW STATS VALUES ON d.t",
        ],
    ),
    (
        "SHOW ON d.t",
        3523,
        &["SHOW TABLE d.t", "HELP TABLE d.t", "HELP COLUMN d.t.a", "HELP INDEX d.t", "COMMENT ON TABLE d.t"],
    ),
    ("DUMP, RESTORE ON d.t", 3523, &["SHOW TABLE d.t"]),
    (
        "CREATE TABLE ON d",
        3524,
        &[
            "CREATE TABLE d.n (k INTEGER); INSERT INTO d.n VALUES (1); DROP TABLE d.n",
            "CREATE GLOBAL TEMPORARY TABLE d.n (k INTEGER)",
        ],
    ),
    ("TABLE ON dbc", 3524, &["CREATE TABLE dbc.n (k INTEGER)"]),
    ("CREATE TABLE ON d + DROP TABLE ON d", 3524, &["RENAME TABLE d.g TO d.h"]),
    (
        "DROP TABLE ON d.t + SELECT, UPDATE ON d.t",
        3523,
        &[
            "DROP TABLE d.t",
            "DROP TABLE IF EXISTS d.t",
            "ALTER TABLE d.t ADD z INTEGER",
            "CREATE INDEX (a) ON d.t",
            "COMMENT ON COLUMN d.t.a IS 'x'",
            "LOCKING TABLE d.t FOR EXCLUSIVE",
            "LOCKING ROW FOR EXCLUSIVE SELECT * FROM d.t",
        ],
    ),
    ("DROP TABLE ON d + CREATE TABLE ON d", 3523, &["RENAME TABLE d.g TO d.h"]),
    ("CREATE VIEW ON d", 3524, &["CREATE VIEW d.n AS SELECT 1 AS x", "REPLACE VIEW d.n AS SELECT 1 AS x"]),
    ("DROP VIEW ON d.v + CREATE VIEW ON d", 3523, &["DROP VIEW d.v", "REPLACE VIEW d.v AS SELECT 1 AS x"]),
    ("CREATE MACRO ON d", 3524, &["CREATE MACRO d.n AS (SELECT 1;); EXEC d.n"]),
    ("DROP MACRO ON d.m + CREATE MACRO ON d", 3523, &["DROP MACRO d.m", "REPLACE MACRO d.m AS (SELECT 1;)"]),
    (
        "CREATE DATABASE ON d + CREATE USER ON d",
        3524,
        &["CREATE DATABASE n FROM d AS PERM = 1; DROP DATABASE n"],
    ),
    ("CREATE USER ON ann + CREATE DATABASE ON ann", 3524, &["CREATE USER n AS PERM = 0, PASSWORD = x"]),
    (
        "DROP DATABASE ON empty + SELECT ON empty",
        3524,
        &[
            "DROP DATABASE empty",
            "DELETE DATABASE empty",
            "MODIFY DATABASE empty AS PERM = 1",
            "COMMENT ON DATABASE empty IS 'x'",
            "LOCKING DATABASE empty FOR EXCLUSIVE",
        ],
    ),
    (
        "DROP USER ON carl + DROP DATABASE ON carl",
        3524,
        &[
            "DROP USER carl",
            "DROP DATABASE carl",
            "MODIFY USER carl AS PASSWORD = x",
            "REVOKE LOGON ON ALL FROM carl",
        ],
    ),
    ("DROP USER ON ann", 3524, &["MODIFY USER ann AS SPOOL = 1e9"]),
    ("CREATE ROLE", 3523, &["CREATE ROLE n; GRANT n TO bob; DROP ROLE n"]),
    ("DROP ROLE", 3523, &["DROP ROLE spare", "COMMENT ON ROLE spare IS 'x'"]),
    (
        "EXECUTE ON dbc",
        3524,
        &["BEGIN QUERY LOGGING WITH SQL LIMIT SQLTEXT = 0 ON ALL", "END QUERY LOGGING ON bob"],
    ),
    ("ALL ON d.t", 3523, &["DELETE FROM d.t WHERE k = 1", "DROP TABLE d.t"]),
    ("ALL BUT DELETE ON d", 3523, &["UPDATE d.t SET a = b", "EXEC d.m"]),
];

fn warehouse() -> (Database, Session) {
    let database = database(2, AMPLE_MEMORY);
    let mut dbc = database.session();
    run(&mut dbc, SCHEMA);
    (database, dbc)
}

fn logon(database: &Database, user: &str) -> Session {
    database.session_of(user, Client::default()).unwrap()
}

#[track_caller]
fn run(session: &mut Session, request: &str) {
    if let Err(error) = session.execute(request) {
        panic!("{request}: {error}");
    }
}

#[track_caller]
fn refused(session: &mut Session, request: &str, number: u16) -> Error {
    let Err(error) = session.execute(request) else { panic!("{request} was allowed") };
    assert_eq!(error.number(), number, "{request}: {error}");
    error
}

/// Runs it as ann, and takes back whatever it did.
fn attempt(database: &Database, request: &str) -> Option<u16> {
    let mut ann = logon(database, "ann");
    run(&mut ann, "BT");
    let mut prepared = ann.prepare(request).unwrap();
    let parameters = Vec::from_iter((0..prepared.parameter_count()).map(|_| 1.into()));
    ann.run(&mut prepared, &parameters).err().map(|error| error.number())
}

#[test]
fn each_right_is_needed_and_is_enough_however_it_is_held() {
    let ((database, mut dbc), mut faults) = (warehouse(), Vec::new());
    for grantee in ["ann", "team", "inner_team", "PUBLIC", "ALL ann"] {
        for &(rights, number, requests) in CASES {
            let (right, held) = rights.split_once(" + ").map_or((rights, None), |(a, b)| (a, Some(b)));
            let mut expect = |stage: &str, expected| {
                let outcomes = requests.iter().map(|request| (request, attempt(&database, request)));
                faults.extend(outcomes.filter(|(_, outcome)| *outcome != expected).map(
                    |(request, outcome)| format!("{stage} {right} to {grantee}, {request} gave {outcome:?}"),
                ));
            };
            held.iter().for_each(|held| run(&mut dbc, &format!("GRANT {held} TO ann")));
            expect("before", Some(number));
            run(&mut dbc, &format!("GRANT {right} TO {grantee}"));
            expect("with", None);
            run(&mut dbc, &format!("REVOKE {right} FROM {grantee}"));
            expect("after", Some(number));
            held.iter().for_each(|held| run(&mut dbc, &format!("REVOKE {held} FROM ann")));
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

#[test]
fn rights_and_their_revoking_outlast_the_process() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Database::open(directory.path(), &options(2, AMPLE_MEMORY)).unwrap();
    run(&mut open().session(), SCHEMA);
    let grants = "GRANT SELECT (k), DELETE ON d.t TO ann; GRANT EXECUTE ON d.m TO inner_team; GRANT CREATE ROLE TO PUBLIC";
    run(&mut open().session(), grants);
    run(&mut open().session(), "REVOKE DELETE ON d.t FROM ann");
    // First from the log, and then from a checkpoint.
    for _ in 0..2 {
        let database = open();
        let requests =
            ["SELECT k FROM d.t", "EXEC d.m", "CREATE ROLE n", "SELECT a FROM d.t", "DELETE FROM d.t"];
        assert_eq!(requests.map(|it| attempt(&database, it)), [None, None, None, Some(5315), Some(3523)]);
        run(&mut database.session(), "CREATE VIEW d.later AS SELECT 1 AS x; CREATE USER later AS PERM = 0");
        assert_eq!(attempt(&database, "SELECT * FROM d.later"), Some(3523));
        refused(&mut logon(&database, "later"), "SELECT k FROM d.t", 3523);
        run(&mut database.session(), "DROP VIEW d.later; DROP USER later");
        database.checkpoint().unwrap();
    }
}

#[test]
fn a_revoke_reaches_cached_plans_and_open_transactions_when_it_commits() {
    let (database, mut dbc) = warehouse();
    let mut ann = logon(&database, "ann");
    let mut prepared = ann.prepare("SELECT a FROM d.t WHERE k = ?").unwrap();
    run(&mut dbc, "BT; GRANT SELECT ON d.t TO ann");
    refused(&mut ann, "SELECT * FROM d.t", 3523);
    run(&mut dbc, "ET");
    run(&mut ann, "BT; SELECT * FROM d.t");
    ann.run(&mut prepared, &[1.into()]).unwrap();
    // A plan made for one user does not serve another.
    assert_eq!(logon(&database, "bob").run(&mut prepared, &[1.into()]).unwrap_err().number(), 3523);
    run(&mut dbc, "BT; REVOKE SELECT ON d.t FROM ann; ROLLBACK");
    ann.run(&mut prepared, &[1.into()]).unwrap();
    run(&mut dbc, "REVOKE SELECT ON d.t FROM ann");
    assert_eq!(ann.run(&mut prepared, &[1.into()]).unwrap_err().number(), 3523);
    run(&mut ann, "ROLLBACK");
    refused(&mut ann, "SELECT * FROM d.t", 3523);
}

#[test]
fn a_load_needs_insert() {
    let (database, mut dbc) = warehouse();
    let mut ann = logon(&database, "ann");
    let mut load = || ann.load("d.t").err().map(|error| error.number());
    run(&mut dbc, "GRANT ALL BUT INSERT ON d.t TO ann; GRANT INSERT (k) ON d.t TO ann");
    assert_eq!(load(), Some(3523));
    run(&mut dbc, "GRANT INSERT ON d.t TO ann");
    assert_eq!(load(), None);
    run(&mut dbc, "REVOKE INSERT ON d.t FROM ann");
    assert_eq!(load(), Some(3523));
}

#[test]
fn users_abort_their_own_sessions_and_others_with_abortsession() {
    let (database, mut dbc) = warehouse();
    let [mut ann, mut other, mut bob] = ["ann", "ann", "bob"].map(|user| logon(&database, user));
    let [of_other, of_bob] =
        [&mut other, &mut bob].map(|it| format!("ABORT SESSION {}", query(it, "SELECT SESSION")[0]));
    refused(&mut ann, &of_bob, 3523);
    run(&mut bob, "SELECT 1");
    run(&mut ann, &of_other);
    refused(&mut other, "SELECT 1", 3134);
    run(&mut dbc, "GRANT MONITOR PRIVILEGES BUT NOT ABORTSESSION TO ann");
    refused(&mut ann, &of_bob, 3523);
    run(&mut dbc, "GRANT ABORTSESSION TO ann");
    run(&mut ann, &of_bob);
    refused(&mut bob, "SELECT 1", 3134);
}
