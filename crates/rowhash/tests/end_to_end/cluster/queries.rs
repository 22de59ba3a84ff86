//! Queries across nodes.
