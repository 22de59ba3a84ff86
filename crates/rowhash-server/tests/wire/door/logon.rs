use std::time::{Duration, Instant};

use rowhash_server::Config;

use super::*;
use crate::support::PASSWORD;

#[test]
fn only_the_right_password_logs_on() {
    let served = Served::new();
    assert_works(&mut served.raw());
    assert!(served.client_of("DBC", PASSWORD).is_ok());
    let error = served.client_of("dbc", "wrong").err().unwrap();
    assert_eq!(error.code().unwrap().code(), "28P01");
}

#[test]
fn a_password_is_normalised_as_clients_do_it() {
    let served = Served::new();
    served.database.set_password("dbc", "pa\u{308}ss \u{2168}").unwrap();
    assert!(served.client_of("dbc", "p\u{e4}ss IX").is_ok());
    assert!(rowhash_server::has_password(&served.database, "dbc", "p\u{e4}ss IX"));
    assert!(!rowhash_server::has_password(&served.database, "dbc", "pass IX"));
}

#[test]
fn an_unknown_user_looks_like_a_wrong_password() {
    let served = Served::new();
    let attempt = |user| {
        let answers = served.stranger().log_on(&as_user(user), "wrong");
        assert_eq!(kinds(&answers), "RRE");
        assert_error(&answers[2], 8017, "not valid");
        let challenge = str::from_utf8(&answers[1].body).unwrap();
        let salting = challenge.split_once(",s=").unwrap().1.to_owned();
        (salting, (answers[0].clone(), challenge.len(), answers[2].clone()))
    };
    let (real, unknown) = (attempt("dbc"), attempt("nobody"));
    assert_eq!(real.1, unknown.1);
    assert_eq!(real.0.split(',').nth(1), unknown.0.split(',').nth(1));
    assert_eq!((attempt("DBC").0, attempt("NOBODY").0), (real.0.clone(), unknown.0.clone()));
    assert_eq!(attempt("dbc ").0 == real.0, attempt("nobody ").0 == unknown.0);
    assert_ne!(attempt("somebody").0, unknown.0);
}

#[test]
fn repeated_failures_delay_even_the_right_password() {
    let served = Served::new();
    (0..4).for_each(|_| assert!(served.client_of("dbc", "wrong").is_err()));
    let start = Instant::now();
    assert_works(&mut served.raw());
    assert!(start.elapsed() >= Duration::from_millis(250));
}

#[test]
fn nothing_runs_before_the_proof() {
    let served = Served::new();
    let mut raw = served.stranger();
    let answers = raw.write(&as_user("dbc")).query("CREATE TABLE t (a INTEGER)");
    assert_eq!(kinds(&answers), "RE");
    assert!(served.database.table("t").is_none());
    let mut raw = served.stranger();
    assert_eq!(
        raw.write(&as_user("dbc")).send(b'p', &[PASSWORD.as_bytes(), b"\0"]).fatal().field('C'),
        "08P01"
    );
}

#[test]
fn versions_are_agreed_or_refused() {
    let served = Served::new();
    for (minor, extension, key_bytes, offer) in [
        (0, "application_name", 8, None),
        (2, "application_name", 36, None),
        (9, "application_name", 36, Some(&b"\0\x03\0\x02\0\0\0\0"[..])),
        (0, "_pq_.x", 8, Some(b"\0\x03\0\0\0\0\0\x01_pq_.x\0")),
    ] {
        let mut raw = served.stranger();
        let answers = raw.log_on(&startup(minor, &[("user", "dbc"), (extension, "y")]), PASSWORD);
        assert_eq!(answers.iter().find(|it| it.kind == 'v').map(|it| &it.body[..]), offer);
        assert_eq!(raw.key.len(), key_bytes);
        assert_works(&mut raw);
    }
    assert_error(&served.stranger().write(&untyped(&[&[0, 2, 0, 0]])).fatal(), 9900, "version 2.0");
    let replication = startup(0, &[("user", "dbc"), ("replication", "database")]);
    assert_error(&served.stranger().write(&replication).fatal(), 9900, "replication");
    assert_error(&served.stranger().write(&startup(0, &[])).fatal(), 9908, "no user");
}

#[test]
fn an_exact_server_starts_exact_sessions() {
    for (exact, answers) in [(false, "CCCZ"), (true, "EZ")] {
        let served = Served::with(Config { exact, ..Config::default() });
        let mut raw = served.raw();
        // Teradata allows nothing but the end of the transaction after DDL.
        let all = kinds(&raw.query("BT; CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1)"));
        assert!(all.ends_with(answers), "{all}");
    }
}
