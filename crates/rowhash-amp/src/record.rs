//! What an AMP logs. A checkpoint is a record like any other: it inserts every segment.
//!
//! Rows in files are deleted by position, since files change only at a checkpoint. Rows in the write
//! buffer are deleted by row ID, since its merges are not logged.
//!
//! Invariant: replaying a record reads no segment's file, so one may be deleted as soon as a durable
//! commit has removed its last row.

use std::sync::Arc;

use rowhash_core::{TableDef, TableId};
use serde::{Deserialize, Serialize};

use crate::changes::Changes;
use crate::marks::StoredMarks;
use crate::segment::{KnownFiles, RowId, SegmentRecord};
use crate::shard::marked_ids;
use crate::{DeleteMarks, LiveSegment, Segment, SegmentId, Shard, TransactionId};

#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    /// In a checkpoint, the highest that has been logged.
    pub transaction: TransactionId,
    /// Whether it counts only if a commit was decided.
    pub is_prepared: bool,
    /// Above every file number and uniqueness value so far.
    pub next_number: u64,
    /// The catalog's log must have had this many frames, since this record may build on their decisions.
    pub catalog_frames: u64,
    pub tables: Vec<TableRecord<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct TableRecord<'a> {
    pub id: TableId,
    /// Left out if an earlier record has it.
    table: Option<Arc<TableDef>>,
    is_cleared: bool,
    deleted_in_files: Vec<(SegmentId, StoredMarks)>,
    deleted_in_memory: Vec<RowId>,
    inserted: Vec<(SegmentRecord<'a>, Option<StoredMarks>)>,
}

impl<'a> TableRecord<'a> {
    pub fn new(changes: &'a Changes, is_table_known: bool) -> Self {
        let (mut deleted_in_files, mut deleted_in_memory) = (Vec::new(), Vec::new());
        for deleted in &changes.deleted {
            let segment = &deleted.before.segment;
            if segment.is_in_memory() {
                deleted_in_memory.extend(marked_ids(segment, &deleted.marks).expect("memory can be read"));
            } else {
                deleted_in_files.push((segment.id(), deleted.marks.to_stored(segment.len())));
            }
        }
        deleted_in_memory.sort();
        let inserted = changes.inserted.iter().map(|LiveSegment { segment, deleted }| {
            (segment.to_record(), deleted.as_ref().map(|marks| marks.to_stored(segment.len())))
        });
        Self {
            id: changes.table.id,
            table: (!is_table_known).then(|| changes.table.clone()),
            is_cleared: changes.is_cleared,
            deleted_in_files,
            deleted_in_memory,
            inserted: inserted.collect(),
        }
    }

    /// `None` if the record does not fit the table as the records before it left it.
    pub fn into_changes(
        self,
        known_table: Option<Arc<TableDef>>,
        committed: &Shard,
        files: &mut KnownFiles,
    ) -> Option<Changes> {
        let mut changes = Changes::new(self.table.or(known_table)?);
        changes.is_cleared = self.is_cleared;
        for (record, marks) in self.inserted {
            let segment = Segment::from_record(&changes.table, record, files);
            let deleted = marks.map(|marks| DeleteMarks::from_stored(segment.len(), &marks).into());
            changes.inserted.push(LiveSegment { segment, deleted });
        }
        for (id, marks) in self.deleted_in_files {
            let live = committed.iter().find(|live| live.segment.id() == id)?;
            changes.delete_committed(live, DeleteMarks::from_stored(live.segment.len(), &marks).into());
        }
        let found = changes.delete_by_id(committed, &self.deleted_in_memory, &[]);
        (found == self.deleted_in_memory.len()).then_some(changes)
    }
}
