//! The gRPC connections between nodes: one from each to each, which all queries share.
//!
//! Invariant: a connection whose other end has stopped answering is closed, which fails its streams.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, Worker, WorkerChannel};
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use rowhash_core::{Code, Error, Result};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint, Server};
use url::{Position, Url};

use crate::peers::{Peers, Streams};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// For an answer to a ping, and for a new connection.
const SILENCE_MAX: Duration = Duration::from_secs(5);
/// Every stream is read as fast as it comes, so windows need only cover the network's delay.
const STREAM_WINDOW_BYTES: u32 = 16 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 256 << 20;
const FRAME_BYTES_MAX: u32 = 1 << 20;
/// A cancelled query resets all its streams, which HTTP/2 would take for an attack if they were many.
const RESET_STREAMS_MAX: usize = 1 << 16;

#[derive(Clone)]
pub struct Channels {
    peers: Arc<Peers>,
    /// By address, with the epoch in which each was made.
    open: Arc<Mutex<HashMap<String, (u64, Channel)>>>,
}

/// It names the epoch too. A connection from an earlier one may be to a process that is gone, and not know it yet.
pub fn url(address: &str, epoch: u64) -> Result<Url> {
    Url::parse(&format!("node://{address}/{epoch}"))
        .map_err(|cause| Error::new(Code::BadConfiguration, format!("\"{address}\" is no address: {cause}")))
}

impl Channels {
    pub fn new(peers: Arc<Peers>) -> Self {
        Self { peers, open: Arc::default() }
    }

    /// It connects when it is first used, and again after a failure.
    fn connect(&self, address: &str) -> Channel {
        let (peers, address) = (self.peers.clone(), address.to_owned());
        let connector = tower::service_fn(move |_| {
            let (peers, address) = (peers.clone(), address.clone());
            async move { peers.stream(&address).await.map(TokioIo::new) }
        });
        Endpoint::from_static("http://node")
            .connect_timeout(SILENCE_MAX)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(SILENCE_MAX)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES_MAX)
            .http2_max_local_error_reset_streams(None)
            .connect_with_connector_lazy(connector)
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        let address = &url[Position::BeforeHost..Position::AfterPort];
        let epoch = url.path().trim_start_matches('/').parse().unwrap_or(0);
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if open.get(address).is_none_or(|(made_in, _)| *made_in < epoch) {
            open.retain(|_, (made_in, _)| *made_in >= epoch);
            open.insert(address.into(), (epoch, self.connect(address)));
        }
        Ok(create_worker_client(BoxCloneSyncChannel::new(open[address].1.clone())))
    }
}

/// Runs until the node stops listening.
pub async fn serve(worker: Worker, streams: Streams) {
    let served = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(SILENCE_MAX))
        .http2_max_pending_accept_reset_streams(Some(RESET_STREAMS_MAX))
        .http2_max_local_error_reset_streams(Some(usize::MAX))
        .add_service(worker.into_worker_server())
        .serve_with_incoming(ReceiverStream::new(streams).map(Ok::<_, Infallible>));
    if let Err(cause) = served.await {
        tracing::error!("this node no longer serves other nodes' queries: {cause}");
    }
}
