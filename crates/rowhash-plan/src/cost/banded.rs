//! What the bands of a clustered table save a scan, and cost a merge join.

use rowhash_core::{Clustering, Result, Value};
use rowhash_expr::{Expr, Op};

use super::Planner;
use crate::bands::Bands;
use crate::steps::TableAccess;

impl Planner<'_> {
    /// How many of `stored` rows lie in the bands that `conditions` reach, and how many bands that is on each AMP.
    pub(super) fn in_reach(
        &self,
        access: &TableAccess,
        conditions: &[Expr],
        stored: f64,
    ) -> Result<(f64, f64)> {
        if access.table.clustering.is_none() {
            return Ok((stored, 1.0));
        }
        let amps = self.estimator.catalog.amp_map().of(&access.table).amps().count() as f64;
        let all = access.band_count(self.estimator.table_rows(&access.table) / amps);
        let own = access
            .narrowing(conditions)
            .filter(|it| it.columns().into_iter().all(|id| access.is_banded_by(id)));
        let own = Vec::from_iter(own.cloned());
        let Some(bands) = Bands::reached(access, own.iter().cloned().map(with_any_constants)) else {
            return Ok((stored, all));
        };
        let total: f64 = access.table.level_codes().iter().map(|level| level.count() as f64).product();
        let kept = match bands.partition_count() {
            // No sample has the derived columns.
            Some(count) if !own.iter().any(Expr::has_parameters) && uses_band_key(access, &own) => {
                count as f64 / total
            }
            _ => self.estimator.selectivity(&Expr::and(own))?,
        };
        // The bands at either end are read whole, and hashes scatter neighbouring values.
        let is_hashed = matches!(access.table.clustering, Some(Clustering::Hash(_)));
        let pieces = if is_hashed { bands.key_count().max(1) as f64 } else { 1.0 };
        let read = (kept * all + pieces).min(all);
        Ok((stored * read / all, read))
    }
}

fn uses_band_key(access: &TableAccess, conditions: &[Expr]) -> bool {
    let key = access.columns.iter().find(|&&(_, at)| access.table.band_column() == Some(at));
    key.is_some_and(|(id, _)| conditions.iter().any(|condition| condition.columns().contains(id)))
}

/// Only the form of a condition tells whether it will rule bands out, so NULL can stand for each parameter.
fn with_any_constants(mut condition: Expr) -> Expr {
    condition.replace(&mut |part| {
        let is_open =
            part.has_parameters() && part.columns().is_empty() && !matches!(part.op, Op::And | Op::Or);
        is_open.then(|| Expr::literal(Value::Null, part.data_type))
    });
    condition
}
