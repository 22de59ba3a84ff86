//! Simple queries, transactions and errors.

use super::*;
use crate::support::{eventually, kinds, query, untyped};

#[test]
fn each_statement_has_its_tag() {
    let (_served, mut raw) = with_table();
    for (sql, tag) in [
        ("INSERT INTO t SELECT k + 3, v FROM t", "INSERT 0 3"),
        ("UPD t SET v = 'z' WHERE k > 4", "UPDATE 2"),
        ("UPDATE t SET v = 'y' WHERE k = 9 ELSE INSERT INTO t VALUES (9, 'y')", "INSERT 0 1"),
        ("DEL t WHERE k = 77", "DELETE 0"),
        ("MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 'm'", "MERGE 1"),
        ("CREATE VIEW w AS SELECT k FROM t", "CREATE VIEW"),
        ("DROP VIEW w;", "DROP VIEW"),
        ("/* why */ DROP TABLE t -- and; why", "DROP TABLE"),
    ] {
        raw.says(sql, &format!("C({tag}) Z(I)"));
    }
    for empty in ["", " ", ";;", "-- ping", "/* ; */ ;"] {
        raw.says(empty, "I Z(I)");
    }
}

#[test]
fn a_statement_about_the_system_runs_in_a_drivers_transaction_until_that_has_done_something() {
    let ((served, mut raw), folder) = (with_table(), tempfile::tempdir().unwrap());
    let path = folder.path().join("copy").display().to_string();
    raw.says("BEGIN", "C(BEGIN) Z(T)");
    raw.says("ALTER SYSTEM RECONFIGURE AMPS 3", "C(ALTER SYSTEM) Z(T)");
    raw.says(&format!("BACKUP TO '{path}'"), "C(BACKUP) Z(T)");
    raw.says(COUNT, &counted(3, 'T'));
    raw.says("ALTER SYSTEM RECONFIGURE", "E(25001) Z(E)");
    raw.says("ROLLBACK", "C(ROLLBACK) Z(I)");
    raw.says("INSERT t (4, 'd'); ALTER SYSTEM RECONFIGURE", "C(INSERT 0 1) E(25001) Z(I)");
    raw.says("ALTER SYSTEM RECONFIGURE WITHOUT NODE 2", "E(55000) Z(I)");
    raw.says("DROP TABLE t", "C(DROP TABLE) Z(I)");
    // This client describes a statement before it runs it, and that opens a transaction too.
    served.client().execute(&format!("RESTORE FROM '{path}'"), &[]).unwrap();
    raw.says(COUNT, &counted(3, 'I'));
    let last = "SELECT TOP 1 NumOfActiveAMPs AS n FROM DBC.QryLogV ORDER BY QueryID DESC";
    raw.says(last, "T(n) D(3) C(SELECT 1) Z(I)");
}

#[test]
fn the_statements_of_a_query_commit_together_or_not_at_all() {
    let (_served, mut raw) = with_table();
    raw.says("INSERT t (4, ';'); SEL v FROM t WHERE k = 4", "C(INSERT 0 1) T(v) D(;) C(SELECT 1) Z(I)");
    raw.says("INSERT t (5, 'e'); INSERT t (1, 'x'); INSERT t (6, 'f')", "C(INSERT 0 1) E(23505) Z(I)");
    raw.says("INSERT t (5, 'e'); COMMIT; SELECT FROM WHERE", "E(42601) Z(I)");
    raw.says(COUNT, &counted(4, 'I'));
    raw.says("INSERT t (5, 'e'); COMMIT; INSERT t (1, 'x')", "C(INSERT 0 1) C(COMMIT) E(23505) Z(I)");
    raw.says(COUNT, &counted(5, 'I'));
}

#[test]
fn a_macro_gives_a_result_for_each_statement() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE MACRO m (x INTEGER) AS (SEL v FROM t WHERE k = :x; DEL t WHERE k = :x; SEL 7 AS s;);");
    raw.says("EXEC m (2)", "T(v) D(b) C(SELECT 1) C(DELETE 1) T(s) D(7) C(SELECT 1) Z(I)");
}

#[test]
fn a_failed_transaction_never_reports_a_commit() {
    let (_served, mut raw) = with_table();
    for ending in ["COMMIT", "END", "COMMIT TRANSACTION", "commit work"] {
        raw.says("BEGIN; INSERT t (4, 'd')", "C(BEGIN) C(INSERT 0 1) Z(T)");
        raw.says("SELECT 1 / 0", "E(22012) Z(E)");
        for refused in [COUNT, "SHOW TimeZone", "SET application_name = x", "SAVEPOINT s", "BEGIN"] {
            raw.says(refused, "E(25P02) Z(E)");
        }
        raw.says(ending, "N C(ROLLBACK) Z(I)");
        raw.says(COUNT, &counted(3, 'I'));
    }
}

