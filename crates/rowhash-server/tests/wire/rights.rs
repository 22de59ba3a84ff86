//! Rights on the paths that only the server has, and what one user's connection can learn of or do to another's.

use std::io::Read;

use postgres::{Client, SimpleQueryMessage};

use crate::support::{PASSWORD, Served, kinds, startup};

type Outcome = Result<(), Box<dyn std::error::Error>>;
type Path = fn(&mut Client) -> Outcome;

/// A server, and connections of dbc and of ann, who has the role `team` and no DEFAULT ROLE.
fn warehouse() -> (Served, Client, Client) {
    let served = Served::new();
    let mut dbc = served.client();
    let schema = format!(
        "CREATE DATABASE d AS PERM = 1e8;
         CREATE USER ann FROM d AS PERM = 1e6, PASSWORD = '{PASSWORD}';
         CREATE USER bob FROM d AS PERM = 0;
         CREATE ROLE team; GRANT team TO ann;
         CREATE MULTISET TABLE d.t (k INTEGER, a INTEGER);
         INSERT INTO d.t VALUES (1, 10), (2, 20);
         CREATE VIEW d.v AS SELECT k, a FROM d.t WHERE k = 1 OR k > 2;
         CREATE MACRO d.m AS (SELECT a FROM d.t;);
         CREATE TABLE ann.own (k INTEGER)"
    );
    dbc.batch_execute(&schema).unwrap();
    let ann = served.client_of("ann", PASSWORD).unwrap();
    (served, dbc, ann)
}

/// The first value of each row, with `-` for NULL.
#[track_caller]
fn values(client: &mut Client, sql: &str) -> Vec<String> {
    let value = |message| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("-").to_owned()),
        _ => None,
    };
    client.simple_query(sql).unwrap().into_iter().filter_map(value).collect()
}

/// The SQLSTATE and the start of the message, as in `42501 [Error 3523]`.
fn refusal(outcome: Outcome) -> Option<String> {
    let error = outcome.err()?;
    let Some(told) = error.downcast_ref::<postgres::Error>().and_then(postgres::Error::as_db_error) else {
        panic!("{error:?}")
    };
    Some(format!("{} {:.12}", told.code().code(), told.message()))
}

fn copy_out(client: &mut Client, sql: &str) -> Outcome {
    Ok(client.copy_out(sql)?.read_to_end(&mut Vec::new()).map(drop)?)
}

fn portal(client: &mut Client) -> Outcome {
    let mut transaction = client.transaction()?;
    let portal = transaction.bind("SELECT a FROM d.t", &[])?;
    Ok(transaction.query_portal(&portal, 1).map(drop)?)
}

/// What is granted, the error without it, and a use of it.
const CASES: &[(&str, u16, Path)] = &[
    ("SELECT ON d.t", 3523, |it| Ok(it.batch_execute("SELECT a FROM d.t WHERE k = 1")?)),
    ("SELECT ON d.t", 3523, |it| Ok(it.prepare("SELECT * FROM d.t WHERE k = $1").map(drop)?)),
    ("SELECT ON d.t", 3523, |it| Ok(it.prepare("EXPLAIN SELECT * FROM d.t").map(drop)?)),
    ("SELECT ON d.t", 3523, |it| Ok(it.prepare("SHOW TABLE d.t").map(drop)?)),
    ("SELECT ON d.t", 3523, |it| Ok(it.query("HELP TABLE d.t", &[]).map(drop)?)),
    ("SELECT ON d.t", 3523, portal),
    ("SELECT ON d.t", 3523, |it| {
        Ok(it.batch_execute("DECLARE c CURSOR WITH HOLD FOR SELECT a FROM d.t; FETCH c; CLOSE c")?)
    }),
    ("SELECT ON d.t", 3523, |it| copy_out(it, "COPY d.t TO STDOUT")),
    ("SELECT ON d.t", 3523, |it| copy_out(it, "COPY (SELECT a FROM d.t) TO STDOUT (FORMAT binary)")),
    ("SELECT (a) ON d.t", 3523, |it| copy_out(it, "COPY d.t (a) TO STDOUT (FORMAT csv)")),
    ("SELECT ON d.v", 3523, |it| copy_out(it, "COPY d.v TO STDOUT")),
    ("SELECT ON d.v", 3523, |it| Ok(it.prepare("SELECT * FROM d.v").map(drop)?)),
    ("INSERT ON d.t", 3523, |it| Ok(it.batch_execute("INSERT INTO d.t VALUES (5, 50)")?)),
    ("INSERT ON d.t", 3523, |it| Ok(it.prepare("INSERT INTO d.t VALUES ($1, $2)").map(drop)?)),
    ("EXECUTE ON d.m", 3523, |it| Ok(it.prepare("EXEC d.m").map(drop)?)),
    ("EXECUTE ON d.m", 3523, |it| Ok(it.query("EXEC d.m", &[]).map(drop)?)),
    ("DELETE ON d.t", 3523, |it| Ok(it.batch_execute("TRUNCATE TABLE d.t")?)),
    ("CREATE VIEW ON d", 3524, |it| Ok(it.execute("CREATE VIEW d.w AS SELECT 1 AS a", &[]).map(drop)?)),
];

