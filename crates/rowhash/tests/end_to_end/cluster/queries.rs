//! Queries across nodes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use postgres::{Client, NoTls};

use super::support::{Cluster, eventually, lines};

const ROWS: i64 = 20_000;
/// It has 8 × 10¹² rows, on every node.
const ENDLESS: &str = "FROM t a, t b, t c WHERE a.v + b.v + c.v >= 0";

/// With tables `t` and `u`, each of `k` from 1 to [`ROWS`], and `v` the same in reverse.
fn start(amps: &[usize], flags: &[&str]) -> Cluster {
    let mut cluster = Cluster::empty();
    cluster.flags.extend(flags.iter().map(|flag| flag.to_string()));
    let cluster = cluster.with_nodes(amps);
    for table in ["t", "u"] {
        cluster.sql(0, &format!("CREATE TABLE {table} (k INTEGER, v INTEGER) UNIQUE PRIMARY INDEX (k)"));
        let days = format!("FROM Sys_Calendar.Calendar WHERE day_of_calendar <= {ROWS}");
        cluster.sql(
            0,
            &format!("INSERT INTO {table} SELECT day_of_calendar, {ROWS} + 1 - day_of_calendar {days}"),
        );
    }
    cluster
}

fn client(cluster: &Cluster, node: usize) -> Client {
    let url = cluster.url(node).replace("rowhash://", "postgres://");
    Client::connect(&url, NoTls).unwrap()
}

fn message(error: postgres::Error) -> String {
    error.as_db_error().unwrap_or_else(|| panic!("{error}")).message().into()
}

/// Whether any of the node's threads for bulk work is running or could run.
fn is_working(cluster: &Cluster, node: usize) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", cluster.pid(node))).unwrap();
    let mut states =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    states.any(|state| ["(rowhash-0) R", "(rowhash-1) R"].iter().any(|running| state.contains(running)))
}

fn await_work(cluster: &Cluster, node: usize) {
    eventually("a node's work", || is_working(cluster, node).then_some(()));
}

fn await_rest(cluster: &Cluster, node: usize) {
    let rests = |_| {
        thread::sleep(Duration::from_millis(20));
        !is_working(cluster, node)
    };
    eventually("the end of a node's work", || (0..10).all(rests).then_some(()));
}

/// As EXPLAIN ANALYZE gives them for the whole query.
fn bytes_sent(cluster: &Cluster, query: &str) -> i64 {
    let text = cluster.sql(0, &format!("EXPLAIN ANALYZE {query}")).join(" ");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let (before, _) = text.rsplit_once(" bytes were sent between nodes").unwrap_or_else(|| panic!("{text}"));
    before.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap()
}

#[test]
fn a_local_join_sends_only_its_answer_and_any_node_gives_the_same() {
    let mut cluster = start(&[2, 1, 2], &[]);
    let [local, moving] =
        ["t.k", "t.v"].map(|key| format!("SELECT COUNT(*), SUM(u.v) FROM t JOIN u ON {key} = u.k"));
    assert!(bytes_sent(&cluster, &local) < 1000);
    assert!(bytes_sent(&cluster, &moving) > ROWS);
    // The last has no AMP.
    cluster.add(1);
    let total = [format!("{ROWS}|{}", ROWS * (ROWS + 1) / 2)];
    for node in 0..cluster.len() {
        let mut session = cluster.connect(node);
        let mut sql =
            |request: &str| lines(&mut session, request).unwrap_or_else(|error| panic!("{request}: {error}"));
        assert_eq!((sql(&local), sql(&moving)), (total.to_vec(), total.to_vec()));
        assert_eq!(
            sql("SELECT k FROM t ORDER BY v"),
            Vec::from_iter((1..=ROWS).rev().map(|k| k.to_string()))
        );
        for k in 1..=6 {
            let query =
                format!("SELECT COUNT(*), MAX(u.v) FROM t JOIN u ON t.k = u.k WHERE t.k = {k} AND u.k = {k}");
            assert_eq!(sql(&query), [format!("1|{}", ROWS + 1 - k)]);
        }
        sql("CREATE VOLATILE TABLE own AS (SELECT v FROM t WHERE k <= 3) WITH DATA ON COMMIT PRESERVE ROWS");
        assert_eq!(sql("SELECT u.v FROM own JOIN u ON own.v = u.k ORDER BY 1"), ["1", "2", "3"]);
    }
}

