//! What the definitions prove about a plan's rows. Answers rest on these, so none is an estimate.

use rowhash_core::{ColumnId, TableDef, Value};
use rowhash_expr::{Expr, Op};

use super::conditions::rejects_nulls;
use crate::logical::{AggregateFunction, JoinKind, Limit, LimitSize, Plan};
use crate::walk::{ColumnSet, equal_columns, equality_across};

/// The ids of a scan's primary index columns, if there are any and it reads them all.
pub fn index_columns(table: &TableDef, columns: &[(ColumnId, usize)]) -> Option<Vec<ColumnId>> {
    let id = |position: &usize| columns.iter().find(|(_, at)| at == position).map(|(id, _)| *id);
    (!table.has_no_index()).then(|| table.primary_index.columns.iter().map(id).collect())?
}

/// Whether `expr`, over the rows of `plans`, is never NULL.
pub fn never_null(expr: &Expr, plans: &[&Plan]) -> bool {
    match &expr.op {
        Op::Column(id) => plans.iter().any(|plan| column_never_null(*id, plan)),
        Op::Literal(value) => *value != Value::Null,
        Op::IsNull | Op::NotDistinct => true,
        Op::And | Op::Or | Op::Not | Op::Compare(_) | Op::Arithmetic(_) | Op::Cast(_) => {
            expr.args.iter().all(|arg| never_null(arg, plans))
        }
        _ => false,
    }
}

fn column_never_null(id: ColumnId, plan: &Plan) -> bool {
    match plan {
        Plan::Scan { table, columns, .. } => columns
            .iter()
            .any(|&(own, at)| own == id && table.columns.get(at).is_none_or(|column| !column.nullable)),
        Plan::Compute { input, columns } => match columns.iter().find(|(own, _)| *own == id) {
            Some((_, expr)) => never_null(expr, &[input]),
            None => column_never_null(id, input),
        },
        Plan::Aggregate { input, keys, aggregates } => {
            aggregates.iter().any(|a| a.output == id && a.function == AggregateFunction::Count)
                || keys.contains(&id) && column_never_null(id, input)
        }
        Plan::Union { inputs, columns } => columns.iter().any(|(own, ids)| {
            *own == id && ids.iter().zip(inputs).all(|(&id, input)| column_never_null(id, input))
        }),
        Plan::Filter { input, conditions } => {
            let column = ColumnSet::from_iter([id]);
            conditions.iter().any(|condition| rejects_nulls(condition, &column))
                && input.outputs().contains(&id)
                || column_never_null(id, input)
        }
        Plan::Join { kind: JoinKind::Full, .. } | Plan::Recursive { .. } => false,
        Plan::Join { kind, left, .. } if *kind != JoinKind::Inner => column_never_null(id, left),
        _ => plan.children().into_iter().any(|child| column_never_null(id, child)),
    }
}

/// Whether a left row can match at most one row of `right`.
pub fn matches_at_most_one(right: &Plan, on: &[Expr]) -> bool {
    is_unique_on(right, &equated(right, on).collect())
}

/// The columns of `side` that `on` equates with something from elsewhere.
fn equated(side: &Plan, on: &[Expr]) -> impl Iterator<Item = ColumnId> {
    let own = side.outputs();
    on.iter()
        .filter(|condition| !condition.is_volatile())
        .filter_map(move |condition| equality_across(condition, &own)?[1].as_column())
}

