//! An open database: its files, its threads and its memory limit.

mod lanes;
mod memory;
mod queue;

use std::fs::Permissions;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};

use rowhash_amp::{Disk, OsDisk, ReadOnlyDisk};
use rowhash_core::object::DBC;
use rowhash_core::{AmpMap, BucketBits, Code, Error, Result, TableDef};
use tempfile::TempDir;

use self::lanes::Lanes;
pub(crate) use self::memory::{Grant, Memory};
pub(crate) use self::queue::Waiting;
use crate::monitor::{Monitor, Watch};
use crate::mover::{Mover, Warden};
use crate::snapshot::Table;
use crate::spread::Registry;
use crate::store::{self, Maintenance, Purpose, Store};
use crate::transaction::Transaction;
use crate::workspace::Workspace;
use crate::{Load, Session, Survey, lock};

/// What a thread may have used of [`Database::STACK_BYTES`] and still do without another stack.
const STACK_BYTES_SPARE: usize = 4 << 20;

/// How to open a database. Whatever is `None` takes its default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For a new database; 4 by default. One that exists must have this many. In a cluster it is
    /// the count of this node.
    pub amps: Option<usize>,
    /// For a new database; 20 by default. One that exists must have this width.
    pub bucket_bits: Option<BucketBits>,
    /// For all sessions together. By default three quarters of what the machine or its cgroup has.
    pub memory_bytes: Option<usize>,
    /// What all queries together may spill to disk, counted as it would be in memory. By default 64 times
    /// `memory_bytes`. With 0, a query that does not fit in memory fails.
    pub spill_bytes: Option<usize>,
    /// What one query keeps in memory before it spills. By default, and at most, two thirds of `memory_bytes`.
    pub spill_after_bytes: Option<usize>,
    /// The most that one request runs on. By default one for each core.
    pub threads: Option<usize>,
    /// Leaves checkpoints and compaction to [`Database::checkpoint`] and [`Database::compact`], and an
    /// unfinished reconfiguration to the next statement that asks for one. With
    /// one thread as well, the same requests make the same file operations in the same order.
    pub manual_maintenance: bool,
}

impl Options {
    pub const AMPS_DEFAULT: usize = 4;
    pub const THREADS_MAX: usize = 1024;
}

/// An open database. Clones share it, and it closes with the last clone or session.
#[derive(Clone)]
pub struct Database(Arc<Handle>);

struct Handle {
    /// Its thread has a handle of its own, so it does not keep this one from stopping it.
    warden: Warden,
    shared: Arc<Shared>,
}

impl Deref for Handle {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

struct Shared {
    /// Before the store, whose segments its job may hold.
    mover: Mover,
    /// Before the store, which it must let go of first.
    maintenance: Option<Maintenance>,
    store: Arc<Store>,
    lanes: Lanes,
    memory: Arc<Memory>,
    monitor: Arc<Monitor>,
    spread: Registry,
    /// Of the sessions that have had rows in temporary tables.
    workspaces: Mutex<Vec<Weak<Workspace>>>,
    /// After the store, so that the files are closed before they are deleted.
    _temporary: Option<TempDir>,
}

impl Database {
    /// Planning recurses over the deepest request that the parser accepts. A thread with a smaller stack than
    /// this has one mapped for each plan. Only touched pages count.
    pub const STACK_BYTES: usize = 64 << 20;

    /// Opens the database in `directory`, or creates one if that is missing or empty.
    pub fn open(directory: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::open_on(Arc::new(OsDisk::Durable), directory, options)
    }

    /// As [`Self::open`], but it never creates one.
    pub fn open_existing(directory: impl AsRef<Path>, options: &Options) -> Result<Self> {
        store::require_database(&OsDisk::Durable, directory.as_ref())?;
        Self::open(directory, options)
    }

    /// As [`Self::open`], with all file operations made through `disk`.
    pub fn open_on(disk: Arc<dyn Disk>, directory: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start(disk, directory.as_ref(), options, Purpose::Alone, None)
    }

