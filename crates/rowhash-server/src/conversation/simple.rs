//! A simple query: any number of statements, which are one request.

use std::ops::Range;

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::response::EmptyQueryResponse;
use rowhash_core::{Error, Result};

use super::Conversation;
use super::answer::{Answer, Turn};
use super::perform::Call;
use super::route::{self, Control, Route};
use crate::sqlstate::placed_after;

impl Conversation<'_> {
    pub(super) fn query(&mut self, text: &str) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        if let Some(range) = route::only_statement(text) {
            return self.simple(text, range.clone(), &Route::within(text, range)?, true);
        }
        let ranges = route::statements(text);
        if ranges.is_empty() {
            return self.wire.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        let routes = self.routes(text, &ranges)?;
        for (index, (range, route)) in ranges.iter().zip(&routes).enumerate() {
            if let Err(error) = self.simple(text, range.clone(), route, index + 1 == ranges.len()) {
                let skipped = ranges.iter().zip(&routes).skip(index + 1);
                for (range, _) in
                    skipped.filter(|(_, route)| matches!(route, Route::Control(Control::Nesting)))
                {
                    self.skip(&text[range.clone()], &error);
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Nothing may commit if a later statement cannot be parsed, so a request that can commit early is parsed first.
    fn routes(&self, text: &str, ranges: &[Range<usize>]) -> Result<Vec<Route>> {
        let routes: Vec<_> =
            ranges.iter().map(|range| Route::within(text, range.clone())).collect::<Result<_>>()?;
        if routes.iter().any(|route| matches!(route, Route::Control(_) | Route::Command(_))) {
            for (range, _) in ranges.iter().zip(&routes).filter(|(_, route)| matches!(route, Route::Engine)) {
                let parsed = self.session.prepare(&text[range.clone()]);
                parsed.map_err(|error| placed_after(&text[..range.start], error))?;
            }
        }
        Ok(routes)
    }

    /// A BT or ET that comes after a failure still says where the user takes the transaction to end.
    fn skip(&mut self, nesting: &str, error: &Error) {
        self.session.abandon(error);
        self.session.interrupt().clear();
        _ = self.session.start_text(nesting);
    }

    fn simple(&mut self, text: &str, range: Range<usize>, route: &Route, is_last: bool) -> Result<()> {
        let call = Call::of(&text[range.clone()]);
        let outcome = self.timed(|this| this.perform(route, &call).and_then(|()| this.send_answers(is_last)));
        outcome.map_err(|error| placed_after(&text[..range.start], error))?;
        self.wire.flush_if_full()
    }

    fn send_answers(&mut self, is_last: bool) -> Result<()> {
        while let Some(mut answer) = self.answers.pop_front() {
            let mut formats: &[i16] = &[];
            if let Answer::Rows(rows) = &answer {
                formats = if rows.is_binary { &[1] } else { formats };
                self.send_description(Some(&rows.columns), formats)?;
            }
            let ends_request = is_last && self.answers.is_empty();
            self.send_answer(&mut answer, &Turn { formats, rows_max: u64::MAX, is_last, ends_request })?;
        }
        Ok(())
    }
}
