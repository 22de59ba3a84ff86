//! A simple query: any number of statements, which are one request.

use std::ops::Range;

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::response::EmptyQueryResponse;
use rowhash_core::{Error, Result};

use super::Conversation;
use super::answer::{Answer, Turn};
use super::perform::Call;
use super::route::{self, Control, Route};
use crate::native;
use crate::sqlstate::placed_after;

impl Conversation<'_> {
    pub(super) fn query(&mut self, text: &str) -> Result<()> {
        if self.is_native {
            return native::answer(self.wire, self.session, &mut self.paused, text);
        }
        self.statements.remove("");
        self.portals.remove("");
        if let Some(range) = route::only_statement(text) {
            return self.simple(text, range, true);
        }
        let ranges = route::statements(text);
        if ranges.is_empty() {
            return self.wire.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        self.parse_ahead(text, &ranges)?;
        for (index, range) in ranges.iter().enumerate() {
            if let Err(error) = self.simple(text, range.clone(), index + 1 == ranges.len()) {
                ranges[index + 1..].iter().for_each(|range| self.skip(&text[range.clone()], &error));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Nothing may commit if a later statement cannot be parsed, so a request that can commit early is parsed first.
    fn parse_ahead(&self, text: &str, ranges: &[Range<usize>]) -> Result<()> {
        if !ranges[..ranges.len() - 1].iter().any(|range| route::may_commit(&text[range.clone()])) {
            return Ok(());
        }
        for range in ranges {
            if let Route::Engine = Route::within(text, range.clone())? {
                let parsed = self.session.prepare(&text[range.clone()]);
                parsed.map_err(|error| placed_after(&text[..range.start], error))?;
            }
        }
        Ok(())
    }

    /// A BT or ET that comes after a failure still says where the user takes the transaction to end.
    fn skip(&mut self, statement: &str, error: &Error) {
        if route::control(statement) == Some(Control::Nesting) {
            self.session.abandon(error);
            self.session.interrupt().clear();
            _ = self.session.start_text(statement);
        }
    }

    fn simple(&mut self, text: &str, range: Range<usize>, is_last: bool) -> Result<()> {
        let route = Route::within(text, range.clone())?;
        let call = Call { text: &text[range.clone()], is_last, ..Call::default() };
        let outcome =
            self.timed(|this| this.perform(&route, &call).and_then(|()| this.send_answers(is_last)));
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
