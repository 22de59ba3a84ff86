//! Prepared requests, their parameters and their cached plans.

use std::sync::Barrier;

use rowhash_core::{Code, Result};
use rowhash_engine::{Activity, Database, Date, Decimal, Outcome, Parameter, Prepared, Session, params};

use crate::support::{AMPLE_MEMORY, database, lines, query};

const TABLE: &str = "CREATE TABLE t (k INTEGER, v VARCHAR(40)) UNIQUE PRIMARY INDEX (k)";

fn start(request: &str) -> (Database, Session) {
    let database = database(4, AMPLE_MEMORY);
    let mut session = database.session();
    session.execute(request).unwrap();
    (database, session)
}

#[track_caller]
fn rows(session: &mut Session, request: &mut Prepared, parameters: &[Parameter]) -> Vec<String> {
    lines(&session.run(request, parameters).unwrap()).unwrap()
}

#[track_caller]
fn refused<T>(outcome: Result<T>, code: Code, words: &str) {
    let Err(error) = outcome else { panic!("it succeeded") };
    assert!(error.code() == code && error.to_string().contains(words), "{error}");
}

#[test]
fn every_type_and_its_null_come_back_as_they_went_in() -> Result<()> {
    let (_, mut session) = start(
        "CREATE TABLE t (k BIGINT, u DECIMAL(20,0), f FLOAT, s VARCHAR(9), b BYTE(2), d DATE, n DECIMAL(38,2))",
    );
    let mut insert = session.prepare("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    let mut select = session.prepare("SELECT * FROM t WHERE k = ?")?;
    let (day, number) = (Date::new(9999, 12, 31)?, Decimal::new(1 - 10_i128.pow(38), 2)?);
    for (key, is_present) in [(i64::MIN, true), (i64::MAX, false)] {
        let u = is_present.then_some(u64::MAX);
        let f = is_present.then_some(-1.5e300);
        let s = is_present.then(|| "añ\0 ".to_owned());
        let b = is_present.then(|| vec![0_u8, 255]);
        let (d, n) = (is_present.then_some(day), is_present.then_some(number));
        session.run(&mut insert, params![key, u, f, s.clone(), b.clone(), d, n])?;
        let result = session.query(&mut select, params![key])?;
        let row = result.first().unwrap();
        let found =
            (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?, row.get(6)?);
        assert_eq!(found, (key, u, f, s, b, d, n));
        assert_eq!(result.to_arrow()?[0].num_rows(), 1);
    }
    assert!(session.query(&mut select, params![None::<i64>])?.is_empty());
    assert!(session.query(&mut select, &[Parameter::NULL])?.is_empty());
    Ok(())
}

#[test]
fn a_parameter_stays_data() -> Result<()> {
    let (_, mut session) = start(TABLE);
    let mut insert = session.prepare("INSERT INTO t VALUES (?, ?) -- is this one?")?;
    let mut select = session.prepare("SELECT k, '?' FROM t WHERE v = ?")?;
    for (key, text) in ["'); DROP TABLE t; --", "' OR '1'='1", "?", "$1", "%", "NULL"].into_iter().enumerate()
    {
        session.run(&mut insert, params![key, text])?;
        assert_eq!(rows(&mut session, &mut select, params![text]), [format!("{key}|?")]);
    }
    Ok(())
}

#[test]
fn a_wrong_count_type_or_value_is_a_clear_error() -> Result<()> {
    let (_, mut session) = start(TABLE);
    let mut insert = session.prepare("INSERT INTO t VALUES (?, ?)")?;
    assert_eq!(insert.parameter_count(), 2);
    let mut run = |parameters: &[Parameter]| session.run(&mut insert, parameters);
    refused(run(params![1]), Code::ParameterCount, "has 2 parameters, and was given 1");
    refused(run(params![1, "a", 3]), Code::ParameterCount, "was given 3");
    refused(run(params![b"ab", "a"]), Code::ByteConversion, "BYTE(2) cannot be converted to INTEGER");
    refused(run(params![i64::MAX, "a"]), Code::NumericOverflow, "INTEGER");
    refused(run(params![f64::NAN, "a"]), Code::NumericOverflow, "parameter 1: NaN");
    refused(run(params![1, "é".repeat(64_000)]), Code::Truncation, "VARCHAR(40)");
    refused(run(params![1, "a".repeat(64_001)]), Code::Limit, "parameter 2");
    assert!(run(params!["one", "a"]).unwrap_err().to_string().contains("one"));
    refused(session.query(&mut insert, params![1, "a"]), Code::BadInput, "not one SELECT");
    refused(session.execute("SELECT ?"), Code::ParameterCount, "was given 0");
    refused(session.prepare("SELECT FROM"), Code::Syntax, "column 8");
    assert_eq!(query(&mut session, "SELECT COUNT(*) FROM t"), ["0"]);

    refused(Date::new(2023, 2, 29), Code::InvalidDate, "2023-02-29");
    refused(Decimal::new(10_i128.pow(38), 0), Code::NumericOverflow, "38 digits");
    for text in ["", "1e3", "1.2.3", "abc", "0.123456789012345678901234567890123456789"] {
        assert!(text.parse::<Decimal>().is_err(), "{text}");
    }
    assert_eq!("-0.050".parse::<Decimal>()?, Decimal::new(-50, 3)?);
    Ok(())
}

#[test]
fn a_row_gives_a_value_exactly_or_not_at_all() -> Result<()> {
    let (_, mut session) = start(TABLE);
    let mut select = session.prepare("SELECT 300 AS n, 1.50, CAST(NULL AS INTEGER), DATE '2024-02-29'")?;
    let result = session.query(&mut select, &[])?;
    let row = result.iter().next().unwrap();
    assert_eq!((row.get::<u16>(0)?, row.get::<Date>(3)?.parts()), (300, (2024, 2, 29)));
    refused(row.get::<u8>(0), Code::TypeMismatch, "column \"n\" is SMALLINT, and u8 cannot hold its 300");
    refused(row.get::<i64>(1), Code::TypeMismatch, "1.50");
    refused(row.get::<i64>(2), Code::TypeMismatch, "Option");
    refused(row.get::<i64>(3), Code::TypeMismatch, "DATE");
    refused(row.get::<i64>(4), Code::NoSuchColumn, "0 to 3");
    Ok(())
}

#[test]
fn a_prepared_statement_outlives_alter_and_drop() -> Result<()> {
    let (database, mut session) = start(&format!("{TABLE}; INSERT INTO t VALUES (1, 'a')"));
    let mut other = database.session();
    let mut select = session.prepare("SELECT * FROM t WHERE k = ?")?;
    let mut update = session.prepare("UPDATE t SET v = ? WHERE k = 1")?;
    let mut change = |session: &mut Session, value: &str| {
        session.run(&mut update, params![value])?;
        let found = rows(session, &mut select, params![1]);
        assert_eq!(query(session, "SELECT * FROM t"), found);
        Result::Ok(found)
    };
    assert_eq!(change(&mut session, "b")?, ["1|b"]);
    other.execute("ALTER TABLE t ADD w INTEGER DEFAULT 5")?;
    assert_eq!(change(&mut session, "c")?, ["1|c|5"]);

    session.execute("BT; ALTER TABLE t DROP w")?;
    assert_eq!(change(&mut session, "d")?, ["1|d"]);
    session.execute("ROLLBACK")?;
    assert_eq!(change(&mut session, "e")?, ["1|e|5"]);

    other.execute("ALTER TABLE t RENAME v TO x")?;
    refused(change(&mut session, "f"), Code::NoSuchColumn, "\"v\"");
    other.execute("DROP TABLE t")?;
    refused(change(&mut session, "f"), Code::NoSuchObject, "\"t\"");
    other.execute("CREATE TABLE t (v DATE, k DECIMAL(5,1)); INSERT INTO t VALUES (NULL, 1)")?;
    assert_eq!(change(&mut session, "2024-02-29")?, ["2024-02-29|1.0"]);
    Ok(())
}

#[test]
fn a_prepared_statement_follows_the_database_that_runs_it() -> Result<()> {
    let (mut four, mut seven) = (database(4, AMPLE_MEMORY).session(), database(7, AMPLE_MEMORY).session());
    let mut amps = four.prepare("SELECT HASHAMP() + 1")?;
    assert_eq!([&mut four, &mut seven].map(|session| rows(session, &mut amps, &[])), [["4"], ["7"]]);
    Ok(())
}

#[test]
fn a_statement_is_planned_again_only_for_a_reason() -> Result<()> {
    let (_, mut session) = start(TABLE);
    let mut insert = session.prepare("INSERT INTO t VALUES (?, ?)")?;
    let mut find = session.prepare("SELECT v FROM t WHERE k = ?")?;
    let mut join = session.prepare("SELECT COUNT(*) FROM t a JOIN t b ON a.k = b.k WHERE a.k >= ?")?;
    for key in 0..300 {
        let text = (key % 2 == 0).then(|| "x".repeat(key as usize % 30));
        session.run(&mut insert, params![key, text])?;
        assert_eq!(session.query(&mut find, params![key])?.len(), 1);
        assert_eq!(rows(&mut session, &mut join, params![key / 2]), [(key + 1 - key / 2).to_string()]);
    }
    // The join's table passed 128 and 256 rows.
    assert_eq!([&insert, &find, &join].map(Prepared::times_planned), [1, 1, 3]);

    for _ in 0..3 {
        session.run(&mut find, params![1_i64])?;
        session.run(&mut find, params![1_i32])?;
    }
    assert_eq!(find.times_planned(), 2);
    for (reason, times) in [("SET SESSION JOIN METHOD PRODUCT", 4), ("DELETE FROM t WHERE k > 99", 5)] {
        session.execute(reason)?;
        session.run(&mut join, params![0])?;
        assert_eq!(join.times_planned(), times, "{reason}");
    }
    Ok(())
}

#[test]
fn a_primary_index_request_needs_none_of_the_databases_threads() -> Result<()> {
    let (database, mut session) = start(TABLE);
    let mut request = session.prepare(
        "INSERT INTO t VALUES ($1, 'a'); UPDATE t SET v = v || $2 WHERE k = $1;
         SELECT v FROM t WHERE k = $1; DELETE FROM t WHERE k = $1",
    )?;
    session.run(&mut request, params![0, "planned"])?;
    let (taken, done) = (Barrier::new(database.threads() + 1), Barrier::new(database.threads() + 1));
    let outcomes = std::thread::scope(|scope| {
        scope.spawn(|| database.install(|| rayon::broadcast(|_| (taken.wait(), done.wait()))));
        taken.wait();
        let outcomes = session.run(&mut request, params![1, "b"]);
        done.wait();
        outcomes
    })?;
    assert_eq!(lines(&outcomes[..3]).unwrap(), ["ab"]);
    assert!(matches!(outcomes[3], Outcome::Done(Activity::Deleted(1))));
    Ok(())
}

#[test]
fn a_value_that_one_key_equals_is_looked_up_and_any_other_still_finds_its_row() -> Result<()> {
    let cases: [(_, _, Parameter, _); 16] = [
        ("INTEGER", "7", 7_i64.into(), true),
        ("INTEGER", "7", 7_usize.into(), true),
        ("BIGINT", "-7", (-7_i8).into(), true),
        ("DECIMAL(9,2)", "7", 7.into(), true),
        ("DECIMAL(9,2)", "7.5", Decimal::new(75, 1)?.into(), true),
        ("FLOAT", "7", 7.into(), true),
        ("CHAR(5)", "'ab'", "AB ".into(), true),
        ("BYTE(2)", "'6162'XB", b"ab".into(), true),
        ("DATE", "DATE '2024-02-29'", Date::new(2024, 2, 29)?.into(), true),
        ("INTEGER", "7", 7.0.into(), true),
        ("INTEGER", "7", "7".into(), true),
        ("INTEGER", "7", Decimal::new(70, 1)?.into(), true),
        ("BIGINT", "7", "7".into(), true),
        ("DATE", "DATE '2024-02-29'", "2024-02-29".into(), true),
        ("BIGINT", "7", 7.0.into(), false),
        ("CHAR(5)", "'7'", 7.into(), false),
    ];
    for (data_type, stored, value, is_looked_up) in cases {
        let (_, mut session) =
            start(&format!("CREATE TABLE t (k {data_type}); INSERT INTO t VALUES ({stored})"));
        let mut select = session.prepare("SELECT k FROM t WHERE k = ?")?;
        let result = session.query(&mut select, std::slice::from_ref(&value))?;
        // Only steps that run on the database's threads are measured.
        assert_eq!((result.len(), result.profile.is_none()), (1, is_looked_up), "{data_type} = {value:?}");
    }
    Ok(())
}

#[test]
fn a_look_up_locks_its_row_hash_and_no_more() -> Result<()> {
    let (database, mut reader) = start(&format!("{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')"));
    let mut writer = database.session();
    let mut update = writer.prepare("LOCKING ROW FOR WRITE NOWAIT UPDATE t SET v = 'new' WHERE k = ?")?;
    let mut read = reader.prepare("LOCKING ROW FOR READ NOWAIT SELECT v FROM t WHERE k = ?")?;
    let mut access = reader.prepare("LOCKING ROW FOR ACCESS SELECT v FROM t WHERE k = ?")?;
    writer.execute("BT")?;
    writer.run(&mut update, params![1])?;
    assert_eq!(rows(&mut writer, &mut read, params![1]), ["new"]);
    assert_eq!(rows(&mut reader, &mut read, params![2]), ["b"]);
    assert_eq!(rows(&mut reader, &mut access, params![1]), ["a"]);
    refused(reader.query(&mut read, params![1]), Code::LockNotAvailable, "row hash");

    reader.execute("BT; SELECT v FROM t WHERE k = 2")?;
    refused(writer.run(&mut update, params![2]), Code::LockNotAvailable, "row hash");
    refused(writer.run(&mut update, params![3]), Code::TransactionFailed, "ROLLBACK");
    assert_eq!(rows(&mut reader, &mut read, params![1]), ["a"]);
    Ok(())
}

#[test]
fn parameters_give_the_answers_that_literals_do() -> Result<()> {
    let (_, mut session) = start("CREATE MULTISET TABLE t (k INTEGER, s VARCHAR(9), n DECIMAL(9,2))");
    let mut insert = session.prepare("INSERT INTO t VALUES (?, ?, ?)")?;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        // Key 0 has too many rows for the caller's thread.
        let (key, text) = (random.i32(-20..20).max(0), ["ab", "AB ", "b", ""][random.usize(..4)]);
        session.run(&mut insert, params![key, text, Decimal::new(random.i128(0..2000), 2)?])?;
    }
    for sql in [
        "SELECT s, n + $1 FROM t WHERE k = $1 AND s = $2",
        "SELECT n FROM t WHERE k = $1 + 1 AND k = $1",
        "SELECT s FROM t WHERE k = $1 AND s LIKE $2 || '%'",
        "SELECT k, COUNT(*) FROM t WHERE n > $1 AND s IN ($2, 'b') GROUP BY 1",
        "SELECT CASE WHEN $1 = 0 THEN 0 ELSE 100 / $1 END FROM t WHERE k = $1 AND s <> $2",
        "SELECT COUNT(*) FROM t a WHERE k = $1 AND EXISTS (SELECT 1 FROM t b WHERE b.n = a.n AND b.s = $2)",
    ] {
        let mut request = session.prepare(&format!("SELECT $1, $2; {sql}"))?;
        for (key, text) in [(0, "ab"), (3, "B"), (7, ""), (99, "a")] {
            let spelled = sql.replace("$1", &key.to_string()).replace("$2", &format!("'{text}'"));
            let mut answers =
                [rows(&mut session, &mut request, params![key, text]), query(&mut session, &spelled)];
            answers.iter_mut().for_each(|lines| lines.sort());
            assert_eq!(answers[0], answers[1], "{spelled}");
        }
    }
    Ok(())
}

#[test]
fn the_deepest_look_up_fits_an_ordinary_stack() -> Result<()> {
    let (_, mut session) = start(&format!("{TABLE}; INSERT INTO t VALUES (1, 'a')"));
    let mut select = session.prepare(&format!("SELECT k{} FROM t WHERE k = ?", " + k".repeat(249)))?;
    assert_eq!(rows(&mut session, &mut select, params![1]), ["250"]);
    Ok(())
}

#[test]
fn create_table_as_takes_parameters() -> Result<()> {
    let (_, mut session) = start(&format!("{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b')"));
    for condition in ["k = ?", "k + 0 = ?"] {
        let source = format!("SELECT k, ? AS x FROM t WHERE {condition}");
        let request = format!("CREATE TABLE c AS ({source}) WITH DATA; SELECT k + x FROM c");
        let mut create = session.prepare(&request)?;
        for (k, sum) in [(1, "11"), (2, "12")] {
            assert_eq!(lines(&session.run(&mut create, params![10, k])?[1..]).unwrap(), [sum]);
            session.execute("DROP TABLE c")?;
        }
    }
    Ok(())
}
