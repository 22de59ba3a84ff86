//! The thread that leads the mover. Every node of a cluster has one, and only the leader's acts.
//!
//! Invariant: it keeps nothing that must outlive it, and two that both think they lead only delay each other.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowhash_amp::TransactionId;
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, NodeId, Result};

use super::job::Goal;
use super::progress::{Phase, Status, add_up};
use super::requests::{Begin, End, Round, Seal};
use super::{leader, obstacle, permanent_tables};
use crate::database::catch_panic;
use crate::monitor::Watch;
use crate::remote::Request;
use crate::store::{Epoch, Gate, Store, beside};
use crate::topology::{AmpCopy, Change, Copies, Moved, Standing, Switch, Topology};
use crate::transaction::{Context, Transaction, clock};
use crate::{Database, lock};

/// How often a node of a cluster looks at its topology.
const POLL: Duration = Duration::from_millis(100);
/// How long new transactions are kept waiting for those that are open to end.
const DRAIN_MAX: Duration = Duration::from_secs(1);
const BACKOFF_MAX: Duration = Duration::from_secs(8);
const UNREACHABLE_MAX: u32 = 30;
const END_WAIT_MAX: Duration = Duration::from_secs(1);
/// What a node may have to look at behind the closed gate. It doubles whenever writers outrun the rounds.
const LAST_ROUND_ROWS: usize = 1 << 16;

/// Dropping it stops the thread. What was not finished is taken up when the database is next opened.
#[derive(Default)]
pub struct Warden(Mutex<Option<(JoinHandle<()>, Arc<Watch>)>>);

impl Warden {
    /// Starts the thread, or wakes it. `database` gives a handle that does not keep this warden alive.
    pub fn start(&self, database: impl FnOnce() -> Database) -> Result<()> {
        let mut running = lock(&self.0);
        if let Some((thread, _)) = &*running {
            thread.thread().unpark();
            return Ok(());
        }
        let (database, builder) = (database(), thread::Builder::new().name("rowhash-warden".into()));
        let watch = database.mover().watch.clone();
        let refused =
            |cause| Error::new(Code::Limit, format!("the thread that moves rows cannot start: {cause}"));
        *running = Some((builder.spawn(move || keep_watch(&database)).map_err(refused)?, watch));
        Ok(())
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        if let Some((thread, watch)) = lock(&self.0).take() {
            watch.interrupt.raise(Cause::ShuttingDown);
            thread.thread().unpark();
            // It may itself have held the last reference, through the link.
            if thread.thread().id() != thread::current().id() {
                _ = thread.join();
            }
        }
    }
}

fn keep_watch(database: &Database) {
    let (store, mover) = (database.store(), database.mover());
    // The epoch of the latest failure, and how many have come in a row in it.
    let (mut failed_in, mut setbacks) = (0, 0);
    while mover.watch.interrupt.cause().is_none() {
        // Its warden may have died without a word.
        mover.end_job(|job| job.require_wanted(database).is_err() && job.give_up());
        let (epoch, topology) = (store.epoch(), store.topology());
        let Some(goal) = leads(store, &epoch).then(|| choose_goal(store, &topology)).flatten() else {
            *lock(&mover.status) = None;
            if store.is_member() {
                thread::park_timeout(POLL)
            } else {
                thread::park()
            }
            continue;
        };
        let former = lock(&mover.status).clone().filter(|status| status.goal == goal);
        let (started, failure) = former.map_or((clock(), None), |status| (status.started, status.failure));
        let failure = failure.filter(|_| failed_in == topology.epoch);
        let mut status = Status { goal: goal.clone(), started, phase: Phase::Copying, failure };
        *lock(&mover.status) = Some(status.clone());
        let Err(error) = catch_panic(|| attempt(database, &status)) else {
            *lock(&mover.status) = None;
            continue;
        };
        let failures = status.failure.as_ref().map_or(0, |(_, count)| *count) + 1;
        setbacks = if failed_in == topology.epoch { setbacks + 1 } else { 1 };
        let is_passing = match error.code() {
            // By then a dead node would have been fenced, so two that are up cannot reach each other.
            Code::NodeUnreachable => setbacks < UNREACHABLE_MAX,
            code => matches!(code, Code::Restarted | Code::OutcomeUnknown | Code::ShuttingDown),
        };
        if error.code() == Code::InUse {
            store.doubt(&epoch);
        } else if !is_passing {
            tracing::warn!("rows cannot be moved: {}", error.parts().0);
            status.failure = Some((error.clone(), failures));
        }
        status.phase = Phase::Waiting(format!("another attempt, after {}", error.parts().0));
        (*lock(&mover.status), failed_in) = (Some(status), topology.epoch);
        let pause_max = if is_passing { DRAIN_MAX } else { BACKOFF_MAX };
        thread::park_timeout((POLL * (1 << (setbacks - 1).min(8))).min(pause_max));
    }
    mover.end_job(|_| true);
}

