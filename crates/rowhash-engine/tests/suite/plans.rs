//! What moves and what stays: the promises that hashing makes, read off EXPLAIN and the profile.

mod indexes;

use rowhash_engine::{Outcome, Session};
use rowhash_plan::Profile;

use crate::support::{AMPLE_MEMORY, database, query};

const EMPLOYEES: u64 = 10_000;
const DEPARTMENTS: u64 = 100;

fn company(amps: usize) -> Session {
    let mut session = database(amps, AMPLE_MEMORY).session();
    let request = "
        CREATE TABLE digit (d INTEGER NOT NULL);
        INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE TABLE Department (DeptID INTEGER NOT NULL, Budget INTEGER) UNIQUE PRIMARY INDEX (DeptID);
        INSERT INTO Department SELECT a.d * 10 + b.d, b.d FROM digit a, digit b;
        CREATE TABLE Employee (EmpID INTEGER NOT NULL, DeptID INTEGER) UNIQUE PRIMARY INDEX (EmpID);
        INSERT INTO Employee SELECT a.DeptID * 100 + b.DeptID, b.DeptID FROM Department a, Department b;
        CREATE TABLE Badge (EmpID INTEGER NOT NULL, Door INTEGER) PRIMARY INDEX (EmpID);
        INSERT INTO Badge SELECT EmpID, d FROM Employee, digit WHERE d < 3";
    session.execute(request).unwrap();
    session
}

pub fn one_line(lines: &[String]) -> String {
    lines.iter().flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ")
}

/// The explanation on one line, and the measurements.
pub fn analyze(session: &mut Session, select: &str) -> (String, Profile) {
    let text = one_line(&query(session, &format!("EXPLAIN {select}")));
    let Some(Outcome::Rows(result)) = session.execute(&format!("EXPLAIN ANALYZE {select}")).unwrap().pop()
    else {
        panic!("not a query")
    };
    (text, result.profile.unwrap())
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no \"{phrase}\" in: {text}");
    }
}

#[test]
fn redistribution_moves_no_row_of_the_table_indexed_on_the_join_column() {
    let mut session = company(4);
    let misplaced = "SELECT COUNT(*) FROM Employee
        WHERE HASHAMP(HASHBUCKET(HASHROW(EmpID))) <> HASHAMP(HASHBUCKET(HASHROW(DeptID)))";
    let misplaced: u64 = query(&mut session, misplaced)[0].parse().unwrap();
    assert!(misplaced > EMPLOYEES / 2);
    for method in ["AUTO", "MERGE", "HASH"] {
        session
            .execute(&format!("SET SESSION JOIN GEOGRAPHY REDISTRIBUTE; SET SESSION JOIN METHOD {method}"))
            .unwrap();
        let join = "SELECT EmpID, Budget FROM Employee e JOIN Department d ON e.DeptID = d.DeptID";
        let (text, profile) = analyze(&mut session, join);
        assert_says(&text, &["redistributed by the hash code of (e.DeptID) to all AMPs"]);
        assert_eq!(text.matches("redistributed").count() + text.matches("duplicated").count(), 1, "{text}");
        // Exactly the employees who are not on their department's AMP move, so nothing else does.
        assert_eq!(profile.rows_moved(), misplaced);
        assert_eq!(profile.steps.last().unwrap().rows_per_amp.iter().sum::<u64>(), EMPLOYEES);
    }
}

#[test]
fn a_redistributed_spool_is_sorted_for_a_merge_join() {
    let mut session = company(4);
    session.execute("SET SESSION JOIN METHOD MERGE").unwrap();
    let (text, _) =
        analyze(&mut session, "SELECT EmpID, Budget FROM Employee e, Department d WHERE e.DeptID = d.DeptID");
    assert_says(&text, &["SORT to order Spool 1 by row hash", "joined using a merge join"]);
}

#[test]
fn a_small_table_is_duplicated_so_that_the_large_one_stays() {
    let join = "SELECT EmpID, Budget FROM Employee e JOIN Department d ON e.DeptID = d.DeptID";
    let (text, profile) = analyze(&mut company(4), join);
    assert_says(&text, &["from DBC.Department", "duplicated on all AMPs", "dynamic hash join"]);
    assert_eq!(profile.rows_moved(), 3 * DEPARTMENTS);
}

