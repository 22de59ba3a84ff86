//! One AMP's lock table.
//!
//! A table contains row hashes. Two locks conflict if one's target contains the other's and their
//! modes are incompatible. Each transaction's locks are kept together, with the strongest mode inside
//! each table, so no intention locks are needed and releasing is one step.
//!
//! Requests are served in arrival order, with two exceptions. ACCESS passes every waiter. So does a
//! transaction that already holds part of what a waiter wants, since the waiter may be waiting for it.
//!
//! Invariant: no two transactions hold conflicting locks, and every waiter has a blocker.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use rowhash_core::{LockMode, TableId};
use serde::{Deserialize, Serialize};

use crate::TransactionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockTarget {
    Table(TableId),
    /// Every row with this row hash, present or not.
    Row(TableId, u32),
}

impl LockTarget {
    fn overlaps(self, other: Self) -> bool {
        match (self, other) {
            (Self::Row(..), Self::Row(..)) => self == other,
            (Self::Table(a) | Self::Row(a, _), Self::Table(b) | Self::Row(b, _)) => a == b,
        }
    }
}

#[derive(Default)]
pub struct Locks(Mutex<State>);

#[derive(Default)]
struct State {
    /// Those from `active` on are empty, and are kept for their memory.
    holders: Vec<Holder>,
    active: usize,
    /// In arrival order. A transaction waits for one thing at a time.
    waiters: Vec<(Request, Thread)>,
}

#[derive(Clone, Copy)]
struct Request {
    transaction: TransactionId,
    target: LockTarget,
    mode: LockMode,
}

struct Holder {
    transaction: TransactionId,
    tables: HashMap<TableId, Held>,
    rows: HashMap<(TableId, u32), LockMode>,
}

#[derive(Clone, Copy, Default)]
struct Held {
    whole: Option<LockMode>,
    /// On it or on anything in it.
    strongest: Option<LockMode>,
}

impl Held {
    fn add(&mut self, mode: LockMode, is_whole: bool) {
        self.whole = self.whole.max(is_whole.then_some(mode));
        self.strongest = self.strongest.max(Some(mode));
    }
}

impl Holder {
    /// A long transaction's maps are not worth keeping, or clearing after each short one.
    const ENTRIES_KEPT_MAX: usize = 64;

    /// The strongest mode held on anything that overlaps `target`.
    fn overlapping(&self, target: LockTarget) -> Option<LockMode> {
        let table = |id| self.tables.get(&id).copied().unwrap_or_default();
        match target {
            LockTarget::Table(id) => table(id).strongest,
            LockTarget::Row(id, hash) => table(id).whole.max(self.rows.get(&(id, hash)).copied()),
        }
    }

    fn add(&mut self, target: LockTarget, mode: LockMode) {
        let (LockTarget::Table(id) | LockTarget::Row(id, _)) = target;
        let table = self.tables.entry(id).or_default();
        table.add(mode, target == LockTarget::Table(id));
        if let LockTarget::Row(_, hash) = target
            && table.whole < Some(mode)
        {
            let held = self.rows.entry((id, hash)).or_insert(mode);
            *held = mode.max(*held);
        }
    }

    fn clear(&mut self) {
        self.tables.clear();
        self.tables.shrink_to(Self::ENTRIES_KEPT_MAX);
        self.rows.clear();
        self.rows.shrink_to(Self::ENTRIES_KEPT_MAX);
    }
}

impl State {
    fn place_of(&self, transaction: TransactionId) -> Option<usize> {
        self.holders[..self.active].iter().position(|holder| holder.transaction == transaction)
    }

    /// Those in the way of a request that has `ahead` waiters in front of it.
    fn blockers(&self, request: Request, ahead: usize) -> impl Iterator<Item = TransactionId> {
        let Request { transaction, target, mode } = request;
        let holders = self.holders[..self.active].iter().filter(move |holder| {
            holder.transaction != transaction
                && holder.overlapping(target).is_some_and(|held| held.conflicts_with(mode))
        });
        let waiters = self.waiters[..ahead].iter().filter(move |(waiter, _)| {
            mode != LockMode::Access
                && waiter.target.overlaps(target)
                && waiter.mode.conflicts_with(mode)
                && self
                    .place_of(transaction)
                    .is_none_or(|at| self.holders[at].overlapping(waiter.target).is_none())
        });
        holders.map(|holder| holder.transaction).chain(waiters.map(|(waiter, _)| waiter.transaction))
    }

    fn try_grant(&mut self, request: Request, ahead: usize) -> bool {
        if self.blockers(request, ahead).next().is_some() {
            return false;
        }
        let transaction = request.transaction;
        let at = self.place_of(transaction).unwrap_or_else(|| {
            match self.holders.get_mut(self.active) {
                Some(spare) => spare.transaction = transaction,
                None => {
                    self.holders.push(Holder { transaction, tables: HashMap::new(), rows: HashMap::new() })
                }
            }
            self.active += 1;
            self.active - 1
        });
        self.holders[at].add(request.target, request.mode);
        true
    }
}

