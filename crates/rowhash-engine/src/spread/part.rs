//! One node's share of a program, with the memory that it draws on there.
//!
//! Invariants: a part never waits for memory, and never for the network while it has a lane. It gives way only
//! before it has sent any of the answer, and sends that no more than two waves ahead of the coordinator's use.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use rayon::prelude::*;
use rowhash_core::interrupt::Cause;
use rowhash_core::{NodeId, Result};
use rowhash_exec::{Host, Route, Share, Site, To};
use rowhash_plan::Program;
use serde::{Deserialize, Serialize};

use super::bookings::{BookingId, Holding, ViewId, gone};
use super::{Legs, Sender, adopt};
use crate::cursor::{Allowance, Attempt, Means};
use crate::remote::decode;
use crate::transaction::Rows;
use crate::{Database, lock};

/// Fewer bytes of packets are read before other threads would be of use.
const PARALLEL_BYTES_MIN: usize = 1 << 20;
/// Packets wait for their leg in up to one part in so many of the memory budget.
const WAITING_SHARE: usize = 32;

/// What each node is told, besides the program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub run: BookingId,

    pub view: ViewId,
    /// Those that have shards of the view.
    pub pinned: Vec<NodeId>,
    /// For each task, ascending.
    pub sites: Vec<(Site, NodeId)>,
    pub route: Arc<Route>,
    pub allowance: Option<Allowance>,
    /// How far ahead of the coordinator a node may be when it starts a wave.
    pub window_bytes: usize,
}

pub struct Part {
    this: Weak<Part>,
    order: Order,
    /// The coordinator's attempt goes on after its legs, to put the answer together.
    is_coordinator: bool,
    attempt: Arc<Attempt>,
    /// Locked while a leg runs, and `None` once the part has ended.
    share: Mutex<Option<Arc<Share>>>,
    /// The same, for packets that cannot wait for the lock.
    receiver: Weak<Share>,
    is_complete: AtomicBool,
    is_stopped: AtomicBool,
    /// Of the packets that are counted. `None` once the part has stopped, and has released them all.
    kept_bytes: Mutex<Option<usize>>,
    credit: Mutex<Credit>,
}

#[derive(Default)]
struct Credit {
    sent_bytes: usize,
    used_bytes: usize,
    wake: Option<Box<dyn FnOnce() + Send>>,
}

/// A packet that is counted as a part's memory.
struct Kept(Bytes, Weak<Part>);

/// This node's share of the program in an [`Itinerary`](super::Itinerary).
pub fn open(database: &Database, order: &[u8]) -> Result<Arc<dyn Legs>> {
    // The order begins with this, which is all that the coordinator needs to find its own.
    let (run, node) = (decode::<BookingId>(order)?, database.store().epoch().node);
    let room = match database.spread().find(run) {
        Some(Holding::Part(part)) if run.coordinator == node => {
            return Ok(part.upgrade().ok_or_else(gone)?);
        }
        _ if run.coordinator == node => return Err(gone()),
        Some(Holding::Room(means)) => Some(means),
        _ => None,
    };
    database.plan(|| {
        let (order, program) = decode::<(Order, Program)>(order)?;
        let rows = match order.pinned.contains(&node) {
            true => database.spread().rows(order.view)?,
            false => Rows::new(database, None, Vec::new(), Vec::new()),
        };
        let means = room.unwrap_or_else(|| Means::for_guest(database, order.allowance.clone()).into());
        Ok(Part::start(order, node, adopt(database, program), rows, Attempt::stoppable(&means))?.0 as _)
    })
}

