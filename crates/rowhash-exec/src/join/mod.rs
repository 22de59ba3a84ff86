//! Joins the rows in flight to a table or spool.
//!
//! Each method only proposes candidates: for a left row, a range of right rows. Testing the pairs,
//! and what each kind of join then passes on, is the same for all of them.

mod copies;
mod finder;
mod pairs;
mod partitioner;
mod passes;
mod right_side;
mod room;
mod stream;
mod surplus;

use std::ops::Range;

use rowhash_amp::Match;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, Code, ColumnId, Error, Result, Rows, Value, Values, Vector, simd};
use rowhash_plan::logical::JoinKind;
use rowhash_plan::steps::Join;

use self::copies::Copies;
use self::finder::{Candidates, Finder, Found};
use self::pairs::{PairBuffer, PairTests, Pairs};
pub use self::partitioner::Partitioner;
pub use self::passes::Passes;
pub use self::right_side::{Built, RightSide};
pub use self::room::Room;
use self::surplus::SLICE_ROWS;
pub use self::surplus::{Rest, Surplus};
use crate::morsel::Store;
use crate::run::Context;
use crate::stage::{Next, Stage};

/// What has been found for a left row. Later findings only raise it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Unmatched,
    /// A mark's test was NULL for some pair.
    Unknown,
    Matched,
}

pub struct Joiner<'a> {
    join: &'a Join,
    context: Context<'a>,
    left_keys: Vec<ColumnId>,
    /// See [`Join::row_id`].
    row_id: Option<ColumnId>,
    finder: Finder<'a>,
    tests: PairTests,
    buffer: PairBuffer,
    copies: Copies,
    /// For each row of the batch in hand; unused by an inner join.
    outcomes: Vec<Outcome>,
    /// For a full join: which rows of each right piece of the AMP have been matched in this morsel.
    right_matched: Vec<Vec<bool>>,
}

impl<'a> Joiner<'a> {
    pub fn new(join: &'a Join, right: &'a RightSide<'a>, context: &Context<'a>) -> Self {
        Self {
            join,
            context: *context,
            left_keys: join.keys.iter().map(|key| key.left).collect(),
            row_id: join.row_id(),
            finder: Finder::new(join, right, context),
            tests: PairTests::new(join, context),
            buffer: PairBuffer::default(),
            copies: Copies::new(join, context),
            outcomes: Vec::new(),
            right_matched: Vec::new(),
        }
    }

    fn try_candidates<'b>(
        &mut self,
        left: &Batch<'b>,
        mut found: Found<'b>,
        next: &mut Next<'_, 'b>,
    ) -> Result<()> {
        let mut ranges = match std::mem::replace(&mut found.candidates, Candidates::Ranges(Vec::new())) {
            Candidates::Pairs(pairs) => return self.try_pairs(left, &found, pairs, next),
            Candidates::Ranges(ranges) => ranges,
        };
        if !self.join.kind.is_existence() {
            return self.try_ranges(left, &found, &mut ranges, u32::MAX, next);
        }
        if found.keys_are_equal && self.tests.are_none() && found.store.deleted().is_none() {
            ranges.iter().for_each(|range| self.outcomes[range.probe as usize] = Outcome::Matched);
            return Ok(());
        }
        // One match settles a row, so its candidates are tried a few at a time.
        let settled = if found.has_null_keys { Outcome::Unknown } else { Outcome::Matched };
        let mut share = 2_u32;
        loop {
            let is_open =
                |range: Match| (range.start < range.end) & (self.outcomes[range.probe as usize] < settled);
            ranges = simd::gather(&ranges, &simd::positions(&simd::map(&ranges, is_open)));
            if ranges.is_empty() || next.is_satisfied() {
                return Ok(());
            }
            self.try_ranges(left, &found, &mut ranges, share, next)?;
            share = share.saturating_mul(4);
        }
    }

    /// Tries up to `share` candidates of each range, and takes them off it.
    fn try_ranges<'b>(
        &mut self,
        left: &Batch<'b>,
        found: &Found<'b>,
        ranges: &mut [Match],
        share: u32,
        next: &mut Next<'_, 'b>,
    ) -> Result<()> {
        let mut rest = ranges;
        while !rest.is_empty() && !next.is_satisfied() {
            let (mut pairs, done) = self.buffer.fill(rest, share);
            if let Some(rows) = &found.among {
                pairs.rights = simd::gather(rows, &pairs.rights);
            }
            self.try_pairs(left, found, pairs, next)?;
            rest = &mut rest[done..];
        }
        Ok(())
    }

    fn try_pairs<'b>(
        &mut self,
        left: &Batch<'b>,
        found: &Found<'b>,
        pairs: Pairs,
        next: &mut Next<'_, 'b>,
    ) -> Result<()> {
        next.interrupt.check()?;
        let (pairs, mut joined) = self.tests.apply(left, found.store, pairs, found.keys_are_equal)?;
        let mut lefts = pairs.lefts.iter().map(|&row| row as usize);
        match (&self.join.kind, self.tests.mark(&mut joined)?) {
            (JoinKind::Inner, _) => {}
            (JoinKind::Single, _) => {
                if lefts.any(|row| {
                    std::mem::replace(&mut self.outcomes[row], Outcome::Matched) == Outcome::Matched
                }) {
                    return Err(Error::new(
                        Code::SubqueryRows,
                        "more than one value was returned by a subquery",
                    )
                    .hint("Aggregate the subquery's rows, or compare with IN or ANY."));
                }
            }
            (_, Some(tested)) => {
                for (pair, row) in lefts.enumerate() {
                    let outcome = match tested.value(pair) {
                        Value::Null => Outcome::Unknown,
                        Value::Bool(true) => Outcome::Matched,
                        _ => Outcome::Unmatched,
                    };
                    self.outcomes[row] = self.outcomes[row].max(outcome);
                }
            }
            (_, None) => lefts.for_each(|row| self.outcomes[row] = Outcome::Matched),
        }
        if self.join.kind == JoinKind::Full {
            let matched = self.matched_rows(found.piece, found.store);
            pairs.rights.iter().for_each(|&row| matched[row as usize] = true);
        }
        if self.join.kind.is_existence() { Ok(()) } else { next.push(joined) }
    }

    fn matched_rows(&mut self, piece: usize, store: Store) -> &mut [bool] {
        let Store::Chunk(chunk) = store else { unreachable!("a full join reads a spool") };
        self.right_matched.resize_with(self.right_matched.len().max(piece + 1), Vec::new);
        self.right_matched[piece].resize(chunk.len, false);
        &mut self.right_matched[piece]
    }

    /// Passes on the left rows, once each, as the kind of join requires.
    fn conclude(&self, mut left: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let having = |outcome| simd::map(&self.outcomes, move |own| own == outcome);
        let amp = next.place.amp;
        next.push(match self.join.kind {
            JoinKind::Inner => return Ok(()),
            JoinKind::Semi => left.filter(simd::positions(&having(Outcome::Matched))),
            JoinKind::Anti => left.filter(simd::positions(&having(Outcome::Unmatched))),
            JoinKind::Mark { mark, .. } => {
                let nulls = self.outcomes.contains(&Outcome::Unknown).then(|| having(Outcome::Unknown));
                left.add(mark, Vector::from(Values::Bool(having(Outcome::Matched))).with_nulls(nulls));
                left
            }
            _ => {
                let unmatched = left.filter(simd::positions(&having(Outcome::Unmatched)));
                let unmatched = self.copies.originals(0, unmatched, amp, self.join, &self.context)?;
                self.with_nulls(unmatched, &self.join.right_columns)
            }
        })
    }

    fn with_nulls(&self, mut batch: Batch<'a>, columns: &[ColumnId]) -> Batch<'a> {
        for &id in columns {
            batch.add(id, Vector::repeat(&Value::Null, self.context.data_type(id).layout(), batch.len()));
        }
        batch
    }
}

