//! Random queries on small, awkward tables, checked against each other.
//!
//! For each query and condition p, the rows for p, NOT p and p IS NULL must add up to the rows with no
//! condition, and the unoptimised plan must give the same rows as the optimised one. Every fourth seed spills.

mod queries;

use fastrand::Rng;
use rowhash_engine::{Database, Options, Session};

use self::queries::{Generator, TABLES};
use crate::scripts::{GEOGRAPHIES, METHODS};
use crate::support::{AMPLE_MEMORY, first_seed, lines, options, setting};

const CASES_PER_SEED: usize = 40;
const QUERIES_PER_CASE: usize = 5;

/// Each column's definition and values. The keys 255 and -1 share a row hash, as do 7 and 4294967298.
const COLUMNS: &[(&str, &[&str])] = &[
    ("a BIGINT", &["0", "1", "2", "3", "7", "255", "-1", "4294967298"]),
    ("b SMALLINT", &["0", "1", "2", "3", "-1"]),
    ("s VARCHAR(6)", &["'a'", "'A'", "'a '", "'ab'", "'Ab'", "'b'", "''", "'é'", "'É'"]),
    ("c CHAR(3) CASESPECIFIC", &["'a'", "'A'", "'ab'", "'B'", "''"]),
    ("d DECIMAL(5,2)", &["0", "1", "1.5", "2", "-0.25", "7"]),
    ("n NUMBER", &["0", "1", "1.5", "3", "-1", "255"]),
    ("e DATE", &["DATE '2024-02-29'", "DATE '2024-03-01'", "DATE '2023-12-31'"]),
    (
        "z TIMESTAMP(0) WITH TIME ZONE",
        &[
            "TIMESTAMP '2024-03-01 00:30:00+01:00'",
            "TIMESTAMP '2024-02-29 23:30:00+00:00'",
            "TIMESTAMP '2024-03-01 12:00:00-05:00'",
        ],
    ),
];
const INDEXES: &[&str] = &["a", "a", "b", "s", "a, b", "c", "d", "n", "z"];

