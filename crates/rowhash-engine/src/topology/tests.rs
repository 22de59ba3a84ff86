use fastrand::Rng;
use rowhash_core::table::TableOption;
use rowhash_core::{Bucket, BucketBits, Sparse, TableKind};

use super::*;

fn apply(topology: &mut Topology, change: Change) -> Result<()> {
    let before = format!("{topology:?}");
    let applied = topology.apply(&change, &|| vec![unprotected().into()]);
    assert!(applied.is_ok() || format!("{topology:?}") == before, "a refused {change:?} changed something");
    applied
}

fn unprotected() -> TableDef {
    let options = vec![TableOption { subject: "FALLBACK".into(), sql: "NO FALLBACK".into() }];
    TableDef { options, ..TableDef::new("n", TableKind::Multiset, Vec::new()).with_id(TableId(1)) }
}

fn ask(topology: &mut Topology, request: Reconfiguration) -> Result<u64> {
    let token = fastrand::u64(..);
    apply(topology, Change::Reconfigure { request, token, at: 0 }).map(|()| token)
}

/// What the warden would commit now.
fn switch(topology: &Topology) -> Switch {
    let fillable = topology.lagging().filter(|(_, copies)| copies.acting().is_some());
    let copies = BTreeSet::from_iter(fillable.map(|(copy, _)| copy.id));
    let run = topology.running().filter(|_| copies.is_empty());
    Switch { epoch: topology.epoch, run, copies, gated: topology.up().collect(), moved: Moved::default() }
}

fn finish(topology: &mut Topology) -> Result<()> {
    apply(topology, Change::Switch(switch(topology)))
}

fn reach(topology: &mut Topology, request: Reconfiguration) {
    let token = ask(topology, request).unwrap();
    finish(topology).unwrap();
    assert_eq!(topology.outcome(token), Some(RunState::Done));
}

fn join(topology: &mut Topology, amps: usize) -> NodeId {
    let node = NodeId(topology.next_node);
    apply(topology, Change::Join { address: node.to_string(), token: node.0.into(), amps }).unwrap();
    start(topology, node);
    node
}

fn start(topology: &mut Topology, node: NodeId) {
    apply(topology, Change::Start { node, address: topology.nodes[&node].address.clone() }).unwrap();
}

fn cluster(amps: &[usize]) -> Topology {
    let mut topology = Topology::single(AmpMap::new(amps[0], BucketBits::Sixteen).unwrap());
    apply(&mut topology, Change::Found { address: NodeId::FIRST.to_string(), token: 1 }).unwrap();
    amps[1..].iter().for_each(|&amps| _ = join(&mut topology, amps));
    reach(&mut topology, Reconfiguration::All);
    topology
}

/// Each bucket's primary copy.
fn homes(layout: &Layout) -> Vec<(NodeId, CopyId)> {
    let primary = |bucket| &layout.amps[layout.map.owner(Bucket(bucket)).index()].primary;
    (0..=layout.map.last_bucket().0).map(primary).map(|copy| (copy.node, copy.id)).collect()
}

fn fallback_counts(topology: &Topology) -> Vec<usize> {
    let fallbacks = || topology.layout.amps.iter().flat_map(|copies| &copies.fallback);
    topology.nodes.keys().map(|node| fallbacks().filter(|copy| copy.node == *node).count()).collect()
}

#[test]
fn nodes_come_and_go_and_only_their_buckets_move() {
    for seed in 0..12 {
        let (mut rng, is_uniform) = (Rng::with_seed(seed), seed % 2 == 0);
        let each = rng.usize(1..6);
        let mut topology = cluster(&[each]);
        for _ in 0..8 {
            let (before, mut leaving) = (topology.layout.clone(), Vec::from_iter(topology.up()));
            leaving.retain(|_| rng.u8(..4) == 0);
            leaving.truncate(topology.nodes.len() - 1);
            let amps = |rng: &mut Rng| if is_uniform { each } else { rng.usize(1..6) };
            let joined = Vec::from_iter((0..rng.usize(..3)).map(|_| join(&mut topology, amps(&mut rng))));
            reach(&mut topology, Reconfiguration::Without(leaving.clone()));

            let Layout { map, amps } = &topology.layout;
            for (old, new) in homes(&before).into_iter().zip(homes(&topology.layout)) {
                assert!(old == new || leaving.contains(&old.0) || joined.contains(&new.0), "seed {seed}");
            }
            assert_eq!(map.node_count(), topology.nodes.len());
            assert_eq!(amps.len(), topology.nodes.values().map(|node| node.amps).sum::<usize>());
            let ids = BTreeSet::from_iter(topology.layout.copies().map(|copy| copy.id));
            assert_eq!(ids.len(), amps.len() * topology.nodes.len().min(2));
            for (amp, Copies { primary, fallback }) in map.amps().zip(amps) {
                let named = amps[map.fallback_of(amp).index()].primary.node;
                assert!(fallback.iter().all(|copy| copy.node != primary.node && copy.node == named));
            }
            if is_uniform && topology.nodes.len() > 1 {
                assert_eq!(fallback_counts(&topology), vec![each; topology.nodes.len()], "seed {seed}");
            }
        }
    }
}

