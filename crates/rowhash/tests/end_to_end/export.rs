//! `rowhash export`, and files that a query reads in place.

use crate::Sandbox;

const COLUMNS: &str = "(k INTEGER, v VARCHAR(20), c CHAR(4), n NUMBER, w DECIMAL(38,4), f FLOAT, d DATE, \
    tz TIME(0) WITH TIME ZONE, s TIMESTAMP(3), ym INTERVAL YEAR TO MONTH, ds INTERVAL DAY(3) TO SECOND(2), b VARBYTE(3))";
const ROWS: &str = "VALUES (1, 'é\"' || CHR(9) || CHR(10) || ' ', 'a', CAST(1 AS NUMBER) / 3, -12345678901234567890.5, \
    1e-300, DATE '2024-02-29', TIME '23:00:00-05:30', TIMESTAMP '0001-01-01 00:00:01.001', INTERVAL -'1-02' YEAR TO MONTH, \
    INTERVAL -'100 01:02:03.04' DAY(3) TO SECOND(2), '00FF'XB); \
    INSERT u (k, v, b) VALUES (2, '', ''XB), (3, '=1+1', NULL), (4, '''@x', NULL), (NULL, NULL, NULL), (NULL, ' ', NULL)";

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.0.path().join(name)).unwrap()
}

fn json(sandbox: &Sandbox, table: &str) -> String {
    let query = format!("SELECT * FROM {table} ORDER BY 1, 2");
    sandbox.run(&["db", "--format", "json", "-c", &query]).succeeded().stdout
}

#[test]
fn every_type_loads_back_from_every_format() {
    let sandbox =
        Sandbox::with_table(&format!("CREATE TABLE t {COLUMNS}; CREATE TABLE u {COLUMNS}; INSERT u {ROWS}"));
    let original = json(&sandbox, "u");
    for name in ["a.csv", "a.tsv.bz2", "a.jsonl.gz", "a.json.xz", "a.parquet", "a.parquet.zst"] {
        sandbox.run(&["export", "db", "u", name]).succeeded().said("Exported 6 rows.");
        sandbox.sql("DELETE t");
        sandbox.load(&[name]).succeeded();
        assert_eq!(json(&sandbox, "t"), original, "{name}");
    }
    sandbox.run(&["load", "db", "made", "a.parquet"]).succeeded().said("\"ds\" INTERVAL DAY(3) TO SECOND(2)");
    assert_eq!(json(&sandbox, "made"), original);
}

#[test]
fn a_formula_stays_text_in_a_spreadsheet_and_comes_back_as_it_was() {
    let sandbox = Sandbox::with_table(
        r#"CREATE TABLE u (k CHAR(1), "=v" VARCHAR(20));
           INSERT u VALUES ('a', '=SUM(A1,B1)'), ('b', ' @x'), ('c', '-2+3'), ('d', '''=1'), ('e', '-1.5'), ('f', '''q'),
           (NULL, NULL), ('\', NULL)"#,
    );
    sandbox.run(&["export", "db", "SELECT * FROM u ORDER BY k", "a.csv", "--bom"]).succeeded();
    let written = "\u{feff}k,'=v\n\\N,\na,\"'=SUM(A1,B1)\"\nb,' @x\nc,'-2+3\nd,''=1\ne,-1.5\nf,'q\n\\,\n";
    assert_eq!(read(&sandbox, "a.csv"), written);
    sandbox.load(&["a.csv"]).succeeded().said("which was taken off: 4.");
    assert_eq!(json(&sandbox, "t"), json(&sandbox, "u"));

    let query = "SELECT \"=v\" AS v FROM u WHERE k = 'c'";
    assert_eq!(sandbox.sql(query), "v\n'-2+3\n");
    assert_eq!(
        sandbox.run(&["export", "db", query, "-", "--no-formula-guard"]).succeeded().stdout,
        "v\n-2+3\n"
    );
    sandbox.run(&["load", "db", "kept", "a.csv", "--keep-apostrophes"]).succeeded();
    assert!(json(&sandbox, "kept").contains(r#""'=v": "'-2+3""#));
}

#[test]
fn an_export_that_fails_leaves_the_old_file_and_changes_nothing() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (k INTEGER); INSERT t VALUES (0)");
    sandbox.write("a.csv", "old");
    for (query, words) in
        [("SELECT 1 / k FROM t", "[Error 2618]"), ("SELECT 1; SELECT 2", "several"), ("DELETE t", "a query")]
    {
        sandbox.run(&["export", "db", query, "a.csv"]).failed(words);
    }
    sandbox.run(&["export", "db", "t", "a.xlsx"]).failed("--format");
    sandbox.run(&["export", "missing", "t", "a.csv"]).failed("missing");
    assert_eq!((read(&sandbox, "a.csv").as_str(), sandbox.0.path().read_dir().unwrap().count()), ("old", 2));
    assert_eq!(sandbox.run(&["export", "db", "dbc.t", "-"]).stdout, "k\n0\n");
}

#[test]
fn the_local_shell_reads_a_file_where_a_table_may_stand() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (k INTEGER, n DECIMAL(5,2))");
    sandbox
        .write("a.csv", "k;n;day\n1;2,5;03/04/2021\n2;4;03/04/2021\n")
        .write("it's.jsonl", "{\"k\": 1, \"v\": \"xay\"}");
    let join = "SELECT a.n, c.\"day\", TRIM(LEADING 'x' FROM v) AS v, TRIM('x' FROM 'xb') AS w
                FROM 'a.csv' a JOIN 'it''s.jsonl' b ON a.k = b.k, 'a.csv' c WHERE c.k = 1";
    assert_eq!(sandbox.sql(join), "n,day,v,w\n2.5,03/04/2021,ay,b\n");
    sandbox
        .sql("BT; INSERT t SELECT k, n FROM 'a.csv'; DELETE t WHERE k IN (SELECT k FROM 'it''s.jsonl'); ET");
    assert_eq!(sandbox.sql("SELECT * FROM t; SELECT COUNT(*) AS n FROM 'a.csv'"), "k,n\n2,4.00\nn\n2\n");

    sandbox.run(&["export", "db", "SELECT k FROM 'a.csv'", "b.parquet"]).succeeded();
    assert_eq!(sandbox.sql("SELECT SUM(k) AS k FROM 'b.parquet'"), "k\n3\n");
    sandbox.run(&["-c", "SELECT 1 FROM 'a.csv' WHERE nope = 1"]).failed("column 29");
    sandbox.run(&["-c", "SELECT * FROM 'no.csv'"]).failed("column 15: cannot read no.csv");
    sandbox.run(&["-c", "CREATE VIEW v AS SELECT * FROM 'a.csv'"]).failed("cannot read a file");
}
