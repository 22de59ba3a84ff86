//! Builds a join graph: plans each leaf, and estimates what each condition between leaves keeps.

use foldhash::HashMap;
use rowhash_core::{ColumnId, Result};
use rowhash_expr::{Expr, Op};

use super::flatten::Flattened;
use super::{Dependent, Guard, JoinGraph, Operand, Predicate, Relation, Set, members};
use crate::cost::Planner;
use crate::cost::node::Candidates;
use crate::logical::{JoinKind, Plan};
use crate::rewrite::conditions::{conjuncts, implied_on, is_hazardous};
use crate::rewrite::push_down;
use crate::walk::{ColumnSet, equal_columns, equality, equivalence_classes, groups_as_compared, uses_only};

const UNMATCHED_GUESS: f64 = 0.5;

impl JoinGraph {
    pub fn new(flattened: Flattened, planner: &mut Planner) -> Result<Self> {
        let Flattened { mut leaves, dependents, mut conditions } = flattened;
        let outputs: Vec<ColumnSet> = leaves.iter().map(Plan::outputs).collect();
        let is_full = dependents.iter().flatten().any(|(kind, ..)| *kind == JoinKind::Full);
        let inner_leaves: Vec<usize> =
            (0..leaves.len()).filter(|&at| dependents[at].is_none() && !is_full).collect();
        // No join will apply a condition on one leaf alone. Those left are tentative, or were above a full join.
        for &at in &inner_leaves {
            let own: Vec<Expr> =
                conditions.extract_if(.., |condition| uses_only(condition, &outputs[at])).collect();
            if !own.is_empty() {
                leaves[at] = push_down(leaves[at].take(), own);
            }
        }
        let mut owners: HashMap<ColumnId, usize> = HashMap::default();
        for (at, dependent) in dependents.iter().enumerate() {
            owners.extend(outputs[at].iter().map(|&id| (id, at)));
            if let Some((kind, on, _)) = dependent {
                planner.needed.extend(on.iter().chain(kind.test()).flat_map(Expr::columns));
                owners.extend(if let JoinKind::Mark { mark, .. } = kind { Some((*mark, at)) } else { None });
            }
        }
        planner.needed.extend(conditions.iter().flat_map(Expr::columns));

        let is_inner = |id: &ColumnId| inner_leaves.contains(&owners[id]);
        let joins_columns = |c: &Expr| equal_columns(c).is_some_and(|pair| pair.iter().all(is_inner));
        let (equalities, others): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().partition(joins_columns);
        let mut classes = equivalence_classes(equalities.iter().filter_map(equal_columns));

        // Each leaf is filtered by what the conditions between leaves imply for it alone.
        let mut selectivities =
            others.iter().map(|c| planner.estimator.selectivity(c)).collect::<Result<Vec<f64>>>()?;
        // No sample has the NULLs that an outer join adds.
        for (condition, selectivity) in others.iter().zip(&mut selectivities) {
            if condition.op == Op::IsNull && !condition.columns().iter().all(is_inner) {
                *selectivity = selectivity.max(UNMATCHED_GUESS);
            }
        }
        for &at in &inner_leaves {
            let leaf = &mut leaves[at];
            let mut implied = Vec::new();
            for (condition, selectivity) in
                others.iter().zip(&mut selectivities).filter(|(c, _)| c.op == Op::Or)
            {
                if let Some(own) = implied_on(condition, &outputs[at]) {
                    *selectivity = (*selectivity / planner.estimator.selectivity(&own)?).min(1.0);
                    implied.extend(conjuncts(own));
                }
            }
            for class in &mut classes {
                let own: Vec<ColumnId> = class.iter().copied().filter(|id| owners[id] == at).collect();
                implied.extend(own.windows(2).map(|pair| planner.columns.equality(pair[0], pair[1], false)));
                class.retain(|id| !own.iter().skip(1).any(|repeat| repeat == id));
            }
            if !implied.is_empty() {
                *leaf = push_down(leaf.take(), implied);
            }
        }

        let candidates =
            leaves.into_iter().map(|leaf| planner.candidates(leaf)).collect::<Result<Vec<_>>>()?;
        let rows = candidates.iter().map(|candidates| candidates.cheapest().rows).collect();
        let mut builder = Builder { planner, owners, rows };
        let mut relations = Vec::new();
        for (at, (candidates, dependent)) in candidates.into_iter().zip(dependents).enumerate() {
            relations.push(match dependent {
                Some((kind, on, left)) => builder.dependent(at, candidates, kind, on, left)?,
                None => Relation { candidates, factor: builder.rows[at], dependent: None },
            });
        }
        let mut operand = |id, class: &[ColumnId]| {
            let operand = builder.operand(&builder.planner.columns.expr(id));
            let others = class.iter().copied().filter(|&other| other != id);
            Operand {
                domain: builder.planner.estimator.domain_among(id, others).unwrap_or(operand.domain),
                ..operand
            }
        };
        let classes =
            classes.iter().map(|class| class.iter().map(|&id| operand(id, class)).collect()).collect();
        let predicates =
            others.into_iter().zip(selectivities).map(|(c, kept)| builder.predicate(c, kept)).collect();
        let mut graph = Self { relations, classes, predicates, correlations: Vec::new(), guards: Vec::new() };
        graph.guards = graph.find_guards();
        graph.correlations = graph.find_correlations(builder.planner);
        Ok(graph)
    }

