//! Runs one of an index's queries on rows that are at hand.
//!
//! For a few rows, their partners in each table that is joined by its primary index are looked up first, under locks
//! on their row hashes. The query then runs on those alone, so its cost does not depend on the size of the tables.
//!
//! Invariant: whatever could change the result is locked before it is read.

use std::sync::{Arc, Mutex};

use rowhash_core::hash::RowHasher;
use rowhash_core::{DataType, HashRange, LockMode, Result, RowHash, Vector, VectorBuilder};
use rowhash_exec::Sink;
use rowhash_plan::join_index::{Probe, Template, with_listings};
use rowhash_plan::{Listing, Modify, Program};

use super::lock_inputs;
use crate::lock;
use crate::transaction::Transaction;
use crate::write::{few, pages};

/// With more partners than this, the table is better read by the query itself.
const PARTNERS_MAX: usize = 1 << 15;

pub struct Task {
    template: Template,
    /// The last plan for a few rows, and the [sizes] that it was made for.
    kept: Option<(Vec<u32>, Program)>,
}

impl Task {
    pub fn new(template: Template) -> Self {
        Self { template, kept: None }
    }

    /// Gives `sink` the query's rows, and leaves `rows` empty.
    pub fn run(&mut self, transaction: &Transaction, rows: &Pile, sink: &Sink) -> Result<()> {
        let count = rows.len();
        if count == 0 {
            return Ok(());
        }
        let mut listings = vec![self.template.listing(0, rows.take_as_one(&self.template.types[0]))];
        let is_few = count <= 2 * Modify::FEW_ROWS_MAX;
        if is_few && !self.look_up_all(transaction, &mut listings)? {
            listings.truncate(1);
        }
        let kept = self.kept.take().filter(|(then, program)| *then == sizes(transaction, &listings, program));
        let program = match kept {
            Some((_, mut program)) => {
                with_listings(&mut program, &listings);
                program
            }
            None => transaction.database().plan(|| self.template.plan(&listings, &transaction.catalog()))?,
        };
        lock_inputs(transaction, &program)?;
        transaction.view(&program, None)?.run(&program, sink)?;
        self.kept = is_few.then(|| (sizes(transaction, &listings, &program), program));
        Ok(())
    }

    /// Adds a listing for each probe, and says whether it could.
    fn look_up_all(&self, transaction: &Transaction, listings: &mut Vec<Arc<Listing>>) -> Result<bool> {
        for probe in &self.template.probes {
            let Some(found) = look_up(transaction, probe, &listings[probe.source])? else { return Ok(false) };
            let number = listings.len();
            listings.push(self.template.listing(number, found.take_as_one(&self.template.types[number])));
        }
        Ok(true)
    }
}

/// How many listings there are, and the order of magnitude of each input.
fn sizes(transaction: &Transaction, listings: &[Arc<Listing>], program: &Program) -> Vec<u32> {
    let listed = listings.iter().map(|listing| listing.columns[0].2.len() as u64);
    let stored = program.tables().map(|access| transaction.estimated_rows(access.table.id.base()));
    [listings.len() as u32].into_iter().chain(listed.chain(stored).map(|rows| rows.max(1).ilog(16))).collect()
}

/// The rows whose hashes are those of the probe's key in `source`, unless they are too many.
fn look_up(transaction: &Transaction, probe: &Probe, source: &Listing) -> Result<Option<Pile>> {
    let (Probe { table, positions, key, .. }, found) = (probe, Pile::new(usize::MAX));
    let values = Vec::from_iter(key.iter().map(|&at| &*source.columns[at].2));
    if values[0].is_empty() {
        return Ok(Some(found));
    }
    let (mut hashes, map) = (
        RowHasher::new(key.iter().map(|&at| source.columns[at].1)).hash(&values),
        transaction.amp_map().of(table),
    );
    hashes.sort_unstable_by_key(|&hash| (map.amp_of(RowHash(hash)), hash));
    hashes.dedup();
    if hashes.len() > 2 * Modify::FEW_ROWS_MAX {
        return Ok(None);
    }
    let mode = if table.derivation.is_some() { LockMode::Write } else { LockMode::Read };
    match mode {
        LockMode::Write => transaction.lock_rows(table, &hashes, mode),
        _ => transaction.lock_keys(table, &hashes),
    }?;
    let wanted = Vec::from_iter(positions.iter().copied().filter(|&at| at < table.columns.len()));
    for hash in hashes {
        let Some((_, shard)) = few::look_up(transaction, table, hash, mode, Some(&wanted))? else {
            return Ok(None);
        };
        for live in shard.iter() {
            let rows = live.rows_in(HashRange { first: hash, last: hash })?;
            if found.len() + rows.len() > PARTNERS_MAX {
                return Ok(None);
            }
            if !rows.is_empty() {
                found.push(pages::read(&live.segment, &rows, positions)?);
            }
        }
    }
    Ok(Some(found))
}

/// Rows that any thread may add to. Past a limit it forgets them.
pub struct Pile {
    bytes_max: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    chunks: Vec<Vec<Vector>>,
    rows: usize,
    bytes: usize,
}

impl Pile {
    pub fn new(bytes_max: usize) -> Self {
        Self { bytes_max, held: Mutex::default() }
    }

    pub fn push(&self, chunk: Vec<Vector>) {
        let mut held = lock(&self.held);
        held.rows += chunk[0].len();
        held.bytes += chunk.iter().map(Vector::bytes).sum::<usize>();
        if held.bytes > self.bytes_max {
            held.chunks.clear();
        } else if !chunk[0].is_empty() {
            held.chunks.push(chunk);
        }
    }

    pub fn len(&self) -> usize {
        lock(&self.held).rows
    }

    pub fn bytes(&self) -> usize {
        lock(&self.held).bytes
    }

    pub fn has_overflowed(&self) -> bool {
        self.bytes() > self.bytes_max
    }

    pub fn take(&self) -> Vec<Vec<Vector>> {
        std::mem::take(&mut *lock(&self.held)).chunks
    }

    fn take_as_one(&self, types: &[DataType]) -> Vec<Vector> {
        let mut chunks = self.take();
        if chunks.len() == 1 {
            return chunks.remove(0);
        }
        let column = |(at, data_type): (usize, &DataType)| {
            VectorBuilder::concat(data_type.layout(), chunks.iter().map(|chunk| &chunk[at]))
        };
        types.iter().enumerate().map(column).collect()
    }
}
