//! Nodes that join, leave and come back.

use std::fs::File;
use std::process::{Child, Command};

use rowhash::Code;

use super::support::{Cluster, connect, eventually, lines};
use crate::Finished;

/// A node that is started by hand, with flags of the test's own.
struct Stray(Child, usize);

impl Stray {
    fn start(cluster: &Cluster, node: usize, command: &mut Command) -> Self {
        let log = File::create(cluster.sandbox.0.path().join(format!("node-{node}.log"))).unwrap();
        Self(command.stderr(log).spawn().unwrap(), node)
    }

    fn joining(cluster: &Cluster, node: usize, member: usize) -> Self {
        Self::start(cluster, node, cluster.command(node).args(["--join", &cluster.address(member)]))
    }

    #[track_caller]
    fn await_words(&mut self, cluster: &Cluster, words: &str) {
        eventually(words, || {
            assert_eq!(self.0.try_wait().unwrap(), None, "{}", cluster.log(self.1));
            cluster.log(self.1).contains(words).then_some(())
        });
    }

    #[track_caller]
    fn refused(mut self, cluster: &Cluster, words: &str) {
        let status = eventually(words, || self.0.try_wait().unwrap()).code();
        Finished { status, stdout: String::new(), stderr: cluster.log(self.1) }.failed(words);
    }
}

