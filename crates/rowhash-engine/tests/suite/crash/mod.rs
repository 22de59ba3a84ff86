//! Crashes, failing disks, damaged files and rival sessions. `docs/testing.md` has the long runs.

mod backup;
mod bank;
mod concurrency;
mod damage;
mod designs;
mod disk;
mod failures;
mod keys;
mod kills;
mod moving;
mod recovery;
mod workload;

use std::sync::Arc;

use rowhash_core::Result;
use rowhash_engine::{Database, Options};

use self::disk::{Image, MemoryDisk};
use self::workload::{Action, Contents, Step};
use crate::support::{AMPLE_MEMORY, first_seed, options, setting};

/// With one thread and no background work, a seed decides every file operation.
fn open(disk: &MemoryDisk) -> Result<Database> {
    let options = Options { threads: Some(1), manual_maintenance: true, ..options(2, AMPLE_MEMORY) };
    Database::open_on(Arc::new(disk.clone()), "/warehouse", &options)
}

/// Runs a step, opening the database first if it is closed.
fn run(step: &Step, disk: &MemoryDisk, database: &mut Option<Database>) -> Result<()> {
    if matches!(step.action, Action::Reopen) {
        *database = None;
    }
    if database.is_none() {
        *database = Some(open(disk)?);
    }
    step.action.run(database.as_ref().unwrap())
}

/// What a database holds, once it has passed its check.
fn checked_contents(database: &Database) -> Result<Contents> {
    database.check()?.faults.pop().map_or_else(|| workload::contents(database), Err)
}

/// What opening an image finds.
fn recover(image: Image) -> Result<Contents> {
    checked_contents(&open(&MemoryDisk::new(image))?)
}
