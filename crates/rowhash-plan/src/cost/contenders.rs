//! Finds the windows of which QUALIFY keeps only the first rows of each partition.

use rowhash_core::Value;
use rowhash_expr::{Comparison, Expr, Op};

use super::Planner;
use crate::window::{Contenders, Window, WindowFunction};

/// A filter costs more than it saves on fewer rows, or if it must remember more of each partition.
const ROWS_MIN: f64 = 10_000.0;
const WANTED_MAX: i128 = 256;
/// It pays if a partition has so many rows for each that is wanted.
const ROWS_PER_WANTED_MIN: f64 = 3.0;
/// Before an exchange each worker meets all the partitions, and only a part of each.
const SCATTERED_ROWS_PER_WANTED_MIN: f64 = 32.0;
const SCATTERED_WANTED_MAX: f64 = 100_000.0;

impl Planner<'_> {
    /// The filter for a window over so many `rows`. It goes after the exchange if it says that they are together.
    pub(super) fn contenders(
        &self,
        window: &Window,
        conditions: &[Expr],
        rows: f64,
        is_together: bool,
    ) -> Option<Contenders> {
        use WindowFunction::{DenseRank, Rank, RowNumber};
        // These depend only on the rows before.
        let only_ranks =
            window.calls.iter().all(|call| matches!(call.function, RowNumber | Rank | DenseRank));
        if !only_ranks || window.reset.is_some() || rows < ROWS_MIN || self.settings.unoptimized {
            return None;
        }
        let (wanted, is_dense) = conditions.iter().filter_map(|condition| wanted(window, condition)).min()?;
        let all_wanted = self.estimator.groups(&window.partition, rows) * wanted as f64;
        let pays_early = all_wanted <= SCATTERED_WANTED_MAX.min(rows / SCATTERED_ROWS_PER_WANTED_MIN);
        (all_wanted * ROWS_PER_WANTED_MIN <= rows).then_some(Contenders {
            partition: window.partition.clone(),
            key: *window.order.first()?,
            rows: wanted,
            is_dense,
            is_together: is_together || !pays_early,
        })
    }
}

/// The greatest rank that `condition` lets through, and whether that is a dense one.
fn wanted(window: &Window, condition: &Expr) -> Option<(usize, bool)> {
    let (Op::Compare(comparison), [rank, bound]) = (&condition.op, &condition.args[..]) else { return None };
    if rank.data_type.scale() != Some(0) || bound.data_type.scale() != Some(0) {
        return None;
    }
    // In exact mode a rank is cast to INTEGER.
    let rank = if let Op::Cast(_) = rank.op { &rank.args[0] } else { rank };
    let call = window.calls.iter().find(|call| rank.as_column() == Some(call.output))?;
    let wanted = match (comparison, bound.as_literal()?) {
        (Comparison::Eq | Comparison::Le, &Value::Exact(bound)) => bound,
        (Comparison::Lt, &Value::Exact(bound)) => bound - 1,
        _ => return None,
    };
    let is_ordered = call.peer_keys > 0 || call.function == WindowFunction::RowNumber;
    (is_ordered && (1..=WANTED_MAX).contains(&wanted))
        .then_some((wanted as usize, call.function == WindowFunction::DenseRank))
}
