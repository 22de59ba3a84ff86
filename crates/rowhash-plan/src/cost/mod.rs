//! The cost-based choices: join order, join method, geography and where to aggregate.
//!
//! Planning goes bottom up. Each part of the plan yields several candidates, since a dearer one may
//! leave its rows hashed in a way that saves an exchange later.

mod banded;
mod contenders;
mod estimate;
mod grouping;
mod index_paths;
mod join_choice;
mod join_graph;
mod join_order;
mod network;
mod node;
mod operators;
mod skew;
mod subtotals;

use std::rc::Rc;

use rowhash_core::object::name_key;
use rowhash_core::{ColumnId, Lifetime, Result};
use rowhash_expr::{Comparison, Expr, Op};

use self::estimate::Estimator;
use self::index_paths::IndexPath;
pub use self::join_choice::{Equality, JoinChoice, JoinSpec};
pub use self::network::Network;
use self::node::{Candidates, Spread};
pub use self::node::{Node, Work};
use self::operators::Recursion;
use crate::logical::{Columns, Limit, LimitSize, Plan, SortKey};
use crate::rewrite::conditions::is_constant;
use crate::rewrite::facts::index_columns;
use crate::steps::{Phase, Sample, TableAccess, Top};
use crate::walk::ColumnSet;
use crate::{Catalog, Settings};

pub struct Planner<'a> {
    settings: &'a Settings,
    network: Network,
    columns: &'a mut Columns,
    estimator: Estimator<'a>,
    /// The columns used above the part being planned.
    needed: ColumnSet,
    /// A reader of each shared result.
    shared: Vec<Rc<Node>>,
    /// The recursion whose step is being planned.
    recursion: Option<Recursion>,
    /// The partition columns of the window above the part being planned.
    partition_above: Vec<ColumnId>,
    /// For nested joins.
    index_paths: Vec<IndexPath>,
    /// How many groupings have been planned again, with subtotals below their joins.
    subtotal_trials: usize,
}

impl<'a> Planner<'a> {
    pub fn new(
        catalog: &'a dyn Catalog,
        settings: &'a Settings,
        network: Network,
        columns: &'a mut Columns,
        needed: ColumnSet,
    ) -> Self {
        Self {
            settings,
            network,
            columns,
            estimator: Estimator::new(catalog),
            needed,
            shared: Vec::new(),
            recursion: None,
            partition_above: Vec::new(),
            index_paths: Vec::new(),
            subtotal_trials: 0,
        }
    }

    /// Plans the next of the results that [`Plan::Shared`] numbers, of which the columns `read` are used.
    pub fn share(&mut self, plan: Plan, read: &ColumnSet) -> Result<Rc<Node>> {
        self.needed.extend(read);
        let node = self.cheapest(plan)?;
        self.shared.push(Node::shared(&node, self.shared.len(), read));
        Ok(node)
    }

    /// What it costs to make each shared result, of which the columns `read` are used, and then `plan`.
    pub fn total_cost(mut self, plan: Plan, shared: Vec<Plan>, read: &[ColumnSet]) -> Result<f64> {
        let shared =
            shared.into_iter().zip(read).map(|(plan, read)| Ok(self.share(plan, read)?.cost.total()));
        Ok(shared.sum::<Result<f64>>()? + self.cheapest(plan)?.cost.total())
    }

    pub fn cheapest(&mut self, plan: Plan) -> Result<Rc<Node>> {
        self.estimator.learn(&plan)?;
        Ok(self.candidates(plan)?.cheapest().clone())
    }

    fn candidates(&mut self, plan: Plan) -> Result<Candidates> {
        match plan {
            Plan::OneRow => Ok(Node::constant(Work::OneRow, 1.0, 0.0, self.network).into()),
            Plan::Values { listing, columns } => {
                let (rows, width) =
                    (listing.columns[0].2.len(), self.width(columns.iter().map(|(id, _)| *id)));
                Ok(Node::constant(Work::Values(listing, columns), rows as f64, width, self.network).into())
            }
            Plan::Scan { .. } => self.access(plan, Vec::new()),
            Plan::Shared { number, columns } => Ok(self.renamed(&self.shared[number], columns).into()),
            Plan::Join { kind, left, right, on } if self.settings.unoptimized => {
                self.join_as_written(kind, *left, *right, on)
            }
            Plan::Filter { input, conditions } if self.settings.unoptimized => {
                self.filter(*input, conditions)
            }
            // A merge join tests a table's conditions once for each pair.
            Plan::Filter { input, conditions }
                if matches!(*input, Plan::Scan { .. }) && !conditions.iter().any(Expr::is_volatile) =>
            {
                self.access(*input, conditions)
            }
            Plan::Filter { ref input, .. } if matches!(**input, Plan::Join { .. }) => self.joins(plan),
            Plan::Join { .. } => self.joins(plan),
            Plan::Filter { input, conditions } => self.filter(*input, conditions),
            Plan::Compute { input, columns } => {
                let added = self.width(columns.iter().map(|(id, _)| *id));
                self.needed.extend(columns.iter().flat_map(|(_, expr)| expr.columns()));
                Ok(self.candidates(*input)?.map(|input| Node::compute(input, columns.clone(), added)))
            }
            Plan::Aggregate { input, keys, aggregates } => {
                let candidates = self.aggregate_early_or_late(*input, keys.clone(), aggregates);
                self.estimator.note_grouping(&keys);
                candidates
            }
            Plan::Union { inputs, columns } => self.union(inputs, &columns),
            Plan::Window { input, window } => self.window(*input, window, &[]),
            Plan::Sample { input, sizes, with_replacement, sample_id } => {
                self.sample(*input, Sample { sizes, with_replacement, sample_id })
            }
            Plan::Recursive { number, seed, step, columns } => self.recursive(number, *seed, *step, &columns),
            Plan::LastRound { number, columns } => self.last_round(number, &columns),
            Plan::Top { input, order, limit } => {
                self.needed.extend(order.iter().map(|key| key.column));
                let input = self.candidates(*input)?.cheapest().clone();
                Ok(self.top(input, order, limit).into())
            }
        }
    }

