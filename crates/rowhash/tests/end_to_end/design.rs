//! Advice on a workload: what is proposed, and what applying it does.

use rowhash::advisor::design::{Advice, Kind, Workload, advise};
use rowhash::{Client, Code, Database, Options, Outcome, Session};

use crate::Sandbox;

/// From 1 to 40,000.
const NUMBERS: &str =
    "(SELECT day_of_calendar AS n FROM sys_calendar.calendar WHERE day_of_calendar <= 40000) AS numbers";
const JOIN: &str = "SELECT id, SUM(price * discount) AS total FROM sale JOIN item ON id = sale_id \
    GROUP BY id HAVING total > 1400 ORDER BY 1";

/// `sale` and `item`, with these indexes. Each sale has two items.
fn shop(sale: &str, item: &str) -> String {
    format!(
        "CREATE MULTISET TABLE sale (id INTEGER NOT NULL, state BYTEINT, code INTEGER NOT NULL, \
             discount INTEGER CHECK (discount < 9)) {sale};
         CREATE MULTISET TABLE item (sale_id INTEGER, kind BYTEINT, price INTEGER, serial INTEGER NOT NULL) {item};
         INSERT INTO sale SELECT n, n MOD 3, 900000 - 7 * n, n MOD 9 FROM {NUMBERS};
         INSERT INTO item SELECT n, n MOD 2, n MOD 100, 2 * n FROM {NUMBERS};
         INSERT INTO item SELECT n, n MOD 2, n MOD 90, 2 * n + 1 FROM {NUMBERS};"
    )
}

fn session_with(script: &str) -> Session {
    let mut session = Database::temporary(&Options::default()).unwrap().session();
    run(&mut session, script);
    session
}

#[track_caller]
fn run(session: &mut Session, script: &str) {
    rowhash_sql::split(script).statements.iter().for_each(|it| _ = session.execute(it.text).unwrap());
}

/// Its rows as text, and how many rows moved between AMPs.
#[track_caller]
fn answer(session: &mut Session, query: &str) -> (Vec<String>, u64) {
    let Some(Outcome::Rows(result)) = session.execute(query).unwrap().pop() else { panic!("{query}") };
    let rows = result.rows().map(|row| {
        row.iter().zip(&*result.columns).map(|(it, (_, of))| format!("{} ", it.display(*of))).collect()
    });
    (rows.collect(), result.profile.as_ref().map_or(0, |it| it.rows_moved()))
}

#[track_caller]
fn advice(session: &mut Session, script: &str) -> Advice {
    advise(session, &Workload::parse(script)).unwrap()
}

fn statements(advice: &Advice, kind: Kind) -> Vec<&str> {
    let mut all = Vec::from_iter(advice.proposals.iter().filter(|it| it.kind == kind).map(|it| &*it.sql));
    all.sort_unstable();
    all
}

#[track_caller]
fn apply(session: &mut Session, advice: &Advice) {
    advice.proposals.iter().for_each(|it| run(session, &it.sql));
}

#[test]
fn both_tables_of_a_join_move_and_the_promised_rows_stay() {
    let mut session = session_with(&shop("PRIMARY INDEX (state)", "PRIMARY INDEX (kind)"));
    let (rows, moved) = answer(&mut session, JOIN);
    let advice = advice(&mut session, JOIN);
    let placed = Vec::from_iter(advice.proposals.iter().map(|it| (&*it.tables[0], &*it.columns[0])));
    assert!(
        placed.len() == 2
            && placed.contains(&("DBC.sale", "id"))
            && placed.contains(&("DBC.item", "sale_id")),
        "{advice:#?}"
    );
    assert!(
        advice.proposals.iter().all(|it| it.skew.is_some_and(|[before, after]| before > 24.0 && after < 3.0))
    );
    assert_eq!(answer(&mut session, JOIN).1, moved, "advice changes nothing");

    apply(&mut session, &advice);
    assert_eq!(answer(&mut session, JOIN), (rows, 0));
    let promised = advice.change.rows_no_longer_moved / moved as f64;
    assert!((0.5..2.0).contains(&promised), "{moved} rows moved, and {:?}", advice.change);
    assert!(self::advice(&mut session, JOIN).proposals.is_empty());
}

