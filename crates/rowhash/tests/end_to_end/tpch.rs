//! All 22 queries against the published answers for scale 1.

use rowhash::tpch::{Data, queries};
use rowhash::{DataType, Database, Options, Outcome, Value};
use tempfile::TempDir;
use tpchgen::q_and_a::answers_sf1;

use crate::cluster::support::Cluster;

#[test]
fn the_published_answers_come_back_on_1_4_and_7_amps_after_reopening_and_on_three_nodes() {
    let data = Data::generate(1.0).unwrap();
    let (cluster, mut faults) = (Cluster::empty(), Vec::new());
    let mut check_all = |place: &str, execute: &mut dyn FnMut(&str) -> rowhash::Result<Vec<Outcome>>| {
        for (number, sql) in (1..).zip(queries(1.0, 0)) {
            let checked = execute(&sql).map_err(|error| error.to_string()).and_then(|it| check(number, &it));
            faults.extend(checked.err().map(|fault| format!("Q{number} on {place}: {fault}")));
        }
    };
    for amps in [1, 4, 7] {
        let scratch = TempDir::new().unwrap();
        let directory =
            if amps == 4 { cluster.sandbox.0.path().join("node-0") } else { scratch.path().into() };
        let options = Options { amps: Some(amps), ..Options::default() };
        data.load(&Database::open(&directory, &options).unwrap()).unwrap();

        let database = Database::open(&directory, &Options::default()).unwrap();
        assert_eq!(database.amp_map().amp_count(), amps);
        check_all(&format!("{amps} AMPs"), &mut |sql| database.session().execute(sql));
    }

    // The database of four AMPs becomes the first node.
    let mut cluster = cluster.with_nodes(&[4, 2, 2]);
    assert_eq!(cluster.sql(1, "SELECT HASHAMP() + 1"), ["8"]);
    let mut session = cluster.connect(1);
    check_all("three nodes", &mut |sql| session.execute(sql));
    cluster.kill(0);
    check_all("fallback copies", &mut |sql| session.execute(sql));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_seed_fills_every_parameter_and_always_in_the_same_way() {
    assert_eq!(queries(10.0, 1), queries(10.0, 1));
    assert_ne!(queries(10.0, 1), queries(10.0, 2));
    assert!((0..100).flat_map(|seed| queries(10.0, seed)).all(|sql| !sql.contains(':')));
    assert!(queries(10.0, 1)[10].contains("* 0.00001\n"));
}

fn check(number: i32, outcomes: &[Outcome]) -> Result<(), String> {
    let [Outcome::Rows(result)] = outcomes else { return Err("no result".into()) };
    let published = answers_sf1::answer(number).unwrap().lines().filter(|line| !line.trim().is_empty());
    let published: Vec<Vec<&str>> =
        published.skip(1).map(|line| line.split('|').map(str::trim).collect()).collect();
    if result.len() != published.len() {
        return Err(format!("{} rows, expected {}", result.len(), published.len()));
    }
    for (mut row, mut expected) in result.rows().zip(published) {
        // Two published answers are faulty, and DuckDB differs from them in the same way.
        match (number, &mut row[0]) {
            // The keys have lost their last two digits.
            (11, Value::Exact(key)) => *key /= 100,
            // This is a seventh of 2,438,842.38, and is published as 348406.02.
            (17, _) => expected[0] = "348406.05",
            _ => {}
        }
        let mut cells = row.iter().zip(&*result.columns).zip(&expected);
        if row.len() != expected.len() || !cells.all(|((value, column), text)| agrees(value, column.1, text))
        {
            return Err(format!("{row:?}, expected {expected:?}"));
        }
    }
    Ok(())
}

/// The answers are trimmed, and rounded to two decimals with exact halves going either way.
fn agrees(value: &Value, data_type: DataType, published: &str) -> bool {
    match (value, data_type) {
        (Value::Float(value), _) => format!("{value:.2}") == published,
        (Value::Exact(unscaled), DataType::Decimal { scale: scale @ 3.., .. }) => {
            let cent = 10_i128.pow(u32::from(scale) - 2);
            let cents: i128 = published.replace('.', "").parse().unwrap();
            (unscaled - cents * cent).abs() <= cent / 2
        }
        _ => value.display(data_type).to_string().trim() == published,
    }
}
