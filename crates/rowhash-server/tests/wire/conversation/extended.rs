//! Prepared statements, portals and pipelines.

use postgres::types::Type;

use super::*;

const KEYS: &str = "SELECT k FROM t ORDER BY k";

#[test]
fn parameters_have_their_declared_types_or_those_of_their_places() {
    let (served, mut raw) = with_table();
    let sql = "SELECT v FROM t WHERE k = $1 AND v <> $2";
    raw.hears(&[parse("a", sql, &[]), describe("Sa")], "1 t(23,1043) T(v) Z(I)");
    raw.hears(&[parse("b", sql, &[20, 705, 21]), describe("Sb")], "1 t(20,1043,21) T(v) Z(I)");
    raw.hears(
        &[bind("", "b", &["2", "x", "0"]), describe("P"), execute("", 0)],
        "2 T(v) D(b) C(SELECT 1) Z(I)",
    );
    raw.hears(&[parse("", "DELETE t WHERE k = ?", &[]), describe("S")], "1 t(23) n Z(I)");
    raw.hears(&[run("SELECT $1 AS a", &["it's"])], "1 2 D(it's) C(SELECT 1) Z(I)");
    raw.hears(&[bind("", "a", &["1"])], "E(08P01) Z(I)");

    let mut client = served.client();
    let statement = client.prepare("SELECT k, v FROM t WHERE k > $1 ORDER BY k").unwrap();
    assert_eq!(statement.params(), [Type::INT4]);
    let rows = client.query(&statement, &[&1]).unwrap();
    assert_eq!(rows.iter().map(|row| (row.get(0), row.get(1))).collect::<Vec<_>>(), [(2, "b"), (3, "c")]);
    assert_eq!(client.execute("UPDATE t SET v = $1 WHERE k < $2", &[&None::<&str>, &3]).unwrap(), 2);
}

#[test]
fn statements_and_portals_are_found_by_name() {
    let (_served, mut raw) = with_table();
    raw.hears(&[parse("a", COUNT, &[]), parse("a", COUNT, &[])], "1 E(42P05) Z(I)");
    raw.hears(&[bind("p", "a", &[]), bind("p", "a", &[])], "2 E(42P03) Z(I)");
    raw.hears(&[execute("p", 0)], "E(34000) Z(I)");
    raw.hears(
        &[bind("p", "a", &[]), close("Sa"), close("Sa"), execute("p", 0)],
        "2 3 3 D(3) C(SELECT 1) Z(I)",
    );
    raw.hears(&[describe("Sa")], "E(26000) Z(I)");
    raw.hears(&[parse("", COUNT, &[])], "1 Z(I)");
    raw.hears(&[bind("", "", &[]), close("P"), execute("", 0)], "2 3 E(34000) Z(I)");
    raw.does("SELECT 1");
    raw.hears(&[bind("", "", &[])], "E(26000) Z(I)");
    raw.hears(&[parse("", " ;", &[]), describe("S"), bind("", "", &[]), execute("", 0)], "1 t() n 2 I Z(I)");
    raw.hears(&[parse("", "SELECT 1; SELECT 2", &[])], "E(42601) Z(I)");
    raw.hears(&[parse("", "SELECT k FROM missing", &[])], "E(42P01) Z(I)");
    raw.hears(
        &[parse("a", COUNT, &[]), run("DEALLOCATE A", &[]), describe("Sa")],
        "1 1 2 C(DEALLOCATE) E(26000) Z(I)",
    );
}

#[test]
fn a_statement_that_changes_rows_runs_once_for_each_bind() {
    let (_served, mut raw) = with_table();
    raw.hears(&[run("UPDATE t SET k = k + 3", &[]), execute("", 0)], "1 2 C(UPDATE 3) E(08P01) Z(I)");
    raw.hears(&[run("SELECT MIN(k) FROM t", &[]), execute("", 0)], "1 2 D(1) C(SELECT 1) C(SELECT 0) Z(I)");
}

