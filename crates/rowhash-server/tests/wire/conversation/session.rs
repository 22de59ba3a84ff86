//! The startup message, settings, transaction modes and savepoints.

use rowhash_server::Config;

use super::*;
use crate::support::{PASSWORD, startup};

fn log_on(served: &Served, parameters: &[(&str, &str)]) -> (Raw, String) {
    let mut raw = served.stranger();
    let answers = raw.log_on(&startup(0, &[&[("user", "dbc")], parameters].concat()), PASSWORD);
    (raw, transcript(&answers))
}

#[track_caller]
fn value(raw: &mut Raw, sql: &str) -> String {
    let answers = raw.query(sql);
    assert_eq!(answers[0].kind, 'T', "{}", transcript(&answers));
    String::from_utf8(answers[1].body[6..].into()).unwrap()
}

#[test]
fn a_client_is_told_the_true_settings() {
    let served = Served::new();
    let asked = [
        ("TimeZone", "Europe/Paris"),
        ("client_encoding", "SQL_ASCII"),
        ("DateStyle", "ISO"),
        ("options", r"-c application_name=my\ tool  --statement-timeout=90000 -cextra_float_digits=3"),
    ];
    let (mut raw, told) = log_on(&served, &asked);
    for part in [
        "S(TimeZone=UTC)",
        "S(client_encoding=UTF8)",
        "S(DateStyle=ISO, MDY)",
        "S(application_name=my tool)",
        "S(integer_datetimes=on)",
        "S(standard_conforming_strings=on)",
        "S(server_version=15.0 (rowhash ",
    ] {
        assert!(told.contains(part) && told.ends_with("K Z(I)"), "{part} in {told}");
    }
    assert_eq!(value(&mut raw, "SHOW statement_timeout"), "90s");
    raw.says("SET application_name = 'b'", "C(SET) S(application_name=b) Z(I)");
    raw.says("RESET application_name", "C(RESET) S(application_name=my tool) Z(I)");
    for (name, value, state) in
        [("client_encoding", "LATIN1", "0A000"), ("nonsense", "1", "42704"), ("options", "-x", "42601")]
    {
        assert!(log_on(&served, &[(name, value)]).1.ends_with(&format!("E({state})")), "{name}");
    }
}

#[test]
fn the_startup_database_is_the_default_database() {
    let served = Served::new();
    served.raw().does("CREATE DATABASE sales AS PERM = 1e6");
    for (name, expected) in
        [("SALES", "sales"), ("dbc", "dbc"), ("postgres", "dbc"), ("rowhash", "dbc"), ("", "dbc")]
    {
        let mut raw = log_on(&served, &[("database", name)]).0;
        assert_eq!(value(&mut raw, "SELECT DATABASE").to_lowercase(), expected);
    }
    for name in ["missing", "sales\"; DROP DATABASE \"sales"] {
        assert!(log_on(&served, &[("database", name)]).1.ends_with("E(3D000)"), "{name}");
    }
}

#[test]
fn a_setting_that_would_change_answers_is_refused() {
    let served = Served::new();
    let mut raw = served.raw();
    for sql in [
        "SET TimeZone = 'Asia/Tokyo'",
        "SET TIME ZONE 'Asia/Tokyo'",
        "SET DateStyle TO German",
        "SET NAMES 'LATIN1'",
        "SET standard_conforming_strings = off",
        "SET extra_float_digits = -3",
        "SET lock_timeout = '1s'",
        "SET session_authorization = other",
    ] {
        raw.says(sql, "E(0A000) Z(I)");
    }
    for sql in
        ["SET TIME ZONE 'UTC'", "SET SESSION timezone TO gmt", "set datestyle = iso, mdy", "SET jit = 0"]
    {
        raw.says(sql, "C(SET) Z(I)");
    }
    raw.says("SET nonsense = 1", "E(42704) Z(I)");
    raw.says("SET statement_timeout = 'soon'", "E(22023) Z(I)");
    raw.says("show transaction isolation level", "T(transaction_isolation) D(serializable) C(SHOW) Z(I)");
}

