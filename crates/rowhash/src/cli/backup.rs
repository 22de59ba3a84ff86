//! `rowhash backup` and `rowhash restore`: the statements of those names, on a directory or a server.

use std::path::PathBuf;

use clap::Args;
use rowhash::{Database, Error, Options, Url};

use super::{Stop, connect, note};

#[derive(Args)]
pub struct Folder {
    /// The database, or a server's URL
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The backup's folder. With a URL, it is on the server's machine
    pub folder: String,
}

impl Folder {
    pub fn back_up(&self, server: Option<&Url>, options: &Options) -> Result<(), Stop> {
        self.run("BACKUP TO", server, || Database::open_existing(&self.directory, options))?;
        note(format_args!("Backed up to {}.", self.folder));
        Ok(())
    }

    pub fn restore(&self, server: Option<&Url>, options: &Options) -> Result<(), Stop> {
        self.run("RESTORE FROM", server, || {
            // A mistyped command must not leave a new database behind.
            Database::require_backup(self.folder.as_ref())?;
            Database::open(&self.directory, options)
        })?;
        note(format_args!("Restored from {}.", self.folder));
        Ok(())
    }

    fn run(
        &self,
        words: &str,
        server: Option<&Url>,
        open: impl FnOnce() -> Result<Database, Error>,
    ) -> Result<(), Error> {
        match server {
            Some(url) => connect::log_on(url)?.execute(&self.statement(words)).map(drop),
            None => open()?.session().execute(&self.statement(words)).map(drop),
        }
    }

    fn statement(&self, words: &str) -> String {
        format!("{words} '{}'", self.folder.replace('\'', "''"))
    }
}
