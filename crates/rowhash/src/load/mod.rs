//! Loads delimited text, JSON, Parquet and Arrow batches into a table, embedded or on a server.
//!
//! ```text
//! source            a file or a pipe, decompressed and decoded
//! text, parquet     its rows, a piece to each thread, as vectors of the table's types
//! design            a table for files that have none
//! sieve, keys       the rows that do not fit, by themselves or with others
//! rejects           their error table
//! advise            the same rows, counted for the advisor and not stored
//! ```
//!
//! Invariant: every value of every file is stored as it is or its row is in the error table, all in one commit.
//! Otherwise nothing is stored, and the error names the first fault. Each thread holds one piece at a time.

mod advise;
mod batches;
mod columns;
mod design;
mod in_place;
mod keys;
mod options;
mod parquet;
mod rejects;
mod sieve;
mod source;
mod text;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use rowhash_core::{Code, Error, Result, TableDef, Value};
use rowhash_engine::{Loaded, RowRules};

pub use self::advise::advise_files;
pub use self::batches::load_batches;
pub use self::in_place::with_files;
pub use self::options::{DateOrder, DecimalMark, FileFormat, LoadOptions, Progress, Stage};
use self::parquet::ParquetFile;
pub(crate) use self::parquet::TYPES_KEY;
pub use self::rejects::Rejected;
use self::rejects::Rejects;
use self::sieve::{Job, Known};
pub(crate) use self::source::Compression;
pub use self::source::Source;
use self::text::TextFile;
use crate::connection::{Connection, Target};

#[derive(Clone, Debug)]
pub struct LoadReport {
    pub loaded: Loaded,
    /// The statement that describes the table, if the load created it.
    pub created: Option<String>,
    /// Readings of the files that their owner may not expect.
    pub notes: Vec<String>,
    /// What went to the error table, if anything did.
    pub rejected: Option<Rejected>,
}

/// Loads all of `files` into `table`, or none of them, in a transaction of its own. A missing table is created
/// to fit them. The file `-` is standard input.
pub fn load_files(
    connection: &mut dyn Connection,
    table: &str,
    files: &[impl AsRef<Path>],
    options: &LoadOptions,
) -> Result<LoadReport> {
    if connection.in_transaction() {
        return Err(Error::new(Code::Unsupported, "files cannot be loaded inside a transaction"));
    }
    let existing = connection.target(table)?;
    let known = existing.as_ref().map(|target| &*target.table);
    let rejects = options.error_table.as_deref().map(|name| Rejects::new(connection, name)).transpose()?;
    let inputs = files.iter().map(|path| Input::open(path.as_ref(), known, options));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    let created = known.is_none().then(|| design::table(design::named(table)?, &mut inputs)).transpose()?;
    let statement = created.as_ref().map(design::create_statement);
    let target = existing.or(created.map(without_defaults)).expect("the table exists or is created");

    // Every file's columns are matched before any row is read.
    inputs.iter().try_for_each(|input| input.check_columns(&target.table))?;
    let mut faults = None;
    loop {
        inputs.iter_mut().try_for_each(|input| input.settle_doubts(&target.table))?;
        connection.execute("BT")?;
        let stored = statement.iter().try_for_each(|statement| run(connection, statement)).and_then(|()| {
            let loaded = fill(connection, &target, &inputs, rejects.as_ref(), faults.as_ref())?;
            let rejected = rejects.as_ref().map(|rejects| rejects.store(connection)).transpose()?.flatten();
            connection.execute("ET").map(|_| (loaded, rejected))
        });
        let error = match stored {
            Ok((loaded, rejected)) => {
                let notes = inputs.iter().flat_map(Input::notes).collect();
                return Ok(LoadReport { loaded, created: statement, notes, rejected });
            }
            Err(error) => error,
        };
        // Each cause starts the load again only once. Files that come together are written alike, so all are surveyed.
        let has_doubts = inputs.iter().any(Input::has_doubts);
        let may_set_aside = rejects.is_some() && faults.is_none() && keys::is_fault_of_keys(&error);
        if connection.execute("ROLLBACK").is_err() || !(has_doubts || may_set_aside) {
            return Err(error);
        }
        if !has_doubts {
            let rules = RowRules::of(&target.table)?;
            let job = Job { rejects: rejects.as_ref(), ..Job::new(&target, &rules, &|_| Ok(())) };
            faults = Some(keys::faults(connection, &inputs, job).map_err(|mut cause| {
                _ = (connection.execute("ROLLBACK"), cause.take_position());
                cause.within("in looking for repeated keys and missing parents")
            })?);
        }
        inputs.iter_mut().for_each(|input| input.start_again(has_doubts));
        rejects.iter().for_each(Rejects::clear);
    }
}

