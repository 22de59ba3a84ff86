//! Requests that are run in parts, described, or run through a plan made for other literals.

use std::sync::Arc;

use fastrand::Rng;
use rowhash_core::interrupt::Cause;
use rowhash_core::temporal::{IntervalType, Unit};
use rowhash_core::{Code, DataType, Result, Value};
use rowhash_engine::{Database, Decimal, Options, Outcome, Parameter, Reply, Session, Status, params};

use crate::support::{AMPLE_MEMORY, columns, database, first_seed, int, lines, options, query, setting};

const PAIRS: &str = "CREATE TABLE t (k INTEGER, v INTEGER) UNIQUE PRIMARY INDEX (k)";
const TYPES: &str = "CREATE MULTISET TABLE a (k INTEGER, s SMALLINT, b BIGINT, n DECIMAL(9,2), f FLOAT, c CHAR(3), \
    v VARCHAR(12), d DATE, ts TIMESTAMP(0), y BYTEINT, m NUMBER, w DECIMAL(38,0), \
    u VARCHAR(6) UPPERCASE CHARACTER SET LATIN, e DATE FORMAT 'DD/MM/YYYY', x NUMBER(30,3)) PRIMARY INDEX (k)";

fn start(request: &str) -> (Database, Session) {
    let database = database(4, AMPLE_MEMORY);
    let mut session = database.session();
    session.execute(request).unwrap();
    (database, session)
}

fn code<T>(outcome: Result<T>) -> Option<Code> {
    outcome.err().map(|error| error.code())
}

fn keys(session: &mut Session) -> Vec<String> {
    query(session, "SELECT k FROM t ORDER BY k")
}

/// Starts the request, and reads and counts all its rows.
fn read(session: &mut Session, request: &str) -> Result<usize> {
    let mut rows = 0;
    for reply in session.start_text(request)? {
        let Reply::Rows(mut cursor) = reply else { continue };
        while let Some(chunk) = session.fetch(&mut cursor)? {
            rows += chunk[0].len();
        }
    }
    Ok(rows)
}

#[test]
fn an_open_request_commits_or_fails_as_a_whole() -> Result<()> {
    let (_, mut session) = start(PAIRS);
    read(&mut session, "INSERT INTO t VALUES (1, 0)")?;
    assert_eq!(read(&mut session, "SELECT * FROM t")?, 1);
    assert!(session.changes() > 0 && session.status() == Status::Idle);
    assert_eq!(code(read(&mut session, "SELECT k / v FROM t")), Some(Code::DivisionByZero));
    session.finish()?;
    assert_eq!((session.changes(), keys(&mut session).len()), (0, 0));

    read(&mut session, "INSERT INTO t VALUES (2, 0); SET SESSION EXACT ON")?;
    let error = session.prepare("SELEC").err().unwrap();
    session.abandon(&error);
    session.abandon(&error);
    assert!(!session.state().exact);
    read(&mut session, "INSERT INTO t VALUES (3, 0)")?;
    session.finish()?;
    session.abandon(&error);
    assert_eq!(keys(&mut session), ["3"]);
    Ok(())
}

#[test]
fn begin_takes_in_what_came_before_and_commit_keeps_it() -> Result<()> {
    let (_, mut session) = start(PAIRS);
    for request in ["INSERT INTO t VALUES (1, 0)", "BEGIN", "INSERT INTO t VALUES (2, 0)"] {
        read(&mut session, request)?;
    }
    session.finish()?;
    assert_eq!(session.status(), Status::InTransaction);
    session.execute("ROLLBACK")?;
    for request in
        ["INSERT INTO t VALUES (3, 0)", "SET SESSION OPTIMIZER OFF", "COMMIT", "INSERT INTO t VALUES (4, 0)"]
    {
        read(&mut session, request)?;
    }
    assert!(read(&mut session, "INSERT INTO t VALUES (4, 1)").is_err());
    assert!(session.status() == Status::Idle && session.state().settings.unoptimized);
    assert_eq!(keys(&mut session), ["3"]);
    Ok(())
}