#[test]
fn applying_it_keeps_rows_constraints_indexes_and_rights() {
    let mut session =
        session_with(&shop("UNIQUE PRIMARY INDEX (code)", "PRIMARY INDEX (kind) INDEX by_price (price)"));
    run(
        &mut session,
        "CREATE TABLE refund (code INTEGER REFERENCES sale (code)); INSERT INTO refund VALUES (899993);
         CREATE USER ann AS PERM = 0, PASSWORD = secret; GRANT SELECT ON sale TO ann; COMMENT ON TABLE sale IS 'kept'",
    );
    let kept = [
        "SELECT * FROM sale ORDER BY id",
        "SELECT * FROM item ORDER BY serial",
        "SELECT IndexName, ColumnName FROM DBC.IndicesV WHERE IndexName = 'by_price'",
        "SELECT CommentString FROM DBC.TablesV WHERE TableName = 'sale'",
    ];
    let before = kept.map(|query| answer(&mut session, query).0);
    let advice = advice(&mut session, JOIN);
    assert_eq!(statements(&advice, Kind::PrimaryIndex).len(), 2, "{advice:#?}");
    apply(&mut session, &advice);

    assert!(
        before.iter().all(|rows| !rows.is_empty())
            && before == kept.map(|query| answer(&mut session, query).0)
    );
    for (change, number) in [
        ("INSERT INTO sale VALUES (0, 0, 899993, 0)", 2803),
        ("INSERT INTO sale VALUES (0, 0, 1, 9)", 5317),
        ("INSERT INTO refund VALUES (1)", 2700),
        ("DELETE FROM sale WHERE id = 1", 2701),
    ] {
        assert_eq!(session.execute(change).unwrap_err().number(), number, "{change}");
    }
    let mut ann = session.database().session_of("ann", Client::default()).unwrap();
    assert_eq!(answer(&mut ann, "SELECT COUNT(*) FROM dbc.sale").0, ["40000 "]);
}

#[test]
fn a_skewed_key_is_not_proposed_and_a_poor_index_goes_whatever_the_queries() {
    let mut session = session_with(&format!(
        "CREATE MULTISET TABLE visit (id INTEGER, shop BYTEINT, guest INTEGER) PRIMARY INDEX (shop);
         INSERT INTO visit SELECT n, 1, CASE WHEN n MOD 2 = 0 THEN n END FROM {NUMBERS}"
    ));
    let advice = advice(&mut session, "SELECT guest, COUNT(*) FROM visit GROUP BY 1");
    assert_eq!(
        statements(&advice, Kind::PrimaryIndex),
        ["ALTER TABLE DBC.visit MODIFY NOT UNIQUE PRIMARY INDEX (id);"],
        "{advice:#?}"
    );
}

#[test]
fn look_ups_get_an_index_which_is_unique_only_if_nothing_writes() {
    let mut session = session_with(&shop("UNIQUE PRIMARY INDEX (id)", "PRIMARY INDEX (sale_id)"));
    let look_ups = |column: &str, count| {
        String::from_iter(
            (0..count).map(|n| format!("SELECT * FROM sale WHERE {column} = {};", 900_000 - 7 * n)),
        )
    };
    let reads = look_ups("id", 20_000) + &look_ups("code", 5000);
    let advice = advice(&mut session, &reads);
    assert_eq!(advice.statements.iter().map(|it| it.runs).sum::<u64>(), 25_000);
    assert!(advice.statements.len() <= 8);
    assert_eq!(advice.proposals.len(), 1, "{advice:#?}");
    assert_eq!(statements(&advice, Kind::SecondaryIndex), ["CREATE UNIQUE INDEX (code) ON DBC.sale;"]);
    assert!(advice.proposals[0].notes[0].contains("UNIQUE is a new rule"));

    let written = self::advice(&mut session, &(reads + "INSERT INTO sale VALUES (?, ?, ?, ?)"));
    assert!(written.skipped.is_empty() && written.proposals.iter().all(|it| !it.unique), "{written:#?}");
    apply(&mut session, &advice);
    assert!(
        answer(&mut session, "EXPLAIN SELECT * FROM sale WHERE code = 5").0.concat().contains("unique index")
    );
}

