//! Some rows of one table on one AMP, immutable and in row-ID order: column by column in a file, or as
//! plain vectors in the write buffer.
//!
//! Invariant: nothing is read from a file until it is asked for, and no byte is used before the
//! checksum of its chunk has been verified.

mod column;
mod file;
mod parcel;
mod row_id;
mod shipment;
mod stored;

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rowhash_core::table::{ROW_KEY, ROW_UNIQUENESS};
use rowhash_core::{Bounds, HashRange, Result, Rows, Source, TableDef, TableId, Values, Vector, hash, simd};
use serde::{Deserialize, Serialize};

pub(crate) use self::file::{Directory, FILE_PREFIX, KnownFiles};
use self::parcel::{Absent, detach, plain_bytes};
pub use self::parcel::{Parcel, Wanted};
use self::row_id::RowIdColumns;
pub use self::shipment::Shipment;
use self::stored::{Stored, StoredInfo};
use crate::RowHashes;

/// Up to these sizes, rows cost less in the log than in a file that needs its own syncs.
const MEMORY_ROWS_MAX: usize = 2048;
const MEMORY_BYTES_MAX: usize = 256 << 10;

/// Names a segment within its AMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

impl SegmentId {
    /// For a segment in memory. These ascend, lie above those of files, and are never stored.
    pub(crate) fn next_in_memory() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Names a row whichever segment it moves to. No two live rows of a shard have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    pub hash: u32,
    pub uniqueness: i64,
}

impl RowId {
    pub(crate) fn join(hashes: &[u32], uniqueness: &[i64]) -> Vec<Self> {
        simd::zip(hashes, uniqueness, |hash, uniqueness| Self { hash, uniqueness })
    }
}

/// All that planning a scan or a compaction needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    rows: u32,
    first_hash: u32,
    last_hash: u32,
    /// The position and bounds of a primary index that can be computed from the row hashes.
    key: Option<(usize, Bounds)>,
    plain_bytes: usize,
    band: Bounds,
}

/// A segment in the log.
#[derive(Serialize, Deserialize)]
pub(crate) enum SegmentRecord<'a> {
    Memory(Cow<'a, Parcel>),
    Stored(Summary, StoredInfo),
}

pub struct Segment {
    id: SegmentId,
    table: TableId,
    summary: Summary,
    /// It refers to the body's file, and so is dropped first.
    row_id_columns: OnceLock<RowIdColumns>,
    body: Body,
}

enum Body {
    Memory(Parcel, OnceLock<RowHashes>),
    Stored(Stored),
}

#[expect(clippy::len_without_is_empty, reason = "a segment has at least one row")]
impl Segment {
    pub fn id(&self) -> SegmentId {
        self.id
    }

    pub fn table(&self) -> TableId {
        self.table
    }

    pub fn len(&self) -> usize {
        self.summary.rows as usize
    }

    /// The size of its files, or of its vectors if it is in memory.
    pub fn bytes(&self) -> u64 {
        match &self.body {
            Body::Memory(..) => self.summary.plain_bytes as u64,
            Body::Stored(stored) => stored.files().map(|file| file.info.bytes).sum(),
        }
    }

    /// Whether it is part of the write buffer.
    pub fn is_in_memory(&self) -> bool {
        self.parcel().is_some()
    }

    /// From the first row's hash to the last's.
    pub fn hash_range(&self) -> HashRange {
        HashRange { first: self.summary.first_hash, last: self.summary.last_hash }
    }

    /// From its least band key to its greatest. Every key, if the table is not clustered.
    pub fn band(&self) -> Bounds {
        self.summary.band
    }

    /// Whether the primary index is one column, with no NULLs, whose every value is
    /// [`hash::key_of`] its row hash. Among such keys, equal hashes mean equal values.
    pub fn hash_is_key(&self) -> bool {
        self.summary.key.is_some()
    }

    /// Ascends with the time at which its rows came, in a table that keeps that order.
    pub fn arrival(&self, table: &TableDef) -> Result<i64> {
        match table.has_no_index() {
            true => Ok(self.summary.first_hash.into()),
            false => Ok(self.row_ids(&Rows::all(1))?[0].uniqueness),
        }
    }

