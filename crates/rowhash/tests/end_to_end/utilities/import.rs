//! BTEQ's IMPORT, USING and REPEAT.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Both, savings};

const TABLE: &str =
    "CREATE TABLE t (k INTEGER NOT NULL, v SMALLINT CHECK (v <> 13)) UNIQUE PRIMARY INDEX (k)";
const USING: &str = "USING (k VARCHAR(9), v VARCHAR(9))";

fn insert(both: &Both, before: &str, repeat: &str, after: &str) -> crate::Finished {
    let insert = "INSERT INTO t VALUES (:k, :v);";
    both.bteq(&format!(
        "DELETE t;\n{before}\n.IMPORT VARTEXT ',' FILE = in.txt\n{repeat}\n{USING} {insert}\n{after}"
    ))
}

/// Requests share transactions, and must still do what they would one by one.
#[test]
fn packs_succeed_and_fail_as_separate_requests_would() {
    let (both, mut random) = (Both::new(), fastrand::Rng::with_seed(8));
    both.rows(TABLE);
    for (pack, faults_in) in [(1, 40), (1, 2), (7, 60), (300, 900), (1, usize::MAX)] {
        let records = Vec::from_iter((0..1000).map(|k| match (random.usize(..faults_in), random.u8(..6)) {
            (0, 0) => (format!("{k},x"), Err(2621)),
            (0, 1) => (format!("{k},13"), Err(5317)),
            (0, 2) => (k.to_string(), Err(2673)),
            (0, 3) => (",1".into(), Err(3604)),
            (0, _) => (format!("{},2", k / 2), Ok((k / 2, 2))),
            _ => (format!("{k},1"), Ok((k, 1))),
        }));
        both.write("in.txt", records.iter().map(|(line, _)| format!("{line}\n")).collect::<String>());
        let (mut table, mut failures) = (BTreeMap::<i32, i32>::new(), Vec::<String>::new());
        for request in records.chunks(pack) {
            let mut new = BTreeMap::<i32, i32>::new();
            let rows = request.iter().map(|(_, row)| *row).collect::<Result<Vec<_>, u16>>();
            let is_new = |(k, v): (i32, i32)| !table.contains_key(&k) && new.insert(k, v).is_none();
            match rows.map(|rows| rows.into_iter().all(is_new)) {
                Ok(true) => table.extend(new),
                failed => failures.push(format!(" *** Failure {}", failed.err().unwrap_or(2801))),
            }
        }
        let finished = insert(&both, ".QUIET ON", &format!(".REPEAT * PACK {pack}"), "");
        let reported = finished.stderr.lines().filter(|line| line.contains("Failure"));
        assert_eq!(Vec::from_iter(reported), failures, "PACK {pack}");
        finished.logged(&format!("Rejected : {}\n", failures.len()));
        let rows = table
            .iter()
            .fold(String::new(), |mut rows, (k, v)| writeln!(rows, "{k},{v}").map(|()| rows).unwrap());
        assert_eq!(both.rows("SELECT * FROM t ORDER BY k"), rows, "PACK {pack}");
    }
}

#[test]
fn a_repeat_ends_where_the_script_says() {
    let both = Both::new();
    both.write("in.txt", "1,1\n2,2\n\n1,3\n4,x\n5,5\n").rows(TABLE);
    for (before, repeat, after, status, keys) in [
        ("", ".REPEAT *", ".QUIT ERRORCODE", 0, "1\n2\n5\n"),
        ("", "", "=1", 0, "1\n2\n"),
        ("", ".REPEAT RECS 2", ".QUIT ACTIVITYCOUNT", 1, "1\n2\n"),
        ("", ".REPEAT 1 PACK 2", ".QUIT ACTIVITYCOUNT", 2, "1\n2\n"),
        (".SET PACK 3", ".REPEAT *", "", 8, ""),
        (".SET REPEATSTOP ON", ".REPEAT *", ".QUIT ERRORCODE", 2801 % 256, "1\n2\n"),
        (".SET MAXERROR 4\n.SET ERRORLEVEL 2801 SEVERITY 4", ".REPEAT *", ".QUIT 0", 8, "1\n2\n"),
        ("BT;", ".REPEAT *", "", 8, "5\n"),
        ("BT;", ".REPEAT 2", "ET;", 0, "1\n2\n"),
    ] {
        insert(&both, before, repeat, after).exited(status);
        assert_eq!(both.rows("SELECT k FROM t ORDER BY k"), keys, "{before} {repeat}");
    }
    let finished =
        insert(&both, "", ".REPEAT *", "").said("in.txt, line 4: duplicate").said("in.txt, line 5: ");
    finished.logged("Total number of statements: 5,  Accepted : 3,  Rejected : 2");
}

