//! Taking in another copy's changes.
//!
//! Invariant: the AMP's counter is above every uniqueness value that it holds. All rows with one hash are on one
//! AMP, so a row ID stays unique whichever copy draws the next, and wherever its bucket has been.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rowhash_core::{Bounds, Code, Error, Result, Rows, TableDef};

use super::Amp;
use crate::{AmpHandle, Change, Parcel, RowId, Segment, Shipment, TransactionId};

impl Amp {
    pub(super) fn import_deletes(
        &self,
        id: TransactionId,
        table: &Arc<TableDef>,
        ids: &[RowId],
    ) -> Result<()> {
        let mut found = 0;
        for live in self.read(Some(id), table.id).iter() {
            if let Some(marks) = live.locate(ids)? {
                found += marks.count();
                self.change(id, table, Change::Delete { segment: live.segment.clone(), rows: marks.rows() })?;
            }
        }
        if found != ids.len() {
            let (path, name, wanted) = (self.directory.path.display(), &table.name, ids.len());
            let message = format!(
                "the copies of an AMP differ: {path} has {found} of the {wanted} rows to delete from \"{name}\""
            );
            return Err(
                Error::new(Code::Damaged, message).hint("Stop its node, and run `rowhash check` on it.")
            );
        }
        Ok(())
    }

    pub(super) fn import_rows(&self, id: TransactionId, table: &Arc<TableDef>, parcel: Parcel) -> Result<()> {
        if parcel.is_empty() {
            return Ok(());
        }
        parcel.require_fit(table, true)?;
        let Parcel { hashes, uniqueness, columns } = parcel;
        self.count_past(Bounds::of(&uniqueness).max);
        let segment =
            Segment::new(&self.directory, || self.take_numbers(1), table, &hashes, uniqueness, &columns)?;
        self.change(id, table, Change::Insert(vec![segment]))
    }

    pub(super) fn import_segment(
        &self,
        id: TransactionId,
        table: &Arc<TableDef>,
        shipment: Shipment,
    ) -> Result<()> {
        let live = shipment.land(&self.directory, || self.take_numbers(1), table)?;
        self.count_past(Bounds::of(&live.segment.row_id_parts(&Rows::all(live.segment.len()))?.1).max);
        self.insert(id, table, [live].into_iter())
    }

    /// The record that logs the rows logs the counter too.
    fn count_past(&self, uniqueness: i64) {
        self.next_number.fetch_max(uniqueness.max(0) as u64 + 1, Ordering::Relaxed);
    }
}
