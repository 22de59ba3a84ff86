//! UNION, INTERSECT and MINUS, as unions, groupings and joins, which all run by hash on every AMP.
//!
//! Invariant: every operand is converted to the result's types before any rows are compared, and in
//! those comparisons NULL equals NULL.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, ColumnId, DataType, Result};
use rowhash_expr::{CastKind, Expr, build};
use rowhash_sql::ast::{self, Body, ExprKind, OrderItem, Position, SetKind, SetOperator};

use super::clauses::Sorted;
use super::reuse::union;
use super::{Output, Selected};
use crate::bind::scope::{Block, Item, ItemValue, Relation};
use crate::bind::{At, Binder, Computed};
use crate::logical::{JoinKind, Plan};

/// A plan, and its column for each of the result's.
pub type Rows = (Plan, Vec<ColumnId>);

/// One SELECT of a set operation, still in its own types.
pub struct Operand {
    pub plan: Plan,
    pub outputs: Vec<Output>,
    pub at: Position,
}

/// The digits that a FLOAT is sure to keep.
const FLOAT_DIGITS: u32 = 15;

impl<'a> Binder<'a> {
    pub(super) fn set_operation(&mut self, query: &'a ast::Query) -> Result<Selected> {
        let is_chain = matches!(query.body, Body::Chain { .. });
        let mut operands = Vec::new();
        self.operands(&query.body, is_chain, &mut operands)?;
        let (plan, outputs) = self.combine_operands(&query.body, operands)?;
        self.order_result(plan, outputs, &query.order_by, is_chain)
    }

    /// Binds the SELECTs of `body` from left to right.
    fn operands(&mut self, body: &'a Body, in_chain: bool, operands: &mut Vec<Operand>) -> Result<()> {
        if let Body::Chain { first, rest } = body {
            let mut bodies = [&**first].into_iter().chain(rest.iter().map(|(_, body)| body));
            return bodies.try_for_each(|body| self.operands(body, in_chain, operands));
        }
        operands.push(self.operand(body, in_chain)?);
        Ok(())
    }

    /// `body` is not a chain.
    pub(super) fn operand(&mut self, body: &'a Body, in_chain: bool) -> Result<Operand> {
        let at = body.at();
        let ((plan, outputs), is_limited) = match body {
            Body::Select(select) => (self.one_select(select, &[], None)?.unordered(), select.top.is_some()),
            Body::Nested(query) => (self.inner_select(query)?, query.is_limited()),
            Body::Chain { .. } => unreachable!("a chain is taken apart first"),
        };
        if in_chain && is_limited {
            self.extension(Extension::TopWithOtherClause, at)?;
        }
        if in_chain && matches!(body, Body::Select(select) if select.from.is_empty()) && !reads_rows(&plan) {
            self.extension(Extension::OperandWithoutTable, at)?;
        }
        Ok(Operand { plan, outputs, at })
    }

    fn combine_operands(&mut self, body: &Body, operands: Vec<Operand>) -> Result<(Plan, Vec<Output>)> {
        let types = self.result_types(&operands)?;
        for (place, &data_type) in types.iter().enumerate() {
            let outputs = operands.iter().map(|operand| &operand.outputs[place]);
            // A column of nothing but NULLs is an INTEGER, which says nothing of a parameter.
            if outputs.clone().any(|output| !output.untyped) {
                outputs.for_each(|output| self.expect_column(output.column, data_type));
            }
        }
        let mut outputs = self.result_columns(&operands[0], &types);
        let converted =
            operands.into_iter().map(|operand| self.in_types(operand, &types, CastKind::Explicit));
        let mut converted = converted.collect::<Result<Vec<_>>>()?.into_iter();
        let (plan, ids) = self.combine(body, &mut converted)?;
        let mut computed = Computed::new();
        for (output, id) in outputs.iter_mut().zip(ids) {
            if self.columns.attributes(id) == self.columns.attributes(output.column) {
                output.column = id;
            } else {
                computed.push((output.column, self.columns.expr(id)));
            }
        }
        Ok((plan.compute(computed), outputs))
    }

    /// The types of the first operand, which outside exact mode widen to hold the others' values.
    pub(super) fn result_types(&self, operands: &[Operand]) -> Result<Vec<DataType>> {
        let type_of = |output: &Output| output.expr(&self.columns).data_type;
        let typed = |data_type| if data_type == DataType::Null { DataType::Integer } else { data_type };
        let first = operands[0].outputs.iter().map(type_of);
        let mut types: Vec<_> = if self.exact() { first.map(typed).collect() } else { first.collect() };
        for operand in &operands[1..] {
            self.check_operand(operand, &types)?;
            for (data_type, output) in types.iter_mut().zip(&operand.outputs).filter(|_| !self.exact()) {
                *data_type = widened(*data_type, type_of(output)).at(operand.at)?;
            }
        }
        Ok(types.into_iter().map(typed).collect())
    }

