//! What it costs for rows to change node.
//!
//! As elsewhere a cost is the work of all cores together, so a wait counts once for each node.

use rowhash_core::Lifetime;

use crate::Catalog;
use crate::logical::Plan;

/// What each node loses in a crossing, however few rows there are. Steps often share one.
const CROSSING_COST: f64 = 200_000.0;
/// To pack, encrypt, send and unpack a row takes as long as this many copies of it in memory.
const COPIES_PER_SENDING: f64 = 4.0;

/// The nodes that have a query's rows.
#[derive(Clone, Copy)]
pub struct Network {
    pub nodes: usize,
}

impl Network {
    pub fn of<'a>(plans: impl Iterator<Item = &'a Plan>, catalog: &dyn Catalog) -> Self {
        let (mut on_amps, mut on_coordinator) = (false, false);
        for plan in plans {
            plan.walk(&mut |part| match part {
                Plan::Scan { table, .. } if table.lifetime == Lifetime::Permanent => on_amps = true,
                Plan::Scan { .. } | Plan::Values { .. } => on_coordinator = true,
                _ => {}
            });
        }
        // A node without AMPs can coordinate.
        let least = if on_coordinator && catalog.is_cluster() { 2 } else { 1 };
        Self { nodes: if on_amps { catalog.amp_map().node_count().max(least) } else { 1 } }
    }

    pub fn is_spread(self) -> bool {
        self.nodes > 1
    }

    pub fn crossing(self) -> f64 {
        if self.is_spread() { CROSSING_COST * self.nodes as f64 } else { 0.0 }
    }

    /// For sending a row to every other node.
    pub fn to_all(self, width: f64) -> f64 {
        (self.nodes - 1) as f64 * (1.0 + COPIES_PER_SENDING * width)
    }

    /// For sending a row to the node of its hash, which may be its own.
    pub fn to_one(self, width: f64) -> f64 {
        self.to_all(width) / self.nodes as f64
    }

    /// For giving every node a filter of so many keys.
    pub fn key_filter(self, keys: f64) -> f64 {
        self.crossing() + keys * (self.to_all(1.5) + 2.0 * self.nodes as f64)
    }
}
