//! A program on its way through the memory budget: it queues, runs in waves, and starts again if it has had
//! to give way.
//!
//! Invariant: every attempt reads the same rows, and starts with the memory that the last could not have.

use std::sync::Arc;

use rowhash_core::{Layout, Result, Vector};
use rowhash_exec::{Answer, Host, Wave};
use rowhash_plan::steps::Step;
use rowhash_plan::{Profile, Program};

use super::host::{Attempt, Means, WAVE_BYTES_MAX};
use crate::database::catch_panic;
use crate::spread::{Booking, Relay, Tour};
use crate::transaction::Rows;

/// An estimate can be far too high, so it reserves no more than this share of the budget.
const ESTIMATE_SHARE_MAX: f64 = 0.25;
/// What a text value is taken to need.
const TEXT_BYTES: f64 = 32.0;

pub struct Query {
    /// `None` until an attempt has started.
    source: Option<Source>,
    attempt: Arc<Attempt>,
    program: Arc<Program>,
    rows: Arc<Rows>,
    venue: Venue,
}

/// On which nodes a program runs.
pub enum Venue {
    Here,
    /// The one other node that has pinned its view.
    There(Arc<Booking>),
    Several(Box<Tour>),
}

enum Source {
    Answer(Box<Answer>),
    Relay(Box<Relay>),
}

impl Query {
    pub fn new(means: Means, program: Arc<Program>, rows: Arc<Rows>, venue: Venue) -> Self {
        Self { source: None, attempt: venue.attempt(&means.into()), program, rows, venue }
    }

    pub fn next_wave(&self) -> Wave<'static> {
        Wave::Keep(self.attempt.means.wave_bytes())
    }

    /// `None` until every row has been computed.
    pub fn profile(&self) -> Option<&Profile> {
        match self.source.as_ref()? {
            Source::Answer(answer) => answer.profile(),
            Source::Relay(relay) => relay.profile(),
        }
    }

    pub fn rows_waiting(&self) -> usize {
        self.source.as_ref().map_or(0, |source| match source {
            Source::Answer(answer) => answer.rows_waiting(),
            Source::Relay(relay) => relay.rows_waiting(),
        })
    }

    /// Runs a wave, and before the first the earlier steps. After an error the query must be dropped.
    pub fn compute(&mut self, wave: Wave) -> Result<()> {
        if self.profile().is_some() {
            return Ok(());
        }
        let means = self.attempt.means.clone();
        let Means { watch, grant, .. } = &*means;
        match (&self.source, &self.venue) {
            (None, Venue::Here) => {
                grant.admit(0, estimated_bytes(&self.program), ESTIMATE_SHARE_MAX, watch)?
            }
            (None, _) => {}
            (Some(_), _) => grant.settle(true),
        }
        while let Err(error) = self.try_wave(wave) {
            let bytes = self.attempt.gave_way().ok_or(error)?;
            (self.source, self.attempt) = (None, self.venue.attempt(&means));
            match &mut self.venue {
                Venue::Several(tour) => tour.readmit(&means, bytes)?,
                _ => means.readmit(bytes, bytes)?,
            }
        }
        grant.settle(false);
        self.profile().inspect(|profile| watch.note(&self.program, profile));
        Ok(())
    }

    fn try_wave(&mut self, wave: Wave) -> Result<()> {
        let Self { source, attempt, program, rows, venue } = self;
        let firmly = |columns| {
            let Wave::Into(sink) = wave else { unreachable!("no other wave has a sink") };
            attempt.make_firm().and_then(|()| sink(columns))
        };
        let wave = if let Wave::Into(_) = wave { Wave::Into(&firmly) } else { wave };
        match source {
            Some(Source::Answer(answer)) => return catch_panic(|| answer.compute(wave)),
            Some(Source::Relay(relay)) => return catch_panic(|| relay.compute(wave)),
            None => {}
        }
        let Means { database, watch, .. } = &*attempt.means;
        let start = || match venue {
            Venue::Here => Answer::start(program.clone(), rows.clone(), attempt.clone(), wave)
                .map(Box::new)
                .map(Source::Answer),
            Venue::There(view) => Ok(Source::Relay(Relay::start(view, program, attempt, wave)?.into())),
            Venue::Several(tour) => {
                tour.start(program, rows, attempt, wave).map(Box::new).map(Source::Answer)
            }
        };
        // Small steps run where they are started, which must not be in somebody else's pool.
        *source = Some(match rayon::current_thread_index() {
            None => database.plan(start)?,
            Some(_) => database.run_for(watch, start)?,
        });
        Ok(())
    }

    /// The next rows, at least one.
    pub fn fetch(&mut self) -> Result<Option<Vec<Vector>>> {
        Ok(self.fetch_counted()?.map(|(columns, _)| columns))
    }

    /// Also gives the bytes that the rows were counted as.
    pub fn fetch_counted(&mut self) -> Result<Option<(Vec<Vector>, usize)>> {
        loop {
            if let Some((columns, bytes)) = self.source.as_mut().and_then(Source::take) {
                self.attempt.make_firm()?;
                self.attempt.means.grant.trim();
                // A sorted answer is still whole in its spool.
                if self.program.steps.last().is_some_and(Step::is_streamed) {
                    self.attempt.means.count_sent(bytes);
                }
                return Ok(Some((columns, bytes)));
            }
            if self.profile().is_some() {
                return Ok(None);
            }
            self.attempt.interrupt().check()?;
            self.compute(self.next_wave())?;
        }
    }
}

impl Venue {
    fn attempt(&self, means: &Arc<Means>) -> Arc<Attempt> {
        if let Self::Several(_) = self { Attempt::stoppable(means) } else { Attempt::new(means) }
    }
}

impl Source {
    fn take(&mut self) -> Option<(Vec<Vector>, usize)> {
        match self {
            Self::Answer(answer) => answer.take(),
            Self::Relay(relay) => relay.take(),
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
