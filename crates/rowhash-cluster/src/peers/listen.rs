//! Accepts other nodes' connections. A stranger costs no thread, and is dropped after a few seconds.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rowhash_core::{Code, Error, Result};
use rowhash_engine::{Database, catch_panic};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_rustls::TlsAcceptor;

use super::line::{Line, MESSAGE_BYTES_MAX, too_long};
use super::{Handler, Peers, Service, Stream, Streams, lock, tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKES_MAX: usize = 256;
/// After a failure to accept, which is usually a lack of file descriptors.
const REST: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Door {
    acceptor: TlsAcceptor,
    handler: Handler,
    streams: mpsc::Sender<Stream>,
    is_closed: watch::Receiver<bool>,
}

impl Peers {
    pub fn serve(self: &Arc<Self>, handler: Handler, runtime: Handle) -> Result<Streams> {
        let _within = runtime.enter();
        let listener = TcpListener::from_std(lock(&self.listener).take().expect("a port is served once"))
            .map_err(|cause| Error::new(Code::Io, format!("cannot listen on {}: {cause}", self.address)))?;
        let ((streams, arrivals), mut is_closed) =
            (mpsc::channel(HANDSHAKES_MAX), self.is_closed.subscribe());
        let door = Door {
            acceptor: self.keys.server.clone().into(),
            handler,
            streams,
            is_closed: is_closed.clone(),
        };
        runtime.spawn(async move {
            tokio::select! {
                () = door.accept_all(listener) => {}
                _ = is_closed.wait_for(|&is_closed| is_closed) => {}
            }
        });
        Ok(arrivals)
    }
}

impl Door {
    async fn accept_all(&self, listener: TcpListener) {
        let handshakes = Arc::new(Semaphore::new(HANDSHAKES_MAX));
        loop {
            let turn = handshakes.clone().acquire_owned().await;
            let Ok((socket, from)) = listener.accept().await else {
                tokio::time::sleep(REST).await;
                continue;
            };
            let door = self.clone();
            tokio::spawn(async move {
                if let Err(cause) = door.admit(socket).await {
                    tracing::debug!("refused a node's connection from {from}: {cause}");
                }
                drop(turn);
            });
        }
    }

    async fn admit(self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(socket)).await??;
        if stream.get_ref().1.alpn_protocol() == Some(tls::GRPC) {
            return self
                .streams
                .send(Stream(stream.into()))
                .await
                .map_err(|_| io::ErrorKind::BrokenPipe.into());
        }
        let (socket, tls) = stream.into_inner();
        let line = Line::new(socket.into_std()?, tls.into())?;
        let thread =
            std::thread::Builder::new().name("rowhash-peer".into()).stack_size(Database::STACK_BYTES);
        thread.spawn(move || self.answer_all(line)).map(drop)
    }

    fn answer_all(&self, mut line: Line) -> io::Result<()> {
        let patience = || match *self.is_closed.borrow() {
            true => Err(Error::new(Code::ShuttingDown, "the node is shutting down")),
            false => Ok(()),
        };
        while patience().is_ok() {
            let (service, request) = line.receive(&patience)?;
            let service = if service == Service::Engine as u8 { Service::Engine } else { Service::Consensus };
            let reply = catch_panic(|| (self.handler)(service, &request));
            match reply
                .and_then(|reply| if reply.len() > MESSAGE_BYTES_MAX { Err(too_long()) } else { Ok(reply) })
            {
                Ok(reply) => line.send(0, &reply, &patience)?,
                Err(error) => {
                    line.send(1, &postcard::to_stdvec(&error).map_err(io::Error::other)?, &patience)?
                }
            }
        }
        Ok(())
    }
}
