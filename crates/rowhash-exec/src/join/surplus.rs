//! Lets all the workers share in the pairs of a left row that matches a heavy value.
//!
//! The worker that meets the row makes only the first few of its pairs. The rest are the step's *surplus*, which
//! is cut into slices once the morsels are done.
//!
//! Invariant: only pairs that cannot change whether their left row is matched are left for later.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rowhash_amp::Match;
use rowhash_core::{Batch, ColumnId, Result, Rows, Vector};
use rowhash_plan::logical::JoinKind;

use super::finder::{Candidates, Found};
use super::{Joiner, Outcome};
use crate::morsel::MORSEL_ROWS;
use crate::spool::Chunk;
use crate::stage::{Next, PutOff};

pub const SLICE_ROWS: u32 = MORSEL_ROWS as u32 / 2;
/// With more than these, the left rows keep the workers busy by themselves.
const RESTS_MAX: usize = 4096;

/// `None` while the step's rows must be made within their morsels.
#[derive(Default)]
pub struct Surplus(Mutex<Option<Vec<Rest>>>);

/// One left row, and the right rows in one piece that it has yet to meet.
pub struct Rest {
    pub left: PutOff,
    piece: usize,
    rights: Range<u32>,
}

impl Surplus {
    pub fn open(&self) {
        *self.rests() = Some(Vec::new());
    }

    pub fn close(&self) -> Vec<Rest> {
        self.rests().take().unwrap_or_default()
    }

    fn rests(&self) -> MutexGuard<'_, Option<Vec<Rest>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rest {
    pub fn slices(&self) -> impl Iterator<Item = (&Self, Range<u32>)> {
        let starts = self.rights.clone().step_by(SLICE_ROWS as usize);
        starts.map(move |start| (self, start..self.rights.end.min(start.saturating_add(SLICE_ROWS))))
    }
}

impl<'a> Joiner<'a> {
    /// Cuts the long ranges of `found` short, if the step can make their other pairs later.
    pub(super) fn leave_surplus(
        &self,
        left: &Batch<'a>,
        keys: &[Rc<Vector>],
        found: &mut Found<'a>,
        next: &Next<'_, 'a>,
    ) -> Result<()> {
        let is_settled = match self.join.kind {
            JoinKind::Inner => true,
            JoinKind::Left => {
                found.keys_are_equal && self.tests.are_none() && found.store.deleted().is_none()
            }
            _ => false,
        };
        let (Candidates::Ranges(ranges), None, true) = (&mut found.candidates, &found.among, is_settled)
        else {
            return Ok(());
        };
        if keys.is_empty()
            || ranges.iter().fold(0, |most, range| most.max(range.end - range.start)) <= SLICE_ROWS
        {
            return Ok(());
        }
        let mut rests = self.context.meters.surplus.rests();
        let Some(rests) = rests.as_mut() else { return Ok(()) };
        let long = ranges.iter_mut().filter(|range| range.end - range.start > SLICE_ROWS);
        for range in long.take(RESTS_MAX - rests.len()) {
            let mut row = left.take(vec![range.probe]);
            let picked = Rows::List(vec![range.probe]);
            let mut columns: Vec<(ColumnId, Vector)> =
                self.left_keys.iter().zip(keys).map(|(&id, key)| (id, key.take(&picked))).collect();
            for &id in self.join.left_columns.iter().filter(|id| !self.left_keys.contains(id)) {
                columns.push((id, Rc::unwrap_or_clone(row.column(id)?)));
            }
            let rows = Chunk { len: 1, columns, ..Chunk::default() };
            let left = PutOff { place: next.place, stages_after: next.stages.len(), rows };
            rests.push(Rest { left, piece: found.piece, rights: range.start + SLICE_ROWS..range.end });
            range.end = range.start + SLICE_ROWS;
        }
        Ok(())
    }

    pub(super) fn pair_rest(
        &mut self,
        rest: &Rest,
        rights: Range<u32>,
        next: &mut Next<'_, 'a>,
    ) -> Result<()> {
        let (mut left, reached) = (Batch::new(1), self.finder.rows_reached);
        rest.left.rows.columns.iter().for_each(|(id, vector)| left.add(*id, vector.clone()));
        let found = self.finder.find(&left.columns(&self.left_keys)?, 1, next.place.amp)?;
        let is_it = |found: &&Found| found.piece == rest.piece && found.among.is_none();
        let found = found.iter().find(is_it).expect("it was found before");
        (self.finder.rows_reached, self.outcomes) = (reached, vec![Outcome::Matched]);
        let mut ranges = [Match { probe: 0, start: rights.start, end: rights.end }];
        self.try_ranges(&left, found, &mut ranges, u32::MAX, next)
    }
}
