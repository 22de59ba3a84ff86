//! Reads and inserts a few rows on the caller's thread, under locks on their row hashes.
//!
//! Invariant: an insert holds all its row-hash locks before it stores a row, so finding that the table has
//! changed leaves nothing to undo.

use std::sync::Arc;

use rowhash_amp::{Change, LiveSegment, Parcel, Shard, Wanted};
use rowhash_core::{AmpId, HashRange, LockMode, Result, RowHash, Rows, TableDef, Vector};
use rowhash_plan::Modify;
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, hashes_of};
use super::courier::{Courier, Effect, Errand, Site};
use super::unique::{Duplicates, Uniqueness};
use super::{Constraints, reference};
use crate::Loaded;
use crate::remote::{Request, Visit};
use crate::store::Claim;
use crate::transaction::Transaction;

/// Locks a row hash, and gives its AMP and a shard that has at least its rows. From another node that is a copy
/// of their `wanted` columns, which takes one round trip, or `None` if they are more than a few.
#[inline]
pub fn look_up(
    transaction: &Transaction,
    table: &Arc<TableDef>,
    hash: u32,
    mode: LockMode,
    wanted: Wanted,
) -> Result<Option<(AmpId, Shard)>> {
    let amp = transaction.amp_map().of(table).amp_of(RowHash(hash));
    let Some(node) = transaction.far_node(table, amp)? else {
        transaction.lock_row(table, hash, mode)?;
        return Ok(Some((amp, transaction.shard(table, amp))));
    };
    let fetch = |claim| Fetch { claim, table: table.clone(), amp, hash, wanted: wanted.map(Vec::from) };
    let Some(rows) = transaction.ask_locked(node, table, &[hash], mode, fetch)? else { return Ok(None) };
    Ok(Some((amp, rows.into_segment(table)?.into_iter().map(LiveSegment::from).collect())))
}

#[derive(Serialize, Deserialize)]
pub struct Fetch {
    claim: Claim,
    table: Arc<TableDef>,
    amp: AmpId,
    hash: u32,
    wanted: Option<Vec<usize>>,
}

impl Request for Fetch {
    type Reply = Option<Parcel>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let shard = self.claim.take(visit)?.shard(self.table.id, self.amp);
        let (mut sources, mut count) = (Vec::new(), 0);
        for live in shard.iter() {
            let rows = live.rows_in(HashRange { first: self.hash, last: self.hash })?;
            count += rows.len();
            if count > Modify::FEW_ROWS_MAX {
                return Ok(None);
            }
            sources.extend((!rows.is_empty()).then_some((&*live.segment, rows)));
        }
        Parcel::merge(&self.table, &sources, self.wanted.as_deref()).map(Some)
    }
}

/// Checks and inserts rows. `lock` is given their hashes, in the order to lock them.
pub fn insert(
    transaction: &Transaction,
    constraints: &Constraints,
    columns: Vec<Vector>,
    duplicates: Duplicates,
    lock: &dyn Fn(&[u32]) -> Result<()>,
) -> Result<Loaded> {
    let (table, mut loaded) = (&constraints.table, Loaded::default());
    let sorted = constraints.admit(columns)?.sort(&transaction.amp_map().of(table));
    let chunks: Vec<_> = sorted.into_iter().map(|(amp, chunk)| (amp, Arc::new(chunk))).collect();
    lock(&hashes_of(chunks.iter().map(|(_, chunk)| &**chunk)))?;

    let mut stored = Vec::new();
    let inserts = chunks.iter().map(|(amp, chunk)| (*amp, Insert { rows: chunk.clone(), duplicates }));
    Courier::new(transaction, table).send_each(inserts, |amp, kept| {
        let sent = &chunks[chunks.partition_point(|(other, _)| *other < amp)].1;
        let rows = kept.map_or_else(|| sent.clone(), |kept| sent.take(&Rows::List(kept)).into());
        loaded.rows += rows.len() as u64;
        loaded.duplicates += (sent.len() - rows.len()) as u64;
        if rows.len() > 0 && !table.id.is_subtable() {
            transaction.note_statistics(table.id, |all| all.add(table, rows.columns.iter().enumerate()));
            if !(constraints.indexes.is_empty() && constraints.references.is_empty()) {
                stored.push(rows);
            }
        }
    })?;
    if stored.is_empty() {
        return Ok(loaded);
    }
    // Last, so that a repeated primary index or row is reported as such.
    let rows = if stored.len() == 1 { stored.remove(0) } else { Chunk::concat(table, &stored).into() };
    constraints.indexes.iter().try_for_each(|index| index.add_few(transaction, &rows))?;
    for key in constraints.references.iter() {
        reference::require_parents_of_few(transaction, table, key, &rows)?;
    }
    Ok(loaded)
}

#[derive(Serialize, Deserialize)]
pub struct Insert {
    rows: Arc<Chunk>,
    duplicates: Duplicates,
}

impl Errand for Insert {
    /// The rows that it has kept, unless that is all.
    type Reply = Option<Vec<u32>>;
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        let kept = Uniqueness::sift(site, &self.rows, self.duplicates)?;
        let fewer = kept.clone().map(|kept| self.rows.take(&Rows::List(kept)));
        let Chunk { hashes, columns } = fewer.as_ref().unwrap_or(&self.rows);
        if !hashes.is_empty() {
            site.change(Change::Insert(vec![site.write_segment(hashes, columns)?]))?;
        }
        Ok(kept)
    }
}
