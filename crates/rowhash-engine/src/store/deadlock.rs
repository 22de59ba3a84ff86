//! Finds deadlocks, on one AMP or across many, on whichever nodes. Each waiter asks whether it must give way, and one
//! search answers all who ask at about the same time.
//!
//! Invariant: a victim is the youngest in a cycle of waits that no older victim breaks. So only its
//! own rollback can break that cycle, and an answer stays right however old it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_amp::TransactionId;
use rowhash_core::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use super::Epoch;
use crate::remote::{Request, Visit};
use crate::{Database, lock};

/// After a search there is none for this many times as long, so that long queues leave time for work.
const REST_FACTOR: u32 = 8;
const REST_MAX: Duration = Duration::from_secs(1);
/// A node that is slower to list its waits is left out of a search, which can then only miss a deadlock.
const LISTING_MAX: Duration = Duration::from_secs(1);

/// Who waits for whom.
type Waits = Vec<(TransactionId, TransactionId)>;
type Graph = BTreeMap<TransactionId, Vec<TransactionId>>;

#[derive(Default)]
pub struct Deadlocks {
    victims: Vec<TransactionId>,
    next_search: Option<Instant>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListWaits;

impl Request for ListWaits {
    type Reply = Waits;

    fn serve(self, visit: &Visit) -> Result<Waits> {
        Ok(visit.epoch.all_locks().flat_map(|locks| locks.waits()).collect())
    }
}

impl Database {
    pub(super) fn is_victim(&self, epoch: &Arc<Epoch>, waiter: TransactionId) -> bool {
        let gather = || -> Waits {
            let (started, requests) = (Instant::now(), epoch.nodes().iter().map(|node| (*node, ListWaits)));
            let patience = || match started.elapsed() < LISTING_MAX {
                true => Ok(()),
                false => Err(Error::new(Code::NodeUnreachable, "a node is slow to list its waits")),
            };
            self.ask_all(epoch, requests.collect(), &patience).into_iter().flatten().flatten().collect()
        };
        let (mut found, started) = (lock(&epoch.deadlocks), Instant::now());
        if found.next_search <= Some(started) {
            let mut waits = gather();
            found.victims = victims(&waits);
            if !found.victims.is_empty() {
                // The AMPs answer at different moments. Waits seen in two rounds all held between them.
                let again = BTreeSet::from_iter(gather());
                waits.retain(|wait| again.contains(wait));
                found.victims = victims(&waits);
            }
            found.next_search = Some(Instant::now() + REST_MAX.min(started.elapsed() * REST_FACTOR));
        }
        found.victims.contains(&waiter)
    }
}

fn victims(waits: &Waits) -> Vec<TransactionId> {
    let (mut graph, mut victims) = (stuck(waits), Vec::new());
    for oldest in Vec::from_iter(graph.keys().copied()) {
        if is_youngest_of_a_cycle(&graph, oldest) {
            graph.remove(&oldest);
            victims.push(oldest);
        }
    }
    victims
}

/// The transactions that would wait for ever, each with those that wait for it. Usually there are none.
fn stuck(waits: &Waits) -> Graph {
    let (mut graph, mut blockers) = (Graph::new(), BTreeMap::<_, usize>::new());
    for &(waiter, blocker) in waits {
        graph.entry(blocker).or_default().push(waiter);
        *blockers.entry(waiter).or_default() += 1;
    }
    let mut free: Vec<_> = graph.keys().copied().filter(|id| !blockers.contains_key(id)).collect();
    while let Some(id) = free.pop() {
        for waiter in graph.remove(&id).unwrap_or_default() {
            let left = blockers.entry(waiter).or_default();
            *left -= 1;
            free.extend((*left == 0).then_some(waiter));
        }
    }
    graph
}

fn is_youngest_of_a_cycle(graph: &Graph, start: TransactionId) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(from) = pending.pop() {
        pending.extend(graph.get(&from).into_iter().flatten().filter(|&&to| to <= start && seen.insert(to)));
    }
    seen.contains(&start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(waits: &[(u64, u64)]) -> Vec<u64> {
        let waits = waits.iter().map(|&(from, to)| (TransactionId(from), TransactionId(to))).collect();
        victims(&waits).iter().map(|id| id.0).collect()
    }

    #[test]
    fn each_deadlock_costs_its_youngest_transaction_and_no_other() {
        assert_eq!(chosen(&[(1, 2), (2, 3), (4, 3)]), [0; 0]);
        assert_eq!(chosen(&[(1, 3), (3, 2), (2, 1), (9, 3), (2, 8)]), [3]);
        assert_eq!(chosen(&[(1, 2), (2, 1), (3, 4), (4, 3)]), [2, 4]);
        // 3 is only queued inside the deadlock of 1 and 2.
        assert_eq!(chosen(&[(1, 2), (2, 1), (1, 3), (3, 2)]), [2]);
    }
}
