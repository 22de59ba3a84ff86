//! The requests that an AMP answers. Nothing else reads or changes its files or log.
//!
//! A transaction locks what it will touch, then reads and changes it. Its changes are private until
//! it commits: with one log sync if it changed only this AMP, and otherwise by preparing on each,
//! having the decision recorded, and committing on each. Its locks go last.

use std::sync::Arc;

use rowhash_core::{Result, TableDef, TableId, Vector};
use serde::{Deserialize, Serialize};

use crate::{DeleteMarks, Delta, Export, Segment};

/// Ascends with a transaction's start, and is never used again, even after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransactionId(pub u64);

/// A segment, less the rows that have been deleted from it.
#[derive(Clone)]
pub struct LiveSegment {
    pub segment: Arc<Segment>,
    pub deleted: Option<Arc<DeleteMarks>>,
}

#[expect(clippy::len_without_is_empty, reason = "a shard's segments have at least one live row")]
impl LiveSegment {
    /// The rows that are not deleted.
    pub fn len(&self) -> usize {
        self.segment.len() - self.deleted.as_ref().map_or(0, |deleted| deleted.count())
    }
}

impl From<Arc<Segment>> for LiveSegment {
    fn from(segment: Arc<Segment>) -> Self {
        Self { segment, deleted: None }
    }
}

/// One AMP's rows of one table at one moment, on disk and in the write buffer alike. The segments'
/// hash ranges may overlap. They stay readable for as long as this is held.
pub type Shard = Arc<[LiveSegment]>;

/// One step of a transaction on one table. Segments are those of a [`Shard`] that the transaction
/// read under its lock, even if they have since been merged or compacted.
pub enum Change {
    /// From this AMP's [`AmpHandle::write_segment`].
    Insert(Vec<Arc<Segment>>),
    /// Positions ascend, and none is deleted already.
    Delete { segment: Arc<Segment>, rows: Vec<u32> },
    /// Gives every row of a segment new values in some columns, none of the primary index. It needs
    /// the table's WRITE lock, and costs far less than deleting and inserting many rows. `segment` is
    /// as the shard had it. The vectors have a slot for each row, deleted or not.
    Rewrite { segment: LiveSegment, columns: Vec<(usize, Vector)> },
    /// Deletes every row, and those of the table's subtables, without reading any. DROP TABLE does this too.
    Clear,
}

pub trait AmpHandle: Send + Sync {
    /// The committed rows, with the changes of `transaction` if one is given. It never waits for I/O.
    fn read(&self, transaction: Option<TransactionId>, table: TableId) -> Shard;

    /// Makes a segment of at least one row: in memory if it is small, and otherwise as a synced file.
    /// `hashes` ascend and are the row hashes of the table's primary index in `columns`. Many threads
    /// may call this at once. Dropping the segment before a commit has added it deletes its file.
    fn write_segment(
        &self,
        table: &Arc<TableDef>,
        hashes: &[u32],
        columns: &[Vector],
    ) -> Result<Arc<Segment>>;

    /// Many threads may call this at once for one transaction.
    fn change(&self, transaction: TransactionId, table: &Arc<TableDef>, change: Change) -> Result<()>;

    /// The net changes that a transaction has made so far to the tables that are `chosen`, which must take no
    /// lock. It may be called before or after [`Self::prepare`], but not during it; the result may be read then.
    fn export(&self, transaction: TransactionId, chosen: &dyn Fn(&TableDef) -> bool) -> Export;

    /// Makes another copy's change within a transaction. The rows keep their IDs, and this AMP will draw only
    /// higher ones. A row to delete that is not there is an error, after which the transaction must abort.
    fn import(&self, transaction: TransactionId, table: &Arc<TableDef>, delta: Delta) -> Result<()>;

    /// Makes the changes of a transaction that changed nothing elsewhere durable, then visible.
    /// After an error they are forgotten.
    fn commit_alone(&self, transaction: TransactionId) -> Result<()>;

    /// Makes the changes durable but undecided. The next open asks what was decided.
    fn prepare(&self, transaction: TransactionId) -> Result<()>;

    /// The [`crate::Log::frames`] of this AMP's log. A decision notes it, so that a lost prepare is noticed.
    fn log_frames(&self) -> u64;

    /// Makes prepared changes visible, once the decision is durable within the first `catalog_frames` of
    /// the catalog's log. It waits for no I/O.
    fn commit(&self, transaction: TransactionId, catalog_frames: u64);

    /// Forgets the changes, prepared or not, and deletes their files. It must not be called while a
    /// decision to commit them may be on disk.
    fn abort(&self, transaction: TransactionId);

    /// Writes out the write buffer and delete marks and starts a new log. Afterwards this AMP will
    /// never ask about a transaction whose [`Self::commit`] came before the call.
    fn checkpoint(&self) -> Result<()>;

    /// Does one bounded piece of whatever checkpoint or compaction is due, beside running
    /// transactions, and says whether more is. `is_idle` also allows work that gains only a little.
    fn maintain(&self, is_idle: bool) -> Result<bool>;
}
