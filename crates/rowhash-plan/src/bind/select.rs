//! Whole queries: WITH, then one SELECT or a set operation, then the order and the limit.
//!
//! Invariant: the order and the limit stay beside the plan until it is known whether they shape the
//! answer or only pick the rows of an inner query.

mod clauses;
mod items;
mod recursive;
mod reuse;
mod sample;
mod sets;
mod with;

use rowhash_core::exact::Extension;
use rowhash_core::{ColumnId, DataType, Result, TableDef};
use rowhash_expr::{Comparison, Expr, build};
use rowhash_sql::ast::{self, Body, RowRange, Top, TopSize};

pub use self::recursive::LastRound;
pub use self::sets::{compatible, widened};
pub use self::with::With;
use super::{At, Binder, Computed, limits};
use crate::logical::{Columns, Limit, LimitSize, Plan, Query, SortKey};
use crate::window::Window;

pub const COLUMNS_MAX: usize = TableDef::COLUMNS_MAX;

pub struct Selected {
    pub plan: Plan,
    pub outputs: Vec<Output>,
    pub order: Vec<SortKey>,
    limit: Option<Limit>,
}

pub struct Output {
    pub column: ColumnId,
    /// Its name, or else the text of its expression.
    pub title: String,
    pub named: bool,
    /// From a TITLE phrase. It heads the column in the answer, but does not name it.
    heading: Option<String>,
    /// A bare NULL, whose column is an INTEGER only for want of a better type.
    untyped: bool,
}

impl Output {
    pub fn expr(&self, columns: &Columns) -> Expr {
        if self.untyped { build::null() } else { columns.expr(self.column) }
    }
}

impl Selected {
    /// The rows as a set: the order matters only to TOP.
    pub fn unordered(self) -> (Plan, Vec<Output>) {
        match self.limit {
            Some(limit) => (Plan::Top { input: self.plan.into(), order: self.order, limit }, self.outputs),
            None => (self.plan, self.outputs),
        }
    }
}

fn size_of_limit(size: TopSize) -> LimitSize {
    match size {
        TopSize::Rows(rows) => LimitSize::Rows(rows),
        TopSize::Percent(percent) => LimitSize::Percent(percent),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn query(mut self, query: &'a ast::Query) -> Result<Query> {
        let Selected { plan, outputs, order, limit } = self.select(query)?;
        let outputs = outputs
            .into_iter()
            .map(|output| {
                (output.column, output.heading.filter(|_| !self.ignores_titles).unwrap_or(output.title))
            })
            .collect();
        Ok(Query { plan, outputs, order, limit, amp: None, columns: self.columns, shared: self.shared })
    }

    /// A subquery or derived table.
    pub(super) fn inner_select(&mut self, query: &'a ast::Query) -> Result<(Plan, Vec<Output>)> {
        if let Some(first) = query.order_by.first().filter(|_| !query.is_limited()) {
            self.extension(Extension::OrderInSubquery, first.expr.at)?;
        }
        self.inner(query.at, |binder| binder.select(query)).map(Selected::unordered)
    }

    pub(super) fn select(&mut self, query: &'a ast::Query) -> Result<Selected> {
        limits::check(query.order_by.len(), COLUMNS_MAX, "keys", query.at)?;
        let outer_blocks = self.blocks.len();
        self.declare_with(&query.with)?;
        let mut selected = match &query.body {
            Body::Select(select) => self.one_select(select, &query.order_by, None)?,
            _ => self.set_operation(query)?,
        };
        self.blocks.truncate(outer_blocks);
        if let Some(range) = query.range {
            self.keep_range(&mut selected, range)?;
        }
        self.spent.check_height(&selected.plan, query.at)?;
        Ok(selected)
    }

    fn keep_top(&mut self, Selected { plan, order, limit, .. }: &mut Selected, top: &'a Top) -> Result<()> {
        match top {
            &Top::Fixed { size, with_ties } => {
                *limit = Some(Limit { size: size_of_limit(size), with_ties: with_ties && !order.is_empty() });
            }
            // One plan serves every value of a parameter, so the size cannot be part of it.
            Top::Parameter(written) => {
                let (rows, number) = (self.expr(written)?, self.number_rows(plan, Vec::new(), order.clone()));
                let is_kept =
                    build::compare(Comparison::Le, self.columns.expr(number), rows).at(written.at)?;
                *plan = plan.take().filter(vec![is_kept]);
            }
        }
        Ok(())
    }

    fn keep_range(&mut self, selected: &mut Selected, range: RowRange) -> Result<()> {
        let RowRange { skipped, rows, with_ties } = range;
        let Selected { plan, order, limit, .. } = selected;
        *limit = rows.map(|rows| Limit {
            size: LimitSize::Rows(rows.saturating_add(skipped)),
            with_ties: with_ties && !order.is_empty(),
        });
        if skipped == 0 {
            return Ok(());
        }
        if let Some(limit) = limit.take() {
            *plan = Plan::Top { input: plan.take().into(), order: order.clone(), limit };
        }
        let number = self.number_rows(plan, Vec::new(), order.clone());
        let skipped = build::number_literal(&skipped.to_string())?;
        *plan = plan.take().filter(vec![build::compare(Comparison::Gt, self.columns.expr(number), skipped)?]);
        Ok(())
    }

    /// Adds a column that counts the rows of each partition from 1.
    fn number_rows(&mut self, plan: &mut Plan, partition: Vec<ColumnId>, order: Vec<SortKey>) -> ColumnId {
        let number = self.columns.add("row number", DataType::BigInt);
        *plan =
            Plan::Window { input: plan.take().into(), window: Window::row_number(partition, order, number) };
        number
    }

    /// The keys that sort on `column`. NULL sorts lowest, so the other placing takes a key of its own.
    pub(super) fn sort_keys(
        &mut self,
        column: ColumnId,
        descending: bool,
        nulls_first: Option<bool>,
        computed: &mut Computed,
    ) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        if nulls_first == Some(descending) {
            let is_null = build::is_null(self.columns.expr(column));
            keys.push(SortKey { column: self.column_for(is_null, None, computed)?, descending });
        }
        keys.push(SortKey { column, descending });
        Ok(keys)
    }
}