    fn filter(&mut self, input: Plan, conditions: Vec<Expr>) -> Result<Candidates> {
        self.needed.extend(conditions.iter().flat_map(Expr::columns));
        let is_listed = matches!(input, Plan::Values { .. } | Plan::Shared { .. });
        // What HAVING keeps can only be guessed. Between nodes it is far dearer to plan for too many groups, and
        // so send a whole table to meet them, than for too few.
        let power = if self.network.is_spread() && matches!(input, Plan::Aggregate { .. }) { 2 } else { 1 };
        let candidates = match input {
            Plan::Window { input, window } => self.window(*input, window, &conditions)?,
            input => self.candidates(input)?,
        };
        let kept = if is_listed {
            self.estimator.filter_scan(&conditions)?
        } else {
            self.estimator.selectivity(&Expr::and(conditions.clone()))?.powi(power)
        };
        Ok(candidates.map(|input| Node::filter(input, conditions.clone(), kept)))
    }

    fn renamed(&self, input: &Rc<Node>, columns: Vec<(ColumnId, ColumnId)>) -> Rc<Node> {
        let width = self.width(columns.iter().map(|(id, _)| *id));
        Node::rename(input, columns, width)
    }

    fn top(&self, input: Rc<Node>, order: Vec<SortKey>, limit: Limit) -> Rc<Node> {
        let (input, phase) = if input.spread.single_amp {
            (input, Phase::Local)
        } else {
            (Node::redistribute(&self.partial_top(input, &order, limit), Vec::new(), false), Phase::Global)
        };
        Node::top(input, Top { order, limit, phase })
    }

    /// Lets each worker keep only the rows that could be among the first.
    pub fn partial_top(&self, input: Rc<Node>, order: &[SortKey], limit: Limit) -> Rc<Node> {
        match limit.size {
            LimitSize::Rows(_) if !self.settings.unoptimized => {
                Node::top(input, Top { order: order.to_vec(), limit, phase: Phase::Partial })
            }
            _ => input,
        }
    }

    fn scan(&mut self, scan: Plan, conditions: Vec<Expr>) -> Result<Candidates> {
        let width = self.width(scan.made());
        let Plan::Scan { table, alias, columns } = scan else { unreachable!("the caller matched a scan") };
        let index = index_columns(&table, &columns);
        let constants =
            |index: &Vec<ColumnId>| index.iter().map(|&id| constant_for(id, &conditions)).collect();
        let index_value: Option<Vec<Expr>> = index.as_ref().and_then(constants);
        let mut stored = self.estimator.table_rows(&table);
        let rows = match (&index, &index_value) {
            (Some(index), Some(_)) => {
                stored = if table.primary_index.unique {
                    1.0
                } else {
                    self.estimator.rows_with_value(index, &conditions, stored)
                };
                index.iter().for_each(|&id| self.estimator.narrow(id, 0.0));
                stored
            }
            _ => stored * self.estimator.filter_scan(&conditions)?,
        };
        // A session's own rows are all on its node, and not where their AMPs are.
        let index = index.filter(|_| table.lifetime == Lifetime::Permanent || !self.network.is_spread());
        let access = TableAccess {
            levels: self.estimator.catalog.levels(&table)?,
            table: table.clone(),
            alias,
            columns,
            index_value,
            via: None,
        };
        let (reached, bands) = self.in_reach(&access, &conditions, stored)?;
        let spread = Spread {
            key: index.map(|index| index.into_iter().map(|id| vec![id]).collect()),
            sparse: table
                .sparse
                .as_ref()
                .map(|sparse| (sparse.amp_count, name_key(&sparse.colocation)).into()),
            sorted: !access.table.primary_index.is_amp_only,
            single_amp: access.index_value.is_some(),
            more_runs: bands - 1.0,
        };
        let test_cost = conditions.iter().map(|condition| self.estimator.test_cost(condition)).sum();
        Ok(Node::scan(access, conditions, spread, [reached.max(rows), rows], test_cost, width, self.network)
            .into())
    }

    /// The cost of copying one row's needed `columns`.
    fn width(&self, columns: impl IntoIterator<Item = ColumnId>) -> f64 {
        columns.into_iter().filter(|id| self.needed.contains(id)).map(|id| self.estimator.copy_cost(id)).sum()
    }
}

/// The constant that `conditions` equate with `column`.
fn constant_for(column: ColumnId, conditions: &[Expr]) -> Option<Expr> {
    let equalities = conditions.iter().filter(|condition| condition.op == Op::Compare(Comparison::Eq));
    let mut operands =
        equalities.flat_map(|condition| [[0, 1], [1, 0]].map(|order| order.map(|at| &condition.args[at])));
    // A parameter that cannot be converted fails the look-up as it would fail the scan.
    let is_key =
        |b: &Expr| is_constant(b) || b.has_parameters() && b.columns().is_empty() && !b.is_volatile();
    operands.find_map(|[a, b]| (a.as_column() == Some(column) && is_key(b)).then(|| b.clone()))
}