#[test]
fn a_fourth_node_takes_a_quarter_of_the_buckets_and_of_the_fallback_copies() {
    let mut topology = cluster(&[4, 4, 4]);
    let before = topology.layout.clone();
    for node in topology.up() {
        let own = before.amps.iter().filter(|copies| copies.primary.node == node);
        assert_eq!(BTreeSet::from_iter(own.flat_map(|it| &it.fallback).map(|copy| copy.node)).len(), 2);
    }
    join(&mut topology, 4);
    reach(&mut topology, Reconfiguration::All);
    let moved = homes(&before).into_iter().zip(homes(&topology.layout)).filter(|(old, new)| old != new);
    assert_eq!(moved.count(), (1 << 16) / 4);
    assert_eq!(before.copies().filter(|copy| topology.layout.copy(copy.id).is_none()).count(), 4);
    assert!(topology.layout.map.places_like(&AmpMap::new(16, BucketBits::Sixteen).unwrap()));
}

#[test]
fn a_sparse_table_keeps_its_amps_when_others_are_renumbered() {
    let mut topology = cluster(&[3, 3, 3]);
    let before = topology.layout.clone();
    reach(&mut topology, Reconfiguration::Without(vec![NodeId(1)]));
    let mut untouched = 0;
    for name in 0..40 {
        let sparse = Sparse { map: "m".into(), amp_count: 2, colocation: name.to_string() };
        let table = TableDef { sparse: Some(sparse), ..unprotected() };
        let chosen = |layout: &Layout| {
            Vec::from_iter(layout.map.of(&table).amps().map(|amp| layout.amps[amp.index()].primary.id))
        };
        if chosen(&before).iter().all(|copy| topology.layout.copy(*copy).is_some()) {
            assert_eq!(chosen(&before), chosen(&topology.layout));
            untouched += 1;
        }
    }
    assert!(untouched > 0);
}

#[test]
fn a_single_node_gets_the_map_of_a_new_database_whatever_it_had() {
    let mut topology = cluster(&[2, 3]);
    assert_eq!(ask(&mut topology, Reconfiguration::Amps(4)).unwrap_err().code(), Code::BadConfiguration);
    reach(&mut topology, Reconfiguration::Without(vec![NodeId(1)]));
    for amps in [3, 7, 1] {
        reach(&mut topology, Reconfiguration::Amps(amps));
        assert_eq!(*topology.layout.map, AmpMap::new(amps, BucketBits::Sixteen).unwrap());
        assert_eq!(topology.nodes[&NodeId(2)].amps, amps);
    }
    assert_eq!(ask(&mut topology, Reconfiguration::Amps(0)).unwrap_err().code(), Code::Limit);
}

#[test]
fn a_node_is_dropped_only_if_its_rows_are_elsewhere_or_were_given_up() {
    let (mut topology, without) = (cluster(&[2, 2, 2]), |nodes: &[u32]| {
        Reconfiguration::Without(nodes.iter().copied().map(NodeId).collect())
    });
    assert_eq!(ask(&mut topology, without(&[1, 2, 3])).unwrap_err().code(), Code::BadConfiguration);
    let first = ask(&mut topology, without(&[3])).unwrap();
    apply(&mut topology, Change::Fence(NodeId(3))).unwrap();
    assert!(finish(&mut topology).is_err(), "nobody has agreed to lose the NO FALLBACK table");

    let mut worse = topology.clone();
    apply(&mut worse, Change::Fence(NodeId(2))).unwrap();
    assert_eq!(ask(&mut worse, without(&[2, 3])).unwrap_err().code(), Code::AmpDown);

    assert_eq!(ask(&mut topology, Reconfiguration::All).unwrap_err().code(), Code::AmpDown);
    reach(&mut topology, without(&[3]));
    assert_eq!(topology.outcome(first), Some(RunState::Done));
    assert_eq!(topology.serving(&unprotected(), AmpId(0)).unwrap_err().code(), Code::AmpDown);
}

