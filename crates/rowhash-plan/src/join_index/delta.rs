//! The change to a join's rows that follows from a change to one of its tables, which has been made already.
//!
//! Every row has a weight: 1 if it comes and -1 if it goes. With `Δ` for a change, and `L` and `R` as they are now:
//!
//! ```text
//! Δ(L join R)      = ΔL join R  +  (L - ΔL) join ΔR
//! Δ(L left join R) = ΔL left join R  +  (L - ΔL) join ΔR  +  the NULL rows that ΔR makes or unmakes
//! ```
//!
//! Invariant: the terms add up to the change. If the table is joined once, and not on the inner side of an outer
//! join, there is one term, and each of its rows stands by itself.

use std::sync::Arc;

use rowhash_core::{ColumnId, DataType, TableId, Value};
use rowhash_expr::{Arithmetic, Comparison, Expr, Op};

use super::{number, when};
use crate::Listing;
use crate::logical::{Aggregate, AggregateFunction, Columns, JoinKind, Plan};
use crate::walk::rename;
use crate::window::Window;

/// A self-join's terms multiply with each copy of the table. Past this many nodes it is no use following them.
const NODES_MAX: usize = 1000;

/// Rows with the columns of the plan that they change. Terms share ids, so each is copied before two meet.
#[derive(Clone)]
pub struct Term {
    pub rows: Plan,
    pub weight: ColumnId,
}

pub struct Delta<'a> {
    pub table: TableId,
    /// The table's columns that `changed` has, before the weight.
    pub positions: &'a [usize],
    pub changed: Arc<Listing>,
    pub columns: &'a mut Columns,
}

impl Delta<'_> {
    /// None at all if `plan` does not read the table, and `None` if they are too many.
    pub fn terms(&mut self, plan: &Plan) -> Option<Vec<Term>> {
        let terms = match plan {
            Plan::Scan { table, columns, .. } if table.id == self.table => {
                let weight = self.columns.add("weight", DataType::BigInt);
                let listed =
                    columns.iter().map(|(id, at)| (*id, self.positions.partition_point(|it| it < at)));
                let columns = listed.chain([(weight, self.positions.len())]).collect();
                vec![Term { rows: Plan::Values { listing: self.changed.clone(), columns }, weight }]
            }
            Plan::Filter { input, conditions } => {
                map(self.terms(input)?, |rows| rows.filter(conditions.clone()))
            }
            Plan::Compute { input, columns } => map(self.terms(input)?, |rows| rows.compute(columns.clone())),
            Plan::Join { kind, left, right, on } => self.of_join(kind, left, right, on)?,
            _ => Vec::new(),
        };
        let mut nodes = 0;
        terms.iter().for_each(|term| term.rows.walk(&mut |_| nodes += 1));
        (nodes <= NODES_MAX).then_some(terms)
    }

    fn of_join(&mut self, kind: &JoinKind, left: &Plan, right: &Plan, on: &[Expr]) -> Option<Vec<Term>> {
        let (of_left, of_right) = (self.terms(left)?, self.terms(right)?);
        let mut terms = map(of_left.clone(), |rows| rows.join(kind.clone(), right.clone(), on.to_vec()));
        if of_right.is_empty() {
            return Some(terms);
        }
        let undone =
            of_left.into_iter().map(|term| (term.rows, product(self.columns.expr(term.weight), number(-1))));
        for (before, sign) in Vec::from_iter([(left.clone(), number(1))].into_iter().chain(undone)) {
            for Term { rows, weight } in &of_right {
                let rows = before.clone().join(JoinKind::Inner, rows.clone(), on.to_vec());
                terms.push(self.weighted(rows, product(sign.clone(), self.columns.expr(*weight))));
            }
            if *kind == JoinKind::Left {
                terms.push(self.unmatched(before, sign, right, &of_right, on));
            }
        }
        Some(terms)
    }

    /// A left row has a NULL row if it matches nothing now, and had one if all its matches are new.
    fn unmatched(&mut self, left: Plan, sign: Expr, right: &Plan, of_right: &[Term], on: &[Expr]) -> Term {
        let (own, mut keys) = (sorted(right), sorted(&left));
        let [row, gained, matches, one] =
            ["row number", "gained", "matches", "match"].map(|name| self.columns.add(name, DataType::BigInt));
        let total =
            |output, function, argument| vec![Aggregate { output, function, argument, distinct: false }];
        let restated = |ids: &[ColumnId]| {
            let new = |id| Some(ids[own.binary_search(&id).ok()?]);
            let mut on = on.to_vec();
            on.iter_mut().for_each(|condition| rename(condition, new));
            on
        };

        let (changes, ids) = united(of_right, &own, self.columns);
        let touched = left.join(JoinKind::Semi, changes, restated(&ids));
        let numbered =
            Plan::Window { input: touched.into(), window: Window::row_number(Vec::new(), Vec::new(), row) };
        keys.push(row);
        let (changes, ids) = united(of_right, &own, self.columns);
        let rows = numbered.join(JoinKind::Inner, changes, restated(&ids));
        let rows = rows.aggregate(keys.clone(), total(gained, AggregateFunction::Sum, ids.last().copied()));
        let rows = rows.filter(vec![compare(Comparison::Ne, self.columns.expr(gained), number(0))]);
        keys.push(gained);
        let (now, fresh) = right.with_new_columns(self.columns);
        let ids = Vec::from_iter(own.iter().map(|id| fresh[id]));
        let rows = rows.join(JoinKind::Left, now.compute(vec![(one, number(1))]), restated(&ids));
        let rows = rows.aggregate(keys, total(matches, AggregateFunction::Count, Some(one)));

        let has = |count| compare(Comparison::Eq, self.columns.expr(matches), count);
        let (has_none, had_none) = (has(number(0)), has(self.columns.expr(gained)));
        let nulls =
            own.iter().map(|&id| (id, Expr::literal(Value::Null, self.columns.data_type(id)))).collect();
        let rows = rows.filter(vec![Expr::or([has_none.clone(), had_none])]).compute(nulls);
        self.weighted(rows, product(sign, when(has_none, number(1), number(-1))))
    }

    fn weighted(&mut self, rows: Plan, value: Expr) -> Term {
        let weight = self.columns.add("weight", DataType::BigInt);
        Term { rows: rows.compute(vec![(weight, value)]), weight }
    }
}

