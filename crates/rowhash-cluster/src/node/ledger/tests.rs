use super::*;
use crate::node::lease::Lease;

/// Node 1 leads three, on a clock of the test's own.
struct Scene {
    ledger: Ledger,
    now: Instant,
    nodes: BTreeMap<NodeId, bool>,
    silent: Vec<u32>,
    /// Who cannot reach whom.
    cuts: Vec<(u32, u32)>,
    orders: BTreeMap<u32, Order>,
}

impl Scene {
    fn new() -> Self {
        let nodes = (1..=3).map(|id| (NodeId(id), true)).collect();
        let (silent, cuts, orders) = Default::default();
        Self { ledger: Ledger::default(), now: Instant::now(), nodes, silent, cuts, orders }
    }

    /// Gives the nodes that it would fence, and settles none.
    fn round(&mut self) -> Vec<u32> {
        self.now += BEAT;
        let stamps = self.ledger.stamps();
        let round = self.ledger.round(self.now, NodeId(1), &self.nodes, &stamps);
        for (node, order) in round.orders {
            let stamp = (order != Order::Surrender).then(|| Lease::new().stamp());
            let unreachable =
                self.cuts.iter().filter(|cut| cut.0 == node.0).map(|cut| NodeId(cut.1)).collect();
            self.ledger.hear(
                self.now,
                node,
                (!self.silent.contains(&node.0)).then_some(Answer { stamp, unreachable }),
            );
            self.orders.insert(node.0, order);
        }
        round.fences.iter().map(|(node, _)| node.0).collect()
    }

    fn run(&mut self, time: Duration) -> Vec<u32> {
        let mut fenced = Vec::new();
        for _ in 0..time.as_millis() / BEAT.as_millis() {
            for node in self.round() {
                self.nodes.insert(NodeId(node), false);
                self.ledger.settle(self.now, NodeId(node), true);
                fenced.push(node);
            }
        }
        fenced
    }
}

const LONG: Duration = Duration::from_secs(30);

#[test]
fn a_silent_node_is_fenced_soon_after_its_lease_ends_whichever_leader_gave_it() {
    for led in [Duration::ZERO, LONG] {
        let mut scene = Scene::new();
        assert!(scene.run(led).is_empty());
        scene.silent = vec![3];
        assert!(scene.run(LEASE + BEAT).is_empty());
        assert_eq!(scene.run(BEAT * 2), [3]);
        assert!(scene.run(LONG).is_empty());
    }
}

#[test]
fn a_leader_that_stood_still_fences_nobody() {
    let mut scene = Scene::new();
    scene.run(LONG);
    (scene.now, scene.silent) = (scene.now + LONG, vec![2, 3]);
    assert!(scene.run(Duration::from_secs(1)).is_empty());
    scene.silent.clear();
    assert!(scene.run(LONG).is_empty());
}

#[test]
fn a_node_whose_fence_is_in_doubt_is_granted_nothing() {
    let mut scene = Scene::new();
    scene.silent = vec![2];
    while scene.round().is_empty() {}
    scene.silent.clear();
    assert!(scene.run(LONG).is_empty());
    assert_eq!(scene.orders[&2], Order::Surrender);
    scene.ledger.settle(scene.now, NodeId(2), false);
    assert_eq!(scene.run(LONG), [2]);
    assert_eq!(scene.orders[&2], Order::Return);
}

#[test]
fn of_nodes_that_cannot_reach_each_other_one_is_fenced_and_stays_out_until_they_can() {
    for (cuts, culprit) in
        [(vec![(2, 3), (3, 2)], 3), (vec![(3, 2)], 2), (vec![(2, 1)], 2), (vec![(2, 1), (3, 1)], 1)]
    {
        let mut scene = Scene { cuts, ..Scene::new() };
        assert_eq!(scene.run(LONG), [culprit]);
        assert_eq!(scene.orders[&culprit], Order::Wait);
        scene.cuts.clear();
        scene.run(BEAT * 2);
        assert_eq!(scene.orders[&culprit], Order::Return);
    }
}

#[test]
fn a_complaint_about_a_dead_node_or_a_short_one_costs_the_complainer_nothing() {
    let mut scene = Scene::new();
    scene.cuts = vec![(2, 1)];
    assert!(scene.run(HEARING / 2).is_empty());
    (scene.cuts, scene.silent) = (Vec::new(), vec![3]);
    assert!(scene.run(LIVELY).is_empty());
    scene.cuts = vec![(1, 3), (2, 3)];
    assert_eq!(scene.run(LONG), [3]);
}