#[test]
fn a_pipeline_is_one_transaction_and_skips_to_its_sync() {
    let (_served, mut raw) = with_table();
    let insert = |key| run("INSERT t ($1, 'x')", &[key]);
    raw.hears(&[insert("4"), insert("1"), insert("5"), describe("S")], "1 2 C(INSERT 0 1) 1 2 E(23505) Z(I)");
    raw.says(COUNT, &counted(3, 'I'));
    raw.hears(
        &[insert("4"), bind("", "missing", &[]), run("COMMIT", &[])],
        "1 2 C(INSERT 0 1) E(26000) Z(I)",
    );
    raw.says(COUNT, &counted(3, 'I'));
    let create = run("CREATE TABLE u (a INTEGER)", &[]);
    raw.hears(&[create, run("INSERT u ($1)", &["1"])], "1 2 C(CREATE TABLE) 1 2 C(INSERT 0 1) Z(I)");
    raw.hears(&[insert("4"), run("BEGIN", &[])], "1 2 C(INSERT 0 1) 1 2 C(BEGIN) Z(T)");
    raw.hears(&[insert("4")], "1 2 E(23505) Z(E)");
    raw.hears(&[insert("5")], "E(25P02) Z(E)");
    raw.hears(&[run("ROLLBACK", &[]), run(COUNT, &[])], "1 2 C(ROLLBACK) 1 2 D(3) C(SELECT 1) Z(I)");
}

#[test]
fn flush_answers_without_committing() {
    let (served, mut raw) = with_table();
    raw.write(&run("INSERT t (4, 'd')", &[])).send(b'H', &[]);
    assert_eq!(transcript(&[(); 3].map(|()| raw.next().unwrap())), "1 2 C(INSERT 0 1)");
    let mut other = served.raw();
    other.says(&format!("LOCKING t FOR ACCESS {COUNT}"), &counted(3, 'I'));
    raw.hears(&[], "Z(I)");
    other.says(COUNT, &counted(4, 'I'));
}

#[test]
fn suspended_portals_take_turns_and_end_with_their_transaction() {
    let (_served, mut raw) = with_table();
    raw.does("BEGIN");
    let open = [parse("s", KEYS, &[]), bind("a", "s", &[]), bind("b", "s", &[])].concat();
    raw.hears(&[open, execute("a", 2), execute("b", 1)], "1 2 2 D(1) D(2) s D(1) s Z(T)");
    raw.does("DELETE t WHERE k = 3");
    raw.hears(&[describe("Pa"), execute("a", 2), execute("b", 2)], "T(k) D(3) C(SELECT 1) D(2) D(3) s Z(T)");
    raw.hears(&[execute("b", 2)], "C(SELECT 0) Z(T)");
    raw.hears(
        &[bind("c", "s", &[]), run("MOVE 1 c", &[]), execute("c", 0)],
        "2 1 2 C(MOVE 1) D(2) C(SELECT 1) Z(T)",
    );
    raw.does("COMMIT");
    raw.hears(&[execute("b", 2)], "E(34000) Z(I)");
    raw.hears(&[bind("a", "s", &[]), execute("a", 1)], "2 D(1) s Z(I)");
    raw.hears(&[execute("a", 1)], "E(34000) Z(I)");
}

#[test]
fn a_long_result_is_whole_in_pieces_of_any_size() {
    let served = Served::new();
    let mut client = served.client();
    let mut transaction = client.transaction().unwrap();
    let sql = "SELECT day_of_calendar FROM Sys_Calendar.Calendar WHERE day_of_calendar <= 40000 ORDER BY 1";
    let portal = transaction.bind(sql, &[]).unwrap();
    let (mut random, mut days) = (fastrand::Rng::with_seed(1), Vec::new());
    while days.len() < 40_000 {
        let wanted = 1 << random.u32(..14);
        let rows = transaction.query_portal(&portal, wanted).unwrap();
        assert_eq!(rows.len(), (wanted as usize).min(40_000 - days.len()));
        days.extend(rows.iter().map(|row| row.get::<_, i32>(0)));
    }
    assert!(days.into_iter().eq(1..=40_000));
}