#[test]
fn a_query_fails_before_what_follows_it_commits() -> Result<()> {
    let (_, mut session) = start(&format!("{PAIRS}; INSERT INTO t VALUES (1, 0)"));
    session.execute("CREATE MACRO m AS (INSERT INTO t VALUES (2, 1); SELECT k / v FROM t;)")?;
    for request in ["INSERT INTO t VALUES (2, 1); SELECT k / v FROM t; COMMIT", "EXEC m; COMMIT", "EXEC m"] {
        assert_eq!(code(session.start_text(request)), Some(Code::DivisionByZero), "{request}");
        assert_eq!(keys(&mut session), ["1"]);
    }
    assert!(session.execute("INSERT INTO t VALUES (2, 1); SELECT k / v FROM t").is_err());
    assert_eq!(keys(&mut session), ["1"]);
    Ok(())
}

#[test]
fn a_load_in_an_open_request_commits_when_that_finishes() -> Result<()> {
    let (_, mut session) = start(PAIRS);
    let load = |session: &mut Session, key: i32| {
        session.open("COPY t FROM STDIN");
        let load = session.load("t")?;
        load.append(columns(load.table(), &[vec![int(key), int(0)]]))?;
        load.commit()
    };
    load(&mut session, 1)?;
    assert!(read(&mut session, "SELECT nothing").is_err());
    load(&mut session, 2)?;
    session.finish()?;

    read(&mut session, "INSERT INTO t VALUES (3, 0)")?;
    drop(session.load("t")?);
    assert_eq!(code(session.finish()), Some(Code::TransactionFailed));
    assert_eq!(keys(&mut session), ["2"]);
    Ok(())
}

#[test]
fn a_cursor_outlives_its_locks_and_its_request() -> Result<()> {
    let (database, mut session) = start(&format!("{PAIRS}; INSERT INTO t VALUES (1, 0), (2, 0)"));
    let Some(Reply::Rows(mut cursor)) = session.start_text("SELECT k FROM t")?.pop() else { panic!() };
    session.release();
    database.session().execute("LOCKING t FOR WRITE NOWAIT DELETE FROM t")?;
    session.finish()?;
    let mut rows = 0;
    while let Some(chunk) = session.fetch(&mut cursor)? {
        rows += chunk[0].len();
    }
    assert_eq!(rows, 2);

    read(&mut session, "INSERT INTO t VALUES (3, 0)")?;
    session.release();
    session.finish()?;
    assert_eq!(keys(&mut session), ["3"]);
    Ok(())
}

#[test]
fn a_cancel_or_a_read_only_session_stops_a_statement() -> Result<()> {
    let (_, mut session) = start(&format!("{PAIRS}; CREATE MACRO m AS (DELETE FROM t;)"));
    session.execute("BT; INSERT INTO t VALUES (1, 0)")?;
    session.interrupt().raise(Cause::Cancelled);
    assert_eq!(code(session.execute("ET")), Some(Code::Cancelled));
    session.execute("ROLLBACK")?;
    session.interrupt().clear();

    session.set_read_only(true);
    for request in
        ["INSERT INTO t VALUES (1, 0)", "EXEC m", "DROP TABLE t", "LOCKING t FOR WRITE DELETE FROM t"]
    {
        assert_eq!(code(session.execute(request)), Some(Code::ReadOnly), "{request}");
    }
    assert_eq!(code(session.load("t")), Some(Code::ReadOnly));
    assert!(keys(&mut session).is_empty());
    Ok(())
}

#[test]
fn a_reset_session_is_as_it_was_at_logon() -> Result<()> {
    let (_, mut session) = start("CREATE DATABASE other AS PERM = 1e6");
    session
        .execute("CREATE VOLATILE TABLE v (k INTEGER) ON COMMIT PRESERVE ROWS; INSERT INTO v VALUES (1)")?;
    let (mut select, before) = (session.prepare("SELECT k FROM v")?, session.state().clone());
    assert_eq!(session.query(&mut select, &[])?.len(), 1);
    session.execute("DATABASE other")?;
    session.reset();
    assert_eq!(*session.state(), before);
    assert_eq!(code(session.query(&mut select, &[])), Some(Code::NoSuchObject));
    Ok(())
}

