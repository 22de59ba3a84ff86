//! Files as people and spreadsheets save them: each gives the table that a clean one does, or names its doubt.

use std::io::Write;

use crate::Sandbox;

const TABLE: &str = "CREATE TABLE t (id INTEGER NOT NULL, city VARCHAR(9), price DECIMAL(9,2), sold DATE)";
const CLEAN: &str = "id,city,price,sold\n1,Zürich,1234.50,2021-03-04\n2,Lima,-20.25,2021-12-25\n";
const ALL: &str = "SELECT * FROM t ORDER BY 1";

/// What the load says, once for a table that exists and once for a new one.
#[track_caller]
fn gives_the_clean_table(name: &str, contents: impl AsRef<[u8]>, flags: &[&str]) -> [String; 2] {
    [Sandbox::with_table(TABLE), Sandbox::new()].map(|sandbox| {
        let said = sandbox.write(name, &contents).load(&[&[name], flags].concat()).succeeded().stderr;
        assert_eq!(sandbox.sql(ALL), CLEAN, "{}\n{said}", String::from_utf8_lossy(contents.as_ref()));
        said
    })
}

#[track_caller]
fn is_refused(contents: impl AsRef<[u8]>, words: &[&str]) {
    for sandbox in [Sandbox::with_table(TABLE), Sandbox::new()] {
        let finished = sandbox.write("a.csv", &contents).load(&["a.csv"]);
        words.iter().fold(finished, |finished, words| finished.failed(words));
    }
}

fn with_prices(first: &str, second: &str) -> String {
    CLEAN.replace(',', ";").replace("1234.50", first).replace("-20.25", second)
}

fn with_dates(first: &str, second: &str) -> String {
    CLEAN.replace("2021-03-04", first).replace("2021-12-25", second)
}

#[test]
fn titles_empty_rows_and_empty_columns_are_passed_over_and_mentioned() {
    let titles =
        ["Sales\n", "Sales,,,\n,,,\n", "Sales, 2021\n\n", "By,Ann\nOn,2022-01-01\n\n", "Who,,What,\n"];
    for title in titles {
        let said = gives_the_clean_table("a.csv", [title, CLEAN].concat(), &[]);
        assert!(said.iter().all(|said| said.contains("has a title")), "{said:?}");
    }
    gives_the_clean_table("a.csv", ["a,b,c,d\n", CLEAN].concat(), &["--skip", "1"]);
    gives_the_clean_table("a.csv", ["sep=:\r\n", &CLEAN.replace(',', ":")].concat(), &[]);
    gives_the_clean_table(
        "a.txt",
        String::from_iter(CLEAN.lines().map(|line| format!(",{line},,\r\n"))),
        &[],
    );
    let said = gives_the_clean_table("a.csv", CLEAN.replace("\n2,", "\n,,,\n  \n2,") + ",,,\n\u{1a}", &[]);
    assert!(said[0].contains("empty rows, which were skipped: 4."), "{said:?}");
}

#[test]
fn a_file_that_quotes_every_field_has_no_other_way_to_write_null() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (k INTEGER, v VARCHAR(9))");
    sandbox.write("a.csv", "\"k\",\"v\"\n\"1\",\"\"\n").write("b.csv", "\"k\",\"v\"\n2,\"\"\n");
    sandbox.load(&["a.csv", "b.csv"]).succeeded().said("a.csv has every field in quotes");
    sandbox.write("a.csv", "\"k\",\"v\"\n\"3\",\"\"\n").load(&["a.csv", "--keep-empty-strings"]).succeeded();
    assert_eq!(sandbox.sql(ALL), "k,v\n1,\n2,\"\"\n3,\"\"\n");
}

