//! An open database's catalog and its copies of AMPs, as a state machine, and recovery after a crash.
//!
//! All that nodes must agree on is changed by [commands](state), which each applies in the same order and keeps
//! in its catalog's log. A database in no cluster applies its own at once. Opening replays that log, and then each
//! copy asks which of the transactions that it had prepared were decided. `docs/transactions.md` gives the
//! protocol.
//!
//! Mutexes are taken in the order `identities`, `recording`, `publishing`, `state`, `own`.
//!
//! Invariant: a transaction that prepared has committed if and only if its decision is in the log.

mod apply;
mod claim;
mod commit;
mod copies;
mod deadlock;
mod directory;
mod epoch;
mod gate;
mod guest;
mod identity;
mod maintenance;
mod member;
mod moment;
pub mod requests;
pub mod space;
pub mod state;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rowhash_amp::{Amp, Disk, DiskLock, Log, TransactionId, envelope};
use rowhash_core::{AmpMap, Code, Error, NodeId, Result};
use serde::{Deserialize, Serialize};

pub use self::claim::{Claim, Demand};
pub use self::commit::beside;
use self::copies::{OpenCopies, Retired};
use self::directory::CATALOG;
pub use self::directory::{SPOOL_PREFIX, require_database};
pub use self::epoch::Epoch;
pub use self::gate::Gate;
pub use self::guest::Guest;
pub use self::maintenance::Maintenance;
use self::member::Member;
pub use self::moment::{Moment, MomentId};
use self::state::{Command, Edit, State, TABLE_IDS};
use crate::snapshot::Snapshot;
use crate::topology::{CopyId, Topology};
use crate::{Options, lock};

const MAGIC: envelope::Magic = *b"rowhashC";
/// The most threads that prepare one transaction. They wait for the disk, not for a core.
const PREPARERS_MAX: usize = 16;

#[derive(Serialize, Deserialize)]
enum Record {
    /// Always the first. A *mark* tells the replicated log how far it has been applied.
    Image {
        own: Own,
        image: Image,
        mark: Option<Vec<u8>>,
    },
    Applied {
        commands: Vec<Command>,
        mark: Option<Vec<u8>>,
    },
    Own(Own),
}

/// What the commands add up to.
#[derive(Serialize, Deserialize)]
struct Image {
    state: State,
    catalog: Vec<Edit>,
}

/// What no other node needs to know.
#[derive(Clone, Serialize, Deserialize)]
struct Own {
    /// `None` until a directory that joins a cluster has been given one.
    node: Option<NodeId>,
    /// The AMP count with which the directory was made.
    amps: usize,
    /// No transaction id of this member that is in any log is later.
    horizon: u64,
    /// The copies that have been made, each with a count of frames that its log is known to have had.
    copies: BTreeMap<CopyId, u64>,
}

/// What a directory is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Alone,
    Temporary,
    /// To look at it, whether or not it is a member's.
    Inspection,
    Member {
        is_joining: bool,
    },
}

pub struct Store {
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    pub space: space::Space,
    /// `None` outside a cluster.
    member: Option<Member>,
    state: Mutex<State>,
    /// Signalled when `state` has moved on.
    moved: Condvar,
    mark: Mutex<Option<Vec<u8>>>,
    own: Mutex<Own>,
    /// That of `state`, for readers that must not wait.
    topology: RwLock<Arc<Topology>>,
    epoch: RwLock<Arc<Epoch>>,
    current: RwLock<Arc<Snapshot>>,
    copies: Arc<OpenCopies>,
    retired: Mutex<Vec<Retired>>,
    /// Whether the copies have been opened.
    is_started: AtomicBool,
    log: Log,
    /// Shared from writing a record until memory agrees with it, and exclusive to restart the log.
    recording: RwLock<()>,
    /// Held to make a commit visible in several places, and to read several places at one moment.
    publishing: Mutex<()>,
    /// Outside a cluster: failed commits whose decisions may be on disk all the same, with their copies.
    in_doubt: RwLock<Vec<(TransactionId, Vec<Arc<Amp>>)>>,
    identities: Mutex<identity::Blocks>,
    versions: Mutex<commit::Versions>,
    checkpointing: Mutex<()>,
    next_transaction: AtomicU64,
    next_table: AtomicU64,
    /// How many transactions have committed a change since the database was opened.
    commits: AtomicU64,
    queries: AtomicU64,
    preparers: usize,
    is_temporary: bool,
    /// Last, so that it is held until the segments above have deleted the files that they must.
    _lock: DiskLock,
}

