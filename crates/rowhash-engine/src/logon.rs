//! Passwords, and the sessions of users other than DBC.

use rowhash_core::Result;

use crate::{Client, Database, Session};

impl Database {
    /// A user's SCRAM verifier, as `SCRAM-SHA-256$iterations:salt$stored key:server key`.
    pub fn verifier(&self, user: &str) -> Option<String> {
        todo!()
    }

    /// Stores the verifier of `password`, in a transaction of its own.
    pub fn set_password(&self, user: &str, password: &str) -> Result<()> {
        todo!()
    }

    /// A session with the rights, default database and role of `user`. Proving who they are is the caller's job.
    pub fn session_of(&self, user: &str, client: Client) -> Result<Session> {
        Ok(Session::new(self.clone(), Default::default(), client))
    }
}
