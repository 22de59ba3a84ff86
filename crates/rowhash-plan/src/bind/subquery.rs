//! Subqueries in expressions.
//!
//! Invariant: each becomes a join that adds one column, and the expression uses that column. The
//! join waits in its block until the clause that it stands in is put on the plan.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, ColumnId, DataType, Result};
use rowhash_expr::{Expr, Op, build};
use rowhash_sql::ast::{self, Position, Test};

use super::predicate::test_rows;
use super::window::Windows;
use super::{At, Binder, Computed, limits};
use crate::logical::{Columns, JoinKind, Limit, LimitSize, Plan};
use crate::walk::{ColumnSet, uses_any};

#[derive(Clone)]
pub struct Subquery {
    pub kind: JoinKind,
    plan: Plan,
    pub result: ColumnId,
    /// The columns of its select list.
    pub outputs: Vec<ColumnId>,
    /// The columns of the block around it that are used inside it.
    correlated: Vec<ColumnId>,
    /// If set, only the rows for which it is true reach the subquery.
    guard: Option<Expr>,
    pub at: Position,
}

impl Subquery {
    /// The columns that the other side of its join must supply.
    pub fn needs(&self) -> Vec<ColumnId> {
        let mut needs = self.correlated.clone();
        needs.extend(self.guard.iter().flat_map(Expr::columns));
        if let Some(test) = self.kind.test() {
            needs.extend(test.columns().into_iter().filter(|id| !self.outputs.contains(id)));
        }
        needs
    }

    /// Makes it read the columns of these keys of the block around it, wherever it would compute one.
    pub fn read_keys(&mut self, keys: &Computed, columns: &Columns) {
        let mut outer: ColumnSet = self.correlated.iter().copied().collect();
        let keys: Vec<_> = keys.iter().filter(|(_, key)| uses_any(key, &outer)).collect();
        if keys.is_empty() {
            return;
        }
        let mut column =
            |part: &Expr| keys.iter().find(|(_, key)| key == part).map(|&&(id, _)| columns.expr(id));
        self.plan
            .walk_mut(&mut |node| node.exprs_mut().into_iter().for_each(|expr| expr.replace(&mut column)));
        outer.extend(keys.iter().map(|&&(id, _)| id));
        self.correlated = self.plan.references(&outer);
    }
}

pub fn join_subqueries(plan: Plan, subqueries: impl IntoIterator<Item = Subquery>) -> Plan {
    subqueries.into_iter().fold(plan, |plan, subquery| {
        plan.join(subquery.kind, subquery.plan, subquery.guard.into_iter().collect())
    })
}

impl<'a> Binder<'a> {
    pub(super) fn take_subqueries(&mut self) -> Vec<Subquery> {
        std::mem::take(&mut self.block().subqueries)
    }

    /// Joins to `plan` those of `pending` that `exprs` use.
    pub(super) fn join_used<'e>(
        &mut self,
        plan: Plan,
        pending: &mut Vec<Subquery>,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Plan> {
        if pending.is_empty() {
            return Ok(plan);
        }
        let exprs: Vec<_> = exprs.into_iter().collect();
        let mut used = take_used(pending, &exprs);
        let later = self.block().sample_id.into_iter().collect();
        self.guard(&mut used, &exprs, &later)?;
        self.join_checked(plan, used)
    }

    /// The same for the arguments and keys of window functions.
    pub(super) fn join_below_windows(
        &mut self,
        plan: Plan,
        pending: &mut Vec<Subquery>,
        windows: &mut Windows,
    ) -> Result<Plan> {
        let later: ColumnSet = windows.outputs().into_iter().collect();
        let exprs: Vec<_> = windows.exprs_mut().into_iter().map(|(expr, _)| &*expr).collect();
        let mut used = take_used(pending, &exprs);
        if let Some(subquery) =
            used.iter().find(|subquery| subquery.needs().iter().any(|id| later.contains(id)))
        {
            return Err(subquery
                .at
                .unsupported("inside OVER, a test of a window function against a subquery"));
        }
        self.guard(&mut used, &exprs, &later)?;
        self.join_checked(plan, used)
    }

    /// Refuses a stack of joins that is too high before anything walks it.
    pub(super) fn join_checked(&mut self, plan: Plan, subqueries: Vec<Subquery>) -> Result<Plan> {
        subqueries
            .iter()
            .enumerate()
            .try_for_each(|(place, subquery)| limits::check_stack(place, subquery.at))?;
        Ok(join_subqueries(plan, subqueries))
    }

    /// A scalar subquery fails if it has several rows, but not for a row that CASE or COALESCE keeps
    /// from it. The columns in `later` do not exist yet where the subqueries are joined.
    pub(super) fn guard(
        &mut self,
        subqueries: &mut [Subquery],
        exprs: &[&Expr],
        later: &ColumnSet,
    ) -> Result<()> {
        let mut later = later.clone();
        let mut tested = ColumnSet::default();
        for (place, subquery) in subqueries.iter_mut().rev().enumerate() {
            limits::check_stack(place, subquery.at)?;
            later.insert(subquery.result);
            tested.extend(subquery.needs());
            if subquery.kind != JoinKind::Single
                || tested.contains(&subquery.result)
                || has_one_row(&subquery.plan)
            {
                continue;
            }
            let Some(guard) = reached(exprs.iter().copied(), subquery.result) else { continue };
            self.spent.add_copies(&guard, 1, subquery.at)?;
            let is_known = !guard.is_volatile() && !guard.columns().iter().any(|id| later.contains(id));
            subquery.guard = (is_known && guard != Expr::boolean(true)).then_some(guard);
        }
        Ok(())
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (subquery, _) = self.subquery(query, Some(1))?;
        Ok(self.add_subquery(subquery))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (subquery, _) = self.subquery(query, None)?;
        Ok(self.mark(subquery, None))
    }

