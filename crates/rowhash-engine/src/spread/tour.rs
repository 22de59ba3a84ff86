//! The coordinator's side of a program that runs on several nodes.
//!
//! A first attempt waits for no memory. If a node cannot have what it needs, the whole attempt is dropped, and
//! the next first waits its turn on each node, in the order of their numbers. So no two wait for each other.
//!
//! Invariant: no row is passed on until every node has begun its answer, after which none gives way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_exec::{Answer, Host, Route, Site, Sites, Streams, Wave};
use rowhash_plan::Program;

use super::part::{Order, Part};
use super::requests::{Admit, More};
use super::{Arrival, Booking, Failure, Gathered, Itinerary, Legs, restartable, restarted};
use crate::cursor::{Attempt, Means};
use crate::remote::encode;
use crate::store::Epoch;
use crate::topology::Topology;
use crate::transaction::Rows;

/// A wait for rows looks this often at the session's interrupt, and at the nodes.
const POLL: Duration = Duration::from_millis(20);
/// However many nodes share a wave, each may send this much.
const WINDOW_BYTES_MIN: usize = 64 << 10;

pub struct Tour {
    topology: Arc<Topology>,
    view: Arc<Booking>,
    route: Arc<Route>,
    /// For each task. The first is the coordinator.
    sites: Vec<(Site, NodeId)>,
    /// What nodes had come to need when they gave way.
    lacked_bytes: BTreeMap<NodeId, usize>,
    /// For the next attempt, if nodes keep memory for it.
    admitted: Option<Booking>,
}

/// The streams of one attempt.
struct Inflow {
    gathered: Box<dyn Gathered>,
    /// For each task.
    lines: Vec<Line>,
    window_bytes: usize,
    /// The node whose failure ended the attempt, and the memory that it lacked.
    lacking: Option<(NodeId, usize)>,
    part: Arc<Part>,
    attempt: Arc<Attempt>,
    run: Booking,
}

struct Line {
    site: Site,
    node: NodeId,
    packets: VecDeque<Bytes>,
    has_ended: bool,
    used_bytes: usize,
    /// As much of that as the node knows of.
    told_bytes: usize,
}

impl Tour {
    pub fn new(epoch: &Epoch, view: Arc<Booking>, program: &Program) -> Self {
        let (topology, mut nodes) = (epoch.topology.clone(), vec![epoch.node]);
        let mut site_of = |node| {
            nodes.iter().position(|&other| other == node).unwrap_or_else(|| {
                nodes.push(node);
                nodes.len() - 1
            })
        };
        // An AMP that is down has no rows that the program reads, but may be sent some.
        let acting = topology.layout.amps.iter().map(|amp| amp.acting().map_or(epoch.node, |copy| copy.node));
        let of_amps = acting.map(&mut site_of).collect();
        let route = Route::new(program, Sites { of_amps, count: nodes.len(), coordinator: 0 });
        let sites =
            nodes.into_iter().enumerate().filter(|&(site, _)| site == 0 || route.involves(site)).collect();
        Self { topology, view, route: route.into(), sites, lacked_bytes: BTreeMap::new(), admitted: None }
    }

    /// Waits for memory on every node, after an attempt in which the coordinator lacked `own_bytes`, or another did.
    pub fn readmit(&mut self, means: &Means, own_bytes: usize) -> Result<()> {
        let (database, here) = (&means.database, self.view.id.coordinator);
        self.note_lack(here, own_bytes);
        means.grant.settle(false);
        let mut nodes = Vec::from_iter(self.sites.iter().map(|&(_, node)| node));
        nodes.sort();
        let run = Booking::new(database, here, nodes.iter().copied().filter(|&node| node != here).collect());
        let most_bytes = self.lacked_bytes.values().copied().max().unwrap_or(0);
        for node in nodes {
            let own_bytes = self.lacked_bytes.get(&node).copied().unwrap_or(0);
            if node == here {
                means.readmit(own_bytes, most_bytes)?;
            } else {
                let admit = Admit { run: run.id, allowance: means.allowance(), own_bytes, most_bytes };
                let _queued = means.queued();
                means.ask(node, admit).map_err(restartable)?;
            }
        }
        self.admitted = Some(run);
        Ok(())
    }

