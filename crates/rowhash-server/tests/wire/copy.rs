//! COPY in and out.

use fastrand::Rng;

use crate::support::{Answer, Raw, Served, kinds, message, query};
use crate::values::{assert_copied, fill, rows, shown};

const BINARY_HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";

/// Sends `data` in messages of random sizes, and gives what follows CopyInResponse.
fn copy_in(raw: &mut Raw, sql: &str, mut data: &[u8]) -> Vec<Answer> {
    let first = raw.write(&query(sql)).next().unwrap();
    if first.kind != 'G' {
        return [vec![first], raw.answers()].concat();
    }
    let (mut random, most) = (Rng::with_seed(data.len() as u64), data.len() / 50 + 3);
    while !data.is_empty() {
        let part = data.split_off(..random.usize(..most).min(data.len())).unwrap();
        raw.send(b'd', &[part]);
    }
    raw.send(b'c', &[]).answers()
}

/// The command tag, or the error's message.
fn outcome(answers: &[Answer]) -> String {
    let tag = |_| {
        answers
            .iter()
            .find(|it| it.kind == 'C')
            .map(|it| str::from_utf8(&it.body).unwrap().trim_end_matches('\0').into())
    };
    rows(answers).map_or_else(Some, tag).unwrap()
}

fn load(raw: &mut Raw, sql: &str, data: impl AsRef<[u8]>) -> String {
    outcome(&copy_in(raw, sql, data.as_ref()))
}

/// The body of each CopyData.
#[track_caller]
fn copy_out(raw: &mut Raw, sql: &str) -> Vec<Vec<u8>> {
    let answers = raw.query(sql);
    assert!(outcome(&answers).starts_with("COPY "), "{sql}: {}", outcome(&answers));
    answers.into_iter().filter(|answer| answer.kind == 'd').map(|answer| answer.body).collect()
}

fn with_table(columns: &str) -> (Served, Raw) {
    let served = Served::new();
    let mut raw = served.raw();
    shown(&mut raw, &format!("CREATE MULTISET TABLE t ({columns})"));
    (served, raw)
}

#[test]
fn every_type_comes_back_through_every_format() {
    let served = Served::new();
    let raw = &mut served.raw();
    fill(raw, 300);
    for options in [
        "",
        "(DELIMITER '-', NULL 'nothing', HEADER)",
        "(FORMAT csv)",
        "(FORMAT csv, DELIMITER ' ', NULL '0', HEADER true)",
        "WITH CSV DELIMITER AS '|' QUOTE AS '''' ESCAPE AS E'\\\\' NULL AS 'a'",
        "(FORMAT binary)",
    ] {
        let data = copy_out(raw, &format!("COPY source TO STDOUT {options}")).concat();
        assert_eq!(
            load(raw, &format!("COPY dbc.\"target\" FROM STDIN {options}"), data),
            "COPY 300",
            "{options}"
        );
        assert_copied(raw, options.contains("binary"), options);
    }
}

#[test]
fn data_of_many_pieces_is_cut_between_rows() {
    let (_served, mut raw) = with_table("id INTEGER, v VARCHAR(300) CHARACTER SET UNICODE");
    let (raw, count) = (&mut raw, 12_000);
    let value = "é\"\r\n,\\\n".repeat(30);
    let binary_row = |id: i32| {
        [&[0, 2, 0, 0, 0, 4], &id.to_be_bytes()[..], &(value.len() as u32).to_be_bytes(), value.as_bytes()]
            .concat()
    };
    let lines = |delimiter: char, field: String| {
        Vec::from_iter((0..count).flat_map(|id| format!("{id}{delimiter}{field}\r\n").into_bytes()))
    };
    let escaped = value.replace('\\', "\\\\");
    for (options, data) in [
        ("", lines('\t', escaped.replace('\r', "\\r").replace('\n', "\\\n"))),
        ("CSV", lines(',', format!("\"{}\"", value.replace('"', "\"\"")))),
        ("CSV ESCAPE '\\'", lines(',', format!("\"{}\"", escaped.replace('"', "\\\"")))),
        ("BINARY", [BINARY_HEADER, &Vec::from_iter((0..count).flat_map(binary_row)), &[0xFF; 2]].concat()),
    ] {
        let sql = format!("COPY t FROM STDIN {options}");
        let (bad, place): (&[u8], _) = match options {
            "BINARY" => (&[&data[..data.len() - 2], &[0, 1]].concat(), format!("row {}:", count + 1)),
            _ => (&[&data[..], b"1\n"].concat(), format!("line {}:", 61 * count + 1)),
        };
        let error = load(raw, &sql, bad);
        assert!(error.contains(&place) && error.contains("expected 2 fields and found 1"), "{error}");
        assert_eq!(load(raw, &sql, &data), format!("COPY {count}"));
        let check = format!("SELECT COUNT(*), COUNT(DISTINCT id) FROM t WHERE v = '{value}'");
        assert_eq!(shown(raw, &check), format!("{count}|{count}"), "{options}");
        shown(raw, "DELETE FROM t");
    }
}

