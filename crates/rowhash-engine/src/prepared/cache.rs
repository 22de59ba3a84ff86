//! A session's recent requests, by their text.
//!
//! Invariant: it holds at most two generations of short requests. One that is used moves to the
//! newer, and the older is dropped whenever the newer is full.

use hashbrown::HashMap;
use rowhash_core::Result;

use super::Prepared;
use crate::{Reply, Session};

const GENERATION_REQUESTS_MAX: usize = 64;
/// A longer request is mostly data, and seldom comes again.
const REQUEST_BYTES_MAX: usize = 8 << 10;

#[derive(Default)]
pub struct RequestCache {
    newer: HashMap<Box<str>, Prepared>,
    older: HashMap<Box<str>, Prepared>,
}

impl RequestCache {
    pub(super) fn take(&mut self, text: &str) -> Option<(Box<str>, Prepared)> {
        self.newer.remove_entry(text).or_else(|| self.older.remove_entry(text))
    }

    pub(super) fn put(&mut self, text: Box<str>, request: Prepared) {
        if self.newer.len() == GENERATION_REQUESTS_MAX {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(text, request);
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
            assert!(session.recent.newer.len() + session.recent.older.len() <= 2 * GENERATION_REQUESTS_MAX);
        }
        // Only a hit leaves a second plan beside the first.
        session.execute("SET SESSION JOIN METHOD HASH").unwrap();
        session.execute("SELECT 'again'").unwrap();
        assert_eq!(session.recent.take("SELECT 'again'").unwrap().1.times_planned(), 2);

        let long = format!("SELECT 1{}", " ".repeat(REQUEST_BYTES_MAX));
        session.execute(&long).unwrap();
        assert!(session.recent.take(&long).is_none() && session.recent.take("SELECT 0").is_none());
    }
}
