//! The engine's end-to-end tests, in one binary so that they link once.

mod arrow;
mod crash;
mod directory;
mod dml;
mod faults;
mod format;
mod fuzzing;
mod generated;
mod loading;
mod locking;
mod monitor;
mod open;
mod plans;
mod prepared;
mod published_hashes;
mod queries;
mod replicas;
mod rights;
mod scripts;
mod selects;
mod sessions;
mod show;
mod sqlite_suite;
mod streaming;
mod support;
