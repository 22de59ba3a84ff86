//! The right side of a join, made ready once and shared by all workers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_core::vector::{BATCH_ROWS, IntSet};
use rowhash_core::{ColumnId, Result, Rows, Vector, simd};
use rowhash_plan::JoinMethod;
use rowhash_plan::logical::JoinKind;
use rowhash_plan::steps::{Join, Relation, SpoolId};

use super::Room;
use super::partitioner::partition;
use crate::cores;
use crate::host::Charge;
use crate::key_filter::KeySet;
use crate::keys::{BYTES_PER_KEY, KeyTable};
use crate::morsel::{Piece, Reach, row_count};
use crate::run::{Context, Held};
use crate::sort::group_by_number;
use crate::spool::{Chunk, Loaded, Spool, row_bytes};

/// A copy of the key, its number, and its place in the order.
const BUILDING_BYTES_PER_ROW: usize = 16;

pub enum RightSide<'a> {
    /// For each AMP, its pieces in row-hash order.
    Sorted(Vec<Vec<Piece<'a>>>),
    Built(&'a Built),
    Large(Large<'a>),
}

/// A spool that is joined a few parts at a time.
pub struct Large<'a> {
    pub spool: &'a Spool,
    pub meeting: Meeting,
    /// For each worker's table.
    pub bytes_max: usize,
}

/// Which of its parts a morsel's rows can match.
#[derive(Clone, Copy)]
pub enum Meeting {
    /// Those with its AMP and hashes: the plan has hashed both sides alike.
    InPlace,
    /// Those with its hashes, once the left rows have been partitioned too.
    InPartitions,
    Anywhere,
}

/// What is made of a spool that is not merged.
pub enum Built {
    /// One for each AMP, or one for all if the spool is duplicated.
    Hashed(Vec<HashTable>),
    /// All that the join needs to know is whether a key is present.
    Members(Arc<IntSet>),
    Product(Chunk),
    /// The rows of a duplicated spool that is too large for one table.
    Partitions(Box<Held>),
}

pub struct HashTable {
    pub keys: KeyTable,
    /// In order of their key's number.
    pub rows: Chunk,
    /// Where each number's rows start; `None` if each has just one. Rows with a NULL key, which
    /// equal nothing, come last.
    pub starts: Option<Vec<u32>>,
}

impl<'a> RightSide<'a> {
    pub fn new(join: &'a Join, room: &Room, context: &Context<'a>) -> Result<Self> {
        let built = |id, make: &dyn Fn() -> Result<Built>| match context.held(id).built.get() {
            Some(built) => Ok(built),
            None => make().map(|new| context.held(id).built.get_or_init(|| new)),
        };
        if let Some(id) = room.large_spool(join) {
            let (spool, bytes_max) = (context.spool(id), room.pass_bytes_max);
            return Ok(Self::Large(match (context.is_duplicated(id), join.keys.is_empty()) {
                (false, _) => Large { spool, meeting: Meeting::InPlace, bytes_max },
                (true, true) => Large { spool, meeting: Meeting::Anywhere, bytes_max },
                (true, false) => {
                    let make = || Ok(Built::Partitions(partition(spool, join, bytes_max, context)?.into()));
                    let Built::Partitions(held) = built(id, &make)? else { unreachable!("it has no table") };
                    Large { spool: &held.spool, meeting: Meeting::InPartitions, bytes_max }
                }
            }));
        }
        if let Some(id) = spool_to_build(join) {
            return built(id, &|| Built::new(id, join, context)).map(Self::Built);
        }
        let reach = Reach::new(&join.right, context);
        let by_amp: Vec<_> = context.program.amp_map.amps().map(|amp| reach.pieces(amp, context)).collect();
        context.meters.skippable.fetch_add(row_count(by_amp.iter().flatten()) as u64, Relaxed);
        Ok(Self::Sorted(by_amp))
    }

    pub fn needs_building(join: &Join, context: &Context) -> bool {
        spool_to_build(join).is_some_and(|id| context.held(id).built.get().is_none())
    }
}

impl Large<'_> {
    /// How many partitions the left rows must be put in first, if any.
    pub fn partitions(&self) -> Option<usize> {
        matches!(self.meeting, Meeting::InPartitions).then(|| self.spool.part_count())
    }
}

fn spool_to_build(join: &Join) -> Option<SpoolId> {
    match join.right.relation {
        Relation::Spool(id) if join.method != JoinMethod::Merge => Some(id),
        _ => None,
    }
}

impl Built {
    fn new(id: SpoolId, join: &Join, context: &Context) -> Result<Self> {
        let Held { spool, charge, .. } = context.held(id);
        if let Some(members) = members(id, join, context) {
            return Ok(Self::Members(members));
        }
        if context.is_duplicated(id) {
            return Self::of(&spool.pieces(None), join, charge, context);
        }
        let build = |amp| HashTable::new(&spool.pieces(Some(amp)), join, charge, context);
        cores::map::<_, _, Result<_>>(context.program.amp_map.amps(), build).map(Self::Hashed)
    }

