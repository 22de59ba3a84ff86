//! Something that requests wait their turn for.
//!
//! Invariant: of those that wait, only the one with the lowest ticket is served.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Duration;

use rowhash_core::Result;

use crate::lock;
use crate::monitor::{State, Watch};

/// A waiter looks this often at its interrupt, and at what only time can change.
const POLL: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Queue<T>(Mutex<Line<T>>);

#[derive(Default)]
pub struct Line<T> {
    pub shared: T,
    waiters: BTreeMap<u64, Thread>,
}

impl<T> Line<T> {
    /// Whether nobody waits who came earlier.
    pub fn is_turn_of(&self, ticket: u64) -> bool {
        self.waiters.keys().next().is_none_or(|&first| ticket <= first)
    }
}

impl<T> Queue<T> {
    /// Lets the first waiter look again afterwards.
    pub fn change<R>(&self, change: impl FnOnce(&mut Line<T>) -> R) -> R {
        let mut line = lock(&self.0);
        let changed = change(&mut line);
        line.waiters.values().take(1).for_each(Thread::unpark);
        changed
    }

    /// Waits until it is the ticket's turn and `take` gives something. Only an interrupt makes it fail.
    pub fn wait<R>(
        &self,
        ticket: u64,
        watch: &Watch,
        mut take: impl FnMut(&mut T) -> Option<R>,
    ) -> Result<R> {
        let mut waiting = None;
        let taken = loop {
            let mut line = lock(&self.0);
            if let Some(taken) = line.is_turn_of(ticket).then(|| take(&mut line.shared)).flatten() {
                break Ok(taken);
            }
            if let Err(error) = watch.interrupt.check() {
                break Err(error);
            }
            line.waiters.entry(ticket).or_insert_with(thread::current);
            drop(line);
            waiting.get_or_insert_with(|| Waiting::new(watch, State::Queued));
            thread::park_timeout(POLL);
        };
        if waiting.is_some() {
            self.change(|line| line.waiters.remove(&ticket));
        }
        taken
    }
}

/// Shows a session as waiting, until it is dropped.
pub struct Waiting<'a>(&'a Watch);

impl<'a> Waiting<'a> {
    pub fn new(watch: &'a Watch, state: State) -> Self {
        watch.set_state(state);
        Self(watch)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.set_state(State::Active);
    }
}
