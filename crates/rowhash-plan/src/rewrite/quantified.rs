//! `> ALL`, `< ANY` and NOT IN, without comparing each row with all the rows of the subquery.
//!
//! An inequality needs only the subquery's least or greatest value. NOT IN is plain joins on equal
//! values: one for a match, and one for each way in which NULLs can leave the answer unknown.

use rowhash_core::{ColumnId, ColumnStats, DataType, Layout, Value};
use rowhash_expr::{Comparison, Expr, Op};

use super::facts::never_null;
use super::shared::make_repeatable;
use crate::logical::{Aggregate, AggregateFunction, Columns, JoinKind, Plan};
use crate::walk::{ColumnSet, across, equality_across, groups_as_compared, rename};
use crate::{Catalog, Geography, Settings};

/// With fewer rows than this for each key, trying them all costs no more than summing them up.
const KEY_ROWS_MIN: f64 = 32.0;
/// A smaller subquery is duplicated, and the join itself deals with NULLs.
const SUBQUERY_ROWS_MIN: u64 = 10_000;
/// Each column that can be NULL doubles the joins.
const NULLABLE_MAX: usize = 3;

pub struct Quantified<'a> {
    pub catalog: &'a dyn Catalog,
    pub settings: &'a Settings,
    pub shared: &'a mut Vec<Plan>,
    pub columns: &'a mut Columns,
}

/// The operands of a comparison: the left side's, then the subquery's.
type Pair<'e> = [&'e Expr; 2];