fn without_defaults(table: TableDef) -> Target {
    Target { defaults: vec![Value::Null; table.columns.len()], table: table.into() }
}

fn fill(
    connection: &mut dyn Connection,
    target: &Target,
    inputs: &[Input],
    rejects: Option<&Rejects>,
    known: Option<&Known>,
) -> Result<Loaded> {
    let rules = RowRules::of(&target.table)?;
    connection.fill(&target.table, &|append| {
        load_all(inputs, Job { rejects, known, ..Job::new(target, &rules, append) })
    })
}

fn load_all(inputs: &[Input], job: Job) -> Result<()> {
    inputs.iter().zip(0..).try_for_each(|(input, file_number)| match input {
        Input::Parquet(file) => file.load(&Job { file_number, ..job }),
        Input::Text(file) => file.load(&Job { file_number, ..job }),
    })
}

/// Runs a statement that the user has not seen, and in which a position would mean nothing.
fn run(connection: &mut dyn Connection, statement: &str) -> Result<()> {
    connection.execute(statement).map(drop).map_err(|mut error| {
        error.take_position();
        error
    })
}

enum Input<'a> {
    Parquet(ParquetFile<'a>),
    Text(Box<TextFile<'a>>),
}

impl<'a> Input<'a> {
    fn open(path: &Path, table: Option<&TableDef>, options: &'a LoadOptions) -> Result<Self> {
        let source = Source::open(path, options.encoding)?;
        match options.format.map_or_else(|| source.format(), Ok)? {
            FileFormat::Parquet => ParquetFile::open(source.uncompressed()?, options).map(Self::Parquet),
            format => Ok(Self::Text(TextFile::open(source, format, table, options)?.into())),
        }
    }

    fn check_columns(&self, table: &TableDef) -> Result<()> {
        match self {
            Self::Parquet(file) => file.sources(table).map(drop),
            Self::Text(file) => file.check_columns(table),
        }
    }

    /// Whether it has values that only the rest of the file can explain, such as 03/04/2021.
    fn has_doubts(&self) -> bool {
        matches!(self, Self::Text(file) if file.has_doubts())
    }

    fn settle_doubts(&mut self, table: &TableDef) -> Result<()> {
        match self {
            Self::Text(file) if file.has_doubts() => file.survey(Some(table), None).map(drop),
            _ => Ok(()),
        }
    }

    fn start_again(&mut self, wants_survey: bool) {
        if let Self::Text(file) = self {
            file.start_again(wants_survey);
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Parquet(_) => Vec::new(),
            Self::Text(file) => file.notes(),
        }
    }
}

/// Works through `pieces` on every thread. Pieces are handed out in order and each one that was
/// started is finished, so the error is always that of the first piece to have one.
fn in_parallel<T: Send>(
    pieces: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let failed = AtomicBool::new(false);
    let started = pieces.take_while(|_| !failed.load(Ordering::Relaxed)).enumerate().par_bridge();
    let faults = started.filter_map(|(number, piece)| {
        let error = work(piece).err()?;
        failed.store(true, Ordering::Relaxed);
        Some((number, error))
    });
    faults.min_by_key(|&(number, _)| number).map_or(Ok(()), |(_, error)| Err(error))
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::BadInput, message)
}
