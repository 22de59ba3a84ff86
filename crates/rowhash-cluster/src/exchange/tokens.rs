//! Has DataFusion's hash send a packet to the node that our own hash has chosen.
//!
//! A shuffle can go only by DataFusion's hash of a column. That column holds a *token*: an integer which that
//! hash is known to send to the wanted task. Tokens are found in each process and never stored.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;

const CANDIDATES_AT_ONCE: u64 = 256;

/// What a shuffle hashes.
pub fn key() -> Vec<Arc<dyn PhysicalExpr>> {
    vec![Arc::new(Column::new("token", 0))]
}

/// One for each task.
pub fn find(tasks: usize) -> Result<Arc<[u64]>> {
    let mut partitioner = BatchPartitioner::new_hash_partitioner(key(), tasks, Time::new())?;
    let (mut tokens, mut first) = (vec![None; tasks], 0);
    while tokens.contains(&None) {
        let candidates = UInt64Array::from_iter_values(first..first + CANDIDATES_AT_ONCE);
        let batch = RecordBatch::try_from_iter([("token", Arc::new(candidates) as _)])?;
        partitioner.partition(batch, |task, batch| {
            tokens[task].get_or_insert(batch.column(0).as_primitive::<UInt64Type>().value(0));
            Ok(())
        })?;
        first += CANDIDATES_AT_ONCE;
    }
    Ok(tokens.into_iter().flatten().collect())
}