    /// `left test ANY (query)`. A test holds for ALL rows if its opposite does not hold for any.
    pub(super) fn quantified_subquery(
        &mut self,
        test: Test,
        left: Vec<Expr>,
        all: bool,
        query: &'a ast::Query,
        at: Position,
    ) -> Result<Expr> {
        let (subquery, right) = self.subquery(query, Some(left.len()))?;
        left.iter().zip(&right).for_each(|(left, right)| self.expect_alike(left, right));
        left.iter().zip(&subquery.outputs).for_each(|(left, &id)| self.expect_column(id, left.data_type));
        let test = test_rows(test, all, left, right).at(at)?;
        let mark = self.mark(subquery, Some(test));
        if all { build::not(mark) } else { Ok(mark) }
    }

    /// Binds `query` as a scalar subquery, and gives the values of its select list.
    fn subquery(&mut self, query: &'a ast::Query, width: Option<usize>) -> Result<(Subquery, Vec<Expr>)> {
        if let Some(named) = query.with.first() {
            self.extension(Extension::NestedWith, named.name.at)?;
        }
        if query.is_limited() {
            self.extension(Extension::TopWithOtherClause, query.at)?;
        }
        self.block().has_subqueries = true;
        let (plan, outputs) = self.inner_select(query)?;
        if let Some(width) = width.filter(|&width| width != outputs.len()) {
            let message =
                format!("the number of columns in this subquery must be {width}, not {}", outputs.len());
            let code = if outputs.len() > width {
                Code::TooManySubqueryColumns
            } else {
                Code::TooFewSubqueryColumns
            };
            return Err(query.at.error(code, message));
        }
        let values = outputs.iter().map(|output| output.expr(&self.columns)).collect();
        let outputs: Vec<_> = outputs.iter().map(|output| output.column).collect();
        let correlated = std::mem::take(&mut self.block().correlated);
        Ok((
            Subquery {
                kind: JoinKind::Single,
                plan,
                result: outputs[0],
                outputs,
                correlated,
                guard: None,
                at: query.at,
            },
            values,
        ))
    }

    fn mark(&mut self, subquery: Subquery, test: Option<Expr>) -> Expr {
        let mark = self.columns.add(format!("(subquery at {})", subquery.at), DataType::Boolean);
        self.add_subquery(Subquery { kind: JoinKind::Mark { mark, test }, result: mark, ..subquery })
    }

    fn add_subquery(&mut self, subquery: Subquery) -> Expr {
        let result = self.columns.expr(subquery.result);
        self.block().subqueries.push(subquery);
        result
    }
}

/// Removes and returns the subqueries that `exprs` use, and those that they in turn need.
fn take_used(pending: &mut Vec<Subquery>, exprs: &[&Expr]) -> Vec<Subquery> {
    let mut needed: ColumnSet = exprs.iter().flat_map(|expr| expr.columns()).collect();
    for subquery in pending.iter().rev() {
        if needed.contains(&subquery.result) {
            needed.extend(subquery.needs());
        }
    }
    pending.extract_if(.., |subquery| needed.contains(&subquery.result)).collect()
}

/// Whether the plan plainly has no second row.
fn has_one_row(plan: &Plan) -> bool {
    match plan {
        Plan::OneRow | Plan::Top { limit: Limit { size: LimitSize::Rows(..=1), with_ties: false }, .. } => {
            true
        }
        Plan::Aggregate { keys, .. } => keys.is_empty(),
        Plan::Compute { input, .. } | Plan::Filter { input, .. } => has_one_row(input),
        _ => false,
    }
}

/// The condition under which working out `exprs` reads the column `id`, if it ever does.
fn reached<'e>(exprs: impl IntoIterator<Item = &'e Expr>, id: ColumnId) -> Option<Expr> {
    let conditions: Vec<_> = exprs.into_iter().filter_map(|expr| reached_in(expr, id)).collect();
    (!conditions.is_empty()).then(|| Expr::or(conditions))
}

fn reached_in(expr: &Expr, id: ColumnId) -> Option<Expr> {
    if !matches!(expr.op, Op::Case | Op::Coalesce) {
        return if expr.as_column() == Some(id) {
            Some(Expr::boolean(true))
        } else {
            reached(&expr.args, id)
        };
    }
    let mut uses: Vec<_> = expr.args.iter().map(|arg| reached_in(arg, id)).collect();
    let first = uses.iter().position(Option::is_some)?;
    // The guard is a CASE too, so that it tries only the conditions that `expr` does.
    let earlier = &expr.args[..first];
    let mut args: Vec<_> = if expr.op == Op::Case {
        earlier.chunks_exact(2).flat_map(|branch| [branch[0].clone(), Expr::boolean(false)]).collect()
    } else {
        let has_value = |arg: &Expr| Expr::condition(Op::Not, vec![build::is_null(arg.clone())]);
        earlier.iter().flat_map(|arg| [has_value(arg), Expr::boolean(false)]).collect()
    };
    let is_only_use = uses[first + 1..].iter().all(Option::is_none);
    let inner = uses[first].take().filter(|_| is_only_use).unwrap_or_else(|| Expr::boolean(true));
    if expr.op == Op::Case && first % 2 == 1 && is_only_use {
        args.extend([expr.args[first - 1].clone(), inner, Expr::boolean(false)]);
    } else if args.is_empty() {
        return Some(inner);
    } else {
        args.push(inner);
    }
    Some(Expr::condition(Op::Case, args))
}
