//! A recursive-descent parser, with precedence climbing for expressions.
//!
//! Invariant: it never backs up, so time is linear. This file holds the cursor over the tokens; the
//! grammar is in the files beside it.

mod alter;
mod analytic;
mod database;
mod describe;
mod dml;
mod expression;
mod keywords;
mod map;
mod object;
mod password;
mod placement;
mod primary;
mod procedure;
mod query;
mod ranges;
mod rights;
mod session;
mod statement;
mod statistics;
mod system;
mod table;
mod temporal;
mod transaction;
mod types;

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Error, Result};

pub use self::password::without_passwords;
pub use self::types::is_type_name;
use crate::ast::{Expr, Name, Position, Statement, TableName};
use crate::lexer::{Kind, Lexer, Token};
use crate::parameters::{Parameters, Sizes};
use crate::{NAME_CHARACTERS_MAX, NESTING_MAX, REQUEST_BYTES_MAX};

/// Parses one request: statements separated by semicolons.
pub fn parse(request: &str) -> Result<Vec<Statement>> {
    parse_in_mode(request, false)
}

/// If `exact`, an [`Extension`] is refused.
pub fn parse_in_mode(request: &str, exact: bool) -> Result<Vec<Statement>> {
    parse_with_sizes(request, exact, &mut Sizes::default())
}

/// As [`parse_in_mode`]. It takes the values in `sizes`, and adds the parameters that those lack.
pub fn parse_with_sizes(request: &str, exact: bool, sizes: &mut Sizes) -> Result<Vec<Statement>> {
    if request.len() > REQUEST_BYTES_MAX {
        return Err(Error::new(Code::Limit, format!("the request is longer than {REQUEST_BYTES_MAX} bytes"))
            .hint("Split it, or put the rows in a file and use `rowhash load`."));
    }
    let mut parser = Parser { exact, ..Parser::new(request) };
    parser.parameters.sizes.clone_from(sizes);
    let statements = match parser.sees("USING") {
        true => parser.using().map(|using| vec![using]),
        false => parser.statements(|token| token.kind == Kind::End, Parser::statement),
    };
    *sizes = parser.parameters.sizes;
    statements.map_err(|error| password::discreet(error, request))
}

/// Parses the stored text of a CHECK.
pub fn parse_expression(text: &str) -> Result<Expr> {
    let mut parser = Parser::new(text);
    let expr = parser.expression()?;
    if parser.token.kind == Kind::End {
        Ok(expr)
    } else {
        Err(parser.unexpected("the end of the expression"))
    }
}

struct Parser<'a> {
    request: &'a str,
    /// The next token. The lexer stands just after it.
    token: Token<'a>,
    lexer: Lexer<'a>,
    /// The offset at which the last token taken ends.
    consumed: usize,
    /// The level of the node being parsed.
    depth: usize,
    /// The deepest level reached inside that node so far.
    peak: usize,
    groups: std::cell::RefCell<query::Groups>,
    parameters: Parameters,
    exact: bool,
    is_in_join_index: bool,
    /// Whether this is the body of a macro.
    is_in_macro: bool,
    /// Set in the body of a procedure.
    routine: Option<Box<procedure::Routine>>,
    /// Whether this is the query of an INSERT, where LOCAL before ORDER BY is no alias.
    is_in_insert: bool,
}

impl<'a> Parser<'a> {
    fn new(request: &'a str) -> Self {
        let (mut lexer, parameters) = (Lexer::new(request), Parameters::default());
        Self {
            request,
            token: lexer.token(),
            lexer,
            consumed: 0,
            depth: 0,
            peak: 0,
            groups: Default::default(),
            parameters,
            exact: false,
            is_in_join_index: false,
            is_in_macro: false,
            routine: None,
            is_in_insert: false,
        }
    }

