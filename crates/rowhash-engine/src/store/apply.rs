//! Logs commands, and then lets them take effect.
//!
//! Invariant: memory holds what replaying the catalog's log would give, except under `recording`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rowhash_amp::AmpHandle;
use rowhash_core::{Code, Error, Result};

use super::state::{Action, Command, Decision, Edit, State, TABLE_IDS, Verdict, catalog_of};
use super::{Epoch, Image, Record, Store, read, write};
use crate::link::Patience;
use crate::lock;
use crate::remote::{decode, encode};
use crate::topology::{Change, Topology};

impl Store {
    /// Has every node apply an action, and returns when this one has. In a cluster it may yet be applied after
    /// an error that is not its own verdict.
    pub(super) fn submit(&self, action: Action, patience: Patience) -> Verdict {
        if let Some(member) = &self.member {
            return self.propose(member, action, patience)?;
        }
        // Other commands give the same in any order, or else are kept apart by locks. So they share syncs.
        let _alone = action.change().is_some().then(|| write(&self.recording));
        let _shared = action.change().is_none().then(|| read(&self.recording));
        let topology = lock(&self.state).admit(&action, &self.snapshot())?;
        // Nothing may fail once the record is durable.
        topology.iter().try_for_each(|topology| self.open_copies(topology, &|_, _| false).map(drop))?;
        self.record(vec![Command { receipt: None, action }], None)?.remove(0)
    }

    pub fn change(&self, change: Change) -> Result<()> {
        self.submit(Action::Change(change), &|| Ok(()))?;
        self.remove_retired();
        Ok(())
    }

    /// Applies the next commands of the replicated log.
    pub fn apply(&self, commands: Vec<Command>, mark: Vec<u8>) -> Result<Vec<Verdict>> {
        let _recording = read(&self.recording);
        if self.mark().is_none() && self.node() != Some(rowhash_core::NodeId::FIRST) {
            return Err(Error::new(Code::Internal, "a node that joins was sent commands before a snapshot"));
        }
        self.record(commands, Some(mark))
    }

    fn record(&self, commands: Vec<Command>, mark: Option<Vec<u8>>) -> Result<Vec<Verdict>> {
        let record = Record::Applied { commands, mark };
        self.log.write(&record)?;
        let Record::Applied { commands, mark } = record else { unreachable!("it was made above") };
        let verdicts = commands.iter().map(|command| self.publish(command)).collect();
        if self.member.is_some() {
            *lock(&self.mark) = mark;
            self.moved.notify_all();
        }
        verdicts
    }

    /// Lets a durable command take effect. The outer error is this node's own failure.
    pub(super) fn publish(&self, command: &Command) -> Result<Verdict> {
        let _publishing = lock(&self.publishing);
        let state = &mut *lock(&self.state);
        state.sequence += 1;
        if let Some(verdict) = command.receipt.and_then(|receipt| state.verdict(receipt)) {
            return Ok(verdict);
        }
        let epoch = state.topology.epoch;
        let verdict = self.act(state, command);
        command.receipt.inspect(|receipt| state.note_verdict(*receipt, verdict.clone()));
        if state.topology.epoch != epoch {
            state.prune_counters(&self.snapshot());
        }
        if state.changed_at == state.sequence {
            self.follow(state, false)?;
        } else if !Arc::ptr_eq(&state.topology, &read(&self.topology)) {
            *write(&self.topology) = state.topology.clone();
        }
        Ok(verdict)
    }

    fn act(&self, state: &mut State, Command { receipt, action }: &Command) -> Verdict {
        let topology = state.admit(action, &self.snapshot())?;
        let is_own = self.is_started() && receipt.is_none_or(|it| it.node == read(&self.epoch).node);
        match action {
            Action::Decide(decision) => {
                state.decide(decision);
                self.show(decision, is_own);
            }
            Action::Change(_) => {}
            &Action::Reserve { counter, drawn, reserved, count } => {
                return Ok(state.reserve(counter, drawn, reserved, count));
            }
            Action::Forget { node, sequence } => state.forget(*node, *sequence),
            Action::Pin { transaction, tables, .. } => {
                let epoch = self.epoch();
                if is_own || self.is_started() && epoch.nodes().contains(&epoch.node) {
                    self.keep_moment(&epoch, *transaction, state.sequence, tables.as_deref());
                }
            }
        }
        if let Some(topology) = topology {
            self.report_losses(&state.topology, &topology);
            state.adopt(topology);
        }
        Ok(state.sequence)
    }

    /// Otherwise nobody would learn of a lost table before using it.
    fn report_losses(&self, before: &Topology, after: &Topology) {
        for id in after.lost.difference(&before.lost).filter(|_| self.is_started()) {
            if let Some(table) = self.snapshot().tables.get(id) {
                let (database, name) = (&table.def.database, &table.def.name);
                let name = format!("{database}.{name}");
                tracing::warn!("table {name:?} is lost: it has NO FALLBACK, and a node has gone for good");
            }
        }
    }

