//! COPY's options, with PostgreSQL's defaults.
//!
//! Invariant: options that would make the data ambiguous are refused, so the readers and the writer need not care.

use rowhash_core::object::same;
use rowhash_core::{Code, Error, Result};
use rowhash_expr::input::quoted;
use rowhash_sql::ast::Position;

use super::encoding::Encoding;
use crate::values::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Its names must be those of the columns.
    Matching,
}

pub struct Options {
    pub format: Format,
    pub header: Header,
    pub encoding: Encoding,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: Vec<u8>,
    pub force_quote: Argument,
    pub force_null: Argument,
    pub force_not_null: Argument,
}

/// An option as the statement has it.
pub struct Written {
    /// In capitals.
    pub name: String,
    pub argument: Argument,
    pub at: Position,
}

pub enum Argument {
    None,
    Text(String),
    AllColumns,
    Columns(Vec<String>),
}

impl Options {
    pub fn new(written: Vec<Written>, is_input: bool) -> Result<Self> {
        let formats = [("TEXT", Format::Text), ("CSV", Format::Csv), ("BINARY", Format::Binary)];
        let format = match written.iter().find(|option| option.name == "FORMAT") {
            Some(option) => {
                (formats.iter().find(|(name, _)| option.is(name)))
                    .ok_or_else(|| option.refuse("must be text, csv or binary"))?
                    .1
            }
            None => Format::Text,
        };
        let is_csv = format == Format::Csv;
        let mut options = Self {
            format,
            header: Header::Absent,
            encoding: Encoding::Utf8,
            delimiter: if is_csv { b',' } else { b'\t' },
            quote: b'"',
            escape: 0,
            null: if is_csv { Vec::new() } else { b"\\N".into() },
            force_quote: Argument::None,
            force_null: Argument::None,
            force_not_null: Argument::None,
        };
        written.into_iter().try_for_each(|option| options.set(option, is_input))?;
        if options.escape == 0 {
            options.escape = options.quote;
        }
        options.check().map(|()| options)
    }

    fn set(&mut self, option: Written, is_input: bool) -> Result<()> {
        let (name, is_binary) = (&*option.name, self.format == Format::Binary);
        match name {
            "DELIMITER" | "NULL" if is_binary => return Err(option.refuse("is not for the binary format")),
            "HEADER" if is_binary && option.flag()? => {
                return Err(option.refuse("is not for the binary format"));
            }
            "QUOTE" | "ESCAPE" | "FORCE_QUOTE" | "FORCE_NULL" | "FORCE_NOT_NULL"
                if self.format != Format::Csv =>
            {
                return Err(option.refuse("is only for CSV").hint("Add FORMAT csv."));
            }
            "FORCE_QUOTE" if is_input => return Err(option.refuse("is only for COPY TO")),
            "FORCE_NULL" | "FORCE_NOT_NULL" if !is_input => {
                return Err(option.refuse("is only for COPY FROM"));
            }
            "HEADER" if option.is("MATCH") && !is_input => {
                return Err(option.refuse("MATCH is only for COPY FROM"));
            }
            "HEADER" if option.is("MATCH") => self.header = Header::Matching,
            "HEADER" if option.flag()? => self.header = Header::Present,
            "DELIMITER" => self.delimiter = option.character()?,
            "QUOTE" => self.quote = option.character()?,
            "ESCAPE" => self.escape = option.character()?,
            "NULL" => self.null = option.text()?.into(),
            // The binary format's text is in the connection's encoding.
            "ENCODING" if !is_binary => self.encoding = Encoding::named(option.text()?)?,
            "FORCE_QUOTE" => self.force_quote = option.columns()?,
            "FORCE_NULL" => self.force_null = option.columns()?,
            "FORCE_NOT_NULL" => self.force_not_null = option.columns()?,
            "FREEZE" => _ = option.flag()?,
            "ON_ERROR" if !option.is("STOP") => {
                let error = option.at.unsupported("COPY with an ON_ERROR other than stop");
                return Err(error.hint("COPY stores all of its rows or none."));
            }
            _ => {}
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let (is_csv, delimiter) = (self.format == Format::Csv, self.delimiter);
        let in_null = |byte| self.null.contains(&byte);
        let fault = match () {
            () if !is_csv && matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') => {
                "in the text format, DELIMITER cannot be a backslash, a point, a digit or a small letter"
            }
            () if is_csv && delimiter == self.quote => "DELIMITER and QUOTE must differ",
            () if in_null(b'\n') || in_null(b'\r') => "NULL cannot contain a line break",
            () if in_null(delimiter) => "NULL cannot contain the delimiter",
            () if is_csv && in_null(self.quote) => "NULL cannot contain the quote",
            () => return Ok(()),
        };
        Err(Error::new(Code::Syntax, format!("COPY: {fault}")))
    }
}

impl Written {
    pub fn check_name(&self) -> Result<()> {
        const KNOWN: &str = "FORMAT, HEADER, DELIMITER, NULL, QUOTE, ESCAPE, FORCE_QUOTE, FORCE_NULL, FORCE_NOT_NULL, ENCODING, FREEZE, ON_ERROR";
        let error = match &*self.name {
            name if KNOWN.split(", ").any(|known| known == name) => return Ok(()),
            "DEFAULT" | "OIDS" | "LOG_VERBOSITY" | "REJECT_LIMIT" => {
                self.at.unsupported(&format!("COPY's option {}", self.name))
            }
            name => self.at.error(Code::Syntax, format!("COPY has no option {}", quoted(name.as_bytes()))),
        };
        Err(error.hint(format!("The options are {KNOWN}.")))
    }

    fn refuse(&self, fault: &str) -> Error {
        self.at.error(Code::Syntax, format!("COPY's option {} {fault}", self.name))
    }

    fn is(&self, word: &str) -> bool {
        matches!(&self.argument, Argument::Text(text) if text.eq_ignore_ascii_case(word))
    }

    fn text(&self) -> Result<&str> {
        if let Argument::Text(text) = &self.argument { Ok(text) } else { Err(self.refuse("needs a string")) }
    }

    fn flag(&self) -> Result<bool> {
        match &self.argument {
            Argument::None => Some(true),
            Argument::Text(word) => text::bool(word.as_bytes()),
            _ => None,
        }
        .ok_or_else(|| self.refuse("must be true or false"))
    }

    fn character(&self) -> Result<u8> {
        match *self.text()?.as_bytes() {
            [byte] if !matches!(byte, 0 | b'\n' | b'\r') => Ok(byte),
            _ => Err(self
                .refuse("must be one ASCII character, and no line break")
                .hint("A tab is written E'\\t'.")),
        }
    }

    fn columns(self) -> Result<Argument> {
        match self.argument {
            Argument::AllColumns | Argument::Columns(_) => Ok(self.argument),
            _ => Err(self.refuse("needs * or a list of columns in parentheses")),
        }
    }
}

impl Argument {
    /// For each of the columns that are copied, whether this names it.
    pub fn among(&self, columns: &[&str]) -> Result<Vec<bool>> {
        let Self::Columns(names) = self else {
            return Ok(vec![matches!(self, Self::AllColumns); columns.len()]);
        };
        match names.iter().find(|name| !columns.iter().any(|column| same(name, column))) {
            Some(name) => Err(Error::new(
                Code::NoSuchColumn,
                format!("an option names the column \"{name}\", which is not copied"),
            )),
            None => Ok(columns.iter().map(|column| names.iter().any(|name| same(name, column))).collect()),
        }
    }
}