    fn advance(&mut self) -> Token<'a> {
        self.consumed = self.token.end();
        std::mem::replace(&mut self.token, self.lexer.token())
    }

    /// The token `distance` places after the next one.
    fn peek(&self, distance: usize) -> Token<'a> {
        let mut lexer = self.lexer.clone();
        (0..distance).fold(self.token, |_, _| lexer.token())
    }

    /// Whether the blank-separated keywords and symbols of `phrase` come next.
    fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(distance, word)| self.peek(distance).is(word))
    }

    /// Takes `phrase` if all of it comes next.
    fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| _ = self.advance());
        }
        seen
    }

    /// Takes one of the blank-separated `words` if it comes next.
    fn eat_any(&mut self, words: &str) -> bool {
        let seen = self.token.is_any(words);
        if seen {
            self.advance();
        }
        seen
    }

    /// Takes the first phrase of `choices` that comes next, and gives its meaning.
    fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        match phrase.split(' ').find(|word| !self.eat(word)) {
            Some(missing) if missing.len() == 1 => Err(self.unexpected(&format!("'{missing}'"))),
            Some(missing) => Err(self.unexpected(missing)),
            None => Ok(()),
        }
    }

    /// Refuses, in exact mode, what stands at `at`.
    fn extension(&self, extension: Extension, at: Position) -> Result<()> {
        if self.exact { Err(extension.refusal().at(at.line, at.column)) } else { Ok(()) }
    }

    /// Refuses `phrase` by name if it comes next.
    fn refuse(&self, phrase: &str) -> Result<()> {
        if self.sees(phrase) { Err(self.token.at.unsupported(phrase)) } else { Ok(()) }
    }

    /// The error for a token that does not fit. One that starts a known feature is refused by name.
    #[cold]
    fn unexpected(&self, expected: &str) -> Error {
        let token = self.token;
        if let Some(feature) = keywords::unsupported(token) {
            return token.at.unsupported(feature);
        }
        let message = match token.kind {
            Kind::Unclosed if token.text.starts_with('/') => "this comment is never closed".to_owned(),
            Kind::Unclosed => "this quote is never closed".to_owned(),
            Kind::End => format!("expected {expected}, but the request ends"),
            Kind::Symbol => format!("expected {expected}, found '{}'", token.text.escape_debug()),
            _ => format!("expected {expected}, found {:.40}", token.text),
        };
        keywords::advice(token).into_iter().fold(token.at.error(Code::Syntax, message), Error::hint)
    }

    /// Parses a node one level down.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_peak = std::mem::replace(&mut self.peak, self.depth);
        self.deepen()?;
        self.depth += 1;
        let node = parse(self)?;
        self.depth -= 1;
        self.peak = self.peak.max(outer_peak);
        Ok(node)
    }

    /// Notes that what this node holds so far becomes the operand of another. A chain such as
    /// `a + b + c` makes the tree higher without making the parser recurse.
    fn deepen(&mut self) -> Result<()> {
        self.peak += 1;
        if self.peak > NESTING_MAX {
            return Err(self.token.at.too_many(NESTING_MAX, "levels of nesting"));
        }
        Ok(())
    }

    /// One or more items with `separator` between them.
    fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(separator) {
                return Ok(items);
            }
        }
    }

    fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = inner(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    /// One or more items in parentheses.
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.separated(",", item))
    }

    fn name(&mut self) -> Result<Name> {
        if keywords::is_reserved(self.token) {
            return Err(self
                .unexpected("a name")
                .hint("Put a reserved word in double quotes to use it as a name."));
        }
        self.any_name()
    }

    /// A name where no keyword can stand, as after a dot.
    fn any_name(&mut self) -> Result<Name> {
        let Token { kind, text, at, .. } = self.token;
        let text = match kind {
            Kind::Word => text.to_owned(),
            Kind::QuotedName => text[1..text.len() - 1].replace("\"\"", "\""),
            _ => String::new(),
        };
        if text.trim().is_empty() {
            return Err(self.unexpected("a name"));
        }
        if text.chars().count() > NAME_CHARACTERS_MAX {
            return Err(at.too_many(NAME_CHARACTERS_MAX, "characters in a name"));
        }
        self.advance();
        Ok(Name { text, at })
    }

    fn table_name(&mut self) -> Result<TableName> {
        let first = self.name()?;
        if self.sees(".") && !self.sees(". *") {
            self.advance();
            return Ok(TableName { database: Some(first), name: self.any_name()? });
        }
        Ok(TableName { database: None, name: first })
    }

    /// Names in parentheses, if any come next.
    fn column_names(&mut self) -> Result<Vec<Name>> {
        if self.sees("(") { self.list(Self::name) } else { Ok(Vec::new()) }
    }

    /// A number, as the Rust type that the caller needs; `expected` describes it to the user.
    fn number<T: std::str::FromStr>(&mut self, expected: &str, fits: impl Fn(&T) -> bool) -> Result<T> {
        let number = self.token.text.parse().ok().filter(|n| self.token.kind == Kind::Number && fits(n));
        let number = number.ok_or_else(|| self.unexpected(expected))?;
        self.advance();
        Ok(number)
    }

    fn text(&mut self) -> Result<String> {
        let Token { kind, text, .. } = self.token;
        if kind != Kind::Text || !text.ends_with('\'') {
            return Err(self.unexpected("text in single quotes"));
        }
        self.advance();
        Ok(text[1..text.len() - 1].replace("''", "'"))
    }
}
