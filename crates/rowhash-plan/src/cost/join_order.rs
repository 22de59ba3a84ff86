//! Join ordering: every bushy order for a few relations, greedy pairing for many.

use std::rc::Rc;

use rowhash_core::Result;
use rowhash_expr::Expr;

use super::join_graph::{Flattened, JoinGraph, Set};
use super::node::{Candidates, Node};
use super::{JoinSpec, Planner};
use crate::logical::{JoinKind, Plan};

/// The search grows as 3^n, and beyond this would take longer than most queries.
const EXHAUSTIVE_RELATIONS_MAX: usize = 9;

impl Planner<'_> {
    pub(super) fn joins(&mut self, plan: Plan) -> Result<Candidates> {
        let mut flattened = Flattened::of(plan);
        let last = flattened.hold_back_failing(&self.estimator);
        self.needed.extend(last.iter().flat_map(|(condition, _)| condition.columns()));
        let untried = last.iter().filter(|(_, is_tried)| !is_tried).map(|(condition, _)| condition.clone());
        let kept = self.estimator.selectivity(&Expr::and(untried))?;
        let graph = JoinGraph::new(flattened, self)?;
        let joined = self.exhaustively(&graph).unwrap_or_else(|| self.greedily(&graph));
        let last: Vec<Expr> = last.into_iter().map(|(condition, _)| condition).collect();
        Ok(if last.is_empty() { joined } else { joined.map(|node| Node::filter(node, last.clone(), kept)) })
    }

    /// Compares every pair of rows.
    pub(super) fn join_as_written(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        on: Vec<Expr>,
    ) -> Result<Candidates> {
        let (left, right) = (self.candidates(left)?, self.candidates(right)?);
        let rows = left.cheapest().rows.max(right.cheapest().rows);
        let spec = Rc::new(JoinSpec { kind, equalities: Vec::new(), residual: on, null_aware: false, rows });
        let mut joined = Candidates::default();
        spec.choices(left.cheapest(), right.cheapest(), self, &mut |node| joined.add(node));
        Ok(joined)
    }

    /// Considers no product, and so finds nothing if one is needed.
    fn exhaustively(&self, graph: &JoinGraph) -> Option<Candidates> {
        let count = Some(graph.relations.len()).filter(|&count| count <= EXHAUSTIVE_RELATIONS_MAX)?;
        let mut best = vec![Candidates::default(); 1 << count];
        for set in 1..best.len() {
            if set.is_power_of_two() {
                best[set] = graph.relations[set.ilog2() as usize].candidates.clone();
                continue;
            }
            let mut joined = Candidates::default();
            let subsets =
                std::iter::successors(Some(set), |subset| Some((subset - 1) & set).filter(|&next| next != 0));
            for (left, right) in subsets.skip(1).map(|left| (left, set ^ left)) {
                let (sets, inputs) = ([left as Set, right as Set], [&best[left], &best[right]]);
                if !inputs.iter().any(|input| input.is_empty())
                    && graph.may_join(sets[0], sets[1])
                    && graph.connects(sets[0], sets[1])
                    && graph.is_guarded(sets[0], sets[1])
                {
                    graph.join(sets, inputs, self, &mut joined);
                }
            }
            best[set] = joined;
        }
        best.pop().filter(|whole| !whole.is_empty())
    }

    /// Joins the pair with the smallest result until one is left, leaving products for last.
    fn greedily(&self, graph: &JoinGraph) -> Candidates {
        let relations = graph.relations.iter().enumerate();
        let mut parts: Vec<(Set, Candidates)> =
            relations.map(|(at, r)| (1 << at, r.candidates.clone())).collect();
        while parts.len() > 1 {
            let sets = || parts.iter().map(|(set, _)| *set);
            let pairs = || {
                sets()
                    .flat_map(|a| sets().map(move |b| (a, b)))
                    .filter(|&(a, b)| a != b && graph.may_join(a, b))
            };
            let smallest = |pairs: &mut dyn Iterator<Item = (Set, Set)>| {
                pairs.map(|(a, b)| (graph.rows(a | b), a | b)).min_by(|a, b| a.0.total_cmp(&b.0))
            };
            let connected = || pairs().filter(|&(a, b)| graph.connects(a, b));
            let (_, both) = smallest(&mut connected().filter(|&(a, b)| graph.is_guarded(a, b)))
                .or_else(|| smallest(&mut connected()))
                .or_else(|| smallest(&mut pairs()))
                .expect("the order as written is always possible");
            let pair: Vec<_> = parts.extract_if(.., |(set, _)| *set & both != 0).collect();
            let mut joined = Candidates::default();
            for [(left, left_input), (right, right_input)] in [[&pair[0], &pair[1]], [&pair[1], &pair[0]]] {
                if graph.may_join(*left, *right) {
                    graph.join([*left, *right], [left_input, right_input], self, &mut joined);
                }
            }
            parts.push((both, joined));
        }
        parts.remove(0).1
    }
}
