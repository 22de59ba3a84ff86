//! Making an AMP, opening one by replaying its log, and destroying one.
//!
//! Invariant: opening only erases a torn tail and deletes files that no committed record lists, so it can
//! be interrupted and repeated any number of times.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rowhash_core::{Error, Result};

use super::Amp;
use super::state::State;
use crate::record::Record;
use crate::segment::{Directory, FILE_PREFIX, KnownFiles};
use crate::{Disk, Log, TransactionId, disk, envelope, lock};

const MAGIC: envelope::Magic = *b"rowhashL";
const LOG: &str = "log";
const STAGED_LOG: &str = "log.new";

/// The catalog's log as an AMP compares it with its own, so that neither loses its last frame unnoticed.
#[derive(Default)]
pub struct CatalogLog {
    pub path: PathBuf,
    pub frames: u64,
    /// The highest [`crate::AmpHandle::log_frames`] that it holds for this AMP.
    pub amp_frames: u64,
}

impl Amp {
    /// Makes a durable AMP with no rows, in place of any in `directory`.
    pub fn create(disk: Arc<dyn Disk>, directory: &Path) -> Result<Self> {
        disk.create_directory(directory).map_err(|cause| Error::io("create", directory, &cause))?;
        let log = Log::create::<Record>(disk.clone(), &directory.join(LOG), MAGIC, &[])?;
        disk::sync_name(&*disk, directory)?;
        Ok(Self::new(Directory { disk, path: directory.into() }, log, 0, State::default()))
    }

    /// Opens an AMP that must exist. Each prepared transaction in its log commits if `is_committed`
    /// says so; it may be asked again until the next checkpoint, and must give the same answer.
    ///
    /// The caller must hold the database's lock.
    pub fn open(
        disk: Arc<dyn Disk>,
        directory: &Path,
        catalog: CatalogLog,
        is_committed: &dyn Fn(TransactionId) -> bool,
    ) -> Result<Self> {
        let path = directory.join(LOG);
        let (log, records) = Log::open::<Record>(disk.clone(), &path, MAGIC, catalog.amp_frames)?;
        let catalog_frames = records.iter().map(|record| record.catalog_frames).max().unwrap_or(0);
        Log::require_frames(&catalog.path, catalog.frames, catalog_frames)?;
        let directory = Directory { disk, path: directory.into() };
        let (mut state, mut next_number) = (State::default(), 0);
        state.catalog_frames = catalog_frames;
        state.has_log_grown = records.len() > 1 || log.written_bytes() > 0;
        let mut files = KnownFiles::new(&directory);
        for record in records {
            next_number = next_number.max(record.next_number);
            state.highest_logged = state.highest_logged.max(record.transaction.0);
            if record.is_prepared && !is_committed(record.transaction) {
                continue;
            }
            for table in record.tables {
                let known = state.tables.get(&table.id).map(|known| known.definition.clone());
                let committed = state.shard(table.id);
                let unfit =
                    || envelope::damaged(&path, "a transaction in it changes rows that are not there");
                state.apply(&mut table.into_changes(known, &committed, &mut files).ok_or_else(unfit)?);
            }
        }
        drop(files);
        remove_unlisted(&directory, &state)?;
        Ok(Self::new(directory, log, next_number, state))
    }

    /// Removes its log, and lets each segment's files go with their last reader. It is empty afterwards, and
    /// commits nothing. It may be repeated.
    pub fn destroy(&self) -> Result<()> {
        let _alone = lock(&self.maintenance);
        let _gate = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        for path in [LOG, STAGED_LOG].map(|name| self.directory.path.join(name)) {
            match self.directory.disk.remove(&path) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(Error::io("remove", &path, &cause));
                }
                _ => {}
            }
        }
        let mut state = lock(&self.state);
        let old = std::mem::take(&mut *state);
        state.is_destroyed = true;
        drop(state);
        let listed = old.tables.values().flat_map(|table| table.shard.iter()).map(|live| &live.segment);
        listed.chain(old.unlogged.iter().flatten()).for_each(|segment| segment.set_listed(false));
        old.transactions.values().for_each(|transaction| transaction.set_listed(false));
        Ok(())
    }

    fn new(directory: Directory, log: Log, next_number: u64, state: State) -> Self {
        Self {
            directory,
            log,
            next_number: next_number.into(),
            maintenance: Mutex::new(()),
            gate: RwLock::new(()),
            state: Mutex::new(state),
        }
    }
}

fn remove_unlisted(Directory { disk, path }: &Directory, state: &State) -> Result<()> {
    let segments = state.tables.values().flat_map(|table| table.shard.iter());
    let listed: HashSet<&Path> = segments.flat_map(|live| live.segment.paths()).collect();
    let mut names = disk.list(path).map_err(|cause| Error::io("list", path, &cause))?;
    names.sort();
    for name in names.iter().filter(|name| name.starts_with(FILE_PREFIX) || *name == STAGED_LOG) {
        let file = path.join(name);
        if !listed.contains(&*file) {
            disk.remove(&file).map_err(|cause| Error::io("remove", &file, &cause))?;
        }
    }
    Ok(())
}
