//! Loads Parquet files, delimited text and Arrow batches into a table.
//!
//! Invariant: every value of every file is stored as it is, in one commit, or nothing is stored and
//! the error names the first fault. Each thread holds one piece of one file at a time.

mod batches;
mod columns;
mod delimited;
mod infer;
mod parquet;
mod remote;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use rowhash_core::{Code, Error, Result, TableDef, Value, Vector};
use rowhash_engine::{Database, Load, Loaded};
use rowhash_expr::input::{self as convert, quoted};

pub use self::batches::load_batches;
use self::delimited::DelimitedFile;
use self::parquet::ParquetFile;

/// How to read delimited text. Whatever is `None` is taken from each file.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// Whether the first line names the columns.
    pub header: Option<bool>,
    /// The ASCII character between fields.
    pub delimiter: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct LoadReport {
    pub loaded: Loaded,
    /// The statement that describes the table, if the load created it.
    pub created: Option<String>,
    /// Readings of the files that their owner may not expect.
    pub notes: Vec<String>,
}

/// Loads all of `files` into `table`, or none of them. A missing table is created to fit them.
pub fn load_files(
    database: &Database,
    table: &str,
    files: &[impl AsRef<Path>],
    options: &LoadOptions,
) -> Result<LoadReport> {
    let existing = database.table(table);
    let inputs = open_all(files, existing.as_deref(), options)?;
    let load = match existing {
        Some(_) => database.load(table)?,
        None => database.load_new(database.install(|| infer::table(table, &inputs))?)?,
    };
    database.install(|| fill(&inputs, &load))?;
    let created = existing.is_none().then(|| infer::create_statement(load.table()));
    Ok(LoadReport { loaded: load.commit()?, created, notes: notes(&inputs) })
}

/// Where converted rows go, from any thread: to a [`Load`], whose methods these are, or to a server.
trait Sink: Sync {
    fn table(&self) -> &TableDef;

    fn default(&self, position: usize) -> Result<Value>;

    fn append(&self, columns: Vec<Vector>) -> Result<()>;
}

impl Sink for Load<'_> {
    fn table(&self) -> &TableDef {
        self.table()
    }

    fn default(&self, position: usize) -> Result<Value> {
        self.default(position)
    }

    fn append(&self, columns: Vec<Vector>) -> Result<()> {
        self.append(columns)
    }
}

fn open_all<'a>(
    files: &'a [impl AsRef<Path>],
    table: Option<&TableDef>,
    options: &LoadOptions,
) -> Result<Vec<Input<'a>>> {
    files.iter().map(|path| Input::open(path.as_ref(), table, options)).collect()
}

fn fill(inputs: &[Input], sink: &dyn Sink) -> Result<()> {
    // Every file's columns are matched before any row is read.
    let sources = inputs.iter().map(|input| input.sources(sink.table())).collect::<Result<Vec<_>>>()?;
    inputs.iter().zip(&sources).try_for_each(|(input, sources)| match input {
        Input::Parquet(file) => file.load(sink, sources),
        Input::Delimited(file) => file.load(sink, sources),
    })
}

fn notes(inputs: &[Input]) -> Vec<String> {
    inputs.iter().filter_map(Input::delimited).flat_map(DelimitedFile::notes).collect()
}

enum Input<'a> {
    Parquet(ParquetFile<'a>),
    Delimited(DelimitedFile<'a>),
}

impl<'a> Input<'a> {
    fn open(path: &'a Path, table: Option<&TableDef>, options: &LoadOptions) -> Result<Self> {
        let unreadable = |cause| Error::io("read", path, &cause);
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(bad_input("not a regular file")
                .hint("Name each file to load. Save a pipe's output to a file first.")
                .within(path.display()));
        }
        let mut magic = Vec::new();
        open(path)?.take(5).read_to_end(&mut magic).map_err(unreadable)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match (&magic[..], extension.as_str()) {
            // The fifth byte opens the first page's header, and is no text.
            (b"PAR1\x15", _) | (_, "parquet") => ParquetFile::open(path).map(Self::Parquet),
            (_, "json" | "jsonl" | "ndjson" | "xls" | "xlsx" | "gz" | "zst" | "zip") => {
                Err(Error::new(Code::Unsupported, format!("rowhash does not load .{extension} files"))
                    .hint("Convert it to Parquet, or to uncompressed CSV or TSV.")
                    .within(path.display()))
            }
            _ => DelimitedFile::open(path, &extension, table, options).map(Self::Delimited),
        }
    }

    fn delimited(&self) -> Option<&DelimitedFile<'a>> {
        match self {
            Self::Delimited(file) => Some(file),
            Self::Parquet(_) => None,
        }
    }

    /// For each of the table's columns, the position of the file's column that fills it.
    fn sources(&self, table: &TableDef) -> Result<Vec<Option<usize>>> {
        match self {
            Self::Parquet(file) => file.sources(table),
            Self::Delimited(file) => file.sources(table),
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

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| Error::io("read", path, &cause))
}

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::BadInput, message)
}
