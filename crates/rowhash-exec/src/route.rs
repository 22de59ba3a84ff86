//! Where each step of a program runs, where its rows go, and in which leg.
//!
//! A *site* is a node that takes part. A step whose rows leave their site ends in a *crossing*, and those who
//! read its spool wait for the next *leg*. Every step runs in the earliest leg that it can, so steps that do
//! not depend on each other share a crossing:
//!
//! ```text
//! leg 0: duplicate a, duplicate b | leg 1: join them to c, take subtotals | coordinator: totals
//! ```
//!
//! One site, the *hub*, has all that belongs to no AMP: constant rows, listings, the rows of volatile tables,
//! what is gathered, and the rounds of a recursion. It is the coordinator, unless one other site has all
//! that the program reads.
//!
//! Invariant: a row of a spool that is not duplicated is on exactly one site.

mod draft;
#[cfg(test)]
mod tests;

use rowhash_core::{AmpId, Lifetime};
use rowhash_plan::Program;
use rowhash_plan::steps::{SpoolId, TableAccess};
use serde::{Deserialize, Serialize};

/// From 0.
pub type Site = usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sites {
    /// The site that acts for each AMP.
    pub of_amps: Vec<Site>,
    pub count: usize,
    pub coordinator: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crossing {
    Shuffle,
    /// Every packet is for [`To::Others`].
    Broadcast,
}

/// A packet's address, which is never its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum To {
    Site(Site),
    Others,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Route {
    pub(crate) sites: Sites,
    pub(crate) hub: Site,
    /// One for each step.
    pub(crate) stops: Vec<Stop>,
    /// The steps, leg by leg.
    pub(crate) order: Vec<usize>,
    crossings: Vec<Crossing>,
    /// Whether there is one more leg, which the coordinator runs alone on what the answer's streams bring.
    pub(crate) has_tail: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub runs_on: Reach,
    pub delivery: Delivery,
    pub crosses: bool,
    pub leg: usize,
    /// The feeds whose rows the sites count, and tell each other, in the leg before.
    pub counted: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    One(Site),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Delivery {
    /// Rows stay on the site that made them.
    Stay,
    /// Each goes to the site of its AMP.
    ByAmp,
    /// That site keeps the rows of every AMP.
    Site(Site),
    Everywhere,
}

impl Route {
    /// For a program whose parameters have their values.
    pub fn new(program: &Program, sites: Sites) -> Self {
        draft::route(program, sites)
    }

    /// The site that can run the whole program alone, with [`crate::Answer::start`], if there is one.
    pub fn only_site(&self) -> Option<Site> {
        self.stops.iter().all(|stop| stop.runs_on == Reach::One(self.hub)).then_some(self.hub)
    }

    pub fn is_local(&self) -> bool {
        self.only_site() == Some(self.sites.coordinator)
    }

    /// Whether the site needs a [`crate::Share`]. The others neither send nor are sent anything.
    pub fn involves(&self, site: Site) -> bool {
        site == self.sites.coordinator || self.stops.iter().any(|stop| stop.involves(site))
    }

    /// Crossing `k` lies between legs `k` and `k + 1`.
    pub fn crossings(&self) -> &[Crossing] {
        &self.crossings
    }
}

impl Stop {
    fn involves(&self, site: Site) -> bool {
        self.runs_on.has(site) || matches!(self.delivery, Delivery::ByAmp | Delivery::Everywhere)
    }
}

impl Reach {
    pub fn has(self, site: Site) -> bool {
        self == Self::All || self == Self::One(site)
    }
}

/// A site's place in a route.
#[derive(Clone, Copy)]
pub(crate) struct Seat<'a> {
    pub route: &'a Route,
    pub site: Site,
}

impl Seat<'_> {
    pub fn is_hub(self) -> bool {
        self.site == self.route.hub
    }

    /// Whether this site reads that AMP's rows of the table.
    pub fn reads(self, access: &TableAccess, amp: AmpId) -> bool {
        let sites = &self.route.sites;
        let is_permanent = access.table.lifetime == Lifetime::Permanent;
        self.site == if is_permanent { sites.of_amps[amp.index()] } else { sites.coordinator }
    }

    /// The site that keeps an AMP's part of a hashed spool.
    pub fn keeper(self, spool: SpoolId, amp: AmpId) -> Site {
        match self.route.stops[spool.0].delivery {
            Delivery::Site(site) => site,
            _ => self.route.sites.of_amps[amp.index()],
        }
    }

    /// Whether the keys that this site has of a spool are all that its rows could match.
    pub fn has_keys_of(self, spool: SpoolId) -> bool {
        !matches!(self.route.stops[spool.0].delivery, Delivery::Site(site) if site != self.site)
    }
}
