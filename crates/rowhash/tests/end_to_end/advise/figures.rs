//! The advisor's figures, against what loads store and what SQL counts.

use std::path::Path;

use rowhash::advisor::keys::{self, Advice, Candidate, advise_table};
use rowhash::load::advise_files;
use rowhash::{BucketBits, Database, LoadOptions, Options, Session, load_files};
use serde_json::json;

use super::lines;
use crate::Sandbox;

/// Each column's name, the type that it is declared with where it is not inferred, and its spelling of a number.
type Column = (&'static str, &'static str, fn(i64) -> String);

const COLUMNS: [Column; 16] = [
    ("tiny", "BYTEINT", |n| (n % 100).to_string()),
    ("whole", "INTEGER", |n| n.to_string()),
    // These differ by the hash's modulus, and so collide.
    ("big", "BIGINT", |n| (n / 3 + n % 3 * 4_294_967_291).to_string()),
    ("price", "DECIMAL(12,4)", |n| format!("{}.{}", n / 3, ["5", "50", "25"][n.unsigned_abs() as usize % 3])),
    ("huge", "DECIMAL(38,0)", |n| (i128::from(n) << if n % 50 == 1 { 90 } else { 0 }).to_string()),
    ("figure", "NUMBER", |n| format!("{n}.125")),
    ("ratio", "FLOAT", |n| format!("{:e}", if n % 5 == 0 { n as f64 * 0.0 } else { n as f64 / 8.0 })),
    ("born", "DATE", |n| format!("{}-{:02}-28", 1950 + n % 70, 1 + n.abs() % 12)),
    ("clock", "TIME(0)", |n| format!("{:02}:{:02}:00", n.abs() % 24, n.abs() % 59)),
    ("moment", "TIMESTAMP(6)", |n| format!("2024-02-29 10:00:00.{:06}", n.abs())),
    // One instant has two spellings.
    ("zoned", "TIMESTAMP(0) WITH TIME ZONE", |n| {
        format!("2024-01-01 1{0}:{1:02}:00+0{0}:00", n & 1, n.abs() % 31)
    }),
    ("span", "INTERVAL DAY(4)", |n| (n % 1000).to_string()),
    ("word", "VARCHAR(20)", word),
    ("fixed", "CHAR(20)", word),
    ("cased", "VARCHAR(20) CASESPECIFIC", word),
    ("raw", "VARBYTE(8)", |n| format!("AB{:06X}{}", n.abs() / 2, if n & 1 == 0 { "00" } else { "" })),
];

fn word(number: i64) -> String {
    let (start, blanks) = (["été", "ÉTÉ", "Été"][number.unsigned_abs() as usize % 3], "  ");
    match number.rem_euclid(40) {
        0 => "\"\"".into(),
        1 => blanks.into(),
        _ => format!("{start}{}{}", number / 6, &blanks[..number.unsigned_abs() as usize % 2]),
    }
}

/// A tenth of the values are NULL, and small numbers are common.
fn file(sandbox: &Sandbox, rows: usize) -> std::path::PathBuf {
    let mut random = fastrand::Rng::with_seed(rows as u64);
    let text = lines(&COLUMNS.map(|it| it.0).join(","), rows, |_| {
        let field = |(_, _, spell): Column| match random.u8(..10) {
            0 => String::new(),
            _ => spell(random.i64(-200_000..800_000) >> random.u32(..18)),
        };
        COLUMNS.map(field).join(",")
    });
    sandbox.write("rows.csv", text).0.path().join("rows.csv")
}

fn declared() -> String {
    COLUMNS.map(|(name, data_type, _)| format!("\"{name}\" {data_type}")).join(", ")
}

fn pairs() -> keys::Options {
    let keys = [&["tiny", "word"][..], &["born", "ratio", "cased"], &["whole", "big"]];
    let keys = keys.map(|key| key.iter().map(|&name| name.into()).collect()).into();
    keys::Options { keys, ..keys::Options::default() }
}

fn session() -> Session {
    Database::temporary(&Options::default()).unwrap().session()
}

