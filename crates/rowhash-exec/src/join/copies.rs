//! Tells the copies that a [`Split`](rowhash_plan::steps::Split) has made of a row from the row itself.
//!
//! Invariant: if anything matches a duplicated row, something does on the AMP of its hash. So an outer join
//! passes on an unmatched row only there.

use rowhash_core::hash::RowHasher;
use rowhash_core::{AmpId, Batch, Result, simd};
use rowhash_plan::logical::JoinKind;
use rowhash_plan::steps::{Fate, Join, Relation};

use super::right_side::null_keys;
use crate::run::Context;

/// The hashes whose rows have copies, on the left side and on the right.
pub struct Copies([Vec<u32>; 2]);

impl Copies {
    pub fn new(join: &Join, context: &Context) -> Self {
        let heavy = match (&join.kind, &join.right.relation) {
            (JoinKind::Left | JoinKind::Full, Relation::Spool(spool)) => {
                context.program.steps[spool.0].placement.split().map_or(&[][..], |split| &split.heavy)
            }
            _ => &[],
        };
        // The partners of the right side's kept rows are the left side's duplicated ones.
        let hashes = |fate| heavy.iter().filter(|heavy| heavy.has(fate)).map(|heavy| heavy.hash).collect();
        Self([Fate::Kept, Fate::Duplicated].map(hashes))
    }

    pub fn are_on_left(&self) -> bool {
        !self.0[0].is_empty()
    }

    /// Those of one side's `rows` on `amp` that are not copies.
    pub fn originals<'a>(
        &self,
        side: usize,
        mut rows: Batch<'a>,
        amp: AmpId,
        join: &Join,
        context: &Context,
    ) -> Result<Batch<'a>> {
        if self.0[side].is_empty() || rows.is_empty() {
            return Ok(rows);
        }
        let ids = Vec::from_iter(join.keys.iter().map(|key| [key.left, key.right][side]));
        let key = rows.columns(&ids)?;
        let hashes = RowHasher::new(ids.iter().map(|&id| context.data_type(id))).hash(&key);
        let owners = context.program.amp_map.amps_of(&hashes);
        let mut is_original =
            simd::zip(&hashes, &owners, |hash, owner| owner == amp || !self.0[side].contains(&hash));
        if let Some(nulls) = null_keys(join, &key) {
            is_original = simd::zip(&is_original, &nulls, |is_original, is_null| is_original | is_null);
        }
        Ok(rows.filter(simd::positions(&is_original)))
    }
}
