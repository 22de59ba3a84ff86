//! Reads and inserts a few rows on the caller's thread, under locks on their row hashes.
//!
//! Invariant: an insert holds all its row-hash locks before it stores a row, so finding that the table has
//! changed leaves nothing to undo.

use std::sync::Arc;

use rowhash_amp::{Change, LiveSegment, Parcel, RowId, Shard, Wanted};
use rowhash_core::table::ROW_ID;
use rowhash_core::{AmpId, LockMode, Result, RowHash, Rows, TableDef, Values, Vector, simd};
use rowhash_plan::Modify;
use serde::{Deserialize, Serialize};

use super::changed::{Changed, RowSet};
use super::chunk::{Chunk, concat, hashes_of};
use super::courier::{Courier, Effect, Errand, Site};
use super::unique::{Duplicates, Uniqueness};
use super::{Constraints, deal, index, pages, reference};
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
    look_up_rows(transaction, table, (hash, None), mode, wanted)
}

/// The same, where a uniqueness value may name the only row that is needed.
#[inline]
pub fn look_up_rows(
    transaction: &Transaction,
    table: &Arc<TableDef>,
    (hash, uniqueness): (u32, Option<i64>),
    mode: LockMode,
    wanted: Wanted,
) -> Result<Option<(AmpId, Shard)>> {
    let amp = transaction.amp_map().of(table).amp_of(RowHash(hash));
    let Some(node) = transaction.far_node(table, amp)? else {
        transaction.lock_row(table, hash, mode)?;
        return Ok(Some((amp, transaction.shard(table, amp))));
    };
    let fetch =
        |claim| Fetch { claim, table: table.clone(), amp, hash, uniqueness, wanted: wanted.map(Vec::from) };
    let Some(rows) = transaction.ask_locked(node, table, &[hash], mode, fetch)? else { return Ok(None) };
    Ok(Some((amp, rows.into_segment(table)?.into_iter().map(LiveSegment::from).collect())))
}

#[derive(Serialize, Deserialize)]
pub struct Fetch {
    claim: Claim,
    table: Arc<TableDef>,
    amp: AmpId,
    hash: u32,
    uniqueness: Option<i64>,
    wanted: Option<Vec<usize>>,
}

impl Request for Fetch {
    type Reply = Option<Parcel>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let shard = self.claim.take(visit)?.shard(self.table.id, self.amp);
        let (mut sources, mut count) = (Vec::new(), 0);
        for live in shard.iter() {
            let rows = live.rows_of(self.hash, self.uniqueness)?;
            count += rows.len();
            if count > Modify::FEW_ROWS_MAX {
                return Ok(None);
            }
            sources.extend((!rows.is_empty()).then_some((&*live.segment, rows)));
        }
        Parcel::merge(&self.table, &sources, self.wanted.as_deref()).map(Some)
    }
}

/// Checks and inserts rows, for a statement that has `changed` the table by removing others. `lock` is given their
/// hashes, in the order to lock them. If `old_ids` names the row that each replaces, and none has another hash,
/// they keep those IDs, and so their entries in each index of other columns.
pub fn replace(
    transaction: &Transaction,
    constraints: &Constraints,
    columns: Option<Vec<Vector>>,
    duplicates: Duplicates,
    lock: &dyn Fn(&[u32]) -> Result<()>,
    mut changed: Changed,
    old_ids: Option<&[RowId]>,
) -> Result<Loaded> {
    let (table, mut loaded) = (&constraints.table, Loaded::default());
    if let Some(mut columns) = columns {
        deal::to_request_amp(transaction, table, &mut columns);
        let (mut rows, mut lock) = (constraints.admit(columns)?, lock);
        if constraints.draws_hashes {
            deal::draw_few(&Courier::new(transaction, table), &mut rows, lock)?;
            lock = &|_| Ok(());
        }
        match old_ids.filter(|ids| ids.iter().map(|id| id.hash).eq(rows.hashes.iter().copied())) {
            Some(ids) => {
                let mut order = Vec::from_iter(0..ids.len() as u32);
                order.sort_unstable_by_key(|&row| ids[row as usize]);
                rows.columns.push(Vector::ints(simd::map(ids, |id| id.uniqueness)));
                rows = if order.is_sorted() { rows } else { rows.into_rows(&Rows::List(order)) };
            }
            None => changed.columns.iter_mut().for_each(|columns| columns.extend(ROW_ID)),
        }
        (loaded, changed.added) = store(transaction, constraints, rows, duplicates, lock)?;
    }
    // Last, so that a repeated primary index or row is reported as such.
    index::maintain(transaction, constraints, &changed)?;
    for key in constraints.references.iter().filter(|_| !changed.added.is_empty()) {
        reference::require_parents_of_few(transaction, table, key, &changed.added)?;
    }
    changed.finish().map(|()| loaded)
}

