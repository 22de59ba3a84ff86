//! The threads that do bulk work. Each running request has a lane, a rayon pool, to itself, and the kernel
//! shares the cores among the lanes. So no request waits for another's step to end.
//!
//! Invariant: whoever has a lane waits for no lock and no client, and for memory only behind a write that is sorting.

use std::cell::Cell;
use std::num::NonZero;
use std::panic;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use rowhash_core::{Code, Error, Result};

use super::queue::Queue;
use crate::monitor::Watch;
use crate::{Database, Options};

/// So many requests get all the threads. The cores are then busy, and further ones get a thread each.
const WIDE_LANES: usize = 4;
const NARROW_LANES_PER_THREAD: usize = 8;
/// If no lane comes back for this long, long requests have them all, and those that wait get new narrow ones.
const STUCK: Duration = Duration::from_millis(50);
/// A thread this much nicer gets a tenth of a core that it shares with a session's thread.
const NICENESS: i32 = 10;

/// Tells lanes of different databases apart, and gives tickets.
static NEXT: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// The id of the lanes that this thread is in.
    static OWNER: Cell<u64> = const { Cell::new(0) };
}

pub struct Lanes {
    id: u64,
    pub threads: usize,
    pub are_nice: AtomicBool,
    stock: Queue<Stock>,
    common: OnceLock<ThreadPool>,
}

#[derive(Default)]
struct Stock {
    /// The wide ones, and then the narrow.
    kinds: [Kind; 2],
    /// When a request first found none, if none has come back since.
    out_since: Option<Instant>,
}

#[derive(Default)]
struct Kind {
    started: usize,
    /// The last used is last, and is used next: its threads' caches and heaps are warm.
    idle: Vec<Lane>,
}

struct Lane {
    pool: ThreadPool,
    is_nice: bool,
}

/// Gives its lane back, even after a panic.
struct Borrowed<'a> {
    lanes: &'a Lanes,
    kind: usize,
    lane: Option<Lane>,
}

impl Lanes {
    /// Starts the first. The others start when they are needed.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        if let Some(threads) = threads.filter(|threads| !(1..=Options::THREADS_MAX).contains(threads)) {
            let message = format!("a database runs on 1 to {} threads, not {threads}", Options::THREADS_MAX);
            return Err(Error::new(Code::Limit, message));
        }
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let lanes = Self {
            id: NEXT.fetch_add(1, Relaxed),
            threads,
            are_nice: false.into(),
            stock: Queue::default(),
            common: OnceLock::new(),
        };
        let first = lanes
            .start(threads)
            .map_err(|cause| Error::new(Code::Limit, format!("cannot start {threads} threads: {cause}")))?;
        lanes.stock.change(|line| line.shared.kinds[0] = Kind { started: 1, idle: vec![first] });
        Ok(lanes)
    }

    /// Runs `work` in a lane. It fails only if the session is interrupted while it waits for one.
    pub fn run<T: Send>(&self, watch: &Watch, work: impl FnOnce() -> T + Send) -> Result<T> {
        if OWNER.get() == self.id {
            return Ok(work());
        }
        let mut borrowed = self.stock.wait(NEXT.fetch_add(1, Relaxed), watch, |stock| self.borrow(stock))?;
        let pool = self.pool_of(borrowed.lane.as_mut().expect("only dropping takes it"));
        if rayon::current_thread_index().is_none() {
            return Ok(pool.install(work));
        }
        // While a worker of another pool waits for this one, it takes up more of its own jobs on the same stack.
        // If those are requests too, they nest until the stack overflows, or wait for their own thread's locks.
        let outcome = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
        Ok(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    }

    /// A pool for short jobs, whose owners may wait in between and so must not have a lane.
    pub fn common(&self) -> &ThreadPool {
        self.common.get_or_init(|| {
            let mut lane = self.start(self.threads).expect("the system has threads to give");
            self.pool_of(&mut lane);
            lane.pool
        })
    }

    /// With its priority brought up to date.
    fn pool_of<'a>(&self, Lane { pool, is_nice }: &'a mut Lane) -> &'a ThreadPool {
        if !*is_nice && self.are_nice.load(Relaxed) {
            *is_nice = true;
            // Elsewhere this would change the whole process.
            if cfg!(target_os = "linux") {
                pool.spawn_broadcast(|_| _ = rustix::process::nice(NICENESS));
            }
        }
        pool
    }

    /// For each kind, the threads of a lane, and how many lanes start without a wait.
    fn sizes(&self) -> [(usize, usize); 2] {
        [(self.threads, WIDE_LANES), (1, NARROW_LANES_PER_THREAD * self.threads)]
    }

    /// If the system has no more threads to give, the request waits for a lane that there is.
    fn borrow(&self, Stock { kinds, out_since }: &mut Stock) -> Option<Borrowed<'_>> {
        let mut take = |kind: usize, is_stuck: bool| {
            let (Kind { started, idle }, (threads, most)) = (&mut kinds[kind], self.sizes()[kind]);
            if idle.is_empty() && (*started < most || is_stuck) {
                idle.push(self.start(threads).ok()?);
                *started += 1;
            }
            Some(Borrowed { lanes: self, kind, lane: Some(idle.pop()?) })
        };
        take(0, false)
            .or_else(|| take(1, false))
            .or_else(|| take(1, out_since.get_or_insert_with(Instant::now).elapsed() >= STUCK))
    }

    fn start(&self, threads: usize) -> Result<Lane, ThreadPoolBuildError> {
        let id = self.id;
        let builder = ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(Database::STACK_BYTES)
            .thread_name(|index| format!("rowhash-{index}"))
            .start_handler(move |_| OWNER.set(id));
        Ok(Lane { pool: builder.build()?, is_nice: false })
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let (_, most) = self.lanes.sizes()[self.kind];
        self.lanes.stock.change(|line| {
            line.shared.out_since = None;
            let Kind { started, idle } = &mut line.shared.kinds[self.kind];
            if idle.len() < most { idle.extend(self.lane.take()) } else { *started -= 1 }
        });
    }
}