/// Whether no two rows agree on all of `columns`.
pub fn is_unique_on(plan: &Plan, columns: &ColumnSet) -> bool {
    let with_equated = |side, on| columns.iter().copied().chain(equated(side, on)).collect();
    match plan {
        Plan::OneRow | Plan::Top { limit: Limit { size: LimitSize::Rows(..=1), with_ties: false }, .. } => {
            true
        }
        Plan::Values { .. }
        | Plan::Union { .. }
        | Plan::Sample { with_replacement: true, .. }
        | Plan::Recursive { .. }
        | Plan::LastRound { .. } => false,
        Plan::Scan { table, columns: own, .. } => {
            table.primary_index.unique
                && index_columns(table, own).is_some_and(|index| index.iter().all(|id| columns.contains(id)))
        }
        Plan::Filter { input, conditions } => is_unique_on(input, &with_equated(input, conditions)),
        Plan::Compute { input, .. }
        | Plan::Top { input, .. }
        | Plan::Window { input, .. }
        | Plan::Sample { input, .. } => is_unique_on(input, columns),
        Plan::Aggregate { keys, .. } => keys.iter().all(|key| columns.contains(key)),
        Plan::Join { kind: JoinKind::Full, .. } | Plan::Shared { .. } => false,
        Plan::Join { kind: JoinKind::Inner | JoinKind::Left, left, right, on } => {
            is_unique_on(right, &with_equated(right, on)) && is_unique_on(left, columns)
        }
        Plan::Join { left, .. } => is_unique_on(left, columns),
    }
}

/// Rules of the form "rows that agree on these columns agree on those".
pub struct Dependencies(Vec<(Vec<ColumnId>, Vec<ColumnId>)>);

impl Dependencies {
    pub fn of(plan: &Plan) -> Self {
        let mut rules = Vec::new();
        let mut pending = vec![plan];
        while let Some(plan) = pending.pop() {
            match plan {
                Plan::Scan { table, columns, .. } if table.primary_index.unique => {
                    rules.extend(index_columns(table, columns).map(|index| (index, plan.made())));
                }
                Plan::Aggregate { keys, .. } => rules.push((keys.clone(), plan.made())),
                Plan::Filter { conditions, .. }
                | Plan::Join { kind: JoinKind::Inner, on: conditions, .. } => {
                    let pairs = conditions.iter().filter_map(equal_columns);
                    rules.extend(pairs.flat_map(|[a, b]| [(vec![a], vec![b]), (vec![b], vec![a])]));
                }
                _ => {}
            }
            // The NULLs that an outer join adds obey no rule.
            match plan {
                Plan::Join { kind: JoinKind::Full, .. } | Plan::Union { .. } | Plan::Recursive { .. } => {}
                Plan::Join { kind, left, .. } if *kind != JoinKind::Inner => pending.push(left),
                _ => pending.extend(plan.children()),
            }
        }
        Self(rules)
    }

    /// Each column that determines others on its own, with those.
    pub fn single_keys(&self) -> impl Iterator<Item = (ColumnId, &[ColumnId])> {
        self.0.iter().filter(|(from, _)| from.len() == 1).map(|(from, to)| (from[0], &to[..]))
    }

    /// `columns` and all that they determine. No columns determine nothing, not even a constant: a total
    /// without keys makes a row in each morsel, so it must not run where the rows happen to be.
    pub fn closure(&self, columns: impl IntoIterator<Item = ColumnId>) -> ColumnSet {
        let mut known: ColumnSet = columns.into_iter().collect();
        let mut before = 0;
        while known.len() > before {
            before = known.len();
            for (from, to) in &self.0 {
                if from.iter().all(|id| known.contains(id)) {
                    known.extend(to);
                }
            }
        }
        known
    }
}

/// Whether a condition that is always false leaves it no rows.
pub fn has_no_rows(plan: &Plan) -> bool {
    match plan {
        Plan::Filter { conditions, .. } if conditions.contains(&Expr::boolean(false)) => true,
        Plan::Aggregate { keys, .. } if keys.is_empty() => false,
        Plan::Join { kind: JoinKind::Inner | JoinKind::Semi, left, right, .. } => {
            has_no_rows(left) || has_no_rows(right)
        }
        Plan::Join { kind: JoinKind::Full, .. } | Plan::Union { .. } => {
            plan.children().into_iter().all(has_no_rows)
        }
        _ => plan.children().first().is_some_and(|input| has_no_rows(input)),
    }
}
