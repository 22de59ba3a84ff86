//! Heavy join values across nodes.

use super::scripts::runner::{Connection, run};
use super::support::Cluster;

const ROWS: u64 = 40_000;

#[test]
fn the_joins_of_skewed_tables_are_right_when_they_are_split() {
    let script =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../rowhash-engine/tests/sql/skew.slt");
    for method in ["MERGE", "HASH"] {
        let cluster = Cluster::start(&[3, 2, 2]);
        let connect = || {
            let mut session = cluster.connect(1);
            Connection(Box::new(move |sql| session.execute(sql)))
        };
        run(&script, &["cluster"], (method, "REDISTRIBUTE"), connect).unwrap();
    }
}

#[test]
fn heavy_rows_and_nulls_stay_on_their_nodes_with_no_hint() {
    let cluster = Cluster::start(&[2, 2]);
    let schema = format!(
        "CREATE TABLE dim AS (SELECT day_of_calendar AS id, calendar_date, day_of_year, month_of_year, year_of_calendar
            FROM Sys_Calendar.Calendar WHERE day_of_calendar <= {ROWS}) WITH DATA UNIQUE PRIMARY INDEX (id);
        CREATE TABLE fact AS (SELECT id, CASE WHEN id MOD 2 = 0 THEN 7 ELSE {ROWS} - id END AS heavy,
            CASE WHEN id MOD 2 = 1 THEN id + 1 END AS sparse FROM dim) WITH DATA UNIQUE PRIMARY INDEX (id)"
    );
    cluster.sql(0, &schema);
    for (join, phrase) in [
        ("JOIN dim d ON heavy = d.id", "to qualify skewed rows"),
        ("LEFT JOIN dim d ON sparse = d.id", "is NULL stay on their AMPs"),
    ] {
        let lines = cluster.sql(1, &format!("EXPLAIN ANALYZE SELECT f.id, d.* FROM fact f {join}"));
        let text = Vec::from_iter(lines.iter().flat_map(|line| line.split_whitespace())).join(" ");
        assert!(text.contains(phrase), "{text}");
        for counts in text.split("rows per AMP: ").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let counts =
                Vec::from_iter(counts.split(" | ").map(|it| it.replace(',', "").parse::<u64>().unwrap()));
            let mean = counts.iter().sum::<u64>() / 4;
            assert!(counts.iter().all(|count| count.abs_diff(mean) <= mean / 10), "{text}");
        }
    }
}