    /// Opens a database, or a stopped node of a cluster, only to look at its files. Nothing in it is changed or
    /// deleted, and transactions that are in doubt count as rolled back.
    pub fn inspect(directory: impl AsRef<Path>, options: &Options) -> Result<Self> {
        store::require_database(&OsDisk::Durable, directory.as_ref())?;
        let disk = Arc::new(ReadOnlyDisk(Arc::new(OsDisk::Durable)));
        let options = Options { manual_maintenance: true, ..options.clone() };
        Self::start(disk, directory.as_ref(), &options, Purpose::Inspection, None)
    }

    /// A new database that is deleted when it closes.
    pub fn temporary(options: &Options) -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("rowhash-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|cause| Error::io("create a database in", &std::env::temp_dir(), &cause))?;
        let path = directory.path().to_owned();
        Self::start(Arc::new(OsDisk::Temporary), &path, options, Purpose::Temporary, Some(directory))
    }

    pub(crate) fn start(
        disk: Arc<dyn Disk>,
        directory: &Path,
        options: &Options,
        purpose: Purpose,
        temporary: Option<TempDir>,
    ) -> Result<Self> {
        let lanes = Lanes::new(options.threads)?;
        // Files are opened as they are needed, by when the working directory may be another.
        let directory =
            std::path::absolute(directory).map_err(|cause| Error::io("open", directory, &cause))?;
        let store =
            Arc::new(lanes.run(&Watch::default(), || Store::open(disk, &directory, options, purpose))??);
        let maintenance = (!options.manual_maintenance).then(|| Maintenance::new(store.clone()));

        let is_unfinished = !store.is_member() && store.topology().target.is_some();
        let database = Self::of(Arc::new(Shared {
            mover: Mover::default(),
            maintenance,
            store,
            lanes,
            memory: Memory::new(options).into(),
            monitor: Arc::default(),
            spread: Registry::default(),
            workspaces: Mutex::default(),
            _temporary: temporary,
        }));
        if is_unfinished && !options.manual_maintenance {
            database.start_warden()?;
        }
        Ok(database)
    }

