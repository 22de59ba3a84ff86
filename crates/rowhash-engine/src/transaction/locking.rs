//! Takes a transaction's locks, as the statement's LOCKING modifiers adjust them.
//!
//! Invariant: a lock on a whole table is taken first on the lowest node that has any of it, in AMP order. The
//! first AMP there is thus a gatekeeper, at which two rivals for a table queue instead of each getting half of it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rowhash_amp::LockTarget;
use rowhash_core::{AmpId, Code, Error, Lifetime, LockMode, NodeId, Result, RowHash, TableDef, TableId};
use rowhash_plan::{self as plan, LockNeed, Locking, Object};
use xxhash_rust::xxh3::xxh3_64;

use super::Transaction;
use crate::database::Waiting;
use crate::remote::Request;
use crate::snapshot::{VOLATILE, listed_in, name_key};
use crate::store::{Claim, Demand};
use crate::{State, lock};

/// A session shows as blocked once another node has taken this long to grant a lock.
const BLOCKED_AFTER: Duration = Duration::from_millis(50);

type Place = (AmpId, LockTarget);

impl Transaction {
    /// Starts a statement with these modifiers, which hold until the next starts. Locks on what
    /// they name are taken now, in the order written.
    pub fn start_statement(&mut self, locking: &[Locking]) -> Result<()> {
        locking.clone_into(&mut self.locking);
        locking.iter().try_for_each(|modifier| match &modifier.target {
            plan::LockTarget::Database(name) => {
                self.lock_names(name, modifier.mode)?;
                self.tables_in(name).iter().try_for_each(|table| self.lock_in_service(table, modifier.mode))
            }
            plan::LockTarget::Table(table) => self.lock_in_service(table, modifier.mode),
            plan::LockTarget::Row | plan::LockTarget::RowOf(_) => Ok(()),
        })
    }

    /// Ask for READ to read; a modifier may turn that into ACCESS. It fails by name if any AMP is out of reach.
    pub fn lock_table(&self, table: &Arc<TableDef>, mode: LockMode) -> Result<()> {
        self.lock(LockNeed { table, hash: None, mode }).map(drop)
    }

    /// As [`Self::lock_table`], but it passes over AMPs that are down. It is for what reads no row.
    pub fn lock_in_service(&self, table: &Arc<TableDef>, mode: LockMode) -> Result<()> {
        let need = LockNeed { table, hash: None, mode };
        let (mode, nowait) = need.under(&self.locking);
        self.lock_whole(need, self.demand(mode, nowait, &table.name))?;
        self.require_unchanged(table)
    }

    /// As [`Self::lock_table`], for one row hash. Gives the AMP that owns it.
    pub fn lock_row(&self, table: &Arc<TableDef>, hash: u32, mode: LockMode) -> Result<AmpId> {
        self.lock(LockNeed { table, hash: Some(hash), mode })?;
        Ok(self.amp_map().of(table).amp_of(RowHash(hash)))
    }

    /// As [`Self::lock_row`] for each, with one request for each other node.
    pub fn lock_rows(&self, table: &Arc<TableDef>, hashes: &[u32], mode: LockMode) -> Result<()> {
        let (adjusted, nowait) = LockNeed { table, hash: None, mode }.under(&self.locking);
        self.lock_hashes(table, hashes, self.demand(adjusted, nowait, &table.name))
    }

    /// READ on a row hash or a whole table, for a foreign key. No modifier lowers it.
    pub fn lock_key(&self, table: &Arc<TableDef>, hash: Option<u32>) -> Result<()> {
        self.lock_as(LockNeed { table, hash, mode: LockMode::Read }, LockMode::Read, self.has_nowait())
    }

    pub fn lock_keys(&self, table: &Arc<TableDef>, hashes: &[u32]) -> Result<()> {
        self.lock_hashes(table, hashes, self.demand(LockMode::Read, self.has_nowait(), &table.name))
    }

    /// As [`Self::lock_rows`] and then [`Self::ask_all`], in one round trip, for hashes that are all on `node`. The
    /// request must begin with [`Claim::take`], and change nothing.
    pub fn ask_locked<R: Request>(
        &self,
        node: NodeId,
        table: &Arc<TableDef>,
        hashes: &[u32],
        mode: LockMode,
        request: impl FnOnce(Claim) -> R,
    ) -> Result<R::Reply> {
        let (mode, nowait) = LockNeed { table, hash: None, mode }.under(&self.locking);
        self.pass_gate()?;
        let places = self.row_places(table, hashes).collect::<Result<Vec<_>>>()?;
        let wanted = Vec::from_iter(places.into_iter().filter(|(_, target)| !self.holds_far(*target, mode)));
        let targets = Vec::from_iter(wanted.iter().map(|(_, target)| *target));
        let claim = self.demand(mode, nowait, &table.name).claim(wanted);
        let reply = self.ask_blocked(vec![(node, request(claim))]);
        // The request may have failed only because it met another definition.
        self.require_unchanged(table)?;
        let reply = reply?.remove(0);
        self.note_far(targets, mode);
        Ok(reply)
    }

