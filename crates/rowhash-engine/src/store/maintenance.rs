//! Checkpoints and compaction, and the thread that does them in the background.
//!
//! Invariant: maintenance changes no row, so a failure loses nothing and is simply tried again. A
//! decision is forgotten only after the copy has checkpointed past it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowhash_amp::AmpHandle;
use rowhash_core::Result;

use super::Store;
use super::state::Action;
use crate::database::catch_panic;
use crate::lock;

/// The catalog's log is restarted at this size, which is some tens of thousands of decisions.
const LOG_BYTES_MAX: u64 = 4 << 20;
const POLL: Duration = Duration::from_millis(50);
/// With no commit and no query for this long, the database is idle.
const IDLE: Duration = Duration::from_secs(1);
/// Queries put off the work that can wait for only so long, since they are what gains from it.
const DEFERRAL_MAX: Duration = Duration::from_secs(30);
/// A process that writes and exits at once must compact too, or nobody would. Closing gives that a
/// quarter of the time that the database was open, up to this.
const CLOSING_MAX: Duration = Duration::from_secs(1);
const FORGETTING_MAX: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);

impl Store {
    /// Says that the database's threads have had work.
    pub fn note_query(&self) {
        self.queries.fetch_add(1, Ordering::Relaxed);
    }

    pub fn checkpoint(&self) -> Result<()> {
        let _checkpointing = lock(&self.checkpointing);
        self.settle()?;
        let (node, sequence) = (self.epoch().node, self.applied());
        let is_started = self.is_started();
        self.copies().iter().try_for_each(|(_, copy)| copy.checkpoint())?;
        if !self.is_member() {
            lock(&self.state).forget(node, sequence);
        } else if is_started && lock(&self.state).decided.keys().any(|(home, _)| *home == node) {
            // Until it succeeds the decisions only take room.
            let started = Instant::now();
            let patience =
                || if started.elapsed() < FORGETTING_MAX { Ok(()) } else { Err(super::epoch::restarted()) };
            let _ = self.submit(Action::Forget { node, sequence }, &patience);
        }
        self.remove_retired();
        self.restart_log()
    }

    /// Gives each copy a turn, and says whether more is due. One that fails does not hold up the rest.
    pub fn maintain(&self, is_idle: bool, must_stop: &dyn Fn() -> bool) -> Result<bool> {
        self.settle()?;
        let turns =
            self.copies().into_iter().take_while(|_| !must_stop()).map(|(_, it)| it.maintain(is_idle));
        let turns: Vec<_> = turns.collect();
        if self.log.written_bytes() > LOG_BYTES_MAX {
            self.checkpoint()?;
        }
        turns.into_iter().try_fold(false, |is_due, turn| Ok(is_due | turn?))
    }
}

/// Dropping it stops the thread, and leaves the database quick to open.
pub struct Maintenance {
    store: Arc<Store>,
    opened_at: Instant,
    must_stop: Arc<AtomicBool>,
    thread: OnceLock<Option<JoinHandle<()>>>,
    /// The thread has nothing to do until the next commit.
    is_asleep: Arc<AtomicBool>,
}

impl Maintenance {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            opened_at: Instant::now(),
            must_stop: Arc::default(),
            thread: OnceLock::new(),
            is_asleep: Arc::default(),
        }
    }

    /// Called after each commit.
    pub fn start(&self) {
        let thread = self.thread.get_or_init(|| {
            let (store, must_stop, is_asleep) =
                (self.store.clone(), self.must_stop.clone(), self.is_asleep.clone());
            let builder = thread::Builder::new().name("rowhash-upkeep".into());
            // Without the thread the database is still right, and closing it still checkpoints.
            builder.spawn(move || run(&store, &must_stop, &is_asleep)).ok()
        });
        if self.is_asleep.load(Ordering::SeqCst) {
            thread.iter().for_each(|thread| thread.thread().unpark());
        }
    }
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        self.must_stop.store(true, Ordering::SeqCst);
        if let Some(thread) = thread {
            thread.thread().unpark();
            let _ = thread.join();
        }
        if !self.store.is_temporary {
            let deadline = Instant::now() + (self.opened_at.elapsed() / 4).clamp(POLL, CLOSING_MAX);
            let is_late = || Instant::now() > deadline;
            // The logs hold everything that these fail to write.
            while catch_panic(|| self.store.maintain(false, &is_late)).unwrap_or(false) {}
            let _ = catch_panic(|| self.store.checkpoint());
        }
    }
}

fn run(store: &Store, must_stop: &AtomicBool, is_asleep: &AtomicBool) {
    let must_stop = || must_stop.load(Ordering::SeqCst);
    let commits = || store.commits.load(Ordering::SeqCst);
    let (mut seen, mut seen_at) = (commits(), Instant::now());
    let (mut queries, mut queried_at) = (0, seen_at);
    thread::park_timeout(POLL);
    while !must_stop() {
        if commits() != seen {
            (seen, seen_at) = (commits(), Instant::now());
        }
        if std::mem::replace(&mut queries, store.queries.load(Ordering::Relaxed)) != queries {
            queried_at = Instant::now();
        }
        let is_idle = seen_at.max(queried_at).elapsed() >= IDLE || seen_at.elapsed() >= DEFERRAL_MAX;
        let has_retired = store.remove_retired();
        match catch_panic(|| store.maintain(is_idle, &must_stop)) {
            Ok(true) => {}
            Ok(false) if is_idle && has_retired => thread::park_timeout(IDLE),
            Ok(false) if is_idle => {
                is_asleep.store(true, Ordering::SeqCst);
                if commits() == seen && !must_stop() {
                    thread::park();
                }
                is_asleep.store(false, Ordering::SeqCst);
            }
            Ok(false) => thread::park_timeout(POLL),
            Err(_) => thread::park_timeout(RETRY),
        }
    }
}
