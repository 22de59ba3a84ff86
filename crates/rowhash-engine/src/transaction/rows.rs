//! A transaction's reads and changes of one AMP's rows.

use std::sync::Arc;

use rowhash_amp::{AmpHandle, Change, Shard};
use rowhash_core::{AmpId, Lifetime, Result, TableDef, TableId};

use super::Transaction;
use crate::store::space::{bytes_of_rows, table_bytes};

impl Transaction {
    /// The AMP that makes this table's segments.
    pub fn amp(&self, table: &TableDef, amp: AmpId) -> Result<&dyn AmpHandle> {
        Ok(match table.lifetime {
            Lifetime::Permanent => self.epoch.amp(amp),
            _ => self.context.workspace.amp(&self.database, &self.session().user, amp)?,
        })
    }

    /// One AMP's rows of a table, with this transaction's changes. Lock them first.
    pub fn shard(&self, table: TableId, amp: AmpId) -> Shard {
        match self.context.workspace.amp_with(table, amp) {
            Some(own) => own.read(Some(self.id), table),
            None => self.epoch.amp(amp).read(Some(self.id), table),
        }
    }

    /// The rows that change must be locked for WRITE. New segments come from [`Self::write_segment`], and a
    /// rewrite belongs within [`Self::measuring`].
    pub fn change(&self, amp: AmpId, table: &Arc<TableDef>, change: Change) -> Result<()> {
        let handle = self.amp(table, amp)?;
        let (rows, freed) = match &change {
            Change::Insert(segments) => (segments.iter().map(|segment| segment.len()).sum(), 0),
            Change::Delete { segment, rows } => (rows.len(), bytes_of_rows(segment, rows.len())),
            Change::Rewrite { segment, .. } => (segment.len(), 0),
            Change::Clear => (0, table_bytes(handle, Some(self.id), table)),
        };
        self.context.watch.note_changed(amp, rows as u64);
        if freed > 0 {
            self.charge(table, -(freed as i64))?;
        }
        self.note_change(amp, table, matches!(change, Change::Clear));
        if matches!(change, Change::Rewrite { .. }) {
            self.snapshot().tables[&table.id].estimates.forget_sample();
        }
        handle.change(self.id, table, change)
    }
}
