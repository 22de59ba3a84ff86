//! Changes to rows on other nodes.

mod model;

use fastrand::Rng;
use rowhash::Remote;

use self::model::Model;
use super::support::{Cluster, eventually, lines};

/// Makes the table `numbers`, whose `i` runs from 0 to below `2^bits`.
fn count_to(cluster: &Cluster, bits: u32) {
    let double = |bit| format!("INSERT INTO numbers SELECT i + {} FROM numbers;", 1 << bit);
    cluster.sql(0, "CREATE MULTISET TABLE numbers (i INTEGER NOT NULL) PRIMARY INDEX (i)");
    cluster.sql(0, &format!("INSERT INTO numbers VALUES (0); {}", String::from_iter((0..bits).map(double))));
}

#[track_caller]
fn refusal(session: &mut Remote, request: &str) -> u16 {
    lines(session, request).expect_err(request).number()
}

fn check_all(mut cluster: Cluster, nodes: &[usize]) {
    nodes.iter().for_each(|&node| cluster.stop(node));
    nodes.iter().for_each(|&node| _ = cluster.check(node, &[]).succeeded());
}

#[test]
fn mixed_changes_through_every_node_match_a_model() {
    let seed = std::env::var("ROWHASH_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut cluster, mut random) = (Cluster::start(&[2, 1, 2]), Rng::with_seed(seed));
    count_to(&cluster, model::KEY_BITS);
    cluster.sql(1, model::TABLES);
    let mut sessions = Vec::from_iter((0..3).map(|node| cluster.connect(node)));
    let (mut model, mut refused) = (Model::default(), 0);
    for _ in 0..120 {
        let session = &mut sessions[random.usize(..3)];
        let (mut draft, statements) = (Some(model.clone()), random.choice([1, 1, 1, 4]).unwrap());
        lines(session, "BT").unwrap();
        for _ in 0..statements {
            let Some(tables) = &mut draft else { break };
            let sql = tables.change(&mut random);
            match (lines(session, &sql), tables.faults()) {
                (Ok(_), faults) if faults.is_empty() => tables.compare(session, &mut random, &sql),
                (Err(error), faults) if faults.contains(&error.number()) => {
                    (draft, refused) = (None, refused + 1);
                }
                (outcome, faults) => panic!("seed {seed}: {sql} gave {outcome:?}, not {faults:?}"),
            }
        }
        let committed = draft.filter(|_| random.u8(..8) > 0);
        lines(session, if committed.is_some() { "ET" } else { "ROLLBACK" }).unwrap();
        model = committed.unwrap_or(model);
        model.compare(&mut sessions[random.usize(..3)], &mut random, "the transaction");
    }
    assert!((5..100).contains(&refused), "{refused} of the transactions were refused");

    // The fallback copies have had every change too.
    cluster.kill(2);
    eventually("the failover", || lines(&mut sessions[0], "SELECT SUM(n) FROM parent").ok());
    model.compare(&mut sessions[0], &mut random, "the failover");
    drop(sessions);
    check_all(cluster, &[0, 1]);
}

#[test]
fn one_hash_with_more_rows_than_fit_in_memory_stays_a_set() {
    let mut cluster = Cluster::empty();
    cluster.flags = vec!["--memory".into(), "16M".into()];
    let cluster = cluster.with_nodes(&[1, 1]);
    count_to(&cluster, 17);
    cluster.sql(0, "CREATE SET TABLE skewed (k INTEGER, v INTEGER, note VARCHAR(40)) PRIMARY INDEX (k)");
    let rows =
        |test| format!("INSERT INTO skewed SELECT 7, i / 2, 'row ' || TRIM(i / 2) FROM numbers WHERE {test}");
    // The hash is far from one of the nodes.
    for (node, other) in [(0, 1), (1, 0)] {
        let mut session = cluster.connect(node);
        lines(&mut session, "DELETE skewed ALL").unwrap();
        lines(&mut session, &rows("i < 100000")).unwrap();
        lines(&mut session, &rows("i >= 20000")).unwrap();
        assert_eq!(refusal(&mut session, "INSERT INTO skewed VALUES (7, 60000, 'row 60000')"), 2802);
        lines(&mut session, "INSERT INTO skewed VALUES (7, 60000, 'another')").unwrap();
        lines(&mut session, "UPDATE skewed SET v = -1 WHERE k = 7 AND note = 'another'").unwrap();
        lines(&mut session, "DELETE skewed WHERE k = 7 AND v >= 65000").unwrap();
        let found = cluster.sql(other, "SELECT COUNT(*), COUNT(DISTINCT v), MIN(v), MAX(v) FROM skewed");
        assert_eq!(found, ["65001|65001|-1|64999"]);
        assert_eq!(lines(&mut session, "SELECT note FROM skewed WHERE k = 7 AND v = 5").unwrap(), ["row 5"]);
    }
    check_all(cluster, &[0, 1]);
}

#[test]
fn perm_holds_whichever_node_writes() {
    const PERM: usize = 400_000;
    let cluster = Cluster::start(&[1, 1, 1]);
    cluster.sql(0, &format!("CREATE DATABASE small AS PERM = {PERM}"));
    cluster.sql(0, "CREATE MULTISET TABLE small.t (k INTEGER, pad VARCHAR(50000)) PRIMARY INDEX (k)");
    let mut sessions = Vec::from_iter((0..3).map(|node| cluster.connect(node)));
    let insert = |key: usize, bytes| format!("INSERT INTO small.t VALUES ({key}, '{}')", "x".repeat(bytes));

    // Every node has seen the database nearly empty when another fills it with eight of nine rows.
    sessions.iter_mut().zip(100..).for_each(|(session, key)| _ = lines(session, &insert(key, 1)).unwrap());
    (0..8).for_each(|key| _ = lines(&mut sessions[0], &insert(key, PERM / 9 + 1000)).unwrap());
    for session in &mut sessions {
        assert_eq!(refusal(session, &insert(8, PERM / 9 + 1000)), 2644);
    }

    // One node frees room for one row, and an open transaction on another takes it from the third.
    lines(&mut sessions[1], "DELETE small.t WHERE k = 0").unwrap();
    lines(&mut sessions[2], &format!("BT; {}", insert(8, PERM / 9 + 1000))).unwrap();
    assert_eq!(refusal(&mut sessions[0], &insert(9, PERM / 9 + 1000)), 2644);
    lines(&mut sessions[2], "ROLLBACK").unwrap();
    lines(&mut sessions[0], &insert(9, PERM / 9 + 1000)).unwrap();
    assert_eq!(refusal(&mut sessions[1], "MODIFY DATABASE small AS PERM = 300000"), 3541);
}

#[test]
fn a_table_with_an_amp_down_can_only_be_emptied_or_dropped() {
    let mut cluster = Cluster::start(&[1, 1, 1]);
    count_to(&cluster, 10);
    for name in ["emptied", "dropped", "kept"] {
        let columns = "(k INTEGER NOT NULL, u INTEGER) UNIQUE PRIMARY INDEX (k) UNIQUE INDEX (u)";
        cluster.sql(0, &format!("CREATE TABLE {name}, NO FALLBACK {columns}"));
        cluster.sql(1, &format!("INSERT INTO {name} SELECT i, -i FROM numbers"));
    }
    let far =
        cluster.sql(0, "SELECT MIN(i) FROM numbers WHERE HASHAMP(HASHBUCKET(HASHROW(i))) = 2").remove(0);
    cluster.kill(2);
    let mut session = cluster.connect(0);
    eventually("the failover", || lines(&mut session, "DELETE numbers WHERE i < 0").ok());
    for request in [
        &format!("SELECT u FROM kept WHERE k = {far}"),
        &format!("DELETE kept WHERE k = {far}"),
        "UPDATE kept SET u = u - 1",
        "INSERT INTO kept SELECT i + 5000, i + 5000 FROM numbers",
        "DROP INDEX (u) ON kept",
    ] {
        assert_eq!(refusal(&mut session, request), 9921, "{request}");
    }
    lines(&mut session, "BT; DELETE kept ALL; ROLLBACK").unwrap();
    lines(&mut session, "DELETE emptied ALL").unwrap();
    lines(&mut session, "DROP TABLE dropped").unwrap();

    cluster.restart(2);
    let count = eventually("the return", || lines(&mut session, "SELECT COUNT(*) FROM kept").ok());
    assert_eq!(count, ["1024"]);
    assert_eq!(cluster.sql(2, "SELECT COUNT(*) FROM emptied"), ["0"]);
    cluster.sql(2, "INSERT INTO emptied SELECT * FROM kept");
    assert_eq!(cluster.sql(1, "SELECT COUNT(*) FROM emptied"), ["1024"]);
    drop(session);
    check_all(cluster, &[0, 1, 2]);
}
