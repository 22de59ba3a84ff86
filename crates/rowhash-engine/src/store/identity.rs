//! Numbers that are never handed out twice: identity values, and the ids of tables and of transactions.
//!
//! A node draws identity values from a *block* that it has reserved by a command. That runs ahead of the draws
//! by as much as has been drawn lately, so a bulk insert seldom waits and a crash leaves a gap in proportion.
//! Outside a cluster a checkpoint gives back the rest, so closing leaves none.
//!
//! Invariant: a reservation is durable before any draw under it is handed out.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use rowhash_amp::TransactionId;
use rowhash_core::{Result, TableId};

use super::state::{Action, State, TABLE_IDS};
use super::{Own, Record, Store, read};
use crate::lock;
use crate::transaction::clock;

const AHEAD_MIN: u64 = 32;
/// In a cluster, where what one node has reserved is a gap in the values of the others.
const AHEAD_SHARED_MAX: u64 = 100_000;

/// In a cluster a transaction's id is a *tick* and then its node. Ticks follow the clock, so that the youngest
/// in a deadlock is found across nodes, but only ever ascend.
const NODE_BITS: u32 = 13;
pub(super) const NODES_MAX: u32 = (1 << NODE_BITS) - 1;
/// Ticks are microseconds from the start of 2025. A clock that is past this many is wrong.
const TICKS_FROM: i64 = 1_735_689_600_000_000;
const TICKS_MAX: i64 = (1 << (u64::BITS - NODE_BITS)) - (1 << 48);
/// The horizon is moved this far at a time.
const HORIZON_TICKS: u64 = 10_000_000;

#[derive(Default)]
pub(super) struct Blocks(BTreeMap<TableId, Block>);

#[derive(Clone, Copy, Default)]
struct Block {
    drawn: u64,
    reserved: u64,
    /// How many have been drawn since the last checkpoint.
    recent: u64,
}

impl Blocks {
    pub fn give_back(&mut self, state: &mut State) {
        for (&counter, block) in &mut self.0 {
            (block.reserved, block.recent) = (block.drawn, 0);
            state.counters.insert(counter, block.drawn);
        }
    }
}

impl Store {
    /// Draws `wanted` consecutive numbers, and gives the first.
    pub fn draw(&self, counter: TableId, wanted: u64) -> Result<u64> {
        let mut blocks = lock(&self.identities);
        let Block { mut drawn, mut reserved, recent } = blocks.0.get(&counter).copied().unwrap_or_default();
        if wanted == 0 {
            return Ok(drawn);
        }
        let recent = recent.saturating_add(wanted);
        if drawn.saturating_add(wanted) > reserved {
            let ahead_max = if self.is_member() { AHEAD_SHARED_MAX } else { u64::MAX };
            let count = wanted.saturating_add(recent.clamp(AHEAD_MIN, ahead_max));
            drawn = self.submit(Action::Reserve { counter, drawn, reserved, count }, &|| Ok(()))?;
            reserved = drawn.saturating_add(count);
        }
        blocks.0.insert(counter, Block { drawn: drawn.saturating_add(wanted), reserved, recent });
        Ok(drawn)
    }

    /// No number at or above this has been drawn, by the commands that this node has applied.
    pub fn drawn(&self, counter: TableId) -> u64 {
        let block = lock(&self.identities).0.get(&counter).copied();
        let high = lock(&self.state).counters.get(&counter).copied().unwrap_or(0);
        block.filter(|block| block.reserved >= high).map_or(high, |block| block.drawn)
    }

    pub fn next_table(&self) -> Result<TableId> {
        match self.member {
            None => Ok(TableId(self.next_table.fetch_add(1, Ordering::Relaxed))),
            Some(_) => self.draw(TABLE_IDS, 1).map(TableId),
        }
    }

    pub fn next_transaction(&self) -> TransactionId {
        if self.member.is_none() {
            return TransactionId(self.next_transaction.fetch_add(1, Ordering::Relaxed));
        }
        self.next_transaction.fetch_max((clock() - TICKS_FROM).clamp(0, TICKS_MAX) as u64, Ordering::Relaxed);
        let tick = self.next_transaction.fetch_add(1, Ordering::Relaxed);
        TransactionId(tick << NODE_BITS | u64::from(read(&self.epoch).node.0))
    }

    /// Must come before a member's id is put in any log. A later process begins beyond it, whatever its clock says.
    pub fn cover(&self, id: TransactionId) -> Result<()> {
        let (mut own, tick) = (lock(&self.own), id.0 >> NODE_BITS);
        if tick > own.horizon {
            let moved = Own { horizon: tick + HORIZON_TICKS, ..own.clone() };
            self.log.write(&Record::Own(moved.clone()))?;
            *own = moved;
        }
        Ok(())
    }
}
