//! Finds the nodes that this one cannot reach, which the leader may well reach.
//!
//! Each round tries the next node in turn and those that failed last time, so a healthy cluster's cost for each
//! node does not grow with its size.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_core::NodeId;

use super::lease::LEASE;
use super::member::{Member, Request};
use crate::consensus::{Topic, Whom, within};
use crate::lock;

const TIMEOUT: Duration = Duration::from_secs(1);
/// One failure may only mean that this node stood still.
const FAILURES_MIN: u32 = 3;

#[derive(Default)]
pub struct Probes {
    trials: BTreeMap<NodeId, Trial>,
    turn: usize,
}

#[derive(Default)]
struct Trial {
    is_asked: bool,
    failures: u32,
    failing_since: Option<Instant>,
}

impl Probes {
    pub fn unreachable(&self) -> Vec<NodeId> {
        let has_failed = |it: &Trial| {
            it.failures >= FAILURES_MIN && it.failing_since.is_some_and(|at| at.elapsed() >= LEASE)
        };
        self.trials.iter().filter(|(_, trial)| has_failed(trial)).map(|(id, _)| *id).collect()
    }
}

pub fn round(member: &Arc<Member>) {
    let (topology, mut probes) = (member.replica.topology(), lock(&member.probes));
    let others = Vec::from_iter(topology.nodes.keys().copied().filter(|&id| id != member.seat.node));
    probes.trials.retain(|id, _| topology.nodes.contains_key(id));
    probes.turn = (probes.turn + 1).checked_rem(others.len()).unwrap_or(0);
    let next = others.get(probes.turn).copied();
    for node in others {
        let trial = probes.trials.entry(node).or_default();
        if (trial.failures > 0 || next == Some(node)) && !std::mem::replace(&mut trial.is_asked, true) {
            member.spawn(move |member| probe(member, node));
        }
    }
}

fn probe(member: &Member, node: NodeId) {
    let started = Instant::now();
    let answer = member.post.ask(Whom::Node(node), Topic::Membership, &Request::Probe, &within(TIMEOUT));
    lock(&member.probes).trials.entry(node).and_modify(|trial| {
        *trial = match answer {
            Ok(()) => Trial::default(),
            Err(_) => Trial {
                is_asked: false,
                failures: trial.failures.saturating_add(1),
                failing_since: trial.failing_since.or(Some(started)),
            },
        }
    });
}
