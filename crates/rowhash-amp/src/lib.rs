//! One AMP: immutable columnar segments in row-hash order, a write buffer, delete marks, the log that
//! makes changes to them durable, and locks. `docs/storage.md` gives the bytes on disk.

mod amp;
mod changes;
mod compaction;
mod delta;
mod disk;
mod encoding;
pub mod envelope;
mod handle;
mod hashes;
mod locks;
mod log;
mod marks;
mod record;
mod segment;
mod shard;
#[cfg(test)]
mod testing;

pub use amp::{Amp, CatalogLog};
pub use compaction::arrival::stretch_rows;
pub use delta::{Delta, Export};
pub use disk::{Disk, DiskFile, DiskLock, OsDisk, ReadOnlyDisk, Scratch, UnnamedFile};
pub use handle::{AmpHandle, Change, LiveSegment, Shard, TransactionId};
pub use hashes::{Match, RowHashes};
pub use locks::{LockTarget, Locks};
pub use log::Log;
pub use marks::DeleteMarks;
pub use segment::{Parcel, RowId, Segment, SegmentId, Shipment, Wanted};

/// A panic is reported by the thread that had it, and must not take every other session with it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
