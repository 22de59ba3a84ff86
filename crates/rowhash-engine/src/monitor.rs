//! What each session is doing, and what its requests cost.
//!
//! A session writes only to its own [`Watch`], under a mutex that others take just to list sessions. It
//! hands its finished requests to the [`log`] some hundreds at a time.
//!
//! Invariant: no text is kept or traced before its passwords have been blanked.

mod log;
pub mod requests;
mod steps;
mod totals;
mod work;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use rowhash_core::interrupt::Cause;
use rowhash_core::{AmpId, Code, Error, Interrupt, NodeId, TableDef};
use rowhash_plan::{Outline, Profile, Program, SessionState};
use rowhash_sql::without_passwords;
use serde::{Deserialize, Serialize};

pub use self::log::{Batch, Entry};
use self::log::{Log, SLOW_MICROS};
use self::steps::Recorder;
pub use self::steps::{Share, TracedStep};
pub use self::totals::Totals;
use self::work::Work;
use crate::transaction::clock;
use crate::{Activity, Database, lock};

/// Of a request's text, and of an error's. Teradata's log keeps at most this many characters.
pub const TEXT_BYTES_MAX: usize = 10_000;

/// Of sessions. Node 2 has those from 200001.
const NUMBERS_PER_NODE: u32 = 100_000;

/// Who is at the other end of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Client {
    /// `None` in an embedded session.
    pub address: Option<SocketAddr>,
    pub program: String,
    pub is_encrypted: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Logon {
    pub client: Client,
    /// Microseconds since 1970-01-01 UTC.
    pub at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Idle,
    Active,
    /// It waits for a lock.
    Blocked,
    /// It waits for memory or threads.
    Queued,
}

/// The part of a session that other threads can see. It is listed until it is dropped.
#[derive(Default)]
pub struct Watch {
    pub interrupt: Interrupt,
    state: AtomicU8,
    /// `None` for a transaction that belongs to no session.
    listed: Option<Box<Listed>>,
}

struct Listed {
    monitor: Arc<Monitor>,
    number: u32,
    notes: Mutex<Notes>,
}

struct Notes {
    /// The finished requests that the log does not have yet.
    batch: Batch,
    running: Option<Entry>,
    /// Of the running request.
    text: String,
    has_password: bool,
    /// The statement before it, in the same request, had one.
    follows_password: bool,
    work: Work,
    /// Present while the session is traced.
    recorder: Option<Recorder>,
    /// Of the latest statement, if the session keeps them.
    outline: Option<Box<Outline>>,
    requests: u64,
    in_transaction: bool,
}

/// One open session at one moment.
#[derive(Serialize, Deserialize)]
pub struct Sighting {
    pub node: NodeId,
    pub session: Arc<SessionState>,
    pub logon: Arc<Logon>,
    pub state: State,
    pub in_transaction: bool,
    /// How many requests it has started.
    pub requests: u64,
    pub running: Option<Running>,
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub id: u64,
    pub start: i64,
    pub text: String,
}

impl Watch {
    /// Gives the session its number.
    pub fn register(database: &Database, session: &mut SessionState, mut client: Client) -> Arc<Self> {
        let (monitor, epoch) = (database.monitor(), database.store().epoch());
        let mut sessions = lock(&monitor.sessions);
        session.number = monitor.next_number(database.is_cluster().then_some(epoch.node), &sessions);
        client.program.truncate(client.program.floor_char_boundary(1024));
        let notes = Notes {
            batch: Batch::new(session.clone().into(), Logon { client, at: clock() }.into()),
            running: None,
            text: String::new(),
            has_password: false,
            follows_password: false,
            work: Work::default(),
            recorder: None,
            outline: None,
            requests: 0,
            in_transaction: false,
        };
        let (monitor, number) = (monitor.clone(), session.number);
        let listed = Some(Listed { monitor, number, notes: notes.into() }.into());
        let watch = Arc::new(Self { interrupt: Interrupt::default(), state: AtomicU8::default(), listed });
        sessions.insert(number, Arc::downgrade(&watch));
        watch
    }

    pub fn set_state(&self, state: State) {
        self.state.store(state as u8, Relaxed);
    }

    /// A request's text is about to be parsed or run. Passwords in it are never kept.
    pub fn start(&self, text: &str, session: &Arc<SessionState>, now: i64) {
        let Some(Listed { monitor, notes, .. }) = self.listed.as_deref() else { return };
        let notes = &mut *lock(notes);
        let follows_password = notes.running.is_some() && (notes.has_password || notes.follows_password);
        notes.end(monitor, None);
        notes.follow(monitor, session);
        notes.follows_password = follows_password;
        // A prepared request comes again and again.
        if notes.has_password || notes.text != text {
            let blanked = without_passwords(text);
            cut(&blanked).clone_into(&mut notes.text);
            notes.has_password = matches!(blanked, Cow::Owned(_));
        }
        notes.work.clear();
        notes.requests += 1;
        notes.running = Some(Entry::new(monitor.requests.fetch_add(1, Relaxed) + 1, notes.requests, now));
        self.set_state(State::Active);
    }

