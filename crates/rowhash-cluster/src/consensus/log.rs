//! The file `raft`: who this node is, its vote, and the entries since the last snapshot. They are in memory too.
//!
//! Invariant: one thread writes, in the order of the calls, and what has queued meanwhile shares its next sync.
//! After a write has failed, none succeeds, so the file never has a hole.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, VoteOf};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use rowhash_amp::envelope::Magic;
use rowhash_amp::{Log, OsDisk};
use rowhash_core::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use super::{LogId, Seat, Types};
use crate::lock;

const FILE: &str = "raft";
const MAGIC: Magic = *b"rh-raft\n";
/// A message to a follower ends with the entry that passes this.
const MESSAGE_BYTES: usize = 1 << 20;

type Entry = EntryOf<Types>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// See [`rowhash_engine::topology::Node::token`].
    pub token: u64,
    /// `None` until the cluster has given one.
    pub seat: Option<Seat>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Record {
    Identity(Identity),
    Vote(VoteOf<Types>),
    Entry(Entry),
    /// Only this many entries stay, counted from the very first.
    Truncate(u64),
    Purge(LogId),
}

#[derive(Default)]
struct Contents {
    identity: Identity,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
}

struct Job {
    records: Vec<Record>,
    /// Whether they replace the file.
    is_whole: bool,
    done: Box<dyn FnOnce(Result<()>) + Send>,
}

#[derive(Clone)]
pub struct RaftLog {
    contents: Arc<Mutex<Contents>>,
    /// Each entry that waits here has a caller that waits for it, which bounds the queue.
    jobs: Sender<Job>,
}

impl Contents {
    fn note(&mut self, record: Record) {
        match record {
            Record::Identity(identity) => self.identity = identity,
            Record::Vote(vote) => self.vote = Some(vote),
            Record::Entry(entry) => _ = self.entries.insert(entry.log_id.index, entry),
            Record::Truncate(count) => _ = self.entries.split_off(&count),
            Record::Purge(last) => {
                self.entries = self.entries.split_off(&(last.index + 1));
                self.purged = self.purged.max(Some(last));
            }
        }
    }

    fn records(&self) -> Vec<Record> {
        let head = [
            Some(Record::Identity(self.identity)),
            self.vote.map(Record::Vote),
            self.purged.map(Record::Purge),
        ];
        head.into_iter().flatten().chain(self.entries.values().cloned().map(Record::Entry)).collect()
    }
}

impl RaftLog {
    pub fn exists(directory: &Path) -> Result<bool> {
        let path = directory.join(FILE);
        path.try_exists().map_err(|cause| Error::io("read", &path, &cause))
    }

    pub fn create(directory: &Path, identity: Identity) -> Result<Self> {
        let batches = vec![vec![Record::Identity(identity)]];
        Self::start(Log::create(Arc::new(OsDisk::Durable), &directory.join(FILE), MAGIC, &batches)?, batches)
    }

    pub fn open(directory: &Path) -> Result<Self> {
        let (file, batches) = Log::open(Arc::new(OsDisk::Durable), &directory.join(FILE), MAGIC, 0)?;
        Self::start(file, batches)
    }

    pub fn identity(&self) -> Identity {
        lock(&self.contents).identity
    }

    pub fn set_identity(&self, identity: Identity) -> Result<()> {
        futures::executor::block_on(self.write(Record::Identity(identity)))
    }

    fn start(file: Log, batches: Vec<Vec<Record>>) -> Result<Self> {
        let (mut contents, (jobs, queue)) = (Contents::default(), mpsc::channel());
        batches.into_iter().flatten().for_each(|record| contents.note(record));
        let writer = std::thread::Builder::new().name("rowhash-raft-log".into());
        writer
            .spawn(move || write_all(&file, &queue))
            .map_err(|cause| Error::new(Code::Limit, format!("cannot start a thread: {cause}")))?;
        Ok(Self { contents: Arc::new(contents.into()), jobs })
    }

    fn submit(&self, mut records: Vec<Record>, done: impl FnOnce(Result<()>) + Send + 'static) {
        let mut contents = lock(&self.contents);
        records.iter().for_each(|record| contents.note(record.clone()));
        let is_whole = matches!(records[..], [Record::Purge(_)]);
        if is_whole {
            records = contents.records();
        }
        if let Err(refused) = self.jobs.send(Job { records, is_whole, done: Box::new(done) }) {
            (refused.0.done)(Err(writer_gone()));
        }
    }

    async fn write(&self, record: Record) -> Result<()> {
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.submit(vec![record], |result| _ = done.send(result));
        outcome.await.unwrap_or_else(|_| Err(writer_gone()))
    }
}

fn write_all(file: &Log, queue: &Receiver<Job>) {
    let mut outcome = Ok(());
    while let Ok(first) = queue.recv() {
        let (mut records, mut is_whole, mut waiting) = (Vec::new(), false, Vec::new());
        for job in [first].into_iter().chain(queue.try_iter()) {
            if job.is_whole {
                (records, is_whole) = (Vec::new(), true);
            }
            records.extend(job.records);
            waiting.push(job.done);
        }
        outcome =
            outcome.and_then(|()| if is_whole { file.restart(&[records]) } else { file.write(&records) });
        waiting.into_iter().for_each(|done| done(outcome.clone()));
    }
}

fn writer_gone() -> Error {
    Error::new(Code::Internal, "the thread that writes the replicated log has ended")
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        // A range may end before it starts, which a map refuses.
        let (contents, onward) = (lock(&self.contents), (range.start_bound(), std::ops::Bound::Unbounded));
        let entries = contents.entries.range(onward).take_while(|(index, _)| range.contains(*index));
        Ok(entries.map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (self.try_get_log_entries(start..end).await?, 0);
        entries.retain(|entry| {
            let fits = bytes < MESSAGE_BYTES;
            if let EntryPayload::Normal(command) = &entry.payload {
                bytes += command.0.len();
            }
            fits
        });
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(lock(&self.contents).vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Contents { purged, entries, .. } = &*lock(&self.contents);
        let last = entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: *purged, last_log_id: last.or(*purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.write(Record::Vote(*vote)).await.map_err(io::Error::other)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let records = entries.into_iter().map(Record::Entry).collect();
        self.submit(records, |result| flushed.io_completed(result.map_err(io::Error::other)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(Record::Truncate(last.next_index())).await.map_err(io::Error::other)
    }

    /// Nobody need wait for it: a crash only leaves a longer log, and a failure fails the next write.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.submit(vec![Record::Purge(last)], drop);
        Ok(())
    }
}
