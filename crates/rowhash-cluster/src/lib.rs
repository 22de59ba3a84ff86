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

pub use node::{Config, Node};
