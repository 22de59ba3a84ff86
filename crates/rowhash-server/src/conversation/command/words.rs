//! Reads a statement's tokens one by one, with PostgreSQL's rule for names: lower case unless quoted.

use rowhash_core::{Code, Error, Result};
use rowhash_sql::{Lexer, NAME_CHARACTERS_MAX, Token, TokenKind};

#[derive(Clone)]
pub struct Words<'a> {
    pub token: Token<'a>,
    rest: Lexer<'a>,
}

impl<'a> Words<'a> {
    pub fn new(statement: &'a str) -> Self {
        let mut rest = Lexer::new(statement);
        Self { token: rest.token(), rest }
    }

    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.rest.token())
    }

    pub fn is_at_end(&self) -> bool {
        self.token.kind == TokenKind::End
    }

    pub fn sees(&self, word: &str) -> bool {
        self.token.is(word)
    }

    /// Takes all the words of `phrase`, or none.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut ahead = self.clone();
        let is_next = phrase.split(' ').all(|word| ahead.advance().is(word));
        if is_next {
            *self = ahead;
        }
        is_next
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.unexpected(phrase)) }
    }

    pub fn name(&mut self) -> Result<String> {
        let name = match self.token.kind {
            TokenKind::Word => self.token.text.to_lowercase(),
            TokenKind::QuotedName if self.token.text.len() > 2 => self.token.unquoted().into_owned(),
            _ => return Err(self.unexpected("a name")),
        };
        if name.chars().count() > NAME_CHARACTERS_MAX {
            return Err(self.token.at.too_many(NAME_CHARACTERS_MAX, "characters in a name"));
        }
        self.advance();
        Ok(name)
    }

    /// `noise` may come first, or be the name itself.
    pub fn name_after(&mut self, noise: &str) -> Result<String> {
        if self.rest.clone().next().is_some() {
            self.eat(noise);
        }
        self.name()
    }

    pub fn name_or_all(&mut self) -> Result<Option<String>> {
        (!self.eat("ALL")).then(|| self.name()).transpose()
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let found = if self.is_at_end() { "the end".into() } else { format!("\"{:.40}\"", self.token.text) };
        self.token.at.error(Code::Syntax, format!("expected {wanted}, found {found}"))
    }
}
