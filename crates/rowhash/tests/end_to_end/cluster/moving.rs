//! Reconfiguration, catching up and rebuilding.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::support::{Cluster, eventually, lines};

const ROWS: i64 = 60_000;
const AMP: &str = "HASHAMP(HASHBUCKET(HASHROW(k)))";

fn fill(cluster: &Cluster, table: &str, option: &str) {
    cluster.sql(
        0,
        &format!("CREATE TABLE {table}{option} (k INTEGER NOT NULL, v INTEGER) UNIQUE PRIMARY INDEX (k)"),
    );
    let keys =
        format!("SELECT day_of_calendar, 1 FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= {ROWS}");
    cluster.sql(0, &format!("INSERT INTO {table} {keys}"));
}

#[track_caller]
fn number(cluster: &Cluster, node: usize, request: &str) -> i64 {
    cluster.sql(node, request)[0].parse().unwrap()
}

fn await_one(cluster: &Cluster, node: usize, request: &str) {
    eventually(request, || lines(&mut cluster.connect(node), request).ok().filter(|lines| lines == &["1"]));
}

fn await_down(cluster: &Cluster, node: usize) {
    await_one(cluster, node, "SELECT COUNT(*) FROM DBC.NodesV WHERE State = 'DOWN'");
}

fn await_service(cluster: &Cluster, node: usize) {
    let behind = "PrimaryState <> 'ONLINE' OR FallbackState <> 'ONLINE'";
    await_one(cluster, node, &format!("SELECT COUNT(*) + 1 FROM DBC.AMPsV WHERE {behind}"));
}

/// Rows sent to primary copies and to fallback ones.
fn sent(cluster: &Cluster, node: usize, kind: &str) -> [i64; 2] {
    let done = format!("FROM DBC.ReconfigStatusV WHERE Kind = '{kind}' AND Phase = 'Done'");
    ["RowsMoved", "FallbackRowsMoved"].map(|column| number(cluster, node, &format!("SELECT {column} {done}")))
}

fn check(mut cluster: Cluster, nodes: &[usize]) {
    nodes.iter().for_each(|&node| cluster.kill(node));
    for &node in nodes {
        let checked = cluster.check(node, &[]);
        assert_eq!(checked.status, Some(0), "{}{}", checked.stdout, checked.stderr);
    }
}

#[test]
fn a_fourth_node_takes_a_quarter_under_load_and_a_middle_one_gives_only_its_own() {
    let mut cluster = Cluster::start(&[2, 2, 2]);
    fill(&cluster, "t", "");
    cluster.add(2);
    let places = |cluster: &Cluster| cluster.sql(0, &format!("SELECT {AMP} FROM t ORDER BY k"));
    let (before, is_done) = (places(&cluster), AtomicBool::new(false));
    let (mut writer, mut operator) = (cluster.connect(1), cluster.connect(3));
    let updates = thread::scope(|scope| {
        let load = scope.spawn(|| {
            let keys =
                (0..).map(|nth: i64| nth * 7919 % ROWS + 1).take_while(|_| !is_done.load(Ordering::Relaxed));
            keys.map(|k| writer.execute(&format!("UPDATE t SET v = v + 1 WHERE k = {k}")).unwrap()).count()
                as i64
        });
        let reconfigured = operator.execute("ALTER SYSTEM RECONFIGURE");
        is_done.store(true, Ordering::Relaxed);
        reconfigured.unwrap();
        load.join().unwrap()
    });
    let quarter = ROWS * 24 / 100..=ROWS * 26 / 100;
    let moved = before.iter().zip(places(&cluster)).filter(|(before, after)| *before != after).count() as i64;
    let [primary, _] = sent(&cluster, 3, "Reconfiguration");
    assert!(quarter.contains(&moved) && quarter.contains(&primary), "{moved} moved and {primary} were sent");
    let total = [format!("{ROWS}|{}", ROWS + updates)];
    assert_eq!(cluster.sql(3, "SELECT COUNT(*), SUM(v) FROM t"), total);

    let own = number(&cluster, 0, &format!("SELECT COUNT(*) FROM t WHERE {AMP} IN (2, 3)"));
    cluster.sql(0, "ALTER SYSTEM RECONFIGURE WITHOUT NODE 2");
    assert_eq!(sent(&cluster, 0, "Reconfiguration")[0], own);
    assert_eq!(cluster.sql(0, "SELECT HASHAMP()"), ["5"]);
    cluster.await_end(1);

    // The fallback copies have moved too.
    cluster.kill(2);
    await_down(&cluster, 0);
    assert_eq!(cluster.sql(0, "SELECT COUNT(*), SUM(v) FROM t"), total);
    check(cluster, &[0, 3]);
}

