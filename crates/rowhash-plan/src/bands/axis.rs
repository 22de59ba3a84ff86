//! What a condition allows of one expression's value.
//!
//! Values of every layout are placed among the integers. A text has no such place of its own, so the texts that
//! are mentioned get the odd numbers, and each even number stands for all that lie between two of them.
//!
//! Invariant: a set has every value for which the outcome is possible, and perhaps others.

use rowhash_core::calendar::{Civil, FIRST_DAY, LAST_DAY};
use rowhash_core::{Collation, DataType, Layout, Value};
use rowhash_expr::partition::MICROSECONDS_PER_DAY;
use rowhash_expr::{Comparison, DateField, Expr, Function, Op};

use super::set::{NULL, Set};
use crate::walk::same_value;

pub struct Axis<'a> {
    expr: &'a Expr,
    /// Ascending, and no two equal.
    texts: Vec<&'a [u8]>,
}

/// The values for which a condition may be true, false and unknown.
pub struct Outcomes {
    pub holds: Set,
    pub fails: Set,
    pub unknown: Set,
}

impl<'a> Axis<'a> {
    /// It can place the literals of `conditions`, and `more`.
    pub fn new(expr: &'a Expr, conditions: &[&'a Expr], more: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut texts = Vec::new();
        if expr.data_type.layout() == Layout::Text {
            let mut values = Vec::from_iter(more);
            for condition in conditions {
                condition.walk(&mut |part| match &part.op {
                    Op::Literal(value) => values.push(value),
                    Op::InList(listed) => values.extend(listed.iter()),
                    _ => {}
                });
            }
            texts.extend(
                values
                    .into_iter()
                    .filter_map(|it| if let Value::Text(text) = it { Some(&text[..]) } else { None }),
            );
            let collation = expr.data_type.collation();
            texts.sort_by(|a, b| collation.compare(a, b));
            texts.dedup_by(|a, b| collation.equal(a, b));
        }
        Self { expr, texts }
    }

    pub fn place(&self, value: &Value) -> i128 {
        match value {
            Value::Null => NULL,
            Value::Bool(value) => (*value).into(),
            Value::Exact(value) => *value,
            Value::Float(value) => i128::from(value.abs().to_bits()) * if *value < 0.0 { -1 } else { 1 },
            Value::Text(text) => {
                let collation = self.expr.data_type.collation();
                2 * self.texts.partition_point(|known| collation.compare(known, text).is_lt()) as i128 + 1
            }
        }
    }

    /// The values in `set`, if there are at most `most` and each can be told. Of equal texts it gives one.
    pub fn values(&self, set: &Set, most: usize) -> Option<Vec<Value>> {
        let data_type = self.expr.data_type;
        let (least, greatest) = match data_type.layout() {
            Layout::Exact => data_type.range()?,
            Layout::Text => (0, 2 * self.texts.len() as i128),
            _ => return None,
        };
        let set = set.and(&Set::from_iter([(NULL, NULL), (least, greatest)]));
        if set.len() > most as u128 {
            return None;
        }
        let value = |place: i128| match data_type.layout() {
            _ if place == NULL => Some(Value::Null),
            Layout::Text => (place % 2 == 1).then(|| Value::Text(self.texts[place as usize / 2].into())),
            _ => Some(Value::Exact(place)),
        };
        set.ranges().iter().flat_map(|&(first, last)| first..=last).map(value).collect()
    }

    pub fn outcomes(&self, condition: &Expr) -> Outcomes {
        let each = || condition.args.iter().map(|arg| self.outcomes(arg));
        let tested = |own: &Expr, holds: Set| {
            let traced = |&(first, last): &(i128, i128)| {
                let end = if last == i128::MAX { last } else { self.least(own, last + 1)? - 1 };
                Some((self.least(own, first)?, end))
            };
            let holds = Set::from_iter(holds.ranges().iter().filter_map(traced));
            let fails = holds.complement().and(&Set::range(NULL + 1, i128::MAX));
            Outcomes { holds, fails, unknown: Set::of([NULL]) }
        };
        match (&condition.op, &condition.args[..]) {
            (Op::And, _) => Outcomes::all_of(each()),
            (Op::Or, _) => Outcomes::all_of(each().map(Outcomes::negated)).negated(),
            (Op::Not, [inner]) => self.outcomes(inner).negated(),
            (Op::Tentative, [inner]) => Outcomes { holds: self.outcomes(inner).holds, ..Outcomes::any() },
            (Op::IsNull, [own]) if self.is(own) => Outcomes {
                holds: Set::of([NULL]),
                fails: Set::range(NULL + 1, i128::MAX),
                unknown: Set::default(),
            },
            (Op::InList(values), [own]) if self.least(own, 0).is_some() => {
                tested(own, Set::of(values.iter().map(|it| self.place(it))))
            }
            (Op::Compare(_), _)
                if let Some((own, comparison, value)) = comparison(condition)
                    && self.least(own, 0).is_some() =>
            {
                if *value == Value::Null {
                    return Outcomes { holds: Set::default(), fails: Set::default(), unknown: Set::all() };
                }
                let (at, least, greatest) = (self.place(value), NULL + 1, i128::MAX);
                tested(
                    own,
                    match comparison {
                        Comparison::Eq => Set::range(at, at),
                        Comparison::Ne => Set::from_iter([(least, at - 1), (at + 1, greatest)]),
                        Comparison::Lt => Set::range(least, at - 1),
                        Comparison::Le => Set::range(least, at),
                        Comparison::Gt => Set::range(at + 1, greatest),
                        Comparison::Ge => Set::range(at, greatest),
                    },
                )
            }
            _ => Outcomes::any(),
        }
    }

    /// The least value for which `other` is at least `place`, if that is the axis, or its day or its year.
    fn least(&self, other: &Expr, place: i128) -> Option<i128> {
        let (first, beyond) = (i128::from(FIRST_DAY), i128::from(LAST_DAY) + 1);
        match (&other.op, &other.args[..], other.data_type) {
            _ if self.is(other) => Some(place),
            (Op::Call(Function::Extract(DateField::Year)), [date], _) if date.data_type == DataType::Date => {
                let new_year = Civil { year: place.clamp(1, 9999) as i32, month: 1, day: 1 }.days()?;
                self.least(date, if place > 9999 { beyond } else { new_year.into() })
            }
            (Op::Cast(_), [moment], DataType::Date)
                if matches!(moment.data_type, DataType::Timestamp { zoned: false, .. }) =>
            {
                self.least(moment, place.clamp(first, beyond) * MICROSECONDS_PER_DAY)
            }
            _ => None,
        }
    }

    fn is(&self, other: &Expr) -> bool {
        other == self.expr || same_value(other).is_some_and(|id| same_value(self.expr) == Some(id))
    }
}

