//! What happened when a program ran, for EXPLAIN ANALYZE.

use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// One for each step of the program. A step of a recursion has the totals of all its rounds.
    pub steps: Vec<StepProfile>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepProfile {
    pub time: Duration,
    /// Rows of the step's input that were looked at, and those that its merge joins reached.
    pub rows_read: u64,
    /// The same, on each AMP.
    pub read_per_amp: Vec<u64>,
    /// Rows left unread by a row hash match scan, by the bounds of their blocks, or by a primary index access on
    /// its one AMP.
    pub rows_skipped: u64,
    /// Rows in the step's spool, on each AMP.
    pub rows_per_amp: Vec<u64>,
    /// Rows sent to an AMP other than the one that made them. A duplicated row counts once for each.
    pub rows_moved: u64,
    /// Bytes sent to other nodes. Those of the last step go to the coordinator.
    pub bytes_sent: u64,
    /// Bytes written to temporary files for want of memory.
    pub bytes_spilled: u64,
}

impl StepProfile {
    /// Adds what another round of the step did.
    pub fn add(&mut self, round: &Self) {
        self.time += round.time;
        self.rows_read += round.rows_read;
        self.rows_skipped += round.rows_skipped;
        self.bytes_sent += round.bytes_sent;
        self.bytes_spilled += round.bytes_spilled;
        self.rows_moved += round.rows_moved;
        for (all, more) in
            [(&mut self.rows_per_amp, &round.rows_per_amp), (&mut self.read_per_amp, &round.read_per_amp)]
        {
            all.resize(all.len().max(more.len()), 0);
            all.iter_mut().zip(more).for_each(|(all, more)| *all += more);
        }
    }
}

impl Profile {
    /// Adds what another node did. The nodes work at the same time, so the slowest counts.
    pub fn add_site(&mut self, site: &Self) {
        for (all, more) in self.steps.iter_mut().zip(&site.steps) {
            let time = all.time.max(more.time);
            all.add(more);
            all.time = time;
        }
    }

    pub fn bytes_sent(&self) -> u64 {
        self.steps.iter().map(|step| step.bytes_sent).sum()
    }

    pub fn bytes_spilled(&self) -> u64 {
        self.steps.iter().map(|step| step.bytes_spilled).sum()
    }

    pub fn time(&self) -> Duration {
        self.steps.iter().map(|step| step.time).sum()
    }

    pub fn rows_moved(&self) -> u64 {
        self.steps.iter().map(|step| step.rows_moved).sum()
    }

    pub fn rows_skipped(&self) -> u64 {
        self.steps.iter().map(|step| step.rows_skipped).sum()
    }
}
