//! Takes subtotals below a join, so that the tables which only describe rows are joined to far fewer.
//!
//! ```text
//! SELECT region, SUM(price) FROM sale JOIN shop USING (shop_id) GROUP BY region
//!
//! subtotal sale by shop_id  ->  join shop  ->  total by region
//! ```
//!
//! The tables are cut into *early* ones, which are joined and subtotalled, and *late* ones. A late table's keys
//! still filter the early scans, since its join column is a key of the subtotals.
//!
//! Invariant: nothing above the subtotals can tell the rows of one apart, and nothing below them can fail,
//! since it now meets rows that a late join would have dropped.

use rowhash_core::{ColumnId, DataType, Layout, Result, Value};
use rowhash_expr::{Expr, Op};

use super::Planner;
use super::join_graph::{Flattened, members};
use super::node::{Candidates, Node, STEP_COST, Work, probe_cost};
use crate::logical::{Aggregate, AggregateFunction, JoinKind, Plan};
use crate::rewrite::conditions::{fails_by_row, is_movable};
use crate::rewrite::push_down;
use crate::walk::{ColumnSet, equal_columns, uses_any, uses_only};

/// With fewer joined rows, planning again takes longer than it could save.
const ROWS_MIN: f64 = 20_000.0;
const TABLES_MAX: usize = 16;
/// Every choice among this many tables is weighed.
const LOOK_UPS_MAX: usize = 5;
/// Each trial plans its input again, and so nested groupings would double the work at each level.
const TRIALS_MAX: usize = 16;
/// A column with values for this share of its table's rows is as good as a key.
const KEY_SHARE_MIN: f64 = 0.8;
/// Ten billion such values add up within a subtotal's 38 digits.
const SUMMAND_MAX: i128 = 10_i128.pow(28);
/// What a subtotal costs on its way to the late joins, and in the last grouping.
const SUBTOTAL_COST: f64 = 25.0;

/// One bit for each table.
type Tables = u128;

/// A grouping of inner joins.
struct Block {
    tables: Vec<Plan>,
    outputs: Vec<ColumnSet>,
    conditions: Vec<Expr>,
    computed: Vec<(ColumnId, Expr)>,
    keys: Vec<ColumnId>,
    aggregates: Vec<Aggregate>,
}

/// A table in which a row finds about one partner.
struct LookUp {
    table: usize,
    /// Its own join column, and the other table's.
    key: ColumnId,
    by: ColumnId,
}

struct Cut {
    late: Tables,
    /// The columns that there are below the subtotals.
    early: ColumnSet,
    /// Those of the subtotals.
    keys: Vec<ColumnId>,
    /// The computed columns that are needed above them.
    computed: Vec<(ColumnId, Expr)>,
}

enum Treatment<'a> {
    /// Repeats do not change it, so it is left to the last grouping.
    Kept,
    Split,
    /// A total of a CASE with these arguments. Each result is subtotalled, and the CASE then picks among those.
    ByCase(&'a [Expr]),
}

