//! From a bound query to its steps: rewrite, choose by cost, then cut into steps.

use std::rc::Rc;

use rowhash_core::Result;

use crate::cost::{Network, Node, Planner};
use crate::logical::{Columns, Plan, Query};
use crate::lower::Lowering;
use crate::rewrite::{Inlining, rewrite};
use crate::steps::{Numbering, Placement, Program};
use crate::walk::ColumnSet;
use crate::{Catalog, Settings, join_index};

/// A shared result is tried in its readers' places only if it costs this much for each node of the copies, which
/// is more than planning them takes.
const TRIAL_COST_PER_NODE: f64 = 400_000.0;
const TRIALS_MAX: usize = 4;

/// A query whose every choice has been made.
struct Chosen {
    /// Each with the columns that are read.
    shared: Vec<(Rc<Node>, ColumnSet)>,
    node: Rc<Node>,
}

impl Chosen {
    fn cost(&self) -> f64 {
        self.node.total_cost()
            + self.shared.iter().map(|(node, _)| node.total_cost() + node.spooling_cost()).sum::<f64>()
    }
}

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
    let network = Network::of(shared.iter().chain([&plan]), catalog);
    let choose = |plan: Plan, shared: Vec<Plan>, columns: &mut Columns| {
        let read = shared_columns(&plan, &shared);
        let mut planner = Planner::new(catalog, settings, network, columns, needed.clone());
        let shared = shared.into_iter().zip(read).map(|(plan, read)| Ok((planner.share(plan, &read)?, read)));
        let (shared, mut node) = (shared.collect::<Result<_>>()?, planner.cheapest(plan)?);
        if let Some(limit) = limit {
            node = planner.partial_top(node, &order, limit);
        }
        Ok(Chosen { shared, node })
    };
    let chosen = if shared.is_empty() || settings.unoptimized {
        choose(plan, shared, &mut columns)?
    } else {
        share_or_inline(plan, shared, &needed, &mut columns, choose)?
    };
    let (cost, Chosen { shared, mut node }) = (chosen.cost(), chosen);
    if let Some(amp) = amp {
        node = Node::number(&node, Numbering::Amp, vec![amp]);
        needed.extend([amp]);
    }
    let mut lowering = Lowering::new(&columns);
    shared.iter().for_each(|(node, read)| lowering.share(node, read));
    let steps = lowering.finish(&node, &needed, &Placement::Answer { order, limit });
    let (amp_map, is_spread) = (catalog.amp_map().clone(), network.is_spread());
    Ok((Program { steps, outputs, columns: columns.into(), amp_map, is_spread }, cost))
}

/// Gives each reader of a dear shared result a copy of its own, which its conditions and join keys can reach, if
/// the whole query then costs less.
fn share_or_inline(
    mut plan: Plan,
    mut shared: Vec<Plan>,
    needed: &ColumnSet,
    columns: &mut Columns,
    choose: impl Fn(Plan, Vec<Plan>, &mut Columns) -> Result<Chosen>,
) -> Result<Chosen> {
    let (mut best, mut trials) = (choose(plan.clone(), shared.clone(), columns)?, 0);
    for number in (0..shared.len()).rev() {
        let Some((node, _)) = best.shared.get(number).filter(|_| trials < TRIALS_MAX) else { continue };
        let (making, spooling) = (node.total_cost(), node.spooling_cost());
        let is_promising = |it: &Inlining| {
            making + spooling > it.nodes as f64 * TRIAL_COST_PER_NODE && (it.narrows_all || spooling > making)
        };
        let inlining =
            (making + spooling > TRIAL_COST_PER_NODE).then(|| Inlining::of(number, &plan, &shared, columns));
        let Some(inlining) = inlining.flatten().filter(is_promising) else { continue };
        let (new_plan, new_shared) = inlining.apply(plan.clone(), shared.clone(), needed, columns);
        let trial = choose(new_plan.clone(), new_shared.clone(), columns)?;
        trials += 1;
        if trial.cost() < best.cost() {
            (best, plan, shared) = (trial, new_plan, new_shared);
        }
    }
    Ok(best)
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
