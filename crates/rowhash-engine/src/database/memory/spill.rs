//! When queries spill, and how much they may have on disk together.
//!
//! Invariant: no more is spilled than the disk still has free, so queries take at most half of what it had.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rowhash_core::{Code, Error, Result};

use crate::Options;

/// By default, spilling this many times the budget is taken for a runaway query.
const BUDGETS_MAX: usize = 64;

pub struct Spill {
    limit: Option<usize>,
    after: Option<usize>,
    /// By all queries, as the rows would count in memory.
    held: AtomicUsize,
}

impl Spill {
    pub fn new(options: &Options) -> Self {
        Self { limit: options.spill_bytes, after: options.spill_after_bytes, held: 0.into() }
    }

    pub fn is_on(&self) -> bool {
        self.limit != Some(0)
    }

    /// What one query may keep in memory. The rest of the `budget` is for the rows that its workers have in hand.
    pub fn after(&self, budget: usize) -> usize {
        self.after.unwrap_or(usize::MAX).min(budget / 3 * 2)
    }

    /// Counts more bytes as spilled in `directory`, even if that is too much and it fails.
    pub fn hold(&self, bytes: usize, budget: usize, directory: &Path) -> Result<()> {
        let held = self.held.fetch_add(bytes, Relaxed) + bytes;
        let limit = self.limit.unwrap_or(budget.saturating_mul(BUDGETS_MAX));
        let (reason, remedy) = if held > limit {
            (format!("over {} MiB have been spilled to disk", limit >> 20), "raise the limit with --spill")
        } else if free_bytes(directory).is_some_and(|free| free < held as u64) {
            (format!("the {} MiB spilled are more than the disk has left", held >> 20), "free some space")
        } else {
            return Ok(());
        };
        Err(Error::new(Code::OutOfSpool, format!("no more spool space: {reason}"))
            .detail("All running requests and open results count.")
            .hint(format!("Look in EXPLAIN for a product join, select fewer rows or columns, or {remedy}.")))
    }

    pub fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
    }
}

/// `None` if the file system does not tell.
fn free_bytes(directory: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}
