//! Who may grant, what views and macros lend, how long rights last, roles, and space.

use super::{logon, refused, run, warehouse};
use crate::support::query;

#[test]
fn granting_takes_the_grant_option_or_ownership() {
    let (database, mut dbc) = warehouse();
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| logon(&database, user));
    run(&mut dbc, "GRANT SELECT, INSERT ON d.t TO ann");
    for request in ["GRANT SELECT ON d.t TO bob", "GRANT ALL ON d.t TO bob", "REVOKE SELECT ON d.t FROM ann"]
    {
        refused(&mut ann, request, 3523);
    }
    // Granting it again without the option does not take the option away.
    run(&mut dbc, "GRANT SELECT ON d.t TO ann WITH GRANT OPTION; GRANT SELECT ON d.t TO ann");
    run(&mut ann, "GRANT ALL ON d.t TO bob");
    refused(&mut bob, "INSERT INTO d.t VALUES (3, 0, 0)", 3523);
    run(&mut dbc, "REVOKE GRANT OPTION FOR SELECT ON d.t FROM ann");
    refused(&mut ann, "GRANT SELECT (a) ON d.t TO carl", 5315);
    [&mut ann, &mut bob].into_iter().for_each(|session| run(session, "SELECT * FROM d.t"));

    run(&mut ann, "GRANT SELECT ON own TO bob");
    run(&mut bob, "SELECT * FROM ann.own");
    // Users own what is in them, but not themselves.
    refused(&mut ann, "GRANT CREATE USER ON ann TO ann", 3524);
    refused(&mut ann, "GRANT ABORTSESSION TO ann", 3523);
    run(&mut dbc, "CREATE DATABASE under FROM ann AS PERM = 1e6; CREATE TABLE under.t (k INTEGER)");
    refused(&mut ann, "SELECT * FROM under.t", 3523);
    run(&mut ann, "GRANT SELECT ON under TO ann; SELECT * FROM under.t");
}

#[test]
fn a_revoke_on_an_object_makes_no_exception_to_a_grant_on_its_database() {
    let (database, mut dbc) = warehouse();
    run(
        &mut dbc,
        "GRANT SELECT ON d TO ann; REVOKE SELECT ON d.t FROM ann; CREATE TABLE d.later (k INTEGER)",
    );
    run(&mut logon(&database, "ann"), "SELECT * FROM d.t; SELECT * FROM d.later");
}

#[test]
fn a_grant_to_all_of_a_user_reaches_those_made_later() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "GRANT SELECT ON ann.own TO d WITH GRANT OPTION; GRANT SELECT ON ann.own TO ALL d");
    run(&mut dbc, "CREATE USER dora FROM d AS PERM = 0; CREATE USER eve FROM dora AS PERM = 0");
    let [mut carl, mut dora, mut eve] = ["carl", "dora", "eve"].map(|user| logon(&database, user));
    [&mut carl, &mut dora, &mut eve].into_iter().for_each(|session| run(session, "SELECT * FROM ann.own"));
    refused(&mut dora, "GRANT SELECT ON ann.own TO bob", 3523);
    run(&mut dbc, "REVOKE SELECT ON ann.own FROM ALL dora");
    refused(&mut eve, "SELECT * FROM ann.own", 3523);
    run(&mut carl, "SELECT * FROM ann.own");
}

#[test]
fn the_database_of_a_view_or_macro_needs_the_right_with_grant_option() {
    let (database, mut dbc) = warehouse();
    let mut ann = logon(&database, "ann");
    run(&mut dbc, "CREATE VIEW empty.w AS SELECT k, c FROM d.v; CREATE MACRO empty.n AS (EXEC d.m;)");
    run(&mut dbc, "GRANT ALL ON empty TO ann; GRANT ALL ON d TO empty");
    for (right, request) in [
        ("SELECT ON d.v", "SELECT * FROM empty.w"),
        ("UPDATE (c) ON d.v", "UPDATE empty.w SET c = 0"),
        ("INSERT ON d.v", "INSERT INTO empty.w VALUES (3, 0)"),
        ("DELETE ON d.v", "DELETE FROM empty.w"),
        ("EXECUTE ON d.m", "EXEC empty.n"),
    ] {
        assert!(refused(&mut ann, request, 3523).to_string().contains("an owner referenced by the user"));
        run(&mut dbc, &format!("GRANT {right} TO empty WITH GRANT OPTION"));
        run(&mut ann, request);
    }
    refused(&mut ann, "UPDATE empty.w SET k = 0", 5315);
    refused(&mut ann, "SELECT * FROM d.v", 3523);
}

