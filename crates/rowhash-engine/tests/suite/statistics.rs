//! What collected statistics do for estimates and plans, and what HELP, SHOW and EXPLAIN say of them.

use rowhash_engine::{Database, Session};

use crate::plans::{analyze, assert_says};
use crate::support::{AMPLE_MEMORY, database, options, query};

const ROWS: u64 = 60_000;
/// A model determines its make, and a trim goes with it, so there are 3,000 combinations and not 900 million.
/// `dealer` 0 has 12 cars, and the others about two.
const CARS: &str = "
    CREATE TABLE car (id INTEGER NOT NULL, make INTEGER, model INTEGER, trim_level INTEGER, dealer INTEGER)
        UNIQUE PRIMARY INDEX (id);
    INSERT INTO car SELECT n, n MOD 300, n MOD 3000, n MOD 1000, CASE WHEN n <= 12 THEN 0 ELSE n / 2 END
    FROM (SELECT day_of_calendar AS n FROM Sys_Calendar.Calendar WHERE day_of_calendar <= 60000) numbers";

fn cars() -> Session {
    let mut session = database(4, AMPLE_MEMORY).session();
    session.execute(CARS).unwrap();
    session
}

/// The confidence and the rows of the last step.
fn estimate(session: &mut Session, select: &str) -> (String, u64) {
    let text =
        Vec::from_iter(query(session, &format!("EXPLAIN {select}")).join(" ").split_whitespace()).join(" ");
    let (confidence, rest) =
        text.rsplit_once("estimated with ").unwrap().1.split_once(" confidence to be ").unwrap();
    (confidence.into(), rest.split(' ').next().unwrap().replace(',', "").parse().unwrap())
}

#[test]
fn statistics_bring_estimates_that_were_far_out_to_within_a_tenth() {
    let mut session = cars();
    let cases = [
        "SELECT make, model, COUNT(*) FROM car GROUP BY 1, 2",
        "SELECT DISTINCT trim_level, model FROM car",
        "SELECT id FROM car WHERE make = 17 AND model = 317",
        "SELECT id FROM car WHERE dealer = 0",
        "SELECT DISTINCT id MOD 5000 FROM car",
        "SELECT a.id FROM car a JOIN car b ON a.make = b.make AND a.model = b.model",
    ];
    let error = |session: &mut Session, select: &str| {
        let actual = query(session, select).len() as f64;
        (estimate(session, select).1 as f64 / actual).ln().abs().exp()
    };
    for select in cases {
        assert!(error(&mut session, select) > 1.2, "{select}");
    }
    let collect = "COLLECT STATISTICS COLUMN (make, model), COLUMN (model, trim_level), COLUMN dealer,
        COLUMN (id MOD 5000) AS batch ON car";
    session.execute(collect).unwrap();
    for select in cases {
        let error = error(&mut session, select);
        assert!(error < 1.1, "{select} is out by {error}");
    }
}

#[test]
fn a_common_value_of_a_primary_index_is_known_by_its_count() {
    let (mut session, select) = (cars(), "SELECT id FROM stock WHERE dealer = 0");
    let stock = "CREATE TABLE stock AS (SELECT dealer, id FROM car) WITH DATA PRIMARY INDEX (dealer)";
    session.execute(stock).unwrap();
    assert_eq!(estimate(&mut session, select), ("low".into(), 2));
    session.execute("COLLECT STATISTICS INDEX (dealer) ON stock").unwrap();
    assert_eq!(estimate(&mut session, select), ("high".into(), 12));
}

#[test]
fn counted_combinations_change_the_plan() {
    let (mut session, select) = (cars(), "SELECT make, model, COUNT(*) FROM car GROUP BY 1, 2");
    assert!(analyze(&mut session, select).1.rows_moved() > ROWS / 2);
    session.execute("COLLECT STATISTICS COLUMN (model, make) ON car").unwrap();
    let (text, profile) = analyze(&mut session, select);
    assert_says(&text, &["partial SUM step"]);
    assert!(profile.rows_moved() <= 2 * 3000);
}

#[test]
fn statistics_that_a_table_has_outgrown_are_passed_over() {
    let (mut session, select) = (cars(), "SELECT DISTINCT make, model FROM car");
    let early = "CREATE TABLE later AS (SELECT * FROM car WHERE id <= 10) WITH DATA;
        COLLECT STATISTICS COLUMN (make, model), COLUMN model ON later; INSERT INTO later SELECT * FROM car WHERE id > 10";
    session.execute(early).unwrap();
    for select in
        [select, "SELECT DISTINCT model FROM car", "SELECT id FROM car WHERE make = 1 AND model = 1"]
    {
        let ((confidence, rows), without) =
            (estimate(&mut session, &select.replace("car", "later")), estimate(&mut session, select));
        assert_eq!(confidence, "low");
        assert!(rows < 2 * without.1 + 30 && without.1 < 2 * rows + 30, "{select}");
    }
    session.execute("COLLECT STATISTICS COLUMN model ON car; UPDATE car SET model = id").unwrap();
    assert!(estimate(&mut session, "SELECT DISTINCT model FROM car").1 > ROWS / 2);
}

