//! Who is logged on to the console. A seat is one logon: its token, and the session that its editor uses.
//!
//! Invariant: a seat holds one of the server's places until its session has been rolled back. Only a token's hash
//! is kept, so looking one up takes a time that tells nothing of the others.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, Interrupt, Result};
use rowhash_engine::{Client, Session, SessionState, Status};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::Console;
use super::call::{Answer, Call, Failure, blocking, read};
use super::door::Peer;
use crate::connections::idled;
use crate::lock;
use crate::log::quoted;
use crate::logon::{Claim, random};
use crate::server::Shared;

const PROGRAM: &str = "rowhash console";
const LOGON_BYTES_MAX: usize = 10_000;
/// Calls at once, besides the editor's.
const ASIDES_MAX: usize = 8;
/// For a page that has been left to come back, as it does after a reload.
const GRACE: Duration = Duration::from_secs(30);
/// How many ended seats can still say why they ended.
const REASONS_MAX: usize = 256;

type Key = Vec<u8>;

#[derive(Default)]
pub struct Seats(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    taken: HashMap<Key, Arc<Seat>>,
    ended: VecDeque<(Key, Error)>,
    is_closed: bool,
}

pub struct Seat {
    /// Before the place, which must outlast it.
    session: Arc<tokio::sync::Mutex<Session>>,
    place: Place,
    key: Key,
    client: Client,
    pub interrupt: Interrupt,
    notes: Mutex<Notes>,
}

/// What can be read while the session is busy.
struct Notes {
    state: SessionState,
    status: Status,
    ran_at: Instant,
    used_at: Instant,
    left_at: Option<Instant>,
    asides: Vec<Arc<Interrupt>>,
}

struct Place(Arc<Shared>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.connections.leave_seat();
    }
}

/// A session for one call.
pub struct Aside {
    pub session: Session,
    seat: Arc<Seat>,
    interrupt: Arc<Interrupt>,
}

impl Aside {
    pub fn with<T>(&mut self, work: impl FnOnce(&mut Session) -> T) -> T {
        work(&mut self.session)
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        lock(&self.seat.notes).asides.retain(|it| !Arc::ptr_eq(it, &self.interrupt));
    }
}

fn key_of(token: &str) -> Key {
    digest(&SHA256, token.as_bytes()).as_ref().into()
}

impl Seats {
    pub fn find(&self, token: &str) -> Result<Arc<Seat>, Failure> {
        let (lists, key) = (lock(&self.0), key_of(token));
        lists.taken.get(&key).cloned().ok_or_else(|| {
            let reason = lists.ended.iter().find(|(its, _)| *its == key).map(|(_, reason)| reason.clone());
            let unknown = || Error::new(Code::BadLogon, "you are not logged on");
            Failure(StatusCode::UNAUTHORIZED, reason.unwrap_or_else(unknown))
        })
    }

    /// Ends those whose time is up, or whose session or user is no more.
    pub fn watch(&self, shared: &Shared) {
        let seats = Vec::from_iter(lock(&self.0).taken.values().cloned());
        for seat in seats {
            if let Err(reason) = seat.check(shared) {
                self.end(seat, reason);
            }
        }
    }

    pub fn end_all(&self, reason: &Error) -> Vec<Arc<Seat>> {
        let lists = &mut *lock(&self.0);
        lists.is_closed = true;
        lists.taken.values().for_each(|seat| seat.raise(Cause::ShuttingDown));
        lists.ended.extend(lists.taken.keys().map(|key| (key.clone(), reason.clone())));
        lists.taken.drain().map(|(_, seat)| seat).collect()
    }

    /// The task ends when the session has been rolled back, unless a call still has it.
    fn end(&self, seat: Arc<Seat>, reason: Error) -> tokio::task::JoinHandle<()> {
        let lists = &mut *lock(&self.0);
        if lists.taken.remove(&seat.key).is_some() {
            let session = lock(&seat.notes).state.number;
            tracing::info!(session, "logoff: {}", reason.message());
            lists.ended.truncate(REASONS_MAX - 1);
            lists.ended.push_front((seat.key.clone(), reason));
        }
        seat.raise(Cause::Aborted);
        tokio::task::spawn_blocking(|| drop(seat))
    }
}

impl Seat {
    pub fn touch(&self, is_used: bool) {
        let mut notes = lock(&self.notes);
        notes.left_at = None;
        if is_used {
            notes.used_at = Instant::now();
        }
    }

    /// The editor's session, for one script at a time.
    pub fn take_session(&self) -> Result<OwnedMutexGuard<Session>> {
        let session = self.session.clone().try_lock_owned().map_err(|_| {
            Error::new(Code::InUse, "the session is running another request")
                .hint("Wait for it, or cancel it.")
        })?;
        self.interrupt.clear();
        Ok(session)
    }

    /// Must be called before the session is given back.
    pub fn follow(&self, session: &Session) {
        let notes = &mut *lock(&self.notes);
        (notes.state, notes.status) = (session.state().clone(), session.status());
        (notes.ran_at, notes.used_at) = (Instant::now(), Instant::now());
    }

    pub fn is_running(&self) -> bool {
        self.session.try_lock().is_err()
    }

