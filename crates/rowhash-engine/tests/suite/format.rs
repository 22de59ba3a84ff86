//! A database that format version 1 wrote, which every later version must open and change.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rowhash_core::{TableDef, Value};
use rowhash_engine::{Database, Options, Outcome};

use crate::support::*;

const TABLES: &str = "
    CREATE SET TABLE kinds (
        id INTEGER NOT NULL, tiny BYTEINT, small SMALLINT DEFAULT 12, big BIGINT,
        price DECIMAL(15,2) CHECK (price >= 0), vast DECIMAL(38,4), ratio FLOAT, born DATE,
        grade CHAR(3), code VARCHAR(12) CASESPECIFIC, remark VARCHAR(200), raw BYTE(2), form VARCHAR(600)
    ) UNIQUE PRIMARY INDEX (id);
    CREATE MULTISET TABLE tallies (word VARCHAR(10), kind BYTEINT, n INTEGER) PRIMARY INDEX (word, kind)";
/// The other kinds of object, type and rule.
const SHOP: &str = "
    CREATE DATABASE shop AS PERM = 1000000;
    CREATE MULTISET TABLE shop.visit, NO FALLBACK (
        id INTEGER GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 10) NOT NULL,
        code VARCHAR(8) CHARACTER SET LATIN UPPERCASE NOT NULL, kind INTEGER REFERENCES dbc.kinds (id),
        amount NUMBER, fee NUMBER(7,2), opened TIME(3), closed TIME(0) WITH TIME ZONE,
        seen TIMESTAMP(0) DEFAULT CURRENT_TIMESTAMP(0), paid TIMESTAMP WITH TIME ZONE,
        term INTERVAL YEAR TO MONTH, stay INTERVAL DAY(3) TO SECOND(2), token VARBYTE(3)
    ) PRIMARY INDEX (id) PARTITION BY RANGE_N(id BETWEEN 1 AND 100000) UNIQUE INDEX by_code (code);
    CREATE GLOBAL TEMPORARY TABLE shop.basket (n INTEGER) NO PRIMARY INDEX ON COMMIT PRESERVE ROWS;
    CREATE VIEW shop.costly (id, code) AS SELECT id, code FROM shop.visit WHERE fee > 2;
    COMMENT ON VIEW shop.costly IS 'Over two';
    CREATE MACRO shop.find (wanted VARCHAR(8) DEFAULT 'A') AS (SELECT id FROM shop.visit WHERE code = :wanted;);
    CREATE ROLE guides;
    GRANT SELECT ON shop.costly TO guides;
    CREATE USER ann AS PERM = 0, PASSWORD = secret, DEFAULT DATABASE = shop, DEFAULT ROLE = ALL;
    GRANT guides TO ann;
    GRANT EXECUTE ON shop.find TO ann";
/// Each physical design, with the ids of `kinds` that are multiples of 3.
const DESIGNS: &str = "
    CREATE DATABASE yard AS PERM = 10000000;
    CREATE MULTISET TABLE yard.heap (id INTEGER, born DATE) NO PRIMARY INDEX INDEX (born) ORDER BY VALUES;
    CREATE MULTISET TABLE yard.pile (id INTEGER, born DATE) PRIMARY AMP INDEX (id) PARTITION BY COLUMN;
    CREATE MULTISET TABLE yard.shelf (id INTEGER, born DATE) PRIMARY INDEX (id)
        PARTITION BY RANGE_N(id BETWEEN 0 AND 1199 EACH 100);
    CREATE JOIN INDEX yard.daily AS SELECT born, SUM(id) AS total FROM yard.shelf GROUP BY born;
    CREATE HASH INDEX yard.by_day (born) ON yard.shelf BY (born) ORDER BY HASH (born);
    INSERT yard.heap SELECT id, born FROM kinds WHERE id MOD 3 = 0;
    INSERT yard.pile SELECT * FROM yard.heap;
    INSERT yard.shelf SELECT * FROM yard.heap;
    COLLECT STATISTICS COLUMN (born) ON yard.shelf;
    CREATE PROCEDURE yard.twice (INOUT n INTEGER) BEGIN SET n = 2 * n; END";
/// The values after the code, as they are written and as they print.
const VISIT: [(&str, &str); 10] = [
    ("7", "7"),
    ("CAST('1.25E-3' AS NUMBER)", "0.00125"),
    ("2.55", "2.55"),
    ("TIME '01:02:03.004'", "01:02:03.004"),
    ("TIME '23:00:00-05:30'", "23:00:00-05:30"),
    ("TIMESTAMP '1969-12-31 23:59:59'", "1969-12-31 23:59:59"),
    ("TIMESTAMP '2024-02-29 23:30:00.000001+09:00'", "2024-02-29 23:30:00.000001+09:00"),
    ("INTERVAL -'1-02' YEAR TO MONTH", "-1-02"),
    ("INTERVAL '100 01:02:03.04' DAY(3) TO SECOND(2)", "100 01:02:03.04"),
    ("'00FF'XB", "00FF"),
];
const KINDS: Range<i32> = 0..1200;
const TALLIES: Range<i32> = 0..2400;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

