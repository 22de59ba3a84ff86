//! What one transaction has done to one table on one AMP, kept apart from the committed rows.
//!
//! Deletes are marks on committed segments. Those segments may be merged while the transaction runs, and
//! its marks then follow their rows by row ID. Its locks keep anyone else from deleting them.
//!
//! A transaction whose epoch has ended has no locks, and will abort. Its deletes of rows that have gone are dropped.
//!
//! Invariant: every delete is of a row that is live among the committed ones.

use std::sync::Arc;

use rowhash_core::{Result, TableDef};

use crate::compaction::{Merged, Piece};
use crate::segment::RowId;
use crate::shard::{marked_ids, merge_tiers, remove_dead};
use crate::{DeleteMarks, LiveSegment, Segment, Shard};

/// Past this, the rows that a transaction has inserted go from memory to a file.
const BUFFER_BYTES_MAX: usize = 16 << 20;

#[derive(Clone)]
pub struct Changes {
    pub table: Arc<TableDef>,
    /// Whether every committed row is deleted.
    pub is_cleared: bool,
    pub deleted: Vec<Deleted>,
    pub inserted: Vec<LiveSegment>,
    /// The committed rows that the deletes were last settled against.
    settled: Option<Shard>,
    /// Those rows with these changes.
    view: Option<Shard>,
}

#[derive(Clone)]
pub struct Deleted {
    pub marks: Arc<DeleteMarks>,
    /// The segment as committed.
    pub before: LiveSegment,
    /// The same with `marks`.
    after: LiveSegment,
}

impl Changes {
    pub fn new(table: Arc<TableDef>) -> Self {
        Self {
            table,
            is_cleared: false,
            deleted: Vec::new(),
            inserted: Vec::new(),
            settled: None,
            view: None,
        }
    }

    pub fn clear(&mut self) {
        *self = Self { is_cleared: true, ..Self::new(self.table.clone()) };
    }

    pub fn insert(&mut self, segments: impl Iterator<Item = LiveSegment>) {
        self.view = None;
        self.inserted.extend(segments.filter(|live| live.len() > 0));
        merge_tiers(&self.table, &mut self.inserted, None);
    }

    /// The inserted rows that are in memory, if they are too many to stay there, or else those in so many
    /// small files that checking each new row against them all would be slow.
    pub fn overflow(&self) -> Option<Piece> {
        let buffer = self.inserted.iter().filter(|live| live.segment.is_in_memory());
        let bytes: usize = buffer.map(|live| live.segment.plain_bytes()).sum();
        if bytes > BUFFER_BYTES_MAX {
            Piece::of_buffer(&self.inserted)
        } else {
            Piece::of_small_runs(&self.inserted).filter(|_| !self.table.is_in_stretches())
        }
    }

    /// Puts a merged [`Self::overflow`] in place, unless another thread has moved its rows meanwhile.
    pub fn replace_overflow(&mut self, merged: &Merged) {
        if merged.has_sources_in(&self.inserted) {
            (self.inserted, self.view) = (merged.replace_sources(&self.inserted).0.to_vec(), None);
        }
    }

    /// Deletes the marked rows of `segment`, wherever they now are. Returns any that were not live.
    pub fn delete(
        &mut self,
        committed: &Shard,
        segment: &Arc<Segment>,
        marks: Arc<DeleteMarks>,
    ) -> Result<Option<Arc<DeleteMarks>>> {
        self.settle(committed, &[]);
        let Some(moved) = self.delete_in_place(committed, segment, marks) else { return Ok(None) };
        let (rows, ids) = (moved.rows(), marked_ids(segment, &moved)?);
        let mut found = Vec::new();
        for live in self.segments(committed) {
            if let Some(marks) = live.locate(&ids)? {
                found.extend(marked_ids(&live.segment, &marks)?);
                self.delete_in_place(committed, &live.segment, marks);
            }
        }
        found.sort();
        let missing = rows.into_iter().zip(ids).filter(|(_, id)| found.binary_search(id).is_err());
        let missing: Vec<u32> = missing.map(|(row, _)| row).collect();
        Ok((!missing.is_empty()).then(|| DeleteMarks::of(segment.len(), &missing).into()))
    }

    /// Deletes committed rows of the write buffer or of `outputs`, and says how many it found.
    pub fn delete_by_id(&mut self, committed: &Shard, ids: &[RowId], outputs: &[Arc<Segment>]) -> usize {
        let is_near =
            |live: &&LiveSegment| live.segment.is_in_memory() || outputs.iter().any(|new| live.is(new));
        let mut found = 0;
        for live in committed.iter().filter(is_near) {
            if let Some(marks) = live.locate(ids).expect("these row IDs are in memory") {
                found += marks.count();
                self.delete_committed(live, marks);
            }
        }
        found
    }

