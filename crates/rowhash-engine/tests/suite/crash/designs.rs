//! Tables of random physical designs under random changes, crashes and changes of the AMP count.

mod workload;

use std::sync::Arc;

use fastrand::Rng;
use rowhash_core::Result;
use rowhash_engine::{Database, Options, Session};

use self::workload::{Seen, Workload};
use super::disk::{Image, MemoryDisk};
use super::{first_seed, open, setting};
use crate::support::lines;

const ROWS: usize = 5000;
const ROUNDS: usize = 3;
const TRANSACTIONS: usize = 5;

fn on(mut session: Session) -> impl FnMut(&str) -> Result<Vec<String>> {
    move |request| Ok(lines(&session.execute(request)?).unwrap_or_default())
}

/// With whatever AMP count it has.
fn reopen(disk: &MemoryDisk) -> Database {
    let options = Options { threads: Some(1), manual_maintenance: true, ..Options::default() };
    Database::open_on(Arc::new(disk.clone()), "/warehouse", &options).unwrap()
}

fn assert_sound(database: &Database, seed: u64) {
    let faults = database.check().unwrap().faults;
    assert!(faults.is_empty(), "seed {seed}: {faults:?}");
}

#[test]
fn every_design_agrees_with_a_plain_copy_through_rollbacks_crashes_and_reconfiguration() {
    let mut seen = Seen::default();
    for seed in (first_seed()..).take(setting("ROWHASH_DESIGNS").unwrap_or(8)) {
        let (mut random, mut disk) = (Rng::with_seed(seed), MemoryDisk::new(Image::default()));
        let mut database = open(&disk).unwrap();
        let rows = setting("ROWHASH_DESIGN_ROWS").unwrap_or(ROWS);
        let mut workload = Workload::new(seed, rows, seen, &mut on(database.session()));
        for round in 0..ROUNDS {
            let mut run = on(database.session());
            let mut earliest = 0;
            for step in 0..TRANSACTIONS {
                // The crash comes late, so that most of the work is built on.
                if step == TRANSACTIONS - 2 {
                    earliest = disk.operations();
                }
                workload.transaction(&mut run);
                match random.u8(..6) {
                    0 => database.checkpoint().unwrap(),
                    1 => database.compact().unwrap(),
                    _ => {}
                }
                if (round, step) == (1, seed as usize % TRANSACTIONS) {
                    run(&format!("ALTER SYSTEM RECONFIGURE AMPS {}", [1, 3, 5][random.usize(..3)])).unwrap();
                }
            }
            assert_sound(&database, seed);
            drop((run, database));

            let history = disk.history();
            let image = &history[random.usize(earliest.saturating_sub(1)..history.len())];
            disk = MemoryDisk::new(image.after_power_loss(&mut random));
            database = reopen(&disk);
            assert_sound(&database, seed);
            workload.compare_all(&mut on(database.session()));
        }
        seen = workload.seen;
    }
    seen.assert_thorough(0);
}