#[test]
fn teradata_keeps_its_own_set_and_show() {
    let (_served, mut raw) = with_table();
    raw.does(
        "SET QUERY_BAND = 'a=b;' FOR SESSION; SET SESSION DATEFORM = ANSIDATE; SET SESSION DATABASE dbc",
    );
    assert!(value(&mut raw, "SELECT GetQueryBand()").contains("a=b;"));
    assert!(value(&mut raw, "SHOW TABLE t").starts_with("CREATE "));
}

#[test]
fn a_setting_lasts_as_its_transaction_says() {
    let served = Served::new();
    let raw = &mut served.raw();
    raw.does("CREATE DATABASE a AS PERM = 1e6; CREATE DATABASE b AS PERM = 1e6");
    for name in ["app.tenant", "search_path"] {
        let shown = |raw: &mut Raw| value(raw, &format!("SHOW {name}"));
        raw.does(&format!("SET {name} = a"));
        raw.does(&format!("BEGIN; SET LOCAL {name} = b"));
        assert_eq!(shown(raw), "b");
        assert_eq!(value(raw, &format!("SHOW {name}; COMMIT")), "b");
        assert_eq!(shown(raw), "a");
        raw.does(&format!("BEGIN; SET {name} = b; ROLLBACK"));
        assert_eq!(shown(raw), "a");
        raw.says(&format!("SET {name} = b; SELECT 1 / 0"), "C(SET) E(22012) Z(I)");
        assert_eq!(shown(raw), "a");
        raw.does(&format!("BEGIN; SET {name} = b; SET LOCAL {name} = a; COMMIT"));
        assert_eq!(shown(raw), "b");
    }
    assert_eq!(value(raw, "SELECT DATABASE"), "b");
    raw.says("SET search_path = missing", "E(3D000) Z(I)");
    raw.does("SET search_path = \"$user\", public");
    assert_eq!(value(raw, "SELECT DATABASE").to_lowercase(), "dbc");
}

#[test]
fn read_only_is_enforced() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE MACRO m AS (DELETE t;)");
    for change in ["DELETE t WHERE k = 9", "DROP TABLE t", "EXEC m"] {
        raw.says("START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "C(START TRANSACTION) Z(T)");
        raw.says(COUNT, &counted(3, 'T'));
        raw.says("COMMIT AND CHAIN", "C(COMMIT) Z(T)");
        raw.says(change, "E(25006) Z(E)");
        raw.does("ROLLBACK");
    }
    raw.does("INSERT t (4, 'd')");
    raw.does("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY");
    raw.says("DELETE t", "E(25006) Z(I)");
    raw.does("SET search_path = Sys_Calendar; RESET search_path");
    raw.does("BEGIN READ WRITE; DELETE t WHERE k = 4; COMMIT");
    raw.says("DELETE t", "E(25006) Z(I)");
}

#[test]
fn a_savepoint_can_be_gone_back_to_only_if_there_is_nothing_to_undo() {
    let (_served, mut raw) = with_table();
    raw.does("BEGIN; INSERT t (4, 'd'); SAVEPOINT a; SAVEPOINT b; SELECT k FROM t");
    raw.says("ROLLBACK TO SAVEPOINT a", "C(ROLLBACK) Z(T)");
    raw.says("INSERT t (5, 'e'); RELEASE a; COMMIT", "C(INSERT 0 1) C(RELEASE) C(COMMIT) Z(I)");
    for between in ["DELETE t", "SET application_name = x", "SELECT 1 / 0"] {
        raw.does("BEGIN; INSERT t (6, 'f'); SAVEPOINT a");
        raw.query(between);
        raw.says("ROLLBACK TO a", "E(0A000) Z(E)");
        assert!(transcript(&raw.query("COMMIT")).starts_with("N C(ROLLBACK)"));
        raw.says(COUNT, &counted(5, 'I'));
    }
    raw.says("BEGIN; RELEASE SAVEPOINT a", "C(BEGIN) E(3B001) Z(E)");
}

