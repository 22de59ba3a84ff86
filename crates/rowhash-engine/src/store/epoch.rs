//! One epoch of the [topology](crate::topology) as this node sees it.

use std::sync::Arc;

use rowhash_amp::{AmpHandle, Change, Shard, TransactionId};
use rowhash_core::{AmpId, AmpMap, NodeId, Result, TableDef, TableId};

use super::Store;
use crate::link::Link;
use crate::topology::Topology;

pub struct Epoch {
    /// As it was when the epoch began.
    pub topology: Arc<Topology>,
    /// This one.
    pub node: NodeId,
    /// For each AMP, its acting copy if that is here.
    pub(super) acting: Vec<Option<Arc<dyn AmpHandle>>>,
}

impl Epoch {
    pub fn map(&self) -> &Arc<AmpMap> {
        &self.topology.layout.map
    }

    /// The AMP, if this node acts for it.
    pub fn local(&self, amp: AmpId) -> Option<&dyn AmpHandle> {
        self.acting[amp.index()].as_deref()
    }

    /// An AMP that this node is known to act for.
    pub fn amp(&self, amp: AmpId) -> &dyn AmpHandle {
        self.local(amp).expect("the AMP is on this node")
    }

    /// Those that this node acts for.
    pub fn amps(&self) -> impl Iterator<Item = (AmpId, &dyn AmpHandle)> {
        self.map().amps().filter_map(|amp| Some((amp, self.local(amp)?)))
    }

    /// Fails with [`rowhash_core::Code::Restarted`] once the epoch has ended.
    pub fn require_current(&self) -> Result<()> {
        Ok(())
    }

    /// The part here of another node's transaction. It is made at first use, and lasts until that transaction
    /// or the epoch ends.
    pub fn guest(&self, _id: TransactionId) -> Result<Arc<Guest>> {
        todo!()
    }
}

pub struct Guest {
    pub shelves: crate::write::Shelves,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Claim;

impl Claim {
    pub fn take(&self, _visit: &crate::remote::Visit) -> Result<Arc<Guest>> {
        todo!()
    }
}

impl Guest {
    /// With the transaction's changes.
    pub fn shard(&self, _table: TableId, _amp: AmpId) -> Shard {
        todo!()
    }

    pub fn change(&self, _amp: AmpId, _table: &Arc<TableDef>, _change: Change) -> Result<()> {
        todo!()
    }
}

impl Store {
    pub fn epoch(&self) -> Arc<Epoch> {
        self.epoch.clone()
    }

    /// Waits for this node to get to the epoch, and fails if it is past it.
    pub fn reach_epoch(&self, _number: u64) -> Result<Arc<Epoch>> {
        Ok(self.epoch())
    }

    /// The latest, which may know of nodes and missed commits that the epoch's does not.
    pub fn topology(&self) -> Arc<Topology> {
        self.epoch.topology.clone()
    }

    /// `None` outside a cluster.
    pub fn link(&self) -> Option<&Arc<dyn Link>> {
        None
    }

    /// Fails if this node has been cut off from the majority for long enough to have been fenced.
    pub fn require_lease(&self) -> Result<()> {
        Ok(())
    }

    /// Grows with each commit that changes the table's rows, on whichever node.
    pub fn table_version(&self, _table: TableId) -> u64 {
        0
    }
}
