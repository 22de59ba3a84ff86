//! Takes the console's connections, and keeps its sessions' time limits.
//!
//! Invariant: a connection that has made no call as a user gives way to a new one.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rowhash_core::{Code, Error};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Console;
use crate::Config;
use crate::link::TICK;
use crate::server::KEEPALIVE;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;
const HEADER_BYTES_MAX: usize = 32 << 10;
/// Stands for no limit, where a time is added to the clock's.
const VERY_LONG: Duration = Duration::from_secs(20 * 86_400);
/// For calls to say how they ended, at a shutdown.
const FAREWELL: Duration = Duration::from_secs(1);

/// The other end of a call's connection.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_encrypted: bool,
    is_known: Arc<AtomicBool>,
}

impl Peer {
    /// It has made a call as a user.
    pub fn vouch(&self) {
        self.is_known.store(true, Ordering::Relaxed);
    }
}

pub async fn run(console: &Console, routes: Router, socket: TcpListener, connections_max: usize) {
    let (shared, mut open, mut watched_at) = (&console.shared, Vec::new(), Instant::now());
    let tls = shared.config.tls.as_ref().map(|tls| TlsAcceptor::from(tls.for_http()));
    while !shared.is_stopping() {
        match timeout(TICK, socket.accept()).await {
            Ok(Ok((stream, address))) if make_room(&mut open, connections_max) => {
                let address = (address.ip().to_canonical(), address.port()).into();
                let peer = Peer { address, is_encrypted: false, is_known: Arc::default() };
                let (shared, tls, routes, own) = (shared.clone(), tls.clone(), routes.clone(), peer.clone());
                let connection = async move {
                    if let Err(cause) = connect(&shared.config, tls, routes, stream, own).await {
                        tracing::debug!(client = %address, "console connection ended: {cause}");
                    }
                };
                open.push((peer, tokio::spawn(connection)));
            }
            // Files have run out, or the client has gone already.
            Ok(Err(_)) => sleep(TICK).await,
            _ => {}
        }
        if watched_at.elapsed() >= TICK {
            console.seats.watch(shared);
            watched_at = Instant::now();
        }
    }
    drop(socket);
    let seats = console.seats.end_all(&Error::new(Code::ShuttingDown, "the server is shutting down"));
    // A commit that has begun is acknowledged, however long it takes.
    while seats.iter().any(|seat| seat.is_running()) {
        sleep(TICK).await;
    }
    let deadline = Instant::now() + FAREWELL;
    while seats.iter().any(|seat| Arc::strong_count(seat) > 1) && Instant::now() < deadline {
        sleep(TICK).await;
    }
    sleep(TICK).await;
}

/// If need be it ends the oldest stranger of the address that has the most. It says whether there is then room.
fn make_room(open: &mut Vec<(Peer, JoinHandle<()>)>, connections_max: usize) -> bool {
    open.retain(|(_, task)| !task.is_finished());
    if open.len() < connections_max {
        return true;
    }
    let strangers = open.iter().enumerate().filter(|(_, (peer, _))| !peer.is_known.load(Ordering::Relaxed));
    let mut counts = HashMap::<_, usize>::new();
    strangers.clone().for_each(|(_, (peer, _))| *counts.entry(peer.address.ip()).or_default() += 1);
    let oldest = strangers.rev().max_by_key(|(_, (peer, _))| counts[&peer.address.ip()]).map(|(at, _)| at);
    oldest.map(|at| open.remove(at).1.abort()).is_some()
}

async fn connect(
    config: &Config,
    tls: Option<TlsAcceptor>,
    routes: Router,
    stream: TcpStream,
    peer: Peer,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    #[cfg(target_os = "linux")]
    SockRef::from(&stream).set_tcp_user_timeout(Some(config.stall_timeout.min(VERY_LONG)))?;
    let (patience, mut first) = (config.logon_timeout.min(VERY_LONG), [0]);
    timeout(patience, stream.peek(&mut first)).await??;
    match tls.filter(|_| first == [HANDSHAKE]) {
        Some(tls) => {
            let stream = timeout(patience, tls.accept(stream)).await??;
            converse(routes, stream, Peer { is_encrypted: true, ..peer }, patience).await
        }
        // Where TLS is needed, the guard says so.
        None => converse(routes, stream, peer, patience).await,
    }
}

async fn converse(
    routes: Router,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    patience: Duration,
) -> io::Result<()> {
    let service = TowerToHyperService::new(routes.layer(Extension(peer)));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_header_size(HEADER_BYTES_MAX);
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