impl Planner<'_> {
    /// Plans a grouping as it is written, and again with subtotals below its joins if they promise to pay.
    pub(super) fn aggregate_early_or_late(
        &mut self,
        input: Plan,
        keys: Vec<ColumnId>,
        aggregates: Vec<Aggregate>,
    ) -> Result<Candidates> {
        let may_try = !self.settings.unoptimized && self.subtotal_trials < TRIALS_MAX;
        let block = may_try.then(|| Block::of(&input, &keys, &aggregates)).flatten();
        let look_ups = block.as_ref().map_or(Vec::new(), |block| self.look_ups(block));
        let Some(block) = block.filter(|_| !look_ups.is_empty()) else {
            return self.aggregate(input, keys, aggregates);
        };
        // Planning narrows the estimates, which must not happen twice.
        let untouched = self.estimator.clone();
        let written = self.aggregate(input, keys.clone(), aggregates)?;
        let rows = joined_rows(written.cheapest());
        let Some((cut, uncounted)) = self.best_cut(&block, &look_ups, rows)? else { return Ok(written) };
        self.subtotal_trials += 1;
        self.estimator = untouched;
        let (input, aggregates) = self.apply(block, cut);
        let early = self.aggregate(input, keys, aggregates)?;
        let pays = early.cheapest().cost.total() < written.cheapest().cost.total() + uncounted;
        Ok(if pays { early } else { written })
    }

    fn look_ups(&self, block: &Block) -> Vec<LookUp> {
        let is_key = |id| {
            let counts = self.estimator.domain(id).zip(self.estimator.stored_rows(id));
            counts.is_some_and(|(values, rows)| values >= rows * KEY_SHARE_MIN)
        };
        let pairs = || block.conditions.iter().filter_map(equal_columns).flat_map(|[a, b]| [[a, b], [b, a]]);
        let look_up = |table: usize| {
            let own = &block.outputs[table];
            let [key, by] =
                pairs().find(|[key, by]| own.contains(key) && !own.contains(by) && is_key(*key))?;
            stored_conditions(&block.tables[table]).map(|_| LookUp { table, key, by })
        };
        (0..block.tables.len()).filter_map(look_up).take(LOOK_UPS_MAX).collect()
    }

    /// The cut that saves most on so many joined `rows`, and the part of its saving that a node's cost leaves out.
    fn best_cut(&self, block: &Block, look_ups: &[LookUp], rows: f64) -> Result<Option<(Cut, f64)>> {
        if rows < ROWS_MIN {
            return Ok(None);
        }
        let estimator = &self.estimator;
        let rows_of = |look_up: &LookUp| {
            let conditions = stored_conditions(&block.tables[look_up.table]).unwrap_or_default();
            let kept = estimator.selectivity(&Expr::and(conditions.to_vec()))?;
            Ok(kept * estimator.stored_rows(look_up.key).unwrap_or(1.0))
        };
        let sizes = look_ups.iter().map(rows_of).collect::<Result<Vec<f64>>>()?;
        let grouping_cost = |groups| probe_cost(groups) * (1.0 + 0.3 * block.aggregates.len() as f64);
        let as_written = grouping_cost(estimator.groups(&block.keys, rows));
        let (mut best, mut most) = (None, 3.0 * STEP_COST);
        for chosen in 1..1 << look_ups.len() {
            let late = members(chosen).fold(0, |late, at| late | 1 << look_ups[at].table);
            let Some(cut) = block.cut(late, self) else { continue };
            // The share of the subtotals that the late tables' keys let be made.
            let passing = members(chosen).filter(|&at| cut.keys.contains(&look_ups[at].by)).map(|at| {
                estimator.domain(look_ups[at].by).map_or(1.0, |values| (sizes[at] / values).clamp(1e-9, 1.0))
            });
            let passing: f64 = passing.product();
            let subtotals = estimator.groups(&cut.keys, rows / passing) * passing;
            let joins: f64 = members(chosen).map(|at| probe_cost(sizes[at])).sum();
            let late_keys = block.keys.iter().filter(|key| !cut.early.contains(key));
            let cases =
                block.aggregates.iter().filter_map(|aggregate| block.treatment(aggregate, &cut.early));
            let uncounted = late_keys.map(|&key| 2.0 * estimator.copy_cost(key)).sum::<f64>()
                + 2.0
                    * (cut.computed.len() + cases.filter(|it| matches!(it, Treatment::ByCase(_))).count())
                        as f64;
            let saving = (rows - subtotals) * (joins + uncounted + as_written)
                - rows * grouping_cost(subtotals)
                - subtotals * SUBTOTAL_COST;
            if saving > most {
                (best, most) = (Some((cut, (rows - subtotals) * uncounted)), saving);
            }
        }
        Ok(best)
    }

    /// The new input of the grouping, and its new aggregates.
    fn apply(&mut self, block: Block, cut: Cut) -> (Plan, Vec<Aggregate>) {
        let Cut { late, early, keys, computed: mut above } = cut;
        let mut below = Vec::from_iter(block.computed.iter().filter(|(id, _)| early.contains(id)).cloned());
        let (mut totals, mut subtotals) = (block.aggregates.clone(), Vec::new());
        for total in &mut totals {
            match block.treatment(total, &early).expect("the cut has a way for each") {
                Treatment::Kept => {}
                Treatment::Split => self.subtotal(total, &mut subtotals),
                Treatment::ByCase(args) => {
                    let case = self.case_of_subtotals(total, args, &mut below, &mut subtotals);
                    total.argument = Some(self.column_for(&case, &mut above));
                }
            }
        }
        let (late_tables, early_tables): (Vec<_>, Vec<_>) =
            block.tables.into_iter().enumerate().partition(|(at, _)| late >> at & 1 == 1);
        let (inner, outer) = block.conditions.into_iter().partition(|condition| uses_only(condition, &early));
        let join = |joined: Plan, table| joined.join(JoinKind::Inner, table, Vec::new());
        let joined = early_tables.into_iter().map(|(_, table)| table).reduce(join).expect("some are early");
        let subtotalled = push_down(joined, inner).compute(below).aggregate(keys, subtotals);
        let joined = late_tables.into_iter().map(|(_, table)| table).fold(subtotalled, join);
        (push_down(joined, outer).compute(above), totals)
    }

    /// Makes `total` combine one of `subtotals`, which is added unless it is there.
    fn subtotal(&mut self, total: &mut Aggregate, subtotals: &mut Vec<Aggregate>) {
        let subtotal = self.split(total);
        match subtotals.iter().find(|it| (it.function, it.argument) == (subtotal.function, subtotal.argument))
        {
            Some(same) => total.argument = Some(same.output),
            None => {
                self.needed.insert(subtotal.output);
                subtotals.push(subtotal);
            }
        }
    }

    fn case_of_subtotals(
        &mut self,
        total: &mut Aggregate,
        args: &[Expr],
        below: &mut Vec<(ColumnId, Expr)>,
        subtotals: &mut Vec<Aggregate>,
    ) -> Expr {
        let (written, mut args, mut data_type) = (total.clone(), args.to_vec(), DataType::Null);
        for result in args.chunks_mut(2).filter_map(<[_]>::last_mut).filter(|result| !is_null(result)) {
            *total = Aggregate { argument: Some(self.column_for(result, below)), ..written.clone() };
            self.subtotal(total, subtotals);
            *result = self.columns.expr(total.argument.expect("it has a subtotal"));
            data_type = result.data_type;
        }
        let nulls = args.chunks_mut(2).filter_map(<[_]>::last_mut).filter(|result| is_null(result));
        nulls.for_each(|null| *null = Expr::literal(Value::Null, data_type));
        Expr::new(Op::Case, args, data_type)
    }

    fn column_for(&mut self, expr: &Expr, computed: &mut Vec<(ColumnId, Expr)>) -> ColumnId {
        let known = || computed.iter().find(|(_, own)| own == expr).map(|(id, _)| *id);
        expr.as_column().or_else(known).unwrap_or_else(|| {
            let id = self.columns.add_computed(expr);
            computed.push((id, expr.clone()));
            id
        })
    }
}

