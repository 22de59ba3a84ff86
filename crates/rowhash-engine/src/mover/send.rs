//! One round at the source: each AMP that this node acts for sends its rows to the copies that are to have them.
//!
//! Invariant: after a round, those copies have exactly their rows of the pinned shards, with the same row IDs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rowhash_amp::{Delta, Export, RowId, Shard};
use rowhash_core::{AmpId, HashRange, NodeId, Result, TableDef, TableId};

use super::job::{Goal, Job};
use super::requests::{Compare, Deliver};
use super::rows::{Leaves, Picked, Piece, sort_out, windows};
use super::{permanent_tables, with_subtables};
use crate::database::catch_panic;
use crate::remote::Request;
use crate::topology::{CopyId, Standing, Tally, Topology};
use crate::{Database, lock};

/// They mostly wait for disks and for other nodes. Each holds a parcel and the positions in a window.
const THREADS_MAX: usize = 4;
/// A digest takes 8 bytes, and one that differs has about this many rows sent.
const LEAF_ROWS: usize = 16;
const LEAVES_MAX: usize = 1 << 17;
const DELETED_ROWS_MAX: usize = 1 << 19;

/// A copy that is to get rows.
#[derive(Clone, Copy)]
struct Taker {
    copy: CopyId,
    node: NodeId,
    is_primary: bool,
}

/// What one AMP has to do about one table.
struct Task<'a> {
    database: &'a Database,
    job: &'a Job,
    topology: &'a Topology,
    /// The table's place among them all, from 1, and its id. A subtable has its table's.
    family: (u64, TableId),
    table: Arc<TableDef>,
    from: AmpId,
    shard: Shard,
    /// The rows that have left their segments since the last round, or `None` in the first.
    gone: Option<Vec<Piece>>,
    come: Vec<Piece>,
}

/// Gives the number of rows that it had to look at, and does nothing if that is over `rows_max`. `stocked` are
/// the copies out of service that had rows when the job began.
pub fn round(database: &Database, job: &Job, stocked: &BTreeSet<CopyId>, rows_max: usize) -> Result<usize> {
    let (topology, counts) = (database.store().topology(), &database.mover().counts);
    let (tables, mut tasks) = (permanent_tables(database.store()), Vec::new());
    let mut pinned = lock(&job.pinned);
    let mut next_pinned = BTreeMap::new();
    for (place, family) in (1..).zip(&tables) {
        for table in with_subtables(family) {
            for (from, amp) in job.epoch.amps() {
                let (shard, before) = (amp.read(None, table.id), pinned.get(&(from, table.id)));
                let gone = before.map(|before| Piece::difference(before, &shard));
                let come = Piece::difference(&shard, before.map_or(&[], |before| before));
                let (family, table) = ((place, family.id), table.clone());
                let task =
                    Task { database, job, topology: &topology, family, table, from, shard, gone, come };
                if job.goal.run().is_none() && task.takers(from).next().is_none() {
                    continue;
                }
                next_pinned.insert((from, task.table.id), task.shard.clone());
                if task.rows() > 0 || task.gone.is_none() && !stocked.is_empty() {
                    tasks.push(task);
                }
            }
        }
    }
    let rows = tasks.iter().map(Task::rows).sum();
    if rows > rows_max {
        return Ok(rows);
    }
    lock(counts).moved.tables = tables.len() as u64;
    in_parallel(&tasks, Task::count)?;
    in_parallel(&tasks, |task| {
        lock(counts).reach_table(task.family.0 - 1);
        task.run(stocked)
    })?;
    lock(counts).moved.tables_done = tables.len() as u64;
    *pinned = next_pinned;
    Ok(rows)
}