impl Drop for Stray {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// What the node's log last said of something, such as " is the leader".
fn last_said(cluster: &Cluster, node: usize, words: &[&str]) -> Option<String> {
    cluster.log(node).lines().rev().find(|line| words.iter().any(|it| line.ends_with(it))).map(String::from)
}

fn leader(cluster: &Cluster, witness: usize) -> usize {
    let line = eventually("a leader", || last_said(cluster, witness, &[" is the leader"]));
    line.rsplit(' ').nth(3).unwrap().parse::<usize>().unwrap() - 1
}

fn is_up(cluster: &Cluster, witness: usize, node: usize) -> bool {
    let [up, fenced] = ["up", "fenced"].map(|state| format!("{} is {state}", cluster.address(node)));
    last_said(cluster, witness, &[&up, &fenced]).is_none_or(|line| line.ends_with(&up))
}

/// Runs a request that does no harm when repeated, until the cluster can.
#[track_caller]
fn insist(cluster: &Cluster, node: usize, request: &str) -> Vec<String> {
    eventually(request, || match connect(&cluster.url(node)).and_then(|mut it| lines(&mut it, request)) {
        Err(error) if matches!(error.number(), 2828 | 9921..=9923) => None,
        outcome => Some(outcome.unwrap()),
    })
}

const TABLE: &str = "CREATE TABLE t (k INTEGER, v INTEGER) UNIQUE PRIMARY INDEX (k)";
const ROWS: i32 = 12;

fn with_rows(cluster: Cluster) -> Cluster {
    cluster.sql(0, TABLE);
    cluster.sql(0, &String::from_iter((0..ROWS).map(|k| format!("INSERT INTO t VALUES ({k}, 0);"))));
    cluster
}

/// Writes to every AMP through one node, and reads it all back through another.
#[track_caller]
fn work(cluster: &Cluster, writer: usize, reader: usize, value: i32) {
    insist(cluster, writer, &format!("UPDATE t SET v = {value}"));
    let read = insist(cluster, reader, "SELECT COUNT(*), MIN(v), MAX(v) FROM t");
    assert_eq!(read, [format!("{ROWS}|{value}|{value}")]);
}

/// Two nodes cannot lose a third until its copies have caught up.
fn await_whole(cluster: &Cluster, witness: usize) {
    eventually("every copy to be in service", || {
        let down = insist(
            cluster,
            witness,
            "SELECT COUNT(*) FROM DBC.AMPsV WHERE PrimaryState <> 'ONLINE' OR FallbackState <> 'ONLINE'",
        );
        (down == ["0"]).then_some(())
    });
}

#[test]
fn a_database_becomes_the_first_node_and_others_join_at_once_through_any_member() {
    let mut cluster = Cluster::empty();
    cluster
        .sandbox
        .run(&["node-0", "--amps", "2", "-c", TABLE, "-c", "INSERT INTO t VALUES (1, 41)"])
        .succeeded();
    // The member that each names is not there yet. A joiner has the cluster's password, whatever it is given.
    let mut third = Stray::start(
        &cluster,
        2,
        cluster.command(2).args(["--join", &cluster.address(1)]).env_remove("ROWHASH_PASSWORD"),
    );
    let mut interrupted = Stray::joining(&cluster, 1, 0);
    interrupted.await_words(&cluster, "waiting to join");
    drop(interrupted);
    Stray::start(&cluster, 1, &mut cluster.command(1)).refused(&cluster, "began to join");
    let [mut second, mut fourth] = [1, 3].map(|node| Stray::joining(&cluster, node, 0));
    cluster.add(2);
    for node in [&mut second, &mut third, &mut fourth] {
        node.await_words(&cluster, "Listening on");
        assert_eq!(insist(&cluster, node.1, "SELECT v FROM t WHERE k = 1"), ["41"]);
    }
    assert!(!cluster.log(2).contains("Generated password"));

    // The same command line starts a member again.
    drop(second);
    Stray::joining(&cluster, 1, 0).await_words(&cluster, "Listening on");
    assert_eq!(cluster.log(0).matches(" has joined").count(), 3);
}

#[test]
fn a_node_that_does_not_belong_is_refused() {
    let mut cluster = Cluster::empty();
    cluster.add(1);
    let (member, path) = (cluster.address(0), cluster.sandbox.0.path());
    let refuse = |node, flags: &[&str], secret: Option<&str>, words| {
        let mut command = cluster.command(node);
        command.args(flags).envs(secret.map(|secret| ("ROWHASH_CLUSTER_SECRET", secret)));
        Stray::start(&cluster, node, &mut command).refused(&cluster, words);
    };
    refuse(1, &[], Some(""), "needs ROWHASH_CLUSTER_SECRET");
    refuse(1, &["--advertise", "0.0.0.0:7434"], None, "cannot dial 0.0.0.0:7434");
    assert!(!path.join("node-1").exists());
    refuse(1, &["--join", &cluster.address(1)], None, "own address");
    refuse(1, &["--join", &member], Some("another"), "another cluster secret");
    refuse(2, &["--join", &member, "--bucket-bits", "16"], None, "buckets have 20 bits");

    cluster.sandbox.run(&["node-3", "--amps", "1", "-c", TABLE]).succeeded();
    refuse(3, &["--join", &member], None, "a database of its own");
    cluster.sandbox.run(&["node-3", "-c", "INSERT INTO t VALUES (1, 1)"]).succeeded();
    let mut founder = Stray::start(&cluster, 3, &mut cluster.command(3));
    founder.await_words(&cluster, "Listening on");
    refuse(4, &["--join", &member, "--advertise", &cluster.address(3)], None, "another node answers");
    drop(founder);
    refuse(3, &["--join", &member], None, "in another cluster");
    std::fs::remove_file(path.join("node-3/raft")).unwrap();
    refuse(3, &[], None, "its file raft is missing");

    let url = cluster.url(0);
    let for_clients = url.split(['@', '?']).nth(1).unwrap();
    Stray::start(&cluster, 2, cluster.command(2).args(["--join", for_clients]))
        .await_words(&cluster, "not a node's --cluster port");

    cluster.sandbox.run(&["serve", "db", "--join", "127.0.0.1"]).said("for '--join <HOST:PORT>'");
    assert_eq!(cluster.sandbox.run(&["serve", "db", "--join", &member]).status, Some(2));
    assert!(!cluster.log(0).contains("has joined"));
}

#[test]
fn work_goes_on_without_a_leader_that_is_killed_frozen_or_cut_off_and_it_returns_by_itself() {
    let mut cluster = with_rows(Cluster::start_proxied(&[1, 1, 1]));
    for (value, fault) in (1..).zip(["kill", "freeze", "cut"]) {
        let old = leader(&cluster, 0);
        let (one, other) = ((old + 1) % 3, (old + 2) % 3);
        match fault {
            "kill" => cluster.kill(old),
            "freeze" => cluster.freeze(old),
            _ => cluster.cut(old),
        }
        work(&cluster, one, other, value);
        assert!(!is_up(&cluster, one, old), "{fault}");
        match fault {
            "kill" => cluster.restart(old),
            "freeze" => cluster.thaw(old),
            _ => cluster.heal(),
        }
        // It never answers from what it had.
        assert_eq!(insist(&cluster, old, "SELECT MIN(v) FROM t"), [value.to_string()], "{fault}");
        await_whole(&cluster, one);
    }
}

#[test]
fn one_of_two_nodes_that_cannot_reach_each_other_is_fenced_until_they_can() {
    let cluster = with_rows(Cluster::start_proxied(&[1, 1, 1]));
    let witness = leader(&cluster, 0);
    let pair = [(witness + 1) % 3, (witness + 2) % 3];
    cluster.cut_from(pair[0], [pair[1]]);
    let out = eventually("a fence", || pair.into_iter().find(|&node| !is_up(&cluster, witness, node)));
    work(&cluster, witness, pair[0] + pair[1] - out, 1);
    let refused = connect(&cluster.url(out)).and_then(|mut it| lines(&mut it, "SELECT MIN(v) FROM t"));
    assert_eq!(refused.unwrap_err().code(), Code::NodeUnreachable);
    cluster.heal();
    work(&cluster, out, witness, 2);
}

#[test]
fn nodes_stop_cleanly_with_or_without_a_majority_and_start_in_any_order() {
    let mut cluster = with_rows(Cluster::start(&[1, 1, 1]));
    let first = leader(&cluster, 0);
    let (second, third) = ((first + 1) % 3, (first + 2) % 3);
    cluster.stop(first);
    work(&cluster, second, third, 1);
    cluster.kill(second);
    cluster.stop(third);

    // Alone it waits, and can still be stopped.
    cluster.launch(first);
    eventually("a word on the wait", || cluster.log(first).contains("waiting for the cluster").then_some(()));
    cluster.stop(first);
    [first, third, second].into_iter().for_each(|node| cluster.launch(node));
    (0..3).for_each(|node| cluster.await_ready(node));
    assert_eq!(insist(&cluster, first, "SELECT MIN(v) FROM t"), ["1"]);
    work(&cluster, first, second, 2);
}

#[test]
fn of_two_nodes_one_votes_and_passes_the_vote_on_when_it_stops() {
    let mut cluster = with_rows(Cluster::start(&[1, 1]));
    cluster.kill(1);
    work(&cluster, 0, 0, 1);
    cluster.restart(1);
    await_whole(&cluster, 0);
    cluster.stop(0);
    work(&cluster, 1, 1, 2);
}

#[test]
fn an_empty_directory_replaces_a_dead_node_and_a_dropped_leader_stops() {
    let mut cluster = with_rows(Cluster::start(&[1, 1, 1]));
    let path = cluster.sandbox.0.path().to_owned();
    cluster.kill(2);
    std::fs::rename(path.join("node-2"), path.join("node-5")).unwrap();
    cluster.restart(2);
    assert!(cluster.log(2).contains("this is node 4 at"));
    await_whole(&cluster, 0);
    work(&cluster, 2, 1, 1);
    Stray::start(&cluster, 5, &mut cluster.command(5))
        .refused(&cluster, "node 3 was dropped from its cluster, or replaced");

    cluster.sql(1, "ALTER SYSTEM RECONFIGURE WITHOUT NODE 1");
    assert_eq!(cluster.await_end(0), Some(0));
    assert!(cluster.log(0).contains("This node is no longer in the cluster"));
    work(&cluster, 1, 2, 2);
}
