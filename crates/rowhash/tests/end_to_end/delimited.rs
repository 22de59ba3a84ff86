//! Loading CSV, TSV and their kin.

use std::fmt::Write;

use crate::Sandbox;

const TABLE: &str = "CREATE TABLE t (id INTEGER NOT NULL, name VARCHAR(8), price DECIMAL(5,2), sold DATE)
                     UNIQUE PRIMARY INDEX (id)";
const CLEAN: &str = "id,name,price,sold\n1,Ada,1.50,2024-02-29\n2,\"5\"\" nail\",,\n";

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let saved = [
        ("a.csv", CLEAN),
        ("a.csv", "\u{feff}id,name,price,sold\r\n1,Ada,1.5,2024-02-29\r\n2,5\" nail,,"),
        ("a.csv", "id,name,price,sold\r1,Ada,1.5,2024-02-29\r2,5\" nail,,\r"),
        ("a.csv", "\n\nid,name,price,sold\n\n1,Ada,1.500,2024/02/29\n\n2,5\" nail,,\n\n"),
        ("a.csv", "SOLD, Price ,id,\"name\"\n2024-02-29, 1.5 ,\"1\",Ada\n\"\",\"\",2,5\" nail\n"),
        ("a.csv", "id;name;price;sold\n1;Ada;1.5;2024-02-29\n2;5\" nail;;\n"),
        ("a.csv", "id,name,price,sold,\n1,Ada,1.5,2024-02-29,\n2,5\" nail,,,\n"),
        ("a.csv", "\u{feff}1,Ada,1.5,2024-02-29\n2,5\" nail,,\n"),
        ("a.csv", "id, name, price, sold\n1, \"Ada\", 1.5, 2024-02-29\n  \n2, 5\" nail, , \n"),
        ("a.tsv", "id\tname\tprice\tsold\n1\tAda\t15e-1\t2024-02-29\n2\t5\" nail\t\t\n"),
        ("a.tbl", "1|Ada|1.5|2024-02-29|\n2|5\" nail|||\n"),
    ];
    for (name, contents) in saved {
        let sandbox = Sandbox::with_table(TABLE);
        sandbox.write(name, contents).load(&[name]).succeeded().said("Loaded 2 rows.");
        assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY id"), CLEAN, "{contents:?}");
    }
}

#[test]
fn a_fault_is_named_and_nothing_is_loaded() {
    let rows: [(&[u8], &str); 15] = [
        (b"x,a,1,", "bad.csv, line 4, column \"id\": 'x' is not a number"),
        (b"4.5,a,1,", "line 4, column \"id\""),
        (b"3000000000,a,1,", "[Error 2616] bad.csv, line 4, column \"id\""),
        (b"4,a,1.005,", "line 4, column \"price\""),
        (b"4,a,\"1,000\",", "line 4, column \"price\": \"1,000\" is not a number with one meaning"),
        (b"4,\"a\nb\",1,2023-02-29", "[Error 2666] bad.csv, line 5, column \"sold\""),
        (b"4,a,1,03/04/2021\nx,a,1,", "line 4, column \"sold\""),
        (b"4,far too long,1,", "[Error 3996] bad.csv, line 4, column \"name\""),
        (b",a,1,", "[Error 3604] bad.csv, line 4"),
        (b"4,a,1", "line 4: expected 4 fields and found 3"),
        (b"4,a,1,,", "line 4: expected 4 fields and found 5"),
        (b"4,\"a,1,\n5,b,1,", "line 4: a quote is opened and never closed"),
        (b"4,\"a\"b,1,", "line 4: a quoted field has more text after its closing quote"),
        (b"4,caf\xE9,1,", "line 4: the file is not UTF-8 text"),
        (b"1,a,1,", "[Error 2801]"),
    ];
    let sandbox = Sandbox::with_table(TABLE);
    sandbox.write("good.csv", CLEAN);
    for (row, message) in rows {
        sandbox.write("bad.csv", [b"id,name,price,sold\n3,\"\"\"\n\"\"\",1,\n", row].concat());
        sandbox.load(&["good.csv", "bad.csv"]).failed(message);
    }
    let files = [
        ("id,name,price\n", "the input has no column \"sold\""),
        ("id,name,price,sold,size\n", "the input's column \"size\" is not in table"),
        ("id,name,price,ID\n", "two columns named \"ID\""),
        ("", "the file is empty"),
        ("i\0d\0,\0", "not UTF-8"),
    ];
    for (contents, message) in files {
        sandbox.write("bad.csv", contents).load(&["good.csv", "bad.csv"]).failed(message);
    }
    sandbox.load(&["good.csv", "missing.csv"]).failed("cannot read missing.csv");
    sandbox.load(&["good.csv", "."]).failed("it is a directory");
    assert_eq!(sandbox.sql("SELECT COUNT(*) AS n FROM t"), "n\n0\n");
}

