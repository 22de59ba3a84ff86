//! Starts nodes as processes, and kills, freezes and cuts them off. They are counted from 0 here, so the first is
//! the product's node 1.
//!
//! Each has a loopback address to itself. It therefore gets the same ports when it starts again, and a proxy can
//! tell where a connection comes from.

mod proxy;

use std::fs::File;
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rowhash::{Remote, Result};
use rustix::process::{Pid, Signal, kill_process};

use self::proxy::Network;
use super::scripts::runner;
use crate::{Finished, Sandbox};

pub const PASSWORD: &str = "tests";
pub const SECRET: &str = "only for tests";
const CLIENT_PORT: u16 = 7433;
const PEER_PORT: u16 = 7434;
const PROXY_PORT: u16 = 7435;
/// Only ends a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Cluster {
    nodes: Vec<Node>,
    subnet: u32,
    network: Option<Arc<Network>>,
    /// For each node that is started from now on.
    pub flags: Vec<String>,
    /// Node `n` has the directory `node-n` in it, and the log `node-n.log`.
    pub sandbox: Sandbox,
}

struct Node {
    amps: usize,
    process: Option<Child>,
    /// How long its log was when it last started.
    log_start: usize,
}

impl Cluster {
    /// A node for each AMP count, with tables spread over them all.
    pub fn start(amps: &[usize]) -> Self {
        Self::empty().with_nodes(amps)
    }

    /// As [`Self::start`], with proxies between the nodes, for [`Self::cut`].
    pub fn start_proxied(amps: &[usize]) -> Self {
        let mut cluster = Self::empty();
        cluster.network = Some(Arc::default());
        cluster.with_nodes(amps)
    }

