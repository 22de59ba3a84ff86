//! The dictionary, HELP and the errors tell a user nothing of what they have no right on.

use super::{logon, refused, run, warehouse};
use crate::support::query;

const HIDDEN: &str = "
    CREATE USER hidden AS PERM = 1e7;
    CREATE ROLE hidden_role; GRANT hidden_role TO hidden;
    CREATE TABLE hidden.tab (k INTEGER, CONSTRAINT hidden_check CHECK (k > 0));
    CREATE TABLE d.hidden_child (hidden_key INTEGER REFERENCES d.t (k), CHECK (hidden_key > 0))
        PRIMARY INDEX (hidden_key) PARTITION BY RANGE_N(hidden_key BETWEEN 1 AND 9 EACH 1);
    INSERT INTO d.hidden_child VALUES (1);
    COLLECT STATISTICS COLUMN hidden_key ON d.hidden_child;
    CREATE VIEW d.hidden_view AS SELECT * FROM d.hidden_child;
    CREATE VIEW d.front AS SELECT hidden_key AS k FROM d.hidden_view;
    GRANT SELECT ON d.hidden_child TO hidden, hidden_role; GRANT SELECT ON d.t TO hidden;
    GRANT SELECT, DELETE ON d.t TO ann";

#[test]
fn no_view_of_dbc_shows_what_the_user_has_no_right_on() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, HIDDEN);
    let mut ann = logon(&database, "ann");
    let views = "All_RI_Children All_RI_Parents AllRights AllRoleRights AllSpace Children Columns ColumnsJQ ColumnsQ \
        Databases DiskSpace IndexConstraints Indices PartitioningConstraints RoleInfo RoleMembers \
        Stats Table_LevelConstraints Tables TableSize UserGrantedRights Users";
    for view in views.split_whitespace().flat_map(|stem| [stem.to_owned(), format!("{stem}V")]) {
        let tells =
            |session| query(session, &format!("SELECT * FROM dbc.{view}")).concat().contains("hidden");
        assert_eq!([&mut dbc, &mut ann].map(tells), [true, false], "{view}");
    }
    let tables = "SELECT DatabaseName || '.' || TableName FROM dbc.TablesV ORDER BY 1";
    assert_eq!(query(&mut ann, tables), ["ann.own", "d.t"]);
    assert_eq!(
        query(&mut ann, "SELECT DatabaseName FROM dbc.DatabasesV ORDER BY 1"),
        ["ann", "d", "DBC", "Sys_Calendar"]
    );
    assert_eq!(query(&mut ann, "SELECT UserName FROM dbc.UsersV"), ["ann"]);
    assert_eq!(
        query(&mut ann, "SELECT AccessRight FROM dbc.UserRightsV WHERE TableName = 't' ORDER BY 1"),
        ["D", "R"]
    );
    run(&mut dbc, "GRANT EXECUTE ON d.m TO inner_team; GRANT SELECT ON d.v TO spare");
    assert_eq!(query(&mut ann, "SELECT RoleName, TableName FROM dbc.UserRoleRightsV"), ["inner_team|m"]);
    assert_eq!(query(&mut ann, "HELP DATABASE d").len(), 2);
}

#[test]
fn no_error_names_or_quotes_what_the_user_may_not_read() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, HIDDEN);
    run(&mut dbc, "GRANT SELECT, INSERT ON d.front TO ann; GRANT DROP TABLE ON d.t TO ann");
    run(
        &mut dbc,
        "CREATE VIEW empty.w AS SELECT hidden_key AS k FROM d.hidden_child; GRANT SELECT ON empty.w TO ann",
    );
    let mut ann = logon(&database, "ann");
    assert!(!query(&mut ann, "SHOW SELECT k FROM d.front").concat().contains("hidden_child"));
    for (request, number) in [
        ("SELECT * FROM tab", 3807),
        ("SELECT * FROM d.hiden_child", 3807),
        ("SELECT * FROM hiden.tab", 3802),
        ("GRANT SELECT ON own TO hiden", 3802),
        ("SELECT * FROM empty.w", 3523),
        ("DELETE FROM d.t", 2701),
        ("DROP TABLE d.t", 5313),
        ("INSERT INTO d.front VALUES (7)", 2700),
        ("INSERT INTO d.front VALUES (1)", 2802),
        ("INSERT INTO d.front VALUES (-1)", 5317),
    ] {
        let error = refused(&mut ann, request, number).to_string();
        assert!(!error.contains("hidden"), "{request}: {error}");
    }
    assert!(refused(&mut dbc, "SELECT * FROM d.hiden_child", 3807).to_string().contains("hidden_child"));

    run(&mut dbc, "CREATE TABLE d.pay (k INTEGER, j INTEGER, s VARCHAR(9)) UNIQUE PRIMARY INDEX (k, j)");
    run(
        &mut dbc,
        "INSERT INTO d.pay VALUES (4242, 1, 'x4242'), (4242, 2, '7'); GRANT UPDATE, DROP TABLE ON d.pay TO ann",
    );
    for (request, number) in [
        ("UPDATE d.pay SET j = 0", 2801),
        ("CREATE UNIQUE INDEX (k) ON d.pay", 2803),
        ("ALTER TABLE d.pay ADD CHECK (CAST(s AS INTEGER) > 0)", 2621),
    ] {
        let error = refused(&mut ann, request, number).to_string();
        assert!(!error.contains("4242"), "{request}: {error}");
    }
}

#[test]
fn a_condition_is_not_tried_on_the_rows_that_a_view_leaves_out() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "CREATE TABLE d.pay (k INTEGER, who VARCHAR(9), s VARCHAR(9))");
    run(&mut dbc, "INSERT INTO d.pay VALUES (1, 'ann', '7'), (2, 'bob', 'x4242')");
    run(&mut dbc, "CREATE VIEW d.mine AS SELECT k, s FROM d.pay WHERE who = USER");
    run(&mut dbc, "CREATE TABLE d.who AS (SELECT 'ann' AS who) WITH DATA");
    run(&mut dbc, "CREATE VIEW d.joined AS SELECT k, s FROM d.pay JOIN d.who ON pay.who = who.who");
    run(&mut dbc, "CREATE VIEW d.listed AS SELECT k, s FROM d.pay WHERE who IN (SELECT who FROM d.who)");
    let mut ann = logon(&database, "ann");
    for view in ["d.mine", "d.joined", "d.listed"] {
        run(&mut dbc, &format!("GRANT SELECT ON {view} TO ann"));
        assert_eq!(query(&mut ann, &format!("SELECT k FROM {view} WHERE CAST(s AS INTEGER) > 0")), ["1"]);
    }
}
