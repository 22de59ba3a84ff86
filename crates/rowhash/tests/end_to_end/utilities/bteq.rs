//! BTEQ's flow of control, exit statuses and reports.

use std::io::{BufRead, BufReader, Write};

use super::{Both, savings};
use crate::Sandbox;

const TABLE: &str = "CREATE TABLE t (k INTEGER NOT NULL, v VARCHAR(5)) UNIQUE PRIMARY INDEX (k);\n";

#[test]
fn the_exit_status_is_the_highest_severity_unless_quit_gives_one() {
    let both = Both::new();
    both.bteq(TABLE).exited(0).logged("*** Table has been created.");
    for (script, status) in [
        (TABLE, 4),
        ("DROP TABLE none;\nSELECT 1;\n.QUIT", 8),
        ("DROP TABLE none;\n.QUIT ERRORCODE", 3807 % 256),
        ("DROP TABLE none;\nSELECT 1;\n.EXIT ERRORCODE;", 0),
        ("DROP TABLE none;\nSELECT 1;\n  .quit errorlevel", 8),
        ("DROP TABLE none;\nQUIT 0;", 0),
        (".SET ERRORLEVEL 3807 SEVERITY 0\nDROP TABLE none;", 0),
        (".SET ERRORLEVEL 2168 SEVERITY 4,\n (3807, 3706) SEVERITY 6\nSELEC;", 6),
        (".ERRORLEVEL UNKNOWN SEVERITY 16\nSELECT 1/0;", 16),
        (".SET MAXERROR 8\nDROP TABLE none;\n.QUIT 1", 1),
        (".SET MAXERROR 7\nDROP TABLE none;\n.QUIT 1", 8),
        ("INSERT t (1, 'a'); INSERT t (2, 'b');\nSELECT * FROM t;\n.QUIT ACTIVITYCOUNT", 2),
        ("LOGOFF\nSELECT 1;", 2),
        (".OS exit 3\n.IF SYSTEMRETURNCODE = 3 THEN .QUIT 33", 33),
        (".RUN FILE = none\n.IF ERRORCODE <> 0 THEN .QUIT 9", 9),
        ("SELECT 1", 8),
    ] {
        assert_eq!(both.bteq(script).status, Some(status), "{script}");
    }
}

#[test]
fn a_command_that_is_lacking_or_malformed_is_named_and_ends_the_script() {
    let both = Both::new();
    for (command, words) in [
        (".EXPORT INDICDATA FILE = x", ".EXPORT INDICDATA is not supported"),
        (".IMPORT DATA FILE = x", ".IMPORT DATA is not supported"),
        (".SET SESSION TRANSACTION ANSI", "TRANSACTION ANSI is not supported"),
        (".SET RECORDMODE ON", ".RECORDMODE is not supported"),
        (".LOGN host/dbc,sesame", "line 2: the BTEQ command .LOGN is not supported"),
        (".IF ERRORCOD <> 0 THEN .QUIT 1", "found ERRORCOD"),
        (".SET WIDTH 5", "a number from 20"),
        (".ENDIF", "has no .IF"),
        ("ECHO '.OS touch x';", "in an ECHO"),
    ] {
        both.bteq(&format!("{command}\n.QUIT 0")).exited(8).said(words);
    }
}

#[test]
fn branches_go_forward_to_the_next_label_of_their_name() {
    let script = "\
.SET ECHOREQ OFF
SELECT 1 WHERE 1 = 0;
.IF ACTIVITYCOUNT = 0 THEN .GOTO ok
.REMARK 'wrong'
SELECT '
.LABEL ok
';
/*
.LABEL ok
*/
.REMARK 'wrong'
  .label OK;
.IF (ERRORCODE = 0 AND NOT ACTIVITYCOUNT > 0) OR ERRORLEVEL ^= 0 THEN GOTO ok
.REMARK 'wrong'
.LABEL ok
.IF ERRORCODE <> 0 THEN SELECT 'wrong'
  AS x;
.IF ERRORCODE = 0 THEN SELECT 'second'
  AS x;
.IF ACTIVITYCOUNT = 0 THEN
  .IF ERRORCODE = 0 THEN
    .REMARK 'wrong'
  .ELSE
    .REMARK 'wrong'
  .ENDIF
.ELSEIF ACTIVITYCOUNT = 1 THEN
  .REMARK 'third//fourth'
.ELSE
  .REMARK 'wrong'
.ENDIF
.RUN FILE = 'a file'
.GOTO nowhere
.REMARK 'wrong'
";
    let both = Both::new();
    both.write("a file", ".RUN FILE=b, SKIP=1\n.REMARK 'wrong'\n").write("b", ".QUIT 1\n.OS echo fifth\n");
    let finished = both.bteq(script).exited(0).never_logged("wrong").logged("\nsecond\n");
    finished.logged("third\nfourth\nfifth\n").said("ended before .LABEL nowhere");
}

