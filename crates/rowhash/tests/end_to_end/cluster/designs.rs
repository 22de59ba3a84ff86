//! Every kind of table and index on three nodes.

#[path = "../../../../rowhash-engine/tests/suite/crash/designs/workload.rs"]
mod workload;

use std::sync::Barrier;
use std::thread;

use self::workload::{Seen, Workload};
use super::support::{Cluster, eventually, lines};

const ROWS: usize = 4000;

/// Each goes through the next of `nodes`.
fn transactions(cluster: &Cluster, workload: &mut Workload, nodes: &[usize], count: usize) {
    for &node in nodes.iter().cycle().take(count) {
        let mut session = cluster.connect(node);
        workload.transaction(&mut |request| lines(&mut session, request));
    }
    let mut session = cluster.connect(nodes[0]);
    workload.compare_all(&mut |request| lines(&mut session, request));
}

#[test]
fn every_design_agrees_with_a_plain_copy_through_a_failover_and_reconfigurations() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, mut seen) = (setting("ROWHASH_SEED", 3), Seen::default());
    for seed in first..first + setting("ROWHASH_DESIGNS", 1) {
        let mut cluster = Cluster::start(&[2, 1, 2]);
        let mut session = cluster.connect(1);
        let mut workload = Workload::new(seed, ROWS, seen, &mut |request| lines(&mut session, request));
        drop(session);
        transactions(&cluster, &mut workload, &[0, 1, 2], 9);

        cluster.kill(2);
        eventually("the failover", || lines(&mut cluster.connect(0), "DELETE numbers WHERE i < 0").ok());
        transactions(&cluster, &mut workload, &[1, 0], 4);
        cluster.restart(2);
        let behind = "SELECT 1 FROM DBC.AMPsV WHERE PrimaryState <> 'ONLINE' OR FallbackState <> 'ONLINE'";
        eventually("the return", || lines(&mut cluster.connect(2), behind).ok().filter(Vec::is_empty));
        transactions(&cluster, &mut workload, &[2, 0, 1], 3);

        // Each of two nodes has a copy of every AMP, and so can compare each index with its whole table.
        cluster.sql(0, "ALTER SYSTEM RECONFIGURE WITHOUT NODE 3");
        transactions(&cluster, &mut workload, &[0, 1], 4);
        for node in [0, 1] {
            cluster.kill(node);
        }
        for node in [0, 1] {
            cluster.check(node, &[]).succeeded();
        }
        seen = workload.seen;
    }
    seen.assert_thorough(6);
}

#[test]
fn of_nodes_that_race_to_insert_one_unique_value_only_one_succeeds() {
    const VALUES: usize = 60;
    let cluster = Cluster::start(&[2, 1, 2]);
    cluster
        .sql(0, "CREATE TABLE t (k INTEGER NOT NULL, u INTEGER NOT NULL) PRIMARY INDEX (k) UNIQUE INDEX (u)");
    let (start, sessions) = (&Barrier::new(3), [0, 1, 2].map(|node| (node, cluster.connect(node))));
    let outcomes = thread::scope(|scope| {
        let racers = sessions.map(|(node, mut session)| {
            let insert = move |u| {
                start.wait();
                lines(&mut session, &format!("INSERT INTO t VALUES ({u} * 3 + {node}, {u})"))
                    .map_err(|it| it.number())
            };
            scope.spawn(move || Vec::from_iter((0..VALUES).map(insert)))
        });
        racers.map(|racer| racer.join().unwrap())
    });
    for u in 0..VALUES {
        let winners = Vec::from_iter((0..3).filter(|&node| outcomes[node][u].is_ok()));
        let refusals = outcomes.iter().filter(|own| own[u] == Err(2803)).count();
        assert_eq!((winners.len(), refusals), (1, 2), "value {u}");
        let found = cluster.sql(u % 3, &format!("SELECT k FROM t WHERE u = {u}"));
        assert_eq!(found, [(u * 3 + winners[0]).to_string()]);
    }
    assert_eq!(cluster.sql(0, "SELECT COUNT(*) FROM t"), [VALUES.to_string()]);
}
