//! DECLARE, FETCH and MOVE. A cursor is a portal that has started, and only goes forward.

use rowhash_core::{Code, Error, Result};

use super::Conversation;
use super::answer::{Answer, Rows, Source, Tag};
use super::command::{Declare, Reach};
use super::extended::{Life, Portal, Stage};

pub fn backward() -> Error {
    Error::new(Code::Unsupported, "a cursor can only go forward").hint("Declare it again to start again.")
}

impl Conversation<'_> {
    pub(super) fn admit_cursor(&self, declare: &Declare) -> Result<()> {
        if declare.is_held { Ok(()) } else { self.need_transaction("DECLARE without WITH HOLD") }
    }

    /// Makes a cursor of the answer that its query has just given.
    pub(super) fn declare(&mut self, declare: &Declare, bytes: usize) -> Result<()> {
        let Some(Answer::Rows(rows)) = self.answers.pop_front() else {
            return Err(Error::new(Code::Syntax, "a cursor's statement must be a query"));
        };
        let stage = Stage::Started(Rows { is_binary: declare.is_binary, command: "FETCH", ..rows });
        let life = if declare.is_held { Life::Holding } else { Life::Transaction };
        let portal = Portal { stage, formats: vec![declare.is_binary.into()], life, bytes };
        self.portals.insert(declare.name.clone(), portal)?;
        self.answers.push_back(Answer::Done(Tag::plain("DECLARE CURSOR")));
        Ok(())
    }

    pub(super) fn fetch(&mut self, cursor: &str, reach: Reach, is_move: bool) -> Result<Answer> {
        self.with_cursor(cursor, |this, rows| {
            let (passed, left) = match reach {
                Reach::Next(count) => (0, count),
                Reach::Relative(count) => (count.saturating_sub(1), count.min(1)),
                Reach::Absolute(number) => {
                    let count = number.checked_sub(rows.taken).ok_or_else(backward)?;
                    (count.saturating_sub(1), count.min(1))
                }
            };
            // Asking for no rows asks for the current one again.
            if left == 0 && rows.taken > 0 && !is_move {
                return Err(backward());
            }
            this.take_rows(rows, passed, None)?;
            if is_move {
                return Ok(Answer::Done(Tag::counted("MOVE", this.take_rows(rows, left, None)?)));
            }
            let fetched =
                Rows::new(rows.columns.clone(), Source::Fetched { cursor: cursor.into(), left }, "FETCH");
            Ok(Answer::Rows(Rows { is_binary: rows.is_binary, ..fetched }))
        })
    }

    /// A cursor that fails is closed.
    pub(super) fn with_cursor<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self, &mut Rows) -> Result<T>,
    ) -> Result<T> {
        let mut portal = self.portals.take(name)?;
        self.start_for_fetch(&mut portal)?;
        let Stage::Started(rows) = &mut portal.stage else {
            return Err(Error::new(Code::NoSuchPortal, format!("portal \"{name}\" has no rows to fetch")));
        };
        let outcome = work(self, rows)?;
        self.portals.insert(name.into(), portal).map(|()| outcome)
    }
}
