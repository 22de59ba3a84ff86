//! Joins, groupings and spools that do not fit in memory: their answers, their limits and their files.

use fastrand::Rng;
use rowhash_core::{Code, DataType, TableDef, TableKind, Value};
use rowhash_engine::{Database, Options, Session};

use crate::plans::analyze;
use crate::scripts::{GEOGRAPHIES, METHODS};
use crate::support::{AMPLE_MEMORY, TEXT, first_seed, int, load, options, query, setting, table, text};

const MIB: usize = 1 << 20;

/// Its queries keep no more than `bytes` in memory.
pub fn spilling_after(bytes: usize, amps: usize) -> Options {
    Options { spill_after_bytes: Some(bytes), ..options(amps, AMPLE_MEMORY) }
}

/// Loads tables `t` and `u` of a key, a number with a heavy value and NULLs, a text in both cases, and a digit.
fn fill(database: &Database, seed: u64) {
    let mut random = Rng::with_seed(seed);
    for (name, rows) in [("t", random.i64(4500..6000)), ("u", random.i64(1500..2500))] {
        let mut row = |key: i64| {
            let number = match random.u32(..100) {
                0..5 => Value::Null,
                5..25 if name == "u" => int(7),
                _ => int(random.i64(0..4000)),
            };
            let word = format!("{} {}", ["key", "KEY"][random.usize(..2)], random.u32(..3000));
            vec![
                int(key),
                number,
                if random.u32(..50) == 0 { Value::Null } else { text(word) },
                int(random.u8(..10)),
            ]
        };
        let types = [DataType::Integer, DataType::BigInt, TEXT, DataType::Integer];
        let table = TableDef { name: name.into(), ..table(TableKind::Multiset, &types) };
        load(database, &table, &Vec::from_iter((0..rows).map(&mut row))).unwrap();
    }
}

const JOINS: &[&str] = &[
    "SELECT t.c0, u.c0, u.c2 FROM t JOIN u ON t.c1 = u.c1",
    "SELECT t.c0, u.c0 FROM t LEFT JOIN u ON t.c2 = u.c2 AND t.c3 > u.c3",
    "SELECT t.c0, u.c0 FROM t LEFT JOIN u ON t.c0 = u.c1",
    "SELECT t.c0, u.c0 FROM u LEFT JOIN t ON t.c0 = u.c0 AND t.c3 < 5",
    "SELECT t.c0, u.c0, u.c2 FROM t FULL JOIN u ON t.c1 = u.c1 AND t.c3 <> u.c3",
    "SELECT t.c0, u.c0 FROM u FULL JOIN t ON t.c2 = u.c2",
    "SELECT t.c0, u.c0 FROM (SELECT * FROM t WHERE c0 < 40) t FULL JOIN u ON t.c0 > 20 * u.c0",
    "SELECT c0 FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.c1 = t.c1 AND u.c3 > t.c3)",
    "SELECT c0 FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.c2 = t.c2)",
    "SELECT c0 FROM t WHERE c1 NOT IN (SELECT c1 FROM u WHERE c1 > 0)",
    "SELECT c0, CASE WHEN c2 IN (SELECT c2 FROM u) THEN 1 WHEN NOT (c2 IN (SELECT c2 FROM u WHERE c2 > '')) THEN 0 END FROM t",
    "SELECT c0, CASE WHEN NOT (c1 IN (SELECT c1 FROM u)) THEN 0 ELSE 1 END FROM t",
    "SELECT c0, (SELECT u.c2 FROM u WHERE u.c0 = t.c1) FROM t",
    "SELECT t.c0, COUNT(*), MAX(u.c0) FROM t JOIN u ON t.c1 = u.c1 GROUP BY 1",
    "SELECT t.c3, COUNT(*), SUM(v.c0) FROM t JOIN u ON t.c2 = u.c2 LEFT JOIN u v ON v.c1 = u.c0 GROUP BY 1",
    "SELECT t.c0, u.c0, v.c3 FROM t LEFT JOIN u ON t.c2 = u.c2 LEFT JOIN t v ON v.c0 = t.c0",
    "SELECT k, COUNT(*) FROM (SELECT t.c0 FROM t JOIN u ON t.c2 = u.c2 UNION ALL SELECT c0 FROM u) a (k) GROUP BY 1",
    "SELECT t.c0, COUNT(*) FROM t, u WHERE t.c0 < 30 AND t.c0 * u.c3 > u.c0 GROUP BY 1",
    "SELECT c1 FROM t MINUS SELECT c1 FROM u",
    "WITH RECURSIVE r (k, n) AS (SELECT c0, 0 FROM u WHERE c0 < 300
        UNION ALL SELECT t.c0, n + 1 FROM r JOIN t ON t.c1 = k WHERE n < 3) SELECT * FROM r",
];

const GROUPINGS: &[&str] = &[
    "SELECT UPPER(c2), COUNT(*), SUM(c1), MIN(c1) FROM t GROUP BY 1",
    "SELECT c3, COUNT(*), MAX(c2), AVG(c1) FROM t GROUP BY 1",
    "SELECT c0, c2, SUM(c1) FROM t GROUP BY 1, 2",
    "SELECT c0, c1, COUNT(c2), MIN(c2) FROM (SELECT * FROM t UNION ALL SELECT * FROM u) a GROUP BY 1, 2",
    "SELECT COUNT(DISTINCT c1), COUNT(DISTINCT c2), SUM(DISTINCT c0), COUNT(*) FROM t",
    "SELECT c3 MOD 2, COUNT(DISTINCT c1), COUNT(DISTINCT c2), MAX(c0) FROM t GROUP BY 1",
    "SELECT c3, COUNT(DISTINCT c0), COUNT(*) FROM t GROUP BY 1",
    "SELECT c1, COUNT(DISTINCT c2), SUM(DISTINCT c3) FROM t GROUP BY 1",
    "WITH w AS (SELECT c1, COUNT(*) AS n FROM t GROUP BY 1) SELECT * FROM w WHERE n > (SELECT AVG(n) FROM w)",
];

