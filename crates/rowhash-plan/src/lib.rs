//! From a parsed statement to numbered steps: binding, rewriting, costing and EXPLAIN.

mod access;
pub mod bands;
mod bind;
mod catalog;
mod cost;
pub mod describe;
mod explain;
pub mod join_index;
mod locks;
pub mod logical;
mod lower;
mod optimize;
mod profile;
mod rewrite;
mod settings;
pub mod steps;
mod walk;
pub mod window;

pub use access::{Access, Target, current_role, roles_of};
pub use bind::*;
pub use catalog::{Acting, Catalog, Listing, Object, SessionState, Trace};
pub use explain::{Outline, explain, step_title};
pub use locks::LockNeed;
pub use optimize::optimize;
pub use profile::{Profile, StepProfile};
pub use settings::{Geography, JoinMethod, Settings};
pub use steps::Program;
