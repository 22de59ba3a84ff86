//! Transactions across nodes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use rowhash::Remote;

use super::support::{Cluster, connect, eventually, lines};

const ACCOUNTS: usize = 24;

fn open_accounts(cluster: &Cluster) {
    let rows = Vec::from_iter((0..ACCOUNTS).map(|id| format!("({id}, 100)"))).join(", ");
    cluster.sql(0, "CREATE TABLE account (id INTEGER, balance INTEGER) UNIQUE PRIMARY INDEX (id)");
    cluster.sql(1, &format!("INSERT INTO account VALUES {rows}"));
}

fn add(id: impl std::fmt::Display, amount: i32) -> String {
    format!("UPDATE account SET balance = balance + {amount} WHERE id = {id}")
}

/// In a cluster with one AMP on each node.
fn account_on(cluster: &Cluster, node: usize) -> String {
    cluster
        .sql(0, &format!("SELECT MIN(id) FROM account WHERE HASHAMP(HASHBUCKET(HASHROW(id))) = {node}"))
        .remove(0)
}

#[track_caller]
fn failure(session: &mut Remote, request: &str) -> u16 {
    session.execute(request).map(drop).unwrap_err().number()
}

#[test]
fn locks_commits_and_definitions_hold_across_nodes() {
    let cluster = Cluster::start(&[1, 1, 1]);
    open_accounts(&cluster);
    let [a, b, c] = [0, 1, 2].map(|node| account_on(&cluster, node));
    let mut sessions = [0, 1, 2].map(|node| cluster.connect(node));

    // A request that fails on one node leaves nothing on the others.
    let request = format!("{}; {}; INSERT INTO account VALUES ({c}, 0)", add(&a, 1), add(&b, 1));
    assert_eq!(failure(&mut sessions[0], &request), 2801);
    assert_eq!(cluster.sql(2, "SELECT SUM(balance) FROM account"), ["2400"]);

    // A lock on another node's row is met from a third, and ACCESS passes it.
    sessions[0].execute(&format!("BT; {}", add(&b, 5))).unwrap();
    let read = format!("SELECT balance FROM account WHERE id = {b}");
    assert_eq!(failure(&mut sessions[2], &format!("LOCKING ROW FOR READ NOWAIT {read}")), 7423);
    assert_eq!(failure(&mut sessions[2], "LOCKING account FOR READ NOWAIT"), 7423);
    assert_eq!(lines(&mut sessions[2], &format!("LOCKING ROW FOR ACCESS {read}")).unwrap(), ["100"]);
    sessions[0].execute("ET").unwrap();
    assert_eq!(lines(&mut sessions[2], &format!("LOCKING account FOR READ NOWAIT {read}")).unwrap(), ["105"]);

    // Each waits on another node, so no node sees more than one wait of the cycle. The youngest gives way.
    for (session, own) in sessions.iter_mut().zip([&a, &b, &c]) {
        session.execute(&format!("BT; {}", add(own, 10))).unwrap();
    }
    let outcomes = thread::scope(|scope| {
        let threads = sessions.iter_mut().zip([&b, &c, &a]).map(|(session, next)| {
            scope.spawn(move || session.execute(&format!("{}; ET", add(next, 1))).err().map(|it| it.number()))
        });
        Vec::from_iter(Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()))
    });
    assert_eq!(outcomes, [None, None, Some(2631)]);
    assert_eq!(cluster.sql(1, "SELECT SUM(balance) FROM account"), ["2427"]);

    // A definition is known everywhere by the time that its statement returns.
    for round in 0..9 {
        let [x, y, z] = [0, 1, 2].map(|step| (round + step) % 3);
        sessions[x].execute("CREATE TABLE t (n INTEGER GENERATED ALWAYS AS IDENTITY, v INTEGER)").unwrap();
        [y, z, x, y]
            .iter()
            .for_each(|&node| _ = sessions[node].execute("INSERT INTO t (v) VALUES (1)").unwrap());
        assert_eq!(BTreeSet::from_iter(lines(&mut sessions[z], "SELECT n FROM t").unwrap()).len(), 4);
        sessions[y].execute("DROP TABLE t").unwrap();
        assert_eq!(failure(&mut sessions[x], "SHOW TABLE t"), 3807);
    }
}

#[test]
fn a_coordinator_that_is_killed_leaves_whole_transfers_and_no_lock() {
    let mut cluster = Cluster::start(&[1, 1, 1]);
    open_accounts(&cluster);
    cluster.sql(0, "CREATE MULTISET TABLE receipt (n INTEGER); CREATE TABLE other (n INTEGER)");
    let (mut doomed, mut survivor) = (cluster.connect(0), cluster.connect(1));
    doomed
        .execute("BT; INSERT INTO other VALUES (1), (2), (3), (4), (5), (6); CREATE TABLE t (n INTEGER)")
        .unwrap();
    survivor.execute("BT; INSERT INTO other VALUES (7)").unwrap();

    // Several writers, so that the kill finds some between their prepare and their end.
    let (url, done, is_killed) = (cluster.url(0), AtomicUsize::new(0), AtomicBool::new(false));
    let acknowledged = thread::scope(|scope| {
        let (url, done, is_killed) = (&url, &done, &is_killed);
        let write = move |writer: usize| {
            let (mut session, mut acknowledged) = (connect(url).unwrap(), Vec::new());
            for n in (writer..).step_by(4) {
                let (from, to) = (add(writer + n / 4 % 3 * 4, -1), add(writer + 12 + n / 4 % 3 * 4, 1));
                match session.execute(&format!("{from}; {to}; INSERT INTO receipt VALUES ({n})")) {
                    Ok(_) => acknowledged.push(n.to_string()),
                    Err(_) if is_killed.load(Ordering::SeqCst) => break,
                    Err(error) => panic!("{error}"),
                }
                done.fetch_add(1, Ordering::SeqCst);
            }
            acknowledged
        };
        let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
        eventually("some transfers", || (done.load(Ordering::SeqCst) >= 40).then_some(()));
        is_killed.store(true, Ordering::SeqCst);
        cluster.kill(0);
        BTreeSet::from_iter(writers.into_iter().flat_map(|writer| writer.join().unwrap()))
    });

    // No client has to repeat anything, though the dead node held these locks and the locks on all names.
    cluster.sql(2, "CREATE TABLE t (n INTEGER)");
    assert_eq!(failure(&mut survivor, "ET"), 2828);
    let verify = |cluster: &Cluster, node| {
        let receipts = BTreeSet::from_iter(cluster.sql(node, "SELECT n FROM receipt"));
        assert!(receipts.is_superset(&acknowledged) && receipts.len() <= acknowledged.len() + 4);
        let sums = cluster.sql(node, "SELECT SUM(balance) FROM account GROUP BY id / 12 ORDER BY 1");
        assert_eq!(
            sums,
            [1200 - receipts.len() as i64, 1200 + receipts.len() as i64].map(|sum| sum.to_string())
        );
        assert_eq!(cluster.sql(node, "SELECT COUNT(*) FROM other"), ["0"]);
    };
    verify(&cluster, 2);
    cluster.restart(0);
    verify(&cluster, 0);
}
