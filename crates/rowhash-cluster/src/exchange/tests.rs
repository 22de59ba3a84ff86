//! The ways in which the library can lose rows or hang, each tried with fake legs over loopback sockets.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rowhash_core::{Code, Error};
use rowhash_engine::spread::Crossing::{self, Broadcast, Shuffle};
use rowhash_engine::spread::{Arrival, Legs, Sender};
use tokio::runtime::{Builder, Runtime};

use super::packet::{Outbox, Receipt};
use super::*;

/// Only ends a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(60);

type Script = dyn Fn(&Call) -> Result<bool> + Send + Sync;

/// One run of a fake leg. Packets are text.
struct Call<'a> {
    task: usize,
    leg: usize,
    order: &'a str,
    /// Sorted.
    received: Vec<String>,
    is_stopped: &'a AtomicBool,
    sender: &'a Sender<'a>,
}

struct Fake {
    task: usize,
    order: String,
    script: Arc<Script>,
    is_stopped: AtomicBool,
    /// Counts the fakes that exist.
    _alive: Arc<()>,
}

struct Nodes {
    exchanges: Vec<Exchange>,
    addresses: Vec<String>,
    runtimes: Vec<Option<Runtime>>,
    alive: Arc<()>,
}

impl Call<'_> {
    fn send(&self, to: Option<usize>, text: impl Into<String>) -> Result<bool> {
        (self.sender)(to, text.into().into()).map(|()| true)
    }

    fn run_until_stopped(&self) -> Result<bool> {
        eventually(|| self.is_stopped.load(SeqCst));
        Err(Error::new(Code::Cancelled, "stopped"))
    }
}

impl Legs for Fake {
    /// This runs on the runtime's own thread, where a panic would end a stream quietly.
    fn keep(&self, packet: Bytes) -> Result<Bytes> {
        assert_ne!(packet, "poison");
        Ok(packet)
    }

    fn waiting_bytes_max(&self) -> usize {
        usize::MAX
    }

    fn take_early(&self, _: Vec<Bytes>) -> Result<()> {
        unreachable!("any number of packets may wait")
    }

    fn run(&self, leg: usize, packets: Vec<Bytes>, sender: &Sender) -> Result<bool> {
        let mut received = Vec::from_iter(packets.iter().map(text));
        received.sort();
        let Self { task, order, script, is_stopped, .. } = self;
        script(&Call { task: *task, leg, order, received, is_stopped, sender })
    }

    fn when_wanted(&self, wake: Box<dyn FnOnce() + Send>) {
        wake();
    }

    fn lacking_bytes(&self) -> Option<usize> {
        None
    }

    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }
}

impl Nodes {
    fn start(count: usize, script: impl Fn(&Call) -> Result<bool> + Send + Sync + 'static) -> Self {
        let script: Arc<Script> = Arc::new(script);
        let mut nodes =
            Self { exchanges: vec![], addresses: vec![], runtimes: vec![], alive: Arc::default() };
        for task in 0..count {
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
            let peers = Peers::bind(([127, 0, 0, 1], 0).into(), "only for tests").unwrap();
            let streams = peers.serve(Arc::new(|_, _| Ok(Vec::new())), runtime.handle().clone()).unwrap();
            let (script, alive) = (script.clone(), Arc::downgrade(&nodes.alive));
            let opener: Opener = Box::new(move |order| {
                let (order, script, _alive) = (text(order), script.clone(), alive.upgrade().unwrap());
                Ok(Arc::new(Fake { task, order, script, is_stopped: false.into(), _alive }))
            });
            nodes.addresses.push(peers.address().to_string());
            nodes.exchanges.push(Exchange::with_opener(opener, peers, streams, runtime.handle().clone()));
            nodes.runtimes.push(Some(runtime));
        }
        nodes
    }

    fn spread(&self, crossings: &[Crossing], order: &str) -> Box<dyn Gathered> {
        let (addresses, crossings) = (self.addresses.clone(), crossings.into());
        self.exchanges[0]
            .spread(Itinerary { epoch: 1, addresses, here: 0, crossings, order: order.into() })
            .unwrap()
    }

    /// Each task's packets.
    fn finish(&self, mut gathered: Box<dyn Gathered>) -> Result<Vec<Vec<String>>> {
        let (mut packets, mut ended) = (vec![Vec::new(); self.addresses.len()], 0);
        while ended < packets.len() {
            match gathered.next(PATIENCE)?.expect("the query hangs") {
                Arrival::Packet(task, packet) => packets[task].push(text(packet)),
                Arrival::End(_) => ended += 1,
                Arrival::Failed(_, failure) => return Err(failure.error),
            }
        }
        Ok(packets)
    }

    fn run(&self, crossings: &[Crossing], order: &str) -> Result<Vec<Vec<String>>> {
        self.finish(self.spread(crossings, order))
    }

    fn shares(&self) -> usize {
        Arc::strong_count(&self.alive) - 1
    }

