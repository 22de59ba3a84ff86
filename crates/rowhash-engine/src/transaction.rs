//! A transaction: the locks it holds, the AMPs it has changed, and its own view of the catalog.
//!
//! A statement locks, *then* reads its shards. Every `lock_*` and [`Transaction::view`] may wait,
//! so they belong on the caller's thread; the rest may be called from any thread. They fail with
//! [`Code::TableChanged`] if the definition given is no longer the table's, and the statement must
//! then be bound again. It has changed nothing yet, since a table that is locked stays as it is.
//!
//! Invariant: no lock is released before the changes are visible or forgotten.

mod catalog;
mod locking;
mod remote;
mod rows;
pub mod space;
mod view;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use rowhash_amp::TransactionId;
use rowhash_core::browse::Spellings;
use rowhash_core::{AmpId, AmpMap, Code, Lifetime, Result, TableDef, TableId};

pub use self::catalog::StatementCatalog;
use self::remote::Far;
use self::space::Charge;
pub use self::space::Limit;
pub use self::view::{Rows, Timing, View};
use rowhash_plan::{Locking, SessionState};

use crate::estimates::Estimates;
use crate::monitor::Watch;
use crate::snapshot::{CatalogChange, Entry, Snapshot, Table};
use crate::statistics::Statistics;
use crate::store::state::{Decision, Edit};
use crate::store::{Epoch, Store};
use crate::workspace::Workspace;
use crate::{Database, lock};

/// Dropping it rolls it back.
pub struct Transaction {
    /// Before the database, in whose directory its workspace has files.
    pub context: Context,
    epoch: Arc<Epoch>,
    database: Database,
    id: TransactionId,
    /// The modifiers of the statement that is running.
    locking: Vec<Locking>,
    state: Mutex<State>,
    far: Mutex<Far>,
    /// It has passed the gate, as it must before its first lock.
    has_entered: AtomicBool,
    /// Made by its first catalog query.
    pub spellings: Option<Spellings>,
}

/// What the session tells its transaction before each statement.
#[derive(Clone, Default)]
pub struct Context {
    pub session: Arc<SessionState>,
    /// When the request began, in microseconds since 1970-01-01 UTC.
    pub now: i64,
    pub workspace: Arc<Workspace>,
    pub watch: Arc<Watch>,
}

pub fn clock() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

#[derive(Default)]
struct State {
    /// On this node.
    locked: AmpSet,
    /// Ascending, and on whichever node. A subtable counts as its table.
    changed: Vec<(AmpId, TableId)>,
    /// How many times it has changed rows.
    changes: u64,
    charges: Vec<Charge>,
    /// Whether it has changed rows in the workspace.
    has_temporary_rows: bool,
    definitions: Vec<CatalogChange>,
    volatile_definitions: Vec<CatalogChange>,
    /// The catalog with both kinds of definitions, and the version that it was made from.
    draft: Option<(u64, Arc<Snapshot>)>,
    /// Tables emptied and not filled since, whose statistics are out of date.
    cleared: BTreeSet<TableId>,
    /// The statistics from before tables were emptied and filled again, which a rollback puts back.
    replaced: Vec<(Arc<Estimates>, Statistics)>,
    /// Tables whose statistics have grown enough to be saved with the commit.
    measured: Vec<TableId>,
}

/// Most transactions touch one AMP, and that takes no allocation.
#[derive(Default)]
enum AmpSet {
    #[default]
    Empty,
    One(AmpId),
    Sorted(Vec<AmpId>),
}

impl AmpSet {
    fn insert(&mut self, amp: AmpId) {
        let Err(at) = self.as_slice().binary_search(&amp) else { return };
        match self {
            Self::Empty => *self = Self::One(amp),
            Self::One(other) => *self = Self::Sorted(vec![amp.min(*other), amp.max(*other)]),
            Self::Sorted(amps) => amps.insert(at, amp),
        }
    }

    fn as_slice(&self) -> &[AmpId] {
        match self {
            Self::Empty => &[],
            Self::One(amp) => std::slice::from_ref(amp),
            Self::Sorted(amps) => amps,
        }
    }
}