#[test]
fn totals_get_a_join_index_unless_its_upkeep_costs_more() {
    let mut session = session_with(&shop("UNIQUE PRIMARY INDEX (id)", "PRIMARY INDEX (sale_id)"));
    let totals = |kind| {
        format!(
            "SELECT state, AVG(price) FROM sale, item WHERE id = sale_id AND kind = {kind} GROUP BY 1 ORDER BY 1;"
        )
    };
    let reads = totals(0).repeat(20);
    let writes = "UPDATE item SET price = price + 1 WHERE sale_id = ?;".repeat(2000);
    let written = advice(&mut session, &(reads.clone() + &writes));
    assert!(written.skipped.is_empty() && written.proposals.is_empty(), "{written:#?}");

    let (advice, rows) = (advice(&mut session, &reads), answer(&mut session, &totals(1)).0);
    assert!(advice.proposals.len() == 1 && advice.proposals[0].kind == Kind::JoinIndex, "{advice:#?}");
    apply(&mut session, &advice);
    // It serves another literal than the workload had.
    assert!(answer(&mut session, &format!("EXPLAIN {}", totals(1))).0.concat().contains("item_totals"));
    assert_eq!(answer(&mut session, &totals(1)).0, rows);
    assert!(self::advice(&mut session, &reads).proposals.is_empty());
}

#[test]
fn a_user_is_advised_within_their_rights_and_from_their_own_log() {
    let mut dbc = session_with(&shop("PRIMARY INDEX (state)", "PRIMARY INDEX (kind)"));
    run(
        &mut dbc,
        "CREATE USER ann AS PERM = 0, PASSWORD = secret; GRANT SELECT ON sale TO ann;
         CREATE VIEW cheap AS SELECT sale_id FROM item WHERE price < 5; GRANT SELECT ON cheap TO ann",
    );
    let mut ann = dbc.database().session_of("ann", Client::default()).unwrap();
    run(&mut ann, "DATABASE dbc; SELECT * FROM sale WHERE id = 7; SELECT COUNT(*) FROM cheap");
    let mut logged = || {
        let workload = Workload::logged(&mut ann).unwrap();
        advise(&mut ann, &workload).unwrap()
    };
    let advice = logged();
    assert!(
        advice.proposals.is_empty() && advice.notes[0].contains("cannot be given another"),
        "{advice:#?}"
    );
    assert!(advice.skipped.len() == 1 && advice.skipped[0].reason.contains("SELECT access"));

    run(&mut dbc, "GRANT DROP TABLE ON sale TO ann");
    let advice = logged();
    assert_eq!(advice.statements.len(), 1, "the advisor's own queries are no part of the log");
    assert!(advice.proposals.len() == 1 && advice.proposals[0].columns == ["id"], "{advice:#?}");
    apply(&mut ann, &advice);
}

