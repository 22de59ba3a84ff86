//! One wave: hands out an answer's work in order, and puts what it makes in its place.
//!
//! Invariant: the first piece of work is always done, and no more is started once enough rows wait.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rowhash_core::{Batch, ColumnId, Result, Values, Vector};

use super::Wave;
use crate::host::Charge;
use crate::run::Context;
use crate::spill::{Extent, SpillFile};
use crate::stage::{Next, Outlet, Place, PutOff, Stage};

pub enum Item {
    /// With the bytes that they count as.
    Rows(Vec<Vector>, usize),
    Work(Work),
}

pub enum Work {
    Task(usize),
    PutOff(PutOff, usize),
    /// Rows of a morsel that made more than there was room for.
    Spilled(Extent),
}

pub struct Pass<'a> {
    wave: Wave<'a>,
    bytes_max: usize,
    waiting: &'a Charge,
    file: &'a SpillFile,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each item that has been passed, what stands in its place.
    passed: Vec<Vec<Item>>,
    rest: VecDeque<Item>,
    has_started: bool,
}

impl<'a> Pass<'a> {
    pub fn new(items: VecDeque<Item>, wave: Wave<'a>, waiting: &'a Charge, file: &'a SpillFile) -> Self {
        let bytes_max = if let Wave::Keep(bytes) = wave { bytes } else { usize::MAX };
        Self { wave, bytes_max, waiting, file, state: State { rest: items, ..State::default() }.into() }
    }

    /// With the number under which to add what it makes.
    pub fn next_work(&self) -> Option<(usize, Work)> {
        let mut state = self.state();
        if state.has_started && self.waiting.bytes() >= self.bytes_max {
            return None;
        }
        loop {
            match state.rest.pop_front()? {
                rows @ Item::Rows(..) => state.passed.push(vec![rows]),
                Item::Work(work) => {
                    if let Work::PutOff(_, bytes) = &work {
                        self.waiting.subtract(*bytes);
                    }
                    state.has_started = true;
                    state.passed.push(Vec::new());
                    return Some((state.passed.len() - 1, work));
                }
            }
        }
    }

    /// Gives the bytes that now wait because of them.
    pub fn add_rows(&self, number: usize, columns: Vec<Vector>) -> Result<usize> {
        if let Wave::Into(sink) = self.wave {
            return sink(columns).map(|()| 0);
        }
        let bytes = columns.iter().map(own_bytes).sum();
        self.add(number, Item::Rows(columns, bytes), bytes).map(|()| bytes)
    }

    /// As [`Self::add_rows`], for work that cannot stop when enough rows wait.
    fn add_or_spill(&self, number: usize, columns: Vec<Vector>) -> Result<usize> {
        if self.waiting.bytes() / 2 < self.bytes_max || self.waiting.fits(0) {
            return self.add_rows(number, columns);
        }
        self.add(number, Item::Work(Work::Spilled(self.file.write(&columns)?)), 0)?;
        Ok(columns.iter().map(own_bytes).sum())
    }

    pub fn writer(&'a self, context: Context<'a>) -> Box<dyn Stage<'a> + 'a> {
        let columns = context.program.outputs.iter().map(|(id, _)| *id).collect();
        Box::new(Writer { pass: self, context, columns, number: 0, bytes: 0 })
    }

    pub fn stop(&self) {
        self.state().rest.clear();
    }

    pub fn finish(self) -> VecDeque<Item> {
        let State { passed, mut rest, .. } = std::mem::take(&mut *self.state());
        passed.into_iter().flatten().rev().for_each(|item| rest.push_front(item));
        rest
    }

    fn add(&self, number: usize, item: Item, bytes: usize) -> Result<()> {
        self.waiting.add(bytes)?;
        self.state().passed[number].push(item);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Text that is taken from a sorted answer or a hash table shares a pool, of which it counts its part.
pub fn own_bytes(vector: &Vector) -> usize {
    match &vector.values {
        Values::Text(texts) if !texts.pool.is_dictionary() && Arc::strong_count(&texts.pool) > 1 => {
            vector.len() * (12 + texts.pool.bytes().len() / texts.pool.len().max(1))
        }
        _ => vector.bytes(),
    }
}

struct Writer<'a> {
    pass: &'a Pass<'a>,
    context: Context<'a>,
    columns: Vec<ColumnId>,
    /// The work in hand, and the bytes that it has made.
    number: usize,
    bytes: usize,
}

impl<'a> Stage<'a> for Writer<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let Place { number, amp, .. } = next.place;
        self.context.meters.rows_per_amp[amp.index()].fetch_add(batch.len() as u64, Relaxed);
        let columns = batch.columns(&self.columns)?;
        // Without the batch's references, the vectors need no copying.
        drop(batch);
        if number != self.number {
            (self.number, self.bytes) = (number, 0);
        }
        self.bytes +=
            self.pass.add_or_spill(number, columns.into_iter().map(Rc::unwrap_or_clone).collect())?;
        Ok(())
    }

    fn as_outlet(&mut self) -> Option<&mut dyn Outlet> {
        Some(self)
    }
}

impl Outlet for Writer<'_> {
    fn is_full(&self, place: Place) -> bool {
        place.number == self.number && self.bytes >= self.pass.bytes_max
    }

    fn put_off(&mut self, rest: PutOff) -> Result<()> {
        let bytes = rest.rows.columns.iter().map(|(_, vector)| own_bytes(vector)).sum();
        self.pass.add(self.number, Item::Work(Work::PutOff(rest, bytes)), bytes)
    }
}
