//! Sorted runs, in memory or in a file.
//!
//! A run is cut into blocks. The keys of each block's first row, its *fence*, always stay in memory.
//!
//! Invariant: a run has at least one row, and its memory is counted until it is dropped.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{ColumnId, Interrupt, Result, Rows};

use super::chunks::{arranged, compacted, concat};
use super::{Key, Order, SORT_BYTES_PER_ROW, Slice, Slices};
use crate::cores;
use crate::host::Charge;
use crate::spill::{Blocks, SpillFile};
use crate::spool::Chunk;

/// Runs start at a size that a core's own cache holds, and grow with the rows, so that they stay few.
const RUN_ROWS: Range<usize> = 1 << 16..1 << 19;
const RUNS_BEFORE_GROWTH: usize = 32;
/// The memory for one run or slice, whatever the budget.
const WORKING_BYTES: Range<usize> = 128 << 10..64 << 20;
const BLOCK_BYTES: Range<usize> = 2 << 10..32 << 10;
const BLOCK_ROWS_MIN: usize = 8;
/// Fences cost little where blocks need no reading.
const MEMORY_BLOCK_ROWS_MAX: usize = 128;
/// A slice has this many blocks of the average run, and so reads few rows beyond its ends.
pub(super) const SLICE_BLOCKS: usize = 4;

/// Makes runs on any thread.
pub struct Sorter {
    pub(super) keys: Vec<Key>,
    pub(super) charge: Charge,
    /// The memory that the reader of a slice takes for each row.
    pub(super) extra_row_bytes: usize,
    file: Arc<SpillFile>,
    rows: AtomicUsize,
    spilled: AtomicU64,
}

pub struct Run {
    /// Of each block, and then the number of rows.
    pub(super) starts: Vec<usize>,
    pub(super) fences: Chunk,
    /// Of its rows, when they are in memory.
    pub(super) bytes: usize,
    /// With what sorting and reading one takes.
    pub(super) row_bytes: usize,
    store: Store,
    _charge: Charge,
}

enum Store {
    Memory(Chunk),
    /// With where each block starts and ends.
    File(Arc<SpillFile>, Vec<ColumnId>, Vec<[u64; 2]>),
}

/// Consecutive rows of a run.
pub(super) enum Piece<'a> {
    Kept(&'a Chunk, Range<usize>),
    Read(Chunk),
}

impl Piece<'_> {
    pub(super) fn rows(&self) -> (&Chunk, Range<usize>) {
        match self {
            Self::Kept(chunk, rows) => (chunk, rows.clone()),
            Self::Read(chunk) => (chunk, 0..chunk.len),
        }
    }
}

