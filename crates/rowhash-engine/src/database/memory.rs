//! The one memory budget that all sessions share.
//!
//! A request holds a grant. It waits in the queue only while it holds nothing, and one that cannot grow does
//! without, gives way or overdraws.
//!
//! Invariant: no wait lasts for ever. Whoever is waited for is running and waits for nothing itself, or else
//! soon counts as stalled and is passed by.

mod spill;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, Result};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use self::spill::Spill;
use super::Options;
use super::queue::Queue;
use crate::lock;
use crate::monitor::Watch;

/// This much fits any limit, and is not worth a lock.
const FREE_BYTES: usize = 1 << 20;
/// A request of up to this, or a sixteenth of the limit, is small. Small ones pass the queue, and have an
/// eighth of the limit to themselves, on top of it.
const SMALL_BYTES_MAX: usize = 16 << 20;
/// A cursor or load that has not moved for this long may be waiting for those who wait for it.
const STALLED: Duration = Duration::from_secs(1);
/// When those that have not moved for this long hold more than the whole limit, waiting is given up.
const ABANDONED: Duration = Duration::from_secs(60);

pub struct Memory {
    limit: OnceLock<usize>,
    tickets: AtomicU64,
    /// By ticket.
    holders: Queue<Holders>,
    /// The rows that writes have in hand to sort, in bytes.
    sorting: Queue<usize>,
    /// What each user with a SPOOL limit has in use, by name.
    spools: Mutex<HashMap<String, Weak<AtomicUsize>>>,
    pub spill: Spill,
}

type Holders = HashMap<u64, Holder>;

#[derive(Clone, Copy)]
struct Holder {
    bytes: usize,
    /// `None` while it runs.
    idle_since: Option<Instant>,
}

impl Memory {
    pub fn new(options: &Options) -> Self {
        let limit = options.memory_bytes.map_or_else(OnceLock::new, OnceLock::from);
        Self {
            limit,
            tickets: 0.into(),
            holders: Queue::default(),
            sorting: Queue::default(),
            spools: Mutex::default(),
            spill: Spill::new(options),
        }
    }

    pub fn limit(&self) -> usize {
        *self.limit.get_or_init(|| machine_memory_bytes().map_or(usize::MAX, |bytes| bytes / 4 * 3))
    }

    /// The limit, unless the machine has yet to be asked for it, which is slow beside a small query.
    pub fn known_limit(&self) -> Option<usize> {
        self.limit.get().copied()
    }

    /// What requests, cursors and loads have reserved.
    pub fn reserved(&self) -> usize {
        self.holders
            .change(|line| line.shared.values().map(|holder| holder.bytes).fold(0, usize::saturating_add))
    }

    /// An empty one. Its place in the queue is set now.
    pub fn grant(self: &Arc<Self>) -> Grant {
        let ticket = self.tickets.fetch_add(1, Relaxed);
        Grant { memory: self.clone(), ticket, used: 0.into(), reserved: 0.into() }
    }

    /// Waits until a write may sort `bytes` of rows at a time, which takes twice that. A write cannot give way, so
    /// it waits only for others that sort, and they wait for nothing. Grants do the counting.
    pub fn turn_to_sort(&self, bytes: usize, watch: &Watch) -> Result<Option<Sorting<'_>>> {
        if self.is_small(2 * bytes) {
            return Ok(None);
        }
        self.sorting.wait(self.tickets.fetch_add(1, Relaxed), watch, |total| {
            (*total == 0 || *total + bytes <= self.limit() / 3).then(|| {
                *total += bytes;
                Some(Sorting { memory: self, bytes })
            })
        })
    }

    /// The count that all of a user's requests share.
    pub fn spool_of(&self, user: &str) -> Arc<AtomicUsize> {
        let mut spools = lock(&self.spools);
        spools.get(user).and_then(Weak::upgrade).unwrap_or_else(|| {
            let count = Arc::default();
            spools.retain(|_, count| count.strong_count() > 0);
            spools.insert(user.into(), Arc::downgrade(&count));
            count
        })
    }

    fn is_small(&self, bytes: usize) -> bool {
        bytes <= SMALL_BYTES_MAX.min(self.limit() / 16)
    }

    /// Whether `ticket` can have `bytes` in place of what it has.
    fn fits(&self, holders: &Holders, ticket: u64, bytes: usize) -> bool {
        let (limit, now) = (self.limit(), Instant::now());
        let (mut small, mut large, mut stalled) = (0_usize, 0_usize, 0_usize);
        let others = holders.iter().filter(|(other, _)| **other != ticket).map(|(_, holder)| *holder);
        for holder in others.chain([Holder { bytes, idle_since: None }]) {
            let total = match holder.bytes {
                _ if holder.is_idle_for(STALLED, now) => &mut stalled,
                bytes if self.is_small(bytes) => &mut small,
                _ => &mut large,
            };
            *total = total.saturating_add(holder.bytes);
        }
        let counted = [large, small.saturating_sub(limit / 8), stalled.saturating_sub(limit)];
        self.is_small(bytes) && small <= limit / 8
            || counted.into_iter().fold(0, usize::saturating_add) <= limit
    }
}

impl Holder {
    fn is_idle_for(self, time: Duration, now: Instant) -> bool {
        self.idle_since.is_some_and(|since| now.saturating_duration_since(since) >= time)
    }
}

