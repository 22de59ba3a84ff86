//! The command line. Whatever is wrong with it ends the program with status 2.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use rowhash::{BucketBits, Options, Url};
use rowhash_core::AmpMap;

use super::advise::Advise;
use super::backup::Folder;
use super::check::Check;
use super::export::Export;
use super::load::Load;
use super::output::Format;
use super::serve::Serve;
use super::utility::Runner;

const EXAMPLES: &str = "\
Examples:
  rowhash sales                               The shell, on the database in ./sales
  rowhash demo                                Load generated data and explain some queries
  rowhash load sales orders orders.csv        Load a file into a table of the database in ./sales
  rowhash advise orders.csv --amps 216        Show how each primary index would spread that file
  rowhash serve sales                         Serve it to psql and other clients on 127.0.0.1:5433
  rowhash sales -c 'SELECT COUNT(*) FROM orders'
  rowhash sales --format csv < report.sql > report.csv
  rowhash postgresql://ann@host/sales         The shell on a server; load takes such a URL too";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  rowhash completions bash > ~/.local/share/bash-completion/completions/rowhash
  rowhash completions zsh > ~/.zfunc/_rowhash
  rowhash completions fish > ~/.config/fish/completions/rowhash.fish";

/// A shared-nothing SQL warehouse that works as Teradata does.
///
/// Runs the SQL of each -c and -f in order. With neither, it reads standard input, which at a terminal
/// is an interactive shell.
#[derive(Parser)]
#[command(name = "rowhash", version, after_help = EXAMPLES)]
#[command(override_usage = "rowhash [DIR | URL] [OPTIONS]\n       rowhash <COMMAND>")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The database, created if needed, or a server's URL. Without it the database is temporary
    #[arg(value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Run this SQL
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Run the SQL in this file; - is standard input
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Print each statement's elapsed time on standard error
    #[arg(long)]
    pub timer: bool,
    /// Start with SET SESSION EXACT ON: Teradata's rules even where they lose data silently
    #[arg(long)]
    pub exact: bool,
    #[command(flatten)]
    pub database: DatabaseArguments,
    /// Each -c and -f, in the order given.
    #[arg(skip)]
    pub scripts: Vec<Script>,
    /// What stands in place of DIR, if that is a URL.
    #[arg(skip)]
    pub server: Option<Url>,
}

pub enum Script {
    Sql(String),
    File(PathBuf),
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate TPC-H, load it, and show how joins and aggregates run on AMPs
    Demo {
        /// Keep the database here
        #[arg(value_name = "DIR")]
        directory: Option<PathBuf>,
        /// The TPC-H scale factor, from 0.01 to 300; 1 is about 1 GB of text
        #[arg(long, default_value_t = 0.1, value_parser = scale)]
        scale: f64,
    },
    /// Load CSV, TSV, JSON Lines or Parquet files into a table, all or nothing
    Load(Box<Load>),
    /// Write a table or a query's result to a CSV, JSON Lines or Parquet file
    Export(Export),
    /// Rank the primary indexes of a file or a table by their skew, or propose a design for a database
    Advise(Box<Advise>),
    /// Run a BTEQ script from standard input
    #[command(
        after_help = "Examples:\n  rowhash bteq sales < nightly.bteq\n  rowhash bteq < nightly.bteq   (its .LOGON names a server)"
    )]
    Bteq(Runner),
    /// Run a FastLoad script from standard input
    #[command(after_help = "Example:\n  rowhash fastload sales < orders.fastload")]
    Fastload(Runner),
    /// Serve a database to PostgreSQL's clients
    Serve(Box<Serve>),
    /// Verify every stored file and row of a database, or of a stopped node
    Check(Check),
    /// Write a backup to a new folder, while the database stays in use
    Backup(Folder),
    /// Restore a backup into a new or empty database, with any AMP count
    Restore(Folder),
    /// Print the script with which a shell completes rowhash's commands and options
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Database options")]
pub struct DatabaseArguments {
    /// AMPs in a new database or node [default: 4]
    #[arg(long, global = true, value_name = "N", value_parser = count(AmpMap::AMPS_MAX))]
    amps: Option<usize>,
    /// Width of a hash bucket in a new database [default: 20]
    #[arg(long, global = true, value_name = "BITS", value_parser = bucket_bits())]
    bucket_bits: Option<BucketBits>,
    /// Memory limit, such as 512M or 8G [default: from the machine and its cgroup]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    memory: Option<usize>,
    /// Limit on what queries spill to disk; 0 forbids it [default: 64 times the memory limit]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size_or_zero)]
    spill: Option<usize>,
    /// Threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = count(1024))]
    threads: Option<usize>,
}

