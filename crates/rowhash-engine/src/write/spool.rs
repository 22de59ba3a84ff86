//! Where packed blocks wait: in memory while its allowance and the shared budget last, and then in a file. So
//! taking rows in never waits for memory.
//!
//! Invariant: a piece comes back as it was put, or reading it is an error.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

use rowhash_amp::Scratch;
use rowhash_core::Result;

use super::block::{Block, PARTITIONS};
use super::budget::Budget;
use crate::Database;
use crate::database::Grant;
use crate::store::Store;
use crate::transaction::Limit;

/// Rows shrink once they are sorted and encoded, so only then is their size known. A write that has packed
/// this many times its table's whole limit, and the slack, is refused without waiting for that.
const SHRINKAGE_MAX: u64 = 8;
const SLACK_BYTES: u64 = 64 << 20;

pub struct Spool<'a> {
    store: &'a Store,
    allowance: AtomicUsize,
    /// Only the write's first spool has one.
    share: Option<Share>,
    limit: Option<Limit>,
    packed_bytes: AtomicU64,
    /// Made by the first block that does not fit in memory.
    file: OnceLock<Result<Scratch>>,
}

/// The write's part of the memory that all sessions share.
struct Share {
    grant: Grant,
    sorting_bytes: usize,
    sorting: Once,
}

pub struct Spooled {
    pub block: Block,
    location: Location,
}

enum Location {
    Memory(Vec<u8>),
    File { offset: u64 },
}

impl<'a> Spool<'a> {
    pub fn new(store: &'a Store, allowance: usize) -> Self {
        Self {
            store,
            allowance: allowance.into(),
            share: None,
            limit: None,
            packed_bytes: 0.into(),
            file: OnceLock::new(),
        }
    }

    /// One that counts its own memory, and that of packing and sorting, against the database's budget.
    pub fn shared(database: &'a Database, budget: Budget) -> Self {
        let (grant, mut spool) = (database.memory().grant(), Self::new(database.store(), budget.spool_bytes));
        grant.hold(budget.block_bytes);
        grant.settle(false);
        spool.share = Some(Share { grant, sorting_bytes: budget.sorting_bytes, sorting: Once::new() });
        spool
    }

    /// Refuses rows that are far too many for `limit`.
    pub fn within(mut self, limit: Option<Limit>) -> Self {
        self.limit = limit;
        self
    }

    /// The bytes that it may still keep in memory.
    pub fn allowance(&self) -> usize {
        self.allowance.load(Ordering::Relaxed)
    }

    pub fn put(&self, block: Block, mut bytes: Vec<u8>) -> Result<Spooled> {
        let packed = self.packed_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed) + bytes.len() as u64;
        if let Some(limit) = &self.limit
            && packed.saturating_sub(SLACK_BYTES) / SHRINKAGE_MAX > limit.bytes
        {
            return Err(limit.exceeded(format!("The new rows take {packed} or more before they are sorted.")));
        }
        if self.may_keep(bytes.len()) {
            return Ok(Spooled { block, location: Location::Memory(bytes) });
        }
        for partition in 0..PARTITIONS {
            if let Some((body, spare)) = bytes[block.extent(partition..partition + 1)].split_last_chunk_mut()
            {
                *spare = Scratch::checksum(body);
            }
        }
        let offset = self.file()?.append(&bytes)?;
        Ok(Spooled { block, location: Location::File { offset } })
    }

    fn may_keep(&self, bytes: usize) -> bool {
        let reserve = |left: usize| left.checked_sub(bytes);
        let is_allowed = self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_ok();
        let Some(Share { grant, .. }) = self.share.as_ref().filter(|_| is_allowed) else { return is_allowed };
        let is_granted = grant.hold(bytes);
        if !is_granted {
            grant.release(bytes);
        }
        // The next rows may be long in coming.
        grant.settle(false);
        is_granted
    }

    fn file(&self) -> Result<&Scratch> {
        self.file.get_or_init(|| self.store.scratch()).as_ref().map_err(Clone::clone)
    }

    /// Hands over the piece of each of `partitions` that has one.
    pub fn read(
        &self,
        Spooled { block, location }: &Spooled,
        partitions: Range<usize>,
        mut take: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        if let Some(Share { grant, sorting_bytes, sorting }) = &self.share {
            // Sorting and encoding take twice the size of the rows in hand.
            sorting.call_once(|| {
                grant.hold(2 * (self.packed_bytes.load(Ordering::Relaxed) as usize).min(*sorting_bytes));
                grant.settle(true);
            });
        }
        let extent = block.extent(partitions.clone());
        let bytes: Cow<[u8]> = match location {
            Location::Memory(bytes) => bytes[extent.clone()].into(),
            Location::File { offset } => {
                self.file()?.read(offset + extent.start as u64, extent.len())?.into()
            }
        };
        let mut rest = &bytes[..];
        for partition in partitions.filter(|&partition| block.rows(partition) > 0) {
            let piece;
            (piece, rest) = rest.split_at(block.extent(partition..partition + 1).len());
            if let Location::File { .. } = location {
                self.file()?.verified(piece)?;
            }
            take(partition, piece);
        }
        Ok(())
    }
}
