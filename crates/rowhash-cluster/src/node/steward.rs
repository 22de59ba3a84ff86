//! The leader's rounds. Each confirms that it still leads, sends every node a beat, and does what the
//! [ledger](super::ledger) and the choice of [voters](super::voters) call for.
//!
//! Invariant: a round waits for no node and for no write, so one slow node costs no other its lease.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rowhash_core::NodeId;
use rowhash_engine::Replica;
use rowhash_engine::topology::{Change, Topology};

use super::ledger::{Beat, Ledger};
use super::member::{Member, Request};
use super::voters;
use crate::consensus::{Topic, Whom, within};
use crate::lock;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Steward {
    term: Arc<Term>,
}

#[derive(Default)]
struct Term {
    number: u64,
    ledger: Mutex<Ledger>,
    is_enrolling: AtomicBool,
}

/// Whether each node is up.
pub fn standings(topology: &Topology) -> BTreeMap<NodeId, bool> {
    topology.nodes.iter().map(|(id, node)| (*id, node.is_up)).collect()
}

impl Steward {
    pub fn round(&mut self, member: &Arc<Member>) {
        let (own, consensus) = (member.seat.node, &member.consensus);
        if consensus.leader() != Some(own) {
            return;
        }
        let mut stamps = lock(&self.term.ledger).stamps();
        let Some(number) = consensus.confirm() else { return };
        if number != self.term.number {
            self.term = Arc::new(Term { number, ..Term::default() });
            stamps.clear();
        }
        // Under the ledger's lock, the topology cannot be older than a fence that the ledger has settled.
        let mut ledger = lock(&self.term.ledger);
        let (committed, topology) = (consensus.committed(), member.replica.topology());
        let nodes = standings(&topology);
        let round = ledger.round(Instant::now(), own, &nodes, &stamps);
        drop(ledger);

        for (node, order) in round.orders {
            let beat = Beat { order, epoch: topology.epoch, committed };
            self.spawn(member, move |member, term| {
                let (whom, patience) = (Whom::Node(node), within(ANSWER_TIMEOUT));
                let answer = match node == own {
                    true => Some(member.obey(beat)),
                    false => member.post.ask(whom, Topic::Membership, &Request::Beat(beat), &patience).ok(),
                };
                lock(&term.ledger).hear(Instant::now(), node, answer);
            });
        }
        for (node, reason) in round.fences {
            tracing::info!("fencing {node}: {reason}");
            self.spawn(member, move |member, term| {
                let fenced = member.consensus.decree(term.number, Replica::command(Change::Fence(node)));
                lock(&term.ledger).settle(Instant::now(), node, fenced.is_ok());
            });
        }

        let (roll, is_up) = (consensus.roll(), |node: &NodeId| nodes.get(node) == Some(&true));
        if !roll.is_committed || self.term.is_enrolling.load(Ordering::Acquire) {
            return;
        }
        if let Some(step) = voters::next_step(&roll, &nodes, own, |node| round.lively.contains(&node)) {
            self.term.is_enrolling.store(true, Ordering::Release);
            self.spawn(member, move |member, term| {
                // The next round finds what is left to do.
                let _ = member.consensus.enrol(step);
                term.is_enrolling.store(false, Ordering::Release);
            });
        } else if !is_up(&own) || !roll.voters.contains(&own) || member.is_stuck(committed) {
            consensus.hand_over(roll.voters.intersection(&round.lively).copied().filter(is_up));
        }
    }

    fn spawn(&self, member: &Arc<Member>, work: impl FnOnce(&Member, &Term) + Send + 'static) {
        let term = self.term.clone();
        member.spawn(move |member| work(member, &term));
    }
}