/// The parts of a comparison with a literal, if that leaves the other side its own collation.
pub fn comparison(condition: &Expr) -> Option<(&Expr, Comparison, &Value)> {
    let (own, comparison, literal) = match (&condition.op, &condition.args[..]) {
        (Op::Compare(comparison), [a, b]) if b.as_literal().is_some() => (a, *comparison, b),
        (Op::Compare(comparison), [a, b]) => (b, comparison.flipped(), a),
        _ => return None,
    };
    let (value, collation) = (literal.as_literal()?, own.data_type.collation());
    let is_own = collation != Collation::CaseBlind || literal.data_type.collation() == collation;
    (is_own || *value == Value::Null).then_some((own, comparison, value))
}

impl Outcomes {
    fn any() -> Self {
        Self { holds: Set::all(), fails: Set::all(), unknown: Set::all() }
    }

    fn negated(self) -> Self {
        Self { holds: self.fails, fails: self.holds, ..self }
    }

    /// A long OR would take quadratic time if its sets were intersected one by one.
    fn all_of(each: impl Iterator<Item = Self>) -> Self {
        let (excluded, (fails, unknown)): (Vec<_>, (Vec<_>, Vec<_>)) =
            each.map(|it| (it.holds.complement(), (it.fails, it.unknown))).unzip();
        Self {
            holds: Set::union(excluded).complement(),
            fails: Set::union(fails),
            unknown: Set::union(unknown),
        }
    }
}
