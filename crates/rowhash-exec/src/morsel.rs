//! Cuts a table or spool into morsels: units of work that each belong to one AMP.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_amp::{DeleteMarks, LiveSegment, RowHashes};
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{
    AmpId, Batch, Bounds, ColumnId, HashRange, Result, RowAddress, RowHash, Rows, Source, TableDef, Vector,
};
use rowhash_plan::Listing;
use rowhash_plan::bands::Bands;
use rowhash_plan::logical::ROW_ADDRESS;
use rowhash_plan::steps::{Input, Relation, TableAccess};

use crate::prune;
use crate::run::Context;
use crate::spool::{Chunk, Spilled};

/// Large enough to hide the cost of starting one, small enough for its groups to stay in cache.
pub const MORSEL_ROWS: usize = 1 << 15;
/// A range of hashes has about this many rows in each band or stretch, up to [`BANDED_ROWS_MAX`] in all.
const BAND_BATCH_ROWS: usize = 1 << 10;
const BANDED_ROWS_MAX: usize = 8 * MORSEL_ROWS;

/// Consecutive rows of a segment or of a spool's chunk.
#[derive(Clone)]
pub struct Piece<'a> {
    pub store: Store<'a>,
    pub rows: Range<u32>,
    /// Its rows have no hash outside this range.
    pub hashes: HashRange,
}

#[derive(Clone, Copy)]
pub enum Store<'a> {
    Segment {
        live: &'a LiveSegment,
        columns: &'a [(ColumnId, usize)],
        first_address: i64,
    },
    Chunk(&'a Chunk),
    /// Only [`crate::spool::read`] and [`crate::spool::Loaded`] can read it.
    Spilled(&'a Spilled),
    Listing(&'a Listing, &'a [(ColumnId, usize)]),
}

#[derive(Clone)]
pub struct Morsel<'a> {
    pub amp: AmpId,
    pub hashes: HashRange,
    /// These may reach beyond `hashes`.
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Store<'a> {
    /// The segment at position `at` in an AMP's shard.
    pub fn segment(live: &'a LiveSegment, amp: AmpId, at: usize, access: &'a TableAccess) -> Self {
        Self::Segment { live, columns: &access.columns, first_address: RowAddress::pack(amp, at, 0) }
    }

    pub fn column(self, id: ColumnId) -> &'a dyn Source {
        let position = |columns: &[(ColumnId, usize)]| {
            columns.iter().find(|(own, _)| *own == id).unwrap_or_else(|| panic!("the plan lost {id:?}")).1
        };
        match self {
            Self::Segment { live, columns, .. } => live.segment.column(position(columns)),
            Self::Chunk(chunk) => chunk.column(id),
            Self::Spilled(_) => unreachable!("spilled rows are read back first"),
            Self::Listing(listing, columns) => &*listing.columns[position(columns)].2,
        }
    }

    /// Gives `batch` the columns of `rows`, as yet unread.
    pub fn add_to(self, batch: &mut Batch<'a>, rows: Rows) {
        match self {
            Self::Segment { live, columns, first_address } => {
                if let Some((id, _)) = columns.iter().find(|(_, position)| *position == ROW_ADDRESS) {
                    batch.add(
                        *id,
                        Vector::ints(rows.iter().map(|row| first_address + i64::from(row)).collect()),
                    );
                }
                let stored = columns.iter().filter(|(_, position)| *position != ROW_ADDRESS);
                batch.add_unread(stored.map(|&(id, position)| (id, live.segment.column(position))), rows);
            }
            Self::Chunk(chunk) => {
                batch.add_unread(chunk.columns.iter().map(|(id, vector)| (*id, vector as &dyn Source)), rows)
            }
            Self::Spilled(_) => unreachable!("spilled rows are read back first"),
            Self::Listing(listing, columns) => batch.add_unread(
                columns.iter().map(|&(id, at)| (id, &*listing.columns[at].2 as &dyn Source)),
                rows,
            ),
        }
    }

    pub fn batch(self, rows: Rows) -> Batch<'a> {
        let mut batch = Batch::new(rows.len());
        self.add_to(&mut batch, rows);
        batch
    }

    pub fn deleted(self) -> Option<&'a DeleteMarks> {
        if let Self::Segment { live, .. } = self { live.deleted.as_deref() } else { None }
    }

    /// Those of `rows` that have not been deleted.
    pub fn live(self, rows: Rows) -> Rows {
        let live = self.deleted().filter(|_| !rows.is_empty()).map(|deleted| deleted.keep_live(&rows));
        live.filter(|live| live.len() < rows.len()).map_or(rows, Rows::List)
    }

    /// For rows that are in row-hash order.
    pub fn row_hashes(self) -> Result<&'a RowHashes> {
        match self {
            Self::Segment { live, .. } => live.segment.hashes(),
            Self::Chunk(chunk) => Ok(chunk.sorted.as_ref().expect("the plan sorted this spool")),
            Self::Spilled(_) => unreachable!("a spilled spool is not merged"),
            Self::Listing(..) => unreachable!("a listing is spooled before it is merged"),
        }
    }

    /// Whether no two different keys here share a row hash, and none is NULL.
    pub fn hash_is_key(self) -> bool {
        match self {
            Self::Segment { live, .. } => live.segment.hash_is_key(),
            Self::Chunk(chunk) => chunk.hash_is_key,
            Self::Spilled(_) | Self::Listing(..) => false,
        }
    }
}