fn leads(store: &Store, epoch: &Epoch) -> bool {
    leader(store) == Some(epoch.node)
}

/// Catching up comes first: it restores the protection, and a target takes the copies that it keeps to be current.
fn choose_goal(store: &Store, topology: &Topology) -> Option<Goal> {
    let can_be_filled = |(copy, copies): &(&AmpCopy, &Copies)| match &copy.standing {
        _ if copies.acting().is_some() => true,
        // It needs no source if all that it has missed has since been dropped.
        Standing::Behind(missed) => !permanent_tables(store).iter().any(|table| missed.contains(&table.id)),
        _ => false,
    };
    let lagging = BTreeSet::from_iter(topology.lagging().filter(can_be_filled).map(|(copy, _)| copy.id));
    if !lagging.is_empty() {
        return Some(Goal::CatchUp(lagging));
    }
    topology.running().filter(|_| obstacle(store, topology).is_none()).map(Goal::Target)
}

fn attempt(database: &Database, status: &Status) -> Result<()> {
    let (store, watch) = (database.store(), &database.mover().watch);
    let context = Context { now: clock(), watch: watch.clone(), ..Context::default() };
    let (transaction, topology) = (Transaction::begin_in(database, context), store.topology());
    let (job, epoch, nodes) = (transaction.id(), transaction.epoch().clone(), topology.up().collect());
    if epoch.topology.epoch != topology.epoch || choose_goal(store, &topology).as_ref() != Some(&status.goal)
    {
        return Err(Error::new(Code::Restarted, "the cluster has changed"));
    }
    let attempt = Attempt { database, status, job, epoch, topology, nodes };
    let reached = attempt.reach(transaction);
    if !reached.as_ref().is_err_and(|error| error.code() == Code::OutcomeUnknown) {
        attempt.end();
    }
    reached
}

struct Attempt<'a> {
    database: &'a Database,
    status: &'a Status,
    job: TransactionId,
    epoch: Arc<Epoch>,
    topology: Arc<Topology>,
    /// All that are up, since each may coordinate transactions.
    nodes: Vec<NodeId>,
}

