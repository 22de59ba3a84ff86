//! A session's recent requests, by their text.
//!
//! Invariant: it holds at most two generations of short requests. One that is used moves to the
//! newer, and the older is dropped whenever the newer is full.

use hashbrown::HashMap;
use rowhash_core::Result;

use super::Prepared;
use crate::{Reply, Session};

/// In units of [`weight`]: about 25 short requests, which take some 250 KB.
const GENERATION_WEIGHT_MAX: usize = 8 << 10;
/// A longer request is mostly data, and seldom comes again.
const REQUEST_BYTES_MAX: usize = 8 << 10;

#[derive(Default)]
pub struct RequestCache {
    newer: HashMap<Box<str>, Prepared>,
    older: HashMap<Box<str>, Prepared>,
    newer_weight: usize,
}

/// Trees and plans grow with the text, and even the shortest have some size.
fn weight(text_bytes: usize, request: &Prepared) -> usize {
    let plans = request.statements.iter().map(|(_, plans)| plans.len()).max().unwrap_or(0);
    (256 + text_bytes) * plans.max(1)
}

impl RequestCache {
    pub(super) fn take(&mut self, text: &str) -> Option<(Box<str>, Prepared)> {
        let newer = self.newer.remove_entry(text);
        newer
            .inspect(|(_, request)| self.newer_weight -= weight(text.len(), request))
            .or_else(|| self.older.remove_entry(text))
    }

    pub(super) fn put(&mut self, text: Box<str>, request: Prepared) {
        let length = text.len();
        let added = weight(length, &request);
        if self.newer_weight + added > GENERATION_WEIGHT_MAX && !self.newer.is_empty() {
            (self.older, self.newer_weight) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_weight += added;
        // A macro that runs itself is put twice.
        if let Some(twin) = self.newer.insert(text, request) {
            self.newer_weight -= weight(length, &twin);
        }
    }
}

impl Session {
    /// Runs the statements of the request in progress.
    pub(crate) fn run_text(&mut self, text: &str) -> Result<Vec<Reply>> {
        if text.len() > REQUEST_BYTES_MAX {
            return Prepared { is_reused: false, ..self.prepare(text)? }.run_all(self, &[]);
        }
        let (text, mut request) = match self.recent.take(text) {
            Some(cached) => cached,
            None if let Some(replies) = self.run_shape(text) => return replies,
            None => (text.into(), self.prepare(text)?),
        };
        let replies = request.run_all(self, &[]);
        // DDL is never planned the same way twice, and may hold a password.
        if !request.has_definitions() {
            self.recent.put(text, request);
        }
        replies
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Database, Options};

    #[test]
    fn a_request_in_use_keeps_its_plan_while_others_come_and_go() {
        let mut session = Database::temporary(&Options::default()).unwrap().session();
        for number in 0..1000 {
            session.execute(&format!("SELECT {number}")).unwrap();
            session.execute("SELECT 'again'").unwrap();
            assert!(session.recent.newer.len() + session.recent.older.len() <= 64);
        }
        // Only a hit leaves a second plan beside the first.
        session.execute("SET SESSION JOIN METHOD HASH").unwrap();
        session.execute("SELECT 'again'").unwrap();
        assert_eq!(session.recent.take("SELECT 'again'").unwrap().1.times_planned(), 2);

        let long = format!("SELECT 1{}", " ".repeat(REQUEST_BYTES_MAX));
        session.execute(&long).unwrap();
        assert!(session.recent.take(&long).is_none() && session.recent.take("SELECT 0").is_none());
    }

    #[test]
    fn requests_for_one_row_share_a_plan_across_literals() {
        let mut session = Database::temporary(&Options::default()).unwrap().session();
        let table = "CREATE MULTISET TABLE t (k INTEGER, b DECIMAL(9,2), v VARCHAR(9), d DATE, s TIMESTAMP)";
        session.execute(table).unwrap();
        session.recent = RequestCache::default();
        for number in [5, -17, 300, 70_000] {
            for request in [
                "INSERT INTO t VALUES (#, #.5, 'a#', DATE '2024-02-29', CURRENT_TIMESTAMP);",
                "INSERT INTO t (k, d, v) VALUES (#, '2024-02-29'::date, #0 / 10 || NULL)",
                "UPDATE t SET b = b + # WHERE k = #",
                "LOCKING ROW FOR ACCESS SELECT b, 1 FROM t WHERE k = '#' AND b > #",
                "DELETE FROM t WHERE k = #.0",
            ] {
                let request = request.replace('#', &number.to_string());
                session.execute(&request).unwrap();
                assert!(session.recent.newer.is_empty(), "{request} was planned by itself");
            }
        }
    }
}
