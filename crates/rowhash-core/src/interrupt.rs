//! Stops a session's work from another thread.
//!
//! Invariant: a cancel lasts until it is cleared, and ends one request. The other causes last for ever.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::{Code, Error, Result};

/// A later cause overrides an earlier one in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Cancelled = 1,
    Aborted,
    ShuttingDown,
}

/// Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicU8>, Option<Arc<AtomicU8>>);

impl Interrupt {
    /// One that is raised whenever this is, and can also be raised alone. It can have no child itself.
    pub fn child(&self) -> Self {
        Self(Arc::default(), Some(self.0.clone()))
    }

    pub fn raise(&self, cause: Cause) {
        self.0.fetch_max(cause as u8, Ordering::Relaxed);
    }

    /// Forgets a cancel, which may have come too late for its request.
    pub fn clear(&self) {
        let _ = self.0.compare_exchange(Cause::Cancelled as u8, 0, Ordering::Relaxed, Ordering::Relaxed);
    }

    #[inline]
    pub fn cause(&self) -> Option<Cause> {
        let inherited = self.1.as_ref().map_or(0, |parent| parent.load(Ordering::Relaxed));
        let raised = self.0.load(Ordering::Relaxed).max(inherited);
        [Cause::Cancelled, Cause::Aborted, Cause::ShuttingDown].into_iter().find(|&it| it as u8 == raised)
    }

    /// Cheap enough to call for each batch.
    #[inline]
    pub fn check(&self) -> Result<()> {
        Err(match self.cause() {
            None => return Ok(()),
            Some(Cause::Cancelled) => Error::new(Code::Cancelled, "the request was cancelled"),
            Some(Cause::Aborted) => Error::new(Code::SessionAborted, "the session was aborted"),
            Some(Cause::ShuttingDown) => Error::new(Code::ShuttingDown, "the server is shutting down"),
        })
    }
}