#[test]
fn only_bt_and_et_nest() {
    let (_served, mut raw) = with_table();
    for ending in ["COMMIT", "END", "END TRANSACTION"] {
        raw.says("BEGIN; BEGIN", "C(BEGIN) N C(BEGIN) Z(T)");
        raw.says(ending, "C(COMMIT) Z(I)");
    }
    raw.says("END", "C(COMMIT) Z(I)");
    raw.says("ET", "E(25P01) Z(I)");
    raw.does("BT; BT; INSERT t (4, 'd')");
    raw.says("ET", "C(END) Z(T)");
    raw.says("ROLLBACK", "C(ROLLBACK) Z(I)");
    raw.says("BT; INSERT t (4, 'd'); INSERT t (1, 'x'); ET", "C(BEGIN) C(INSERT 0 1) E(23505) Z(I)");
    raw.says("BEGIN; INSERT t (1, 'x'); COMMIT", "C(BEGIN) E(23505) Z(E)");
    raw.says("ROLLBACK TRANSACTION", "C(ROLLBACK) Z(I)");
    raw.says(COUNT, &counted(3, 'I'));
}

#[test]
fn an_error_has_its_number_and_its_place_in_the_text_that_was_sent() {
    let (_served, mut raw) = with_table();
    for (sql, place) in [
        ("SELECT nope FROM t", "line 1, column 8"),
        ("/* é */ SELECT nope FROM t", "line 1, column 16"),
        ("SELECT 'é' AS a;\n\n  SEL 1; SELECT nope FROM t", "line 3, column 17"),
        ("SEL 1;\nSELECT k,\n  nope FROM t", "line 3, column 3"),
        ("DECLARE c CURSOR WITH HOLD FOR SELECT nope FROM t", "line 1, column 39"),
    ] {
        let position = (sql[..sql.find("nope").unwrap()].chars().count() + 1).to_string();
        let mut ways = vec![raw.query(sql)];
        if !sql.contains(';') {
            ways.push(raw.write(&parse("", sql, &[])).send(b'S', &[]).answers());
        }
        for answers in ways {
            let error = &answers[answers.len() - 2];
            assert!(error.field('M').starts_with(&format!("[Error 5628] {place}:")), "{}", error.field('M'));
            assert_eq!([error.field('C'), error.field('P')], ["42703", &position]);
        }
    }
    let error = &raw.query("SAVEPOINT s")[0];
    assert_eq!([error.field('S'), error.field('H')], ["ERROR", "Start one with BEGIN."]);
}

#[test]
fn text_that_is_not_utf8_fails_only_its_request() {
    let (_served, mut raw) = with_table();
    assert_eq!(transcript(&raw.send(b'Q', &[b"SELECT '\xff'\0"]).answers()), "E(22021) Z(I)");
    raw.hears(&[message(b'P', &[b"\0SELECT '\xff'\0\0\0"]), run(COUNT, &[])], "E(22021) Z(I)");
    raw.says(COUNT, &counted(3, 'I'));
}

#[test]
fn duplicates_that_a_set_table_leaves_out_are_told() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE SET TABLE s (a INTEGER)");
    let answers = raw.query("INSERT INTO s SELECT 1 FROM t");
    assert_eq!(transcript(&answers), "N C(INSERT 0 1) Z(I)");
    assert_eq!(answers[0].field('M'), "The SET table left out 2 rows as duplicates.");
    raw.does("SET client_min_messages TO warning");
    raw.says("INSERT INTO s SELECT 2 FROM t", "C(INSERT 0 1) Z(I)");
}

/// Far more than the sockets between client and server hold.
const LONG: &str = "SELECT calendar_date, RPAD(v, 400, '.') FROM Sys_Calendar.Calendar, t";

#[test]
fn a_reader_that_stalls_blocks_no_writer_and_can_be_cancelled() {
    let (served, mut reader) = with_table();
    let mut writer = served.raw();
    let both = |sql: &str| [query(sql), [run(sql, &[]), message(b'S', &[])].concat()];
    for request in [both(LONG), both(&format!("COPY ({LONG}) TO STDOUT"))].concat() {
        reader.write(&request);
        while !"Dd".contains(reader.next().unwrap().kind) {}
        writer.says("LOCKING t FOR WRITE NOWAIT UPDATE t SET v = 'w'", "C(UPDATE 3) Z(I)");
        served.stranger().write(&untyped(&[&80877102_u32.to_be_bytes(), &reader.key]));
        let end = std::iter::from_fn(|| reader.next()).find(|answer| !"Dd".contains(answer.kind)).unwrap();
        assert_eq!(end.field('C'), "57014");
        assert_eq!(kinds(&reader.answers()), "Z");
    }
    reader.says(COUNT, &counted(3, 'I'));
}

#[test]
fn a_cancel_that_comes_between_requests_is_forgotten() {
    let (served, mut raw) = with_table();
    let mut canceller = served.stranger();
    canceller.write(&untyped(&[&80877102_u32.to_be_bytes(), &raw.key]));
    assert_eq!(canceller.next(), None);
    raw.says(COUNT, &counted(3, 'I'));
}

#[test]
fn a_client_that_leaves_before_its_sync_commits_nothing() {
    let (served, mut raw) = with_table();
    raw.write(&run("INSERT t (4, 'd')", &[])).send(b'H', &[]);
    eventually(|| raw.next().unwrap().kind == 'C');
    drop(raw);
    served.raw().says(COUNT, &counted(3, 'I'));
}
