//! Changes to rows on other nodes.