impl Block {
    fn of(mut input: &Plan, keys: &[ColumnId], aggregates: &[Aggregate]) -> Option<Self> {
        let mut computed = Vec::new();
        while let Plan::Compute { input: below, columns } = input {
            computed.splice(..0, columns.iter().cloned());
            input = below;
        }
        let is_inner = matches!(input, Plan::Join { kind: JoinKind::Inner, .. });
        if !is_inner || input.reads_last_round() || computed.iter().any(|(_, expr)| expr.is_volatile()) {
            return None;
        }
        let Flattened { leaves: tables, dependents, conditions } = Flattened::of(input.clone());
        let fits = tables.len() <= TABLES_MAX
            && dependents.iter().all(Option::is_none)
            && !conditions.iter().any(fails_by_row);
        let outputs = fits.then(|| tables.iter().map(Plan::outputs).collect())?;
        Some(Self { tables, outputs, conditions, computed, keys: keys.into(), aggregates: aggregates.into() })
    }

    /// `None` if the `late` tables cannot wait.
    fn cut(&self, late: Tables, planner: &Planner) -> Option<Cut> {
        let early_tables = !late & ((1 << self.tables.len()) - 1);
        let mut early: ColumnSet = members(early_tables).flat_map(|at| &self.outputs[at]).copied().collect();
        let (inner, outer): (Vec<_>, Vec<_>) = self.conditions.iter().partition(|it| uses_only(it, &early));
        if !self.are_connected(early_tables, &inner) {
            return None;
        }
        for (id, expr) in &self.computed {
            if uses_only(expr, &early) && is_movable(expr) {
                early.insert(*id);
            }
        }
        // The columns that are only grouped or counted above, and those that expressions look into.
        let mut grouped = self.keys.clone();
        let mut examined: Vec<ColumnId> = outer.into_iter().flat_map(Expr::columns).collect();
        for aggregate in &self.aggregates {
            let treatment = self.treatment(aggregate, &early)?;
            match treatment {
                Treatment::Kept => grouped.extend(aggregate.argument),
                Treatment::Split => {}
                Treatment::ByCase(args) => {
                    examined.extend(args.chunks_exact(2).flat_map(|it| it[0].columns()))
                }
            }
            if aggregate.function == AggregateFunction::Sum && !matches!(treatment, Treatment::Kept) {
                let summand = planner.columns.data_type(aggregate.argument?);
                summand.scale().and(summand.range()).filter(|(_, greatest)| *greatest < SUMMAND_MAX)?;
            }
        }
        let mut computed = Vec::new();
        for (id, expr) in self.computed.iter().rev().filter(|(id, _)| !early.contains(id)) {
            if grouped.contains(id) || examined.contains(id) {
                examined.extend(expr.columns());
                computed.insert(0, (*id, expr.clone()));
            }
        }
        examined.retain(|id| early.contains(id));
        // Equal texts can differ in case and blanks. Without a key there would be a subtotal even of no rows.
        if examined.is_empty()
            || examined.iter().any(|&id| planner.columns.data_type(id).layout() != Layout::Exact)
        {
            return None;
        }
        let mut keys: Vec<ColumnId> =
            grouped.into_iter().filter(|id| early.contains(id)).chain(examined).collect();
        keys.sort();
        keys.dedup();
        Some(Cut { late, early, keys, computed })
    }

