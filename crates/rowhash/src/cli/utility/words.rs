//! Reads a utility's command, a word at a time.

use std::fmt::Display;

use rowhash::utility::{Delimited, TableName};
use rowhash::{Code, Error, Result};
use rowhash_sql::{Lexer, Token, TokenKind};

#[derive(Clone, Copy)]
pub struct Words<'a> {
    rest: &'a str,
}

/// The error for what the real utility has and this one lacks.
pub fn lacking(what: impl Display) -> Error {
    Error::new(Code::Unsupported, format!("{what} is not supported"))
}

impl<'a> Words<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    pub fn peek(&self) -> Token<'a> {
        Lexer::new(self.rest).token()
    }

    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.rest = &self.rest[token.end()..];
        token
    }

    /// What has not been read, as it was written.
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    pub fn take_rest(&mut self) -> &'a str {
        std::mem::take(&mut self.rest).trim()
    }

    /// Passes over the blank-separated `words` if they all come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let mut ahead = *self;
        let has_all = words.split(' ').all(|word| ahead.next().is(word));
        if has_all {
            *self = ahead;
        }
        has_all
    }

    /// Passes over any one of them.
    pub fn eat_any(&mut self, words: &str) -> bool {
        words.split(' ').any(|word| self.eat(word))
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    pub fn expected(&self, what: &str) -> Error {
        let found =
            if self.is_done() { "the command's end".into() } else { format!("{:.40}", self.peek().text) };
        Error::new(Code::Syntax, format!("expected {what}, and found {found}"))
    }

    /// Whether nothing is left but semicolons and comments.
    pub fn is_done(&self) -> bool {
        Lexer::new(self.rest).all(|token| token.is(";"))
    }

    pub fn end(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the command's end")) }
    }

    pub fn sees_number(&self) -> bool {
        self.peek().kind == TokenKind::Number
    }

    pub fn sees_text(&self) -> bool {
        matches!(self.peek().kind, TokenKind::Text | TokenKind::QuotedName)
    }

    pub fn number(&mut self) -> Result<u64> {
        let number = self.peek().text.parse().map_err(|_| self.expected("a whole number"))?;
        self.next();
        Ok(number)
    }

    pub fn number_within(&mut self, least: u64, most: u64) -> Result<usize> {
        let refusal = self.expected(&format!("a number from {least} to {most}"));
        self.number().ok().filter(|it| (least..=most).contains(it)).map(|it| it as usize).ok_or(refusal)
    }

    /// In either kind of quotes, or as hexadecimal bytes such as `'09'xb`.
    pub fn text(&mut self) -> Result<String> {
        if !self.sees_text() {
            return Err(self.expected("text in quotes"));
        }
        let token = self.next();
        let is_hex = !token.text.ends_with(['\'', '"']) || self.eat_any("XB XC");
        let text = token.unquoted();
        if !is_hex {
            return Ok(text.into());
        }
        let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes = (0..text.len()).step_by(2).map(byte).collect::<Option<Vec<u8>>>();
        let refusal = || Error::new(Code::Syntax, format!("{:.40} is not UTF-8 in hexadecimal", token.text));
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(refusal)
    }

    pub fn name(&mut self) -> Result<String> {
        match self.peek().kind {
            TokenKind::Word | TokenKind::QuotedName => Ok(self.next().unquoted().into()),
            _ => Err(self.expected("a name")),
        }
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let first = self.name()?;
        Ok(match self.eat(".") {
            true => TableName { database: Some(first), name: self.name()? },
            false => TableName { database: None, name: first },
        })
    }

    /// In quotes, or else up to a blank, comma or semicolon. An equals sign may come first.
    pub fn file_name(&mut self) -> Result<String> {
        let rest = self.rest.trim_start();
        self.rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        if self.rest.starts_with(['\'', '"']) {
            return self.text();
        }
        let end = self.rest.find(|it: char| it.is_whitespace() || it == ',' || it == ';');
        let (name, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if name.is_empty() {
            return Err(self.expected("a file's name"));
        }
        self.rest = rest;
        Ok(name.into())
    }

    /// What follows VARTEXT: a delimiter, which is a bar unless it is given.
    pub fn delimiter(&mut self) -> Result<Delimited> {
        self.eat("DELIMITER");
        let delimiter = match () {
            () if self.sees_text() => self.text()?,
            () if self.eat("TAB") => "\t".into(),
            () => "|".into(),
        };
        let delimiter = if ["\\t", "TAB"].contains(&&*delimiter) { "\t".into() } else { delimiter };
        Ok(Delimited { delimiter, is_quoted: false, trimmed: [None; 2] })
    }

    /// Reads a QUOTE or TRIM option, if one comes next.
    pub fn delimited_option(&mut self, format: &mut Delimited) -> Result<bool> {
        if self.eat("QUOTE") {
            format.is_quoted = !self.eat("NO");
            self.eat_any("YES OPTIONAL");
            while self.sees_text() {
                if self.text()? != "\"" {
                    return Err(lacking("a quote other than \""));
                }
            }
        } else if self.eat("TRIM") {
            let sides = [("NONE", [false; 2]), ("LEADING", [true, false]), ("TRAILING", [false, true])];
            let found = sides.into_iter().chain([("BOTH", [true; 2])]).find(|(word, _)| self.eat(word));
            let (_, sides) = found.ok_or_else(|| self.expected("NONE, LEADING, TRAILING or BOTH"))?;
            let character = if self.sees_text() { self.text()? } else { " ".into() };
            let &[byte] = character.as_bytes() else {
                return Err(lacking("TRIM of more than one ASCII character"));
            };
            format.trimmed = sides.map(|is_trimmed| is_trimmed.then_some(byte));
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