/// Its columns are stored as the unstored key, plain, stepped, two-part and wide integers, floats,
/// a dictionary, plain strings and FSST.
fn kind(id: i32) -> Row {
    let (n, word) =
        (i128::from(id), |step: i32| ["ash", "beech", "cedar", "élm", "fir"][(id / step % 5) as usize]);
    let sometimes = |every: i32, value| if id % every == 0 { value } else { Value::Null };
    vec![
        int(id),
        sometimes(2, int(n % 256 - 128)),
        int(n % 9 - 5),
        int((n - 500) * 0x12_3456_789B + n % 3),
        int(n % 50 * 100),
        sometimes(40, int((n - 500) * 10_i128.pow(30) + 1)),
        Value::Float(f64::from(id % 64) / 8.0 - 3.0),
        int(19_000 + n % 365),
        sometimes(3, text(["A", "B+", "C--"][(id / 3 % 3) as usize])),
        text(format!("{id:x}")),
        text(format!("the {} by the {} is number {id}", word(1), word(5))),
        Value::Text(vec![0xFF, id as u8]),
        // Wide enough that the rows go to files rather than to the logs.
        text(word(1).repeat(120)),
    ]
}

/// So few row hashes that they are stored in 16 bits.
fn tally(n: i32) -> Row {
    vec![text("one"), int(1), int(n / 2)]
}