#[test]
fn rows_of_totals_and_of_units_never_pass_unmentioned() {
    let (totals, units) = ([CLEAN, "Total,,1214.25,\n"].concat(), CLEAN.replace("\n1,", "\n,,EUR,\n1,"));
    Sandbox::with_table(TABLE).write("a.csv", totals).load(&["a.csv"]).failed("line 4").said("row of totals");
    let by_city = "city,n\nLima,1\nOslo,2\nTotal,3\n\n";
    Sandbox::new()
        .write("a.csv", by_city)
        .load(&["a.csv"])
        .succeeded()
        .said("line 4 looks like a row of totals");
    Sandbox::new()
        .write("a.csv", units)
        .load(&["a.csv"])
        .succeeded()
        .said("is text, since a.csv, line 2 has \"EUR\"");
}

#[test]
fn names_match_whatever_parts_their_words() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (order_id INTEGER, ShipDate DATE)");
    sandbox.write("a.csv", "Ship Date,ORDER ID,note\n2021-03-04,7,x\n");
    sandbox.load(&["a.csv"]).failed("\"note\" is not in table").said("--ignore-extra-columns");
    sandbox.load(&["a.csv", "--ignore-extra-columns"]).succeeded();
    sandbox
        .write("b.csv", "order_id,ShipDate,\n8,,\n9,,stray\n")
        .load(&["b.csv"])
        .failed("line 3: field 3 has");
    assert_eq!(sandbox.sql(ALL), "order_id,ShipDate\n7,2021-03-04\n");
}

#[test]
fn numbers_are_read_by_the_mark_that_the_file_shows() {
    for (first, second) in [
        ("1234,5", "-20,25"),
        ("1.234,50", "20,25-"),
        ("1\u{a0}234,5", "\u{2212}20,25"),
        ("1,234.5", "(20.25)"),
        ("1'234.50", " -20.25 "),
        ("1.234,50 €", "-20,25\u{a0}€"),
        ("$1,234.50", "($20.25)"),
    ] {
        gives_the_clean_table("a.csv", with_prices(first, second), &[]);
    }
    // The only evidence is in another column, and far down the file.
    let sandbox = Sandbox::with_table("CREATE MULTISET TABLE t (a DECIMAL(9,3), b DECIMAL(9,3))");
    sandbox.write("a.tsv", ["a\tb\n", &"1.234\t7\n".repeat(100_000), "1.234\t2,5\n"].concat());
    sandbox.load(&["a.tsv"]).succeeded().said("a decimal comma in \"a\", \"b\"").said("100001 rows");
    assert_eq!(sandbox.sql("SELECT MIN(a) AS a, MIN(b) AS b FROM t"), "a,b\n1234.000,2.500\n");
}

#[test]
fn amounts_in_two_currencies_are_not_numbers_of_one_column() {
    assert!(
        gives_the_clean_table("a.csv", with_prices("£1234.50", "-£20.25"), &[])[1].contains("amounts in £")
    );
    let mixed = with_prices("$1234.50", "€20.25");
    Sandbox::with_table(TABLE)
        .write("a.csv", &mixed)
        .load(&["a.csv"])
        .failed("amounts in $ and € in \"price\"");
    Sandbox::new().write("a.csv", mixed).load(&["a.csv"]).succeeded().said("\"price\" VARCHAR");
}

#[test]
fn a_file_of_two_columns_is_not_taken_for_one_nor_split_at_its_decimal_commas() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "Sales 2024\nid;n\n1;2,5\n").load(&["a.csv"]).succeeded().said("has a title");
    sandbox.write("a.csv", "2;3,5\n3;4,5\n").load(&["a.csv"]).succeeded().said("by position");
    assert_eq!(sandbox.sql(ALL), "id,n\n1,2.5\n2,3.5\n3,4.5\n");
    Sandbox::new()
        .write("a.csv", "name\nDoe, Jo\nRoe, Al\n")
        .load(&["a.csv"])
        .said("one column")
        .said("2 rows");
}

