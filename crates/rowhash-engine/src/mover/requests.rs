//! What the warden asks of each node, and what a source asks of a copy's node.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowhash_amp::{Delta, TransactionId};
use rowhash_core::{AmpId, HashRange, Result, TableDef};
use serde::{Deserialize, Serialize};

use super::job::{Goal, Job};
use super::progress::{Counts, Status};
use super::rows::Leaves;
use super::send;
use crate::lock;
use crate::remote::{Request, Visit};
use crate::topology::{CopyId, Moved};

crate::remote::requests!(Mover: Begin, Round, Compare, Deliver, Seal, End, Report);

#[derive(Serialize, Deserialize)]
pub struct Begin {
    pub job: TransactionId,
    pub goal: Goal,
    /// When the warden took it up.
    pub started: i64,
}

impl Request for Begin {
    /// The copies to fill that have rows already.
    type Reply = Vec<CopyId>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let (store, mover) = (visit.database.store(), visit.database.mover());
        let job = mover.begin_job(Job::new(store, &visit.epoch, self.job, self.goal)?)?;
        lock(&mover.counts).begin(&job.goal, self.started);
        job.stocked(store)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    pub job: TransactionId,
    pub stocked: BTreeSet<CopyId>,
    /// Given for the last, during which the gate is closed.
    pub rows_max: Option<usize>,
}

impl Request for Round {
    /// The rows that had changed. If they are too many, nothing was done.
    type Reply = usize;

    fn serve(self, visit: &Visit) -> Result<usize> {
        let job = visit.database.mover().job(self.job)?;
        send::round(visit.database, &job, &self.stocked, self.rows_max.unwrap_or(usize::MAX))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Compare {
    pub job: TransactionId,
    pub copy: CopyId,
    pub table: Arc<TableDef>,
    pub from: AmpId,
    pub window: (u32, u32),
    pub sums: Vec<u64>,
}

impl Request for Compare {
    type Reply = Vec<bool>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let leaves =
            Leaves { window: HashRange { first: self.window.0, last: self.window.1 }, sums: self.sums };
        let job = visit.database.mover().job(self.job)?;
        job.compare(visit.database.store(), self.copy, &self.table, self.from, &leaves)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Deliver {
    pub job: TransactionId,
    pub copy: CopyId,
    pub table: Arc<TableDef>,
    pub delta: Delta,
    pub is_first: bool,
}

impl Request for Deliver {
    type Reply = ();

    fn serve(self, visit: &Visit) -> Result<()> {
        let job = visit.database.mover().job(self.job)?;
        job.take(visit.database.store(), self.copy, &self.table, self.delta, self.is_first)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Seal(pub TransactionId);

impl Request for Seal {
    /// The copies that are to commit, and what this node has sent.
    type Reply = (Vec<CopyId>, Moved);

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let mover = visit.database.mover();
        Ok((mover.job(self.0)?.seal(visit.database)?, lock(&mover.counts).moved))
    }
}

/// The job's transaction has committed, or never will.
#[derive(Serialize, Deserialize)]
pub struct End(pub TransactionId);

impl Request for End {
    type Reply = ();
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<()> {
        visit.database.mover().end_job(|job| job.id == self.0);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Report;

impl Request for Report {
    type Reply = (Counts, Option<Status>);
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let mover = visit.database.mover();
        let counts = lock(&mover.counts).clone();
        Ok((counts, lock(&mover.status).clone()))
    }
}