    /// A program of the current request has run to its end.
    pub fn note(&self, program: &Program, profile: &Profile) {
        self.record(|recorder| recorder.add_program(program, profile));
        if let Some(listed) = &self.listed
            && let Notes { running: Some(entry), outline: Some(outline), .. } = &mut *lock(&listed.notes)
            && !entry.is_veiled
        {
            outline.measure(program, profile);
        }
        self.measure(|entry, work| {
            entry.steps = entry.steps.saturating_add(profile.steps.len() as u32);
            for step in &profile.steps {
                entry.rows_read += step.rows_read;
                entry.rows_moved += step.rows_moved;
                work.add_all(&step.rows_per_amp);
                work.add_all(&step.read_per_amp);
            }
        });
    }

    /// Gives the outline that it had. The new one is measured when its program has run.
    pub(crate) fn replace_outline(&self, outline: Option<Outline>) -> Option<Outline> {
        let slot = &mut lock(&self.listed.as_ref()?.notes).outline;
        std::mem::replace(slot, outline.map(Box::new)).map(|old| *old)
    }

    /// Cancels the request with this ID, and says whether it was still running.
    fn cancel(&self, id: u64) -> bool {
        let Some(listed) = &self.listed else { return false };
        // Under the lock, so that no later request can have started.
        let notes = lock(&listed.notes);
        let running = notes.running.filter(|entry| entry.id == id);
        running.inspect(|_| self.interrupt.raise(Cause::Cancelled)).is_some()
    }

    /// The current request reads rows that its user may not, so its counts of them are not for that user.
    pub(crate) fn veil(&self) {
        self.measure(|entry, _| entry.is_veiled = true);
    }

    /// The current request uses these AMPs.
    pub fn activate(&self, amps: impl IntoIterator<Item = AmpId>) {
        self.measure(|_, work| amps.into_iter().for_each(|amp| work.add(amp, 0)));
    }

    /// The current request has stored or deleted rows on this AMP.
    pub(crate) fn note_changed(&self, table: &TableDef, amp: AmpId, rows: u64) {
        self.record(|recorder| recorder.add_change(table, amp, rows));
        self.measure(|_, work| work.add(amp, rows));
    }

    /// One statement has ended, or with `None`, a query has given `rows` more rows.
    pub fn count(&self, activity: Option<Activity>, rows: u64) {
        self.measure(|entry, _| match activity {
            Some(activity) => entry.rows_changed += activity.rows(),
            None => entry.rows += rows,
        });
    }

    /// Ends what [`Self::start`] started, if anything. So does the next start.
    pub fn end(&self, error: Option<&Error>, in_transaction: bool) {
        let Some(Listed { monitor, notes, .. }) = self.listed.as_deref() else { return };
        let mut notes = lock(notes);
        notes.end(monitor, error);
        notes.in_transaction = in_transaction;
        self.set_state(State::Idle);
    }

    /// Shows the settings that a request has changed, without waiting for the next to start.
    pub fn follow(&self, session: &Arc<SessionState>) {
        if let Some(Listed { monitor, notes, .. }) = self.listed.as_deref() {
            lock(notes).follow(monitor, session);
        }
    }

    /// That of the current request, as the query log shows it.
    pub(crate) fn query_id(&self) -> Option<u64> {
        Some(lock(&self.listed.as_ref()?.notes).running?.id)
    }

    /// The steps since the last call. `goes_on` says whether to note the next ones.
    pub(crate) fn take_steps(&self, goes_on: bool) -> Vec<TracedStep> {
        let Some(listed) = &self.listed else { return Vec::new() };
        let recorder = &mut lock(&listed.notes).recorder;
        let steps = recorder.get_or_insert_default().take();
        recorder.take_if(|_| !goes_on);
        steps
    }

    fn record(&self, add: impl FnOnce(&mut Recorder)) {
        if let Some(listed) = &self.listed
            && let Notes { running: Some(entry), recorder: Some(recorder), .. } = &mut *lock(&listed.notes)
            && !entry.is_veiled
        {
            add(recorder.of_request(entry.id, entry.start));
        }
    }

    fn measure(&self, add: impl FnOnce(&mut Entry, &mut Work)) {
        if let Some(listed) = &self.listed
            && let Notes { running: Some(entry), work, .. } = &mut *lock(&listed.notes)
        {
            add(entry, work);
        }
    }

