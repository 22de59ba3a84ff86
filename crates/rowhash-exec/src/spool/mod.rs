//! Spools: the results of steps, held by AMP and hash range, in memory or in a file.

mod crossing;
mod exchange;
mod partitions;
mod rounds;
mod split;
mod stored;

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use rowhash_amp::RowHashes;
use rowhash_core::{
    AmpId, Batch, Bounds, ColumnId, HashRange, Interrupt, Layout, Result, Rows, Values, Vector, VectorBuilder,
};
use rowhash_plan::logical::Columns;

pub use self::exchange::{Exchange, Sent, hash_identifies};
pub use self::partitions::{Partitions, TAG};
pub use self::rounds::Rounds;
pub use self::stored::{Loaded, Spilled, Stored, groups, read, row_bytes};
use crate::cores;
use crate::key_filter::KeySet;
use crate::morsel::{Morsel, Piece, Store};
use crate::run::{Context, Meters};

#[derive(Default)]
pub struct Spool {
    chunks: Vec<Stored>,
    /// In order of AMP.
    parts: Vec<Part>,
    /// For each column, its values as a filter, made when first asked for.
    key_sets: Vec<(ColumnId, OnceLock<KeySet>)>,
}

/// One hash range of one AMP. An exchange passes references: rows stay in the chunk that their
/// sender wrote.
struct Part {
    amp: AmpId,
    hashes: HashRange,
    slices: Vec<(usize, Range<u32>)>,
}

#[derive(Default)]
pub struct Chunk {
    pub len: usize,
    pub columns: Vec<(ColumnId, Vector)>,
    /// Present if the rows are in row-hash order.
    pub sorted: Option<RowHashes>,
    pub hash_is_key: bool,
}

impl Chunk {
    pub fn one_row() -> &'static Self {
        static ONE_ROW: LazyLock<Chunk> = LazyLock::new(|| Chunk { len: 1, ..Chunk::default() });
        &ONE_ROW
    }

    pub fn bytes(&self) -> usize {
        counted_bytes(self.columns.iter().map(|(_, vector)| vector.bytes()), self.len)
    }

    /// With its dictionaries, for a chunk that shares none.
    pub fn held_bytes(&self) -> usize {
        let dictionary = |(_, vector): &(ColumnId, Vector)| match &vector.values {
            Values::Text(texts) if texts.pool.is_dictionary() => {
                8 * texts.pool.len() + texts.pool.bytes().len()
            }
            _ => 0,
        };
        self.bytes() + self.columns.iter().map(dictionary).sum::<usize>()
    }

    pub fn piece(&self) -> Piece<'_> {
        Piece { store: Store::Chunk(self), rows: 0..self.len as u32, hashes: HashRange::ALL }
    }

    pub fn batch(&self) -> Batch<'_> {
        Store::Chunk(self).batch(Rows::all(self.len))
    }

    pub fn column(&self, id: ColumnId) -> &Vector {
        &self.columns.iter().find(|(own, _)| *own == id).unwrap_or_else(|| panic!("the plan lost {id:?}")).1
    }

    #[must_use]
    pub fn take(&self, rows: Vec<u32>) -> Self {
        let rows = Rows::List(rows);
        let columns = self.columns.iter().map(|(id, vector)| (*id, vector.take(&rows))).collect();
        Self { len: rows.len(), columns, ..Self::default() }
    }

    /// As [`Self::take`], with the text in the new order too. It is in cache now, and would be scattered over
    /// memory when a few of the rows are read.
    fn arranged(self, rows: Vec<u32>) -> Self {
        let mut chunk = Self { hash_is_key: self.hash_is_key, ..self.take(rows) };
        drop(self);
        for (_, vector) in &mut chunk.columns {
            if let Values::Text(texts) = &mut vector.values
                && !texts.pool.is_dictionary()
            {
                *texts = texts.compacted();
            }
        }
        chunk
    }

    /// A batch that may outlive the chunk.
    pub fn copy<'a>(&self, rows: &Rows) -> Batch<'a> {
        let mut batch = Batch::new(rows.len());
        self.columns.iter().for_each(|(id, vector)| batch.add(*id, vector.take(rows)));
        batch
    }

    fn vectors(&self, rows: &Rows) -> Vec<Vector> {
        self.columns.iter().map(|(_, vector)| vector.take(rows)).collect()
    }

    /// The given columns of some slices of chunks, end to end.
    pub fn concat(
        slices: &[(&Self, Range<u32>)],
        ids: &[ColumnId],
        types: &Columns,
        interrupt: &Interrupt,
    ) -> Result<Self> {
        let len = slices.iter().map(|(_, rows)| rows.len()).sum();
        let column = |&id: &ColumnId| {
            let mut builder = VectorBuilder::with_capacity(types.data_type(id).layout(), len);
            for (chunk, rows) in slices {
                interrupt.check()?;
                append_rows(&mut builder, chunk.column(id), rows);
            }
            Ok((id, builder.finish_for_reuse()))
        };
        Ok(Self { len, columns: ids.iter().map(column).collect::<Result<_>>()?, ..Self::default() })
    }
}

pub fn append_rows(builder: &mut VectorBuilder, whole: &Vector, rows: &Range<u32>) {
    if rows.len() == whole.len() {
        builder.append(whole)
    } else {
        builder.append(&whole.take(&Rows::Range(rows.clone())))
    }
}

