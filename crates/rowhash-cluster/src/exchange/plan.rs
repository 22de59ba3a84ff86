//! Builds a query's chain of stages, and encodes our node of it.
//!
//! The library's planner is not used: it would choose the number of tasks, and remove boundaries that it thinks
//! needless, although only the nodes that own the rows can read them.

use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_distributed::{
    BroadcastExec, DistributedExec, NetworkBoundary, NetworkBroadcastExec, NetworkCoalesceExec,
    NetworkShuffleExec, Stage,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use rowhash_engine::spread::Crossing;
use uuid::Uuid;

use super::leg::{Leg, LegExec, Onward};
use super::tokens;

type Plan = Arc<dyn ExecutionPlan>;

pub fn build(query: Uuid, tasks: usize, crossings: &[Crossing], order: Arc<[u8]>) -> Result<Plan> {
    let leg =
        |number, onward, input| Arc::new(LegExec::new(Leg { query: query.as_u128(), number, onward }, input));
    let staged = |boundary: &dyn NetworkBoundary, number: usize| -> Result<Plan> {
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            (stage.query_id, stage.num) = (query, number + 1);
        }
        Ok(boundary.with_input_stage(stage)?)
    };
    let mut input = None;
    // Each of these gets one partition or consumer, which the library multiplies by the number of tasks.
    for (number, crossing) in crossings.iter().enumerate() {
        input = Some(match crossing {
            Crossing::Shuffle => {
                let leg = leg(number, Onward::Shuffle, input);
                let sender = RepartitionExec::try_new(leg, Partitioning::Hash(tokens::key(), 1))?;
                staged(&NetworkShuffleExec::try_new(Arc::new(sender), tasks)?, number)?
            }
            Crossing::Broadcast => {
                let sender = BroadcastExec::new(leg(number, Onward::Broadcast, input), 1);
                staged(&NetworkBroadcastExec::try_new(Arc::new(sender), tasks)?, number)?
            }
        });
    }
    let last = leg(crossings.len(), Onward::Answer(order), input);
    let gather = staged(&NetworkCoalesceExec::try_new(last, tasks, 1)?, crossings.len())?;
    // Only the root's first partition is run, and the gather has one for each task.
    Ok(Arc::new(DistributedExec::new(Arc::new(CoalescePartitionsExec::new(gather)))))
}

#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let leg = postcard::from_bytes(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        Ok(Arc::new(LegExec::new(leg, inputs.first().cloned())))
    }

    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let exec = plan.downcast_ref::<LegExec>().ok_or_else(|| internal_datafusion_err!("it is no leg"))?;
        postcard::to_io(&exec.leg, bytes).map(drop).map_err(|cause| internal_datafusion_err!("{cause}"))
    }
}
