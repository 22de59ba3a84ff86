//! Starts a member of a cluster.

pub struct Config;

pub struct Node;
