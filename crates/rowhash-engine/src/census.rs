//! Counts and samples a table's rows, on whichever nodes they are. It takes no lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_amp::{LiveSegment, TransactionId};
use rowhash_core::{AmpId, Layout, Lifetime, NodeId, Result, TableDef, TableId, Vector};
use serde::{Deserialize, Serialize};

use crate::estimates::{FarRows, Stamp, Survey};
use crate::remote::{Request, Visit, requests};
use crate::snapshot::Table;
use crate::store::Epoch;
use crate::store::space::shard_bytes;
use crate::transaction::Transaction;
use crate::{Database, sample};

requests!(Census: Count, Draw);

/// What one AMP holds of a table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    pub rows: u64,
    /// With those of its indexes, but not of its fallback copy.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Count {
    transaction: Option<TransactionId>,
    /// Each table, and then its subtables.
    families: Vec<Vec<TableId>>,
}

/// Whole rows, so that all the columns are of the same ones.
#[derive(Serialize, Deserialize)]
struct Draw {
    transaction: TransactionId,
    table: TableId,
    layouts: Vec<Layout>,
    rows: usize,
}

impl Request for Count {
    /// For each AMP that the node acts for, the size of each table.
    type Reply = Vec<(AmpId, Vec<Size>)>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let sizes = visit.epoch.amps().map(|(id, amp)| {
            let size = |family: &Vec<TableId>| {
                let shards = Vec::from_iter(family.iter().map(|&table| amp.read(self.transaction, table)));
                Size {
                    rows: live_rows(&shards[0]),
                    bytes: shards.iter().map(|shard| shard_bytes(shard)).sum(),
                }
            };
            (id, self.families.iter().map(size).collect())
        });
        Ok(sizes.collect())
    }
}

impl Request for Draw {
    type Reply = Vec<Vector>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let shards = visit.epoch.amps().map(|(_, amp)| amp.read(Some(self.transaction), self.table));
        let shards = Vec::from_iter(shards);
        let columns = self.layouts.iter().enumerate();
        columns.map(|(column, &layout)| sample::draw(&shards, column, layout, self.rows)).collect()
    }
}

impl Database {
    /// For each permanent table, its size on each AMP, with the changes of `transaction` if one is given. An AMP
    /// whose rows are out of service counts as empty. In a cluster it takes one round trip.
    pub(crate) fn sizes(
        &self,
        epoch: &Arc<Epoch>,
        transaction: Option<TransactionId>,
        tables: &[&TableDef],
    ) -> Result<Vec<Vec<Size>>> {
        let family = |table: &&TableDef| {
            [table.id].into_iter().chain(table.subtables().map(|(_, subtable)| subtable.id)).collect()
        };
        let families: Vec<Vec<TableId>> = tables.iter().map(family).collect();
        let count = |node| (node, Count { transaction, families: families.clone() });
        let nodes =
            BTreeMap::from_iter(epoch.map().amps().filter_map(|amp| acting_node(epoch, amp)).map(count));
        let mut sizes = vec![vec![Size::default(); epoch.map().amp_count()]; tables.len()];
        for reply in self.ask_all(epoch, nodes.into_iter().collect(), &|| Ok(())) {
            for (amp, found) in reply? {
                sizes.iter_mut().zip(found).for_each(|(of_table, size)| of_table[amp.index()] = size);
            }
        }
        Ok(sizes)
    }
}

impl Transaction {
    /// About how many rows a table has. Other nodes are seldom asked.
    pub fn estimated_rows(&self, table: TableId) -> u64 {
        let near: u64 = self.near_shards(table).iter().map(|shard| live_rows(shard)).sum();
        let far = |_| self.far_rows(self.snapshot().tables.get(&table)?);
        near + self.store().link().and_then(far).map_or(0, |far| far.total())
    }

    pub fn survey(&self, table: &Table) -> Survey {
        table.estimates.survey(&table.def, self.near_shards(table.def.id), self.far_rows(table))
    }

    /// From each node that has some, that many of a table's rows.
    pub fn draw_far(&self, table: &TableDef, wanted: Vec<(NodeId, usize)>) -> Vec<Vec<Vector>> {
        let layouts = || table.columns.iter().map(|column| column.data_type.layout()).collect();
        let draw =
            |(node, rows)| (node, Draw { transaction: self.id(), table: table.id, layouts: layouts(), rows });
        let replies =
            self.database().ask_all(self.epoch(), wanted.into_iter().map(draw).collect(), &|| Ok(()));
        // A node that fails makes the plan worse, and is reported when that runs.
        replies.into_iter().flatten().collect()
    }

    /// Each AMP's shard in turn, less those on other nodes.
    fn near_shards(&self, table: TableId) -> Vec<rowhash_amp::Shard> {
        let shard = |amp| match self.context.workspace.amp_with(table, amp) {
            Some(own) => Some(rowhash_amp::AmpHandle::read(own, Some(self.id()), table)),
            None => Some(self.epoch().local(amp)?.read(Some(self.id()), table)),
        };
        self.amp_map().amps().filter_map(shard).collect()
    }

    /// `None` if all of the table is here.
    fn far_rows(&self, Table { def, estimates }: &Table) -> Option<Arc<FarRows>> {
        let (store, epoch) = (self.store(), self.epoch());
        if def.lifetime != Lifetime::Permanent || epoch.amps().count() == epoch.map().amp_count() {
            return None;
        }
        let own_changes = Some((self.id(), self.changes())).filter(|(_, changes)| *changes > 0);
        let stamp = Stamp { epoch: epoch.topology.epoch, version: store.table_version(def.id), own_changes };
        Some(estimates.far_rows(stamp, || {
            let (sizes, mut of_nodes) =
                (self.database().sizes(epoch, Some(self.id()), &[def]).ok()?, BTreeMap::new());
            for (amp, size) in epoch.map().amps().zip(&sizes[0]).filter(|(_, size)| size.rows > 0) {
                *of_nodes.entry(acting_node(epoch, amp)?).or_default() += size.rows;
            }
            of_nodes.remove(&epoch.node);
            Some(of_nodes)
        }))
    }
}

fn acting_node(epoch: &Epoch, amp: AmpId) -> Option<NodeId> {
    Some(epoch.topology.layout.amps[amp.index()].acting()?.node)
}

pub fn live_rows(shard: &[LiveSegment]) -> u64 {
    shard.iter().map(|live| live.len() as u64).sum()
}