impl Arguments {
    pub fn from_command_line() -> Self {
        let matches = Self::command().try_get_matches().unwrap_or_else(|error| discreet(error).exit());
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let refuse = |message: &str| Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        match arguments.command {
            Some(_) if ["directory", "sql", "file", "format", "timer", "exact"].into_iter().any(given) => {
                refuse("a command comes before its DIR, and takes no -c, -f, --format, --timer or --exact")
            }
            _ => arguments.order_scripts(&matches),
        }
        arguments.find_server(&matches).unwrap_or_else(|message| refuse(&message));
        if let Some(Command::Advise(advise)) = &arguments.command {
            advise.check(&matches).unwrap_or_else(|message| refuse(&message));
        }
        arguments
    }

    pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "rowhash", &mut script);
        script
    }

    /// A URL that is mistyped, or in the wrong place, must be neither made a directory nor quoted.
    fn find_server(&mut self, matches: &ArgMatches) -> Result<(), String> {
        let own = matches.subcommand().map_or(matches, |(_, own)| own);
        let directory = own.try_get_one::<PathBuf>("directory").ok().flatten();
        let (takes_url, mut others) = match &self.command {
            None => (true, Vec::new()),
            Some(Command::Load(load)) => {
                (true, load.files.iter().map(PathBuf::as_path).chain([Path::new(&load.table)]).collect())
            }
            Some(Command::Export(export)) => (true, vec![&*export.file]),
            Some(Command::Backup(it) | Command::Restore(it)) => (true, vec![Path::new(&it.folder)]),
            Some(Command::Bteq(_) | Command::Fastload(_)) => (true, Vec::new()),
            Some(Command::Advise(advise)) => (false, advise.more.iter().map(PathBuf::as_path).collect()),
            Some(_) => (false, Vec::new()),
        };
        others.extend(
            self.scripts
                .iter()
                .filter_map(|it| if let Script::File(path) = it { Some(&**path) } else { None }),
        );
        if others.iter().any(|other| other.to_string_lossy().contains("://")) {
            return Err("a URL can stand only in place of DIR; files must be local".into());
        }
        let Some(url) = directory.map(|it| it.to_string_lossy()).filter(|text| is_url(text)) else {
            return Ok(());
        };
        if !takes_url {
            return Err(
                "this command takes a directory, not a URL; put ./ before a DIR that looks like one".into()
            );
        }
        if let DatabaseArguments { amps: None, bucket_bits: None, memory: None, spill: None, .. } =
            self.database
        {
            self.server = Some(url.parse().map_err(|error: rowhash::Error| error.to_string())?);
            return Ok(());
        }
        Err("with a URL, --amps, --bucket-bits, --memory and --spill are the server's to choose".into())
    }

    fn order_scripts(&mut self, matches: &ArgMatches) {
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let sql = places("sql").zip(self.sql.drain(..).map(Script::Sql));
        let mut scripts: Vec<_> =
            sql.chain(places("file").zip(self.file.drain(..).map(Script::File))).collect();
        scripts.sort_by_key(|&(place, _)| place);
        self.scripts = scripts.into_iter().map(|(_, script)| script).collect();
    }
}

impl DatabaseArguments {
    pub fn options(&self) -> Options {
        Options {
            amps: self.amps,
            bucket_bits: self.bucket_bits,
            memory_bytes: self.memory,
            spill_bytes: self.spill,
            threads: self.threads,
            ..Options::default()
        }
    }
}

fn is_url(text: &str) -> bool {
    text.contains("://") || (Url::is_attempted(text) && !Path::new(text).exists())
}

/// Takes out of an error any argument that could hold a password.
fn discreet(mut error: clap::Error) -> clap::Error {
    // Beside a bad value, the argument is a flag as the help shows it, such as `--join <HOST:PORT>`.
    let argument = error.get(ContextKind::InvalidValue).is_none().then_some(ContextKind::InvalidArg);
    for kind in argument.into_iter().chain([ContextKind::InvalidValue, ContextKind::InvalidSubcommand]) {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if is_url(text)) {
            error.insert(kind, ContextValue::String("URL".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

pub fn count(max: usize) -> RangedU64ValueParser<usize> {
    (1..=max as u64).into()
}

fn bucket_bits() -> impl TypedValueParser<Value = BucketBits> {
    let bits = |text: String| if text == "16" { BucketBits::Sixteen } else { BucketBits::Twenty };
    PossibleValuesParser::new(["16", "20"]).map(bits)
}

/// K, KB and KiB all mean 1,024 bytes.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|&name| name == unit);
    let bytes =
        power.zip(number.trim().parse::<f64>().ok()).map(|(power, n)| n * 1024_f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as usize)
        .ok_or("expected a size such as 512M or 8G")
}

fn size_or_zero(text: &str) -> Result<usize, &'static str> {
    if text == "0" { Ok(0) } else { size(text) }
}

/// Past 300, order keys outgrow INTEGER.
fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale| (0.01..=300.0).contains(scale))
        .ok_or("expected a number from 0.01 to 300")
}
