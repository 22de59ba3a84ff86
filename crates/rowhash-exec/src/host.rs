//! What a running program asks of the database: rows, memory and threads.
//!
//! Invariant: every byte that is held is released, whether the program ends, fails or is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rowhash_amp::LiveSegment;
use rowhash_core::{AmpId, Interrupt, Result, TableId};

/// One unchanging view of every AMP's rows.
pub trait Storage: Send + Sync {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment];
}

pub trait Host: Send + Sync {
    fn interrupt(&self) -> &Interrupt;

    /// Counts more memory as the program's, even if that is too much and it fails. It never waits.
    fn hold(&self, bytes: usize) -> Result<()>;

    fn release(&self, bytes: usize);

    /// Calls `work` once, in a rayon pool.
    fn on_workers(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()>;
}

/// Memory that is counted until this is dropped.
pub struct Charge {
    host: Arc<dyn Host>,
    bytes: AtomicUsize,
}

impl Charge {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self { host: host.clone(), bytes: AtomicUsize::new(0) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn add(&self, bytes: usize) -> Result<()> {
        self.bytes.fetch_add(bytes, Relaxed);
        self.host.hold(bytes)
    }

    pub fn subtract(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.host.release(bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.host.release(self.bytes());
    }
}

/// The most memory that one worker's operator has needed. The next morsel reuses it.
pub struct Peak<'a> {
    charge: &'a Charge,
    bytes: usize,
}

impl<'a> Peak<'a> {
    pub fn new(charge: &'a Charge) -> Self {
        Self { charge, bytes: 0 }
    }

    pub fn reach(&mut self, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(self.bytes);
        self.bytes += more;
        if more > 0 { self.charge.add(more) } else { Ok(()) }
    }
}

impl Drop for Peak<'_> {
    fn drop(&mut self) {
        self.charge.subtract(self.bytes);
    }
}
