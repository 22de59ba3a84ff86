//! Makes a transaction's changes durable on this node, and decides it.
//!
//! ```text
//! alone, one AMP    its log syncs, then the rows show
//! otherwise         each copy's log syncs, in parallel; the decision is logged; then everything shows
//! ```
//!
//! Invariant: a transaction is aborted on its copies only when its decision is surely in no log.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use foldhash::HashMap;
use rowhash_amp::{Amp, AmpHandle, TransactionId};
use rowhash_core::{AmpId, Code, Error, NodeId, Result, TableId};

use super::epoch::restarted;
use super::state::{Action, Decision, Prepared};
use super::{Epoch, Store, read, write};
use crate::database::catch_panic;
use crate::lock;
use crate::topology::CopyId;

/// For each table, the count of commits as of the latest that changed its rows.
pub(super) type Versions = HashMap<TableId, u64>;

impl Store {
    /// Commits a transaction that has changed only `tables` on one AMP, outside a cluster. After an error none
    /// of it shows.
    pub fn commit_alone(
        &self,
        epoch: &Epoch,
        id: TransactionId,
        amp: AmpId,
        tables: impl Iterator<Item = TableId>,
    ) -> Result<()> {
        let amp = epoch.amp(amp);
        self.settle().and_then(|()| epoch.require_current()).inspect_err(|_| amp.abort(id))?;
        // See `at_one_moment`.
        drop(lock(&self.publishing));
        amp.commit_alone(id).map(|()| self.count_commit(tables))
    }

    /// Prepares on `copies` and decides, outside a cluster. After an error none of it shows.
    pub fn commit(&self, epoch: &Epoch, mut decision: Decision, copies: &[CopyId]) -> Result<()> {
        let id = decision.transaction;
        let copies = copies.iter().map(|&copy| Ok((copy, self.copy(copy)?))).collect::<Result<Vec<_>>>()?;
        epoch.present_guest(id).inspect(|guest| copies.iter().for_each(|(copy, _)| guest.disown(*copy)));
        let abort = || copies.iter().for_each(|(_, copy)| copy.abort(id));
        decision.prepared =
            self.settle().and_then(|()| self.prepare(epoch.node, id, &copies)).inspect_err(|_| abort())?;
        decision.next_table = self.next_table.load(Ordering::Relaxed);
        self.submit(Action::Decide(decision), &|| Ok(())).map(drop).inspect_err(|_| {
            match self.log.is_in_doubt() {
                true => {
                    write(&self.in_doubt).push((id, copies.iter().map(|(_, copy)| copy.clone()).collect()))
                }
                false => abort(),
            }
        })
    }

    /// Has a cluster decide a transaction that has prepared everywhere, and gives the decision's sequence. After
    /// [`Code::OutcomeUnknown`] nothing of it may be aborted, and the epoch's end settles it.
    pub fn decide(&self, epoch: &Arc<Epoch>, decision: Decision) -> Result<u64> {
        let member = self.member.as_ref().expect("this node is in a cluster");
        self.confirm(epoch)?;
        match self.propose(member, Action::Decide(decision), &|| epoch.require_current()) {
            Ok(verdict) => verdict,
            // The epoch had ended before the verdict was looked for, so a later one can only be this.
            Err(error) if error.code() == Code::Restarted && !epoch.is_closed.load(Ordering::SeqCst) => {
                Err(restarted())
            }
            // It was too large to be sent.
            Err(error) if error.code() == Code::Limit => Err(error),
            Err(_) => {
                self.doubt(epoch);
                Err(Error::new(
                    Code::OutcomeUnknown,
                    "this node was cut off from the cluster during the commit",
                )
                .detail("The transaction has either committed in full or been rolled back in full.")
                .hint("Look for its changes through another node before you run it again."))
            }
        }
    }

    /// Aborts the transactions that are in doubt, once the log is rid of their decisions. Their locks
    /// are gone, so until then nothing else may commit.
    pub fn settle(&self) -> Result<()> {
        if read(&self.in_doubt).is_empty() {
            return Ok(());
        }
        let mut in_doubt = write(&self.in_doubt);
        if !in_doubt.is_empty() {
            self.restart_log()?;
        }
        in_doubt.drain(..).for_each(|(id, copies)| copies.iter().for_each(|copy| copy.abort(id)));
        Ok(())
    }

    /// The helpers are threads of their own, since the database's may all be busy with a long query.
    pub(super) fn prepare(
        &self,
        node: NodeId,
        id: TransactionId,
        copies: &[(CopyId, Arc<Amp>)],
    ) -> Result<Vec<Prepared>> {
        let prepare = |share: &[(CopyId, Arc<Amp>)]| {
            catch_panic(|| share.iter().try_for_each(|(_, it)| it.prepare(id)))
        };
        let mut shares = copies.chunks(copies.len().div_ceil(self.preparers).max(1));
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let helpers =
                shares.map(|share| (share, thread::Builder::new().spawn_scoped(scope, || prepare(share))));
            let helpers: Vec<_> = helpers.collect();
            prepare(own)?;
            helpers.into_iter().try_for_each(|(share, helper)| match helper {
                Ok(helper) => helper.join().expect("a helper catches its panics"),
                Err(_) => prepare(share),
            })
        })?;
        Ok(copies
            .iter()
            .map(|(copy, amp)| Prepared { node, copy: *copy, frames: amp.log_frames() })
            .collect())
    }

    pub(super) fn count_commit(&self, tables: impl Iterator<Item = TableId>) {
        let mut versions = lock(&self.versions);
        let version = self.commits.fetch_add(1, Ordering::SeqCst) + 1;
        versions.extend(tables.map(|table| (table, version)));
    }

    /// Grows with each commit that changes the table's rows, on whichever node. Each node has its own count.
    pub fn table_version(&self, table: TableId) -> u64 {
        lock(&self.versions).get(&table).copied().unwrap_or(0)
    }
}

/// Runs two pieces of work that wait, at the same time if that `is_worthwhile` and a thread can be had.
pub fn beside<A: Send, B>(
    is_worthwhile: bool,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B,
) -> (A, B) {
    let a = std::sync::Mutex::new(Some(a));
    let run_a = || lock(&a).take().expect("it runs once")();
    thread::scope(|scope| {
        let helper = is_worthwhile.then(|| thread::Builder::new().spawn_scoped(scope, run_a).ok()).flatten();
        let b = b();
        let join = |helper: thread::ScopedJoinHandle<A>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        (helper.map_or_else(run_a, join), b)
    })
}
