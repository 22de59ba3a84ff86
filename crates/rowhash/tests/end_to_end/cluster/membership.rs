//! Nodes that join, leave and come back.
