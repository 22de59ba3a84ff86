//! Spools: the results of steps, held in memory by AMP and hash range.

mod crossing;
mod exchange;
mod rounds;
mod split;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use rowhash_amp::RowHashes;
use rowhash_core::{
    AmpId, Batch, ColumnId, DataType, HashRange, Interrupt, Layout, Result, Rows, Vector, VectorBuilder,
};
use rowhash_plan::logical::Columns;

pub use self::exchange::{Exchange, Sent, hash_identifies};
pub use self::rounds::Rounds;
use crate::key_filter::KeySet;
use crate::morsel::{Morsel, Piece, Store};

#[derive(Default)]
pub struct Spool {
    chunks: Vec<Chunk>,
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
                match chunk.column(id) {
                    whole if rows.len() == chunk.len => builder.append(whole),
                    whole => builder.append(&whole.take(&Rows::Range(rows.clone()))),
                }
            }
            Ok((id, builder.finish_for_reuse()))
        };
        Ok(Self { len, columns: ids.iter().map(column).collect::<Result<_>>()?, ..Self::default() })
    }
}

/// A chunk that is still taking batches.
pub struct ChunkBuilder {
    columns: Vec<(ColumnId, Layout, VectorBuilder)>,
    len: usize,
}

impl ChunkBuilder {
    pub fn new(ids: &[ColumnId], types: &Columns) -> Self {
        let layouts = ids.iter().map(|&id| (id, types.data_type(id).layout()));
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
    fn new(ids: &[ColumnId], chunks: Vec<Chunk>, parts: Vec<Part>) -> Self {
        Self { chunks, parts, key_sets: ids.iter().map(|&id| (id, OnceLock::new())).collect() }
    }

    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(Chunk::bytes).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.len == 0)
    }

    pub fn morsels(&self) -> impl Iterator<Item = Morsel<'_>> {
        self.parts.iter().map(|part| self.morsel(part))
    }

    pub fn morsels_on(&self, amp: AmpId) -> impl Iterator<Item = Morsel<'_>> {
        self.parts_on(Some(amp)).iter().map(|part| self.morsel(part))
    }

    /// The rows on one AMP, or with `None` on all, in order of AMP.
    pub fn slices(&self, amp: Option<AmpId>) -> Vec<(&Chunk, Range<u32>)> {
        let slices = self.parts_on(amp).iter().flat_map(|part| &part.slices);
        slices.map(|(chunk, rows)| (&self.chunks[*chunk], rows.clone())).collect()
    }

    pub fn keys(&self, column: ColumnId, data_type: DataType) -> &KeySet {
        let (_, set) =
            self.key_sets.iter().find(|(id, _)| *id == column).expect("a spool keeps its join keys");
        set.get_or_init(|| {
            KeySet::new(&self.chunks.iter().map(|chunk| chunk.column(column)).collect::<Vec<_>>(), data_type)
        })
    }

    fn parts_on(&self, amp: Option<AmpId>) -> &[Part] {
        let Some(amp) = amp else { return &self.parts };
        &self.parts[self.parts.partition_point(|part| part.amp < amp)
            ..self.parts.partition_point(|part| part.amp <= amp)]
    }

    fn morsel(&self, &Part { amp, hashes, ref slices }: &Part) -> Morsel<'_> {
        let piece = |(chunk, rows): &(usize, Range<u32>)| Piece {
            rows: rows.clone(),
            hashes,
            ..self.chunks[*chunk].piece()
        };
        Morsel { amp, hashes, pieces: slices.iter().map(piece).collect() }
    }
}

/// Rows with no columns count too, or nothing would stop a spool of them from doubling for ever.
fn counted_bytes(columns: impl Iterator<Item = usize>, rows: usize) -> usize {
    columns.sum::<usize>().max(rows)
}
