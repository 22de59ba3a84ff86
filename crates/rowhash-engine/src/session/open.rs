//! A request that is run in parts, as a server needs: it stays open until it is finished or fails.

use std::sync::Arc;

use rowhash_core::{DataType, Error, Interrupt, Result, Vector};
use rowhash_plan::SessionState;

use crate::{Cursor, Parameter, Prepared, Reply, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    InTransaction,
    /// An explicit transaction has been rolled back, but not ended.
    Failed,
}

/// What a request takes and gives.
#[derive(Clone, Debug)]
pub struct Description {
    /// As given, or else as the place where each stands implies. `None` where nothing does.
    pub parameters: Vec<Option<DataType>>,
    /// Of its first result, if it has one.
    pub columns: Option<Arc<[(String, DataType)]>>,
}

impl Session {
    /// Runs `request` as part of the open request, which it opens if need be. Nothing commits by itself until
    /// [`Self::finish`]. Any error here or in [`Self::fetch`] fails the open request, and so closes it.
    pub fn start(&mut self, request: &mut Prepared, parameters: &[Parameter]) -> Result<Vec<Reply>> {
        Ok(self.run(request, parameters)?.into_iter().map(Reply::from).collect())
    }

    /// As [`Self::start`], through the session's cache of recent requests.
    pub fn start_text(&mut self, request: &str) -> Result<Vec<Reply>> {
        Ok(self.execute(request)?.into_iter().map(Reply::from).collect())
    }

    /// The next rows, at least one, as a vector for each column.
    pub fn fetch(&mut self, cursor: &mut Cursor) -> Result<Option<Vec<Vector>>> {
        cursor.fetch()
    }

    /// Closes the open request, if any, and commits unless a transaction is explicit.
    pub fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fails the open request, and with it the transaction, for an error of the caller's.
    pub fn abandon(&mut self, error: &Error) {
        self.fail();
    }

    /// Binds without running, as part of the open request. `types` may be shorter than the parameters.
    pub fn describe(&mut self, request: &mut Prepared, types: &[Option<DataType>]) -> Result<Description> {
        todo!()
    }

    /// Grows whenever the transaction changes anything, and starts again at 0 with the next one.
    pub fn changes(&self) -> u64 {
        todo!()
    }

    pub fn status(&self) -> Status {
        match (self.in_transaction(), self.has_failed) {
            (false, _) => Status::Idle,
            (true, false) => Status::InTransaction,
            (true, true) => Status::Failed,
        }
    }

    /// Its number, user, default database and settings.
    pub fn state(&self) -> &SessionState {
        &self.context.session
    }

    /// The session checks it, and never clears it.
    pub fn interrupt(&self) -> &Interrupt {
        &self.context.watch.interrupt
    }
}
