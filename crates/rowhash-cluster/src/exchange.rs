//! Runs a program on several nodes, as one plan of datafusion-distributed.
//!
//! The plan is a chain of stages, each with one task on each node. A stage is one of the program's legs, and
//! what passes between stages is packets, which only the engine can read.
//!
//! ```text
//! DistributedExec > CoalescePartitionsExec > NetworkCoalesceExec      the answer, to the coordinator
//!   LegExec 2 > NetworkBroadcastExec > BroadcastExec                  each packet to every node
//!     LegExec 1 > NetworkShuffleExec > RepartitionExec on the token   each packet to one node
//!       LegExec 0
//! ```
//!
//! Invariant: a stream's end proves nothing. A leg starts, and a query succeeds, only when every sender has said
//! how many packets it sent, and just those have come.

mod channels;
mod gather;
mod leg;
mod packet;
mod plan;
mod post;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::{Arc, Weak};

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedConfig, DistributedExt, RouteTasksEvent, RouteTasksEventResponse, Worker, WorkerQueryContext,
};
use rowhash_core::Result;
use rowhash_engine::Replica;
use rowhash_engine::spread::{self, Gathered, Itinerary};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use uuid::Uuid;

use self::channels::Channels;
use self::plan::Codec;
use self::post::{Opener, Station};
use crate::peers::{Peers, Streams};

pub struct Exchange {
    station: Arc<Station>,
    worker: Worker,
    /// For the queries that this node coordinates.
    config: SessionConfig,
    environment: Arc<RuntimeEnv>,
    server: AbortHandle,
}

impl Exchange {
    /// Serves the other nodes' stages on `streams`.
    pub fn start(replica: Replica, peers: Arc<Peers>, streams: Streams, runtime: Handle) -> Self {
        let opener = move |order: &[u8]| spread::open(replica.database(), order);
        Self::with_opener(Box::new(opener), peers, streams, runtime)
    }

    fn with_opener(opener: Opener, peers: Arc<Peers>, streams: Streams, runtime: Handle) -> Self {
        let (station, channels) = (Arc::new(Station::new(opener, runtime.clone())), Channels::new(peers));
        let environment = Arc::new(RuntimeEnv::default());
        // A worker keeps plans after their queries, and must not keep the database with them.
        let weak = Arc::new(Arc::downgrade(&station));
        let extend = move |config: SessionConfig| {
            config
                .with_distributed_user_codec(Codec)
                .with_distributed_channel_resolver(channels.clone())
                .with_extension::<Weak<Station>>(weak.clone())
        };
        let config = extend(SessionConfig::new().with_distributed_option_extension(options()));
        let shared = environment.clone();
        // Each task gets a session. One without SQL's functions and catalog is far quicker to build.
        let worker = Worker::from_session_builder(move |mut context: WorkerQueryContext| {
            let config = extend(context.builder.config().take().unwrap_or_default());
            let builder = SessionStateBuilder::new()
                .with_config(config.with_create_default_catalog_and_schema(false))
                .with_runtime_env(shared.clone())
                .with_session_id(String::new())
                .with_optimizer_rules(Vec::new())
                .with_physical_optimizer_rules(Vec::new());
            std::future::ready(Ok(builder.build()))
        });
        let server = runtime.spawn(channels::serve(worker.clone(), streams)).abort_handle();
        Self { station, worker, config, environment, server }
    }

    pub fn spread(&self, itinerary: Itinerary) -> Result<Box<dyn Gathered>> {
        // Executions that shared an id would take each other's streams.
        let query = Uuid::new_v4();
        let Itinerary { epoch, addresses, here, crossings, order } = itinerary;
        let urls =
            addresses.iter().map(|address| channels::url(address, epoch)).collect::<Result<Vec<_>>>()?;
        let mut config = self.config.clone();
        config.set_distributed_local_worker_context(self.worker.to_local_worker_context(urls[here].clone()));
        config.set_distributed_route_tasks_handler(move |_: RouteTasksEvent| {
            Some(Ok(RouteTasksEventResponse::new(urls.clone())))
        });
        let context = TaskContext::new(
            None,
            String::new(),
            config,
            Default::default(),
            Default::default(),
            Default::default(),
            Default::default(),
            self.environment.clone(),
        );
        let plan = plan::build(query, addresses.len(), &crossings, order.into()).map_err(packet::faulty)?;
        Ok(Box::new(gather::start(plan, context.into(), addresses.len(), &self.station.runtime)))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// These travel to the workers with each task.
fn options() -> DistributedConfig {
    let mut options = DistributedConfig::default();
    options.collect_metrics = false;
    options.compression = "none".into();
    // A row is a packet, and must not wait for others to fill a batch.
    options.shuffle_batch_size = 1;
    options
}
