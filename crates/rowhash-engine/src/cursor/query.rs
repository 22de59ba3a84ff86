//! A program on its way through the memory budget: it queues, runs in waves, and starts again if it has had
//! to give way.
//!
//! Invariant: every attempt reads the same rows, and starts with the memory that the last could not have.

use std::sync::Arc;

use rowhash_core::{Layout, Result, Vector};
use rowhash_exec::{Answer, Host, Storage, Wave};
use rowhash_plan::steps::Step;
use rowhash_plan::{Profile, Program};

use super::host::{Attempt, Means};
use crate::database::catch_panic;
use crate::transaction::Transaction;

/// Large enough to hide the cost of starting a wave.
const WAVE_BYTES_MAX: usize = 4 << 20;
/// An estimate can be far too high, so it reserves no more than this share of the budget.
const ESTIMATE_SHARE_MAX: f64 = 0.25;
/// Doubling keeps the attempts few, but asking for nearly all would mean waiting for nearly everyone.
const RETRY_SHARE_MAX: f64 = 0.75;
/// What a text value is taken to need.
const TEXT_BYTES: f64 = 32.0;

pub struct Query {
    /// `None` until an attempt has started.
    answer: Option<Answer>,
    attempt: Arc<Attempt>,
    program: Arc<Program>,
    storage: Arc<dyn Storage>,
}

impl Query {
    pub fn new(transaction: &Transaction, program: Arc<Program>, storage: Arc<dyn Storage>) -> Self {
        Self { answer: None, attempt: Attempt::new(&Means::new(transaction).into()), program, storage }
    }

    /// As much as a client is worth keeping ahead of.
    pub fn next_wave(&self) -> Wave<'static> {
        let limit = self.attempt.means.database.memory().known_limit().unwrap_or(usize::MAX);
        Wave::Keep(WAVE_BYTES_MAX.min(limit / 16))
    }

    /// `None` until every row has been computed.
    pub fn profile(&self) -> Option<&Profile> {
        self.answer.as_ref()?.profile()
    }

    /// Runs a wave, and before the first the earlier steps. After an error the query must be dropped.
    pub fn compute(&mut self, wave: Wave) -> Result<()> {
        if self.profile().is_some() {
            return Ok(());
        }
        let means = self.attempt.means.clone();
        let Means { database, watch, grant, .. } = &*means;
        match self.answer {
            None => grant.admit(0, estimated_bytes(&self.program), ESTIMATE_SHARE_MAX, watch)?,
            Some(_) => grant.settle(true),
        }
        while let Err(error) = self.try_wave(wave) {
            let bytes = self.attempt.gave_way().ok_or(error)?;
            (self.answer, self.attempt) = (None, Attempt::new(&means));
            grant.settle(false);
            grant.admit(
                bytes.min(database.memory_bytes()),
                bytes.saturating_mul(2),
                RETRY_SHARE_MAX,
                watch,
            )?;
        }
        grant.settle(false);
        self.profile().inspect(|profile| watch.note(profile));
        Ok(())
    }

    fn try_wave(&mut self, wave: Wave) -> Result<()> {
        let Self { answer, attempt, program, storage } = self;
        let firmly = |columns| {
            let Wave::Into(sink) = wave else { unreachable!("no other wave has a sink") };
            attempt.make_firm().and_then(|()| sink(columns))
        };
        let wave = if let Wave::Into(_) = wave { Wave::Into(&firmly) } else { wave };
        if let Some(answer) = answer {
            return catch_panic(|| answer.compute(wave));
        }
        let Means { database, watch, .. } = &*attempt.means;
        let start = || Answer::start(program.clone(), storage.clone(), attempt.clone(), wave);
        // Small steps run where they are started, which must not be in somebody else's pool.
        *answer = Some(match rayon::current_thread_index() {
            None => database.plan(start)?,
            Some(_) => database.run_for(watch, start)?,
        });
        Ok(())
    }

    /// The next rows, at least one.
    pub fn fetch(&mut self) -> Result<Option<Vec<Vector>>> {
        loop {
            if let Some((columns, bytes)) = self.answer.as_mut().and_then(Answer::take) {
                self.attempt.make_firm()?;
                self.attempt.means.grant.trim();
                // A sorted answer is still whole in its spool.
                if self.program.steps.last().is_some_and(Step::is_streamed) {
                    self.attempt.means.count_sent(bytes);
                }
                return Ok(Some(columns));
            }
            if self.profile().is_some() {
                return Ok(None);
            }
            self.attempt.interrupt().check()?;
            self.compute(self.next_wave())?;
        }
    }
}

/// For the step that needs most: the spools that it reads, what it builds from them, and its own.
fn estimated_bytes(program: &Program) -> usize {
    let spool_bytes = |step: &Step| {
        let is_text = |id| program.columns.data_type(id).layout() == Layout::Text;
        let row_bytes: f64 = step.columns.iter().map(|&id| if is_text(id) { TEXT_BYTES } else { 8.0 }).sum();
        (step.estimated_rows * row_bytes).min(if step.is_streamed() {
            WAVE_BYTES_MAX as f64
        } else {
            f64::MAX
        })
    };
    let needed = |step: &Step| {
        let read: f64 = step.spools_used().map(|spool| spool_bytes(&program.steps[spool.0])).sum();
        2.0 * (read + spool_bytes(step))
    };
    program.steps.iter().map(needed).fold(0.0, f64::max) as usize
}