    pub(super) fn check_operand(
        &self,
        Operand { outputs, at, .. }: &Operand,
        types: &[DataType],
    ) -> Result<()> {
        if outputs.len() != types.len() {
            let message =
                format!("this SELECT has {} columns, but the first has {}", outputs.len(), types.len());
            return Err(at.error(Code::SetOperandWidth, message));
        }
        for (place, (output, &first)) in outputs.iter().zip(types).enumerate() {
            let own = output.expr(&self.columns).data_type;
            if !compatible(first, own) {
                let message =
                    format!("column {} of this SELECT is {own}, but the first's is {first}", place + 1);
                let hint = if self.exact() && first == DataType::Integer {
                    "CAST one to the other's type. A bare NULL in the first SELECT is an INTEGER."
                } else {
                    "CAST one to the other's type."
                };
                return Err(at.error(Code::SetOperandTypes, message).hint(hint));
            }
        }
        Ok(())
    }

    /// New columns of these types, with the names, titles and formats of the first operand's.
    pub(super) fn result_columns(&mut self, first: &Operand, types: &[DataType]) -> Vec<Output> {
        let outputs = first.outputs.iter().zip(types).map(|(output, &data_type)| {
            let mut attributes = self.columns.attributes(output.column);
            // A FORMAT made for a narrower type could cut what widening has kept.
            if let Some(attributes) =
                attributes.as_mut().filter(|_| self.columns.data_type(output.column) != data_type)
            {
                std::sync::Arc::make_mut(attributes).format = None;
            }
            let column = self.columns.add_with(output.title.clone(), data_type, attributes);
            let (title, heading) = (output.title.clone(), output.heading.clone());
            Output { column, title, named: output.named, heading, untyped: false }
        });
        outputs.collect()
    }

    pub(super) fn in_types(&mut self, operand: Operand, types: &[DataType], text: CastKind) -> Result<Rows> {
        let values = operand.outputs.iter().zip(types).map(|(output, &to)| {
            build::cast(output.expr(&self.columns), to, if to.is_text() { text } else { CastKind::Implicit })
        });
        let values = values.collect::<Result<_>>().at(operand.at)?;
        Ok(self.with_values(operand.plan, values))
    }

    /// Applies the operators of `body` to its converted `operands`.
    fn combine(&mut self, body: &Body, operands: &mut impl Iterator<Item = Rows>) -> Result<Rows> {
        let Body::Chain { first, rest } = body else {
            return Ok(operands.next().expect("each SELECT was bound"));
        };
        let mut left = self.combine(first, operands)?;
        // A run of UNIONs is one step, and so is a run of MINUS, which takes away their union.
        let is_run = |(a, _): &(SetOperator, Body), (b, _): &(SetOperator, Body)| match a.kind {
            SetKind::Union => b.kind == SetKind::Union,
            SetKind::Minus => a == b,
            SetKind::Intersect => false,
        };
        for run in rest.chunk_by(is_run) {
            let others = run.iter().map(|(_, body)| self.combine(body, operands));
            let mut others = others.collect::<Result<Vec<_>>>()?;
            let SetOperator { kind, all } = run[0].0;
            left = if kind == SetKind::Union {
                // A UNION without ALL drops the duplicates of everything before it.
                if let Some(last) = run.iter().rposition(|(operator, _)| !operator.all) {
                    left =
                        distinct(self.union_all([left].into_iter().chain(others.drain(..=last)).collect()));
                }
                self.union_all([left].into_iter().chain(others).collect())
            } else {
                let right = self.union_all(others);
                self.matching(
                    left,
                    right,
                    if kind == SetKind::Minus { JoinKind::Anti } else { JoinKind::Semi },
                    all,
                )
            };
            self.spent.check_height(&left.0, run[0].1.at())?;
        }
        Ok(left)
    }

    pub(super) fn union_all(&mut self, mut inputs: Vec<Rows>) -> Rows {
        if inputs.len() == 1 {
            return inputs.remove(0);
        }
        let ids: Vec<_> = inputs[0].1.iter().map(|&id| self.columns.add_like(id)).collect();
        (union(inputs, &ids), ids)
    }