    fn find_guards(&self) -> Vec<Guard> {
        let (hazardous, safe): (Vec<_>, Vec<_>) =
            self.predicates.iter().partition(|p| is_hazardous(&p.condition));
        let classes =
            self.classes.iter().map(|class| class.iter().fold(0, |all, operand| all | operand.relations));
        let filtering = self.relations.iter().enumerate().filter_map(|(at, relation)| {
            let dependent =
                relation.dependent.as_ref().filter(|d| matches!(d.kind, JoinKind::Semi | JoinKind::Anti))?;
            Some(dependent.required | 1 << at)
        });
        let classes: Vec<Set> = classes.collect();
        let links: Vec<Set> = safe.iter().map(|p| p.relations).chain(filtering).collect();
        let mut guards = Vec::new();
        for [a, b] in hazardous.iter().filter_map(|predicate| predicate.operands.as_ref()) {
            for [own, other] in [[a, b], [b, a]]
                .into_iter()
                .filter(|[own, _]| own.definition.as_ref().is_some_and(is_hazardous))
            {
                let usable = classes
                    .iter()
                    .map(|class| class & !other.relations)
                    .chain(links.iter().copied().filter(|link| link & other.relations == 0));
                let mut first = own.relations;
                while let Some(link) = usable.clone().find(|link| link & first != 0 && link & !first != 0) {
                    first |= link;
                }
                guards.push(Guard { own: own.relations, other: other.relations, first });
            }
        }
        guards
    }

    /// Unless they have been counted, a key of several columns is taken to have as many values as the smaller of
    /// its two tables has rows.
    fn find_correlations(&self, planner: &Planner) -> Vec<([usize; 2], f64)> {
        let mut found = Vec::new();
        for pair in
            (0..self.relations.len()).flat_map(|later| (0..later).map(move |earlier| [earlier, later]))
        {
            let shared: Vec<[&Operand; 2]> = self
                .classes
                .iter()
                .filter_map(|class| {
                    let [a, b] = pair.map(|at| class.iter().find(|operand| operand.relations == 1 << at));
                    Some([a?, b?])
                })
                .collect();
            if shared.len() > 1 {
                let domains = shared.iter().map(|[a, b]| a.domain.max(b.domain));
                let stored =
                    shared[0].iter().map(|o| planner.estimator.stored_rows(o.column).unwrap_or(o.rows));
                let key = |side: usize| Vec::from_iter(shared.iter().map(|pair| pair[side].column));
                let counted =
                    [0, 1].into_iter().filter_map(|side| planner.estimator.counted_values(&key(side)));
                let values = counted.reduce(f64::max).unwrap_or_else(|| stored.fold(f64::MAX, f64::min));
                let values = domains.clone().fold(values, f64::max);
                found.push((pair, (domains.product::<f64>() / values).max(1.0)));
            }
        }
        found
    }
}

struct Builder<'a, 'b> {
    planner: &'a mut Planner<'b>,
    owners: HashMap<ColumnId, usize>,
    rows: Vec<f64>,
}

impl Builder<'_, '_> {
    fn relations_of(&self, expr: &Expr) -> Set {
        expr.columns().iter().fold(0, |set, id| set | 1 << self.owners[id])
    }

