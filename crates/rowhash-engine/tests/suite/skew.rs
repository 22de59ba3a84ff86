//! Heavy values and NULLs in join keys: where their rows go, read off EXPLAIN and the profile.

use rowhash_engine::Session;
use rowhash_plan::Profile;

use crate::plans::{analyze, assert_says};
use crate::support::{AMPLE_MEMORY, database, query};

const ROWS: u64 = 20_000;
const SKEWED: &str = "to qualify skewed rows";
const PARTNERS: &str = "to qualify rows matching skewed rows of the skewed relation";

/// Half of `fact`'s rows have one value in `heavy`, and NULL in `sparse`. `dim` has a row for each of its ids.
fn warehouse(amps: usize, geography: &str) -> Session {
    let mut session = database(amps, AMPLE_MEMORY).session();
    let request = format!(
        "CREATE TABLE dim (id INTEGER NOT NULL, twin INTEGER) UNIQUE PRIMARY INDEX (id);
        INSERT INTO dim SELECT day_of_calendar, day_of_calendar FROM Sys_Calendar.Calendar WHERE day_of_calendar <= {ROWS};
        CREATE TABLE fact (id INTEGER NOT NULL, even INTEGER, heavy INTEGER, sparse INTEGER) UNIQUE PRIMARY INDEX (id);
        INSERT INTO fact SELECT id, {ROWS} + 1 - id, CASE WHEN id MOD 2 = 0 THEN 7 ELSE {ROWS} - id END,
            CASE WHEN id MOD 2 = 1 THEN id + 1 END FROM dim;
        SET SESSION JOIN GEOGRAPHY {geography}"
    );
    session.execute(&request).unwrap();
    session
}

#[track_caller]
fn assert_even(profile: &Profile, text: &str) {
    for step in &profile.steps {
        let (most, all) = (step.rows_per_amp.iter().max().unwrap(), step.rows_per_amp.iter().sum::<u64>());
        assert!(most * 4 <= all * 5 / 4 + 40, "{:?} in {text}", step.rows_per_amp);
    }
}

#[test]
fn heavy_rows_stay_and_their_partners_are_duplicated_in_every_kind_of_join() {
    let mut session = warehouse(4, "REDISTRIBUTE");
    for method in ["MERGE", "HASH"] {
        session.execute(&format!("SET SESSION JOIN METHOD {method}")).unwrap();
        for from in [
            "fact f JOIN dim d ON f.heavy = d.id",
            "fact f JOIN dim d ON f.heavy = d.twin",
            "fact f JOIN dim d ON f.heavy + 1 = d.twin",
            "fact f JOIN dim d ON f.heavy = d.twin AND f.heavy / 2 = d.twin / 2",
            "(SELECT id, COALESCE(sparse, 1) AS k FROM fact) f JOIN dim d ON f.k = d.id",
            "fact f LEFT JOIN dim d ON f.heavy = d.id AND f.id > d.twin",
            "dim d LEFT JOIN fact f ON f.heavy = d.id",
            "fact f FULL JOIN dim d ON f.heavy = d.id",
            "dim d FULL JOIN fact f ON f.heavy = d.twin",
            "fact f WHERE heavy IN (SELECT twin FROM dim)",
            "fact f WHERE NOT EXISTS (SELECT 1 FROM dim WHERE twin = heavy)",
            "fact f WHERE heavy NOT IN (SELECT twin FROM dim)",
        ] {
            let (text, profile) = analyze(&mut session, &format!("SELECT f.id FROM {from}"));
            assert_says(&text, &[SKEWED, PARTNERS, "with remaining rows"]);
            assert_even(&profile, &text);
        }
    }
    let (text, profile) = analyze(&mut session, "SELECT f.id FROM fact f JOIN dim d ON f.heavy = d.id");
    assert_says(&text, &["with a condition of (\"f.heavy IN (:*)\")"]);
    assert!(profile.rows_moved() < ROWS / 2, "{text}");
}

#[test]
fn a_split_is_chosen_only_where_it_helps() {
    let mut session = warehouse(4, "AUTO");
    let (text, profile) = analyze(&mut session, "SELECT f.id FROM fact f FULL JOIN dim d ON f.heavy = d.id");
    assert_says(&text, &[SKEWED]);
    assert_even(&profile, &text);
    for from in ["fact f JOIN dim d ON f.heavy = d.id", "dim d LEFT JOIN fact f ON f.heavy = d.id"] {
        let (text, profile) = analyze(&mut session, &format!("SELECT f.id, twin FROM {from}"));
        // A duplicated spool is even too.
        assert_even(&profile, &text);
    }
    for from in [
        "fact f FULL JOIN dim d ON f.even = d.id",
        "(SELECT * FROM fact WHERE id MOD 2 = 1) f FULL JOIN dim d ON f.heavy = d.id",
        "(SELECT heavy, COUNT(*) AS id FROM fact GROUP BY 1) f FULL JOIN dim d ON f.heavy = d.twin",
        "fact f JOIN dim d ON f.heavy = d.id AND d.twin < 50",
    ] {
        let (text, _) = analyze(&mut session, &format!("SELECT f.id FROM {from}"));
        assert!(!text.contains("split"), "{text}");
    }
    let (text, _) = analyze(&mut warehouse(1, "REDISTRIBUTE"), "SELECT 1 FROM fact JOIN dim ON heavy = twin");
    assert!(!text.contains("split"), "{text}");
}

