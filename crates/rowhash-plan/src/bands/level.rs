//! The partitions of one level in which a condition can have an outcome.
//!
//! Invariant: each way of telling leaves out only partitions that cannot, so their answers are intersected.

use rowhash_core::temporal::FRACTION_MAX;
use rowhash_core::{Batch, ColumnId, DataType, Layout, TableDef, Value, Values, Vector, VectorBuilder};
use rowhash_expr::partition::{self, Numbering};
use rowhash_expr::{CastKind, Evaluator, Expr, Function, Op, build};
use serde::{Deserialize, Serialize};

use super::axis::{Axis, comparison};
use super::set::{NULL, Set};

/// The most combinations of values that are tried one by one.
pub const TRIED_MAX: usize = 4096;

/// A level of PARTITION BY that is not by COLUMN. A column's id is its position in the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Level {
    pub number: Expr,
    /// `None` unless it is RANGE_N or CASE_N.
    pub numbering: Option<Numbering>,
}

/// The rows that are asked about: those for which a condition is true, or else those for which it is not.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub table: &'a TableDef,
    pub condition: &'a Expr,
    pub is_true: bool,
}

impl<'a> Question<'a> {
    fn on(self, axis: &Axis) -> Set {
        let outcomes = axis.outcomes(self.condition);
        if self.is_true { outcomes.holds } else { Set::union([outcomes.fails, outcomes.unknown]) }
    }

    /// The values that the rows may give `expr`, which is a number.
    pub fn values_of(self, expr: &Expr) -> Set {
        self.on(&Axis::new(expr, &[], []))
    }

    pub fn column(self, position: usize) -> Expr {
        let data_type = self.table.columns.get(position).map_or(DataType::BigInt, |it| it.data_type);
        Expr::column(ColumnId(position as u32), data_type)
    }

    /// Every combination of values that the rows may have in these columns, if there are few.
    pub fn combinations(self, positions: &[usize]) -> Option<Vec<Vector>> {
        let (mut each, mut count) = (Vec::new(), 1);
        for &position in positions {
            let column = self.column(position);
            let axis = Axis::new(&column, &[self.condition], []);
            let values = axis.values(&self.on(&axis), TRIED_MAX / count.max(1))?;
            each.push((column.data_type.layout(), count, values.clone()));
            count *= values.len();
        }
        let vector = |(layout, repeats, values): &(Layout, usize, Vec<Value>)| {
            VectorBuilder::from_values(*layout, (0..count).map(|row| &values[row / repeats % values.len()]))
        };
        Some(each.iter().map(vector).collect())
    }
}

impl Level {
    pub fn new(number: Expr) -> Self {
        Self { numbering: Numbering::of(&number), number }
    }

    /// The partitions that the rows may be in, if this is the table's level `at`.
    pub fn partitions(&self, at: usize, question: Question) -> Set {
        let codes = question.table.level_codes();
        let mut found = Set::range(1, codes[at].count().into()).and(&question.values_of(&self.number));
        let mut derived: Vec<&Expr> = Vec::new();
        question.condition.walk(&mut |part| {
            if partition::number_parts(part).is_some_and(|(own, ..)| own == codes) && !derived.contains(&part)
            {
                derived.push(part);
            }
        });
        for column in derived {
            let (_, weights, _) = partition::number_parts(column).expect("it was found by them");
            found = found.and(&digits(&question.values_of(column), weights, at));
        }
        if let Some(numbering) = &self.numbering {
            if numbering.spans.is_empty() {
                found = found.and(&self.cases(numbering, question));
            } else {
                found = found.and(&self.ranges(numbering, question));
                if self.number.args[0].as_column().is_some() {
                    return found;
                }
            }
        }
        self.tried(question).map_or_else(|| found.clone(), |tried| found.and(&tried))
    }

    fn ranges(&self, numbering: &Numbering, question: Question) -> Set {
        let spans = &numbering.spans;
        let bounds = spans.iter().flat_map(|span| span.low.iter().chain(&span.high));
        let operand = &self.number.args[0];
        let restated = zoned_source(operand).map(|zoned| restated(question.condition, zoned, operand));
        let question = Question { condition: restated.as_ref().unwrap_or(question.condition), ..question };
        let axis = Axis::new(operand, &[question.condition], bounds);
        let (values, mut found) = (question.on(&axis), Vec::new());
        let low = |at: usize| spans[at].low.as_ref().map_or(NULL + 1, |low| axis.place(low));
        let extents = Vec::from_iter((0..spans.len()).map(|at| match &spans[at].high {
            Some(high) => (low(at), axis.place(high)),
            None => (low(at), if at + 1 < spans.len() { low(at + 1) - 1 } else { i128::MAX }),
        }));
        for (span, &(low, high)) in spans.iter().zip(&extents) {
            let number = |value| span.before + span.step.between(low, value) + 1;
            found.extend(values.within(low, high).map(|(first, last)| (number(first), number(last))));
        }
        let [unmatched, unknown] = numbering.leftover_numbers();
        let gaps = || Set::from_iter(extents.iter().copied().chain([(NULL, NULL)])).complement();
        let leftovers = [
            unmatched.filter(|_| !values.and(&gaps()).is_empty()),
            unknown.filter(|_| values.touches(NULL, NULL)),
        ];
        found.into_iter().chain(leftovers.into_iter().flatten().map(|it| (it.into(), it.into()))).collect()
    }

