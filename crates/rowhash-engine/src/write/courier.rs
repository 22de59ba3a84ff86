//! Takes a statement's work to the AMP that has the rows.
//!
//! An [`Errand`] is written once, against a [`Site`]. For an AMP of this node it is a plain call. For any other it
//! is sent, with one request for each node, and the transaction then books what it did there.
//!
//! Invariant: an errand waits for no lock and no lane, so nodes that write to each other cannot deadlock.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rowhash_amp::{Change, LiveSegment, Parcel, Segment, Shard, TransactionId};
use rowhash_core::{AmpId, NodeId, Result, TableDef, Vector};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shelf::{Shelf, Shelves};
use crate::lock;
use crate::remote::{Request, Tagged, Visit};
use crate::spread::{self, ViewId};
use crate::store::Guest;
use crate::store::space::{Footprint, table_bytes};
use crate::transaction::Transaction;

pub trait Errand: Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;
    const EFFECT: Effect;

    fn run(self, site: &Site) -> Result<Self::Reply>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// It leaves something on the AMP's shelf, until [`Courier::finish`].
    Shelves,
    Changes,
    Clears,
}

/// Runs errands on one table, from any thread. Making one costs nothing.
pub struct Courier<'a> {
    pub transaction: &'a Transaction,
    pub table: &'a Arc<TableDef>,
    /// Drawn when it first leaves this node.
    number: OnceLock<u64>,
    shelves: Shelves,
    /// The other nodes on which it has shelves.
    shelved: Mutex<BTreeSet<NodeId>>,
}

/// One AMP's rows of one table, as a transaction has them.
pub struct Site<'a> {
    pub table: &'a Arc<TableDef>,
    amp: AmpId,
    host: Host<'a>,
}

enum Host<'a> {
    Own(&'a Courier<'a>),
    Far(&'a Stay<'a>),
}

struct Stay<'a> {
    visit: &'a Visit<'a>,
    guest: &'a Guest,
    transaction: TransactionId,
    courier: u64,
    footprint: Cell<Footprint>,
}

/// The errands for one node's AMPs.
#[derive(Serialize, Deserialize)]
pub struct Sent<E> {
    transaction: TransactionId,
    courier: u64,
    /// The other node's catalog lacks what the transaction has defined.
    table: Arc<TableDef>,
    errands: Vec<(AmpId, E)>,
}

#[derive(Serialize, Deserialize)]
pub struct Release {
    transaction: TransactionId,
    courier: u64,
}

impl<'a> Courier<'a> {
    pub fn new(transaction: &'a Transaction, table: &'a Arc<TableDef>) -> Self {
        let (number, shelves, shelved) = Default::default();
        Self { transaction, table, number, shelves, shelved }
    }

    /// Those that can have rows of the table.
    pub fn amps(&self) -> Vec<AmpId> {
        self.transaction.amp_map().of(self.table).amps().collect()
    }

    pub fn send<E: Errand>(&self, amp: AmpId, errand: E) -> Result<E::Reply>
    where
        Sent<E>: Tagged,
    {
        let mut answer = None;
        self.send_each([(amp, errand)], |_, reply| answer = Some(reply))?;
        Ok(answer.expect("each errand has a reply"))
    }

    /// The replies come in no order. It fails by name if an AMP has no copy of the table in service.
    pub fn send_each<E: Errand>(
        &self,
        errands: impl IntoIterator<Item = (AmpId, E)>,
        take: impl FnMut(AmpId, E::Reply),
    ) -> Result<()>
    where
        Sent<E>: Tagged,
    {
        self.route(errands, |amp| self.transaction.far_node(self.table, amp), take)
    }

    /// As [`Self::send_each`], where `far_node` says where an AMP is.
    pub(super) fn route<E: Errand>(
        &self,
        errands: impl IntoIterator<Item = (AmpId, E)>,
        far_node: impl Fn(AmpId) -> Result<Option<NodeId>>,
        mut take: impl FnMut(AmpId, E::Reply),
    ) -> Result<()>
    where
        Sent<E>: Tagged,
    {
        let (transaction, table, mut far) = (self.transaction, self.table, BTreeMap::<_, Vec<_>>::new());
        for (amp, errand) in errands {
            let Some(node) = far_node(amp)? else {
                take(amp, errand.run(&Site { table, amp, host: Host::Own(self) })?);
                continue;
            };
            match E::EFFECT {
                Effect::Reads => {}
                Effect::Shelves => _ = lock(&self.shelved).insert(node),
                Effect::Changes => transaction.note_change(amp, table, false),
                Effect::Clears => transaction.note_change(amp, table, true),
            }
            far.entry(node).or_default().push((amp, errand));
        }
        if far.is_empty() {
            return Ok(());
        }
        let requests = far.into_iter().map(|(node, errands)| (node, self.request(errands))).collect();
        for (amp, reply, footprint) in transaction.ask_all(requests)?.into_iter().flatten() {
            transaction.book(amp, table, footprint)?;
            take(amp, reply);
        }
        Ok(())
    }