    pub fn hashes(&self) -> Result<&RowHashes> {
        match &self.body {
            Body::Memory(plain, hashes) => Ok(hashes.get_or_init(|| RowHashes::from_sorted(&plain.hashes))),
            Body::Stored(stored) => stored.base.hashes(),
        }
    }

    /// The column at this position in the table, or a half of the row ID. Asking it for a row past the end is a panic.
    pub fn column(&self, position: usize) -> &dyn Source {
        match &self.body {
            _ if position == ROW_KEY => &*self.row_id_columns()[0],
            _ if position == ROW_UNIQUENESS => &*self.row_id_columns()[1],
            Body::Memory(plain, _) if plain.columns[position].is_empty() => &Absent,
            Body::Memory(plain, _) => &plain.columns[position],
            Body::Stored(stored) => stored.column(position, self.summary.key),
        }
    }

    /// Its files: none if it is in memory, and two if some columns have been rewritten.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.stored().into_iter().flat_map(Stored::files).map(|file| file.path())
    }

    /// Reads its files afresh and checks every checksum, giving a verdict on each file.
    pub fn verify(&self) -> impl Iterator<Item = Result<()>> {
        self.stored().into_iter().flat_map(Stored::files).map(|file| file.verified_bytes().map(drop))
    }

    /// Keeps few rows in memory, and writes more to the file that `number` names.
    pub(crate) fn new(
        directory: &Directory,
        number: impl FnOnce() -> u64,
        table: &TableDef,
        hashes: &[u32],
        uniqueness: Vec<i64>,
        columns: &[Vector],
    ) -> Result<Arc<Self>> {
        assert!(!hashes.is_empty() && hashes.is_sorted() && columns.len() == table.stored_width());
        assert!(columns.iter().all(|column| column.len() == hashes.len()));
        let summary = Summary::of(table, hashes, columns);
        // A key is not stored, and joins do not compare it, so the caller's word is not enough.
        if let Some(Values::Int(keys, _)) = summary.key.map(|(position, _)| &columns[position].values) {
            assert!(column::keys_of(hashes) == *keys, "the hashes are those of the primary index");
        }
        let body = if fits_memory(hashes.len(), summary.plain_bytes) {
            let columns = columns.iter().map(detach).collect();
            Body::Memory(Parcel { hashes: hashes.into(), uniqueness, columns }, OnceLock::new())
        } else {
            let key = summary.key.map(|(position, _)| position);
            Body::Stored(Stored::write(directory, number(), (hashes, &uniqueness), columns, key)?)
        };
        Ok(Self::of(table.id, summary, body))
    }

    pub(crate) fn in_memory(table: &TableDef, plain: Parcel) -> Arc<Self> {
        let summary = Summary::of(table, &plain.hashes, &plain.columns);
        Self::of(table.id, summary, Body::Memory(plain, OnceLock::new()))
    }

    /// The same rows, under the same row IDs, with new values in some columns.
    pub(crate) fn rewrite(
        &self,
        directory: &Directory,
        number: u64,
        table: &TableDef,
        columns: &[(usize, Vector)],
    ) -> Result<Arc<Self>> {
        for (position, column) in columns {
            assert!(column.len() == self.len() && !table.primary_index.columns.contains(position));
            assert!(!table.clustering_columns().contains(position));
        }
        match &self.body {
            Body::Memory(plain, _) => {
                let mut plain = plain.clone();
                columns.iter().for_each(|(position, column)| plain.columns[*position] = detach(column));
                Ok(Self::in_memory(table, plain))
            }
            Body::Stored(stored) => {
                // The old values are not read, so the size is a guess that errs on the large side.
                let sizes =
                    columns.iter().map(|(_, column)| plain_bytes(self.len(), std::slice::from_ref(column)));
                let summary =
                    Summary { plain_bytes: self.summary.plain_bytes.max(sizes.sum()), ..self.summary };
                Ok(Self::of(self.table, summary, Body::Stored(stored.rewrite(directory, number, columns)?)))
            }
        }
    }

    pub(crate) fn to_record(&self) -> SegmentRecord<'_> {
        match &self.body {
            Body::Memory(plain, _) => SegmentRecord::Memory(Cow::Borrowed(plain)),
            Body::Stored(stored) => SegmentRecord::Stored(self.summary, stored.info()),
        }
    }

    pub(crate) fn from_record(table: &TableDef, record: SegmentRecord, files: &mut KnownFiles) -> Arc<Self> {
        match record {
            SegmentRecord::Memory(plain) => Self::in_memory(table, plain.into_owned()),
            SegmentRecord::Stored(summary, info) => {
                Self::of(table.id, summary, Body::Stored(Stored::from_info(info, files)))
            }
        }
    }

    /// Once this has succeeded for a segment, it and [`Self::hashes`] always do.
    pub fn row_ids(&self, rows: &Rows) -> Result<Vec<RowId>> {
        if let Some(Parcel { hashes, uniqueness, .. }) = self.parcel() {
            let id = |row: u32| RowId { hash: hashes[row as usize], uniqueness: uniqueness[row as usize] };
            return Ok(rows.iter().map(id).collect());
        }
        self.row_id_parts(rows).map(|(hashes, uniqueness)| RowId::join(&hashes, &uniqueness))
    }

    pub(crate) fn row_id_parts(&self, rows: &Rows) -> Result<(Vec<u32>, Vec<i64>)> {
        Ok(match &self.body {
            Body::Memory(plain, _) => (rows.take(&plain.hashes), rows.take(&plain.uniqueness)),
            Body::Stored(Stored { base, .. }) => (base.hashes()?.read(rows), base.uniqueness()?.read(rows)),
        })
    }

    /// The memory that its rows take when decoded.
    pub fn plain_bytes(&self) -> usize {
        self.summary.plain_bytes
    }

    /// Says whether the log lists it, so that its files must outlive it.
    pub(crate) fn set_listed(&self, is_listed: bool) {
        self.stored().inspect(|stored| stored.set_listed(is_listed));
    }

    fn of(table: TableId, summary: Summary, body: Body) -> Arc<Self> {
        let id = match &body {
            Body::Memory(..) => SegmentId::next_in_memory(),
            Body::Stored(stored) => SegmentId(stored.number()),
        };
        Arc::new(Self { id, table, summary, row_id_columns: OnceLock::new(), body })
    }

    fn parcel(&self) -> Option<&Parcel> {
        if let Body::Memory(plain, _) = &self.body { Some(plain) } else { None }
    }

    fn stored(&self) -> Option<&Stored> {
        if let Body::Stored(stored) = &self.body { Some(stored) } else { None }
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.id, self.summary).fmt(f)
    }
}