fn on_file(session: &mut Session, table: &str, file: &Path, options: &keys::Options) -> Advice {
    advise_files(session, table, &[file], &LoadOptions::default(), options).unwrap().0
}

/// Loads the file under each candidate, and counts the rows in each AMP's own segments.
fn assert_loads_agree(advice: &Advice, columns: &str, file: &Path, options: &keys::Options) {
    let shape = Options { amps: options.amps, bucket_bits: options.bucket_bits, ..Options::default() };
    let database = Database::temporary(&shape).unwrap();
    let mut session = database.session();
    for (number, candidate) in advice.candidates.iter().enumerate() {
        session.execute(&format!("CREATE MULTISET TABLE t{number} ({columns}) {}", candidate.index)).unwrap();
        load_files(&mut session, &format!("t{number}"), &[file], &LoadOptions::default()).unwrap();
    }
    let mut stored = vec![vec![0; advice.amps]; advice.candidates.len()];
    for copy in database.check().unwrap().copies {
        for table in copy.tables {
            let number: usize = table.name.unwrap().rsplit_once('t').unwrap().1.parse().unwrap();
            stored[number][copy.amp.index()] = table.rows;
        }
    }
    for (candidate, stored) in advice.candidates.iter().zip(stored) {
        assert_eq!(candidate.rows_per_amp, stored, "{:?} on {} AMPs", candidate.columns, advice.amps);
    }
}

#[test]
fn every_candidates_rows_per_amp_are_those_of_a_real_load() {
    let sandbox = Sandbox::new();
    let (file, mut session) = (file(&sandbox, 500), session());
    session.execute(&format!("CREATE MULTISET TABLE t ({})", declared())).unwrap();
    let created =
        load_files(&mut session, "inferred", &[&file], &LoadOptions::default()).unwrap().created.unwrap();
    let inferred = created.split_once("(\n").unwrap().1.split_once("\n)").unwrap().0;

    for (amps, bits, is_new) in
        [(4, 20, true), (7, 16, false), (1, 20, true), (13, 20, false), (72, 16, true)]
    {
        let bucket_bits = Some(if bits == 16 { BucketBits::Sixteen } else { BucketBits::Twenty });
        let options = keys::Options { amps: Some(amps), bucket_bits, ..pairs() };
        let advice = on_file(&mut session, if is_new { "missing" } else { "t" }, &file, &options);
        assert!(advice.candidates.len() >= COLUMNS.len() + 3 && advice.rows == 500);
        assert!(!is_new || advice.ddl.contains(inferred), "{}", advice.ddl);
        assert_loads_agree(&advice, &if is_new { inferred.into() } else { declared() }, &file, &options);
    }
    let options = keys::Options { amps: Some(4096), only_keys: true, ..pairs() };
    assert_loads_agree(&on_file(&mut session, "t", &file, &options), &declared(), &file, &options);
}

fn counts(session: &mut Session, query: &str) -> Vec<Vec<u64>> {
    let mut prepared = session.prepare(query).unwrap();
    let result = session.query(&mut prepared, &[]).unwrap();
    let row =
        |row: rowhash::Row| (0..result.columns.len()).map(|at| row.get::<i64>(at).unwrap() as u64).collect();
    result.iter().map(row).collect()
}

fn assert_sql_agrees(session: &mut Session, it: &Candidate) {
    let list = |form: &str, between| {
        Vec::from_iter(it.columns.iter().map(|name| form.replace('#', name))).join(between)
    };
    let (key, any_null, all_null) =
        (list("\"#\"", ", "), list("\"#\" IS NULL", " OR "), list("\"#\" IS NULL", " AND "));
    let query = format!(
        "SELECT SUM(v), SUM(nulls), MAX(n), SUM(GREATEST(v - 1, 0)), COUNT(*), SUM(n) FROM (
           SELECT SUM(CASE WHEN {all_null} THEN 0 ELSE 1 END) v, SUM(CASE WHEN {any_null} THEN n ELSE 0 END) nulls, SUM(n) n
           FROM (SELECT {key}, COUNT(*) n FROM t GROUP BY {key}) each_value GROUP BY HASHROW({key})) each_hash"
    );
    let found = counts(session, &query).remove(0);
    assert_eq!([it.distinct, it.nulls, it.rows_per_hash_max, it.collisions], found[..4], "{key}");
    assert!((it.rows_per_hash - found[5] as f64 / found[4] as f64).abs() < 0.006, "{key}");
    let query = format!("SELECT TOP 5 COUNT(*) FROM t GROUP BY {key} HAVING COUNT(*) > 1 ORDER BY 1 DESC");
    assert_eq!(
        Vec::from_iter(it.heaviest.iter().map(|it| it.rows)),
        counts(session, &query).concat(),
        "{key}"
    );
    assert!(it.estimated.is_empty(), "{key}");
}

