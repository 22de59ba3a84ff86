//! Random conditions and changes, on a partitioned table and on a plain copy.
//!
//! There are about as many AMPs as rows, so most segments are of one partition and any wrong elimination shows.

use fastrand::Rng;
use rowhash_core::Code;
use rowhash_engine::Session;

use crate::support::*;

const LEVELS: [&str; 10] = [
    "RANGE_N(a BETWEEN 0 AND 19 EACH 4, NO RANGE, UNKNOWN)",
    "RANGE_N(b BETWEEN *, 3 AND 5, 9 EACH 2, 14 AND *, NO RANGE OR UNKNOWN)",
    "RANGE_N(s BETWEEN 'b', 'd' AND 'e', 'g' AND *, NO RANGE, UNKNOWN)",
    "RANGE_N(a + b BETWEEN 0 AND 30 EACH 5, NO RANGE OR UNKNOWN)",
    "CASE_N(a < 5, a IN (7, 9) OR a > 15, a <> 12, NO CASE, UNKNOWN)",
    "CASE_N(s = 'c', b >= 10 AND s < 'f', a IS NULL, NOT (b = 4), NO CASE OR UNKNOWN)",
    "CASE_N(s (CASESPECIFIC) = 'C', s (CASESPECIFIC) > 'd', NO CASE, UNKNOWN)",
    "COALESCE(ABS(b), 0) MOD 5 + 1",
    "HASHBUCKET(HASHROW(s, a)) MOD 7 + 1",
    "COLUMN",
];

fn number(random: &mut Rng) -> String {
    if random.u8(..10) == 0 { "NULL".into() } else { random.i32(-2..22).to_string() }
}

fn word(random: &mut Rng) -> String {
    ["NULL", "'a'", "'b'", "'c'", "'C'", "'c '", "'cc'", "'d'", "'E'", "'ee'", "'g'", "'h'"]
        [random.usize(..12)]
    .into()
}

/// `derived` has the names of some numbers besides the columns.
fn condition(random: &mut Rng, depth: u32, derived: &[String]) -> String {
    if depth > 0 && random.u8(..3) > 0 {
        let [a, b] = [(); 2].map(|()| condition(random, depth - 1, derived));
        return [format!("({a} AND {b})"), format!("({a} OR {b})"), format!("NOT ({a} OR {b})")]
            [random.usize(..5) / 2]
            .clone();
    }
    let (column, value): (&str, fn(&mut Rng) -> String) = match random.usize(..7 + derived.len()) {
        0 | 1 => ("a", number),
        2 | 3 => ("b", number),
        4 | 5 => ("s", word),
        6 => ("s (CASESPECIFIC)", word),
        other => (&derived[other - 7], number),
    };
    match random.usize(..9) {
        0 => format!("{column} IS NULL"),
        1 => format!("{column} IN ({}, {})", value(random), value(random)),
        2 => format!("{column} BETWEEN {} AND {}", value(random), value(random)),
        other => format!("{column} {} {}", ["=", "=", "<>", "<", ">=", ">"][other - 3], value(random)),
    }
}

fn fill(session: &mut Session, random: &mut Rng, levels: &str) {
    let mut row = |id| format!("({id}, {}, {}, {})", number(random), number(random), word(random));
    let rows = Vec::from_iter((0..40).map(&mut row)).join(", ");
    let kinds = ["PRIMARY INDEX (id)", "PRIMARY AMP INDEX (id)", "NO PRIMARY INDEX"];
    let placement = kinds[if levels.contains("COLUMN") { random.usize(1..3) } else { 0 }];
    let request = format!(
        "DROP TABLE IF EXISTS p; DROP TABLE IF EXISTS plain;
         CREATE MULTISET TABLE plain (id INTEGER, a INTEGER, b SMALLINT, s VARCHAR(2)); INSERT INTO plain VALUES {rows};
         CREATE MULTISET TABLE p AS (SELECT * FROM plain) WITH DATA {placement} PARTITION BY ({levels})"
    );
    session.execute(&request).unwrap();
}

/// `@` stands for the table.
#[track_caller]
fn assert_alike(session: &mut Session, request: &str, context: &str) {
    let [own, plain] = ["p", "plain"].map(|table| query(session, &request.replace('@', table)));
    assert_eq!(own, plain, "{request}, with {context}");
}

