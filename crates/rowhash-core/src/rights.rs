//! Rights and roles.
