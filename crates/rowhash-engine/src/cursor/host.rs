//! What one program draws on: its grant of memory, room to spill, its user's SPOOL limit, and a lane.
//!
//! Invariant: a program gives way only if none of its rows has been passed on, so it can start again unseen.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rowhash_amp::Scratch;
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, Interrupt, NodeId, Result};
use rowhash_exec::{Host, Overflow};
use serde::{Deserialize, Serialize};

use crate::Database;
use crate::database::{Grant, Waiting};
use crate::monitor::{State, Watch};
use crate::remote::Request;
use crate::transaction::Transaction;

/// Large enough to hide the cost of starting a wave.
pub const WAVE_BYTES_MAX: usize = 4 << 20;
/// Doubling keeps the attempts few, but asking for nearly all would mean waiting for nearly everyone.
const RETRY_SHARE_MAX: f64 = 0.75;
/// What a query may keep would fill this many buffers for each worker. The rest of the budget has room for half as many.
const BUFFERS: usize = 32;

/// Serves one attempt at a program.
pub struct Attempt {
    pub means: Arc<Means>,
    /// Whichever comes first.
    fate: OnceLock<Fate>,
    /// Only for one that other threads run, and that must be stopped without its session.
    interrupt: Option<Interrupt>,
}

/// What all the attempts share.
pub struct Means {
    pub database: Database,
    pub watch: Arc<Watch>,
    pub grant: Grant,
    spool: Option<SpoolLimit>,
}

#[derive(Clone, Copy)]
enum Fate {
    /// It has passed rows on.
    Firm,
    /// With the bytes that it could not have.
    GaveWay(usize),
}

/// A user's SPOOL limit, which holds on each node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Allowance {
    user: String,
    bytes: usize,
}

struct SpoolLimit {
    allowance: Allowance,
    volatile_bytes: usize,
    /// By all of the user's requests.
    used: Arc<AtomicUsize>,
    /// The part of that which is this answer's, and no longer in memory.
    sent: AtomicUsize,
}

impl Means {
    pub fn new(transaction: &Transaction) -> Self {
        let (database, context) = (transaction.database(), &transaction.context);
        let spool = transaction.snapshot().database(&context.session.user).and_then(|user| {
            let bytes = user.spool?.try_into().unwrap_or(usize::MAX);
            let allowance = Allowance { user: user.name.clone(), bytes };
            Some(SpoolLimit::new(database, allowance, context.workspace.volatile_bytes()))
        });
        Self {
            grant: database.memory().grant(),
            database: database.clone(),
            watch: context.watch.clone(),
            spool,
        }
    }

    /// For a program whose session is on another node.
    pub fn for_guest(database: &Database, allowance: Option<Allowance>) -> Self {
        let spool = allowance.map(|allowance| SpoolLimit::new(database, allowance, 0));
        Self { grant: database.memory().grant(), database: database.clone(), watch: Arc::default(), spool }
    }

    pub fn allowance(&self) -> Option<Allowance> {
        self.spool.as_ref().map(|spool| spool.allowance.clone())
    }

    /// As much as a client is worth keeping ahead of.
    pub fn wave_bytes(&self) -> usize {
        WAVE_BYTES_MAX.min(self.database.memory().known_limit().unwrap_or(usize::MAX) / 16)
    }

    /// Waits for the memory to start again, after giving way. It needs `least`, and would like twice `most`.
    pub fn readmit(&self, least: usize, most: usize) -> Result<()> {
        self.grant.settle(false);
        let least = least.min(self.database.memory_bytes());
        self.grant.admit(least, most.saturating_mul(2), RETRY_SHARE_MAX, &self.watch)
    }

    pub fn queued(&self) -> Waiting<'_> {
        Waiting::new(&self.watch, State::Queued)
    }

    /// Makes a request that needs no transaction, since a cursor may have none.
    pub fn ask<R: Request>(&self, node: NodeId, request: R) -> Result<R::Reply> {
        self.database.ask(&self.database.store().epoch(), node, request, &|| self.watch.interrupt.check())
    }

    /// Teradata spools a whole answer, so rows that have been sent still count against the user's limit.
    pub fn count_sent(&self, bytes: usize) {
        if let Some(spool) = &self.spool {
            spool.sent.fetch_add(bytes, Relaxed);
            spool.used.fetch_add(bytes, Relaxed);
        }
    }
}

impl Attempt {
    pub fn new(means: &Arc<Means>) -> Arc<Self> {
        Arc::new(Self { means: means.clone(), fate: OnceLock::new(), interrupt: None })
    }

    /// One that can be [stopped](Self::stop).
    pub fn stoppable(means: &Arc<Means>) -> Arc<Self> {
        let interrupt = Some(means.watch.interrupt.child());
        Arc::new(Self { means: means.clone(), fate: OnceLock::new(), interrupt })
    }

