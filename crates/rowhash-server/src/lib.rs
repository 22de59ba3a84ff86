//! Serves a database to PostgreSQL's clients. Each connection has a thread and a session.

mod conversation;
mod copy;
mod server;
mod sqlstate;
mod values;
mod wire;

pub use server::{Config, Server};
