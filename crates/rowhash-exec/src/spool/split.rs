//! Carries out a [`Split`]: picks out the rows of a batch that do not go to the AMP of their hash.
//!
//! Invariant: a row counts as a repeat only if this worker has sent a row that every join takes to be equal to it.

use std::rc::Rc;

use rowhash_core::{AmpId, AmpMap, Collation, DataType, Rows, Vector, simd};
use rowhash_plan::steps::{Fate, Split};

pub struct Splitter<'a> {
    split: &'a Split,
    map: &'a AmpMap,
    collations: Vec<Collation>,
    /// For each heavy hash, the first key that had it.
    firsts: Vec<Option<Vec<Vector>>>,
}

impl<'a> Splitter<'a> {
    pub fn new(split: &'a Split, map: &'a AmpMap, types: impl Iterator<Item = DataType>) -> Self {
        // The other side of the join may be CASESPECIFIC.
        let collations = types.map(|of| of.collation().with(Collation::CaseSpecific)).collect();
        Self { split, map, collations, firsts: vec![None; split.heavy.len()] }
    }

    /// Changes `amps`, the owners of `hashes`, to where the rows go from `here`. If rows are dropped or
    /// duplicated, it gives the row that each of the new `amps` gets.
    pub fn route(
        &mut self,
        key: &[Rc<Vector>],
        hashes: &[u32],
        amps: &mut Vec<AmpId>,
        here: AmpId,
    ) -> Option<Vec<u32>> {
        let (mut is_sent, mut copies) = (Vec::new(), Vec::new());
        let mut meet = |fate, rows: &[u32]| match fate {
            Fate::Hashed => {}
            Fate::Kept => rows.iter().for_each(|&row| amps[row as usize] = here),
            Fate::Dropped => {
                is_sent.resize(hashes.len(), true);
                rows.iter().for_each(|&row| is_sent[row as usize] = false);
            }
            Fate::Duplicated => {
                for &row in rows {
                    copies.extend(
                        self.map.amps().filter(|&amp| amp != amps[row as usize]).map(|amp| (row, amp)),
                    );
                }
            }
        };
        let nulls = unmatchable(self.split, key);
        nulls.iter().for_each(|nulls| meet(self.split.nulls, &simd::positions(nulls)));
        for (heavy, first) in self.split.heavy.iter().zip(&mut self.firsts) {
            let mut rows = simd::select_between(&Rows::all(hashes.len()), hashes, heavy.hash, heavy.hash);
            nulls.iter().for_each(|nulls| rows.retain(|&row| !nulls[row as usize]));
            if heavy.first != heavy.repeats && !rows.is_empty() {
                let first = first.get_or_insert_with(|| {
                    let row = rows.remove(0);
                    meet(heavy.first, &[row]);
                    key.iter().map(|field| field.take(&Rows::Range(row..row + 1))).collect()
                });
                let is_new = |row: &mut u32| {
                    let mut fields = key.iter().zip(&*first).zip(&self.collations);
                    fields
                        .any(|((field, first), &by)| field.compare_rows(*row as usize, first, 0, by).is_ne())
                };
                meet(heavy.first, &Vec::from_iter(rows.extract_if(.., is_new)));
            }
            meet(heavy.repeats, &rows);
        }
        if is_sent.is_empty() && copies.is_empty() {
            return None;
        }
        is_sent.resize(hashes.len(), true);
        let mut rows = simd::positions(&is_sent);
        *amps = simd::gather(amps, &rows);
        rows.extend(copies.iter().map(|&(row, _)| row));
        amps.extend(copies.iter().map(|&(_, amp)| amp));
        Some(rows)
    }
}

/// Which rows have a NULL that matches nothing, if any may.
fn unmatchable(split: &Split, key: &[Rc<Vector>]) -> Option<Vec<bool>> {
    let nulls = split.strict_fields.iter().filter_map(|&at| key[at].nulls.clone());
    nulls.reduce(|a, b| simd::zip(&a, &b, |a, b| a | b))
}