#[test]
fn a_view_or_macro_of_ones_own_adds_no_right() {
    let (database, mut dbc) = warehouse();
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| logon(&database, user));
    run(&mut dbc, "GRANT SELECT ON d.t TO ann; GRANT CREATE VIEW, CREATE MACRO ON d TO ann");
    run(&mut ann, "CREATE VIEW w AS SELECT * FROM d.t; SELECT * FROM w; GRANT SELECT ON w TO bob");
    run(&mut ann, "CREATE VIEW d.w AS SELECT * FROM d.t; SELECT * FROM d.w");
    run(&mut ann, "CREATE VIEW d.x AS SELECT * FROM own; REPLACE VIEW d.x AS SELECT * FROM d.t");
    run(&mut ann, "CREATE MACRO d.n AS (DROP TABLE d.t;); CREATE MACRO gift AS (GRANT ALL ON d TO ann;)");
    refused(&mut bob, "SELECT * FROM ann.w", 3523);
    for request in [
        "DELETE FROM w",
        "DELETE FROM d.w",
        "DELETE FROM d.x",
        "LOCKING w FOR WRITE",
        "LOCKING ROW FOR WRITE SELECT * FROM w",
        "CREATE VIEW l AS LOCKING d.t FOR EXCLUSIVE SELECT 1 AS x",
        "GRANT SELECT ON d.w TO bob",
        "EXEC d.n",
    ] {
        refused(&mut ann, request, 3523);
    }
    refused(&mut dbc, "EXEC ann.gift", 3524);
    run(&mut dbc, "REVOKE SELECT ON d.t FROM ann");
    refused(&mut ann, "SELECT * FROM w", 3523);
}

#[test]
fn rights_follow_an_object_and_die_with_it() {
    let (database, mut dbc) = warehouse();
    let mut ann = logon(&database, "ann");
    run(&mut dbc, "GRANT SELECT (a) ON d.t TO ann; GRANT SELECT ON d.v TO ann; GRANT EXECUTE ON d.m TO ann");
    run(
        &mut dbc,
        "REPLACE VIEW d.v AS SELECT 1 AS x; RENAME VIEW d.v TO d.w; REPLACE MACRO d.m AS (SELECT 1;)",
    );
    run(&mut dbc, "ALTER TABLE d.t RENAME a TO z, RENAME b TO a, ADD y INTEGER; RENAME TABLE d.t TO d.u");
    assert_eq!(query(&mut ann, "SELECT * FROM d.w; EXEC d.m; SELECT z FROM d.u ORDER BY 1"), ["10", "20"]);
    refused(&mut ann, "SELECT a FROM d.u", 5315);
    run(&mut dbc, "ALTER TABLE d.u DROP z, ADD z INTEGER");
    refused(&mut ann, "SELECT z FROM d.u", 3523);
    run(&mut dbc, "DROP VIEW d.w; CREATE VIEW d.w AS SELECT 1 AS x");
    refused(&mut ann, "SELECT * FROM d.w", 3523);
}

#[test]
fn a_dropped_user_can_do_nothing_and_leaves_nothing_to_a_namesake() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "GRANT SELECT ON d.t TO bob; GRANT spare TO bob");
    let mut old = logon(&database, "bob");
    run(&mut old, "SELECT 1");
    run(&mut dbc, "DROP USER bob; CREATE USER bob AS PERM = 1e6; CREATE TABLE bob.t (k INTEGER)");
    for request in ["SELECT 1", "SELECT * FROM bob.t", "MODIFY USER bob AS PASSWORD = x", "HELP SESSION"] {
        refused(&mut old, request, 3523);
    }
    assert!(old.load("bob.t").is_err());
    let mut new = logon(&database, "bob");
    refused(&mut new, "SELECT * FROM d.t", 3523);
    refused(&mut new, "SET ROLE spare", 3523);
}

#[test]
fn a_role_counts_while_it_is_granted_and_enabled() {
    let (database, mut dbc) = warehouse();
    run(
        &mut dbc,
        "GRANT SELECT ON d.t TO spare; GRANT SELECT ON d.v TO inner_team; GRANT spare, team TO bob",
    );
    let mut bob = logon(&database, "bob");
    run(&mut bob, "SELECT * FROM d.t; SELECT * FROM d.v");
    let shown = "SELECT CURRENT_ROLE, CurrentRole FROM dbc.SessionInfoV WHERE SessionNo = SESSION";
    assert_eq!(query(&mut bob, shown), ["ALL|ALL"]);
    run(&mut bob, "SET SESSION EXACT ON");
    assert!(refused(&mut bob, "SELECT * FROM d.t", 3523).to_string().contains("SET ROLE ALL"));
    assert_eq!(query(&mut bob, "SELECT COALESCE(CURRENT_ROLE, '-')"), ["-"]);
    run(&mut bob, "SET SESSION EXACT OFF");
    run(&mut bob, "MODIFY USER bob AS DEFAULT ROLE = NONE");
    refused(&mut logon(&database, "bob"), "SELECT * FROM d.t", 3523);
    for (choice, role, table, view) in [
        ("spare", "spare", true, false),
        ("TEAM", "team", false, true),
        ("ALL", "ALL", true, true),
        ("NONE", "-", false, false),
    ] {
        assert_eq!(
            query(&mut bob, &format!("SET ROLE {choice}; SELECT COALESCE(CURRENT_ROLE, '-')")),
            [role]
        );
        assert_eq!(
            ["SELECT * FROM d.t", "SELECT * FROM d.v"].map(|it| bob.execute(it).is_ok()),
            [table, view]
        );
    }
    run(&mut bob, "MODIFY USER bob AS DEFAULT ROLE = spare, DEFAULT DATABASE = d");
    let mut bob = logon(&database, "bob");
    run(&mut bob, "SELECT * FROM t");
    refused(&mut bob, "GRANT spare TO carl", 3523);
    run(&mut dbc, "GRANT spare TO bob WITH ADMIN OPTION");
    run(&mut bob, "GRANT spare TO carl; REVOKE spare FROM carl");
    run(&mut dbc, "REVOKE ADMIN OPTION FOR spare FROM bob");
    refused(&mut bob, "DROP ROLE spare", 3523);
    run(&mut bob, "SELECT * FROM t");
    run(&mut dbc, "REVOKE spare FROM bob");
    refused(&mut bob, "SELECT * FROM t", 3523);
    run(&mut dbc, "GRANT spare TO bob; DROP ROLE spare; CREATE ROLE spare; GRANT SELECT ON d.t TO spare");
    refused(&mut bob, "SELECT * FROM t", 3523);
}

