//! What PostgreSQL ties to a transaction: its modes, savepoints, portals and settings.
//!
//! Invariant: only the engine begins, commits and rolls back. A savepoint is a marker, and undoes nothing.

use rowhash_core::{Code, Error, Result};
use rowhash_engine::Status;
use rowhash_sql::ast::Control;

use super::Conversation;
use super::extended::Life;
use super::route::Route;

const SAVEPOINTS_MAX: usize = 100_000;

pub struct Savepoint {
    name: String,
    changes: u64,
}

impl Conversation<'_> {
    pub(super) fn admit(&self, route: &Route) -> Result<()> {
        if self.session.status() == Status::Failed && !route.may_follow_failure() {
            return Err(Error::new(
                Code::TransactionFailed,
                "an earlier failure rolled this transaction back",
            )
            .hint("End it with ROLLBACK, and then start again."));
        }
        Ok(())
    }

    /// Closes the request, which commits unless a transaction is explicit. Once more does no harm.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.session.finish()?;
        if self.session.status() == Status::Idle {
            self.end_transaction(true);
            self.restore_database()?;
        }
        Ok(())
    }

    pub(super) fn end_transaction(&mut self, has_committed: bool) {
        self.savepoints.clear();
        self.portals.retain(|portal| {
            if has_committed && portal.life == Life::Holding {
                portal.life = Life::Session;
            }
            portal.life == Life::Session
        });
        self.end_settings(has_committed);
    }

    /// An explicit transaction's settings are put back when it is ended.
    pub(super) fn fail_transaction(&mut self) {
        match self.session.status() {
            Status::Idle => self.end_transaction(false),
            _ => self.portals.retain(|portal| portal.life == Life::Session),
        }
    }

    pub(super) fn begin(&mut self, is_read_only: Option<bool>) -> Result<()> {
        if self.session.status() == Status::Idle {
            self.session.start_control(Control::Begin)?;
        } else {
            self.notify(true, "there is already a transaction in progress")?;
        }
        self.set_read_only(is_read_only, false)
    }

    /// Gives the tag, from which drivers learn that a failed transaction did not commit.
    pub(super) fn end(&mut self, should_commit: bool) -> Result<&'static str> {
        let commits = should_commit && self.session.status() != Status::Failed;
        self.session.start_control(if commits { Control::Commit } else { Control::Rollback })?;
        self.end_transaction(commits);
        self.restore_database()?;
        if commits != should_commit {
            self.notify(true, "an earlier failure rolled this transaction back, so nothing was committed")?;
        }
        Ok(if commits { "COMMIT" } else { "ROLLBACK" })
    }

    pub(super) fn chain(&mut self, commits: bool, begins_again: bool) -> Result<&'static str> {
        if begins_again {
            self.need_transaction("AND CHAIN")?;
        }
        let is_read_only = self.settings.is_read_only();
        let tag = self.end(commits)?;
        if begins_again {
            self.begin(Some(is_read_only))?;
        }
        Ok(tag)
    }

    pub(super) fn need_transaction(&self, what: &str) -> Result<()> {
        if self.session.status() == Status::Idle {
            let message = format!("{what} can only be used in a transaction");
            return Err(Error::new(Code::NoTransaction, message).hint("Start one with BEGIN."));
        }
        Ok(())
    }

    fn changes(&self) -> u64 {
        self.session.changes() + self.settings.changes()
    }

    pub(super) fn savepoint(&mut self, name: &str) -> Result<()> {
        self.need_transaction("SAVEPOINT")?;
        if self.savepoints.len() == SAVEPOINTS_MAX {
            let message = format!("a transaction has at most {SAVEPOINTS_MAX} savepoints");
            return Err(Error::new(Code::Limit, message).hint("RELEASE those that are no longer needed."));
        }
        self.savepoints.push(Savepoint { name: name.into(), changes: self.changes() });
        Ok(())
    }

    pub(super) fn release_savepoint(&mut self, name: &str) -> Result<()> {
        self.find_savepoint(name, "RELEASE").map(|index| self.savepoints.truncate(index))
    }

    pub(super) fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let index = self.find_savepoint(name, "ROLLBACK TO")?;
        let since = match self.session.status() {
            Status::Failed => "a failure",
            _ if self.savepoints[index].changes != self.changes() => "a change",
            _ => {
                self.savepoints.truncate(index + 1);
                return Ok(());
            }
        };
        Err(Error::new(Code::Unsupported, format!("ROLLBACK TO a savepoint after {since} is not supported"))
            .detail("As in Teradata, only a whole transaction can be rolled back, and this one now has been.")
            .hint("End it with ROLLBACK, and then start again."))
    }

    fn find_savepoint(&self, name: &str, verb: &str) -> Result<usize> {
        self.need_transaction(verb)?;
        let index = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        index.ok_or_else(|| Error::new(Code::NoSuchSavepoint, format!("savepoint \"{name}\" does not exist")))
    }

    /// Makes the session what it was at logon, for the next user of a pool.
    pub(super) fn discard_all(&mut self) -> Result<()> {
        self.stand_alone("DISCARD ALL")?;
        self.session.reset();
        if self.started_exact {
            self.session.execute("SET SESSION EXACT ON")?;
        }
        self.statements.clear_named();
        self.portals.clear_named();
        self.reset_settings()?;
        self.finish()
    }

    pub(super) fn discard_temporary(&mut self) -> Result<()> {
        self.stand_alone("DISCARD TEMP")?;
        self.session.drop_temporary_tables();
        Ok(())
    }

    /// For what cannot be undone, and so cannot share a transaction with a change.
    fn stand_alone(&mut self, what: &str) -> Result<()> {
        if self.session.status() != Status::Idle || self.session.changes() > 0 {
            return Err(Error::new(
                Code::TransactionActive,
                format!("{what} cannot run inside a transaction"),
            ));
        }
        self.finish()
    }
}