    /// Keeps every other transaction from giving an object this name, or changing the one that has it.
    pub fn lock_name(&self, database: &str, name: &str) -> Result<()> {
        if database == VOLATILE {
            return self.pass_gate();
        }
        let target = LockTarget::Row(Demand::names_of(database), xxh3_64(&name_key(name)) as u32);
        self.lock_in_catalog(target, self.demand(LockMode::Exclusive, self.has_nowait(), name))
    }

    /// Locks all the names of a database, whether it exists or not. In any mode, nothing in it can then be
    /// created or dropped by another transaction.
    pub fn lock_names(&self, database: &str, mode: LockMode) -> Result<()> {
        let target = LockTarget::Table(Demand::names_of(database));
        self.lock_in_catalog(target, self.demand(mode, self.has_nowait(), database))
    }

    /// In the order in which tables are locked.
    pub fn tables_in(&self, database: &str) -> Vec<Arc<TableDef>> {
        let table =
            |object: &Object| if let Object::Table(table) = object { Some(table.clone()) } else { None };
        let mut tables: Vec<_> = self.snapshot().objects(database).filter_map(table).collect();
        tables.sort_by_key(|table| table.id);
        tables
    }

    /// Takes the locks to alter, rename or drop a table.
    pub fn lock_definition(&self, table: &Arc<TableDef>) -> Result<()> {
        self.lock_name(listed_in(table), &table.name)?;
        self.lock_in_service(table, LockMode::Exclusive)
    }

    /// Passes the [gate](crate::store::Gate), and fails if the epoch has ended.
    #[inline]
    pub(super) fn pass_gate(&self) -> Result<()> {
        if !self.has_entered.load(Ordering::Relaxed) {
            while !self.epoch.try_enter() {
                let watch = &self.context.watch;
                let _blocked = Waiting::new(watch, State::Blocked);
                self.epoch
                    .await_opening(&|| watch.interrupt.check().and_then(|()| self.store().require_lease()))?;
            }
            if self.has_entered.swap(true, Ordering::Relaxed) {
                self.epoch.leave();
            }
        }
        self.epoch.require_current()
    }

    pub fn has_modifiers(&self) -> bool {
        !self.locking.is_empty()
    }

    fn has_nowait(&self) -> bool {
        self.locking.iter().any(|modifier| modifier.nowait)
    }