#[test]
fn text_and_csv_are_read_by_postgresqls_rules() {
    let (_served, mut raw) = with_table("id INTEGER, v VARCHAR(9) CHARACTER SET UNICODE");
    let cases: [(&str, &[u8], &str); 14] = [
        ("", b"1\t\\N\n2\t\\\\N\n3\t\n", "1|NULL\n2|\\N\n3|"),
        ("", b"1\t\\101\\x42\\q\\t\\303\\251", "1|ABq\t\u{e9}"),
        ("", b"1\ta\n\\.\n", "1|a"),
        ("", b"", ""),
        ("USING DELIMITERS ';' WITH NULL AS ''", b"1;\n", "1|NULL"),
        ("CSV", b"1,\n2,\"\"\n3, \"a,\"\"\"b\n", "1|NULL\n2|\n3| a,\"b"),
        ("CSV", b"\xEF\xBB\xBF\"1\",a\r\n2,b\r\n\r\n", "1|a\n2|b"),
        ("CSV", b"1,a\r2,b\r", "1|a\n2|b"),
        ("CSV HEADER", b"any,\"thing\nat\",all\n1,a", "1|a"),
        ("(FORMAT 'csv', HEADER match, FREEZE on)", b"\xEF\xBB\xBFID,v\n1,a", "1|a"),
        ("CSV FORCE NOT NULL v", b"1,\n", "1|"),
        ("(FORMAT csv, FORCE_NULL (v))", b"1,\"\"\n", "1|NULL"),
        ("(ENCODING 'latin1')", b"1\t\xE9\n", "1|\u{e9}"),
        ("ENCODING 'WIN1252'", b"1\t\x80\x9F\n", "1|\u{20ac}\u{178}"),
    ];
    for (options, data, wanted) in cases {
        let tag = load(&mut raw, &format!("COPY t FROM STDIN {options};"), data);
        assert_eq!(tag, format!("COPY {}", wanted.lines().count()), "{options} {data:?}");
        assert_eq!(shown(&mut raw, "SELECT * FROM t ORDER BY id; DELETE FROM t"), wanted);
    }
}

