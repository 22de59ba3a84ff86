//! What a transaction's coordinator asks of the nodes, from its first lock to its end.
//!
//! Invariant: a copy that has prepared has all of the transaction's changes that belong in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_amp::{Amp, AmpHandle, Delta, Export, TransactionId};
use rowhash_core::{NodeId, Result, TableDef};
use serde::{Deserialize, Serialize};

use super::deadlock::ListWaits;
use super::gate::{Close, Open};
use super::state::Prepared;
use super::{Claim, Guest, beside};
use crate::remote::{Request, Visit};
use crate::topology::CopyId;

crate::remote::requests!(Transaction: Claim, Prepare, Mirror, End, Reach, Ping, ListWaits, Close, Open);

/// A request to a mirror ends with the delta that takes it past this.
const BATCH_BYTES: usize = 8 << 20;

impl Request for Claim {
    type Reply = ();

    fn serve(self, visit: &Visit) -> Result<()> {
        self.take(visit).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Prepare {
    pub transaction: TransactionId,
    /// Each with the mirror, if any, to which it passes its changes.
    pub copies: Vec<(CopyId, Option<(NodeId, CopyId)>)>,
}

impl Request for Prepare {
    /// The mirrors too.
    type Reply = Vec<Prepared>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let (id, guest) = (self.transaction, visit.epoch.guest(self.transaction)?);
        let copies = open(&guest, self.copies.iter().map(|(copy, _)| *copy))?;
        let mut exports = BTreeMap::<_, Vec<_>>::new();
        for ((_, copy), (_, mirror)) in copies.iter().zip(&self.copies) {
            let Some((node, mirror)) = *mirror else { continue };
            let export = copy.export(id, &TableDef::has_fallback);
            if !export.is_empty() {
                exports.entry(node).or_default().push((mirror, export));
            }
        }
        let prepare = || visit.database.store().prepare(visit.epoch.node, id, &copies);
        let (here, there) = beside(!exports.is_empty(), prepare, || pass_on(visit, id, exports));
        Ok(here?.into_iter().chain(there?).collect())
    }
}

fn open(guest: &Guest, copies: impl Iterator<Item = CopyId>) -> Result<Vec<(CopyId, Arc<Amp>)>> {
    copies.map(|copy| Ok((copy, guest.copy(copy)?))).collect()
}

/// Sends each node a batch at a time. A copy prepares with the batch that has its last delta.
fn pass_on(
    Visit { database, epoch, .. }: &Visit,
    transaction: TransactionId,
    mut exports: BTreeMap<NodeId, Vec<(CopyId, Export)>>,
) -> Result<Vec<Prepared>> {
    let (after, mut prepared) = (database.store().applied(), Vec::new());
    while !exports.is_empty() {
        let mut batches = Vec::new();
        for (&node, exports) in &mut exports {
            let (mut batch, mut bytes) =
                (Mirror { transaction, after, deltas: Vec::new(), ended: Vec::new() }, 0);
            while let Some((copy, export)) = exports.last_mut().filter(|_| bytes < BATCH_BYTES) {
                if let Some((table, delta)) = export.next().transpose()? {
                    bytes += delta.bytes();
                    batch.deltas.push((*copy, table, delta));
                }
                if export.is_empty() {
                    batch.ended.push(*copy);
                    exports.pop();
                }
            }
            batches.push((node, batch));
        }
        exports.retain(|_, exports| !exports.is_empty());
        prepared.extend(database.demand_all(epoch, batches, &|| Ok(()))?.into_iter().flatten());
    }
    Ok(prepared)
}

#[derive(Serialize, Deserialize)]
struct Mirror {
    transaction: TransactionId,
    /// The commits that the deltas build on lie within this many commands.
    after: u64,
    deltas: Vec<(CopyId, Arc<TableDef>, Delta)>,
    /// The copies that now have all of theirs.
    ended: Vec<CopyId>,
}

impl Request for Mirror {
    type Reply = Vec<Prepared>;

    fn serve(self, Visit { database, epoch, .. }: &Visit) -> Result<Self::Reply> {
        database.store().reach(self.after)?;
        let guest = epoch.guest(self.transaction)?;
        for (copy, table, delta) in self.deltas {
            guest.copy(copy)?.import(self.transaction, &table, delta)?;
        }
        database.store().prepare(epoch.node, self.transaction, &open(&guest, self.ended.into_iter())?)
    }
}

/// Releases a transaction's locks, and aborts whatever of it has not committed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct End {
    pub transaction: TransactionId,
    /// Its commands, its decision among them, lie within this many.
    pub after: u64,
    /// Another of its requests may still be on its way.
    pub has_stragglers: bool,
}

impl Request for End {
    type Reply = ();

    fn serve(self, visit: &Visit) -> Result<()> {
        visit.database.store().reach(self.after)?;
        visit.epoch.dismiss(self.transaction, self.has_stragglers);
        Ok(())
    }
}

/// Is answered when the node has applied so many commands, in whichever epoch.
#[derive(Serialize, Deserialize)]
pub struct Reach(pub u64);

impl Request for Reach {
    type Reply = ();
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<()> {
        visit.database.store().reach(self.0)
    }
}

/// Is answered by a node that is in service.
#[derive(Serialize, Deserialize)]
pub struct Ping;

impl Request for Ping {
    type Reply = ();

    fn serve(self, _: &Visit) -> Result<()> {
        Ok(())
    }
}
