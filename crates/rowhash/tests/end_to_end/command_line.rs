//! Scripts, formats, streams and exit statuses.

use std::io::{BufRead, BufReader, Write};

use crate::Sandbox;

#[test]
fn commands_and_files_run_in_the_order_given() {
    let sandbox = Sandbox::new();
    sandbox.write("two.sql", "\u{feff}SELECT 2 AS b;\r\n-- the end\r\n");
    let arguments =
        ["--format", "csv", "-c", "SELECT 1 AS a", "-f", "two.sql", "-f", "-", "-c", "SELECT 4 AS d;"];
    assert_eq!(sandbox.pipe(&arguments, "SELECT ';'\nAS c").succeeded().stdout, "a\n1\nb\n2\nc\n;\nd\n4\n");
}

#[test]
fn a_directory_keeps_the_data_and_counts_go_to_standard_error() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t (a INTEGER);\nINSERT INTO t VALUES (1), (2);";
    let finished = sandbox.pipe(&["db"], script).succeeded();
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("", "Inserted 2 rows.\n"));
    assert_eq!(sandbox.sql("SELECT SUM(a) AS total FROM t"), "total\n3\n");
    sandbox.run(&["-c", "SELECT * FROM t"]).failed("[Error 3807]");
}

#[test]
fn the_first_error_ends_a_script_and_names_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a.sql", "SELECT 1 AS a;\n\n/* ; */\nSELECT 1,\n  nothing(;\nSELECT 3;");
    let finished = sandbox.run(&["--format", "csv", "-f", "a.sql"]).failed("a.sql, line 5, column 11: ");
    assert!(finished.stderr.starts_with("[Error 3706] "));
    assert_eq!(finished.stdout, "a\n1\n");
    sandbox.pipe(&[], "SELECT 1;\nSELECT 2; SELECT )\n;").failed("] line 2, column 18: ");
    sandbox.pipe(&[], "SELECT 1;\n\nSELECT 1 / 0;").failed("[Error 2618] line 3");
    sandbox
        .write("latin.sql", b"SELECT 1;\nSELECT '\xE9';")
        .run(&["-f", "latin.sql"])
        .failed("latin.sql, line 2");
}

#[test]
fn a_mistaken_path_is_reported_before_anything_runs() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.run(&["db", "-c", "SELECT 1", "-f", "no.sql"]).failed("cannot read no.sql").stdout,
        ""
    );
    sandbox.load(&["no.csv"]).failed("cannot read no.csv");
    assert!(!sandbox.0.path().join("db").exists());
    sandbox.write("a.sql", "SELECT 1").run(&["a.sql"]).failed("a.sql is a file, not a database");
}