#[test]
fn bad_data_names_its_place_and_stores_nothing() {
    let (_served, mut raw) =
        with_table("id INTEGER NOT NULL CHECK (id < 9), p DECIMAL(3,1), v VARCHAR(3), b VARBYTE(4)");
    let binary = |rows: &[u8]| [BINARY_HEADER, rows].concat();
    let cases: [(&str, &[u8], &str); 20] = [
        ("CSV", b"1,,\"\n\",\n2,x,,\n", "line 3, column \"p\": 'x' is not a number"),
        ("CSV", b"1,1.25,,\nx,,,\n", "line 1, column \"p\": '1.25' has more decimals"),
        ("CSV", b"1,\"\",,\n", "column \"p\": '' is not a number"),
        ("CSV", b"1,,abcd,\n", "[Error 3996] COPY t, line 1, column \"v\""),
        ("CSV", b"1,,,0A0B\n", "could be hex digits"),
        ("CSV", b"1,,,\n,,,\n", "[Error 3604] COPY t, line 2"),
        ("CSV", b"1,,,\n9,,,\n", "[Error 5317] COPY t, line 2"),
        ("CSV", b"1,,,,\n", "line 1: expected 4 fields and found 5"),
        ("CSV", b"1,,,\n2,,\"a,\n", "line 2, column \"v\": a quote is opened"),
        ("CSV", b"1,,,\n2,,\xE9,\n", "line 2: the text is not UTF-8"),
        ("CSV", b"1,,,\n\\.\n2,,,\n", "line 2: data follows"),
        ("CSV", b"1,,,\n2,,a\rb,\n", "line 2: some lines end with a carriage return"),
        ("(FORMAT csv, HEADER MATCH)", b"id,v,p,b\n", "line 1: the header has \"v\""),
        ("NULL ''", b"1\t\t\\377\t\n", "column \"v\": the text is not UTF-8"),
        ("", b"1\t\\", "ends with a backslash"),
        ("BINARY", b"1,,,\n", "does not start as the binary format does"),
        ("BINARY", &binary(&[0, 4, 0, 0, 0, 4, 0]), "row 1: the data ends within a row"),
        ("BINARY", &binary(&[0, 4, 0xFF, 0, 0, 0]), "negative length"),
        (
            "BINARY",
            &binary(&[&[0, 4, 0, 0, 0, 2, 0, 1], &[0xFF; 12][..]].concat()),
            "row 1, column \"id\": a binary int4",
        ),
        ("BINARY", &binary(&[0xFF, 0xFF, 0]), "data follows"),
    ];
    for (options, data, wanted) in cases {
        let error = load(&mut raw, &format!("COPY t FROM STDIN {options}"), data);
        assert!(error.contains(wanted), "{data:?}: {error}");
    }
    let endless = [b"1,,\"", &vec![b'\n'; 17 << 20][..]].concat();
    assert!(
        load(&mut raw, "COPY t FROM STDIN CSV", endless).contains("line 1: the row is longer than 16 MiB")
    );
    assert_eq!(shown(&mut raw, "SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn a_bad_statement_is_refused_before_any_data() {
    let (_served, mut raw) = with_table("id INTEGER NOT NULL, v VARCHAR(3)");
    for (sql, wanted) in [
        ("COPY t FROM 'rows.csv'", "[Error 3523]"),
        ("COPY t TO E'rows.csv' CSV", "[Error 3523]"),
        ("COPY (SELECT 1) TO PROGRAM 'true'", "[Error 3523]"),
        ("COPY missing FROM STDIN", "[Error 3807]"),
        ("COPY \"dbc.t\" FROM STDIN", "[Error 3807]"),
        ("COPY t (nothing) FROM STDIN", "[Error 5628]"),
        ("COPY t (id, ID) FROM STDIN", "[Error 3560]"),
        ("COPY t (v) FROM STDIN", "[Error 3811]"),
        ("COPY t (\"id\"\" FROM t --\") TO STDOUT", "[Error 5628]"),
        ("COPY (DELETE FROM t) TO STDOUT", "expected a query"),
        ("COPY (SELECT 1) FROM STDIN", "expected TO"),
        ("COPY t FROM STDIN (FORMAT json)", "text, csv or binary"),
        ("COPY t FROM STDIN (FORMAT csv, FORMAT csv)", "twice"),
        ("COPY t FROM STDIN (COLOUR 'red')", "no option"),
        ("COPY t FROM STDIN (QUOTE '\"')", "only for CSV"),
        ("COPY t FROM STDIN (DELIMITER '||')", "one ASCII character"),
        ("COPY t FROM STDIN CSV FORCE NULL nothing", "not copied"),
        ("COPY t FROM STDIN (ENCODING 'SJIS')", "[Error 9900]"),
        ("COPY t FROM STDIN (ON_ERROR ignore)", "[Error 9900]"),
        ("COPY t FROM STDIN WHERE id > 1", "[Error 9900]"),
    ] {
        let answers = raw.query(sql);
        assert!(
            kinds(&answers) == "EZ" && outcome(&answers).contains(wanted),
            "{sql}: {}",
            outcome(&answers)
        );
    }
    assert_eq!(raw.query("COPY (SELECT nothing FROM t) TO STDOUT")[0].field('P'), "14");
}

#[test]
fn the_table_fills_the_columns_that_the_data_lacks() {
    let (_served, mut raw) = with_table(
        "id INTEGER GENERATED ALWAYS AS IDENTITY, n INTEGER DEFAULT 7, flag BYTEINT, d DATE FORMAT 'YYYY-DD-MM', \
         e DATE FORMAT 'DD.MM.YYYY'",
    );
    let raw = &mut raw;
    assert_eq!(
        load(raw, "COPY t (e, d, flag) FROM STDIN CSV", "03.02.2001,2001-02-03,t\n2001-02-03,,False\n"),
        "COPY 2"
    );
    let wanted = "7|0|NULL|2001-02-03\n7|1|2001-02-03|2001-02-03";
    assert_eq!(shown(raw, "SELECT n, flag, d, e FROM t ORDER BY flag"), wanted);
    let answers = copy_in(raw, "COPY t (id) FROM STDIN", b"1\n");
    assert!(answers[0].field('M').contains("GENERATED ALWAYS"));
    assert_eq!(shown(raw, "SELECT COUNT(DISTINCT id) FROM t"), "3");
}

#[test]
fn duplicates_are_told_or_refused() {
    let (_served, mut raw) = with_table("id INTEGER NOT NULL PRIMARY KEY");
    shown(&mut raw, "CREATE SET TABLE s (id INTEGER)");
    let answers = copy_in(&mut raw, "COPY s FROM STDIN", b"1\n1\n2\n1\n");
    assert_eq!(
        (answers[0].field('M'), &*outcome(&answers)),
        ("The SET table left out 2 rows as duplicates.", "COPY 2")
    );
    assert!(load(&mut raw, "COPY t FROM STDIN", "1\n1\n").contains("[Error 2801]"));
}

#[test]
fn a_copy_is_part_of_its_request_and_transaction() {
    let (served, mut raw) = with_table("id INTEGER");
    let raw = &mut raw;
    assert!(load(raw, "COPY t FROM STDIN; SELECT 1 / 0", "1\n").contains("[Error 2618]"));
    shown(raw, "BEGIN");
    assert_eq!(load(raw, "COPY t FROM STDIN", "1\n"), "COPY 1");
    assert_eq!(shown(raw, "SELECT COUNT(*) FROM t; ROLLBACK"), "1");

    let start = |raw: &mut Raw| {
        assert_eq!(raw.write(&query("COPY t FROM STDIN")).next().unwrap().kind, 'G');
        raw.send(b'd', &[b"1\n"]);
    };
    start(raw);
    assert!(outcome(&raw.send(b'f', &[b"no more\0"]).answers()).contains("no more"));
    start(raw);
    let cancel = crate::support::untyped(&[&80_877_102_u32.to_be_bytes(), &raw.key]);
    assert_eq!(served.stranger().write(&cancel).next(), None);
    assert!(outcome(&raw.send(b'c', &[]).answers()).contains("[Error 3110]"));
    start(&mut served.raw());
    assert_eq!(shown(raw, "SELECT COUNT(*) FROM t"), "0");

    let extended = [
        message(b'P', &[b"\0COPY t FROM STDIN\0\0\0"]),
        message(b'B', &[&[0; 8]]),
        message(b'E', &[&[0; 5]]),
    ];
    raw.write(&extended.concat()).send(b'S', &[]).send(b'd', &[b"1\n"]).send(b'c', &[]).send(b'S', &[]);
    assert_eq!(kinds(&raw.answers()), "12GCZ");
    assert_eq!(shown(raw, "SELECT COUNT(*) FROM t"), "1");
}

#[test]
fn each_row_goes_out_in_a_message_of_its_own() {
    let (_served, mut raw) = with_table("id INTEGER, \"a,b\" VARCHAR(9)");
    let raw = &mut raw;
    shown(raw, "INSERT INTO t VALUES (1, NULL), (2, ''), (3, 'é\"\t\\')");
    let cases: [(&str, &[&[u8]]); 4] = [
        ("", &[b"1\t\\N\n", b"2\t\n", b"3\t\xC3\xA9\"\\t\\\\\n"]),
        ("CSV HEADER", &[b"id,\"a,b\"\n", b"1,\n", b"2,\"\"\n", b"3,\"\xC3\xA9\"\"\t\\\"\n"]),
        (
            "(FORMAT csv, FORCE_QUOTE *, ESCAPE '\\')",
            &[b"\"1\",\n", b"\"2\",\"\"\n", b"\"3\",\"\xC3\xA9\\\"\t\\\\\"\n"],
        ),
        ("(ENCODING 'LATIN1', NULL '')", &[b"1\t\n", b"2\t\n", b"3\t\xE9\"\\t\\\\\n"]),
    ];
    for (options, wanted) in cases {
        assert_eq!(copy_out(raw, &format!("COPY (SEL * FROM t ORDER BY (id)) TO STDOUT {options}")), wanted);
    }
    let one = [[BINARY_HEADER, &[0, 1, 0, 0, 0, 2, 0, 5]].concat(), vec![0xFF; 2]];
    assert_eq!(copy_out(raw, "COPY (SELECT 5) TO STDOUT BINARY"), one);
    assert_eq!(
        copy_out(raw, "COPY (SELECT * FROM t WHERE id = 0) TO STDOUT BINARY"),
        [[BINARY_HEADER, &[0xFF; 2]].concat()]
    );
    assert_eq!(copy_out(raw, "COPY (SELECT '\\.') TO STDOUT CSV"), [b"\"\\.\"\n"]);
    assert!(outcome(&raw.query("COPY (SELECT '€') TO STDOUT ENCODING 'LATIN1'")).contains("[Error 6706]"));
}