#[test]
fn discard_all_leaves_nothing_for_the_next_user_of_a_pool() {
    let served = Served::new();
    served.raw().does("CREATE DATABASE a AS PERM = 1e6");
    let raw = &mut log_on(&served, &[("database", "a")]).0;
    raw.does("CREATE VOLATILE TABLE secret (a INTEGER) ON COMMIT PRESERVE ROWS");
    raw.does("DATABASE dbc; SET app.tenant = 7; SET QUERY_BAND = 'a=b;' FOR SESSION");
    raw.does("DECLARE c CURSOR WITH HOLD FOR SELECT 1; SET default_transaction_read_only = on");
    raw.hears(&[parse("s", "SELECT 1", &[])], "1 Z(I)");
    raw.says("BEGIN; DISCARD ALL", "C(BEGIN) E(25001) Z(E)");
    raw.does("ROLLBACK");
    raw.hears(&[run("DISCARD ALL", &[])], "1 2 C(DISCARD ALL) S(default_transaction_read_only=off) Z(I)");
    raw.says("SELECT * FROM secret", "E(42P01) Z(I)");
    raw.says("SHOW app.tenant", "E(42704) Z(I)");
    raw.says("FETCH c", "E(34000) Z(I)");
    raw.hears(&[describe("Ss")], "E(26000) Z(I)");
    assert_eq!(value(raw, "SELECT DATABASE"), "a");
    assert_eq!(value(raw, "SELECT GetQueryBand()"), "");
    raw.says("CLOSE ALL; UNLISTEN *; RESET ALL", "C(CLOSE CURSOR ALL) C(UNLISTEN) C(RESET) Z(I)");
}

#[test]
fn statement_timeout_ends_a_wait_for_a_lock() {
    let (served, mut holder) = with_table();
    holder.does("BEGIN; DELETE t");
    let mut waiter = log_on(&served, &[("statement_timeout", "50ms")]).0;
    let answers = waiter.query(COUNT);
    assert_eq!(transcript(&answers), "E(57014) Z(I)");
    assert!(answers[0].field('M').ends_with("statement timeout"));
    holder.does("ROLLBACK");
    waiter.does("SET statement_timeout = 0");
    waiter.says(COUNT, &counted(3, 'I'));
}

#[test]
fn discard_all_goes_back_to_the_mode_of_the_server() {
    let served = Served::with(Config { exact: true, ..Config::default() });
    let mut raw = served.raw();
    raw.does("SET SESSION EXACT OFF");
    raw.does("BEGIN; COMMIT; DISCARD ALL");
    raw.says("COMMIT", "E(42601) Z(I)");
}

#[test]
fn a_drivers_transaction_is_the_same_in_exact_mode() {
    let (_served, mut raw) = with_table();
    raw.says("BEGIN; SET SESSION EXACT ON; COMMIT", "C(BEGIN) C(SET) C(COMMIT) Z(I)");
    raw.says("BEGIN; INSERT t (4, 'd'); ROLLBACK", "C(BEGIN) C(INSERT 0 1) C(ROLLBACK) Z(I)");
    raw.says(
        "START TRANSACTION; INSERT t (5, 'e'); END",
        "C(START TRANSACTION) C(INSERT 0 1) C(COMMIT) Z(I)",
    );
    for ending in ["COMMIT", "ROLLBACK"] {
        raw.says(&format!("BEGIN; CREATE TABLE \"{ending}\" (a INTEGER)"), "C(BEGIN) C(CREATE TABLE) Z(T)");
        raw.says(ending, &format!("C({ending}) Z(I)"));
    }
    // psycopg2 would not begin again, so what follows a failure must not commit alone.
    raw.says("BEGIN; INSERT t (1, 'x')", "C(BEGIN) E(23505) Z(E)");
    raw.says("INSERT t (6, 'f')", "E(25P02) Z(E)");
    raw.says("COMMIT", "N C(ROLLBACK) Z(I)");
    raw.says(COUNT, &counted(4, 'I'));

    // Teradata's own transactions keep Teradata's rules.
    raw.says("BT; INSERT t (1, 'x')", "C(BEGIN) E(23505) Z(I)");
    raw.says("BT; COMMIT", "C(BEGIN) E(42601) Z(I)");
    raw.says("BT; ROLLBACK", "C(BEGIN) E(P0001) Z(I)");
}
