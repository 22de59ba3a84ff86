//! Kills, freezes and cuts off nodes during transfers, loads and reconfiguration.
//!
//! `ROWHASH_SEED` picks the faults, though not the threads' timing. `ROWHASH_FAULTS=300` is the long run, which needs
//! a machine to itself and also holds every pause to ten seconds.

mod bank;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::bank::{Bank, is_passing};
use super::support::{Cluster, connect, eventually, lines};

const FAULTS_DEFAULT: usize = 8;
/// A cluster mostly waits for time limits, so the long run has several.
const FAULTS_OF_A_CLUSTER: usize = 25;
const CLUSTERS_AT_ONCE: usize = 3;
const PAUSE_MAX: Duration = Duration::from_secs(10);
/// The node that joins and leaves.
const FOURTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    Cut,
}

#[derive(Debug)]
struct Strike {
    fault: Fault,
    is_leader: bool,
    is_reconfiguring: bool,
    /// Until every AMP had taken a write again.
    pause: Duration,
}

struct Trial<'a> {
    cluster: Cluster,
    bank: &'a Bank,
    random: Rng,
    members: usize,
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[test]
fn no_commit_is_lost_and_every_total_is_right_whichever_node_fails() {
    let (asked, first_seed) = (setting("ROWHASH_FAULTS"), setting("ROWHASH_SEED").unwrap_or(0));
    let (faults, next) = (asked.unwrap_or(FAULTS_DEFAULT), AtomicUsize::new(0));
    let work = || {
        let starts = std::iter::repeat_with(|| next.fetch_add(FAULTS_OF_A_CLUSTER, Relaxed));
        let trial =
            |start| trial(first_seed + start / FAULTS_OF_A_CLUSTER, FAULTS_OF_A_CLUSTER.min(faults - start));
        Vec::from_iter(starts.take_while(|&start| start < faults).flat_map(trial))
    };
    let strikes: Vec<Strike> = thread::scope(|scope| {
        let workers = Vec::from_iter((0..CLUSTERS_AT_ONCE).map(|_| scope.spawn(work)));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    strikes.iter().for_each(|it| kinds.entry((it.fault, it.is_leader)).or_default().push(it.pause));
    for ((fault, is_leader), mut pauses) in kinds {
        pauses.sort();
        let (role, count) = (if is_leader { "the leader" } else { "a follower" }, pauses.len());
        println!(
            "{fault:?} {role}: {count} times, median {:.1?}, longest {:.1?}",
            pauses[count / 2],
            pauses[count - 1]
        );
    }
    println!("{} began with a reconfiguration", strikes.iter().filter(|it| it.is_reconfiguring).count());
    let slow = Vec::from_iter(strikes.iter().filter(|it| asked.is_some() && it.pause > PAUSE_MAX));
    assert!(strikes.len() == faults && slow.is_empty(), "{slow:?}");
}

fn trial(seed: usize, faults: usize) -> Vec<Strike> {
    let cluster = Cluster::start_proxied(&[2, 2, 2]);
    let bank = Bank::open(&cluster, (0..=FOURTH).map(|node| cluster.url(node)).collect());
    let mut trial = Trial { cluster, bank: &bank, random: Rng::with_seed(seed as u64), members: FOURTH };
    let (mut trial, strikes) = bank.trading(seed as u64, move || {
        let strikes = Vec::from_iter((0..faults).map(|round| trial.round(round % 4 == 1)));
        (trial, strikes)
    });
    trial.await_health();
    println!("Seed {seed}: {}", bank.audit(&trial.cluster));
    trial.check_directories();
    strikes
}

impl Trial<'_> {
    fn round(&mut self, is_reconfiguring: bool) -> Strike {
        self.await_health();
        self.bank.await_progress();
        if !is_reconfiguring {
            return self.strike(self.members);
        }
        let is_growing = self.members == FOURTH;
        let request = if is_growing {
            if self.cluster.len() == FOURTH {
                _ = self.cluster.add(2)
            } else {
                self.cluster.restart(FOURTH)
            }
            self.members += 1;
            "ALTER SYSTEM RECONFIGURE".into()
        } else {
            format!("ALTER SYSTEM RECONFIGURE WITHOUT NODE '{}'", self.cluster.address(FOURTH))
        };
        let (url, amps) = (self.cluster.url(self.random.usize(..FOURTH)), if is_growing { "8" } else { "6" });
        let mover = thread::spawn(move || {
            eventually("the reconfiguration", || {
                let mut session = connect(&url).ok()?;
                if lines(&mut session, "SELECT HASHAMP() + 1").ok()? == [amps] {
                    return Some(());
                }
                lines(&mut session, &request)
                    .map_err(|error| assert!(is_passing(&error) || error.number() == 9924, "{error}"))
                    .ok();
                None
            });
        });
        // The node that leaves would not come back from its fault.
        let strike = self.strike(if is_growing { self.members } else { FOURTH });
        mover.join().unwrap();
        if !is_growing {
            self.cluster.await_end(FOURTH);
            self.cluster.wipe(FOURTH);
            self.members -= 1;
        }
        Strike { is_reconfiguring, ..strike }
    }

    fn strike(&mut self, among: usize) -> Strike {
        let leader = self.leader();
        let Self { cluster, random, .. } = self;
        thread::sleep(Duration::from_millis(random.u64(..150)));
        let (fault, other) =
            (random.choice([Fault::Kill, Fault::Freeze, Fault::Cut]).unwrap(), random.usize(..among));
        let victim = if random.u8(..4) == 0 && leader < among { leader } else { other };
        let witness = cluster.url((victim + random.usize(1..FOURTH)) % FOURTH);
        let await_work = || eventually("work", || lines(&mut connect(&witness).ok()?, bank::PULSE).ok());
        // Some faults end before the others have noticed them.
        let (is_brief, length) = (random.u8(..3) == 0, Duration::from_millis(random.u64(..1500)));

        let started = Instant::now();
        match fault {
            Fault::Kill => cluster.kill(victim),
            Fault::Freeze => cluster.freeze(victim),
            Fault::Cut => cluster.cut(victim),
        }
        let pause = (!is_brief).then(await_work).map(|_| started.elapsed());
        thread::sleep(length);
        match fault {
            Fault::Kill => cluster.restart(victim),
            Fault::Freeze => cluster.thaw(victim),
            Fault::Cut => cluster.heal(),
        }
        let pause = pause.unwrap_or_else(|| (await_work(), started.elapsed()).1);
        Strike { fault, is_leader: victim == leader, is_reconfiguring: false, pause }
    }

    fn leader(&self) -> usize {
        eventually("a leader", || {
            let found = self.ask(0, "SELECT Address FROM DBC.NodesV WHERE IsLeader = 'Y'")?;
            (0..self.members).find(|&node| found == [self.cluster.address(node)])
        })
    }

    /// Only then can another node fail.
    fn await_health(&self) {
        let sick = "SELECT AMPNo FROM DBC.AMPsV WHERE PrimaryState <> 'ONLINE' OR FallbackState <> 'ONLINE'
                    UNION ALL SELECT NodeNo FROM DBC.NodesV WHERE State <> 'UP'";
        let is_well =
            |node| self.ask(node, bank::PULSE).and_then(|_| self.ask(node, sick)) == Some(Vec::new());
        eventually("every copy to be in service", || (0..self.members).all(is_well).then_some(()));
    }

    fn ask(&self, node: usize, request: &str) -> Option<Vec<String>> {
        lines(&mut connect(&self.cluster.url(node)).ok()?, request).ok()
    }

    /// Every node is killed at once. Each must be sound, and the two copies of each AMP equal.
    fn check_directories(&mut self) {
        // A node has applied every earlier commit once it has answered for a later one.
        self.cluster.sql(0, "CREATE TABLE closing (id INTEGER)");
        (0..self.members).for_each(|node| self.cluster.freeze(node));
        (0..self.members).for_each(|node| self.cluster.kill(node));
        let mut of_amps = BTreeMap::<_, Vec<_>>::new();
        for node in 0..self.members {
            let report = self.cluster.check(node, &["--format", "json"]).succeeded().stdout;
            let report: serde_json::Value = serde_json::from_str(&report).unwrap();
            for copy in report["copies"].as_array().unwrap() {
                assert_eq!(copy["standing"], "in service");
                of_amps.entry(copy["amp"].as_u64().unwrap()).or_default().push(copy["tables"].clone());
            }
        }
        assert_eq!(of_amps.len(), self.members * 2);
        for (amp, copies) in of_amps {
            assert!(matches!(&copies[..], [one, other] if one == other), "AMP {amp}: {copies:#?}");
        }
    }
}
