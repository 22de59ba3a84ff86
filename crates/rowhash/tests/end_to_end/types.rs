//! Every type goes out as CSV or Arrow and loads back the same, and loads obey a column's phrases.

use rowhash::{Database, Options, Outcome, load_batches};

use crate::Sandbox;

const COLUMNS: &str = "(k INTEGER, n NUMBER, f NUMBER(7,2), t TIME(3), tz TIME(0) WITH TIME ZONE, s TIMESTAMP(0), \
    sz TIMESTAMP WITH TIME ZONE, ym INTERVAL YEAR TO MONTH, ds INTERVAL DAY(3) TO SECOND(2), b VARBYTE(3))";
const ROWS: &str = "VALUES (1, CAST(1 AS NUMBER) / 3, 2.5, TIME '01:02:03.004', TIME '23:00:00-05:30', \
    TIMESTAMP '0001-01-01 00:00:01', TIMESTAMP '2024-02-29 23:30:00.000001+00:00', INTERVAL -'1-02' YEAR TO MONTH, \
    INTERVAL '100 01:02:03.04' DAY(3) TO SECOND(2), '00FF'XB), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, ''XB)";

#[test]
fn csv_output_loads_back() {
    let sandbox =
        Sandbox::with_table(&format!("CREATE TABLE t {COLUMNS}; CREATE TABLE u {COLUMNS}; INSERT u {ROWS}"));
    let printed = sandbox.sql("SELECT * FROM u ORDER BY k");
    let first = "1,0.33333333333333333333333333333333333333,2.5,01:02:03.004,23:00:00-05:30,0001-01-01 00:00:01,\
        2024-02-29 23:30:00.000001+00:00,-1-02,100 01:02:03.04,00FF";
    assert_eq!(printed.lines().nth(1), Some(first));
    sandbox.write("a.csv", &printed).load(&["a.csv"]).succeeded();
    assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY k"), printed);
}

#[test]
fn arrow_output_loads_back() -> rowhash::Result<()> {
    let mut session = Database::temporary(&Options::default())?.session();
    session.execute(&format!("CREATE TABLE t {COLUMNS}; CREATE TABLE u {COLUMNS}; INSERT u {ROWS}"))?;
    let all = |session: &mut rowhash::Session, table| match session
        .execute(&format!("SELECT * FROM {table} ORDER BY k"))?
        .pop()
    {
        Some(Outcome::Rows(result)) => Ok::<_, rowhash::Error>(result),
        _ => unreachable!("it is a query"),
    };
    let original = all(&mut session, "u")?;
    load_batches(&mut session, "t", original.to_arrow()?.into_iter().map(Ok))?;
    assert_eq!(all(&mut session, "t")?.rows().collect::<Vec<_>>(), original.rows().collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_load_follows_formats_defaults_and_identity() {
    let sandbox = Sandbox::with_table(
        "CREATE TABLE t (id INTEGER GENERATED ALWAYS AS IDENTITY, d DATE FORMAT 'DD/MM/YYYY', \
         code CHAR(2) CHARACTER SET LATIN UPPERCASE, state CHAR(3) DEFAULT 'new', at TIMESTAMP(0))",
    );
    sandbox.write("a.csv", "d,code,at\n03/04/2021,é,2021-04-03T10:00:00\n").load(&["a.csv"]).succeeded();
    sandbox.write("b.csv", "d,code,at\n2021-04-04,b,\n").load(&["b.csv"]).succeeded();
    sandbox.write("c.csv", "d,code,at\n2021-04-05,я,\n").load(&["c.csv"]).failed("[Error 6706]");
    sandbox
        .write("d.csv", "d,code,at\n,,2021-04-03 10:00:00.5\n")
        .load(&["d.csv"])
        .failed("line 2, column \"at\"");
    sandbox.write("e.csv", "d,at\n,\n").load(&["e.csv"]).failed("the input has no column \"code\"");
    assert_eq!(
        sandbox.sql("SELECT d, code, state, \"at\", COUNT(*) OVER (PARTITION BY id) AS n FROM t WHERE id > 0 ORDER BY d"),
        "d,code,state,at,n\n2021-04-03,É,new,2021-04-03 10:00:00,1\n2021-04-04,B,new,,1\n"
    );
}

#[test]
fn a_new_table_gets_times_only_where_every_value_fits_one_type() {
    for (values, data_type, first) in [
        ("2024-02-29T23:30:00\n1969-12-31 00:00:00", "TIMESTAMP(0)", "1969-12-31 00:00:00"),
        ("2024-02-29 23:30:00.123456000\n2025-01-01 00:00:00", "TIMESTAMP(6)", "2024-02-29 23:30:00.123456"),
        (
            "2024-02-29T23:30:00Z\n2024-02-29 23:30:00+0530",
            "TIMESTAMP(0) WITH TIME ZONE",
            "2024-02-29 23:30:00+05:30",
        ),
        ("01:02:03.5\n23:59:59", "TIME(6)", "01:02:03.500000"),
        ("2024-02-29 23:30:00Z\n2024-02-29 23:30:01", "VARCHAR(256)", "2024-02-29 23:30:00Z"),
        ("2024-02-29 23:30:00.1234567", "VARCHAR(256)", "2024-02-29 23:30:00.1234567"),
        ("2024-02-29\n2024-02-29 23:30:00", "VARCHAR(256)", "2024-02-29"),
        ("01:02:03\n25:00:00", "VARCHAR(256)", "01:02:03"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .write("a.csv", format!("v\n{values}\n"))
            .load(&["a.csv"])
            .succeeded()
            .said(&format!("\"v\" {data_type}\n"));
        assert_eq!(sandbox.sql("SELECT TOP 1 v FROM t ORDER BY v"), format!("v\n{first}\n"));
    }
}

#[test]
fn a_date_may_be_written_as_its_midnight() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (d DATE)");
    sandbox.write("a.csv", "d\n2024-02-29 00:00:00\n2024-03-01\n").load(&["a.csv"]).succeeded();
    sandbox.write("b.csv", "d\n2024-04-01 00:00:00\n2024-04-02 00:00:01\n").load(&["b.csv"]).failed("line 3");
    assert_eq!(sandbox.sql("SELECT d FROM t ORDER BY d"), "d\n2024-02-29\n2024-03-01\n");
}

#[test]
fn an_empty_varbyte_stays_apart_from_null() {
    let (sandbox, rows) =
        (Sandbox::with_table("CREATE TABLE t (k INTEGER, b VARBYTE(2))"), "k,b\n1,\"\"\n2,\n");
    sandbox.write("a.csv", rows).load(&["a.csv"]).succeeded();
    assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY k"), rows);
}

#[test]
fn a_new_table_is_described_with_its_database() {
    let sandbox = Sandbox::with_table("CREATE DATABASE shop AS PERM = 1e6");
    sandbox
        .write("a.csv", "k\n1\n")
        .run(&["load", "db", "shop.t", "a.csv"])
        .succeeded()
        .said("TABLE \"shop\".\"t\" (");
}
