//! The web console, and beside it the health endpoint and the metrics.
//!
//! ```text
//! door      takes connections, with or without TLS
//! guard     refuses other hosts and origins, and sets the headers that confine the page
//! seats     logons, and the sessions that they keep between calls
//! call      one call of the page's: who makes it, its JSON, its thread and its cancel
//! ```
//!
//! The other modules each answer for one view. The page itself is built from `page/`.
//!
//! Invariant: whatever a call reads or changes, it does so with the rights of the user who logged on.

mod advice;
mod assets;
mod call;
mod door;
mod guard;
mod key;
mod metrics;
mod script;
mod seats;
mod system;
mod tables;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::routing::{get, post};
use axum::{Router, middleware};
use rowhash_engine::Database;

use self::seats::Seats;
use crate::server::Shared;

/// A browser opens up to six.
const CONNECTIONS_MAX: usize = 512;

struct Console {
    shared: Arc<Shared>,
    seats: Seats,
    advisor: Arc<tokio::sync::Mutex<()>>,
}

fn routes(console: &Arc<Console>) -> Router {
    assets::routes()
        .route("/health", get(metrics::health))
        .route("/metrics", get(metrics::metrics))
        .route("/api/logon", post(seats::log_on))
        .route("/api/logoff", post(seats::log_off))
        .route("/api/leave", post(seats::leave))
        .route("/api/session", post(seats::describe))
        .route("/api/run", post(script::run))
        .route("/api/stop", post(script::stop))
        .route("/api/names", post(tables::names))
        .route("/api/tables", post(tables::list))
        .route("/api/table", post(tables::one))
        .route("/api/key", post(key::follow))
        .route("/api/sessions", post(system::sessions))
        .route("/api/cancel", post(system::cancel))
        .route("/api/log", post(system::log))
        .route("/api/nodes", post(system::nodes))
        .route("/api/advice/keys", post(advice::keys))
        .route("/api/advice/design", post(advice::design))
        .layer(middleware::from_fn_with_state(console.clone(), guard::guard))
        .with_state(console.clone())
}

/// The thread ends once the server is stopping and the console's sessions have been rolled back.
pub fn start(shared: Arc<Shared>, socket: TcpListener, files: usize) -> io::Result<JoinHandle<()>> {
    let connections_max = CONNECTIONS_MAX.min(files);
    // A call may wait for another's lock, so none must wait for a thread.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("rowhash-call")
        .thread_stack_size(Database::STACK_BYTES)
        .max_blocking_threads(2 * CONNECTIONS_MAX)
        .build()?;
    let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
    let console = Arc::new(Console { shared, seats: Seats::default(), advisor: Arc::default() });
    thread::Builder::new()
        .name("rowhash-console".into())
        .spawn(move || runtime.block_on(door::run(&console, routes(&console), socket, connections_max)))
}
