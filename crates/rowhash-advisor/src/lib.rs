//! Advice on physical design: which primary index spreads a table well, and which design suits a workload.

pub mod design;
pub mod keys;
