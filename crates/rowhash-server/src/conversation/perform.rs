//! Does what a statement says, and queues its answers.

use std::cell::RefCell;

use rowhash_core::Result;
use rowhash_engine::{Activity, Parameter, Prepared, Reply};
use rowhash_pgcatalog::{Argument, Asker, CatalogQuery};

use super::Conversation;
use super::answer::{Answer, Rows, Tag};
use super::command::Command;
use super::route::{Control, Route};
use crate::copy::Copy;
use crate::sqlstate::placed_after;

/// A statement, and what a Bind message gave it.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub text: &'a str,
    pub prepared: Option<&'a RefCell<Prepared>>,
    pub parameters: &'a [Parameter],
    /// A catalog query's parameters.
    pub arguments: &'a [Argument<'a>],
    pub formats: &'a [i16],
    /// No statement of the request follows it.
    pub is_last: bool,
}

impl Conversation<'_> {
    pub(super) fn perform(&mut self, route: &Route, call: &Call) -> Result<()> {
        self.admit(route)?;
        match route {
            // In exact mode these are Teradata's errors, unless they end what a driver began.
            Route::Control(control @ (Control::Commit | Control::Rollback))
                if !self.session.state().exact || self.session.in_drivers_transaction() =>
            {
                let tag = self.end(*control == Control::Commit)?;
                self.answers.push_back(Answer::Done(Tag::plain(tag)));
            }
            Route::Engine | Route::Control(_) => self.start_engine(call)?,
            Route::Catalog(query) => {
                self.session.open(call.text);
                let (fields, rows) = self.ask(|asker| query.run(asker, call.arguments, call.formats))?;
                self.answers.push_back(Answer::Rows(Rows::listed(fields, rows, "SELECT")));
            }
            Route::Copy(copy) => {
                self.session.open(call.text);
                let count = self.copy(copy, call.is_last)?;
                self.answers.push_back(Answer::Done(Tag::counted("COPY", count)));
            }
            Route::Command(command) => {
                let answer = self.command(command)?;
                self.answers.push_back(answer);
            }
            Route::Declare(declare, query) => {
                self.admit_cursor(declare)?;
                let (prefix, text) = call.text.split_at(declare.query_offset);
                let formats: &[i16] = if declare.is_binary { &[1] } else { &[] };
                self.perform(query, &Call { text, formats, ..*call })
                    .map_err(|error| placed_after(prefix, error))?;
                self.declare(declare, call.text.len())?;
            }
        }
        Ok(())
    }

    fn start_engine(&mut self, call: &Call) -> Result<()> {
        let replies = match call.prepared {
            Some(prepared) => {
                let prepared = &mut *prepared.borrow_mut();
                // A client may declare more parameters than its statement uses.
                let used = call.parameters.len().min(prepared.parameter_count());
                self.session.start(prepared, &call.parameters[..used])?
            }
            None => self.session.start_text(call.text)?,
        };
        let (mut ending, mut ends_last) = (None, false);
        for (index, reply) in replies.into_iter().enumerate() {
            let command = self.session.commands()[index];
            ends_last = matches!(reply, Reply::Done(Activity::Committed | Activity::RolledBack));
            if ends_last {
                ending = ending.or(Some(matches!(reply, Reply::Done(Activity::Committed))));
            }
            self.answers.push_back(match reply {
                Reply::Rows(cursor) => Answer::Rows(Rows::computed(cursor, command)),
                Reply::Done(activity) => Answer::Done(Tag::of(activity, command)),
            });
        }
        if let Some(has_committed) = ending {
            self.end_transaction(has_committed);
        }
        if ends_last { self.restore_database() } else { Ok(()) }
    }

    /// ADBC wraps every query in a COPY, those on the catalog too.
    fn copy(&mut self, copy: &Copy, is_last: bool) -> Result<u64> {
        let listed = copy.query().and_then(|(text, format)| Some((CatalogQuery::recognize(text)?, format)));
        let Some((query, format)) = listed else { return copy.run(self.wire, self.session, is_last) };
        let (fields, rows) = self.ask(|asker| query.run(asker, &[], &[format]))?;
        copy.send_listed(&fields, &rows, self.wire)
    }

    pub(super) fn ask<T>(&mut self, question: impl FnOnce(&Asker) -> Result<T>) -> Result<T> {
        let visible = self.session.browse()?;
        question(&Asker { visible, database: self.database, settings: &self.all_settings() })
    }

    fn command(&mut self, command: &Command) -> Result<Answer> {
        let tag = match command {
            Command::Show(name) => return self.show(name.as_deref()).map(Answer::Rows),
            Command::Fetch { cursor, reach, is_move } => return self.fetch(cursor, *reach, *is_move),
            Command::Set { name, values, is_local } => self.set(name, values, *is_local).map(|()| "SET"),
            Command::Reset(Some(name)) => self.set(name, &[], false).map(|()| "RESET"),
            Command::Reset(None) => self.reset_settings().map(|()| "RESET"),
            Command::Begin { is_read_only, tag } => self.begin(*is_read_only).map(|()| *tag),
            Command::Chain { commits, begins_again } => self.chain(*commits, *begins_again),
            Command::SetModes { is_read_only, is_for_session } => {
                self.set_read_only(*is_read_only, *is_for_session).map(|()| "SET")
            }
            Command::Savepoint(name) => self.savepoint(name).map(|()| "SAVEPOINT"),
            Command::Release(name) => self.release_savepoint(name).map(|()| "RELEASE"),
            Command::RollbackTo(name) => self.roll_back_to(name).map(|()| "ROLLBACK"),
            Command::Deallocate(Some(name)) => self.statements.take(name).map(|_| "DEALLOCATE"),
            Command::Deallocate(None) => {
                self.statements.clear_named();
                Ok("DEALLOCATE ALL")
            }
            Command::Close(Some(name)) => self.portals.take(name).map(|_| "CLOSE CURSOR"),
            Command::Close(None) => {
                self.portals.clear_named();
                Ok("CLOSE CURSOR ALL")
            }
            Command::DiscardAll => self.discard_all().map(|()| "DISCARD ALL"),
            Command::DiscardTemporary => self.discard_temporary().map(|()| "DISCARD TEMP"),
            Command::Harmless(tag) => Ok(*tag),
        };
        tag.map(|tag| Answer::Done(Tag::plain(tag)))
    }
}