    fn request<E>(&self, errands: Vec<(AmpId, E)>) -> Sent<E> {
        Sent {
            transaction: self.transaction.id(),
            courier: self.number(),
            table: self.table.clone(),
            errands,
        }
    }

    /// Empties its shelves on other nodes. After an error the rollback does that.
    pub fn finish(self) -> Result<()> {
        let release = |node| (node, Release { transaction: self.transaction.id(), courier: self.number() });
        let requests: Vec<_> = lock(&self.shelved).iter().copied().map(release).collect();
        if requests.is_empty() { Ok(()) } else { self.transaction.ask_all(requests).map(drop) }
    }

    fn number(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.number.get_or_init(|| NEXT.fetch_add(1, Relaxed))
    }
}

impl Site<'_> {
    pub fn shard(&self) -> Shard {
        match self.host {
            Host::Own(courier) => courier.transaction.shard(self.table, self.amp),
            Host::Far(stay) => stay.guest.shard(self.table.id, self.amp),
        }
    }

    /// With the table's indexes.
    pub fn bytes(&self) -> Result<u64> {
        let (amp, id) = match self.host {
            Host::Own(Courier { transaction, .. }) => {
                (transaction.amp(self.table, self.amp)?, transaction.id())
            }
            Host::Far(stay) => (stay.visit.epoch.amp(self.amp), stay.transaction),
        };
        Ok(table_bytes(amp, Some(id), self.table))
    }

    pub fn write_segment(&self, hashes: &[u32], columns: &[Vector]) -> Result<Arc<Segment>> {
        match self.host {
            Host::Own(courier) => courier.transaction.write_segment(self.amp, self.table, hashes, columns),
            Host::Far(stay) => {
                let segment = stay.visit.epoch.amp(self.amp).write_segment(self.table, hashes, columns)?;
                stay.add(Footprint { rows: 0, bytes: segment.bytes() as i64 });
                Ok(segment)
            }
        }
    }

    /// As [`Self::write_segment`], for a few rows that keep the IDs of deleted ones.
    pub fn buffer(&self, rows: Parcel) -> Result<Arc<Segment>> {
        let segment = rows.into_buffer(self.table)?;
        match self.host {
            Host::Own(courier) => courier.transaction.charge(self.table, segment.bytes() as i64)?,
            Host::Far(stay) => stay.add(Footprint { rows: 0, bytes: segment.bytes() as i64 }),
        }
        Ok(segment)
    }

    pub fn change(&self, change: Change) -> Result<()> {
        match self.host {
            Host::Own(courier) => courier.transaction.change(self.amp, self.table, change),
            Host::Far(stay) => {
                stay.add(Footprint::of(
                    &change,
                    stay.visit.epoch.amp(self.amp),
                    stay.transaction,
                    self.table,
                ));
                stay.guest.change(self.amp, self.table, change)
            }
        }
    }

    /// `work` runs under a mutex.
    pub(super) fn with_shelf<T>(&self, work: impl FnOnce(&mut Shelf) -> T) -> T {
        match self.host {
            Host::Own(courier) => courier.shelves.with(0, self.amp, work),
            Host::Far(stay) => stay.guest.shelves.with(stay.courier, self.amp, work),
        }
    }

    /// The segment at this position in a view that another node has pinned here.
    pub fn viewed(&self, view: ViewId, position: usize) -> Result<LiveSegment> {
        let Host::Far(stay) = self.host else { unreachable!("a view's own node has its segments in hand") };
        Ok(spread::pinned(stay.visit, view, self.table.id, self.amp)?[position].clone())
    }
}

impl Stay<'_> {
    fn add(&self, more: Footprint) {
        self.footprint.update(|Footprint { rows, bytes }| Footprint {
            rows: rows + more.rows,
            bytes: bytes + more.bytes,
        });
    }
}

impl<E: Errand> Request for Sent<E>
where
    Self: Tagged,
{
    type Reply = Vec<(AmpId, E::Reply, Footprint)>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let Self { transaction, courier, table, errands } = self;
        let guest = visit.epoch.guest(transaction)?;
        let stay = Stay { visit, guest: &guest, transaction, courier, footprint: Cell::default() };
        let run = |(amp, errand): (AmpId, E)| {
            let reply = errand.run(&Site { table: &table, amp, host: Host::Far(&stay) })?;
            Ok((amp, reply, stay.footprint.take()))
        };
        errands.into_iter().map(run).collect()
    }
}

impl Request for Release {
    type Reply = ();

    fn serve(self, visit: &Visit) -> Result<()> {
        visit.epoch.guest(self.transaction).map(|guest| guest.shelves.release(self.courier))
    }
}
