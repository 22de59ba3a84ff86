//! PIVOT and UNPIVOT.
//!
//! Invariant: the columns of the source that the operator does not mention come first, in their order.

use rowhash_core::{Code, ColumnId, DataType, Result, Value};
use rowhash_expr::{CastKind, Comparison, Expr, build};
use rowhash_sql::ast::{self, Name, Pivot, Position, Turn, Turned, Unpivot};

use super::{Table, distinct_names};
use crate::bind::grouping::GroupBy;
use crate::bind::scope::Block;
use crate::bind::select::{COLUMNS_MAX, compatible, widened};
use crate::bind::{At, Binder, Computed, limits};
use crate::logical::{Aggregate, AggregateFunction, Plan};
use crate::walk::ColumnSet;

impl<'a> Binder<'a> {
    pub(super) fn turned(&mut self, turned: &'a Turned) -> Result<Plan> {
        let at = turned.at;
        let (plan, columns) = self.inner(at, |binder| {
            binder.blocks.push(Block::default());
            let plan = binder.table_expr(&turned.source)?;
            let plan = binder.separate_columns(plan);
            // Each column is either named or passed on.
            let relations = binder.blocks.iter().last().into_iter().flat_map(|block| &block.relations);
            relations.flat_map(|it| &it.columns).try_for_each(|&(_, id)| binder.require_readable(id, at))?;
            binder.block().mentions = Some(Vec::new());
            let table = match &turned.turn {
                Turn::Pivot(pivot) => binder.pivot(plan, pivot, at),
                Turn::Unpivot(unpivot) => binder.unpivot(plan, unpivot, at),
            };
            binder.blocks.pop();
            table
        })?;
        limits::check(columns.len(), COLUMNS_MAX, "columns in a table", at)?;
        let columns =
            distinct_names(columns.into_iter().map(|(name, id)| (name, id, true)), &turned.columns, at)?;
        self.add_relation(turned.alias.as_ref(), None, (plan, columns))
    }

    /// Totals each combination of the keys once, and then moves those totals into their columns.
    fn pivot(&mut self, plan: Plan, pivot: &'a Pivot, at: Position) -> Result<Table> {
        limits::check(pivot.cases.len() * pivot.aggregates.len(), COLUMNS_MAX, "columns in a table", at)?;
        let keys = self.source_columns(&pivot.keys)?;
        self.block().bars_windows = Some("PIVOT");
        let mut totals = Vec::new();
        for (written, _) in &pivot.aggregates {
            let total = self.expr(written)?;
            let list = &self.block().aggregates.list;
            if !list.iter().any(|aggregate| total.columns().contains(&aggregate.output)) {
                return Err(written.at.error(Code::Syntax, "PIVOT takes an aggregate before FOR"));
            }
            let zero = self.over_no_rows(&total);
            totals.push((total, zero));
        }
        if let Some(subquery) = self.take_subqueries().first() {
            return Err(subquery.at.unsupported("a subquery beside the aggregate of PIVOT"));
        }
        let mut columns = self.unmentioned();
        let kept: Vec<_> = columns.iter().map(|&(_, id)| id).collect();
        let all_keys = kept.iter().map(|&id| self.columns.expr(id)).chain(keys.iter().cloned());
        let (plan, grouping) = self.group(plan, GroupBy::of(all_keys.collect()), at)?;
        for ((total, _), (written, _)) in totals.iter_mut().zip(&pivot.aggregates) {
            self.regroup(&grouping, total, written.at)?;
        }

        let (mut picked, mut aggregates, mut filled) = (Computed::new(), Vec::new(), Computed::new());
        for (values, case) in &pivot.cases {
            check_width(values.len(), keys.len(), values[0].at)?;
            let mut tests = Vec::new();
            for (key, written) in keys.iter().zip(values) {
                tests.push(
                    build::compare(Comparison::Eq, key.clone(), self.case_value(written)?).at(written.at)?,
                );
            }
            for ((total, zero), (_, alias)) in totals.iter().zip(&pivot.aggregates) {
                let name = alias.as_ref().map_or(case.clone(), |alias| format!("{case}_{}", alias.text));
                let value = build::case(vec![(Expr::and(tests.clone()), self.spent.copy(total, at)?)], None)?;
                let [argument, mut output] = [(); 2].map(|()| self.columns.add(&name, value.data_type));
                picked.push((argument, value));
                let function = AggregateFunction::Max;
                aggregates.push(Aggregate { output, function, argument: Some(argument), distinct: false });
                if let Some(zero) = zero {
                    let count = build::coalesce(vec![self.columns.expr(output), zero.clone()])?;
                    output = self.column_for(count, Some(&name), &mut filled)?;
                }
                columns.push((name, output));
            }
        }
        Ok((plan.compute(picked).aggregate(kept, aggregates).compute(filled), columns))
    }