#[test]
fn a_request_fails_whole_and_a_failure_ends_its_transaction() {
    let both = Both::new();
    let script = "\
INSERT t (1, 'a')
;INSERT t (1, 'b'); -- one request
INSERT t (2, 'a'); INSERT t (3, 'a');
BT;
INSERT t (4, 'lost');
INSERT t (2, 'again');
INSERT t (5, 'cut short');
ET;
REPLACE MACRO m AS (
  UPDATE t SET v = 'x' WHERE k = 3;
  SELECT v FROM t WHERE k = 3;
);
EXEC m;
BT;
INSERT t (6, 'open');
";
    let finished =
        both.bteq(&format!("{TABLE}{script}")).exited(8).said("[Error 2801] line 3: ").said("Failure 3510");
    finished.logged("*** Update completed. One row changed.").said("has been rolled back");
    assert_eq!(both.rows("SELECT * FROM t ORDER BY k"), "2,a\n3,x\n5,cut s\n");
}

#[test]
fn no_password_is_echoed_and_a_failed_logon_ends_the_script() {
    let both = Both::new();
    let script = "/* .LOGON old/dbc,sesame */\n.IF ERRORCODE <> 0 THEN .LOGON a/b,sesame\n\
                  CREATE USER ann AS PERM = 1e6, PASSWORD = sesame;\n";
    both.bteq(&format!("{script}{TABLE}")).exited(0).logged("CREATE USER ann");
    both.bteq("CREATE PROCEDURE p () CALL DBC.SysExecSQL ('MODIFY USER ann AS PASSWORD = sesame');")
        .exited(0);
    let as_ann =
        format!(".logon {}/ann,sesame;\nSELECT * FROM dbc.t;\n.QUIT ERRORCODE", both.server.address());
    both.run(&["bteq"], as_ann.as_bytes()).exited(3523 % 256);

    let wrong = format!(".LOGON {}/dbc,sesame\n.QUIT 0", both.server.address());
    both.remote.pipe(&["bteq"], &wrong).exited(8).said("Failure 8017").never_logged("sesame");
    Sandbox::new().pipe(&["bteq"], "SELECT 1;").exited(2);
    Sandbox::new()
        .pipe(&["bteq", "db"], ".LOGON tdprod/etl,sesame\nSELECT USER;")
        .exited(0)
        .logged("\nDBC\n");
}

#[test]
fn reports_follow_format_title_and_the_settings() {
    let both = Both::new();
    both.rows(
        "CREATE TABLE r (g CHAR(2), n SMALLINT TITLE 'No.', m DECIMAL(5,2) FORMAT '$$9.99', d DATE FORMAT 'YY/MM/DD');
         INSERT r ('a', 1, 1.5, DATE '2024-02-29'); INSERT r ('a', 2, 123, NULL); INSERT r ('bé', -3, NULL, NULL)",
    );
    let all = "SELECT * FROM r ORDER BY g, n;";
    let cases = [
        (
            "",
            all,
            "g      No.       m         d\n--  ------  ------  --------\na        1   $1.50  24/02/29\n\
             a        2  ******         ?\nbé      -3       ?         ?\n",
        ),
        (
            ".SET SEPARATOR '|'\n.SET TITLEDASHES OFF\n.SET NULL AS ''\n.OMIT ON 3\n.RETLIMIT 2",
            all,
            "g |   No.|       d\na |     1|24/02/29\na |     2|\n",
        ),
        (
            ".SUPPRESS ON 1\n.SKIPLINE ON 1\n.RETLIMIT * 2",
            all,
            "g      No.\n--  ------\na        1\n         2\n\nbé      -3\n",
        ),
        (".SIDETITLES ON\n.FOLDLINE ALL", "SELECT g, n FROM r WHERE n = 1;", "  g a\nNo.      1\n"),
        (".FOLDLINE ON 1", "SELECT g, n FROM r WHERE n = 1;", "g\n     No.\n--\n  ------\na\n       1\n"),
        (
            "",
            "SELECT 'abcdef' (FORMAT 'X(3)', TITLE ''), '0A'XB (TITLE ''), 0.5 (TITLE '');",
            "abc  0A   .5\n",
        ),
        ("", "SELECT * FROM r WHERE n = 0;", ""),
        (
            "CREATE MACRO m AS (ECHO '.SET NULL \"-\"'; SELECT d FROM r WHERE n = 2; ECHO '.DEFAULTS';);",
            "EXEC m;\nSELECT d (TITLE '') FROM r WHERE n = 2;",
            "       d\n--------\n       -\n       ?\n",
        ),
        (
            ".FORMAT ON\n.WIDTH 20\n.PAGELENGTH 8\n.HEADING '&1||Stock'\n.FOOTING 'p&PAGE'",
            "SELECT g FROM r ORDER BY g;",
            "a      Stock\n\n         g\n         --\n         a\n         a\n\n       p    1\n\
             bé     Stock\n\n         g\n         --\n         bé\n\n       p    2\n",
        ),
    ];
    for (number, (settings, query, expected)) in cases.into_iter().enumerate() {
        both.bteq(&format!("{settings}\n.EXPORT REPORT FILE={number}.txt\n{query}\n.EXPORT RESET")).exited(0);
        assert_eq!(both.read(&format!("{number}.txt")), expected, "{settings}");
    }

    let script = ".EXPORT FILE=x, LIMIT=1\n.WIDTH 20\nSELECT 'abcdefghijklmnopqrstuvwxyz' (TITLE '') FROM r;\n=1\n\
                  SELECT 1 FROM r; SELECT 1 / (n - 2) FROM r;\n.EXPORT RESET\nSELECT 7 AS seven;";
    let finished = both.bteq(script).exited(8).said("rows were cut at 20 characters");
    finished
        .logged("*** Query completed. 3 rows found. One column returned.")
        .logged("seven\n-----\n    7\n");
    assert_eq!(both.read("x"), "abcdefghijklmnopqrst\n".repeat(2));
}

