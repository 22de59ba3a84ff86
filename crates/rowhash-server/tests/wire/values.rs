//! Values in results and in parameters. The expected forms are PostgreSQL's.

use fastrand::Rng;
use rowhash_core::pg_type::{PgType, oid};

use crate::support::{Answer, Raw, Served};

/// An oid, whether the value is binary, and the value.
type Argument<'a> = (u32, bool, Option<&'a [u8]>);
type Maker = fn(&mut Rng) -> String;
pub type Row = Vec<Option<Vec<u8>>>;

/// The rows, or the error's message.
pub fn rows(answers: &[Answer]) -> Result<Vec<Row>, String> {
    if let Some(error) = answers.iter().find(|answer| answer.kind == 'E') {
        return Err(error.field('M').into());
    }
    let row = |answer: &Answer| {
        let (mut rest, mut row) = (&answer.body[2..], Row::new());
        while let Some((&length, after)) = rest.split_first_chunk() {
            let length = usize::try_from(i32::from_be_bytes(length)).ok();
            row.push(length.map(|length| after[..length].into()));
            rest = &after[length.unwrap_or(0)..];
        }
        row
    };
    Ok(answers.iter().filter(|answer| answer.kind == 'D').map(row).collect())
}

/// Rows as lines, with `|` between their values.
#[track_caller]
pub fn shown(raw: &mut Raw, sql: &str) -> String {
    lines(rows(&raw.query(sql)).unwrap())
}

fn lines(rows: Vec<Row>) -> String {
    let value = |value: Option<Vec<u8>>| value.map_or("NULL".into(), |text| String::from_utf8(text).unwrap());
    Vec::from_iter(rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(value)).join("|")))
        .join("\n")
}

