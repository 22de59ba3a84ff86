//! An open database's AMPs and catalog, and recovery after a crash.
//!
//! The catalog's file is a log. Opening replays it, and then each AMP asks which of the transactions
//! that it had prepared were decided. `docs/transactions.md` gives the protocol.
//!
//! Invariant: a transaction that prepared has committed if and only if its decision is in the log.

mod commit;
mod deadlock;
mod directory;
mod epoch;
mod identity;
mod maintenance;
pub mod requests;
pub mod space;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rayon::prelude::*;
use rowhash_amp::{Amp, AmpHandle, CatalogLog, Disk, DiskLock, Log, Shard, TransactionId, envelope};
use rowhash_core::{AmpId, AmpMap, BucketBits, Code, Error, Result, TableDef, TableId};
use serde::{Deserialize, Serialize};

use self::deadlock::Deadlocks;
use self::directory::{AMP_PREFIX, CATALOG};
pub use self::directory::{SPOOL_PREFIX, require_database};
pub use self::epoch::{Claim, Epoch, Guest};
pub use self::maintenance::Maintenance;
use crate::snapshot::{CatalogChange, Entry, Snapshot, Table};
use crate::statistics::Statistics;
use crate::topology::Topology;
use crate::{Options, lock};

const MAGIC: envelope::Magic = *b"rowhashC";
/// The most threads that prepare one transaction. They wait for the disk, not for a core.
const PREPARERS_MAX: usize = 16;

#[derive(Serialize, Deserialize)]
enum Record {
    /// Always the first. While it is the only one, the AMPs are still being created.
    Shape { amps: usize, bucket_bits: BucketBits },
    /// These transactions commit, and the catalog changes with them. Their prepares lie within these counts
    /// of frames in the AMPs' logs.
    Decide {
        transactions: Vec<TransactionId>,
        amp_frames: Vec<(usize, u64)>,
        edits: Vec<Edit>,
        next_table: TableId,
    },
    /// An identity column has drawn at most this many values.
    Reserve { counter: TableId, count: u64 },
}

#[derive(Serialize, Deserialize)]
enum Edit {
    Put(Arc<TableDef>, Statistics),
    Drop(TableId),
    Entry(Entry),
}

impl Edit {
    fn put(table: &Table) -> Self {
        Self::Put(table.def.clone(), table.estimates.to_save())
    }
}

pub struct Store {
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    pub space: space::Space,
    epoch: Arc<Epoch>,
    current: RwLock<Arc<Snapshot>>,
    log: Log,
    /// Shared from writing a record until memory agrees with it, and exclusive to restart the log.
    recording: RwLock<()>,
    /// Held to make a commit visible in several places, and to read several places at one moment.
    publishing: Mutex<()>,
    /// The commits that an AMP may still ask about, oldest first.
    decided: Mutex<Vec<TransactionId>>,
    /// Failed commits whose decisions may be on disk all the same, with their AMPs.
    in_doubt: RwLock<Vec<(TransactionId, Vec<AmpId>)>>,
    identities: Mutex<identity::Counts>,
    checkpointing: Mutex<()>,
    deadlocks: Mutex<Deadlocks>,
    next_transaction: AtomicU64,
    next_table: AtomicU64,
    /// How many transactions have committed a change since the database was opened.
    commits: AtomicU64,
    sessions: AtomicU64,
    queries: AtomicU64,
    preparers: usize,
    is_temporary: bool,
    /// Last, so that it is held until the segments above have deleted the files that they must.
    _lock: DiskLock,
}

/// What the catalog's records add up to.
#[derive(Default)]
struct Replayed {
    snapshot: Snapshot,
    decided: Vec<TransactionId>,
    amp_frames: HashMap<usize, u64>,
    next_table: u64,
    reservations: Vec<(TableId, u64)>,
}

