//! `rowhash serve`: its flags, the first password, and the signals that stop it.

mod cluster;
mod log;
mod trim;

use std::env::{self, VarError};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use rowhash::advisor::design::Workload;
use rowhash::{Code, Database, Error, Options, Result};
use rowhash_cluster::{Ending, Node};
use rowhash_core::object::DBC;
use rowhash_server::{Config, Listener, Tls, generate_password, has_password};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use self::cluster::Cluster;
use self::trim::Trimmer;
use super::arguments::{count, size};
use super::note;

const PASSWORD: &str = "ROWHASH_PASSWORD";
const CONSOLE: &str = "127.0.0.1:8433";
/// How often the main thread looks at signals and at the heap.
const ROUND: Duration = Duration::from_millis(25);

const NOTES: &str = "\
A TIME is a number with ms, s, m or h after it. 0 means no limit.

Environment:
  ROWHASH_PASSWORD        The password of user dbc when a database is first served. If unset, one is generated
  ROWHASH_CLUSTER_SECRET  The same on every node of a cluster; required with --cluster
  ROWHASH_LOG             What to log on standard error: off, error, warn, info (the default) or debug";

#[derive(Args)]
#[command(after_help = NOTES)]
pub struct Serve {
    /// The database, created if needed
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Any address but a loopback one needs TLS. Port 0 takes a free port [default: 127.0.0.1:5433]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Serve the web console, /health and /metrics too, under the same rule for TLS [default: 127.0.0.1:8433]
    #[arg(long, value_name = "HOST:PORT", value_parser = address, num_args = 0..=1, default_missing_value = CONSOLE)]
    console: Option<SocketAddr>,
    /// Start each session with SET SESSION EXACT ON
    #[arg(long)]
    exact: bool,
    /// The server's certificate and its chain, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "TLS")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// Refuse clients without TLS on a loopback address too
    #[arg(long, requires = "tls_cert", help_heading = "TLS")]
    require_tls: bool,
    /// Clients logged on at once [default: 1000]
    #[arg(long, value_name = "N", value_parser = count(100_000), help_heading = "Limits")]
    max_connections: Option<usize>,
    /// One message, such as a request's parameters. COPY data has no limit [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_message_size: Option<usize>,
    /// From connecting to having logged on [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Limits")]
    logon_timeout: Option<Duration>,
    /// For a client that stops in the middle of a result or a request [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Limits")]
    stall_timeout: Option<Duration>,
    /// Between the requests of a transaction [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Limits")]
    idle_transaction_timeout: Option<Duration>,
    /// Without any use of the console, after which its user is logged off [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = time, requires = "console", help_heading = "Limits")]
    console_timeout: Option<Duration>,
    #[command(flatten)]
    cluster: Cluster,
}

impl Serve {
    pub fn run(&self, options: &Options) -> Result<()> {
        let _log = log::start()?;
        // What can be refused comes first, so that a mistake leaves no new database behind.
        let password = given_password()?;
        let membership = self.cluster.config(&self.directory, options)?;
        let listener = Listener::bind(self.config()?)?;
        let is_stopping = watch_signals()?;
        let patience = || match is_stopping.load(Ordering::Relaxed) {
            true => Err(Error::new(Code::ShuttingDown, "stopped by a signal")),
            false => Ok(()),
        };
        let node = match membership.map(|config| Node::start(&config, &patience)).transpose() {
            Err(error) if error.code() == Code::ShuttingDown => return Ok(()),
            node => node?,
        };
        let database = match &node {
            Some(node) => node.database().clone(),
            None => Database::open(&self.directory, options)?,
        };
        database.favour_short_requests();
        self.settle_password(&database, password)?;
        node.iter().for_each(Node::admit);
        let server = listener.serve(database.clone())?;
        note(format_args!("Listening on {}", server.address()));
        server.console_url().inspect(|url| note(format_args!("Console at {url}")));

        let (mut trimmer, mut ending) = (Trimmer::new(database.memory_bytes()), None);
        while ending.is_none() && patience().is_ok() {
            trimmer.round(server.connections());
            std::thread::sleep(ROUND);
            ending = node.as_ref().and_then(Node::ending);
        }
        tracing::info!("shutting down");
        drop(server);
        // `rowhash advise` cannot open a node's directory, and a node without its peers cannot run a query.
        if node.is_none() {
            let kept = Workload::logged(&mut database.session()).and_then(|it| it.keep(&self.directory));
            kept.unwrap_or_else(|error| tracing::warn!("the query log was not kept: {}", error.message()));
        }
        drop(node);
        match ending {
            None => database.checkpoint()?,
            Some(Ending::Failed(error)) => return Err(error),
            Some(Ending::Dropped) => note(format_args!(
                "This node is no longer in the cluster, and has stopped. {} can be deleted.",
                self.directory.display()
            )),
        }
        tracing::info!("stopped");
        Ok(())
    }

