//! Passwords, and the sessions of users other than DBC.
//!
//! Invariant: the catalog holds only a password's SCRAM verifier.

use std::sync::Arc;

use rowhash_core::object::DatabaseDef;
use rowhash_core::rights::{Id, Rights, Secret};
use rowhash_core::{Code, Error, Result};
use rowhash_plan::SessionState;

use crate::database::catch_panic;
use crate::objects::lock_entry;
use crate::snapshot::{Entry, Snapshot};
use crate::transaction::Transaction;
use crate::{Client, Database, Session};

impl Database {
    /// A user's SCRAM verifier, as `SCRAM-SHA-256$iterations:salt$stored key:server key`.
    pub fn verifier(&self, user: &str) -> Option<String> {
        Some(find_user(&self.store().snapshot(), user).ok()?.logon.verifier.clone()?.0)
    }

    /// Stores the verifier of `password`, in a transaction of its own.
    pub fn set_password(&self, user: &str, password: &str) -> Result<()> {
        if password.is_empty() {
            return Err(Error::new(Code::BadInput, "a password cannot be empty"));
        }
        let transaction = Transaction::begin_entered(self)?;
        lock_entry(&transaction, user)?;
        let def = with_password(find_user(&transaction.snapshot(), user)?, Some(&Secret(password.into())));
        transaction.enter(Entry::Database(def.into()));
        catch_panic(|| transaction.commit())
    }

    /// A session with the rights, default database and role of `user`. Proving who they are is the caller's job.
    pub fn session_of(&self, user: &str, client: Client) -> Result<Session> {
        let snapshot = self.store().snapshot();
        let DatabaseDef { name, logon, notes, .. } = &**find_user(&snapshot, user)?;
        if logon.is_barred {
            return Err(Error::new(
                Code::BadLogon,
                format!("the logons of user \"{name}\" have been revoked"),
            )
            .hint("GRANT LOGON allows them again."));
        }
        let database = logon.database.as_ref().and_then(|default| snapshot.database(default));
        let state = SessionState {
            user: name.clone(),
            user_id: notes.id,
            roles: logon.roles,
            database: database.map_or(name, |def| &def.name).clone(),
            ..SessionState::default()
        };
        Ok(Session::new(self.clone(), state, Some(client)))
    }

    /// A session with the user, roles and default database of another, and a transaction of its own. With no client
    /// it is neither listed nor logged, which suits only a program's own short look at the dictionary.
    pub fn session_beside(&self, other: &SessionState, client: Option<Client>) -> Session {
        let state = SessionState {
            user: other.user.clone(),
            user_id: other.user_id,
            roles: other.enabled_roles(),
            database: other.database.clone(),
            ..SessionState::default()
        };
        Session::new(self.clone(), state, client)
    }

    /// Whether a session's user has not been dropped.
    pub fn has_user(&self, session: &SessionState) -> bool {
        find_user(&self.store().snapshot(), &session.user).is_ok_and(|user| user.notes.id == session.user_id)
    }

    /// Whether a session's user has one of these rights that have no ON. A node that is cut off answers too.
    pub fn has_right(&self, user: &SessionState, any_of: Rights) -> bool {
        let session = self.session_beside(user, None);
        Transaction::begin_in(self, session.context.clone()).catalog().has_right(any_of)
    }
}

fn find_user<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Arc<DatabaseDef>> {
    let user = snapshot.database(name).filter(|def| def.is_user && def.notes.id != Id::SYS_CALENDAR);
    user.ok_or_else(|| Error::new(Code::BadLogon, format!("there is no user \"{name}\"")))
}

pub fn with_password(user: &DatabaseDef, password: Option<&Secret>) -> DatabaseDef {
    let mut user = user.clone();
    if let Some(Secret(password)) = password {
        user.logon.verifier = Some(Secret(postgres_protocol::password::scram_sha_256(password.as_bytes())));
    }
    user
}
