//! FALLBACK, maps and the views of the cluster.
