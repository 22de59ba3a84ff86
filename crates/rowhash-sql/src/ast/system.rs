//! The statements about the whole system, which run outside any transaction.

use super::Position;

#[derive(Debug)]
pub enum System {
    Reconfigure(Reconfiguration),
    /// Each with its folder.
    Backup(String),
    Restore(String),
}

#[derive(Debug)]
pub enum Reconfiguration {
    All,
    Amps(usize),
    Without(Vec<(NodeName, Position)>),
    Abort,
}

#[derive(Debug)]
pub enum NodeName {
    Number(u32),
    /// Its address for peers.
    Address(String),
}
