//! A transaction's reads and changes of one AMP's rows.

use std::sync::Arc;

use rowhash_amp::{AmpHandle, Change, Shard};
use rowhash_core::{AmpId, Lifetime, Result, TableDef, TableId};

use super::Transaction;
use crate::store::space::Footprint;

impl Transaction {
    /// The AMP that makes this table's segments.
    pub fn amp(&self, table: &TableDef, amp: AmpId) -> Result<&dyn AmpHandle> {
        Ok(match table.lifetime {
            Lifetime::Permanent => self.epoch.amp(amp),
            _ => self.context.workspace.amp(&self.database, &self.session().user, amp)?,
        })
    }

    /// One AMP's rows of a table, with this transaction's changes. Lock them first.
    pub fn shard(&self, table: &TableDef, amp: AmpId) -> Shard {
        match table.lifetime {
            Lifetime::Permanent => self.epoch.amp(amp).read(Some(self.id), table.id),
            _ => self.temporary_shard(table.id, amp).unwrap_or_default(),
        }
    }

    /// `None` unless the session has put rows in it.
    pub(super) fn temporary_shard(&self, table: TableId, amp: AmpId) -> Option<Shard> {
        Some(self.context.workspace.amp_with(table, amp)?.read(Some(self.id), table))
    }

    /// The AMP must be on this node, and the rows that change locked for WRITE. New segments come from
    /// [`Self::write_segment`], and a rewrite belongs within [`crate::write::whole::measuring`].
    pub fn change(&self, amp: AmpId, table: &Arc<TableDef>, change: Change) -> Result<()> {
        let handle = self.amp(table, amp)?;
        self.book(amp, table, Footprint::of(&change, handle, self.id, table))?;
        self.note_change(amp, table, matches!(change, Change::Clear));
        handle.change(self.id, table, change)
    }

    /// Counts what has been done at an AMP of any node, if there is room for it.
    pub fn book(&self, amp: AmpId, table: &TableDef, Footprint { rows, bytes }: Footprint) -> Result<()> {
        if rows > 0 {
            self.context.watch.note_changed(table, amp, rows);
        }
        if bytes == 0 { Ok(()) } else { self.charge(table, bytes) }
    }
}
