//! The nodes, and which of them holds each copy of each AMP. Every node makes the same changes to it in the
//! same order.
//!
//! Time is cut into *epochs*. Within one, the hash map and the copies in service stay the same. A transaction
//! belongs to the epoch in which it began, and can commit only in that, so a new epoch voids every lock and
//! settles every transaction that was in doubt.
//!
//! Invariant: a copy that is in service has every committed row that belongs in it, and its node is up.

mod layout;
mod moves;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowhash_core::{AmpId, AmpMap, Code, Error, NodeId, Result, TableDef, TableId};
use serde::{Deserialize, Serialize};

pub use self::moves::{Moved, Reconfiguration, Run, RunState, Switch, Tally};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Topology {
    pub epoch: u64,
    pub nodes: BTreeMap<NodeId, Node>,
    pub layout: Layout,
    /// What a reconfiguration that has not ended is to reach.
    pub target: Option<Layout>,
    /// NO FALLBACK tables that had rows on a node that was replaced or dropped while it was down. They cannot be
    /// used until they are emptied.
    pub lost: BTreeSet<TableId>,
    /// The latest reconfiguration. It is running if and only if there is a target.
    pub run: Option<Run>,
    /// When the latest catch-up or rebuild began and ended, and what it moved.
    pub caught_up: Option<Moved>,
    /// The tokens of the latest RECONFIGURE statements, newest first, and what became of each.
    statements: Vec<(u64, RunState)>,
    next_node: u32,
    next_copy: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// For peers. It is empty in a database that has never been in a cluster.
    pub address: String,
    /// Drawn when its directory first joins, so that asking twice makes one member.
    pub token: u64,
    /// How many AMPs a reconfiguration gives it.
    pub amps: usize,
    pub is_up: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub map: Arc<AmpMap>,
    /// For each AMP in turn.
    pub amps: Vec<Copies>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Copies {
    pub primary: AmpCopy,
    /// On another node, with the rows of FALLBACK tables only.
    pub fallback: Option<AmpCopy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AmpCopy {
    pub id: CopyId,
    pub node: NodeId,
    pub standing: Standing,
}

/// Names the directory `amp-N`, whatever number its AMP comes to have. None is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CopyId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    InService,
    /// Out of service since these tables changed on its AMP.
    Behind(BTreeSet<TableId>),
    /// It has never been in service.
    New,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Makes a database the first node of a cluster.
    Found {
        address: String,
        token: u64,
    },
    /// Adds a node with no AMP, or replaces the one that is down at this address. It is down until it starts.
    Join {
        address: String,
        token: u64,
        amps: usize,
    },
    /// A node's process has started, or it was fenced and is back.
    Start {
        node: NodeId,
        address: String,
    },
    Fence(NodeId),
    /// Ends this epoch, unless it has ended, because something of it is in doubt.
    Restart {
        epoch: u64,
    },
    /// Sets the target, in place of any other, or drops it. The epoch goes on.
    Reconfigure {
        request: Reconfiguration,
        /// Drawn for the statement, so that asking twice makes one run.
        token: u64,
        at: i64,
    },
    /// Puts copies that the mover has filled into service. It goes with the commit of the mover's transaction.
    Switch(Switch),
}

/// Lists the permanent tables that have NO FALLBACK.
pub type Unprotected<'a> = &'a dyn Fn() -> Vec<Arc<TableDef>>;

impl Copies {
    pub fn iter(&self) -> impl Iterator<Item = &AmpCopy> {
        [&self.primary].into_iter().chain(&self.fallback)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut AmpCopy> {
        [&mut self.primary].into_iter().chain(&mut self.fallback)
    }

    /// The copy that holds the AMP's locks and answers its requests.
    pub fn acting(&self) -> Option<&AmpCopy> {
        self.iter().find(|copy| copy.standing == Standing::InService)
    }

    /// The copy to which the acting one passes its changes.
    pub fn mirror(&self) -> Option<&AmpCopy> {
        self.iter().filter(|copy| copy.standing == Standing::InService).nth(1)
    }
}

impl Topology {
    /// That of a new database.
    pub fn single(map: AmpMap) -> Self {
        let primary = |amp: AmpId| AmpCopy {
            id: CopyId(amp.0.into()),
            node: NodeId::FIRST,
            standing: Standing::InService,
        };
        let amps: Vec<_> = map.amps().map(|amp| Copies { primary: primary(amp), fallback: None }).collect();
        let node = Node { address: String::new(), token: 0, amps: amps.len(), is_up: true };
        Self {
            epoch: 0,
            nodes: [(NodeId::FIRST, node)].into(),
            next_node: NodeId::FIRST.0 + 1,
            next_copy: amps.len() as u32,
            layout: Layout { map: map.into(), amps },
            target: None,
            lost: BTreeSet::new(),
            run: None,
            caught_up: None,
            statements: Vec::new(),
        }
    }

    pub fn up(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().filter(|(_, node)| node.is_up).map(|(id, _)| *id)
    }

    /// Those that a node must keep, for the layout or for the target.
    pub fn copies_on(&self, node: NodeId) -> BTreeSet<CopyId> {
        let amps = [&self.layout].into_iter().chain(&self.target).flat_map(|layout| &layout.amps);
        amps.flat_map(Copies::iter).filter(|copy| copy.node == node).map(|copy| copy.id).collect()
    }

    /// The copy that answers for a table's rows on an AMP.
    pub fn serving(&self, table: &TableDef, amp: AmpId) -> Result<&AmpCopy> {
        let (copies, name) = (&self.layout.amps[amp.index()], &table.name);
        if self.lost.contains(&table.id) {
            let message =
                format!("table \"{name}\" has NO FALLBACK, and some of its rows were lost with a node");
            return Err(
                Error::new(Code::AmpDown, message).hint("Drop it or delete all its rows, and load it again.")
            );
        }
        copies.acting().filter(|copy| copy.id == copies.primary.id || table.has_fallback()).ok_or_else(|| {
            let (node, why) = match table.has_fallback() {
                true => (self.freshest(copies).node, "it has no other copy in service"),
                false => (copies.primary.node, "the table has NO FALLBACK"),
            };
            let (state, hint) = match self.nodes[&node].is_up {
                true => ("catching up", "Try again later. DBC.ReconfigStatusV shows the progress."),
                false => ("down", "Start that node. DBC.AMPsV shows the state of each AMP."),
            };
            let place = format!("AMP {} on {}", amp.0, self.describe(node));
            Error::new(Code::AmpDown, format!("table \"{name}\" needs {place}, which is {state}, and {why}"))
                .hint(hint)
        })
    }

    /// Of copies that are all out of service, the one to wait for.
    fn freshest<'a>(&self, copies: &'a Copies) -> &'a AmpCopy {
        let rank = |copy: &&AmpCopy| match &copy.standing {
            Standing::Behind(missed) => (missed.len(), self.nodes[&copy.node].is_up),
            _ => (usize::MAX, true),
        };
        copies.iter().min_by_key(rank).unwrap_or(&copies.primary)
    }

    /// Notes a commit, which the copies that are out of service miss.
    pub fn note_commit(&mut self, amps: &[AmpId], tables: &[TableId]) {
        for amp in amps {
            for copy in self.layout.amps[amp.index()].iter_mut() {
                if let Standing::Behind(missed) = &mut copy.standing {
                    missed.extend(tables);
                }
            }
        }
    }

    /// After an error nothing has changed.
    pub fn apply(&mut self, change: &Change, unprotected: Unprotected) -> Result<()> {
        match change {
            Change::Found { address, token } => {
                self.nodes
                    .values_mut()
                    .for_each(|node| (node.address, node.token) = (address.clone(), *token));
            }
            Change::Join { address, token, amps } => {
                if !self.nodes.values().any(|node| node.token == *token) {
                    let node = Node { address: address.clone(), token: *token, amps: *amps, is_up: false };
                    self.join(node, unprotected)?;
                }
            }
            Change::Start { node, address } => self.start(*node, address)?,
            Change::Fence(id) => {
                if let Some(node) = self.nodes.get_mut(id).filter(|node| node.is_up) {
                    node.is_up = false;
                    let serving = self.copies_mut(*id).filter(|copy| copy.standing == Standing::InService);
                    serving.for_each(|copy| copy.standing = Standing::Behind(BTreeSet::new()));
                    self.epoch += 1;
                }
            }
            Change::Restart { epoch } => self.epoch += u64::from(self.epoch == *epoch),
            Change::Reconfigure { request, token, at } => self.reconfigure(request, *token, *at)?,
            Change::Switch(switch) => self.switch(switch, unprotected)?,
        }
        Ok(())
    }

    fn join(&mut self, node: Node, unprotected: Unprotected) -> Result<()> {
        let id = NodeId(self.next_node);
        if let Some((&old, former)) = self.nodes.iter().find(|(_, other)| other.address == node.address) {
            let refuse = |why: &str| {
                Err(Error::new(
                    Code::BadConfiguration,
                    format!("{old} at {} cannot be replaced: {why}", node.address),
                ))
            };
            if former.is_up {
                return refuse("it is up");
            }
            let mut own = self.layout.amps.iter().filter(|copies| copies.iter().any(|copy| copy.node == old));
            if own.any(|copies| copies.acting().is_none()) {
                let hint = "Start it from its own directory. If that is lost, drop the tables that the other \
                    copy has missed changes to, or restore a backup.";
                return refuse("one of its AMPs has no other copy in service")
                    .map_err(|error: Error| error.hint(hint));
            }
            self.lost.extend(self.stranded(&|copy| copy.node == old, unprotected));
            self.copies_mut(old).for_each(|copy| (copy.node, copy.standing) = (id, Standing::New));
            let amps = self.nodes.remove(&old).map_or(node.amps, |former| former.amps);
            self.nodes.insert(id, Node { amps, ..node });
            self.end_run(RunState::Aborted);
            self.epoch += 1;
        } else {
            self.nodes.insert(id, node);
        }
        self.next_node += 1;
        Ok(())
    }

    fn start(&mut self, id: NodeId, address: &str) -> Result<()> {
        let Some(node) = self.nodes.get_mut(&id) else {
            return Err(Error::new(Code::BadConfiguration, format!("{id} is no longer in the cluster")));
        };
        node.address = address.into();
        // If it was never fenced, its former process may have held locks.
        let mut is_new_epoch = std::mem::replace(&mut node.is_up, true);
        for copy in self.copies_mut(id).filter(|copy| copy.standing == Standing::Behind(BTreeSet::new())) {
            (copy.standing, is_new_epoch) = (Standing::InService, true);
        }
        self.epoch += u64::from(is_new_epoch);
        Ok(())
    }

    /// The NO FALLBACK tables that may have rows in such primary copies.
    fn stranded(&self, is_gone: &dyn Fn(&AmpCopy) -> bool, unprotected: Unprotected) -> Vec<TableId> {
        let Layout { map, amps } = &self.layout;
        let is_gone = |amp: AmpId| {
            let primary = &amps[amp.index()].primary;
            is_gone(primary) && primary.standing != Standing::New
        };
        if !map.amps().any(is_gone) {
            return Vec::new();
        }
        unprotected().iter().filter(|table| map.of(table).amps().any(is_gone)).map(|table| table.id).collect()
    }

    fn copies_mut(&mut self, node: NodeId) -> impl Iterator<Item = &mut AmpCopy> {
        self.layout.amps.iter_mut().flat_map(Copies::iter_mut).filter(move |copy| copy.node == node)
    }
}
