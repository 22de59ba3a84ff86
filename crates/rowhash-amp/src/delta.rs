//! Changes as they pass from one copy of an AMP to another. Copies compact on their own, so rows are named by
//! row ID and never by position.
//!
//! Invariant: importing an export's deltas in order, into a copy that had the same rows, leaves it with the same
//! rows and row IDs as the transaction sees.

use std::collections::VecDeque;
use std::sync::Arc;

use rowhash_core::vector::packed;
use rowhash_core::{Result, Rows, TableDef, simd};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::changes::Changes;
use crate::{DeleteMarks, LiveSegment, Parcel, RowId, Segment, Shipment};

const DELETED_ROWS_MAX: usize = 1 << 19;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Delta {
    /// Of this table alone. Each subtable has deltas of its own.
    Clear,
    /// Ascending, and each of a live row.
    Delete(#[serde(serialize_with = "serialize_ids", deserialize_with = "deserialize_ids")] Vec<RowId>),
    /// With every column. No live row has any of its row IDs.
    Insert(Parcel),
    /// The same, as a whole stored segment.
    Segment(Box<Shipment>),
}

impl Delta {
    /// About the most that it takes when serialized.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Clear => 1,
            Self::Delete(ids) => 12 * ids.len(),
            Self::Insert(parcel) => parcel.bytes(),
            Self::Segment(shipment) => shipment.bytes(),
        }
    }
}

/// A transaction's net changes as they were at one moment, read a piece at a time. It holds no lock.
#[derive(Default)]
pub struct Export(VecDeque<(Arc<TableDef>, Step)>);

enum Step {
    Clear,
    Delete(Arc<Segment>, Arc<DeleteMarks>),
    /// Its live rows from this one on.
    Insert(LiveSegment, u32),
}

impl Export {
    pub(crate) fn of<'a>(tables: impl Iterator<Item = &'a Changes>) -> Self {
        let mut steps = VecDeque::new();
        for changes in tables {
            // A rewritten row is inserted under its old ID, so deletes go first.
            let deletes =
                changes.deleted.iter().map(|it| Step::Delete(it.before.segment.clone(), it.marks.clone()));
            let inserts = changes.inserted.iter().map(|live| Step::Insert(live.clone(), 0));
            let all = changes.is_cleared.then_some(Step::Clear).into_iter().chain(deletes).chain(inserts);
            steps.extend(all.map(|step| (changes.table.clone(), step)));
        }
        Self(steps)
    }

    /// The inserts that copy these rows.
    pub fn inserting(table: &Arc<TableDef>, segments: impl IntoIterator<Item = LiveSegment>) -> Self {
        Self(segments.into_iter().map(|live| (table.clone(), Step::Insert(live, 0))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn read(&mut self, table: &Arc<TableDef>, step: Step) -> Result<Delta> {
        let (delta, rest) = match step {
            Step::Clear => (Delta::Clear, None),
            Step::Delete(segment, marks) => {
                let mut rows = marks.rows();
                let rest = rows.split_off(rows.len().min(DELETED_ROWS_MAX));
                let delta = Delta::Delete(segment.row_ids(&Rows::List(rows))?);
                let rest = (!rest.is_empty()).then(|| DeleteMarks::of(segment.len(), &rest));
                (delta, rest.map(|marks| Step::Delete(segment, marks.into())))
            }
            Step::Insert(live, start) => {
                if start == 0
                    && let Some(shipment) = Shipment::of(&live, 2 * Parcel::PIECE_BYTES)?
                {
                    return Ok(Delta::Segment(shipment.into()));
                }
                let (parcel, next) = live.piece(table, start, Parcel::PIECE_BYTES)?;
                (Delta::Insert(parcel), next.map(|next| Step::Insert(live, next)))
            }
        };
        if let Some(rest) = rest {
            self.0.push_front((table.clone(), rest));
        }
        Ok(delta)
    }
}

impl Iterator for Export {
    type Item = Result<(Arc<TableDef>, Delta)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (table, step) = self.0.pop_front()?;
        Some(self.read(&table, step).map(|delta| (table, delta)))
    }
}

#[derive(Serialize, Deserialize)]
struct PackedIds(#[serde(with = "packed")] Vec<u32>, #[serde(with = "packed")] Vec<i64>);

fn serialize_ids<S: Serializer>(ids: &[RowId], serializer: S) -> Result<S::Ok, S::Error> {
    PackedIds(simd::map(ids, |id| id.hash), simd::map(ids, |id| id.uniqueness)).serialize(serializer)
}

fn deserialize_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<RowId>, D::Error> {
    let PackedIds(hashes, uniqueness) = PackedIds::deserialize(deserializer)?;
    let ids = (hashes.len() == uniqueness.len()).then(|| RowId::join(&hashes, &uniqueness));
    ids.ok_or_else(|| de::Error::custom("row IDs with halves missing"))
}