#[test]
fn a_statement_whose_columns_have_changed_must_be_prepared_again() {
    let (_served, mut raw) = with_table();
    let sql = "SELECT * FROM t WHERE k = 1";
    raw.hears(&[parse("a", sql, &[]), parse("b", COUNT, &[])], "1 1 Z(I)");
    raw.does("ALTER TABLE t ADD w INTEGER");
    let answers = raw.write(&[bind("", "a", &[]), execute("", 0)].concat()).send(b'S', &[]).answers();
    assert_eq!(transcript(&answers), "2 E(0A000) Z(I)");
    assert_eq!(answers[1].field('R'), "RevalidateCachedQuery");
    raw.hears(&[bind("", "a", &[]), describe("P")], "2 E(0A000) Z(I)");
    raw.hears(&[bind("", "b", &[]), execute("", 0)], "2 D(3) C(SELECT 1) Z(I)");
    raw.hears(&[run(sql, &[])], "1 2 D(1,a,NULL) C(SELECT 1) Z(I)");
}

#[test]
fn a_call_gives_its_parameters_or_its_result_set() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE PROCEDURE twice (x INTEGER, OUT y INTEGER) BEGIN SET y = x; SET y = y * 2; END");
    raw.does(
        "CREATE PROCEDURE written () DYNAMIC RESULT SETS 1 BEGIN
            DECLARE c CURSOR WITH RETURN ONLY FOR SEL k FROM t WHERE k = 1; OPEN c; END;
         CREATE PROCEDURE chosen (q VARCHAR(50)) DYNAMIC RESULT SETS 1 BEGIN
            DECLARE c CURSOR WITH RETURN ONLY FOR s; IF q <> '' THEN PREPARE s FROM q; OPEN c; END IF; END;
         CREATE PROCEDURE both_ (OUT n INTEGER) DYNAMIC RESULT SETS 1 BEGIN
            DECLARE c CURSOR WITH RETURN ONLY FOR SEL 7 AS a; DEL t WHERE k = 1; SET n = ACTIVITY_COUNT; OPEN c; END",
    );
    let call = |sql, values| [parse("", sql, &[]), bind("", "", values), describe("P"), execute("", 0)];
    raw.hears(&call("CALL twice ($1, $2)", &["4", "0"]), "1 2 T(y) D(8) C(CALL) Z(I)");
    raw.hears(&[parse("w", "CALL written ()", &[]), describe("Sw")], "1 t() T(k) Z(I)");
    raw.hears(&[bind("", "w", &[]), execute("", 0)], "2 D(1) C(CALL) Z(I)");
    raw.hears(&call("CALL chosen ($1)", &["SEL 5 AS five"]), "1 2 T(five) D(5) C(CALL) Z(I)");
    raw.hears(&call("CALL chosen ($1)", &[""]), "1 2 n C(CALL) Z(I)");
    // It is refused before it has changed anything.
    raw.hears(&call("CALL both_ (n)", &[]), "E(0A000) Z(I)");
    raw.says("CALL both_ (n)", "T(n) D(1) C(CALL) T(a) D(7) C(CALL) Z(I)");
}

#[test]
fn a_call_commits_nothing_of_a_drivers_transaction() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE PROCEDURE p () BEGIN BT; DEL t; ET; COMMIT; END");
    raw.says("BEGIN; CALL p ()", "C(BEGIN) C(CALL) Z(T)");
    raw.says("ROLLBACK", "C(ROLLBACK) Z(I)");
    raw.says(COUNT, &counted(3, 'I'));
}

#[test]
fn execute_loses_no_result_of_a_macro() {
    let (_served, mut raw) = with_table();
    raw.does(
        "CREATE MACRO one (x INTEGER) AS (DEL t WHERE k = :x; SEL COUNT(*) AS n FROM t; DEL t WHERE k = 0;)",
    );
    raw.does("CREATE MACRO two AS (DEL t; SEL 1 AS a; SEL 2 AS b;)");
    let exec = [parse("", "EXEC one ($1)", &[]), bind("", "", &["1"]), describe("P"), execute("", 0)];
    raw.hears(&exec, "1 2 T(n) N N D(2) C(SELECT 1) Z(I)");
    raw.hears(&[run("EXEC two", &[])], "1 2 E(0A000) Z(I)");
    raw.says(COUNT, &counted(2, 'I'));
}