#[test]
fn macros_are_weighed_and_no_statement_is_run() {
    let mut session = session_with(&shop("PRIMARY INDEX (code)", "PRIMARY INDEX (serial)"));
    run(&mut session, "CREATE MACRO items (wanted INTEGER) AS (SELECT * FROM item WHERE sale_id = :wanted;)");
    let script = format!(
        "DELETE FROM sale; DROP TABLE item; SELEKT 1; SELECT * FROM gone; {}",
        "EXEC items (4);".repeat(9000)
    );
    let advice = advice(&mut session, &script);
    assert_eq!(Vec::from_iter(advice.skipped.iter().map(|it| it.number)), [2, 3, 4]);
    assert_eq!(
        statements(&advice, Kind::PrimaryIndex),
        ["ALTER TABLE DBC.item MODIFY NOT UNIQUE PRIMARY INDEX (sale_id);"]
    );
    assert_eq!(advice.proposals[0].helps, [5]);
    assert_eq!(answer(&mut session, "SELECT COUNT(*) FROM sale, item WHERE id = sale_id").0, ["80000 "]);
    assert_eq!(advise(&mut session, &Workload::parse("SELECT 1")).unwrap_err().code(), Code::BadInput);
}

#[test]
fn the_text_is_a_script_that_applies_the_json() {
    let odd = "\"x\"\"; DROP TABLE sale; --\"";
    let sandbox =
        Sandbox::with_table(&shop("PRIMARY INDEX (state)", "PRIMARY INDEX (kind)").replace("item", odd));
    let workload = format!(
        "{};\nSELECT 'a\rDROP TABLE sale;\x1b[2J' FROM \"gone\nDROP TABLE sale;\"",
        JOIN.replace("item", odd)
    );
    let advise = |format| {
        sandbox.pipe(&["advise", "db", "--workload", "-", "--format", format], &workload).succeeded().stdout
    };
    let (text, json) = (advise("text"), serde_json::from_str::<serde_json::Value>(&advise("json")).unwrap());
    let proposals = json["proposals"].as_array().unwrap();
    let commands = text.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    assert!(
        proposals.len() == 2 && commands.eq(proposals.iter().map(|it| it["sql"].as_str().unwrap())),
        "{text}"
    );
    assert!(json["rows_no_longer_moved"].as_f64().unwrap() > 0.0 && text.contains("rows no longer move"));
    assert!(text.contains("1 statement could not be weighed") && !text.contains(['\r', '\x1b']), "{text}");

    sandbox.pipe(&["db"], &text).succeeded();
    assert!(advise("text").contains("No change would repay its cost."));
}

#[test]
fn a_missing_or_bad_workload_is_named() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (a INTEGER)");
    let advise = |flags: &[&str]| sandbox.run(&[&["advise", "db"], flags].concat());
    advise(&[]).failed("has no query log").said("--workload");
    advise(&["--workload", "none.sql"]).failed("cannot read none.sql");
    sandbox
        .write("latin.sql", b"SELECT '\xE9'")
        .write("wrong.sql", "SELECT b FROM t")
        .write("db/query-log.json", "[{");
    advise(&["--workload", "latin.sql"]).failed("not UTF-8");
    advise(&["--workload", "wrong.sql"]).failed("no query or change").said("Statement 1: [Error 5628]");
    advise(&["--workload", "wrong.sql", "--format", "csv"]).failed("text or json");
    advise(&[]).failed("is not a query log");
}

#[test]
fn the_kept_log_is_bounded_and_prefers_the_newest() {
    let directory = tempfile::TempDir::new().unwrap();
    let mut session = session_with("CREATE TABLE t (a VARCHAR(9))");
    for round in 0..3 {
        let long = |n| format!("SELECT a AS round_{round}_{n} FROM t WHERE a = '{}';", "\"".repeat(9000));
        Workload::parse(&String::from_iter((0..200).map(long))).keep(directory.path()).unwrap();
    }
    let [file] = &Vec::from_iter(directory.path().read_dir().unwrap())[..] else { panic!() };
    assert!(file.as_ref().unwrap().metadata().unwrap().len() <= 8 << 20);
    let advice = advise(&mut session, &Workload::kept(directory.path()).unwrap()).unwrap();
    let kept = |round| advice.statements.iter().filter(|it| it.text.contains(round)).count();
    assert!(kept("round_2") == 200 && kept("round_1") == 200 && kept("round_0") < 200);
}
