//! Where a server listens, and how much it allows a client.

use std::net::SocketAddr;
use std::time::Duration;

use crate::Tls;

/// `Config::default()` is safe. Tests set `listen` to port 0.
#[derive(Clone, Debug)]
pub struct Config {
    /// Any address but a loopback one needs `tls`.
    pub listen: SocketAddr,
    /// Where to serve the console, under the same rule.
    pub console: Option<SocketAddr>,
    pub tls: Option<Tls>,
    /// Holds a loopback address to the rule for all others: no client without TLS.
    pub require_tls: bool,
    /// Each session starts with SET SESSION EXACT ON.
    pub exact: bool,
    /// Clients that have logged on.
    pub connections_max: usize,
    /// Of one message, and of the input that is read ahead while a client leaves its answers unread.
    pub message_bytes_max: usize,
    /// From connecting to having logged on.
    pub logon_timeout: Duration,
    /// Without a byte moving, in the middle of a result, a request or a message.
    pub stall_timeout: Duration,
    /// Between the requests of an explicit transaction.
    pub idle_transaction_timeout: Duration,
    /// Between a user's calls from the console.
    pub console_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 5433).into(),
            console: None,
            tls: None,
            require_tls: false,
            exact: false,
            connections_max: 1000,
            message_bytes_max: 64 << 20,
            logon_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(5 * 60),
            idle_transaction_timeout: Duration::from_secs(30 * 60),
            console_timeout: Duration::from_secs(60 * 60),
        }
    }
}

impl Config {
    pub(crate) fn needs_tls(&self) -> bool {
        self.needs_tls_at(self.listen)
    }

    pub(crate) fn console_needs_tls(&self) -> bool {
        self.console.is_some_and(|address| self.needs_tls_at(address))
    }

    pub(crate) fn needs_tls_at(&self, address: SocketAddr) -> bool {
        self.require_tls || !address.ip().to_canonical().is_loopback()
    }
}
