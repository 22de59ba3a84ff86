//! The steps that a request has run on each AMP, which are noted only while SET SESSION FUNCTION TRACE is on.

use rowhash_core::{AmpId, RowHash, TableDef, TableId};
use rowhash_plan::steps::{Relation, Step};
use rowhash_plan::{Profile, Program, StepProfile, step_title};

pub struct TracedStep {
    pub query_id: u64,
    /// When the request began.
    pub start: i64,
    /// From 1 in each request.
    pub number: u32,
    pub title: String,
    pub shares: Vec<Share>,
    /// The table, if the step changes one.
    changed: Option<TableId>,
}

/// One AMP's part in a step.
pub struct Share {
    pub amp: AmpId,
    pub rows_read: u64,
    /// Those that it has put in the spool, or has stored and deleted.
    pub rows_written: u64,
}

#[derive(Default)]
pub struct Recorder {
    steps: Vec<TracedStep>,
    /// The request's ID and start, and how many steps it has had.
    request: (u64, i64, u32),
    /// Reading a trace must not add to it.
    is_of_trace: bool,
}

impl Recorder {
    /// Gives up the steps so far, at the start of a statement.
    pub fn take(&mut self) -> Vec<TracedStep> {
        self.is_of_trace = false;
        std::mem::take(&mut self.steps)
    }

    /// Must come before steps of this request are added.
    pub fn of_request(&mut self, query_id: u64, start: i64) -> &mut Self {
        if self.request.0 != query_id {
            self.request = (query_id, start, 0);
        }
        self
    }

    pub fn add_program(&mut self, program: &Program, profile: &Profile) {
        self.is_of_trace |= program.tables().any(|access| access.table.is_trace);
        if self.is_of_trace {
            return;
        }
        for (at, (step, measured)) in program.steps.iter().zip(&profile.steps).enumerate() {
            let count = |counts: &[u64], amp: AmpId| counts.get(amp.index()).copied().unwrap_or(0);
            let share = |amp| Share {
                amp,
                rows_read: count(&measured.read_per_amp, amp),
                rows_written: count(&measured.rows_per_amp, amp),
            };
            let shares = amps_of(program, step, measured).into_iter().map(share).collect();
            self.add(step_title(program, at), shares, None);
        }
    }

    /// All of a statement's changes to one table or index are one step.
    pub fn add_change(&mut self, table: &TableDef, amp: AmpId, rows: u64) {
        if self.is_of_trace || table.is_trace {
            return;
        }
        let place = self.steps.iter().rposition(|step| step.changed == Some(table.id)).unwrap_or_else(|| {
            let index = if table.id.is_subtable() { "an index of " } else { "" };
            self.add(
                format!("MERGE step into {index}{}.{}", table.database, table.name),
                Vec::new(),
                Some(table.id),
            );
            self.steps.len() - 1
        });
        let shares = &mut self.steps[place].shares;
        match shares.binary_search_by_key(&amp, |share| share.amp) {
            Ok(at) => shares[at].rows_written += rows,
            Err(at) => shares.insert(at, Share { amp, rows_read: 0, rows_written: rows }),
        }
    }

    fn add(&mut self, title: String, shares: Vec<Share>, changed: Option<TableId>) {
        self.request.2 += 1;
        let (query_id, start, number) = self.request;
        self.steps.push(TracedStep { query_id, start, number, title, shares, changed });
    }
}

/// Those that run a step, whether they find a row or not, and those that it sends rows to.
fn amps_of(program: &Program, step: &Step, measured: &StepProfile) -> Vec<AmpId> {
    let (all, mut amps) = (&program.amp_map, Vec::new());
    for feed in &step.feeds {
        match &feed.input.relation {
            Relation::Table(access) if let Some(hash) = access.row_hash() => {
                amps.push(all.of(&access.table).amp_of(RowHash(hash)));
            }
            Relation::Table(access) => amps.extend(all.of(&access.table).amps()),
            _ if step.single_amp => {}
            _ => amps.extend(all.amps()),
        }
    }
    for counts in [&measured.read_per_amp, &measured.rows_per_amp] {
        amps.extend(all.amps().zip(counts).filter(|(_, rows)| **rows > 0).map(|(amp, _)| amp));
    }
    amps.sort();
    amps.dedup();
    amps
}