#[test]
fn a_node_gets_only_what_it_missed_and_an_empty_replacement_gets_everything() {
    let mut cluster = Cluster::start(&[1, 1, 1]);
    for (table, option) in [("t", ""), ("still", ""), ("dropped", ""), ("n", ", NO FALLBACK")] {
        fill(&cluster, table, option);
    }
    cluster.kill(2);
    await_down(&cluster, 0);
    let changes =
        "UPDATE t SET v = 2 WHERE k <= 50; DELETE FROM t WHERE k BETWEEN 51 AND 100; DROP TABLE dropped";
    changes.split(';').for_each(|change| _ = cluster.sql(0, change));
    cluster.restart(2);
    await_service(&cluster, 2);
    let rows: i64 = sent(&cluster, 2, "Catch-up").iter().sum();
    assert!((1..ROWS / 10).contains(&rows), "{rows} rows were sent");
    assert_eq!(number(&cluster, 2, "SELECT COUNT(*) FROM n"), ROWS);

    // Its copies now fill an empty node.
    cluster.kill(1);
    await_down(&cluster, 0);
    cluster.wipe(1);
    cluster.restart(1);
    await_service(&cluster, 1);
    assert_eq!(cluster.connect(1).execute("SELECT COUNT(*) FROM n").unwrap_err().number(), 9921);
    cluster.kill(0);
    await_down(&cluster, 1);
    assert_eq!(cluster.sql(1, "SELECT COUNT(*), SUM(v) FROM t"), [format!("{}|{ROWS}", ROWS - 50)]);
    assert_eq!(number(&cluster, 1, "SELECT COUNT(*) FROM still"), ROWS);
    check(cluster, &[1, 2]);
}

#[test]
fn a_reconfiguration_outlasts_its_leader_and_a_dead_node_can_be_dropped() {
    let mut cluster = Cluster::start(&[1, 1, 1]);
    fill(&cluster, "t", "");
    fill(&cluster, "n", ", NO FALLBACK");
    cluster.add(1);
    let leader = number(&cluster, 0, "SELECT NodeNo - 1 FROM DBC.NodesV WHERE IsLeader = 'Y'") as usize;
    let other = (leader + 1) % cluster.len();
    // An open transaction holds the switch off until the leader is dead.
    let (mut holder, mut operator) = (cluster.connect(other), cluster.connect(other));
    holder.execute("BT; UPDATE t SET v = 0 WHERE k = 1").unwrap();
    let status =
        "SELECT COUNT(*) FROM DBC.ReconfigStatusV WHERE Kind = 'Reconfiguration' AND WaitingFor LIKE";
    thread::scope(|scope| {
        let waiter = scope.spawn(|| operator.execute("ALTER SYSTEM RECONFIGURE").map(|_| ()));
        await_one(&cluster, other, &format!("{status} 'open transactions%'"));
        cluster.kill(leader);
        await_one(&cluster, other, &format!("{status} 'node {} %down'", leader + 1));
        drop(holder);
        cluster.sql(other, "UPDATE t SET v = 2 WHERE k <= 10");
        cluster.restart(leader);
        waiter.join().unwrap().unwrap();
    });
    let total = [format!("{ROWS}|{}", ROWS + 10)];
    assert_eq!(cluster.sql(3, "SELECT COUNT(*), SUM(v) FROM t"), total);
    assert_eq!(cluster.sql(3, "SELECT HASHAMP(), COUNT(*) FROM n"), [format!("3|{ROWS}")]);

    cluster.kill(1);
    await_down(&cluster, 3);
    let refusal = cluster.connect(3).execute("ALTER SYSTEM RECONFIGURE").unwrap_err();
    assert!(refusal.number() == 9921 && refusal.to_string().contains("loses any NO FALLBACK"), "{refusal}");
    cluster.sql(3, "ALTER SYSTEM RECONFIGURE WITHOUT NODE 2");
    eventually("a warning", || cluster.log(3).contains("table \"DBC.n\" is lost").then_some(()));
    assert!(!cluster.log(3).contains("\"DBC.t\" is lost"));
    assert_eq!(cluster.sql(3, "SELECT COUNT(*), SUM(v) FROM t"), total);
    assert_eq!(number(&cluster, 3, "SELECT COUNT(*) FROM DBC.NodesV"), 3);
    assert_eq!(cluster.connect(3).execute("SELECT COUNT(*) FROM n").unwrap_err().number(), 9921);
    check(cluster, &[0, 2, 3]);
}

