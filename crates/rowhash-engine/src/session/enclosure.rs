//! The transactions of a procedure's statements.
//!
//! As in Teradata, each commits by itself unless a BT is open, and a failure rolls its transaction back before a
//! handler runs. But a CALL may be *enclosed* in a transaction of its caller's, who takes that to last.
//!
//! Invariant: a procedure never commits or loses any of an enclosing transaction's changes, unless the CALL fails.

use rowhash_core::{Code, Error, Result};
use rowhash_plan::Control;

use crate::Session;
use crate::transaction::clock;

/// It lasts for one CALL, with all that it leads to. A *mark* is a count of [`Session::changes`].
pub(crate) struct Enclosure {
    is_enclosed: bool,
    /// The BTs that were open at the CALL.
    depth: usize,
    /// The mark to which ROLLBACK returns outside the procedure's own BT.
    start: u64,
    /// The mark to which a failure returns: that of the procedure's own outermost BT, or else of its statement.
    unit: u64,
}

impl Session {
    pub(crate) fn enclosure(&self) -> Enclosure {
        let start = self.changes();
        // In exact mode a failure ends any explicit transaction but a driver's.
        let is_enclosed = match self.depth {
            0 => start > 0,
            _ => self.is_drivers || !self.context.session.exact,
        };
        Enclosure { is_enclosed, depth: self.depth, start, unit: start }
    }

    /// Runs one statement of a procedure, which is a request of its own.
    pub(crate) fn in_enclosure<T>(
        &mut self,
        enclosure: &mut Enclosure,
        mut statement: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.context.now = clock();
        if enclosure.is_enclosed || self.depth > 0 {
            if self.depth == enclosure.depth {
                enclosure.unit = self.changes();
            }
            return statement(self);
        }
        self.rerunning(|session| {
            let outcome = statement(session).and_then(|done| session.commit().map(|()| done));
            outcome.inspect_err(|_| session.fail())
        })
    }

    pub(crate) fn control_in(&mut self, enclosure: &mut Enclosure, control: Control) -> Result<()> {
        if !enclosure.is_enclosed {
            return self.control(control).map(drop);
        }
        let is_own = self.depth > enclosure.depth;
        if !is_own {
            enclosure.unit = self.changes();
        }
        match control {
            Control::Begin => self.depth += 1,
            Control::End if is_own => self.depth -= 1,
            Control::End => {
                return Err(Error::new(Code::NoTransaction, "the procedure has no transaction to end"));
            }
            Control::Commit => (self.depth, enclosure.start) = (enclosure.depth, self.changes()),
            Control::Rollback => {
                enclosure.unit = if is_own { enclosure.unit } else { enclosure.start };
                if !self.undo(enclosure, false) {
                    let message = "its ROLLBACK has rolled back the caller's transaction too";
                    return Err(Error::new(Code::TransactionFailed, message));
                }
            }
        }
        Ok(())
    }

    /// Rolls back what `failure` must, so that a handler can run. It says no if the caller's changes would go too.
    pub(crate) fn recover(&mut self, enclosure: &mut Enclosure, failure: &Error) -> bool {
        if !enclosure.is_enclosed {
            self.depth = 0;
            self.fail();
            return true;
        }
        // The whole request may yet be run again.
        !matches!(failure.code(), Code::Restarted | Code::TransactionFailed)
            && self.undo(enclosure, failure.code() == Code::Deadlock)
    }

    /// There are no savepoints, so that is possible only if nothing has changed since the mark, or before it.
    fn undo(&mut self, enclosure: &Enclosure, must_unlock: bool) -> bool {
        if must_unlock || self.changes() != enclosure.unit {
            if enclosure.unit > 0 {
                return false;
            }
            (self.transaction, self.has_defined) = (None, false);
        }
        self.depth = enclosure.depth;
        true
    }

    /// Must follow a CALL that fails. The procedure's own BTs end with it.
    pub(crate) fn leave_enclosure(&mut self, enclosure: &Enclosure) {
        self.depth = self.depth.min(enclosure.depth);
    }

    pub(crate) fn has_open_transaction(&self) -> bool {
        self.depth > 0
    }
}