    /// The value of `total` over no rows, if it is made of counts. Any other is NULL.
    fn over_no_rows(&mut self, total: &Expr) -> Option<Expr> {
        let list = &self.block().aggregates.list;
        let is_count =
            |id| list.iter().any(|own| own.output == id && own.function == AggregateFunction::Count);
        total.columns().into_iter().all(is_count).then(|| {
            let mut zero = total.clone();
            zero.replace(&mut |part| {
                part.as_column().map(|_| Expr::literal(Value::Exact(0), part.data_type))
            });
            zero.fold()
        })
    }

    fn unpivot(&mut self, plan: Plan, unpivot: &'a Unpivot, at: Position) -> Result<Table> {
        let mut types = vec![DataType::Null; 1 + unpivot.measures.len()];
        let mut rows = Vec::new();
        for (names, label) in &unpivot.cases {
            check_width(names.len(), unpivot.measures.len(), names[0].at)?;
            let row = [vec![self.case_value(label)?], self.source_columns(names)?].concat();
            for (data_type, value) in types.iter_mut().zip(&row) {
                if !compatible(*data_type, value.data_type) {
                    let message =
                        format!("UNPIVOT cannot put {data_type} and {} in one column", value.data_type);
                    return Err(names[0].at.error(Code::SetOperandTypes, message));
                }
                *data_type = widened(*data_type, value.data_type)?;
            }
            rows.push(row);
        }
        if types[0] == DataType::Null {
            types[0] = DataType::Integer;
        }
        let mut columns = self.unmentioned();
        let kept: Vec<_> = columns.iter().map(|&(_, id)| self.columns.expr(id)).collect();
        self.spent.add_columns(rows.len() * kept.len(), at)?;
        let inputs = self.block().inputs.clone();
        let source = self.template(plan, inputs, at)?;
        let mut branches = Vec::new();
        for row in rows {
            self.spent.add_source(at)?;
            let has_value = row[1..].iter().map(|value| build::not(build::is_null(value.clone())));
            let has_value = Expr::or(has_value.collect::<Result<Vec<_>>>()?);
            let filter = if unpivot.include_nulls { Vec::new() } else { vec![has_value] };
            let row =
                row.into_iter().zip(&types).map(|(value, &to)| build::cast(value, to, CastKind::Implicit));
            let values = kept.iter().cloned().map(Ok).chain(row).collect::<Result<_>>()?;
            branches.push((source.clone().filter(filter), values));
        }
        columns.iter_mut().for_each(|(_, id)| *id = self.columns.add_like(*id));
        for (name, data_type) in [&unpivot.label].into_iter().chain(&unpivot.measures).zip(types) {
            columns.push((name.text.clone(), self.columns.add(&name.text, data_type)));
        }
        let ids: Vec<_> = columns.iter().map(|&(_, id)| id).collect();
        Ok((self.union_of_templates(branches, &ids, at)?, columns))
    }

    fn source_columns(&mut self, names: &[Name]) -> Result<Vec<Expr>> {
        names.iter().map(|name| self.column_or_alias(name)).collect()
    }

    /// A value of the IN list, which is the same for all rows.
    fn case_value(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let value = self.expr(written)?;
        if value.columns().is_empty() {
            Ok(value)
        } else {
            Err(written.at.error(Code::Syntax, "a constant is needed here"))
        }
    }

    /// The columns of the source that nothing has named.
    fn unmentioned(&mut self) -> Vec<(String, ColumnId)> {
        let block = self.block();
        let mentioned: ColumnSet = block.mentions.take().into_iter().flatten().map(|(_, id)| id).collect();
        let columns = block.relations.iter().flat_map(|relation| &relation.columns);
        columns.filter(|(_, id)| !mentioned.contains(id)).cloned().collect()
    }
}

fn check_width(found: usize, needed: usize, at: Position) -> Result<()> {
    if found == needed {
        return Ok(());
    }
    Err(at.error(Code::Syntax, format!("each item of this IN list needs {needed} values, not {found}")))
}
