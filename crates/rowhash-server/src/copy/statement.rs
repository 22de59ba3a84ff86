//! Reads a COPY statement, with its options in PostgreSQL's new or old syntax.

use rowhash_core::{Code, Error, Result, TableDef};
use rowhash_expr::input::quoted;
use rowhash_sql::{Lexer, Token, TokenKind};

use super::options::{Argument, Options, Written};
use super::{Action, Copy, Table, delimited};
use crate::values::utf8;

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    next: Token<'a>,
    options: Vec<Written>,
}

pub fn parse(text: &str) -> Result<Copy> {
    let mut lexer = Lexer::new(text);
    let mut parser = Parser { text, next: lexer.token(), lexer, options: Vec::new() };
    parser.expect("COPY")?;
    let action = if parser.eat("(") {
        let query = parser.query()?;
        parser.expect("TO")?;
        query
    } else {
        if parser.next.is("BINARY") {
            parser.old_option()?;
        }
        match parser.table()? {
            table if parser.eat("FROM") => Action::Load(table),
            table if parser.eat("TO") => Action::Send(select(&table), None),
            _ => return Err(parser.expected("FROM or TO")),
        }
    };
    parser.client()?;
    parser.all_options()?;
    Ok(Copy { options: Options::new(parser.options, matches!(action, Action::Load(_)))?, action })
}

fn select(table: &Table) -> String {
    let in_quotes = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    let columns = Vec::from_iter(table.columns.iter().map(in_quotes)).join(", ");
    let name = Vec::from_iter(table.database.iter().chain([&table.name]).map(in_quotes)).join(".");
    format!("SELECT {} FROM {name}", if columns.is_empty() { "*" } else { &columns })
}

