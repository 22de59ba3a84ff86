//! What belongs to one session: its volatile tables, and its rows of global temporary tables.
//!
//! The rows are with AMPs of the session's own, under the same hash map as the database's. So they are
//! read, changed, rolled back and compacted as any others are, but nothing of them is logged.
//!
//! After a reconfiguration, the session's next transaction first moves them to AMPs under the new map.
//!
//! Invariant: one transaction at a time uses a workspace, so its rows need no locks.

mod disk;
mod home;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rowhash_amp::{Amp, AmpHandle, Change, TransactionId};
use rowhash_core::{AmpId, AmpMap, Code, Error, Lifetime, Result, TableDef, TableId};

use self::home::Home;
use crate::snapshot::{CatalogChange, Entry, Snapshot, Table, same};
use crate::store::Store;
use crate::store::space::{Kind, shard_bytes};
use crate::{Database, lock};

#[derive(Default)]
pub struct Workspace {
    /// Made for the first row.
    home: OnceLock<Home>,
    /// Whose space the rows take.
    user: OnceLock<String>,
    /// The tables that have had rows in them.
    filled: Mutex<BTreeMap<TableId, Arc<TableDef>>>,
    volatile: Mutex<Volatile>,
    /// Saves most sessions that lock.
    has_volatile: AtomicBool,
    volatile_bytes: AtomicU64,
}

#[derive(Default)]
struct Volatile {
    tables: BTreeMap<TableId, Table>,
    /// Those collected on the session's own rows.
    statistics: BTreeMap<TableId, Entry>,
    /// The committed catalog with both, and the version that it was made from.
    merged: Option<(u64, Arc<Snapshot>)>,
}

impl Workspace {
    /// The committed catalog, with the session's volatile tables.
    pub fn with_snapshot<T>(&self, store: &Store, look: impl FnOnce(&Arc<Snapshot>) -> T) -> T {
        if !self.has_volatile.load(Ordering::Relaxed) {
            return store.with_snapshot(look);
        }
        let (committed, Volatile { tables, statistics, merged }) =
            (store.snapshot(), &mut *lock(&self.volatile));
        merged.take_if(|(base, _)| *base != committed.version);
        let (_, merged) = merged.get_or_insert_with(|| {
            let mut snapshot = Snapshot::clone(&committed);
            tables.values().for_each(|table| snapshot.apply(&CatalogChange::Put(table.clone())));
            statistics.values().for_each(|entry| snapshot.apply(&CatalogChange::Entry(entry.clone())));
            (committed.version, snapshot.into())
        });
        look(merged)
    }

    /// The AMP for changes to a table that is not permanent.
    pub fn amp(self: &Arc<Self>, database: &Database, user: &str, amp: AmpId) -> Result<&Amp> {
        if self.home.get().is_none()
            && self.home.set(Home::new(database.store(), database.amp_map())?).is_ok()
        {
            self.user.get_or_init(|| user.into());
            database.add_workspace(self);
        }
        let outdated = || Error::new(Code::Restarted, "the AMPs were reconfigured during the transaction");
        self.amps().get(amp.index()).ok_or_else(outdated)
    }

    /// Puts the rows under `map`, before a transaction that has it. After an error they are as they were.
    #[inline]
    pub fn follow(&self, store: &Store, map: &Arc<AmpMap>) -> Result<()> {
        match self.home.get().map(Home::latest) {
            Some(home) if !home.map.places_like(map) => {
                let tables = Vec::from_iter(lock(&self.filled).values().cloned());
                home.move_to(Home::new(store, map.clone())?, &tables)
            }
            _ => Ok(()),
        }
    }

    /// Must come before a change to the table's rows.
    pub fn note_change(&self, table: &Arc<TableDef>) {
        lock(&self.filled).insert(table.id, table.clone());
    }

    /// The AMP with the table's rows, if they are here.
    pub fn amp_with(&self, table: TableId, amp: AmpId) -> Option<&Amp> {
        self.amps().get(amp.index()).filter(|_| lock(&self.filled).contains_key(&table))
    }

