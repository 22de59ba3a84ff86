//! Adds the subtotals of a change to the groups of an aggregate index.
//!
//! Counts and exact sums can be taken back. An extreme cannot if it is the one that goes, and nor can a floating sum,
//! whose rounding would pile up. Such a group is *stale*, and is totalled again from the tables.
//!
//! Invariant: a group has a row exactly if its COUNT(*) is not 0, and a sum is NULL exactly if it has no value.

use rowhash_core::{ColumnId, DataType, Result, Value};
use rowhash_expr::{Arithmetic, CastKind, Comparison, Expr, Op, build};

use super::delta::compare;
use super::{Definition, group_exactly, not, number, rolled_up, spelling, when};
use crate::logical::{Aggregate, AggregateFunction, Columns, JoinKind, Plan};

/// Rows, and their ids for the index's columns.
pub type Rows = (Plan, Vec<ColumnId>);

/// The conditions under which two sets of the index's columns are of one group.
pub fn same_group(definition: &Definition, sides: [&[ColumnId]; 2], columns: &Columns) -> Vec<Expr> {
    let forms = |id: ColumnId| [columns.expr(id)].into_iter().chain(spelling(&columns.expr(id)));
    let keys = (0..definition.fields.len()).filter(|&at| definition.fields[at].total.is_none());
    let pairs = keys.flat_map(|at| forms(sides[0][at]).zip(forms(sides[1][at])));
    pairs.map(|(a, b)| Expr::condition(Op::NotDistinct, vec![a, b])).collect()
}

/// `subtotals` end with a weight. For each of their groups it gives the stored row and a weight, and then the new
/// row and a weight. A row that does not exist weighs 0, and a stale one NULL.
pub fn merged(
    definition: &Definition,
    (subtotals, listed): Rows,
    (stored, old): Rows,
    columns: &mut Columns,
) -> Result<(Plan, Vec<Expr>)> {
    let fields = &definition.fields;
    let weight = columns.expr(listed[fields.len()]);
    let (mut keys, mut parts, mut totals, mut changes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (field, &id) in fields.iter().zip(&listed) {
        let Some(Aggregate { function, .. }) = field.total else {
            keys.push(id);
            changes.push(None);
            continue;
        };
        changes.push(Some([Comparison::Gt, Comparison::Lt].map(|sign| {
            let (value, part, output) = (columns.expr(id), columns.add_like(id), columns.add_like(id));
            let otherwise = if function == AggregateFunction::Count { number(0) } else { null(&value) };
            parts.push((part, when(compare(sign, weight.clone(), number(0)), value, otherwise)));
            totals.push(Aggregate {
                output,
                function: rolled_up(function),
                argument: Some(part),
                distinct: false,
            });
            columns.expr(output)
        })));
    }
    let on = same_group(definition, [&listed, &old], columns);
    let rows =
        group_exactly(subtotals.compute(parts), keys, totals, columns).join(JoinKind::Left, stored, on);

    let old = Vec::from_iter(old.iter().map(|&id| columns.expr(id)));
    let balance = |at: usize| {
        let [added, removed] = changes[at].clone().expect("it is a total");
        let or_zero = |it: Expr| {
            let (zero, data_type) = (Expr::literal(Value::Exact(0), it.data_type), it.data_type);
            Expr::new(Op::Coalesce, vec![it, zero], data_type)
        };
        let step = |op, a: Expr, b| Expr::new(Op::Arithmetic(op), vec![a, b], old[at].data_type);
        let rest = step(Arithmetic::Subtract, or_zero(old[at].clone()), or_zero(removed));
        step(Arithmetic::Add, rest, or_zero(added))
    };
    let is_zero = |at: usize| compare(Comparison::Eq, balance(at), number(0));
    let (mut new, mut stale) = (Vec::new(), Vec::new());
    for (at, field) in fields.iter().enumerate() {
        let (Some(total), Some([added, removed])) = (&field.total, changes[at].clone()) else {
            new.push(columns.expr(listed[at]));
            continue;
        };
        let (old, data_type) = (old[at].clone(), old[at].data_type);
        new.push(match total.function {
            AggregateFunction::Count => balance(at),
            AggregateFunction::Sum if data_type.scale().is_some() => {
                let count =
                    fields.iter().position(|it| it.is_total(AggregateFunction::Count, total.argument));
                when(not(is_zero(count.expect("each sum has a count"))), balance(at), null(&old))
            }
            AggregateFunction::Sum => {
                stale.push(not(build::is_null(removed)));
                let sum = build::arithmetic(Arithmetic::Add, old.clone(), added.clone())?;
                Expr::new(
                    Op::Coalesce,
                    vec![build::cast(sum, data_type, CastKind::Implicit)?, old, added],
                    data_type,
                )
            }
            extreme => {
                let beats = if extreme == AggregateFunction::Min { Comparison::Le } else { Comparison::Ge };
                let is_new =
                    Expr::or([build::is_null(old.clone()), compare(beats, added.clone(), old.clone())]);
                let value = when(is_new, added, old);
                stale.push(compare(beats, removed, value.clone()));
                value
            }
        });
    }
    let fresh = when(Expr::or(stale), Expr::literal(Value::Null, DataType::BigInt), number(1)).fold();
    let weights =
        [when(build::is_null(old[0].clone()), number(0), number(-1)), when(is_zero(0), number(0), fresh)];
    let both =
        [old.clone(), new].into_iter().zip(weights).flat_map(|(row, weight)| row.into_iter().chain([weight]));
    Ok((rows, both.collect()))
}

fn null(like: &Expr) -> Expr {
    Expr::literal(Value::Null, like.data_type)
}
