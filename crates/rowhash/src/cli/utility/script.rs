//! A script's lines, from standard input and from the files that it runs, however an editor saved them.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rowhash::load::Source;
use rowhash::{Code, Error, Result};
use rowhash_sql::REQUEST_BYTES_MAX;

/// Of the files that are run one from another, with no line of standard input between.
const CHAIN_MAX: usize = 1000;

pub struct Script {
    input: Lines,
    /// A run file that runs another is not returned to.
    run: Option<Lines>,
    chained: usize,
    /// Of the files that are opened from now on.
    pub encoding: Option<&'static Encoding>,
    is_terminal: bool,
}

struct Lines {
    name: Option<String>,
    reader: BufReader<Box<dyn Read>>,
    /// The number of the last that was given.
    number: usize,
    ready: VecDeque<String>,
}

impl Script {
    pub fn new(encoding: Option<&'static Encoding>) -> Self {
        let encoding = encoding.filter(|&it| it != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let input = Lines::new(None, Box::new(decoder.build(io::stdin())));
        Self { input, run: None, chained: 0, encoding, is_terminal: io::stdin().is_terminal() }
    }

    /// Whether a person types the next line.
    pub fn is_interactive(&self) -> bool {
        self.is_terminal && self.run.is_none()
    }

    /// The file of the last line, unless that is standard input, and its number.
    pub fn place(&self) -> (Option<String>, usize) {
        let lines = self.run.as_ref().unwrap_or(&self.input);
        (lines.name.clone(), lines.number)
    }

    /// The first line of a command, which may be the first after a run file.
    pub fn first_line(&mut self) -> Result<Option<String>> {
        match self.next_line()? {
            None if self.run.take().is_some() => {
                self.chained = 0;
                self.next_line()
            }
            line => Ok(line),
        }
    }

    /// Without its line break. `None` at the end of a file.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        self.run.as_mut().unwrap_or(&mut self.input).next()
    }

    /// Adds a line to a command that needs more. `end` is what it still lacks.
    pub fn continue_with(&mut self, command: &mut String, end: &str) -> Result<usize> {
        if command.len() > REQUEST_BYTES_MAX {
            return Err(Error::new(
                Code::Limit,
                format!("there is no {end} within {} MiB", REQUEST_BYTES_MAX >> 20),
            ));
        }
        let unfinished = || {
            Error::new(Code::Syntax, format!("the script ends before this has its {end}"))
                .hint("Add it, or close a quote or comment that hides it.")
        };
        let line = self.next_line()?.ok_or_else(unfinished)?;
        command.extend(["\n", &line]);
        Ok(command.len() - line.len())
    }

    /// Makes the rest of a line the next.
    pub fn put_back(&mut self, rest: String) {
        let lines = self.run.as_mut().unwrap_or(&mut self.input);
        lines.number -= 1;
        lines.ready.push_front(rest);
    }

    pub fn run_file(&mut self, path: &str, skipped: u64) -> Result<()> {
        self.chained += 1;
        if self.chained > CHAIN_MAX {
            return Err(Error::new(Code::Limit, format!("more than {CHAIN_MAX} files run one another")));
        }
        let mut lines = Lines::new(Some(path.into()), self.open(path)?);
        while (lines.number as u64) < skipped && lines.next()?.is_some() {}
        self.run = Some(lines);
        Ok(())
    }

    /// A whole file's text.
    pub fn read(&self, path: &str) -> Result<String> {
        let (mut lines, mut text) = (Lines::new(Some(path.into()), self.open(path)?), String::new());
        while let Some(line) = lines.next()?.filter(|_| text.len() <= REQUEST_BYTES_MAX) {
            text.extend([line.as_str(), "\n"]);
        }
        Ok(text)
    }

    /// A file as UTF-8. Standard input is taken, so `-` is a name like any other.
    pub fn open(&self, path: &str) -> Result<Box<dyn Read + Send>> {
        Source::open(Path::new(if path == "-" { "./-" } else { path }), self.encoding)?.reader()
    }
}

impl Lines {
    fn new(name: Option<String>, reader: Box<dyn Read>) -> Self {
        Self { name, reader: BufReader::new(reader), number: 0, ready: VecDeque::new() }
    }

    fn next(&mut self) -> Result<Option<String>> {
        if self.ready.is_empty() {
            self.read()?;
        }
        Ok(self.ready.pop_front().inspect(|_| self.number += 1))
    }

    fn read(&mut self) -> Result<()> {
        let (name, mut bytes) = (self.name.as_deref().unwrap_or("standard input"), Vec::new());
        let read = self.reader.by_ref().take(REQUEST_BYTES_MAX as u64 + 1).read_until(b'\n', &mut bytes);
        let place = || format!("{name}, line {}", self.number + 1);
        if read.map_err(|cause| Error::io("read", Path::new(name), &cause))? > REQUEST_BYTES_MAX {
            let message = format!("the line is longer than {} MiB", REQUEST_BYTES_MAX >> 20);
            return Err(Error::new(Code::Limit, message).within(place()));
        }
        let text = as_text(bytes).map_err(|(_, error)| error.within(place()))?;
        match text.strip_suffix('\n') {
            Some(line) => self.ready.push_back(line.trim_end_matches('\r').into()),
            // Lines may end with a CR alone, and DOS ends a file with Ctrl-Z.
            None => self.ready.extend(text.trim_end_matches('\x1A').split_terminator('\r').map(String::from)),
        }
        Ok(())
    }
}

/// An error comes with the text before the fault.
pub(super) fn as_text(bytes: Vec<u8>) -> Result<String, (Vec<u8>, Error)> {
    let (mut bytes, at) = match String::from_utf8(bytes) {
        Ok(text) => match memchr::memchr(0, text.as_bytes()) {
            None => return Ok(text),
            Some(at) => (text.into_bytes(), at),
        },
        Err(cause) => {
            let at = cause.utf8_error().valid_up_to();
            (cause.into_bytes(), at)
        }
    };
    let error =
        Error::new(Code::BadInput, format!("this is not UTF-8 text: it has the byte {:#04X}", bytes[at]));
    bytes.truncate(at);
    Err((bytes, error.hint("Name its encoding, as in --encoding windows-1252, or save it as UTF-8.")))
}
