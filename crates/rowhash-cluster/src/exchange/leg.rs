//! One leg of a program as a plan node: it takes in all of a crossing, has the engine run, and sends what that makes.
//!
//! A leg opens its input when it is itself opened. So all of a query's streams open at its start, and a crossing
//! then costs one message each way.
//!
//! Invariant: only the last leg reports a failure, straight to the coordinator. The others fall silent until the
//! query is dropped, so that no other node reports a broken stream first.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, LazyLock, Weak};

use bytes::Bytes;
use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use rowhash_core::Result;
use rowhash_engine::spread::{Arrival, Legs};
use serde::{Deserialize, Serialize};

use super::packet::{Outbox, Receipt, SCHEMA, faulty, lost};
use super::post::{Post, Station};

static PROPERTIES: LazyLock<Arc<PlanProperties>> = LazyLock::new(|| {
    let (equivalences, partitioning) =
        (EquivalenceProperties::new(SCHEMA.clone()), Partitioning::UnknownPartitioning(1));
    PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded).into()
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub query: u128,
    pub number: usize,
    pub onward: Onward,
}

/// Where a leg's packets go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Onward {
    Shuffle,
    Broadcast,
    /// The last leg is the first to be opened, so it carries the order, with the program.
    Answer(Arc<[u8]>),
}

#[derive(Debug)]
pub struct LegExec {
    pub leg: Leg,
    input: Option<Arc<dyn ExecutionPlan>>,
}

/// A leg that is being run.
struct Task {
    leg: Leg,
    place: DistributedTaskContext,
    post: Arc<Post>,
    outbox: Arc<Outbox>,
}

impl LegExec {
    pub fn new(leg: Leg, input: Option<Arc<dyn ExecutionPlan>>) -> Self {
        Self { leg, input }
    }
}

impl Task {
    fn is_last(&self) -> bool {
        matches!(self.leg.onward, Onward::Answer(_))
    }

    async fn run(self, input: Option<SendableRecordBatchStream>) {
        {
            // The library would take a panic for the end of the rows.
            let (work, closed) = (AssertUnwindSafe(self.work(input)).catch_unwind(), self.post.closed());
            match future::select(pin!(work), pin!(closed)).await {
                future::Either::Left((Ok(Ok(())), _)) => return,
                future::Either::Left((Ok(Err(error)), _)) => self.post.fail(error, self.is_last()),
                future::Either::Left((Err(_), _)) => self.post.fail(faulty("a panic"), self.is_last()),
                future::Either::Right(_) => {}
            }
        }
        if let Some(failure) = self.post.closed().await.filter(|_| self.is_last()) {
            _ = self.outbox.fail(&failure);
        }
        self.post.ended().await;
    }

    async fn work(&self, input: Option<SendableRecordBatchStream>) -> Result<()> {
        if let Onward::Answer(order) = &self.leg.onward {
            self.post.open(order.clone()).await?;
        }
        let legs = self.post.legs().await?;
        let mut packets = match input {
            Some(input) => self.receive(input, &legs).await?,
            None => Vec::new(),
        };
        loop {
            let (number, packets) = (self.leg.number, std::mem::take(&mut packets));
            let (share, outbox) = (legs.clone(), self.outbox.clone());
            let wave = move || {
                let has_ended = share.run(number, packets, &|to, packet| outbox.send(to, packet))?;
                if has_ended { outbox.close().map(|()| true) } else { Ok(false) }
            };
            if self.post.aside(wave).await? {
                return Ok(());
            }
            let (wake, woken) = oneshot::channel();
            legs.when_wanted(Box::new(move || _ = wake.send(())));
            _ = woken.await;
        }
    }

    /// This node is among the senders, so its own previous leg has ended too when this returns.
    async fn receive(
        &self,
        mut input: SendableRecordBatchStream,
        legs: &Arc<dyn Legs>,
    ) -> Result<Vec<Bytes>> {
        let DistributedTaskContext { task_index, task_count } = self.place;
        let (mut receipt, mut packets) = (Receipt::new(Some(task_index), task_count), Vec::new());
        let mut bytes = 0;
        while let Some(batch) = input.try_next().await.map_err(lost)? {
            receipt.read(&batch, |arrival| {
                match arrival {
                    // A broadcast comes back to its sender, which has the rows.
                    Arrival::Packet(from, packet) if from != task_index => {
                        bytes += packet.len();
                        packets.push(legs.keep(packet)?);
                    }
                    Arrival::Failed(_, failure) => return Err(failure.error),
                    Arrival::Packet(..) | Arrival::End(..) => {}
                }
                Ok(())
            })?;
            if bytes > legs.waiting_bytes_max() {
                let (legs, early) = (legs.clone(), std::mem::take(&mut packets));
                self.post.aside(move || legs.take_early(early)).await?;
                bytes = 0;
            }
        }
        receipt.require_complete().map(|()| packets)
    }
}

/// The answer's stream is dropped when it is complete, when the coordinator drops the query, and when the
/// connection to the coordinator is lost. The library would leave the earlier stages running.
impl Drop for Task {
    fn drop(&mut self) {
        if self.is_last() {
            self.post.end();
        }
    }
}

impl ExecutionPlan for LegExec {
    fn name(&self) -> &str {
        "LegExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &PROPERTIES
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.leg.clone(), children.pop())))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let station = context.session_config().get_extension::<Weak<Station>>().and_then(|it| it.upgrade());
        let station = station.ok_or_else(|| exec_datafusion_err!("the node is stopping"))?;
        let (place, (sender, batches)) = (*DistributedTaskContext::from_ctx(&context), mpsc::unbounded());
        let is_shuffle = matches!(self.leg.onward, Onward::Shuffle);
        let tokens = is_shuffle.then(|| station.tokens(place.task_count)).transpose()?;
        let outbox = Outbox::new(place.task_index, tokens, sender).into();
        let task = Task { leg: self.leg.clone(), place, post: station.post(self.leg.query), outbox };
        let input = self.input.as_ref().map(|input| input.execute(0, context)).transpose()?;
        let running = task.run(input).into_stream().filter_map(|()| future::ready(None));
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), stream::select(batches.map(Ok), running))))
    }
}

impl DisplayAs for LegExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LegExec: {}", self.leg.number)
    }
}
