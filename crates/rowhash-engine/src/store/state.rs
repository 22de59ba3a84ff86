//! The commands, and what they add up to beside the catalog.
//!
//! A command may be in the replicated log more than once, and long after its sender gave up. Its [`Receipt`]
//! makes every appearance but the first do nothing, and give the same verdict.
//!
//! Invariant: what a command does depends only on the commands before it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowhash_amp::TransactionId;
use rowhash_core::{AmpId, Code, Error, Lifetime, NodeId, Result, TableDef, TableId};
use serde::{Deserialize, Serialize};

use super::epoch::restarted;
use super::identity::NODES_MAX;
use crate::snapshot::{CatalogChange, Entry, Snapshot, Table};
use crate::statistics::Statistics;
use crate::topology::{Change, CopyId, Standing, Topology};

/// The counter from which tables and other objects get their ids. No table has this one.
pub const TABLE_IDS: TableId = TableId(0);

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub receipt: Option<Receipt>,
    pub action: Action,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub node: NodeId,
    /// Ascends with the node's commands, across its restarts.
    pub serial: u64,
    /// The node awaits no verdict with a lower serial.
    pub floor: u64,
}

/// The start of the range for [`Action::Reserve`], and otherwise the command's [`State::sequence`].
pub type Verdict = Result<u64>;

#[derive(Serialize, Deserialize)]
pub enum Action {
    Decide(Decision),
    Change(Change),
    /// Takes `count` values. If the counter is still at `reserved`, they begin with the sender's unused ones.
    Reserve {
        counter: TableId,
        drawn: u64,
        reserved: u64,
        count: u64,
    },
    /// The node's copies have checkpointed past the decisions up to here.
    Forget {
        node: NodeId,
        sequence: u64,
    },
    /// Each node keeps its rows of these tables, or of all, as they are now.
    Pin {
        epoch: u64,
        transaction: TransactionId,
        tables: Option<Vec<TableId>>,
    },
}

/// The transaction commits, if this is still the epoch.
#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub epoch: u64,
    pub transaction: TransactionId,
    pub prepared: Vec<Prepared>,
    /// Ascending. A subtable counts as its table.
    pub changed: Vec<(AmpId, TableId)>,
    pub edits: Vec<Edit>,
    /// Outside a cluster, where ids are not reserved, the first that is unused.
    pub next_table: u64,
    pub change: Option<Change>,
}

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub node: NodeId,
    pub copy: CopyId,
    /// The prepare lies within this many frames of the copy's log.
    pub frames: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Edit {
    Put(Arc<TableDef>, Statistics),
    Drop(TableId),
    Entry(Entry),
    /// Saves statistics, and leaves the catalog as it is.
    Measure(TableId, Statistics),
}

impl Edit {
    pub fn of(change: &CatalogChange) -> Self {
        match change {
            CatalogChange::Put(table) => Self::put(table),
            CatalogChange::Drop(table) => Self::Drop(*table),
            CatalogChange::Entry(entry) => Self::Entry(entry.clone()),
        }
    }

    pub(super) fn put(table: &Table) -> Self {
        Self::Put(table.def.clone(), table.estimates.to_save())
    }

    pub(super) fn change(&self) -> Option<CatalogChange> {
        Some(match self {
            Self::Put(def, statistics) => CatalogChange::Put(Table::new(def.clone(), statistics.clone())),
            Self::Drop(table) => CatalogChange::Drop(*table),
            Self::Entry(entry) => CatalogChange::Entry(entry.clone()),
            Self::Measure(..) => return None,
        })
    }
}

/// A table that is as in `former` keeps its `Arc`, by which a running statement knows that it has not changed.
pub(super) fn catalog_of(edits: &[Edit], former: &Snapshot) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for mut change in edits.iter().filter_map(Edit::change) {
        if let CatalogChange::Put(Table { def, .. }) = &mut change
            && let Some(same) = former.tables.get(&def.id).filter(|table| table.def == *def)
        {
            *def = same.def.clone();
        }
        snapshot.apply(&change);
    }
    snapshot
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    /// How many commands have been applied.
    pub sequence: u64,
    pub topology: Arc<Topology>,
    /// The sequence of the latest [`Change`].
    pub changed_at: u64,
    /// No value at or above these has been reserved.
    pub counters: BTreeMap<TableId, u64>,
    /// The commits that each copy may still ask about, each with its sequence, oldest first.
    pub decided: BTreeMap<(NodeId, CopyId), Vec<(u64, TransactionId)>>,
    verdicts: BTreeMap<NodeId, Verdicts>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Verdicts {
    floor: u64,
    given: BTreeMap<u64, Verdict>,
}

impl State {
    pub fn new(topology: Topology) -> Self {
        let (counters, decided, verdicts) = ([(TABLE_IDS, 1)].into(), BTreeMap::new(), BTreeMap::new());
        Self { sequence: 0, topology: topology.into(), changed_at: 0, counters, decided, verdicts }
    }

    /// `None` if the command has yet to be applied.
    pub fn verdict(&self, receipt: Receipt) -> Option<Verdict> {
        let Verdicts { floor, given } = self.verdicts.get(&receipt.node)?;
        let late =
            || Err(Error::new(Code::NodeUnreachable, "the command came after its sender had given up"));
        given.get(&receipt.serial).cloned().or_else(|| (receipt.serial < *floor).then(late))
    }

    pub fn note_verdict(&mut self, receipt: Receipt, verdict: Verdict) {
        let Verdicts { floor, given } = self.verdicts.entry(receipt.node).or_default();
        *floor = receipt.floor.max(*floor);
        given.retain(|serial, _| serial >= floor);
        given.insert(receipt.serial, verdict);
    }

