//! The physical plan: numbered steps, each of which fills a spool.
//!
//! A step is fused: batches go from its input through all its operators without being stored. It is
//! run in morsels, each a row-hash range of one AMP.
//!
//! Invariant: an operator sees only its own AMP's rows and duplicated spools. Rows cross between
//! AMPs only as a step's [`Placement`].

mod split;

use std::sync::Arc;

use rowhash_core::hash::RowHasher;
use rowhash_core::table::{ROW_KEY, ROW_UNIQUENESS, entry_lock};
use rowhash_core::{AmpMap, ColumnId, TableDef, Value, Vector};
use rowhash_expr::Expr;
use serde::{Deserialize, Serialize};

pub use self::split::{Fate, Heavy, Split};
use crate::bands::Level;
use crate::logical::{Aggregate, Columns, JoinKind, Limit, LimitSize, SortKey};
use crate::walk::equal_columns;
use crate::window::{Contenders, Window};
use crate::{JoinMethod, Listing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// In the order they first run. The last one's placement is [`Placement::Answer`].
    pub steps: Vec<Step>,
    /// The answer's columns and their titles.
    pub outputs: Vec<(ColumnId, String)>,
    pub columns: Arc<Columns>,
    pub amp_map: Arc<AmpMap>,
    /// Whether it was planned for rows on several nodes. Only then may they share it.
    pub is_spread: bool,
}

impl Program {
    /// Every access to a table, in the order of the steps.
    pub fn tables(&self) -> impl Iterator<Item = &TableAccess> {
        self.steps.iter().flat_map(Step::inputs).filter_map(|input| match &input.relation {
            Relation::Table(access) => Some(access),
            _ => None,
        })
    }

    /// The same in no order, to be changed.
    pub fn tables_mut(&mut self) -> Vec<&mut TableAccess> {
        let mut inputs = Vec::new();
        for step in &mut self.steps {
            let mut operators: Vec<_> = step.operators.iter_mut().collect();
            for feed in &mut step.feeds {
                inputs.push(&mut feed.input);
                operators.extend(&mut feed.operators);
            }
            for operator in operators {
                if let Operator::Join(join) = operator {
                    inputs.push(&mut join.right);
                }
            }
        }
        let accesses = inputs.into_iter().filter_map(|input| match &mut input.relation {
            Relation::Table(access) => Some(access),
            _ => None,
        });
        accesses.collect()
    }

    /// The answer's ORDER BY and TOP.
    pub fn order(&self) -> (&[SortKey], Option<Limit>) {
        match self.steps.last().map(|step| &step.placement) {
            Some(Placement::Answer { order, limit }) => (order, *limit),
            _ => unreachable!("the last step makes the answer"),
        }
    }

    /// A copy that can be run, with literals for the parameters.
    #[must_use]
    pub fn with_parameters(&self, values: &[Value]) -> Self {
        let mut program = self.clone();
        let mut exprs: Vec<&mut Expr> = Vec::new();
        for step in &mut program.steps {
            let mut operators: Vec<_> = step.operators.iter_mut().collect();
            for feed in &mut step.feeds {
                exprs.extend(feed.input.exprs_mut());
                operators.extend(&mut feed.operators);
            }
            for operator in operators {
                match operator {
                    Operator::Filter(conditions) => exprs.extend(conditions),
                    Operator::Compute(columns) => exprs.extend(columns.iter_mut().map(|(_, expr)| expr)),
                    Operator::Join(join) => {
                        exprs.extend(
                            join.right.exprs_mut().chain(&mut join.residual).chain(join.kind.test_mut()),
                        );
                    }
                    Operator::Rename(_)
                    | Operator::Aggregate(_)
                    | Operator::Top(..)
                    | Operator::Window(..)
                    | Operator::Contenders(_)
                    | Operator::Number(..)
                    | Operator::Sample(_) => {}
                }
            }
        }
        exprs
            .into_iter()
            .filter(|expr| expr.has_parameters())
            .for_each(|expr| *expr = expr.with_parameters(values));
        program
    }
}

