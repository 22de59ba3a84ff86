//! Parameters: `?`, numbered in the order written, or `$1`, `$2` and so on.
//!
//! Invariant: they are numbered across a whole request, which uses only one of the two spellings.

use std::collections::BTreeMap;

use rowhash_core::{Code, Result};

use crate::lexer::{Kind, Lexer, Token};

const PARAMETERS_MAX: usize = 65_535;

/// Those seen so far.
#[derive(Default)]
pub struct Parameters {
    count: usize,
    are_numbered: bool,
    pub sizes: Sizes,
}

/// The parameters that count rows, as in `LIMIT $1`. The best plan depends on them, so the parser puts their
/// values in the tree, and a request is parsed again when they change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(pub BTreeMap<usize, Option<u64>>);

impl Sizes {
    /// `None` for NULL. One that has no value yet is listed, as 1.
    pub(crate) fn of(&mut self, parameter: usize) -> Option<u64> {
        *self.0.entry(parameter).or_insert(Some(1))
    }
}

/// How many values a request needs.
pub fn parameter_count(request: &str) -> Result<usize> {
    let mut parameters = Parameters::default();
    for token in Lexer::new(request).filter(Token::is_parameter) {
        parameters.add(token)?;
    }
    Ok(parameters.count)
}

impl Token<'_> {
    /// Whether it is `?` or `$n`.
    pub fn is_parameter(&self) -> bool {
        let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        self.is("?") || self.kind == Kind::Word && self.text.strip_prefix('$').is_some_and(is_number)
    }
}

impl Parameters {
    /// The index, from 0, of the parameter that `token` stands for.
    pub fn add(&mut self, token: Token) -> Result<usize> {
        let is_numbered = !token.is("?");
        if self.count > 0 && self.are_numbered != is_numbered {
            return Err(token.at.error(Code::Syntax, "a request cannot use both ? and $n parameters"));
        }
        let number = if is_numbered { token.text[1..].parse().unwrap_or(usize::MAX) } else { self.count + 1 };
        if number == 0 {
            return Err(token.at.error(Code::Syntax, "parameters are numbered from $1"));
        }
        if number > PARAMETERS_MAX {
            return Err(token.at.too_many(PARAMETERS_MAX, "parameters"));
        }
        (self.count, self.are_numbered) = (self.count.max(number), is_numbered);
        Ok(number - 1)
    }
}
