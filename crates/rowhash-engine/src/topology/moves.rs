//! The changes by which a reconfiguration begins and ends, and by which copies come back into service.
//!
//! Invariant: no change loses a row of a FALLBACK table. Rows of another table are lost only with a node that was
//! down when it was named, and then the table is marked.

use std::collections::{BTreeMap, BTreeSet};

use rowhash_core::{Code, Error, NodeId, Result};
use serde::{Deserialize, Serialize};

use super::{AmpCopy, Copies, CopyId, Standing, Topology, Unprotected};

/// What ALTER SYSTEM RECONFIGURE asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reconfiguration {
    /// Over all the nodes that have joined.
    All,
    Amps(usize),
    Without(Vec<NodeId>),
    Abort,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// That of the statement that began it.
    pub token: u64,
    pub state: RunState,
    /// The nodes that leave the cluster at its end.
    pub leaving: BTreeSet<NodeId>,
    /// Those of them that were down when they were named.
    pub dead: BTreeSet<NodeId>,
    pub moved: Moved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunState {
    Running,
    Done,
    Aborted,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moved {
    /// Microseconds since 1970-01-01 UTC.
    pub started: i64,
    pub ended: Option<i64>,
    pub amps_before: usize,
    pub amps_after: usize,
    pub tables: u64,
    pub tables_done: u64,
    /// Rows for primary copies, with those of index subtables.
    pub primary: Tally,
    pub fallback: Tally,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// With those that have been. It falls as rows turn out to be there already, and rises as rows change.
    pub to_move: u64,
    pub moved: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    /// In which the copies were filled.
    pub epoch: u64,
    /// The run whose target becomes the layout. With `None` the layout stays.
    pub run: Option<u64>,
    /// Those that have caught up, if there is no run.
    pub copies: BTreeSet<CopyId>,
    /// The nodes whose gates are closed.
    pub gated: BTreeSet<NodeId>,
    pub moved: Moved,
}

const STATEMENTS_KEPT: usize = 64;

impl Topology {
    /// The copies that are out of service although their node is up, each with those of its AMP.
    pub fn lagging(&self) -> impl Iterator<Item = (&AmpCopy, &Copies)> {
        let copies = self.layout.amps.iter().flat_map(|copies| copies.iter().map(move |copy| (copy, copies)));
        copies.filter(|(copy, _)| copy.standing != Standing::InService && self.nodes[&copy.node].is_up)
    }

    /// The token of the run that has not ended.
    pub fn running(&self) -> Option<u64> {
        self.target.as_ref().and(self.run.as_ref()).map(|run| run.token)
    }

    /// What became of the run that a statement began or joined, unless that is forgotten.
    pub fn outcome(&self, token: u64) -> Option<RunState> {
        self.statements.iter().find(|&&(statement, _)| statement == token).map(|&(_, state)| state)
    }

    /// A node that is down, and without which the target cannot be reached.
    pub fn awaited(&self, unprotected: Unprotected) -> Option<NodeId> {
        let (target, run) = (self.target.as_ref()?, self.run.as_ref()?);
        let is_down = |node: &NodeId| !self.nodes[node].is_up;
        let unserved =
            self.layout.amps.iter().filter(|copies| copies.acting().is_none()).flat_map(Copies::iter);
        let strands = |node: &NodeId| !self.stranded(&|copy| copy.node == *node, unprotected).is_empty();
        let dying = run.leaving.difference(&run.dead).copied().filter(is_down).filter(strands);
        target.copies().chain(unserved).map(|copy| copy.node).chain(dying).find(is_down)
    }

    pub(super) fn reconfigure(&mut self, request: &Reconfiguration, token: u64, at: i64) -> Result<()> {
        if self.outcome(token).is_some() {
            return Ok(());
        }
        let mut next_copy = self.next_copy;
        let (target, leaving) = match request {
            Reconfiguration::Abort => (None, BTreeSet::new()),
            Reconfiguration::Amps(_) if self.nodes.len() > 1 => {
                let message = format!("AMPS is for a single node, and this cluster has {}", self.nodes.len());
                return Err(Error::new(Code::BadConfiguration, message)
                    .hint("Join a node, which brings its own AMPs, and run ALTER SYSTEM RECONFIGURE."));
            }
            Reconfiguration::Amps(amps) => {
                (Some(self.layout.resized(*amps, &mut next_copy)?), BTreeSet::new())
            }
            Reconfiguration::All => {
                (Some(self.layout.spread(&self.staying(&[])?, &mut next_copy)?), BTreeSet::new())
            }
            Reconfiguration::Without(nodes) => (
                Some(self.layout.spread(&self.staying(nodes)?, &mut next_copy)?),
                nodes.iter().copied().collect(),
            ),
        };
        let dead = leaving.iter().copied().filter(|node| !self.nodes[node].is_up).collect();
        match (target, &self.target, &mut self.run) {
            (None, _, run) => {
                run.iter_mut()
                    .filter(|run| run.state == RunState::Running)
                    .for_each(|run| run.moved.ended = Some(at));
                self.end_run(RunState::Aborted);
            }
            (Some(target), Some(present), Some(run)) if target.is_like(present) && leaving == run.leaving => {
                run.dead = dead
            }
            (Some(target), ..) => {
                let (amps_before, amps_after) = (self.layout.amps.len(), target.amps.len());
                let moved = Moved { started: at, amps_before, amps_after, ..Moved::default() };
                // A node that is up may be coordinating, so even one without AMPs leaves only at a switch.
                let is_done = target.is_like(&self.layout) && leaving == dead;
                self.end_run(RunState::Aborted);
                self.run = Some(Run { token, state: RunState::Running, leaving, dead, moved });
                (self.target, self.next_copy) = (Some(target), next_copy);
                if is_done {
                    self.complete_run(Moved { ended: Some(at), ..moved });
                }
            }
        }
        self.statements.truncate(STATEMENTS_KEPT - 1);
        self.statements
            .insert(0, (token, if self.target.is_some() { RunState::Running } else { RunState::Done }));
        Ok(())
    }

    /// The nodes that are to have AMPs, with their counts.
    fn staying(&self, leaving: &[NodeId]) -> Result<BTreeMap<NodeId, usize>> {
        if let Some(node) = leaving.iter().find(|node| !self.nodes.contains_key(node)) {
            return Err(Error::new(Code::BadConfiguration, format!("{node} is not in the cluster"))
                .hint("DBC.NodesV lists the nodes."));
        }
        let staying = Vec::from_iter(self.nodes.iter().filter(|(id, _)| !leaving.contains(id)));
        if staying.is_empty() {
            return Err(Error::new(Code::BadConfiguration, "no node would be left to keep the rows"));
        }
        if let Some((amp, copies)) = self.layout.amps.iter().enumerate().find(|(_, it)| it.acting().is_none())
        {
            let node = self.freshest(copies).node;
            let message =
                format!("{} is down, and has the only current copy of AMP {amp}", self.describe(node));
            return Err(
                Error::new(Code::AmpDown, message).hint("Start that node, or its rows would be lost.")
            );
        }
        if let Some((id, _)) = staying.iter().find(|(_, node)| !node.is_up) {
            return Err(Error::new(Code::AmpDown, format!("{} is down", self.describe(**id)))
                .hint(format!("Start it, or drop it with ALTER SYSTEM RECONFIGURE WITHOUT NODE {}, which loses any NO FALLBACK \
                table on its AMPs.", id.0)));
        }
        Ok(staying.into_iter().map(|(id, node)| (*id, node.amps)).collect())
    }

    /// Its number and its address.
    pub fn describe(&self, node: NodeId) -> String {
        format!("{node} ({})", self.nodes[&node].address)
    }

    pub(super) fn end_run(&mut self, end: RunState) {
        let statements = self.statements.iter_mut().map(|(_, state)| state);
        let states = statements.chain(self.run.iter_mut().map(|run| &mut run.state));
        states.filter(|state| **state == RunState::Running).for_each(|state| *state = end);
        self.target = None;
    }

    fn complete_run(&mut self, moved: Moved) {
        if let Some(run) = &mut self.run {
            run.moved = moved;
            self.nodes.retain(|node, _| !run.leaving.contains(node));
        }
        self.end_run(RunState::Done);
    }

    pub(super) fn switch(&mut self, switch: &Switch, unprotected: Unprotected) -> Result<()> {
        // A node can start within an epoch, and then nothing has kept it from committing.
        let is_gated = switch.epoch == self.epoch && self.up().all(|node| switch.gated.contains(&node));
        let lagging = BTreeSet::from_iter(self.lagging().map(|(copy, _)| copy.id));
        let is_wanted = match switch.run {
            Some(_) => {
                switch.run == self.running() && lagging.is_empty() && self.awaited(unprotected).is_none()
            }
            None => switch.copies.is_subset(&lagging),
        };
        if !(is_gated && is_wanted) {
            return Err(Error::new(Code::Restarted, "the cluster changed while rows were being moved"));
        }
        if let Some(target) = self.target.take_if(|_| switch.run.is_some()) {
            self.lost.extend(self.stranded(&|copy| copy.standing != Standing::InService, unprotected));
            self.complete_run(switch.moved);
            for (id, node) in &mut self.nodes {
                let count = target.amps.iter().filter(|copies| copies.primary.node == *id).count();
                node.amps = if count > 0 { count } else { node.amps };
            }
            self.layout = target;
        } else {
            self.caught_up = Some(switch.moved);
        }
        let copies = self.layout.amps.iter_mut().flat_map(Copies::iter_mut);
        let filled = copies.filter(|copy| switch.run.is_some() || switch.copies.contains(&copy.id));
        filled.for_each(|copy| copy.standing = Standing::InService);
        self.epoch += 1;
        Ok(())
    }
}
