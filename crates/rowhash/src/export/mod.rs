//! Writes a query's result to a CSV, TSV, JSON or Parquet file, as its rows come.
//!
//! ```
//! use rowhash::export::{Export, ExportOptions};
//! use rowhash::{Connection, Database, Options};
//!
//! let folder = tempfile::tempdir().unwrap();
//! let mut session = Database::temporary(&Options::default())?.session();
//! let mut export = Export::create(&folder.path().join("days.parquet"), &ExportOptions::default())?;
//! session.stream("SELECT TOP 7 * FROM Sys_Calendar.Calendar", &mut |piece| export.take(piece))?;
//! assert_eq!(export.finish()?, 7);
//! # Ok::<(), rowhash::Error>(())
//! ```

mod crew;
mod lines;
mod output;
mod parquet;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rowhash_core::{Code, DataType, Error, Result};

pub use self::lines::{Lines, Style};
pub(crate) use self::lines::{NULL_ROW, is_guarded};
use self::output::Output;
use self::parquet::Groups;
use crate::Piece;
use crate::load::{Compression, FileFormat};

#[derive(Clone, Copy, Default)]
pub struct ExportOptions {
    /// `None` goes by the file's name. Standard output is then CSV.
    pub format: Option<FileFormat>,
    /// Whether CSV has text such as `=1+1` as it is, for a spreadsheet to run.
    pub leaves_formulas: bool,
    /// Whether CSV starts with the byte-order mark by which Excel knows UTF-8.
    pub marks_encoding: bool,
    /// Those that encode a large result. `None` is one for each core.
    pub threads: Option<usize>,
}

/// Dropping it leaves no file.
pub struct Export {
    path: PathBuf,
    /// `None` is Parquet.
    style: Option<Style>,
    threads: Option<usize>,
    /// Until the result starts.
    output: Option<Output>,
    writer: Option<Writer>,
    rows: u64,
    is_pipe_closed: bool,
}

enum Writer {
    Lines(Lines, Box<Output>),
    Parquet(Box<Groups<Output>>),
}

impl Export {
    /// `-` is standard output. A name that ends with .gz, .zst, .bz2 or .xz is compressed.
    pub fn create(path: &Path, options: &ExportOptions) -> Result<Self> {
        let extension = Compression::of_name(path).1;
        let named =
            FileFormat::of_extension(&extension).or((path == Path::new("-")).then_some(FileFormat::Csv));
        let delimited = |delimiter| {
            Some(Style::Delimited {
                delimiter,
                guards_formulas: !options.leaves_formulas,
                marks_null_rows: true,
            })
        };
        let style = match options.format.or(named) {
            Some(FileFormat::Csv) => {
                delimited(if matches!(&*extension, "psv" | "tbl") { b'|' } else { b',' })
            }
            Some(FileFormat::Tsv) => delimited(b'\t'),
            Some(FileFormat::Jsonl) => Some(Style::JsonLines),
            Some(FileFormat::Json) => Some(Style::JsonList),
            Some(FileFormat::Parquet) => None,
            None => {
                return Err(Error::new(
                    Code::BadInput,
                    format!("the name {} does not show a format", path.display()),
                )
                .hint("End it with .csv, .tsv, .jsonl, .json or .parquet, or add --format."));
            }
        };
        let unwritable = |cause| Error::io("write", path, &cause);
        let mut output = Output::create(path).map_err(unwritable)?;
        if options.marks_encoding && matches!(style, Some(Style::Delimited { .. })) {
            output.write_all("\u{FEFF}".as_bytes()).map_err(unwritable)?;
        }
        Ok(Self {
            path: path.into(),
            style,
            threads: options.threads,
            output: Some(output),
            writer: None,
            rows: 0,
            is_pipe_closed: false,
        })
    }

    /// Takes what [`crate::Connection::stream`] gives, of a request that has one result.
    pub fn take(&mut self, piece: Piece) -> Result<()> {
        let written = match piece {
            Piece::Start(result) => {
                let second =
                    || Error::new(Code::BadInput, "the request has several results, and a file holds one");
                let output = self.output.take().ok_or_else(second)?;
                self.start(output, &result.columns).map(|writer| self.writer = Some(writer))
            }
            Piece::Rows(chunk) => {
                self.rows += chunk[0].len() as u64;
                match &mut self.writer {
                    Some(Writer::Lines(lines, output)) => lines.write(output, chunk),
                    Some(Writer::Parquet(groups)) => groups.write(chunk),
                    None => Err(io::Error::other("rows came before their columns")),
                }
            }
            Piece::Done(_) => Ok(()),
        };
        written.map_err(|cause| self.failed(&cause))
    }

    fn start(&self, mut output: Output, columns: &[(String, DataType)]) -> io::Result<Writer> {
        // A load needs names that differ in more than case.
        let titles = lines::distinct_titles(columns, str::to_uppercase);
        let columns = Vec::from_iter(titles.into_iter().zip(columns.iter().map(|&(_, data_type)| data_type)));
        Ok(match self.style {
            Some(style) => {
                Writer::Lines(Lines::start(style, &mut output, &columns, self.threads)?, output.into())
            }
            None => Writer::Parquet(Groups::start(output, &columns, self.threads)?.into()),
        })
    }

    /// Gives the file its name, and the count of its rows.
    pub fn finish(&mut self) -> Result<u64> {
        let finished = match self.writer.take() {
            Some(Writer::Lines(lines, mut output)) => {
                lines.finish(&mut output).and_then(|()| output.finish())
            }
            Some(Writer::Parquet(groups)) => groups.finish().and_then(Output::finish),
            None => return Err(Error::new(Code::BadInput, "the request has no result to export")),
        };
        finished.map(|()| self.rows).map_err(|cause| self.failed(&cause))
    }

    /// Whether it failed because its reader has gone.
    pub fn is_pipe_closed(&self) -> bool {
        self.is_pipe_closed
    }

    fn failed(&mut self, cause: &io::Error) -> Error {
        self.is_pipe_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        Error::io("write", &self.path, cause)
    }
}
