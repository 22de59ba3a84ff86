//! Rows as plain vectors, with their row IDs: what the write buffer holds, the log stores, a merge makes and
//! one node sends another.
//!
//! Invariant: the rows are in row-ID order.

use std::sync::Arc;

use rowhash_core::vector::{Pool, packed};
use rowhash_core::{
    Code, Error, HashRange, Layout, Result, Rows, Source, TableDef, Values, Vector, VectorBuilder, simd,
};
use serde::{Deserialize, Serialize};

use super::{RowId, Segment};
use crate::LiveSegment;

/// The positions of the columns to read, or `None` for all.
pub type Wanted<'a> = Option<&'a [usize]>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    #[serde(with = "packed")]
    pub hashes: Vec<u32>,
    #[serde(with = "packed")]
    pub uniqueness: Vec<i64>,
    /// One for each that the table stores. One that was not wanted is empty.
    pub columns: Vec<Vector>,
}

impl Parcel {
    /// What [`LiveSegment::piece`] aims at: enough to make a segment that compaction counts as full.
    pub const PIECE_BYTES: usize = 16 << 20;

    /// `rows` ascend.
    pub fn of_rows(table: &TableDef, segment: &Segment, rows: &Rows, wanted: Wanted) -> Result<Self> {
        let (hashes, uniqueness) = segment.row_id_parts(rows)?;
        let columns = columns(table, wanted, |position| segment.column(position).read(rows))?;
        Ok(Self { hashes, uniqueness, columns })
    }

    /// A shard's live rows that have any of `hashes`, which ascend and may repeat.
    pub fn of_hashes(
        table: &TableDef,
        shard: &[LiveSegment],
        hashes: &[u32],
        wanted: Wanted,
    ) -> Result<Self> {
        let sources = shard.iter().map(|live| Ok((&*live.segment, live.rows_with(hashes)?)));
        Self::merge(table, &sources.collect::<Result<Vec<_>>>()?, wanted)
    }

    /// All of a shard's live rows in a range, however many they are.
    pub fn of_range(
        table: &TableDef,
        shard: &[LiveSegment],
        range: HashRange,
        wanted: Wanted,
    ) -> Result<Self> {
        let sources = shard.iter().map(|live| Ok((&*live.segment, live.rows_in(range)?)));
        Self::merge(table, &sources.collect::<Result<Vec<_>>>()?, wanted)
    }

