//! The rows that one program reads, locked and then gathered from the AMPs.
//!
//! Invariant: a view holds all of each committed transaction or none of it, under any lock.

use std::borrow::Cow;
use std::sync::Arc;

use rowhash_amp::{LiveSegment, Shard};
use rowhash_core::{AmpId, LockMode, Result, RowHash, TableDef, TableId};
use rowhash_exec::{Sink, Storage, Wave};
use rowhash_plan::{Profile, Program};

use super::Transaction;
use crate::Database;
use crate::cursor::Query;
use crate::workspace::Workspace;

/// Later changes, even by its own transaction, do not show in it.
pub struct View<'a> {
    transaction: &'a Transaction,
    rows: Arc<Rows>,
}

struct Rows {
    /// Ascending.
    places: Vec<(TableId, AmpId)>,
    shards: Vec<Shard>,
    /// These have the segments' files, and so go after them.
    _homes: (Arc<Workspace>, Database),
}

impl Transaction {
    /// Takes [`Program::lock_needs`], and gathers what `program` reads.
    pub fn view(&self, program: &Program, target: Option<&Arc<TableDef>>) -> Result<View<'_>> {
        let (amp_map, mut places, mut has_access) = (self.amp_map(), Vec::new(), false);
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
        let _homes = (self.context.workspace.clone(), self.database.clone());
        Ok(View { transaction: self, rows: Rows { places, shards, _homes }.into() })
    }

    /// Runs `work` on the database's threads. It must not wait for a lock.
    pub fn on_workers<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.database.run_for(&self.context.watch, work)
    }
}

impl View<'_> {
    pub fn id(&self) -> crate::spread::ViewId {
        Default::default()
    }

    /// `program`, yet to run. It needs the transaction no more.
    pub fn query(&self, program: Cow<Program>) -> Result<Query> {
        let program = Arc::new(match program {
            Cow::Owned(program) => program,
            // A copy recurses as deeply as planning does.
            Cow::Borrowed(program) => self.transaction.database.plan(|| Ok(program.clone()))?,
        });
        Ok(Query::new(self.transaction, program, self.rows.clone()))
    }

    /// Runs `program`, and gives `sink` its rows from any thread and in no order. It may wait its turn. The
    /// sink must use no parallel iterator.
    pub fn run(&self, program: &Program, sink: &Sink) -> Result<Profile> {
        let mut query = self.query(Cow::Borrowed(program))?;
        query.compute(Wave::Into(sink))?;
        Ok(query.profile().expect("the wave took all the rows").clone())
    }
}

impl Storage for View<'_> {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment] {
        self.rows.shard(table, amp)
    }
}

impl Storage for Rows {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment] {
        self.places.binary_search(&(table, amp)).map_or(&[], |at| &self.shards[at])
    }
}