impl Part {
    pub fn start(
        order: Order,
        node: NodeId,
        program: Arc<Program>,
        rows: Arc<Rows>,
        attempt: Arc<Attempt>,
    ) -> Result<(Arc<Self>, Arc<Share>)> {
        let &(site, _) = order.sites.iter().find(|(_, other)| *other == node).ok_or_else(gone)?;
        let share = Arc::new(Share::new(program, order.route.clone(), site, rows, attempt.clone()));
        let part = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            is_coordinator: order.run.coordinator == node,
            order,
            attempt,
            share: Some(share.clone()).into(),
            receiver: Arc::downgrade(&share),
            is_complete: false.into(),
            is_stopped: false.into(),
            kept_bytes: Some(0).into(),
            credit: Mutex::default(),
        });
        let database = &part.attempt.means.database;
        database.spread().hold(database, part.order.run, Holding::Part(Arc::downgrade(&part)));
        Ok((part, share))
    }

    pub fn note_used(&self, bytes: usize) {
        let mut credit = lock(&self.credit);
        credit.used_bytes = credit.used_bytes.max(bytes);
        self.wake_if_wanted(&mut credit);
    }

    /// As [`Legs::stop`], while the network still has the part. Its next leg or wave fails.
    pub fn halt(&self) {
        self.stop();
        self.note_used(usize::MAX);
    }

    fn wake_if_wanted(&self, credit: &mut Credit) {
        let is_wanted = credit.sent_bytes.saturating_sub(credit.used_bytes) < self.order.window_bytes;
        if let Some(wake) = credit.wake.take_if(|_| is_wanted) {
            wake();
        }
    }

    fn receive(&self, share: &Share, mut packets: Vec<Bytes>) -> Result<()> {
        let receive = |packet: Bytes| share.receive(&packet);
        let is_large = packets.iter().map(Bytes::len).sum::<usize>() >= PARALLEL_BYTES_MIN;
        match is_large && self.attempt.means.database.threads() > 1 {
            true => self.attempt.on_workers(&mut || packets.par_drain(..).try_for_each(receive)),
            false => packets.into_iter().try_for_each(receive),
        }
    }

    fn run_leg(&self, share: &Share, send: &Sender) -> Result<()> {
        let task_of = |site: Site| self.order.sites.binary_search_by_key(&site, |(site, _)| *site);
        share.run_leg(&|to, packet| {
            let to = match to {
                To::Site(site) => {
                    Some(task_of(site).expect("the route involves every site that is sent rows"))
                }
                To::Others => None,
            };
            send(to, self.keep(packet.into())?)
        })
    }

    /// Says whether the answer has ended.
    fn run_wave(&self, share: &Share, send: &Sender) -> Result<bool> {
        let (means, mut has_sent) = (&self.attempt.means, lock(&self.credit).sent_bytes > 0);
        if has_sent {
            means.grant.settle(true);
        }
        let packets = share.answer(means.wave_bytes().min(self.order.window_bytes))?;
        let is_complete = packets.is_none();
        for packet in packets.into_iter().flatten() {
            self.attempt.make_firm()?;
            lock(&self.credit).sent_bytes += packet.len();
            send(None, self.keep(packet.into())?)?;
            has_sent = true;
        }
        if has_sent {
            means.grant.settle(false);
        }
        Ok(is_complete)
    }
}

impl Legs for Part {
    fn keep(&self, packet: Bytes) -> Result<Bytes> {
        let mut kept_bytes = lock(&self.kept_bytes);
        *kept_bytes.as_mut().ok_or_else(gone)? += packet.len();
        let held = self.attempt.hold(packet.len());
        drop(kept_bytes);
        let kept = Kept(packet, self.this.clone());
        held.map(|()| Bytes::from_owner(kept))
    }

    fn waiting_bytes_max(&self) -> usize {
        self.attempt.means.database.memory_bytes() / WAITING_SHARE
    }

    fn take_early(&self, packets: Vec<Bytes>) -> Result<()> {
        let taken = self.attempt.means.database.plan(|| {
            let share = self.receiver.upgrade().ok_or_else(gone)?;
            packets.into_iter().try_for_each(|packet| share.receive(&packet))
        });
        taken.map_err(|error| if self.is_stopped.load(SeqCst) { gone() } else { error })
    }

    fn run(&self, leg: usize, packets: Vec<Bytes>, send: &Sender) -> Result<bool> {
        let (database, mut slot) = (&self.attempt.means.database, lock(&self.share));
        let has_ended = database.plan(|| {
            let share = slot.as_ref().ok_or_else(gone)?;
            self.receive(share, packets)?;
            if leg < self.order.route.crossings().len() {
                return self.run_leg(share, send).map(|()| true);
            }
            let is_complete = self.run_wave(share, send)?;
            self.is_complete.store(is_complete, SeqCst);
            slot.take_if(|_| is_complete);
            Ok(is_complete)
        });
        // It was not the session that was aborted.
        has_ended.map_err(|error| if self.is_stopped.load(SeqCst) { gone() } else { error })
    }

    fn when_wanted(&self, wake: Box<dyn FnOnce() + Send>) {
        let mut credit = lock(&self.credit);
        credit.wake = Some(wake);
        self.wake_if_wanted(&mut credit);
    }

    fn lacking_bytes(&self) -> Option<usize> {
        self.attempt.gave_way()
    }

    fn stop(&self) {
        let Means { database, watch, grant, .. } = &*self.attempt.means;
        if !self.is_complete.load(SeqCst) {
            self.is_stopped.store(true, SeqCst);
            self.attempt.stop();
            if !self.is_coordinator {
                watch.interrupt.raise(Cause::Aborted);
            }
        }
        if let Some(share) = lock(&self.share).take() {
            _ = database.plan(|| {
                drop(share);
                Ok(())
            });
        }
        self.attempt.release(lock(&self.kept_bytes).take().unwrap_or(0));
        if !self.is_coordinator {
            grant.settle(false);
        }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.stop();
        self.attempt.means.database.spread().remove(self.order.run);
    }
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(part) = self.1.upgrade()
            && let Some(kept_bytes) = lock(&part.kept_bytes).as_mut()
        {
            *kept_bytes -= self.0.len();
            part.attempt.release(self.0.len());
        }
    }
}
