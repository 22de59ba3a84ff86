//! The logical plan: what a query means, before anything is decided about how to run it.
//!
//! Invariant: each [`ColumnId`] is made in exactly one place. A node passes on all the columns of
//! its input unless it says otherwise, so there is no projection; pruning drops what nobody uses.

use std::sync::Arc;

use crate::Listing;
use crate::window::Window;
use rowhash_core::{Attributes, ColumnId, DataType, TableDef};
use rowhash_expr::{Comparison, Expr, Op};
use serde::{Deserialize, Serialize};

/// The position of a scan's BIGINT column that holds each row's [`rowhash_core::RowAddress`].
pub const ROW_ADDRESS: usize = usize::MAX;

#[derive(Clone, Debug)]
pub enum Plan {
    /// One row with no columns: a SELECT without FROM.
    OneRow,
    /// Each column comes with its position in the table.
    Scan { table: Arc<TableDef>, alias: String, columns: Vec<(ColumnId, usize)> },
    /// A result that is computed once and read in several places. Each column comes with its id there.
    Shared { number: usize, columns: Vec<(ColumnId, ColumnId)> },
    /// Keeps rows for which every condition is true.
    Filter { input: Box<Plan>, conditions: Vec<Expr> },
    /// Adds columns; each may use those before it.
    Compute { input: Box<Plan>, columns: Vec<(ColumnId, Expr)> },
    /// As bound, `right` may use columns of `left` or of enclosing queries; unnesting removes that.
    Join { kind: JoinKind, left: Box<Plan>, right: Box<Plan>, on: Vec<Expr> },
    /// Passes on only the keys, under the same ids, and the aggregates. With no keys there is
    /// always one row.
    Aggregate { input: Box<Plan>, keys: Vec<ColumnId>, aggregates: Vec<Aggregate> },
    /// The first rows in an order.
    Top { input: Box<Plan>, order: Vec<SortKey>, limit: Limit },
    /// Rows given outright. Each column comes with its position in the listing.
    Values { listing: Arc<Listing>, columns: Vec<(ColumnId, usize)> },
    /// UNION ALL. Passes on only `columns`. Each comes with its id in every input, where it has the same type.
    Union { inputs: Vec<Plan>, columns: Vec<(ColumnId, Vec<ColumnId>)> },
    /// Adds a column for each call.
    Window { input: Box<Plan>, window: Window },
    /// Disjoint random samples. `sample_id` is an INTEGER that counts them from 1.
    Sample { input: Box<Plan>, sizes: Vec<LimitSize>, with_replacement: bool, sample_id: ColumnId },
    /// The rows of `seed`, and those of `step` run again and again until it gives none. Passes on only
    /// `columns`. Each comes with its ids in the seed and in the step, where it has the same type.
    Recursive { number: usize, seed: Box<Plan>, step: Box<Plan>, columns: Vec<(ColumnId, [ColumnId; 2])> },
    /// In the step of the `Recursive` with this number, the rows that the last round added. Each column
    /// comes with its position in that node's columns.
    LastRound { number: usize, columns: Vec<(ColumnId, usize)> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    /// A right join is a left join with the sides exchanged.
    Left,
    Full,
    /// A left join for which a second match is an error: a scalar subquery.
    Single,
    /// Left rows that have a match.
    Semi,
    /// Left rows that have none.
    Anti,
    /// Each left row once, with a BOOLEAN `mark`. Without a `test` it says whether there is a match:
    /// EXISTS. With one it is the three-valued OR of the test over the matches: IN and ANY.
    Mark {
        mark: ColumnId,
        test: Option<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub output: ColumnId,
    pub function: AggregateFunction,
    /// `None` only for COUNT(*).
    pub argument: Option<ColumnId>,
    pub distinct: bool,
}

/// AVG is bound as a SUM divided by a COUNT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AggregateFunction {
    Count,
    /// Keeps its argument's scale, and fails if the total does not fit the output column's type.
    Sum,
    Min,
    Max,
    /// Adds up partial counts, so no rows give 0.
    SumCounts,
    /// The value of a column that is the same throughout each group.
    AnyValue,
}

/// NULL sorts lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    pub column: ColumnId,
    pub descending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub size: LimitSize,
    /// Also keeps the rows that sort equal to the last one.
    pub with_ties: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LimitSize {
    Rows(u64),
    /// Of the input, rounded up.
    Percent(f64),
}

/// A whole SELECT.
#[derive(Clone, Debug)]
pub struct Query {
    pub plan: Plan,
    /// What [`Plan::Shared`] numbers. Each uses only those before it, and no outer column.
    pub shared: Vec<Plan>,
    /// The result's columns and their titles. A column may appear twice.
    pub outputs: Vec<(ColumnId, String)>,
    pub order: Vec<SortKey>,
    pub limit: Option<Limit>,
    /// An output that the plan does not make: the number of the AMP on which each row ends up.
    pub amp: Option<ColumnId>,
    pub columns: Columns,
}

/// The type and attributes of every column of a plan, and a name for EXPLAIN to call it by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Columns(Vec<(String, DataType, Option<Arc<Attributes>>)>);

impl Columns {
    pub fn add(&mut self, name: impl Into<String>, data_type: DataType) -> ColumnId {
        self.add_with(name, data_type, None)
    }

    pub fn add_with(
        &mut self,
        name: impl Into<String>,
        data_type: DataType,
        attributes: Option<Arc<Attributes>>,
    ) -> ColumnId {
        self.0.push((name.into(), data_type, attributes));
        ColumnId(self.0.len() as u32 - 1)
    }

    /// A new column with the name, type and attributes of `like`.
    pub fn add_like(&mut self, like: ColumnId) -> ColumnId {
        let (name, data_type, attributes) = self.0[like.0 as usize].clone();
        self.add_with(name, data_type, attributes)
    }

    /// A new column for the values of `expr`, which is also its name.
    pub fn add_computed(&mut self, expr: &Expr) -> ColumnId {
        let name = expr.display(&|id| self.name(id).to_owned()).to_string();
        self.add(name, expr.data_type)
    }

    pub fn name(&self, id: ColumnId) -> &str {
        &self.0[id.0 as usize].0
    }

    pub fn data_type(&self, id: ColumnId) -> DataType {
        self.0[id.0 as usize].1
    }

    pub fn attributes(&self, id: ColumnId) -> Option<Arc<Attributes>> {
        self.0[id.0 as usize].2.clone()
    }

    pub fn expr(&self, id: ColumnId) -> Expr {
        Expr { attributes: self.attributes(id), ..Expr::column(id, self.data_type(id)) }
    }

    /// `a = b`, for columns whose types hash alike.
    pub fn equality(&self, a: ColumnId, b: ColumnId, nulls_equal: bool) -> Expr {
        let op = if nulls_equal { Op::NotDistinct } else { Op::Compare(Comparison::Eq) };
        Expr::condition(op, vec![self.expr(a), self.expr(b)])
    }
}

impl Plan {
    #[must_use]
    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { Self::Filter { input: self.into(), conditions } }
    }

    #[must_use]
    pub fn compute(self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() { self } else { Self::Compute { input: self.into(), columns } }
    }

    #[must_use]
    pub fn join(self, kind: JoinKind, right: Self, on: Vec<Expr>) -> Self {
        Self::Join { kind, left: self.into(), right: right.into(), on }
    }

    #[must_use]
    pub fn aggregate(self, keys: Vec<ColumnId>, aggregates: Vec<Aggregate>) -> Self {
        Self::Aggregate { input: self.into(), keys, aggregates }
    }
}
