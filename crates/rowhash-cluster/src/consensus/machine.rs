//! The database as openraft's state machine.
//!
//! Invariant: the catalog has each command together with the mark of how far the log has been applied. So no
//! command is applied twice, and a snapshot needs no file of its own.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use futures::{Stream, TryStreamExt};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, LogIdOptionExt, Membership, RaftSnapshotBuilder, Snapshot, StoredMembership};
use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_engine::Replica;
use rowhash_engine::link::Patience;
use rowhash_engine::topology::{Change, Topology};

use super::{GLANCE, LogId, Types, decode, encode};
use crate::lock;

/// The last entry applied, and the last membership among them.
type Mark = SnapshotMetaOf<Types>;
pub type State = Arc<[u8]>;

#[derive(Clone)]
pub struct Machine {
    replica: Replica,
    mark: Mark,
    applied: Arc<Applied>,
    snapshot: Arc<Mutex<Option<SnapshotOf<Types, State>>>>,
}

/// A count of entries that threads can wait on.
pub struct Applied {
    entries: Mutex<u64>,
    grown: Condvar,
}

impl Applied {
    pub fn get(&self) -> u64 {
        *lock(&self.entries)
    }

    pub fn reach(&self, count: u64, patience: Patience) -> Result<()> {
        loop {
            let waited =
                self.grown.wait_timeout_while(lock(&self.entries), GLANCE, |entries| *entries < count);
            if !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
                return Ok(());
            }
            patience()?;
        }
    }

    fn set(&self, mark: &Mark) {
        *lock(&self.entries) = mark.last_log_id.next_index();
        self.grown.notify_all();
    }
}

/// Makes a database the only voter of a new log. What it holds already is in no entry, so the log is made to
/// start as if it had been cut, and every node that joins is sent a snapshot.
pub fn found(replica: &Replica, change: Change) -> Result<()> {
    let node_id = u64::from(NodeId::FIRST.0);
    let last_log_id = Some(LogId::new(LeaderId { term: 0, node_id }, 1));
    let alone = Membership::new_with_defaults(vec![BTreeSet::from([node_id])], []);
    let mark = Mark { last_log_id, last_membership: StoredMembership::new(last_log_id, alone) };
    Replica::verdict(&replica.apply(&[&Replica::command(change)], encode(&mark))?[0])
}

fn read_mark(mark: Option<Vec<u8>>) -> Result<Mark> {
    let damaged = |_| Error::new(Code::Damaged, "the catalog's place in the replicated log cannot be read");
    mark.map_or_else(|| Ok(Mark::default()), |mark| decode(&mark).map_err(damaged))
}

impl Machine {
    pub fn new(replica: Replica) -> Result<Self> {
        let mark = read_mark(replica.mark())?;
        let applied = Applied { entries: mark.last_log_id.next_index().into(), grown: Condvar::new() };
        Ok(Self { replica, mark, applied: applied.into(), snapshot: Arc::default() })
    }

    pub fn applied(&self) -> Arc<Applied> {
        self.applied.clone()
    }

    /// Runs `work`, which must store the mark, where it may wait for the disk.
    async fn advance<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Replica, Vec<u8>) -> Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (replica, mark, applied) = (self.replica.clone(), self.mark.clone(), self.applied());
        let advance = move || {
            let before = replica.topology();
            let done = work(&replica, encode(&mark))?;
            if applied.get() > 0 {
                log_changes(&before, &replica.topology());
            }
            applied.set(&mark);
            Ok::<_, Error>(done)
        };
        tokio::task::spawn_blocking(advance).await?.map_err(io::Error::other)
    }

    /// One that was being built may be older than one that was installed meanwhile.
    fn keep(&self, snapshot: SnapshotOf<Types, State>) {
        let mut kept = lock(&self.snapshot);
        if kept.as_ref().is_none_or(|kept| kept.meta.last_log_id <= snapshot.meta.last_log_id) {
            *kept = Some(snapshot);
        }
    }
}

fn log_changes(before: &Topology, after: &Topology) {
    if std::ptr::eq(before, after) {
        return;
    }
    for (id, node) in before.nodes.iter().filter(|(id, _)| !after.nodes.contains_key(id)) {
        tracing::info!("{id} at {} is no longer in the cluster", node.address);
    }
    for (id, node) in &after.nodes {
        let news = match (before.nodes.get(id).map(|it| it.is_up), node.is_up) {
            (None, false) => "has joined",
            (None | Some(false), true) => "is up",
            (Some(true), false) => "is fenced",
            _ => continue,
        };
        tracing::info!("{id} at {} {news}", node.address);
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = State;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.mark.last_log_id, self.mark.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut commands, mut responders) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = entries.try_next().await? {
            self.mark.last_log_id = Some(entry.log_id);
            responders.push((responder, matches!(entry.payload, EntryPayload::Normal(_))));
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(command) => commands.push(command.0),
                EntryPayload::Membership(membership) => {
                    self.mark.last_membership = StoredMembership::new(Some(entry.log_id), membership);
                }
            }
        }
        let apply = move |replica: &Replica, mark| {
            replica.apply(&Vec::from_iter(commands.iter().map(|it| &**it)), mark)
        };
        let mut replies = self.advance(apply).await?.into_iter();
        for (responder, is_command) in responders {
            let reply = is_command.then(|| replies.next()).flatten().unwrap_or_default();
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &Mark, snapshot: State) -> io::Result<()> {
        self.mark = meta.clone();
        let state = snapshot.clone();
        self.advance(move |replica, mark| replica.install(&state, mark)).await?;
        self.keep(Snapshot { meta: meta.clone(), snapshot });
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, State>>> {
        Ok(lock(&self.snapshot).clone())
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = State;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, State>> {
        let replica = self.replica.clone();
        let (state, mark) = tokio::task::spawn_blocking(move || replica.snapshot()).await?;
        let snapshot =
            Snapshot { meta: read_mark(mark).map_err(io::Error::other)?, snapshot: State::from(state) };
        self.keep(snapshot.clone());
        Ok(snapshot)
    }
}