    /// Whether there are some `tables`, and `conditions` join them without a product.
    fn are_connected(&self, tables: Tables, conditions: &[&Expr]) -> bool {
        let link = |condition: &&Expr| {
            members(tables)
                .filter(|&at| uses_any(condition, &self.outputs[at]))
                .fold(0, |all, at| all | 1 << at)
        };
        let links: Vec<Tables> = conditions.iter().map(link).collect();
        let mut reached = tables & tables.wrapping_neg();
        while let Some(link) = links.iter().find(|&link| link & reached != 0 && link & !reached != 0) {
            reached |= link;
        }
        reached == tables && tables != 0
    }

    fn treatment(&self, aggregate: &Aggregate, early: &ColumnSet) -> Option<Treatment<'_>> {
        let Some(argument) = aggregate.argument else { return Some(Treatment::Split) };
        match aggregate.function {
            _ if aggregate.distinct => Some(Treatment::Kept),
            AggregateFunction::AnyValue => Some(Treatment::Kept),
            _ if early.contains(&argument) => Some(Treatment::Split),
            AggregateFunction::Min | AggregateFunction::Max => Some(Treatment::Kept),
            AggregateFunction::Count | AggregateFunction::Sum | AggregateFunction::SumCounts => {
                let (_, case) =
                    self.computed.iter().find(|(id, expr)| *id == argument && expr.op == Op::Case)?;
                let results = || case.args.chunks(2).filter_map(<[_]>::last);
                let fits = results().all(|result| uses_only(result, early) && is_movable(result));
                (fits && !results().all(is_null)).then_some(Treatment::ByCase(&case.args))
            }
        }
    }
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal() == Some(&Value::Null)
}

/// The conditions on a stored table, if that is all the plan is.
fn stored_conditions(plan: &Plan) -> Option<&[Expr]> {
    match plan {
        Plan::Scan { .. } => Some(&[]),
        Plan::Filter { input, conditions } if matches!(**input, Plan::Scan { .. }) => Some(conditions),
        _ => None,
    }
}

/// How many rows the joins below a grouping make.
fn joined_rows(node: &Node) -> f64 {
    match &node.work {
        Work::Aggregate(input, _) | Work::Spool(input, _) | Work::Compute(input, _) => joined_rows(input),
        _ => node.rows,
    }
}