impl Quantified<'_> {
    /// Rewrites one node, and says whether it did.
    pub fn rewrite(&mut self, plan: &mut Plan) -> bool {
        matches!(plan, Plan::Join { kind, .. } if kind.is_existence())
            && !plan.is_volatile()
            && (self.keep_extremes(plan).is_some() || self.split_by_nulls(plan).is_some())
    }

    fn keep_extremes(&mut self, plan: &mut Plan) -> Option<()> {
        let Plan::Join { kind, right, on, .. } = plan else { return None };
        let own = right.outputs();
        let is_mark = kind.test().is_some();
        let (mut equalities, others): (Vec<_>, Vec<_>) =
            on.iter_mut().partition(|c| groupable(c, &own).is_some());
        let [inequality] =
            <[_; 1]>::try_from(others.into_iter().chain(kind.test_mut()).collect::<Vec<_>>()).ok()?;
        let Op::Compare(written) = inequality.op else { return None };
        let [outer, inner] = across([&inequality.args[0], &inequality.args[1]], &own)?;
        let comparison = if std::ptr::eq(outer, &inequality.args[0]) { written } else { written.flipped() };
        let functions = match comparison {
            Comparison::Eq => return None,
            Comparison::Ne => &[AggregateFunction::Min, AggregateFunction::Max][..],
            Comparison::Gt | Comparison::Ge => &[AggregateFunction::Min],
            Comparison::Lt | Comparison::Le => &[AggregateFunction::Max],
        };
        let stored = |equality: &&mut Expr| self.stats(groupable(equality, &own)?[1], right);
        let key_stats: Vec<_> = equalities.iter().filter_map(stored).collect();
        let keys: f64 = key_stats.iter().map(|(_, stats)| stats.distinct as f64).product();
        let keys_are_rare = key_stats.first().is_some_and(|&(rows, _)| (rows as f64) < keys * KEY_ROWS_MIN);
        if keys_are_rare && !self.is_forced()
            || !groups_as_compared(inner.data_type, outer.data_type)
            || inner.data_type.layout() == Layout::Bool
            // A residual condition would meet only the rows that the keys match.
            || inner.can_fail() && !equalities.is_empty()
        {
            return None;
        }

        let mut computed = Vec::new();
        let mut keys = self.keys(equalities.iter_mut().map(|equality| &mut **equality), &own, &mut computed);
        let value = self.column(inner, &mut computed);
        if is_mark {
            // The NULLs stay, as a group of their own.
            keys.push(self.column(&is_null(self.columns.expr(value)), &mut computed));
        }
        let extreme = |&function| Aggregate {
            output: self.columns.add_like(value),
            function,
            argument: Some(value),
            distinct: false,
        };
        let extremes: Vec<Aggregate> = functions.iter().map(extreme).collect();
        let tests = extremes.iter().map(|extreme| {
            Expr::condition(Op::Compare(comparison), vec![outer.clone(), self.columns.expr(extreme.output)])
        });
        *inequality = Expr::or(tests);
        **right = right.take().compute(computed).aggregate(keys, extremes);
        Some(())
    }

    fn split_by_nulls(&mut self, plan: &mut Plan) -> Option<()> {
        let Plan::Join { kind: JoinKind::Mark { mark, test: Some(test) }, left, right, on } = plan else {
            return None;
        };
        let (own, tests) = (right.outputs(), test.clone().into_conjuncts());
        let pair = |test| groupable(test, &own).filter(|_| test.op != Op::NotDistinct);
        let pairs: Vec<Pair> = tests.iter().map(pair).collect::<Option<_>>()?;
        let can_be_null =
            |at: &usize| !never_null(pairs[*at][0], &[left]) || !never_null(pairs[*at][1], &[right]);
        let nullable: Vec<usize> = (0..pairs.len()).filter(can_be_null).collect();
        let has_nulls = |operand, side| self.stats(operand, side).is_none_or(|(_, stats)| stats.nulls > 0);
        let is_large = right.contains(&|node| match node {
            Plan::Scan { table, .. } => self.catalog.stats(table.id).rows >= SUBQUERY_ROWS_MIN,
            _ => matches!(node, Plan::Shared { .. } | Plan::Values { .. } | Plan::Recursive { .. }),
        });
        let pays = is_large
            && (pairs.len() == 1
                || !on.is_empty()
                || pairs.iter().any(|[a, b]| has_nulls(a, left) || has_nulls(b, right)));
        if !(pays || self.is_forced())
            || nullable.len() > NULLABLE_MAX
            || !on.iter().all(|condition| groupable(condition, &own).is_some())
            || right.reads_last_round()
        {
            return None;
        }

        make_repeatable(right, self.shared, self.columns);
        let (mut joined, mut marks) = (left.take(), Vec::new());
        for unknown in 0..1 << nullable.len() {
            // Each bit stands for a column in which either side is NULL. The others must be equal.
            let is_unknown =
                |at| nullable.iter().position(|&own| own == at).is_some_and(|bit| unknown >> bit & 1 == 1);
            let known = tests.iter().enumerate().filter(|(at, _)| !is_unknown(*at)).map(|(_, test)| test);
            let mut on: Vec<Expr> = on.iter().chain(known).cloned().collect();
            let (mut copy, fresh) = right.with_new_columns(self.columns);
            let copied = |expr: &mut Expr| rename(expr, |id| fresh.get(&id).copied());
            on.iter_mut().for_each(copied);
            if unknown != 0 {
                let mut computed = Vec::new();
                let mut keys = self.keys(on.iter_mut(), &copy.outputs(), &mut computed);
                for [outer, inner] in (0..pairs.len()).filter(|&at| is_unknown(at)).map(|at| pairs[at]) {
                    let mut flag = is_null(inner.clone());
                    copied(&mut flag);
                    let flag = self.column(&flag, &mut computed);
                    keys.push(flag);
                    on.push(Expr::or([self.columns.expr(flag), is_null(outer.clone())]));
                }
                copy = copy.compute(computed).aggregate(keys, Vec::new());
            }
            let mark = self.columns.add_like(*mark);
            marks.push(self.columns.expr(mark));
            joined = joined.join(JoinKind::Mark { mark, test: None }, copy, on);
        }
        let matched = marks.remove(0);
        let unknown = Expr::and([Expr::or(marks), Expr::literal(Value::Null, DataType::Boolean)]);
        *plan = joined.compute(vec![(*mark, Expr::or([matched, unknown]))]);
        Some(())
    }

    /// Redistribution is what these rewrites allow, so forcing it forces them.
    fn is_forced(&self) -> bool {
        self.settings.geography == Some(Geography::Redistribute)
    }

    /// The columns to group a subquery by. Each of `equalities` is made to read its own.
    fn keys<'e>(
        &mut self,
        equalities: impl Iterator<Item = &'e mut Expr>,
        own: &ColumnSet,
        computed: &mut Vec<(ColumnId, Expr)>,
    ) -> Vec<ColumnId> {
        let mut keys = Vec::new();
        for equality in equalities {
            let [outer, inner] = equality_across(equality, own).expect("the caller checked");
            let key = self.column(inner, computed);
            equality.args = vec![outer.clone(), self.columns.expr(key)];
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    fn column(&mut self, expr: &Expr, computed: &mut Vec<(ColumnId, Expr)>) -> ColumnId {
        expr.as_column().unwrap_or_else(|| {
            let id = self.columns.add_computed(expr);
            computed.push((id, expr.clone()));
            id
        })
    }

    /// If `expr` is a stored column that `plan` reads: its table's rows, and its statistics.
    fn stats(&self, expr: &Expr, plan: &Plan) -> Option<(u64, ColumnStats)> {
        let (id, mut found) = (expr.as_column()?, None);
        plan.walk(&mut |node| {
            if let Plan::Scan { table, columns, .. } = node
                && let Some(&(_, at)) = columns.iter().find(|(own, _)| *own == id)
            {
                let stats = self.catalog.stats(table.id);
                found = stats.columns.get(at).map(|column| (stats.rows, column.clone()));
            }
        });
        found
    }
}

/// The operands of an equality with the subquery, if grouping the subquery by its own loses no match.
fn groupable<'e>(condition: &'e Expr, own: &ColumnSet) -> Option<Pair<'e>> {
    equality_across(condition, own)
        .filter(|[outer, inner]| groups_as_compared(inner.data_type, outer.data_type))
}

fn is_null(value: Expr) -> Expr {
    Expr::condition(Op::IsNull, vec![value])
}
