//! Three replicas in one process, over a log that a test can upset at the very moment of a decision.

use std::sync::{Arc, Mutex, Weak};

use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::link::{Link, Patience};
use rowhash_engine::spread::{Gathered, Itinerary};
use rowhash_engine::topology::Change;
use rowhash_engine::{Database, Options, Replica, Session};
use tempfile::TempDir;

use crate::support::{AMPLE_MEMORY, options, query};

const KEYS: std::ops::Range<i32> = 0..24;

/// What befalls the next command that a node proposes.
#[derive(Clone, Copy)]
enum Fault {
    NewEpochFirst,
    /// The node is cut off, and the command reaches the log or does not.
    Cut {
        is_logged: bool,
    },
}

#[derive(Default)]
struct Log {
    commands: Vec<Vec<u8>>,
    /// Those that came through a link.
    proposed: Vec<Vec<u8>>,
    replicas: Vec<Replica>,
    /// It hears nothing until [`Trio::heal`].
    cut: Option<usize>,
    fault: Option<Fault>,
}

impl Log {
    /// Gives the first connected node's reply, which every other's equals.
    fn append(&mut self, command: Vec<u8>) -> Vec<u8> {
        self.commands.push(command);
        let (command, mark) =
            (&self.commands[self.commands.len() - 1][..], self.commands.len().to_le_bytes());
        let connected = self.replicas.iter().enumerate().filter(|(at, _)| Some(*at) != self.cut);
        let replies =
            Vec::from_iter(connected.map(|(_, it)| it.apply(&[command], mark.into()).unwrap().remove(0)));
        assert!(replies.iter().all(|reply| *reply == replies[0]));
        replies[0].clone()
    }

    fn change(&mut self, change: Change) {
        Replica::verdict(&self.append(Replica::command(change))).unwrap();
    }

    fn restart_epoch(&mut self) {
        let node = usize::from(self.cut == Some(0));
        self.change(Change::Restart { epoch: self.replicas[node].topology().epoch });
    }
}

struct Wire(Weak<Mutex<Log>>, usize);

fn unreachable_node() -> Error {
    Error::new(Code::NodeUnreachable, "cut off")
}

impl Link for Wire {
    fn call(&self, requests: &[(NodeId, &[u8])], _: Patience) -> Vec<Result<Vec<u8>>> {
        let call = |&(node, request): &(NodeId, &[u8])| {
            let (log, to) = (self.0.upgrade().ok_or_else(unreachable_node)?, node.0 as usize - 1);
            let log = log.lock().unwrap();
            let replica =
                log.replicas.get(to).filter(|_| ![Some(to), Some(self.1)].contains(&log.cut)).cloned();
            drop(log);
            replica.ok_or_else(unreachable_node)?.serve(request)
        };
        requests.iter().map(call).collect()
    }

    /// Every command gets into the log twice.
    fn propose(&self, command: Vec<u8>, _: Patience) -> Result<Vec<u8>> {
        let log = self.0.upgrade().ok_or_else(unreachable_node)?;
        let mut log = log.lock().unwrap();
        if log.cut == Some(self.1) {
            return Err(unreachable_node());
        }
        log.proposed.push(command.clone());
        match log.fault.take() {
            None => {}
            Some(Fault::NewEpochFirst) => log.restart_epoch(),
            Some(Fault::Cut { is_logged }) => {
                log.cut = Some(self.1);
                is_logged.then(|| log.append(command));
                return Err(unreachable_node());
            }
        }
        log.append(command.clone());
        Ok(log.append(command))
    }

    fn leader(&self) -> Option<NodeId> {
        Some(NodeId::FIRST)
    }

    fn has_lease(&self) -> bool {
        true
    }

    fn spread(&self, _: Itinerary) -> Result<Box<dyn Gathered>> {
        unreachable!("these tests read by primary index")
    }
}

struct Trio {
    log: Arc<Mutex<Log>>,
    directory: TempDir,
}

impl Trio {
    /// With a table `t` that has 0 for each key.
    fn new() -> Self {
        let trio = Self { log: Arc::default(), directory: tempfile::tempdir().unwrap() };
        for node in 0..3 {
            let (replica, address, token) = (trio.open(node), format!("node-{node}"), node as u64 + 1);
            if node == 0 {
                trio.log().replicas.push(replica);
                trio.log().change(Change::Found { address, token });
            } else {
                trio.log().change(Change::Join { address, token, amps: 2 });
                replica.set_node(NodeId(node as u32 + 1)).unwrap();
                let mut log = trio.log();
                let (snapshot, mark) = log.replicas[0].snapshot();
                replica.install(&snapshot, mark.unwrap()).unwrap();
                log.replicas.push(replica);
            }
            trio.start(node);
        }
        let rows = Vec::from_iter(KEYS.map(|key| format!("({key}, 0)"))).join(", ");
        trio.run(0, "ALTER SYSTEM RECONFIGURE");
        trio.run(1, &format!("CREATE TABLE t (k INTEGER, v INTEGER); INSERT INTO t VALUES {rows}"));
        trio
    }

    fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    fn open(&self, node: usize) -> Replica {
        let options = Options { manual_maintenance: true, ..options(2, AMPLE_MEMORY) };
        Replica::open(&self.directory.path().join(node.to_string()), &options, node > 0).unwrap()
    }

    fn start(&self, node: usize) {
        let replica = self.log().replicas[node].clone();
        replica.attach(Arc::new(Wire(Arc::downgrade(&self.log), node)));
        self.log().change(Change::Start { node: NodeId(node as u32 + 1), address: format!("node-{node}") });
        replica.start().unwrap();
    }

    fn database(&self, node: usize) -> Database {
        self.log().replicas[node].database().clone()
    }

