//! Splits a script into statements without parsing them.
//!
//! Invariant: only a semicolon outside quotes, comments and the body of a macro or procedure ends a statement.

use crate::lexer::{Kind, Lexer, Token};

#[derive(Debug, PartialEq, Eq)]
pub struct Script<'a> {
    pub statements: Vec<ScriptStatement<'a>>,
    /// The last statement has no semicolon yet. A shell reads on; a file runs it as it is.
    pub unfinished: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    /// From its first token to its last, without the semicolon.
    pub text: &'a str,
    /// The line of the script that it starts on, from 1.
    pub line: usize,
}

pub fn split(script: &str) -> Script<'_> {
    let mut lexer = Lexer::new(script);
    let mut statements = Vec::new();
    loop {
        let first = lexer.token();
        let (mut token, mut end) = (first, first.offset);
        let is_macro = first.is("CM") || defines("MACRO", first, lexer.clone());
        let mut procedure = defines("PROCEDURE", first, lexer.clone()).then(|| Nesting::new(first));
        let mut depth = 0_usize;
        while token.kind != Kind::End && (depth > 0 || !token.is(";")) {
            if is_macro {
                depth = (depth + usize::from(token.is("("))).saturating_sub(token.is(")").into());
            } else if let Some(nesting) = &mut procedure {
                depth = nesting.after(token, lexer.clone());
            }
            end = token.end();
            token = lexer.token();
        }
        let text = &script[first.offset..end];
        if !text.is_empty() {
            statements.push(ScriptStatement { text, line: first.at.line as usize });
        }
        if token.kind == Kind::End {
            return Script { statements, unfinished: !text.is_empty() };
        }
    }
}

fn defines(kind: &str, first: Token, rest: Lexer) -> bool {
    first.is_any("CREATE REPLACE")
        && rest.take(3).find(|token| !token.is_any("OR REPLACE")).is_some_and(|token| token.is(kind))
}

/// How deep a token lies in the body of a procedure.
struct Nesting<'a> {
    previous: Token<'a>,
    /// Each BEGIN and CASE that awaits its END.
    blocks: usize,
    /// Each IF and loop that does, outside any of those. A body need not be a block.
    others: usize,
}

impl<'a> Nesting<'a> {
    fn new(first: Token<'a>) -> Self {
        Self { previous: first, blocks: 0, others: 0 }
    }

    fn after(&mut self, token: Token<'a>, mut rest: Lexer) -> usize {
        let previous = std::mem::replace(&mut self.previous, token);
        if !token.is_any("BEGIN CASE END FOR IF LOOP REPEAT WHILE") || previous.is(".") {
            return self.blocks + self.others;
        }
        let (next, is_outside) = (rest.token(), self.blocks == 0);
        if token.is_any("BEGIN END") && next.is_any("ISOLATED LOGGING QUERY TRANSACTION") {
            // These are whole statements.
        } else if token.is("END") {
            // After an expression's END, FOR belongs to SUBSTRING or to a cursor.
            match next.is_any("IF LOOP REPEAT WHILE")
                || next.is("FOR") && (previous.is(";") || previous.is("DO"))
            {
                true => self.others = self.others.saturating_sub(is_outside.into()),
                false => self.blocks = self.blocks.saturating_sub(1),
            }
        } else if token.is("BEGIN") || token.is("CASE") && !previous.is("END") {
            self.blocks += usize::from(!(token.is("BEGIN") && next.is("(")));
        } else if is_outside && !previous.is_any("END TABLE VIEW") {
            let is_other_word =
                token.is("FOR") && !rest.token().is("AS") || token.is("REPEAT") && next.is("(");
            self.others += usize::from(!is_other_word);
        }
        self.blocks + self.others
    }
}
