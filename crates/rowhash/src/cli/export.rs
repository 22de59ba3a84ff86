//! `rowhash export`.

use std::path::PathBuf;

use clap::Args;
use rowhash::export::{self, ExportOptions};
use rowhash::load::{FileFormat, with_files};
use rowhash::{Code, Connection, Database, Error, Options, Result, Url};
use rowhash_sql::{Lexer, TokenKind};

use super::{Stop, connect, note, rows};

const EXAMPLES: &str = "\
Examples:
  rowhash export sales orders orders.parquet
  rowhash export sales 'SELECT * FROM orders WHERE total > 100' large.csv.gz
  rowhash export postgresql://ann@host/sales orders - --format jsonl | jq .total";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// The database, or a server's URL
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// A table or view, or a query
    #[arg(value_name = "TABLE|SQL", allow_hyphen_values = true)]
    query: String,
    /// The file to write, compressed if it ends with .gz, .zst, .bz2 or .xz; - is standard output
    pub file: PathBuf,
    /// [default: from the file's name]
    #[arg(long, value_enum)]
    format: Option<FileFormat>,
    /// Start CSV with a byte-order mark, so that Excel reads it as UTF-8
    #[arg(long)]
    bom: bool,
    /// Write text such as =1+1 with no apostrophe in front, though a spreadsheet may then run it
    #[arg(long)]
    no_formula_guard: bool,
}

impl Export {
    pub fn run(&self, server: Option<&Url>, options: &Options) -> Result<(), Stop> {
        let query = self.request()?;
        let (format, leaves_formulas, marks_encoding) = (self.format, self.no_formula_guard, self.bom);
        let writing = ExportOptions { format, leaves_formulas, marks_encoding, threads: options.threads };
        let mut export = export::Export::create(&self.file, &writing)?;
        let mut take = |piece| export.take(piece);
        let streamed = match server {
            Some(url) => connect::log_on(url)?.stream(&query, &mut take),
            None => {
                let mut session = Database::open_existing(&self.directory, options)?.session();
                with_files(&mut session, &query, &|text| note(text), |session, query| {
                    session.stream(query, &mut take)
                })
            }
        };
        match streamed.and_then(|()| export.finish()) {
            Ok(count) => note(format_args!("Exported {}.", rows(count))),
            Err(_) if export.is_pipe_closed() => return Err(Stop::PipeClosed),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// A statement that would change something and give no rows is refused before it runs.
    fn request(&self) -> Result<String> {
        let tokens = Vec::from_iter(Lexer::new(&self.query));
        let is_name = |at: usize| matches!(tokens[at].kind, TokenKind::Word | TokenKind::QuotedName);
        let reads = "SELECT SEL WITH LOCKING LOCK HELP SHOW EXPLAIN EXEC EXECUTE CALL";
        match &tokens[..] {
            [_] if is_name(0) => Ok(format!("SELECT * FROM {}", self.query)),
            [_, dot, _] if dot.is(".") && is_name(0) && is_name(2) => {
                Ok(format!("SELECT * FROM {}", self.query))
            }
            [first, ..] if first.is_any(reads) || first.is("(") => Ok(self.query.clone()),
            _ => Err(Error::new(Code::BadInput, "an export takes the name of a table or view, or a query")
                .hint("Put a name that has blanks or hyphens in double quotes, inside the shell's own.")),
        }
    }
}