impl Store {
    /// A member's copies stay shut until [`Self::start`].
    pub fn open(disk: Arc<dyn Disk>, directory: &Path, options: &Options, purpose: Purpose) -> Result<Self> {
        // A bad count is refused before anything is made.
        let asked = AmpMap::new(
            options.amps.unwrap_or(Options::AMPS_DEFAULT),
            options.bucket_bits.unwrap_or_default(),
        )?;
        let (dir_lock, is_new) = directory::claim(&*disk, directory)?;
        let path = directory.join(CATALOG);
        let (log, records) = if is_new {
            let node = (purpose != Purpose::Member { is_joining: true }).then_some(NodeId::FIRST);
            let own = Own { node, amps: asked.amp_count(), horizon: 0, copies: BTreeMap::new() };
            let image = Image { state: State::new(Topology::single(asked)), catalog: Vec::new() };
            let (parent, records) = (directory.join(".."), vec![Record::Image { own, image, mark: None }]);
            disk.sync_directory(&parent).map_err(|cause| Error::io("sync", &parent, &cause))?;
            (Log::create(disk.clone(), &path, MAGIC, &records)?, records)
        } else {
            Log::open(disk.clone(), &path, MAGIC, 0)?
        };
        let mut records = records.into_iter();
        let Some(Record::Image { own, image: Image { state, catalog }, mark }) = records.next() else {
            return Err(damaged(&path, "it does not begin with a checkpoint"));
        };
        let (copies, is_temporary) = (Arc::<OpenCopies>::default(), purpose == Purpose::Temporary);
        let store = Self {
            disk,
            directory: directory.into(),
            space: space::Space::default(),
            member: matches!(purpose, Purpose::Member { .. }).then(Member::default),
            topology: state.topology.clone().into(),
            epoch: Arc::new(Epoch::new(&state.topology, own.node.unwrap_or(NodeId(0)), &copies)).into(),
            current: Arc::new(state::catalog_of(&catalog, &Snapshot::default())).into(),
            state: state.into(),
            moved: Condvar::new(),
            mark: mark.into(),
            own: own.into(),
            copies,
            retired: Mutex::default(),
            is_started: false.into(),
            log,
            recording: RwLock::default(),
            publishing: Mutex::default(),
            in_doubt: RwLock::default(),
            identities: Mutex::default(),
            versions: Mutex::default(),
            checkpointing: Mutex::default(),
            next_transaction: 0.into(),
            next_table: 0.into(),
            commits: 0.into(),
            queries: 0.into(),
            preparers: if is_temporary || options.threads == Some(1) { 1 } else { PREPARERS_MAX },
            is_temporary,
            _lock: dir_lock,
        };
        records.try_for_each(|record| store.replay(record))?;
        store.next_table.store(lock(&store.state).counters[&TABLE_IDS], Ordering::Relaxed);
        store.next_transaction.store(lock(&store.own).horizon + 1, Ordering::Relaxed);
        store.check_use(options, purpose)?;
        if store.member.is_none() {
            store.start()?;
        }
        Ok(store)
    }

    fn replay(&self, record: Record) -> Result<()> {
        match record {
            Record::Applied { commands, mark } => {
                commands.iter().try_for_each(|command| self.publish(command).map(drop))?;
                *lock(&self.mark) = mark;
            }
            Record::Own(own) => *lock(&self.own) = own,
            Record::Image { .. } => {
                return Err(damaged(&self.directory.join(CATALOG), "it has a second checkpoint"));
            }
        }
        Ok(())
    }

    /// Opens this node's copies. By now the fate of every transaction that they had prepared must be known.
    pub fn start(&self) -> Result<()> {
        let recording = write(&self.recording);
        let (mut state, node) = (lock(&self.state), self.node().unwrap_or(NodeId(0)));
        let own = state.decided.iter().filter(|((home, _), _)| *home == node);
        let decided: HashSet<_> =
            own.flat_map(|((_, copy), decided)| decided.iter().map(|(_, id)| (*copy, *id))).collect();
        let has_made = self.open_copies(&state.topology, &|copy, id| decided.contains(&(copy, id)))?;
        self.remove_strays()?;
        if self.member.is_none() {
            // No id that a log names is used again, so an old prepare can never match a new decision.
            let logged = self.copies().into_iter().map(|(_, copy)| copy.highest_transaction());
            let highest = logged.chain(decided.iter().map(|(_, id)| *id)).max().map_or(0, |id| id.0);
            self.next_transaction.store(highest + 1, Ordering::Relaxed);
            state.prune_counters(&self.snapshot());
        }
        self.is_started.store(true, Ordering::SeqCst);
        self.follow(&state, true)?;
        drop((state, recording));
        self.moved.notify_all();
        if has_made && self.member.is_none() { self.restart_log() } else { Ok(()) }
    }

    fn check_use(&self, options: &Options, purpose: Purpose) -> Result<()> {
        let (topology, shown, node) = (self.topology(), self.directory.display(), self.node());
        let is_member = self.mark().is_some() || node != Some(NodeId::FIRST);
        if is_member && purpose == Purpose::Alone {
            return Err(Error::new(
                Code::BadConfiguration,
                format!("{shown} belongs to a node of a cluster"),
            )
            .detail("Its rows and catalog may be only part of the database, or out of date.")
            .hint("Start it with `rowhash serve DIR --cluster HOST:PORT`, and connect to that."));
        }
        let (map, made_with) = (&topology.layout.map, lock(&self.own).amps);
        let (amps, bits) = match node.and_then(|node| topology.nodes.get(&node)).filter(|_| is_member) {
            Some(node) => (node.amps, map.bucket_bits()),
            None => (if is_member { made_with } else { map.amp_count() }, map.bucket_bits()),
        };
        let difference = match (options.amps, options.bucket_bits) {
            // A member is restarted with the command line that first started it.
            (Some(asked), _) if asked != amps && !(is_member && asked == made_with) => {
                format!("its AMP count is {amps}, not {asked}")
            }
            (_, Some(asked)) if asked != bits => {
                format!("its buckets have {} bits, not {}", bits.get(), asked.get())
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::BadInput, format!("the database {shown} exists, and {difference}")).hint(
            "The option is for a new directory, so leave it out. ALTER SYSTEM RECONFIGURE changes the AMPs.",
        ))
    }

    /// The committed catalog.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.with_snapshot(Arc::clone)
    }

    pub fn with_snapshot<T>(&self, look: impl FnOnce(&Arc<Snapshot>) -> T) -> T {
        look(&read(&self.current))
    }

    pub fn epoch(&self) -> Arc<Epoch> {
        read(&self.epoch).clone()
    }

    /// The latest, which may know of nodes and missed commits that the epoch's does not.
    pub fn topology(&self) -> Arc<Topology> {
        read(&self.topology).clone()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.epoch().close();
    }
}

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

fn damaged(path: &Path, why: &str) -> Error {
    Error::new(Code::Damaged, format!("{} is damaged: {why}", path.display()))
}