#[test]
fn each_reply_has_its_command() -> Result<()> {
    let (_, mut session) = start(&format!("{PAIRS}; CREATE MACRO m AS (DELETE FROM t; HELP TABLE t;)"));
    read(&mut session, "BT; CREATE VIEW v AS SELECT k FROM t; EXEC m; DROP VIEW v; ET")?;
    assert_eq!(session.commands(), ["BEGIN", "CREATE VIEW", "DELETE", "SELECT", "DROP VIEW", "COMMIT"]);
    Ok(())
}

#[test]
fn a_parameter_takes_its_type_from_where_it_stands() -> Result<()> {
    let (_, mut session) = start(&format!("{TYPES}; CREATE MACRO m (p DATE, q BIGINT) AS (SELECT :p, :q;)"));
    let cases = [
        ("SELECT k FROM a WHERE s = ? AND ? < n AND c = ?", "SMALLINT; DECIMAL(9,2); text"),
        ("SELECT k FROM a WHERE d BETWEEN ? AND ? OR b IN (?, 1) OR v LIKE ?", "DATE; DATE; BIGINT; text"),
        ("SELECT k FROM a WHERE $1 IS NULL OR (ts, f) = ($1, $2)", "TIMESTAMP(0); FLOAT"),
        (
            "SELECT n * ?, ? + 1, d + ?, ts - ?, k + ? + ? FROM a",
            "DECIMAL(9,2); INTEGER; INTEGER; INTERVAL DAY(4) TO SECOND(6); INTEGER; INTEGER",
        ),
        (
            "SELECT COALESCE(d, ?), CASE k WHEN ? THEN ? ELSE 0 END, NULLIF(b, ?) FROM a",
            "DATE; INTEGER; INTEGER; BIGINT",
        ),
        (
            "SELECT CAST(? AS DATE), ?::SMALLINT, CAST(? AS DATE FORMAT 'YYYYMMDD'), ? || 'a'",
            "DATE; SMALLINT; text; text",
        ),
        (
            "SELECT SUBSTR(?, ?), ABS(?), SQRT(?), ADD_MONTHS(d, ?) FROM a",
            "text; BIGINT; NUMBER; FLOAT; BIGINT",
        ),
        ("SELECT ?, k FROM a WHERE ? ORDER BY k LIMIT ? OFFSET ?::INTEGER", "none; BOOLEAN; BIGINT; BIGINT"),
        ("SELECT TOP ? k FROM a WHERE k IN (SELECT k FROM a WHERE d > ?)", "BIGINT; DATE"),
        ("INSERT INTO a (k, d, y) VALUES (?, ?, ?), (1, ?, 2)", "INTEGER; DATE; BYTEINT; DATE"),
        ("INSERT INTO a (ts, n, d) SELECT ?, ?, ?", "TIMESTAMP(0); DECIMAL(9,2); DATE"),
        ("UPDATE a SET ts = ?, n = n - ? WHERE k = ?", "TIMESTAMP(0); DECIMAL(9,2); INTEGER"),
        (
            "MERGE INTO a USING VALUES (?, ?) AS s (i, t) ON k = s.i WHEN MATCHED THEN UPDATE SET ts = s.t",
            "INTEGER; TIMESTAMP(0)",
        ),
        ("EXPLAIN DELETE FROM a WHERE d = ?", "DATE"),
        ("SELECT k FROM a WHERE ? IN (SELECT d FROM a) SAMPLE ?", "DATE; BIGINT"),
        ("SELECT k, d FROM a UNION SELECT ?, ?", "INTEGER; DATE"),
        (
            "SELECT ?, ? UNION ALL SELECT ?, ? MINUS SELECT ts, ? FROM a",
            "TIMESTAMP(0); none; TIMESTAMP(0); none; none",
        ),
        ("SELECT k FROM a WHERE d IN (SELECT ?) AND (n, ts) IN ((?, ?))", "DATE; DECIMAL(9,2); TIMESTAMP(0)"),
        ("EXEC m (?, ?)", "DATE; BIGINT"),
        ("USING (p DATE, q FLOAT) SELECT :p, :q", "DATE; FLOAT"),
    ];
    let name = |known: &Option<DataType>| match known {
        Some(DataType::VarChar { length: DataType::LENGTH_MAX, .. }) => "text".into(),
        known => known.map_or("none".into(), |known| known.to_string()),
    };
    let found = cases.map(|(text, _)| {
        let described = session.prepare(text).and_then(|mut request| session.describe(&mut request, &[]));
        described.map_or_else(
            |error| error.to_string(),
            |it| Vec::from_iter(it.parameters.iter().map(name)).join("; "),
        )
    });
    let wrong = Vec::from_iter(cases.iter().zip(found).filter(|((_, expected), found)| expected != found));
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

#[test]
fn an_interval_takes_its_fields_from_where_it_stands() -> Result<()> {
    let (_, mut session) = start("CREATE TABLE i (d DATE, t TIME, m INTERVAL YEAR TO MONTH)");
    let span =
        DataType::Interval(IntervalType { first: Unit::Day, last: Unit::Second, precision: 4, fraction: 6 });
    let mut request = session.prepare("SELECT d + ?, t - ?, ? FROM i WHERE m = ?")?;
    let found = session.describe(&mut request, &[Some(span); 4])?.parameters;
    let fields = found.iter().map(|found| match found {
        Some(DataType::Interval(fields)) => (fields.first, fields.last),
        other => panic!("{other:?}"),
    });
    use Unit::*;
    assert_eq!(Vec::from_iter(fields), [(Day, Day), (Hour, Second), (Day, Second), (Year, Month)]);
    Ok(())
}

#[test]
fn describing_gives_the_columns_of_running_and_takes_no_lock() -> Result<()> {
    let (database, mut session) =
        start(&format!("{PAIRS}; CREATE MACRO m (p INTEGER) AS (DELETE t; SELECT :p AS x;)"));
    let mut other = database.session();
    for text in [
        "SELECT v + ? AS w, k FROM t WHERE k = 1",
        "EXPLAIN SELECT * FROM t WHERE k = ?",
        "HELP TABLE t",
        "SHOW TABLE t",
        "EXEC m (?)",
        "INSERT INTO t VALUES (?, 1)",
        "CREATE VIEW v AS SELECT k FROM t",
    ] {
        let mut request = session.prepare(text)?;
        other.execute("BT; LOCKING t FOR EXCLUSIVE")?;
        let described = session.describe(&mut request, &[])?.columns;
        other.execute("ET")?;
        let outcomes = session.run(&mut request, &params![1][..text.matches('?').count()])?;
        let given = outcomes
            .into_iter()
            .find_map(|it| if let Outcome::Rows(rows) = it { Some(rows.columns) } else { None });
        assert_eq!(described, given, "{text}");
    }

    let mut select = session.prepare("SELECT * FROM t WHERE k = ?")?;
    let [first, again] = [(); 2].map(|()| session.describe(&mut select, &[]).unwrap().columns.unwrap());
    session.run(&mut select, params![1])?;
    assert!(Arc::ptr_eq(&first, &again) && select.times_planned() == 1);
    other.execute("ALTER TABLE t ADD w DATE")?;
    assert_eq!(session.describe(&mut select, &[])?.columns.unwrap().len(), 3);

    session.execute("BT")?;
    assert_eq!(
        code(session.describe(&mut session.prepare("SELECT * FROM nothing")?, &[])),
        Some(Code::NoSuchObject)
    );
    assert_eq!(code(session.describe(&mut select, &[])), Some(Code::TransactionFailed));
    assert!(session.describe(&mut session.prepare("ROLLBACK")?, &[])?.columns.is_none());
    assert_eq!(session.status(), Status::Failed);
    Ok(())
}

#[test]
fn a_number_of_rows_can_be_a_parameter() -> Result<()> {
    let (_, mut session) = start(&format!("{PAIRS}; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0)"));
    let mut page = session.prepare("SELECT k FROM t WHERE k > ? ORDER BY k LIMIT ?::INTEGER OFFSET ?")?;
    let mut run =
        |parameters: &[Parameter]| session.run(&mut page, parameters).map(|it| lines(&it).unwrap().concat());
    assert_eq!(run(params![0, 2, 1])?, "23");
    assert_eq!(run(params![1, 2, 1])?, "34");
    assert_eq!(run(params![0, "1", 3_i64])?, "4");
    assert_eq!(run(params![0, None::<i32>, None::<i32>])?, "1234");
    assert_eq!(run(params![0, 0, 0])?, "");
    assert_eq!(code(run(params![0, -1, 0])), Some(Code::BadInput));
    assert_eq!(code(run(params![0, 1, Decimal::new(15, 1)?])), Some(Code::BadInput));
    for stored in [
        "CREATE VIEW v AS SELECT TOP ? k FROM t",
        "CREATE MACRO m AS (SELECT k FROM t LIMIT $1;)",
        "USING (a INTEGER) SELECT k FROM t LIMIT $2",
    ] {
        assert_eq!(code(session.prepare(stored)), Some(Code::Syntax), "{stored}");
    }
    Ok(())
}

#[test]
fn a_parameter_of_any_width_compares_as_its_literal_does() -> Result<()> {
    let (_, mut session) = start(TYPES);
    for value in ["-128", "-2", "0", "1", "2", "127", "NULL"] {
        session.execute(&format!(
            "INSERT INTO a (k, y, b, n) VALUES ({value}, {value}, {value}, {value} * 0.75)"
        ))?;
    }
    for column in ["k", "y", "b", "n"] {
        for operator in ["=", "<>", "<", "<=", ">", ">="] {
            let text = format!(
                "SELECT k FROM a WHERE NOT ($1 {operator} {column}) OR {column} {operator} $1 AND k > 0 ORDER BY 1"
            );
            let mut request = session.prepare(&text)?;
            for number in [
                "1.5",
                "1.500",
                "-1.5",
                "2.0",
                "0.749",
                "127.5",
                "-128.5",
                "128",
                "3000000000.5",
                "-3000000000.5",
            ] {
                let forms: [(String, Parameter); 3] = [
                    (number.into(), number.parse::<Decimal>()?.into()),
                    (format!("{number}E0"), number.parse::<f64>().unwrap().into()),
                    (format!("'{number}'"), number.into()),
                ];
                for (literal, parameter) in forms {
                    let found = lines(&session.run(&mut request, &[parameter])?).unwrap();
                    assert_eq!(
                        found,
                        query(&mut session, &text.replace("$1", &literal)),
                        "{text} with {literal}"
                    );
                }
            }
        }
    }
    let mut flag = session.prepare("SELECT k FROM a WHERE y = ? AND COALESCE(y, FALSE) = TRUE")?;
    let outcomes = session.run(&mut flag, &[Parameter::new(Value::Bool(true), DataType::Boolean)])?;
    assert_eq!(lines(&outcomes).unwrap(), ["1"]);
    Ok(())
}

/// Literals that suit each column of [`TYPES`].
const SUITED: [(&str, &str); 15] = [
    ("k", "1|2|-3|200|70000|2.0|'1'"),
    ("s", "1|-7|300|32767"),
    ("b", "1|3000000000|9007199254740993|'9007199254740992'"),
    ("n", "1.5|-0.25|9999999.99|3|0.125"),
    ("f", "1e0|-2.5E10|0.1|3"),
    ("c", "'ab'|'AB '|''"),
    ("v", "'it''s'|'é?'|5|-300|1.50"),
    ("d", "DATE '2024-02-29'|'2024-03-01'|'2024-03-01'::date|1240229"),
    ("ts", "TIMESTAMP '2024-02-29 01:02:03'|'2024-02-29 00:00:00'|DATE '2024-02-29'"),
    ("y", "0|1|-128|127"),
    ("m", "1.25|7|1e30|'2'"),
    ("w", "1|99999999999999999999999999999999999999|2.5"),
    ("u", "'ab'|'é'|'ж'"),
    ("e", "'29/02/2024'|DATE '2024-02-29'|'2024-02-29'"),
    ("x", "1.5|0.0005|12345678901234567890.5"),
];
const ODD: &str = "0|-0|- 1|+2|-2147483648|2147483648|-2147483649|.5|5.|1e400|1x|NULL|'x'|'abcdefghijklmnopq'|' 1 '|\
    '1' '2'|'01'X|'61'XB|DATE '2023-02-29'|TIME '01:02:03'|-2 ** 2|2 - -1|1 / 0|7 / 2|7 / 2.0|'a' || 1|\
    CAST(5 AS CHAR(4))|5 (VARCHAR(9))|CAST(1.5 AS INTEGER)|(1)|INTERVAL '1' DAY|'00000000000000001'|$1|\
    0.00000000000000000000000000000000000001|CURRENT_DATE - CURRENT_DATE";

fn literal(random: &mut Rng, suited: &str) -> String {
    let choices = if random.usize(..8) == 0 { ODD } else { suited }.replace("||", "!!");
    random.choice(Vec::from_iter(choices.split('|'))).unwrap().into()
}

fn request(random: &mut Rng) -> String {
    let ((column, suited), key) = (SUITED[random.usize(1..SUITED.len())], literal(random, SUITED[0].1));
    let value = literal(random, suited);
    let test = random.choice(["=", "<>", "<", ">="]).unwrap();
    let operator = random.choice(["+", "-", "*", "/", "MOD", "||"]).unwrap();
    match random.usize(..16) {
        0..4 => format!("INSERT INTO a (k, {column}) VALUES ({key}, {value})"),
        4..7 => format!("UPDATE a SET {column} = {value} WHERE k = {key}"),
        7..9 => format!("UPDATE a SET {column} = {column} {operator} {value} WHERE {key} = k"),
        9 => format!("UPDATE a SET v = {column} {operator}{value} WHERE k={key}"),
        10..13 => format!("SELECT {column}, {value} FROM a WHERE k = {key} AND {column} {test} {value}"),
        13 => format!(
            "SELECT * FROM a WHERE k = {key} AND {column} BETWEEN {value} AND {}",
            literal(random, suited)
        ),
        14 => format!("SELECT TOP 999 * FROM a WHERE k = {key}"),
        _ => format!("DELETE FROM a WHERE k = {key} AND {column} {test} {value}"),
    }
}

#[test]
fn a_plan_made_for_other_literals_gives_what_a_fresh_one_does() {
    let shown = |outcomes: Result<Vec<Outcome>>| match outcomes.as_deref() {
        Ok(all @ [Outcome::Rows(result)]) => {
            let mut rows = lines(all).unwrap();
            rows.sort();
            format!("{:?} {:?} {rows:?}", result.columns, result.formats)
        }
        Ok(other) => format!("{other:?}"),
        Err(error) => error.to_string(),
    };
    for seed in (first_seed()..).take(setting("ROWHASH_LITERAL_SEEDS").unwrap_or(2)) {
        let mut random = Rng::with_seed(seed);
        // Which of two bad rows fails first depends on their segments, so nothing may merge those in between.
        let options = Options { manual_maintenance: true, ..options(4, AMPLE_MEMORY) };
        let [mut cached, mut fresh] = [TYPES; 2].map(|script| {
            let mut session = Database::temporary(&options).unwrap().session();
            session.execute(script).unwrap();
            session
        });
        for session in [&mut cached, &mut fresh].into_iter().filter(|_| seed % 2 == 1) {
            session.execute("SET SESSION EXACT ON").unwrap();
        }
        for number in 0..2000 {
            let text = if number % 50 == 49 { "SELECT * FROM a".into() } else { request(&mut random) };
            let expected = fresh.prepare(&text).and_then(|mut request| fresh.run(&mut request, &[]));
            assert_eq!(shown(cached.execute(&text)), shown(expected), "seed {seed}: {text}");
        }
    }
}
