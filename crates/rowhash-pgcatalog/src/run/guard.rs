//! Bounds what DataFusion's memory pool does not count: batches in flight, windows, and the optimizer's copies.

use std::sync::Arc;

use datafusion::common::Result as Outcome;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Unnest, Window, lit};
use rowhash_core::Result;

use super::BATCH_ROWS;
use crate::context::{Context, carry, unsupported, within};
use crate::functions::{Body, Udf, VALUE_BYTES_MAX};

const BATCH_BYTES_MAX: usize = 128 << 20;
const OPERATORS_MAX: usize = 200_000;

/// The optimizer writes a column's expression out wherever the column is read, which can double it at each
/// level. This gives the most operators that one of the plan's columns could come to.
pub fn weigh(plan: &LogicalPlan) -> Result<usize> {
    fn weight(expr: &Expr, of_column: usize) -> usize {
        let mut inner = 0_usize;
        let _ = expr.apply_children(|child| {
            inner = inner.saturating_add(weight(child, of_column));
            Ok(TreeNodeRecursion::Continue)
        });
        match expr {
            Expr::Column(_) => of_column,
            Expr::Alias(_) => inner,
            Expr::Between(_) => inner.saturating_mul(2),
            Expr::ScalarFunction(call) if call.name() == "coalesce" => inner.saturating_mul(2),
            _ => inner.saturating_add(1),
        }
    }
    let of_column =
        plan.inputs().into_iter().try_fold(1, |most, input| weigh(input).map(|it| it.max(most)))?;
    let most = plan.expressions().iter().map(|expr| weight(expr, of_column)).max().unwrap_or(1);
    within(most <= OPERATORS_MAX, format_args!("come to {OPERATORS_MAX} operators"))?;
    Ok(if matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) { most } else { of_column })
}

/// How many rows a batch may have, so that it stays small even if each value is as large as the largest.
pub fn batch_rows(context: &Context, plan: &LogicalPlan) -> Outcome<usize> {
    let (mut width, mut largest) = (1, context.longest_text().max(1));
    plan.apply(|step| {
        let varying =
            step.schema().fields().iter().filter(|field| field.data_type().primitive_width().is_none());
        let mut count = varying.clone().count();
        if matches!(step, LogicalPlan::Aggregate(_))
            && varying.clone().any(|field| field.data_type().is_nested())
        {
            largest = largest.max(VALUE_BYTES_MAX);
        }
        step.apply_expressions(|expr| {
            expr.apply(|expr| {
                match expr {
                    Expr::Literal(value, _) => largest = largest.max(value.size()),
                    // All of a call's arguments are there at once.
                    Expr::ScalarFunction(call) => count = count.max(call.args.len()),
                    _ => {}
                }
                require_fixed_pattern(expr).map(|()| TreeNodeRecursion::Continue)
            })
        })?;
        width = width.max(count);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let rows = (BATCH_BYTES_MAX / width / largest).min(BATCH_ROWS);
    within(rows > 0, format_args!("make a row of {} MB", BATCH_BYTES_MAX >> 20)).map_err(carry)?;
    context.limit_values(BATCH_BYTES_MAX / width / rows);
    Ok(rows)
}

/// Each pattern of a batch would be kept, compiled, and one can take megabytes.
fn require_fixed_pattern(expr: &Expr) -> Outcome<()> {
    let pattern = match expr {
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::RegexMatch | Operator::RegexNotMatch, right, ..
        }) => right,
        Expr::ScalarFunction(call) if call.name().starts_with("regexp_") => {
            return call.args.iter().skip(1).try_for_each(require_constant);
        }
        _ => return Ok(()),
    };
    require_constant(pattern)
}

fn require_constant(pattern: &Expr) -> Outcome<()> {
    if pattern.any_column_refs() {
        Err(carry(unsupported("a pattern that differs from row to row")))
    } else {
        Ok(())
    }
}

/// Puts a watch over each step that can give rows without taking any, and under each that hoards or repeats them.
pub fn watched(context: &Arc<Context>, plan: LogicalPlan) -> Outcome<LogicalPlan> {
    let call = |arrays, columns| Udf::new(context, "$watch", Body::Watch { arrays }).call(columns);
    let watch = |step, arrays, columns| Filter::try_new(call(arrays, columns), step).map(LogicalPlan::Filter);
    plan.transform_up(|step| {
        Ok(Transformed::yes(match step {
            // A join may test many pairs and give none.
            LogicalPlan::Join(mut join) => {
                join.filter = join.filter.map(|test| call(0, Vec::new()).and(test));
                watch(LogicalPlan::Join(join).into(), 0, Vec::new())?
            }
            LogicalPlan::TableScan(_) => watch(step.into(), 0, Vec::new())?,
            LogicalPlan::Unnest(step) => {
                let others =
                    step.input.schema().columns().into_iter().filter(|it| !step.exec_columns.contains(it));
                let columns = step.exec_columns.iter().cloned().chain(others).map(Expr::Column).collect();
                let input = watch(step.input.clone(), step.exec_columns.len(), columns)?.into();
                LogicalPlan::Unnest(Unnest { input, ..step })
            }
            LogicalPlan::Window(step) => {
                let made = step.schema.fields().iter().skip(step.input.schema().fields().len());
                if made.clone().any(|field| field.data_type().primitive_width().is_none()) {
                    return Err(carry(unsupported("a window function that does not give a number")));
                }
                // A zero stands for each value that it adds to a row.
                let columns = step.input.schema().columns().into_iter().map(Expr::Column);
                let columns = columns.chain(made.map(|_| lit(0))).collect();
                LogicalPlan::Window(Window { input: watch(step.input.clone(), 0, columns)?.into(), ..step })
            }
            _ => step,
        }))
    })
    .data()
}