    /// Its sockets stay open, and nothing answers on them, until the result is dropped.
    fn freeze(&self, node: usize) -> mpsc::Sender<()> {
        let (thaw, thawed) = mpsc::channel();
        self.runtimes[node].as_ref().unwrap().spawn(async move { _ = thawed.recv() });
        thaw
    }

    fn kill(&mut self, node: usize) {
        self.runtimes[node].take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        (0..self.runtimes.len()).for_each(|node| self.kill(node));
    }
}

fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8(bytes.as_ref().into()).unwrap()
}

#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Each task sends each other one a packet that names both, and answers with what it got.
fn greet(call: &Call, tasks: usize) -> Result<bool> {
    if call.leg > 0 {
        return call.send(None, call.received.join(" "));
    }
    for to in (0..tasks).filter(|&to| to != call.task) {
        call.send(Some(to), format!("{}{}>{to}", call.order, call.task))?;
    }
    Ok(true)
}

fn greetings(order: &str, tasks: usize) -> Vec<Vec<String>> {
    let to =
        |to| Vec::from_iter((0..tasks).filter(|&from| from != to).map(|from| format!("{order}{from}>{to}")));
    (0..tasks).map(|task| vec![to(task).join(" ")]).collect()
}

#[test]
fn a_shuffle_takes_each_packet_to_the_task_that_we_chose() {
    for tasks in [2, 3, 5] {
        let nodes = Nodes::start(tasks, move |call| greet(call, tasks));
        assert_eq!(nodes.run(&[Shuffle], "").unwrap(), greetings("", tasks));
        eventually(|| {
            nodes.shares() == 0
                && nodes.exchanges.iter().all(|it| it.station.posts.lock().unwrap().is_empty())
        });
    }
}

#[test]
fn a_thousand_tasks_have_a_token_each() {
    let tokens = tokens::find(1000).unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(&*tokens).len(), 1000);
}

#[test]
fn a_packet_that_the_hash_takes_to_the_wrong_node_is_an_error() {
    let nodes = Nodes::start(3, |call| greet(call, 3));
    let mut tokens = tokens::find(3).unwrap().to_vec();
    tokens.swap(0, 2);
    nodes.exchanges[1].station.tokens.lock().unwrap().insert(3, tokens.into());
    let error = nodes.run(&[Shuffle], "").unwrap_err();
    assert!(error.code() == Code::Internal && error.to_string().contains("came to another"), "{error}");
}

#[test]
fn a_row_that_is_lost_or_repeated_on_the_way_is_an_error() {
    let (sender, batches) = futures::channel::mpsc::unbounded();
    let outbox = Outbox::new(0, None, sender);
    ["a", "b"]
        .into_iter()
        .try_for_each(|it| outbox.send(None, it.into()))
        .and_then(|()| outbox.close())
        .unwrap();
    drop(outbox);
    let batches = Vec::from_iter(futures::executor::block_on_stream(batches));
    let is_accepted = |arriving: &[usize]| {
        let mut receipt = Receipt::new(None, 1);
        arriving.iter().all(|&at| receipt.read(&batches[at], |_| Ok(())).is_ok())
            && receipt.require_complete().is_ok()
    };
    assert!(is_accepted(&[0, 1, 2]));
    for arriving in [&[][..], &[0, 1], &[0, 2], &[0, 1, 1, 2], &[0, 1, 2, 1], &[0, 1, 2, 2]] {
        assert!(!is_accepted(arriving), "{arriving:?}");
    }
}

#[test]
fn a_panic_is_an_error_under_every_kind_of_boundary() {
    let nodes = Nodes::start(3, |call| {
        let is_chosen = call.task == 1 && call.order.ends_with(&call.leg.to_string());
        call.send(None, if is_chosen && call.order.starts_with("keep") { "poison" } else { "rows" })?;
        assert!(!is_chosen || call.order.starts_with("keep"));
        Ok(true)
    });
    for order in ["run 0", "run 1", "run 2", "keep 0", "keep 1"] {
        assert_eq!(nodes.run(&[Shuffle, Broadcast], order).unwrap_err().code(), Code::Internal, "{order}");
    }
    eventually(|| nodes.shares() == 0);
}

#[test]
fn dropping_a_query_stops_the_legs_below_a_shuffle_or_a_broadcast() {
    let running = Arc::new(AtomicUsize::new(0));
    let count = running.clone();
    let nodes = Nodes::start(3, move |call| {
        count.fetch_add(1, SeqCst);
        call.run_until_stopped()
    });
    for crossings in [[Shuffle, Broadcast], [Broadcast, Shuffle]] {
        let gathered = nodes.spread(&crossings, "");
        eventually(|| running.load(SeqCst) == 3);
        drop(gathered);
        eventually(|| nodes.shares() == 0);
        assert_eq!(running.swap(0, SeqCst), 3);
    }
}