fn rows(session: &mut Session, select: &str) -> Vec<String> {
    let mut rows = query(session, select);
    rows.sort_unstable();
    rows
}

#[test]
fn answers_do_not_depend_on_how_much_stays_in_memory() {
    for seed in (first_seed()..).take(setting("ROWHASH_SPILLS").unwrap_or(6)) {
        let (amps, bytes) = ([1, 5][seed as usize % 2], [0, 0, 150 << 10][seed as usize % 3]);
        let [mut ample, mut tight] =
            [options(amps, AMPLE_MEMORY), spilling_after(bytes, amps)].map(|options| {
                let database = Database::temporary(&options).unwrap();
                fill(&database, seed);
                database.session()
            });
        let (mut random, mut spills) = (Rng::with_seed(seed), 0);
        for select in JOINS.iter().chain(GROUPINGS) {
            // A product join of these tables would take long, and some of the queries have one anyway.
            let (method, geography) = (METHODS[random.usize(..3)], GEOGRAPHIES[random.usize(..3)]);
            let set = format!("SET SESSION JOIN METHOD {method}; SET SESSION JOIN GEOGRAPHY {geography}");
            tight.execute(&set).unwrap();
            let expected = rows(&mut ample, select);
            assert!(
                !expected.is_empty() && rows(&mut tight, select) == expected,
                "seed {seed}: {set}; {select}"
            );
            spills += usize::from(analyze(&mut tight, select).1.bytes_spilled() > 0);
        }
        assert!(spills > if bytes == 0 { JOINS.len() } else { 3 }, "seed {seed}: only {spills} spilled");
        assert_eq!(tight.database().memory_bytes_reserved(), 0);
    }
}

/// With a table `t` of 600 numbers, whose 360,000 pairs take several times 4 MiB in any table.
fn of_pairs(directory: &std::path::Path, spill_bytes: Option<usize>) -> Database {
    let database = Database::open(directory, &Options { spill_bytes, ..options(4, 4 * MIB) }).unwrap();
    let rows = Vec::from_iter((0..600).map(|n| vec![int(n)]));
    load(&database, &table(TableKind::Multiset, &[DataType::Integer]), &rows).unwrap();
    database
}

const PAIRS: &str = "WITH p (x, y) AS (SELECT a.c0 * 1000 + b.c0, b.c0 * 1000 + a.c0 FROM t a, t b)";

#[test]
fn work_of_several_times_the_budget_finishes() {
    let directory = tempfile::tempdir().unwrap();
    let mut session = of_pairs(directory.path(), None).session();
    for (select, answer) in [
        ("SELECT COUNT(*), MAX(n) FROM (SELECT x, y, COUNT(*) AS n FROM p GROUP BY 1, 2) g", "360000|1"),
        ("SELECT COUNT(DISTINCT x), COUNT(DISTINCT y / 2) FROM p", "360000|180000"),
        ("SELECT COUNT(*), SUM(a.y - b.x) FROM p a JOIN p b ON a.x = b.y", "360000|0"),
        ("SELECT COUNT(*), COUNT(a.x) FROM p a FULL JOIN p b ON a.x = b.y + 1", "360600|360000"),
    ] {
        assert_eq!(query(&mut session, &format!("{PAIRS} {select}")), [answer], "{select}");
    }
    #[cfg(target_os = "linux")]
    assert!(crate::support::unnamed_files(directory.path()).is_empty());
}

#[test]
fn a_query_that_would_spill_too_much_is_refused_and_frees_what_it_had() {
    for (limit, remedy) in [(0, "--memory"), (MIB, "--spill")] {
        let directory = tempfile::tempdir().unwrap();
        let mut session = of_pairs(directory.path(), Some(limit)).session();
        let select = format!("{PAIRS} SELECT COUNT(*) FROM (SELECT DISTINCT x, y FROM p) d");
        let error = session.execute(&select).unwrap_err();
        assert_eq!(error.code(), Code::OutOfSpool);
        assert!(error.to_string().contains(remedy), "{error}");
        assert_eq!(query(&mut session, "SELECT COUNT(DISTINCT a.c0 + b.c0) FROM t a, t b"), ["1199"]);
    }
}

/// A file that never has a name while it has rows cannot outlast a crash either.
#[cfg(target_os = "linux")]
#[test]
fn a_cancel_frees_the_files_which_have_no_names() {
    use crate::support::{files, unnamed_files};

    let directory = tempfile::tempdir().unwrap();
    let database = of_pairs(directory.path(), Some(usize::MAX));
    let endless =
        "SELECT COUNT(DISTINCT (a.c0 * 600.0 + b.c0) * 360000 + c.c0 * 600 + d.c0) FROM t a, t b, t c, t d";
    crate::streaming::cancel(&mut database.session(), endless, "ACTIVE", || {
        let started = std::time::Instant::now();
        while unnamed_files(directory.path()).iter().all(|file| file.len() == 0) {
            assert!(started.elapsed().as_secs() < 120, "nothing was spilled");
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        assert!(!files(directory.path()).iter().any(|name| name.starts_with("spool-")));
    });
    assert!(unnamed_files(directory.path()).is_empty());
    assert_eq!(database.memory_bytes_reserved(), 0);
}
