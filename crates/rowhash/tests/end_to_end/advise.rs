//! `rowhash advise` on files and on one table: what it chooses, prints and refuses.

mod figures;

use std::collections::HashMap;

use rowhash_core::hash::RowHasher;
use rowhash_core::vector::Pool;
use rowhash_core::{DataType, Values, Vector};
use serde_json::{Value, json};

use crate::Sandbox;

impl Sandbox {
    /// The candidates, best first.
    #[track_caller]
    fn advice(&self, arguments: &[&str]) -> Vec<Value> {
        let finished = self.run(&[&["advise", "--format", "json"], arguments].concat()).succeeded();
        serde_json::from_str(&finished.stdout).unwrap()
    }
}

#[track_caller]
fn of<'a>(advice: &'a [Value], columns: &[&str]) -> &'a Value {
    advice.iter().find(|it| it["columns"] == json!(columns)).expect("it is a candidate")
}

fn lines(header: &str, rows: usize, row: impl FnMut(usize) -> String) -> String {
    Vec::from_iter([header.to_owned()].into_iter().chain((0..rows).map(row))).join("\n") + "\n"
}

fn orders() -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let rows = lines("status,amount,day,coupon_id,customer_id,order_id", 4000, |row| {
        let status = if row % 10 == 0 { "open" } else { "paid" };
        let coupon = if row % 4 == 0 { row.to_string() } else { String::new() };
        format!("{status},{row}.25,2024-03-{:02},{coupon},{},{}", 1 + row % 28, random.u32(1..900), row + 1)
    });
    sandbox.write("new orders.csv", rows);
    sandbox
}

#[test]
fn the_key_comes_first_and_its_ddl_takes_the_file() {
    let sandbox = orders();
    let advice = sandbox.advice(&["new orders.csv"]);
    assert_eq!(
        [&advice[0]["columns"], &advice[1]["columns"]],
        [&json!(["order_id"]), &json!(["customer_id"])]
    );
    for (column, reason) in [("status", "only 2 values"), ("amount", "a measure"), ("coupon_id", "75% NULL")]
    {
        let candidate = of(&advice, &[column]);
        assert_eq!(candidate["grade"], "poor", "{candidate}");
        assert!(candidate["reasons"].as_array().unwrap().contains(&json!(reason)), "{candidate}");
    }
    let ddl = advice[0]["ddl"].as_str().unwrap();
    assert!(ddl.ends_with(") UNIQUE PRIMARY INDEX (\"order_id\");"), "{ddl}");
    sandbox.sql(ddl);
    sandbox.run(&["load", "db", "new_orders", "new orders.csv"]).succeeded().said("Loaded 4000 rows");
}

#[test]
fn a_key_of_two_columns_is_found() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(2));
    let rows = lines("store,kind,item,sold", 6000, |row| {
        format!("{},{},{},{}", row % 60, random.u8(..3), 1000 + row / 60, random.u8(..20))
    });
    let advice = sandbox.write("stock.csv", rows).advice(&["stock.csv", "--amps", "72"]);
    assert_eq!((&advice[0]["columns"], &advice[0]["unique"]), (&json!(["store", "item"]), &json!(true)));
}

#[test]
fn text_shows_each_figure_and_ends_with_the_ddl() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,kind\n1,a\n2,A \n3,a\n4,\n5,b\n6,a\n");
    let text = sandbox.run(&["advise", "a.csv", "--amps", "2", "--table", "sales.item"]).succeeded().stdout;
    assert_eq!(text, include_str!("advise/report.txt"), "{text}");

    let many = orders().run(&["advise", "new orders.csv", "--amps", "4096"]).succeeded().stdout;
    assert!(many.contains("3,600  fullest") && many.contains("one of 4,094 with no rows"), "{many}");
    assert!(many.lines().count() < 150, "{many}");
}

