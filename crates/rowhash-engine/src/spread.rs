//! A program that runs on several nodes.

pub(crate) mod requests;

/// What the network needs to know of a program.
pub struct Itinerary;

/// The answer's rows, as they arrive from the nodes.
pub trait Gathered: Send {}