#[test]
fn a_slow_cursor_holds_the_nodes_back_and_a_cancel_stops_them() {
    let cluster = start(&[1, 1], &["--memory", "64M"]);
    let mut client = client(&cluster, 0);
    let mut transaction = client.transaction().unwrap();
    let endless = transaction.bind(&format!("SELECT a.k, b.k, c.k {ENDLESS}"), &[]).unwrap();
    assert_eq!(transaction.query_portal(&endless, 10).unwrap().len(), 10);
    (0..2).for_each(|node| await_rest(&cluster, node));

    // Beside that one, another is read in many waves, and shows no change made after it began.
    let finite = transaction.bind("SELECT a.k, b.k FROM t a, u b WHERE b.k <= 40", &[]).unwrap();
    let (mut count, mut sum) = (0, 0);
    while let rows @ [_, ..] = &transaction.query_portal(&finite, 100_000).unwrap()[..] {
        transaction.batch_execute("DELETE FROM t WHERE k > 10").unwrap();
        count += rows.len() as i64;
        sum += rows.iter().map(|row| i64::from(row.get::<_, i32>(0))).sum::<i64>();
    }
    assert_eq!((count, sum), (40 * ROWS, 40 * ROWS * (ROWS + 1) / 2));
    assert_eq!(transaction.query_portal(&endless, 10).unwrap().len(), 10);
    transaction.rollback().unwrap();
    (0..2).for_each(|node| await_rest(&cluster, node));

    let token = client.cancel_token();
    thread::scope(|scope| {
        let query = scope.spawn(|| client.simple_query(&format!("SELECT COUNT(*) {ENDLESS}")).unwrap_err());
        await_work(&cluster, 1);
        token.cancel_query(NoTls).unwrap();
        assert!(message(query.join().unwrap()).contains("cancelled"));
    });
    (0..2).for_each(|node| await_rest(&cluster, node));
    assert_eq!(client.query_one("SELECT MAX(k) FROM t", &[]).unwrap().get::<_, i32>(0), ROWS as i32);
}

#[test]
fn queries_that_do_not_fit_the_nodes_memory_together_take_turns() {
    let cluster = start(&[1, 1], &["--memory", "24M", "--spill", "0"]);
    let pairs = |rows| {
        format!(
            "SELECT COUNT(*) FROM (SELECT DISTINCT a.v * 20000.0 + b.v AS p FROM t a, u b WHERE b.k <= {rows}) d"
        )
    };
    thread::scope(|scope| {
        for node in [0, 1, 0, 1, 0, 1] {
            let (cluster, query) = (&cluster, pairs(20));
            scope.spawn(move || assert_eq!(cluster.sql(node, &query), [(20 * ROWS).to_string()]));
        }
    });
    assert_eq!(lines(&mut cluster.connect(0), &pairs(2000)).unwrap_err().number(), 2646);
    assert_eq!(cluster.sql(1, &pairs(20)), [(20 * ROWS).to_string()]);
}

#[test]
fn each_node_spills_what_does_not_fit_its_memory() {
    let cluster = start(&[2, 1], &["--memory", "6M"]);
    let join = "SELECT COUNT(*) FROM p a JOIN p b ON a.x = b.y WHERE a.y <> b.x + 1";
    // What a node broadcasts stays in its memory, packed, so a duplicated spool cannot be as large.
    for (geography, times, select) in
        [("AUTO", 25, "SELECT COUNT(DISTINCT x) FROM p"), ("REDISTRIBUTE", 25, join), ("DUPLICATE", 10, join)]
    {
        let pairs = "SELECT a.v * 100 + b.k, a.k * 100 + b.k FROM t a, u b";
        let query = format!("WITH p (x, y) AS ({pairs} WHERE b.k <= {times}) {select}");
        let mut session = cluster.connect(0);
        lines(&mut session, &format!("SET SESSION JOIN GEOGRAPHY {geography}")).unwrap();
        assert_eq!(lines(&mut session, &query).unwrap(), [(times * ROWS).to_string()]);
    }
}

