//! Picks rows out of shards by the AMP that they go to, and makes parcels and digests of them.
//!
//! Invariant: work is done one window of hashes at a time, and values are read one parcel at a time, so memory does
//! not grow with the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_amp::{DeleteMarks, LiveSegment, Parcel, RowId, Segment};
use rowhash_core::{AmpId, HashRange, Result, Rows, TableDef, TableMap};

use crate::fingerprint::of_stored_rows;

const WINDOW_ROWS: usize = 1 << 20;
/// One row in this many helps to cut the windows.
const SAMPLE_ROWS: usize = 1 << 12;
/// Merging a PRIMARY AMP table's stretches loses the order of their rows, so it stops once they are worth a file.
const STRETCH_ROWS_MIN: usize = 2048;
const PARCEL_BYTES: usize = 8 << 20;

/// Some of a segment's rows.
pub enum Piece {
    Live(LiveSegment),
    Marked(Arc<Segment>, Arc<DeleteMarks>),
}

impl Piece {
    pub fn all(shard: &[LiveSegment]) -> Vec<Self> {
        shard.iter().cloned().map(Self::Live).collect()
    }

    /// The rows of `shard` that `other` does not have in the same segment. It reads nothing.
    pub fn difference(shard: &[LiveSegment], other: &[LiveSegment]) -> Vec<Self> {
        let others =
            BTreeMap::from_iter(other.iter().map(|live| (Arc::as_ptr(&live.segment), &live.deleted)));
        let pieces = shard.iter().filter_map(|live| {
            let Some(deleted) = others.get(&Arc::as_ptr(&live.segment)) else {
                return Some(Self::Live(live.clone()));
            };
            let marks = match (deleted.as_ref()?, &live.deleted) {
                (theirs, Some(own)) if Arc::ptr_eq(theirs, own) => return None,
                (theirs, Some(own)) => theirs.without(own).into(),
                (theirs, None) => theirs.clone(),
            };
            Some(Self::Marked(live.segment.clone(), marks))
        });
        pieces.collect()
    }

    pub fn count(pieces: &[Self]) -> usize {
        let rows = |piece: &Self| match piece {
            Self::Live(live) => live.len(),
            Self::Marked(_, marks) => marks.count(),
        };
        pieces.iter().map(rows).sum()
    }

    fn rows_in(&self, window: HashRange) -> Result<(&Arc<Segment>, Rows)> {
        Ok(match self {
            Self::Live(live) => (&live.segment, live.rows_in(window)?),
            Self::Marked(segment, _) if !segment.hash_range().overlaps(window) => (segment, Rows::all(0)),
            Self::Marked(segment, marks) => {
                let (within, mut rows) = (segment.hashes()?.rows_in(window), marks.rows());
                rows.retain(|row| within.contains(row));
                (segment, Rows::List(rows))
            }
        })
    }
}

/// Ranges that cover every hash, and in which the rows are few enough to list. They are cut where the rows are, since
/// the hashes of a table with NO PRIMARY INDEX lie close together.
pub fn windows<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Result<Vec<HashRange>> {
    let (mut samples, mut unsampled) = (Vec::new(), 0);
    for piece in pieces {
        let (Piece::Live(LiveSegment { segment, .. }) | Piece::Marked(segment, _)) = piece;
        unsampled += Piece::count(std::slice::from_ref(piece));
        let count = unsampled / SAMPLE_ROWS;
        unsampled %= SAMPLE_ROWS;
        if count > 0 {
            let rows = (1..=count).map(|at| (segment.len() * at / count - 1) as u32);
            samples.extend(segment.hashes()?.read(&Rows::List(rows.collect())));
        }
    }
    samples.sort_unstable();
    // A window that mostly has no rows would put them all in a few of its leaves.
    let end = samples.last().filter(|&&hash| hash < u32::MAX / 2);
    let cuts = samples.iter().step_by(WINDOW_ROWS / SAMPLE_ROWS).skip(1).chain(end);
    let mut lasts = Vec::from_iter(cuts.copied().chain([u32::MAX]));
    lasts.dedup();
    let firsts = [0].into_iter().chain(lasts.iter().map(|last| last.wrapping_add(1)));
    Ok(firsts.zip(&lasts).map(|(first, &last)| HashRange { first, last }).collect())
}

/// The rows in a window, by their AMP under `map`.
pub fn sort_out(pieces: &[Piece], window: HashRange, map: &TableMap) -> Result<BTreeMap<AmpId, Picked>> {
    let mut sorted = Vec::<Picked>::new();
    for piece in pieces {
        let (segment, rows) = piece.rows_in(window)?;
        if rows.is_empty() {
            continue;
        }
        let hashes = segment.hashes()?.read(&rows);
        for ((row, &hash), amp) in rows.iter().zip(&hashes).zip(map.amps_of(&hashes)) {
            if sorted.len() <= amp.index() {
                sorted.resize_with(amp.index() + 1, Picked::default);
            }
            sorted[amp.index()].push(segment, row, hash);
        }
    }
    Ok((0..).map(AmpId).zip(sorted).filter(|(_, picked)| !picked.0.is_empty()).collect())
}

