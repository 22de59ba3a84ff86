//! The right side of a join, made ready once and shared by all workers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_core::vector::{BATCH_ROWS, IntSet};
use rowhash_core::{AmpId, ColumnId, Result, Rows, Vector, simd};
use rowhash_plan::JoinMethod;
use rowhash_plan::logical::JoinKind;
use rowhash_plan::steps::{Join, Placement, Relation, SpoolId};

use crate::cores;
use crate::host::Charge;
use crate::key_filter::KeySet;
use crate::keys::{BYTES_PER_KEY, KeyTable};
use crate::morsel::{Piece, Reach, row_count};
use crate::run::{Context, Held};
use crate::sort::group_by_number;
use crate::spool::{Chunk, Spool};

pub enum RightSide<'a> {
    /// For each AMP, its pieces in row-hash order.
    Sorted(Vec<Vec<Piece<'a>>>),
    Built(&'a Built),
}

/// What is made of a spool that is not merged.
pub enum Built {
    /// One for each AMP, or one for all if the spool is duplicated.
    Hashed(Vec<HashTable>),
    /// All that the join needs to know is whether a key is present.
    Members(Arc<IntSet>),
    Product(Chunk),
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
    pub fn new(join: &'a Join, context: &Context<'a>) -> Result<Self> {
        if let Some(id) = spool_to_build(join) {
            let built = &context.held(id).built;
            return Ok(Self::Built(match built.get() {
                Some(built) => built,
                None => Built::new(id, join, context).map(|new| built.get_or_init(|| new))?,
            }));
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

fn spool_to_build(join: &Join) -> Option<SpoolId> {
    match join.right.relation {
        Relation::Spool(id) if join.method != JoinMethod::Merge => Some(id),
        _ => None,
    }
}

impl Built {
    fn new(id: SpoolId, join: &Join, context: &Context) -> Result<Self> {
        let (program, Held { spool, charge, .. }) = (context.program, context.held(id));
        let is_duplicated = program.steps[id.0].placement == Placement::Duplicated;
        if join.method != JoinMethod::Product
            && is_duplicated
            && let Some(members) = members(spool, join, context)
        {
            return Ok(Self::Members(members));
        }
        charge.add(spool.bytes())?;
        if join.method == JoinMethod::Product {
            let rows =
                Chunk::concat(&spool.slices(None), &join.right_columns, &program.columns, context.interrupt);
            return rows.map(Self::Product);
        }
        let build = |amp: Option<AmpId>| HashTable::new(&spool.slices(amp), join, charge, context);
        Ok(Self::Hashed(match is_duplicated {
            true => vec![build(None)?],
            false => cores::map::<_, _, Result<_>>(program.amp_map.amps().map(Some), build)?,
        }))
    }
}

fn members(spool: &Spool, join: &Join, context: &Context) -> Option<Arc<IntSet>> {
    let [key] = join.keys[..] else { return None };
    let asks_only_if_present =
        join.right_columns.is_empty() && join.residual.is_empty() && join.kind.test().is_none();
    if !asks_only_if_present || key.nulls_equal || !(join.kind.is_existence() || join.kind == JoinKind::Inner)
    {
        return None;
    }
    let KeySet::Values(set) = spool.keys(key.right, context.data_type(key.right)) else { return None };
    let distinct = || set.words().iter().map(|word| word.count_ones() as usize).sum::<usize>();
    let rows: usize = spool.slices(None).iter().map(|(_, rows)| rows.len()).sum();
    (join.kind.is_existence() || distinct() == rows).then(|| set.clone())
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
    fn new(slices: &[(&Chunk, Range<u32>)], join: &Join, charge: &Charge, context: &Context) -> Result<Self> {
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
        let (numbered, rows) =
            cores::join(number_keys, || Chunk::concat(slices, &join.right_columns, types, interrupt));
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
