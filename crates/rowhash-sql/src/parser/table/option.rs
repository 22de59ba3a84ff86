//! The options between a table's name and its columns.
//!
//! Invariant: an option is accepted only if it cannot change a result.

use rowhash_core::Result;
use rowhash_core::table::TableOption;

use crate::ast::TableOptions;
use crate::lexer::{Kind, Lexer};
use crate::parser::Parser;

/// Each option has one of these words, with any of `BEFORE` in front of it.
const SUBJECTS: &str = "BLOCKCOMPRESSION BLOCKCOMPRESSIONALGORITHM BLOCKCOMPRESSIONLEVEL CHECKSUM \
    DATABLOCKSIZE FREESPACE LOG MERGEBLOCKRATIO";
const BEFORE: &str = "CONCURRENT DEFAULT DUAL LOCAL MAX MAXIMUM MIN MINIMUM NO NOT WITH";
const AFTER: &str = "BYTES IMMEDIATE KBYTE KBYTES KILOBYTE KILOBYTES PERCENT PROTECTION";
const PHRASES: &[(&str, &str)] = &[
    ("BEFORE JOURNAL", "BEFORE JOURNAL"),
    ("AFTER JOURNAL", "AFTER JOURNAL"),
    ("JOURNAL TABLE", "JOURNAL TABLE"),
    ("JOURNAL", "BEFORE JOURNAL"),
    ("ISOLATED LOADING", "ISOLATED LOADING"),
];

impl Parser<'_> {
    /// Any number, each after a comma.
    pub(in crate::parser) fn table_options(&mut self) -> Result<TableOptions> {
        let mut options = TableOptions::default();
        while self.eat(",") && !self.token.is_any("ADD DROP MODIFY RENAME") {
            let (subject, text) = self.with_text(|parser| match parser.sees("MAP") {
                true => parser.map_choice().map(|map| options.map = Some(map)).map(|()| "MAP".into()),
                false => parser.table_option(),
            })?;
            options.written.retain(|earlier| earlier.subject != subject);
            options.written.push(TableOption { subject, sql: tidied(text) });
        }
        Ok(options)
    }

    /// Gives its subject.
    fn table_option(&mut self) -> Result<String> {
        // Which it is must be plain from its first word, since this one has an effect.
        if self.eat("FALLBACK") || self.eat("NO FALLBACK") {
            self.eat("PROTECTION");
            return Ok("FALLBACK".into());
        }
        while self.eat_any(BEFORE) {}
        if self.token.is_any("QUEUE") {
            return Err(self.unsupported_after("the table option "));
        }
        let subject = match self.choose(PHRASES) {
            Some(subject) => subject.to_owned(),
            None if self.token.is_any(SUBJECTS) => self.advance().text.to_ascii_uppercase(),
            None => return Err(self.unexpected("a table option")),
        };
        if self.eat("=") {
            if self.token.kind == Kind::Number {
                self.advance();
            } else if !self.eat_any("ALL DEFAULT ON") {
                self.table_name()?;
            }
        } else if subject == "ISOLATED LOADING" && self.eat("FOR") && !self.eat_any("ALL INSERT NONE") {
            return Err(self.unexpected("ALL, INSERT or NONE"));
        }
        while self.eat_any(AFTER) {}
        Ok(subject)
    }
}

/// On one line, in upper case, and without the IMMEDIATE that only ALTER TABLE takes.
fn tidied(text: &str) -> String {
    let mut tidy = String::new();
    for token in Lexer::new(text).filter(|token| !token.is("IMMEDIATE")) {
        if !tidy.is_empty() && !tidy.ends_with('.') && !token.is(".") {
            tidy.push(' ');
        }
        match token.kind {
            Kind::Word => tidy.push_str(&token.text.to_ascii_uppercase()),
            _ => tidy.push_str(token.text),
        }
    }
    tidy
}