    pub fn stop(&self) {
        self.interrupt.iter().for_each(|interrupt| interrupt.raise(Cause::Aborted));
    }

    /// Because its part on another node has.
    pub fn give_way(&self) {
        _ = self.settle(Fate::GaveWay(0));
    }

    /// Must be called before rows are passed on.
    pub fn make_firm(&self) -> Result<()> {
        self.settle(Fate::Firm)
    }

    /// The bytes that it had come to need, if it gave way.
    pub fn gave_way(&self) -> Option<usize> {
        if let Some(Fate::GaveWay(bytes)) = self.fate.get() { Some(*bytes) } else { None }
    }

    fn settle(&self, fate: Fate) -> Result<()> {
        match self.fate.get_or_init(|| fate) {
            Fate::Firm => Ok(()),
            Fate::GaveWay(_) => Err(Error::new(Code::OutOfSpool, "other requests hold the memory")),
        }
    }
}

impl Host for Attempt {
    fn interrupt(&self) -> &Interrupt {
        self.interrupt.as_ref().unwrap_or(&self.means.watch.interrupt)
    }

    fn hold(&self, bytes: usize) -> Result<()> {
        let Means { database, grant, spool, .. } = &*self.means;
        let is_granted = grant.hold(bytes);
        spool.iter().try_for_each(|spool| spool.hold(bytes))?;
        if is_granted {
            return Ok(());
        }
        let (used, limit) = (grant.used(), database.memory_bytes());
        if used > limit {
            let message = format!("no more spool space: the request needs over {} MiB", (limit >> 20).max(1));
            return Err(Error::new(Code::OutOfSpool, message).hint(
                "Look in EXPLAIN for a product join, select fewer rows or columns, or raise the limit with --memory. \
                 `rowhash export` writes a result of any size.",
            ));
        }
        // One that cannot start again overdraws.
        self.settle(Fate::GaveWay(used)).inspect(|()| grant.settle(true))
    }

    fn release(&self, bytes: usize) {
        self.means.grant.release(bytes);
        self.means.spool.iter().for_each(|spool| _ = spool.used.fetch_sub(bytes, Relaxed));
    }

    fn on_workers(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        self.means.database.run_for(&self.means.watch, work)
    }

    fn overflow(&self) -> Option<&dyn Overflow> {
        self.means.database.memory().spill.is_on().then_some(&*self.means)
    }
}

impl Means {
    /// What it may keep in memory. The budget is unknown only while no request has needed a megabyte.
    fn kept_bytes_max(&self) -> usize {
        let memory = self.database.memory();
        memory.spill.after(memory.known_limit().unwrap_or(usize::MAX))
    }
}

impl Overflow for Means {
    fn spare_bytes(&self) -> usize {
        self.kept_bytes_max().saturating_sub(self.grant.used())
    }

    fn working_bytes(&self) -> usize {
        (self.kept_bytes_max() / BUFFERS / self.database.threads()).max(1)
    }

    fn scratch(&self) -> Result<Scratch> {
        self.database.store().scratch()
    }

    fn hold_on_disk(&self, bytes: usize) -> Result<()> {
        let (memory, directory) = (self.database.memory(), &self.database.store().directory);
        let of_user = self.spool.iter().try_for_each(|spool| spool.hold(bytes));
        of_user.and(memory.spill.hold(bytes, memory.limit(), directory))
    }

    fn release_on_disk(&self, bytes: usize) {
        self.database.memory().spill.release(bytes);
        self.spool.iter().for_each(|spool| _ = spool.used.fetch_sub(bytes, Relaxed));
    }
}

impl SpoolLimit {
    fn new(database: &Database, allowance: Allowance, volatile_bytes: usize) -> Self {
        Self { used: database.memory().spool_of(&allowance.user), allowance, volatile_bytes, sent: 0.into() }
    }

    fn hold(&self, bytes: usize) -> Result<()> {
        let Self { allowance: Allowance { user, bytes: limit }, volatile_bytes, used, .. } = self;
        if used.fetch_add(bytes, Relaxed) + bytes + volatile_bytes <= *limit {
            return Ok(());
        }
        let message = format!("no more spool space in user \"{user}\", whose SPOOL limit is {limit} bytes");
        Err(Error::new(Code::OutOfSpool, message)
            .detail("All of the user's running requests and open results count, and this session's volatile tables.")
            .hint("Look in EXPLAIN for a product join, select fewer rows, or have SPOOL raised with MODIFY USER."))
    }
}

impl Drop for SpoolLimit {
    fn drop(&mut self) {
        self.used.fetch_sub(*self.sent.get_mut(), Relaxed);
    }
}
