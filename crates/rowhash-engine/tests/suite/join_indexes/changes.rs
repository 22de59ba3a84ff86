//! Random changes to tables that have every kind of index, beside a copy that has none.

use fastrand::Rng;
use rowhash_engine::Session;

use crate::support::{AMPLE_MEMORY, database, first_seed, query, setting};

const TABLES: &str = "
    CREATE MULTISET TABLE a (k INTEGER, g INTEGER, t VARCHAR(3), n DECIMAL(5,1), f FLOAT) @;
    CREATE MULTISET TABLE b (k INTEGER, g INTEGER, t VARCHAR(3), n DECIMAL(5,1), f FLOAT) PRIMARY INDEX (k);
    CREATE TABLE c (k INTEGER, g INTEGER, t VARCHAR(3), n DECIMAL(5,1), f FLOAT) UNIQUE PRIMARY INDEX (k);
    CREATE TABLE d (d INTEGER); INSERT INTO d VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8);
    CREATE TABLE seq AS (SELECT x.d * 81 + y.d * 9 + z.d + 1 AS i FROM d x, d y, d z) WITH DATA";

/// Each seed has one of them for table `a`.
const DESIGNS: [&str; 5] = [
    "PRIMARY INDEX (k)",
    "PRIMARY INDEX (k) PARTITION BY RANGE_N(g BETWEEN 0 AND 8 EACH 2, UNKNOWN) INDEX (g)",
    "NO PRIMARY INDEX",
    "PRIMARY INDEX (t, g)",
    "PRIMARY AMP (k) PARTITION BY COLUMN",
];

/// A select list, the rest of the SELECT, and how the index is stored.
const INDEXES: [[&str; 3]; 16] = [
    ["g, t, n, ROWID", "FROM a", "PRIMARY INDEX (g) ORDER BY VALUES (n) INDEX (t)"],
    ["t, n * 2 AS twice", "FROM a WHERE g > 3", "PRIMARY AMP (t) PARTITION BY COLUMN"],
    ["n, t, ROWID AS r", "FROM b", "NO PRIMARY INDEX PARTITION BY COLUMN"],
    [
        "g, k",
        "FROM c",
        "PRIMARY INDEX (g) PARTITION BY RANGE_N(k BETWEEN 0 AND 50 EACH 9, NO RANGE, UNKNOWN)",
    ],
    ["a.t, a.n, c.t AS u", "FROM a JOIN c ON a.g = c.k", "PRIMARY INDEX (u)"],
    ["a.g, b.t, a.ROWID", "FROM a, b WHERE a.k = b.k AND a.n < b.n", ""],
    ["a.g, a.t, c.k, c.n", "FROM a LEFT JOIN c ON a.g = c.k AND c.n > 1", ""],
    ["c.g, a.t, b.n", "FROM b JOIN a ON a.k = b.k RIGHT JOIN c ON a.k = c.k", ""],
    ["c.t, a.g, b.n", "FROM c LEFT JOIN (a LEFT JOIN b ON a.k = b.k) ON c.g = a.k", ""],
    ["x.t, y.n", "FROM c x JOIN c y ON x.g = y.k", ""],
    ["x.t, y.n", "FROM c x LEFT JOIN c y ON x.k = y.g", ""],
    ["g, t, SUM(n) AS s, COUNT(n) AS c", "FROM a GROUP BY 1, 2", "PRIMARY INDEX (t)"],
    ["g, MIN(n) AS low, MAX(n) AS high, SUM(f) AS s", "FROM b GROUP BY 1", ""],
    ["COUNT(*) AS c, SUM(g) AS s", "FROM a WHERE t <> 'b'", ""],
    ["c.g, SUM(a.n) AS s, COUNT(a.k) AS c, MAX(a.n) AS m", "FROM c LEFT JOIN a ON a.g = c.k GROUP BY 1", ""],
    ["x.g, SUM(y.n) AS s, MIN(y.g) AS m", "FROM c x JOIN c y ON x.g = y.k GROUP BY 1", ""],
];

/// Beside each index's own query. They tell spellings apart, and join and group in other ways.
const QUERIES: [&str; 12] = [
    "SELECT k, t || '.', f FROM a WHERE g = 5",
    "SELECT t || '.', n * 2 FROM a WHERE g IN (4, 6)",
    "SELECT a.t || '.', c.n FROM a JOIN c ON a.g = c.k AND c.n > 1 WHERE a.g = 4",
    "SELECT a.t || '.', c.n FROM a LEFT JOIN c ON a.g = c.k AND c.n > 1 WHERE a.g = 4",
    "SELECT a.g, COUNT(*) FROM a LEFT JOIN c ON a.g = c.k AND c.n > 1 WHERE c.k IS NULL GROUP BY 1",
    "SELECT a.f, b.t || '.' FROM a, b WHERE a.k = b.k AND a.n < b.n AND a.g = 2",
    "SELECT CAST(t || '.' AS VARCHAR(4) CASESPECIFIC), AVG(n), COUNT(*) FROM a GROUP BY 1",
    "SELECT COUNT(*), COUNT(t), COUNT(DISTINCT t), SUM(n), MIN(g) FROM a WHERE t LIKE 'a'",
    "SELECT c.k, SUM(a.n), COUNT(*) FROM a LEFT JOIN c ON a.g = c.g GROUP BY 1",
    "SELECT g, SUM(n) FROM a GROUP BY ROLLUP (g)",
    "SELECT k FROM c WHERE n > (SELECT MIN(n) FROM b WHERE b.g = c.g)",
    "SELECT SUM(a.n), COUNT(*) FROM c JOIN a ON a.g = c.k",
];