impl Sorter {
    /// Its memory is counted like `memory`, but apart.
    pub fn new(keys: Vec<Key>, memory: &Charge, extra_row_bytes: usize) -> Self {
        let file = memory.spill_file().into();
        Self { keys, charge: memory.sibling(), extra_row_bytes, file, rows: 0.into(), spilled: 0.into() }
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// The bytes that it has written.
    pub fn spilled(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    /// How many cores there is memory for, to help one worker.
    pub fn helpers(&self) -> usize {
        cores::count().min(2 + self.charge.spare_bytes() / (4 * self.working_bytes()))
    }

    fn row_bytes(&self, stored: usize) -> usize {
        stored + SORT_BYTES_PER_ROW + self.extra_row_bytes
    }

    /// Whether so many rows, which take `bytes`, are enough for a run.
    pub fn is_enough(&self, rows: usize, bytes: usize) -> bool {
        rows + BATCH_ROWS > self.rows_max() || self.is_too_much(rows, bytes)
    }

    pub fn rows_per_run(&self, row_bytes: usize) -> usize {
        (self.working_bytes() / self.row_bytes(row_bytes)).clamp(1, self.rows_max())
    }

    fn rows_max(&self) -> usize {
        (self.rows.load(Relaxed) / RUNS_BEFORE_GROWTH).clamp(RUN_ROWS.start, RUN_ROWS.end)
    }

    /// Whether they are more than a worker should sort at once.
    pub fn is_too_much(&self, rows: usize, bytes: usize) -> bool {
        let bytes = bytes + self.row_bytes(0) * rows;
        bytes > WORKING_BYTES.start && bytes > self.working_bytes()
    }

    pub(super) fn working_bytes(&self) -> usize {
        self.charge.working_bytes().clamp(WORKING_BYTES.start, WORKING_BYTES.end)
    }

    /// Sorts some rows, of which there must be at least one.
    pub fn run(&self, chunk: Chunk, interrupt: &Interrupt) -> Result<Run> {
        let sorting = self.charge.sibling();
        sorting.add(chunk.held_bytes() + SORT_BYTES_PER_ROW * chunk.len)?;
        self.rows.fetch_add(chunk.len, Relaxed);
        let rows = Order::new(&chunk, &self.keys).sorted(interrupt)?;
        let chunk = arranged(chunk, &rows, compacted);
        let bytes = chunk.held_bytes();
        drop(sorting);
        // A small sort asks for no budget.
        let is_first = self.rows.load(Relaxed) == chunk.len;
        if is_first && bytes < WORKING_BYTES.start || self.charge.fits(bytes) {
            let row_bytes = self.row_bytes(bytes / chunk.len);
            let starts =
                block_starts(chunk.len, (BLOCK_BYTES.start * 4 / row_bytes).min(MEMORY_BLOCK_ROWS_MAX));
            return self.finished(self.fences(&chunk, &starts), starts, bytes, Store::Memory(chunk));
        }
        self.written(&chunk, &self.file)
    }

    fn written(&self, chunk: &Chunk, file: &Arc<SpillFile>) -> Result<Run> {
        let (bytes, mut blocks) = (chunk.held_bytes(), Blocks::default());
        let block_bytes = (self.working_bytes() / 256).clamp(BLOCK_BYTES.start, BLOCK_BYTES.end);
        let starts = block_starts(chunk.len, block_bytes / self.row_bytes(bytes / chunk.len));
        for ends in starts.windows(2) {
            let rows = Rows::Range(ends[0] as u32..ends[1] as u32);
            blocks.push(chunk.columns.iter().map(|(_, column)| column.take(&rows)));
        }
        let edges = file.write_all(&blocks, bytes)?;
        self.spilled.fetch_add(edges[edges.len() - 1] - edges[0], Relaxed);
        let ids = chunk.columns.iter().map(|(id, _)| *id).collect();
        let store = Store::File(file.clone(), ids, edges.array_windows().copied().collect());
        self.finished(self.fences(chunk, &starts), starts, bytes, store)
    }

    fn fences(&self, chunk: &Chunk, starts: &[usize]) -> Chunk {
        Key::of_rows(
            &self.keys,
            chunk,
            starts[..starts.len() - 1].iter().map(|&start| start as u32).collect(),
        )
    }

    /// The rows take `bytes` when they are in memory.
    fn finished(&self, fences: Chunk, starts: Vec<usize>, bytes: usize, store: Store) -> Result<Run> {
        let (charge, row_bytes) = (self.charge.sibling(), self.row_bytes(bytes / starts[fences.len]));
        let stored = match &store {
            Store::Memory(_) => bytes,
            Store::File(.., extents) => size_of_val(&extents[..]),
        };
        charge.add(stored + fences.held_bytes() + size_of_val(&starts[..]))?;
        Ok(Run { starts, fences, bytes, row_bytes, store, _charge: charge })
    }

    /// Merges runs until a slice of them all fits a worker's memory.
    pub(super) fn reduced(&self, mut runs: Vec<Run>, interrupt: &Interrupt) -> Result<Vec<Run>> {
        let slice_bytes = |run: &Run| SLICE_BLOCKS * run.row_bytes * run.len().div_ceil(run.fences.len);
        // Where all the runs fit, so does a small part of each.
        let has_spilled = self.spilled() > 0;
        while has_spilled
            && runs.len() > 2
            && runs.iter().map(slice_bytes).sum::<usize>() > self.working_bytes()
        {
            let (file, mut groups) = (Arc::new(self.charge.spill_file()), Vec::<Vec<Run>>::new());
            let mut bytes = 0;
            for run in runs {
                bytes += slice_bytes(&run);
                match groups.last_mut() {
                    Some(group) if group.len() < 2 || bytes <= self.working_bytes() => group.push(run),
                    _ => {
                        bytes = slice_bytes(&run);
                        groups.push(vec![run]);
                    }
                }
            }
            runs = groups
                .into_iter()
                .map(|group| self.merged(group, &file, interrupt))
                .collect::<Result<_>>()?;
        }
        Ok(runs)
    }

    fn merged(&self, mut runs: Vec<Run>, file: &Arc<SpillFile>, interrupt: &Interrupt) -> Result<Run> {
        if runs.len() == 1 {
            return Ok(runs.remove(0));
        }
        let slices = Slices::of_few(self, runs, interrupt)?;
        let write = |at| {
            let chunk = slices.slice(at, interrupt)?.map(Slice::arranged);
            chunk.map(|(chunk, _charge)| self.written(&chunk, file)).transpose()
        };
        let parts: Vec<Option<Run>> = cores::map::<_, _, Result<_>>(0..slices.count(), write)?;
        let (mut starts, mut fences, mut bytes, mut all) = (vec![0], Vec::new(), 0, (Vec::new(), Vec::new()));
        for part in parts.into_iter().flatten() {
            let before = starts[starts.len() - 1];
            starts.extend(part.starts[1..].iter().map(|start| before + start));
            bytes += part.bytes;
            let Store::File(_, ids, extents) = part.store else { unreachable!("it was written") };
            all.0 = ids;
            all.1.extend(extents);
            fences.push(part.fences);
        }
        let fences = concat(&Vec::from_iter(fences.iter().map(|fences| (fences, 0..fences.len))));
        self.finished(fences, starts, bytes, Store::File(file.clone(), all.0, all.1))
    }
}

impl Run {
    pub(super) fn len(&self) -> usize {
        self.starts[self.fences.len]
    }

    /// The rows of some blocks, in order. The first and last block are each a piece of their own.
    pub(super) fn read(&self, blocks: Range<usize>) -> Result<Vec<Piece<'_>>> {
        let (file, ids, extents) = match &self.store {
            Store::Memory(chunk) => {
                let mut ends = vec![blocks.start, blocks.start + 1, blocks.end - 1, blocks.end];
                ends.sort_unstable();
                ends.dedup();
                let piece = |ends: &[usize]| Piece::Kept(chunk, self.starts[ends[0]]..self.starts[ends[1]]);
                return Ok(ends.windows(2).map(piece).collect());
            }
            Store::File(file, ids, extents) => (file, ids, &extents[blocks.clone()]),
        };
        let (mut pieces, mut lengths) = (Vec::new(), self.starts[blocks.start..].windows(2));
        for adjacent in extents.chunk_by(|a, b| a[1] == b[0]) {
            let edges =
                Vec::from_iter([adjacent[0][0]].into_iter().chain(adjacent.iter().map(|[_, end]| *end)));
            for (columns, ends) in file.read_all(&edges)?.into_iter().zip(&mut lengths) {
                let (len, columns) = (ends[1] - ends[0], ids.iter().copied().zip(columns).collect());
                pieces.push(Piece::Read(Chunk { len, columns, ..Chunk::default() }));
            }
        }
        Ok(pieces)
    }
}

fn block_starts(len: usize, block_rows: usize) -> Vec<usize> {
    (0..len).step_by(block_rows.max(BLOCK_ROWS_MIN)).chain([len]).collect()
}