/// Rows of some segments, in no order between them.
#[derive(Default)]
pub struct Picked(Vec<Run>);

struct Run {
    segment: Arc<Segment>,
    /// Ascending, and at least one.
    rows: Vec<u32>,
    hashes: Vec<u32>,
}

impl Picked {
    #[inline]
    fn push(&mut self, segment: &Arc<Segment>, row: u32, hash: u32) {
        match self.0.last_mut().filter(|run| Arc::ptr_eq(&run.segment, segment)) {
            Some(run) => {
                run.rows.push(row);
                run.hashes.push(hash);
            }
            None => self.0.push(Run { segment: segment.clone(), rows: vec![row], hashes: vec![hash] }),
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.rows.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep_hashes(&self, keep: impl Fn(u32) -> bool) -> Self {
        let mut kept = Self::default();
        for Run { segment, rows, hashes } in &self.0 {
            rows.iter()
                .zip(hashes)
                .filter(|(_, hash)| keep(**hash))
                .for_each(|(&row, &hash)| kept.push(segment, row, hash));
        }
        kept
    }

    /// Leaves out the rows that have any of `ids`, which ascend.
    pub fn without(&self, ids: &[RowId]) -> Result<Self> {
        let mut kept = Self::default();
        for Run { segment, rows, .. } in &self.0 {
            let own = rows.iter().zip(segment.row_ids(&Rows::List(rows.clone()))?);
            own.filter(|(_, id)| ids.binary_search(id).is_err())
                .for_each(|(&row, id)| kept.push(segment, row, id.hash));
        }
        Ok(kept)
    }

    /// Ascending.
    pub fn ids(&self) -> Result<Vec<RowId>> {
        let mut ids = Vec::with_capacity(self.len());
        for run in &self.0 {
            ids.extend(run.segment.row_ids(&Rows::List(run.rows.clone()))?);
        }
        ids.sort();
        Ok(ids)
    }

    /// Gives `take` all the rows, in parcels of a few megabytes or of one row.
    pub fn parcels(&self, table: &TableDef, take: &mut dyn FnMut(Parcel) -> Result<()>) -> Result<()> {
        let (mut sources, mut bytes, mut count) = (Vec::new(), 0, 0);
        let came = |run: &Run| if table.is_in_stretches() { run.segment.arrival(table) } else { Ok(0) };
        let mut runs = self.0.iter().map(|run| Ok((came(run)?, run))).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(|&(came, _)| came);
        for (_, Run { segment, rows, .. }) in runs {
            let row_bytes = (segment.plain_bytes() / segment.len()).max(1);
            for rows in rows.chunks((PARCEL_BYTES / row_bytes).max(1)) {
                let is_stretch = table.is_in_stretches() && count > STRETCH_ROWS_MIN;
                if bytes > 0 && (is_stretch || bytes + rows.len() * row_bytes > PARCEL_BYTES) {
                    cut(Parcel::merge(table, &std::mem::take(&mut sources), None)?, take)?;
                    (bytes, count) = (0, 0);
                }
                sources.push((&**segment, Rows::List(rows.into())));
                (bytes, count) = (bytes + rows.len() * row_bytes, count + rows.len());
            }
        }
        if sources.is_empty() { Ok(()) } else { cut(Parcel::merge(table, &sources, None)?, take) }
    }

    /// Gives `take` each row's ID, and a digest of that and of its values as they are stored.
    pub fn digests(&self, table: &TableDef, mut take: impl FnMut(RowId, u64)) -> Result<()> {
        self.parcels(table, &mut |parcel| {
            parcel
                .row_ids()
                .into_iter()
                .zip(of_stored_rows(&parcel))
                .for_each(|(id, digest)| take(id, digest));
            Ok(())
        })
    }
}

/// A parcel's size was guessed from whole segments, whose large rows may all be in it.
fn cut(parcel: Parcel, take: &mut dyn FnMut(Parcel) -> Result<()>) -> Result<()> {
    let rows = parcel.len() as u32;
    if rows == 1 || parcel.bytes() <= 2 * PARCEL_BYTES {
        return take(parcel);
    }
    [0..rows / 2, rows / 2..rows].into_iter().try_for_each(|half| cut(parcel.take(&Rows::Range(half)), take))
}

/// Cuts a window into equal ranges of hashes, each with the sum of its rows' digests.
pub struct Leaves {
    pub window: HashRange,
    pub sums: Vec<u64>,
}

impl Leaves {
    pub fn of(picked: &Picked, table: &TableDef, window: HashRange, count: usize) -> Result<Self> {
        let mut leaves = Self { window, sums: vec![0; count] };
        picked.digests(table, |id, digest| {
            let leaf = leaves.leaf(id.hash);
            leaves.sums[leaf] = leaves.sums[leaf].wrapping_add(digest);
        })?;
        Ok(leaves)
    }

    pub fn leaf(&self, hash: u32) -> usize {
        let HashRange { first, last } = self.window;
        (u64::from(hash - first) * self.sums.len() as u64 / (u64::from(last - first) + 1)) as usize
    }
}