#[test]
fn tables_with_the_same_primary_index_join_with_no_row_moved() {
    for amps in [1, 4, 7] {
        let (text, profile) = analyze(
            &mut company(amps),
            "SELECT DeptID, Door FROM Employee e JOIN Badge b ON e.EmpID = b.EmpID",
        );
        assert_says(
            &text,
            &["by way of a RowHash match scan", "joined using a merge join", "built locally on the AMPs"],
        );
        assert_eq!((profile.steps.len(), profile.rows_moved()), (1, 0));
        assert_eq!(profile.steps[0].rows_per_amp.iter().sum::<u64>(), 3 * EMPLOYEES);
    }
}

#[test]
fn a_merge_join_skips_the_rows_that_no_hash_reaches() {
    let join = "SELECT Door FROM Employee e JOIN Badge b ON e.EmpID = b.EmpID WHERE DeptID = 7";
    let (_, profile) = analyze(&mut company(4), join);
    assert_eq!(profile.rows_skipped(), 3 * (EMPLOYEES - EMPLOYEES / DEPARTMENTS));
}

#[test]
fn a_primary_index_value_reaches_one_amp_and_only_its_rows() {
    let mut session = company(4);
    let (text, profile) = analyze(&mut session, "SELECT DeptID FROM Employee WHERE EmpID = 1234");
    assert_says(
        &text,
        &["single-AMP RETRIEVE step", "the unique primary index", "with no residual conditions"],
    );
    let neighbours = "SELECT COUNT(*) - 1 FROM Employee
        WHERE HASHAMP(HASHBUCKET(HASHROW(EmpID))) = HASHAMP(HASHBUCKET(HASHROW(1234)))";
    assert_eq!(profile.steps[0].rows_read, 1);
    assert_eq!([profile.rows_skipped().to_string()], *query(&mut session, neighbours));
    let (text, profile) = analyze(&mut session, "SELECT COUNT(*) FROM Badge WHERE EmpID = 1234 AND Door > 0");
    assert_says(&text, &["single-AMP", "by way of the primary index", "with a residual condition of"]);
    assert_eq!((profile.steps.len(), profile.steps[0].rows_read), (1, 3));
}

#[test]
fn grouping_on_the_primary_index_needs_no_exchange() {
    let (text, profile) =
        analyze(&mut company(4), "SELECT EmpID, Door / 2, COUNT(*) FROM Badge GROUP BY 1, 2");
    assert_says(&text, &["SUM step to aggregate from DBC.Badge", "computed locally"]);
    assert_eq!((profile.steps.len(), profile.rows_moved()), (1, 0));
}

#[test]
fn other_groups_are_finished_on_the_amp_that_they_hash_to() {
    let mut session = company(4);
    let (text, profile) = analyze(&mut session, "SELECT DeptID, COUNT(*) FROM Employee GROUP BY 1");
    assert_says(&text, &["partial SUM step", "computed globally"]);
    assert!(profile.rows_moved() <= 4 * DEPARTMENTS, "only subtotals travel");
    let owned = query(
        &mut session,
        "SELECT COUNT(*) FROM Department GROUP BY HASHAMP(HASHBUCKET(HASHROW(DeptID))) ORDER BY HASHAMP(HASHBUCKET(HASHROW(DeptID)))",
    );
    assert_eq!(profile.steps[1].rows_per_amp.iter().map(u64::to_string).collect::<Vec<_>>(), owned);
}

#[test]
fn a_joins_keys_filter_the_scan_under_a_correlated_total() {
    let select = "SELECT DeptID FROM Department d
        WHERE Budget = 0 AND DeptID * 100 < (SELECT MAX(EmpID) FROM Employee e WHERE e.DeptID = d.DeptID)";
    let (text, _) = analyze(&mut company(4), select);
    assert_says(
        &text,
        &["partial SUM step to aggregate from DBC.Employee", "filtering e.DeptID by the keys of Spool 1"],
    );
}