    /// A row is in a case's partition only if that may hold, and all before it may fail, on every axis.
    fn cases(&self, numbering: &Numbering, question: Question) -> Set {
        let (cases, mut tested) = (&self.number.args, Vec::<&Expr>::new());
        self.number.walk(&mut |part| {
            let is_test = matches!(part.op, Op::IsNull | Op::InList(_));
            let own = if is_test { Some(&part.args[0]) } else { comparison(part).map(|(own, ..)| own) };
            if let Some(own) = own.filter(|own| !tested.contains(own)) {
                tested.push(own);
            }
        });
        let [unmatched, unknown] = numbering.leftover_numbers().map(|number| number.map(i128::from));
        tested.into_iter().fold(Set::all(), |so_far, expr| {
            let axis = Axis::new(expr, &[question.condition, &self.number], []);
            let (mut left, mut found) = (question.on(&axis), Vec::new());
            if left.is_all() {
                return so_far;
            }
            for (case, number) in cases.iter().zip(1..) {
                let outcomes = axis.outcomes(case);
                found.extend(Some(number).filter(|_| !left.and(&outcomes.holds).is_empty()));
                found.extend(unknown.filter(|_| !left.and(&outcomes.unknown).is_empty()));
                left = left.and(&outcomes.fails);
            }
            found.extend(unmatched.filter(|_| !left.is_empty()));
            so_far.and(&Set::of(found))
        })
    }

    /// Evaluates the expression for each value that the rows may have.
    fn tried(&self, question: Question) -> Option<Set> {
        let mut positions = Vec::from_iter(self.number.columns().into_iter().map(|id| id.0 as usize));
        positions.sort_unstable();
        positions.dedup();
        let columns = question.combinations(&positions).filter(|_| !self.splits_equals())?;
        let mut batch = Batch::new(columns.first()?.len());
        if batch.is_empty() {
            return Some(Set::default());
        }
        positions.into_iter().zip(columns).for_each(|(at, column)| batch.add(ColumnId(at as u32), column));
        let numbers = Evaluator::new(&self.number).evaluate(&mut batch).ok()?;
        let Values::Int(values, _) = &numbers.values else { return None };
        Some(Set::of((0..values.len()).filter(|&row| !numbers.is_null(row)).map(|row| values[row].into())))
    }

    /// Whether values that are equal but not the same, as texts are that differ in case, can be told apart.
    pub fn splits_equals(&self) -> bool {
        fn splits(expr: &Expr) -> bool {
            let is_blind = match &expr.op {
                Op::Column(_) => return expr.data_type.layout() != Layout::Exact,
                Op::IsNull | Op::InList(_) | Op::Call(Function::HashRow) => true,
                _ if zoned_source(expr).is_some() => true,
                Op::Call(Function::Scalar(scalar)) => scalar.name() == "RANGE_N",
                _ => comparison(expr).is_some(),
            };
            expr.args.iter().any(|arg| !(is_blind && arg.as_column().is_some()) && splits(arg))
        }
        splits(&self.number)
    }
}

/// The timestamp with a zone of which `expr` is the instant.
fn zoned_source(expr: &Expr) -> Option<&Expr> {
    let ([zoned], DataType::Timestamp { zoned: false, precision }) = (&expr.args[..], expr.data_type) else {
        return None;
    };
    let is_whole = zoned.data_type == DataType::Timestamp { zoned: true, precision };
    (is_whole && build::cast(zoned.clone(), expr.data_type, CastKind::Implicit).ok()? == *expr)
        .then_some(zoned)
}

/// `condition`, with each comparison of `zoned` made one of its `instant`.
fn restated(condition: &Expr, zoned: &Expr, instant: &Expr) -> Expr {
    let mut condition = condition.clone();
    condition.replace(&mut |part| {
        let (_, comparison, _) = comparison(part).filter(|(own, ..)| *own == zoned)?;
        let literal = part.args.iter().find(|arg| arg.as_literal().is_some())?.clone();
        let bound = build::cast(
            literal,
            DataType::Timestamp { precision: FRACTION_MAX, zoned: false },
            CastKind::Implicit,
        );
        Some(Expr::condition(Op::Compare(comparison), vec![instant.clone(), bound.ok()?]))
    });
    condition
}

/// The partitions at level `at` of rows whose derived column, which has these `weights`, is among `numbers`.
fn digits(numbers: &Set, weights: &[u64], at: usize) -> Set {
    let own = i128::from(weights[at]);
    if own == 0 {
        return Set::all();
    }
    let higher = weights[..at].last().map(|&weight| i128::from(weight)).filter(|&weight| weight > 0);
    let ranges = numbers.within(1, i64::MAX.into()).map(|(first, last)| match higher {
        Some(higher) if (first - 1) / higher != (last - 1) / higher => (1, i128::MAX),
        Some(higher) => ((first - 1) % higher / own + 1, (last - 1) % higher / own + 1),
        None => ((first - 1) / own + 1, (last - 1) / own + 1),
    });
    ranges.collect()
}
