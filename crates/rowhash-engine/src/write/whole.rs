//! Empties and measures whole tables and partitions, without reading a row.

use std::sync::Arc;

use rowhash_amp::{Change, LiveSegment};
use rowhash_core::{AmpId, Lifetime, Result, TableDef};
use rowhash_plan::bands::Bands;
use serde::{Deserialize, Serialize};

use super::courier::{Courier, Effect, Errand, Site};
use crate::transaction::Transaction;

/// Deletes the rows of a table that is locked, and of its indexes, and counts them.
pub fn clear(transaction: &Transaction, table: &Arc<TableDef>) -> Result<u64> {
    let (courier, mut rows) = (Courier::new(transaction, table), 0);
    let clears = courier.amps().into_iter().map(|amp| (amp, Clear { is_final: false }));
    courier.send_each(clears, |_, count| rows += count).map(|()| rows)
}

/// As [`clear`], for a table that is going. It passes over copies that are out of service, which discard the rows
/// when they return.
pub fn discard(transaction: &Transaction, table: &Arc<TableDef>) -> Result<u64> {
    let (courier, epoch, mut rows) = (Courier::new(transaction, table), transaction.epoch(), 0);
    let node_of = |amp: AmpId| match table.lifetime {
        Lifetime::Permanent => epoch.topology.layout.amps[amp.index()].acting().map(|copy| copy.node),
        _ => Some(epoch.node),
    };
    let amps = courier.amps().into_iter().filter(|&amp| node_of(amp).is_some());
    let far_node = |amp| Ok(node_of(amp).filter(|&node| node != epoch.node));
    courier.route(amps.map(|amp| (amp, Clear { is_final: true })), far_node, |_, count| rows += count)?;
    Ok(rows)
}

/// Deletes the segments of a locked table that lie wholly within `bands`, and counts their rows.
pub fn drop_bands(transaction: &Transaction, table: &Arc<TableDef>, bands: &Bands) -> Result<u64> {
    let (courier, mut rows) = (Courier::new(transaction, table), 0);
    let errands = courier.amps().into_iter().map(|amp| (amp, DropBands(bands.clone())));
    measuring(transaction, table, || courier.send_each(errands, |_, count| rows += count)).map(|()| rows)
}

/// Whether every AMP of the table has a copy of its rows in service.
pub fn is_whole(transaction: &Transaction, table: &TableDef) -> bool {
    transaction.amp_map().of(table).amps().all(|amp| transaction.far_node(table, amp).is_ok())
}

/// Does `work`, and charges for whatever it has added to the table without saying so.
pub fn measuring(
    transaction: &Transaction,
    table: &Arc<TableDef>,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if transaction.limit(table).is_none() {
        return work();
    }
    let unaccounted = || {
        let (courier, mut bytes) = (Courier::new(transaction, table), -transaction.charged(table));
        let measures = courier.amps().into_iter().map(|amp| (amp, Measure));
        courier.send_each(measures, |_, more| bytes += more as i64).map(|()| bytes)
    };
    let before = unaccounted()?;
    work()?;
    transaction.charge(table, unaccounted()? - before)
}

#[derive(Serialize, Deserialize)]
pub struct Clear {
    /// Whether the AMP is to forget the table, even if that has no row.
    is_final: bool,
}

impl Errand for Clear {
    type Reply = u64;
    const EFFECT: Effect = Effect::Clears;

    fn run(self, site: &Site) -> Result<u64> {
        let rows: usize = site.shard().iter().map(LiveSegment::len).sum();
        if rows > 0 || self.is_final || !site.table.indexes.is_empty() {
            site.change(Change::Clear)?;
        }
        Ok(rows as u64)
    }
}

#[derive(Serialize, Deserialize)]
pub struct DropBands(Bands);

impl Errand for DropBands {
    type Reply = u64;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<u64> {
        let mut count = 0;
        for live in site.shard().iter().filter(|live| self.0.hold(live.segment.band())) {
            let rows = live.live_rows(0..live.segment.len() as u32).iter().collect();
            site.change(Change::Delete { segment: live.segment.clone(), rows })?;
            count += live.len() as u64;
        }
        Ok(count)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Measure;

impl Errand for Measure {
    type Reply = u64;
    const EFFECT: Effect = Effect::Reads;

    fn run(self, site: &Site) -> Result<u64> {
        site.bytes()
    }
}