fn tables(random: &mut Rng) -> String {
    let mut script = String::new();
    for table in 0..TABLES {
        let (index, is_unique) = (INDEXES[random.usize(..INDEXES.len())], random.u8(..4) == 0);
        // Half of the columns are NOT NULL in some tables, since the optimizer makes use of that.
        let nullable: Vec<_> = COLUMNS.iter().map(|_| table % 2 == 0 || random.bool()).collect();
        let columns = COLUMNS.iter().zip(&nullable);
        let definitions: Vec<_> = (columns.clone())
            .map(|((column, _), &nullable)| format!("{column}{}", if nullable { "" } else { " NOT NULL" }))
            .collect();
        let unique = if is_unique { "UNIQUE" } else { "" };
        script += &format!(
            "CREATE MULTISET TABLE t{table} ({}) {unique} PRIMARY INDEX ({index});\n",
            definitions.join(", ")
        );
        // In a skewed table, about half of the rows have one value in each column. It may be NULL.
        let (is_skewed, mut first) = (random.bool(), None::<Vec<&str>>);
        for _ in 0..[0, 1, 5, 9, 14, 14][random.usize(..6)] {
            let value = |((_, values), &nullable): (&(_, &[&'static str]), &bool)| {
                if nullable && random.u8(..5) == 0 { "NULL" } else { values[random.usize(..values.len())] }
            };
            let mut row: Vec<_> = columns.clone().map(value).collect();
            for (heavy, value) in first.get_or_insert_with(|| row.clone()).iter().zip(&mut row) {
                if is_skewed && random.bool() {
                    *value = heavy;
                }
            }
            script += &format!("INSERT INTO t{table} VALUES ({});\n", row.join(", "));
        }
        if random.bool() {
            script += &format!("COLLECT STATISTICS COLUMN a, COLUMN s, COLUMN (a, b) ON t{table};\n");
        }
    }
    script
}

fn rows(session: &mut Session, sql: &str) -> Result<Vec<String>, String> {
    let outcomes = session.execute(sql).map_err(|error| format!("{sql};\n{error}"))?;
    let mut rows = lines(&outcomes).expect("it is a query");
    rows.sort();
    Ok(rows)
}

/// Says whether the condition split the rows, as it must often do for the check to mean anything.
fn check(optimised: &mut Session, plain: &mut Session, query: &str, condition: &str) -> Result<bool, String> {
    let with = |condition: &str| query.replace("<p>", condition);
    let mut parts = rows(optimised, &with(condition))?;
    let (kept, unoptimised) = (parts.len(), rows(plain, &with(condition))?);
    if parts != unoptimised {
        return Err(format!("{};\noptimised {parts:?}\nunoptimised {unoptimised:?}", with(condition)));
    }
    parts.extend(rows(optimised, &with(&format!("NOT ({condition})")))?);
    parts.extend(rows(optimised, &with(&format!("({condition}) IS NULL")))?);
    parts.sort();
    let whole = rows(optimised, &with("1 = 1"))?;
    if parts != whole {
        return Err(format!("{query};\nwith p as {condition}\nparts {parts:?}\nwhole {whole:?}"));
    }
    Ok(0 < kept && kept < whole.len())
}

/// Gives the number of cases whose condition split the rows.
fn run_seed(seed: u64) -> Result<usize, String> {
    let mut random = Rng::with_seed(seed);
    let amps = [1, 2, 7][random.usize(..3)];
    let spill_after_bytes = (seed % 4 == 3).then_some(0);
    let database =
        Database::temporary(&Options { threads: Some(1), spill_after_bytes, ..options(amps, AMPLE_MEMORY) })
            .unwrap();
    let (mut optimised, mut plain) = (database.session(), database.session());
    let mut script = tables(&mut random);
    if random.u8(..3) > 0 {
        // Tables this small have their heavy values treated apart only if redistribution is forced.
        let geography =
            if random.u8(..3) == 0 { "REDISTRIBUTE" } else { random.choice(GEOGRAPHIES).unwrap() };
        let method = random.choice(METHODS).unwrap();
        script += &format!("SET SESSION JOIN METHOD {method};\nSET SESSION JOIN GEOGRAPHY {geography};\n");
    }
    let mut applied = String::new();
    for statement in script.lines() {
        match optimised.execute(statement) {
            Ok(_) => applied += &format!("{statement}\n"),
            Err(error) => assert_eq!(error.number(), 2801, "{statement}\n{error}"),
        }
    }
    plain.execute("SET SESSION OPTIMIZER OFF").unwrap();
    let mut generator = Generator::new(random);
    (0..CASES_PER_SEED).try_fold(0, |split, _| {
        let (query, condition) = generator.case();
        match check(&mut optimised, &mut plain, &query, &condition) {
            Ok(did_split) => Ok(split + usize::from(did_split)),
            Err(fault) => Err(format!("-- Seed {seed}, {amps} AMPs\n{applied}{fault}")),
        }
    })
}

#[test]
fn random_queries_agree_with_their_parts_and_their_unoptimised_plans() {
    let seeds = setting("ROWHASH_QUERIES").unwrap_or(5000).div_ceil(CASES_PER_SEED * QUERIES_PER_CASE);
    let half =
        |first| (first..seeds).step_by(2).map(|at| run_seed(first_seed() + at as u64)).collect::<Vec<_>>();
    let outcomes = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });
    let mut faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    faults.sort_by_key(|fault| fault.lines().filter(|line| line.contains("SELECT")).map(str::len).max());
    for fault in faults.iter().take(40) {
        println!("{}: {:.150}", fault.lines().next().unwrap(), fault.lines().last().unwrap());
    }
    assert!(faults.is_empty(), "{} of {seeds} seeds failed. The shortest:\n{}", faults.len(), faults[0]);
    let (cases, split) = (seeds * CASES_PER_SEED, outcomes.iter().flatten().sum::<usize>());
    println!("{} queries in {cases} cases; {split} conditions split the rows", cases * QUERIES_PER_CASE);
    assert!(split * 10 > cases, "only {split} of {cases} conditions split the rows");
}