    pub fn aside(self: Arc<Self>, program: Option<&str>) -> Result<Aside> {
        let mut notes = lock(&self.notes);
        if notes.asides.len() == ASIDES_MAX {
            return Err(Error::new(
                Code::InUse,
                format!("a logon can make at most {ASIDES_MAX} calls at once"),
            ));
        }
        // It may have been ended since it was found.
        if self.interrupt.cause().is_some_and(|cause| cause != Cause::Cancelled) {
            self.interrupt.check()?;
        }
        let client = program.map(|program| Client { program: program.into(), ..self.client.clone() });
        let session = self.place.0.database.session_beside(&notes.state, client);
        let interrupt = Arc::new(session.interrupt().clone());
        notes.asides.push(interrupt.clone());
        drop(notes);
        Ok(Aside { session, seat: self, interrupt })
    }

    pub fn described(&self) -> Value {
        let (Notes { state, status, .. }, database) = (&*lock(&self.notes), &self.place.0.database);
        let transaction = match status {
            Status::Idle => "none",
            Status::InTransaction => "open",
            Status::Failed => "failed",
        };
        json!({
            "user": state.user, "number": state.number, "database": state.database, "exact": state.exact,
            "transaction": transaction, "amps": database.amp_map().amp_count(),
            "version": env!("CARGO_PKG_VERSION"),
        })
    }

    fn raise(&self, cause: Cause) {
        let notes = lock(&self.notes);
        notes.asides.iter().map(|it| &**it).chain([&self.interrupt]).for_each(|it| it.raise(cause));
    }

    fn check(&self, shared: &Shared) -> Result<()> {
        let (config, is_running, notes) = (&shared.config, self.is_running(), lock(&self.notes));
        let ended = |message: String| Err(Error::new(Code::Disconnected, message));
        if self.interrupt.cause().is_some_and(|cause| cause != Cause::Cancelled) {
            self.interrupt.check()
        } else if !shared.database.has_user(&notes.state) {
            ended("the user has been dropped".into())
        } else if is_running {
            Ok(())
        } else if notes.status != Status::Idle && notes.ran_at.elapsed() >= config.idle_transaction_timeout {
            Err(idled(config.idle_transaction_timeout))
        } else if notes.left_at.is_some_and(|left_at| left_at.elapsed() >= GRACE) {
            ended("the page was closed".into())
        } else if notes.asides.is_empty() && notes.used_at.elapsed() >= config.console_timeout {
            ended(format!("the console was not used for {:?}", config.console_timeout))
        } else {
            Ok(())
        }
    }
}

#[derive(Deserialize)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

/// With the delays and the refusals of a logon on the wire.
pub async fn authenticate(
    shared: &Arc<Shared>,
    peer: &Peer,
    given: Credentials,
) -> Result<(Session, Client)> {
    let claim = Claim::new(&shared.database, &given.user);
    let (is_right, claim) = blocking(move || Ok((claim.has_password(&given.password), claim))).await?;
    tokio::time::sleep(claim.count(shared, peer.address, is_right)).await;
    let client =
        Client { address: Some(peer.address), program: PROGRAM.into(), is_encrypted: peer.is_encrypted };
    Ok((claim.settle(shared, peer.address, client.clone(), is_right)?, client))
}

pub async fn log_on(
    State(console): State<Arc<Console>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Answer {
    let (shared, config) = (&console.shared, &console.shared.config);
    let given = read(request, LOGON_BYTES_MAX, config.logon_timeout).await?;
    let (mut session, client) = authenticate(shared, &peer, given).await?;
    if config.exact {
        session = blocking(|| session.execute("SET SESSION EXACT ON").map(|_| session)).await?;
    }
    session.keep_outlines(true);
    let (token, state, now) =
        (BASE64_URL_SAFE_NO_PAD.encode(random(32)?), session.state().clone(), Instant::now());
    let mut lists = lock(&console.seats.0);
    if lists.is_closed {
        return Err(Error::new(Code::ShuttingDown, "the server is shutting down").into());
    }
    shared.connections.take_seat(config.connections_max)?;
    tracing::info!(
        client = %peer.address,
        session = state.number,
        user = %quoted(&state.user),
        program = %quoted(PROGRAM),
        tls = peer.is_encrypted,
        "logon"
    );
    let notes =
        Notes { state, status: Status::Idle, ran_at: now, used_at: now, left_at: None, asides: Vec::new() };
    let seat = Seat {
        interrupt: session.interrupt().clone(),
        session: Arc::new(session.into()),
        place: Place(shared.clone()),
        key: key_of(&token),
        client,
        notes: notes.into(),
    };
    let answer = json!({ "token": token, "session": seat.described() });
    lists.taken.insert(seat.key.clone(), seat.into());
    Ok(Json(answer))
}

pub async fn log_off(Call { console, seat, .. }: Call) -> Answer {
    _ = console.seats.end(seat, Error::new(Code::BadLogon, "the user logged off")).await;
    Ok(Json(json!({})))
}

pub async fn leave(call: Call) -> Answer {
    lock(&call.seat.notes).left_at = Some(Instant::now());
    Ok(Json(json!({})))
}

pub async fn describe(call: Call) -> Answer {
    Ok(Json(call.seat.described()))
}