impl Attempt<'_> {
    fn reach(&self, transaction: Transaction) -> Result<()> {
        let (job, goal, started) = (self.job, &self.status.goal, self.status.started);
        let begins = self.nodes.iter().map(|&node| (node, Begin { job, goal: goal.clone(), started }));
        let stocked = BTreeSet::from_iter(transaction.ask_all(begins.collect())?.into_iter().flatten());
        let round = |rows_max| {
            let rows = self.ask_each(|| Round { job, stocked: stocked.clone(), rows_max })?;
            Ok::<_, Error>(rows.into_iter().max().unwrap_or(0))
        };
        let (mut rows_max, mut rows_before, mut pause) = (LAST_ROUND_ROWS, usize::MAX, DRAIN_MAX);
        loop {
            let rows = round(None)?;
            self.enter(Phase::Following);
            if rows > rows_max / 4 {
                rows_max = rows_max.saturating_mul(if rows < rows_before { 1 } else { 2 });
                rows_before = rows;
                continue;
            }
            self.enter(Phase::Switching);
            let Some(_gate) = Gate::close(self.database, &self.epoch, DRAIN_MAX)? else {
                self.enter(Phase::Waiting("open transactions to end".into()));
                self.rest(pause)?;
                pause = (2 * pause).min(BACKOFF_MAX);
                continue;
            };
            if round(Some(rows_max))? <= rows_max {
                return self.switch(transaction);
            }
            rows_max = rows_max.saturating_mul(2);
        }
    }

    fn switch(&self, transaction: Transaction) -> Result<()> {
        let (copies, counts): (Vec<_>, Vec<_>) = self.ask_each(|| Seal(self.job))?.into_iter().unzip();
        let changed = self.nodes.iter().zip(copies);
        let changed = changed.flat_map(|(&node, copies)| copies.into_iter().map(move |copy| (node, copy)));
        let (started, amps) = (self.status.started, self.topology.layout.amps.len());
        let (whole, copies) = match (&self.status.goal, &self.topology.run) {
            (Goal::CatchUp(copies), _) => {
                (Moved { started, amps_before: amps, amps_after: amps, ..Moved::default() }, copies.clone())
            }
            (Goal::Target(_), run) => {
                (run.as_ref().map(|run| run.moved).unwrap_or_default(), BTreeSet::new())
            }
        };
        let switch = Switch {
            epoch: self.topology.epoch,
            run: self.status.goal.run(),
            copies,
            gated: self.nodes.iter().copied().collect(),
            moved: add_up(Moved { ended: Some(clock()), ..whole }, &counts),
        };
        transaction.commit_copies(changed.collect(), Some(Change::Switch(switch)))
    }

    /// A node that does not hear of it finds out by itself, or from the next job.
    fn end(&self) {
        let began = Instant::now();
        let patience = || match began.elapsed() < END_WAIT_MAX {
            true => Ok(()),
            false => Err(Error::new(Code::NodeUnreachable, "a node did not answer in time")),
        };
        self.database.ask_all(
            &self.epoch,
            self.nodes.iter().map(|&node| (node, End(self.job))).collect(),
            &patience,
        );
    }

    fn enter(&self, phase: Phase) {
        lock(&self.database.mover().status).iter_mut().for_each(|status| status.phase = phase.clone());
    }

    /// Fails once there is no point in going on.
    fn patience(&self) -> Result<()> {
        let store = self.database.store();
        self.database.mover().job(self.job)?.require_wanted(self.database)?;
        if !leads(store, &self.epoch) || !store.topology().up().eq(self.nodes.iter().copied()) {
            return Err(Error::new(Code::Restarted, "the cluster has changed"));
        }
        Ok(())
    }

    fn rest(&self, pause: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < pause {
            self.patience()?;
            thread::park_timeout(POLL);
        }
        Ok(())
    }

    /// This node works at the same time as the others.
    fn ask_each<R: Request<Reply: Send>>(&self, request: impl Fn() -> R + Sync) -> Result<Vec<R::Reply>> {
        self.patience()?;
        let ask = |nodes: Vec<NodeId>| {
            let requests = nodes.into_iter().map(|node| (node, request())).collect();
            self.database.ask_all(&self.epoch, requests, &|| self.patience())
        };
        let (own, far): (Vec<_>, Vec<_>) = self.nodes.iter().partition(|&&node| node == self.epoch.node);
        let (far, own) = beside(!far.is_empty(), || ask(far), || ask(own));
        let (mut far, mut own) = (far.into_iter(), own.into_iter());
        let reply = |node: &NodeId| if *node == self.epoch.node { own.next() } else { far.next() };
        self.nodes.iter().filter_map(reply).collect()
    }
}