fn run(raw: &mut Raw, sql: &str, arguments: &[Argument], is_binary: bool) -> Result<Vec<Row>, String> {
    let count = (arguments.len() as u16).to_be_bytes();
    let (mut oids, mut formats, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for &(oid, is_binary, value) in arguments {
        oids.extend(oid.to_be_bytes());
        formats.extend([0, is_binary.into()]);
        values.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
        values.extend(value.unwrap_or_default());
    }
    raw.send(b'P', &[b"\0", sql.as_bytes(), b"\0", &count, &oids]);
    raw.send(b'B', &[b"\0\0", &count, &formats, &count, &values, &[0, 1, 0, is_binary.into()]]);
    rows(&raw.send(b'E', &[&[0; 5]]).send(b'S', &[]).answers())
}

/// The result or the error of a request with one parameter.
fn with(raw: &mut Raw, sql: &str, oid: u32, is_binary: bool, value: &[u8]) -> String {
    run(raw, sql, &[(oid, is_binary, Some(value))], false).map_or_else(|error| error, lines)
}

fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn every_type_has_postgresqls_oid_and_forms() {
    let served = Served::new();
    let raw = &mut served.raw();
    let decimal = |precision: i32, scale: i32| (precision << 16 | scale) + 4;
    #[rustfmt::skip]
    let cases = [
        ("CAST(-128 AS BYTEINT)", oid::INT2, -1, "-128", "ff80"),
        ("CAST(258 AS INTEGER)", oid::INT4, -1, "258", "00000102"),
        ("CAST('-9223372036854775808' AS BIGINT)", oid::INT8, -1, "-9223372036854775808", "8000000000000000"),
        ("CAST(-12345.6 AS DECIMAL(9,2))", oid::NUMERIC, decimal(9, 2), "-12345.60", "0003 0001 4000 0002 0001 0929 1770"),
        ("CAST(0 AS DECIMAL(9,2))", oid::NUMERIC, decimal(9, 2), "0.00", "0000 0000 0000 0002"),
        ("CAST(0.00005 AS DECIMAL(30,25))", oid::NUMERIC, decimal(30, 25), "0.0000500000000000000000000", "0001 fffe 0000 0019 1388"),
        ("CAST(20000 AS DECIMAL(9,0))", oid::NUMERIC, decimal(9, 0), "20000", "0001 0001 0000 0000 0002"),
        ("CAST(1.5 AS NUMBER(9,2))", oid::NUMERIC, decimal(9, 2), "1.5", "0002 0000 0000 0001 0001 1388"),
        ("CAST(12E5 AS NUMBER)", oid::NUMERIC, -1, "1200000", "0001 0001 0000 0000 0078"),
        ("0.1E0", oid::FLOAT8, -1, "0.1", "3fb999999999999a"),
        ("-2E0", oid::FLOAT8, -1, "-2", "c000000000000000"),
        ("1E15", oid::FLOAT8, -1, "1e+15", "430c6bf526340000"),
        ("1.52587890625E-5", oid::FLOAT8, -1, "1.52587890625e-05", "3ef0000000000000"),
        ("CAST('é' AS CHAR(3))", oid::BPCHAR, 7, "é  ", "c3a9 2020"),
        ("CAST('a ' AS VARCHAR(5))", oid::VARCHAR, 9, "a ", "6120"),
        ("CAST('0A'XB AS BYTE(2))", oid::BYTEA, -1, "\\x0a00", "0a00"),
        ("DATE '1999-12-31'", oid::DATE, -1, "1999-12-31", "ffffffff"),
        ("TIME '00:00:01.500'", oid::TIME, 3, "00:00:01.5", "000000000016e360"),
        ("TIME '00:00:00+05:30'", oid::TIMETZ, 0, "00:00:00+05:30", "0000000000000000 ffffb2a8"),
        ("TIMESTAMP '2000-01-01 00:00:01'", oid::TIMESTAMP, 0, "2000-01-01 00:00:01", "00000000000f4240"),
        ("TIMESTAMP '1999-12-31 23:00:00-01:00'", oid::TIMESTAMPTZ, 0, "1999-12-31 23:00:00-01", "0000000000000000"),
        ("INTERVAL '1-02' YEAR TO MONTH", oid::INTERVAL, 0x6_FFFF, "1 year 2 mons", "0000000000000000 00000000 0000000e"),
        ("INTERVAL -'1 00:00:01' DAY TO SECOND", oid::INTERVAL, 0x1C08_0000, "-1 days -00:00:01", "fffffffffff0bdc0 ffffffff 00000000"),
        ("INTERVAL '100' HOUR", oid::INTERVAL, 0x400_FFFF, "100:00:00", "00000053d1ac1000 00000000 00000000"),
        ("INTERVAL '0' DAY", oid::INTERVAL, 0x8_FFFF, "00:00:00", "0000000000000000 00000000 00000000"),
    ];
    for (expression, oid, modifier, text, binary) in cases {
        let sql = format!("SELECT {expression} AS v");
        let answers = raw.query(&sql);
        assert_eq!(lines(rows(&answers).unwrap()), text, "{expression}");
        let field = &answers[0].body[answers[0].body.len() - 12..];
        assert_eq!([&field[..4], &field[6..10]], [oid.to_be_bytes(), modifier.to_be_bytes()], "{expression}");
        assert_eq!(run(raw, &sql, &[], true).unwrap(), [[Some(bytes(binary))]], "{expression}");
        let back = PgType::of(PgType::data_type(oid, modifier).unwrap());
        assert_eq!((back.oid, back.modifier), (oid, modifier), "{expression}");
    }
}

/// Each column's type, with a maker of literals for it.
const TYPES: [(&str, Maker); 22] = [
    ("BYTEINT", |random| random.i8(..).to_string()),
    ("SMALLINT", |random| random.i16(..).to_string()),
    ("INTEGER", |random| (random.i32(..) >> random.u8(..32)).to_string()),
    ("BIGINT", |random| (random.i64(..) >> random.u8(..64)).to_string()),
    ("DECIMAL(18,3)", |random| decimal(random, 15, 3)),
    ("DECIMAL(38,21)", |random| decimal(random, 17, 21)),
    ("DECIMAL(38,0)", |random| decimal(random, 38, 0)),
    ("NUMBER(12,5)", |random| decimal(random, 7, 5)),
    ("NUMBER", |random| format!("'{}E{}'", decimal(random, 19, 19), random.i8(-100..100))),
    ("FLOAT", |random| {
        format!("{:E}", (random.f64() - 0.5) * 10_f64.powi(random.i32(-300..300) >> random.u8(..6)))
    }),
    ("CHAR(8) CHARACTER SET UNICODE", text),
    ("VARCHAR(8) CHARACTER SET UNICODE", text),
    ("BYTE(2)", |random| format!("'{:04X}'XB", random.u16(..))),
    ("VARBYTE(4)", |random| format!("'{}'XB", &format!("{:08X}", random.u32(..))[..2 * random.usize(..5)])),
    ("DATE", |random| format!("DATE '{}'", date(random))),
    ("TIME(6)", |random| format!("TIME '{}'", time(random))),
    ("TIME(6) WITH TIME ZONE", |random| format!("TIME '{}{:+03}:30'", time(random), random.i8(-12..14))),
    ("TIMESTAMP(6)", |random| format!("TIMESTAMP '{} {}'", date(random), time(random))),
    ("TIMESTAMP(6) WITH TIME ZONE", |random| {
        format!("TIMESTAMP '{} {}{:+03}:00'", date(random), time(random), random.i8(-12..15))
    }),
    ("INTERVAL YEAR(4) TO MONTH", |random| {
        format!("INTERVAL '{}-{:02}' YEAR TO MONTH", random.i8(-2..3), random.u8(..12))
    }),
    ("INTERVAL DAY(4) TO SECOND(6)", |random| {
        format!("INTERVAL '{} {}' DAY TO SECOND", random.i8(-2..3), time(random))
    }),
    ("INTERVAL MINUTE(4)", |random| {
        format!("INTERVAL '{}' MINUTE", random.i16(-9999..=9999) >> random.u8(..15))
    }),
];

fn decimal(random: &mut Rng, whole: usize, decimals: usize) -> String {
    let sign = if random.bool() { "-" } else { "" };
    let mut digits = |least, most| {
        String::from_iter(
            (0..random.usize(least..=most)).map(|_| if random.bool() { '0' } else { random.digit(10) }),
        )
    };
    format!("{sign}{}.{}", digits(1, whole), digits(0, decimals))
}

fn text(random: &mut Rng) -> String {
    const PARTS: [&str; 14] =
        ["a", "N", ".", " ", ",", "|", "\"", "''", "\\", "\t", "\n", "\r", "é", "\u{FEFF}"];
    format!(
        "'{}'",
        String::from_iter((0..random.u8(..=8) >> random.u8(..3)).map(|_| PARTS[random.usize(..PARTS.len())]))
    )
}

fn date(random: &mut Rng) -> String {
    format!("{:04}-{:02}-{:02}", random.u16(2..9999), random.u8(1..=12), random.u8(1..=28))
}

fn time(random: &mut Rng) -> String {
    let fraction = [String::new(), ".25".into(), format!(".{:06}", random.u32(..1_000_000))];
    format!(
        "{:02}:{:02}:{:02}{}",
        random.u8(..24),
        random.u8(..60),
        random.u8(..60),
        fraction[random.usize(..3)]
    )
}

/// Makes `source`, with an `id` and a column of each of [`TYPES`], and an empty `target` like it.
pub fn fill(raw: &mut Raw, count: usize) {
    let columns =
        Vec::from_iter(TYPES.iter().enumerate().map(|(at, (name, _))| format!("c{at} {name}"))).join(", ");
    for table in ["source", "target"] {
        shown(raw, &format!("CREATE MULTISET TABLE {table} (id INTEGER, {columns})"));
    }
    let mut random = Rng::with_seed(7);
    let rows = (0..count).map(|id| {
        let values =
            TYPES.map(|(_, make)| if random.u8(..8) == 0 { "NULL".into() } else { make(&mut random) });
        format!("({id}, {})", values.join(", "))
    });
    shown(raw, &format!("INSERT INTO source VALUES {}", Vec::from_iter(rows).join(", ")));
}

/// Compares the binary forms, which have no zone for a timestamp, or else the text.
#[track_caller]
pub fn assert_copied(raw: &mut Raw, is_binary: bool, how: &str) {
    let [source, target] = ["source", "target"]
        .map(|table| run(raw, &format!("SELECT * FROM {table} ORDER BY id"), &[], is_binary).unwrap());
    assert_eq!(source.len(), target.len(), "{how}");
    source.iter().zip(&target).for_each(|(source, target)| assert_eq!(source, target, "{how}"));
    shown(raw, "DELETE FROM target");
}

#[test]
fn a_result_sent_back_as_parameters_is_the_same_row() {
    let served = Served::new();
    let raw = &mut served.raw();
    fill(raw, 60);
    let description = raw.query("SELECT * FROM target").remove(0).body;
    let (mut oids, mut rest) = (Vec::new(), &description[2..]);
    while let Some(end) = rest.iter().position(|&byte| byte == 0) {
        oids.push(u32::from_be_bytes(rest[end + 7..end + 11].try_into().unwrap()));
        rest = &rest[end + 19..];
    }
    let insert = format!("INSERT INTO target VALUES (?{})", ", ?".repeat(TYPES.len()));
    for (is_binary, is_declared) in [(false, false), (false, true), (true, false), (true, true)] {
        for row in run(raw, "SELECT * FROM source", &[], is_binary).unwrap() {
            let arguments = row
                .iter()
                .zip(&oids)
                .map(|(value, &oid)| (if is_declared { oid } else { 0 }, is_binary, value.as_deref()));
            run(raw, &insert, &Vec::from_iter(arguments), false).unwrap();
        }
        assert_copied(raw, is_binary, &format!("binary {is_binary}, declared {is_declared}"));
    }
}

#[test]
fn declared_parameters_are_read_in_the_spellings_of_drivers() {
    let served = Served::new();
    let raw = &mut served.raw();
    let uuid = "00112233-4455-6677-8899-aabbccddeeff";
    for (oid, text, wanted) in [
        (oid::INT2, " -7 ", "-7"),
        (oid::OID, "4294967295", "4294967295"),
        (oid::NUMERIC, "1.50", "1.50"),
        (oid::NUMERIC, "1.5E+3", "1500"),
        (oid::NUMERIC, "1E-40", "0.0000000000000000000000000000000000000001"),
        (oid::FLOAT4, "19.99", "19.99"),
        (oid::BPCHAR, "a ", "a "),
        (oid::UUID, &uuid.replace('-', ""), uuid),
        (oid::JSON, "{\"a\": 1}", "{\"a\": 1}"),
        (oid::BYTEA, "a\\001\\\\", "\\x61015c"),
        (oid::DATE, "2024-02-29 -08", "2024-02-29"),
        (oid::TIME, "13:45:00.25+05:30", "13:45:00.25"),
        (oid::TIMESTAMP, "1880-01-31 13:45:00+00:53:28", "1880-01-31 13:45:00"),
        (oid::TIMESTAMPTZ, "2024-01-31T13:45:00Z", "2024-01-31 13:45:00+00"),
        (oid::INTERVAL, "-1 day +23:59:59", "-00:00:01"),
        (oid::INTERVAL, "3 day 5 second 7 microsecond", "3 days 00:00:05.000007"),
        (oid::INTERVAL, "0 years 0 mons 3 days 4 hours 5 mins 6.5 secs", "3 days 04:05:06.5"),
        (oid::INTERVAL, "P1DT2H3M", "1 day 02:03:00"),
    ] {
        assert_eq!(with(raw, "SELECT $1", oid, false, text.as_bytes()), wanted, "{text}");
    }
    for (oid, value, wanted) in [
        (oid::FLOAT4, 19.99_f32.to_be_bytes().into(), "19.99"),
        (oid::OID, bytes("ffffffff"), "4294967295"),
        (oid::UUID, bytes(&uuid.replace('-', "")), uuid),
        (oid::JSONB, b"\x01[1]".into(), "[1]"),
        (oid::CHAR, b"r".into(), "r"),
    ] {
        assert_eq!(with(raw, "SELECT $1", oid, true, &value), wanted);
    }
}

#[test]
fn an_undeclared_parameter_means_what_its_literal_would() {
    let served = Served::new();
    let raw = &mut served.raw();
    shown(
        raw,
        "CREATE TABLE t (n INTEGER, b BYTEINT, p DECIMAL(5,2), v VARCHAR(2), d DATE FORMAT 'DD/MM/YYYY', s TIMESTAMP(0))",
    );
    shown(raw, "INSERT INTO t VALUES (7, 1, 1.25, 'ab', DATE '2024-01-31', TIMESTAMP '2024-01-31 13:45:00')");
    for (column, value, count) in [
        ("n", "7", "1"),
        ("n", "7.4", "0"),
        ("n", "4294967303", "0"),
        ("b", "257", "0"),
        ("p", "1.250", "1"),
        ("p", "1.251", "0"),
        ("v", "AB", "1"),
        ("v", "abc", "0"),
        ("d", "2024-01-31 +05:30", "1"),
        ("d", "2024-01-31 00:00:00-08", "1"),
        ("d", "31/01/2024", "1"),
        ("s", "2024-01-31 13:45:00+01", "1"),
        ("s", "2024-01-31 13:45:00.4+01", "0"),
    ] {
        let sql = format!("SELECT COUNT(*) FROM t WHERE {column} = $1");
        assert_eq!(with(raw, &sql, 0, false, value.as_bytes()), count, "{column} = {value}");
    }
    assert_eq!(with(raw, "SELECT COUNT(*) FROM t WHERE n / $1 = 3.5", 0, false, b"2.0"), "1");
    assert_eq!(with(raw, "SELECT COUNT(*) FROM t WHERE b = $1", oid::BOOL, true, &[1]), "1");
    assert!(with(raw, "INSERT INTO t (b) VALUES ($1)", 0, false, b"257").contains("[Error 2616]"));
    assert!(with(raw, "INSERT INTO t (v) VALUES ($1)", 0, false, b"abc").contains("[Error 3996]"));
}

#[test]
fn a_parameter_that_no_type_holds_is_refused() {
    let served = Served::new();
    let raw = &mut served.raw();
    let (nan, long) = (f64::NAN.to_be_bytes(), "1".repeat(39));
    let cases: [(u32, bool, &[u8], &str); 18] = [
        (oid::FLOAT8, true, &nan, "NaN"),
        (oid::FLOAT8, false, b"-Infinity", "infinities"),
        (oid::FLOAT8, false, b"1e999", "[Error 2616]"),
        (oid::NUMERIC, true, &bytes("0000 0000 c000 0000"), "NaN"),
        (oid::NUMERIC, true, &bytes("0002 0000 0000 0000 0001"), "not a binary numeric"),
        (oid::NUMERIC, true, &bytes("0001 7fff 0000 0000 0001"), "[Error 2616]"),
        (oid::NUMERIC, false, long.as_bytes(), "[Error 2614]"),
        (oid::INT4, true, &[0, 1], "has 4 bytes"),
        (oid::INT4, false, b"x", "not a number"),
        (oid::INT4, false, b"1.5", "[Error 2614]"),
        (oid::TEXT, false, b"a\xFF", "not UTF-8"),
        (oid::TEXT, true, b"a\xFF", "not UTF-8"),
        (oid::DATE, true, &bytes("7fffffff"), "1 to 9999"),
        (oid::DATE, false, b"0044-03-15 BC", "not a valid"),
        (oid::TIMESTAMP, true, &bytes("7fffffffffffffff"), "1 to 9999"),
        (oid::TIMESTAMP, false, b"2024-01-31 13:45:00.1234567", "not a valid"),
        (oid::INTERVAL, false, b"1 mon 1 day", "[Error 7452]"),
        (1007, false, b"{1,2}", "array"),
    ];
    for (oid, is_binary, value, wanted) in cases {
        let error = with(raw, "SELECT $1", oid, is_binary, value);
        assert!(error.starts_with("[Error") && error.contains(wanted), "{oid} {value:?}: {error}");
    }
}

#[test]
fn no_parameter_causes_an_internal_error() {
    let served = Served::new();
    let (raw, mut random) = (&mut served.raw(), Rng::with_seed(3));
    let words = [
        "1",
        "99999999999999999999",
        "-",
        "+",
        ":",
        ".",
        " ",
        "e",
        "P",
        "T",
        "day",
        "é",
        "2024-01-31",
        "13:45:00",
        "\\",
    ];
    for oid in [oid::NUMERIC, oid::BYTEA, oid::DATE, oid::TIMETZ, oid::TIMESTAMPTZ, oid::INTERVAL] {
        for _ in 0..150 {
            let text = String::from_iter((0..random.u8(..6)).map(|_| words[random.usize(..words.len())]));
            let binary = Vec::from_iter(
                (0..4 * random.u8(1..=4)).map(|_| [0, 0, 0, 1, 0x7F, 0x80, 0xFF][random.usize(..7)]),
            );
            for (is_binary, value) in [(false, text.as_bytes()), (true, &binary)] {
                let answer = with(raw, "SELECT $1", oid, is_binary, value);
                assert!(!answer.is_empty() && !answer.contains("[Error 9999]"), "{oid} {value:?}: {answer}");
            }
        }
    }
}
