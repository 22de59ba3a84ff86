//! Proves that a condition is true of every row of which some others are.
//!
//! Invariant: it may miss a proof, and never makes a false one.

use std::cmp::Ordering;

use rowhash_core::{Collation, ColumnId, Value};
use rowhash_expr::{Comparison, Expr, Op};

use crate::rewrite::conditions::rejects_nulls;
use crate::walk::{ColumnSet, equal_columns, equivalence_classes};

pub struct Known<'a> {
    facts: Vec<&'a Expr>,
    /// The columns that the facts make equal.
    pub classes: Vec<Vec<ColumnId>>,
}

/// A comparison of a value with a constant, or with any of several.
struct Test<'a> {
    subject: &'a Expr,
    comparison: Comparison,
    constants: &'a [Value],
    collation: Collation,
}

impl<'a> Known<'a> {
    pub fn new(facts: impl IntoIterator<Item = &'a Expr>) -> Self {
        let facts = Vec::from_iter(facts);
        Self { classes: equivalence_classes(facts.iter().copied().filter_map(equal_columns)), facts }
    }

    pub fn implies(&self, wanted: &Expr) -> bool {
        match wanted.op {
            Op::And => wanted.args.iter().all(|part| self.implies(part)),
            Op::Or if wanted.args.iter().any(|branch| self.implies(branch)) => true,
            _ => {
                equal_columns(wanted).is_some_and(|[a, b]| self.are_equal(a, b))
                    || self.facts.iter().any(|fact| self.follows(fact, wanted))
            }
        }
    }

    fn are_equal(&self, a: ColumnId, b: ColumnId) -> bool {
        self.classes.iter().any(|class| class.contains(&a) && class.contains(&b))
    }

    fn follows(&self, fact: &Expr, wanted: &Expr) -> bool {
        match (&fact.op, &wanted.op) {
            _ if fact == wanted => true,
            (Op::Or, _) => fact.args.iter().all(|branch| self.follows(branch, wanted)),
            (_, Op::And) => wanted.args.iter().all(|part| self.follows(fact, part)),
            (_, Op::Or) if wanted.args.iter().any(|branch| self.follows(fact, branch)) => true,
            (Op::And, _) => fact.args.iter().any(|part| self.follows(part, wanted)),
            (_, Op::Not) if wanted.args[0].op == Op::IsNull => wanted.args[0].args[0]
                .as_column()
                .is_some_and(|id| rejects_nulls(fact, &ColumnSet::from_iter([id]))),
            (Op::Compare(a), Op::Compare(b))
                if a.flipped() == *b && fact.args.iter().rev().eq(&wanted.args) =>
            {
                true
            }
            _ => Test::of(fact)
                .zip(Test::of(wanted))
                .is_some_and(|(fact, wanted)| self.narrows(&fact, &wanted)),
        }
    }

    fn narrows(&self, fact: &Test, wanted: &Test) -> bool {
        // Equal texts can be told apart by a stricter collation.
        let columns = fact.subject.as_column().zip(wanted.subject.as_column());
        let is_twin = columns.is_some_and(|(a, b)| self.are_equal(a, b))
            && fact.collation == fact.subject.data_type.collation();
        if fact.collation != wanted.collation || !(fact.subject == wanted.subject || is_twin) {
            return false;
        }
        let holds = |own: &Value, other: &Value| {
            let order = match (own, other) {
                (Value::Exact(a), Value::Exact(b)) => Some(a.cmp(b)),
                (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
                (Value::Text(a), Value::Text(b)) => Some(fact.collation.compare(a, b)),
                _ => None,
            };
            // The subject is less than, equal to or greater than `own`. That bounds how it stands to `other`.
            order.is_some_and(|order| {
                let outcomes = |side: Ordering| match (side, order) {
                    (Ordering::Equal, only) | (only, Ordering::Equal) => vec![only],
                    _ if side == order => vec![side],
                    _ => SIDES.to_vec(),
                };
                let sides = SIDES.into_iter().filter(|&side| admits(fact.comparison, side));
                sides.flat_map(outcomes).all(|outcome| admits(wanted.comparison, outcome))
            })
        };
        fact.constants.iter().all(|own| wanted.constants.iter().any(|other| holds(own, other)))
    }
}

const SIDES: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];

fn admits(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Le => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Ge => order.is_ge(),
    }
}

impl<'a> Test<'a> {
    fn of(condition: &'a Expr) -> Option<Self> {
        let (subject, comparison, constant) = match (&condition.op, &condition.args[..]) {
            (Op::InList(constants), [subject]) => {
                let collation = subject.data_type.collation();
                return Some(Self { subject, comparison: Comparison::Eq, constants, collation });
            }
            (Op::Compare(comparison), [a, b]) if b.as_literal().is_some() => (a, *comparison, b),
            (Op::Compare(comparison), [a, b]) => (b, comparison.flipped(), a),
            _ => return None,
        };
        let constants = std::slice::from_ref(constant.as_literal()?);
        let collation = subject.data_type.collation().with(constant.data_type.collation());
        subject.data_type.hashes_like(constant.data_type).then_some(Self {
            subject,
            comparison,
            constants,
            collation,
        })
    }
}
