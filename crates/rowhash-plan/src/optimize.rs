//! From a bound query to its steps: rewrite, choose by cost, then cut into steps.

use rowhash_core::Result;

use crate::cost::{Network, Node, Planner};
use crate::logical::{Plan, Query};
use crate::lower::Lowering;
use crate::rewrite::rewrite;
use crate::steps::{Numbering, Placement, Program};
use crate::walk::ColumnSet;
use crate::{Catalog, Settings, join_index};

pub fn optimize(query: Query, catalog: &dyn Catalog, settings: &Settings) -> Result<Program> {
    let Query { plan, shared, outputs, order, limit, amp, mut columns } = query;
    let made = outputs.iter().map(|(id, _)| *id).filter(|&id| Some(id) != amp);
    let mut needed: ColumnSet = made.chain(order.iter().map(|key| key.column)).collect();
    let (mut plan, mut shared) = rewrite(plan, shared, &needed, &mut columns, catalog, settings)?;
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
    Ok(Program {
        steps,
        outputs,
        columns: columns.into(),
        amp_map: catalog.amp_map().clone(),
        is_spread: network.is_spread(),
    })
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