#[test]
fn the_order_in_which_tables_are_written_does_not_matter() {
    let mut session = company(4);
    let mut steps = |from: &str| {
        let conditions = "e.EmpID = b.EmpID AND e.DeptID = d.DeptID AND d.Budget = g.d AND g.d < 1";
        let (text, profile) = analyze(&mut session, &format!("SELECT Door FROM {from} WHERE {conditions}"));
        assert!(!text.contains("product join"), "{text}");
        profile.steps.iter().map(|step| step.rows_read).collect::<Vec<_>>()
    };
    assert_eq!(
        steps("Badge b, digit g, Department d, Employee e"),
        steps("digit g, Employee e, Badge b, Department d")
    );
}

#[test]
fn top_without_an_order_stops_reading() {
    let (_, profile) = analyze(&mut company(4), "SELECT TOP 1 Door FROM Badge");
    assert!(profile.steps[0].rows_read < EMPLOYEES);
}

#[test]
fn a_subquery_sees_the_very_rows_that_top_picked() {
    let select =
        "SELECT (SELECT COUNT(*) FROM digit WHERE d < x.EmpID) FROM (SELECT TOP 5 EmpID FROM Badge) x";
    let (text, _) = analyze(&mut company(4), select);
    assert_eq!(text.matches("from DBC.Badge").count(), 1, "{text}");
}

#[test]
fn a_join_on_a_skewed_index_and_another_column_hashes_both() {
    let mut session = company(4);
    let skewed = "CREATE MULTISET TABLE skewed (k INTEGER, v INTEGER) PRIMARY INDEX (k);
        INSERT INTO skewed SELECT EmpID * (EmpID MOD 2), EmpID FROM Employee";
    session.execute(skewed).unwrap();
    let (text, _) =
        analyze(&mut session, "SELECT COUNT(*) FROM skewed a JOIN skewed b ON a.k = b.k AND a.v = b.v");
    assert_says(&text, &["hash join"]);
}

#[test]
fn explain_reports_table_locks_and_the_change() {
    let mut session = company(4);
    let mut explain = |statement: &str| one_line(&query(&mut session, &format!("EXPLAIN {statement}")));
    let delete = "LOCKING TABLE digit FOR ACCESS DELETE FROM Badge WHERE Door IN (SELECT d FROM digit)";
    let locks = "1) First, we lock DBC.digit for access, and we lock DBC.Badge for write.";
    assert_says(
        &explain(delete),
        &[locks, "MERGE DELETE to DBC.Badge", "Finally, we send out an END TRANSACTION step"],
    );
    assert!(
        explain("SELECT Door FROM Badge WHERE EmpID = 1")
            .starts_with("1) First, we do a single-AMP RETRIEVE step")
    );
}

#[test]
fn windows_and_distinct_on_the_primary_index_move_no_row() {
    let mut session = company(4);
    for select in [
        "SELECT RANK() OVER (PARTITION BY EmpID ORDER BY Door) FROM Badge",
        "SELECT COUNT(*) OVER (PARTITION BY Door, EmpID) FROM Badge",
        "SELECT ROW_NUMBER() OVER (ORDER BY 1) FROM Badge",
        "SELECT DISTINCT EmpID FROM Badge",
        "SELECT EmpID FROM Badge UNION SELECT EmpID FROM Employee",
    ] {
        let (text, profile) = analyze(&mut session, select);
        assert_eq!((profile.steps.len(), profile.rows_moved()), (1, 0), "{text}");
    }
}

#[test]
fn windows_and_groupings_share_an_exchange() {
    let mut session = company(4);
    for select in [
        "SELECT RANK() OVER (PARTITION BY DeptID ORDER BY EmpID), RANK() OVER (PARTITION BY DeptID ORDER BY EmpID DESC) FROM Employee",
        "SELECT SUM(COUNT(*)) OVER (PARTITION BY DeptID) FROM Employee GROUP BY DeptID",
    ] {
        let (text, _) = analyze(&mut session, select);
        assert_says(&text, &["STAT FUNCTION step"]);
        assert_eq!(text.matches("redistributed").count(), 1, "{text}");
    }
}

