//! What a query's coordinator and the other nodes ask of each other, apart from the exchange.

use std::sync::Arc;

use rowhash_amp::TransactionId;
use rowhash_core::{AmpId, Result, TableId};
use serde::{Deserialize, Serialize};

use super::bookings::{BookingId, Holding, ViewId};
use super::relay::{Fetch, Run};
use crate::cursor::{Allowance, Means};
use crate::remote::{Request, Visit, requests};
use crate::transaction::{Rows, Timing};

requests!(Spread: Pin, Release, Unwanted, Admit, More, Run, Fetch);

/// Keeps shards as they are now. The transaction holds its locks on them.
#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub view: ViewId,
    pub transaction: TransactionId,
    /// Ascending.
    pub places: Vec<(TableId, AmpId)>,
    pub timing: Timing,
}

#[derive(Serialize, Deserialize)]
pub struct Release(pub Vec<BookingId>);

/// Asks a coordinator which of these bookings it has dropped.
#[derive(Serialize, Deserialize)]
pub struct Unwanted(pub Vec<BookingId>);

/// Waits for memory, for a program that has had to give way.
#[derive(Serialize, Deserialize)]
pub struct Admit {
    pub run: BookingId,
    pub allowance: Option<Allowance>,
    /// What the program is known to need on this node, and on the neediest.
    pub own_bytes: usize,
    pub most_bytes: usize,
}

/// Says how many bytes of a part's answer the coordinator has used so far.
#[derive(Serialize, Deserialize)]
pub struct More {
    pub run: BookingId,
    pub used_bytes: usize,
}

impl Request for Pin {
    type Reply = ();

    fn serve(self, Visit { database, epoch, .. }: &Visit) -> Result<()> {
        let shards =
            self.timing.gather(database.store(), epoch, self.transaction, &self.places, |_, _| None)?;
        let rows = Rows::new(database, None, self.places, shards);
        database.spread().hold(database, self.view, Holding::View(rows));
        Ok(())
    }
}

impl Request for Release {
    type Reply = ();
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<()> {
        self.0.into_iter().for_each(|id| visit.database.spread().release(id));
        Ok(())
    }
}

impl Request for Unwanted {
    type Reply = Vec<BookingId>;
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<Vec<BookingId>> {
        Ok(visit.database.spread().unwanted(self.0))
    }
}

impl Request for Admit {
    type Reply = ();
    const IS_FENCED: bool = false;

    fn serve(self, Visit { database, .. }: &Visit) -> Result<()> {
        let means = Arc::new(Means::for_guest(database, self.allowance));
        database.spread().hold(database, self.run, Holding::Room(means.clone()));
        means.readmit(self.own_bytes, self.most_bytes)
    }
}

impl Request for More {
    type Reply = ();
    const IS_FENCED: bool = false;

    /// A part that is gone has sent its end or its failure.
    fn serve(self, visit: &Visit) -> Result<()> {
        if let Some(Holding::Part(part)) = visit.database.spread().find(self.run) {
            part.upgrade().iter().for_each(|part| part.note_used(self.used_bytes));
        }
        Ok(())
    }
}