impl Transaction {
    /// One that belongs to no session.
    pub fn begin(database: &Database) -> Self {
        Self::begin_in(database, Context { now: clock(), ..Context::default() })
    }

    /// As [`Self::begin`], for work that cannot be run again. It waits for the end of a planned change.
    pub fn begin_entered(database: &Database) -> Result<Self> {
        Self::begin(database).entered()
    }

    /// It or, if that is blank and a new epoch comes first, another in its place, past the gate.
    pub fn entered(mut self) -> Result<Self> {
        loop {
            self.store().await_lease(&|| self.context.watch.interrupt.check())?;
            let is_blank = self.is_blank();
            match self.pass_gate() {
                Err(error) if error.code() == Code::Restarted && is_blank => {
                    self = Self::begin_in(&self.database, self.context.clone());
                    self.context.workspace.follow(self.store(), self.amp_map())?;
                }
                entered => return entered.map(|()| self),
            }
        }
    }

    pub fn begin_in(database: &Database, context: Context) -> Self {
        let id = database.store().next_transaction();
        Self {
            epoch: database.store().epoch(),
            database: database.clone(),
            id,
            context,
            locking: Vec::new(),
            state: Mutex::default(),
            far: Mutex::default(),
            has_entered: false.into(),
            spellings: None,
        }
    }

    pub fn id(&self) -> TransactionId {
        self.id
    }

    pub fn epoch(&self) -> &Arc<Epoch> {
        &self.epoch
    }

    pub fn amp_map(&self) -> &Arc<AmpMap> {
        self.epoch.map()
    }

    /// Must come before each change to a table's rows, here or on another node.
    pub fn note_change(&self, amp: AmpId, table: &Arc<TableDef>, is_cleared: bool) {
        let mut state = lock(&self.state);
        state.changes += 1;
        if table.lifetime == Lifetime::Permanent {
            let change = (amp, table.id.base());
            if let Err(at) = state.changed.binary_search(&change) {
                state.changed.insert(at, change);
            }
        } else {
            state.has_temporary_rows = true;
            self.context.workspace.note_change(table);
        }
        if is_cleared {
            state.cleared.insert(table.id);
        }
    }