#[test]
fn a_wrong_command_line_gives_status_2_and_creates_nothing() {
    let sandbox = Sandbox::new();
    let wrong = [
        "db --amps 0",
        "db --bucket-bits 18",
        "db --memory lots",
        "db --spill lots",
        "db --threads 0",
        "db --format xml",
        "db other",
        "db demo",
        "demo --scale 0",
        "load db t",
        "load db t a.csv --delimiter ab",
        "serve db --listen 5433",
        "serve",
        "bteq db other",
        "fastload db --encoding none",
        "advise",
        "check",
    ];
    for line in wrong {
        let finished = sandbox.run(&line.split(' ').collect::<Vec<_>>());
        assert_eq!((finished.status, finished.stdout.as_str()), (Some(2), ""), "{line}");
    }
    assert_eq!(sandbox.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn options_shape_a_new_database() {
    let sql = "SELECT HASHAMP() + 1 AS amps, HASHBUCKET() + 1 AS buckets";
    let run = |options: &[&str]| {
        Sandbox::new().run(&[options, &["--format", "csv", "-c", sql]].concat()).succeeded()
    };
    assert_eq!(run(&[]).stdout, "amps,buckets\n4,1048576\n");
    let options = ["--amps", "7", "--bucket-bits", "16", "--memory", "1.5GiB", "--threads", "1"];
    assert_eq!(run(&options).stdout, "amps,buckets\n7,65536\n");
}

#[test]
fn the_timer_reports_each_statement() {
    let finished = Sandbox::new().run(&["--timer", "-c", "SELECT 1; SELECT 2"]).succeeded();
    let time = |line: &str| line.strip_prefix("Time: ")?.strip_suffix(" ms")?.parse::<f64>().ok();
    assert_eq!(finished.stderr.lines().filter_map(time).count(), 2);
}

#[test]
fn every_format_keeps_text_as_text_and_null_apart() {
    let sandbox = Sandbox::with_table(
        "CREATE TABLE t (n DECIMAL(5,2), d DATE, b BYTE(2), s VARCHAR(20));
         INSERT INTO t VALUES (-0.5, DATE '2024-02-29', '0AFF'XB, 'a,\"b\"|<i>');
         INSERT INTO t VALUES (1, NULL, NULL, '');
         INSERT INTO t VALUES (2, NULL, NULL, NULL);
         INSERT INTO t VALUES (10, NULL, NULL, '\u{1b}[2J\n\u{e9}');",
    );
    let printed =
        |format| sandbox.run(&["db", "--format", format, "-c", "SELECT * FROM t ORDER BY n"]).succeeded();
    let table = r#"    n  d           b     s
-----  ----------  ----  ------------
-0.50  2024-02-29  0AFF  a,"b"|<i>
 1.00  NULL        NULL
 2.00  NULL        NULL  NULL
10.00  NULL        NULL  \u{1b}[2J\né
"#;
    assert_eq!(printed("table").stdout, table);
    let csv = "n,d,b,s\n-0.50,2024-02-29,0AFF,\"a,\"\"b\"\"|<i>\"\n1.00,,,\"\"\n2.00,,,\n10.00,,,\"\u{1b}[2J\né\"\n";
    assert_eq!(printed("csv").stdout, csv);
    let json = r#"[
  {"n": -0.50, "d": "2024-02-29", "b": "0AFF", "s": "a,\"b\"|<i>"},
  {"n": 1.00, "d": null, "b": null, "s": ""},
  {"n": 2.00, "d": null, "b": null, "s": null},
  {"n": 10.00, "d": null, "b": null, "s": "\u001b[2J\né"}
]
"#;
    assert_eq!(printed("json").stdout, json);
    let markdown = r#"| n | d | b | s |
| --: | --- | --- | --- |
| -0.50 | 2024-02-29 | 0AFF | a,"b"\|\<i\> |
| 1.00 | NULL | NULL |  |
| 2.00 | NULL | NULL | NULL |
| 10.00 | NULL | NULL | \\u{1b}\[2J\\né |
"#;
    assert_eq!(printed("markdown").stdout, markdown);

    sandbox.sql("DROP TABLE t; CREATE TABLE t (n DECIMAL(5,2), d DATE, b BYTE(2), s VARCHAR(20))");
    sandbox.write("t.csv", csv).load(&["t.csv"]).succeeded();
    assert_eq!(printed("json").stdout, json);
}

#[test]
fn json_has_distinct_keys_and_is_a_list_even_when_empty() {
    let json = |sql| Sandbox::new().run(&["--format", "json", "-c", sql]).succeeded().stdout;
    assert_eq!(json("SELECT 1 AS a, 2 AS a, 3 AS a_2"), "[\n  {\"a\": 1, \"a_3\": 2, \"a_2\": 3}\n]\n");
    assert_eq!(json("CREATE TABLE t (a INTEGER); SELECT a FROM t"), "[]\n");
}

#[test]
fn a_piped_statement_is_answered_at_once_and_a_closed_pipe_is_quiet() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&["db", "--format", "csv"]).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"SELECT 1 AS a;\n").unwrap();
    let answer = BufReader::new(child.stdout.take().unwrap()).lines().take(2).map(Result::unwrap);
    assert_eq!(answer.collect::<Vec<_>>(), ["a", "1"]);
    sandbox.run(&["db", "-c", "SELECT 1"]).failed("[Error 9904]");

    input.write_all(b"SELECT 2;\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[test]
fn a_long_piped_statement_is_answered_without_more_input() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&["--format", "csv"]).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    write!(input, "SELECT 1 /* {} ;\n*/ AS a;\n", "x".repeat(40_000)).unwrap();
    let (sender, answers) = std::sync::mpsc::channel();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    std::thread::spawn(move || lines.try_for_each(|line| sender.send(line.unwrap())));
    assert_eq!(answers.recv_timeout(std::time::Duration::from_secs(120)).unwrap(), "a");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn what_show_prints_can_be_piped_into_another_database() {
    let sandbox =
        Sandbox::with_table("CREATE TABLE t (k INT, d DATE); CREATE VIEW v AS -- both\n\tSELECT * FROM t");
    let show = |database| sandbox.run(&[database, "-c", "SHOW TABLE t"]).succeeded().stdout;
    sandbox.pipe(&["copy"], &show("db")).succeeded();
    assert_eq!(show("copy"), show("db"));
    assert!(show("db").starts_with("CREATE SET TABLE DBC.t ,NO FALLBACK,\n"));
    let view = sandbox.run(&["db", "-c", "SHOW VIEW v"]).succeeded().stdout;
    assert_eq!(view, "CREATE VIEW v AS -- both\n\tSELECT * FROM t\n");
}
