//! The flags that make a server a node of a cluster.

use std::net::SocketAddr;
use std::path::Path;

use clap::Args;
use rowhash::{Code, Error, Options, Result};
use rowhash_cluster::Config;

const SECRET: &str = "ROWHASH_CLUSTER_SECRET";

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// Be a node of a cluster, and listen for the other nodes here
    #[arg(long, value_name = "HOST:PORT", value_parser = bound)]
    cluster: Option<(String, SocketAddr)>,
    /// Any member of the cluster that a new directory is to join. Without it, this is the first node
    #[arg(long, value_name = "HOST:PORT", value_parser = dialled, requires = "cluster")]
    join: Option<String>,
    /// The address that the other nodes dial [default: that of --cluster]
    #[arg(long, value_name = "HOST:PORT", value_parser = dialled, requires = "cluster")]
    advertise: Option<String>,
}

impl Cluster {
    pub fn config(&self, directory: &Path, options: &Options) -> Result<Option<Config>> {
        let Some((written, listen)) = &self.cluster else { return Ok(None) };
        let secret = std::env::var(SECRET).ok().filter(|secret| !secret.is_empty()).ok_or_else(|| {
            Error::new(Code::BadInput, format!("--cluster needs {SECRET}"))
                .hint("Set it to the same long, random text on every node.")
        })?;
        // A name is passed on as it is, since its address may change.
        let name = (listen.port() != 0 && !listen.ip().is_unspecified()).then(|| written.clone());
        Ok(Some(Config {
            directory: directory.into(),
            options: options.clone(),
            listen: *listen,
            advertise: self.advertise.clone().or(name),
            join: self.join.clone(),
            secret,
        }))
    }
}

fn bound(text: &str) -> Result<(String, SocketAddr), String> {
    Ok((text.into(), super::address(text)?))
}

/// A name is not looked up yet: its machine may still be starting.
fn dialled(text: &str) -> Result<String, &'static str> {
    let is_name =
        |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let port = match (text.parse::<SocketAddr>(), text.rsplit_once(':')) {
        (Ok(address), _) => Some(address.port()),
        (_, Some((host, port))) if is_name(host) => port.parse().ok(),
        _ => None,
    };
    port.filter(|&port| port != 0)
        .map(|_| text.into())
        .ok_or("expected HOST:PORT, such as 10.0.0.1:5434 or node1:5434")
}