impl Piece<'_> {
    pub fn is_spilled(&self) -> bool {
        matches!(self.store, Store::Spilled(_))
    }

    /// Ascends with the time at which its rows came. Segments are numbered as they are made.
    fn arrival(&self, table: &TableDef) -> u64 {
        match self.store {
            Store::Segment { live, .. } if !table.has_no_index() => live.segment.id().0,
            _ => self.hashes.first.into(),
        }
    }

    /// Those of the piece's rows whose hash is in `range`.
    pub fn rows_in(&self, range: HashRange) -> Result<Range<u32>> {
        if range.first <= self.hashes.first && self.hashes.last <= range.last {
            return Ok(self.rows.clone());
        }
        Ok(self.store.row_hashes()?.rows_in(range))
    }
}

/// All that one AMP holds of a relation.
pub fn pieces<'a>(relation: &'a Relation, amp: AmpId, context: &Context<'a>) -> Vec<Piece<'a>> {
    pieces_where(relation, amp, context, |_| true)
}

fn pieces_where<'a>(
    relation: &'a Relation,
    amp: AmpId,
    context: &Context<'a>,
    mut is_wanted: impl FnMut(&LiveSegment) -> bool,
) -> Vec<Piece<'a>> {
    match relation {
        _ if !context.has_rows_of(relation, amp) => Vec::new(),
        Relation::OneRow => vec![Chunk::one_row().piece()],
        Relation::Values(listing, columns) => {
            let rows = 0..listing.columns[0].2.len() as u32;
            vec![Piece { store: Store::Listing(listing, columns), rows, hashes: HashRange::ALL }]
        }
        Relation::Spool(spool) => context.spool(*spool).pieces(Some(amp)),
        Relation::Table(access) => {
            let piece = |(at, live): (usize, &'a LiveSegment)| Piece {
                store: Store::segment(live, amp, at, access),
                rows: 0..live.segment.len() as u32,
                hashes: live.segment.hash_range(),
            };
            let segments = context.storage.shard(access.table.id, amp).iter().enumerate();
            let mut pieces: Vec<_> = segments.filter(|(_, live)| is_wanted(live)).map(piece).collect();
            // The main run comes first and in order, which lets groupings stream through most rows.
            let density = |piece: &Piece| {
                piece.rows.len() as f64 / (f64::from(piece.hashes.last - piece.hashes.first) + 1.0)
            };
            let main = pieces.iter().max_by_key(|piece| piece.rows.len()).map_or(0.0, density);
            match access.table.keeps_arrival_order() {
                true => pieces.sort_by_key(|piece| piece.arrival(&access.table)),
                false => pieces.sort_by_key(|piece| (density(piece) * 2.0 < main, piece.hashes.first)),
            }
            pieces
        }
    }
}

/// What an input must read of its relation.
pub struct Reach<'a> {
    relation: &'a Relation,
    bands: Option<Bands>,
}

impl<'a> Reach<'a> {
    pub fn new(input: &'a Input, context: &Context) -> Self {
        Self { relation: &input.relation, bands: prune::bands(input, context) }
    }

    /// It counts the rest as skipped, except for a look-up, whose step does that.
    pub fn pieces(&self, amp: AmpId, context: &Context<'a>) -> Vec<Piece<'a>> {
        let (Some(bands), Relation::Table(access)) = (&self.bands, self.relation) else {
            return pieces(self.relation, amp, context);
        };
        let mut skipped = 0;
        let pieces = pieces_where(self.relation, amp, context, |live| {
            let is_reached = bands.touch(live.segment.band());
            skipped += if is_reached { 0 } else { live.segment.len() as u64 };
            is_reached
        });
        if access.index_value.is_none() {
            context.meters.skippable.fetch_add(skipped, Relaxed);
        }
        pieces
    }
}

pub fn row_count<'a>(pieces: impl IntoIterator<Item = &'a Piece<'a>>) -> usize {
    pieces.into_iter().map(|piece| piece.rows.len()).sum()
}

