//! Runs scripts a statement at a time, each as soon as its semicolon has been read.
//!
//! The first error ends a script. At a terminal there is a [`conversation`] instead.

mod completion;
mod conversation;
mod editor;
mod excerpt;
mod names;
mod progress;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::Path;
use std::time::Instant;

use rowhash::{Code, Error, Outcome, Remote, Result, Session};
use rowhash_core::interrupt::Cause;
use rowhash_sql::{REQUEST_BYTES_MAX, ScriptStatement, split};

use super::arguments::Script;
use super::output::Format;
use super::{Stop, changed, note, print};

/// An unfinished statement this long is looked at again only when it has doubled or the next read
/// may have to wait, however many of its lines hold a quoted semicolon.
const LONG_STATEMENT_BYTES: usize = 16 << 10;
/// Large, so that the longest request takes few reads.
const READ_BYTES: usize = 1 << 20;

pub struct Source {
    /// For messages, if the script is a file.
    name: Option<String>,
    reader: BufReader<Box<dyn Read>>,
    is_terminal: bool,
}

/// With no script, the one source is standard input.
pub fn open(scripts: &[Script]) -> Result<Vec<Source>> {
    let standard_input =
        || Source { is_terminal: io::stdin().is_terminal(), ..Source::new(None, io::stdin()) };
    let open = |script: &Script| match script {
        Script::Sql(sql) => Ok(Source::new(None, Cursor::new(sql.clone()))),
        Script::File(path) if path == Path::new("-") => Ok(standard_input()),
        Script::File(path) => {
            let file = File::open(path).map_err(|cause| Error::io("read", path, &cause))?;
            Ok(Source::new(Some(path.display().to_string()), file))
        }
    };
    if scripts.is_empty() { Ok(vec![standard_input()]) } else { scripts.iter().map(open).collect() }
}

impl Source {
    fn new(name: Option<String>, reader: impl Read + 'static) -> Self {
        Self { name, reader: BufReader::with_capacity(READ_BYTES, Box::new(reader)), is_terminal: false }
    }

    /// Adds a line to `text`, or returns false at the end.
    fn read_line(&mut self, text: &mut String, line: usize) -> Result<bool> {
        match self.reader.read_line(text) {
            Ok(read) => Ok(read > 0),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Err(Error::new(Code::BadInput, "the script is not UTF-8 text").within(self.place(line)))
            }
            Err(cause) => {
                Err(Error::io("read", Path::new(self.name.as_deref().unwrap_or("standard input")), &cause))
            }
        }
    }

    fn place(&self, line: usize) -> String {
        self.name.as_ref().map_or(format!("line {line}"), |name| format!("{name}, line {line}"))
    }

    /// Makes an error name its place in the script. The statement starts at `line` after `indent`
    /// characters, and the parser and the binder count from there.
    fn locate(&self, mut error: Error, line: usize, indent: usize) -> Error {
        let place = match error.take_position().map(|(line, column)| (line as usize, column as usize)) {
            Some((1, column)) => format!("{}, column {}", self.place(line), indent + column),
            Some((own_line, column)) => format!("{}, column {column}", self.place(line + own_line - 1)),
            None => self.place(line),
        };
        error.within(place)
    }
}

/// Cancels the running request, from another thread. It does not wait.
pub type Canceller = Box<dyn Fn() + Send>;

/// What the shell needs of a session, here or on a server.
pub trait Requests {
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>>;

    fn in_transaction(&self) -> bool;

    fn is_closed(&self) -> bool;

    fn canceller(&self) -> Canceller;

    /// Must follow a request that may have been cancelled.
    fn forget_cancel(&self) {}
}

impl Requests for Session {
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        rowhash::load::with_files(self, request, &|text| note(text), Self::execute)
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction()
    }

    fn is_closed(&self) -> bool {
        self.interrupt().check().is_err()
    }

    fn canceller(&self) -> Canceller {
        let interrupt = self.interrupt().clone();
        Box::new(move || interrupt.raise(Cause::Cancelled))
    }

    fn forget_cancel(&self) {
        self.interrupt().clear();
    }
}

impl Requests for Remote {
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        self.execute(request)
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction()
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }

    fn canceller(&self) -> Canceller {
        Box::new(self.canceller())
    }
}

pub struct Shell {
    session: Box<dyn Requests>,
    format: Format,
    timer: bool,
    threads: Option<usize>,
    has_printed: bool,
}

