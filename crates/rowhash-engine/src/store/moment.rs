//! Lets readers without locks see whole commits.
//!
//! On one node they keep commits out while they gather. Across nodes they put a command in the replicated log,
//! and each node pins its rows as it applies that.
//!
//! Invariant: a moment holds all of each committed transaction or none of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_amp::{LiveSegment, Shard, TransactionId};
use rowhash_core::{AmpId, Lifetime, Result, TableId};
use serde::{Deserialize, Serialize};

use super::epoch::restarted;
use super::state::Action;
use super::{Epoch, Store};
use crate::link::Patience;
use crate::lock;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MomentId {
    transaction: TransactionId,
    pub(crate) sequence: u64,
}

/// One node's part of the database at one moment, with one transaction's changes.
pub struct Moment {
    pub snapshot: Arc<Snapshot>,
    shards: BTreeMap<(TableId, AmpId), Shard>,
}

impl Moment {
    /// `None` unless the table was pinned and this node acts for the AMP.
    pub fn shard(&self, table: TableId, amp: AmpId) -> Option<&Shard> {
        self.shards.get(&(table, amp))
    }
}

impl Store {
    /// Calls `gather`, which reads the shards at `places`, when no commit changes any of them.
    pub fn at_one_moment<T>(&self, places: &[(TableId, AmpId)], gather: impl Fn() -> T) -> T {
        let _publishing = lock(&self.publishing);
        steadily(&self.epoch(), places, gather)
    }

    /// The transaction must have enlisted this node and all that act for an AMP.
    pub fn pin(
        &self,
        epoch: &Arc<Epoch>,
        transaction: TransactionId,
        tables: Option<Vec<TableId>>,
        patience: Patience,
    ) -> Result<MomentId> {
        let sequence = if self.member.is_some() {
            self.submit(Action::Pin { epoch: epoch.topology.epoch, transaction, tables }, patience)?
        } else {
            let (_publishing, sequence) = (lock(&self.publishing), lock(&self.state).sequence);
            self.keep_moment(epoch, transaction, sequence, tables.as_deref());
            sequence
        };
        Ok(MomentId { transaction, sequence })
    }

    /// This node's part, until the transaction ends or pins again.
    pub fn moment(&self, epoch: &Arc<Epoch>, id: MomentId) -> Result<Arc<Moment>> {
        self.reach(id.sequence)?;
        let kept = epoch.present_guest(id.transaction).and_then(|guest| lock(&guest.moment).clone());
        // It is missing too if a snapshot took this node past the command.
        kept.filter(|(sequence, _)| *sequence == id.sequence).map(|(_, moment)| moment).ok_or_else(restarted)
    }

    /// `publishing` must be held.
    pub(super) fn keep_moment(
        &self,
        epoch: &Arc<Epoch>,
        transaction: TransactionId,
        sequence: u64,
        tables: Option<&[TableId]>,
    ) {
        let (Ok(guest), snapshot) = (epoch.guest(transaction), self.snapshot()) else { return };
        let all = || {
            let permanent =
                snapshot.tables.values().filter(|table| table.def.lifetime == Lifetime::Permanent);
            let families =
                permanent.map(|table| table.def.subtables().map(|(_, it)| it.id).chain([table.def.id]));
            families.flatten().collect()
        };
        let tables = tables.map_or_else(all, <[_]>::to_vec);
        let places = tables.iter().flat_map(|&table| epoch.amps().map(move |(amp, _)| (table, amp)));
        let places = Vec::from_iter(places);
        let read = |&(table, amp)| ((table, amp), epoch.amp(amp).read(Some(transaction), table));
        let shards = steadily(epoch, &places, || places.iter().map(read).collect());
        *lock(&guest.moment) = Some((sequence, Moment { snapshot: snapshot.clone(), shards }.into()));
    }
}

/// The caller keeps out commits on several AMPs, and new ones on one AMP. Those that are already syncing show
/// by themselves. Waiting for them would be waiting for a writer, so instead the gathering is repeated, at most
/// once for each.
fn steadily<T>(epoch: &Epoch, places: &[(TableId, AmpId)], gather: impl Fn() -> T) -> T {
    let read = |&(table, amp)| Some(epoch.local(amp)?.read(None, table));
    let committed = || Vec::from_iter(places.iter().filter_map(read));
    loop {
        let (before, gathered) = (committed(), gather());
        if before.iter().zip(&committed()).all(|(before, after)| is_same(before, after)) {
            return gathered;
        }
    }
}

pub(super) fn is_same(a: &Shard, b: &Shard) -> bool {
    let parts = |live: &LiveSegment| (Arc::as_ptr(&live.segment), live.len());
    Arc::ptr_eq(a, b) || a.iter().map(parts).eq(b.iter().map(parts))
}
