//! Encrypted connections between nodes. One port serves both requests and gRPC.
//!
//! A request has a blocking connection to itself, and a thread at the other end, since it may wait for a lock or
//! a sync. Connections are kept for the next request.
//!
//! Invariant: nothing is read from a connection until it has proved that it knows the cluster's secret.

mod line;
mod listen;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rowhash_core::{Code, Error, Result};
use rowhash_engine::link::Patience;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

use self::line::Line;
pub use self::stream::Stream;
use self::tls::Keys;
use crate::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For each peer. Each holds a thread there.
const IDLE_LINES_MAX: usize = 64;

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

pub struct Peers {
    keys: Keys,
    address: SocketAddr,
    listener: Mutex<Option<TcpListener>>,
    idle: Mutex<HashMap<String, Vec<Line>>>,
    is_closed: watch::Sender<bool>,
}

impl Peers {
    /// Binds the port. Nothing is answered until [`Self::serve`].
    pub fn bind(listen: SocketAddr, secret: &str) -> Result<Arc<Self>> {
        let refused = |cause| {
            Error::new(Code::Io, format!("cannot listen for other nodes on {listen}: {cause}"))
                .hint("Name another address or port with --cluster.")
        };
        let listener = TcpListener::bind(listen).map_err(refused)?;
        listener.set_nonblocking(true).map_err(refused)?;
        Ok(Arc::new(Self {
            keys: Keys::from_secret(secret)?,
            address: listener.local_addr().map_err(refused)?,
            listener: Some(listener).into(),
            idle: Mutex::default(),
            is_closed: watch::Sender::new(false),
        }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops listening, and closes each connection for requests once it is idle.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
        lock(&self.listener).take();
        lock(&self.idle).clear();
    }

    /// Sends each request to its HOST:PORT, and then waits for the answers. A handler's error arrives as it is, a
    /// connection that fails is `NodeUnreachable`, and another secret is `BadLogon`.
    pub fn call(
        &self,
        service: Service,
        requests: &[(&str, &[u8])],
        patience: Patience,
    ) -> Vec<Result<Vec<u8>>> {
        let send = |&(address, request): &(&str, &[u8])| {
            let mut line = self.line_to(address)?;
            line.send(service as u8, request, patience).map(|()| line)
        };
        let sent: Vec<io::Result<Line>> = requests.iter().map(send).collect();
        let answer = |(&(address, _), line): (&(&str, _), io::Result<Line>)| {
            let answered = line.and_then(|mut line| Ok((line.receive(patience)?, line)));
            let ((is_error, body), line) = answered.map_err(|cause| failure(address, cause))?;
            self.keep(address, line);
            if is_error == 0 {
                return Ok(body);
            }
            Err(postcard::from_bytes(&body).map_err(|cause| failure(address, io::Error::other(cause)))?)
        };
        requests.iter().zip(sent).map(answer).collect()
    }

    /// A new connection for gRPC.
    pub async fn stream(&self, address: &str) -> io::Result<Stream> {
        let connect = async {
            let target = self.choose(tokio::net::lookup_host(address).await?)?;
            let socket = self.socket_to(target)?;
            socket.set_nonblocking(true)?;
            let socket = TcpSocket::from_std_stream(socket.into()).connect(target).await?;
            TlsConnector::from(self.keys.for_grpc.clone()).connect(tls::name(), socket).await
        };
        Ok(Stream(tokio::time::timeout(CONNECT_TIMEOUT, connect).await??.into()))
    }

    fn line_to(&self, address: &str) -> io::Result<Line> {
        let mut kept = std::iter::from_fn(|| lock(&self.idle).get_mut(address)?.pop());
        if let Some(line) = kept.find(Line::is_sound) {
            return Ok(line);
        }
        let target = self.choose(address.to_socket_addrs()?)?;
        let socket = self.socket_to(target)?;
        socket.connect_timeout(&target.into(), CONNECT_TIMEOUT)?;
        let tls = rustls::ClientConnection::new(self.keys.for_requests.clone(), tls::name());
        Line::new(socket.into(), tls.map_err(io::Error::other)?.into())
    }

    fn keep(&self, address: &str, line: Line) {
        let mut idle = lock(&self.idle);
        match idle.get_mut(address) {
            Some(lines) => lines.extend((lines.len() < IDLE_LINES_MAX).then_some(line)),
            None => _ = idle.insert(address.into(), vec![line]),
        }
    }

    fn choose(&self, addresses: impl Iterator<Item = SocketAddr>) -> io::Result<SocketAddr> {
        let best = addresses.min_by_key(|address| address.is_ipv4() != self.address.is_ipv4());
        best.ok_or_else(|| io::Error::other("the name has no address"))
    }

    /// Traffic leaves from the address that the node listens on, and so by the network that was chosen for it.
    fn socket_to(&self, target: SocketAddr) -> io::Result<Socket> {
        let (socket, own) =
            (Socket::new(Domain::for_address(target), Type::STREAM, None)?, self.address.ip());
        socket.set_tcp_nodelay(true)?;
        if (own.is_ipv4(), own.is_loopback()) == (target.is_ipv4(), target.ip().is_loopback()) {
            socket.bind(&SocketAddr::new(own, 0).into())?;
        }
        Ok(socket)
    }
}

fn failure(address: &str, cause: io::Error) -> Error {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let why = match cause.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            return Error::new(Code::BadLogon, format!("the node at {address} has another cluster secret"))
                .hint("Give every node the same ROWHASH_CLUSTER_SECRET.");
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            "that is not a node's --cluster port, but perhaps its --listen port".into()
        }
        _ => cause.to_string(),
    };
    Error::new(Code::NodeUnreachable, format!("the node at {address} cannot be reached: {why}"))
}
