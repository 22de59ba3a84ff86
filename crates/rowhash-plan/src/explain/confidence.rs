//! How far the estimate of each spool's size can be trusted, in Teradata's four levels.
//!
//! Invariant: a step is no surer than anything that it reads, unless it makes one total.

use std::fmt;

use foldhash::HashMap;
use rowhash_core::ColumnId;
use rowhash_core::collected::Subject;
use rowhash_expr::{Comparison, Expr, Op};

use crate::Catalog;
use crate::steps::{Input, Join, Operator, Phase, Placement, Program, Relation, Step, TableAccess, Via};
use crate::walk::{equal_columns, same_value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// It is a guess.
    No,
    /// One side of a join is known only by the other's primary index.
    IndexJoin,
    /// It rests on a sample, or on distinct counts and the hope that values are even and independent.
    Low,
    /// The rows have been counted.
    High,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::No => "no confidence",
            Self::IndexJoin => "index join confidence",
            Self::Low => "low confidence",
            Self::High => "high confidence",
        })
    }
}

struct Judge<'a> {
    catalog: &'a dyn Catalog,
    /// For each column that has the values of a stored one: its table, and its position there.
    stored: HashMap<ColumnId, (&'a TableAccess, usize)>,
    of_spools: Vec<Confidence>,
}

impl Confidence {
    pub fn of_steps(program: &Program, catalog: &dyn Catalog) -> Vec<Self> {
        let columns = program
            .tables()
            .flat_map(|access| access.columns.iter().map(move |&(id, at)| (id, (access, at))));
        let mut judge = Judge { catalog, stored: columns.collect(), of_spools: Vec::new() };
        for step in &program.steps {
            let confidence = judge.step(step);
            judge.of_spools.push(confidence);
        }
        judge.of_spools
    }
}

impl Judge<'_> {
    fn step(&mut self, step: &Step) -> Confidence {
        let mut least = Confidence::High;
        for feed in &step.feeds {
            let read = self.input(&feed.input);
            least = least.min(self.operators(read, &feed.operators));
        }
        let made = self.operators(least, &step.operators);
        if matches!(step.placement, Placement::Round { .. }) { Confidence::No } else { made }
    }

    fn input(&self, input: &Input) -> Confidence {
        let conditions = &input.conditions[..];
        let (read, is_sampled) = match &input.relation {
            Relation::Spool(spool) => (self.of_spools[spool.0], false),
            Relation::Table(access) if access.index_value.is_some() && access.table.primary_index.unique => {
                return Confidence::High;
            }
            Relation::Table(TableAccess { via: Some(Via::Unique { .. }), .. }) => return Confidence::High,
            _ => (Confidence::High, true),
        };
        let fixed = |condition: &Expr| match (&condition.op, &condition.args[..]) {
            (Op::Compare(Comparison::Eq), [column, value]) if value.columns().is_empty() => {
                column.as_column()
            }
            _ => None,
        };
        read.min(match conditions.iter().map(fixed).collect::<Option<Vec<_>>>() {
            _ if conditions.is_empty() => Confidence::High,
            Some(ids) if self.are_counted(&ids) => Confidence::High,
            _ if is_sampled => Confidence::Low,
            _ => self.conditions(conditions),
        })
    }

    /// A condition on one table is tried on its sample.
    fn conditions(&self, conditions: &[Expr]) -> Confidence {
        let is_sampled = |condition: &Expr| self.table_of(&condition.columns()).is_some();
        if conditions.iter().all(is_sampled) { Confidence::Low } else { Confidence::No }
    }

    fn operators(&mut self, mut confidence: Confidence, operators: &[Operator]) -> Confidence {
        for operator in operators {
            confidence = match operator {
                Operator::Filter(conditions) => confidence.min(self.conditions(conditions)),
                Operator::Join(join) => confidence.min(self.input(&join.right)).min(self.join(join)),
                Operator::Aggregate(it) if it.keys.is_empty() && it.phase != Phase::Partial => {
                    Confidence::High
                }
                Operator::Aggregate(it) if it.keys.is_empty() || self.are_counted(&it.keys) => confidence,
                Operator::Aggregate(it) if it.keys.iter().all(|id| self.stored.contains_key(id)) => {
                    confidence.min(Confidence::Low)
                }
                Operator::Aggregate(_) => Confidence::No,
                Operator::Rename(columns) => {
                    columns.iter().for_each(|&(id, old)| self.follow(id, Some(old)));
                    confidence
                }
                Operator::Compute(columns) => {
                    columns.iter().for_each(|(id, expr)| self.follow(*id, same_value(expr)));
                    confidence
                }
                _ => confidence,
            };
        }
        confidence
    }

    fn follow(&mut self, id: ColumnId, from: Option<ColumnId>) {
        let origin = from.and_then(|old| self.stored.get(&old)).copied();
        self.stored.extend(origin.map(|origin| (id, origin)));
    }

    fn join(&self, join: &Join) -> Confidence {
        let is_indexed =
            |id| self.stored.get(&id).is_some_and(|(access, at)| access.table.primary_index.columns == [*at]);
        let keys = join.keys.iter().map(|key| match [key.left, key.right] {
            ids if ids.iter().all(|id| self.stored.contains_key(id)) => Confidence::Low,
            ids if ids.into_iter().any(is_indexed) => Confidence::IndexJoin,
            _ => Confidence::No,
        });
        // A merge join has its other equalities among these.
        let is_key = |condition: &Expr| {
            equal_columns(condition).is_some_and(|ids| ids.iter().all(|id| self.stored.contains_key(id)))
        };
        let others = join.residual.iter().map(|it| if is_key(it) { Confidence::Low } else { Confidence::No });
        keys.chain(others).min().unwrap_or(if join.kind.is_existence() {
            Confidence::No
        } else {
            Confidence::High
        })
    }

    /// The one access whose stored columns these are.
    fn table_of(&self, ids: &[ColumnId]) -> Option<&TableAccess> {
        let (access, _) = self.stored.get(ids.first()?)?;
        let is_its = |id| self.stored.get(id).is_some_and(|(other, _)| std::ptr::eq(*other, *access));
        ids.iter().all(is_its).then_some(*access)
    }

    /// Whether there are current statistics on just these columns, from all the rows.
    fn are_counted(&self, ids: &[ColumnId]) -> bool {
        let Some(TableAccess { table, .. }) = self.table_of(ids) else { return false };
        let subjects = Vec::from_iter(ids.iter().map(|id| Subject::Column(self.stored[id].1)));
        let collected = self.catalog.collected(table.id);
        collected.as_ref().and_then(|collected| collected.find(&subjects)).is_some_and(|statistic| {
            statistic.sample_percent.is_none()
                && statistic.counts.is_current(self.catalog.stats(table.id).rows)
        })
    }
}
