//! FastLoad's records, error tables, counters and pauses.

use std::collections::BTreeSet;

use super::{Both, savings};

const BEGIN: &str = "BEGIN LOADING t ERRORFILES e1, e2;";
const DEFINE: &str = "SET RECORD VARTEXT NOSTOP; DEFINE k (VARCHAR(9)), v (VARCHAR(9))";
const TABLE: &str = "CREATE MULTISET TABLE t (k INTEGER NOT NULL, v SMALLINT CHECK (v <> 13))";

fn afresh(definition: &str) -> String {
    format!("DROP TABLE t; DROP TABLE e1; DROP TABLE e2;\n{definition};\n")
}

fn load(file: &str) -> String {
    format!("{DEFINE} FILE = {file};\n{BEGIN}\nINSERT INTO t VALUES (:k, :v);\n")
}

#[test]
fn each_record_is_stored_or_is_in_an_error_table_or_is_a_duplicate() {
    let both = Both::new();
    both.write("a", "1|1\n1|1\n1|2\n2|x\n|3\n4|13\n5|99999\n6\n7|1234567890\n8|\n9|9|\n");
    let run = |index: &str| {
        both.fastload(&format!("{}{}END LOADING;", afresh(&format!("{TABLE} {index}")), load("a")))
    };
    run("UNIQUE PRIMARY INDEX (k)").exited(0).counted([11, 6, 1, 3, 1]).logged("record 4, field \"v\": ");
    assert_eq!(both.rows("SELECT * FROM t ORDER BY k"), "1,1\n8,\n9,9\n");
    assert_eq!(both.rows("SELECT * FROM e2"), "1,2\n");
    assert_eq!(
        both.rows("SELECT ErrorCode, TRIM(ErrorFieldName) || '.', DataParcel FROM e1 ORDER BY 3"),
        "2679,v.,327C78\n5317,.,347C3133\n2683,v.,357C3939393939\n2673,.,36\n\
         2673,v.,377C31323334353637383930\n2689,k.,7C33\n"
    );
    run("PRIMARY INDEX (k)").exited(0).counted([11, 6, 0, 4, 1]).logged("=  0  ---- Table has been dropped");
    assert_eq!(both.rows("SELECT TableName FROM DBC.TablesV WHERE TableName LIKE 'e_'"), "e1\n");
    run("NO PRIMARY INDEX").exited(0).counted([11, 6, 0, 5, 0]);
    let partitioned = "UNIQUE PRIMARY INDEX (k) PARTITION BY RANGE_N(k BETWEEN 1 AND 8 EACH 2)";
    run(partitioned).exited(0).counted([11, 7, 1, 2, 1]);
}

#[test]
fn the_counters_add_up_over_many_pieces_and_files() {
    let (both, mut random) = (Both::new(), fastrand::Rng::with_seed(8));
    let (mut rows, mut bad) = (BTreeSet::new(), 0);
    for name in ["a", "b"] {
        let record = |_| match (random.u32(..500), random.u32(100_000..180_000), random.u8(..3)) {
            (0, k, _) => (bad += 1, format!("{k}|x\n")).1,
            (_, k, v) => (rows.insert((k, v)), format!("{k}|{v}\n")).1,
        };
        both.write(name, (0..70_000).map(record).collect::<String>());
    }
    let (distinct, keys) =
        (rows.len() as u64, BTreeSet::from_iter(rows.iter().map(|row| row.0)).len() as u64);
    let both_files = load("a") + "DEFINE FILE = b; INSERT INTO t.*; END LOADING;";
    let finished = both.fastload(&(afresh(&format!("{TABLE} UNIQUE PRIMARY INDEX (k)")) + &both_files));
    finished.exited(0).counted([140_000, bad, distinct - keys, keys, 140_000 - bad - distinct]);
    let all = "SELECT COUNT(*) FROM (SELECT * FROM t UNION SELECT * FROM e2) AS u";
    assert_eq!(both.rows(all), format!("{distinct}\n"));
}

#[test]
fn a_paused_job_locks_its_table_until_a_later_script_ends_it() {
    let both = Both::new();
    both.write("a", "1|1\n2|x\n").write("b", "1|1\n1|2\n3|3\n");
    both.fastload(&(afresh(&format!("{TABLE} UNIQUE PRIMARY INDEX (k)")) + &load("a") + "LOGOFF;")).exited(4);
    for request in
        ["SELECT * FROM t;", "INSERT t (1, 1);", "DELETE t;", "ALTER TABLE t ADD c INT;", "SELECT * FROM e2;"]
    {
        both.bteq(&format!("{request}\n.QUIT ERRORCODE")).exited(2652 % 256);
    }
    both.fastload("BEGIN LOADING t ERRORFILES e2, e1;").exited(12).said("2635");
    both.fastload(&load("b")).exited(4).logged("has read 2 records");

    both.local.run(&["backup", "db", "saved"]).succeeded();
    both.local.run(&["restore", "copy", "saved", "--amps", "3"]).succeeded();
    let end = format!("{BEGIN} END LOADING;");
    both.local.pipe(&["fastload", "copy"], &end).exited(0).counted([5, 1, 1, 2, 1]);
    both.fastload(&end).exited(0).counted([5, 1, 1, 2, 1]);
    assert_eq!(both.rows("SELECT k FROM t ORDER BY k"), "1\n3\n");
}

