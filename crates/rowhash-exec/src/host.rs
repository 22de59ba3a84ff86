//! What a running program asks of the database: rows, memory, room on disk and threads.
//!
//! Invariant: every byte that is held is released, whether the program ends, fails or is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rowhash_amp::{LiveSegment, Scratch};
use rowhash_core::{AmpId, Interrupt, Result, TableId};

use crate::spill::SpillFile;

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

    /// `None` if the program must keep everything in memory.
    fn overflow(&self) -> Option<&dyn Overflow> {
        None
    }
}

/// When a program should spill, and where.
pub trait Overflow {
    /// How much more it may keep in memory.
    fn spare_bytes(&self) -> usize;

    /// The size of a buffer, of which each worker may have a few whatever is kept.
    fn working_bytes(&self) -> usize;

    fn scratch(&self) -> Result<Scratch>;

    /// Counts more bytes as spilled, even if that is too much and it fails.
    fn hold_on_disk(&self, bytes: usize) -> Result<()>;

    fn release_on_disk(&self, bytes: usize);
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

    /// An empty one of the same program.
    pub fn sibling(&self) -> Self {
        Self::new(&self.host)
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

    /// Whether the program may keep `more` bytes in memory, or should spill. With 0, whether it may keep what it has.
    pub fn fits(&self, more: usize) -> bool {
        more < self.spare_bytes()
    }

    /// As [`Self::fits`], but there is always room for one buffer.
    pub fn has_room_for(&self, more: usize) -> bool {
        more <= self.working_bytes() || self.fits(more)
    }

    pub fn spare_bytes(&self) -> usize {
        self.host.overflow().map_or(usize::MAX, Overflow::spare_bytes)
    }

    /// See [`Overflow::working_bytes`]. A small multiple of it never overflows.
    pub fn working_bytes(&self) -> usize {
        self.host.overflow().map_or(usize::MAX / 64, Overflow::working_bytes)
    }

    pub fn spill_file(&self) -> SpillFile {
        SpillFile::new(&self.host)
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

    /// Whether the operator may have `bytes` in all, or should pass rows on or spill them.
    pub fn fits(&self, bytes: usize) -> bool {
        bytes <= self.working_bytes() || self.charge.fits(bytes.saturating_sub(self.bytes))
    }

    pub fn working_bytes(&self) -> usize {
        self.charge.working_bytes()
    }
}

impl Drop for Peak<'_> {
    fn drop(&mut self) {
        self.charge.subtract(self.bytes);
    }
}
