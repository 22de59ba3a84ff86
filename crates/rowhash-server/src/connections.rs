//! The open connections: who has a place, whose time is up, and whose client has gone.
//!
//! Invariant: connections that have not logged on take no session's place, and a new one is never turned away
//! for their sake. When there are too many, an old one goes.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, Result};
use rowhash_engine::Session;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::link::{Link, Phase, gone, stalled};
use crate::logon::is_same;
use crate::wire::Waiting;
use crate::{Config, lock};

/// A short request is left to finish, for a client that closes its side as soon as it has sent it.
const LONG_REQUEST: Duration = Duration::from_millis(500);

#[cfg(target_os = "linux")]
const HUNG_UP: PollFlags = PollFlags::RDHUP;
#[cfg(not(target_os = "linux"))]
const HUNG_UP: PollFlags = PollFlags::HUP;

#[derive(Default)]
pub struct Connections(Mutex<Lists>);

/// Each is by the connection's number, and so by age.
#[derive(Default)]
struct Lists {
    /// Those that have yet to log on, and when each came.
    arrivals: BTreeMap<u64, (Arc<Link>, Instant)>,
    sessions: BTreeMap<u64, Admitted>,
    /// How many sessions the console has. They outlast their connections.
    seats: usize,
}

impl Lists {
    fn require_place(&self, sessions_max: usize) -> Result<()> {
        if self.sessions.len() + self.seats >= sessions_max {
            let message = format!("all {sessions_max} of the server's sessions are in use");
            return Err(Error::new(Code::TooManySessions, message)
                .hint("Try again later, or start the server with a larger --max-connections."));
        }
        Ok(())
    }
}

struct Admitted {
    link: Arc<Link>,
    number: u32,
    secret: Vec<u8>,
    /// As the watcher last saw it, and since when.
    phase: Phase,
    since: Instant,
}

impl Connections {
    /// Says how many have now yet to log on.
    pub fn arrive(&self, id: u64, link: Arc<Link>) -> usize {
        let arrivals = &mut lock(&self.0).arrivals;
        arrivals.insert(id, (link, Instant::now()));
        arrivals.len()
    }

    pub fn count(&self) -> usize {
        let lists = lock(&self.0);
        lists.arrivals.len() + lists.sessions.len()
    }

    /// Ends the oldest connection that has not logged on, of the address that has the most of them.
    pub fn make_room(&self) {
        let (arrivals, mut counts) = (&mut lock(&self.0).arrivals, HashMap::<_, usize>::new());
        arrivals.values().for_each(|(link, _)| *counts.entry(link.peer.ip()).or_default() += 1);
        let oldest = arrivals.iter().rev().max_by_key(|(_, (link, _))| counts[&link.peer.ip()]);
        if let Some((link, _)) = oldest.map(|(&id, _)| id).and_then(|id| arrivals.remove(&id)) {
            link.end(Error::new(Code::TooManySessions, "too many clients are logging on at once"));
        }
    }

    pub fn admit(&self, id: u64, session: &Session, secret: &[u8], sessions_max: usize) -> Result<()> {
        let mut lists = lock(&self.0);
        lists.require_place(sessions_max)?;
        let (link, _) = lists.arrivals.remove(&id).ok_or_else(gone)?;
        link.check()?;
        link.interrupt.get_or_init(|| session.interrupt().clone());
        let (number, phase) = (session.state().number, link.phase());
        lists
            .sessions
            .insert(id, Admitted { link, number, secret: secret.into(), phase, since: Instant::now() });
        Ok(())
    }

    /// Takes a place for a session of the console.
    pub fn take_seat(&self, sessions_max: usize) -> Result<()> {
        let mut lists = lock(&self.0);
        lists.require_place(sessions_max).map(|()| lists.seats += 1)
    }

    pub fn leave_seat(&self) {
        lock(&self.0).seats -= 1;
    }

    /// How many there are on connections, and how many in the console.
    pub fn sessions(&self) -> (usize, usize) {
        let lists = lock(&self.0);
        (lists.sessions.len(), lists.seats)
    }

    /// Frees a session's place. One that never logged on counts until it is removed.
    pub fn release(&self, id: u64) {
        lock(&self.0).sessions.remove(&id);
    }

    pub fn remove(&self, id: u64) {
        let mut lists = lock(&self.0);
        lists.arrivals.remove(&id);
        lists.sessions.remove(&id);
    }

    pub fn cancel(&self, number: u32, secret: &[u8]) {
        let lists = lock(&self.0);
        let found = lists.sessions.values().find(|it| it.number == number && is_same(&it.secret, secret));
        found.inspect(|it| it.link.cancel());
    }

    pub fn end_all(&self, reason: &Error) {
        let lists = lock(&self.0);
        let arrivals = lists.arrivals.values().map(|(link, _)| link);
        arrivals.chain(lists.sessions.values().map(|it| &it.link)).for_each(|link| link.end(reason.clone()));
    }

    /// One round of the watcher's.
    pub fn watch(&self, config: &Config) {
        let (mut lists, now, mut running) = (lock(&self.0), Instant::now(), Vec::new());
        for (link, _) in lists.arrivals.values().take_while(|(_, came)| now - *came >= config.logon_timeout) {
            let message = format!("the client did not log on within {:?}", config.logon_timeout);
            link.end(Error::new(Code::Disconnected, message));
        }
        for Admitted { link, phase, since, .. } in lists.sessions.values_mut() {
            if std::mem::replace(phase, link.phase()) != *phase {
                *since = now;
            }
            // Under its lock, so that a deadline that has been taken back cancels nothing.
            lock(&link.deadline).take_if(|deadline| *deadline <= now).inspect(|_| link.cancel());
            match (link.check(), phase.waiting(), now - *since) {
                (Err(aborted), ..) => link.end(aborted),
                (_, Some(Waiting::InRequest), time) if time >= config.stall_timeout => {
                    link.end(stalled(config.stall_timeout));
                }
                (_, Some(Waiting::InTransaction), time) if time >= config.idle_transaction_timeout => {
                    link.end(idled(config.idle_transaction_timeout));
                }
                (_, None, time) if time >= LONG_REQUEST => running.push(link.clone()),
                _ => {}
            }
        }
        drop(lists);
        let mut sockets: Vec<_> = running.iter().map(|link| PollFd::new(&link.stream, HUNG_UP)).collect();
        if !sockets.is_empty() && poll(&mut sockets, Some(&Timespec::default())).is_ok() {
            let closed = running.iter().zip(&sockets).filter(|(_, socket)| !socket.revents().is_empty());
            closed.for_each(|(link, _)| link.end(gone()));
        }
    }
}

pub fn idled(limit: Duration) -> Error {
    Error::new(Code::Disconnected, format!("the session was idle in a transaction for {limit:?}"))
        .detail("The transaction has been rolled back.")
        .hint("Commit sooner, or start the server with a longer --idle-transaction-timeout.")
}
