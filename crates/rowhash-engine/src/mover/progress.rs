//! How far the mover has got. Each node counts the rows that it sends, the warden knows the phase, and the topology
//! keeps the totals of what has ended.

use std::time::{Duration, Instant};

use rowhash_core::{Code, Error, NodeId, Result};
use serde::{Deserialize, Serialize};

use super::job::Goal;
use super::requests::Report;
use super::{leader, obstacle};
use crate::Database;
use crate::link::Patience;
use crate::topology::{Moved, RunState};

/// A node that takes longer to answer is left out.
const REPORT_WAIT_MAX: Duration = Duration::from_secs(2);

/// One reconfiguration, or one catch-up of copies that were out of service.
#[derive(Clone, Debug)]
pub struct Progress {
    /// `Reconfiguration` or `Catch-up`.
    pub kind: String,
    /// `Copying`, `Following`, `Switching`, `Waiting`, `Done` or `Aborted`.
    pub phase: String,
    pub waiting_for: Option<String>,
    pub moved: Moved,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub goal: Goal,
    pub started: i64,
    pub phase: Phase,
    /// The last of the attempts that have failed one after another in one epoch, and how many have.
    pub failure: Option<(Error, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Phase {
    Copying,
    Following,
    Switching,
    Waiting(String),
}

/// What one node has sent since its process started.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    goal: Option<Goal>,
    pub moved: Moved,
}

impl Counts {
    /// Another attempt at the same thing adds to the last.
    pub fn begin(&mut self, goal: &Goal, started: i64) {
        let is_same = self.goal.replace(goal.clone()).as_ref() == Some(goal);
        let is_resumed = is_same && (goal.run().is_some() || self.moved.started == started);
        let before = std::mem::replace(&mut self.moved, Moved { started, ..Moved::default() });
        for (tally, before) in
            [(&mut self.moved.primary, before.primary), (&mut self.moved.fallback, before.fallback)]
        {
            tally.moved = if is_resumed { before.moved } else { 0 };
            tally.to_move = tally.moved;
        }
    }

    pub fn reach_table(&mut self, done: u64) {
        self.moved.tables_done = self.moved.tables_done.max(done);
    }
}

/// `whole` with the sum of the nodes' counts.
pub fn add_up(mut whole: Moved, parts: &[Moved]) -> Moved {
    whole.tables = parts.iter().map(|part| part.tables).max().unwrap_or(0);
    whole.tables_done = parts.iter().map(|part| part.tables_done).min().unwrap_or(0);
    for part in parts {
        for (total, tally) in [(&mut whole.primary, part.primary), (&mut whole.fallback, part.fallback)] {
            (total.to_move, total.moved) = (total.to_move + tally.to_move, total.moved + tally.moved);
        }
    }
    whole
}

fn reports(database: &Database, nodes: Vec<NodeId>, patience: Patience) -> Vec<(Counts, Option<Status>)> {
    let began = Instant::now();
    let patience = || match began.elapsed() < REPORT_WAIT_MAX {
        true => patience(),
        false => Err(Error::new(Code::NodeUnreachable, "a node did not report in time")),
    };
    let requests = nodes.into_iter().map(|node| (node, Report)).collect();
    database.ask_all(&database.store().epoch(), requests, &patience).into_iter().flatten().collect()
}

/// The [`Status::failure`] of what stands between the warden and this run's target.
pub(super) fn failure(database: &Database, run: Option<u64>, patience: Patience) -> Option<(Error, u32)> {
    let status = reports(database, vec![leader(database.store())?], patience).pop()?.1?;
    let is_in_the_way = status.goal.run().is_none() || status.goal.run() == run;
    status.failure.filter(|_| is_in_the_way)
}

/// The latest of each kind, running or ended.
pub fn progress(database: &Database, patience: Patience) -> Result<Vec<Progress>> {
    let topology = database.store().topology();
    let is_busy = topology.target.is_some() || topology.lagging().next().is_some();
    let reports = if is_busy { reports(database, topology.up().collect(), patience) } else { Vec::new() };
    patience()?;
    let status =
        |run: Option<u64>| reports.iter().flat_map(|(_, status)| status).find(|it| it.goal.run() == run);
    let live = |goal: &Goal, whole: Moved| {
        let own = reports.iter().filter(|(counts, _)| counts.goal.as_ref() == Some(goal));
        add_up(whole, &Vec::from_iter(own.map(|(counts, _)| counts.moved)))
    };
    let row = |kind: &str, (phase, waiting_for): (&str, Option<String>), moved| Progress {
        kind: kind.into(),
        phase: phase.into(),
        waiting_for,
        moved,
    };
    let catching_up = status(None);
    let reconfiguration = topology.run.as_ref().map(|run| {
        let (phase, moved) = match run.state {
            RunState::Done => (("Done", None), run.moved),
            RunState::Aborted => (("Aborted", None), run.moved),
            RunState::Running => {
                let phase = match (obstacle(database.store(), &topology), status(Some(run.token))) {
                    (Some(node), _) => Phase::Waiting(format!("{node}, which is down")),
                    (None, Some(status)) => status.phase.clone(),
                    (None, None) if catching_up.is_some() => {
                        Phase::Waiting("copies that are catching up".into())
                    }
                    (None, None) => Phase::Waiting("the leader".into()),
                };
                (phase.shown(), live(&Goal::Target(run.token), run.moved))
            }
        };
        row("Reconfiguration", phase, moved)
    });
    let amps = topology.layout.amps.len();
    let catch_up = catching_up.map(|Status { goal, started, phase, .. }| {
        let whole = Moved { started: *started, amps_before: amps, amps_after: amps, ..Moved::default() };
        (phase.clone().shown(), live(goal, whole))
    });
    let catch_up = catch_up.or(topology.caught_up.map(|moved| (("Done", None), moved)));
    Ok(reconfiguration
        .into_iter()
        .chain(catch_up.map(|(phase, moved)| row("Catch-up", phase, moved)))
        .collect())
}

impl Phase {
    fn shown(self) -> (&'static str, Option<String>) {
        match self {
            Self::Copying => ("Copying", None),
            Self::Following => ("Following", None),
            Self::Switching => ("Switching", None),
            Self::Waiting(what) => ("Waiting", Some(what)),
        }
    }
}