#[test]
fn a_switch_is_refused_after_anything_that_could_have_let_a_commit_past() {
    let mut topology = cluster(&[1, 1]);
    join(&mut topology, 1);
    let token = ask(&mut topology, Reconfiguration::All).unwrap();
    let ready = Change::Switch(switch(&topology));
    let upsets: [&dyn Fn(&mut Topology); 3] = [
        &|topology| _ = join(topology, 1),
        &|topology| apply(topology, Change::Restart { epoch: topology.epoch }).unwrap(),
        &|topology| _ = ask(topology, Reconfiguration::Abort),
    ];
    for upset in upsets {
        let mut upset_topology = topology.clone();
        upset(&mut upset_topology);
        assert_eq!(apply(&mut upset_topology, ready.clone()).unwrap_err().code(), Code::Restarted);
    }
    ask(&mut topology, Reconfiguration::Abort).unwrap();
    apply(&mut topology, Change::Reconfigure { request: Reconfiguration::All, token, at: 0 }).unwrap();
    assert_eq!((topology.outcome(token), topology.running()), (Some(RunState::Aborted), None));
}

/// The model knows how many commits each copy has, and each AMP must keep a copy that has them all.
#[test]
fn no_order_of_changes_serves_a_stale_copy_or_drops_the_last_current_one() {
    for seed in 0..300 {
        let (mut rng, mut topology) = (Rng::with_seed(seed), cluster(&[1, 2, 1]));
        let mut current = BTreeSet::from_iter(topology.layout.copies().map(|copy| copy.id));
        for token in 100..160 {
            let (node, before) = (*rng.choice(topology.nodes.keys()).unwrap(), topology.clone());
            let address = topology.nodes[&node].address.clone();
            match rng.u8(..12) {
                0 | 1 => apply(&mut topology, Change::Fence(node)).unwrap(),
                2 | 3 => start(&mut topology, node),
                4 => _ = join(&mut topology, rng.usize(1..3)),
                5 if apply(&mut topology, Change::Join { address, token, amps: 1 }).is_ok() => {
                    before.copies_on(node).iter().for_each(|copy| _ = current.remove(copy));
                }
                6 => _ = ask(&mut topology, Reconfiguration::Without(vec![node])),
                7 => {
                    _ = ask(
                        &mut topology,
                        if rng.u8(..4) == 0 { Reconfiguration::Abort } else { Reconfiguration::All },
                    )
                }
                8 | 9 if finish(&mut topology).is_ok() => {
                    let Switch { run, copies, .. } = switch(&before);
                    assert!(
                        run.is_none() || before.layout.amps.iter().all(|copies| copies.acting().is_some())
                    );
                    current.extend(
                        topology
                            .layout
                            .copies()
                            .map(|copy| copy.id)
                            .filter(|id| run.is_some() || copies.contains(id)),
                    );
                }
                _ => {
                    let amp = rng.usize(..topology.layout.amps.len());
                    let copies = &before.layout.amps[amp];
                    if copies.acting().is_some() {
                        topology.note_commit(&[AmpId(amp as u16)], &[TableId(2)]);
                        copies
                            .iter()
                            .filter(|copy| copy.standing != Standing::InService)
                            .for_each(|copy| _ = current.remove(&copy.id));
                    }
                }
            }
            let serving = |topology: &Topology| {
                let copies = topology.layout.copies().filter(|copy| copy.standing == Standing::InService);
                Vec::from_iter(copies.map(|copy| (copy.id, copy.node)))
            };
            assert!(
                serving(&topology)
                    .iter()
                    .all(|(copy, node)| current.contains(copy) && topology.nodes[node].is_up),
                "seed {seed}"
            );
            assert!(
                topology.layout.amps.iter().all(|it| it.iter().any(|copy| current.contains(&copy.id))),
                "seed {seed}"
            );
            assert!(topology.epoch > before.epoch || serving(&topology) == serving(&before), "seed {seed}");
            assert!(
                topology
                    .target
                    .iter()
                    .flat_map(Layout::copies)
                    .all(|copy| topology.nodes.contains_key(&copy.node))
            );
        }
    }
}
