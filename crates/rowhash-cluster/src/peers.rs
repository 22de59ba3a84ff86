//! Encrypted connections between nodes. One port serves both requests and gRPC.

use std::net::SocketAddr;
use std::sync::Arc;

use rowhash_core::Result;
use rowhash_engine::link::Patience;
use tokio::net::TcpStream;

/// Who answers a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Engine,
    Consensus,
}

/// Answers a request on its connection's thread, and may wait.
pub type Handler = Arc<dyn Fn(Service, &[u8]) -> Result<Vec<u8>> + Send + Sync>;
/// The gRPC connections that come in.
pub type Streams = tokio::sync::mpsc::Receiver<Stream>;
/// Authenticated, and without Nagle's delay. It implements tonic's `Connected`.
pub type Stream = tokio_rustls::TlsStream<TcpStream>;

pub struct Peers {}

impl Peers {
    /// Binds the port. Nothing is answered until [`Self::serve`].
    pub fn bind(_listen: SocketAddr, _secret: &str) -> Result<Arc<Self>> {
        todo!()
    }

    pub fn address(&self) -> SocketAddr {
        todo!()
    }

    pub fn serve(self: &Arc<Self>, _: Handler, _: tokio::runtime::Handle) -> Result<Streams> {
        todo!()
    }

    /// Stops listening, and closes every connection.
    pub fn close(&self) {
        todo!()
    }

    /// Sends each request to its HOST:PORT, and then waits for the answers. A handler's error arrives as it is, a
    /// connection that fails is `NodeUnreachable`, and another secret is `BadLogon`.
    pub fn call(&self, _: Service, _requests: &[(&str, &[u8])], _: Patience) -> Vec<Result<Vec<u8>>> {
        todo!()
    }

    /// A new connection for gRPC.
    pub async fn stream(&self, _address: &str) -> std::io::Result<Stream> {
        todo!()
    }

    /// The bytes that this node has sent to others, before encryption.
    pub fn bytes_sent(&self) -> u64 {
        todo!()
    }
}
