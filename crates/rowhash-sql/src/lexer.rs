//! Cuts text into tokens, dropping blanks and comments.
//!
//! Invariant: lexing never fails. What cannot be read becomes a token for the parser to refuse, so
//! a script can be split into statements before any of them is understood.

use std::borrow::Cow;

use crate::ast::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a name without quotes.
    Word,
    QuotedName,
    Number,
    /// With its quotes, and any hexadecimal suffix, as in `'0A'XB`.
    Text,
    /// An operator, or any other single character.
    Symbol,
    /// A quote or comment that runs to the end of the text.
    Unclosed,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes from the start of the text.
    pub offset: usize,
    pub at: Position,
}

impl Token<'_> {
    /// Whether this is the given keyword, in any case, or the given symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// Whether this is one of the blank-separated `words`.
    pub fn is_any(&self, words: &str) -> bool {
        self.kind == Kind::Word && words.split_ascii_whitespace().any(|word| self.is(word))
    }

    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

impl<'a> Token<'a> {
    /// What stands between its quotes, with doubled ones made single. Any other token is given as written.
    pub fn unquoted(&self) -> Cow<'a, str> {
        let (quote, doubled) = match self.kind {
            Kind::Text => ("'", "''"),
            Kind::QuotedName => ("\"", "\"\""),
            _ => return self.text.into(),
        };
        let inner = self.text[1..].rsplit_once(quote).map_or("", |(inner, _)| inner);
        if inner.contains(quote) { inner.replace(doubled, quote).into() } else { inner.into() }
    }
}

/// An iterator over tokens. A clone reads ahead at no cost.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    at: Position,
}

const PAIRS: [&str; 10] = ["<=", ">=", "<>", "!=", "^=", "||", "!!", "¦¦", "**", "::"];

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, at: Position { line: 1, column: 1 } }
    }

    /// The next token; `End` for ever once the text is used up.
    pub fn token(&mut self) -> Token<'a> {
        loop {
            let (offset, at, rest) = (self.offset, self.at, &self.text[self.offset..]);
            let (kind, len) = measure(rest);
            self.offset += len;
            for character in rest[..len].chars() {
                self.at = match character {
                    '\n' => Position { line: self.at.line.saturating_add(1), column: 1 },
                    _ => Position { column: self.at.column.saturating_add(1), ..self.at },
                };
            }
            if let Some(kind) = kind {
                return Token { kind, text: &rest[..len], offset, at };
            }
        }
    }
}

/// The tokens before `End`.
impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        Some(self.token()).filter(|token| token.kind != Kind::End)
    }
}

/// The kind and length of what `rest` starts with. Blanks and comments have no kind.
fn measure(rest: &str) -> (Option<Kind>, usize) {
    let Some(first) = rest.chars().next() else { return (Some(Kind::End), 0) };
    let unclosed = (Some(Kind::Unclosed), rest.len());
    match first {
        _ if is_blank(first) => (None, run(rest, 0, is_blank)),
        '-' if rest.starts_with("--") => (None, run(rest, 0, |c| c != '\n' && c != '\r')),
        '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(unclosed, |end| (None, end + 4)),
        '\'' => quoted(rest, first).map_or(unclosed, |end| (Some(Kind::Text), suffixed(rest, end))),
        '"' => quoted(rest, first).map_or(unclosed, |end| (Some(Kind::QuotedName), end)),
        '0'..='9' => (Some(Kind::Number), number(rest)),
        '.' if rest[1..].starts_with(is_digit) => (Some(Kind::Number), number(rest)),
        _ if is_in_word(first) => (Some(Kind::Word), run(rest, 0, is_in_word)),
        _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Some(Kind::Symbol), 2 * first.len_utf8()),
        _ => (Some(Kind::Symbol), first.len_utf8()),
    }
}

/// Editors put a byte order mark in front of scripts.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '#')
}

/// The end of the run of characters from `start` that pass `test`.
fn run(text: &str, start: usize, test: impl Fn(char) -> bool) -> usize {
    text[start..].find(|c| !test(c)).map_or(text.len(), |len| start + len)
}

/// The end of a quoted token, inside which a doubled quote stands for one.
fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += text[end + 1..].find(quote)? + 2;
    }
    Some(end)
}

/// The end of text whose quote closes at `end`. Every suffix starts with X; any other word joined to
/// the quote, as in `'a'AND`, is the next token.
fn suffixed(text: &str, end: usize) -> usize {
    if text[end..].starts_with(['x', 'X']) { run(text, end, is_in_word) } else { end }
}

/// The end of a number. Letters joined to it are included, so that `0x1F` is refused rather than
/// read as 0 with an alias.
fn number(text: &str) -> usize {
    let mut end = run(text, 0, is_digit);
    if text[end..].starts_with('.') {
        end = run(text, end + 1, is_digit);
    }
    if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end += 2;
    }
    run(text, end, is_in_word)
}