#[test]
fn a_first_line_that_could_be_a_header_or_a_row_needs_a_flag() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (city VARCHAR(9), land VARCHAR(9))");
    sandbox.write("a.csv", "Oslo:Norway\n").load(&["a.csv", "--delimiter", ":"]).failed("--no-header");
    sandbox.load(&["a.csv", "--delimiter", ":", "--no-header"]).succeeded();
    assert_eq!(sandbox.sql("SELECT * FROM t"), "city,land\nOslo,Norway\n");

    for (flag, table) in
        [("--header", "land,2024\nPeru,7\n"), ("--no-header", "column1,column2\nPeru,7\nland,2024\n")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", "land,2024\nPeru,7\n").load(&["a.csv"]).failed("\"2024\" looks like a value");
        sandbox.load(&["a.csv", flag]).succeeded();
        assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY 2"), table);
    }
}

#[test]
fn a_blank_line_among_single_values_is_a_null_and_is_mentioned() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "a\n1\n\n2\n").load(&["a.csv"]).succeeded().said("NULL in every column: 1.");
    assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY a"), "a\n\n1\n2\n");
}

#[test]
fn a_missing_table_gets_types_that_lose_nothing() {
    let first = "id,zip,phone,code,money,big,huge,ratio,day,mixed,\"a \"\"b\"\"\"\n\
                 1,12345,+4712,12E45,1.50,1,1,0.25,2024-02-29,2024-02-29,\n";
    let second = "2,01234,+4713,1E5,-20.25,9007199254740993,12345678901234567890123,1e-7,,7,\n";
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", first)
        .write("b.csv", [first.lines().next().unwrap(), "\n", second, second].concat());
    let created = r#"CREATE MULTISET TABLE "t" (
    "id" INTEGER,
    "zip" VARCHAR(256),
    "phone" VARCHAR(256),
    "code" VARCHAR(256),
    "money" DECIMAL(18,2),
    "big" BIGINT,
    "huge" DECIMAL(38,0),
    "ratio" FLOAT,
    "day" DATE,
    "mixed" VARCHAR(256),
    "a ""b""" VARCHAR(256)
) PRIMARY INDEX ("id");"#;
    sandbox.load(&["a.csv", "b.csv"]).succeeded().said(created);
    assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY id"), [first, second, second].concat());
    Sandbox::with_table(created);
}

#[test]
fn a_table_may_be_named_with_its_database_but_not_like_a_file() {
    let sandbox = Sandbox::with_table(TABLE);
    sandbox.write("a.csv", CLEAN).run(&["load", "db", "DBC.T", "a.csv"]).succeeded();
    assert_eq!(sandbox.sql("SELECT * FROM t ORDER BY id"), CLEAN);
    sandbox.run(&["load", "db", "", "a.csv"]).failed("a table needs a name");
    sandbox.run(&["load", "db", "a.csv", "a.csv"]).failed("[Error 3802]");
}

#[test]
fn a_failed_load_creates_no_table() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", format!("a,b\n1,{}\n", "x".repeat(64_001))).load(&["a.csv"]).failed("line 2");
    sandbox.run(&["db", "-c", "SELECT * FROM t"]).failed("[Error 3807]");
}

#[test]
fn a_large_file_is_cut_only_between_records() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut file, mut expected) = (String::from("id,note\r\n"), String::from("id,note\n"));
    for id in 0..60_000 {
        let parts =
            (0..random.usize(..40)).map(|_| random.choice(["\n", "\r\n", "\"\"", ",", "1,é"]).unwrap());
        let (written, printed) = match parts.collect::<String>() {
            text if id % 5 > 0 => (format!("\",{text}\""), format!("\",{text}\"")),
            _ => ("5\" nail".to_owned(), "\"5\"\" nail\"".to_owned()),
        };
        write!(file, "{id},{written}\r\n").unwrap();
        writeln!(expected, "{id},{printed}").unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", &file).load(&["a.csv"]).succeeded();
    assert!(sandbox.sql("SELECT * FROM t ORDER BY id") == expected);

    let line = file.lines().count() + 1;
    let faulty = [&file, "x,first\r\n", &file["id,note\r\n".len()..], "y,second\r\n"].concat();
    sandbox.write("a.csv", faulty).load(&["a.csv"]).failed(&format!("a.csv, line {line}, column \"id\""));
}

#[test]
fn a_new_table_gets_the_delimiter_that_is_beyond_doubt() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "item;price, EUR\nnail;2,5\n").load(&["a.csv"]).failed("could be ',' or ';'");
    sandbox.load(&["a.csv", "--delimiter", ";"]).succeeded();
    assert_eq!(sandbox.sql("SELECT * FROM t"), "item,\"price, EUR\"\nnail,2.5\n");

    for (contents, table) in [
        ("\"unit\nprice\";item\n2;nail\n", "\"unit\nprice\",item\n2,nail\n"),
        ("id,yes|no\n1,yes\n", "id,yes|no\n1,yes\n"),
        ("\"tags\"\na;b\n", "tags\na;b\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", contents).load(&["a.csv"]).succeeded();
        assert_eq!(sandbox.sql("SELECT * FROM t"), table);
    }
}