/// The position of the step that fills the spool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpoolId(pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// There are several for a union, whose rows all go on through `operators` without being stored.
    pub feeds: Vec<Feed>,
    /// Whether the feeds are tables that are hashed alike, so that a morsel can be one hash range of them all.
    pub aligned: bool,
    pub operators: Vec<Operator>,
    /// What the spool keeps.
    pub columns: Vec<ColumnId>,
    pub placement: Placement,
    pub single_amp: bool,
    pub estimated_rows: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    pub input: Input,
    /// Those that only this feed's rows pass. A step's only feed has none.
    pub operators: Vec<Operator>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub relation: Relation,
    pub conditions: Vec<Expr>,
    pub key_filters: Vec<KeyFilter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Relation {
    OneRow,
    /// Each column comes with its position in the listing. Only the coordinator reads it, so it is not sent.
    Values(#[serde(skip)] Arc<Listing>, Vec<(ColumnId, usize)>),
    Table(TableAccess),
    Spool(SpoolId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableAccess {
    pub table: Arc<TableDef>,
    pub alias: String,
    /// Each column with its position in the table.
    pub columns: Vec<(ColumnId, usize)>,
    /// Limits the access to the row hash of this primary index value, or to that of the row with this value in
    /// a unique secondary index. The input's conditions still compare the value itself.
    pub index_value: Option<Vec<Expr>>,
    pub via: Option<Via>,
    /// The table's partitioning by rows.
    pub levels: Arc<[Level]>,
}

/// The secondary index that an access uses, with its number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Via {
    /// One entry names the row. Before the program runs, that is read and `row_hash` is filled in.
    Unique { number: u16, subtable: Arc<TableDef>, row_hash: Option<u32> },
    /// The access is to the index's subtable.
    Entries { number: u16, base: Arc<TableDef>, purpose: Purpose },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The entries have every column that is needed.
    Covering,
    /// Those that meet the conditions lead to their rows.
    RowIds,
    /// Those that meet another relation's rows do.
    NestedJoin,
}

impl TableAccess {
    /// The table that users know, and whose locks cover the access.
    pub fn base(&self) -> &Arc<TableDef> {
        if let Some(Via::Entries { base, .. }) = &self.via { base } else { &self.table }
    }

    pub fn index_hasher(&self) -> RowHasher {
        let hashed = if let Some(Via::Unique { subtable, .. }) = &self.via { subtable } else { &self.table };
        RowHasher::new(hashed.primary_index.columns.iter().map(|&at| hashed.columns[at].data_type))
    }

    /// The index value as one row, once the parameters are known.
    pub fn key(&self) -> Option<Vec<Vector>> {
        let field = |field: &Expr| Some(Vector::repeat(field.as_literal()?, field.data_type.layout(), 1));
        self.index_value.as_ref()?.iter().map(field).collect()
    }

    /// The one row hash that the access is limited to, once the parameters are known. Until an entry has named a
    /// row, it is that entry's lock.
    pub fn row_hash(&self) -> Option<u32> {
        let hash = self.key().map(|key| self.index_hasher().hash(&key)[0])?;
        Some(match self.via {
            Some(Via::Unique { number, row_hash, .. }) => row_hash.unwrap_or(entry_lock(hash, number)),
            _ => hash,
        })
    }

    pub fn column_at(&self, position: usize) -> Option<ColumnId> {
        self.columns.iter().find(|(_, at)| *at == position).map(|(id, _)| *id)
    }
}

/// Drops rows early whose `column` is not among the values of `key` in an earlier spool. A later
/// join would drop them anyway, so the filter may let any row through. In a plan for several nodes the spool
/// is duplicated, or else the rows reach that join without changing AMP.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyFilter {
    pub column: ColumnId,
    pub spool: SpoolId,
    pub key: ColumnId,
    /// Present if the spool is expected to have nearly every value. It then filters only if it turns out to have
    /// fewer rows than this.
    pub rows_max: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operator {
    Filter(Vec<Expr>),
    Compute(Vec<(ColumnId, Expr)>),
    Join(Box<Join>),
    Aggregate(Aggregation),
    /// With the columns that it keeps.
    Top(Top, Vec<ColumnId>),
    /// Keeps only these columns. Each is a new id and then the old one.
    Rename(Vec<(ColumnId, ColumnId)>),
    /// With the columns of its input that it keeps. Each partition is whole in one morsel.
    Window(Window, Vec<ColumnId>),
    Contenders(Contenders),
    /// Gives each row a BIGINT, under all of these ids.
    Number(Numbering, Vec<ColumnId>),
    /// Comes straight after an input without conditions, whose rows can therefore be counted beforehand.
    Sample(Sample),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Numbering {
    /// From 1 over all AMPs, without gaps, in no order.
    Consecutive,
    Random,
    /// The number of the AMP that has the row.
    Amp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub sizes: Vec<LimitSize>,
    pub with_replacement: bool,
    pub sample_id: ColumnId,
}

/// Joins the rows in flight, as the left side, to a table or spool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub method: JoinMethod,
    /// A table only for a merge join.
    pub right: Input,
    /// For a merge join, exactly the columns that both sides are hashed on.
    pub keys: Vec<JoinKey>,
    pub residual: Vec<Expr>,
    /// The keys come from a mark's test, so a pair with a NULL key may still make the mark NULL.
    pub null_aware: bool,
    /// The columns of each side that the residual or a later operator reads.
    pub left_columns: Vec<ColumnId>,
    pub right_columns: Vec<ColumnId>,
}

impl Join {
    /// The left side's uniqueness value, if each left row names one row of a table by its ID.
    pub fn row_id(&self) -> Option<ColumnId> {
        let (Relation::Table(access), [key]) = (&self.right.relation, &self.keys[..]) else { return None };
        let own =
            access.column_at(ROW_UNIQUENESS).filter(|_| access.column_at(ROW_KEY) == Some(key.right))?;
        self.residual
            .iter()
            .filter_map(equal_columns)
            .find_map(|[left, right]| (right == own).then_some(left))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: ColumnId,
    pub right: ColumnId,
    pub nulls_equal: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregation {
    pub keys: Vec<ColumnId>,
    pub aggregates: Vec<Aggregate>,
    pub phase: Phase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Top {
    pub order: Vec<SortKey>,
    pub limit: Limit,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Shrinks whatever rows a worker meets; a later step finishes the job. Always a step's last operator.
    Partial,
    /// All the rows that belong together are in one morsel, as they were stored.
    Local,
    /// They are in one morsel because an exchange brought them there.
    Global,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    /// Rows stay in their morsel.
    Local,
    /// Rows stay on their AMP, and nothing relies on which of them are together.
    Loose,
    /// Ends a round of a recursion, as [`Self::Loose`] does. If the round made rows, they replace those in
    /// `seed`, and the steps that depend on that spool run again. In the end this spool has the rows of the
    /// seed and of every round.
    Round {
        seed: SpoolId,
    },
    /// Each row goes to the AMP that owns the hash of `key`; with no key, all go to one AMP.
    Hashed {
        key: Vec<ColumnId>,
        /// Whether to sort by row hash, for a merge join.
        sorted: bool,
        /// Whether the rows are known to be on those AMPs already.
        in_place: bool,
        /// For a join, the rows that go elsewhere.
        split: Option<Split>,
    },
    Duplicated,
    /// Each AMP sorts its rows, and they are merged on the way to the client.
    Answer {
        order: Vec<SortKey>,
        limit: Option<Limit>,
    },
}

impl Placement {
    /// Whether rows go to other AMPs.
    pub fn moves(&self) -> bool {
        matches!(self, Self::Duplicated | Self::Hashed { in_place: false, .. })
            || self.split().is_some_and(|split| split.has(Fate::Duplicated))
    }

    pub fn split(&self) -> Option<&Split> {
        if let Self::Hashed { split, .. } = self { split.as_ref() } else { None }
    }

    pub fn is_sorted(&self) -> bool {
        matches!(self, Self::Hashed { sorted: true, .. })
    }
}

impl Input {
    fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let index_value =
            if let Relation::Table(access) = &mut self.relation { access.index_value.as_mut() } else { None };
        index_value.into_iter().flatten().chain(&mut self.conditions)
    }
}

impl Step {
    /// The operators of each feed, and then the step's own.
    pub fn all_operators(&self) -> impl Iterator<Item = &Operator> {
        self.feeds.iter().flat_map(|feed| &feed.operators).chain(&self.operators)
    }

    /// What the step reads: its own inputs, then the right side of each join.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        let right_sides = self.all_operators().filter_map(Operator::as_join).map(|join| &join.right);
        self.feeds.iter().map(|feed| &feed.input).chain(right_sides)
    }

    pub fn spools_used(&self) -> impl Iterator<Item = SpoolId> {
        let read = self.inputs().flat_map(|input| {
            let read = if let Relation::Spool(spool) = input.relation { Some(spool) } else { None };
            input.key_filters.iter().map(|filter| filter.spool).chain(read)
        });
        read.chain(if let Placement::Round { seed } = self.placement { Some(seed) } else { None })
    }

    /// Whether this is the last step, and its rows can go to the client as they come.
    pub fn is_streamed(&self) -> bool {
        matches!(&self.placement, Placement::Answer { order, limit: None } if order.is_empty())
    }

    /// Whether all the rows of one hash must pass through the step's own operators in one morsel.
    pub fn needs_whole_hashes(&self) -> bool {
        self.placement == Placement::Local || self.operators.iter().any(Operator::needs_whole_hashes)
    }
}

impl Operator {
    pub fn as_join(&self) -> Option<&Join> {
        if let Self::Join(join) = self { Some(join) } else { None }
    }

    pub fn needs_whole_hashes(&self) -> bool {
        match self {
            // Subtotals of distinct values add up only if no two workers meet the same value.
            Self::Aggregate(Aggregation { phase, aggregates, .. }) => {
                *phase != Phase::Partial || aggregates.iter().any(|aggregate| aggregate.distinct)
            }
            Self::Top(top, _) => top.phase != Phase::Partial,
            Self::Join(join) => join.kind == JoinKind::Full,
            Self::Window(..) => true,
            Self::Filter(_)
            | Self::Contenders(_)
            | Self::Compute(_)
            | Self::Rename(_)
            | Self::Number(..)
            | Self::Sample(_) => false,
        }
    }
}

impl Program {
    /// The steps that run again in each round of the recursion that `last` ends. Others between its seed
    /// and `last` do not depend on the rounds, and run once.
    pub fn repeated_steps(&self, seed: SpoolId, last: usize) -> Vec<usize> {
        let mut repeated = Vec::new();
        for at in seed.0 + 1..=last {
            if self.steps[at]
                .spools_used()
                .any(|used| used == seed || repeated.binary_search(&used.0).is_ok())
            {
                repeated.push(at);
            }
        }
        repeated
    }

    /// For each spool, the last step that needs it.
    pub fn last_uses(&self) -> Vec<usize> {
        self.last_uses_in(0..self.steps.len())
    }

    /// The same, if the steps run in another order.
    pub fn last_uses_in(&self, order: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut last_uses = vec![0; self.steps.len()];
        for at in order {
            let users = match self.steps[at].placement {
                Placement::Round { seed } => self.repeated_steps(seed, at),
                _ => vec![at],
            };
            users
                .into_iter()
                .flat_map(|user| self.steps[user].spools_used())
                .for_each(|spool| last_uses[spool.0] = at);
        }
        last_uses
    }
}
