use std::thread::sleep;
use std::time::Duration;

use rowhash_engine::Session;
use rowhash_server::Config;

use super::*;
use crate::support::{PASSWORD, eventually, message, query};

const SHORT: Duration = Duration::from_millis(300);
/// Some 130 MB.
const LONG_RESULT: &str = "SELECT CAST(day_of_calendar AS CHAR(1800)) FROM sys_calendar.calendar";

fn with_table(config: Config) -> (Served, Session) {
    let served = Served::with(config);
    let mut session = served.database.session();
    session.execute("CREATE TABLE t (a INTEGER)").unwrap();
    session.execute("CREATE TABLE other (a INTEGER)").unwrap();
    (served, session)
}

/// A client whose transaction has written to `t`.
fn writer(served: &Served) -> Raw {
    let mut raw = served.raw();
    assert_eq!(kinds(&raw.query("BT; INSERT INTO t VALUES (1)")), "CCZ");
    raw
}

#[track_caller]
fn assert_rolled_back(session: &mut Session) {
    let mut rows = session.prepare("LOCKING TABLE t FOR READ NOWAIT SELECT * FROM t").unwrap();
    eventually(|| session.query(&mut rows, &[]).is_ok());
    assert!(session.query(&mut rows, &[]).unwrap().is_empty());
}

/// Has `raw` wait for a lock, which the session that this gives holds.
fn block(served: &Served, raw: &mut Raw) -> Session {
    let (mut holder, mut onlooker) = (served.database.session(), served.database.session());
    holder.execute("BT; DELETE FROM other").unwrap();
    raw.write(&query("SELECT * FROM other"));
    let mut blocked = onlooker.prepare("SELECT 1 FROM dbc.SessionInfoV WHERE State = 'Blocked'").unwrap();
    eventually(|| !onlooker.query(&mut blocked, &[]).unwrap().is_empty());
    holder
}

#[test]
fn a_full_server_refuses_a_session_until_one_ends() {
    let served = Served::with(Config { connections_max: 2, ..Config::default() });
    let (mut first, _second) = (served.raw(), served.raw());
    let refusal = served.stranger().log_on(&as_user("dbc"), PASSWORD).pop().unwrap();
    assert_error(&refusal, 8024, "all 2");
    assert_eq!(refusal.field('C'), "53300");
    assert_eq!(first.send(b'X', &[]).next(), None);
    assert_works(&mut served.raw());
}

#[test]
fn silent_connections_shut_out_neither_a_logon_nor_a_cancel() {
    let (served, _) =
        with_table(Config { connections_max: 1, logon_timeout: Duration::MAX, ..Config::default() });
    let mut silent: Vec<_> = (0..120).map(|_| served.stranger()).collect();
    assert_error(&silent[0].fatal(), 8024, "logging on");
    let mut raw = served.raw();
    let _holder = block(&served, &mut raw);
    cancel(&served, &raw.key);
    assert_eq!(raw.answers()[0].field('C'), "57014");
}

#[test]
fn a_cancel_needs_the_key_and_a_running_request() {
    let (served, _) = with_table(Config::default());
    for minor in [0, 2] {
        let mut raw = served.stranger();
        raw.log_on(&startup(minor, &[("user", "dbc")]), PASSWORD);
        cancel(&served, &raw.key);
        let holder = block(&served, &mut raw);
        let mut wrong = raw.key.clone();
        *wrong.last_mut().unwrap() ^= 1;
        [&wrong, &raw.key[..4], &raw.key[..7]].into_iter().for_each(|key| cancel(&served, key));
        drop(holder);
        assert_eq!(kinds(&raw.answers()), "TCZ");

        let _holder = block(&served, &mut raw);
        cancel(&served, &raw.key);
        assert_error(&raw.answers()[0], 3110, "cancelled");
        assert_works(&mut raw);
    }
}

#[test]
fn the_time_to_log_on_is_a_total() {
    let served = Served::with(Config { logon_timeout: SHORT, ..Config::default() });
    assert_error(&served.stranger().fatal(), 9910, "did not log on");
    let mut dripping = served.stranger();
    dripping.write(&[0, 0, 0x27, 0]);
    let mut drops = 0..5000;
    eventually(|| std::io::Write::write_all(&mut dripping.stream, b"x").is_err() || drops.next().is_none());
    assert!(!drops.is_empty());
}