#[test]
fn a_union_is_totalled_without_being_stored_and_is_reached_by_conditions_and_keys() {
    let mut session = company(4);
    let union = "(SELECT EmpID, DeptID FROM Employee UNION ALL SELECT EmpID, Door FROM Badge) u";
    let (_, profile) = analyze(&mut session, &format!("SELECT DeptID, COUNT(*) FROM {union} GROUP BY 1"));
    assert_eq!(profile.steps.len(), 2);
    assert!(profile.rows_moved() <= 2 * DEPARTMENTS, "only subtotals travel");
    let (_, profile) = analyze(&mut session, &format!("SELECT DeptID FROM {union} WHERE EmpID = 7"));
    assert_eq!(profile.steps[0].rows_read, 4);
    let (text, _) =
        analyze(&mut session, &format!("SELECT EmpID FROM {union} JOIN digit ON DeptID = d WHERE d / 2 = 0"));
    assert_eq!(text.matches("by the keys of Spool 1").count(), 2, "{text}");
}

#[test]
fn a_dear_with_query_is_copied_for_readers_whose_keys_cut_it_down() {
    let with = "WITH pair AS (SELECT a.EmpID FROM Employee a JOIN Employee b ON a.DeptID = b.DeptID)";
    let select =
        "SELECT d FROM digit WHERE d IN (SELECT EmpID FROM pair) AND d + 1 IN (SELECT EmpID FROM pair)";
    let (text, profile) = analyze(&mut company(4), &format!("{with} {select}"));
    let spooled: u64 = profile.steps.iter().flat_map(|step| &step.rows_per_amp).sum();
    assert!(spooled < EMPLOYEES * EMPLOYEES / DEPARTMENTS / 10, "{spooled} rows in: {text}");
}

#[test]
fn rows_are_subtotalled_before_they_meet_a_table_that_only_describes_them() {
    let select =
        "SELECT Budget, SUM(CASE WHEN Budget > 5 THEN Door END), COUNT(CASE WHEN Budget < 2 THEN Door END)
        FROM Badge JOIN Department ON Door = DeptID GROUP BY 1";
    let (text, _) = analyze(&mut company(4), select);
    let (subtotals, join) = (text.find("Badge.Door)"), text.find("joined using"));
    assert!(subtotals.is_some() && subtotals < join, "{text}");
}

#[test]
fn keys_that_were_expected_to_be_all_there_filter_once_they_turn_out_few() {
    // These 100 employees are all in one department, which no estimate sees.
    let select = "SELECT DeptID, n FROM (SELECT DeptID, COUNT(*) n FROM Employee GROUP BY 1) staff
        WHERE DeptID IN (SELECT DeptID FROM Employee WHERE EmpID MOD 100 = 7 GROUP BY 1)";
    let (text, profile) = analyze(&mut company(4), select);
    let spooled: u64 = profile.steps.iter().flat_map(|step| &step.rows_per_amp).sum();
    assert!(!text.contains("filtering") && spooled < 2 * DEPARTMENTS, "{spooled} rows in: {text}");
}

#[test]
fn a_with_query_is_scanned_once_and_only_for_the_rows_that_are_read() {
    let mut session = company(4);
    let with = "WITH w AS (SELECT EmpID, DeptID FROM Employee), unused AS (SELECT Door FROM Badge)";
    let select = "SELECT a.EmpID FROM w a, w b WHERE a.EmpID = b.EmpID AND a.DeptID = 1 AND b.DeptID < 3";
    let (text, profile) = analyze(&mut session, &format!("{with} {select}"));
    assert_eq!(text.matches("from DBC.Employee").count(), 1, "{text}");
    assert!(!text.contains("Badge"), "{text}");
    assert_eq!(profile.steps[0].rows_per_amp.iter().sum::<u64>(), 3 * EMPLOYEES / DEPARTMENTS);
    let (text, _) = analyze(&mut session, &format!("{with} SELECT DeptID FROM w WHERE EmpID = 5"));
    assert_says(&text, &["single-AMP RETRIEVE step"]);
}