    /// Refuses an action that cannot be applied, and gives the topology that it makes, if it has a change.
    pub fn admit(&self, action: &Action, catalog: &Snapshot) -> Result<Option<Topology>> {
        if let Action::Decide(Decision { epoch, .. }) | Action::Pin { epoch, .. } = action
            && *epoch != self.topology.epoch
        {
            return Err(restarted());
        }
        let Some(change) = action.change() else { return Ok(None) };
        let unprotected = || {
            let tables = catalog.tables.values().map(|table| &table.def);
            tables.filter(|def| def.lifetime == Lifetime::Permanent && !def.has_fallback()).cloned().collect()
        };
        let mut topology = Topology::clone(&self.topology);
        topology.apply(change, &unprotected)?;
        if topology.nodes.keys().any(|node| node.0 > NODES_MAX) {
            let message = format!("{NODES_MAX} nodes have joined this cluster, and no more can");
            return Err(
                Error::new(Code::Limit, message).hint("BACKUP it, and RESTORE that to a new cluster.")
            );
        }
        Ok(Some(topology))
    }

    pub fn adopt(&mut self, topology: Topology) {
        self.decided.retain(|(node, _), _| topology.nodes.contains_key(node));
        (self.topology, self.changed_at) = (topology.into(), self.sequence);
    }

    pub fn decide(&mut self, decision: &Decision) {
        for Prepared { node, copy, .. } in &decision.prepared {
            self.decided.entry((*node, *copy)).or_default().push((self.sequence, decision.transaction));
        }
        for &(amp, table) in &decision.changed {
            if self.topology.layout.amps[amp.index()].iter().any(|copy| copy.standing != Standing::InService)
            {
                Arc::make_mut(&mut self.topology).note_commit(&[amp], &[table]);
            }
        }
        for edit in &decision.edits {
            if let Edit::Drop(table) = edit
                && self.topology.lost.contains(table)
            {
                Arc::make_mut(&mut self.topology).lost.remove(table);
            }
        }
        self.raise(TABLE_IDS, decision.next_table);
    }

    pub fn raise(&mut self, counter: TableId, count: u64) {
        let high = self.counters.entry(counter).or_default();
        *high = count.max(*high);
    }

    pub fn reserve(&mut self, counter: TableId, drawn: u64, reserved: u64, count: u64) -> u64 {
        let high = self.counters.entry(counter).or_default();
        let start = if *high == reserved { drawn } else { drawn.max(*high) };
        *high = start.saturating_add(count);
        start
    }

    pub fn forget(&mut self, node: NodeId, sequence: u64) {
        self.decided.retain(|(home, _), decided| {
            decided.retain(|(at, _)| *home != node || *at > sequence);
            !decided.is_empty()
        });
    }

    /// Only while no transaction that creates a table can still commit. A volatile table's counter goes too,
    /// since only one node draws from it, and that says how far it has got.
    pub fn prune_counters(&mut self, catalog: &Snapshot) {
        let identities = catalog.tables.values().filter_map(|table| table.def.identity());
        let used: BTreeSet<_> = identities.map(|(_, identity)| identity.counter).chain([TABLE_IDS]).collect();
        self.counters.retain(|counter, _| used.contains(counter));
    }
}

impl Action {
    pub(super) fn change(&self) -> Option<&Change> {
        match self {
            Self::Change(change) => Some(change),
            Self::Decide(decision) => decision.change.as_ref(),
            _ => None,
        }
    }
}

impl Decision {
    /// One that changes nothing yet.
    pub fn new(epoch: u64, transaction: TransactionId) -> Self {
        let (prepared, changed, edits) = Default::default();
        Self { epoch, transaction, prepared, changed, edits, next_table: 0, change: None }
    }
}

#[cfg(test)]
mod tests {
    use rowhash_core::{AmpMap, BucketBits};

    use super::*;

    fn state() -> State {
        State::new(Topology::single(AmpMap::new(2, BucketBits::Sixteen).unwrap()))
    }

    #[test]
    fn a_repeated_command_has_its_first_verdict_for_as_long_as_its_sender_waits_and_never_runs_again() {
        let (mut state, receipt) = (state(), |serial, floor| Receipt { node: NodeId(2), serial, floor });
        state.note_verdict(receipt(5, 4), Ok(50));
        state.note_verdict(receipt(6, 4), Err(restarted()));
        assert!(state.verdict(receipt(4, 4)).is_none());
        assert_eq!(state.verdict(receipt(5, 4)).unwrap().unwrap(), 50);
        state.note_verdict(receipt(7, 6), Ok(70));
        assert_eq!(state.verdict(receipt(6, 4)).unwrap().unwrap_err().code(), Code::Restarted);
        assert!([4, 5].iter().all(|&serial| state.verdict(receipt(serial, 4)).unwrap().is_err()));
        assert!(state.verdict(Receipt { node: NodeId(3), ..receipt(5, 4) }).is_none());
    }

    #[test]
    fn nodes_never_draw_the_same_value_and_one_alone_leaves_no_gap() {
        for nodes in [1, 3] {
            let (mut state, mut random) = (state(), fastrand::Rng::with_seed(7));
            let (mut blocks, mut values) = (vec![(0, 0); nodes], BTreeSet::new());
            for _ in 0..500 {
                let ((drawn, reserved), wanted) = (&mut blocks[random.usize(..nodes)], random.u64(1..20));
                if *drawn + wanted > *reserved {
                    *drawn = state.reserve(TableId(9), *drawn, *reserved, wanted + 32);
                    *reserved = *drawn + wanted + 32;
                }
                assert!((*drawn..*drawn + wanted).all(|value| values.insert(value)));
                *drawn += wanted;
            }
            assert_eq!(values.last() == Some(&(values.len() as u64 - 1)), nodes == 1);
        }
    }
}
