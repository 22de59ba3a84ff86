//! How long this node may serve without hearing that it is still up.
//!
//! ```text
//! node                          leader
//!  |-- answer, with stamp s ---->|  heard at h
//!  |                             |  a majority confirms the leader
//!  |<------ beat, granting s ----|
//!  serves until s + LEASE        may fence from h + LEASE + margin
//! ```
//!
//! Invariant: a lease is counted from a reading of this node's own clock, made before the leader heard it. So no
//! delay or freeze makes one longer, and the clocks need agree only in their speed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::lock;

pub const LEASE: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    process: u64,
    nanos: u64,
}

pub struct Lease {
    process: u64,
    origin: Instant,
    end_nanos: AtomicU64,
    /// Stamps up to this one are void.
    void_nanos: Mutex<u64>,
}

impl Lease {
    pub fn new() -> Self {
        Self {
            process: super::joining::draw(),
            origin: Instant::now(),
            end_nanos: 0.into(),
            void_nanos: 0.into(),
        }
    }

    pub fn is_held(&self) -> bool {
        self.nanos() < self.end_nanos.load(Ordering::Acquire)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { process: self.process, nanos: self.nanos() }
    }

    pub fn renew(&self, stamp: Stamp) {
        let void = lock(&self.void_nanos);
        if stamp.process == self.process && stamp.nanos > *void {
            self.end_nanos.fetch_max(stamp.nanos + LEASE.as_nanos() as u64, Ordering::Release);
        }
    }

    /// Ends it now, whatever grants are still on their way.
    pub fn surrender(&self) {
        let mut void = lock(&self.void_nanos);
        *void = self.nanos();
        self.end_nanos.store(0, Ordering::SeqCst);
    }

    fn nanos(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_grant_or_another_processs_gives_no_lease() {
        let lease = Lease { origin: Instant::now() - LEASE * 2, ..Lease::new() };
        lease.renew(Stamp { nanos: LEASE.as_nanos() as u64, ..lease.stamp() });
        lease.renew(Stamp { process: !lease.process, ..lease.stamp() });
        assert!(!lease.is_held());

        let stamp = lease.stamp();
        lease.renew(stamp);
        assert_eq!(lease.end_nanos.load(Ordering::Relaxed), stamp.nanos + LEASE.as_nanos() as u64);
        lease.surrender();
        lease.renew(stamp);
        assert!(!lease.is_held());
    }
}
