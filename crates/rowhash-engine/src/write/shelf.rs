//! What a statement leaves at an AMP between two of its errands.
//!
//! Invariant: once its position has been told, a segment keeps it. Another node's shelves last no longer than
//! its transaction.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rowhash_amp::LiveSegment;
use rowhash_core::AmpId;

use super::edit::Doomed;
use crate::lock;

/// By the number of the courier that fills them.
#[derive(Default)]
pub struct Shelves(Mutex<BTreeMap<(u64, AmpId), Shelf>>);

#[derive(Default)]
pub(super) struct Shelf {
    /// New ones that are yet to be inserted, or a shard that is being read.
    pub segments: Vec<LiveSegment>,
    pub doomed: Option<Arc<Doomed>>,
}

impl Shelves {
    pub(super) fn with<T>(&self, courier: u64, amp: AmpId, work: impl FnOnce(&mut Shelf) -> T) -> T {
        work(lock(&self.0).entry((courier, amp)).or_default())
    }

    pub(super) fn release(&self, courier: u64) {
        lock(&self.0).retain(|(owner, _), _| *owner != courier);
    }
}