    /// One table for all of `pieces`.
    pub(super) fn of(pieces: &[Piece], join: &Join, charge: &Charge, context: &Context) -> Result<Self> {
        if !join.keys.is_empty() {
            return Ok(Self::Hashed(vec![HashTable::new(pieces, join, charge, context)?]));
        }
        charge.add(bytes_of(pieces))?;
        let loaded = Loaded::new(pieces, context)?;
        Chunk::concat(&loaded.slices(), &join.right_columns, &context.program.columns, context.interrupt)
            .map(Self::Product)
    }

    /// Those of a table that [`Self::of`] has made.
    pub(super) fn rows(&self) -> &Chunk {
        match self {
            Self::Hashed(tables) => &tables[0].rows,
            Self::Product(rows) => rows,
            Self::Members(_) | Self::Partitions(_) => unreachable!("it is not a table"),
        }
    }
}

fn bytes_of(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.rows.len() * row_bytes(piece)).sum()
}

/// The memory that a row needs while it is put in a table. One from disk is there twice.
pub(super) fn row_cost(piece: &Piece) -> usize {
    row_bytes(piece) * (1 + usize::from(piece.is_spilled())) + BYTES_PER_KEY + BUILDING_BYTES_PER_ROW
}

/// The keys as a bitmap, if the join asks no more of them.
pub(super) fn members(id: SpoolId, join: &Join, context: &Context) -> Option<Arc<IntSet>> {
    let [key] = join.keys[..] else { return None };
    let asks_only_if_present =
        join.right_columns.is_empty() && join.residual.is_empty() && join.kind.test().is_none();
    if !asks_only_if_present
        || !context.is_duplicated(id)
        || key.nulls_equal
        || !(join.kind.is_existence() || join.kind == JoinKind::Inner)
    {
        return None;
    }
    let spool = context.spool(id);
    let KeySet::Values(set) = spool.keys(key.right, context) else { return None };
    let distinct = || set.words().iter().map(|word| word.count_ones() as usize).sum::<usize>();
    (join.kind.is_existence() || distinct() == spool.len()).then(|| set.clone())
}

/// Which rows have a NULL in a key that NULL never equals, if any may.
pub fn null_keys(join: &Join, keys: &[impl AsRef<Vector>]) -> Option<Vec<bool>> {
    let nulls = join
        .keys
        .iter()
        .zip(keys)
        .filter(|(key, _)| !key.nulls_equal)
        .filter_map(|(_, vector)| vector.as_ref().nulls.clone());
    nulls.reduce(|a, b| simd::zip(&a, &b, |a, b| a | b))
}

impl HashTable {
    fn new(pieces: &[Piece], join: &Join, charge: &Charge, context: &Context) -> Result<Self> {
        charge.add(bytes_of(pieces))?;
        let loaded = Loaded::new(pieces, context)?;
        let slices = &loaded.slices();
        let (types, interrupt) = (&context.program.columns, context.interrupt);
        let ids: Vec<ColumnId> = join.keys.iter().map(|key| key.right).collect();
        let number_keys = || -> Result<_> {
            let all = Chunk::concat(slices, &ids, types, interrupt)?;
            let fields = join.keys.iter().map(|key| [key.right, key.left].map(|id| types.data_type(id)));
            let (mut keys, mut numbers) = (KeyTable::new(fields, all.len), Vec::with_capacity(all.len));
            let columns: Vec<&Vector> = all.columns.iter().map(|(_, vector)| vector).collect();
            for start in (0..all.len).step_by(BATCH_ROWS) {
                let rows = Rows::Range(start as u32..all.len.min(start + BATCH_ROWS) as u32);
                interrupt.check()?;
                let added = keys.insert(&columns.iter().map(|column| column.take(&rows)).collect::<Vec<_>>());
                charge.add(BYTES_PER_KEY * added.new_rows.len())?;
                numbers.extend(added.numbers);
            }
            Ok((keys, numbers, null_keys(join, &columns)))
        };
        // A full join needs the keys of the rows that nothing matches.
        let unlisted =
            ids.iter().filter(|id| join.kind == JoinKind::Full && !join.right_columns.contains(id));
        let kept = Vec::from_iter(join.right_columns.iter().chain(unlisted).copied());
        let (numbered, rows) = cores::join(number_keys, || Chunk::concat(slices, &kept, types, interrupt));
        drop(loaded);
        let ((keys, mut numbers, nulls), rows) = (numbered?, rows?);
        if keys.len() == rows.len && nulls.is_none() {
            return Ok(Self { keys, rows, starts: None });
        }
        if let Some(nulls) = nulls {
            numbers =
                simd::zip(&numbers, &nulls, |number, null| if null { keys.len() as u32 } else { number });
        }
        let (order, starts) = group_by_number(&numbers, keys.len() + 1);
        Ok(Self { keys, rows: rows.take(order), starts: Some(starts) })
    }

    pub fn rows_with_null_keys(&self) -> Range<u32> {
        let end = self.rows.len as u32;
        self.starts.as_ref().map_or(end, |starts| starts[self.keys.len()])..end
    }
}
