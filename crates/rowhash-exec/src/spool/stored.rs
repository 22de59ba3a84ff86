//! A spool's chunks, in memory or in a file, and how rows are read back.
//!
//! Invariant: a spilled chunk has at least one row, and reading a range of it decodes only the blocks that it meets.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_core::{Bounds, ColumnId, HashRange, Interrupt, Result, Rows, Values};

use super::{Chunk, ChunkBuilder};
use crate::morsel::{Piece, Store, row_count};
use crate::run::{Context, Meters};
use crate::spill::{Blocks, SpillFile};

/// Fewer rows are not worth a block or a pass of their own, however little memory there is.
const ROWS_MIN: usize = 256;
const BLOCK_BYTES: usize = 64 << 10;
/// What is read at a time stays in cache.
const READ_BYTES_MAX: usize = 512 << 10;
/// What stays in memory for each block: its edge, its first row, and the slice that names it.
const BYTES_PER_BLOCK: usize = 28;

pub enum Stored {
    Kept(Chunk),
    Spilled(Spilled),
}

pub struct Spilled {
    file: Arc<SpillFile>,
    /// With their bounds, if they are narrow integers.
    columns: Vec<(ColumnId, Option<Bounds>)>,
    /// The first row of each block, and then the number of rows.
    starts: Vec<u32>,
    edges: Vec<u64>,
    /// What a row takes in memory.
    row_bytes: usize,
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Self::Kept(chunk) => chunk.len,
            Self::Spilled(spilled) => spilled.starts[spilled.starts.len() - 1] as usize,
        }
    }

    /// What it takes in memory now.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Kept(chunk) => chunk.held_bytes(),
            Self::Spilled(spilled) => BYTES_PER_BLOCK * spilled.starts.len(),
        }
    }

    pub fn as_kept(&self) -> Option<&Chunk> {
        if let Self::Kept(chunk) = self { Some(chunk) } else { None }
    }

    pub fn piece(&self, rows: Range<u32>, hashes: HashRange) -> Piece<'_> {
        let store = match self {
            Self::Kept(chunk) => Store::Chunk(chunk),
            Self::Spilled(spilled) => Store::Spilled(spilled),
        };
        Piece { store, rows, hashes }
    }

    /// Tight ones. `None` unless the column is of narrow integers.
    pub fn bounds(&self, id: ColumnId) -> Option<Bounds> {
        match self {
            Self::Kept(chunk) => bounds(&chunk.column(id).values),
            Self::Spilled(spilled) => spilled.columns.iter().find(|(own, _)| *own == id)?.1,
        }
    }

    /// Moves the rows to `file`. A block starts at each of the ascending `cuts`.
    pub fn spill(
        &mut self,
        cuts: &[u32],
        file: &Arc<SpillFile>,
        interrupt: &Interrupt,
        meters: &Meters,
    ) -> Result<()> {
        let Some(chunk) = self.as_kept().filter(|chunk| chunk.len > 0) else { return Ok(()) };
        let (bytes, len, mut blocks) = (chunk.held_bytes(), chunk.len as u32, Blocks::default());
        let block_rows = (BLOCK_BYTES * chunk.len / bytes).max(ROWS_MIN) as u32;
        let mut starts = vec![0];
        for &cut in cuts.iter().chain([&len]) {
            while let Some(&start) = starts.last().filter(|&&start| start < cut) {
                interrupt.check()?;
                let end = cut.min(start.saturating_add(block_rows));
                blocks.push(chunk.vectors(&Rows::Range(start..end)));
                starts.push(end);
            }
        }
        let edges = file.write_all(&blocks, bytes)?;
        let written = edges[edges.len() - 1] - edges[0];
        meters.spilled.fetch_add(written, Relaxed);
        let columns = chunk.columns.iter().map(|(id, vector)| (*id, bounds(&vector.values))).collect();
        // Each block has its own copy of the dictionary entries that it uses.
        let row_bytes = bytes.max(written as usize).div_ceil(chunk.len);
        *self = Self::Spilled(Spilled { file: file.clone(), columns, starts, edges, row_bytes });
        Ok(())
    }
}

fn bounds(values: &Values) -> Option<Bounds> {
    if let Values::Int(values, _) = values { Some(Bounds::of(values)) } else { None }
}