impl Locks {
    /// Takes or upgrades a lock if nothing is in the way, and says whether it did. Otherwise the
    /// request stays queued until it is granted or [`Self::release_all`] withdraws it.
    #[must_use]
    pub fn acquire(&self, transaction: TransactionId, target: LockTarget, mode: LockMode) -> bool {
        let (request, state) = (Request { transaction, target, mode }, &mut *self.state());
        let is_granted = state.try_grant(request, state.waiters.len());
        if !is_granted {
            state.waiters.push((request, thread::current()));
        }
        is_granted
    }

    /// Waits, on the thread that queued it, for a request to be granted, and says whether it was.
    #[must_use]
    pub fn wait(&self, transaction: TransactionId, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        while self.state().waiters.iter().any(|(waiter, _)| waiter.transaction == transaction) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(left);
        }
        true
    }

    pub fn release_all(&self, transaction: TransactionId) {
        let state = &mut *self.state();
        if let Some(at) = state.place_of(transaction) {
            state.holders[at].clear();
            state.active -= 1;
            state.holders.swap(at, state.active);
        }
        state.waiters.retain(|(waiter, _)| waiter.transaction != transaction);
        let mut at = 0;
        while let Some(&(request, _)) = state.waiters.get(at) {
            if state.try_grant(request, at) {
                state.waiters.remove(at).1.unpark();
            } else {
                at += 1;
            }
        }
    }

    /// Each waiting transaction, paired with each one that it waits for.
    pub fn waits(&self) -> Vec<(TransactionId, TransactionId)> {
        let state = self.state();
        let pairs = state.waiters.iter().enumerate().flat_map(|(at, &(request, _))| {
            state.blockers(request, at).map(move |blocker| (request.transaction, blocker))
        });
        pairs.collect()
    }

    /// Nothing that runs under the mutex can panic.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use LockMode::{Access, Exclusive, Read, Write};
    use LockTarget::{Row, Table};

    use super::*;

    const T: TableId = TableId(1);
    const A: TransactionId = TransactionId(1);
    const B: TransactionId = TransactionId(2);
    const C: TransactionId = TransactionId(3);
    const D: TransactionId = TransactionId(4);

    #[test]
    fn overlapping_locks_are_compatible_as_in_teradata_and_others_always() {
        let modes = [Access, Read, Write, Exclusive];
        let compatible = ["yyyn", "yynn", "ynnn", "nnnn"];
        // One target contains another if its path is a prefix of the other's.
        let targets = [
            (Table(T), "t"),
            (Row(T, 7), "t7"),
            (Row(T, 8), "t8"),
            (Table(TableId(2)), "u"),
            (Row(TableId(2), 7), "u7"),
        ];
        let all = || targets.iter().flat_map(|&(target, path)| modes.map(|mode| (target, path, mode)));
        let locks = Locks::default();
        for (held, held_path, held_mode) in all() {
            for (wanted, path, mode) in all() {
                let overlap = path.starts_with(held_path) || held_path.starts_with(path);
                let expected = !overlap || compatible[mode as usize].as_bytes()[held_mode as usize] == b'y';
                assert!(locks.acquire(A, held, held_mode));
                assert_eq!(
                    locks.acquire(B, wanted, mode),
                    expected,
                    "{held:?} {held_mode:?} {wanted:?} {mode:?}"
                );
                locks.release_all(A);
                assert!(locks.wait(B, Duration::ZERO));
                locks.release_all(B);
            }
        }
    }

    #[test]
    fn requests_are_served_in_arrival_order_but_access_passes_waiters() {
        let locks = Locks::default();
        assert!(locks.acquire(A, Row(T, 1), Read));
        assert!(!locks.acquire(B, Table(T), Exclusive));
        assert!(!locks.acquire(C, Row(T, 2), Read));
        assert!(locks.acquire(D, Table(T), Access));
        assert_eq!(locks.waits(), [(B, A), (B, D), (C, B)]);
        locks.release_all(A);
        locks.release_all(D);
        assert_eq!(locks.waits(), [(C, B)]);
        assert!(locks.wait(B, Duration::ZERO) && !locks.wait(C, Duration::ZERO));
    }

    #[test]
    fn an_upgrade_passes_those_who_wait_for_its_transaction() {
        let locks = Locks::default();
        assert!(locks.acquire(A, Row(T, 1), Read));
        assert!(!locks.acquire(B, Table(T), Write));
        assert!(!locks.acquire(C, Table(T), Read));
        assert!(locks.acquire(A, Row(T, 1), Write) && locks.acquire(A, Row(T, 2), Write));
        assert!(locks.acquire(A, Row(T, 1), Read));
        assert_eq!(locks.waits(), [(B, A), (C, A), (C, B)]);
    }

    #[test]
    fn a_withdrawn_request_lets_those_behind_it_through() {
        let locks = Locks::default();
        assert!(locks.acquire(A, Table(T), Read));
        assert!(!locks.acquire(B, Table(T), Write));
        assert!(!locks.acquire(C, Table(T), Read));
        locks.release_all(B);
        assert!(locks.wait(C, Duration::ZERO));
    }
}