fn copy(from: &Path, to: &Path) {
    for name in files(from).iter().filter(|&name| name != "lock") {
        fs::create_dir_all(to.join(name).parent().unwrap()).unwrap();
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

fn rows(database: &Database, table: &str) -> Vec<String> {
    let outcome = database.session().execute(&format!("SELECT * FROM {table}")).unwrap().pop();
    let Some(Outcome::Rows(result)) = outcome else { unreachable!("a query has rows") };
    sorted(&result.rows().collect::<Vec<_>>())
}

#[test]
fn a_database_of_format_version_1_opens_with_all_its_rows_and_rules() {
    let directory = tempfile::tempdir().unwrap();
    copy(&fixture(), directory.path());
    let database = Database::open(directory.path(), &Options::default()).unwrap();
    let mut kinds: Vec<_> = KINDS.filter(|id| id % 100 != 1 && id % 100 != 2).map(kind).collect();
    for row in &mut kinds {
        let (Value::Exact(id), Value::Exact(small)) = (&row[0], &row[2]) else { unreachable!() };
        row[2] = int(if *id == 7 { 77 } else { 2 * small });
    }
    kinds.push([vec![int(-1), Value::Null, int(12)], vec![Value::Null; 10]].concat());
    assert!(rows(&database, "kinds") == sorted(&kinds));
    assert!(rows(&database, "tallies") == sorted(&TALLIES.map(tally).collect::<Vec<_>>()));
    assert_eq!(rows(&database, "recent"), sorted(&(1..=4).map(|n| vec![int(n)]).collect::<Vec<_>>()));
    assert!(database.check().unwrap().faults.is_empty());

    let fresh = crate::support::database(2, AMPLE_MEMORY);
    fresh.session().execute(TABLES).unwrap();
    assert_eq!(database.tables().iter().filter(|table| table.database != "yard").count(), 5);
    for name in ["kinds", "tallies"] {
        let (stored, made) = (database.table(name).unwrap(), fresh.table(name).unwrap());
        assert_eq!(TableDef { notes: made.notes.clone(), ..TableDef::clone(&stored) }, *made);
    }

    let refusal = |request| database.session().execute(request).unwrap_err().number();
    assert_eq!(refusal("INSERT INTO kinds (id) VALUES (7)"), 2801);
    assert_eq!(refusal("INSERT INTO kinds (id, price) VALUES (1, -1)"), 5317);
    let request = "INSERT INTO kinds (id) VALUES (1); SELECT small FROM kinds WHERE id = 1";
    assert_eq!(query(&mut database.session(), request), ["12"]);
}

#[test]
fn a_database_of_format_version_1_keeps_its_objects_indexes_and_identities() {
    let directory = tempfile::tempdir().unwrap();
    copy(&fixture(), directory.path());
    let mut session = Database::open(directory.path(), &Options::default()).unwrap().session();
    let values = VISIT.map(|(_, printed)| printed).join("|");
    assert_eq!(
        query(&mut session, "SELECT * FROM shop.visit ORDER BY id"),
        [format!("10|A|{values}"), format!("20|B|{values}")]
    );
    assert_eq!(query(&mut session, "SELECT code FROM shop.costly ORDER BY id"), ["A", "B"]);
    assert_eq!(query(&mut session, "COMMENT ON VIEW shop.costly"), ["Over two"]);
    assert_eq!(query(&mut session, "EXEC shop.find"), ["10"]);
    assert_eq!(query(&mut session, "INSERT shop.basket (1); SELECT n FROM shop.basket"), ["1"]);
    let request = "INSERT shop.visit (code) VALUES ('c'); SELECT code FROM shop.visit WHERE id > 20 AND seen IS NOT NULL";
    assert_eq!(query(&mut session, request), ["C"]);
    for (request, number) in [
        ("INSERT shop.visit (code) VALUES ('a')", 2803),
        ("INSERT shop.visit (code) VALUES ('b')", 2803),
        ("INSERT shop.visit (code, kind) VALUES ('d', 5000)", 2700),
        ("DELETE kinds WHERE id = 7", 2701),
    ] {
        assert_eq!(session.execute(request).unwrap_err().number(), number, "{request}");
    }
}

#[test]
fn a_database_of_format_version_1_keeps_its_physical_designs_and_procedures() {
    let directory = tempfile::tempdir().unwrap();
    copy(&fixture(), directory.path());
    let database = Database::open(directory.path(), &Options::default()).unwrap();
    let mut session = database.session();
    let ids = Vec::from_iter(KINDS.filter(|id| id % 3 == 0 && id % 100 != 1));
    let total = [format!("{}|{}", ids.len() + 1, ids.iter().sum::<i32>() + 1)];
    for table in ["yard.heap", "yard.pile", "yard.shelf"] {
        let request = format!("INSERT {table} (1, DATE '2000-01-01'); SELECT COUNT(*), SUM(id) FROM {table}");
        assert_eq!(query(&mut session, &request), total, "{table}");
    }
    assert_eq!(query(&mut session, "SELECT MIN(id) FROM yard.shelf WHERE PARTITION = 2"), ["102"]);
    assert_eq!(query(&mut session, "SELECT ColumnName FROM DBC.StatsV WHERE StatsId > 0"), ["born"]);
    assert_eq!(query(&mut session, "CALL yard.twice(21)"), ["42"]);
    assert_eq!(session.execute("DROP TABLE yard.shelf").unwrap_err().number(), 5467);
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn a_database_of_format_version_1_keeps_its_users_and_their_rights() {
    let directory = tempfile::tempdir().unwrap();
    copy(&fixture(), directory.path());
    let database = Database::open(directory.path(), &Options::default()).unwrap();
    assert!(database.verifier("ann").unwrap().starts_with("SCRAM-SHA-256$4096:"));
    let mut session = database.session_of("ann", Default::default()).unwrap();
    assert_eq!(query(&mut session, "SELECT code FROM costly ORDER BY id"), ["A", "B"]);
    assert_eq!(query(&mut session, "EXEC find"), ["10"]);
    assert_eq!(session.execute("SELECT id FROM visit").unwrap_err().number(), 3523);
}

#[test]
#[ignore = "writes the fixture, which must not change once its version is released"]
fn write_the_fixture() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options { threads: Some(1), manual_maintenance: true, ..options(2, AMPLE_MEMORY) };
    let database = Database::open(directory.path(), &options).unwrap();
    let execute = |request: &str| drop(database.session().execute(request).unwrap());
    execute(TABLES);
    load(&database, &database.table("kinds").unwrap(), &KINDS.map(kind).collect::<Vec<_>>()).unwrap();
    load(&database, &database.table("tallies").unwrap(), &TALLIES.map(tally).collect::<Vec<_>>()).unwrap();
    execute("UPDATE kinds SET small = small * 2");
    execute("DELETE FROM kinds WHERE id MOD 100 = 1");
    execute(SHOP);
    DESIGNS.split(";\n").for_each(execute);
    let visit = |code| {
        execute(&format!(
            "INSERT shop.visit VALUES (NULL, '{code}', {})",
            VISIT.map(|(written, _)| written).join(", ")
        ))
    };
    visit("a");
    database.checkpoint().unwrap();

    // Only the logs hold these, since the copy is taken while the database is open.
    execute("DELETE FROM kinds WHERE id MOD 100 = 2");
    execute("UPDATE kinds SET small = 77 WHERE id = 7");
    execute("INSERT INTO kinds (id) VALUES (-1)");
    visit("b");
    execute("CREATE TABLE recent (n INTEGER); INSERT INTO recent VALUES (1), (2), (3), (4)");
    execute("CREATE TABLE gone (n INTEGER); INSERT INTO gone VALUES (1)");
    execute("DROP TABLE gone");
    assert!(!fixture().exists(), "remove {} first", fixture().display());
    copy(directory.path(), &fixture());
}