    /// The given rows, ascending, of some segments. Besides the result it holds one column at a time.
    pub fn merge(table: &TableDef, sources: &[(&Segment, Rows)], wanted: Wanted) -> Result<Self> {
        let sources = || sources.iter().filter(|(_, rows)| !rows.is_empty());
        // Where most rows of a memory segment are taken, joining its columns whole saves copying them twice.
        let is_whole =
            |segment: &Segment, rows: &Rows| segment.is_in_memory() && 2 * rows.len() > segment.len();
        let mut order = Vec::with_capacity(sources().map(|(_, rows)| rows.len()).sum());
        let mut start = 0;
        for (segment, rows) in sources() {
            let ids = segment.row_ids(rows)?.into_iter();
            if is_whole(segment, rows) {
                order.extend(ids.zip(rows.iter().map(|row| start + row)));
                start += segment.len() as u32;
            } else {
                order.extend(ids.zip(start..));
                start += rows.len() as u32;
            }
        }
        // This sort finds the runs and merges them.
        order.sort_by_key(|&(id, _)| id);
        let places = Rows::List(simd::map(&order, |(_, place)| place));

        let column = |position: usize| {
            let mut builder = VectorBuilder::with_capacity(table.layout(position), start as usize);
            for (segment, rows) in sources() {
                match segment.parcel().filter(|_| is_whole(segment, rows)) {
                    Some(parcel) => builder.append(&parcel.columns[position]),
                    None => builder.append(&segment.column(position).read(rows)?),
                }
            }
            Ok(builder.finish().take(&places))
        };
        Ok(Self {
            hashes: simd::map(&order, |(id, _)| id.hash),
            uniqueness: simd::map(&order, |(id, _)| id.uniqueness),
            columns: columns(table, wanted, column)?,
        })
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// The memory that it takes if each row has its own text. Serialized, it is at most a little larger.
    pub fn bytes(&self) -> usize {
        plain_bytes(self.len(), &self.columns)
    }

    pub fn row_ids(&self) -> Vec<RowId> {
        RowId::join(&self.hashes, &self.uniqueness)
    }

    /// A copy of some rows, which ascend.
    #[must_use]
    pub fn take(&self, rows: &Rows) -> Self {
        let take = |column: &Vector| if column.is_empty() { column.clone() } else { column.take(rows) };
        Self {
            hashes: rows.take(&self.hashes),
            uniqueness: rows.take(&self.uniqueness),
            columns: self.columns.iter().map(take).collect(),
        }
    }

    /// A segment to read, in memory whatever its size and in no AMP, or `None` if there is no row. Reading a
    /// column that was not wanted is an error.
    pub fn into_segment(self, table: &TableDef) -> Result<Option<Arc<Segment>>> {
        self.require_fit(table, false)?;
        Ok((!self.is_empty()).then(|| Segment::in_memory(table, self)))
    }

    /// A segment for the write buffer, of whole rows that take the place of those which had their IDs.
    pub fn into_buffer(self, table: &TableDef) -> Result<Arc<Segment>> {
        self.require_fit(table, true)?;
        Ok(Segment::in_memory(table, Self { columns: self.columns.iter().map(detach).collect(), ..self }))
    }

    /// Checks the shape of one that has come from elsewhere. If `is_whole`, it must have every column.
    pub fn require_fit(&self, table: &TableDef, is_whole: bool) -> Result<()> {
        let layout = |column: &Vector| match column.values {
            Values::Bool(_) => Layout::Bool,
            Values::Int(..) | Values::Wide(_) => Layout::Exact,
            Values::Float(_) => Layout::Float,
            Values::Text(_) => Layout::Text,
        };
        let fits = self.uniqueness.len() == self.len()
            && self.hashes.iter().zip(&self.uniqueness).is_sorted_by(|a, b| a < b)
            && self.columns.len() == table.stored_width()
            && self.columns.iter().enumerate().all(|(position, column)| {
                column.len() == self.len() && layout(column) == table.layout(position)
                    || column.is_empty() && !is_whole
            });
        let unfit = || format!("rows that were sent for \"{}\" do not fit it", table.name);
        if fits { Ok(()) } else { Err(Error::new(Code::Protocol, unfit())) }
    }
}

fn columns(table: &TableDef, wanted: Wanted, read: impl Fn(usize) -> Result<Vector>) -> Result<Vec<Vector>> {
    let column = |position| match wanted {
        Some(wanted) if !wanted.contains(&position) => Ok(Values::Bool(Vec::new()).into()),
        _ => read(position),
    };
    (0..table.stored_width()).map(column).collect()
}

/// A column that a parcel came without.
pub struct Absent;

impl Source for Absent {
    fn read(&self, _: &Rows) -> Result<Vector> {
        Err(Error::new(Code::Internal, "a column was read that had not been fetched"))
    }
}

/// The memory that rows take as vectors, if each has its own text.
pub fn plain_bytes(rows: usize, columns: &[Vector]) -> usize {
    let column_bytes = |column: &Vector| match &column.values {
        Values::Text(texts) => 12 * rows + texts.iter().map(<[u8]>::len).sum::<usize>(),
        _ => column.bytes(),
    };
    12 * rows + columns.iter().map(column_bytes).sum::<usize>()
}

/// A copy that does not keep a large pool alive for the sake of a few of its entries.
pub fn detach(column: &Vector) -> Vector {
    match &column.values {
        Values::Text(texts) if texts.codes.len() > 1 || texts.pool.len() > 1 => {
            Vector { values: Values::Text(Pool::from_iter(texts.iter()).into()), nulls: column.nulls.clone() }
        }
        _ => column.clone(),
    }
}
