//! Arrow at the edges: arrays come in as vectors, and results go out as record batches.

mod export;
mod import;

pub use export::{schema, to_array, to_batch};
pub use import::{data_type, nanoseconds, to_vector};
