//! An open database: its files, its threads and its memory limit.

use std::fs::Permissions;
use std::num::NonZero;
use std::os::unix::fs::PermissionsExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rowhash_amp::{Disk, OsDisk};
use rowhash_core::object::DBC;
use rowhash_core::{AmpMap, BucketBits, Code, Error, Result, TableDef};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;

use crate::monitor::{Monitor, State, Watch};
use crate::snapshot::Table;
use crate::store::{self, Maintenance, Store};
use crate::transaction::Transaction;
use crate::workspace::Workspace;
use crate::{Load, Session, Survey, lock};

/// What a thread may have used of [`Database::STACK_BYTES`] and still do without another stack.
const STACK_BYTES_SPARE: usize = 4 << 20;

/// How to open a database. Whatever is `None` takes its default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For a new database; 4 by default. One that exists must have this many.
    pub amps: Option<usize>,
    /// For a new database; 20 by default. One that exists must have this width.
    pub bucket_bits: Option<BucketBits>,
    /// By default three quarters of what the machine or its cgroup has.
    pub memory_bytes: Option<usize>,
    /// By default one for each core.
    pub threads: Option<usize>,
    /// Leaves checkpoints and compaction to [`Database::checkpoint`] and [`Database::compact`]. With
    /// one thread as well, the same requests make the same file operations in the same order.
    pub manual_maintenance: bool,
}

impl Options {
    pub const AMPS_DEFAULT: usize = 4;
    pub const THREADS_MAX: usize = 1024;
}

/// An open database. Clones share it, and it closes with the last clone or session.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    /// Before the store, which it must let go of first.
    maintenance: Option<Maintenance>,
    store: Arc<Store>,
    pool: ThreadPool,
    memory_bytes: OnceLock<usize>,
    monitor: Arc<Monitor>,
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
        Self::start(disk, directory.as_ref(), options, None)
    }

    /// A new database that is deleted when it closes.
    pub fn temporary(options: &Options) -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("rowhash-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|cause| Error::io("create a database in", &std::env::temp_dir(), &cause))?;
        let path = directory.path().to_owned();
        Self::start(Arc::new(OsDisk::Temporary), &path, options, Some(directory))
    }

    fn start(
        disk: Arc<dyn Disk>,
        directory: &Path,
        options: &Options,
        temporary: Option<TempDir>,
    ) -> Result<Self> {
        let pool = start_threads(options.threads)?;
        // Files are opened as they are needed, by when the working directory may be another.
        let directory =
            std::path::absolute(directory).map_err(|cause| Error::io("open", directory, &cause))?;
        let store = Arc::new(run_on(&pool, || Store::open(disk, &directory, options, temporary.is_some()))?);
        let maintenance = (!options.manual_maintenance).then(|| Maintenance::new(store.clone()));
        let memory_bytes = options.memory_bytes.map_or_else(OnceLock::new, OnceLock::from);
        Ok(Self(Arc::new(Shared {
            maintenance,
            store,
            pool,
            memory_bytes,
            monitor: Arc::default(),
            workspaces: Mutex::default(),
            _temporary: temporary,
        })))
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone(), Default::default(), Default::default())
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
        Some(estimates.survey(def, store.amps().map(|amp| amp.read(None, def.id)).collect()))
    }

    pub fn amp_map(&self) -> &Arc<AmpMap> {
        &self.0.store.amp_map
    }

    pub fn memory_bytes(&self) -> usize {
        *self.0.memory_bytes.get_or_init(|| machine_memory_bytes().map_or(usize::MAX, |bytes| bytes / 4 * 3))
    }

    pub fn threads(&self) -> usize {
        self.0.pool.current_num_threads()
    }

    /// Runs `work` on the database's threads, where rayon's parallel iterators then run.
    ///
    /// Start loads and requests outside it: a thread that waits for a lock may be one that the
    /// lock's holder needs.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        run_on(&self.0.pool, work)
    }

    /// Starts a load into a table that exists, in a transaction of its own. It holds the table's
    /// WRITE lock until it ends.
    pub fn load(&self, table: &str) -> Result<Load<'_>> {
        Load::start(self, Transaction::begin(self), None, table)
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
        self.store().note_query();
        catch_panic(|| self.install(work))
    }
}

/// While a worker of another rayon pool waits for this one, it takes up more of its own jobs on the same
/// stack. If those are requests too, they nest until the stack overflows, or wait for their own thread's locks.
fn run_on<T: Send>(pool: &ThreadPool, work: impl FnOnce() -> T + Send) -> T {
    if rayon::current_thread_index().is_none() || pool.current_thread_index().is_some() {
        return pool.install(work);
    }
    let outcome = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// Shows a session as waiting, until it is dropped.
pub(crate) struct Waiting<'a>(&'a Watch);

impl<'a> Waiting<'a> {
    pub fn new(watch: &'a Watch, state: State) -> Self {
        watch.set_state(state);
        Self(watch)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.set_state(State::Active);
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

fn start_threads(threads: Option<usize>) -> Result<ThreadPool> {
    if let Some(threads) = threads.filter(|threads| !(1..=Options::THREADS_MAX).contains(threads)) {
        let message = format!("a database runs on 1 to {} threads, not {threads}", Options::THREADS_MAX);
        return Err(Error::new(Code::Limit, message));
    }
    let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(Database::STACK_BYTES)
        .thread_name(|index| format!("rowhash-{index}"))
        .build()
        .map_err(|cause| Error::new(Code::Limit, format!("cannot start {threads} threads: {cause}")))
}

/// The machine's memory, or the limit of this process's cgroup if that is less.
fn machine_memory_bytes() -> Option<usize> {
    let (mut system, process) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, nothing);
    let cgroup = system.process(process).and_then(|process| process.cgroup_limits());
    let limits = cgroup.map(|limits| limits.total_memory).into_iter().chain([system.total_memory()]);
    limits.filter(|&bytes| bytes > 0).min()?.try_into().ok()
}
