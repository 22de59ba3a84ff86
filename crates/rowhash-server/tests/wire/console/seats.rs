use std::time::{Duration, Instant};

use super::*;

#[test]
fn no_call_is_answered_without_a_logon() {
    let served = console(Config::default());
    let seat = served.seat();
    seat.call("logoff", json!({})).json();
    let calls =
        "session run stop names tables table key sessions cancel log nodes advice/keys advice/design leave";
    for name in calls.split(' ') {
        seat.call(name, json!({})).assert_refused(401, "logged off");
        served.http(&format!("POST /api/{name}"), &[], "{}").assert_refused(401, "not logged on");
    }
}

#[test]
fn a_wrong_password_and_an_unknown_user_look_alike_and_share_the_wires_delay() {
    let served = prepared("CREATE USER ada AS PERM = 0, PASSWORD = secret; REVOKE LOGON ON ALL FROM ada");
    let (wrong, unknown) = (served.try_seat("dbc", "guess"), served.try_seat("nobody", "guess"));
    wrong.assert_refused(401, "8017");
    assert_eq!(wrong.body, unknown.body);
    served.try_seat("ada", "secret").assert_refused(401, "revoked");
    (0..3).for_each(|_| assert!(served.client_of("DBC", "guess").is_err()));
    let start = Instant::now();
    served.seat();
    assert!(start.elapsed() >= Duration::from_millis(250));
}

#[test]
fn a_logon_takes_one_of_the_servers_sessions_and_its_settings() {
    let served = console(Config { connections_max: 1, exact: true, ..Config::default() });
    let seat = served.seat();
    assert_eq!(seat.call("session", json!({})).json()["exact"], true);
    served.try_seat("dbc", PASSWORD).assert_refused(503, "8024");
    assert!(served.client_of("dbc", PASSWORD).is_err());
    seat.call("logoff", json!({})).json();
    eventually(|| served.client_of("dbc", PASSWORD).is_ok());
}

#[test]
fn an_idle_transaction_is_rolled_back() {
    let served =
        console(Config { idle_transaction_timeout: Duration::from_millis(200), ..Config::default() });
    let seat = served.seat();
    assert_eq!(
        seat.run("CREATE TABLE t (a INT); BT; INSERT INTO t VALUES (1)")["session"]["transaction"],
        "open"
    );
    // It waits for the lock.
    assert_eq!(served.seat().rows("SELECT COUNT(*) FROM t"), json!([["0"]]));
    seat.call("session", json!({})).assert_refused(401, "idle in a transaction");
}

#[test]
fn a_view_that_refreshes_itself_keeps_nobody_logged_on() {
    let served = console(Config { console_timeout: Duration::from_millis(200), ..Config::default() });
    let seat = served.seat();
    let refresh = || {
        served.http("POST /api/session", &[("Authorization", &seat.authorization), ("X-Refresh", "1")], "{}")
    };
    eventually(|| refresh().status != 200);
    refresh().assert_refused(401, "not used for 200ms");
}

#[test]
fn abort_session_and_drop_user_end_a_logon() {
    let served = prepared("CREATE USER ada AS PERM = 0, PASSWORD = secret");
    let (aborted, ada) = (served.seat(), served.seat_of("ada", "secret"));
    served.seat().rows(&format!("ABORT SESSION {}; DROP USER ada", aborted.number));
    for (seat, why) in [(aborted, "aborted"), (ada, "dropped")] {
        eventually(|| seat.call("session", json!({})).status != 200);
        seat.call("tables", json!({})).assert_refused(401, why);
    }
}

#[test]
fn a_shutdown_stops_a_request_and_rolls_back() {
    let served = prepared("CREATE TABLE t (a INT); CREATE TABLE u (a INT)");
    let mut holder = served.database.session();
    holder.execute("BT; INSERT INTO u VALUES (1)").unwrap();
    let seat = served.seat();
    let waiting = seat.start("run", json!({ "sql": "BT; INSERT INTO t VALUES (1); SELECT * FROM u" }));
    seat.await_state(seat.number, "BLOCKED");
    drop(served.server);
    assert_eq!(Reply::read(waiting).json()["error"]["number"], 9909);
    assert!(holder.execute("ABORT WHERE EXISTS (SELECT * FROM t)").is_ok());
}
