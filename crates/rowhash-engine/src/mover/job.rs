//! One attempt to reach a goal, as one node has it: what its copies take in, and what they drop at the end.
//!
//! Invariant: a node has one job at a time, and an earlier one writes nothing once a later one has begun. A job
//! that is sealed may be committed at any moment, so only its own warden or the end of the epoch ends it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rowhash_amp::{Amp, AmpHandle, Change, Delta, Shard, TransactionId};
use rowhash_core::{AmpId, Code, Error, HashRange, Result, TableDef, TableId, TableKind};
use serde::{Deserialize, Serialize};

use super::rows::{Leaves, Piece, sort_out};
use super::send::in_parallel;
use super::{Mover, permanent_tables, with_subtables};
use crate::store::{Epoch, Guest, Store};
use crate::topology::{CopyId, Layout, Standing};
use crate::{Database, lock};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// That of the run with this token.
    Target(u64),
    /// These copies come into service.
    CatchUp(BTreeSet<CopyId>),
}

impl Goal {
    pub fn run(&self) -> Option<u64> {
        if let Self::Target(token) = self { Some(*token) } else { None }
    }
}

pub struct Job {
    /// That of the warden's transaction.
    pub id: TransactionId,
    pub epoch: Arc<Epoch>,
    pub goal: Goal,
    /// The layout afterwards.
    pub next: Layout,
    /// The copies that are in service now, on any node.
    pub serving: BTreeSet<CopyId>,
    /// For each AMP that this node acts for, the rows that the other copies have been brought up to.
    pub pinned: Mutex<BTreeMap<(AmpId, TableId), Shard>>,
    guest: Arc<Guest>,
    /// What has changed in the warden's transaction.
    changed: Mutex<BTreeMap<(CopyId, TableId), Arc<TableDef>>>,
    /// Shared while a copy is being changed.
    stage: RwLock<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Open,
    Sealed,
    Ended,
}

fn ended() -> Error {
    Error::new(Code::Restarted, "the moving of rows has been given up, or begun again")
}

impl Mover {
    pub(super) fn job(&self, id: TransactionId) -> Result<Arc<Job>> {
        lock(&self.job).clone().filter(|job| job.id == id).ok_or_else(ended)
    }

    /// Ends the present job, if `is_over` says so of it, and waits for what it is writing.
    pub(super) fn end_job(&self, is_over: impl FnOnce(&Job) -> bool) {
        let mut slot = lock(&self.job);
        slot.take_if(|job| is_over(job)).inspect(|job| *job.stage_mut() = Stage::Ended);
    }

    /// Takes the place of any other.
    pub(super) fn begin_job(&self, job: Job) -> Result<Arc<Job>> {
        let mut slot = lock(&self.job);
        job.epoch.require_current()?;
        if slot.as_ref().is_some_and(|former| !former.give_up()) {
            return Err(Error::new(Code::InUse, "an earlier leader's switch has not been decided"));
        }
        Ok(slot.insert(job.into()).clone())
    }
}

impl Job {
    pub fn new(store: &Store, epoch: &Arc<Epoch>, id: TransactionId, goal: Goal) -> Result<Self> {
        // An earlier job's switch must be known to have failed.
        store.settle()?;
        let topology = store.topology();
        let next = match goal.run() {
            Some(run) => {
                topology.target.as_ref().filter(|_| topology.running() == Some(run)).ok_or_else(ended)?
            }
            None => &topology.layout,
        };
        let serving = topology.layout.copies().filter(|copy| copy.standing == Standing::InService);
        Ok(Self {
            id,
            epoch: epoch.clone(),
            goal,
            next: next.clone(),
            serving: serving.map(|copy| copy.id).collect(),
            pinned: Mutex::default(),
            guest: epoch.guest(id)?,
            changed: Mutex::default(),
            stage: RwLock::new(Stage::Open),
        })
    }

    fn stage_mut(&self) -> RwLockWriteGuard<'_, Stage> {
        self.stage.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends it unless it may still commit, and says whether it has ended.
    pub fn give_up(&self) -> bool {
        let mut stage = self.stage_mut();
        if *stage != Stage::Sealed || self.epoch.require_current().is_err() {
            *stage = Stage::Ended;
        }
        *stage == Stage::Ended
    }

