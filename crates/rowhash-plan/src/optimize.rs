//! From a bound query to its steps: rewrite, choose by cost, then cut into steps.

use rowhash_core::Result;

use crate::cost::{Network, Node, Planner};
use crate::logical::{Plan, Query};
use crate::lower::Lowering;
use crate::rewrite::rewrite;
use crate::steps::{Numbering, Placement, Program};
use crate::walk::ColumnSet;
use crate::{Catalog, Settings, join_index};

impl Query {
    /// As the optimizer has it before it chooses anything by cost.
    pub fn rewritten(mut self, catalog: &dyn Catalog, settings: &Settings) -> Result<Self> {
        let needed = self.needed();
        (self.plan, self.shared) =
            rewrite(self.plan, self.shared, &needed, &mut self.columns, catalog, settings)?;
        Ok(self)
    }

    /// Its steps, and the nanoseconds of one core that they are expected to take.
    pub fn costed(self, catalog: &dyn Catalog, settings: &Settings) -> Result<(Program, f64)> {
        choose(self.rewritten(catalog, settings)?, catalog, settings)
    }

    fn needed(&self) -> ColumnSet {
        let made = self.outputs.iter().map(|(id, _)| *id).filter(|&id| Some(id) != self.amp);
        made.chain(self.order.iter().map(|key| key.column)).collect()
    }
}

pub fn optimize(query: Query, catalog: &dyn Catalog, settings: &Settings) -> Result<Program> {
    query.costed(catalog, settings).map(|(program, _)| program)
}

fn choose(query: Query, catalog: &dyn Catalog, settings: &Settings) -> Result<(Program, f64)> {
    let mut needed = query.needed();
    let Query { mut plan, mut shared, outputs, order, limit, amp, mut columns } = query;
    join_index::substitute(&mut plan, &mut shared, &needed, &mut columns, catalog, settings)?;
    let read = shared_columns(&plan, &shared);
    let network = Network::of(shared.iter().chain([&plan]), catalog);
    let mut planner = Planner::new(catalog, settings, network, &mut columns, needed.clone());
    let shared: Vec<_> =
        shared.into_iter().zip(&read).map(|(plan, read)| planner.share(plan, read)).collect::<Result<_>>()?;
    let mut node = planner.cheapest(plan)?;
    if let Some(limit) = limit {
        node = planner.partial_top(node, &order, limit);
    }
    if let Some(amp) = amp {
        node = Node::number(&node, Numbering::Amp, vec![amp]);
        needed.extend([amp]);
    }
    let mut lowering = Lowering::new(&columns);
    shared.iter().zip(&read).for_each(|(node, read)| lowering.share(node, read));
    let steps = lowering.finish(&node, &needed, &Placement::Answer { order, limit });
    let (amp_map, is_spread) = (catalog.amp_map().clone(), network.is_spread());
    let cost = shared.iter().chain([&node]).map(|node| node.total_cost()).sum();
    Ok((Program { steps, outputs, columns: columns.into(), amp_map, is_spread }, cost))
}

/// Those that are read of each shared result.
pub fn shared_columns(plan: &Plan, shared: &[Plan]) -> Vec<ColumnSet> {
    let mut read = vec![ColumnSet::default(); shared.len()];
    for plan in shared.iter().chain([plan]) {
        plan.walk(&mut |node| {
            if let Plan::Shared { number, columns } = node {
                read[*number].extend(columns.iter().map(|(_, id)| id));
            }
        });
    }
    read
}
