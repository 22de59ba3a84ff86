//! Clusters of real processes, over loopback sockets.

mod backup;
mod commits;
mod designs;
mod faults;
mod maps;
mod membership;
mod moving;
mod procedures;
mod queries;
mod scripts;
mod skew;
pub mod support;
mod utilities;
mod writes;
