//! The rows that one program reads, locked and then gathered from the AMPs.
//!
//! Invariant: a view holds all of each committed transaction or none of it, under any lock.

use std::sync::Arc;

use rowhash_amp::{LiveSegment, Shard};
use rowhash_core::{AmpId, LockMode, Result, RowHash, TableDef, TableId};
use rowhash_exec::Storage;
use rowhash_plan::Program;

use super::Transaction;

use crate::Database;

/// Later changes, even by its own transaction, do not show in it.
pub struct View<'a> {
    database: &'a Database,
    /// Ascending.
    places: Vec<(TableId, AmpId)>,
    shards: Vec<Shard>,
}

impl Transaction {
    /// Takes [`Program::lock_needs`], and gathers what `program` reads.
    pub fn view(&self, program: &Program, target: Option<&Arc<TableDef>>) -> Result<View<'_>> {
        let (amp_map, mut places, mut has_access) = (&self.store().amp_map, Vec::new(), false);
        for need in program.lock_needs(target) {
            has_access |= self.lock(need)? == LockMode::Access;
            match need.hash {
                Some(hash) => places.push((need.table.id, amp_map.amp_of(RowHash(hash)))),
                None => places.extend(amp_map.amps().map(|amp| (need.table.id, amp))),
            }
        }
        places.sort_unstable();
        places.dedup();
        let gather = || places.iter().map(|&(table, amp)| self.shard(table, amp)).collect();
        let shards = if has_access { self.store().at_one_moment(&places, gather) } else { gather() };
        Ok(View { database: &self.database, places, shards })
    }
}

impl View<'_> {
    /// Runs `program`, and gives `sink` its rows from any thread and in no order. It may wait its turn.
    pub fn run(
        &self,
        program: &Program,
        sink: &(dyn Fn(Vec<rowhash_core::Vector>) -> Result<()> + Sync),
    ) -> Result<rowhash_plan::Profile> {
        self.database.run(|| rowhash_exec::run(program, self, &|_, chunk| sink(chunk)))
    }
}

impl Transaction {
    /// Runs `work` on the database's threads. It must not wait for a lock.
    pub fn on_workers<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.database.run(work)
    }
}

impl Storage for View<'_> {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment] {
        self.places.binary_search(&(table, amp)).map_or(&[], |at| &self.shards[at])
    }

    fn spool_bytes_max(&self) -> usize {
        self.database.memory_bytes()
    }
}
