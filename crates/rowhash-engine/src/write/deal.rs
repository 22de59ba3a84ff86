//! Chooses the AMP of each new row of a table with NO PRIMARY INDEX, and draws its row hash there.
//!
//! Such rows come with one more column, which holds an AMP's number. It stands in a chunk in place of the row hash
//! until that is [drawn](Arrivals).
//!
//! Invariant: an insert of a few rows locks a hash of its own request, and not those of its rows. So it waits for
//! whoever has locked the table, and never for another such insert.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rowhash_core::hash::RowHasher;
use rowhash_core::{AmpId, Arrivals, DataType, Result, RowHash, TableDef, TableMap, Vector, simd};
use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::courier::{Courier, Effect, Errand, Site};
use crate::transaction::Transaction;

const BLOCK_ROWS_MIN: usize = 64;
const BLOCK_ROWS_MAX: usize = 8192;

/// Deals blocks of rows to a table's AMPs in turn, for any number of threads.
pub struct Dealer {
    amps: Vec<AmpId>,
    turn: AtomicUsize,
}

impl Dealer {
    /// It starts where the request's ID hashes to, so that small loads are spread too.
    pub fn new(transaction: &Transaction, table: &TableDef) -> Self {
        let amps = Vec::from_iter(transaction.amp_map().of(table).amps());
        let first = request_amp(transaction, table);
        Self { turn: amps.partition_point(|&amp| amp < first).into(), amps }
    }

    /// Gives the rows their AMPs, unless they have them. Each AMP gets as many blocks if the rows are enough.
    pub fn deal(&self, table: &TableDef, columns: &mut Vec<Vector>) {
        if !lacks_amps(table, columns) {
            return;
        }
        let (rows, amps) = (columns[0].len(), &self.amps);
        let blocks =
            rows.div_ceil(BLOCK_ROWS_MAX).next_multiple_of(amps.len()).min(rows.div_ceil(BLOCK_ROWS_MIN));
        let (first, mut dealt) = (self.turn.fetch_add(blocks, Relaxed), Vec::with_capacity(rows));
        for block in 0..blocks {
            dealt.resize(rows * (block + 1) / blocks, i64::from(amps[(first + block) % amps.len()].0));
        }
        columns.push(Vector::ints(dealt));
    }
}

/// Sends rows that have no AMP yet to the one that the request's ID hashes to.
pub fn to_request_amp(transaction: &Transaction, table: &TableDef, columns: &mut Vec<Vector>) {
    if lacks_amps(table, columns) {
        columns.push(Vector::ints(vec![request_amp(transaction, table).0.into(); columns[0].len()]));
    }
}

fn lacks_amps(table: &TableDef, columns: &[Vector]) -> bool {
    table.has_no_index() && columns.len() == table.columns.len()
}

fn request_amp(transaction: &Transaction, table: &TableDef) -> AmpId {
    transaction.amp_map().of(table).amp_of(RowHash(request_hash(transaction)))
}

fn request_hash(transaction: &Transaction) -> u32 {
    let id = transaction.context.watch.query_id().unwrap_or(transaction.id().0);
    RowHasher::new([DataType::BigInt]).hash(&[Vector::ints(vec![id as i64])])[0]
}

/// What the new rows of a table that keeps their order are partitioned by.
pub fn keys(table: &TableDef, map: &TableMap, rows: &Chunk) -> Vec<u64> {
    simd::map(&amps_of(table, map, rows), |amp| amp.0.into())
}

/// An AMP outside a sparse map stands for one within it.
fn amps_of(table: &TableDef, map: &TableMap, rows: &Chunk) -> Vec<AmpId> {
    if !table.has_no_index() {
        return map.amps_of(&rows.hashes);
    }
    let amps = Vec::from_iter(map.amps());
    let within = |number: u32| {
        let place = amps.binary_search(&AmpId(number as u16));
        amps[place.unwrap_or_else(|_| number as usize % amps.len())]
    };
    match table.sparse {
        None => simd::map(&rows.hashes, |number| AmpId(number as u16)),
        Some(_) => rows.hashes.iter().map(|&number| within(number)).collect(),
    }
}

/// Where each of `amps` has got to.
pub fn arrivals<'a>(
    courier: &Courier,
    map: &'a TableMap,
    amps: impl IntoIterator<Item = AmpId>,
) -> Result<BTreeMap<AmpId, Arrivals<'a>>> {
    let (mut found, errands) = (BTreeMap::new(), amps.into_iter().map(|amp| (amp, Latest)));
    courier.send_each(errands, |amp, latest| _ = found.insert(amp, Arrivals::after(map, amp, latest)))?;
    Ok(found)
}

/// Gives a few rows their hashes, once `lock` has been given one on each of their AMPs.
pub fn draw_few(courier: &Courier, rows: &mut Chunk, lock: &dyn Fn(&[u32]) -> Result<()>) -> Result<()> {
    let Courier { transaction, table, .. } = *courier;
    let (all, own) = (transaction.amp_map(), request_hash(transaction));
    let (map, bucket_hashes) = (all.of(table), 1 << (u32::BITS - all.bucket_bits().get()));
    let amps = amps_of(table, &map, rows);
    let used = BTreeSet::from_iter(amps.iter().copied());
    let on = |&amp: &AmpId| {
        let mut hashes = std::iter::successors(Some(own), |hash| Some(hash.wrapping_add(bucket_hashes)));
        hashes.find(|&hash| map.amp_of(RowHash(hash)) == amp)
    };
    lock(&Vec::from_iter(used.iter().filter_map(on)))?;
    let mut arrivals = arrivals(courier, &map, used)?;
    let draw = |run: &[AmpId]| arrivals.get_mut(&run[0]).expect("each has answered").take(run.len());
    rows.hashes = amps.chunk_by(AmpId::eq).flat_map(draw).collect();
    Ok(())
}

/// Finds the greatest row hash that an AMP has.
#[derive(Serialize, Deserialize)]
pub struct Latest;

impl Errand for Latest {
    type Reply = Option<u32>;
    const EFFECT: Effect = Effect::Reads;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        Ok(site.shard().iter().map(|live| live.segment.hash_range().last).max())
    }
}
