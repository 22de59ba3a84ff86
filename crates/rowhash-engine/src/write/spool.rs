//! Where packed blocks wait: in memory while its allowance and the shared budget last, and then in a file. So
//! taking rows in never waits for memory.
//!
//! Invariant: a piece comes back as it was put, or reading it is an error. The file goes with the
//! spool, or after a crash at the next open.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

use rowhash_amp::{Disk, DiskFile};
use rowhash_core::{Code, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::block::{Block, PARTITIONS, WORD};
use super::budget::Budget;
use crate::database::Grant;
use crate::store::{SPOOL_PREFIX, Store};
use crate::transaction::Limit;
use crate::{Database, lock};

/// Rows shrink once they are sorted and encoded, so only then is their size known. A write that has packed
/// this many times its table's whole limit, and the slack, is refused without waiting for that.
const SHRINKAGE_MAX: u64 = 8;
const SLACK_BYTES: u64 = 64 << 20;

pub struct Spool<'a> {
    disk: &'a dyn Disk,
    path: PathBuf,
    allowance: AtomicUsize,
    /// Only the write's first spool has one.
    share: Option<Share>,
    limit: Option<Limit>,
    packed_bytes: AtomicU64,
    /// With its length. Made by the first block that does not fit in memory.
    file: Mutex<Option<(Box<dyn DiskFile>, u64)>>,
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
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let name = format!("{SPOOL_PREFIX}{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let (disk, path) = (&*store.disk, store.directory.join(name));
        Self {
            disk,
            path,
            allowance: allowance.into(),
            share: None,
            limit: None,
            packed_bytes: 0.into(),
            file: Mutex::new(None),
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
                *spare = checksum(body);
            }
        }
        let offset = self.append(&bytes).map_err(|cause| Error::io("write", &self.path, &cause))?;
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

    fn append(&self, bytes: &[u8]) -> std::io::Result<u64> {
        let mut file = lock(&self.file);
        let (file, length) = match &mut *file {
            Some(open) => open,
            None => file.insert((self.disk.create(&self.path)?, 0)),
        };
        file.append(bytes)?;
        Ok(std::mem::replace(length, *length + bytes.len() as u64))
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
            Location::File { offset } => self
                .disk
                .read(&self.path, offset + extent.start as u64, extent.len() as u64)
                .map_err(|cause| Error::io("read", &self.path, &cause))?
                .into(),
        };
        let is_sound = |piece: &&[u8]| {
            matches!(location, Location::Memory(_))
                || piece.split_last_chunk().is_some_and(|(body, spare)| *spare == checksum(body))
        };
        let mut rest = &bytes[..];
        for partition in partitions.filter(|&partition| block.rows(partition) > 0) {
            let piece = rest.split_off(..block.extent(partition..partition + 1).len()).filter(is_sound);
            let changed = || format!("{} did not read back as it was written", self.path.display());
            take(partition, piece.ok_or_else(|| Error::new(Code::Damaged, changed()))?);
        }
        Ok(())
    }
}

fn checksum(body: &[u8]) -> [u8; WORD] {
    xxh3_64(body).to_le_bytes()
}

impl Drop for Spool<'_> {
    fn drop(&mut self) {
        if lock(&self.file).take().is_some() {
            // A file that stays behind is harmless, and the next open deletes it.
            let _ = self.disk.remove(&self.path);
        }
    }
}