#[test]
fn each_path_is_refused_without_its_right_and_allowed_with_it() {
    for grantee in ["ann", "team"] {
        let (_served, mut dbc, mut ann) = warehouse();
        for (case, (right, number, path)) in CASES.iter().enumerate() {
            let refused = Some(format!("42501 [Error {number}]"));
            assert_eq!(refusal(path(&mut ann)), refused, "case {case}, before GRANT");
            dbc.batch_execute(&format!("GRANT {right} TO {grantee}")).unwrap();
            assert_eq!(refusal(path(&mut ann)), None, "case {case}");
            dbc.batch_execute(&format!("REVOKE {right} FROM {grantee}")).unwrap();
            assert_eq!(refusal(path(&mut ann)), refused, "case {case}, after REVOKE");
        }
    }
}

#[test]
fn a_revoke_stops_prepared_statements_and_bound_portals_but_not_a_result_that_has_started() {
    let (_served, mut dbc, mut ann) = warehouse();
    dbc.batch_execute("GRANT SELECT, UPDATE ON d.t TO ann").unwrap();
    let prepared = ["SELECT a FROM d.t WHERE k = $1", "UPDATE d.t SET a = 0 WHERE k = $1"].map(|sql| {
        let statement = ann.prepare(sql).unwrap();
        assert_eq!(ann.execute(&statement, &[&1]).unwrap(), 1);
        statement
    });
    ann.batch_execute("DECLARE c CURSOR WITH HOLD FOR SELECT k FROM d.t ORDER BY k").unwrap();
    let mut transaction = ann.transaction().unwrap();
    let bound = transaction.bind(&prepared[0], &[&2]).unwrap();

    dbc.batch_execute("REVOKE ALL ON d.t FROM ann").unwrap();
    let mut outcomes = vec![transaction.query_portal(&bound, 0).map(drop)];
    drop(transaction);
    outcomes.extend(prepared.iter().map(|statement| ann.execute(statement, &[&2]).map(drop)));
    for outcome in outcomes {
        assert_eq!(refusal(outcome.map_err(Into::into)).unwrap(), "42501 [Error 3523]");
    }
    assert_eq!(values(&mut ann, "FETCH ALL c"), ["1", "2"]);
}

#[test]
fn copy_out_takes_no_barred_column() {
    let (_served, mut dbc, mut ann) = warehouse();
    dbc.batch_execute("GRANT SELECT (k) ON d.t TO ann").unwrap();
    assert_eq!(refusal(copy_out(&mut ann, "COPY d.t TO STDOUT")).unwrap(), "42501 [Error 5315]");
}

#[test]
fn copy_in_needs_insert_on_the_whole_of_a_table() {
    let (served, mut dbc, _ann) = warehouse();
    let mut ann = served.stranger();
    ann.log_on(&startup(0, &[("user", "ann")]), PASSWORD);
    for (change, target, error) in [
        ("GRANT SELECT, UPDATE, DELETE ON d TO ann", "d.t (k)", Some(3523)),
        ("GRANT INSERT (a) ON d.t TO ann", "d.t (k)", Some(3523)),
        ("GRANT INSERT ON d.t TO ann", "d.t (k)", None),
        ("REVOKE INSERT ON d.t FROM ann", "d.t (nothing)", Some(3523)),
        ("GRANT INSERT ON d TO team", "d.t (k)", None),
        ("GRANT INSERT ON d.v TO ann", "d.v (k)", Some(3853)),
    ] {
        dbc.batch_execute(change).unwrap();
        ann.send(b'Q', &[format!("COPY {target} FROM STDIN\0").as_bytes()]);
        let answers = ann.send(b'd', &[b"3\n"]).send(b'c', &[]).answers();
        match error {
            Some(number) => {
                assert!(answers[0].field('M').starts_with(&format!("[Error {number}]")), "{change}")
            }
            None => assert_eq!(kinds(&answers), "GCZ", "{change}"),
        }
    }
    assert_eq!(values(&mut dbc, "SELECT COUNT(*) FROM d.t WHERE k = 3"), ["2"]);
}

