//! What one program draws on: its grant of memory, its user's SPOOL limit, and a lane.
//!
//! Invariant: a program gives way only if none of its rows has been passed on, so it can start again unseen.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rowhash_core::{Code, Error, Interrupt, Result};
use rowhash_exec::Host;

use crate::Database;
use crate::database::Grant;
use crate::monitor::Watch;
use crate::transaction::Transaction;

/// Serves one attempt at a program.
pub struct Attempt {
    pub means: Arc<Means>,
    /// Whichever comes first.
    fate: OnceLock<Fate>,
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

struct SpoolLimit {
    user: String,
    bytes: usize,
    volatile_bytes: usize,
    /// By all of the user's requests.
    used: Arc<AtomicUsize>,
    /// The part of that which is this answer's, and no longer in memory.
    sent: AtomicUsize,
}

impl Means {
    pub fn new(transaction: &Transaction) -> Self {
        let (database, context) = (transaction.database().clone(), &transaction.context);
        let spool = transaction.snapshot().database(&context.session.user).and_then(|user| {
            Some(SpoolLimit {
                bytes: user.spool?.try_into().unwrap_or(usize::MAX),
                user: user.name.clone(),
                volatile_bytes: context.workspace.volatile_bytes(),
                used: database.memory().spool_of(&user.name),
                sent: 0.into(),
            })
        });
        Self { grant: database.memory().grant(), database, watch: context.watch.clone(), spool }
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
        Arc::new(Self { means: means.clone(), fate: OnceLock::new() })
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
        &self.means.watch.interrupt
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
                "Look in EXPLAIN for a product join, select fewer rows or columns, or raise the limit with --memory.",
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
}

impl SpoolLimit {
    fn hold(&self, bytes: usize) -> Result<()> {
        let Self { user, bytes: limit, volatile_bytes, used, .. } = self;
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
