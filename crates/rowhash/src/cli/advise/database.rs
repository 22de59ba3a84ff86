//! `rowhash advise DIR`: advice on all of a database's tables.

use std::path::Path;

use clap::Args;
use rowhash::{Code, Database, Error, Options};

use super::Report;
use crate::cli::Stop;

/// The options that apply only to a whole database.
#[derive(Args)]
pub struct WholeDatabase {}

impl WholeDatabase {
    pub fn run(&self, directory: &Path, _: Report, options: &Options) -> Result<(), Stop> {
        Database::open_existing(directory, options)?;
        Err(Error::new(Code::Unsupported, "advice is for one table at a time")
            .hint("Name it with --table.")
            .into())
    }
}