#[test]
fn the_catalog_lists_a_table_only_while_the_user_has_a_right_on_it() {
    let (_served, mut dbc, mut ann) = warehouse();
    let listings = [
        "SELECT relname FROM pg_class WHERE relname = 't'",
        "SELECT table_name FROM information_schema.columns WHERE table_schema = 'd' AND column_name = 'a'",
        "SELECT TableName FROM DBC.TablesV WHERE DatabaseName = 'd'",
    ];
    let counts = |ann: &mut Client| listings.map(|sql| values(ann, sql).len());
    assert_eq!(counts(&mut ann), [0; 3]);
    dbc.batch_execute("GRANT SELECT ON d.t TO team").unwrap();
    assert_eq!(counts(&mut ann), [1; 3]);
    ann.batch_execute("SET ROLE NONE").unwrap();
    assert_eq!(counts(&mut ann), [0; 3]);
    ann.batch_execute("DISCARD ALL").unwrap();
    assert_eq!(counts(&mut ann), [1; 3]);
    dbc.batch_execute("REVOKE team FROM ann").unwrap();
    assert_eq!(counts(&mut ann), [0; 3]);
}

#[test]
fn a_password_that_a_semicolon_splits_is_not_logged() {
    let (_served, mut dbc, _ann) = warehouse();
    dbc.batch_execute("MODIFY USER bob AS PASSWORD = zzz;zzz").unwrap_err();
    dbc.batch_execute("SELEC 1").unwrap_err();
    let logged =
        "SELECT QueryText || COALESCE(ErrorText, '') FROM DBC.QryLogV WHERE ErrorCode <> 0 ORDER BY QueryID";
    let failed = values(&mut dbc, logged);
    assert!(failed[0] == "***" && failed[1].starts_with("SELEC 1"), "{failed:?}");
}

#[test]
fn an_open_transaction_holds_up_no_administration_of_what_its_user_has_no_say_in() {
    let (_served, mut dbc, mut ann) = warehouse();
    // Only a test that is failing waits.
    dbc.batch_execute("GRANT SELECT ON d TO ann; SET statement_timeout = '60s'").unwrap();
    ann.batch_execute("BT; GRANT SELECT ON own TO ALL d").unwrap();
    dbc.batch_execute("MODIFY USER bob AS PASSWORD = other; DROP USER bob").unwrap();
    ann.batch_execute("LOCKING DATABASE d FOR ACCESS").unwrap();
    dbc.batch_execute("REVOKE SELECT ON d FROM ann; REVOKE LOGON ON ALL FROM ann").unwrap();
    ann.batch_execute("ET").unwrap();
    assert_eq!(
        values(&mut dbc, "SELECT UserName FROM DBC.AllRightsV WHERE TableName = 'own' ORDER BY 1"),
        ["ann", "d"]
    );
}

#[test]
fn the_log_does_not_count_the_rows_that_a_view_leaves_out() {
    let (_served, mut dbc, mut ann) = warehouse();
    let read =
        "SELECT NumRowsRead FROM DBC.QryLogV WHERE QueryText = 'SELECT SUM(a) FROM d.v' ORDER BY QueryID";
    for granted in ["d.v", "d.t"] {
        dbc.batch_execute(&format!("GRANT SELECT ON {granted} TO ann")).unwrap();
        // The second run uses the first one's plan.
        (0..2).for_each(|_| assert_eq!(values(&mut ann, "SELECT SUM(a) FROM d.v"), ["10"]));
    }
    let is_shown = |client: &mut Client| Vec::from_iter(values(client, read).iter().map(|it| it != "-"));
    assert_eq!(is_shown(&mut ann), [false, false, true, true]);
    assert_eq!(is_shown(&mut dbc), [true; 4]);
}

#[test]
fn the_catalog_follows_the_roles_that_the_mode_enables() {
    let (_served, mut dbc, mut ann) = warehouse();
    dbc.batch_execute("GRANT SELECT ON d.t TO team").unwrap();
    for (mode, tables) in [("OFF", 1), ("ON", 0), ("OFF", 1)] {
        ann.batch_execute(&format!("SET SESSION EXACT {mode}")).unwrap();
        assert_eq!(values(&mut ann, "SELECT relname FROM pg_class WHERE relname = 't'").len(), tables);
    }
}
