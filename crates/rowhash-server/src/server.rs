//! Accepts connections.

use std::net::SocketAddr;

use rowhash_core::Result;
use rowhash_engine::Database;

/// `Config::default()` is safe. Tests set `listen` to port 0.
#[derive(Clone, Debug)]
pub struct Config {
    pub listen: SocketAddr,
}

impl Default for Config {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 5433).into() }
    }
}

/// Dropping it shuts it down, and waits for that.
pub struct Server {}

impl Server {
    pub fn start(database: Database, config: Config) -> Result<Self> {
        todo!()
    }

    pub fn address(&self) -> SocketAddr {
        todo!()
    }
}
