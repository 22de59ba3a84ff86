//! A tree of joins, flattened into relations and the conditions between them.
//!
//! Inner joins can go in any order. The right side of any other join is a *dependent* relation: it
//! is joined alone, as the right side, once the relations that its conditions name are present.

mod build;
mod flatten;

use std::rc::Rc;

use rowhash_core::ColumnId;
use rowhash_expr::{Expr, Op};

pub use self::flatten::Flattened;
use super::Planner;
use super::join_choice::{Equality, JoinSpec};
use super::node::{Candidates, Node};
use crate::logical::JoinKind;

/// One bit for each relation.
pub type Set = u128;

pub struct JoinGraph {
    pub relations: Vec<Relation>,
    /// Columns that inner joins make equal.
    classes: Vec<Vec<Operand>>,
    predicates: Vec<Predicate>,
    /// Pairs of relations joined on several columns, and by how much those are not independent.
    correlations: Vec<([usize; 2], f64)>,
    guards: Vec<Guard>,
}

/// A join key that can fail, such as text that is compared with a number.
struct Guard {
    /// The relations that it is computed from, and those that it is compared with.
    own: Set,
    other: Set,
    /// The relations whose joins may drop the rows on which it would fail.
    first: Set,
}

pub struct Relation {
    pub candidates: Candidates,
    /// What joining it multiplies the row count by, before any condition.
    factor: f64,
    dependent: Option<Dependent>,
}

struct Dependent {
    kind: JoinKind,
    on: Vec<Predicate>,
    /// The equalities of a mark's test, when `on` has none.
    test_keys: Vec<Predicate>,
    required: Set,
}

struct Predicate {
    condition: Expr,
    relations: Set,
    selectivity: f64,
    /// Present if it is an equality that could be a join key.
    operands: Option<[Operand; 2]>,
}

#[derive(Clone)]
struct Operand {
    relations: Set,
    column: ColumnId,
    /// How to compute `column`, unless it is there already.
    definition: Option<Expr>,
    domain: f64,
    /// The rows of its relation, which bound the values it really has.
    rows: f64,
}

pub fn members(set: Set) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

impl JoinGraph {
    /// The rows of a set's join, whatever the order.
    pub fn rows(&self, set: Set) -> f64 {
        let mut log_rows: f64 = members(set).map(|at| self.relations[at].factor.ln()).sum();
        for class in &self.classes {
            let domains =
                class.iter().filter(|operand| operand.relations & set != 0).map(|operand| operand.domain);
            let (product, least) =
                domains.fold((1.0, f64::MAX), |(product, least), d| (product * d, least.min(d)));
            log_rows -= (product / least).clamp(1.0, f64::MAX).ln();
        }
        let mut corrected: Set = 0;
        for &([earlier, later], factor) in &self.correlations {
            if set >> earlier & set >> later & !(corrected >> later) & 1 == 1 {
                corrected |= 1 << later;
                log_rows += factor.ln();
            }
        }
        log_rows += self
            .predicates
            .iter()
            .filter(|p| p.relations & !set == 0)
            .map(|p| p.selectivity.ln())
            .sum::<f64>();
        log_rows.exp().clamp(1.0, 1e30)
    }

    fn dependent(&self, set: Set) -> Option<&Dependent> {
        self.relations[set.trailing_zeros() as usize].dependent.as_ref().filter(|_| set.is_power_of_two())
    }

    /// Whether `left` may be joined to `right`, in that order.
    pub fn may_join(&self, left: Set, right: Set) -> bool {
        self.dependent(left).is_none()
            && self.dependent(right).is_none_or(|right| right.required & !left == 0)
    }

    /// Whether joining them computes no key that can fail before the joins that could come first.
    pub fn is_guarded(&self, left: Set, right: Set) -> bool {
        self.guards.iter().all(|&Guard { own, other, first }| {
            [[left, right], [right, left]]
                .iter()
                .all(|[a, b]| own & !a != 0 || other & !b != 0 || first & !a == 0)
        })
    }

    /// Whether something other than a product would join them.
    pub fn connects(&self, left: Set, right: Set) -> bool {
        let spans = |set: Set| set & left != 0 && set & right != 0;
        self.dependent(right).is_some()
            || self
                .classes
                .iter()
                .any(|class| spans(class.iter().fold(0, |all, operand| all | operand.relations)))
            || self.predicates.iter().any(|p| spans(p.relations) && p.relations & !(left | right) == 0)
    }