#[test]
fn a_sample_stands_for_the_whole_table() {
    let mut session = cars();
    session
        .execute("COLLECT STATISTICS USING SAMPLE 20 PERCENT COLUMN id, COLUMN (make, model) ON car")
        .unwrap();
    for request in ["COLLECT SUMMARY STATISTICS ON car", "COLLECT STATISTICS ON car"] {
        session.execute(request).unwrap();
        let near = "SELECT SampleSizePct, RowCount, (UniqueValueCount + 250) / 500 * 500 FROM DBC.StatsV
            WHERE StatsId > 0 ORDER BY StatsId";
        assert_eq!(query(&mut session, near), ["20.00|60000|60000", "20.00|60000|3000"]);
    }
}

#[test]
fn a_heavy_value_does_not_hide_the_rare_ones_from_a_sample() {
    let mut session = cars();
    let collect = "UPDATE car SET dealer = CASE WHEN id <= 30000 THEN 0 WHEN id > 40000 THEN id END;
        COLLECT STATISTICS USING SAMPLE 20 PERCENT COLUMN dealer ON car";
    session.execute(collect).unwrap();
    let near = "SELECT (UniqueValueCount + 2000) / 4000 * 4000 FROM DBC.StatsV WHERE StatsId > 0";
    assert_eq!(query(&mut session, near), ["20000"]);
}

#[test]
fn explain_says_what_each_estimate_rests_on() {
    let mut session = cars();
    session.execute("COLLECT STATISTICS COLUMN make ON car").unwrap();
    for (confidence, select) in [
        ("high", "SELECT id FROM car"),
        ("high", "SELECT make FROM car WHERE id = 5"),
        ("high", "SELECT id FROM car WHERE make = 5"),
        ("high", "SELECT make, COUNT(*) FROM car GROUP BY 1"),
        ("high", "SELECT COUNT(*) FROM car WHERE model > dealer"),
        ("low", "SELECT id FROM car WHERE model = 5"),
        ("low", "SELECT model, COUNT(*) FROM car GROUP BY 1"),
        ("low", "SELECT a.id FROM car a JOIN car b ON a.model = b.id"),
        ("index join", "SELECT a.id FROM car a JOIN car b ON a.model + a.make = b.id"),
        ("no", "SELECT a.id FROM car a JOIN car b ON a.model = b.id AND a.make < b.dealer"),
        ("no", "SELECT make FROM car GROUP BY 1 HAVING SUM(dealer) > 5"),
    ] {
        assert_eq!(estimate(&mut session, select).0, confidence, "{select}");
    }
}

#[test]
fn help_and_show_tell_what_was_collected_and_show_can_be_run_again() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Database::open(directory.path(), &options(2, AMPLE_MEMORY)).unwrap();
    let schema = r#"CREATE TABLE t (k INTEGER, "a;b" VARCHAR(9), d DATE);
        INSERT INTO t SELECT day_of_calendar, CASE WHEN day_of_calendar > 1 THEN 'it''s );' END, calendar_date
        FROM Sys_Calendar.Calendar WHERE day_of_calendar <= 1500;
        COLLECT STATISTICS COLUMN k, COLUMN ("a;b", EXTRACT(YEAR FROM d)) AS "in year" ON t"#;
    open().session().execute(schema).unwrap();
    // First from the log, and then from a checkpoint.
    for _ in 0..2 {
        let database = open();
        let mut session = database.session();
        let plain = query(&mut session, "SHOW STATISTICS ON t").concat();
        let targets = "    COLUMN (k),\n    COLUMN (\"a;b\", EXTRACT(YEAR FROM d)) AS \"in year\"";
        assert_eq!(plain, format!("COLLECT STATISTICS\n{targets}\n    ON DBC.t;"));
        let values = query(&mut session, "SHOW STATISTICS VALUES ON t").concat();
        assert_says(
            &values,
            &["/* NumOfRows             */ 1500", "/* BiasedValAndFreq[1]   */ 'it''s );', 1901, 365"],
        );
        for script in [plain, values] {
            session.execute(&format!("DROP STATISTICS ON t; {script}")).unwrap();
            let help = query(&mut session, "HELP STATISTICS t");
            let counts = Vec::from_iter(help.iter().map(|row| &row["yy/mm/dd|hh:mm:ss|".len()..]));
            assert_eq!(counts, ["1,500|*", "1,500|k", "6|a;b,EXTRACT(YEAR FROM d)"]);
        }
        database.checkpoint().unwrap();
    }
}
