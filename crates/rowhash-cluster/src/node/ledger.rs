//! What a leader knows of each node during one term, and what follows from it. It does no I/O and reads no clock.
//!
//! Invariant: a node is fenced only once it holds no [lease](super::lease) and can get none. Every stamp that any
//! leader has granted it is older than `heard`: this one's by how they are noted, and an earlier one's because
//! `heard` starts after the election.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rowhash_core::NodeId;
use serde::{Deserialize, Serialize};

use super::lease::{LEASE, Stamp};

/// The time between rounds.
pub const BEAT: Duration = Duration::from_millis(200);
/// Allows for clocks whose speeds differ by 8%.
const MARGIN: Duration = Duration::from_millis(200);
/// Time alone would fence everybody when it was the leader that stood still.
const MISSED_ROUNDS_MIN: u32 = 8;
const LIVELY: Duration = Duration::from_secs(1);
/// Lets all the complaints about one fault come in, so that they point to the right node.
const HEARING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Beat {
    pub order: Order,
    /// The leader's. A node that is in an earlier one may have been fenced since, and takes no lease.
    pub epoch: u64,
    /// A count of entries.
    pub committed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// It is up.
    Serve(Option<Stamp>),
    Surrender,
    /// It is down, and may start.
    Return,
    /// It is down, and still cut off from a node that is up.
    Wait,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// `None` says that it has surrendered its lease.
    pub stamp: Option<Stamp>,
    pub unreachable: Vec<NodeId>,
}

