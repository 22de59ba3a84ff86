//! The database's side of BTEQ's imports and of FastLoad: lines of text, given to a request that starts with USING.
//!
//! ```text
//! lines -> fields -> the INSERT's own expressions, a column at a time -> the one writer
//!        records    insertion                                            iteration, fastload
//! ```
//!
//! Invariant: a client sends only text, so a job counts and fails alike embedded and on a server.

mod fastload;
mod insertion;
mod iteration;
mod job;
mod records;

pub use self::fastload::{Counters, Feed, Input, Phase, Progress};
pub use self::iteration::{Iterated, Iteration, Repeated, Stops};
pub use self::job::{Begun, Job, TableName};
pub use self::records::{Delimited, RecordFormat, Records, Using};