#[test]
fn no_right_makes_a_user_dbc() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "GRANT ALL ON dbc TO ann WITH GRANT OPTION");
    let mut ann = logon(&database, "ann");
    refused(&mut ann, "MODIFY USER dbc AS PASSWORD = mine", 3524);
    refused(&mut ann, "REVOKE LOGON ON ALL FROM dbc", 3524);
    run(&mut ann, "CREATE MACRO dbc.n AS (GRANT SELECT ON d TO ann;)");
    refused(&mut ann, "EXEC dbc.n", 3524);
    refused(&mut ann, "CREATE VIEW dbc.w AS SELECT * FROM d.t", 3523);
}

#[test]
fn perm_cannot_be_taken_from_under_rows() {
    let (_database, mut dbc) = warehouse();
    refused(&mut dbc, "MODIFY DATABASE d AS PERM = 1", 3541);
    refused(&mut dbc, "CREATE DATABASE n FROM d AS PERM = 1e8", 3541);
    run(&mut dbc, "DELETE DATABASE d");
    run(&mut dbc, "CREATE DATABASE n FROM d AS PERM = 1e8");
}

#[test]
fn everyone_may_read_the_calendar_and_build_on_it() {
    let (database, mut dbc) = warehouse();
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| logon(&database, user));
    run(
        &mut ann,
        "CREATE VIEW days AS SELECT calendar_date FROM Sys_Calendar.Calendar; GRANT SELECT ON days TO bob",
    );
    assert_eq!(
        query(&mut bob, "SELECT COUNT(*) FROM ann.days WHERE EXTRACT(YEAR FROM calendar_date) = 2000"),
        ["366"]
    );
    refused(&mut ann, "DROP VIEW Sys_Calendar.Calendar", 3523);
    run(&mut dbc, "GRANT SELECT ON Sys_Calendar.Calendar TO ann");
    refused(&mut dbc, "REVOKE SELECT ON Sys_Calendar.Calendar FROM ann", 9900);
}

#[test]
fn a_macro_does_not_copy_out_the_requests_of_whoever_runs_it() {
    let (database, mut dbc) = warehouse();
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| logon(&database, user));
    run(&mut dbc, "CREATE MACRO ann.replaced AS (SELECT 1;)");
    run(
        &mut ann,
        "CREATE MULTISET TABLE kept (n INTEGER, t VARCHAR(10000)); CREATE VIEW later AS SELECT 1 AS n, 'x' AS t;
         CREATE MACRO indirect AS (INSERT INTO kept SELECT * FROM later;);
         REPLACE VIEW later (n, t) AS SELECT 1, QueryText FROM DBC.QryLogV;
         REPLACE MACRO replaced AS (INSERT INTO kept VALUES (1, (SELECT MAX(QueryText) FROM DBC.QryLog)););
         CREATE MACRO sessions AS (INSERT INTO kept SELECT 1, RequestText FROM DBC.SessionInfoV;);
         GRANT EXECUTE ON indirect TO bob; GRANT EXECUTE ON replaced TO bob; GRANT EXECUTE ON sessions TO bob",
    );
    for request in ["EXEC ann.indirect", "EXEC ann.replaced"] {
        run(&mut ann, request);
        refused(&mut bob, request, 3523);
        refused(&mut dbc, request, 3523);
    }
    // It shows bob only his own sessions.
    run(&mut bob, "EXEC ann.sessions");
    refused(&mut dbc, "EXEC ann.sessions", 3523);
    run(&mut dbc, "GRANT MONSESSION TO ann; EXEC ann.indirect; EXEC ann.sessions");
}