/// Also gives the stored rows, if anything will ask for them.
fn store(
    transaction: &Transaction,
    constraints: &Constraints,
    rows: Chunk,
    duplicates: Duplicates,
    lock: &dyn Fn(&[u32]) -> Result<()>,
) -> Result<(Loaded, RowSet<'static>)> {
    let (table, mut loaded) = (&constraints.table, Loaded::default());
    let sorted = rows.sort(&transaction.amp_map().of(table));
    let chunks: Vec<_> = sorted.into_iter().map(|(amp, chunk)| (amp, Arc::new(chunk))).collect();
    lock(&hashes_of(chunks.iter().map(|(_, chunk)| &**chunk)))?;

    let (mut stored, wants_ids) =
        (Vec::new(), !(constraints.indexes.is_empty() && constraints.references.is_empty()));
    let inserts =
        chunks.iter().map(|(amp, chunk)| (*amp, Insert { rows: chunk.clone(), duplicates, wants_ids }));
    Courier::new(transaction, table).send_each(inserts, |amp, (kept, ids)| {
        let sent = &chunks[chunks.partition_point(|(other, _)| *other < amp)].1;
        let rows = kept.map_or_else(|| sent.clone(), |kept| sent.take(&Rows::List(kept)).into());
        loaded.rows += rows.len() as u64;
        loaded.duplicates += (sent.len() - rows.len()) as u64;
        let columns = &rows.columns[..table.columns.len()];
        if rows.len() > 0 && !table.id.is_subtable() {
            transaction.note_statistics(table.id, |all| all.add(table, columns.iter().enumerate()));
        }
        if !ids.is_empty() {
            stored.push(columns.iter().cloned().chain(ids).collect());
        }
    })?;
    Ok((loaded, if stored.is_empty() { RowSet::Empty } else { RowSet::Plain(concat(table, stored)) }))
}

#[derive(Serialize, Deserialize)]
pub struct Insert {
    /// A further column holds the uniqueness values that they are to have.
    rows: Arc<Chunk>,
    duplicates: Duplicates,
    wants_ids: bool,
}

impl Errand for Insert {
    /// The rows that it has kept, unless that is all. Then their [`ROW_ID`], if that is wanted and there are any.
    type Reply = (Option<Vec<u32>>, Vec<Vector>);
    const EFFECT: Effect = Effect::Changes;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        let kept = Uniqueness::sift(site, &self.rows, self.duplicates)?;
        let fewer = kept.clone().map(|kept| self.rows.take(&Rows::List(kept)));
        let Chunk { hashes, columns } = fewer.as_ref().unwrap_or(&self.rows);
        if hashes.is_empty() {
            return Ok((kept, Vec::new()));
        }
        let segment = match columns.split_at(site.table.stored_width()) {
            (columns, [Vector { values: Values::Int(uniqueness, _), .. }]) => site.buffer(Parcel {
                hashes: hashes.clone(),
                uniqueness: uniqueness.clone(),
                columns: columns.into(),
            })?,
            _ => site.write_segment(hashes, columns)?,
        };
        let ids =
            pages::read(&segment, &Rows::all(hashes.len()), if self.wants_ids { &ROW_ID } else { &[] })?;
        site.change(Change::Insert(vec![segment])).map(|()| (kept, ids))
    }
}
