//! Runs plans on DataFusion, in one partition, with no disk and a small pool of memory.
//!
//! Invariant: every loop in a plan passes a watch, so no query outlasts its time or a cancel for long.

mod guard;

use std::sync::{Arc, LazyLock};

use datafusion::common::Result as Outcome;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use rowhash_core::{Code, Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

use crate::context::{Context, explain, within};
use crate::datum::{Datum, column};

pub const BATCH_ROWS: usize = 512;
const ROWS_MAX: usize = 1_000_000;
/// For the joins, sorts and groups of all catalog queries together.
const POOL_BYTES: usize = 256 << 20;
/// More wait for their turn.
const QUERIES_MAX: usize = 8;
/// Only what is touched takes memory. It is enough for the deepest query that the limits on text allow.
const STACK_BYTES: usize = 128 << 20;

pub fn state() -> &'static SessionState {
    static STATE: LazyLock<SessionState> = LazyLock::new(|| {
        let mut config = SessionConfig::new().with_target_partitions(1).with_batch_size(BATCH_ROWS);
        let options = config.options_mut();
        options.sql_parser.map_string_types_to_utf8view = false;
        options.sql_parser.enable_subquery_sort_elimination = false;
        options.execution.skip_physical_aggregate_schema_check = true;
        options.execution.sort_spill_reservation_bytes = 0;
        options.optimizer.max_passes = 2;
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(POOL_BYTES, 1.0)
            .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled))
            .build_arc()
            .expect("it needs nothing of the system");
        let _ = runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref());
        // Subqueries are gone by now, and the other rules would cost more than they save.
        SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            // DISTINCT ON is planned with it.
            .with_aggregate_functions(vec![first_value_udaf()])
            .with_optimizer_rules(vec![
                Arc::new(OptimizeUnions::new()),
                Arc::new(SimplifyExpressions::new()),
                Arc::new(ReplaceDistinctWithAggregate::new()),
                Arc::new(ExtractEquijoinPredicate::new()),
                Arc::new(EliminateCrossJoin::new()),
                Arc::new(PushDownFilter::new()),
                Arc::new(OptimizeProjections::new()),
            ])
            .with_physical_optimizer_rules(Vec::new())
            .build()
    });
    &STATE
}

/// Does the work on a thread with a deep stack, where a panic is only an error.
pub fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(QUERIES_MAX);
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("catalog")
            .thread_stack_size(STACK_BYTES)
            .build()
    });
    let failure = |cause: String| Error::new(Code::Internal, format!("the catalog query failed: {cause}"));
    let runtime = RUNTIME.as_ref().map_err(|cause| failure(cause.to_string()))?;
    futures::executor::block_on(async {
        let _turn = TURNS.acquire().await;
        runtime.spawn_blocking(work).await.map_err(|cause| failure(cause.to_string()))?
    })
}

/// Gives each row in turn. It must be called within [`apart`], and may be from within itself.
pub fn execute(
    context: &Arc<Context>,
    plan: LogicalPlan,
    mut each: impl FnMut(Vec<Datum>) -> Result<()>,
) -> Result<()> {
    context.check()?;
    guard::weigh(&plan)?;
    let plan = state().optimizer().optimize(plan, state(), |_, _| {}).map_err(explain)?;
    let config =
        state().config().clone().with_batch_size(guard::batch_rows(context, &plan).map_err(explain)?);
    let task = Arc::new(TaskContext::from(state()).with_session_config(config));
    let plan = guard::watched(context, plan).map_err(explain)?;
    let work = async {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, state()).await;
        let mut batches =
            plan.and_then(completed).and_then(|it| execute_stream(it, task)).map_err(explain)?;
        let mut count = 0;
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(explain)?;
            count += batch.num_rows();
            within(count <= ROWS_MAX, format_args!("give {ROWS_MAX} rows"))?;
            let mut columns: Vec<_> = batch.columns().iter().map(|it| column(it)).collect::<Result<_>>()?;
            for row in 0..batch.num_rows() {
                let row = Vec::from_iter(columns.iter_mut().map(|column| std::mem::take(&mut column[row])));
                context.spend(row.iter().map(Datum::bytes).sum())?;
                each(row)?;
            }
        }
        Ok(())
    };
    tokio::task::block_in_place(|| Handle::current().block_on(work))
}

/// Gives each step one input stream, in the order that it needs. DataFusion's own rule for that also
/// drops a subquery's ORDER BY, on which clients rely.
fn completed(plan: Arc<dyn ExecutionPlan>) -> Outcome<Arc<dyn ExecutionPlan>> {
    let orders = plan.required_input_ordering();
    let inputs = plan.children().into_iter().zip(orders).map(|(input, order)| {
        let input = completed(input.clone())?;
        let order = order.map(|order| LexOrdering::from(order.into_single()));
        Ok(match order {
            Some(order) => Arc::new(SortExec::new(order, input)),
            None => input,
        })
    });
    let inputs = inputs.collect::<Outcome<_>>()?;
    let plan = replace_children_if_necessary(plan, inputs)?;
    // Streaming the left side keeps its order, which is the one that clients expect with no ORDER BY.
    let plan = match plan.downcast_ref::<HashJoinExec>() {
        Some(join) if matches!(join.join_type(), JoinType::Inner | JoinType::Left) => {
            join.swap_inputs(PartitionMode::CollectLeft)?
        }
        _ => plan,
    };
    let is_split = plan.output_partitioning().partition_count() > 1;
    Ok(if is_split { Arc::new(CoalescePartitionsExec::new(plan)) } else { plan })
}
