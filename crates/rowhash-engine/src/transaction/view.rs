//! The rows that one program reads, locked and then gathered from the AMPs. Those of other nodes are pinned there.
//!
//! Invariant: a view holds all of each committed transaction or none of it, under any lock.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowhash_amp::{LiveSegment, Shard, TransactionId};
use rowhash_core::{AmpId, LockMode, NodeId, Result, RowHash, TableDef, TableId};
use rowhash_exec::{Sink, Storage, Wave};
use rowhash_plan::steps::{Relation, Step};
use rowhash_plan::{Profile, Program};
use serde::{Deserialize, Serialize};

use super::Transaction;
use crate::cursor::{Means, Query, Venue};
use crate::spread::requests::Pin;
use crate::spread::{Booking, Tour, ViewId};
use crate::store::{Epoch, MomentId, Store};
use crate::workspace::Workspace;
use crate::{Database, look_up};

type Place = (TableId, AmpId);

/// Later changes, even by its own transaction, do not show in it.
pub struct View<'a> {
    transaction: &'a Transaction,
    rows: Arc<Rows>,
    /// On the other nodes that have any of its rows.
    pins: Option<Arc<Booking>>,
    /// The program, if its accesses have been given the rows that a unique index names.
    resolved: Option<Arc<Program>>,
}

/// One node's part of a view.
pub struct Rows {
    /// Ascending.
    places: Vec<Place>,
    shards: Vec<Shard>,
    /// These have the segments' files, and so go after them.
    _homes: (Option<Arc<Workspace>>, Database),
}

/// How a view keeps half a commit out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Timing {
    /// Its locks do.
    Locked,
    /// Its one node holds commits back while it gathers.
    Steady,
    At(MomentId),
}

impl Timing {
    /// The shards at this node's `places`. A temporary table that has never had a row is on no AMP at all.
    pub fn gather(
        self,
        store: &Store,
        epoch: &Arc<Epoch>,
        transaction: TransactionId,
        places: &[Place],
        temporary: impl Fn(TableId, AmpId) -> Option<Shard>,
    ) -> Result<Vec<Shard>> {
        let moment = if let Self::At(id) = self { Some(store.moment(epoch, id)?) } else { None };
        let shard = |&(table, amp): &Place| {
            temporary(table, amp).or_else(|| match &moment {
                Some(moment) => moment.shard(table, amp).cloned(),
                None => Some(epoch.local(amp)?.read(Some(transaction), table)),
            })
        };
        let gather = || places.iter().map(|place| shard(place).unwrap_or_default()).collect();
        Ok(if let Self::Steady = self { store.at_one_moment(places, gather) } else { gather() })
    }
}

impl Transaction {
    /// Takes [`Program::lock_needs`], and gathers what `program` reads.
    pub fn view(&self, program: &Program, target: Option<&Arc<TableDef>>) -> Result<View<'_>> {
        if !look_up::needs_entries(program) {
            return self.gather(program, target);
        }
        program.lock_needs(target).into_iter().try_for_each(|need| self.lock(need).map(drop))?;
        let mut program = self.database.plan(|| Ok(program.clone()))?;
        look_up::read_entries(self, &mut program)?;
        loop {
            let view = self.gather(&program, target)?;
            // An ACCESS lock does not keep an entry as it is.
            if !self.has_modifiers() || !look_up::read_entries(self, &mut program)? {
                return Ok(View { resolved: Some(program.into()), ..view });
            }
        }
    }

    fn gather(&self, program: &Program, target: Option<&Arc<TableDef>>) -> Result<View<'_>> {
        let (mut places, mut far, mut has_access) =
            (Vec::new(), BTreeMap::<NodeId, Vec<Place>>::new(), false);
        for need in program.lock_needs(target) {
            let (table, map) = (need.table, self.amp_map().of(need.table));
            let read = program.tables().map(|access| access.table.id);
            let subtables = Vec::from_iter(read.filter(|id| id.is_subtable() && id.base() == table.id));
            let mut add = |amp| {
                let places =
                    self.far_node(table, amp)?.map_or(&mut places, |node| far.entry(node).or_default());
                places.extend(subtables.iter().chain([&table.id]).map(|&id| (id, amp)));
                Ok(())
            };
            match need.hash {
                Some(hash) => add(map.amp_of(RowHash(hash))),
                None => map.amps().try_for_each::<_, Result<()>>(add),
            }?;
            has_access |= self.lock(need)? == LockMode::Access;
        }
        for places in far.values_mut().chain([&mut places]) {
            places.sort_unstable();
            places.dedup();
        }
        // Only the replicated log can give several nodes one moment.
        let has_own = || places.iter().any(|&(table, amp)| self.temporary_shard(table, amp).is_none());
        let timing = match has_access {
            false => Timing::Locked,
            true if far.is_empty() || far.len() == 1 && !has_own() => Timing::Steady,
            true => {
                let tables =
                    BTreeSet::from_iter(far.values().flatten().chain(&places).map(|(table, _)| *table));
                Timing::At(self.pin(Some(tables.into_iter().collect()))?)
            }
        };
        let pins = (!far.is_empty()).then(|| self.pin_far(far, timing)).transpose()?;
        let temporary = |table, amp| self.temporary_shard(table, amp);
        let shards = timing.gather(self.store(), &self.epoch, self.id, &places, temporary)?;
        let rows = Rows::new(&self.database, Some(self.context.workspace.clone()), places, shards);
        Ok(View { transaction: self, rows, pins, resolved: None })
    }

    /// Runs `work` on the database's threads. It must not wait for a lock.
    pub fn on_workers<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.database.run_for(&self.context.watch, work)
    }

    fn pin_far(&self, far: BTreeMap<NodeId, Vec<Place>>, timing: Timing) -> Result<Arc<Booking>> {
        let booking = Booking::new(&self.database, self.epoch.node, far.keys().copied().collect());
        let pin = |(node, places)| (node, Pin { view: booking.id, transaction: self.id, places, timing });
        self.ask_all(far.into_iter().map(pin).collect())?;
        Ok(booking.into())
    }
}

