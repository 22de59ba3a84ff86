//! Cuts a BTEQ script into commands and requests.
//!
//! Invariant: a request ends only at a semicolon that is last on its line, outside quotes, comments and the body
//! of a macro or procedure. Any other semicolon joins two statements in one request.

use rowhash::Result;
use rowhash_sql::{Lexer, split};

use crate::cli::utility::{Script, Words};

pub struct Item {
    /// As it was written, with the comments before it.
    pub text: String,
    pub kind: Kind,
    pub file: Option<String>,
    /// On which the text starts.
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Comment,
    Command,
    /// The start of one, which [`finish_request`] reads to its end.
    Request,
}

pub fn next(script: &mut Script) -> Result<Option<Item>> {
    let Some(mut text) = script.first_line()? else { return Ok(None) };
    let (file, line) = script.place();
    let kind = classify(script, &mut text);
    let kind = kind.map_err(|error| crate::cli::utility::located(error, file.as_deref(), line))?;
    Ok(Some(Item { text, kind, file, line }))
}

fn classify(script: &mut Script, text: &mut String) -> Result<Kind> {
    while Words::new(text).peek().text.starts_with("/*") {
        while !script.continue_with(text, "*/").map(|at| text[at..].contains("*/"))? {}
    }
    let mut words = Words::new(text);
    if words.is_done() {
        return Ok(Kind::Comment);
    }
    if !(words.eat(".") || words.peek().is("=") || words.peek().is_any("LOGON LOGOFF QUIT EXIT")) {
        return Ok(Kind::Request);
    }
    words.eat("SET");
    let (is_list, is_free_text) = (words.eat("ERRORLEVEL"), words.peek().is_any("LOGON OS LOGDATA"));
    loop {
        text.truncate(text.trim_end().len());
        if text.ends_with('-') && !text.ends_with("--") && !is_free_text {
            text.pop();
        } else if !(is_list && text.ends_with(',')) {
            return Ok(Kind::Command);
        }
        let at = script.continue_with(text, "last line")?;
        text.remove(at - 1);
    }
}

pub fn finish_request(script: &mut Script, text: &mut String) -> Result<()> {
    let mut last_line = 0;
    loop {
        // Most lines can be passed over without reading the request again.
        let line = text[last_line..].trim_end();
        let ends_early = |(_, after): (&str, &str)| after.contains("--") || after.contains("/*");
        let may_end =
            line.ends_with(';') || line.ends_with("*/") || line.split_once(';').is_some_and(ends_early);
        if may_end && Lexer::new(text).last().is_some_and(|token| token.is(";")) && !split(text).unfinished {
            return Ok(());
        }
        last_line = script.continue_with(text, "closing semicolon")?;
    }
}