#[test]
fn elimination_never_changes_an_answer() {
    let database = database(32, AMPLE_MEMORY);
    let mut session = database.session();
    for seed in (first_seed()..).take(setting("ROWHASH_ROUNDS").unwrap_or(12)) {
        let (mut random, mut levels) =
            (Rng::with_seed(seed), vec![LEVELS[seed as usize % (LEVELS.len() - 1)]]);
        levels.extend((0..random.usize(..3)).map(|_| LEVELS[random.usize(..LEVELS.len())]));
        levels.extend((seed % 4 == 3 && !levels.contains(&"COLUMN")).then_some("COLUMN"));
        levels.dedup();
        let context = format!("seed {seed} and {levels:?}");
        fill(&mut session, &mut random, &levels.join(", "));
        let derived = ["PARTITION".into(), format!("PARTITION#L{}", random.usize(1..=levels.len()))];
        for (at, level) in levels.iter().enumerate() {
            let own = if *level == "COLUMN" { "1" } else { level };
            let wrong = format!("SELECT COUNT(*) FROM p WHERE PARTITION#L{} <> {own}", at + 1);
            assert_eq!(query(&mut session, &wrong), ["0"], "{context}");
        }
        for round in 0..30 {
            let [own, other] = [2, 0].map(|depth| condition(&mut random, depth, &[]));
            let request = match round % 10 {
                4 => format!(
                    "DELETE FROM @ WHERE {other} AND {}; SELECT * FROM @ ORDER BY id",
                    condition(&mut random, 0, &[])
                ),
                7 => format!("UPDATE @ SET a = b, b = a WHERE {own}; SELECT * FROM @ ORDER BY id"),
                8 => format!("SELECT id FROM @ WHERE a IN (SELECT b FROM plain WHERE {other}) ORDER BY id"),
                9 => format!("SELECT id FROM @ WHERE s IN (SELECT s FROM plain WHERE {other}) ORDER BY id"),
                _ => format!("SELECT id FROM @ WHERE {own} ORDER BY id"),
            };
            assert_alike(&mut session, &request, &context);
            // Inside CASE a condition rules nothing out.
            let own = condition(&mut random, 1, &derived);
            let [pruned, whole] = [own.clone(), format!("CASE WHEN {own} THEN id ELSE -1 END = id")]
                .map(|it| query(&mut session, &format!("SELECT id FROM p WHERE {it} ORDER BY id")));
            assert_eq!(pruned, whole, "{own}, with {context}");
        }
        assert!(database.check().unwrap().faults.is_empty(), "{context}");
    }
}

#[test]
fn rows_keep_their_places_as_ranges_come_and_go() {
    let database = database(8, AMPLE_MEMORY);
    let (mut session, mut altered) = (database.session(), 0);
    for seed in (first_seed()..).take(setting("ROWHASH_ROUNDS").unwrap_or(8)) {
        let mut random = Rng::with_seed(seed);
        let levels =
            ["a", "b"].map(|column| format!("RANGE_N({column} BETWEEN 4 AND 15 EACH 2, NO RANGE, UNKNOWN)"));
        fill(&mut session, &mut random, &levels.join(", "));
        session.execute("DROP TABLE IF EXISTS saved; CREATE TABLE saved AS plain WITH NO DATA").unwrap();
        for _ in 0..25 {
            let (level, low) = (random.usize(1..=2), 2 * random.i32(-1..11));
            let ranges = match random.u8(..8) {
                0 => "NO RANGE".into(),
                1 => "UNKNOWN".into(),
                _ => format!("BETWEEN {low} AND {} EACH 2", low + 2 * random.i32(0..2) + 1),
            };
            let verb = ["ADD", "DROP"][random.usize(..2)];
            let request =
                format!("ALTER TABLE p MODIFY {verb} RANGE#L{level} {ranges} WITH INSERT INTO saved");
            if let Err(error) = session.execute(&request) {
                assert_eq!(error.code(), Code::BadPartitioning, "{request}: {error}");
                continue;
            }
            altered += 1;
            let context = format!("seed {seed} and {request}");
            let own = condition(&mut random, 1, &[]);
            let both =
                format!("SELECT * FROM @ WHERE {own} AND id NOT IN (SELECT id FROM saved) ORDER BY id");
            assert_alike(&mut session, &both, &context);
            let count = "SELECT COUNT(*), COUNT(DISTINCT id) FROM (SELECT id FROM p UNION ALL SELECT id FROM saved) t";
            assert_eq!(query(&mut session, count), ["40|40"], "{context}");
            let faults = database.check().unwrap().faults;
            assert!(faults.is_empty(), "{faults:?}, with {context}");
        }
    }
    assert!(altered > 40, "{altered}");
}
