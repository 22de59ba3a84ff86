//! Accepts connections, and watches over them from the same thread.
//!
//! Invariant: no client can make that thread wait, and no failure to take one connection ends it.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, Result};
use rowhash_engine::Database;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use crate::connections::Connections;
use crate::link::{Link, TICK};
use crate::logon::Throttle;
use crate::wire::Wire;
use crate::{Config, connection, console};

const BACKLOG: i32 = 4096;
/// Well within the range of session numbers that each node of a cluster has.
const CONNECTIONS_MAX: usize = 50_000;
/// How many more may be logging on than can have sessions.
const SPARE_ARRIVALS: usize = 100;
/// A machine that has vanished is noticed within two minutes.
pub(crate) const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(6);

/// An address that has been taken. Clients queue at it until it is given a database.
pub struct Listener {
    socket: TcpListener,
    console: Option<TcpListener>,
    config: Config,
}

/// Dropping it shuts it down, and waits for that: commits in progress finish, and all else is rolled back.
pub struct Server {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

pub(crate) struct Shared {
    pub database: Database,
    pub config: Config,
    pub connections: Connections,
    pub throttle: Throttle,
    pub logons_refused: AtomicU64,
    is_stopping: AtomicBool,
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

/// Also gives the address with its real port. `flag` is the one that names it.
fn bind(config: &Config, address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    if config.needs_tls_at(address) && config.tls.is_none() {
        return Err(Error::new(Code::BadInput, format!("cannot listen on {address} without TLS"))
            .detail("Only a loopback address may be served unencrypted.")
            .hint("Give --tls-cert and --tls-key, or listen on 127.0.0.1."));
    }
    let bind = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let socket = TcpListener::from(socket);
        socket.local_addr().map(|address| (socket, address))
    };
    bind().map_err(|cause| {
        Error::new(Code::Io, format!("cannot listen on {address}: {cause}"))
            .hint(format!("Name another address or port with {flag}."))
    })
}

impl Listener {
    pub fn bind(config: Config) -> Result<Self> {
        let (socket, listen) = bind(&config, config.listen, "--listen")?;
        let console = config.console.map(|address| bind(&config, address, "--console")).transpose()?;
        let (console, address) = console.unzip();
        Ok(Self { socket, console, config: Config { listen, console: address, ..config } })
    }

    pub fn serve(self, database: Database) -> Result<Server> {
        let Self { socket, console, mut config } = self;
        if config.connections_max > CONNECTIONS_MAX {
            config.connections_max = CONNECTIONS_MAX;
            tracing::warn!("a server has at most {CONNECTIONS_MAX} sessions");
        }
        // Clients must never take the files that the database needs to commit.
        let files = raise_file_limit();
        if files / 2 < config.connections_max {
            config.connections_max = files / 2;
            tracing::warn!("the limit of {files} open files allows only {} sessions", files / 2);
        }
        let arrivals_max = config.connections_max.saturating_add(SPARE_ARRIVALS).min(files / 4);
        let (connections, throttle, logons_refused, is_stopping) = Default::default();
        let shared =
            Arc::new(Shared { database, config, connections, throttle, logons_refused, is_stopping });
        let door = Door { shared: shared.clone(), arrivals_max, threads: Vec::new(), last_id: 0 };
        let thread = thread::Builder::new().name("rowhash-door".into()).spawn(move || door.run(socket));
        let failure = |cause| Error::new(Code::Limit, format!("cannot start a thread: {cause}"));
        let mut server = Server { shared: shared.clone(), threads: vec![thread.map_err(failure)?] };
        let console = console.map(|socket| console::start(shared, socket, files / 16));
        server.threads.extend(console.transpose().map_err(failure)?);
        Ok(server)
    }
}

impl Server {
    pub fn start(database: Database, config: Config) -> Result<Self> {
        Listener::bind(config)?.serve(database)
    }

    pub fn address(&self) -> SocketAddr {
        self.shared.config.listen
    }

    pub fn console_address(&self) -> Option<SocketAddr> {
        self.shared.config.console
    }

    /// What to open in a browser.
    pub fn console_url(&self) -> Option<String> {
        let scheme = if self.shared.config.console_needs_tls() { "https" } else { "http" };
        self.console_address().map(|address| format!("{scheme}://{address}/"))
    }

    /// How many are open, logged on or not.
    pub fn connections(&self) -> usize {
        self.shared.connections.count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

struct Door {
    shared: Arc<Shared>,
    arrivals_max: usize,
    threads: Vec<JoinHandle<()>>,
    last_id: u64,
}

impl Door {
    fn run(mut self, socket: TcpListener) {
        let (mut watched_at, mut is_failing) = (Instant::now(), false);
        while !self.shared.is_stopping() {
            match socket.accept().and_then(|(stream, peer)| self.take(stream, peer)) {
                Ok(()) => is_failing = false,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(&socket, PollFlags::IN)], TICK.try_into().ok().as_ref());
                }
                Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => {}
                // Files, threads or memory have run out.
                Err(cause) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot take a connection: {cause}");
                    }
                    self.shared.connections.make_room();
                    thread::sleep(TICK);
                }
            }
            if watched_at.elapsed() >= TICK {
                self.shared.connections.watch(&self.shared.config);
                self.threads.extract_if(.., |thread| thread.is_finished()).for_each(|it| drop(it.join()));
                watched_at = Instant::now();
            }
        }
        drop(socket);
        self.shared.connections.end_all(&Error::new(Code::ShuttingDown, "the server is shutting down"));
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn take(&mut self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        // Some systems pass the listener's mode on. These fail only if the client has gone already.
        stream
            .set_nonblocking(false)
            .and_then(|()| stream.set_nodelay(true))
            .and_then(|()| SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE))
            .map_err(|_| ErrorKind::ConnectionAborted)?;
        let link = Arc::new(Link::new(stream, (peer.ip().to_canonical(), peer.port()).into()));
        self.last_id += 1;
        if self.shared.connections.arrive(self.last_id, link.clone()) > self.arrivals_max {
            self.shared.connections.make_room();
        }
        let (place, own) = (Place(self.shared.clone(), self.last_id), link.clone());
        let builder = thread::Builder::new().name("rowhash-client".into()).stack_size(Database::STACK_BYTES);
        let thread = builder.spawn(move || connection::run(&place.0, place.1, &own)).map_err(|cause| {
            let reason = Error::new(Code::TooManySessions, "the server cannot start another thread");
            // Once it has been ended, closing it does not wait for the client.
            link.end(reason.clone());
            Wire::new(link, &self.shared.config).close(Some(&reason));
            io::Error::other(cause)
        })?;
        self.threads.push(thread);
        Ok(())
    }
}

/// Takes a connection off the lists however its thread ends, or if it never starts.
struct Place(Arc<Shared>, u64);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.connections.remove(self.1);
    }
}

/// Raises the soft limit on open files to the hard one, and says what it then is.
fn raise_file_limit() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // If the system refuses, the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize)
}
