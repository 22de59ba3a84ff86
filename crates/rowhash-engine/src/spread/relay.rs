//! A program whose rows are all on one other node, as are those of one primary index value. It runs there as it
//! would on a single node, and plain requests fetch its answer.
//!
//! Invariant: that node computes a wave only when it is asked for one.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rowhash_core::{Interrupt, NodeId, Result, Vector};
use rowhash_exec::{Host, Wave};
use rowhash_plan::{Profile, Program};
use serde::{Deserialize, Serialize};

use super::bookings::{BookingId, Holding, ViewId, gone};
use super::{Booking, adopt, restartable};
use crate::cursor::{Allowance, Attempt, Means, Query, Venue};
use crate::remote::{Request, Visit, decode, encode};
use crate::{Database, lock};

/// The coordinator's side.
pub struct Relay {
    node: NodeId,
    run: Booking,
    attempt: Arc<Attempt>,
    /// Each with the bytes that it is counted as.
    chunks: VecDeque<(Vec<Vector>, usize)>,
    waiting_bytes: usize,
    profile: Option<Profile>,
}

/// The other side.
pub struct Whole {
    pub interrupt: Interrupt,
    query: Mutex<Query>,
    wave_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    run: BookingId,
    view: ViewId,
    allowance: Option<Allowance>,
    wave_bytes: usize,
    /// It is decoded where the stack is deep enough.
    program: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Fetch(BookingId);

#[derive(Serialize, Deserialize)]
pub struct Fetched {
    chunks: Vec<(Vec<Vector>, usize)>,
    /// With the last of them.
    profile: Option<Profile>,
}

impl Relay {
    pub fn start(view: &Booking, program: &Program, attempt: &Arc<Attempt>, wave: Wave) -> Result<Self> {
        let (means, node) = (&attempt.means, view.nodes[0]);
        // It is the other node that queues and gives way.
        attempt.make_firm()?;
        let run = Booking::new(&means.database, view.id.coordinator, vec![node]);
        let (allowance, wave_bytes) = (means.allowance(), means.wave_bytes());
        let request = Run { run: run.id, view: view.id, allowance, wave_bytes, program: encode(program) };
        let mut relay = Self {
            node,
            run,
            attempt: attempt.clone(),
            chunks: VecDeque::new(),
            waiting_bytes: 0,
            profile: None,
        };
        relay.take_in(means.ask(node, request), wave)?;
        relay.fetch_rest(wave).map(|()| relay)
    }

    pub fn take(&mut self) -> Option<(Vec<Vector>, usize)> {
        let (columns, bytes) = self.chunks.pop_front()?;
        self.waiting_bytes -= bytes;
        self.attempt.release(bytes);
        Some((columns, bytes))
    }

    pub fn compute(&mut self, wave: Wave) -> Result<()> {
        self.fetch(wave)?;
        self.fetch_rest(wave)
    }

    pub fn rows_waiting(&self) -> usize {
        self.chunks.iter().map(|(columns, _)| columns[0].len()).sum()
    }

    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    fn fetch_rest(&mut self, wave: Wave) -> Result<()> {
        while self.profile.is_none() && matches!(wave, Wave::Keep(usize::MAX) | Wave::Into(_)) {
            self.attempt.interrupt().check()?;
            self.fetch(wave)?;
        }
        Ok(())
    }

    fn fetch(&mut self, wave: Wave) -> Result<()> {
        self.take_in(self.attempt.means.ask(self.node, Fetch(self.run.id)), wave)
    }

    fn take_in(&mut self, fetched: Result<Fetched>, wave: Wave) -> Result<()> {
        let Fetched { chunks, profile } = fetched.map_err(restartable)?;
        if profile.is_some() {
            self.run.nodes.clear();
        }
        self.profile = profile;
        let bytes = chunks.iter().map(|(_, bytes)| bytes).sum();
        self.chunks.extend(chunks);
        self.waiting_bytes += bytes;
        self.attempt.hold(bytes)?;
        let Wave::Into(sink) = wave else { return Ok(()) };
        std::iter::from_fn(|| self.take()).try_for_each(|(columns, _)| sink(columns))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.attempt.release(self.waiting_bytes);
    }
}

impl Whole {
    /// It is forgotten with its last rows or its error.
    fn fetch(&self, database: &Database, run: BookingId) -> Result<Fetched> {
        let fetched = self.next_wave();
        if !matches!(fetched, Ok(Fetched { profile: None, .. })) {
            database.spread().remove(run);
        }
        fetched.map_err(|error| if self.interrupt.cause().is_some() { gone() } else { error })
    }

    fn next_wave(&self) -> Result<Fetched> {
        let (mut query, mut chunks, mut bytes) = (lock(&self.query), Vec::new(), 0);
        while bytes < self.wave_bytes {
            let Some(chunk) = query.fetch_counted()? else {
                return Ok(Fetched { chunks, profile: query.profile().cloned() });
            };
            bytes += chunk.1.max(1);
            chunks.push(chunk);
        }
        Ok(Fetched { chunks, profile: None })
    }
}

impl Request for Run {
    type Reply = Fetched;
    const IS_FENCED: bool = false;

    fn serve(self, Visit { database, .. }: &Visit) -> Result<Fetched> {
        let (rows, means) = (database.spread().rows(self.view)?, Means::for_guest(database, self.allowance));
        let program = adopt(database, database.plan(|| decode(&self.program))?);
        let (interrupt, wave_bytes) = (means.watch.interrupt.clone(), self.wave_bytes.max(1));
        let whole = Arc::new(Whole {
            interrupt,
            query: Query::new(means, program, rows, Venue::Here).into(),
            wave_bytes,
        });
        database.spread().hold(database, self.run, Holding::Whole(whole.clone()));
        whole.fetch(database, self.run)
    }
}

impl Request for Fetch {
    type Reply = Fetched;
    const IS_FENCED: bool = false;

    fn serve(self, Visit { database, .. }: &Visit) -> Result<Fetched> {
        match database.spread().find(self.0) {
            Some(Holding::Whole(whole)) => whole.fetch(database, self.0),
            _ => Err(gone()),
        }
    }
}