#[test]
fn an_amp_that_is_out_of_service_names_the_node_to_wait_for() {
    let mut cluster = Cluster::start(&[2, 2, 2]);
    cluster.sql(0, "CREATE TABLE t (k INTEGER); CREATE TABLE n, NO FALLBACK (k INTEGER)");
    cluster.stop(2);
    await_down(&cluster, 0);
    cluster.sql(
        0,
        "INSERT INTO t SELECT day_of_calendar FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 200",
    );
    // An open transaction keeps the third node from catching up.
    let (mut holder, mut reader) = (cluster.connect(0), cluster.connect(0));
    holder.execute("BT; SELECT * FROM t WHERE k = 1").unwrap();
    cluster.restart(2);
    let refusal = reader.execute("SELECT COUNT(*) FROM n").unwrap_err().to_string();
    assert!(refusal.contains("on node 3") && refusal.contains("which is catching up"), "{refusal}");

    // Now only the second has the current rows of an AMP whose primary copy is on the third.
    cluster.stop(1);
    let stuck = "FROM DBC.AMPsV WHERE NodeNo = 3 AND ActingCopy IS NULL";
    await_one(&cluster, 0, &format!("SELECT COUNT(*) {stuck}"));
    let amp = number(&cluster, 0, &format!("SELECT AMPNo {stuck}"));
    let keys = "SELECT day_of_calendar k FROM Sys_Calendar.CALENDAR";
    let key = number(&cluster, 0, &format!("SELECT MIN(k) FROM ({keys}) d WHERE {AMP} = {amp}"));
    let refusal = reader.execute(&format!("SELECT * FROM t WHERE k = {key}")).unwrap_err().to_string();
    assert!(refusal.contains(&format!("AMP {amp} on node 2")), "{refusal}");

    // If that node is lost for good, the way out is to give up what the other copy has missed.
    cluster.sql(0, "DROP TABLE t");
    await_one(&cluster, 0, "SELECT COUNT(*) + 1 FROM DBC.AMPsV WHERE ActingCopy IS NULL");
    cluster.sql(0, "ALTER SYSTEM RECONFIGURE WITHOUT NODE 2");
}

#[test]
fn tables_in_order_of_arrival_catch_up_move_and_outlast_a_node() {
    let mut cluster = Cluster::start(&[1, 1, 1]);
    let tables = [("heap", "NO PRIMARY INDEX INDEX (v)"), ("pa", "PRIMARY AMP (k)")];
    let on_each = |cluster: &Cluster, node: usize, request: &str| {
        tables.map(|(name, index)| cluster.sql(node, &request.replace("{t}", name).replace("{index}", index)))
    };
    on_each(&cluster, 0, "CREATE TABLE {t} (k INTEGER, v INTEGER) {index}");
    let days = "SELECT day_of_calendar, 1 FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 30000";
    on_each(&cluster, 0, &format!("INSERT INTO {{t}} {days}"));
    cluster.kill(2);
    await_down(&cluster, 0);
    on_each(&cluster, 1, "UPDATE {t} SET v = 2 WHERE k <= 50; DELETE FROM {t} WHERE k > 29000");
    (0..6).for_each(|_| _ = on_each(&cluster, 1, "INSERT INTO {t} VALUES (0, 10)"));
    cluster.restart(2);
    await_service(&cluster, 2);
    cluster.add(1);
    cluster.sql(3, "ALTER SYSTEM RECONFIGURE");

    // A trace says what each AMP has.
    let trace =
        "CREATE GLOBAL TEMPORARY TRACE TABLE steps (amp BYTE(2), seq INTEGER, step INTEGER, seen INTEGER, stored INTEGER);
        SET SESSION FUNCTION TRACE USING '' FOR TABLE steps; SELECT k FROM heap;
        SELECT COUNT(*) FROM steps WHERE step = 1 AND stored BETWEEN 6500 AND 8000";
    assert_eq!(cluster.sql(3, trace), ["4"]);
    cluster.kill(0);
    await_down(&cluster, 3);
    let totals = on_each(&cluster, 3, "INSERT INTO {t} VALUES (0, 10); SELECT COUNT(*), SUM(v) FROM {t}");
    assert_eq!(totals, [["29007|29120"]; 2]);
    check(cluster, &[1, 2, 3]);
}
