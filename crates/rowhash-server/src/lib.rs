//! Serves a database to PostgreSQL's clients. Each connection has a thread and a session.
//! Browsers get the console.

mod config;
mod connection;
mod connections;
mod console;
mod conversation;
mod copy;
mod link;
mod log;
mod logon;
pub mod native;
mod server;
mod sqlstate;
mod tls;
mod values;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use config::Config;
pub use logon::{generate_password, has_password};
pub use server::{Listener, Server};
pub use tls::Tls;

/// A panic ends its own connection, and must not fail the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
