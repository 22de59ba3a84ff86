//! Joins nodes into one database. `docs/cluster.md` gives the design.
//!
//! ```text
//! node       starts a member, and is the engine's link to the others
//! consensus  the replicated log, on openraft
//! exchange   runs a program on several nodes, on datafusion-distributed
//! peers      encrypted connections between nodes, for requests and for gRPC
//! ```

mod consensus;
mod exchange;
mod node;
pub mod peers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use node::{Config, Ending, Node};

/// A panic fails its own request, and must not fail later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
