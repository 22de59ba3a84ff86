//! Joins to a spool that is too large for one table, or that was never sorted for want of memory.
//!
//! Hash order is the partitioning: a morsel's rows can match only the spool's parts that share its AMP and its range
//! of hashes, so a worker makes a table of just those. If even they are too many, as with a heavy value or a
//! product join, the morsel's rows are set aside and meet one tableful after another.
//!
//! Invariant: each left row meets each right row of those parts once, and is concluded after the last of them.

use rowhash_core::hash::RowHasher;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, ColumnId, HashRange, Result, Rows, simd};
use rowhash_plan::logical::JoinKind;

use super::right_side::{Built, Large, Meeting, row_cost};
use super::{Joiner, Outcome};
use crate::host::Charge;
use crate::morsel::{Piece, Store, batches};
use crate::spool::{self, Partitions, TAG};
use crate::stage::{Next, Place, Stage};

pub struct Passes<'a> {
    joiner: Joiner<'a>,
    right: &'a Large<'a>,
    /// Those that the left rows must keep.
    left_columns: Vec<ColumnId>,
    /// The last one made, which the next morsel may need too.
    table: Option<Table>,
    state: State<'a>,
}

struct Table {
    built: Built,
    /// The parts that it has whole.
    parts: Vec<usize>,
    _charge: Charge,
}

enum State<'a> {
    /// No row of this morsel has come.
    Idle,
    /// The table has all that the morsel can match.
    OnePass,
    /// With the right rows of each pass.
    Waiting(Box<Partitions>, Vec<Vec<Piece<'a>>>),
}

impl<'a> Passes<'a> {
    /// With `is_tagged`, the rows have a [`TAG`], and keep it.
    pub fn new(joiner: Joiner<'a>, right: &'a Large<'a>, is_tagged: bool) -> Self {
        let left_columns = joiner.join.left_columns.iter().copied().chain(is_tagged.then_some(TAG)).collect();
        Self { joiner, right, left_columns, table: None, state: State::Idle }
    }

    fn begin(&mut self, Place { amp, hashes, .. }: Place) -> Result<()> {
        let Large { spool, meeting, bytes_max, .. } = *self.right;
        let parts = match meeting {
            Meeting::InPlace => spool.parts_meeting(Some(amp), hashes),
            Meeting::InPartitions => spool.parts_meeting(None, hashes),
            Meeting::Anywhere => spool.parts_meeting(None, HashRange::ALL),
        };
        self.state = State::OnePass;
        let has_them = |table: &Table| {
            parts.is_empty() == table.parts.is_empty()
                && parts.iter().all(|part| table.parts.binary_search(part).is_ok())
        };
        if self.table.as_ref().is_some_and(has_them) {
            return Ok(());
        }
        let pieces = Vec::from_iter(parts.iter().flat_map(|&part| spool.part(part).pieces));
        let passes = spool::groups(&pieces, bytes_max, row_cost);
        if let [all] = &passes[..] {
            return self.build(all, parts);
        }
        let ids = self.left_columns.iter().chain(&self.joiner.left_keys).copied();
        self.state = State::Waiting(Partitions::new(ids, 1, &self.joiner.context).into(), passes);
        Ok(())
    }

    fn build(&mut self, pieces: &[Piece], parts: Vec<usize>) -> Result<()> {
        self.table = None;
        self.joiner.finder.forget_table();
        let Joiner { join, context, .. } = &self.joiner;
        let charge = context.meters.memory.sibling();
        self.table =
            Some(Table { built: Built::of(pieces, join, &charge, context)?, parts, _charge: charge });
        Ok(())
    }

    /// Tries `left` against the table, going on from the joiner's outcomes.
    fn meet(&mut self, left: &mut Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let (joiner, table) = (&mut self.joiner, self.table.as_ref().expect("it has been built"));
        let keys = left.columns(&joiner.left_keys)?;
        let (place, interrupt, columns) =
            (next.place, next.interrupt, [&self.left_columns[..], &joiner.join.right_columns]);
        let mut stages: [Box<dyn Stage<'_> + '_>; 1] = [Box::new(Detach { columns, next })];
        let mut next = Next { stages: &mut stages, place, interrupt };
        let found = joiner.finder.find_in(&table.built, 0, &keys, left.len());
        found.into_iter().try_for_each(|found| joiner.try_candidates(left, found, &mut next))
    }