    fn of(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Handle { warden: Warden::default(), shared }))
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone(), Default::default(), Some(Default::default()))
    }

    /// The committed table with this name, in any case: `database.table`, or else a table of DBC.
    pub fn table(&self, name: &str) -> Option<Arc<TableDef>> {
        self.store().snapshot().table(name).map(|table| table.def.clone())
    }

    /// The committed tables, oldest first.
    pub fn tables(&self) -> Vec<Arc<TableDef>> {
        self.store().snapshot().tables.values().map(|table| table.def.clone()).collect()
    }

    /// A table's committed segments and its statistics, for tools that look at storage. It takes no
    /// lock, and stays readable whatever then happens to the table.
    pub fn survey(&self, name: &str) -> Option<Survey> {
        let (store, snapshot) = (self.store(), self.store().snapshot());
        let Table { def, estimates } = snapshot.table(name)?;
        Some(estimates.survey(
            def,
            store.epoch().amps().map(|(_, amp)| amp.read(None, def.id)).collect(),
            None,
        ))
    }

    pub fn amp_map(&self) -> Arc<AmpMap> {
        self.store().epoch().map().clone()
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.memory.limit()
    }

    /// How much of that is reserved now, by requests, open cursors and loads of over a megabyte each.
    pub fn memory_bytes_reserved(&self) -> usize {
        self.0.memory.reserved()
    }

    pub fn threads(&self) -> usize {
        self.0.lanes.threads
    }

    /// Lowers the priority of bulk work for good, so that a session's own thread wins a core from it. This
    /// suits a server. It is not the default, since other processes then win too.
    pub fn favour_short_requests(&self) {
        self.0.lanes.are_nice.store(true, Ordering::Relaxed);
    }

    /// Runs `work` on the database's threads, where rayon's parallel iterators then run.
    ///
    /// Start loads and requests outside it: a thread that waits for a lock may be one that the
    /// lock's holder needs.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.lanes.run(&Watch::default(), work).expect("nobody can interrupt the wait")
    }

    /// Runs `work` on this thread, which may wait. What it spawns ends before this does, and must be short: it
    /// runs on threads that all scopes share.
    pub fn scope<'scope, T>(&self, work: impl FnOnce(&rayon::Scope<'scope>) -> T) -> T {
        self.0.lanes.common().in_place_scope(work)
    }

    /// Starts a load into a table that exists, in a transaction of its own. It holds the table's
    /// WRITE lock until it ends.
    pub fn load(&self, table: &str) -> Result<Load<'_>> {
        Load::start(self, Transaction::begin_entered(self)?, None, table)
    }

    /// Starts a load that creates `table` when it commits. The table's `id` is replaced, and its
    /// name may be `database.table`.
    pub fn load_new(&self, mut table: TableDef) -> Result<Load<'_>> {
        if table.database == DBC {
            let (snapshot, written) = (self.store().snapshot(), table.name.clone());
            let (database, name) = snapshot.split(&written, DBC);
            if let Some((unknown, _)) = written.split_once('.').filter(|_| name == written) {
                return Err(Error::new(
                    Code::NoSuchDatabase,
                    format!("database \"{unknown}\" does not exist"),
                )
                .hint("Create it first. A table with a dot in its own name is written dbc.its.name."));
            }
            (table.database, table.name) = (database.into(), name.into());
        }
        Load::start_new(self, table)
    }

    /// Writes out what only the logs hold and starts them afresh, so that the next open has nothing
    /// to replay. It runs beside transactions, and happens by itself when it is due.
    pub fn checkpoint(&self) -> Result<()> {
        catch_panic(|| self.store().checkpoint())
    }

    /// Does now all the merging of segments and freeing of space that an idle database would do.
    pub fn compact(&self) -> Result<()> {
        catch_panic(|| {
            while self.store().maintain(true, &|| false)? {}
            Ok(())
        })
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn mover(&self) -> &Mover {
        &self.0.mover
    }

    /// Starts the thread that moves rows, or wakes it.
    pub(crate) fn start_warden(&self) -> Result<()> {
        self.0.warden.start(|| Self::of(self.0.shared.clone()))
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.0.memory
    }

    pub(crate) fn spread(&self) -> &Registry {
        &self.0.spread
    }

    pub(crate) fn monitor(&self) -> &Arc<Monitor> {
        &self.0.monitor
    }

    /// Runs `work` on the caller's thread, with stack enough for the deepest request. It must be short,
    /// and use no parallel iterator.
    pub(crate) fn plan<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        stacker::maybe_grow(Self::STACK_BYTES - STACK_BYTES_SPARE, Self::STACK_BYTES, || catch_panic(work))
    }

    pub(crate) fn add_workspace(&self, workspace: &Arc<Workspace>) {
        let mut workspaces = lock(&self.0.workspaces);
        workspaces.retain(|other| other.strong_count() > 0);
        workspaces.push(Arc::downgrade(workspace));
    }

    pub(crate) fn workspaces(&self) -> Vec<Arc<Workspace>> {
        lock(&self.0.workspaces).iter().filter_map(Weak::upgrade).collect()
    }

    /// Maintenance starts only after a write, so that a process that only reads writes nothing.
    pub(crate) fn start_maintenance(&self) {
        self.0.maintenance.iter().for_each(Maintenance::start);
    }

    /// Runs `work` on the database's threads. It must not wait for a lock.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.run_for(&Watch::default(), work)
    }

    /// As [`Self::run`], for a session, which can be interrupted while it waits its turn.
    pub(crate) fn run_for<T: Send>(
        &self,
        watch: &Watch,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.store().note_query();
        catch_panic(|| self.0.lanes.run(watch, work)?)
    }
}

/// A panic, which is our mistake, becomes an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(Code::Internal, format!("internal error: {text}"))
            .hint("This is a fault in rowhash. Please report it with the request that caused it."))
    })
}
