//! How a write divides its memory, and how much of its work may run at once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rayon::prelude::*;
use rowhash_core::{Result, TableDef};

use super::partition::Group;
use crate::Database;
use crate::database::catch_panic;
use crate::transaction::Transaction;

#[derive(Clone, Copy)]
pub struct Budget {
    /// For packed rows that wait in memory.
    pub spool_bytes: usize,
    /// The rows, as vectors, that are packed together. Each thread may hold this much.
    pub block_bytes: usize,
    /// The most rows, as vectors, that one thread sorts at once.
    pub group_bytes: usize,
    /// The same for all threads together.
    pub sorting_bytes: usize,
    threads: usize,
    /// Further threads, which mostly wait while other nodes check and encode.
    senders: usize,
}

impl Budget {
    /// More memory than this would save only the copy through the operating system's file cache.
    const BYTES_MAX: usize = 3 << 30;
    /// With less, a block's header would outweigh its rows.
    const BYTES_MIN: usize = 1 << 20;
    /// Larger blocks fall out of the processor's cache.
    const BLOCK_BYTES_MAX: usize = 32 << 20;

    /// The most rows, as vectors, that go to another node at once.
    pub const SENT_BYTES_MAX: usize = 128 << 20;
    const SENDERS_MAX: usize = 16;

    pub fn new(transaction: &Transaction, table: &TableDef) -> Self {
        let (database, map) = (transaction.database(), transaction.amp_map().of(table));
        let far: BTreeSet<_> = map.amps().filter_map(|amp| transaction.far_node(table, amp).ok()?).collect();
        let (limit, threads) = (database.memory_bytes(), database.threads());
        let senders = (far.len() * threads).min(Self::SENDERS_MAX);
        let free = limit.saturating_sub(database.memory_bytes_reserved());
        let [bytes, free] = [limit, free].map(|bytes| bytes.clamp(Self::BYTES_MIN, Self::BYTES_MAX));
        // Sorting and encoding take as much again, which makes this a third of the whole.
        let sorting_bytes = bytes / 6;
        Self {
            spool_bytes: bytes / 2,
            block_bytes: (free / 16 / threads).min(Self::BLOCK_BYTES_MAX),
            // Many threads take turns, since smaller groups would make smaller segments.
            group_bytes: (sorting_bytes / (threads + senders).min(4)).min(if senders > 0 {
                Self::SENT_BYTES_MAX
            } else {
                usize::MAX
            }),
            sorting_bytes,
            threads,
            senders,
        }
    }

    /// Does `work` for each group, on as many threads as the memory allows, until one fails. It may wait its
    /// turn, so `work` must not call it.
    pub fn for_each(
        &self,
        transaction: &Transaction,
        groups: &[Group],
        work: impl Fn(&Group) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(largest) = groups.iter().map(|group| group.bytes).max() else { return Ok(()) };
        let lanes = (self.sorting_bytes / largest).clamp(1, (self.threads + self.senders).min(groups.len()));
        let _turn =
            transaction.database().memory().turn_to_sort(lanes * largest, &transaction.context.watch)?;
        let next = AtomicUsize::new(0);
        let lane = || {
            while let Some(group) = groups.get(next.fetch_add(1, Ordering::Relaxed)) {
                work(group).inspect_err(|_| next.store(groups.len(), Ordering::Relaxed))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            // A thread that the system refuses only slows the write.
            let sender = |_| {
                let builder = thread::Builder::new().stack_size(Database::STACK_BYTES);
                builder.spawn_scoped(scope, || catch_panic(lane)).ok()
            };
            let senders: Vec<_> = (self.threads..lanes).filter_map(sender).collect();
            let own = (0..lanes.min(self.threads)).into_par_iter().with_max_len(1).try_for_each(|_| lane());
            senders
                .into_iter()
                .map(|sender| sender.join().expect("it catches its panic"))
                .fold(own, Result::and)
        })
    }
}
