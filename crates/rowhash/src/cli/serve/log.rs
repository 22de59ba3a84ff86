//! The server's log, on standard error.
//!
//! Invariant: no session waits for the log. If nothing reads it, lines are dropped, and the count is logged later.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use rowhash::{Code, Error, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const LEVEL: &str = "ROWHASH_LOG";
const LINES_MAX: usize = 4096;
const LAST_WAIT: Duration = Duration::from_secs(1);

struct Queue {
    /// `None` ends the log.
    lines: SyncSender<Option<Vec<u8>>>,
    dropped: AtomicU64,
}

/// Dropping it waits a moment for the last lines to be written.
pub struct Log {
    queue: Arc<Queue>,
    ended: Receiver<()>,
}

pub fn start() -> Result<Log> {
    let level = std::env::var(LEVEL).ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(LevelFilter::INFO), |level| level.parse()).map_err(|_| {
        Error::new(Code::BadInput, format!("{LEVEL} must be off, error, warn, info or debug"))
    })?;
    let ((lines, queued), (end, ended)) = (mpsc::sync_channel(LINES_MAX), mpsc::channel());
    let queue = Arc::new(Queue { lines, dropped: AtomicU64::new(0) });
    let own = queue.clone();
    let write = move || {
        // There is nowhere to report a failure to.
        while let Ok(Some(line)) = queued.recv() {
            let _ = io::stderr().write_all(&line);
            if let count @ 1.. = own.dropped.swap(0, Ordering::Relaxed) {
                let _ = writeln!(io::stderr(), "{count} lines of the log were dropped");
            }
        }
        drop(end);
    };
    let thread = std::thread::Builder::new().name("rowhash-log".into()).spawn(write);
    thread.map_err(|cause| Error::new(Code::Limit, format!("cannot start a thread: {cause}")))?;
    let layer =
        tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_writer(queue.clone());
    // Libraries may log a request's text, and so a password.
    let ours = Targets::new().with_target("rowhash", level);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(ours));
    // So may a panic's message, which only the client that caused it is shown.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(place = panic.location().map(tracing::field::display), "internal error");
    }));
    Ok(Log { queue, ended })
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.lines.try_send(Some(line.into())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.queue.lines.try_send(None);
        let _ = self.ended.recv_timeout(LAST_WAIT);
    }
}