#[test]
fn a_script_runs_however_it_was_saved() {
    let both = Both::new();
    let script = both.logon()
        + "SELECT 'é' AS e, 'a\nb' = 1;\nSELECT 'é'\n AS e;\n.IF ERRORCODE = 0 THEN .GOTO x\n.QUIT 1\n.LABEL x\n.QUIT 7\n";
    let plain = both.run(&["bteq"], script.as_bytes()).exited(7).logged("\né\n");
    for saved in savings(&script) {
        assert_eq!(both.run(&["bteq"], &saved).exited(7).stdout, plain.stdout);
    }
    let latin = Vec::from_iter(script.chars().map(|character| character as u8));
    both.run(&["bteq"], &latin).exited(8).said("line 2: this is not UTF-8").said("--encoding");
    assert_eq!(both.run(&["bteq", "-c", "LATIN1_0A"], &latin).stdout, plain.stdout);
}

#[test]
fn a_logon_takes_its_answers_from_the_next_lines_and_leaves_the_rest_of_its_own() {
    let both = Both::new();
    both.bteq("CREATE USER ann AS PERM = 1e6, PASSWORD = sesame;").exited(0);
    let host = both.server.address();
    for logon in ["/ann\nsesame\n", "/ann,\n sesame;\n", "\nann\nsesame\n", "/ann,sesame; "] {
        let script = format!(".LOGON {host}{logon}SELECT USER (TITLE '');");
        both.run(&["bteq"], script.as_bytes()).exited(0).logged("\nann\n");
        let script = format!("LOGON {host}{logon}DELETE FROM dbc.none; DATABASE none;");
        both.run(&["fastload"], script.as_bytes()).exited(12).logged("DELETE FROM");
    }
    both.run(&["bteq"], format!(".LOGON {host}/dbc,open;sesame").as_bytes()).exited(8).said("double quotes");
    Sandbox::new().pipe(&["bteq", "db"], ".LOGON dbc\nSELECT\n7;").exited(0).logged("\n   7\n");
}

#[test]
fn exported_data_is_a_report_once_record_mode_is_off() {
    let both = Both::new();
    let query = "SELECT 'a,b' (TITLE '');";
    both.bteq(&format!(".EXPORT DATA FILE = x\n{query}"))
        .exited(8)
        .said("DATA in record mode is not supported");
    both.bteq(&format!(".EXPORT DATA FILE = x\n.SET RECORDMODE OFF\n{query}")).exited(0);
    assert_eq!(both.read("x"), "a,b\n");
}

#[test]
fn a_program_that_waits_for_each_answer_gets_it() {
    let sandbox = Sandbox::new();
    let mut bteq = sandbox.command(&["bteq", "db"]).spawn().unwrap();
    let (mut input, output) = (bteq.stdin.take().unwrap(), BufReader::new(bteq.stdout.take().unwrap()));
    let (sender, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    input.write_all(b".LOGON local/dbc,dbc\nSELECT 6 * 7;\n").unwrap();
    while lines.recv_timeout(std::time::Duration::from_secs(60)).unwrap().trim() != "42" {}
    drop(input);
    assert!(bteq.wait().unwrap().success());
}