    /// The rows of `left` that are in `right`, or are not. With `all`, each copy of a row needs a
    /// match of its own, so the copies are numbered on both sides.
    fn matching(&mut self, mut left: Rows, mut right: Rows, kind: JoinKind, all: bool) -> Rows {
        let mut on: Vec<_> =
            left.1.iter().zip(&right.1).map(|(&a, &b)| self.columns.equality(a, b, true)).collect();
        if all {
            let [a, b] =
                [&mut left, &mut right].map(|(plan, ids)| self.number_rows(plan, keys(ids), Vec::new()));
            on.push(self.columns.equality(a, b, false));
        }
        let kept = (left.0.join(kind, right.0, on), left.1);
        if all { kept } else { distinct(kept) }
    }

    /// Sorts the result of a set operation, of which only the columns are left to sort on.
    fn order_result(
        &mut self,
        plan: Plan,
        outputs: Vec<Output>,
        order_by: &'a [OrderItem],
        is_chain: bool,
    ) -> Result<Selected> {
        let named = order_by.iter().find(|item| !matches!(item.expr.kind, ExprKind::Number(_)));
        if let Some(item) = named.filter(|_| is_chain) {
            self.extension(Extension::SetOrderByName, item.expr.at)?;
        }
        let columns = outputs.iter().map(|output| (output.title.clone(), output.column)).collect();
        self.blocks.push(Block {
            relations: vec![Relation::new(String::new(), None, columns)],
            inputs: outputs.iter().map(|output| output.column).collect(),
            bars_aggregates: Some("the ORDER BY of a set operation"),
            ..Block::default()
        });
        let values: Vec<Expr> = outputs.iter().map(|output| self.columns.expr(output.column)).collect();
        if let Some(at) = order_by.first().map(|item| item.expr.at) {
            for (Output { title, named, .. }, value) in outputs.iter().zip(&values) {
                let (value, title) = (ItemValue::Fixed(value.clone()), title.clone());
                self.add_item(Item { value, title, named: *named, aliased: false, at })?;
            }
        }
        let sorted = self.sorted(order_by, &values, &|_| true)?;
        let mut subqueries = self.take_subqueries();
        let plan = self.join_used(plan, &mut subqueries, sorted.iter().filter_map(Sorted::expr))?;
        let mut computed = Computed::new();
        let order = self.order(sorted, order_by, &outputs, &mut computed)?;
        self.blocks.pop();
        Ok(Selected { plan: plan.compute(computed), outputs, order, limit: None })
    }
}

fn reads_rows(plan: &Plan) -> bool {
    let children = plan.children();
    if children.is_empty() { !matches!(plan, Plan::OneRow) } else { children.into_iter().any(reads_rows) }
}

fn keys(ids: &[ColumnId]) -> Vec<ColumnId> {
    let mut seen = crate::walk::ColumnSet::default();
    ids.iter().copied().filter(|&id| seen.insert(id)).collect()
}

fn distinct((plan, ids): Rows) -> Rows {
    (plan.aggregate(keys(&ids), Vec::new()), ids)
}

/// Set operations convert within a family of types, but never between text, numbers and dates.
pub fn compatible(a: DataType, b: DataType) -> bool {
    let families = [DataType::is_text, DataType::is_numeric, DataType::is_bytes];
    [a, b].contains(&DataType::Null)
        || families.iter().all(|family| family(a) == family(b)) && build::common_type(a, b).is_ok()
}

/// The type that holds the values of both, and compares text as the first does.
pub fn widened(first: DataType, later: DataType) -> Result<DataType> {
    let whole_digits = |data_type: DataType| {
        Some((data_type.range()?.1.ilog10() + 1).saturating_sub(data_type.scale()?.into()))
    };
    let digits = first.scale().and(first.range()).map(|(_, greatest)| greatest.ilog10() + 1);
    Ok(match build::common_type(first, later)? {
        DataType::Char { length, .. } if first.is_text() => {
            DataType::Char { length, collation: first.collation() }
        }
        DataType::VarChar { length, .. } if first.is_text() => {
            DataType::VarChar { length, collation: first.collation() }
        }
        // Teradata keeps every digit of the first operand, and only NUMBER has room for those too.
        DataType::Float if first == DataType::Number || digits > Some(FLOAT_DIGITS) => DataType::Number,
        common if common.scale().is_some() && whole_digits(common) < whole_digits(first) => DataType::Number,
        common => common,
    })
}
