//! A password is stored only as a verifier, and is repeated nowhere.

use rowhash_core::rights::Secret;
use rowhash_engine::{Client, Database};
use rowhash_sql::ast::{Definition, Statement};
use rowhash_sql::{parse, without_passwords};

use super::{logon, refused, run, warehouse};
use crate::support::{AMPLE_MEMORY, options};

#[test]
fn a_password_is_read_as_it_was_written() {
    for (written, password) in [
        ("s3Cr!t#", "s3Cr!t#"),
        ("123abc", "123abc"),
        (r#""a, ""b"";""#, r#"a, "b";"#),
        ("'It''s'", "It's"),
        (r#""NULL""#, "NULL"),
    ] {
        let statements = parse(&format!("MODIFY USER ann AS PASSWORD = {written}, PERM = 0")).unwrap();
        let [Statement::Define(definition)] = &statements[..] else { panic!() };
        let Definition::ModifyDatabase { options, .. } = &**definition else { panic!() };
        assert_eq!(options.password, Some(Some(Secret(password.into()))));
        assert!(!format!("{statements:?}").contains(password));
    }
}

#[test]
fn verifiers_outlast_the_process_and_only_users_have_them() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Database::open(directory.path(), &options(1, AMPLE_MEMORY)).unwrap();
    let database = open();
    assert_eq!(database.verifier("dbc"), None);
    database.set_password("dbc", "one").unwrap();
    run(&mut database.session(), "CREATE USER ann AS PERM = 0 PASSWORD = two; CREATE DATABASE d AS PERM = 0");
    let before = ["DBC", "ANN"].map(|user| database.verifier(user).unwrap());
    assert!(before.iter().all(|verifier| verifier.starts_with("SCRAM-SHA-256$4096:")));
    run(&mut database.session(), "MODIFY USER ann AS SPOOL = 1e9; COMMENT ON USER dbc IS 'x'");
    drop(database);

    let database = open();
    assert_eq!(["dbc", "ann"].map(|user| database.verifier(user).unwrap()), before);
    run(&mut logon(&database, "ann"), "MODIFY USER ann AS PASSWORD = three");
    assert!(database.verifier("ann").is_some_and(|verifier| verifier != before[1]));
    run(&mut database.session(), "MODIFY USER ann AS PASSWORD = NULL");
    assert_eq!(database.verifier("ann"), None);
    for name in ["d", "Sys_Calendar", "nobody"] {
        assert!(
            database.set_password(name, "x").is_err()
                && database.session_of(name, Client::default()).is_err()
        );
    }
}

#[test]
fn revoke_logon_keeps_a_user_out() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "REVOKE LOGON ON ALL FROM ann");
    assert_eq!(database.session_of("ann", Client::default()).err().map(|error| error.number()), Some(8017));
    run(&mut dbc, "GRANT LOGON ON ALL TO ann");
    run(&mut logon(&database, "ann"), "SELECT 1");
    refused(&mut dbc, "REVOKE LOGON ON ALL FROM dbc", 3523);
}

#[test]
fn neither_an_error_nor_the_text_for_a_log_repeats_a_password() {
    let (_database, mut dbc) = warehouse();
    let starts = [
        "CREATE USER n AS PERM = 0, PASSWORD = ",
        "create user n as password ",
        "CREATE USR n AS PASSWORD=",
        "CREATE USER \"n AS PASSWORD = ",
        "CREATE USER n AS PERM = PASSWORD ",
        "CREATE USER n IDENTIFIED BY ",
        "CREATE DATABASE n AS PASSWORD = ",
        "MODIFY USER nobody AS /* ; */ PASSWORD = ",
        "ALTER USER ann WITH PASSWORD ",
        "CREATE ROLE n LOGIN PASSWORD ",
        "SELECT 1 MODIFY USER ann AS PASSWORD = ",
        "CREATE MACRO n AS (SELECT 1; MODIFY USER ann AS PASSWORD = ",
        "USING (x INTEGER) MODIFY USER ann AS PASSWORD = ",
        ".LOGON host/ann,",
    ];
    let passwords = [
        "zzz", "\"zzz\"", "'zzz'", "\"zzz", "zzz zzz", "zzz;zzz", "zzz,zzz", "zzz--zzz", "zzz)zzz",
        "zzz'zzz", "é zzz",
    ];
    for (start, password) in starts.iter().flat_map(|start| passwords.map(|password| (start, password))) {
        for end in ["", ", PERM = 0", ";)"] {
            let request = format!("{start}{password}{end}");
            assert!(!without_passwords(&request).contains("zzz"), "{request}");
            run(&mut dbc, "BT");
            let outcome = dbc.execute(&request);
            assert!(!format!("{outcome:?}").contains("zzz"), "{request}: {outcome:?}");
            run(&mut dbc, "ROLLBACK");
        }
    }
}

#[test]
fn the_rest_of_a_request_is_left_as_it_is() {
    let request =
        "CREATE USER n AS PASSWORD = \"a;b\", PERM = 0; SELECT password FROM users WHERE password = 1";
    assert_eq!(without_passwords(request), request.replace("\"a;b\"", "***"));
}

#[test]
fn a_password_that_is_commented_out_is_blanked_too() {
    for (request, blanked) in [
        ("/* password = zzz */ SELECT 1", "/* password = ****/ SELECT 1"),
        (
            "SELECT 1 -- MODIFY USER a AS PASSWORD=zzz;\n, 2 --PASSWORD = zzz",
            "SELECT 1 -- MODIFY USER a AS PASSWORD=***\n, 2 --PASSWORD = ***",
        ),
        ("MODIFY USER a AS PASSWORD = zzz /* PASSWORD = zzz */", "MODIFY USER a AS PASSWORD = ***"),
        ("SELECT 1 /* no password here */", "SELECT 1 /* no password here */"),
    ] {
        assert_eq!(without_passwords(request), blanked);
    }
}
