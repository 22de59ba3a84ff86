//! Runs every SQL script on three processes.
//!
//! Each run needs a new cluster, so a script gets the plans that users do and one forced kind, which differs from
//! script to script. `ROWHASH_EVERY_SETTING=1` runs all twelve.

#[path = "../../../../rowhash-engine/tests/suite/scripts/runner.rs"]
pub mod runner;

use std::sync::Mutex;

use self::runner::{Connection, run, scripts, settings};
use super::support::Cluster;

/// They spend much of their time waiting.
const CLUSTERS_AT_ONCE: usize = 3;

#[test]
fn every_script_passes_on_three_nodes() {
    let (settings, is_thorough) =
        (Vec::from_iter(settings()), std::env::var_os("ROWHASH_EVERY_SETTING").is_some());
    let (queue, failures) = (Mutex::new(scripts().into_iter()), Mutex::new(Vec::new()));
    let work = || {
        while let Some(script) = { queue.lock().unwrap().next() } {
            let turn = std::fs::metadata(&script).unwrap().len() as usize;
            let chosen = (0..settings.len())
                .filter(|&at| is_thorough || at == 0 || at == 1 + turn % (settings.len() - 1));
            let failure = chosen.into_iter().find_map(|at| {
                // Each of a script's connections goes to another node.
                let (cluster, mut nodes) = (Cluster::start(&[3, 2, 2]), (0..3).cycle().skip(turn % 3 + at));
                let connect = || {
                    let mut session = cluster.connect(nodes.next().unwrap());
                    Connection(Box::new(move |sql| session.execute(sql)))
                };
                run(&script, &["seven-amps", "cluster"], settings[at], connect).err()
            });
            failures.lock().unwrap().extend(failure);
        }
    };
    std::thread::scope(|scope| (0..CLUSTERS_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
