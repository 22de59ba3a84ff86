//! The accounts that PERM, SPOOL and TEMPORARY are enforced on.
//!
//! An account is over all AMPs. It has the committed bytes as last measured, moved by each commit since, and
//! the bytes that open transactions have added. So a write costs a few additions. Compaction changes sizes
//! behind the account's back, which is why it is measured again before it refuses anything, and whenever
//! commits have moved it by a small share of its limit. Nothing of it is stored.
//!
//! In a cluster each node keeps an account of the whole database. A node measures, and tells the others what it
//! has added, before that passes its part of the same small share. So an account that is more than that share
//! below its limit cannot have been filled by the others, and one that is nearer is measured for each write.
//!
//! Invariant: a measurement never runs between a commit's showing and its being booked.

use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashMap;
use rowhash_amp::{AmpHandle, Change, LiveSegment, Segment, TransactionId};
use rowhash_core::{Lifetime, Result, TableDef};
use serde::{Deserialize, Serialize};

use crate::lock;
use crate::snapshot::name_key;

/// An account is measured again when commits have moved it by this share of its limit.
const CHURN_SHARE: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The permanent tables of a database.
    Perm,
    /// The volatile tables of a user.
    Spool,
    /// A user's rows in global temporary tables.
    Temporary,
}

impl Kind {
    pub fn of(table: &TableDef) -> Self {
        match table.lifetime {
            Lifetime::Permanent => Self::Perm,
            Lifetime::Volatile { .. } => Self::Spool,
            Lifetime::GlobalTemporary { .. } => Self::Temporary,
        }
    }
}

/// With the [`name_key`] of the database or user.
type Key = (Kind, Vec<u8>);

#[derive(Default)]
pub struct Space {
    accounts: Mutex<HashMap<Key, Arc<Account>>>,
    /// Shared by commits, and held alone to measure.
    gate: RwLock<()>,
}

#[derive(Default)]
pub struct Account(Mutex<Balance>);

#[derive(Clone, Copy, Default)]
struct Balance {
    /// `None` until it is first measured.
    committed: Option<u64>,
    churn: u64,
    /// What open transactions have added. What they have freed is nobody else's until they commit.
    reserved: u64,
    /// Those under which it was measured.
    terms: Terms,
    /// What this node has added since it last told the others.
    untold: u64,
    /// All that the others have told of.
    heard: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Terms {
    pub limit: u64,
    pub epoch: u64,
    /// The other nodes that may be writing.
    pub others: u64,
}

/// What changes have done at one AMP.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Footprint {
    pub rows: u64,
    /// Negative for rows that go.
    pub bytes: i64,
}

impl Footprint {
    /// Before the change is made. New segments were counted when they were written.
    pub fn of(change: &Change, amp: &dyn AmpHandle, transaction: TransactionId, table: &TableDef) -> Self {
        let (rows, freed) = match change {
            Change::Insert(segments) => (segments.iter().map(|segment| segment.len()).sum(), 0),
            Change::Delete { segment, rows } => (rows.len(), bytes_of_rows(segment, rows.len())),
            Change::Rewrite { segment, .. } => (segment.len(), 0),
            Change::Clear => (0, table_bytes(amp, Some(transaction), table)),
        };
        Self { rows: rows as u64, bytes: -(freed as i64) }
    }
}

impl Space {
    pub fn account(&self, kind: Kind, owner: &str) -> Arc<Account> {
        lock(&self.accounts).entry((kind, name_key(owner))).or_default().clone()
    }

    /// For a database that has been dropped.
    pub fn close_accounts(&self, owner: &str) {
        for kind in [Kind::Perm, Kind::Spool, Kind::Temporary] {
            lock(&self.accounts).remove(&(kind, name_key(owner)));
        }
    }

    /// To hold from before a commit until it has been booked.
    pub fn committing(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The committed and reserved bytes, if they are more than the limit. `measure` is given what the other nodes
    /// must be told, and gives all but what this one has reserved.
    pub fn excess(
        &self,
        account: &Account,
        terms: Terms,
        measure: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<Option<u64>> {
        let (Terms { limit, others, .. }, known) = (terms, *lock(&account.0));
        let share = limit / CHURN_SHARE;
        let room = if others > 0 { limit - share } else { limit };
        if known.committed.is_some_and(|committed| committed + known.reserved <= room)
            && known.terms == terms
            && known.churn.max(known.untold.saturating_mul(others)) <= share
        {
            return Ok(None);
        }
        let _alone = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        let before = *lock(&account.0);
        let (measured, mut balance) = (measure(before.untold)?, lock(&account.0));
        balance.committed = Some(measured + (balance.heard - before.heard));
        (balance.churn, balance.terms, balance.untold) = (0, terms, balance.untold - before.untold);
        Ok(Some(measured + balance.reserved).filter(|&bytes| bytes > limit))
    }
}

impl Account {
    /// Another node has added `bytes`. Gives what is reserved here.
    pub fn hear(&self, bytes: u64) -> u64 {
        let mut balance = lock(&self.0);
        balance.heard += bytes;
        balance.committed = balance.committed.map(|committed| committed + bytes);
        balance.reserved
    }

    /// A transaction's net change has gone from `before` to `after`.
    pub fn reserve(&self, before: i64, after: i64) {
        let mut balance = lock(&self.0);
        let grown = after.max(0) - before.max(0);
        balance.reserved = balance.reserved.saturating_add_signed(grown);
        balance.untold += grown.max(0) as u64;
    }

    /// A transaction has committed `net`, by changes whose sizes add up to `gross`.
    pub fn book(&self, net: i64, gross: u64) {
        let mut balance = lock(&self.0);
        balance.reserved -= net.max(0) as u64;
        balance.committed = balance.committed.map(|bytes| bytes.saturating_add_signed(net));
        balance.churn = balance.churn.saturating_add(gross);
    }
}

/// The share of a segment's bytes that so many of its rows have.
pub fn bytes_of_rows(segment: &Segment, rows: usize) -> u64 {
    (u128::from(segment.bytes()) * rows as u128 / segment.len() as u128) as u64
}

/// Deleted rows count for nothing, though their bytes stay on disk until the next compaction.
pub fn shard_bytes(shard: &[LiveSegment]) -> u64 {
    shard.iter().map(|live| bytes_of_rows(&live.segment, live.len())).sum()
}

/// What an AMP holds of a table and its indexes, with the changes of `transaction` if one is given.
pub fn table_bytes(amp: &dyn AmpHandle, transaction: Option<TransactionId>, table: &TableDef) -> u64 {
    let ids = table.indexes.iter().map(|index| table.subtable_id(index)).chain([table.id]);
    ids.map(|id| shard_bytes(&amp.read(transaction, id))).sum()
}