#[test]
fn statements_and_portals_are_bounded() {
    let (_served, mut raw) = with_table();
    let binds = (0..=256).map(|number| bind(&number.to_string(), "", &[]));
    let messages: Vec<_> = [parse("", COUNT, &[])].into_iter().chain(binds).collect();
    raw.hears(&messages, &format!("1 {}E(54000) Z(I)", "2 ".repeat(256)));
    let long = format!("{}SHOW TimeZone", " ".repeat(13 << 20));
    let parses: Vec<_> = ["a", "b", "c", "d", "e"].map(|name| parse(name, &long, &[])).into();
    raw.hears(&parses, "1 1 1 1 E(54000) Z(I)");
    raw.hears(&[close("Sa"), parse("e", &long, &[])], "3 1 Z(I)");
}

#[test]
fn a_cursor_goes_forward() {
    let (_served, mut raw) = with_table();
    let declare = format!("DECLARE c NO SCROLL CURSOR FOR {KEYS}");
    raw.says(&declare, "E(25P01) Z(I)");
    raw.says(&format!("BEGIN; {declare}"), "C(BEGIN) C(DECLARE CURSOR) Z(T)");
    raw.says("FETCH FORWARD 1 FROM \"c\"", "T(k) D(1) C(FETCH 1) Z(T)");
    raw.says("MOVE C; FETCH ALL IN c; FETCH c", "C(MOVE 1) T(k) D(3) C(FETCH 1) T(k) C(FETCH 0) Z(T)");
    raw.says("CLOSE c", "C(CLOSE CURSOR) Z(T)");
    let declare = run("DECLARE c CURSOR FOR SELECT k FROM t WHERE k >= $1 ORDER BY k", &["1"]);
    raw.hears(&[declare, describe("Pc")], "1 2 C(DECLARE CURSOR) T(k) Z(T)");
    raw.hears(&[run("FETCH ABSOLUTE 2 c", &[]), execute("c", 0)], "1 2 D(2) C(FETCH 1) D(3) C(FETCH 1) Z(T)");
    raw.says("FETCH FIRST c", "E(0A000) Z(E)");
    raw.says("ROLLBACK; FETCH c", "C(ROLLBACK) E(34000) Z(I)");
}

#[test]
fn a_held_cursor_outlasts_only_a_commit() {
    let (_served, mut raw) = with_table();
    raw.does(&format!("DECLARE kept CURSOR WITH HOLD FOR {KEYS}"));
    raw.does(&format!("BEGIN; DECLARE lost CURSOR WITH HOLD FOR {KEYS}; ROLLBACK; DELETE t"));
    raw.says("FETCH lost", "E(34000) Z(I)");
    raw.says("FETCH 2 kept", "T(k) D(1) D(2) C(FETCH 2) Z(I)");
    raw.says("CLOSE ALL; FETCH kept", "C(CLOSE CURSOR ALL) E(34000) Z(I)");
}

