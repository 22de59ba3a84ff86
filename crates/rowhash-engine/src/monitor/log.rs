//! The query log: finished requests, in memory.
//!
//! There is a queue for each order of slowness, and a request pushes out only older ones of its own order.
//!
//! Invariant: each queue holds at most [`QUEUE_BYTES_MAX`], and each session at most two batches' worth.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rowhash_plan::SessionState;

use super::work::Total;
use super::{Logon, Totals};
use crate::lock;

/// From here on a request is traced as slow.
pub const SLOW_MICROS: i64 = 1_000_000;
/// Where each queue but the first starts.
const THRESHOLD_MICROS: [i64; 3] = [1_000, 50_000, SLOW_MICROS];
const QUEUE_BYTES_MAX: usize = 4 << 20;
/// A session gathers this much of its quickest requests before it goes to the shared queue.
const BATCH_BYTES: usize = 16 << 10;

/// One request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// Ascends with the start, over all sessions.
    pub id: u64,
    /// Among the requests of its session, from 1.
    pub number: u64,
    /// Microseconds since 1970-01-01 UTC.
    pub start: i64,
    pub micros: i64,
    /// 0 if it succeeded.
    pub error: u16,
    /// Its user may not see `rows_read`, `rows_moved` and the rows of `load`.
    pub is_veiled: bool,
    pub steps: u32,
    /// Those that it returned.
    pub rows: u64,
    pub rows_changed: u64,
    pub rows_read: u64,
    pub rows_moved: u64,
    pub load: Total,
    /// In its batch's text: where its own starts, where its error's starts, and where that ends.
    text: [u32; 3],
}

impl Entry {
    pub(super) fn new(id: u64, number: u64, start: i64) -> Self {
        Self { id, number, start, ..Self::default() }
    }
}

/// Requests that one session started with the same settings.
#[derive(Clone)]
pub struct Batch {
    pub session: Arc<SessionState>,
    pub logon: Arc<Logon>,
    pub entries: Vec<Entry>,
    text: String,
}

impl Batch {
    pub(super) fn new(session: Arc<SessionState>, logon: Arc<Logon>) -> Self {
        Self { session, logon, entries: Vec::new(), text: String::new() }
    }

    /// The text of one of its requests, and that of its error.
    pub fn texts(&self, entry: &Entry) -> (&str, &str) {
        let [start, middle, end] = entry.text.map(|at| at as usize);
        (&self.text[start..middle], &self.text[middle..end])
    }

    fn push(&mut self, mut entry: Entry, text: &str, message: &str) {
        let start = self.text.len();
        self.text.push_str(text);
        self.text.push_str(message);
        entry.text = [start, start + text.len(), self.text.len()].map(|at| at as u32);
        self.entries.push(entry);
    }

    fn request_bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.text.len()
    }

    /// As if nothing shared its settings and its logon.
    fn bytes(&self) -> usize {
        let SessionState { user, database, query_band: [of_session, of_transaction], .. } = &*self.session;
        let texts = [user, database, of_session, of_transaction, &self.logon.client.program];
        let fixed = size_of::<(Self, SessionState, Logon)>();
        fixed + texts.map(String::len).iter().sum::<usize>() + self.request_bytes()
    }
}

#[derive(Default)]
pub struct Log {
    queues: [Mutex<Queue>; THRESHOLD_MICROS.len() + 1],
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Arc<Batch>>,
    bytes: usize,
    /// Of all that it has ever held.
    totals: Totals,
}

impl Queue {
    /// Copies the requests, so that the session keeps its buffers and the log has no spare capacity.
    fn take_all(&mut self, batch: &mut Batch) {
        self.bytes += batch.bytes();
        self.batches.push_back(batch.clone().into());
        batch.entries.iter().for_each(|entry| self.totals.count(entry));
        batch.entries.clear();
        batch.text.clear();
        while self.bytes > QUEUE_BYTES_MAX
            && let Some(oldest) = self.batches.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}

impl Log {
    /// `batch` is the session's own.
    pub fn add(&self, batch: &mut Batch, entry: Entry, text: &str, message: &str) {
        let order = THRESHOLD_MICROS.partition_point(|&threshold| threshold <= entry.micros);
        if order > 0 {
            let mut alone = Batch::new(batch.session.clone(), batch.logon.clone());
            alone.push(entry, text, message);
            return lock(&self.queues[order]).take_all(&mut alone);
        }
        batch.push(entry, text, message);
        if batch.request_bytes() >= 2 * BATCH_BYTES {
            self.take_all(batch);
        } else if batch.request_bytes() >= BATCH_BYTES
            && let Ok(mut queue) = self.queues[0].try_lock()
        {
            queue.take_all(batch);
        }
    }

    pub fn take_all(&self, batch: &mut Batch) {
        if !batch.entries.is_empty() {
            lock(&self.queues[0]).take_all(batch);
        }
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.queues.iter().for_each(|queue| totals.add(&lock(queue).totals));
        totals
    }

    pub fn batches(&self) -> Vec<Arc<Batch>> {
        self.queues.iter().flat_map(|queue| lock(queue).batches.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_quick_requests_is_bounded_and_leaves_the_slow_one() {
        let (log, mut batch) = (Log::default(), Batch::new(Arc::default(), Arc::default()));
        log.add(&mut batch, Entry { micros: SLOW_MICROS, ..Entry::new(1, 1, 0) }, "slow", "its error");
        for id in 2..=200_000 {
            log.add(
                &mut batch,
                Entry { micros: (id % 3 * 900) as i64, ..Entry::new(id, id, 0) },
                "quick",
                "",
            );
        }
        log.take_all(&mut batch);

        let batches = log.batches();
        assert!(batches.iter().map(|batch| batch.bytes()).sum::<usize>() <= 2 * QUEUE_BYTES_MAX + 1024);
        let texts =
            |id| batches.iter().find_map(|it| Some(it.texts(it.entries.iter().find(|e| e.id == id)?)));
        assert_eq!(
            [1, 2, 3, 200_000].map(texts),
            [Some(("slow", "its error")), None, None, Some(("quick", ""))]
        );
    }
}