    fn config(&self) -> Result<Config> {
        let (default, files) = (Config::default(), self.tls_cert.as_ref().zip(self.tls_key.as_ref()));
        Ok(Config {
            listen: self.listen.unwrap_or(default.listen),
            console: self.console,
            console_timeout: self.console_timeout.unwrap_or(default.console_timeout),
            tls: files.map(|(certificate, key)| Tls::from_files(certificate, key)).transpose()?,
            require_tls: self.require_tls,
            exact: self.exact,
            connections_max: self.max_connections.unwrap_or(default.connections_max),
            message_bytes_max: self.max_message_size.unwrap_or(default.message_bytes_max),
            logon_timeout: self.logon_timeout.unwrap_or(default.logon_timeout),
            stall_timeout: self.stall_timeout.unwrap_or(default.stall_timeout),
            idle_transaction_timeout: self
                .idle_transaction_timeout
                .unwrap_or(default.idle_transaction_timeout),
        })
    }

    fn settle_password(&self, database: &Database, given: Option<String>) -> Result<()> {
        match (database.verifier(DBC), given) {
            (None, Some(password)) => database.set_password(DBC, &password)?,
            (None, None) => {
                let password = generate_password()?;
                database.set_password(DBC, &password)?;
                note(format_args!("Generated password for user dbc, shown only this once: {password}"));
            }
            (Some(_), Some(password)) if !has_password(database, DBC, &password) => note(format_args!(
                "{PASSWORD} is ignored: user dbc already has another password.\n\
                 To change it, log on and run: MODIFY USER dbc AS PASSWORD = \"new\"\n\
                 If it is lost, stop the server and run that in: rowhash {}",
                self.directory.display()
            )),
            (Some(_), _) => {}
        }
        Ok(())
    }
}

/// The first signal sets the flag. A second ends the process, which is as safe as a crash: the next start replays
/// the logs.
fn watch_signals() -> Result<Arc<AtomicBool>> {
    let is_stopping = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_stopping.clone())
            .and_then(|_| flag::register(signal, is_stopping.clone()))
            .map_err(|cause| Error::new(Code::Io, format!("cannot handle signals: {cause}")))?;
    }
    Ok(is_stopping)
}

fn given_password() -> Result<Option<String>> {
    let fault = match env::var(PASSWORD) {
        Ok(password) if password.is_empty() => "empty",
        Ok(password) => return Ok(Some(password)),
        Err(VarError::NotPresent) => return Ok(None),
        Err(VarError::NotUnicode(_)) => "not UTF-8",
    };
    Err(Error::new(Code::BadInput, format!("{PASSWORD} is {fault}"))
        .hint("Set it to a password, or unset it to have one generated."))
}

/// Of a name's addresses, IPv4 is the one that every client tries.
fn address(text: &str) -> Result<SocketAddr, String> {
    let expected = "expected HOST:PORT, such as localhost:5433 or [::1]:5433";
    let addresses = text.to_socket_addrs().map_err(|cause| format!("{cause}; {expected}"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| expected.into())
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("ms", 0.001), ("", 1.0), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let seconds = units.iter().find(|(name, _)| *name == unit).zip(number.trim().parse::<f64>().ok());
    let time = seconds.and_then(|((_, seconds), number)| Duration::try_from_secs_f64(number * seconds).ok());
    time.map(|time| if time.is_zero() { Duration::MAX } else { time })
        .ok_or("expected a time such as 30s or 5m, or 0 for no limit")
}