    fn demand<'a>(&self, mode: LockMode, nowait: bool, name: &'a str) -> Demand<&'a str> {
        Demand { transaction: self.id, mode, nowait, name }
    }

    /// Gives the mode that the modifiers left.
    pub(super) fn lock(&self, need: LockNeed) -> Result<LockMode> {
        let (mode, nowait) = need.under(&self.locking);
        self.lock_as(need, mode, nowait).map(|()| mode)
    }

    fn lock_as(&self, need: LockNeed, mode: LockMode, nowait: bool) -> Result<()> {
        let (table, demand) = (need.table, self.demand(mode, nowait, &need.table.name));
        if let Some(hash) = need.hash {
            return self.lock_hashes(table, &[hash], demand);
        }
        if !self.epoch.is_whole() {
            self.amp_map().of(table).amps().try_for_each(|amp| self.far_node(table, amp).map(drop))?;
        }
        self.lock_whole(need, demand)?;
        self.require_unchanged(table)
    }

    fn lock_whole(&self, LockNeed { table, mode, .. }: LockNeed, demand: Demand<&str>) -> Result<()> {
        let (target, map) = (LockTarget::Table(table.id), self.amp_map().of(table));
        self.context.watch.activate(map.amps());
        if table.lifetime != Lifetime::Permanent {
            return self.lock_temporary(table, mode == LockMode::Exclusive, demand);
        }
        self.pass_gate()?;
        if self.epoch.nodes() == [self.epoch.node] {
            let mut amps = map.amps().filter(|&amp| self.epoch.local(amp).is_some());
            return amps.try_for_each(|amp| self.acquire((amp, target), demand));
        }
        if self.holds_far(target, demand.mode) {
            return Ok(());
        }
        // Past the gatekeeper only locks on rows can be in the way, so the other nodes are asked all at once.
        let mut shares = self.by_node(map.amps().map(|amp| (amp, target)));
        for (node, places) in
            [shares.pop_first(), shares.remove_entry(&self.epoch.node)].into_iter().flatten()
        {
            self.acquire_on(node, places, demand)?;
        }
        self.ask_blocked(shares.into_iter().map(|(node, places)| (node, demand.claim(places))).collect())?;
        self.note_far([target], demand.mode);
        Ok(())
    }

    fn lock_hashes(&self, table: &Arc<TableDef>, hashes: &[u32], demand: Demand<&str>) -> Result<()> {
        self.pass_gate()?;
        let mut places = self.row_places(table, hashes);
        if table.lifetime != Lifetime::Permanent {
            places.try_for_each(|place| place.map(drop))?;
            self.lock_temporary(table, false, demand)?;
        } else if self.epoch.nodes() == [self.epoch.node] {
            places.try_for_each(|place| self.acquire(place?, demand))?;
        } else {
            let mut places = places.collect::<Result<Vec<_>>>()?;
            places.retain(|(_, target)| !self.holds_far(*target, demand.mode));
            // One node after another, or two statements with the same rows could each get half of them.
            for (node, places) in self.by_node(places.into_iter()) {
                let far = Vec::from_iter(
                    places.iter().map(|(_, target)| *target).filter(|_| node != self.epoch.node),
                );
                self.acquire_on(node, places, demand)?;
                self.note_far(far, demand.mode);
            }
        }
        self.require_unchanged(table)
    }

    /// Each fails by name if its AMP is out of reach.
    fn row_places(&self, table: &TableDef, hashes: &[u32]) -> impl Iterator<Item = Result<Place>> {
        let map = self.amp_map().of(table);
        hashes.iter().map(move |&hash| {
            let amp = map.amp_of(RowHash(hash));
            self.context.watch.activate(Some(amp));
            if !self.epoch.is_whole() {
                self.far_node(table, amp)?;
            }
            Ok((amp, LockTarget::Row(table.id, hash)))
        })
    }

    /// Sessions share only the definition of a global temporary table, and nothing of a volatile one.
    fn lock_temporary(&self, table: &TableDef, is_defining: bool, demand: Demand<&str>) -> Result<()> {
        if matches!(table.lifetime, Lifetime::Volatile { .. }) {
            return self.pass_gate();
        }
        let mode = if is_defining { LockMode::Exclusive } else { LockMode::Access };
        self.lock_in_catalog(LockTarget::Table(table.id), Demand { mode, ..demand })
    }

    /// What is on no AMP is locked on the first that is in service.
    fn lock_in_catalog(&self, target: LockTarget, demand: Demand<&str>) -> Result<()> {
        self.pass_gate()?;
        let first = self.amp_map().amps().find_map(|amp| Some((amp, self.epoch.acting_node(amp)?)));
        let (amp, node) = first.ok_or_else(|| {
            Error::new(Code::AmpDown, "every AMP is down")
                .hint("Start the nodes that have them. DBC.AMPsV shows the state of each AMP.")
        })?;
        if node == self.epoch.node {
            self.acquire((amp, target), demand)?;
        } else if !self.holds_far(target, demand.mode) {
            self.acquire_on(node, vec![(amp, target)], demand)?;
            self.note_far([target], demand.mode);
        }
        Ok(())
    }

    pub fn require_unchanged(&self, table: &Arc<TableDef>) -> Result<()> {
        if self.with_snapshot(|snapshot| snapshot.holds(table)) {
            return Ok(());
        }
        let message = format!("table \"{}\" was changed by another transaction", table.name);
        Err(Error::new(Code::TableChanged, message).hint("Try again."))
    }

    /// It leaves out AMPs that are down.
    fn by_node(&self, places: impl Iterator<Item = Place>) -> BTreeMap<NodeId, Vec<Place>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for place in places {
            self.epoch.acting_node(place.0).inspect(|node| shares.entry(*node).or_default().push(place));
        }
        shares
    }

    fn acquire_on(&self, node: NodeId, places: Vec<Place>, demand: Demand<&str>) -> Result<()> {
        match node == self.epoch.node {
            true => places.into_iter().try_for_each(|place| self.acquire(place, demand)),
            false => self.ask_blocked(vec![(node, demand.claim(places))]).map(drop),
        }
    }

    #[inline]
    fn acquire(&self, place: Place, demand: Demand<&str>) -> Result<()> {
        lock(&self.state).locked.insert(place.0);
        let watch = &self.context.watch;
        let blocked = || Waiting::new(watch, State::Blocked);
        demand.acquire(&self.database, &self.epoch, place, blocked, || watch.interrupt.check())
    }

    fn ask_blocked<R: Request>(&self, requests: Vec<(NodeId, R)>) -> Result<Vec<R::Reply>> {
        let (watch, started, blocked) = (&self.context.watch, Instant::now(), OnceLock::new());
        self.ask_with(requests, &|| {
            if started.elapsed() > BLOCKED_AFTER {
                blocked.get_or_init(|| Waiting::new(watch, State::Blocked));
            }
            watch.interrupt.check()
        })
    }

    fn holds_far(&self, target: LockTarget, mode: LockMode) -> bool {
        let ((table, hash), far) = (key(target), lock(&self.far));
        [None, hash].iter().any(|hash| far.held.get(&(table, *hash)) >= Some(&mode))
    }

    fn note_far(&self, targets: impl IntoIterator<Item = LockTarget>, mode: LockMode) {
        lock(&self.far).held.extend(targets.into_iter().map(|target| (key(target), mode)));
    }
}

fn key(target: LockTarget) -> (TableId, Option<u32>) {
    match target {
        LockTarget::Table(table) => (table, None),
        LockTarget::Row(table, hash) => (table, Some(hash)),
    }
}