    pub fn empty() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        // The low four bits are the node's. The process's number keeps two runs of the tests apart.
        let number = (std::process::id() % 2000 + 1) << 9 | (MADE.fetch_add(1, Ordering::Relaxed) % 512);
        let subnet = 127 << 24 | number << 4;
        Self { nodes: Vec::new(), subnet, network: None, flags: Vec::new(), sandbox: Sandbox::new() }
    }

    pub fn with_nodes(mut self, amps: &[usize]) -> Self {
        amps.iter().for_each(|&amps| _ = self.add(amps));
        self.sql(0, "ALTER SYSTEM RECONFIGURE");
        self
    }

    /// Starts one more node, which joins but gets no rows yet.
    pub fn add(&mut self, amps: usize) -> usize {
        let node = self.nodes.len();
        self.nodes.push(Node { amps, process: None, log_start: 0 });
        if let Some(network) = &self.network {
            network.forward((self.host(node), PROXY_PORT).into(), (self.host(node), PEER_PORT).into());
        }
        self.restart(node);
        node
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    fn host(&self, node: usize) -> Ipv4Addr {
        (self.subnet + node as u32 + 1).into()
    }

    /// As the other nodes know it.
    pub fn address(&self, node: usize) -> String {
        format!("{}:{}", self.host(node), if self.network.is_some() { PROXY_PORT } else { PEER_PORT })
    }

    pub fn url(&self, node: usize) -> String {
        format!("rowhash://dbc:{PASSWORD}@{}:{CLIENT_PORT}?connect_timeout=30", self.host(node))
    }

    /// Serves the node's directory, without `--join`.
    pub fn command(&self, node: usize) -> Command {
        let (host, amps) = (self.host(node), self.nodes.get(node).map_or(1, |it| it.amps));
        let mut command =
            self.sandbox.command(&["serve", &format!("node-{node}"), "--amps", &amps.to_string()]);
        command.args([
            "--listen",
            &format!("{host}:{CLIENT_PORT}"),
            "--cluster",
            &format!("{host}:{PEER_PORT}"),
        ]);
        if self.network.is_some() {
            command.args(["--advertise", &self.address(node)]);
        }
        command.args(&self.flags).env("ROWHASH_PASSWORD", PASSWORD).env("ROWHASH_CLUSTER_SECRET", SECRET);
        command
    }

    /// Starts a node and waits until it takes requests. If its directory is missing, it joins a node that runs.
    pub fn restart(&mut self, node: usize) {
        self.launch(node);
        self.await_ready(node);
    }

    /// As [`Self::restart`], without the wait.
    pub fn launch(&mut self, node: usize) {
        let (mut command, path) = (self.command(node), self.sandbox.0.path());
        let member = self.nodes.iter().position(|other| other.process.is_some());
        if let Some(member) = member.filter(|_| !path.join(format!("node-{node}")).exists()) {
            command.args(["--join", &self.address(member)]);
        }
        let log =
            File::options().create(true).append(true).open(path.join(format!("node-{node}.log"))).unwrap();
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        self.nodes[node].log_start = self.log(node).len();
        assert!(self.nodes[node].process.replace(process).is_none());
    }

    pub fn await_ready(&mut self, node: usize) {
        eventually("a node's start", || {
            let ended = self.nodes[node].process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(ended, None, "node-{node} has ended");
            self.log(node)[self.nodes[node].log_start..].contains("Listening on ").then_some(())
        });
    }

    pub fn log(&self, node: usize) -> String {
        let bytes = std::fs::read(self.sandbox.0.path().join(format!("node-{node}.log"))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }

    #[track_caller]
    pub fn connect(&self, node: usize) -> Remote {
        connect(&self.url(node)).unwrap()
    }

    /// The [`lines`] of a request in a session of its own.
    #[track_caller]
    pub fn sql(&self, node: usize, request: &str) -> Vec<String> {
        lines(&mut self.connect(node), request).unwrap_or_else(|error| panic!("{request}: {error}"))
    }

    pub fn kill(&mut self, node: usize) {
        self.signal(node, Signal::KILL);
        self.nodes[node].process.take().unwrap().wait().unwrap();
    }

    /// Shuts it down cleanly.
    pub fn stop(&mut self, node: usize) {
        self.signal(node, Signal::TERM);
        assert_eq!(self.await_end(node), Some(0));
    }

    /// Gives the exit status.
    pub fn await_end(&mut self, node: usize) -> Option<i32> {
        let process = self.nodes[node].process.as_mut().unwrap();
        let status = eventually("a node's end", || process.try_wait().unwrap());
        self.nodes[node].process = None;
        status.code()
    }

    pub fn freeze(&self, node: usize) {
        self.signal(node, Signal::STOP);
    }

    pub fn thaw(&self, node: usize) {
        self.signal(node, Signal::CONT);
    }

    /// Nothing passes between it and `others` until [`Self::heal`]. Clients still reach it.
    pub fn cut_from(&self, node: usize, others: impl IntoIterator<Item = usize>) {
        let network = self.network.as_ref().expect("the cluster has proxies");
        others.into_iter().for_each(|other| network.cut(self.host(node).into(), self.host(other).into()));
    }

    pub fn cut(&self, node: usize) {
        self.cut_from(node, (0..self.len()).filter(|&other| other != node));
    }

    pub fn heal(&self) {
        self.network.iter().for_each(|network| network.heal());
    }

    /// Deletes the directory of a node that does not run.
    pub fn wipe(&self, node: usize) {
        std::fs::remove_dir_all(self.sandbox.0.path().join(format!("node-{node}"))).unwrap();
    }

    /// `rowhash check`, on a node that does not run.
    pub fn check(&self, node: usize, flags: &[&str]) -> Finished {
        self.sandbox.run(&[&["check", &format!("node-{node}")], flags].concat())
    }

    pub fn pid(&self, node: usize) -> u32 {
        self.nodes[node].process.as_ref().unwrap().id()
    }

    fn signal(&self, node: usize, signal: Signal) {
        kill_process(Pid::from_child(self.nodes[node].process.as_ref().unwrap()), signal).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for process in self.nodes.iter_mut().filter_map(|node| node.process.as_mut()) {
            let _ = process.kill().and_then(|()| process.wait());
        }
        self.network.iter().for_each(|network| network.close());
        for node in (0..self.len()).filter(|_| std::thread::panicking()) {
            let log = self.log(node);
            let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("session")));
            eprintln!("--- node-{node}\n{}", lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}

pub fn connect(url: &str) -> Result<Remote> {
    Remote::connect(&url.parse().unwrap(), || unreachable!("the URL has the password"))
}

/// The rows of a request's last statement, each with `|` between its values.
pub fn lines(session: &mut Remote, request: &str) -> Result<Vec<String>> {
    Ok(runner::lines(&session.execute(request)?).unwrap_or_default())
}

/// Repeats `attempt` until it gives something.
#[track_caller]
pub fn eventually<T>(awaited: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {awaited}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
