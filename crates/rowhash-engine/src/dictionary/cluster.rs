//! The views of nodes, of AMPs, and of the rows that move between them.
//!
//! Invariant: those of nodes and AMPs ask no other node, so they answer whichever nodes are down.

use rowhash_core::rights::Rights;
use rowhash_core::{Bucket, DataType, NodeId};
use rowhash_plan::Listing;
use rowhash_plan::describe::{CODE, COUNT, Lister, SIZE, yes_no};

use super::{Dictionary, INSTANT};
use crate::mover;
use crate::topology::{AmpCopy, Copies, Standing, Topology};

const WORD: DataType = DataType::var_char(16);
const ADDRESS: DataType = DataType::var_char(300);

pub fn number(node: NodeId) -> i64 {
    node.0.into()
}

pub fn nodes(dictionary: &Dictionary) -> Listing {
    let transaction = dictionary.catalog.transaction();
    let (topology, own) = (transaction.store().topology(), transaction.epoch().node);
    let leader = transaction.store().link().map_or(Some(own), |link| link.leader());
    let sees_addresses = dictionary.catalog.has_right(Rights::MONITOR_RESOURCE);
    let count = |node: NodeId, copy: fn(&Copies) -> Option<&AmpCopy>| {
        topology.layout.amps.iter().filter_map(copy).filter(|copy| copy.node == node).count() as i64
    };
    let rows = Vec::from_iter(topology.nodes.iter().map(|(id, node)| (*id, node)));
    dictionary.finish(
        Lister::new(&rows)
            .column("NodeNo", COUNT, |&(id, _)| number(id))
            .column("Address", ADDRESS, |(_, node)| {
                Some(&node.address).filter(|it| sees_addresses && !it.is_empty())
            })
            .column("State", WORD, |(_, node)| if node.is_up { "UP" } else { "DOWN" })
            .column("IsLeader", CODE, |&(id, _)| yes_no(leader == Some(id)))
            .column("IsLocal", CODE, |&(id, _)| yes_no(id == own))
            .column("AMPs", COUNT, |&(id, _)| count(id, |copies| Some(&copies.primary)))
            .column("FallbackAMPs", COUNT, |&(id, _)| count(id, |copies| copies.fallback.as_ref()))
            .column("ActingAMPs", COUNT, |&(id, _)| count(id, Copies::acting))
            .constant("Epoch", SIZE, topology.epoch as i64),
    )
}

fn state(topology: &Topology, copy: &AmpCopy) -> &'static str {
    match copy.standing {
        _ if !topology.nodes.get(&copy.node).is_some_and(|node| node.is_up) => "DOWN",
        Standing::InService => "ONLINE",
        Standing::Behind(_) => "CATCHUP",
        Standing::New => "REBUILD",
    }
}

pub fn amps(dictionary: &Dictionary) -> Listing {
    let topology = &*dictionary.catalog.transaction().store().topology();
    let (map, rows) = (&topology.layout.map, Vec::from_iter(topology.layout.amps.iter().enumerate()));
    let mut buckets = vec![0; rows.len()];
    (0..=map.last_bucket().0).for_each(|bucket| buckets[map.owner(Bucket(bucket)).index()] += 1);
    let acting =
        |copies: &Copies| Some(if copies.acting()?.id == copies.primary.id { "PRIMARY" } else { "FALLBACK" });
    dictionary.finish(
        Lister::new(&rows)
            .column("AMPNo", COUNT, |&(amp, _)| amp as i64)
            .column("NodeNo", COUNT, |(_, copies)| number(copies.primary.node))
            .column("FallbackNodeNo", COUNT, |(_, copies)| Some(number(copies.fallback.as_ref()?.node)))
            .column("ActingCopy", WORD, |(_, copies)| acting(copies))
            .column("ActingNodeNo", COUNT, |(_, copies)| Some(number(copies.acting()?.node)))
            .column("PrimaryState", WORD, |(_, copies)| state(topology, &copies.primary))
            .column("FallbackState", WORD, |(_, copies)| Some(state(topology, copies.fallback.as_ref()?)))
            .column("Buckets", COUNT, |&(amp, _)| buckets[amp]),
    )
}

/// The latest reconfiguration and the latest catch-up, whether they have ended or not.
pub fn reconfigurations(dictionary: &Dictionary) -> Listing {
    let rows = dictionary.catalog.gathered(|transaction| {
        mover::progress(transaction.database(), &|| transaction.context.watch.interrupt.check())
    });
    // They add up all tables, so they could tell a user the size of one that is not theirs to read.
    let sees_rows = dictionary.catalog.has_right(Rights::MONITOR_RESOURCE);
    let shown = |rows: u64| sees_rows.then_some(rows as i64);
    dictionary.finish(
        Lister::new(&rows)
            .column("Kind", WORD, |row| &row.kind)
            .column("Phase", WORD, |row| &row.phase)
            .column("StartTime", INSTANT, |row| row.moved.started)
            .column("EndTime", INSTANT, |row| row.moved.ended)
            .column("AMPsBefore", COUNT, |row| row.moved.amps_before as i64)
            .column("AMPsAfter", COUNT, |row| row.moved.amps_after as i64)
            .column("TablesToMove", COUNT, |row| row.moved.tables as i64)
            .column("TablesMoved", COUNT, |row| row.moved.tables_done as i64)
            .column("RowsToMove", SIZE, |row| shown(row.moved.primary.to_move))
            .column("RowsMoved", SIZE, |row| shown(row.moved.primary.moved))
            .column("FallbackRowsToMove", SIZE, |row| shown(row.moved.fallback.to_move))
            .column("FallbackRowsMoved", SIZE, |row| shown(row.moved.fallback.moved))
            .column("WaitingFor", DataType::var_char(1024), |row| {
                row.waiting_for.as_ref().filter(|_| sees_rows)
            }),
    )
}
