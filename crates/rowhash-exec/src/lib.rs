//! Runs a program's steps, one after another, and the last as its rows are read.
//!
//! A step is cut into morsels, and any worker takes any morsel: AMPs own rows, but are not threads.
//! A worker pushes batches from its scan through its own copy of the step's operators.
//!
//! In a cluster each node runs its [`Share`] of the same program, along a [`Route`].

mod aggregate;
mod answer;
mod cores;
mod heavy;
mod host;
mod join;
mod key_filter;
mod keys;
mod lookup;
mod morsel;
mod packet;
mod prune;
mod route;
mod run;
mod sample;
mod scan;
mod share;
mod sort;
mod spill;
mod spool;
mod stage;
mod step;
#[cfg(test)]
mod testing;
mod top;
mod window;

pub use answer::{Answer, Sink, Wave};
pub use host::{Host, Overflow, Storage};
pub use lookup::Lookup;
pub use route::{Crossing, Route, Site, Sites, To};
pub use share::{Share, Streams};