/// The rows of all `terms`, with new ids for `wanted` and then for the weight.
pub fn united(terms: &[Term], wanted: &[ColumnId], columns: &mut Columns) -> (Plan, Vec<ColumnId>) {
    let copy = |term: &Term| {
        let (rows, fresh) = term.rows.with_new_columns(columns);
        (rows, Vec::from_iter(wanted.iter().chain([&term.weight]).map(|id| fresh[id])))
    };
    let (mut inputs, mut ids): (Vec<_>, Vec<_>) = terms.iter().map(copy).unzip();
    if inputs.len() == 1 {
        return (inputs.remove(0), ids.remove(0));
    }
    let column = |at: usize| (columns.add_like(ids[0][at]), Vec::from_iter(ids.iter().map(|own| own[at])));
    let all = Vec::from_iter((0..=wanted.len()).map(column));
    let ids = all.iter().map(|(id, _)| *id).collect();
    (Plan::Union { inputs, columns: all }, ids)
}

/// Whether a change to the table can be followed a few of its rows at a time.
pub fn is_linear(plan: &Plan, id: TableId) -> bool {
    let reads =
        |plan: &Plan| plan.contains(&|node| matches!(node, Plan::Scan { table, .. } if table.id == id));
    !plan.contains(&|node| {
        matches!(node, Plan::Join { kind, left, right, .. } if reads(right) && (*kind == JoinKind::Left || reads(left)))
    })
}

pub fn compare(comparison: Comparison, left: Expr, right: Expr) -> Expr {
    Expr::condition(Op::Compare(comparison), vec![left, right])
}

fn map(terms: Vec<Term>, above: impl Fn(Plan) -> Plan) -> Vec<Term> {
    terms.into_iter().map(|term| Term { rows: above(term.rows), ..term }).collect()
}

fn product(left: Expr, right: Expr) -> Expr {
    Expr::new(Op::Arithmetic(Arithmetic::Multiply), vec![left, right], DataType::BigInt)
}

fn sorted(plan: &Plan) -> Vec<ColumnId> {
    let mut outputs = Vec::from_iter(plan.outputs());
    outputs.sort();
    outputs
}
