//! Sessions, on whichever nodes they are: listing them, aborting them, and asking after their temporary rows.
//!
//! Invariant: a node that is down has no sessions that matter, since none of them can do anything.

use std::sync::Arc;

use rowhash_core::interrupt::Cause;
use rowhash_core::rights::{Id, Rights};
use rowhash_core::{Code, Error, Lifetime, NodeId, Result, TableDef, TableId};
use serde::{Deserialize, Serialize};

use super::Sighting;
use crate::Session;
use crate::remote::{Request, Visit, requests};
use crate::store::space::Kind;
use crate::transaction::Transaction;

requests!(Monitor: List, Abort, FindRows, Measure);

/// With `user`, only that user's sessions.
#[derive(Clone, Serialize, Deserialize)]
struct List {
    user: Option<Id>,
}

/// With `user`, only if it is that user's.
#[derive(Clone, Serialize, Deserialize)]
struct Abort {
    number: u32,
    user: Option<Id>,
    /// If set, the session goes on, and only the request with this ID is cancelled.
    request: Option<u64>,
}

/// Whether a session has rows in a global temporary table.
#[derive(Clone, Serialize, Deserialize)]
struct FindRows(TableId);

/// Of these users.
#[derive(Clone, Serialize, Deserialize)]
struct Measure(Vec<String>);

/// For each AMP in turn, the bytes in a user's volatile tables, and those in global temporary ones.
pub type TemporaryBytes = [Vec<u64>; 2];

impl Request for List {
    type Reply = Vec<Sighting>;
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let watches = visit.database.monitor().watches();
        let sessions = watches.iter().filter_map(|watch| watch.sight(visit.epoch.node));
        Ok(sessions.filter(|it| self.user.is_none_or(|user| user == it.session.user_id)).collect())
    }
}

impl Request for Abort {
    type Reply = bool;
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<bool> {
        let Some(watch) = visit.database.monitor().watch(self.number) else { return Ok(false) };
        if self.user.is_some() && self.user != watch.sight(visit.epoch.node).map(|it| it.session.user_id) {
            return Ok(false);
        }
        if let Some(id) = self.request {
            if watch.cancel(id) {
                tracing::info!(session = self.number, "request cancelled");
            }
        } else {
            watch.interrupt.raise(Cause::Aborted);
            tracing::info!(session = self.number, "session aborted");
        }
        Ok(true)
    }
}

impl Request for FindRows {
    type Reply = bool;

    fn serve(self, visit: &Visit) -> Result<bool> {
        Ok(visit.database.workspaces().iter().any(|workspace| workspace.has_rows(self.0)))
    }
}

impl Request for Measure {
    type Reply = Vec<TemporaryBytes>;
    const IS_FENCED: bool = false;

    fn serve(self, visit: &Visit) -> Result<Self::Reply> {
        let bytes = |user: &String| {
            [Kind::Spool, Kind::Temporary].map(|kind| visit.database.temporary_bytes(user, kind))
        };
        Ok(self.0.iter().map(bytes).collect())
    }
}

impl Session {
    /// Cancels the request of another session that has this QueryID, if it still runs. It takes the rights that
    /// ABORT SESSION does.
    pub fn cancel_request(&mut self, session: u32, request: u64) -> Result<()> {
        self.attempt(|own| {
            let transaction = own.transaction()?;
            transaction.stop(session, Some(request), transaction.catalog().has_right(Rights::ABORT_SESSION))
        })
    }
}

impl Transaction {
    /// In the order of their numbers. With `user`, only that user's.
    pub fn sessions(&self, user: Option<Id>) -> Result<Vec<Sighting>> {
        let mut sessions = Vec::from_iter(self.canvass(List { user })?.into_iter().flatten());
        sessions.sort_by_key(|sighting| sighting.session.number);
        Ok(sessions)
    }

    /// Raises [`Cause::Aborted`] in it, on which its server closes it. Without `is_any`, it must be the user's own.
    pub fn abort_session(&self, number: u32, is_any: bool) -> Result<()> {
        self.stop(number, None, is_any)
    }

    fn stop(&self, number: u32, request: Option<u64>, is_any: bool) -> Result<()> {
        let abort = Abort { number, user: (!is_any).then_some(self.session().actor().1), request };
        // A session of this node is aborted without waiting for any other.
        if self.database().ask(self.epoch(), self.epoch().node, abort.clone(), &|| Ok(()))? {
            return Ok(());
        }
        let replies = self.ask_other_nodes(&abort);
        if replies.iter().any(|reply| matches!(reply, Ok(true))) {
            return Ok(());
        }
        replies.into_iter().try_for_each(|reply| reply.map(drop))?;
        Err(match is_any {
            true => Error::new(Code::NoSuchHandle, format!("there is no session {number}"))
                .hint("DBC.SessionInfoV lists the open sessions."),
            false => Error::new(
                Code::NoRight,
                format!("session {number} is not one of the user's, who does not have ABORTSESSION access"),
            ),
        })
    }

    /// Whether another session has rows in a global temporary table.
    pub fn others_have_rows(&self, table: &TableDef) -> Result<bool> {
        if !matches!(table.lifetime, Lifetime::GlobalTemporary { .. }) {
            return Ok(false);
        }
        let mut near = self.database().workspaces();
        near.retain(|workspace| !Arc::ptr_eq(workspace, &self.context.workspace));
        Ok(near.iter().any(|workspace| workspace.has_rows(table.id))
            || self.ask_all(self.for_other_nodes(&FindRows(table.id)))?.contains(&true))
    }

    /// For each of `users`, over all of their sessions.
    pub fn temporary_bytes(&self, users: Vec<String>) -> Result<Vec<TemporaryBytes>> {
        let none = vec![0; self.amp_map().amp_count()];
        let mut totals = vec![[none.clone(), none]; users.len()];
        for of_node in self.canvass(Measure(users))? {
            for (totals, bytes) in totals.iter_mut().flatten().zip(of_node.iter().flatten()) {
                totals.iter_mut().zip(bytes).for_each(|(total, bytes)| *total += bytes);
            }
        }
        Ok(totals)
    }

    /// The replies of the nodes that can be reached, this one included.
    fn canvass<R: Request + Clone>(&self, request: R) -> Result<Vec<R::Reply>> {
        let mut replies = self.ask_other_nodes(&request);
        replies.retain(|reply| !reply.as_ref().is_err_and(|error| error.code() == Code::NodeUnreachable));
        replies.push(self.database().ask(self.epoch(), self.epoch().node, request, &|| Ok(())));
        replies.into_iter().collect()
    }

    fn ask_other_nodes<R: Request + Clone>(&self, request: &R) -> Vec<Result<R::Reply>> {
        let patience = || self.context.watch.interrupt.check();
        self.database().ask_all(self.epoch(), self.for_other_nodes(request), &patience)
    }

    fn for_other_nodes<R: Clone>(&self, request: &R) -> Vec<(NodeId, R)> {
        let topology = self.store().topology();
        topology.up().filter(|&node| node != self.epoch().node).map(|node| (node, request.clone())).collect()
    }
}