#[test]
fn any_order_of_messages_and_words_gets_an_orderly_answer() {
    let (_served, mut raw) = with_table();
    let starts =
        "SET ,SET LOCAL ,SHOW ,RESET ,BEGIN ,COMMIT ,ROLLBACK ,FETCH ,MOVE ,DECLARE ,CLOSE ,RELEASE ";
    let words = "a b ALL TO = , . - 0 2 ' \"\" é ; $1 TIME ZONE DEFAULT CURSOR FOR AND CHAIN ABSOLUTE jit";
    let declare = format!("DECLARE a CURSOR WITH HOLD FOR {KEYS}");
    let whole = [KEYS, &declare, "SEL $1", "FETCH a", "MOVE b", "BT", "ET", "ROLLBACK", "DISCARD ALL", ""];
    let (starts, words): (Vec<_>, Vec<_>) = (starts.split(',').collect(), words.split(' ').collect());
    let mut random = fastrand::Rng::with_seed(5);
    let mut one = || {
        let [name, other] = [(); 2].map(|()| random.choice(["", "", "a", "b"]).unwrap());
        let start = *random.choice(&starts).unwrap();
        let rest: Vec<_> = (0..random.usize(..4)).map(|_| *random.choice(&words).unwrap()).collect();
        match random.u8(..8) {
            0 => parse(name, random.choice(whole).unwrap(), &[]),
            1 => bind(name, other, &["1"][..random.usize(..2)]),
            2 => execute(name, random.u32(..3)),
            3 => describe(&format!("{}{name}", random.choice(["S", "P"]).unwrap())),
            4 => close(&format!("{}{name}", random.choice(["S", "P"]).unwrap())),
            5 => run(&format!("{start}{}", rest.join(" ")), &[]),
            _ => run(random.choice(whole).unwrap(), &[]),
        }
    };
    for _ in 0..3000 {
        let answers = raw.write(&[one(), one(), one(), message(b'S', &[])].concat()).answers();
        let told = transcript(&answers);
        assert!(answers.last().is_some_and(|last| last.kind == 'Z'), "{told}");
        assert!(told.matches("E(").count() <= 1 && !told.contains("E(XX"), "{told}");
    }
    raw.does("ROLLBACK");
    raw.says(COUNT, &counted(3, 'I'));
}

#[test]
fn rows_have_the_types_that_the_client_was_last_told() {
    let (_served, mut raw) = with_table();
    let sum = |value| [bind("", "s", &[value]), execute("", 0)].concat();
    raw.hears(
        &[parse("s", "SELECT k + $1 AS s FROM t WHERE k = 1", &[]), sum("1")],
        "1 2 D(2) C(SELECT 1) Z(I)",
    );
    raw.hears(&[sum("1.5")], "2 E(42804) Z(I)");
    raw.hears(&[bind("", "s", &["1.5"]), describe("P"), execute("", 0)], "2 T(s) D(2.5) C(SELECT 1) Z(I)");
    // pgjdbc describes one portal, and reads all later ones as that numeric.
    raw.hears(&[sum("2.25")], "2 D(3.25) C(SELECT 1) Z(I)");
    raw.hears(&[sum("1")], "2 E(42804) Z(I)");
    raw.hears(&[describe("Ss"), sum("1")], "t(23) T(s) 2 D(2) C(SELECT 1) Z(I)");
}

#[test]
fn a_boolean_column_takes_untyped_words() {
    let (_served, mut raw) = with_table();
    raw.does("CREATE TABLE b (k INTEGER, flag BOOLEAN); INSERT b (4, NULL)");
    for row in [["1", "true"], ["2", "f"], ["3", "7"]] {
        raw.hears(&[run("INSERT INTO b VALUES ($1, $2)", &row)], "1 2 C(INSERT 0 1) Z(I)");
    }
    for (word, key) in [("t", 1), ("FALSE", 2)] {
        raw.hears(
            &[run("SELECT k FROM b WHERE flag = $1", &[word])],
            &format!("1 2 D({key}) C(SELECT 1) Z(I)"),
        );
    }
}

#[test]
fn a_copy_is_part_of_its_pipeline() {
    let (_served, mut raw) = with_table();
    // libpq sends a Sync before it knows that the statement is a COPY.
    let start = [run("INSERT t (9, 'z')", &[]), run("COPY t FROM STDIN", &[]), message(b'S', &[])].concat();
    let (done, row) = (message(b'c', &[]), message(b'd', &[b"4\td\n"]));
    for (rest, end, count) in [
        (vec![message(b'f', &[b"no\0"])], "E(57014)", 3),
        (vec![message(b'd', &[b"1\tx\n"]), done.clone()], "E(23505)", 3),
        (vec![done.clone(), run("INSERT t (1, 'x')", &[])], "C(COPY 1) 1 2 E(23505)", 3),
        (vec![done], "C(COPY 1)", 5),
    ] {
        raw.hears(
            &[start.clone(), row.clone(), rest.concat()],
            &format!("1 2 C(INSERT 0 1) 1 2 G {end} Z(I)"),
        );
        raw.says(COUNT, &counted(count, 'I'));
    }
}
