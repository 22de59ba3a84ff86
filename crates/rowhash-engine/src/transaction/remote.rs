//! A transaction's dealings with the other nodes: requests, the commit, and the end.
//!
//! ```text
//! prepare    every acting copy at once, each passing its changes to its mirror
//! decide     one command in the replicated log, which each node applies to its copies
//! end        each node that took part releases the locks, once it has applied the decision
//! ```
//!
//! Invariant: every node that may hold anything for the transaction is told of its end, or else the epoch ends.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use rowhash_core::{AmpId, Code, Error, Lifetime, LockMode, NodeId, Result, TableDef, TableId};

use super::Transaction;
use crate::link::Patience;
use crate::lock;
use crate::remote::Request;
use crate::store::requests::{End, Prepare, Reach};
use crate::store::state::{Decision, Edit};
use crate::store::{MomentId, beside};
use crate::topology::{Change, CopyId};

/// For a node that is up, and yet cannot be told of a change to the catalog.
const CATALOG_WAIT: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Far {
    /// Those that may have a guest for it, which this one can too.
    pub enlisted: BTreeSet<NodeId>,
    /// The locks that other nodes have granted, on a row hash or else on a whole table.
    pub held: BTreeMap<(TableId, Option<u32>), LockMode>,
    /// The sequence of its latest command.
    sequence: u64,
    has_stragglers: bool,
    /// Its decision may or may not be in the log.
    pub is_in_doubt: bool,
}

/// A copy that is to prepare, with its node and its mirror.
type Preparer = (NodeId, CopyId, Option<(NodeId, CopyId)>);

impl Transaction {
    /// The other node that has a table's rows of this AMP, or `None` if they are here. Temporary tables are
    /// wholly with their session. It fails by name if no copy is in service.
    pub fn far_node(&self, table: &TableDef, amp: AmpId) -> Result<Option<NodeId>> {
        if table.lifetime != Lifetime::Permanent {
            return Ok(None);
        }
        let copy = self.epoch.topology.serving(table, amp).map_err(|error| {
            // A node can come up within an epoch, which changes the reason.
            let now = Some(self.store().topology()).filter(|now| now.epoch == self.epoch.topology.epoch);
            now.and_then(|now| now.serving(table, amp).err()).unwrap_or(error)
        })?;
        Ok(Some(copy.node).filter(|&node| node != self.epoch.node))
    }

    /// Has the node told when the transaction ends.
    pub fn enlist(&self, node: NodeId) {
        lock(&self.far).enlisted.insert(node);
    }

    /// Makes the requests, and enlists their nodes. If one cannot be reached, this waits for the epoch to end and
    /// fails with [`Code::Restarted`].
    pub fn ask_all<R: Request>(&self, requests: Vec<(NodeId, R)>) -> Result<Vec<R::Reply>> {
        self.ask_with(requests, &|| self.context.watch.interrupt.check())
    }

    pub(super) fn ask_with<R: Request>(
        &self,
        requests: Vec<(NodeId, R)>,
        patience: Patience,
    ) -> Result<Vec<R::Reply>> {
        self.epoch.require_current()?;
        lock(&self.far).enlisted.extend(requests.iter().map(|(node, _)| *node));
        let replies = self.database.demand_all(&self.epoch, requests, patience);
        replies.inspect_err(|_| lock(&self.far).has_stragglers = true)
    }

    /// Has every node keep its rows of these tables, or of all, as of one moment and with this transaction's
    /// changes. [`crate::store::Store::moment`] gives them, until the transaction ends or pins again.
    pub fn pin(&self, tables: Option<Vec<TableId>>) -> Result<MomentId> {
        let epoch = &self.epoch;
        lock(&self.far).enlisted.extend(epoch.nodes().iter().chain([&epoch.node]));
        let patience = || self.context.watch.interrupt.check().and_then(|()| epoch.require_current());
        let pinned = self.store().pin(epoch, self.id, tables, &patience);
        match &pinned {
            Ok(moment) => lock(&self.far).sequence = moment.sequence,
            Err(_) => lock(&self.far).has_stragglers = true,
        }
        pinned
    }

    /// Commits what has been changed under its id through [`crate::store::Guest::copy`], if the topology accepts
    /// `change`. Nothing passes to mirrors.
    pub fn commit_copies(self, copies: Vec<(NodeId, CopyId)>, change: Option<Change>) -> Result<()> {
        let decision = Decision { change, ..Decision::new(self.epoch.topology.epoch, self.id) };
        self.enlist(self.epoch.node);
        if self.store().is_member() {
            self.commit_across(decision, copies.into_iter().map(|(node, copy)| (node, copy, None)))?;
        } else {
            self.store().commit(
                &self.epoch,
                decision,
                &Vec::from_iter(copies.iter().map(|(_, copy)| *copy)),
            )?;
        }
        self.database.start_maintenance();
        Ok(())
    }