#[test]
fn a_file_its_table_and_its_export_have_the_figures_that_sql_counts() {
    let sandbox = Sandbox::with_table(&format!("CREATE MULTISET TABLE t ({})", declared()));
    let file = file(&sandbox, 6000);
    sandbox.load(&["rows.csv"]).succeeded();
    for name in ["rows.parquet", "rows.jsonl.gz"] {
        sandbox.run(&["export", "db", "t", name]).succeeded();
    }
    let mut session = Database::open(sandbox.0.path().join("db"), &Options::default()).unwrap().session();
    let stored = advise_table(&mut session, None, "t", &pairs()).unwrap();
    stored.candidates.iter().for_each(|it| assert_sql_agrees(&mut session, it));
    assert!(stored.candidates.iter().any(|it| it.columns == ["big"] && it.collisions > 100));

    // Which spelling stands for a value is left to chance.
    let figures = |it: &Candidate| {
        let heaviest = Vec::from_iter(it.heaviest.iter().map(|heavy| heavy.rows));
        json!([
            it.rows_per_amp,
            it.distinct,
            it.nulls,
            it.collisions,
            it.rows_per_hash_max,
            it.placement,
            heaviest
        ])
    };
    let options =
        keys::Options { keys: stored.candidates.iter().map(|it| it.columns.clone()).collect(), ..pairs() };
    for (table, name) in [("t", "rows.csv"), ("missing", "rows.parquet"), ("t", "rows.jsonl.gz")] {
        let advice = on_file(&mut session, table, &file.with_file_name(name), &options);
        for expected in &stored.candidates {
            let found = advice.candidates.iter().find(|it| it.columns == expected.columns).unwrap();
            assert_eq!(figures(found), figures(expected), "{name}: {:?}", found.columns);
        }
    }
}

#[test]
fn in_little_memory_the_placement_stays_exact_and_estimates_are_named_and_near() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(5));
    let text = lines("id,visitor,kind", 60_000, |row| {
        let visitor = if random.u8(..5) == 0 { "guest".into() } else { format!("v{}", random.u32(..40_000)) };
        format!("{},{visitor},{}", row * 1009, row % 7)
    });
    let file = sandbox.write("a.csv", text).0.path().join("a.csv");
    let keys = Vec::from(["id", "visitor", "kind"].map(|name| vec![name.to_owned()]));
    let [whole, small] = [None, Some(600 << 10)].map(|memory_bytes| {
        let options =
            keys::Options { amps: Some(216), keys: keys.clone(), only_keys: true, memory_bytes, ..pairs() };
        let mut candidates = on_file(&mut session(), "t", &file, &options).candidates;
        candidates.sort_by_key(|it| it.positions.clone());
        candidates
    });
    for (whole, small) in whole.iter().zip(&small) {
        assert_eq!((&whole.rows_per_amp, whole.unique), (&small.rows_per_amp, small.unique));
        assert!(!whole.is_estimated("distinct") && small.is_estimated("distinct") == (whole.distinct > 7));
        assert!(whole.distinct.abs_diff(small.distinct) <= whole.distinct / 20, "{small:?}");
    }
    assert!(whole[0].suits_unique_index() && !small[0].suits_unique_index());
    let [whole, small] = [&whole[1].heaviest[0], &small[1].heaviest[0]];
    assert!(small.values == [Some("guest".into())] && whole.rows - small.rows < whole.rows / 20, "{small:?}");
}
