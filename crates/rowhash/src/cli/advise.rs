//! `rowhash advise`.
//!
//! ```text
//! FILE..., or DIR --table T   ranks primary indexes, which `report` prints. `schema` may give the files' types
//! DIR                         `database` advises on all of its tables together
//! ```

mod database;
mod report;
mod schema;

use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, ValueEnum};
use rowhash::advisor::keys::{self, Advice, advise_table};
use rowhash::load::{FileFormat, advise_files};
use rowhash::{Database, LoadOptions, Options, Result};
use rowhash_sql::NAME_CHARACTERS_MAX;

use self::database::WholeDatabase;
use super::reading::Reading;
use super::{Stop, note, print};

const EXAMPLES: &str = "\
Examples:
  rowhash advise orders.csv --amps 216
  rowhash advise orders.csv --key customer,day --format json
  rowhash advise export.txt --schema orders.sql --no-header
  rowhash advise sales --table orders";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Advise {
    /// A file that `rowhash load` can read, or a database; - is standard input
    #[arg(value_name = "FILE|DIR")]
    directory: PathBuf,
    /// More files with rows of the same table
    #[arg(value_name = "FILE")]
    pub more: Vec<PathBuf>,
    /// The database's table to advise on, or the table that the files are for
    #[arg(long, value_name = "TABLE")]
    table: Option<String>,
    /// How to print the advice; csv and markdown have a row for each candidate
    #[arg(long = "format", value_name = "FORMAT", value_enum, default_value_t)]
    report: Report,
    #[command(flatten)]
    whole: WholeDatabase,
    #[command(flatten, next_help_heading = "Candidates")]
    candidates: Candidates,
    #[command(flatten, next_help_heading = "Reading files")]
    files: Files,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
struct Candidates {
    /// One more candidate, such as region,day; may be repeated
    #[arg(long = "key", value_name = "COLUMNS")]
    keys: Vec<String>,
    /// Try only those, and the table's own primary index
    #[arg(long, requires = "keys")]
    only_keys: bool,
    /// Show the best N, with each --key and the table's own index [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    top: Option<u16>,
}

#[derive(Args)]
struct Files {
    /// A script with the table's CREATE TABLE, whose types the files then take [default: as a load finds them]
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// [default: from the file's contents and name]
    #[arg(long, value_enum, value_name = "FORMAT")]
    file_format: Option<FileFormat>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Report {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
    Markdown,
}

impl Advise {
    /// Refuses options that would have no effect. `matches` are those of the whole command line.
    pub fn check(&self, matches: &ArgMatches) -> Result<(), String> {
        let own = matches.subcommand().map_or(matches, |(_, own)| own);
        let (is_database, is_whole) =
            (self.directory.is_dir(), self.directory.is_dir() && self.table.is_none());
        let refuse = |applies: bool, group: fn(clap::Command) -> clap::Command, wants: &str| {
            let group = group(clap::Command::new("group"));
            let is_given =
                |it: &&clap::Arg| own.value_source(it.get_id().as_str()) == Some(ValueSource::CommandLine);
            let given =
                group.get_arguments().find(is_given).and_then(clap::Arg::get_long).filter(|_| !applies);
            given.map_or(Ok(()), |name| Err(format!("--{name} is for {wants}")))
        };
        if is_database && !self.more.is_empty() {
            return Err("advise takes files or one DIR; name a database's table with --table".into());
        }
        refuse(!is_database, Files::augment_args, "a FILE, not a DIR")?;
        refuse(!is_database, Reading::augment_args, "a FILE, not a DIR")?;
        refuse(!is_whole, Candidates::augment_args, "a FILE, or a DIR with --table")?;
        refuse(is_whole || !self.directory.exists(), WholeDatabase::augment_args, "a DIR without --table")
    }

    pub fn run(&self, options: &Options) -> Result<(), Stop> {
        let asked = keys::Options {
            amps: options.amps,
            bucket_bits: options.bucket_bits,
            keys: self.candidates.keys.iter().map(|key| columns(key)).collect(),
            only_keys: self.candidates.only_keys,
            // The rest is for the rows that are being read, and for vectors that have room to grow.
            memory_bytes: options.memory_bytes.map(|bytes| bytes / 2),
        };
        // The AMPs that are asked for are only imagined.
        let own = Options { amps: None, bucket_bits: None, ..options.clone() };
        let mut advice = match &self.table {
            _ if !self.directory.is_dir() => self.on_files(&own, &asked)?,
            Some(table) => {
                let (database, table) = table.split_once('.').map_or((None, &**table), |(a, b)| (Some(a), b));
                advise_table(
                    &mut Database::open_existing(&self.directory, &own)?.session(),
                    database,
                    table,
                    &asked,
                )?
            }
            None => return self.whole.run(&self.directory, self.report, options),
        };
        let top = self.candidates.top.map_or(usize::MAX, usize::from);
        let all = std::mem::take(&mut advice.candidates);
        let shown = all.iter().zip(1..).filter(|&(it, rank)| rank <= top || it.is_asked_for || it.current);
        print(|out| report::write(out, self.report, &advice, &Vec::from_iter(shown)))
    }

    fn on_files(&self, options: &Options, asked: &keys::Options) -> Result<Advice> {
        let mut session = Database::temporary(options)?.session();
        let table = match &self.files.schema {
            Some(script) => schema::create(&mut session, script, self.table.as_deref())?,
            None => self.table.clone().unwrap_or_else(|| table_name(&self.directory)),
        };
        let files = Vec::from_iter([&self.directory].into_iter().chain(&self.more));
        let (advice, notes) = self.reading.with_options("Counting", |reading| {
            let reading = LoadOptions { format: self.files.file_format, ..reading };
            advise_files(&mut session, &table, &files, &reading, asked)
        })?;
        notes.iter().for_each(note);
        Ok(advice)
    }
}

/// A name with a comma of its own is in double quotes.
fn columns(key: &str) -> Vec<String> {
    let mut is_quoted = false;
    let names = key.split(|character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    });
    let unquoted = |name: &str| Some(name.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""));
    names.map(str::trim).map(|name| unquoted(name).unwrap_or_else(|| name.into())).collect()
}

/// `orders` for `data/orders.csv.gz`.
fn table_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').next().filter(|stem| stem.contains(char::is_alphanumeric)).unwrap_or("t");
    stem.chars().take(NAME_CHARACTERS_MAX).map(|it| if it.is_alphanumeric() { it } else { '_' }).collect()
}
