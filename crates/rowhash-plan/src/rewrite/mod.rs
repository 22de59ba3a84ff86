//! Rewrites of the logical plan: each gives an equal plan with less to do.

pub mod conditions;
pub mod facts;
mod full_join;
mod prune;
mod pushdown;
mod quantified;
mod shared;
mod unnest;

use rowhash_core::Result;

pub use self::prune::prune;
pub use self::pushdown::push_down;
use self::quantified::Quantified;
pub use self::shared::Inlining;
use self::unnest::unnest;
use crate::logical::{Columns, Plan};
use crate::walk::ColumnSet;
use crate::{Catalog, Settings};

/// Leaves no correlation, every condition as low as it can go, and only the `needed` columns. Also
/// returns the plans that [`Plan::Shared`] now numbers; each uses only those before it.
pub fn rewrite(
    mut plan: Plan,
    mut bound: Vec<Plan>,
    needed: &ColumnSet,
    columns: &mut Columns,
    catalog: &dyn Catalog,
    settings: &Settings,
) -> Result<(Plan, Vec<Plan>)> {
    let optimizes = !settings.unoptimized;
    shared::trim(&mut plan, &mut bound, needed, false);
    if optimizes && !bound.is_empty() {
        shared::inline_those_read_once(&mut plan, &mut bound, columns);
    }
    // Rewriting a plan may share parts of it, which go just before it.
    let (mut all, mut numbers) = (Vec::new(), Vec::new());
    for mut plan in bound.into_iter().chain([plan]) {
        shared::renumber(&mut plan, &numbers);
        if optimizes {
            // Unnesting may copy a subquery's outer side, which must by then be a join and not a product.
            plan = push_down(unnest(push_down(plan, Vec::new()), true, &mut all, columns)?, Vec::new());
            let mut changed = false;
            plan = plan.rewrite(&mut |mut node| {
                changed |= Quantified { catalog, settings, shared: &mut all, columns }.rewrite(&mut node)
                    || full_join::split_keyless(&mut node, &mut all, columns);
                Ok(node)
            })?;
            if changed {
                plan = push_down(plan, Vec::new());
            }
        } else {
            plan = unnest(plan, false, &mut all, columns)?;
        }
        numbers.push(all.len());
        all.push(plan);
    }
    let mut plan = all.pop().expect("the query's own plan is last");
    shared::trim(&mut plan, &mut all, needed, optimizes);
    Ok((plan, all))
}