#[test]
fn a_number_with_two_meanings_needs_a_flag() {
    for doubtful in ["1,234", "1.234"] {
        is_refused(
            with_prices(doubtful, "7"),
            &["a.csv, line 2, column \"price\"", doubtful, "--decimal comma"],
        );
    }
    for (mark, value) in [("point", "1234"), ("comma", "1.234")] {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", "n\n\"1,234\"\n").load(&["a.csv", "--decimal", mark]).succeeded();
        assert_eq!(sandbox.sql(ALL), format!("n\n{value}\n"));
    }
    let sandbox = Sandbox::with_table(TABLE);
    sandbox
        .write("a.csv", with_prices("1,5", "2.5"))
        .load(&["a.csv"])
        .failed("\"1,5\" is not a number with a");
}

#[test]
fn dates_are_read_in_the_order_that_the_file_shows() {
    for (first, second) in [
        ("04/03/2021", "25/12/2021"),
        ("3/4/2021", "12/25/2021"),
        ("4.3.2021", "25.12.2021"),
        ("4 Mar 2021", "25-DEC-2021"),
        ("\"Thursday, March 4th, 2021\"", "25DEC2021"),
        ("2021/3/4", "2021.12.25"),
    ] {
        gives_the_clean_table("a.csv", with_dates(first, second), &[]);
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "at\n3/4/2021 8:05 PM\n12/25/2021 12:00:01 AM\n").load(&["a.csv"]).succeeded();
    assert_eq!(sandbox.sql(ALL), "at\n2021-03-04 20:05:00\n2021-12-25 00:00:01\n");
}

#[test]
fn a_date_with_two_meanings_needs_a_flag() {
    let doubtful = with_dates("04/03/2021", "2021-12-25");
    is_refused(&doubtful, &["a.csv, line 2, column \"sold\": \"04/03/2021\"", "--date-order dmy"]);
    gives_the_clean_table("a.csv", doubtful, &["--date-order", "dmy"]);

    let short = with_dates("3/4/21", "12/25/21");
    Sandbox::with_table(TABLE).write("a.csv", &short).load(&["a.csv"]).failed("--years-from");
    Sandbox::new()
        .write("a.csv", &short)
        .load(&["a.csv"])
        .succeeded()
        .said("\"sold\" is text")
        .said("--years-from");
    gives_the_clean_table("a.csv", short, &["--date-order", "mdy", "--years-from", "1950"]);

    let sandbox = Sandbox::with_table(TABLE);
    sandbox.write("a.csv", with_dates("13/04/2021", "04/13/2021")).load(&["a.csv"]).failed("line 2");
    sandbox.write("a.csv", with_dates("44259", "44555")).load(&["a.csv"]).failed("serial number");
    // A FORMAT is never overruled for some rows only.
    let sandbox = Sandbox::with_table("CREATE TABLE t (d DATE FORMAT 'DD/MM/YYYY')");
    sandbox.write("a.csv", "d\n03/04/2021\n12/25/2021\n").load(&["a.csv"]).failed("--date-order");
    sandbox.load(&["a.csv", "--date-order", "mdy"]).succeeded();
    assert_eq!(sandbox.sql(ALL), "d\n2021-03-04\n2021-12-25\n");
}

#[test]
fn an_encoding_is_marked_or_named() {
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter([mark, &CLEAN.replace(',', "\t")].concat().encode_utf16().flat_map(bytes))
    };
    gives_the_clean_table("a.txt", utf16("\u{feff}", u16::to_le_bytes), &[]);
    gives_the_clean_table("a.txt", utf16("\u{feff}", u16::to_be_bytes), &[]);
    is_refused(utf16("", u16::to_le_bytes), &["--encoding utf-16le"]);
    gives_the_clean_table("a.txt", utf16("", u16::to_le_bytes), &["--encoding", "utf-16le"]);

    let latin = Vec::from_iter(CLEAN.chars().map(|c| c as u8));
    is_refused(&latin, &["a.csv, line 2: the file is not UTF-8", "--encoding windows-1252"]);
    gives_the_clean_table("a.csv", &latin, &["--encoding", "latin1"]);
    Sandbox::new()
        .write("a.csv", latin)
        .load(&["a.csv", "--encoding", "euc-jp"])
        .failed("line 2: the text is not");
}