    pub fn session(&self) -> &SessionState {
        &self.context.session
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn store(&self) -> &Store {
        self.database.store()
    }

    /// Whether it has neither locked nor changed anything.
    pub fn is_blank(&self) -> bool {
        !self.has_entered.load(Ordering::Relaxed) && self.changes() == 0
    }

    /// Must follow whatever it has read, before anybody is told of that. It fails if its locks may have been void.
    #[inline]
    pub fn confirm(&self) -> Result<()> {
        if self.has_entered.load(Ordering::Relaxed) { self.store().confirm(&self.epoch) } else { Ok(()) }
    }

    /// Grows whenever it changes rows or definitions.
    pub fn changes(&self) -> u64 {
        let state = lock(&self.state);
        state.changes + (state.definitions.len() + state.volatile_definitions.len()) as u64
    }

    /// Lets `add` tell a table's statistics of new rows, under a mutex. A rollback does not undo it:
    /// only estimates rest on statistics, and they are scaled to the rows that the table has.
    pub fn note_statistics(&self, table: TableId, add: impl FnOnce(&mut Statistics)) {
        let snapshot = self.snapshot();
        let (estimates, mut state) = (&snapshot.tables[&table].estimates, lock(&self.state));
        if state.cleared.remove(&table) {
            state.replace_statistics(&snapshot.tables[&table]);
        }
        if estimates.update(add) && !state.measured.contains(&table) {
            state.measured.push(table);
        }
    }

    /// Makes the changes durable, then visible. It waits for the disk and the other nodes, on the caller's thread, and no
    /// interrupt stops it.
    pub fn commit(self) -> Result<()> {
        let (store, workspace, mut guard) = (self.store(), &self.context.workspace, lock(&self.state));
        let state = &mut *guard;
        let is_durable = !state.changed.is_empty() || !state.definitions.is_empty();
        if !is_durable && !state.has_temporary_rows && state.volatile_definitions.is_empty() {
            return Ok(());
        }
        let (draft, committing) = (state.draft.take(), store.space.committing());
        let snapshot = || match &draft {
            Some((_, draft)) => draft.clone(),
            None => workspace.with_snapshot(store, Arc::clone),
        };
        let table = |id: &TableId| snapshot().tables.get(id).cloned();
        // The workspace can fail only in preparing, so it commits whenever the database does.
        let prepared = state.has_temporary_rows.then(snapshot);
        prepared.iter().try_for_each(|catalog| workspace.prepare(self.id, catalog))?;
        for table in std::mem::take(&mut state.cleared).iter().filter_map(table) {
            state.replace_statistics(&table);
            // The other nodes still have the old ones.
            if store.is_member() && !state.measured.contains(&table.def.id) {
                state.measured.push(table.def.id);
            }
        }
        if is_durable {
            let measured =
                state.measured.iter().filter_map(table).filter(|it| it.def.lifetime == Lifetime::Permanent);
            let measured = measured.map(|table| Edit::Measure(table.def.id, table.estimates.to_save()));
            let edits = Vec::from_iter(state.definitions.iter().map(Edit::of).chain(measured));
            // From here on it is the store that aborts, since it alone knows when that is safe.
            self.commit_durably(std::mem::take(&mut state.changed), edits)?;
            self.database.start_maintenance();
        }
        state.replaced.clear();
        if !state.volatile_definitions.is_empty() {
            workspace.define(&state.volatile_definitions);
        }
        if let Some(catalog) = prepared {
            workspace.commit(self.id, &catalog);
        }
        state.charges.drain(..).for_each(Charge::book);
        drop(committing);
        for change in &state.definitions {
            if let CatalogChange::Entry(Entry::NoDatabase(name)) = change {
                store.space.close_accounts(name);
            }
        }
        if std::mem::take(&mut state.has_temporary_rows) {
            workspace.maintain();
        }
        Ok(())
    }

    fn commit_durably(&self, changed: Vec<(AmpId, TableId)>, edits: Vec<Edit>) -> Result<()> {
        let (store, epoch) = (self.store(), &self.epoch);
        match changed[..] {
            [(amp, _), ..]
                if !store.is_member() && edits.is_empty() && changed.iter().all(|it| it.0 == amp) =>
            {
                store.commit_alone(epoch, self.id, amp, changed.iter().map(|(_, table)| *table))
            }
            _ => {
                self.commit_amps(Decision { changed, edits, ..Decision::new(epoch.topology.epoch, self.id) })
            }
        }
    }
}

impl State {
    /// Empties a table's statistics, until a rollback.
    fn replace_statistics(&mut self, Table { def, estimates }: &Table) {
        let old = estimates.replace(Statistics::empty(def));
        if !self.replaced.iter().any(|(replaced, _)| Arc::ptr_eq(replaced, estimates)) {
            self.replaced.push((estimates.clone(), old));
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let (state, epoch, id) =
            (self.state.get_mut().unwrap_or_else(PoisonError::into_inner), &self.epoch, self.id);
        state.changed.iter().filter_map(|&(amp, _)| epoch.local(amp)).for_each(|amp| amp.abort(id));
        if state.has_temporary_rows {
            self.context.workspace.abort(id);
        }
        state.charges.clear();
        state.replaced.drain(..).for_each(|(estimates, old)| _ = estimates.replace(old));
        let far = self.far.get_mut().unwrap_or_else(PoisonError::into_inner);
        // Its decision may yet be applied, so its locks last as long as the epoch.
        if !far.is_in_doubt {
            // The gatekeeper goes last, so that whoever it lets through need not wait again.
            let locks = state.locked.as_slice().iter().rev().filter_map(|&amp| epoch.locks(amp));
            locks.for_each(|locks| locks.release_all(id));
            if !far.enlisted.is_empty() {
                let far = std::mem::take(far);
                self.end_guests(&far);
            }
        }
        if *self.has_entered.get_mut() {
            self.epoch.leave();
        }
    }
}