impl Store {
    pub fn open(
        disk: Arc<dyn Disk>,
        directory: &Path,
        options: &Options,
        is_temporary: bool,
    ) -> Result<Self> {
        // A bad count is refused before anything is made.
        let asked = AmpMap::new(
            options.amps.unwrap_or(Options::AMPS_DEFAULT),
            options.bucket_bits.unwrap_or_default(),
        )?;
        let (lock, is_new) = directory::claim(&*disk, directory)?;
        let path = directory.join(CATALOG);
        let (log, records) = if is_new {
            let (parent, records) = (directory.join(".."), vec![shape(&asked)]);
            disk.sync_directory(&parent).map_err(|cause| Error::io("sync", &parent, &cause))?;
            (Log::create(disk.clone(), &path, MAGIC, &records)?, records)
        } else {
            Log::open(disk.clone(), &path, MAGIC, 0)?
        };
        let Some(&Record::Shape { amps, bucket_bits }) = records.first() else {
            return Err(Error::new(
                Code::Damaged,
                format!("{} is damaged: it has no AMP count", path.display()),
            ));
        };
        let amp_map = AmpMap::new(amps, bucket_bits)?;
        check_shape(&amp_map, directory, options)?;

        let is_unfinished = records.len() == 1;
        let Replayed { snapshot, decided, amp_frames, next_table, reservations } = replay(records);
        let identities = identity::Counts::replay(reservations, snapshot.tables.values().map(|it| &*it.def));
        let committed: HashSet<_> = decided.iter().copied().collect();
        let amps = (0..amps).into_par_iter().map(|amp| {
            let directory = directory.join(format!("{AMP_PREFIX}{amp}"));
            if is_unfinished {
                Amp::create(disk.clone(), &directory)
            } else {
                let amp_frames = amp_frames.get(&amp).copied().unwrap_or(0);
                let catalog = CatalogLog { path: path.clone(), frames: log.frames(), amp_frames };
                Amp::open(disk.clone(), &directory, catalog, &|id| committed.contains(&id))
            }
        });
        let amps: Vec<_> = amps.collect::<Result<_>>()?;
        // No id that a log names is used again, so an old prepare can never match a new decision.
        let highest = amps.iter().map(Amp::highest_transaction).chain(committed).max().map_or(0, |id| id.0);
        let store = Self {
            epoch: Arc::new(Epoch {
                topology: Topology::single(amp_map).into(),
                node: rowhash_core::NodeId::FIRST,
                acting: amps.into_iter().map(|amp| Some(Arc::new(amp) as _)).collect(),
            }),
            disk,
            directory: directory.into(),
            space: space::Space::default(),
            current: RwLock::new(snapshot.into()),
            log,
            recording: RwLock::default(),
            publishing: Mutex::default(),
            decided: decided.into(),
            in_doubt: RwLock::default(),
            identities: identities.into(),
            checkpointing: Mutex::default(),
            deadlocks: Mutex::default(),
            next_transaction: (highest + 1).into(),
            next_table: next_table.max(1).into(),
            commits: 0.into(),
            sessions: 0.into(),
            queries: 0.into(),
            preparers: if is_temporary || options.threads == Some(1) { 1 } else { PREPARERS_MAX },
            is_temporary,
            _lock: lock,
        };
        if is_unfinished {
            store.restart_log(0)?;
        }
        Ok(store)
    }

    fn amp(&self, amp: AmpId) -> &dyn AmpHandle {
        self.epoch.amp(amp)
    }

    fn amps(&self) -> impl Iterator<Item = &dyn AmpHandle> {
        self.epoch.amps().map(|(_, amp)| amp)
    }