    fn sight(&self, node: NodeId) -> Option<Sighting> {
        let notes = lock(&self.listed.as_ref()?.notes);
        let states = [State::Idle, State::Active, State::Blocked, State::Queued];
        Some(Sighting {
            node,
            session: notes.batch.session.clone(),
            logon: notes.batch.logon.clone(),
            state: states[usize::from(self.state.load(Relaxed))],
            in_transaction: notes.in_transaction,
            requests: notes.requests,
            running: notes.running.map(|Entry { id, start, .. }| Running {
                id,
                start,
                text: notes.text.clone(),
            }),
        })
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let notes = &mut *lock(&self.notes);
        if notes.running.is_some() {
            let error = Error::new(Code::Disconnected, "the session ended during the request");
            notes.end(&self.monitor, Some(&error));
        }
        self.monitor.log.take_all(&mut notes.batch);
        lock(&self.monitor.sessions).remove(&self.number);
    }
}

impl Notes {
    fn follow(&mut self, monitor: &Monitor, session: &Arc<SessionState>) {
        if !Arc::ptr_eq(&self.batch.session, session) {
            monitor.log.take_all(&mut self.batch);
            self.batch.session = session.clone();
        }
    }

    fn end(&mut self, monitor: &Monitor, error: Option<&Error>) {
        let Some(mut entry) = self.running.take() else { return };
        entry.micros = clock().saturating_sub(entry.start).max(0);
        entry.error = error.map_or(0, Error::number);
        entry.load = self.work.total();
        // It may be the rest of a password that has a semicolon and lacks its quotes.
        if self.follows_password && entry.error == Code::Syntax as u16 {
            (self.text, self.has_password) = ("***".into(), true);
        }
        // A message can quote the request.
        let message = error.filter(|_| !self.has_password).map(|error| error.parts().0).unwrap_or_default();
        trace(&entry, &self.batch.session, &self.text, cut(&message));
        // Those messages name the server's files.
        let shown = if is_fault(entry.error) { "" } else { cut(&message) };
        monitor.log.add(&mut self.batch, entry, &self.text, shown);
    }
}

/// Text is written as `Debug` shows it, so that none can forge a line or move a terminal's cursor.
fn trace(entry: &Entry, session: &SessionState, text: &str, message: &str) {
    macro_rules! event {
        ($level:ident, $what:literal) => {
            tracing::$level!(
                session = session.number,
                user = ?session.user,
                micros = entry.micros,
                rows = entry.rows + entry.rows_changed,
                error = (entry.error != 0).then_some(entry.error),
                cause = (!message.is_empty()).then_some(tracing::field::debug(message)),
                ?text,
                $what
            )
        };
    }
    if is_fault(entry.error) {
        event!(error, "failed request");
    } else if entry.micros >= SLOW_MICROS {
        event!(info, "slow request");
    } else {
        event!(debug, "request");
    }
}

/// Whether an error is the system's, and not the request's.
fn is_fault(number: u16) -> bool {
    [Code::Internal, Code::Damaged, Code::Io].iter().any(|&code| code as u16 == number)
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES_MAX)]
}

/// One node's open sessions and its query log.
#[derive(Default)]
pub struct Monitor {
    sessions: Mutex<BTreeMap<u32, Weak<Watch>>>,
    logons: AtomicU64,
    requests: AtomicU64,
    log: Log,
}

impl Monitor {
    /// In a cluster each node has a range of its own, so that a logon asks no other. Numbers go round within it.
    fn next_number(&self, node: Option<NodeId>, open: &BTreeMap<u32, Weak<Watch>>) -> u32 {
        let (base, span) =
            node.map_or((0, i32::MAX as u32), |node| (node.0 * NUMBERS_PER_NODE, NUMBERS_PER_NODE - 1));
        let next = |_| base + 1 + (self.logons.fetch_add(1, Relaxed) % u64::from(span)) as u32;
        (0..span).map(next).find(|number| !open.contains_key(number)).expect("a server admits fewer sessions")
    }

    /// The finished requests that are still known, in no order.
    pub fn batches(&self) -> Vec<Arc<Batch>> {
        self.whole_log().batches()
    }

    /// With the requests that sessions have yet to hand in.
    fn whole_log(&self) -> &Log {
        for listed in self.watches().iter().filter_map(|watch| watch.listed.as_ref()) {
            self.log.take_all(&mut lock(&listed.notes).batch);
        }
        &self.log
    }

    fn watch(&self, number: u32) -> Option<Arc<Watch>> {
        lock(&self.sessions).get(&number)?.upgrade()
    }

    fn watches(&self) -> Vec<Arc<Watch>> {
        lock(&self.sessions).values().filter_map(Weak::upgrade).collect()
    }
}

impl Database {
    /// Of the requests that have come to this node since it was opened.
    pub fn request_totals(&self) -> Totals {
        self.monitor().whole_log().totals()
    }

    /// Whether it is a node of a cluster, even if it has been opened by itself.
    pub(crate) fn is_cluster(&self) -> bool {
        self.store().link().is_some()
            || self.store().topology().nodes.values().any(|node| !node.address.is_empty())
    }
}