pub(crate) fn fits_memory(rows: usize, plain_bytes: usize) -> bool {
    rows <= MEMORY_ROWS_MAX && plain_bytes <= MEMORY_BYTES_MAX
}

impl Summary {
    fn of(table: &TableDef, hashes: &[u32], columns: &[Vector]) -> Self {
        Self {
            rows: hashes.len().try_into().expect("a segment has under 2^32 rows"),
            first_hash: hashes[0],
            last_hash: hashes[hashes.len() - 1],
            key: computable_key(table, columns),
            plain_bytes: plain_bytes(hashes.len(), columns),
            band: table.band_keys(columns).map_or(Bounds::ALL, |keys| Bounds::of(&keys)),
        }
    }
}

/// The primary index's position and bounds, if the row hashes give its values back.
fn computable_key(table: &TableDef, columns: &[Vector]) -> Option<(usize, Bounds)> {
    let &[position] = table.primary_index.columns.as_slice() else { return None };
    let Vector { values: Values::Int(keys, _), nulls } = &columns[position] else { return None };
    let bounds = Bounds::of(keys);
    let computable = !nulls.as_ref().is_some_and(|nulls| nulls.contains(&true))
        && hash::is_one_to_one(table.columns[position].data_type, bounds);
    computable.then_some((position, bounds))
}