#[test]
fn a_long_repeat_stops_and_rolls_back_at_its_first_failure() {
    let both = Both::new();
    let record = |k| format!("{},{}\n", if k == 600 { 5 } else { k }, if k == 800 { 13 } else { 1 });
    both.write("in.txt", (0..1000).map(record).collect::<String>()).rows(TABLE);
    for (before, repeat, after, status, totals) in [
        (".SET REPEATSTOP ON", ".REPEAT *", "", 8, "600,0,599\n"),
        ("BT;", ".REPEAT 500", "ET;", 0, "500,0,499\n"),
        ("BT;", ".REPEAT 500", "ROLLBACK;", 8, "0,,\n"),
        ("BT;", ".REPEAT *", "", 8, "398,601,999\n"),
        ("BT;", ".REPEAT * PACK 7", "", 8, "391,602,999\n"),
    ] {
        insert(&both, before, repeat, after).exited(status);
        assert_eq!(both.rows("SELECT COUNT(*), MIN(k), MAX(k) FROM t"), totals, "{before} {repeat}");
    }
    // A secondary index refuses rows that no search of the primary index finds.
    both.rows("DELETE t; CREATE UNIQUE INDEX (v) ON t");
    insert(&both, ".QUIET ON", ".REPEAT *", "").exited(8).logged("Accepted : 1,  Rejected : 999");
}

#[test]
fn any_request_can_use_records() {
    let both = Both::new();
    both.write("in.txt", "k|v\n1|1\n2|2\n1|5\n1|7\n").rows(TABLE);
    let run =
        |request: &str| both.bteq(&format!(".IMPORT VARTEXT FILE=in.txt, SKIP=1\n.REPEAT *\n{request}"));
    run(&format!("{USING} UPDATE t SET v = v + :v WHERE k = :k ELSE INSERT t (:k, :v);"))
        .exited(8)
        .said("line 5");
    assert_eq!(both.rows("SELECT * FROM t ORDER BY k"), "1,6\n2,2\n");
    run(&format!("{USING} SELECT v * :v (FORMAT '999', TITLE '') FROM t WHERE k = :k;"))
        .exited(0)
        .logged("\n042\n");
    run(&format!("{USING} INSERT none (:k);")).exited(8).logged("Accepted : 0,  Rejected : 1");
    run("USING (k INTEGER, v INTEGER) INSERT t (:k, :v);").exited(8).said("Declare it VARCHAR");
    both.bteq(&format!("{USING} INSERT t (:k, :v);")).exited(8).said("no file is open");
}

#[test]
fn a_file_imports_however_it_was_saved() {
    let both = Both::new();
    both.rows("CREATE TABLE t (k INTEGER, v VARCHAR(9))");
    let script = format!(
        "DELETE t;\n.IMPORT VARTEXT ';' QUOTE OPTIONAL FILE=in.txt SKIP 1\n.REPEAT *\n{USING} INSERT t (:k, :v);"
    );
    for saved in savings("k;v\n1;é\n\n  \n2;\"a;\"\"b\"\n\"3\";\"\";\n") {
        both.write("in.txt", saved).bteq(&script).exited(0);
        assert_eq!(both.rows("SELECT * FROM t ORDER BY k"), "1,é\n2,\"a;\"\"b\"\n3,\n");
    }
    both.write("in.txt", b"k;v\n1;\xE9\n").bteq(&script).exited(8).said("in.txt, line 2: this is not UTF-8");
    both.bteq(&format!(".SET SESSION CHARSET 'LATIN1_0A'\n{script}")).exited(0);
    assert_eq!(both.rows("SELECT v FROM t"), "é\n");
}
