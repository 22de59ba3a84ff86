//! A transaction's dealings with the other nodes.

use rowhash_core::{AmpId, Lifetime, NodeId, Result, TableDef};

use super::Transaction;
use crate::remote::Request;

impl Transaction {
    /// The other node that has a table's rows of this AMP, or `None` if they are here. Temporary tables are
    /// wholly with their session. It fails by name if no copy is in service.
    pub fn far_node(&self, table: &TableDef, amp: AmpId) -> Result<Option<NodeId>> {
        if table.lifetime != Lifetime::Permanent {
            return Ok(None);
        }
        Ok(Some(self.epoch.topology.serving(table, amp)?.node).filter(|&node| node != self.epoch.node))
    }

    /// Makes a request, and enlists the node, which is then told when the transaction ends. If the node cannot be
    /// reached, this waits for the epoch to end and fails with [`rowhash_core::Code::Restarted`].
    pub fn ask<R: Request>(&self, node: NodeId, request: R) -> Result<R::Reply> {
        Ok(self.ask_all(vec![(node, request)])?.remove(0))
    }

    pub fn ask_all<R: Request>(&self, requests: Vec<(NodeId, R)>) -> Result<Vec<R::Reply>> {
        let patience = || self.context.watch.interrupt.check();
        self.database.ask_all(&self.epoch, requests, &patience).into_iter().collect()
    }
}