    fn run(&self, node: usize, request: &str) {
        self.database(node).session().execute(request).unwrap();
    }

    /// The node that was cut off is sent a snapshot.
    fn heal(&self) {
        let mut log = self.log();
        let (node, (snapshot, mark)) = (log.cut.take().unwrap(), log.replicas[0].snapshot());
        log.replicas[node].install(&snapshot, mark.unwrap()).unwrap();
    }

    #[track_caller]
    fn assert_all(&self, value: i32) {
        for mut session in (0..3).map(|node| self.database(node).session()) {
            let read = |key| query(&mut session, &format!("SELECT v FROM t WHERE k = {key}")).join(" ");
            assert_eq!(Vec::from_iter(KEYS.map(read)), vec![value.to_string(); KEYS.len()]);
        }
    }
}

impl Drop for Trio {
    fn drop(&mut self) {
        let replicas = std::mem::take(&mut self.log.lock().unwrap_or_else(|it| it.into_inner()).replicas);
        replicas.iter().for_each(Replica::close);
    }
}

fn add_one() -> String {
    Vec::from_iter(KEYS.map(|key| format!("UPDATE t SET v = v + 1 WHERE k = {key}"))).join("; ")
}

#[test]
fn commands_that_reach_the_log_again_much_later_change_nothing() {
    let trio = Trio::new();
    trio.run(2, "CREATE TABLE gone (n INTEGER GENERATED ALWAYS AS IDENTITY, v INTEGER)");
    trio.run(0, &format!("INSERT INTO gone (v) VALUES (1); {}", add_one()));
    trio.run(1, "DROP TABLE gone");
    (0..3).for_each(|node| trio.database(node).checkpoint().unwrap());
    let proposed = trio.log().proposed.clone();
    proposed.into_iter().take_while(|_| trio.database(0).table("gone").is_none()).for_each(|command| {
        trio.log().append(command);
    });
    assert!((0..3).all(|node| trio.database(node).table("gone").is_none()));
    trio.assert_all(1);
}

#[test]
fn a_commit_in_doubt_is_whole_or_absent_on_a_node_that_returns_by_a_snapshot() {
    let (trio, mut value) = (Trio::new(), 0);
    for (is_logged, is_reopened) in [(true, false), (false, false), (true, true), (false, true)] {
        trio.log().fault = Some(Fault::Cut { is_logged });
        let error = trio.database(2).session().execute(&add_one()).unwrap_err();
        assert_eq!(error.code(), Code::OutcomeUnknown);
        value += i32::from(is_logged);
        trio.log().restart_epoch();
        // The others forget the decision, and must keep it for the node that has yet to hear of it.
        (0..2).for_each(|node| trio.database(node).checkpoint().unwrap());
        if is_reopened {
            let old = trio.log().replicas.pop().unwrap();
            old.close();
            drop(old);
            let reopened = trio.open(2);
            trio.log().replicas.push(reopened);
        }
        trio.heal();
        if is_reopened {
            trio.start(2);
        }
        trio.assert_all(value);
    }
    // A mirror that had settled it otherwise would lack the rows that this deletes.
    trio.run(0, &add_one());
    trio.assert_all(value + 1);
}

#[test]
fn a_new_epoch_is_seen_only_by_a_client_that_has_been_told_something() {
    let trio = Trio::new();
    let (mut session, upset) = (trio.database(1).session(), || trio.log().fault = Some(Fault::NewEpochFirst));
    let fails = |outcome: Result<()>| assert_eq!(outcome.unwrap_err().code(), Code::Restarted);
    let start = |session: &mut Session, request: &str| drop(session.start_text(request).unwrap());

    upset();
    session.execute(&add_one()).unwrap();
    upset();
    session.execute(&format!("BT; {}; ET", add_one())).unwrap();
    trio.assert_all(2);

    // As a server runs a batch: its counts have been passed on, and are the same the second time.
    let mut request = session.prepare(&add_one()).unwrap();
    session.describe(&mut request, &[]).unwrap();
    session.start(&mut request, &[]).unwrap();
    trio.log().restart_epoch();
    start(&mut session, &add_one());
    upset();
    session.finish().unwrap();
    trio.assert_all(4);

    start(&mut session, "UPDATE t SET v = 9 WHERE k = 1 AND v = 4");
    trio.log().restart_epoch();
    trio.run(0, &add_one());
    fails(session.finish());

    start(&mut session, &format!("{}; SELECT v FROM t WHERE k = 1", add_one()));
    upset();
    fails(session.finish());

    session.execute("BT").unwrap();
    trio.log().restart_epoch();
    session.execute(&add_one()).unwrap();
    trio.log().restart_epoch();
    // Its locks are void.
    trio.run(2, &format!("LOCKING t FOR WRITE NOWAIT {}", add_one()));
    fails(session.execute("SELECT v FROM t WHERE k = 1").map(drop));
    session.execute("ROLLBACK").unwrap();
    trio.assert_all(6);
}

#[test]
fn a_members_directory_is_refused_outside_its_cluster_except_for_inspection() {
    let trio = Trio::new();
    let (old, path) = (trio.log().replicas.pop().unwrap(), trio.directory.path().join("2"));
    old.close();
    drop(old);
    let error = Database::open(&path, &Options::default()).map(drop).unwrap_err();
    assert!(error.code() == Code::BadConfiguration && error.to_string().contains("--cluster"), "{error}");
    let catalog = std::fs::read(path.join("catalog")).unwrap();
    assert!(Database::inspect(&path, &Options::default()).unwrap().table("t").is_some());
    assert!(catalog == std::fs::read(path.join("catalog")).unwrap());
}
