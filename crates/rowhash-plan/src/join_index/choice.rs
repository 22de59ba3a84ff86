//! Decides by cost which join indexes and hash indexes a query reads.
//!
//! Each way of using an index is costed as part of the whole query, since an index may earn its place only by how
//! its rows are hashed. The best is kept, and then the rest of the query is tried again.
//!
//! Invariant: a query on tables that have no such index costs one walk of its plan.

use std::sync::Arc;

use rowhash_core::{Result, TableDef};

use super::block::is_transparent;
use super::cover::covers;
use crate::cost::{Network, Planner};
use crate::logical::{Columns, JoinKind, Plan};
use crate::optimize::shared_columns;
use crate::walk::ColumnSet;
use crate::{Catalog, Object, Settings, bind};

/// How many plans are costed for one query.
const TRIALS_MAX: usize = 64;
/// An index must save more than two samples of the same rows can differ by.
const SHARE_OF_COST_MAX: f64 = 0.95;

/// The number of a shared plan, or the next one for the query's own, and then which child to take at each node.
type Path = Vec<usize>;

pub fn substitute(
    plan: &mut Plan,
    shared: &mut Vec<Plan>,
    needed: &ColumnSet,
    columns: &mut Columns,
    catalog: &dyn Catalog,
    settings: &Settings,
) -> Result<()> {
    let is_indexed = |node: &Plan| matches!(node, Plan::Scan { table, .. } if !table.join_indexes.is_empty());
    let has_any = shared.iter().chain([&*plan]).any(|plan| plan.contains(&is_indexed));
    if !has_any || settings.unoptimized || settings.without_join_indexes || settings.indexes == Some(false) {
        return Ok(());
    }
    let cost = |plans: &[Plan], columns: &mut Columns| {
        let (plan, shared) = plans.split_last().expect("the query's own plan is last");
        let planner =
            Planner::new(catalog, settings, Network::of(plans.iter(), catalog), columns, needed.clone());
        planner.total_cost(plan.clone(), shared.to_vec(), &shared_columns(plan, shared))
    };
    let mut plans = std::mem::take(shared);
    plans.push(plan.take());
    // When indexes are always to be used, the first need not beat the tables.
    let (mut least, mut trials) = (settings.indexes.map(|_| f64::MAX), 0);
    loop {
        let mut best = None;
        for (path, replacement) in candidates(&mut plans, needed, columns, catalog, TRIALS_MAX - trials) {
            let to_beat = least.map_or_else(|| cost(&plans, columns), Ok)?;
            let mut trial = plans.clone();
            *at(&mut trial, &path) = replacement;
            let own = cost(&trial, columns)?;
            (least, trials) = (Some(to_beat), trials + 1);
            if own < to_beat * SHARE_OF_COST_MAX {
                (least, best) = (Some(own), Some(trial));
            }
        }
        match best {
            Some(better) => plans = better,
            None => break,
        }
    }
    *plan = plans.pop().expect("the query's own plan is last");
    *shared = plans;
    Ok(())
}

fn candidates(
    plans: &mut [Plan],
    needed: &ColumnSet,
    columns: &mut Columns,
    catalog: &dyn Catalog,
    most: usize,
) -> Vec<(Path, Plan)> {
    let (mut paths, mut found) = (Vec::new(), Vec::new());
    plans.iter().enumerate().for_each(|(number, plan)| add_sites(plan, true, &mut vec![number], &mut paths));
    for path in paths {
        let indexes = indexes_for(at(plans, &path), catalog);
        if indexes.is_empty() || found.len() >= most {
            continue;
        }
        let (site, mut needed) = (at(plans, &path).take(), needed.clone());
        for plan in plans.iter() {
            plan.walk(&mut |node| match node {
                Plan::Shared { columns, .. } => needed.extend(columns.iter().map(|(_, id)| id)),
                _ => needed.extend(node.used()),
            });
        }
        for index in &indexes {
            // A session's volatile table can hide one of the index's tables.
            let Ok(definition) = bind::join_index::definition(index, catalog, columns) else { continue };
            let plans = covers(&site, index, &definition, &needed, columns);
            found.extend(plans.into_iter().map(|plan| (path.clone(), plan)));
        }
        *at(plans, &path) = site;
    }
    found.truncate(most);
    found
}

/// Finds each grouping and each block. The inner side of an outer join is also a block by itself.
fn add_sites(plan: &Plan, is_top: bool, path: &mut Path, paths: &mut Vec<Path>) {
    let is_block = is_transparent(plan) || matches!(plan, Plan::Scan { .. });
    if is_top && is_block || matches!(plan, Plan::Aggregate { .. }) {
        paths.push(path.clone());
    }
    for (number, child) in plan.children().into_iter().enumerate() {
        let is_outer = number == 1 && matches!(plan, Plan::Join { kind: JoinKind::Left, .. });
        path.push(number);
        add_sites(child, !is_block || is_outer, path, paths);
        path.pop();
    }
}

fn at<'a>(plans: &'a mut [Plan], path: &[usize]) -> &'a mut Plan {
    path[1..].iter().fold(&mut plans[path[0]], |plan, &child| plan.children_mut().swap_remove(child))
}

/// Those on the tables of a site's own block.
fn indexes_for(site: &Plan, catalog: &dyn Catalog) -> Vec<Arc<TableDef>> {
    let mut pending = if let Plan::Aggregate { input, .. } = site { vec![&**input] } else { vec![site] };
    let mut indexes = Vec::<Arc<TableDef>>::new();
    while let Some(node) = pending.pop() {
        let Plan::Scan { table, .. } = node else {
            pending.extend(node.children().into_iter().filter(|_| is_transparent(node)));
            continue;
        };
        for listed in &table.join_indexes {
            if let Some(Object::Table(index)) = catalog.object(Some(&listed.database), &listed.name)
                && index.derivation.is_some()
                && indexes.iter().all(|other| other.id != index.id)
            {
                indexes.push(index);
            }
        }
    }
    indexes
}