    /// A full join passes on the table's rows that are this morsel's and that nothing has matched.
    fn pass_on_unmatched(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        let (joiner, Place { amp, hashes, .. }) = (&mut self.joiner, next.place);
        let Some(table) = self.table.as_ref().filter(|_| joiner.join.kind == JoinKind::Full) else {
            return Ok(());
        };
        let chunk = table.built.rows();
        let unmatched = simd::positions(&simd::map(joiner.matched_rows(0, Store::Chunk(chunk)), |it| !it));
        joiner.right_matched.clear();
        let Joiner { join, context, copies, .. } = &*joiner;
        let ids = Vec::from_iter(join.keys.iter().map(|key| key.right));
        let mut hasher = RowHasher::new(ids.iter().map(|&id| context.data_type(id)));
        for rows in unmatched.chunks(BATCH_ROWS) {
            let mut rows = chunk.copy(&Rows::List(rows.to_vec()));
            if !ids.is_empty() {
                let own = hasher.hash(&rows.columns(&ids)?);
                rows =
                    rows.filter(simd::select_between(&Rows::all(own.len()), &own, hashes.first, hashes.last));
            }
            next.push(joiner.with_nulls(copies.originals(1, rows, amp, join, context)?, &join.left_columns))?;
        }
        Ok(())
    }

    fn make_passes(
        &mut self,
        left: Partitions,
        passes: &[Vec<Piece>],
        next: &mut Next<'_, 'a>,
    ) -> Result<()> {
        let context = self.joiner.context;
        let left = Partitions::finish(vec![left], |_| HashRange::ALL, &context)?;
        let (pieces, kind) = (left.spool.part(0).pieces, &self.joiner.join.kind);
        let mut outcomes = vec![Outcome::Unmatched; left.spool.len()];
        left.charge.add(outcomes.len())?;
        for (at, pass) in passes.iter().enumerate() {
            let is_settled = kind.is_existence() && outcomes.iter().all(|&it| it == Outcome::Matched);
            let is_last = at + 1 == passes.len();
            if next.is_satisfied() || is_settled && !is_last {
                continue;
            }
            self.build(pass, Vec::new())?;
            let mut rest = &mut outcomes[..];
            spool::read(&pieces, &context, |chunk, rows| {
                for rows in batches(rows) {
                    let (mut batch, own) =
                        (chunk.copy(&rows), rest.split_off_mut(..rows.len()).expect("each has one"));
                    self.joiner.outcomes = own.to_vec();
                    self.meet(&mut batch, next)?;
                    own.copy_from_slice(&self.joiner.outcomes);
                    if is_last {
                        self.joiner.conclude(batch, next)?;
                    }
                }
                Ok(!next.is_satisfied())
            })?;
            self.pass_on_unmatched(next)?;
        }
        self.table = None;
        Ok(())
    }

    fn pruned(&self, mut left: Batch<'a>) -> Batch<'a> {
        left.retain(|id| self.left_columns.contains(&id) || self.joiner.left_keys.contains(&id));
        left
    }
}

impl<'a> Stage<'a> for Passes<'a> {
    fn push(&mut self, left: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let place = next.place;
        if self.joiner.can_multiply() && next.outlet().is_some_and(|outlet| outlet.is_full(place)) {
            return self.joiner.put_off(left, next);
        }
        if let State::Idle = self.state {
            self.begin(place)?;
        }
        let (rows, mut left) = (left.len(), self.pruned(left));
        if let State::Waiting(waiting, _) = &mut self.state {
            return waiting.add(&mut left, &vec![0; rows], &self.joiner.context);
        }
        self.joiner.outcomes = vec![Outcome::Unmatched; rows];
        self.meet(&mut left, next)?;
        self.joiner.conclude(left, next)
    }

    fn needs_whole_morsel(&self) -> bool {
        self.joiner.needs_whole_morsel()
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if matches!(self.state, State::Idle) && self.joiner.join.kind == JoinKind::Full {
            self.begin(next.place)?;
        }
        match std::mem::replace(&mut self.state, State::Idle) {
            State::Idle => Ok(()),
            State::OnePass => self.pass_on_unmatched(next),
            State::Waiting(left, passes) => self.make_passes(*left, &passes, next),
        }
    }
}

/// Reads the columns of joined rows, which may then outlive the table.
struct Detach<'s, 'n, 'a> {
    columns: [&'s [ColumnId]; 2],
    next: &'s mut Next<'n, 'a>,
}

impl<'t> Stage<'t> for Detach<'_, '_, '_> {
    fn push(&mut self, mut joined: Batch<'t>, _: &mut Next<'_, 't>) -> Result<()> {
        let mut batch = Batch::new(joined.len());
        for &id in self.columns.into_iter().flatten() {
            batch.add(id, joined.column(id)?);
        }
        drop(joined);
        self.next.push(batch)
    }

    fn is_satisfied(&self) -> bool {
        self.next.is_satisfied()
    }
}