#[test]
fn a_node_that_is_lost_in_mid_query_gives_an_error_and_never_part_of_an_answer() {
    let mut cluster = start(&[1, 1, 1], &[]);
    cluster.sql(0, "CREATE TABLE bare, NO FALLBACK AS (SELECT * FROM t) WITH DATA PRIMARY INDEX (k)");
    let count = format!("SELECT COUNT(*) {ENDLESS}");

    // In a transaction that has read something, the request is not run again.
    let mut session = cluster.connect(0);
    lines(&mut session, "BT; SELECT COUNT(*) FROM t").unwrap();
    await_rest(&cluster, 2);
    let query = thread::spawn({
        let count = count.clone();
        move || lines(&mut session, &count)
    });
    await_work(&cluster, 2);
    cluster.freeze(2);
    assert_eq!(query.join().unwrap().unwrap_err().number(), 2828);
    (0..2).for_each(|node| await_rest(&cluster, node));
    assert_eq!(cluster.sql(1, "SELECT COUNT(*) FROM t"), [ROWS.to_string()]);
    let error = lines(&mut cluster.connect(1), "SELECT k FROM bare").unwrap_err();
    assert!(error.number() == 9921 && error.to_string().contains("\"bare\""), "{error}");
    cluster.thaw(2);
    eventually("the node's return", || lines(&mut cluster.connect(1), "SELECT COUNT(*) FROM bare").ok());
    await_rest(&cluster, 2);

    // One node's session has had some rows, and the other's node is the one that dies.
    let mut reader = client(&cluster, 1);
    let mut transaction = reader.transaction().unwrap();
    let cursor = transaction.bind("SELECT a.k, b.k FROM t a, u b WHERE b.k <= 200", &[]).unwrap();
    assert_eq!(transaction.query_portal(&cursor, 10).unwrap().len(), 10);
    await_rest(&cluster, 2);
    let mut session = cluster.connect(0);
    let query = thread::spawn(move || lines(&mut session, &count));
    await_work(&cluster, 2);
    cluster.kill(0);
    assert!(query.join().unwrap().is_err());
    assert!(message(transaction.query_portal(&cursor, 0).unwrap_err()).contains("2828"));
    (1..3).for_each(|node| await_rest(&cluster, node));
}

#[test]
fn a_total_under_access_locks_has_all_of_each_transfer_or_none() {
    let (cluster, is_done) = (start(&[1, 1, 1], &[]), AtomicBool::new(false));
    let total = [(ROWS * (ROWS + 1)).to_string()];
    let query = "LOCKING t FOR ACCESS LOCKING u FOR ACCESS SELECT SUM(v) FROM (SELECT v FROM t UNION ALL SELECT v FROM u) d";
    thread::scope(|scope| {
        let (cluster, is_done, total) = (&cluster, &is_done, &total);
        for node in 0..2 {
            scope.spawn(move || {
                let mut session = cluster.connect(node);
                while !is_done.load(Relaxed) {
                    assert_eq!(lines(&mut session, query).unwrap(), *total);
                }
            });
        }
        let mut session = cluster.connect(2);
        let transfer = |k: i32| {
            let request =
                format!("UPDATE t SET v = v - 7 WHERE k = {k}; UPDATE u SET v = v + 7 WHERE k = {k} + 1");
            lines(&mut session, &request).map(drop)
        };
        let transferred = (1..=100).try_for_each(transfer);
        is_done.store(true, Relaxed);
        transferred.unwrap();
    });
    assert_eq!(cluster.sql(0, "SELECT SUM(v) FROM u"), [(ROWS * (ROWS + 1) / 2 + 700).to_string()]);
}