    fn while_open(&self) -> Result<RwLockReadGuard<'_, Stage>> {
        let stage = self.stage.read().unwrap_or_else(PoisonError::into_inner);
        if *stage == Stage::Open { Ok(stage) } else { Err(ended()) }
    }

    pub fn require_wanted(&self, database: &Database) -> Result<()> {
        database.mover().watch.interrupt.check()?;
        self.epoch.require_current()?;
        // It is held alone only to seal or end it, and the caller must not wait for that.
        let is_ended = self.stage.try_read().is_ok_and(|stage| *stage == Stage::Ended);
        let is_dropped =
            self.goal.run().is_some_and(|run| database.store().topology().running() != Some(run));
        if is_ended || is_dropped { Err(ended()) } else { Ok(()) }
    }

    /// This node's copies that the job is to put in service, or to leave there, each with its AMP afterwards.
    fn own_copies(&self) -> impl Iterator<Item = (AmpId, CopyId)> {
        let copies = self.next.map.amps().zip(&self.next.amps);
        let copies = copies.flat_map(|(amp, copies)| copies.iter().map(move |copy| (amp, copy)));
        copies.filter(|(_, copy)| copy.node == self.epoch.node).map(|(amp, copy)| (amp, copy.id)).filter(
            |(_, copy)| match &self.goal {
                Goal::Target(_) => true,
                Goal::CatchUp(copies) => copies.contains(copy),
            },
        )
    }

    /// Those of them that are out of service and yet have rows.
    pub fn stocked(&self, store: &Store) -> Result<Vec<CopyId>> {
        let mut stocked = Vec::new();
        for (_, copy) in self.own_copies().filter(|(_, copy)| !self.serving.contains(copy)) {
            stocked.extend((!store.copy(copy)?.tables().is_empty()).then_some(copy));
        }
        Ok(stocked)
    }

    /// The copy, for a change in the warden's transaction.
    fn changing(&self, copy: CopyId, table: &Arc<TableDef>) -> Result<Arc<Amp>> {
        lock(&self.changed).entry((copy, table.id)).or_insert_with(|| table.clone());
        self.guest.copy(copy)
    }

    /// The first round's rows commit as they come where nobody can see them, and so outlast a failure. Later rounds
    /// go without the syncs.
    pub fn take(
        &self,
        store: &Store,
        copy: CopyId,
        table: &Arc<TableDef>,
        delta: Delta,
        is_first: bool,
    ) -> Result<()> {
        let _open = self.while_open()?;
        if is_first && !self.serving.contains(&copy) {
            commit_alone(store, copy, |amp, id| amp.import(id, table, delta))
        } else {
            self.changing(copy, table)?.import(self.id, table, delta)
        }
    }

    /// Of the rows that a copy out of service has from one AMP, erases those in the leaves whose sums differ, and
    /// says which those are.
    pub fn compare(
        &self,
        store: &Store,
        copy: CopyId,
        table: &Arc<TableDef>,
        from: AmpId,
        theirs: &Leaves,
    ) -> Result<Vec<bool>> {
        let _open = self.while_open()?;
        let pieces = Piece::all(&store.copy(copy)?.read(None, table.id));
        let picked =
            sort_out(&pieces, theirs.window, &self.epoch.map().of(table))?.remove(&from).unwrap_or_default();
        let own = Leaves::of(&picked, table, theirs.window, theirs.sums.len())?;
        let differs = Vec::from_iter(own.sums.iter().zip(&theirs.sums).map(|(own, theirs)| own != theirs));
        let stale = picked.keep_hashes(|hash| differs[own.leaf(hash)]);
        if !stale.is_empty() {
            commit_alone(store, copy, |amp, id| amp.import(id, table, Delta::Delete(stale.ids()?)))?;
        }
        Ok(differs)
    }

    /// After the last round, drops the tables that are gone and the rows that have left. It gives the copies that
    /// have something to commit.
    pub fn seal(&self, database: &Database) -> Result<Vec<CopyId>> {
        let (store, mut stage) = (database.store(), self.stage_mut());
        if *stage != Stage::Open {
            return Err(ended());
        }
        let tables = permanent_tables(store);
        let tables =
            BTreeMap::from_iter(tables.iter().flat_map(with_subtables).map(|table| (table.id, table)));
        let changed = lock(&self.changed).clone();
        for ((copy, _), table) in changed.iter().filter(|((_, table), _)| !tables.contains_key(table)) {
            self.changing(*copy, table)?.import(self.id, table, Delta::Clear)?;
        }
        let mut losers = Vec::new();
        for (amp, copy) in self.own_copies() {
            if !self.serving.contains(&copy) {
                for gone in store.copy(copy)?.tables().into_iter().filter(|table| !tables.contains_key(table))
                {
                    // The copy has the definition, and the id is enough to name it.
                    let table = TableDef::new("", TableKind::Multiset, Vec::new()).with_id(gone).into();
                    self.changing(copy, &table)?.import(self.id, &table, Delta::Clear)?;
                }
            } else if !self.next.map.places_like(self.epoch.map()) {
                losers.extend(tables.values().map(|table| (copy, amp, table)));
            }
        }
        in_parallel(&losers, |&(copy, amp, table)| self.evict(store, copy, amp, table))?;
        *stage = Stage::Sealed;
        Ok(BTreeSet::from_iter(lock(&self.changed).keys().map(|&(copy, _)| copy)).into_iter().collect())
    }

    /// Deletes the rows that are not `amp`'s under the next map. It reads only their hashes.
    fn evict(&self, store: &Store, copy: CopyId, amp: AmpId, table: &Arc<TableDef>) -> Result<()> {
        let map = self.next.map.of(table);
        for live in store.copy(copy)?.read(None, table.id).iter() {
            let rows = live.rows_in(HashRange::ALL)?;
            let owners = rows.iter().zip(map.amps_of(&live.segment.hashes()?.read(&rows)));
            let rows = Vec::from_iter(owners.filter(|&(_, owner)| owner != amp).map(|(row, _)| row));
            if !rows.is_empty() {
                let change = Change::Delete { segment: live.segment.clone(), rows };
                self.changing(copy, table)?.change(self.id, table, change)?;
            }
        }
        Ok(())
    }
}

fn commit_alone(
    store: &Store,
    copy: CopyId,
    change: impl FnOnce(&Amp, TransactionId) -> Result<()>,
) -> Result<()> {
    let (amp, id) = (store.copy(copy)?, store.next_transaction());
    change(&amp, id).inspect_err(|_| amp.abort(id))?;
    amp.commit_alone(id)
}
