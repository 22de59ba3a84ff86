//! A job's log, which is standard output.
//!
//! Invariant: no password is echoed, and a log that cannot be written never stops a job halfway.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use rowhash::Error;
use rowhash_sql::{Lexer, TokenKind, without_passwords};

use crate::cli::output::visible;

pub struct Log {
    out: BufWriter<Stdout>,
    /// Whether errors also go to standard error.
    pub repeats_errors: bool,
    /// The two streams are one file, which must not get an error twice.
    is_shared: bool,
    pub is_terminal: bool,
    failure: Option<io::Error>,
}

impl Log {
    pub fn new() -> Self {
        let identity =
            |stat: rustix::io::Result<rustix::fs::Stat>| stat.ok().map(|it| (it.st_dev, it.st_ino));
        Self {
            out: BufWriter::with_capacity(1 << 16, io::stdout()),
            repeats_errors: true,
            is_shared: identity(rustix::fs::fstat(io::stdout())) == identity(rustix::fs::fstat(io::stderr())),
            is_terminal: io::stdout().is_terminal(),
            failure: None,
        }
    }

    pub fn line(&mut self, line: impl Display) {
        self.keep_going(|out| writeln!(out, "{line}"));
    }

    /// Lines of the script.
    pub fn echo(&mut self, text: &str) {
        for line in without_quoted_passwords(&without_passwords(text)).lines() {
            self.line(without_logon(line));
        }
    }

    /// It may quote data, so its control characters are escaped.
    pub fn error(&mut self, heading: impl Display, error: &Error) {
        let lines = error.to_string();
        let lines: String = lines.split('\n').map(|line| format!("\n     {}", visible(line))).collect();
        self.alert(format_args!("{heading}{lines}"));
    }

    /// What whoever started the job must see.
    pub fn alert(&mut self, text: impl Display) {
        self.line(&text);
        if self.repeats_errors && !self.is_shared {
            _ = io::stderr().write_all(format!("{text}\n").as_bytes());
        }
    }

    pub fn flush(&mut self) {
        self.keep_going(Write::flush);
    }

    /// The exit status, which is 12 at least if the log has not been written.
    pub fn close(mut self, status: u8) -> u8 {
        self.flush();
        match self.failure {
            Some(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                _ = writeln!(io::stderr(), "[Error 9902] cannot write to standard output: {cause}");
                status.max(12)
            }
            _ => status,
        }
    }

    fn keep_going(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.out).err();
        }
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.keep_going(|out| out.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flush();
        Ok(())
    }
}

/// Dynamic SQL has its statements in quotes.
fn without_quoted_passwords(text: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for token in Lexer::new(text).filter(|token| token.kind == TokenKind::Text) {
        let Some(inner) = token.text.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')) else {
            continue;
        };
        shown.extend([&text[copied..=token.offset], &without_passwords(inner)]);
        copied = token.end() - 1;
    }
    shown + &text[copied..]
}

/// A line up to where a logon's password would start, even in a comment or after THEN.
fn without_logon(line: &str) -> &str {
    let upper = line.to_ascii_uppercase();
    let after = |word: &str| {
        let mut ends = upper.match_indices(word).map(|(at, _)| at + word.len());
        ends.find(|&end| !upper[end..].starts_with(|next: char| next.is_alphanumeric() || next == '_'))
    };
    let logon = after("LOGON").and_then(|end| Some(end + line[end..].find(',')? + 1));
    &line[..logon.into_iter().chain(after("LOGDATA")).min().unwrap_or(line.len())]
}