#[test]
fn null_keys_stay_if_their_rows_are_kept_and_are_otherwise_left_out() {
    let mut session = warehouse(4, "REDISTRIBUTE");
    for (from, phrase) in [
        ("fact f JOIN dim d ON sparse = d.id", "f.sparse is NULL are left out"),
        ("dim d LEFT JOIN fact f ON sparse = d.id", "f.sparse is NULL are left out"),
        ("fact f LEFT JOIN dim d ON sparse = d.id", "f.sparse is NULL stay on their AMPs"),
        ("dim d FULL JOIN fact f ON sparse = d.id", "f.sparse is NULL stay on their AMPs"),
        // These NULLs are in no table.
        (
            "fact f LEFT JOIN dim d ON f.id = d.id AND d.twin < 100 LEFT JOIN dim e ON d.twin = e.id",
            "d.twin is NULL stay on their AMPs",
        ),
    ] {
        let (text, profile) = analyze(&mut session, &format!("SELECT f.id FROM {from}"));
        assert_says(&text, &[phrase]);
        assert_even(&profile, &text);
    }
}

#[test]
fn null_keys_stay_on_the_way_to_a_unique_secondary_index_too() {
    let mut session = warehouse(4, "AUTO");
    session.execute("CREATE UNIQUE INDEX (twin) ON dim; SET SESSION INDEXES ALWAYS").unwrap();
    let from = "FROM fact f LEFT JOIN dim d ON sparse = twin";
    let (text, profile) = analyze(&mut session, &format!("SELECT f.id, d.id {from}"));
    assert_says(&text, &["nested join", "f.sparse is NULL stay on their AMPs"]);
    assert_even(&profile, &text);
    let counts = query(&mut session, &format!("SELECT COUNT(*), COUNT(d.id) {from}"));
    assert_eq!(counts, [format!("{ROWS}|{}", ROWS / 2)]);
}

#[test]
fn a_subquery_sends_a_heavy_value_only_once() {
    let select = "SELECT id FROM dim WHERE twin IN (SELECT heavy FROM fact)";
    let (text, profile) = analyze(&mut warehouse(4, "REDISTRIBUTE"), select);
    assert_says(&text, &["Repeats of skewed values are left out"]);
    assert_even(&profile, &text);
}

#[test]
fn the_workers_share_the_rows_of_a_heavy_primary_index_value() {
    let mut session = warehouse(4, "AUTO");
    let lump = "CREATE MULTISET TABLE lump AS (SELECT heavy AS k, f.id FROM fact f, dim d WHERE d.id <= 15) WITH DATA
        PRIMARY INDEX (k)";
    session.execute(lump).unwrap();
    for join in ["JOIN", "LEFT JOIN"] {
        let total = format!("SELECT COUNT(k), SUM(twin + lump.id) FROM dim {join} lump ON k = dim.id");
        let (text, profile) = analyze(&mut session, &total);
        assert_says(&text, &["JOIN step from DBC.dim", "merge join"]);
        // Each of two workers gives a subtotal of its morsels, and another of its slices of the heavy value.
        assert_eq!(profile.steps[0].rows_per_amp.iter().sum::<u64>(), 4, "{text}");
        let expected = query(&mut session, "SELECT COUNT(*), SUM(k + id) FROM lump");
        for setting in
            ["METHOD HASH", "GEOGRAPHY DUPLICATE", "GEOGRAPHY REDISTRIBUTE", "GEOGRAPHY AUTO", "METHOD AUTO"]
        {
            session.execute(&format!("SET SESSION JOIN {setting}")).unwrap();
            assert_eq!(query(&mut session, &total), expected, "{join} with {setting}");
        }
    }
    // Its rows are spooled by several workers, and are one group again afterwards.
    let twice = "WITH w AS (SELECT k, id FROM lump) SELECT COUNT(*), MAX(n), (SELECT COUNT(*) FROM w)
        FROM (SELECT COUNT(*) AS n FROM w GROUP BY k) sizes";
    assert_eq!(query(&mut session, twice), [format!("{}|{}|{}", ROWS / 2, 15 * (ROWS / 2 + 1), 15 * ROWS)]);
}
