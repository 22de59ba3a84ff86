//! JOIN with ON, USING or NATURAL.
//!
//! Invariant: ON sees only the tables of its own join, and whatever it needs is known before an outer
//! join decides which rows have no match.

use rowhash_core::{Code, ColumnId, Result};
use rowhash_expr::{Comparison, Expr, build};
use rowhash_sql::ast::{self, JoinCondition, Name};

use crate::bind::scope::{Relation, find_column};
use crate::bind::subquery::{Subquery, join_subqueries};
use crate::bind::{At, Binder, Computed};
use crate::logical::{JoinKind, Plan};
use crate::walk::ColumnSet;

struct Side {
    plan: Plan,
    /// The places of its relations in the block.
    relations: std::ops::Range<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn join(&mut self, join: &'a ast::Join) -> Result<Plan> {
        let (left, right) = (self.side(&join.left)?, self.side(&join.right)?);
        self.join_sides(join, left, right)
    }

    fn side(&mut self, table: &'a ast::TableExpr) -> Result<Side> {
        let start = self.block().relations.len();
        Ok(Side { plan: self.table_expr(table)?, relations: start..self.block().relations.len() })
    }

    fn join_sides(&mut self, join: &'a ast::Join, left: Side, right: Side) -> Result<Plan> {
        self.block().hidden = left.relations.start;
        let (mut merged, mut computed) = (Vec::new(), Computed::new());
        let mut using = |binder: &mut Self, names: &[Name]| -> Result<Vec<Expr>> {
            let equalities = names.iter().map(|name| {
                let (a, b) = (binder.merge_column(&left, name)?, binder.merge_column(&right, name)?);
                let value = match join.kind {
                    ast::JoinKind::Full => build::coalesce(vec![a.clone(), b.clone()]).at(name.at)?,
                    ast::JoinKind::Right => b.clone(),
                    _ => a.clone(),
                };
                merged.push((name.text.clone(), binder.column_for(value, Some(&name.text), &mut computed)?));
                build::compare(Comparison::Eq, a, b).at(name.at)
            });
            equalities.collect()
        };
        let on = match &join.condition {
            JoinCondition::Cross => Vec::new(),
            JoinCondition::On(on) => self.on_clause(on)?,
            JoinCondition::Using(names) => using(self, names)?,
            JoinCondition::Natural(at) => {
                let names = self.common_names(&left, &right, *at)?;
                using(self, &names)?
            }
        };
        let start = left.relations.start;
        let plan = self.joined(join.kind, left, right, on)?;
        let block = self.block();
        block.hidden = 0;
        if !merged.is_empty() {
            block.inputs.extend(merged.iter().map(|&(_, id)| id));
            block.relations.insert(start, Relation::new(String::new(), None, merged));
        }
        Ok(plan.compute(computed))
    }

    fn common_names(&mut self, left: &Side, right: &Side, at: ast::Position) -> Result<Vec<Name>> {
        let (relations, mut common) = (&self.block().relations, Vec::new());
        for (text, _) in relations[left.relations.clone()].iter().flat_map(Relation::starred) {
            let name = Name { text: text.clone(), at };
            if find_column(&relations[right.relations.clone()], &name)?.is_some() {
                common.push(name);
            }
        }
        Ok(common)
    }

    /// The column of USING on one side. From now on only a qualified name reaches it.
    fn merge_column(&mut self, side: &Side, name: &Name) -> Result<Expr> {
        let relations = &mut self.block().relations[side.relations.clone()];
        let Some((relation, place)) = find_column(relations, name)? else {
            let message = format!("column {name} must be on both sides of the join, and in USING only once");
            return Err(name.at.error(Code::NoSuchColumn, message));
        };
        relations[relation].merged.push(place);
        let id = relations[relation].columns[place].1;
        self.require_readable(id, name.at)?;
        Ok(self.columns.expr(id))
    }

    fn joined(&mut self, kind: ast::JoinKind, left: Side, right: Side, on: Vec<Expr>) -> Result<Plan> {
        let mut subqueries = self.take_subqueries();
        let (kind, left, right) = match kind {
            ast::JoinKind::Inner => (JoinKind::Inner, left, right),
            ast::JoinKind::Left => (JoinKind::Left, left, right),
            ast::JoinKind::Right => (JoinKind::Left, right, left),
            ast::JoinKind::Full => (JoinKind::Full, left, right),
        };
        if subqueries.is_empty() {
            return Ok(left.plan.join(kind, right.plan, on));
        }
        if kind == JoinKind::Inner {
            let pairs = left.plan.join(kind, right.plan, Vec::new());
            return Ok(self.join_used(pairs, &mut subqueries, &on)?.filter(on));
        }
        self.guard(&mut subqueries, &on.iter().collect::<Vec<_>>(), &ColumnSet::default())?;
        self.outer_join(kind, left.plan, right.plan, subqueries, on)
    }

    /// A subquery goes on the side that it uses. If it uses both, the right side is filtered for each
    /// left row, as a correlated subquery is.
    fn outer_join(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        subqueries: Vec<Subquery>,
        on: Vec<Expr>,
    ) -> Result<Plan> {
        let mut sides = [right, left].map(|plan| (plan.outputs(), plan));
        let mut of_both = Vec::new();
        for subquery in subqueries {
            let needs = subquery.needs();
            let has_all =
                |columns: &ColumnSet| needs.iter().all(|&id| columns.contains(&id) || self.is_outer(id));
            match sides.iter_mut().find(|(columns, _)| has_all(columns)) {
                Some((columns, plan)) => {
                    columns.insert(subquery.result);
                    *plan = join_subqueries(plan.take(), [subquery]);
                }
                None => of_both.push(subquery),
            }
        }
        let [(right_ids, right), (left_ids, left)] = sides;
        let Some(at) = of_both.first().map(|subquery| subquery.at) else {
            return Ok(left.join(kind, right, on));
        };
        if kind == JoinKind::Left {
            return Ok(left.join(kind, join_subqueries(right, of_both).filter(on), Vec::new()));
        }
        // A full join is the left join, and the right rows that match nothing.
        let mut ids: Vec<ColumnId> = left_ids.iter().chain(&right_ids).copied().collect();
        ids.sort();
        let left = self.template(left, left_ids, at)?;
        let right = self.template(right, right_ids.iter().copied(), at)?;
        let matches = |side: &Plan| join_subqueries(side.clone(), of_both.clone()).filter(on.clone());
        let values = |keeps_left: bool| {
            let value = |&id: &ColumnId| {
                if keeps_left || right_ids.contains(&id) { self.columns.expr(id) } else { self.null_like(id) }
            };
            ids.iter().map(value).collect()
        };
        let branches = vec![
            (left.clone().join(JoinKind::Left, matches(&right), Vec::new()), values(true)),
            (right.join(JoinKind::Anti, matches(&left), Vec::new()), values(false)),
        ];
        self.union_of_templates(branches, &ids, at)
    }
}
