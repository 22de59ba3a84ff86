//! Runs a request again that a new epoch has rolled back, if its client cannot tell.
//!
//! That is so if nothing came before it in its transaction and nothing of it has committed. A server passes on
//! activity counts before it finishes a request, and may add statements to one that is open. Those are kept in a
//! *journal*, which is run again first and must give the same counts. Rows that have been passed on end that.
//! A start computes the first rows, so no later fetch can fail unseen.
//!
//! Invariant: the client has been told only what the run that commits has also given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowhash_core::{Code, Result};
use rowhash_plan::SessionState;

use crate::transaction::Transaction;
use crate::{Activity, Parameter, Reply, Session};

/// A request is run again this often, and beyond that for so long after its first failure.
const RERUNS_MIN: u32 = 3;
const RERUNS_WITHIN: Duration = Duration::from_secs(30);
const JOURNAL_BYTES_MAX: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(10);

/// All that the open request has done, outside an explicit transaction.
pub(super) struct Journal {
    start: Place,
    entries: Vec<(Box<str>, Vec<Parameter>, Vec<Activity>)>,
    bytes: usize,
}

/// What a failure changes.
struct Place {
    depth: usize,
    is_drivers: bool,
    open: Option<Arc<SessionState>>,
    settings: Arc<SessionState>,
}

impl Session {
    /// Does part of a request, of which the client has seen nothing when `work` fails.
    #[inline]
    pub(crate) fn rerunning<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let is_blank = self.is_blank();
        // Most requests begin from nothing, to which a failure returns by itself.
        let place = (is_blank && (self.in_transaction() || self.open.is_some())).then(|| self.place());
        let (journal, commits) = (self.journal.take(), self.commits);
        let mut outcome = work(self);
        let (mut reruns, mut first) = (0, None);
        while outcome.as_ref().is_err_and(|error| error.code() == Code::Restarted)
            && (is_blank || journal.is_some())
            && self.commits == commits
            && (reruns < RERUNS_MIN || first.get_or_insert_with(Instant::now).elapsed() < RERUNS_WITHIN)
        {
            reruns += 1;
            // Another node may have seen the epoch end before this one has.
            std::thread::sleep(POLL * reruns.min(20));
            let (depth, is_drivers) = (self.depth, self.is_drivers);
            (self.depth, self.has_failed) = (0, false);
            place.iter().for_each(|place| self.return_to(place));
            let restored = journal.as_ref().map_or(Ok(true), |journal| self.replay(journal));
            match (restored, outcome) {
                (Ok(true), _) => outcome = work(self),
                (Err(error), _) if error.code() == Code::Restarted => outcome = Err(error),
                (_, failure) => {
                    (self.depth, self.is_drivers) = (depth, is_drivers);
                    return failure.inspect_err(|error| self.abandon(error));
                }
            }
        }
        if journal.is_some() && outcome.is_ok() && self.commits == commits && self.open.is_some() {
            self.journal = journal;
        }
        outcome
    }

    /// Starts a request's statements, and notes them in the journal if that can go on. Outside a cluster there is no
    /// `text`, since an epoch then ends only when no transaction has a lock.
    pub(super) fn journaled(
        &mut self,
        text: Option<Box<str>>,
        parameters: &[Parameter],
        start: impl FnMut(&mut Self) -> Result<Vec<Reply>>,
    ) -> Result<Vec<Reply>> {
        let Some(text) = text else { return self.rerunning(start) };
        let commits = self.commits;
        let place = (self.is_blank() && self.depth == 0).then(|| self.place());
        let replies = self.rerunning(start)?;
        let is_undoable = self.depth == 0 && self.commits == commits;
        let new = || Some(Journal { start: place?, entries: Vec::new(), bytes: 0 });
        let journal = self.journal.take().or_else(new).filter(|_| is_undoable);
        if let Some((mut journal, activities)) = journal.zip(activities(&replies)) {
            journal.bytes += text.len() + parameters.iter().map(Parameter::bytes).sum::<usize>();
            if journal.bytes <= JOURNAL_BYTES_MAX {
                journal.entries.push((text, parameters.into(), activities));
                self.journal = Some(journal);
            }
        }
        Ok(replies)
    }

    fn place(&self) -> Place {
        let (open, settings) = (self.open.clone(), self.context.session.clone());
        Place { depth: self.depth, is_drivers: self.is_drivers, open, settings }
    }

    fn return_to(&mut self, place: &Place) {
        (self.depth, self.is_drivers) = (place.depth, place.is_drivers);
        (self.open, self.context.session) = (place.open.clone(), place.settings.clone());
    }

    /// Whether the session has no transaction that a rollback would take anything from.
    fn is_blank(&self) -> bool {
        !(self.has_failed && (self.in_transaction() || self.open.is_some()))
            && self.transaction.as_ref().is_none_or(Transaction::is_blank)
    }

    /// Says whether every statement did as it had before.
    fn replay(&mut self, journal: &Journal) -> Result<bool> {
        let commands = std::mem::take(&mut self.commands);
        self.return_to(&journal.start);
        for (text, parameters, before) in &journal.entries {
            let mut request = self.prepare(text)?;
            if activities(&self.start_once(&mut request, parameters)?).as_ref() != Some(before) {
                return Ok(false);
            }
        }
        self.commands = commands;
        Ok(true)
    }
}

/// `None` if any has rows, or began or ended a transaction.
fn activities(replies: &[Reply]) -> Option<Vec<Activity>> {
    let activity = |reply: &Reply| match reply {
        Reply::Done(Activity::Begun | Activity::Committed | Activity::RolledBack) | Reply::Rows(_) => None,
        Reply::Done(activity) => Some(*activity),
    };
    replies.iter().map(activity).collect()
}
