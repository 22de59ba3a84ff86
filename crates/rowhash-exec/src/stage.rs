//! One worker's copy of a step's operators, and how batches pass along it.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, Batch, ColumnId, HashRange, Interrupt, Result, Rows, Vector};
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::steps::Numbering;

use crate::join::Rest;
use crate::spool::Chunk;

/// The morsel that a worker is in.
#[derive(Clone, Copy)]
pub struct Place {
    pub number: usize,
    pub feed: usize,
    pub amp: AmpId,
    pub hashes: HashRange,
}

pub trait Stage<'a> {
    fn push(&mut self, batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()>;

    /// Passes on what was held back until the morsel's end.
    fn end_morsel(&mut self, _next: &mut Next<'_, 'a>) -> Result<()> {
        Ok(())
    }

    /// Passes on what was held back until the worker ran out of morsels.
    fn finish(&mut self, _next: &mut Next<'_, 'a>) -> Result<()> {
        Ok(())
    }

    /// Passes on a slice of a join's surplus.
    fn make_pairs(&mut self, _rest: &Rest, _rights: Range<u32>, _next: &mut Next<'_, 'a>) -> Result<()> {
        unreachable!("only a join has a surplus")
    }

    /// Whether more rows would change nothing.
    fn is_satisfied(&self) -> bool {
        false
    }

    /// Whether what it passes on depends on other rows of the morsel.
    fn needs_whole_morsel(&self) -> bool {
        false
    }

    fn as_outlet(&mut self) -> Option<&mut dyn Outlet> {
        None
    }
}

/// The end of a step whose rows wait for a client.
pub trait Outlet {
    /// Whether this morsel has made enough rows for now.
    fn is_full(&self, place: Place) -> bool;

    fn put_off(&mut self, rest: PutOff) -> Result<()>;
}

/// The left rows of a join, to be joined when the client has read what comes before them.
pub struct PutOff {
    pub place: Place,
    /// How many stages follow the join.
    pub stages_after: usize,
    pub rows: Chunk,
}

pub type Stages<'a> = [Box<dyn Stage<'a> + 'a>];

/// The rest of the step.
pub struct Next<'s, 'a> {
    pub stages: &'s mut Stages<'a>,
    pub place: Place,
    pub interrupt: &'a Interrupt,
}

impl<'a> Next<'_, 'a> {
    pub fn push(&mut self, batch: Batch<'a>) -> Result<()> {
        self.interrupt.check()?;
        match self.stages.split_first_mut() {
            Some((stage, stages)) if !batch.is_empty() => {
                stage.push(batch, &mut Next { stages, place: self.place, interrupt: self.interrupt })
            }
            _ => Ok(()),
        }
    }

    /// Pushes whole columns of `len` rows, a batch at a time.
    pub fn push_columns(&mut self, columns: &[(ColumnId, Vector)], len: usize) -> Result<()> {
        for start in (0..len).step_by(BATCH_ROWS) {
            let rows = Rows::Range(start as u32..len.min(start + BATCH_ROWS) as u32);
            let mut batch = Batch::new(rows.len());
            columns.iter().for_each(|(id, vector)| batch.add(*id, vector.take(&rows)));
            self.push(batch)?;
        }
        Ok(())
    }

    pub fn end_morsel(&mut self) -> Result<()> {
        self.end_morsel_of_first(self.stages.len())
    }

    /// Ends the morsel for the first `count` stages only.
    pub fn end_morsel_of_first(&mut self, count: usize) -> Result<()> {
        self.each(count, |stage, next| stage.end_morsel(next))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.each(self.stages.len(), |stage, next| stage.finish(next))
    }

    pub fn is_satisfied(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_satisfied())
    }

    /// The step's outlet, if it has one and rows can reach it just as well later.
    pub fn outlet(&mut self) -> Option<&mut dyn Outlet> {
        let (last, before) = self.stages.split_last_mut()?;
        last.as_outlet().filter(|_| !before.iter().any(|stage| stage.needs_whole_morsel()))
    }

    fn each(
        &mut self,
        count: usize,
        call: impl Fn(&mut dyn Stage<'a>, &mut Next<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let mut rest = &mut *self.stages;
        for _ in 0..count {
            let (stage, stages) = rest.split_first_mut().expect("there are so many");
            call(&mut **stage, &mut Next { stages, place: self.place, interrupt: self.interrupt })?;
            rest = stages;
        }
        Ok(())
    }
}