#[test]
fn compressed_files_and_pipes_load_whole_or_not_at_all() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    gives_the_clean_table("a.csv.gz", [gzip(&CLEAN[..19]), gzip(&CLEAN[19..])].concat(), &[]);
    gives_the_clean_table("unnamed", zstd::encode_all(CLEAN.as_bytes(), 0).unwrap(), &[]);
    let whole = gzip(CLEAN);
    is_refused(&whole[..whole.len() - 3], &["cannot read a.csv"]);
    is_refused(b"PK\x03\x04", &["workbooks"]);

    let sandbox = Sandbox::new();
    sandbox.pipe(&["load", "db", "t", "-"], &with_dates("4/3/2021", "25/12/2021")).succeeded();
    sandbox.pipe(&["load", "db", "t", "/dev/stdin"], "{\"id\": \"x\"}").failed("line 1, column \"id\"");
    assert_eq!(sandbox.sql(ALL), CLEAN);
}

#[test]
fn json_gives_the_same_table_as_lines_or_as_a_list() {
    let first = r#"{"id": 1, "city": "Z\u00fcrich", "price": 1234.50, "sold": "2021-03-04"}"#;
    let second = r#"{"sold":"25 Dec 2021","price":-20.25,"CITY":"Lima","id":2}"#;
    gives_the_clean_table("a.jsonl", format!("\u{feff}{first}\r\n \r\n{second}"), &[]);
    gives_the_clean_table("a.json", format!("[\n{first},\n{second}\n]\n").replace(", ", ",\n  "), &[]);
    gives_the_clean_table("unnamed", format!("{first}\n{second}\n").replace('{', "{\n"), &[]);

    let sandbox = Sandbox::with_table(TABLE);
    for (contents, words) in [
        (format!("{first}\n{{\"id\": 1,}}"), "a.json, line 2: \"{\\\"id\\\": 1,}\" is not a JSON object"),
        (format!("{first}\n{{\"id\": 1, \"ID\": 2}}"), "the key \"ID\" twice"),
        ("{\"id\": 1, \"size\": 2}".into(), "\"size\" is not in table"),
        (format!("[{first}, 7]"), "a.json, object 2"),
        (format!("[{first}, {second}"), "never closed"),
    ] {
        sandbox.write("a.json", contents).load(&["a.json"]).failed(words);
    }
}

#[test]
fn json_keeps_its_strings_digits_and_nesting_and_fills_missing_keys() {
    let sandbox = Sandbox::new();
    let lines = r#"{"zip": "12345", "n": 12345678901234567890.12, "ok": true}
        {"zip": null, "ok": false, "tags": ["a", {"b": "}"}]}"#;
    sandbox.write("a.ndjson", lines).load(&["a.ndjson"]).succeeded().said("\"zip\" VARCHAR");
    let table =
        "zip,n,ok,tags\n,,0,\"[\"\"a\"\", {\"\"b\"\": \"\"}\"\"}]\"\n12345,12345678901234567890.12,1,\n";
    assert_eq!(sandbox.sql(ALL), table);

    let sandbox = Sandbox::with_table("CREATE TABLE t (k INTEGER, v INTEGER DEFAULT 7)");
    sandbox
        .write("a.jsonl", "{\"k\": 1}\n{\"k\": 2, \"v\": null}\n{\"k\": 3}")
        .load(&["a.jsonl"])
        .succeeded();
    assert_eq!(sandbox.sql(ALL), "k,v\n1,7\n2,\n3,7\n");
}