/// A write's turn to sort, until it is dropped.
pub struct Sorting<'a> {
    memory: &'a Memory,
    bytes: usize,
}

impl Drop for Sorting<'_> {
    fn drop(&mut self) {
        self.memory.sorting.change(|line| line.shared -= self.bytes);
    }
}

/// One request's part of the budget.
pub struct Grant {
    memory: Arc<Memory>,
    ticket: u64,
    used: AtomicUsize,
    /// As among the holders, under whose lock it changes.
    reserved: AtomicUsize,
}

impl Grant {
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Waits until `bytes` can be reserved, or `share` of the limit if that is less. With nobody left to wait
    /// for, `least` will do. It must hold nothing.
    pub fn admit(&self, least: usize, bytes: usize, share: f64, watch: &Watch) -> Result<()> {
        if bytes <= FREE_BYTES {
            return Ok(());
        }
        let (memory, limit) = (&self.memory, self.memory.limit());
        let bytes = bytes.min((limit as f64 * share) as usize).max(least);
        if self.try_reserve(bytes) {
            return Ok(());
        }
        memory.holders.wait(self.ticket, watch, |holders| {
            let now = Instant::now();
            let is_alone =
                holders.values().all(|it| memory.is_small(it.bytes) || it.is_idle_for(STALLED, now));
            let mut sizes = [bytes].into_iter().chain(is_alone.then_some(least));
            if let Some(bytes) = sizes.find(|&bytes| memory.fits(holders, self.ticket, bytes)) {
                self.set(holders, bytes, None);
                return Some(Ok(()));
            }
            let abandoned = holders.values().filter(|holder| holder.is_idle_for(ABANDONED, now));
            (abandoned.map(|holder| holder.bytes).sum::<usize>() > limit).then(|| {
                let message = "no more spool space: results that nobody is reading hold all the memory";
                Err(Error::new(Code::OutOfSpool, message)
                    .hint("Close their cursors, or abort their sessions."))
            })
        })?
    }

    /// Counts more bytes whether or not they are to be had, and says whether they are.
    pub fn hold(&self, bytes: usize) -> bool {
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        if used <= FREE_BYTES.max(self.reserved.load(Relaxed)) {
            return true;
        }
        let limit = self.memory.limit();
        used <= limit
            && (self.try_reserve(limit.min(used + FREE_BYTES.max(used / 8))) || self.try_reserve(used))
    }

    pub fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Reserves what is in use and no more, even if that overdraws the budget. Until the next call, the
    /// grant is running or else idle.
    pub fn settle(&self, is_running: bool) {
        let bytes = Some(self.used()).filter(|&used| used > FREE_BYTES).unwrap_or(0);
        if bytes > 0 || self.reserved.load(Relaxed) > 0 {
            let idle_since = (!is_running).then(Instant::now);
            self.memory.holders.change(|line| self.set(&mut line.shared, bytes, idle_since));
        }
    }

    /// For an idle grant that is being emptied: gives back its memory in large steps.
    pub fn trim(&self) {
        if self.reserved.load(Relaxed).saturating_sub(self.used()) > SMALL_BYTES_MAX {
            self.settle(false);
        }
    }

    fn try_reserve(&self, bytes: usize) -> bool {
        let (memory, ticket) = (&self.memory, self.ticket);
        let is_small = memory.is_small(bytes);
        memory.holders.change(|line| {
            // One that has had its turn goes on growing, since it frees its memory by finishing.
            let reserved = self.reserved.load(Relaxed);
            let may_pass = is_small || !memory.is_small(reserved) || line.is_turn_of(ticket);
            let fits = may_pass && memory.fits(&line.shared, ticket, bytes);
            if fits {
                self.set(&mut line.shared, bytes.max(reserved), None);
            }
            fits
        })
    }

    fn set(&self, holders: &mut Holders, bytes: usize, idle_since: Option<Instant>) {
        self.reserved.store(bytes, Relaxed);
        match bytes {
            0 => holders.remove(&self.ticket),
            _ => holders.insert(self.ticket, Holder { bytes, idle_since }),
        };
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        *self.used.get_mut() = 0;
        self.settle(false);
    }
}

/// The machine's memory, or the limit of this process's cgroup if that is less.
fn machine_memory_bytes() -> Option<usize> {
    let (mut system, process) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, nothing);
    let cgroup = system.process(process).and_then(|process| process.cgroup_limits());
    let limits = cgroup.map(|limits| limits.total_memory).into_iter().chain([system.total_memory()]);
    limits.filter(|&bytes| bytes > 0).min()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use rowhash_core::interrupt::Cause;

    use super::*;

    #[test]
    fn large_sorts_take_turns_and_small_ones_pass() {
        // Being cancelled, it fails wherever it would wait.
        let options = Options { memory_bytes: Some(60 << 20), ..Options::default() };
        let (memory, watch) = (Memory::new(&options), Watch::default());
        watch.interrupt.raise(Cause::Cancelled);
        let turn = |mebibytes: usize| memory.turn_to_sort(mebibytes << 20, &watch);
        let (first, second) = (turn(10).unwrap(), turn(10).unwrap());
        assert!(turn(10).is_err() && turn(1).is_ok());
        drop(first);
        assert!(turn(10).is_ok() && turn(30).is_err());
        drop(second);
        assert!(turn(30).is_ok());
    }
}
