//! The coordinator's end of a query: passes what the nodes send to the thread that wants the answer.
//!
//! Invariant: every node's stream is read as it comes, so none waits behind another, and a failure is heard at
//! once. It is the engine that holds the nodes back, by asking for more only as it uses what it has.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use rowhash_core::Result;
use rowhash_engine::spread::{Arrival, Gathered};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::packet::{Receipt, broken, lost};

/// After a whole answer, for the streams to close. Left to do so, they need not be reset.
const CLOSING_MAX: Duration = Duration::from_secs(10);

/// Dropping it drops the query's streams, which stops every node.
pub struct Gather {
    arrivals: Mutex<mpsc::Receiver<Result<Arrival>>>,
    reader: AbortHandle,
}

pub fn start(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    tasks: usize,
    runtime: &Handle,
) -> Gather {
    let (sender, arrivals) = mpsc::channel();
    let reader = runtime.spawn(async move {
        if let Err(error) = read(plan, context, tasks, &sender).await {
            _ = sender.send(Err(error));
        }
    });
    Gather { arrivals: arrivals.into(), reader: reader.abort_handle() }
}

async fn read(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    tasks: usize,
    sender: &mpsc::Sender<Result<Arrival>>,
) -> Result<()> {
    let (mut batches, mut receipt) = (plan.execute(0, context).map_err(lost)?, Receipt::new(None, tasks));
    let mut arrivals = Vec::new();
    while let Some(batch) = batches.try_next().await.map_err(lost)? {
        receipt.read(&batch, |arrival| {
            arrivals.push(arrival);
            Ok(())
        })?;
        if receipt.is_complete() {
            tokio::spawn(tokio::time::timeout(CLOSING_MAX, batches.try_for_each(async |_| Ok(()))));
            arrivals.drain(..).for_each(|arrival| _ = sender.send(Ok(arrival)));
            break;
        }
        arrivals.drain(..).for_each(|arrival| _ = sender.send(Ok(arrival)));
    }
    receipt.require_complete()
}

impl Gathered for Gather {
    fn next(&mut self, wait: Duration) -> Result<Option<Arrival>> {
        match self.arrivals.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(wait) {
            Ok(arrival) => arrival.map(Some),
            Err(mpsc::RecvTimeoutError::Timeout) => Ok(None),
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(broken("its rows ended early")),
        }
    }
}

impl Drop for Gather {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