#[test]
fn a_job_that_stops_keeps_no_row_and_can_be_run_again() {
    let both = Both::new();
    both.write("a", "1|1\n2|x\n3|y\n4|4\n5|z\n").rows(TABLE);
    let job = load("a") + "END LOADING;";
    both.fastload(&format!("ERRLIMIT 2; {job}"))
        .exited(12)
        .said("error limit of 2")
        .logged("3 records of a, 2 rejected");
    assert_eq!(both.rows("SELECT COUNT(*) FROM e1"), "2\n");
    both.write("a", "1|1\n2\n")
        .fastload(&job.replace(" NOSTOP", ""))
        .exited(12)
        .said("record 2: expected 2 fields");
    both.write("a", b"1|1\n2|\xFF\n").fastload(&job).exited(12).said("a, line 2: this is not UTF-8");
    both.write("a", "1|1\n2|x\n").fastload(&job).exited(0).counted([2, 1, 0, 1, 0]);
    assert_eq!(both.rows("SELECT COUNT(*) FROM e1"), "1\n");

    both.fastload(&job).exited(12).said("2634");
    both.fastload(&format!("DROP TABLE e1; {job}")).exited(12).said("2636");
    both.fastload(&(afresh(&format!("{TABLE} INDEX (v)")) + &job)).exited(12).said("3621");
    both.fastload(&(afresh(TABLE) + &job.replace(":v)", ":w)"))).exited(8).said("line 6, column 28");
    for (script, words) in [
        ("AXSMOD libmqs.so;", "command AXSMOD is not supported"),
        ("LOGN host/dbc,sesame;", "command LOGN is not supported"),
        ("SET RECORD BINARY;", "SET RECORD BINARY is not supported"),
        ("BEGIN LOADING t ERRORFILES a, b INDICATORS;", "INDICATORS is not supported"),
        ("END LOADING;", "after BEGIN LOADING"),
        ("ERRLIMIT 5", "semicolon"),
    ] {
        both.fastload(script).exited(8).said(words);
    }
}

#[test]
fn a_job_needs_the_rights_that_its_statements_would() {
    let both = Both::new();
    both.write("a", "1|1\n").rows(&format!("{TABLE}; CREATE USER ann AS PERM = 1e7, PASSWORD = sesame"));
    let job = load("a").replace(" t ", " dbc.t ") + "END LOADING;";
    let run =
        || both.run(&["fastload"], format!("LOGON {}/ann,sesame;\n{job}", both.server.address()).as_bytes());
    run().exited(12).said("3523");
    both.rows("GRANT SELECT, INSERT ON t TO ann");
    run().exited(0).counted([1, 0, 0, 1, 0]);
}

#[test]
fn fields_are_cut_by_width_or_by_any_delimiter_however_the_file_was_saved() {
    let both = Both::new();
    let table =
        afresh("CREATE TABLE t (id INTEGER GENERATED ALWAYS AS IDENTITY, k INTEGER, v VARCHAR(3), d DATE)");
    let insert = "INSERT INTO t (k, v, d) VALUES (:k, TRIM(:v), :d (DATE, FORMAT 'YYYYMMDD')); END LOADING;";
    let fixed = "DEFINE k (CHAR(2)), v (CHAR(4), NULLIF = '-'), d (CHAR(8))";
    let varying = "DEFINE k (VARCHAR(2)) v (VARCHAR(4) NULLIF '-') d (VARCHAR(8))";
    for (layout, text) in [
        (format!("SET RECORD TEXT; {fixed}"), "title\n 1éabc20240229\n02-   20240301\nend\n"),
        (
            format!("SET RECORD UNFORMATTED; {fixed}, nl (CHAR(1))"),
            "title\n 1éabc20240229\n02-   20240301\nend\n",
        ),
        (
            format!(".SET RECORD VARTEXT '~¦' TRIM BOTH\n{varying}"),
            "title\n1~¦  éabc ~¦20240229\n2~¦-~¦20240301\nend\n",
        ),
    ] {
        let script = format!("{}{table}RECORD 2 THRU 3; {layout} FILE=a;\n{BEGIN}\n{insert}\n", both.logon());
        for (saved, script) in savings(text).into_iter().zip(savings(&script)) {
            both.write("a", saved).run(&["fastload"], &script).exited(0).counted([2, 0, 0, 2, 0]);
            assert_eq!(both.rows("SELECT k, v, d FROM t ORDER BY k"), "1,éab,2024-02-29\n2,,2024-03-01\n");
        }
    }
}

#[test]
fn a_format_on_a_field_says_how_its_column_reads_it() {
    let both = Both::new();
    both.write("a", "04.03.2021|01250|x\n2021|1|y\n");
    let script = format!(
        "CREATE TABLE t (d DATE, m DECIMAL(5,2), v VARCHAR(3));\n\
         .SET RECORD VARTEXT; DEFINE d (VARCHAR(10)), m (VARCHAR(5)), v (VARCHAR(3)) FILE = a; {BEGIN}\n\
         INSERT INTO t VALUES (:d (FORMAT 'DD.MM.YYYY'), :m (FORMAT '999V99'), :v (FORMAT 'X(3)')); END LOADING;"
    );
    both.fastload(&script).exited(0).counted([2, 1, 0, 1, 0]);
    assert_eq!(both.rows("SELECT * FROM t"), "2021-03-04,12.50,x\n");
}