#[test]
fn only_a_transaction_is_ended_for_being_idle() {
    let config = Config { idle_transaction_timeout: SHORT, stall_timeout: SHORT, ..Config::default() };
    let (served, mut session) = with_table(config);
    let mut idle = served.raw();
    assert_error(&writer(&served).fatal(), 9910, "idle in a transaction");
    assert_rolled_back(&mut session);
    assert_works(&mut idle);
    // To wait for a lock is not to stall.
    let holder = block(&served, &mut idle);
    sleep(3 * SHORT);
    drop(holder);
    assert_eq!(kinds(&idle.answers()), "TCZ");
}

#[test]
fn a_client_that_stalls_loses_its_locks() {
    let (served, mut session) = with_table(Config { stall_timeout: SHORT, ..Config::default() });
    let unsynced =
        [message(b'P', &[b"\0SELECT 1\0\0\0"]), message(b'B', &[&[0; 8]]), message(b'E', &[&[0; 5]])];
    for bytes in [&query("SELECT 1")[..7], &unsynced.concat(), &query("COPY t FROM STDIN")] {
        assert_error(&writer(&served).write(bytes).fatal(), 9910, "stalled");
        assert_rolled_back(&mut session);
    }
    let mut raw = writer(&served);
    assert_eq!(raw.write(&query(LONG_RESULT)).next().unwrap().kind, 'T');
    assert_rolled_back(&mut session);
}

#[test]
fn a_client_that_vanishes_loses_its_locks() {
    let (served, mut session) = with_table(Config::default());
    drop(writer(&served));
    assert_rolled_back(&mut session);
    let mut raw = writer(&served);
    let _holder = block(&served, &mut raw);
    drop(raw);
    assert_rolled_back(&mut session);
}

#[test]
fn an_aborted_session_ends_even_if_it_is_idle_or_stalled() {
    let (served, mut session) = with_table(Config::default());
    for is_stalled in [false, true] {
        let mut raw = writer(&served);
        if is_stalled {
            assert_eq!(raw.write(&query(LONG_RESULT)).next().unwrap().kind, 'T');
            sleep(SHORT);
        }
        let number = u32::from_be_bytes(raw.key[..4].try_into().unwrap());
        session.execute(&format!("ABORT SESSION {number}")).unwrap();
        assert_rolled_back(&mut session);
        if !is_stalled {
            assert_error(&raw.fatal(), 3134, "aborted");
        }
    }
}

#[test]
fn shutting_down_tells_every_client_and_rolls_back() {
    let (served, mut session) = with_table(Config::default());
    let mut clients = [served.stranger(), served.raw(), writer(&served), served.raw()];
    let _holder = block(&served, &mut clients[3]);
    let mut stalled = served.raw();
    assert_eq!(stalled.write(&query(LONG_RESULT)).next().unwrap().kind, 'T');
    drop(served);
    clients.iter_mut().for_each(|raw| assert_eq!(raw.fatal().field('C'), "57P01"));
    assert_rolled_back(&mut session);
}

#[test]
fn a_shutdown_leaves_exactly_the_commits_that_were_acknowledged() {
    let (served, mut session) = with_table(Config::default());
    let mut rows = session.prepare("SELECT * FROM t").unwrap();
    let insert = |(client, mut raw): (usize, Raw)| {
        std::thread::spawn(move || {
            let is_done = |n: &usize| {
                let request = query(&format!("INSERT INTO t VALUES ({})", n * 4 + client));
                std::io::Write::write_all(&mut raw.stream, &request).is_ok()
                    && kinds(&raw.answers()).starts_with('C')
            };
            (0..).take_while(is_done).count()
        })
    };
    let threads: Vec<_> = (0..4).map(|client| (client, served.raw())).map(insert).collect();
    eventually(|| session.query(&mut rows, &[]).unwrap().len() > 100);
    drop(served);
    let acknowledged: usize = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    assert_eq!(session.query(&mut rows, &[]).unwrap().len(), acknowledged);
}