    /// Whether any are committed.
    pub fn has_rows(&self, table: TableId) -> bool {
        self.amps().iter().any(|amp| !amp.read(None, table).is_empty())
    }

    /// Also deletes the rows that do not outlast a commit, and those of tables that are not in `catalog`.
    pub fn prepare(&self, id: TransactionId, catalog: &Snapshot) -> Result<()> {
        for table in lock(&self.filled).values().filter(|table| !keeps_rows(table, catalog)) {
            self.amps().iter().try_for_each(|amp| amp.change(id, table, Change::Clear))?;
        }
        self.amps().iter().try_for_each(|amp| amp.prepare(id))
    }

    /// `catalog` is the one that was given to [`Self::prepare`].
    pub fn commit(&self, id: TransactionId, catalog: &Snapshot) {
        self.amps().iter().for_each(|amp| amp.commit(id, 0));
        lock(&self.filled).retain(|_, table| keeps_rows(table, catalog));
    }

    pub fn abort(&self, id: TransactionId) {
        self.amps().iter().for_each(|amp| amp.abort(id));
    }

    /// Commits changes to volatile tables' definitions.
    pub fn define(&self, changes: &[CatalogChange]) {
        let volatile = &mut *lock(&self.volatile);
        for change in changes {
            match change {
                CatalogChange::Put(table) => _ = volatile.tables.insert(table.def.id, table.clone()),
                CatalogChange::Drop(id) => _ = (volatile.tables.remove(id), volatile.statistics.remove(id)),
                CatalogChange::Entry(entry @ Entry::Statistics { table, .. }) => {
                    _ = volatile.statistics.insert(*table, entry.clone())
                }
                CatalogChange::Entry(_) => unreachable!("only tables and their statistics are volatile"),
            }
            volatile.merged.iter_mut().for_each(|(_, merged)| Arc::make_mut(merged).apply(change));
        }
        self.has_volatile
            .store(!volatile.tables.is_empty() || !volatile.statistics.is_empty(), Ordering::Relaxed);
    }

    /// No thread looks after these AMPs, so each commit gives them a turn. A failure loses nothing.
    pub fn maintain(&self) {
        self.amps().iter().for_each(|amp| _ = amp.maintain(false));
        self.volatile_bytes.store(self.bytes(Kind::Spool).sum(), Ordering::Relaxed);
    }

    /// What its volatile tables held at the last commit.
    pub fn volatile_bytes(&self) -> usize {
        self.volatile_bytes.load(Ordering::Relaxed) as usize
    }

    /// The committed bytes of one kind, on each AMP in turn.
    fn bytes(&self, kind: Kind) -> impl Iterator<Item = u64> {
        self.amps().iter().map(move |amp| {
            let filled = lock(&self.filled);
            let tables = filled.values().filter(|table| Kind::of(table) == kind);
            tables.map(|table| shard_bytes(&amp.read(None, table.id))).sum()
        })
    }

    fn amps(&self) -> &[Amp] {
        self.home.get().map_or(&[], |home| &home.latest().amps)
    }
}

impl Database {
    /// For each AMP, the committed bytes of one kind in all of a user's sessions.
    pub(crate) fn temporary_bytes(&self, user: &str, kind: Kind) -> Vec<u64> {
        let mut totals = vec![0; self.amp_map().amp_count()];
        for workspace in
            self.workspaces().iter().filter(|it| it.user.get().is_some_and(|own| same(own, user)))
        {
            // One that has been idle since a reconfiguration may have more AMPs.
            (0..totals.len())
                .cycle()
                .zip(workspace.bytes(kind))
                .for_each(|(amp, bytes)| totals[amp] += bytes);
        }
        totals
    }
}

fn keeps_rows(table: &TableDef, catalog: &Snapshot) -> bool {
    use Lifetime::{GlobalTemporary, Volatile};
    matches!(table.lifetime, Volatile { preserves_rows: true } | GlobalTemporary { preserves_rows: true })
        && (table.id.is_subtable() || catalog.tables.contains_key(&table.id))
}