    pub fn delete_committed(&mut self, live: &LiveSegment, marks: Arc<DeleteMarks>) {
        self.view = None;
        match self.deleted.iter_mut().find(|deleted| deleted.before.is(&live.segment)) {
            Some(deleted) => {
                deleted.after.mark(&marks);
                deleted.marks = deleted.marks.union(&marks).into();
            }
            None if marks.count() == 0 => {}
            None => {
                let mut after = live.clone();
                after.mark(&marks);
                self.deleted.push(Deleted { marks, before: live.clone(), after });
            }
        }
    }

    /// Moves the deletes to where their rows are in `committed`. Rows enter or leave a file only by
    /// compaction, which calls this at once with its `outputs`, so it needs no I/O.
    pub fn settle(&mut self, committed: &Shard, outputs: &[Arc<Segment>]) {
        if self.settled.as_ref().is_some_and(|settled| Arc::ptr_eq(settled, committed)) {
            return;
        }
        (self.settled, self.view) = (Some(committed.clone()), None);
        let address = |live: &LiveSegment| live.deleted.as_ref().map(Arc::as_ptr);
        let mut ids = Vec::new();
        for deleted in std::mem::take(&mut self.deleted) {
            let segment = &deleted.before.segment;
            let moved = match committed.iter().find(|live| live.is(segment)) {
                Some(live) if address(live) == address(&deleted.before) => {
                    self.deleted.push(deleted);
                    continue;
                }
                Some(live) => {
                    let (stayed, moved) = live.split(deleted.marks);
                    self.delete_committed(live, stayed);
                    moved
                }
                None => Some(deleted.marks),
            };
            if let Some(moved) = moved {
                // Whatever moved the rows read their IDs, so this can fail only if another has deleted them.
                ids.extend(marked_ids(segment, &moved).unwrap_or_default());
            }
        }
        if !ids.is_empty() {
            ids.sort();
            self.delete_by_id(committed, &ids, outputs);
        }
    }

    /// The rows that the transaction sees.
    pub fn view(&mut self, committed: &Shard) -> Shard {
        self.settle(committed, &[]);
        let view = self.view.take().unwrap_or_else(|| self.segments(committed).into());
        self.view.insert(view).clone()
    }

    /// The segments after these changes, and those with files that the changes leave no row in.
    pub fn apply(&mut self, committed: &Shard) -> (Vec<LiveSegment>, Vec<Arc<Segment>>) {
        self.settle(committed, &[]);
        let removed: Vec<_> = if self.is_cleared {
            committed.iter().collect()
        } else {
            self.deleted.iter().map(|deleted| &deleted.after).filter(|live| live.len() == 0).collect()
        };
        let removed = removed.into_iter().filter(|live| !live.segment.is_in_memory());
        (self.segments(committed), removed.map(|live| live.segment.clone()).collect())
    }

    /// Marks the rows that are live in `segment` itself, and returns the others.
    fn delete_in_place(
        &mut self,
        committed: &Shard,
        segment: &Arc<Segment>,
        marks: Arc<DeleteMarks>,
    ) -> Option<Arc<DeleteMarks>> {
        if let Some(own) = self.inserted.iter_mut().find(|live| live.is(segment)) {
            let (here, elsewhere) = own.split(marks);
            own.mark(&here);
            remove_dead(&mut self.inserted);
            self.view = None;
            return elsewhere;
        }
        let Some(live) = committed.iter().find(|live| live.is(segment) && !self.is_cleared) else {
            return Some(marks);
        };
        let (here, elsewhere) = self.after(live).split(marks);
        self.delete_committed(live, here);
        elsewhere
    }

    fn after<'a>(&'a self, live: &'a LiveSegment) -> &'a LiveSegment {
        self.deleted
            .iter()
            .find(|deleted| deleted.before.is(&live.segment))
            .map_or(live, |deleted| &deleted.after)
    }

    /// The deletes must be settled against `committed`.
    fn segments(&self, committed: &Shard) -> Vec<LiveSegment> {
        let mut segments = Vec::with_capacity(committed.len() + self.inserted.len());
        if !self.is_cleared {
            segments
                .extend(committed.iter().map(|live| self.after(live)).filter(|live| live.len() > 0).cloned());
        }
        segments.extend_from_slice(&self.inserted);
        segments
    }
}