#[test]
fn a_recursion_reads_its_table_once_however_many_rounds_it_has() {
    let select = "WITH RECURSIVE chain (id) AS (SELECT d FROM digit WHERE d = 0
        UNION ALL SELECT EmpID FROM Employee, chain WHERE EmpID - 1 = id) SELECT id FROM chain";
    let (text, profile) = analyze(&mut company(4), select);
    assert_says(&text, &["If one or more rows are inserted into Spool"]);
    assert_eq!(profile.steps.last().unwrap().rows_per_amp.iter().sum::<u64>(), EMPLOYEES);
    assert!(profile.steps.iter().map(|step| step.rows_read).sum::<u64>() < 6 * EMPLOYEES, "{text}");
}

#[test]
fn a_recursion_that_never_ends_is_stopped() {
    let mut session = database(4, 16 << 20).session();
    session.execute("CREATE TABLE two (n INTEGER); INSERT INTO two VALUES (1), (2)").unwrap();
    for (from, number) in [("r", 9901), ("r, two", 2646)] {
        let select = format!(
            "WITH RECURSIVE r (x) AS (SELECT n FROM two WHERE n = 1 UNION ALL SELECT x FROM {from}) SELECT COUNT(*) FROM r"
        );
        let error = session.execute(&select).err().unwrap();
        assert_eq!(error.number(), number);
        assert_says(&error.to_string(), &["recursive query"]);
    }
}

#[test]
fn a_sample_is_drawn_on_all_amps_and_moves_no_row() {
    let (text, profile) = analyze(&mut company(4), "SELECT Door FROM Badge SAMPLE 20000");
    assert_says(&text, &["all-AMPs SAMPLING step"]);
    assert_eq!((profile.steps.len(), profile.rows_moved()), (1, 0));
    assert_eq!(profile.steps[0].rows_per_amp.iter().sum::<u64>(), 20_000);
    assert!(profile.steps[0].rows_per_amp.iter().all(|&rows| rows > 4000));
}

#[test]
fn all_compares_with_the_greatest_value_alone() {
    let select = "SELECT EmpID FROM Employee WHERE EmpID >= ALL (SELECT EmpID FROM Badge)";
    let (_, profile) = analyze(&mut company(4), select);
    assert!(profile.rows_moved() < 10);
}

#[test]
fn without_the_optimizer_nothing_is_pushed_down_or_reordered() {
    let mut session = company(4);
    session.execute("SET SESSION OPTIMIZER OFF").unwrap();
    let (text, _) =
        analyze(&mut session, "SELECT Budget FROM digit, Department WHERE d = DeptID AND DeptID = 1");
    assert_says(&text, &["JOIN step from DBC.digit", "product join, with a join condition of (\"(1=1)\")"]);
    assert!(!text.contains("filtering") && !text.contains("primary index"), "{text}");
}

#[test]
fn a_full_join_with_no_equality_runs_on_all_amps() {
    let select = "SELECT EmpID, d FROM Employee FULL JOIN digit ON DeptID < d";
    let (text, profile) = analyze(&mut company(4), select);
    assert!(!text.contains("gathered"), "{text}");
    assert!(profile.steps.last().unwrap().rows_per_amp.iter().all(|&rows| rows > 1000));
}

#[test]
fn texts_of_one_table_are_grouped_by_its_key_first() {
    let mut session = company(4);
    let names = "CREATE TABLE Person (EmpID INTEGER NOT NULL, Given VARCHAR(20), Family VARCHAR(20))
        UNIQUE PRIMARY INDEX (EmpID);
        INSERT INTO Person SELECT EmpID, TRIM(DeptID), TRIM(EmpID / 200) FROM Employee;
        CREATE MULTISET TABLE Visit (Door INTEGER, EmpID INTEGER) PRIMARY INDEX (Door);
        INSERT INTO Visit SELECT Door + EmpID, EmpID FROM Badge;
        SET SESSION JOIN GEOGRAPHY DUPLICATE";
    session.execute(names).unwrap();
    let totals =
        "SELECT Given, Family, COUNT(*) n FROM Visit v JOIN Person p ON v.EmpID = p.EmpID GROUP BY 1, 2";
    assert_says(&analyze(&mut session, totals).0, &["where the rows are, grouping by (p.EmpID)"]);
    // Two people have each name, and each has three visits.
    assert_eq!(query(&mut session, &format!("SELECT n, COUNT(*) FROM ({totals}) t GROUP BY 1")), ["6|5000"]);
}
