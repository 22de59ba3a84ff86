//! How one request's rows were spread over the AMPs.
//!
//! Invariant: a request on one AMP costs the same here however many AMPs there are.

use rowhash_core::AmpId;

#[derive(Default)]
pub struct Work {
    /// For each AMP, if it is active. It grows as needed, since a reconfiguration can add AMPs.
    rows: Vec<Option<u64>>,
    active: Vec<AmpId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub active_amps: u32,
    pub rows: u64,
    /// Those of the busiest AMP.
    pub rows_max: u64,
    pub busiest: u16,
}

impl Total {
    /// Teradata's skew factor over the active AMPs, in hundredths: 0 is even, and 10,000 is never reached.
    pub fn skew(self) -> Option<i64> {
        let average = self.rows as f64 / f64::from(self.active_amps);
        (self.rows > 0).then(|| (10_000.0 * (1.0 - average / self.rows_max as f64)).round() as i64)
    }
}

impl Work {
    pub fn clear(&mut self) {
        self.active.drain(..).for_each(|amp| self.rows[amp.index()] = None);
    }

    pub fn add(&mut self, amp: AmpId, rows: u64) {
        if amp.index() >= self.rows.len() {
            self.rows.resize(amp.index() + 1, None);
        }
        *self.rows[amp.index()].get_or_insert_with(|| {
            self.active.push(amp);
            0
        }) += rows;
    }

    /// `rows` has a count for each AMP in turn.
    pub fn add_all(&mut self, rows: &[u64]) {
        rows.iter()
            .zip(0..)
            .filter(|&(&rows, _)| rows > 0)
            .for_each(|(&rows, amp)| self.add(AmpId(amp), rows));
    }

    pub fn total(&self) -> Total {
        let mut total = Total { active_amps: self.active.len() as u32, ..Total::default() };
        for &amp in &self.active {
            let rows = self.rows[amp.index()].unwrap_or(0);
            total.rows += rows;
            if rows > total.rows_max {
                (total.rows_max, total.busiest) = (rows, amp.0);
            }
        }
        total
    }
}