    /// Commits on the acting copies of the AMPs that it has changed. From here on they abort, if need be.
    pub(super) fn commit_amps(&self, decision: Decision) -> Result<()> {
        let mut amps = Vec::from_iter(decision.changed.iter().map(|(amp, _)| *amp));
        amps.dedup();
        let preparers = amps.iter().filter_map(|&amp| {
            let (acting, mirror) =
                (self.epoch.acting(amp)?, self.epoch.topology.layout.amps[amp.index()].mirror());
            Some((acting.node, acting.id, mirror.map(|mirror| (mirror.node, mirror.id))))
        });
        if !self.store().is_member() {
            return self.store().commit(&self.epoch, decision, &Vec::from_iter(preparers.map(|it| it.1)));
        }
        let own = || amps.iter().filter_map(|&amp| Some((amp, self.epoch.local(amp)?)));
        let adopted = own().try_for_each(|(amp, _)| {
            self.enlist(self.epoch.node);
            self.epoch.guest(self.id)?.acting(amp).map(drop)
        });
        adopted.inspect_err(|_| own().for_each(|(_, amp)| amp.abort(self.id)))?;
        self.commit_across(decision, preparers)
    }

    fn commit_across(&self, mut decision: Decision, preparers: impl Iterator<Item = Preparer>) -> Result<()> {
        let (store, mut requests) = (self.store(), BTreeMap::new());
        for (node, copy, mirror) in preparers {
            lock(&self.far).enlisted.extend(mirror.map(|(node, _)| node));
            let new = || Prepare { transaction: self.id, copies: Vec::new() };
            requests.entry(node).or_insert_with(new).copies.push((copy, mirror));
        }
        store.cover(self.id)?;
        let own = Vec::from_iter(requests.remove_entry(&self.epoch.node));
        let is_shared = !own.is_empty() && !requests.is_empty();
        let prepare = |requests| self.ask_with(requests, &|| Ok(()));
        let (there, here) = beside(is_shared, || prepare(Vec::from_iter(requests)), || prepare(own));
        decision.prepared = here?.into_iter().chain(there?).flatten().collect();

        let is_definition = decision.edits.iter().any(|edit| !matches!(edit, Edit::Measure(..)));
        let sequence = store
            .decide(&self.epoch, decision)
            .inspect_err(|error| lock(&self.far).is_in_doubt = error.code() == Code::OutcomeUnknown)?;
        lock(&self.far).sequence = sequence;
        if is_definition {
            self.await_everywhere(sequence);
        }
        Ok(())
    }

    /// Waits until every node has applied so many commands or been fenced, so that none binds a request to the old
    /// catalog. If one cannot be told, the epoch ends instead, after which that node can commit nothing.
    fn await_everywhere(&self, sequence: u64) {
        let (store, started) = (self.store(), Instant::now());
        let mut nodes = Vec::from_iter(store.topology().up().filter(|node| *node != self.epoch.node));
        while !nodes.is_empty() {
            if started.elapsed() > CATALOG_WAIT || store.require_lease().is_err() {
                return store.doubt(&self.epoch);
            }
            let requests = nodes.iter().map(|node| (*node, Reach(sequence))).collect();
            let patience = || match started.elapsed() > CATALOG_WAIT {
                true => Err(Error::new(Code::NodeUnreachable, "a node does not answer")),
                false => Ok(()),
            };
            let mut replies = self.database.ask_all(&self.epoch, requests, &patience).into_iter();
            let topology = store.topology();
            nodes.retain(|node| {
                replies.next().is_some_and(|it| it.is_err()) && topology.up().any(|up| up == *node)
            });
            if !nodes.is_empty() {
                thread::sleep(RETRY);
            }
        }
    }

    /// Tells the nodes that it has enlisted. The end of an epoch does the same by itself.
    pub(super) fn end_guests(&self, far: &Far) {
        if self.epoch.is_doomed() {
            return;
        }
        let end = End { transaction: self.id, after: far.sequence, has_stragglers: far.has_stragglers };
        let requests = far.enlisted.iter().map(|node| (*node, end)).collect();
        let replies = self.database.ask_all(&self.epoch, requests, &|| Ok(()));
        if replies.iter().any(|reply| reply.as_ref().is_err_and(|error| error.code() != Code::Restarted)) {
            self.store().doubt(&self.epoch);
        }
    }
}
