//! Where each aggregation runs: locally if the rows of a group already share an AMP, and otherwise
//! as subtotals that travel to the AMP their group hashes to.

use std::rc::Rc;

use rowhash_core::{ColumnId, DataType, Layout, Result};

use super::Planner;
use super::node::{Candidates, Node};
use crate::logical::{Aggregate, AggregateFunction, JoinKind, Plan};
use crate::rewrite::facts::{Dependencies, index_columns};
use crate::steps::{Aggregation, Phase};
use crate::walk::{ColumnSet, equal_columns};

/// Subtotals are skipped when they would be more than this share of the rows.
const SUBTOTAL_SHARE_MAX: f64 = 0.3;
/// Up to this many groups of texts are found quickly by their dictionary codes.
const DICTIONARY_GROUPS_MAX: f64 = 1000.0;

impl Planner<'_> {
    pub(super) fn aggregate(
        &mut self,
        mut input: Plan,
        mut keys: Vec<ColumnId>,
        mut aggregates: Vec<Aggregate>,
    ) -> Result<Candidates> {
        let width =
            self.width(keys.iter().copied().chain(aggregates.iter().map(|aggregate| aggregate.output)));
        if self.settings.unoptimized {
            let input = Node::redistribute(self.candidates(input)?.cheapest(), keys.clone(), false);
            let groups = self.estimator.groups(&keys, input.rows);
            return Ok(Node::aggregate(
                &input,
                Aggregation { keys, aggregates, phase: Phase::Global },
                groups,
                width,
            )
            .into());
        }
        if let Plan::Compute { columns, .. } = &input {
            for (id, expr) in columns.iter().filter(|(id, _)| keys.contains(id)) {
                self.estimator.sample_domain(*id, expr)?;
            }
        }
        let dependencies = Dependencies::of(&input);
        let determined = dependencies.closure(keys.iter().copied());
        self.drop_determined_keys(&mut keys, &mut aggregates, &dependencies);
        self.total_below_outer_join(&mut input, &keys, &mut aggregates)?;
        self.needed
            .extend(keys.iter().copied().chain(aggregates.iter().filter_map(|aggregate| aggregate.argument)));
        let row_keys = self
            .row_keys(&keys, &dependencies, &input.outputs())
            .filter(|_| aggregates.iter().all(|a| !a.distinct));
        self.needed.extend(row_keys.iter().flatten());
        Ok(self.candidates(input)?.map(|input| match &row_keys {
            Some(row_keys)
                if !input.spread.keeps_together(|id| determined.contains(id))
                    && self.estimator.groups(row_keys, input.rows) < input.rows
                    && self.estimator.groups(&keys, input.rows) > DICTIONARY_GROUPS_MAX =>
            {
                self.group_by_rows_first(input, row_keys, &keys, &aggregates, width)
            }
            _ => self.group(input, &keys, &aggregates, &determined, width),
        }))
    }

    /// `keys`, with a table's unique number in place of several of its texts, if there are such.
    fn row_keys(
        &self,
        keys: &[ColumnId],
        dependencies: &Dependencies,
        available: &ColumnSet,
    ) -> Option<Vec<ColumnId>> {
        let is_text = |id: &ColumnId| self.columns.data_type(*id).layout() == Layout::Text;
        let mut row_keys = keys.to_vec();
        for (number, determined) in
            dependencies.single_keys().filter(|(id, _)| !is_text(id) && available.contains(id))
        {
            if row_keys.iter().filter(|id| is_text(id) && determined.contains(id)).count() > 1 {
                row_keys.retain(|id| *id != number && !determined.contains(id));
                row_keys.push(number);
            }
        }
        (row_keys != keys).then_some(row_keys)
    }

    /// Takes subtotals by `row_keys`, so that the texts of `keys` are fetched and hashed once for each.
    fn group_by_rows_first(
        &mut self,
        input: &Rc<Node>,
        row_keys: &[ColumnId],
        keys: &[ColumnId],
        aggregates: &[Aggregate],
        width: f64,
    ) -> Rc<Node> {
        let mut totals = aggregates.to_vec();
        let mut subtotals: Vec<_> = totals.iter_mut().map(|total| self.split(total)).collect();
        subtotals.retain(|subtotal| !row_keys.contains(&subtotal.output));
        subtotals.extend(keys.iter().filter(|key| !row_keys.contains(key)).map(|&key| carried(key)));
        let partial = Aggregation { keys: row_keys.to_vec(), aggregates: subtotals, phase: Phase::Partial };
        let subtotals = Node::aggregate(input, partial, self.estimator.groups(row_keys, input.rows), width);
        let global = Aggregation { keys: keys.to_vec(), aggregates: totals, phase: Phase::Global };
        let groups = self.estimator.groups(keys, subtotals.rows);
        Node::aggregate(&Node::redistribute(&subtotals, keys.to_vec(), false), global, groups, width)
    }

    pub(super) fn distinct(&mut self, input: &Rc<Node>, keys: Vec<ColumnId>) -> Rc<Node> {
        self.group(input, &keys, &[], &keys.iter().copied().collect(), self.width(keys.iter().copied()))
    }

    /// A key that the others determine is carried along instead of being hashed and compared.
    fn drop_determined_keys(
        &self,
        keys: &mut Vec<ColumnId>,
        aggregates: &mut Vec<Aggregate>,
        dependencies: &Dependencies,
    ) {
        let mut dearest_first = keys.clone();
        dearest_first.sort_by_key(|&key| self.columns.data_type(key).layout() != Layout::Text);
        for key in dearest_first {
            // Without a key there would be a row even for no input.
            if keys.len() > 1
                && dependencies.closure(keys.iter().copied().filter(|&other| other != key)).contains(&key)
            {
                keys.retain(|&other| other != key);
                aggregates.push(carried(key));
            }
        }
    }

    /// When the totals are all of an outer join's right side, and that side has many rows for each
    /// join key, it is totalled first and only the subtotals are joined.
    fn total_below_outer_join(
        &mut self,
        input: &mut Plan,
        keys: &[ColumnId],
        aggregates: &mut [Aggregate],
    ) -> Result<()> {
        let Plan::Join { kind: JoinKind::Left, right, on, .. } = input else { return Ok(()) };
        let own = right.outputs();
        let own_operand = |condition| equal_columns(condition)?.into_iter().find(|id| own.contains(id));
        let Some(join_keys) = on.iter().map(own_operand).collect::<Option<Vec<_>>>() else { return Ok(()) };
        let is_carried = |aggregate: &Aggregate| aggregate.function == AggregateFunction::AnyValue;
        let fits =
            |a: &Aggregate| !a.distinct && a.argument.is_some_and(|id| own.contains(&id) != is_carried(a));
        let stored_rows = join_keys.first().and_then(|&key| self.estimator.stored_rows(key)).unwrap_or(0.0);
        let mut merges_already = false;
        right.walk(&mut |plan| {
            if let Plan::Scan { table, columns, .. } = plan {
                merges_already |= index_columns(table, columns)
                    .is_some_and(|index| index.iter().all(|id| join_keys.contains(id)));
            }
        });
        let repeats = stored_rows > 3.0 * self.estimator.groups(&join_keys, stored_rows);
        if repeats
            && !merges_already
            && aggregates.iter().all(fits)
            && !keys.iter().any(|key| own.contains(key))
        {
            let totals = aggregates.iter_mut().filter(|aggregate| !is_carried(aggregate));
            let subtotals = totals.map(|total| self.split(total)).collect();
            **right = right.take().aggregate(join_keys, subtotals);
        }
        Ok(())
    }

    fn group(
        &mut self,
        input: &Rc<Node>,
        keys: &[ColumnId],
        aggregates: &[Aggregate],
        determined: &ColumnSet,
        width: f64,
    ) -> Rc<Node> {
        let groups = self.estimator.groups(keys, input.rows);
        let finish = |input: &Rc<Node>, aggregates: Vec<Aggregate>, phase, groups| {
            Node::aggregate(input, Aggregation { keys: keys.to_vec(), aggregates, phase }, groups, width)
        };
        if input.spread.keeps_together(|id| determined.contains(id)) {
            return finish(input, aggregates.to_vec(), Phase::Local, groups);
        }
        let mut totals = aggregates.to_vec();
        let mut distinct: Vec<ColumnId> =
            totals.iter().filter(|a| a.distinct).filter_map(|a| a.argument).collect();
        distinct.dedup();
        // Subtotals of distinct values add up only if no value is in two morsels.
        let values_are_apart =
            |&id: &ColumnId| input.spread.keeps_together(|key| *key == id || determined.contains(key));
        let subtotals = match distinct[..] {
            _ if groups > input.rows * SUBTOTAL_SHARE_MAX && !keys.is_empty() => input.clone(),
            _ if distinct.iter().all(values_are_apart) => {
                let subtotals = totals.iter_mut().map(|total| self.split(total)).collect();
                finish(input, subtotals, Phase::Partial, (2.0 * groups).min(input.rows))
            }
            // With many groups, each AMP has enough of them to finish on its own.
            [argument]
                if groups < 1000.0
                    || self.estimator.groups(&[argument], input.rows) * groups
                        < input.rows * SUBTOTAL_SHARE_MAX =>
            {
                let finer: Vec<ColumnId> =
                    keys.iter().copied().filter(|&key| key != argument).chain([argument]).collect();
                let subtotals: Vec<_> =
                    totals.iter_mut().filter(|a| !a.distinct).map(|total| self.split(total)).collect();
                totals.iter_mut().for_each(|total| total.distinct = false);
                let each_value_once =
                    self.group(input, &finer, &subtotals, &finer.iter().copied().collect(), width + 1.5);
                return self.group(&each_value_once, keys, &totals, determined, width);
            }
            _ => input.clone(),
        };
        finish(&Node::redistribute(&subtotals, keys.to_vec(), false), totals, Phase::Global, groups)
    }

    /// Returns the subtotal of `total`, and changes `total` to combine such subtotals.
    pub(super) fn split(&mut self, total: &mut Aggregate) -> Aggregate {
        let mut subtotal = total.clone();
        if total.function == AggregateFunction::AnyValue {
            return subtotal;
        }
        // A subtotal may exceed a total that fits.
        let data_type = match self.columns.data_type(total.output) {
            sum if total.function == AggregateFunction::Sum
                && let Some(scale) = sum.scale() =>
            {
                DataType::Decimal { precision: DataType::PRECISION_MAX, scale }
            }
            other => other,
        };
        subtotal.output = self.columns.add(self.columns.name(total.output).to_owned(), data_type);
        (total.argument, total.distinct) = (Some(subtotal.output), false);
        if total.function == AggregateFunction::Count {
            total.function = AggregateFunction::SumCounts;
        }
        subtotal
    }
}

/// Passes on a column that is the same throughout each group.
fn carried(column: ColumnId) -> Aggregate {
    Aggregate {
        output: column,
        function: AggregateFunction::AnyValue,
        argument: Some(column),
        distinct: false,
    }
}