impl<'a> Stage<'a> for Joiner<'a> {
    fn push(&mut self, mut left: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let (place, is_streamed) = (next.place, self.can_multiply() && next.outlet().is_some());
        if is_streamed && next.outlet().is_some_and(|outlet| outlet.is_full(place)) {
            return self.put_off(left, next);
        }
        let (keys, reached) = (left.columns(&self.left_keys)?, self.finder.rows_reached);
        // A merge join may yet have to compare the keys' values, and a streamed one to find them again.
        left.retain(|id| {
            self.join.left_columns.contains(&id)
                || (is_streamed || self.finder.may_collide() || self.copies.are_on_left())
                    && self.left_keys.contains(&id)
        });
        if let Some(members) = self.finder.members(&keys) {
            if matches!(self.join.kind, JoinKind::Inner | JoinKind::Semi) {
                return next.push(left.filter(members));
            }
            self.outcomes = vec![Outcome::Unmatched; left.len()];
            members.iter().for_each(|&row| self.outcomes[row as usize] = Outcome::Matched);
        } else {
            self.outcomes =
                vec![Outcome::Unmatched; if self.join.kind == JoinKind::Inner { 0 } else { left.len() }];
            let mut found = self.finder.find(&keys, left.len(), place.amp)?;
            if let Some(id) = self.row_id {
                let uniqueness = left.column(id)?;
                found.iter_mut().try_for_each(|found| found.keep_row_ids(&uniqueness))?;
            }
            if is_streamed && let Some(shares) = stream::shares(&found, left.len()) {
                self.finder.rows_reached = reached;
                return shares.into_iter().try_for_each(|rows| self.push(left.take(rows.collect()), next));
            }
            // A merge join has just counted its candidates, which spares most batches the search for a long range.
            let is_few = self.finder.may_collide() && self.finder.rows_reached - reached <= SLICE_ROWS.into();
            for mut found in found {
                if !is_few {
                    self.leave_surplus(&left, &keys, &mut found, next)?;
                }
                self.try_candidates(&left, found, next)?;
            }
        }
        self.conclude(left, next)
    }

    fn make_pairs(&mut self, rest: &Rest, rights: Range<u32>, next: &mut Next<'_, 'a>) -> Result<()> {
        self.pair_rest(rest, rights, next)
    }

    fn needs_whole_morsel(&self) -> bool {
        self.join.kind == JoinKind::Full
    }

    /// A full join passes on the right rows of the morsel's hash range that nothing matched.
    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        self.finder.report(next.place.amp);
        if self.join.kind != JoinKind::Full {
            return Ok(());
        }
        let hashes = next.place.hashes;
        for (at, piece) in
            self.finder.pieces(next.place.amp).iter().enumerate().filter(|(_, p)| p.hashes.overlaps(hashes))
        {
            let matched = self.matched_rows(at, piece.store);
            let unmatched: Vec<u32> = piece.rows_in(hashes)?.filter(|&row| !matched[row as usize]).collect();
            for rows in unmatched.chunks(BATCH_ROWS) {
                let rows = piece.store.batch(Rows::List(rows.to_vec()));
                let rows = self.copies.originals(1, rows, next.place.amp, self.join, &self.context)?;
                next.push(self.with_nulls(rows, &self.join.left_columns))?;
            }
        }
        self.right_matched.clear();
        Ok(())
    }
}
