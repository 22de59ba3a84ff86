//! Finds the rows of one index value: on one AMP for a primary index, and on two for a unique secondary one.
//!
//! Invariant: an entry is locked before it is read, and its row before that is. Under such locks no other
//! transaction can give the value to a row or take it away.

use std::sync::Arc;

use rowhash_amp::{LiveSegment, RowId, Shard, Wanted};
use rowhash_core::table::entry_lock;
use rowhash_core::{AmpId, LockMode, Result, RowHash, TableDef, Value, Vector, hash};
use rowhash_exec::Lookup;
use rowhash_plan::Program;
use rowhash_plan::steps::{TableAccess, Via};
use serde::{Deserialize, Serialize};

use crate::remote::{Request, Visit};
use crate::store::Claim;
use crate::transaction::Transaction;
use crate::write::few;

/// The output columns, and the shard that any addresses among them refer to. `None` if the request must run as any
/// other program does.
#[inline]
pub fn run(
    transaction: &Transaction,
    lookup: &mut Lookup,
    parameters: &[Value],
    mode: LockMode,
    wanted: Wanted,
) -> Result<Option<(Vec<Vector>, Shard)>> {
    let (hash, key) = lookup.key(parameters)?;
    let rows = match lookup.access().via {
        None => (hash, None),
        Some(_) => match entry(transaction, lookup.access(), hash, &key, mode)? {
            Some(id) => (id.hash, Some(id.uniqueness)),
            None => {
                let found = lookup.run((hash, None), AmpId(0), &[], parameters)?;
                return Ok(found.map(|columns| (columns, Shard::default())));
            }
        },
    };
    let Some((amp, shard)) = few::look_up_rows(transaction, &lookup.access().table, rows, mode, wanted)?
    else {
        return Ok(None);
    };
    // Under an ACCESS lock the row may have changed since its entry was read.
    let is_sure =
        |columns: &Vec<Vector>| rows.1.is_none() || !columns[0].is_empty() || !transaction.has_modifiers();
    Ok(lookup.run(rows, amp, &shard, parameters)?.filter(is_sure).map(|columns| (columns, shard)))
}

/// Whether any access of `program` waits for an entry to name its row.
pub fn needs_entries(program: &Program) -> bool {
    program.tables().any(|access| matches!(access.via, Some(Via::Unique { .. })))
}

/// Gives each such access its row's hash, and says whether any has changed.
pub fn read_entries(transaction: &Transaction, program: &mut Program) -> Result<bool> {
    let mut has_changed = false;
    for access in program.tables_mut() {
        let Some(key) = access.key().filter(|_| access.via.is_some()) else { continue };
        let found = entry(transaction, access, access.index_hasher().hash(&key)[0], &key, LockMode::Read)?;
        if let Some(Via::Unique { row_hash, .. }) = &mut access.via {
            let found = found.map(|id| id.hash);
            has_changed |= std::mem::replace(row_hash, found) != found;
        }
    }
    Ok(has_changed)
}

/// Locks the entry for `key`, which has this hash, and gives the ID of the row that it names.
fn entry(
    transaction: &Transaction,
    access: &TableAccess,
    hash: u32,
    key: &[impl AsRef<Vector>],
    mode: LockMode,
) -> Result<Option<RowId>> {
    let TableAccess { table, via: Some(Via::Unique { number, subtable, .. }), .. } = access else {
        unreachable!("no other index is given a value")
    };
    let (amp, locked) = (transaction.amp_map().of(table).amp_of(RowHash(hash)), entry_lock(hash, *number));
    let Some(node) = transaction.far_node(table, amp)? else {
        transaction.lock_row(table, locked, mode)?;
        return find(subtable, &transaction.shard(subtable, amp), hash, key);
    };
    let key = key.iter().map(|field| field.as_ref().clone()).collect();
    let probe = |claim| Probe { claim, subtable: subtable.clone(), amp, hash, key };
    transaction.ask_locked(node, table, &[locked], mode, probe)
}

fn find(
    subtable: &TableDef,
    shard: &[LiveSegment],
    hash: u32,
    key: &[impl AsRef<Vector>],
) -> Result<Option<RowId>> {
    for live in shard {
        let rows = live.rows_of(hash, None)?;
        let Some(first) = rows.iter().next() else { continue };
        (0..subtable.columns.len()).for_each(|position| live.segment.column(position).prefetch(first));
        let read = |position| live.segment.column(position).read(&rows);
        let stored = (0..subtable.columns.len()).map(read).collect::<Result<Vec<_>>>()?;
        let is_it = |&row: &usize| {
            let mut fields = key.iter().zip(&stored).zip(&subtable.columns);
            fields.all(|((own, stored), it)| {
                own.as_ref().compare_rows(0, stored, row, it.data_type.collation()).is_eq()
            })
        };
        if let Some(row) = (0..rows.len()).find(is_it)
            && let [Value::Exact(row_key), Value::Exact(uniqueness)] =
                [0, 1].map(|half| stored[key.len() + half].value(row))
        {
            return Ok(Some(RowId { hash: hash::of_key(row_key as u32), uniqueness: uniqueness as i64 }));
        }
    }
    Ok(None)
}

#[derive(Serialize, Deserialize)]
pub struct Probe {
    claim: Claim,
    subtable: Arc<TableDef>,
    amp: AmpId,
    hash: u32,
    key: Vec<Vector>,
}

impl Request for Probe {
    type Reply = Option<RowId>;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        find(&self.subtable, &self.claim.take(visit)?.shard(self.subtable.id, self.amp), self.hash, &self.key)
    }
}
