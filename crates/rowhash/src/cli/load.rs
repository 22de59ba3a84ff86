//! `rowhash load`.

use std::path::{Path, PathBuf};

use clap::Args;
use rowhash::load::FileFormat;
use rowhash::{Code, Connection, Database, Error, LoadOptions, Options, Url, load_files};

use super::reading::Reading;
use super::{Stop, connect, note, rows, stored};

const EXAMPLES: &str = "\
Examples:
  rowhash load sales orders january.csv february.csv.gz march.parquet
  rowhash load sales orders export.csv --encoding windows-1252 --date-order dmy
  rowhash load sales orders dirty.csv --null N/A --errors orders_bad
  zcat events.jsonl.gz | rowhash load postgresql://ann@host/sales events -";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Load {
    /// The database, created if needed, or a server's URL
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The table, created if needed
    pub table: String,
    /// Files whose columns have the table's names, in any case and order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Put rows that do not fit in this table, created if needed, and load the rest
    #[arg(long, value_name = "TABLE")]
    errors: Option<String>,
    /// [default: from the file's contents and name]
    #[arg(long, value_enum)]
    format: Option<FileFormat>,
    #[command(flatten)]
    reading: Reading,
}

impl Load {
    pub fn run(&self, server: Option<&Url>, options: &Options) -> Result<(), Stop> {
        // A mistyped command must not leave a new database behind.
        for file in self.files.iter().filter(|&file| file != Path::new("-")) {
            file.metadata().map_err(|cause| Error::io("read", file, &cause))?;
        }
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0)).build_global();
        threads.map_err(|cause| Error::new(Code::Limit, format!("cannot start threads: {cause}")))?;
        let mut connection: Box<dyn Connection> = match server {
            Some(url) => Box::new(connect::log_on(url)?),
            None => Box::new(Database::open(&self.directory, options)?.session()),
        };
        let report = self.reading.with_options("Loading", |options| {
            let options = LoadOptions { format: self.format, error_table: self.errors.clone(), ..options };
            load_files(&mut *connection, &self.table, &self.files, &options)
        })?;
        report.created.iter().chain(&report.notes).for_each(note);
        note(stored("Loaded", report.loaded));
        if let Some((rejected, table)) = report.rejected.zip(self.errors.as_ref()) {
            note(format_args!(
                "Put {} in the error table {table}. The first: {}",
                rows(rejected.rows),
                rejected.first
            ));
        }
        Ok(())
    }
}
