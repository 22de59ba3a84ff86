//! Makes a lateral join into a subquery whose columns are arrays, which are then unnested side by side.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, NullHandling, Result as Outcome, UnnestOptions};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan, LogicalPlanBuilder};

use super::subquery::{Subquery, Use, outer_columns};
use super::typing::{Typing, coerced};
use crate::context::{carry, unsupported};

/// Without the steps by which DataFusion marks what is lateral.
pub fn unmarked(plan: LogicalPlan) -> Outcome<LogicalPlan> {
    plan.transform_up(|step| match step {
        LogicalPlan::Subquery(mark) => Ok(Transformed::yes(Arc::unwrap_or_clone(mark.subquery))),
        _ => Ok(Transformed::no(step)),
    })
    .data()
}

impl Typing<'_> {
    pub fn join(&mut self, join: Join) -> Outcome<LogicalPlan> {
        let left = join.left.schema();
        let is_marked = join.right.exists(|step| Ok(matches!(step, LogicalPlan::Subquery(_))))?;
        if !is_marked || !outer_columns(&join.right).iter().any(|(_, column)| left.has_column(column)) {
            return Ok(LogicalPlan::Join(join));
        }
        let nulls = match join.join_type {
            JoinType::Inner => NullHandling::Drop,
            JoinType::Left => NullHandling::PreserveAndExpandEmpty,
            other => return Err(carry(unsupported(format_args!("a lateral {other} join")))),
        };
        let mut right = LogicalPlanBuilder::from(unmarked(join.right.as_ref().clone())?);
        for condition in
            join.on.iter().map(|(left, right)| left.clone().eq(right.clone())).chain(join.filter.clone())
        {
            let from_within = condition.transform_up(|expr| match &expr {
                Expr::Column(column) if left.has_column(column) => {
                    Ok(Transformed::yes(Expr::OuterReferenceColumn(expr.to_field(left)?.1, column.clone())))
                }
                _ => Ok(Transformed::no(expr)),
            });
            right = right.filter(from_within?.data)?;
        }
        let subquery = Subquery::new(self.context, coerced(right.build()?)?);
        let arrays = Vec::from_iter((0..join.right.schema().fields().len()).map(|at| {
            (
                self.use_of(&subquery, Use::Column(at), subquery.arguments(left)),
                Column::from_name(format!("$lateral{at}")),
            )
        }));
        let kept = || left.columns().into_iter().map(Expr::Column);
        let renamed = arrays.iter().zip(join.right.schema().iter());
        let renamed = renamed.map(|((_, it), (table, field))| {
            Expr::Column(it.clone()).alias_qualified(table.cloned(), field.name())
        });
        LogicalPlanBuilder::from(join.left.clone())
            .project(kept().chain(arrays.iter().map(|(array, column)| array.clone().alias(&column.name))))?
            .unnest_columns_with_options(
                arrays.iter().map(|(_, column)| column.clone()).collect(),
                UnnestOptions::new().with_null_handling(nulls),
            )?
            .project(kept().chain(renamed))?
            .build()
    }
}