    /// The committed catalog.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.with_snapshot(Arc::clone)
    }

    pub fn with_snapshot<T>(&self, look: impl FnOnce(&Arc<Snapshot>) -> T) -> T {
        look(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn next_transaction(&self) -> TransactionId {
        TransactionId(self.next_transaction.fetch_add(1, Ordering::Relaxed))
    }

    /// From 1, each time that the database is opened.
    pub fn next_session(&self) -> u64 {
        self.sessions.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn next_table(&self) -> TableId {
        TableId(self.next_table.fetch_add(1, Ordering::Relaxed))
    }

    /// Every table, followed by its subtables, with each AMP's committed shard of it. It takes no lock.
    pub fn committed_tables(&self) -> Vec<(Arc<TableDef>, Vec<Shard>)> {
        let _publishing = lock(&self.publishing);
        let snapshot = self.snapshot();
        let tables = snapshot.tables.values().flat_map(|Table { def, .. }| {
            [def.clone()].into_iter().chain(def.subtables().map(|(_, subtable)| subtable.into()))
        });
        let tables: Vec<Arc<TableDef>> = tables.collect();
        let shards = |table: &Arc<TableDef>| self.amps().map(|amp| amp.read(None, table.id)).collect();
        let gather = || tables.iter().map(shards).collect::<Vec<Vec<Shard>>>();
        // A commit on one AMP that was already syncing may show between a table and its subtable.
        let mut gathered = gather();
        loop {
            let again = gather();
            if gathered.iter().flatten().zip(again.iter().flatten()).all(|(a, b)| commit::is_same(a, b)) {
                return tables.into_iter().zip(again).collect();
            }
            gathered = again;
        }
    }

    /// Replaces the log by what it adds up to, less the oldest `forgotten` decisions.
    fn restart_log(&self, forgotten: usize) -> Result<()> {
        let _recording = self.recording.write().unwrap_or_else(PoisonError::into_inner);
        lock(&self.decided).drain(..forgotten);
        let transactions = lock(&self.decided).clone();
        let snapshot = self.snapshot();
        let edits =
            snapshot.entries().map(Edit::Entry).chain(snapshot.tables.values().map(Edit::put)).collect();
        let mut records =
            vec![shape(self.epoch.map()), self.decision(transactions, self.epoch.map().amps(), edits)];
        records.extend(self.reservations());
        self.log.restart(&records)
    }

    fn decision(
        &self,
        transactions: Vec<TransactionId>,
        amps: impl Iterator<Item = AmpId>,
        edits: Vec<Edit>,
    ) -> Record {
        let amp_frames = amps.map(|amp| (amp.index(), self.amp(amp).log_frames())).collect();
        Record::Decide {
            transactions,
            amp_frames,
            edits,
            next_table: TableId(self.next_table.load(Ordering::Relaxed)),
        }
    }
}

fn shape(map: &AmpMap) -> Record {
    Record::Shape { amps: map.amp_count(), bucket_bits: map.bucket_bits() }
}

fn replay(records: Vec<Record>) -> Replayed {
    let mut state = Replayed::default();
    for record in records {
        match record {
            Record::Shape { .. } => {}
            Record::Reserve { counter, count } => state.reservations.push((counter, count)),
            Record::Decide { transactions, amp_frames, edits, next_table } => {
                for (amp, frames) in amp_frames {
                    let highest = state.amp_frames.entry(amp).or_default();
                    *highest = frames.max(*highest);
                }
                state.decided.extend(transactions);
                state.next_table = state.next_table.max(next_table.0);
                for edit in edits {
                    state.snapshot.apply(&match edit {
                        Edit::Put(def, statistics) => CatalogChange::Put(Table::new(def, statistics)),
                        Edit::Drop(table) => CatalogChange::Drop(table),
                        Edit::Entry(entry) => CatalogChange::Entry(entry),
                    });
                }
            }
        }
    }
    state
}

fn check_shape(map: &AmpMap, directory: &Path, options: &Options) -> Result<()> {
    let (amps, bits) = (map.amp_count(), map.bucket_bits());
    let difference = match (options.amps, options.bucket_bits) {
        (Some(asked), _) if asked != amps => format!("its AMP count is {amps}, not {asked}"),
        (_, Some(asked)) if asked != bits => {
            format!("its buckets have {} bits, not {}", bits.get(), asked.get())
        }
        _ => return Ok(()),
    };
    Err(Error::new(Code::BadInput, format!("the database {} exists, and {difference}", directory.display()))
        .hint("That is chosen when a database is created. Leave the option out, or name a new directory."))
}
