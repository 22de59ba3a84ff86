//! The one error type: Teradata's number, what happened, and what to do about it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Parts {
    code: Code,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    row: Option<usize>,
    /// The line and column in the request.
    position: Option<(u32, u32)>,
    /// It is set on the session's node, and so need not travel.
    #[serde(skip)]
    shows_paths: bool,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            code,
            message: message.into(),
            detail: None,
            hint: None,
            row: None,
            position: None,
            shows_paths: false,
        }))
    }

    /// A failed file operation; `action` is a verb such as "read".
    pub fn io(action: &str, path: &Path, cause: &std::io::Error) -> Self {
        Self::new(Code::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Adds the facts behind the message.
    #[must_use]
    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Adds the fix.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says where it happened, in front of the message.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.located());
        self.0.position = None;
        self
    }

    /// Says where in the request it happened. Both count from 1.
    #[must_use]
    pub fn at(mut self, line: u32, column: u32) -> Self {
        self.0.position = Some((line, column));
        self
    }

    /// Removes the position, for a caller that knows where the request itself starts.
    pub fn take_position(&mut self) -> Option<(u32, u32)> {
        self.0.position.take()
    }

    fn located(&self) -> String {
        match self.0.position {
            Some((line, column)) => format!("line {line}, column {column}: {}", self.0.message),
            None => self.0.message.clone(),
        }
    }

    /// Records which row of a vector was at fault, so that a loader can name the line.
    #[must_use]
    pub fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Lets a server pass on the paths in it, to a client that may name the server's files.
    #[must_use]
    pub fn showing_paths(mut self) -> Self {
        self.0.shows_paths = true;
        self
    }

    pub fn shows_paths(&self) -> bool {
        self.0.shows_paths
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn number(&self) -> u16 {
        self.0.code as u16
    }

    /// The first line of the text, then the detail and the hint, for a protocol that sends them apart.
    pub fn parts(&self) -> (String, Option<&str>, Option<&str>) {
        let headline = format!("[Error {}] {}", self.number(), self.located());
        (headline, self.0.detail.as_deref(), self.0.hint.as_deref())
    }

    /// Without its number, position, detail and hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn position(&self) -> Option<(u32, u32)> {
        self.0.position
    }

    pub fn row(&self) -> Option<usize> {
        self.0.row
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (headline, detail, hint) = self.parts();
        f.write_str(&headline)?;
        if let Some(detail) = detail {
            write!(f, "\n{detail}")?;
        }
        if let Some(hint) = hint {
            write!(f, "\nHint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