pub fn batches(rows: Range<u32>) -> impl Iterator<Item = Rows> {
    let end = rows.end;
    rows.step_by(BATCH_ROWS).map(move |start| Rows::Range(start..end.min(start + BATCH_ROWS as u32)))
}

/// The morsels that cover a relation. Unless `whole_hashes` forbids it they are cut by row count,
/// so that even a million rows with one hash are shared among the workers.
pub fn morsels<'a>(
    input: &'a Input,
    whole_hashes: bool,
    rows_max: usize,
    context: &Context<'a>,
) -> Vec<Morsel<'a>> {
    let (map, relation, reach) = (&context.program.amp_map, &input.relation, Reach::new(input, context));
    // Even an empty morsel makes a total, so it must be on one site only.
    let only = |amp, hashes| match context.has_rows_of(relation, amp) {
        true => vec![slice(amp, hashes, &reach.pieces(amp, context))],
        false => Vec::new(),
    };
    match relation {
        Relation::OneRow | Relation::Values(..) => only(AmpId(0), HashRange::ALL),
        Relation::Table(access) if let Some(hash) = access.row_hash() => {
            only(map.of(&access.table).amp_of(RowHash(hash)), HashRange { first: hash, last: hash })
        }
        Relation::Spool(spool) if whole_hashes => context.spool(*spool).morsels().collect(),
        _ if whole_hashes => aligned_morsels(&[reach], context).into_iter().flatten().collect(),
        _ => map.amps().flat_map(|amp| by_row_count(amp, reach.pieces(amp, context), rows_max)).collect(),
    }
}

/// Cuts tables into the same ranges of hashes, and gives each range's morsel of each table.
pub fn aligned_morsels<'a>(tables: &[Reach<'a>], context: &Context<'a>) -> Vec<Vec<Morsel<'a>>> {
    let of_amp = |amp| {
        let pieces: Vec<_> = tables.iter().map(|table| table.pieces(amp, context)).collect();
        let is_banded = |piece: &&Piece| matches!(piece.store, Store::Segment { live, .. } if live.segment.band() != Bounds::ALL);
        let runs_of = |(table, pieces): (&Reach, &Vec<Piece>)| match table.relation {
            Relation::Table(access) if access.table.is_in_stretches() => pieces.len(),
            _ => pieces.iter().filter(is_banded).count(),
        };
        let runs: usize = tables.iter().zip(&pieces).map(runs_of).sum();
        let size = (runs * BAND_BATCH_ROWS).clamp(MORSEL_ROWS, BANDED_ROWS_MAX);
        let count = row_count(pieces.iter().flatten()).div_ceil(size);
        (0..count).map(move |at| {
            pieces.iter().map(|pieces| slice(amp, HashRange::slice(at, count), pieces)).collect()
        })
    };
    context.program.amp_map.amps().flat_map(of_amp).collect()
}

fn slice<'a>(amp: AmpId, hashes: HashRange, pieces: &[Piece<'a>]) -> Morsel<'a> {
    Morsel {
        amp,
        hashes,
        pieces: pieces.iter().filter(|piece| piece.hashes.overlaps(hashes)).cloned().collect(),
    }
}

/// The rows of a table or spool that have not been deleted.
pub fn live_rows<'a>(relation: &'a Relation, context: &Context<'a>) -> u64 {
    let live = |piece: Piece| {
        if let Store::Segment { live, .. } = piece.store { live.len() } else { piece.rows.len() }
    };
    context.program.amp_map.amps().flat_map(|amp| pieces(relation, amp, context)).map(live).sum::<usize>()
        as u64
}

fn by_row_count(amp: AmpId, pieces: Vec<Piece>, rows_max: usize) -> Vec<Morsel> {
    let size = (row_count(&pieces) / 32).clamp(MORSEL_ROWS / 2, rows_max) as u32;
    let mut morsels: Vec<Morsel> = Vec::new();
    let mut room = 0;
    for piece in pieces {
        for start in piece.rows.clone().step_by(size as usize) {
            let part = Piece { rows: start..piece.rows.end.min(start + size), ..piece.clone() };
            let rows = part.rows.len() as u32;
            match morsels.last_mut() {
                Some(morsel) if rows <= room => morsel.pieces.push(part),
                _ => {
                    morsels.push(Morsel { amp, hashes: HashRange::ALL, pieces: vec![part] });
                    room = size;
                }
            }
            room -= rows;
        }
    }
    morsels
}
