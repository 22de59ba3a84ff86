//! Watches a running request: shows that it is at work, and cancels it on Ctrl-C.
//!
//! Invariant: a Ctrl-C that comes too late for its request cancels no other.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rowhash::{Code, Error, Outcome, Result};
use signal_hook::consts::SIGINT;

use super::{Canceller, Requests};
use crate::cli::note;
use crate::cli::screen::Screen;

const FRAMES: [char; 4] = ['|', '/', '-', '\\'];
const TICK: Duration = Duration::from_millis(80);
const QUIET: Duration = Duration::from_millis(500);
/// After a cancel has had no effect for so long, another Ctrl-C leaves. A server may have stopped answering.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct CtrlC(Arc<AtomicBool>);

/// Fails once Ctrl-C has been pressed.
pub struct Stopping<'a>(&'a mut dyn Write, &'a AtomicBool);

impl CtrlC {
    pub fn catch() -> Result<Self> {
        let is_pressed = Arc::<AtomicBool>::default();
        signal_hook::flag::register(SIGINT, is_pressed.clone())
            .map_err(|cause| Error::new(Code::Io, format!("cannot catch Ctrl-C: {cause}")))?;
        Ok(Self(is_pressed))
    }

    pub fn is_pressed(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn forget(&self) {
        self.0.store(false, Relaxed);
    }

    pub fn stopping<'a>(&'a self, out: &'a mut dyn Write) -> Stopping<'a> {
        Stopping(out, &self.0)
    }

    pub fn run(&self, session: &mut dyn Requests, request: &str) -> Result<Vec<Outcome>> {
        let (cancel, (running, ended)) = (session.canceller(), mpsc::channel());
        let outcomes = std::thread::scope(|scope| {
            scope.spawn(move || self.watch(&ended, cancel));
            let _running = running;
            session.execute(request)
        });
        session.forget_cancel();
        outcomes
    }

    /// Returns when the other end of `ended` is dropped.
    fn watch(&self, ended: &Receiver<()>, cancel: Canceller) {
        let (start, mut cancelled, mut frames) = (Instant::now(), None::<Instant>, 0);
        let can_draw = Screen::of(io::stderr()).is_smart;
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let is_overdue = cancelled.is_some_and(|at| at.elapsed() > PATIENCE);
            if self.0.swap(false, Relaxed) {
                if is_overdue {
                    note("\nLeft without waiting for the request to end.");
                    std::process::exit(128 + SIGINT);
                }
                cancelled.get_or_insert_with(Instant::now);
                cancel();
            }
            if can_draw && (start.elapsed() > QUIET || cancelled.is_some()) {
                let frame = FRAMES[frames % FRAMES.len()];
                frames += 1;
                draw(&match cancelled {
                    None => {
                        format!("{frame} Running for {:.1} s. Ctrl-C cancels.", start.elapsed().as_secs_f64())
                    }
                    Some(_) if is_overdue => format!("{frame} Cancelling. Another Ctrl-C leaves."),
                    Some(_) => format!("{frame} Cancelling."),
                });
            }
        }
        if frames > 0 {
            draw("");
        }
        self.0.fetch_or(cancelled.is_some(), Relaxed);
    }
}

/// Replaces the cursor's line, with the ^C that the terminal may have echoed there.
fn draw(line: &str) {
    let _ = write!(io::stderr(), "\r{line:.*}\x1b[K", Screen::of(io::stderr()).columns.min(80) - 1);
}

impl Write for Stopping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1.load(Relaxed) { Err(io::Error::other("Ctrl-C")) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
