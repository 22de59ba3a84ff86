//! Whose rights a procedure has. None gives a caller what its creator could not grant.

use rowhash_engine::{Database, Session};

use super::{logon, refused, run, warehouse};
use crate::support::query;

const READ: &str = "SELECT SUM(a) INTO n FROM d.t";
const DYNAMIC: &str = "CREATE PROCEDURE ann.does (request VARCHAR(200)) EXECUTE IMMEDIATE request";

fn sessions() -> (Database, [Session; 3]) {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "GRANT CREATE PROCEDURE ON ann TO ann; GRANT CREATE PROCEDURE ON bob TO bob");
    run(&mut dbc, "GRANT CREATE PROCEDURE ON empty TO ann");
    let [ann, bob] = ["ann", "bob"].map(|user| logon(&database, user));
    (database, [dbc, ann, bob])
}

#[test]
fn each_statement_on_a_procedure_takes_its_right() {
    let (_database, [mut dbc, mut ann, mut bob]) = sessions();
    refused(&mut ann, "CREATE PROCEDURE d.p () BEGIN END", 3524);
    refused(&mut ann, "CREATE PROCEDURE empty.p () SQL SECURITY OWNER BEGIN END", 3524);
    run(&mut ann, "CREATE PROCEDURE p () SQL SECURITY OWNER BEGIN END");
    run(&mut dbc, "GRANT EXECUTE ON ann TO bob");
    for request in ["CALL ann.p ()", "DROP PROCEDURE ann.p", "REPLACE PROCEDURE ann.p () BEGIN END"] {
        refused(&mut bob, request, 3523);
    }
    run(&mut ann, "GRANT EXECUTE ON PROCEDURE p TO bob");
    run(&mut bob, "CALL ann.p ()");
    run(&mut ann, "REVOKE EXECUTE PROCEDURE ON p FROM bob");
    refused(&mut bob, "CALL ann.p ()", 3523);
}

#[test]
fn a_caller_gets_only_what_the_creator_could_grant_now() {
    for security in ["DEFINER", "CREATOR", "OWNER"] {
        let (_database, [mut dbc, mut ann, mut bob]) = sessions();
        run(&mut ann, &format!("CREATE PROCEDURE p (OUT n INTEGER) SQL SECURITY {security} {READ}"));
        run(&mut ann, "GRANT EXECUTE PROCEDURE ON p TO bob");
        refused(&mut dbc, "CALL ann.p (n)", 3523);
        run(&mut dbc, "GRANT SELECT ON d.t TO ann");
        assert_eq!(query(&mut ann, "CALL p (n)"), ["30"]);
        refused(&mut bob, "CALL ann.p (n)", 3523);
        run(&mut dbc, "GRANT SELECT ON d.t TO ann WITH GRANT OPTION");
        assert_eq!(query(&mut bob, "CALL ann.p (n)"), ["30"]);
        refused(&mut bob, "SELECT * FROM d.t", 3523);
        run(&mut dbc, "REVOKE GRANT OPTION FOR SELECT ON d.t FROM ann");
        refused(&mut bob, "CALL ann.p (n)", 3523);

        // Nor does the creator, by calling it through another's procedure or macro.
        run(
            &mut bob,
            "CREATE PROCEDURE outer_ (OUT n INTEGER) CALL ann.p (n); CREATE MACRO m AS (CALL ann.p (n);)",
        );
        run(&mut bob, "GRANT EXECUTE PROCEDURE ON outer_ TO ann; GRANT EXECUTE ON m TO ann");
        run(&mut ann, "GRANT EXECUTE PROCEDURE ON p TO bob WITH GRANT OPTION");
        refused(&mut ann, "CALL bob.outer_ (n)", 3523);
        refused(&mut ann, "EXEC bob.m", 3523);
    }
}

#[test]
fn the_database_needs_the_right_too_unless_the_security_is_creator() {
    let (_database, [mut dbc, mut ann, mut bob]) = sessions();
    run(&mut dbc, "GRANT SELECT ON d.t TO ann WITH GRANT OPTION; GRANT EXECUTE PROCEDURE ON empty TO bob");
    run(&mut ann, &format!("CREATE PROCEDURE empty.definer (OUT n INTEGER) {READ}"));
    run(&mut ann, &format!("CREATE PROCEDURE empty.creator (OUT n INTEGER) SQL SECURITY CREATOR {READ}"));
    assert_eq!(query(&mut bob, "CALL empty.creator (n)"), ["30"]);
    refused(&mut bob, "CALL empty.definer (n)", 3523);
    run(&mut dbc, "GRANT SELECT ON d.t TO empty");
    assert_eq!(query(&mut bob, "CALL empty.definer (n)"), ["30"]);

    // Whoever replaces it becomes its creator in this.
    run(&mut dbc, "GRANT DROP PROCEDURE ON empty TO bob");
    run(&mut bob, &format!("REPLACE PROCEDURE empty.creator (OUT n INTEGER) SQL SECURITY CREATOR {READ}"));
    refused(&mut bob, "CALL empty.creator (n)", 3523);
}

#[test]
fn an_invokers_rights_are_those_of_whatever_calls_it() {
    let (_database, [mut dbc, mut ann, _]) = sessions();
    run(&mut ann, &format!("CREATE PROCEDURE p (OUT n INTEGER) SQL SECURITY INVOKER {READ}"));
    run(&mut ann, "CREATE PROCEDURE q (OUT n INTEGER) CALL p (n); CREATE MACRO m AS (CALL p (n);)");
    assert_eq!(query(&mut dbc, "CALL ann.p (n)"), ["30"]);
    refused(&mut dbc, "CALL ann.q (n)", 3523);
    refused(&mut dbc, "EXEC ann.m", 3523);
}

#[test]
fn a_procedure_takes_nothing_from_its_caller_and_leaves_nothing_with_them() {
    let (_database, [mut dbc, mut ann, mut bob]) = sessions();
    run(&mut ann, &format!("{DYNAMIC}; GRANT EXECUTE PROCEDURE ON does TO bob"));
    refused(&mut dbc, "CALL ann.does ('GRANT SELECT ON d.t TO ann')", 3523);
    refused(&mut dbc, "CALL ann.does ('BACKUP DATABASE TO ''nowhere''')", 3706);
    refused(&mut bob, "CALL ann.does ('MODIFY USER bob AS PASSWORD = taken')", 3524);
    refused(&mut bob, "CALL ann.does ('MODIFY USER ann AS PASSWORD = taken')", 3524);
    refused(&mut bob, &format!("CALL ann.does ('ABORT SESSION {}')", dbc.state().number), 3523);

    run(
        &mut bob,
        "CALL ann.does ('CREATE TABLE seen AS (SELECT UserName, USER AS u FROM DBC.QryLogV) WITH DATA')",
    );
    assert_eq!(query(&mut ann, "SELECT DISTINCT UserName, u FROM seen"), ["ann|bob"]);
    refused(&mut bob, "SELECT * FROM ann.seen", 3523);
    assert_eq!(query(&mut bob, "SELECT DATABASE"), ["bob"]);

    run(&mut ann, "CREATE TABLE keys (k INTEGER) UNIQUE PRIMARY INDEX (k); INSERT INTO keys VALUES (4242)");
    let error = refused(
        &mut bob,
        "CALL ann.does ('INSERT INTO keys SELECT MAX(k) FROM keys; UPDATE keys SET k = 1; INSERT INTO keys VALUES (1)')",
        2801,
    );
    assert!(error.to_string().contains("More is told only"), "{error}");
}