#[test]
fn placement_is_called_exact_only_where_teradata_has_confirmed_it() {
    let sandbox = Sandbox::new();
    let rows = "small,day,negative,large,old,price,name,moment\n\
                1,2024-01-01,-1,1,1899-12-31,1.50,a,2024-01-01 10:00:00\n\
                ,,2,2147483648,2024-01-01,2.50,b,2024-01-01 11:00:00\n";
    let advice =
        sandbox.write("a.csv", rows).advice(&["a.csv", "--key", "small,day", "--key", "small, NAME"]);
    let expected: [(&str, &[&[&str]]); 3] = [
        ("exact", &[&["small"], &["day"]]),
        ("unconfirmed", &[&["negative"], &["large"], &["old"], &["price"], &["small", "day"]]),
        ("alike", &[&["name"], &["moment"], &["small", "name"]]),
    ];
    for (placement, keys) in expected {
        keys.iter().for_each(|key| assert_eq!(of(&advice, key)["placement"], placement, "{key:?}"));
    }
}

#[test]
fn a_text_key_that_collides_gets_a_surrogate() {
    let names = Vec::from_iter((0..300_000).map(|number| format!("C{number}")));
    let vector = Vector::from(Values::Text(Pool::from_iter(&names).into()));
    let (hashes, mut seen) = (RowHasher::new([DataType::var_char(9)]).hash(&[vector]), HashMap::new());
    let pair =
        hashes.iter().zip(&names).find_map(|(hash, name)| Some([seen.insert(hash, name)?, name])).unwrap();

    let sandbox = Sandbox::new();
    let file = |last: &str| {
        lines("code,kind", 500, |row| format!("D{row},x")) + &format!("{},x\n{last},x\n", pair[0])
    };
    assert_eq!(sandbox.write("t.csv", file("E")).advice(&["t.csv"])[0]["notes"], json!([]));
    let best = sandbox.write("t.csv", file(pair[1])).advice(&["t.csv"]).remove(0);
    assert_eq!([&best["collisions"], &best["rows_per_hash_max"], &best["distinct"]], [1, 2, 502]);
    let (_, how) = best["notes"][0].as_str().unwrap().split_once(": add ").unwrap();
    let (column, indexes) = how.trim_end_matches('.').split_once(", with ").unwrap();
    sandbox.sql(&format!("CREATE TABLE t (code VARCHAR(9), kind CHAR(1), {column}) {indexes}"));
    sandbox.load(&["t.csv"]).succeeded().said("Loaded 502 rows");
}

#[test]
fn a_stored_table_is_altered_to_the_best_and_then_left_alone() {
    let sandbox = orders();
    sandbox.sql(
        "CREATE DATABASE shop AS PERM = 1e9; CREATE TABLE shop.t (status CHAR(4), amount DECIMAL(9,2), \"day\" DATE,
         coupon_id INTEGER, customer_id INTEGER, order_id INTEGER) UNIQUE PRIMARY INDEX (status, amount)",
    );
    sandbox.run(&["load", "db", "shop.t", "new orders.csv"]).succeeded();
    let advice = sandbox.advice(&["db", "--table", "shop.t", "--top", "1", "--key", "day", "--amps", "216"]);
    assert_eq!((advice.len(), &of(&advice, &["status", "amount"])["current"]), (3, &json!(true)));
    assert_eq!(of(&advice, &["day"])["rows_per_amp"].as_array().unwrap().len(), 216);

    sandbox.sql(advice[0]["ddl"].as_str().unwrap());
    let best = sandbox.advice(&["db", "--table", "SHOP.T"]).remove(0);
    assert_eq!(
        [&best["columns"], &best["current"], &best["ddl"]],
        [&json!(["order_id"]), &json!(true), &json!("")]
    );
}

