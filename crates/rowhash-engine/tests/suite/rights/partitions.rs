//! A partition's number, and the rows that DROP RANGE saves, show no more than their columns do.

use super::*;

#[test]
fn derived_columns_and_saved_rows_need_the_right_to_read_them() {
    let (database, mut dbc) = warehouse();
    run(
        &mut dbc,
        "CREATE TABLE d.p (k INTEGER, a INTEGER) PRIMARY INDEX (k) PARTITION BY RANGE_N(a BETWEEN 1 AND 9 EACH 1);
         INSERT INTO d.p VALUES (1, 1), (2, 5); GRANT SELECT (k), DELETE, DROP TABLE ON d.p TO ann",
    );
    let save = "ALTER TABLE d.p MODIFY DROP RANGE BETWEEN 1 AND 1 WITH INSERT INTO";
    let requests =
        ["SELECT PARTITION FROM d.p", "DELETE FROM d.p WHERE p.PARTITION#L1 = 5", &format!("{save} ann.own")];
    requests.iter().for_each(|request| assert_eq!(attempt(&database, request), Some(5315), "{request}"));
    run(&mut dbc, "GRANT SELECT (a) ON d.p TO ann; CREATE TABLE d.other (k INTEGER, a INTEGER)");
    requests.iter().for_each(|request| assert_eq!(attempt(&database, request), None, "{request}"));
    assert_eq!(attempt(&database, &format!("{save} d.other")), Some(3523));
}