    /// Adds to `joined` the ways to join two sets, given each one's candidates.
    pub fn join(&self, sets: [Set; 2], inputs: [&Candidates; 2], planner: &Planner, joined: &mut Candidates) {
        let [left, right] = sets;
        let input_rows = inputs.map(|input| input.cheapest().rows);
        let (rows, dependent) = (self.rows(left | right), self.dependent(right));
        // A condition on a dependent relation alone holds only after its join.
        let is_new = |p: &&Predicate| {
            p.relations & !(left | right) == 0
                && p.relations & !left != 0
                && (p.relations & !right != 0 || dependent.is_some())
                || dependent.is_some_and(|dependent| dependent.kind == JoinKind::Full)
        };
        let new: Vec<&Predicate> = self.predicates.iter().filter(is_new).collect();
        let (kind, on, after) = match dependent {
            Some(dependent) => (dependent.kind.clone(), dependent.on.iter().collect(), new),
            None => (JoinKind::Inner, new, Vec::new()),
        };

        let (mut equalities, mut residual, mut computed) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        let mut add = |sides: [Vec<&Operand>; 2], nulls_equal| {
            let domains = sides.each_ref().map(|side| side.iter().map(|o| o.domain).fold(f64::MAX, f64::min));
            let domain = domains[0].max(domains[1]);
            let values = |side: usize| {
                sides[side].iter().map(|o| o.rows).fold(domains[side].min(input_rows[side]), f64::min)
            };
            for (side, operands) in sides.iter().enumerate() {
                computed[side]
                    .extend(operands.iter().filter_map(|o| Some((o.column, o.definition.clone()?))));
            }
            let pass = [values(1) / domain, values(0) / domain];
            equalities.push(Equality {
                sides: sides.map(|side| side.iter().map(|o| o.column).collect()),
                nulls_equal,
                pass,
                domain,
            });
        };
        for class in &self.classes {
            let sides = sets
                .map(|set| class.iter().filter(|operand| operand.relations & set != 0).collect::<Vec<_>>());
            if sides.iter().all(|side| !side.is_empty()) {
                add(sides, false);
            }
        }
        let test_keys = dependent.map_or(&[][..], |dependent| &dependent.test_keys);
        for predicate in on.into_iter().chain(test_keys) {
            match predicate.key(sets) {
                Some([a, b]) => add([vec![a], vec![b]], predicate.condition.op == Op::NotDistinct),
                None => residual.push(predicate.condition.clone()),
            }
        }

        // A merge join on one of several equalities tries every pair that shares that one's value.
        if equalities.len() > 1 {
            for equality in &mut equalities {
                equality.domain =
                    equality.domain.min(planner.estimator.effective_values(equality.sides[1][0]));
            }
        }

        let kept: f64 = after.iter().map(|predicate| predicate.selectivity).product();
        let null_aware = !test_keys.is_empty();
        let spec = Rc::new(JoinSpec { kind, equalities, residual, null_aware, rows: rows / kept.max(1e-9) });
        let with_keys = |side: usize| {
            let keys = &computed[side];
            inputs[side].iter().map(move |node| {
                if keys.is_empty() { node.clone() } else { Node::compute(node, keys.clone(), 1.5) }
            })
        };
        let after: Vec<Expr> = after.iter().map(|predicate| predicate.condition.clone()).collect();
        for (left, right) in
            with_keys(0).flat_map(|left| with_keys(1).map(move |right| (left.clone(), right)))
        {
            let mut offer = |node: Rc<Node>| {
                joined.add(if after.is_empty() { node } else { Node::filter(&node, after.clone(), kept) });
            };
            planner.nested_joins(&spec, &left, &right).into_iter().for_each(&mut offer);
            spec.choices(&left, &right, planner, &mut offer);
        }
    }
}

impl Predicate {
    /// The left and right operands, if this equates one of `sets` with the other.
    fn key(&self, [left, right]: [Set; 2]) -> Option<[&Operand; 2]> {
        let [a, b] = self.operands.as_ref()?;
        [[a, b], [b, a]].into_iter().find(|[a, b]| a.relations & !left == 0 && b.relations & !right == 0)
    }
}