#[test]
fn a_word_among_numbers_is_named_and_may_stand_for_null() {
    let contents = CLEAN.replace("-20.25", "N/A");
    Sandbox::with_table(TABLE).write("a.csv", &contents).load(&["a.csv"]).failed("add --null 'N/A'");
    Sandbox::new()
        .write("a.csv", &contents)
        .load(&["a.csv"])
        .said("\"price\" is text, since a.csv, line 3 has");
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", contents).load(&["a.csv", "--null", "N/A"]).succeeded().said("DECIMAL(18,2)");
    assert_eq!(sandbox.sql(ALL), CLEAN.replace("-20.25", ""));
}

#[test]
fn what_only_looks_like_a_number_or_a_date_stays_text() {
    let rows = "ip,area,phone,version,score,day\n10.100.200.255,(212),123 456 789,1.2.10,8:05,020210304\n";
    let sandbox = Sandbox::new();
    let said = sandbox.write("a.csv", rows).load(&["a.csv"]).succeeded().stderr;
    assert_eq!((sandbox.sql(ALL).as_str(), said.matches("VARCHAR").count()), (rows, 6));
}

#[test]
fn a_new_table_gets_a_primary_index_that_spreads_its_rows() {
    let index = |row: fn(usize) -> String| {
        let rows = String::from_iter((0..40_000).map(|number| row(number) + "\n"));
        let said =
            Sandbox::new().write("a.csv", format!("a,b,c\n{rows}")).load(&["a.csv"]).succeeded().stderr;
        said.split_once("\n) ").unwrap().1.split_once(';').unwrap().0.to_owned()
    };
    assert_eq!(index(|n| format!("x{},{n}.5,{}", n % 3, n / 4)), "PRIMARY INDEX (\"c\")");
    assert_eq!(index(|n| format!("{},{n},x", if n % 4 == 0 { 0 } else { n })), "PRIMARY INDEX (\"b\")");
    assert_eq!(index(|n| format!("{},x,{}", n % 200, n / 200)), "PRIMARY INDEX (\"a\", \"c\")");
    assert_eq!(index(|n| format!("{},x,y", n % 3)), "NO PRIMARY INDEX");
}

#[test]
fn a_format_with_a_short_year_gives_the_order_but_not_the_century() {
    for (format, short) in
        [("YY/MM/DD", "21/03/04"), ("DD.MM.YY", "04.03.21"), ("MMDDYY", "030421"), ("DD-MMM-YY", "04-Mar-21")]
    {
        let sandbox = Sandbox::with_table(&format!("CREATE TABLE t (d DATE FORMAT '{format}')"));
        sandbox.write("a.csv", format!("d\n1921-12-25\n{short}\n"));
        sandbox.load(&["a.csv"]).failed("line 3").said("--years-from");
        sandbox.load(&["a.csv", "--years-from", "1950"]).succeeded();
        assert_eq!(sandbox.sql(ALL), "d\n1921-12-25\n2021-03-04\n", "{format}");
    }
}

#[test]
fn a_decimal_mark_that_is_given_applies_to_json_strings_alone() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (a DECIMAL(9,3))");
    sandbox.write("a.jsonl", "{\"a\": 1.234}\n{\"a\": \"1.234\"}\n{\"a\": \"2,5\"}\n");
    sandbox.load(&["a.jsonl"]).failed("--decimal");
    sandbox.load(&["a.jsonl", "--decimal", "comma"]).succeeded();
    assert_eq!(sandbox.sql(ALL), "a\n1.234\n2.500\n1234.000\n");
}

#[test]
fn quotes_may_be_data() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "id\ttitle\n1\t\"Big\" day\n2\t\"Open\n3\tShut\"\n");
    sandbox.load(&["a.tsv"]).failed("line 2").said("--no-quotes");
    sandbox.load(&["a.tsv", "--no-quotes"]).succeeded();
    assert_eq!(
        sandbox.sql("SELECT id, OTRANSLATE(title, '\"', '~') AS v FROM t ORDER BY 1"),
        "id,v\n1,~Big~ day\n2,~Open\n3,Shut~\n"
    );
}