impl<'a> Parser<'a> {
    fn take(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.next, self.lexer.token())
    }

    fn eat(&mut self, text: &str) -> bool {
        self.next.is(text) && self.take().is(text)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(text)) }
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = match self.next.kind {
            TokenKind::End => "the end".into(),
            _ => quoted(self.next.text.as_bytes()),
        };
        self.next.at.error(Code::Syntax, format!("COPY expected {wanted}, and found {found}"))
    }

    fn name(&mut self) -> Result<String> {
        match self.next.kind {
            TokenKind::Word | TokenKind::QuotedName => Ok(self.take().unquoted().into()),
            _ => Err(self.expected("a name")),
        }
    }

    fn names(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        while names.is_empty() || self.eat(",") {
            // Some drivers write an option's columns as strings.
            names.push(if self.next.kind == TokenKind::Text { self.string()? } else { self.name()? });
            if names.len() > TableDef::COLUMNS_MAX {
                return Err(self.next.at.too_many(TableDef::COLUMNS_MAX, "columns"));
            }
        }
        Ok(names)
    }

    fn names_in_parentheses(&mut self) -> Result<Vec<String>> {
        let names = self.expect("(").and_then(|()| self.names())?;
        self.expect(")").map(|()| names)
    }

    fn table(&mut self) -> Result<Table> {
        let first = self.name()?;
        let (database, name) = if self.eat(".") { (Some(first), self.name()?) } else { (None, first) };
        let columns = if self.next.is("(") { self.names_in_parentheses()? } else { Vec::new() };
        Ok(Table { database, name, columns })
    }

    /// Up to the closing parenthesis. It is one statement, and not one that ends a transaction.
    fn query(&mut self) -> Result<Action> {
        let first = self.next;
        if !first.is("(") && !first.is_any("SELECT SEL WITH LOCKING LOCK HELP SHOW EXPLAIN") {
            return Err(self.expected("a query"));
        }
        let mut depth = 0_usize;
        while depth > 0 || !self.next.is(")") {
            if self.next.is(";") || matches!(self.next.kind, TokenKind::End | TokenKind::Unclosed) {
                return Err(self.expected("the ) that ends its query"));
            }
            let token = self.take();
            depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
        }
        Ok(Action::Send(
            self.text[first.offset..self.take().offset].into(),
            Some(self.text[..first.offset].into()),
        ))
    }

    fn client(&mut self) -> Result<()> {
        if self.is_at_string() || self.next.is("PROGRAM") {
            let error =
                self.next.at.error(Code::NoRight, "COPY cannot use a file or a program on the server");
            return Err(error.hint("Use STDIN or STDOUT. psql's \\copy reads and writes the client's files."));
        }
        if self.eat("STDIN") || self.eat("STDOUT") { Ok(()) } else { Err(self.expected("STDIN or STDOUT")) }
    }

    fn is_at_string(&self) -> bool {
        self.next.kind == TokenKind::Text
            || self.next.is("E") && self.text[self.next.end()..].starts_with('\'')
    }

    /// In `E'...'` a backslash escapes, as it does in the text format.
    fn string(&mut self) -> Result<String> {
        let has_escapes = self.is_at_string() && self.eat("E");
        if self.next.kind != TokenKind::Text || !self.next.text.ends_with('\'') {
            return Err(self.expected("a string in single quotes"));
        }
        let (text, mut plain) = (self.take().unquoted(), Vec::new());
        if !has_escapes {
            return Ok(text.into());
        }
        delimited::unescape(text.as_bytes(), &mut plain);
        utf8(&plain).map(Into::into)
    }

    fn all_options(&mut self) -> Result<()> {
        if self.eat("USING") || self.next.is("DELIMITERS") {
            self.old_option()?;
        }
        self.eat("WITH");
        if self.eat("(") {
            self.option()?;
            while self.eat(",") {
                self.option()?;
            }
            self.expect(")")?;
        } else {
            while self.next.kind == TokenKind::Word && !self.next.is("WHERE") {
                self.old_option()?;
            }
        }
        if self.next.is("WHERE") {
            let error = self.next.at.unsupported("COPY with WHERE");
            return Err(error.hint("COPY into a volatile table, and then INSERT ... SELECT from it."));
        }
        while self.eat(";") {}
        if self.next.kind == TokenKind::End { Ok(()) } else { Err(self.expected("the end")) }
    }

    fn option(&mut self) -> Result<()> {
        let (at, name) = (self.next.at, self.name()?.to_ascii_uppercase());
        let argument = match self.next.kind {
            _ if self.is_at_string() => Argument::Text(self.string()?),
            TokenKind::Word | TokenKind::QuotedName | TokenKind::Number => {
                Argument::Text(self.take().unquoted().into())
            }
            _ if self.next.is("*") => self.expect("*").map(|()| Argument::AllColumns)?,
            _ if self.next.is("(") => Argument::Columns(self.names_in_parentheses()?),
            _ => Argument::None,
        };
        self.add(Written { name, argument, at })
    }

    fn old_option(&mut self) -> Result<()> {
        let (at, word) = (self.next.at, self.name()?.to_ascii_uppercase());
        let (name, argument) = match &*word {
            "BINARY" | "CSV" => ("FORMAT", Argument::Text(word.clone())),
            "DELIMITER" | "DELIMITERS" | "NULL" | "QUOTE" | "ESCAPE" | "ENCODING" => {
                self.eat("AS");
                (word.trim_end_matches('S'), Argument::Text(self.string()?))
            }
            "FORCE" => {
                let name = if self.eat("NOT") {
                    "FORCE_NOT_NULL"
                } else if self.next.is("QUOTE") {
                    "FORCE_QUOTE"
                } else {
                    "FORCE_NULL"
                };
                self.expect(if name == "FORCE_QUOTE" { "QUOTE" } else { "NULL" })?;
                (name, if self.eat("*") { Argument::AllColumns } else { Argument::Columns(self.names()?) })
            }
            "HEADER" if self.eat("MATCH") => ("HEADER", Argument::Text("MATCH".into())),
            other => (other, Argument::None),
        };
        self.add(Written { name: name.into(), argument, at })
    }

    fn add(&mut self, option: Written) -> Result<()> {
        option.check_name()?;
        if self.options.iter().any(|earlier| earlier.name == option.name) {
            return Err(option.at.error(Code::Syntax, format!("COPY has the option {} twice", option.name)));
        }
        self.options.push(option);
        Ok(())
    }
}
