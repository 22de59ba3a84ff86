//! Transactions across nodes.
