//! Checkpoints and compaction, beside running transactions.
//!
//! Rows are merged with no lock held. The result then replaces its sources, less whatever was deleted
//! meanwhile, and a new log records the new files. Only that last step holds up commits.
//!
//! Invariant: no record is written between a change of files and the checkpoint that records it.

use std::sync::{Arc, PoisonError};

use rowhash_core::{Code, Result, TableDef, TableId};

use super::Amp;
use super::state::{State, Table, Transaction};
use crate::changes::Changes;
use crate::compaction::{Merged, Piece};
use crate::{SegmentId, Shard, TransactionId, lock};

/// Bounds the time that recovery takes, and with it the write buffer.
const LOG_BYTES_MAX: u64 = 4 << 20;
/// A table is left alone while a transaction is deleting this many of its rows, which would be wasted work.
const BULK_ROWS_MIN: usize = 1 << 14;

/// A table's rows at one moment. Its memory segments are not merged until this is dropped.
struct Frozen<'a> {
    amp: &'a Amp,
    table: Arc<TableDef>,
    shard: Shard,
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.amp.with_table(self.table.id, |table| table.frozen = None);
    }
}

impl Amp {
    pub(super) fn is_checkpoint_due(&self) -> bool {
        let (written, state) = (self.log.written_bytes(), lock(&self.state));
        written > LOG_BYTES_MAX && !state.is_destroyed || state.unlogged.is_some()
    }

    /// Moves each large write buffer to files and starts a new log, which holds the small ones.
    pub(super) fn flush(&self) -> Result<()> {
        let (mut all_frozen, mut all_merged) = (Vec::new(), Vec::new());
        for frozen in self.tables().into_iter().filter_map(|id| self.freeze(id)) {
            if let Some(piece) = Piece::of_buffer(&frozen.shard) {
                all_merged.push(self.merge(&frozen.table, piece)?);
                all_frozen.push(frozen);
            }
        }
        self.restart_log(&all_merged, true)
    }

    /// Does the first piece of compaction that is due, and says whether there was one.
    pub(super) fn compact(&self, is_idle: bool) -> Result<bool> {
        let untidy = untidy_tables(&lock(&self.state), is_idle);
        for frozen in untidy.into_iter().filter_map(|id| self.freeze(id)) {
            let id = frozen.table.id;
            // Any change from now on unsets this.
            let has_paused = self.with_table(id, |table| {
                let has_paused = !std::mem::take(&mut table.is_written);
                table.is_tidy = (has_paused && Arc::ptr_eq(&table.shard, &frozen.shard)).then_some(is_idle);
                has_paused
            });
            let compact = || {
                let buffer =
                    || Piece::of_scattered_buffer(&frozen.shard).filter(|_| has_paused == Some(true));
                let Some(piece) = Piece::choose(&frozen.table, &frozen.shard, is_idle)?.or_else(buffer)
                else {
                    return Ok(false);
                };
                self.restart_log(&[self.merge(&frozen.table, piece)?], false).map(|()| true)
            };
            match compact() {
                Ok(false) => {}
                // Damage does not pass, and must not keep the other tables from their turn.
                Err(error) if error.code() == Code::Damaged => return Err(error),
                result => {
                    self.with_table(id, |table| table.is_tidy = None);
                    return result;
                }
            }
        }
        Ok(false)
    }

    /// Puts merged segments in place, and starts a new log with every table and prepared transaction.
    /// Unless `is_checkpoint`, the old log will do if no file has changed.
    pub(super) fn restart_log(&self, merged: &[Merged], is_checkpoint: bool) -> Result<()> {
        let gate = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        let mut state = lock(&self.state);
        merged.iter().for_each(|merged| install(&mut state, merged));
        let has_new_files = state.unlogged.is_some();
        if !(has_new_files || is_checkpoint && state.has_log_grown) {
            return Ok(());
        }
        let transactions = contents(&state);
        drop(state);

        if has_new_files {
            self.sync_directory()?;
        }
        let records =
            transactions.iter().map(|(id, transaction, known)| self.record(*id, transaction, known));
        self.log.restart(&records.collect::<Vec<_>>())?;

        let mut state = lock(&self.state);
        state.has_log_grown = transactions.len() > 1;
        let removed = state.unlogged.take();
        drop((state, gate));
        removed.iter().flatten().for_each(|segment| segment.set_listed(false));
        Ok(())
    }

    pub(super) fn merge(&self, table: &TableDef, piece: Piece) -> Result<Merged> {
        piece.merge(&self.directory, || self.take_numbers(1), table)
    }

    fn freeze(&self, id: TableId) -> Option<Frozen<'_>> {
        self.with_table(id, |table| {
            table.frozen = Some(SegmentId::next_in_memory());
            Frozen { amp: self, table: table.definition.clone(), shard: table.shard.clone() }
        })
    }

    fn with_table<T>(&self, id: TableId, work: impl FnOnce(&mut Table) -> T) -> Option<T> {
        lock(&self.state).tables.get_mut(&id).map(work)
    }
}

fn untidy_tables(state: &State, is_idle: bool) -> Vec<TableId> {
    let is_bulk = |changes: &Changes| {
        changes.is_cleared
            || changes.deleted.iter().map(|deleted| deleted.marks.count()).sum::<usize>() > BULK_ROWS_MIN
    };
    let all_changes = || state.transactions.values().flat_map(|transaction| &transaction.tables);
    let untidy = state.tables.iter().filter(|(_, table)| table.is_tidy < Some(is_idle)).map(|(&id, _)| id);
    let mut ids: Vec<_> = untidy
        .filter(|&id| !all_changes().any(|changes| changes.table.id == id && is_bulk(changes)))
        .collect();
    ids.sort();
    ids
}

fn install(state: &mut State, merged: &Merged) {
    let id = merged.outputs[0].table();
    let Some(table) = state.tables.get_mut(&id) else { return };
    let (shard, removed) = merged.replace_sources(&table.shard);
    let all_changes = state.transactions.values_mut().flat_map(|transaction| &mut transaction.tables);
    for changes in all_changes.filter(|changes| changes.table.id == id) {
        changes.settle(&shard, &merged.outputs);
    }
    (table.shard, table.is_tidy) = (shard, None);
    if merged.has_files() {
        merged.outputs.iter().for_each(|output| output.set_listed(true));
        state.unlogged.get_or_insert_default().extend(removed);
    }
}

/// What a new log must hold: every table as one transaction, and then the prepared ones.
fn contents(state: &State) -> Vec<(TransactionId, Transaction, Vec<bool>)> {
    let insert_all = |table: &Table| {
        let mut changes = Changes::new(table.definition.clone());
        changes.inserted = table.shard.to_vec();
        changes
    };
    let mut tables: Vec<_> = state.tables.values().map(insert_all).collect();
    tables.sort_by_key(|changes| changes.table.id);
    let known = vec![false; tables.len()];
    let mut contents =
        vec![(TransactionId(state.highest_logged), Transaction { tables, is_prepared: false }, known)];
    for (&id, transaction) in state.transactions.iter().filter(|(_, transaction)| transaction.is_prepared) {
        let mut transaction = transaction.clone();
        let known = state.settle(&mut transaction);
        contents.push((id, transaction, known));
    }
    contents[1..].sort_by_key(|&(id, ..)| id);
    contents
}
