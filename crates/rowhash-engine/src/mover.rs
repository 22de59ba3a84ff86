//! Moves rows between copies: to catch one up, to rebuild one, or to reconfigure.
//!
//! ```text
//! first round    each acting copy pins its shards and sends their rows, less those that digests show to be there
//! later rounds   it sends what differs between the pinned shards and the present ones, and pins those
//! gate closed    one more round; copies drop the rows that they lose; all commits with the new topology
//! ```
//!
//! Writers know nothing of it. The leader's [`warden`] leads, each node's [`job`] does the work, and only the target
//! is stored: after any failure the warden simply begins again, and the digests find what is left to do.
//!
//! Invariant: what a copy in service shows does not change until the switch.

mod job;
mod progress;
pub(crate) mod requests;
pub(crate) mod rows;
mod send;
mod warden;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, Lifetime, NodeId, Result, TableDef};

use self::job::Job;
pub use self::progress::progress;
use self::progress::{Counts, Status};
pub use self::warden::Warden;
use crate::Database;
use crate::monitor::Watch;
use crate::store::Store;
pub use crate::topology::Reconfiguration;
use crate::topology::{Change, RunState, Topology};
use crate::transaction::clock;

/// How long a statement waits for a node that is down.
const NODE_WAIT_MAX: Duration = Duration::from_secs(60);
/// After this many failures in a row, a statement reports the last.
const FAILURES_MAX: u32 = 3;
const POLL: Duration = Duration::from_millis(10);
const FAILURE_POLL: Duration = Duration::from_millis(250);
const GOES_ON: &str = "The reconfiguration goes on when it can, as DBC.ReconfigStatusV shows. \
    ALTER SYSTEM RECONFIGURE ABORT gives it up.";

/// A node's part in moving rows.
#[derive(Default)]
pub struct Mover {
    job: Mutex<Option<Arc<Job>>>,
    counts: Mutex<Counts>,
    /// While this node's warden has work.
    status: Mutex<Option<Status>>,
    /// Interrupted when the database closes.
    watch: Arc<Watch>,
}

/// Returns when the new map is in use. The caller must be in no transaction.
pub fn reconfigure(database: &Database, request: Reconfiguration, watch: &Watch) -> Result<()> {
    let (store, token) = (database.store(), fastrand::u64(..));
    store.change(Change::Reconfigure { request, token, at: clock() })?;
    database.start_warden()?;
    let (mut whole_at, mut asked_at, mut failures_before) = (Instant::now(), None, u32::MAX);
    loop {
        let topology = store.topology();
        match topology.outcome(token).or(topology.run.as_ref().map(|run| run.state)) {
            None | Some(RunState::Done) => return Ok(()),
            Some(RunState::Aborted) => {
                return Err(Error::new(Code::Cancelled, "the reconfiguration was aborted").detail(
                    "Another statement ended or replaced it, or a node was replaced. No row has moved.",
                ));
            }
            Some(RunState::Running) => {}
        }
        watch.interrupt.check().and_then(|()| store.require_lease()).map_err(|error| error.hint(GOES_ON))?;
        match obstacle(store, &topology) {
            Some(node) if whole_at.elapsed() > NODE_WAIT_MAX => {
                let message = format!("the reconfiguration needs {node}, which is down");
                return Err(Error::new(Code::AmpDown, message).hint(GOES_ON));
            }
            Some(_) => {}
            None => whole_at = Instant::now(),
        }
        if asked_at.is_none_or(|at: Instant| at.elapsed() > FAILURE_POLL) {
            let failure = progress::failure(database, topology.running(), &|| watch.interrupt.check());
            let count = failure.as_ref().map_or(0, |(_, count)| *count);
            // The cause of those before the statement may have been put right.
            failures_before = count.min(failures_before);
            if let Some((error, _)) = failure.filter(|_| count >= FAILURES_MAX && count > failures_before) {
                return Err(error.within("rows cannot be moved").hint(GOES_ON));
            }
            asked_at = Some(Instant::now());
        }
        thread::sleep(POLL);
    }
}

fn leader(store: &Store) -> Option<NodeId> {
    if store.is_member() { store.link()?.leader() } else { store.node() }
}

/// Names a node that is down, and that the target needs.
fn obstacle(store: &Store, topology: &Topology) -> Option<String> {
    let unprotected = || {
        let tables = permanent_tables(store).into_iter();
        tables.filter(|table| !table.has_fallback()).collect()
    };
    topology.awaited(&unprotected).map(|node| topology.describe(node))
}

fn permanent_tables(store: &Store) -> Vec<Arc<TableDef>> {
    let snapshot = store.snapshot();
    let tables = snapshot.tables.values().map(|table| table.def.clone());
    tables.filter(|table| table.lifetime == Lifetime::Permanent).collect()
}

fn with_subtables(table: &Arc<TableDef>) -> impl Iterator<Item = Arc<TableDef>> {
    [table.clone()].into_iter().chain(table.subtables().map(|(_, subtable)| subtable.into()))
}
