//! Reconfiguration, catching up and rebuilding.