    /// Makes a commit visible. A copy that is not open yet asks about it when it opens.
    fn show(&self, decision: &Decision, is_own: bool) {
        let mut own = lock(&self.own);
        for prepared in &decision.prepared {
            if own.node == Some(prepared.node) {
                own.copies.entry(prepared.copy).and_modify(|frames| *frames = prepared.frames.max(*frames));
                if let Ok(copy) = self.copy(prepared.copy) {
                    copy.commit(decision.transaction, self.log.frames());
                }
            }
        }
        drop(own);
        if !decision.edits.is_empty() {
            let current = &mut *write(&self.current);
            for edit in &decision.edits {
                match edit {
                    // The coordinator's are these or newer.
                    Edit::Measure(..) if is_own => {}
                    Edit::Measure(table, statistics) => {
                        current
                            .tables
                            .get(table)
                            .inspect(|table| _ = table.estimates.replace(statistics.clone()));
                    }
                    edit => edit.change().iter().for_each(|change| Arc::make_mut(current).apply(change)),
                }
            }
        }
        self.count_commit(decision.changed.iter().map(|(_, table)| *table));
    }

    /// Brings the copies and the epoch into line with the topology.
    pub(super) fn follow(&self, state: &State, is_starting: bool) -> Result<()> {
        let topology = &state.topology;
        if let Some(node) = self.node().filter(|_| self.is_started()) {
            self.open_copies(topology, &|_, _| false)?;
            if is_starting || topology.epoch != read(&self.epoch).topology.epoch {
                let (new, mut slot) = (Epoch::new(topology, node, &self.copies), write(&self.epoch));
                let old = std::mem::replace(&mut *slot, new.into());
                old.end();
                drop(slot);
                old.dismiss_all();
            }
            self.retire_copies(topology, node);
            let is_up = topology.nodes.get(&node).is_some_and(|node| node.is_up);
            self.member.iter().for_each(|member| member.is_up.store(is_up, Ordering::SeqCst));
        }
        *write(&self.topology) = topology.clone();
        Ok(())
    }

    /// For another node's [`Self::install`], with the mark that goes with it.
    pub fn image(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let _recording = write(&self.recording);
        (encode(&self.make_image()), self.mark())
    }

    fn make_image(&self) -> Image {
        let snapshot = self.snapshot();
        let catalog = snapshot.entries().map(Edit::Entry).chain(snapshot.tables.values().map(Edit::put));
        Image { catalog: catalog.collect(), state: lock(&self.state).clone() }
    }

    /// Leaps over the commands that this node has missed.
    pub fn install(&self, image: &[u8], mark: Vec<u8>) -> Result<()> {
        let _recording = write(&self.recording);
        let Image { state: new, catalog } = self.write_image(decode(image)?, Some(mark.clone()))?;
        let (_publishing, mut state, node) = (lock(&self.publishing), lock(&self.state), self.node());
        for (id, copy) in self.copies() {
            let decided = node.and_then(|node| new.decided.get(&(node, id))).into_iter().flatten();
            let missed = decided.filter(|(at, _)| *at > state.sequence);
            missed.for_each(|(_, transaction)| copy.commit(*transaction, self.log.frames()));
        }
        let catalog = catalog_of(&catalog, &self.snapshot());
        (*write(&self.current), *state, *lock(&self.mark)) = (catalog.into(), new, Some(mark));
        self.count_commit(self.snapshot().tables.keys().copied());
        self.follow(&state, false)?;
        self.moved.notify_all();
        Ok(())
    }

    /// Replaces the log by what it adds up to.
    pub(super) fn restart_log(&self) -> Result<()> {
        // Only a node that is alone can give back the values that it has not drawn.
        let blocks = self.member.is_none().then(|| lock(&self.identities));
        let _recording = write(&self.recording);
        if let Some(mut blocks) = blocks {
            let state = &mut *lock(&self.state);
            blocks.give_back(state);
            state.raise(TABLE_IDS, self.next_table.load(Ordering::Relaxed));
        }
        self.write_image(self.make_image(), self.mark()).map(drop)
    }

    fn write_image(&self, image: Image, mark: Option<Vec<u8>>) -> Result<Image> {
        let mut own = lock(&self.own);
        own.copies.extend(self.copies().into_iter().map(|(id, copy)| (id, copy.log_frames())));
        let records = [Record::Image { own: own.clone(), image, mark }];
        self.log.restart(&records)?;
        let [Record::Image { image, .. }] = records else { unreachable!("it was made above") };
        Ok(image)
    }
}