impl View<'_> {
    /// By which other nodes find their [shards](crate::spread::pinned), until it is dropped.
    pub fn id(&self) -> ViewId {
        self.pins.as_ref().map_or(ViewId::NONE, |pins| pins.id)
    }

    /// `program`, yet to run. It needs the transaction no more.
    pub fn query(&self, program: Cow<Program>) -> Result<Query> {
        let Transaction { database, epoch, .. } = self.transaction;
        let program = match (&self.resolved, program) {
            (Some(resolved), _) => resolved.clone(),
            (None, Cow::Owned(program)) => program.into(),
            // A copy recurses as deeply as planning does.
            (None, Cow::Borrowed(program)) => database.plan(|| Ok(program.clone()))?.into(),
        };
        let venue = match self.pins.clone() {
            None => Venue::Here,
            Some(pins) if pins.nodes.len() == 1 && self.rows.places.is_empty() && !has_listing(&program) => {
                Venue::There(pins)
            }
            Some(pins) => Venue::Several(database.plan(|| Ok(Tour::new(epoch, pins, &program).into()))?),
        };
        Ok(Query::new(Means::new(self.transaction), program, self.rows.clone(), venue))
    }

    /// Runs `program`, and gives `sink` its rows from any thread and in no order. It may wait its turn. The
    /// sink must use no parallel iterator.
    pub fn run(&self, program: &Program, sink: &Sink) -> Result<Profile> {
        let mut query = self.query(Cow::Borrowed(program))?;
        query.compute(Wave::Into(sink))?;
        Ok(query.profile().expect("the wave took all the rows").clone())
    }

    /// As [`Self::run`], but the caller's thread gives `sink` the rows in the answer's order.
    pub fn run_in_order(&self, program: &Program, sink: &Sink) -> Result<()> {
        let mut query = self.query(Cow::Borrowed(program))?;
        std::iter::from_fn(|| query.fetch().transpose()).try_for_each(|chunk| sink(chunk?))
    }
}

/// A listing's rows are only on this node.
fn has_listing(program: &Program) -> bool {
    program.steps.iter().flat_map(Step::inputs).any(|input| matches!(input.relation, Relation::Values(..)))
}

impl Rows {
    pub fn new(
        database: &Database,
        workspace: Option<Arc<Workspace>>,
        places: Vec<Place>,
        shards: Vec<Shard>,
    ) -> Arc<Self> {
        Arc::new(Self { places, shards, _homes: (workspace, database.clone()) })
    }

    pub fn get(&self, table: TableId, amp: AmpId) -> Option<&Shard> {
        Some(&self.shards[self.places.binary_search(&(table, amp)).ok()?])
    }
}

/// It has no rows for the AMPs of other nodes.
impl Storage for View<'_> {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment] {
        self.rows.shard(table, amp)
    }
}

impl Storage for Rows {
    fn shard(&self, table: TableId, amp: AmpId) -> &[LiveSegment] {
        self.get(table, amp).map_or(&[], |shard| shard)
    }
}
