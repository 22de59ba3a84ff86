//! BACKUP and RESTORE across nodes, and `rowhash check` on a node.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::support::{Cluster, connect, eventually};
use crate::Sandbox;

const ACCOUNTS: &str = "
    CREATE TABLE accounts (id INTEGER NOT NULL, code INTEGER NOT NULL, balance BIGINT) UNIQUE PRIMARY INDEX (id) UNIQUE INDEX (code);
    INSERT INTO accounts SELECT day_of_calendar, -day_of_calendar, 100 FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 20000";
const TOTAL: &str = "SELECT COUNT(*), SUM(balance) FROM accounts";

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { [(path.clone(), std::fs::read(path).unwrap())].into() }
    };
    paths.flat_map(read).collect()
}

#[test]
fn a_backup_beside_transfers_is_whole_and_needs_no_node_that_has_a_fallback() {
    let mut cluster = Cluster::start(&[2, 1, 2]);
    cluster.sql(0, ACCOUNTS);
    let (is_done, url) = (AtomicBool::new(false), cluster.url(0));
    let folders = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut session = connect(&url).unwrap();
            for payer in (1..500).cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let pay =
                    |sign, id| format!("UPDATE accounts SET balance = balance {sign} 7 WHERE id = {id}");
                session.execute(&format!("BT; {}; {}; ET", pay('-', payer), pay('+', 3 * payer))).unwrap();
            }
        });
        let back_up =
            |node: usize| cluster.sandbox.run(&["backup", &cluster.url(node), &format!("it's-{node}")]);
        let finished = [0, 1, 2].map(back_up);
        is_done.store(true, Ordering::Relaxed);
        finished
    });
    folders.into_iter().for_each(|finished| _ = finished.succeeded());

    cluster.sql(0, "CREATE TABLE unprotected, NO FALLBACK (a INTEGER)");
    // A backup does not read a join index, and so does not miss this one.
    cluster.sql(
        0,
        "CREATE JOIN INDEX by_code, NO FALLBACK AS SELECT code, balance FROM accounts PRIMARY INDEX (code)",
    );
    cluster.kill(2);
    eventually("a refusal by name", || {
        let error = cluster.connect(1).execute("BACKUP TO 'it''s-3'").unwrap_err().to_string();
        (error.contains("9921") && error.contains("unprotected")).then_some(())
    });
    assert!(!cluster.sandbox.0.path().join("it's-3").exists());
    cluster.sql(1, "DROP TABLE unprotected");
    cluster.sql(1, "BACKUP TO 'it''s-3'");

    for number in 0..4 {
        let directory = format!("restored-{number}");
        cluster.sandbox.run(&["restore", &directory, &format!("it's-{number}"), "--amps", "3"]).succeeded();
        let found = cluster.sandbox.run(&[&directory, "--format", "csv", "-c", TOTAL]).succeeded().stdout;
        assert_eq!(found.lines().last(), Some("20000,2000000"));
    }
}

#[test]
fn a_restore_fills_both_copies_and_check_compares_them_without_changing_a_byte() {
    let old = Sandbox::with_table(ACCOUNTS);
    old.run(&["backup", "db", "saved"]).succeeded();
    old.run(&["restore", "other", "missing"]).failed("missing");
    assert!(!old.0.path().join("other").exists());

    let mut cluster = Cluster::start(&[2, 1, 1]);
    let folder = old.0.path().join("saved").display().to_string();
    let refuse = |statement: &str, words: &str| {
        cluster.sandbox.run(&[&cluster.url(1), "-c", statement]).failed(words);
    };
    refuse("BACKUP TO 's3://bucket/monday'", "cannot be a URL");
    refuse("BACKUP TO '~/monday'", "home directory");
    refuse("RESTORE FROM 'missing'", "/missing: No such file");
    let rows = Path::new(&folder).join("table-1");
    let whole = std::fs::read(&rows).unwrap();
    std::fs::write(&rows, &whole[1..]).unwrap();
    refuse(&format!("RESTORE FROM '{folder}'"), "saved/table-1 is damaged");
    std::fs::write(&rows, whole).unwrap();
    cluster.sandbox.run(&["restore", &cluster.url(1), &folder]).succeeded();
    cluster.sandbox.run(&["restore", &cluster.url(2), &folder]).failed("needs an empty database");
    cluster.sql(0, "DELETE accounts WHERE code = -5; UPDATE accounts SET balance = balance + 1");
    (0..3).for_each(|node| assert_eq!(cluster.sql(node, TOTAL), ["19999|2019899"]));
    cluster.check(0, &[]).failed("9904");

    (0..3).for_each(|node| cluster.freeze(node));
    (0..3).for_each(|node| cluster.kill(node));
    let before = files(cluster.sandbox.0.path());
    let mut amps = BTreeMap::<u64, Vec<Value>>::new();
    for node in 0..3 {
        let report: Value =
            serde_json::from_str(&cluster.check(node, &["--format", "json"]).succeeded().stdout).unwrap();
        for copy in report["copies"].as_array().unwrap() {
            assert_eq!(copy["standing"], "in service");
            amps.entry(copy["amp"].as_u64().unwrap()).or_default().push(copy["tables"].clone());
        }
    }
    assert!(files(cluster.sandbox.0.path()) == before);
    assert!(
        amps.len() == 4 && amps.values().all(|copies| copies.len() == 2 && copies[0] == copies[1]),
        "{amps:?}"
    );
    assert_eq!(amps.values().map(|copies| copies[0][0]["rows"].as_u64().unwrap()).sum::<u64>(), 19999);

    // Damage is found in every copy, fallback or primary.
    let is_segment = |path: &&PathBuf| {
        path.to_string_lossy().contains("node-0/amp-") && path.to_string_lossy().contains("segment-")
    };
    for path in before.keys().filter(is_segment) {
        std::fs::write(path, &before[path][1..]).unwrap();
    }
    let report: Value =
        serde_json::from_str(&cluster.check(0, &["--format", "json"]).failed("is damaged").stdout).unwrap();
    assert!(report["copies"].as_array().unwrap().iter().all(|copy| copy["tables"][0]["digest"].is_null()));
}