    /// Runs the earlier steps everywhere, and a first wave here.
    pub fn start(
        &mut self,
        program: &Arc<Program>,
        rows: &Arc<Rows>,
        attempt: &Arc<Attempt>,
        wave: Wave,
    ) -> Result<Answer> {
        let (means, here) = (&attempt.means, self.view.id.coordinator);
        let run = self.admitted.take().unwrap_or_else(|| Booking::new(&means.database, here, Vec::new()));
        let window_bytes = (means.wave_bytes() / self.sites.len()).max(WINDOW_BYTES_MIN);
        let order = Order {
            run: run.id,

            view: self.view.id,
            pinned: self.view.nodes.clone(),
            sites: self.sites.clone(),
            route: self.route.clone(),
            allowance: means.allowance(),
            window_bytes,
        };
        let itinerary = Itinerary {
            epoch: self.topology.epoch,
            addresses: self.sites.iter().map(|(_, node)| self.topology.nodes[node].address.clone()).collect(),
            here: 0,
            crossings: self.route.crossings().into(),
            order: encode(&(&order, &**program)),
        };
        let (part, share) = Part::start(order, here, program.clone(), rows.clone(), attempt.clone())?;
        let link = means.database.store().link().expect("other nodes have pinned the view");
        let (gathered, lines) = (link.spread(itinerary)?, self.sites.iter().map(Line::new).collect());
        let mut inflow =
            Inflow { gathered, lines, window_bytes, lacking: None, part, attempt: attempt.clone(), run };
        if let Err(error) = (0..self.sites.len()).try_for_each(|task| inflow.await_ready(task)) {
            if let Some((node, bytes)) = inflow.lacking {
                self.note_lack(node, bytes);
                attempt.give_way();
            }
            return Err(error);
        }
        Answer::gather(share, Box::new(inflow), wave)
    }

    fn note_lack(&mut self, node: NodeId, bytes: usize) {
        let lacked = self.lacked_bytes.entry(node).or_default();
        *lacked = bytes.max(*lacked);
    }
}

impl Line {
    fn new(&(site, node): &(Site, NodeId)) -> Self {
        Self { site, node, packets: VecDeque::new(), has_ended: false, used_bytes: 0, told_bytes: 0 }
    }

    fn is_ready(&self) -> bool {
        self.has_ended || !self.packets.is_empty()
    }
}

impl Inflow {
    fn await_ready(&mut self, task: usize) -> Result<()> {
        while !self.lines[task].is_ready() {
            if !self.take_in(POLL)? {
                self.attempt.means.watch.interrupt.check()?;
                self.require_nodes()?;
            }
        }
        Ok(())
    }

    /// Says whether anything came.
    fn take_in(&mut self, wait: Duration) -> Result<bool> {
        match self.gathered.next(wait).map_err(restartable)? {
            None => return Ok(false),
            // No more than two waves of each node's wait here.
            Some(Arrival::Packet(task, packet)) => self.lines[task].packets.push_back(packet),
            Some(Arrival::End(task)) => self.lines[task].has_ended = true,
            Some(Arrival::Failed(task, Failure { error, lacking_bytes })) => {
                let node = self.lines[task].node;
                self.lacking = lacking_bytes.map(|bytes| (node, bytes));
                return Err(restartable(error));
            }
        }
        Ok(true)
    }

    /// The cluster knows of a frozen node sooner than its connections do.
    fn require_nodes(&self) -> Result<()> {
        let store = self.attempt.means.database.store();
        let topology = store.topology();
        let is_down = |line: &&Line| !line.has_ended && !topology.up().any(|up| up == line.node);
        match self.lines.iter().find(is_down) {
            Some(line) => Err(restarted(format!("The cluster has fenced {}.", line.node))),
            None => store.require_lease().map_err(restartable),
        }
    }

    fn task_of(&self, site: Site) -> Result<usize> {
        let task = self.lines.binary_search_by_key(&site, |line| line.site);
        task.map_err(|_| Error::new(Code::Internal, format!("internal error: site {site} has no task")))
    }
}

impl Streams for Inflow {
    fn next(&mut self, site: Site) -> Result<Option<Vec<u8>>> {
        let task = self.task_of(site)?;
        self.attempt.interrupt().check()?;
        while self.lines.iter().any(|line| !line.has_ended) && self.take_in(Duration::ZERO)? {}
        self.await_ready(task)?;
        let line = &mut self.lines[task];
        let Some(packet) = line.packets.pop_front() else { return Ok(None) };
        line.used_bytes += packet.len();
        if !line.has_ended && line.used_bytes - line.told_bytes >= self.window_bytes / 2 {
            line.told_bytes = line.used_bytes;
            let more = More { run: self.run.id, used_bytes: line.used_bytes };
            self.attempt.means.ask(line.node, more).map_err(restartable)?;
        }
        Ok(Some(packet.into()))
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        self.part.stop();
    }
}