/// The columns after `k`, from a number.
fn values(i: &str) -> String {
    let text = format!(
        "CASE {i} MOD 7 WHEN 0 THEN 'a' WHEN 1 THEN 'A' WHEN 2 THEN 'a ' WHEN 3 THEN NULL ELSE 'b' END"
    );
    format!("NULLIF({i} MOD 9, 8), {text}, NULLIF({i} MOD 13, 5) - 3.5, {i} MOD 5")
}

fn change(random: &mut Rng) -> String {
    let (table, k, i) = (["a", "b", "c"][random.usize(..3)], random.i32(0..12), random.i32(0..900));
    let filter = [format!("k = {k}"), format!("k = {k}"), format!("g = {k}"), format!("k MOD 5 = {k} MOD 5")];
    let filter = &filter[random.usize(..4)];
    let new = format!("k NOT IN (SELECT k FROM {table} WHERE k IS NOT NULL AND '{table}' = 'c')");
    match random.u8(..24) {
        0..8 => format!("INSERT INTO {table} VALUES (NULLIF({k}, 11), {})", values(&i.to_string())),
        8..11 => {
            let count = [9, 30, 600][random.usize(..3)];
            let rows = format!("SELECT i + {k} - 1 AS k, i + {i} AS j FROM seq WHERE i <= {count}");
            format!("INSERT INTO {table} SELECT k, {} FROM ({rows}) x WHERE {new}", values("j"))
        }
        11..15 => format!("DELETE {table} WHERE {filter}"),
        15..17 => format!("UPDATE {table} SET g = (g + {i}) MOD 9, n = -n WHERE {filter}"),
        17..19 => format!("UPDATE {table} SET t = UPPER(t), f = f + 1 WHERE {filter}"),
        19 => format!("UPDATE {table} SET k = k + 1 WHERE {filter}"),
        20 => format!(
            "UPDATE {table} SET n = 2 WHERE k = {k} ELSE INSERT {table} ({k}, {})",
            values(&i.to_string())
        ),
        21 => format!("BT; DELETE {table} WHERE {filter}; UPDATE a SET g = 1 WHERE k = {k}; ROLLBACK"),
        22 => format!("DELETE {table} WHERE k > {i}"),
        _ => format!("DELETE {table} {}", if i % 3 == 0 { "ALL" } else { "WHERE k > 40" }),
    }
}

fn sorted(session: &mut Session, select: &str) -> Vec<String> {
    let mut rows = query(session, select);
    rows.sort();
    rows
}

#[test]
fn every_kind_follows_random_changes_and_no_answer_differs() {
    let own =
        INDEXES.iter().filter(|[items, ..]| !items.contains("ROWID") && !items.starts_with("g, t, SUM"));
    let queries = Vec::from_iter(
        own.map(|[items, rest, _]| format!("SELECT {items} {rest}")).chain(QUERIES.map(String::from)),
    );
    let mut used = 0;
    for seed in (first_seed()..).take(setting("ROWHASH_JOIN_INDEX_SEEDS").unwrap_or(2)) {
        let (mut random, amps) = (Rng::with_seed(seed), [3, 1][seed as usize % 2]);
        let (indexed, plain) = (database(amps, AMPLE_MEMORY), database(2, AMPLE_MEMORY));
        let mut sessions = [indexed.session(), plain.session()];
        let tables = TABLES.replace('@', DESIGNS[seed as usize % DESIGNS.len()]);
        sessions.iter_mut().for_each(|session| _ = session.execute(&tables).unwrap());
        for (number, [items, rest, storage]) in INDEXES.iter().enumerate() {
            let create = format!("CREATE JOIN INDEX ji{number} AS SELECT {items} {rest} {storage}");
            sessions[0].execute(&create).unwrap_or_else(|error| panic!("{create}: {error}"));
        }
        sessions[0].execute("CREATE HASH INDEX ji_hash (g, n) ON b BY (g) ORDER BY VALUES (n)").unwrap();
        sessions[0].execute("SET SESSION INDEXES ALWAYS").unwrap();
        for turn in 0..30 {
            let change = change(&mut random);
            let [own, expected] =
                sessions.each_mut().map(|it| it.execute(&change).map(drop).map_err(|it| it.to_string()));
            assert_eq!(own.is_ok(), expected.is_ok(), "seed {seed}, turn {turn}: {change}: {own:?}");
            let faults = indexed.check().unwrap().faults;
            assert!(faults.is_empty(), "seed {seed}, turn {turn}: {change}: {faults:?}");
            for select in (0..3).map(|_| &queries[random.usize(..queries.len())]) {
                let [own, expected] = sessions.each_mut().map(|session| sorted(session, select));
                assert_eq!(own, expected, "seed {seed}, turn {turn}: {select}");
                used += usize::from(
                    query(&mut sessions[0], &format!("EXPLAIN {select}")).concat().contains("DBC.ji"),
                );
            }
        }
    }
    assert!(used > 120, "only {used} queries read an index");
}
