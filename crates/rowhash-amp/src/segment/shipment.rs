//! A stored segment as its files' bytes, which another copy of the AMP can keep without encoding the rows again.
//!
//! Invariant: a file is verified before it leaves and after it arrives, so damage never spreads to the other copy.

use std::sync::Arc;

use bytes::Bytes;
use rowhash_core::{Code, Error, Result, TableDef};
use serde::{Deserialize, Serialize};

use super::file::{FileInfo, SegmentFile};
use super::{Body, Directory, Segment, Stored, Summary};
use crate::marks::StoredMarks;
use crate::{DeleteMarks, LiveSegment};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipment {
    summary: Summary,
    base: (FileInfo, Bytes),
    patch: Option<((FileInfo, Bytes), Vec<usize>)>,
    deleted: Option<StoredMarks>,
}

impl Shipment {
    /// `None` if it is in memory, is larger than `bytes_max` or has lost many rows.
    pub(crate) fn of(live: &LiveSegment, bytes_max: usize) -> Result<Option<Self>> {
        let LiveSegment { segment, deleted } = live;
        let is_worthwhile = segment.bytes() <= bytes_max as u64 && 4 * live.len() > 3 * segment.len();
        let Some(Stored { base, patch, .. }) = segment.stored().filter(|_| is_worthwhile) else {
            return Ok(None);
        };
        let pack = |file: &SegmentFile| file.verified_bytes().map(|bytes| (file.info, bytes));
        let patch = patch.as_ref().map(|(file, positions)| pack(file).map(|file| (file, positions.clone())));
        Ok(Some(Self {
            summary: segment.summary,
            base: pack(base)?,
            patch: patch.transpose()?,
            deleted: deleted.as_ref().map(|marks| marks.to_stored(segment.len())),
        }))
    }

    pub fn bytes(&self) -> usize {
        let marks = if self.deleted.is_some() { self.summary.rows as usize / 8 } else { 0 };
        self.base.1.len() + self.patch.as_ref().map_or(0, |((_, bytes), _)| bytes.len()) + marks
    }

    /// Writes and syncs its files under new numbers.
    pub(crate) fn land(
        self,
        directory: &Directory,
        number: impl Fn() -> u64,
        table: &TableDef,
    ) -> Result<LiveSegment> {
        let Self { summary, base, patch, deleted } = self;
        let write = |(info, bytes): (FileInfo, Bytes)| -> Result<Arc<SegmentFile>> {
            if info.rows != summary.rows || info.columns != table.stored_width() {
                let message = format!("a segment that was sent for \"{}\" does not fit it", table.name);
                return Err(Error::new(Code::Protocol, message));
            }
            SegmentFile::copy(directory, number(), info, &bytes)
        };
        let base = write(base)?;
        let patch = patch.map(|(file, positions)| write(file).map(|file| (file, positions))).transpose()?;
        let segment = Segment::of(table.id, summary, Body::Stored(Stored::new(base, patch)));
        let deleted = deleted.map(|marks| DeleteMarks::from_stored(segment.len(), &marks).into());
        Ok(LiveSegment { segment, deleted })
    }
}