/// The evaluator of all of `conditions`, if there are any.
pub fn all_of(conditions: impl IntoIterator<Item = Expr>) -> Option<Evaluator> {
    let conditions: Vec<Expr> = conditions.into_iter().collect();
    (!conditions.is_empty()).then(|| Evaluator::new(&Expr::and(conditions)))
}

pub struct Filter(pub Evaluator);

impl<'a> Stage<'a> for Filter {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let kept = self.0.select(&mut batch)?;
        next.push(batch.filter(kept))
    }
}

pub struct Compute(Vec<(ColumnId, Option<ColumnId>, Evaluator)>);

impl Compute {
    pub fn new(columns: &[(ColumnId, Expr)]) -> Self {
        let mut definitions = Vec::new();
        for (at, (id, expr)) in columns.iter().enumerate() {
            // What an earlier column has computed is not computed again.
            let mut expr = expr.clone();
            expr.replace(&mut |part| {
                let (earlier, _) = columns[..at]
                    .iter()
                    .find(|(_, earlier)| !part.args.is_empty() && earlier == part && !part.is_volatile())?;
                Some(Expr::column(*earlier, part.data_type))
            });
            definitions.push((*id, expr.as_column(), Evaluator::new(&expr)));
        }
        Self(definitions)
    }

    pub fn apply(&mut self, batch: &mut Batch) -> Result<()> {
        for (id, renamed, evaluator) in &mut self.0 {
            match renamed {
                Some(existing) => batch.alias(*id, *existing),
                None => {
                    let vector = evaluator.evaluate(batch)?;
                    batch.add(*id, vector);
                }
            }
        }
        Ok(())
    }
}

impl<'a> Stage<'a> for Compute {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        self.apply(&mut batch)?;
        next.push(batch)
    }
}

/// Pairs of a new id and an old one.
pub struct Rename<'a>(pub &'a [(ColumnId, ColumnId)]);

impl<'a> Stage<'a> for Rename<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        // A recursion's step makes the very ids that it reads, so nothing else may stay.
        self.0.iter().for_each(|&(id, old)| batch.alias(id, old));
        batch.retain(|id| self.0.iter().any(|(new, _)| *new == id));
        next.push(batch)
    }
}

pub struct Number<'a> {
    numbering: Numbering,
    columns: &'a [ColumnId],
    numbered: &'a AtomicU64,
    rng: fastrand::Rng,
}

impl<'a> Number<'a> {
    /// `numbered` counts the rows of all the workers.
    pub fn new(numbering: Numbering, columns: &'a [ColumnId], numbered: &'a AtomicU64) -> Self {
        Self { numbering, columns, numbered, rng: fastrand::Rng::new() }
    }
}

impl<'a> Stage<'a> for Number<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let numbers = match self.numbering {
            Numbering::Consecutive => {
                let before = self.numbered.fetch_add(batch.len() as u64, Relaxed) as i64;
                (before + 1..before + 1 + batch.len() as i64).collect()
            }
            Numbering::Amp => vec![next.place.amp.0.into(); batch.len()],
            Numbering::Random => (0..batch.len()).map(|_| self.rng.i64(..)).collect(),
        };
        let numbers = Rc::new(Vector::ints(numbers));
        self.columns.iter().for_each(|&id| batch.add(id, numbers.clone()));
        next.push(batch)
    }
}