impl Shell {
    pub fn new(session: Box<dyn Requests>, format: Format, timer: bool, threads: Option<usize>) -> Self {
        Self { session, format, timer, threads, has_printed: false }
    }

    pub fn run(mut self, sources: Vec<Source>) -> Result<(), Stop> {
        let run = |source: Source| {
            if source.is_terminal { conversation::converse(&mut self) } else { self.run_script(source) }
        };
        let outcome = sources.into_iter().try_for_each(run);
        if !self.session.in_transaction() {
            return outcome;
        }
        // Dropping the session is what rolls it back.
        match outcome {
            Ok(()) => {
                let message = "the input ended inside a transaction, which has been rolled back";
                Err(Error::new(Code::TransactionFailed, message).hint("End it with ET or COMMIT.").into())
            }
            Err(Stop::Failed(error)) => {
                note("The open transaction has been rolled back.");
                Err(error.into())
            }
            closed => closed,
        }
    }

    fn run_script(&mut self, mut source: Source) -> Result<(), Stop> {
        let mut pending = Pending { text: String::new(), line: 1 };
        let (mut line, mut looked_at, mut has_semicolon) = (1, 0, false);
        loop {
            let start = pending.text.len();
            if !source.read_line(&mut pending.text, line)? {
                return self.run_pending(&source, &mut pending, true);
            }
            line += 1;
            has_semicolon |= pending.text[start..].contains(';');
            let is_cheap = looked_at < LONG_STATEMENT_BYTES || pending.text.len() >= 2 * looked_at;
            let is_due = has_semicolon && (is_cheap || source.reader.buffer().is_empty());
            if is_due || pending.text.len() > 2 * looked_at.max(REQUEST_BYTES_MAX) {
                self.run_pending(&source, &mut pending, false)?;
                (looked_at, has_semicolon) = (pending.text.len(), false);
            }
        }
    }

    /// Runs the finished statements, and leaves an unfinished one pending unless the input has ended.
    fn run_pending(&mut self, source: &Source, pending: &mut Pending, has_ended: bool) -> Result<(), Stop> {
        let mut script = split(&pending.text);
        // One that is already too long is run so as to be refused.
        let waits = |last: &mut ScriptStatement| {
            script.unfinished && !has_ended && last.text.len() <= REQUEST_BYTES_MAX
        };
        let unfinished = script.statements.pop_if(waits);
        for statement in &script.statements {
            let start = Instant::now();
            let locate = |error| {
                let error =
                    if io::stderr().is_terminal() { excerpt::added(error, statement.text) } else { error };
                source.locate(error, pending.line_of(statement), pending.indent_of(statement))
            };
            for outcome in self.session.execute(statement.text).map_err(locate)? {
                self.report(&outcome)?;
            }
            if self.timer {
                note(format_args!("Time: {:.3} ms", start.elapsed().as_secs_f64() * 1000.0));
            }
        }
        *pending = match unfinished {
            Some(statement) => Pending {
                text: " ".repeat(pending.indent_of(&statement))
                    + &pending.text[pending.offset_of(&statement)..],
                line: pending.line_of(&statement),
            },
            None => Pending { text: String::new(), line: pending.line + pending.text.matches('\n').count() },
        };
        Ok(())
    }

    fn report(&mut self, outcome: &Outcome) -> Result<(), Stop> {
        match outcome {
            Outcome::Rows(result) => {
                let follows = std::mem::replace(&mut self.has_printed, true);
                print(|out| self.format.write(out, result, follows, self.threads))?;
            }
            Outcome::Done(activity) => changed(*activity).into_iter().for_each(note),
        }
        Ok(())
    }
}

/// Text that has been read and not yet run.
struct Pending {
    text: String,
    /// The script's line on which it starts.
    line: usize,
}

impl Pending {
    fn line_of(&self, statement: &ScriptStatement) -> usize {
        self.line + statement.line - 1
    }

    fn offset_of(&self, statement: &ScriptStatement) -> usize {
        statement.text.as_ptr().addr() - self.text.as_ptr().addr()
    }

    /// The characters before the statement on its first line.
    fn indent_of(&self, statement: &ScriptStatement) -> usize {
        self.text[..self.offset_of(statement)].chars().rev().take_while(|&c| c != '\n').count()
    }
}