    fn operand(&mut self, expr: &Expr) -> Operand {
        let relations = self.relations_of(expr);
        let (column, definition) = match expr.as_column() {
            Some(column) => (column, None),
            None => {
                let column = self.planner.columns.add_computed(expr);
                self.planner.estimator.define(column, expr);
                (column, Some(expr.clone()))
            }
        };
        let rows = members(relations).map(|at| self.rows[at]).product();
        Operand {
            relations,
            column,
            definition,
            domain: self.planner.estimator.domain(column).unwrap_or(rows),
            rows,
        }
    }

    fn predicate(&mut self, condition: Expr, selectivity: f64) -> Predicate {
        let operands = equality(&condition).filter(|operands| {
            let [a, b] = operands.map(|operand| self.relations_of(operand));
            a != 0 && b != 0 && a & b == 0
        });
        let operands = operands.map(|operands| operands.map(|operand| self.operand(operand)));
        Predicate {
            relations: self.relations_of(&condition),
            selectivity: selectivity.max(1e-12),
            operands,
            condition,
        }
    }

    fn predicates(&mut self, conditions: Vec<Expr>) -> Result<Vec<Predicate>> {
        let estimated = |condition: Expr| {
            let kept = self.planner.estimator.selectivity(&condition)?;
            Ok(self.predicate(condition, kept))
        };
        conditions.into_iter().map(estimated).collect()
    }

    fn dependent(
        &mut self,
        at: usize,
        mut candidates: Candidates,
        kind: JoinKind,
        on: Vec<Expr>,
        left: Set,
    ) -> Result<Relation> {
        let sets = [left, 1 << at];
        let named = on.iter().chain(kind.test()).fold(0, |set, condition| set | self.relations_of(condition));
        // Neither a scalar subquery nor a condition may raise an error for a row that the other joins would drop.
        let goes_last = matches!(kind, JoinKind::Single | JoinKind::Full)
            || on.iter().chain(kind.test()).any(is_hazardous);
        let required = if goes_last { left } else { named & left };
        let mut on = self.predicates(on)?;
        if on.iter().any(|p| p.key(sets).is_some() && self.planner.estimator.is_key_enough(&p.condition)) {
            // As a key it would be computed for every row, and not only for those with a partner.
            on.iter_mut().filter(|p| is_hazardous(&p.condition)).for_each(|p| p.operands = None);
        }
        let keys: Vec<[&Operand; 2]> = on.iter().filter_map(|predicate| predicate.key(sets)).collect();
        let mut test_keys = self.predicates(
            kind.test().filter(|_| keys.is_empty()).map_or(Vec::new(), |t| conjuncts(t.clone())),
        )?;
        test_keys
            .retain(|predicate| predicate.key(sets).is_some() && predicate.condition.op != Op::NotDistinct);

        let rows = self.rows[at];
        let domain = keys.iter().map(|[a, b]| a.domain.max(b.domain)).fold(1.0, f64::max);
        let key_columns: Vec<ColumnId> = keys.iter().map(|[_, own]| own.column).collect();
        let values = self.planner.estimator.groups(&key_columns, rows);
        let matched = (values / domain).min(1.0) * if keys.len() < on.len() { 0.8 } else { 1.0 };
        let factor = match kind {
            JoinKind::Semi => matched,
            JoinKind::Anti => (1.0 - matched).max(0.1),
            JoinKind::Left | JoinKind::Full => {
                let others: f64 =
                    on.iter().filter(|p| p.key(sets).is_none()).map(|p| p.selectivity).product();
                (rows * others / domain.max(values)).max(1.0)
            }
            _ => 1.0,
        };
        // Where only existence matters, repeated keys need not travel.
        let type_of = |operand: &Operand| self.planner.columns.data_type(operand.column);
        let reads_only_keys = keys.len() == on.len()
            && keys.iter().all(|[other, own]| {
                own.definition.is_none() && groups_as_compared(type_of(own), type_of(other))
            });
        if kind.is_existence()
            && kind.test().is_none()
            && reads_only_keys
            && !keys.is_empty()
            && rows > 3.0 * values
        {
            let input = candidates.cheapest().clone();
            candidates.add_alternative(self.planner.distinct(&input, key_columns));
        }
        Ok(Relation { candidates, factor, dependent: Some(Dependent { kind, on, test_keys, required }) })
    }
}
