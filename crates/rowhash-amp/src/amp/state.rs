//! All that an AMP holds in memory: the committed rows of each table, and each transaction's changes.
//!
//! Invariant: the committed rows are those that replaying the log would give, less any commit that is
//! between its sync and its return. They lie in the same files too, unless `unlogged` is set.

use std::sync::Arc;

use foldhash::HashMap;
use rowhash_core::{TableDef, TableId};

use crate::changes::Changes;
use crate::shard::merge_tiers;
use crate::{Segment, SegmentId, Shard, TransactionId};

#[derive(Default)]
pub struct State {
    pub tables: HashMap<TableId, Table>,
    pub transactions: HashMap<TransactionId, Transaction>,
    pub highest_logged: u64,
    /// The catalog's log has had this many frames, by the latest decision that was acted on here.
    pub catalog_frames: u64,
    /// Whether the log may hold more than one checkpoint record.
    pub has_log_grown: bool,
    /// Set from a compaction until the checkpoint that records it: the segments that have left the
    /// tables since, which the log still needs.
    pub unlogged: Option<Vec<Arc<Segment>>>,
    /// Nothing may be logged any more.
    pub is_destroyed: bool,
    empty: Shard,
}

pub struct Table {
    pub definition: Arc<TableDef>,
    pub shard: Shard,
    /// Memory segments older than this are being compacted, and must not be merged meanwhile.
    pub frozen: Option<SegmentId>,
    /// Set if no compaction is due as of the last change: to whether that holds even when idle.
    pub is_tidy: Option<bool>,
    /// Whether a commit has changed it since compaction last looked.
    pub is_written: bool,
}

#[derive(Clone, Default)]
pub struct Transaction {
    pub tables: Vec<Changes>,
    pub is_prepared: bool,
}

impl Transaction {
    pub fn stored_segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let inserted = self.tables.iter().flat_map(|changes| &changes.inserted);
        inserted.map(|live| &live.segment).filter(|segment| !segment.is_in_memory())
    }

    pub fn set_listed(&self, is_listed: bool) {
        self.stored_segments().for_each(|segment| segment.set_listed(is_listed));
    }
}

impl State {
    pub fn shard(&self, table: TableId) -> Shard {
        self.tables.get(&table).map_or(&self.empty, |table| &table.shard).clone()
    }

    pub fn changes(&mut self, transaction: TransactionId, table: &Arc<TableDef>) -> &mut Changes {
        let tables = &mut self.transactions.entry(transaction).or_default().tables;
        let index = tables.iter().position(|changes| changes.table.id == table.id).unwrap_or(tables.len());
        if index == tables.len() {
            tables.push(Changes::new(table.clone()));
        }
        &mut tables[index]
    }

    /// Settles a transaction's deletes for logging, and says of each table whether the log knows it.
    pub fn settle(&self, transaction: &mut Transaction) -> Vec<bool> {
        let settle = |changes: &mut Changes| {
            let table = self.tables.get(&changes.table.id);
            table.inspect(|table| changes.settle(&table.shard, &[])).is_some()
        };
        transaction.tables.iter_mut().map(settle).collect()
    }

    /// Commits changes. They hold the old shard, so dropping them is what deletes removed files.
    pub fn apply(&mut self, changes: &mut Changes) {
        let id = changes.table.id;
        let (mut segments, removed) = changes.apply(&self.shard(id));
        self.retire(removed);
        // A table is forgotten only under its own lock, so no concurrent record counts on its definition.
        if changes.is_cleared && segments.is_empty() {
            self.tables.remove(&id);
            return;
        }
        let table = self.tables.entry(id).or_insert_with(|| Table {
            definition: changes.table.clone(),
            shard: self.empty.clone(),
            frozen: None,
            is_tidy: None,
            is_written: true,
        });
        if !changes.inserted.is_empty() {
            merge_tiers(&table.definition, &mut segments, table.frozen);
        }
        (table.shard, table.is_tidy, table.is_written) = (segments.into(), None, true);
    }

    /// Lets the files of segments that have left their table go with their last reader.
    pub fn retire(&mut self, segments: Vec<Arc<Segment>>) {
        match &mut self.unlogged {
            Some(needed) => needed.extend(segments),
            None => segments.iter().for_each(|segment| segment.set_listed(false)),
        }
    }
}