/// A chunk that is still taking batches.
pub struct ChunkBuilder {
    columns: Vec<(ColumnId, Layout, VectorBuilder)>,
    len: usize,
}

impl ChunkBuilder {
    pub fn new(ids: &[ColumnId], types: &Columns) -> Self {
        let layouts =
            ids.iter().map(|&id| (id, if id == TAG { Layout::Exact } else { types.data_type(id).layout() }));
        Self {
            columns: layouts.map(|(id, layout)| (id, layout, VectorBuilder::new(layout))).collect(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn append(&mut self, batch: &mut Batch) -> Result<()> {
        for (id, _, builder) in &mut self.columns {
            builder.append(&*batch.column(*id)?);
        }
        self.len += batch.len();
        Ok(())
    }

    fn append_slice(&mut self, chunk: &Chunk, rows: &Range<u32>) {
        self.columns.iter_mut().for_each(|(id, _, builder)| append_rows(builder, chunk.column(*id), rows));
        self.len += rows.len();
    }

    pub fn bytes(&self) -> usize {
        counted_bytes(self.columns.iter().map(|(_, _, builder)| builder.bytes()), self.len)
    }

    /// Gives up the rows so far, and starts again.
    pub fn take(&mut self) -> Chunk {
        let columns = self.columns.iter_mut();
        let columns = columns.map(|(id, layout, builder)| {
            (*id, std::mem::replace(builder, VectorBuilder::new(*layout)).finish())
        });
        Chunk { columns: columns.collect(), len: std::mem::take(&mut self.len), ..Chunk::default() }
    }
}

impl Spool {
    fn new(ids: &[ColumnId], chunks: Vec<Stored>, parts: Vec<Part>) -> Self {
        Self { chunks, parts, key_sets: ids.iter().map(|&id| (id, OnceLock::new())).collect() }
    }

    /// What it takes in memory now.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(Stored::bytes).sum()
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(Stored::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether each part is in memory and in row-hash order, as the right side of a merge join must be.
    pub fn is_sorted(&self) -> bool {
        self.chunks.iter().all(|stored| stored.as_kept().is_some_and(|chunk| chunk.sorted.is_some()))
    }

    pub fn morsels(&self) -> impl Iterator<Item = Morsel<'_>> {
        (0..self.parts.len()).map(|at| self.part(at))
    }

    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    pub fn part(&self, at: usize) -> Morsel<'_> {
        let Part { amp, hashes, ref slices } = self.parts[at];
        let pieces = slices.iter().map(|(chunk, rows)| self.chunks[*chunk].piece(rows.clone(), hashes));
        Morsel { amp, hashes, pieces: pieces.collect() }
    }

    /// The rows on one AMP, or with `None` on all, in order of AMP.
    pub fn pieces(&self, amp: Option<AmpId>) -> Vec<Piece<'_>> {
        self.parts_on(amp).flat_map(|at| self.part(at).pieces).collect()
    }

    /// Each chunk whole.
    pub fn chunks(&self) -> Vec<Piece<'_>> {
        self.chunks.iter().map(|chunk| chunk.piece(0..chunk.len() as u32, HashRange::ALL)).collect()
    }

    /// The positions of the parts that may have some of `hashes`.
    pub fn parts_meeting(&self, amp: Option<AmpId>, hashes: HashRange) -> Vec<usize> {
        self.parts_on(amp).filter(|&at| self.parts[at].hashes.overlaps(hashes)).collect()
    }

    /// `None` unless the column is of narrow integers, and has some.
    pub fn bounds(&self, column: ColumnId) -> Option<Bounds> {
        let each = self.chunks.iter().filter(|chunk| chunk.len() > 0).map(|chunk| chunk.bounds(column));
        each.reduce(|a, b| Some(a?.union(b?)))?
    }

    pub fn keys(&self, column: ColumnId, context: &Context) -> &KeySet {
        let (_, set) =
            self.key_sets.iter().find(|(id, _)| *id == column).expect("a spool keeps its join keys");
        set.get_or_init(|| KeySet::new(self, column, context))
    }

    /// Moves all the rows to a file.
    pub fn spill(&mut self, interrupt: &Interrupt, meters: &Meters) -> Result<()> {
        let mut cuts = vec![Vec::new(); self.chunks.len()];
        self.parts
            .iter()
            .flat_map(|part| &part.slices)
            .for_each(|(chunk, rows)| cuts[*chunk].push(rows.start));
        let file = Arc::new(meters.memory.spill_file());
        let spill = |(chunk, cuts): (&mut Stored, Vec<u32>)| chunk.spill(&cuts, &file, interrupt, meters);
        cores::map(self.chunks.iter_mut().zip(cuts), spill)
    }

    fn parts_on(&self, amp: Option<AmpId>) -> Range<usize> {
        let Some(amp) = amp else { return 0..self.parts.len() };
        self.parts.partition_point(|part| part.amp < amp)..self.parts.partition_point(|part| part.amp <= amp)
    }
}

/// Rows with no columns count too, or nothing would stop a spool of them from doubling for ever.
fn counted_bytes(columns: impl Iterator<Item = usize>, rows: usize) -> usize {
    columns.sum::<usize>().max(rows)
}