impl Task<'_> {
    fn rows(&self) -> usize {
        Piece::count(&self.come) + self.gone.as_deref().map_or(0, Piece::count)
    }

    /// The copies that lack the rows which go from this AMP to `amp`.
    fn takers(&self, amp: AmpId) -> impl Iterator<Item = Taker> {
        let present = &self.topology.layout.amps[self.from.index()];
        let copies = self.job.next.amps[amp.index()].iter().zip([true, false]);
        let lacking = copies.filter(move |&(copy, is_primary)| {
            let standing = present.iter().find(|it| it.id == copy.id).map(|it| &it.standing);
            match (&self.job.goal, standing) {
                (Goal::Target(_), standing) => {
                    standing.is_none() && (is_primary || self.table.has_fallback())
                }
                // Rows of a NO FALLBACK table cannot change while their one copy is away.
                (Goal::CatchUp(copies), _) if !copies.contains(&copy.id) || !self.table.has_fallback() => {
                    false
                }
                (Goal::CatchUp(_), Some(Standing::Behind(missed))) => missed.contains(&self.family.1),
                (Goal::CatchUp(_), standing) => standing == Some(&Standing::New),
            }
        });
        lacking.map(move |(copy, is_primary)| Taker { copy: copy.id, node: copy.node, is_primary })
    }

    fn tally(&self, taker: Taker, change: impl FnOnce(&mut Tally)) {
        let moved = &mut lock(&self.database.mover().counts).moved;
        change(if taker.is_primary { &mut moved.primary } else { &mut moved.fallback });
    }

    /// Adds a first round's rows to those that are to move.
    fn count(&self) -> Result<()> {
        for window in windows(&self.come)?.into_iter().filter(|_| self.gone.is_none()) {
            self.job.require_wanted(self.database)?;
            for (amp, picked) in sort_out(&self.come, window, &self.job.next.map.of(&self.table))? {
                self.takers(amp)
                    .for_each(|taker| self.tally(taker, |tally| tally.to_move += picked.len() as u64));
            }
        }
        Ok(())
    }

    fn run(&self, stocked: &BTreeSet<CopyId>) -> Result<()> {
        if self.gone.is_none() && self.job.next.map.places_like(self.job.epoch.map()) {
            let takers = Vec::from_iter(self.takers(self.from));
            if takers.iter().all(|taker| !stocked.contains(&taker.copy)) {
                return takers.into_iter().try_for_each(|taker| self.ship(taker));
            }
        }
        let map = self.job.next.map.of(&self.table);
        for window in windows(self.come.iter().chain(self.gone.iter().flatten()))? {
            self.job.require_wanted(self.database)?;
            let mut come = sort_out(&self.come, window, &map)?;
            let mut gone = sort_out(self.gone.as_deref().unwrap_or_default(), window, &map)?;
            for amp in map.amps() {
                let takers = Vec::from_iter(self.takers(amp));
                let [come, gone] = [&mut come, &mut gone].map(|rows| rows.remove(&amp).unwrap_or_default());
                if self.gone.is_none() {
                    let (stocked, empty): (Vec<_>, _) =
                        takers.iter().partition(|taker| stocked.contains(&taker.copy));
                    self.insert(&come, &empty)?;
                    stocked.into_iter().try_for_each(|taker| self.repair(&come, window, taker))?;
                } else if !takers.is_empty() {
                    self.follow(gone, come, &takers)?;
                }
            }
        }
        Ok(())
    }

    /// Where every row goes to one copy, files can go as they are.
    fn ship(&self, taker: Taker) -> Result<()> {
        for live in self.shard.iter() {
            for delta in Export::inserting(&self.table, [live.clone()]) {
                self.deliver(taker, delta?.1)?;
            }
            self.tally(taker, |tally| tally.moved += live.len() as u64);
        }
        Ok(())
    }

    /// Sends only the rows in the leaves where the copy differs, which it has emptied.
    fn repair(&self, rows: &Picked, window: HashRange, taker: Taker) -> Result<()> {
        let leaves = Leaves::of(rows, &self.table, window, (rows.len() / LEAF_ROWS).clamp(1, LEAVES_MAX))?;
        let (job, copy, table, from) = (self.job.id, taker.copy, self.table.clone(), self.from);
        let (window, sums) = ((window.first, window.last), leaves.sums.clone());
        let differs = self.ask(taker, Compare { job, copy, table, from, window, sums })?;
        let lacking = rows.keep_hashes(|hash| differs[leaves.leaf(hash)]);
        self.tally(taker, |tally| {
            tally.to_move = tally.to_move.saturating_sub((rows.len() - lacking.len()) as u64)
        });
        self.insert(&lacking, &[taker])
    }

    /// A row that compaction has only put in another segment is in both `gone` and `come`, and needs nothing.
    fn follow(&self, mut gone: Picked, mut come: Picked, takers: &[Taker]) -> Result<()> {
        if !gone.is_empty() && !come.is_empty() {
            let (mut before, mut same) = (Vec::with_capacity(gone.len()), Vec::<RowId>::new());
            gone.digests(&self.table, |id, digest| before.push((id, digest)))?;
            before.sort();
            come.digests(&self.table, |id, digest| {
                same.extend(before.binary_search(&(id, digest)).ok().map(|_| id))
            })?;
            same.sort();
            (gone, come) = (gone.without(&same)?, come.without(&same)?);
        }
        for ids in gone.ids()?.chunks(DELETED_ROWS_MAX) {
            takers.iter().try_for_each(|&taker| self.deliver(taker, Delta::Delete(ids.into())))?;
        }
        takers.iter().for_each(|&taker| self.tally(taker, |tally| tally.to_move += come.len() as u64));
        self.insert(&come, takers)
    }

    fn insert(&self, rows: &Picked, takers: &[Taker]) -> Result<()> {
        if takers.is_empty() {
            return Ok(());
        }
        rows.parcels(&self.table, &mut |parcel| {
            let rows = parcel.len() as u64;
            for (&taker, parcel) in takers.iter().zip(std::iter::repeat_n(parcel, takers.len())) {
                self.deliver(taker, Delta::Insert(parcel))?;
                self.tally(taker, |tally| tally.moved += rows);
            }
            Ok(())
        })
    }

    fn deliver(&self, taker: Taker, delta: Delta) -> Result<()> {
        let (job, table, is_first) = (self.job.id, self.table.clone(), self.gone.is_none());
        self.ask(taker, Deliver { job, copy: taker.copy, table, delta, is_first })
    }

    fn ask<R: Request>(&self, taker: Taker, request: R) -> Result<R::Reply> {
        let patience = || self.job.require_wanted(self.database);
        patience()?;
        self.database.ask(&self.job.epoch, taker.node, request, &patience)
    }
}

/// Takes the items in order, on a few threads of its own, and stops at the first error.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let take = || items.get(next.fetch_add(1, Ordering::Relaxed));
    let turns = || {
        catch_panic(|| std::iter::from_fn(take).try_for_each(&work))
            .inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let helpers = (1..items.len().min(THREADS_MAX))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, turns).ok());
        let helpers = Vec::from_iter(helpers);
        turns()?;
        helpers.into_iter().try_for_each(|helper| helper.join().expect("a helper catches its panics"))
    })
}