impl Spilled {
    fn read(&self, rows: &Range<u32>, into: &mut Loaded) -> Result<()> {
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let end = self.starts.partition_point(|&start| start < rows.end);
        for (vectors, ends) in
            self.file.read_all(&self.edges[first..=end])?.into_iter().zip(self.starts[first..].windows(2))
        {
            let columns = self.columns.iter().map(|(id, _)| *id).zip(vectors).collect();
            let chunk = Chunk { len: (ends[1] - ends[0]) as usize, columns, ..Chunk::default() };
            into.0.push((
                Block::Read(chunk),
                rows.start.saturating_sub(ends[0])..rows.end.min(ends[1]) - ends[0],
            ));
        }
        Ok(())
    }
}

/// The rows of some pieces of a spool, in memory.
pub struct Loaded<'a>(Vec<(Block<'a>, Range<u32>)>);

enum Block<'a> {
    Kept(&'a Chunk),
    Read(Chunk),
}

impl<'a> Loaded<'a> {
    pub fn new(pieces: &[Piece<'a>], context: &Context) -> Result<Self> {
        let mut loaded = Self(Vec::with_capacity(pieces.len()));
        for Piece { store, rows, .. } in pieces.iter().filter(|piece| !piece.rows.is_empty()) {
            match store {
                Store::Chunk(chunk) => loaded.0.push((Block::Kept(chunk), rows.clone())),
                Store::Spilled(spilled) => {
                    context.interrupt.check()?;
                    spilled.read(rows, &mut loaded)?;
                }
                _ => unreachable!("a spool has only chunks"),
            }
        }
        Ok(loaded)
    }

    pub fn slices(&self) -> Vec<(&Chunk, Range<u32>)> {
        let slices = self.0.iter().map(|(block, rows)| match block {
            Block::Kept(chunk) => (*chunk, rows.clone()),
            Block::Read(chunk) => (chunk, rows.clone()),
        });
        slices.collect()
    }
}

/// What one of a spool's rows takes once it is in memory.
pub fn row_bytes(piece: &Piece) -> usize {
    match piece.store {
        Store::Chunk(chunk) => chunk.held_bytes().div_ceil(chunk.len.max(1)),
        Store::Spilled(spilled) => spilled.row_bytes,
        _ => unreachable!("a spool has only chunks"),
    }
}

/// Cuts pieces into the fewest groups that each cost about `most`, in order. There is at least one.
pub fn groups<'a>(
    pieces: &[Piece<'a>],
    most: usize,
    row_cost: impl Fn(&Piece) -> usize,
) -> Vec<Vec<Piece<'a>>> {
    let (mut groups, mut group, mut room, mut held) = (Vec::new(), Vec::new(), most, 0);
    for piece in pieces {
        let (mut rest, cost) = (piece.rows.clone(), row_cost(piece).max(1));
        while !rest.is_empty() {
            let count = (room / cost).max(ROWS_MIN.saturating_sub(held)).min(rest.len());
            if count == 0 {
                groups.push(std::mem::take(&mut group));
                (room, held) = (most, 0);
                continue;
            }
            group.push(Piece { rows: rest.start..rest.start + count as u32, ..piece.clone() });
            (room, held) = (room.saturating_sub(count * cost), held + count);
            rest.start += count as u32;
        }
    }
    groups.push(group);
    groups
}

/// Hands over the rows of a spool's pieces in order, until `take` says to stop. Those on disk come a buffer at a
/// time, with small blocks joined so that batches are full.
pub fn read(
    pieces: &[Piece],
    context: &Context,
    mut take: impl FnMut(&Chunk, Range<u32>) -> Result<bool>,
) -> Result<()> {
    for alike in pieces.chunk_by(|a, b| a.is_spilled() == b.is_spilled()) {
        let most = match alike[0].is_spilled() {
            true => READ_BYTES_MAX.min(context.meters.memory.working_bytes() / 2),
            false => usize::MAX,
        };
        for group in groups(alike, most, row_bytes) {
            let loaded = Loaded::new(&group, context)?;
            let (mut slices, joined) = (loaded.slices(), &mut Chunk::default());
            if alike[0].is_spilled() && slices.len() > 1 && row_count(&group) < 4 * ROWS_MIN * slices.len() {
                let ids = Vec::from_iter(slices[0].0.columns.iter().map(|(id, _)| *id));
                let mut rows = ChunkBuilder::new(&ids, &context.program.columns);
                slices.iter().for_each(|(chunk, range)| rows.append_slice(chunk, range));
                *joined = rows.take();
                slices = vec![(joined, 0..joined.len as u32)];
            }
            for (chunk, rows) in slices {
                if !take(chunk, rows)? {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