#[derive(Default)]
pub struct Round {
    pub orders: Vec<(NodeId, Order)>,
    /// With the reason.
    pub fences: Vec<(NodeId, &'static str)>,
    /// Those that have answered lately.
    pub lively: BTreeSet<NodeId>,
}

#[derive(Default)]
pub struct Ledger {
    wards: BTreeMap<NodeId, Ward>,
    counted: Option<Instant>,
    discord_since: Option<Instant>,
}

struct Ward {
    heard: Instant,
    missed_rounds: u32,
    stamp: Option<Stamp>,
    answered: Option<Instant>,
    unreachable: Vec<NodeId>,
    is_asked: bool,
    fate: Fate,
}

/// Past the first, it is granted nothing and its answers no longer move `heard`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Trusted,
    Condemned,
    Due(&'static str),
    Fencing(&'static str),
}

const SILENT: &str = "it does not answer";
const AT_ODDS: &str = "it and another node cannot reach each other";
const SURRENDERED: &str = "it has given up its lease";

impl Ledger {
    /// What the next round may grant, once the leader has been confirmed after this call.
    pub fn stamps(&self) -> BTreeMap<NodeId, Stamp> {
        self.wards.iter().filter_map(|(id, ward)| Some((*id, ward.stamp?))).collect()
    }

    /// `nodes` says of each whether it is up. Each order must be followed by [`Self::hear`], and each fence by
    /// [`Self::settle`].
    pub fn round(
        &mut self,
        now: Instant,
        leader: NodeId,
        nodes: &BTreeMap<NodeId, bool>,
        stamps: &BTreeMap<NodeId, Stamp>,
    ) -> Round {
        self.age(now, nodes);
        let is_lively =
            |ward: &Ward| ward.answered.is_some_and(|at| now.saturating_duration_since(at) < LIVELY);
        let lively =
            BTreeSet::from_iter(self.wards.iter().filter(|(_, it)| is_lively(it)).map(|(id, _)| *id));
        let complaints =
            lively.iter().flat_map(|by| self.wards[by].unreachable.iter().map(|about| (*by, *about)));
        let complaints = Vec::from_iter(complaints.filter(|(_, about)| lively.contains(about)));
        self.judge(now, leader, nodes, &complaints);

        let mut round = Round { lively, ..Round::default() };
        for (&id, ward) in &mut self.wards {
            if let Fate::Due(reason) = ward.fate {
                ward.fate = Fate::Fencing(reason);
                round.fences.push((id, reason));
            }
            let is_at_odds = |&(by, about): &(_, _)| by == id && nodes[&about] || about == id && nodes[&by];
            let order = match nodes[&id] {
                _ if ward.fate != Fate::Trusted => Order::Surrender,
                true => Order::Serve(stamps.get(&id).copied()),
                false if ward.answered.is_none() || complaints.iter().any(is_at_odds) => Order::Wait,
                false => Order::Return,
            };
            if !std::mem::replace(&mut ward.is_asked, true) {
                round.orders.push((id, order));
            }
        }
        round
    }

    pub fn hear(&mut self, now: Instant, node: NodeId, answer: Option<Answer>) {
        let Some(ward) = self.wards.get_mut(&node) else { return };
        ward.is_asked = false;
        let Some(Answer { stamp, unreachable }) = answer else { return };
        (ward.answered, ward.unreachable) = (Some(now), unreachable);
        match (ward.fate, stamp) {
            (Fate::Trusted, Some(_)) => (ward.heard, ward.missed_rounds, ward.stamp) = (now, 0, stamp),
            (Fate::Trusted, None) => (ward.fate, ward.stamp) = (Fate::Due(SURRENDERED), None),
            (Fate::Condemned, None) => ward.fate = Fate::Due(AT_ODDS),
            _ => {}
        }
    }

    /// A fence that failed may still be applied, so it is tried again and never taken back.
    pub fn settle(&mut self, now: Instant, node: NodeId, is_applied: bool) {
        if let Some(ward) = self.wards.get_mut(&node)
            && let Fate::Fencing(reason) = ward.fate
        {
            ward.fate = if is_applied { Fate::Trusted } else { Fate::Due(reason) };
            (ward.heard, ward.missed_rounds, ward.stamp) = (now, 0, None);
        }
    }

    fn age(&mut self, now: Instant, nodes: &BTreeMap<NodeId, bool>) {
        // Rounds come faster while a node starts.
        let is_counted = self.counted.is_none_or(|at| now - at >= BEAT / 2);
        if is_counted {
            self.counted = Some(now);
        }
        self.wards.retain(|id, _| nodes.contains_key(id));
        for (&id, &is_up) in nodes {
            let ward = self.wards.entry(id).or_insert_with(|| Ward {
                heard: now,
                missed_rounds: 0,
                stamp: None,
                answered: None,
                unreachable: Vec::new(),
                is_asked: false,
                fate: Fate::Trusted,
            });
            ward.missed_rounds += u32::from(is_counted);
            let is_silent = ward.missed_rounds > MISSED_ROUNDS_MIN
                && now.saturating_duration_since(ward.heard) >= LEASE + MARGIN;
            match ward.fate {
                Fate::Fencing(_) => {}
                _ if !is_up => (ward.fate, ward.heard, ward.missed_rounds) = (Fate::Trusted, now, 0),
                Fate::Trusted | Fate::Condemned if is_silent => ward.fate = Fate::Due(SILENT),
                _ => {}
            }
        }
    }

    /// Of nodes that the leader reaches and that cannot reach each other, condemns the one in most complaints.
    fn judge(
        &mut self,
        now: Instant,
        leader: NodeId,
        nodes: &BTreeMap<NodeId, bool>,
        complaints: &[(NodeId, NodeId)],
    ) {
        let serves = |id: &NodeId| nodes[id] && self.wards[id].fate == Fate::Trusted;
        // For each, the complaints that it is in, and those that are about it.
        let mut tally = BTreeMap::<NodeId, (usize, usize)>::new();
        for (by, about) in complaints.iter().filter(|(by, about)| serves(by) && serves(about)) {
            tally.entry(*by).or_default().0 += 1;
            let (all, against) = tally.entry(*about).or_default();
            (*all, *against) = (*all + 1, *against + 1);
        }
        let culprit = tally.into_iter().max_by_key(|&(id, (all, against))| (all, id != leader, against, id));
        self.discord_since = culprit.and(self.discord_since.or(Some(now)));
        if let Some(((id, _), since)) = culprit.zip(self.discord_since)
            && now - since >= HEARING
        {
            self.wards.entry(id).and_modify(|ward| ward.fate = Fate::Condemned);
        }
    }
}