#[test]
fn a_schema_gives_the_types_and_nothing_else_of_it_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.txt", "007|a\n7|b\n8|c\n").write(
        "schema.sql",
        "SELECT 1 / 0; CREATE TABLE other (a INTEGER);
         CREATE MULTISET TABLE edw.\"Agent\", NO FALLBACK (id INTEGER NOT NULL, name CHAR(2)) PRIMARY INDEX (name);",
    );
    let arguments = ["rows.txt", "--schema", "schema.sql", "--no-header"];
    sandbox.run(&[&["advise"], &arguments[..]].concat()).failed("several tables: other, edw.Agent");
    let advice = sandbox.advice(&[&arguments[..], &["--table", "agent"]].concat());
    assert_eq!(of(&advice, &["id"])["heaviest"], json!([{"values": ["7"], "rows": 2}]));
    assert_eq!(of(&advice, &["name"])["current"], true);
}

#[test]
fn several_files_a_pipe_and_no_rows_at_all_are_advised_on() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,\"x,y\"\n1,2\n").write("b.jsonl", "{\"id\": 1, \"x,y\": 3}\n");
    let keys = ["--key", "id,\"x,y\"", "--key", "id", "--only-keys"];
    let arguments =
        [&["advise", "a.csv", "-", "b.jsonl", "--format", "csv", "--amps", "1"], &keys[..]].concat();
    let csv = sandbox.pipe(&arguments, "\"x,y\",id\n2,5\n").succeeded().stdout;
    assert_eq!(csv.lines().count(), 3, "{csv}");
    assert!(csv.contains(",2,0,1.50,2,0,") && csv.contains(",3,0,1.00,1,0,"), "{csv}");

    let best = sandbox.write("none.csv", "name,id\n").advice(&["none.csv"]).remove(0);
    assert_eq!([&best["columns"], &best["skew"]], [&json!(["id"]), &json!(0.0)]);
    assert!(best["notes"][0].as_str().unwrap().starts_with("There are no rows"));
    sandbox.run(&["advise", "none.csv"]).succeeded();
}

#[test]
fn names_and_values_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "\"a\"\"); DROP TABLE u; --\",b\u{1b}[2J\n1,\u{1b}[31m\n2,\u{1b}[31m\n");
    let text = sandbox.run(&["advise", "t.csv"]).succeeded().stdout;
    assert!(!text.contains('\u{1b}') && text.contains(r"'\u{1b}[31m' (2 rows, 100%)"), "{text}");
    sandbox.sql(sandbox.advice(&["t.csv"])[0]["ddl"].as_str().unwrap());
    sandbox.load(&["t.csv"]).succeeded();
    assert_eq!(sandbox.advice(&["db", "--table", "t"])[0]["distinct"], 2);
}

#[test]
fn what_is_wrong_is_named_and_nothing_is_left_behind() {
    let sandbox = Sandbox::with_table("CREATE TABLE t (a INTEGER)");
    sandbox.write("a.csv", "a,b\n1,2\n").write("ragged.csv", "a,b\n1,2\n3,4\n5,6,7\n");
    sandbox.write("long.csv", "x".repeat(200) + ",b\n1,2\n").write("empty.csv", "");
    for (line, words) in [
        ("missing.csv", "missing.csv"),
        ("empty.csv", "empty"),
        ("ragged.csv", "ragged.csv, line 4"),
        ("long.csv", "128"),
        ("a.csv --key a,c", "column \"c\" does not exist"),
        ("a.csv --key a,A", "each once"),
        ("a.csv --schema a.csv", "creates no table"),
        ("db --table u", "no table \"u\""),
        (". --table t", "database"),
    ] {
        sandbox.run(&Vec::from_iter(["advise"].into_iter().chain(line.split(' ')))).failed(words);
    }
    for (line, words) in [
        ("a.csv --amps 4097", "4096"),
        ("a.csv --only-keys", "--key"),
        ("db t", "--table"),
        ("db --table t --delimiter ,", "--delimiter is for a FILE"),
        ("db --key a", "--key is for a FILE, or a DIR with --table"),
    ] {
        let finished = sandbox.run(&Vec::from_iter(["advise"].into_iter().chain(line.split(' '))));
        assert_eq!(finished.said(words).status, Some(2), "{line}");
    }
    assert_eq!(sandbox.0.path().read_dir().unwrap().count(), 5);
}