#[test]
fn a_frozen_worker_fails_the_query_and_a_frozen_coordinator_frees_the_workers() {
    let [with_worker, with_coordinator] = [(); 2].map(|()| Nodes::start(2, |call| call.run_until_stopped()));
    let [query, _unread] = [&with_worker, &with_coordinator].map(|nodes| nodes.spread(&[Shuffle], ""));
    eventually(|| with_worker.shares() == 2 && with_coordinator.shares() == 2);
    let _frozen = (with_worker.freeze(1), with_coordinator.freeze(0));
    assert_eq!(with_worker.finish(query).unwrap_err().code(), Code::NodeUnreachable);
    eventually(|| with_coordinator.shares() == 1);
}

#[test]
fn a_killed_worker_fails_the_query_even_after_some_of_its_rows() {
    let mut nodes = Nodes::start(2, |call| {
        call.send(None, "rows")?;
        if call.task == 1 { call.run_until_stopped() } else { Ok(true) }
    });
    let mut query = nodes.spread(&[], "");
    while !matches!(query.next(PATIENCE).unwrap().unwrap(), Arrival::Packet(1, _)) {}
    nodes.kill(1);
    assert_eq!(nodes.finish(query).unwrap_err().code(), Code::NodeUnreachable);
    assert_eq!(nodes.run(&[Shuffle], "").unwrap_err().code(), Code::NodeUnreachable);
}

/// A merge needs the slow node's first row before it takes any of the quick one's, which pass the library's buffer.
#[test]
fn a_node_that_floods_the_gather_holds_up_no_other() {
    const MEBIBYTES: usize = 72;
    let flooded = Arc::new(AtomicUsize::new(0));
    let count = flooded.clone();
    let nodes = Nodes::start(3, move |call| {
        if call.task == 1 {
            call.send(None, "x".repeat(1 << 20))?;
            return Ok(count.fetch_add(1, SeqCst) + 1 == MEBIBYTES);
        }
        eventually(|| count.load(SeqCst) > MEBIBYTES);
        call.send(None, "first")
    });
    let mut query = nodes.spread(&[], "");
    for _ in 0..MEBIBYTES {
        assert!(
            matches!(query.next(PATIENCE), Ok(Some(Arrival::Packet(1, packet))) if packet.len() == 1 << 20)
        );
    }
    flooded.fetch_add(1, SeqCst);
    let packets = nodes.finish(query).unwrap();
    assert_eq!(packets, [vec!["first"], vec![], vec!["first"]]);
}

#[test]
fn an_error_arrives_whole_from_any_leg_however_long_it_is() {
    let fault = || Error::new(Code::OutOfSpool, "é".repeat(20_000)).detail("the detail").hint("the hint");
    let nodes = Nodes::start(3, move |call| {
        call.send(None, "rows")?;
        if call.task == 2 && call.order == call.leg.to_string() { Err(fault()) } else { Ok(true) }
    });
    for leg in ["0", "1", "2"] {
        assert_eq!(nodes.run(&[Shuffle, Broadcast], leg).unwrap_err().parts(), fault().parts());
    }
}

#[test]
fn a_failure_is_heard_while_other_nodes_are_still_at_work() {
    let fail = |call: &Call| {
        if call.task == 1 { Err(Error::new(Code::Limit, "")) } else { call.run_until_stopped() }
    };
    let nodes = Nodes::start(3, fail);
    assert_eq!(nodes.run(&[Shuffle, Shuffle], "").unwrap_err().code(), Code::Limit);
    eventually(|| nodes.shares() == 0);
}

#[test]
fn a_broadcast_reaches_each_other_node_once() {
    let nodes = Nodes::start(3, |call| match call.leg {
        0 => call.send(None, call.task.to_string()),
        _ => call.send(None, call.received.join(" ")),
    });
    for crossing in [Broadcast, Shuffle] {
        assert_eq!(nodes.run(&[crossing], "").unwrap(), [["1 2"], ["0 2"], ["0 1"]]);
    }
}

/// The other nodes get each kind of stage only through its codec.
#[test]
fn every_node_answers_and_in_order_after_every_kind_of_stage() {
    let nodes = Nodes::start(3, |call| match call.leg.to_string() == call.order {
        true => (0..50).try_fold(true, |_, at| call.send(None, format!("{} {at}", call.task))),
        false => Ok(true),
    });
    let expected =
        Vec::from_iter((0..3).map(|task| Vec::from_iter((0..50).map(|at| format!("{task} {at}")))));
    for crossings in [&[][..], &[Shuffle], &[Broadcast], &[Shuffle, Shuffle, Broadcast, Broadcast, Shuffle]] {
        assert_eq!(nodes.run(crossings, &crossings.len().to_string()).unwrap(), expected);
    }
}

#[test]
fn executions_of_one_plan_at_the_same_time_keep_their_rows_apart() {
    let orders = ["a", "b", "c", "d"];
    let all_run = Barrier::new(orders.len());
    let nodes = Nodes::start(3, move |call| {
        if (call.task, call.leg) == (1, 0) {
            all_run.wait();
        }
        greet(call, 3)
    });
    for (order, query) in orders.map(|order| (order, nodes.spread(&[Shuffle], order))) {
        assert_eq!(nodes.finish(query).unwrap(), greetings(order, 3));
    }
}
