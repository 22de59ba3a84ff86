//! The part of a connection that other threads can see and end.
//!
//! Invariant: a connection's thread blocks in a read with no time limit, and says here what it waits for. The
//! watcher keeps the time and wakes it, so a request costs no clock reading and no change to the socket.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, Interrupt, Result};

use crate::wire::Waiting;

/// How often a thread that cannot be woken looks up from waiting.
pub const TICK: Duration = Duration::from_millis(50);

pub struct Link {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// The session's, once the client has logged on.
    pub interrupt: OnceLock<Interrupt>,
    /// When the request is to be cancelled.
    pub deadline: Mutex<Option<Instant>>,
    phase: AtomicU64,
    ended: OnceLock<Error>,
}

/// What a connection's thread is doing. Two are equal only if it has done nothing else between them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Phase(u64);

impl Phase {
    /// `None` unless it waits for input.
    pub fn waiting(self) -> Option<Waiting> {
        [None, Some(Waiting::Idle), Some(Waiting::InTransaction), Some(Waiting::InRequest)]
            [self.0 as usize % 4]
    }
}

impl Link {
    pub fn new(stream: TcpStream, peer: SocketAddr) -> Self {
        let (interrupt, deadline, phase, ended) = Default::default();
        Self { stream, peer, interrupt, deadline, phase, ended }
    }

    pub fn phase(&self) -> Phase {
        Phase(self.phase.load(Ordering::Relaxed))
    }

    /// For the connection's own thread.
    pub fn enter(&self, waiting: Option<Waiting>) {
        let kind = waiting.map_or(0, |waiting| waiting as u64 + 1);
        self.phase.store((self.phase().0 | 3) + 1 + kind, Ordering::Relaxed);
    }

    pub fn cancel(&self) {
        self.interrupt.get().inspect(|interrupt| interrupt.raise(Cause::Cancelled));
    }

    /// Stops the request, if any, and wakes the thread. It can still write, and so say why. The first reason
    /// stands.
    pub fn end(&self, reason: Error) {
        let cause = if reason.code() == Code::ShuttingDown { Cause::ShuttingDown } else { Cause::Aborted };
        if self.ended.set(reason).is_ok() {
            self.interrupt.get().inspect(|interrupt| interrupt.raise(cause));
            // It fails only if the connection is over already.
            let _ = self.stream.shutdown(Shutdown::Read);
        }
    }

    /// Fails if the connection or its session has been ended. A cancel ends neither.
    pub fn check(&self) -> Result<()> {
        match (self.ended.get(), self.interrupt.get()) {
            (Some(reason), _) => Err(reason.clone()),
            (_, Some(interrupt)) if interrupt.cause().is_some_and(|cause| cause != Cause::Cancelled) => {
                interrupt.check()
            }
            _ => Ok(()),
        }
    }
}

pub fn gone() -> Error {
    Error::new(Code::Disconnected, "the client has gone")
}

pub fn stalled(limit: Duration) -> Error {
    Error::new(Code::Disconnected, format!("the client stalled for {limit:?} in the middle of a request"))
        .hint("Keep reading and sending, or start the server with a longer --stall-timeout.")
}
