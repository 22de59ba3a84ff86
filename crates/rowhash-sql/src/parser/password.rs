//! Finds the passwords in a request's text, which need not parse.
//!
//! Invariant: where it is unclear how far a password goes, too much is taken for it, never too little.

use std::borrow::Cow;
use std::ops::Range;

use rowhash_core::{Code, Error};

use crate::ast::Position;
use crate::lexer::{Kind, Lexer, Token};

/// After these, PASSWORD is the name of a column.
const DATA_WORDS: &str = "CT DEL DELETE GRANT INS INSERT MERGE REVOKE SEL SELECT TABLE UPD UPDATE VIEW";
/// The first words of the options that may follow a password.
const OPTION_WORDS: &str = "ACCOUNT COLLATION DATEFORM DEFAULT FALLBACK FOR NO PERM PERMANENT PROFILE SPOOL \
    STARTUP TEMPORARY TIME";

/// The request with `***` in place of each password, for a log.
pub fn without_passwords(request: &str) -> Cow<'_, str> {
    let (mut blanked, mut done) = (String::new(), 0);
    if !may_have_one(request) {
        return request.into();
    }
    let mut found = commented_out(request);
    found.extend(passwords(request).into_iter().map(|password| password.bytes));
    found.sort_unstable_by_key(|bytes| bytes.start);
    for bytes in found {
        if bytes.start >= done {
            blanked.extend([&request[done..bytes.start], "***"]);
        }
        done = done.max(bytes.end);
    }
    if done == 0 { request.into() } else { (blanked + &request[done..]).into() }
}

/// An error that points into a password may quote it, so it gives way to one that does not.
#[cold]
pub(super) fn discreet(error: Error, request: &str) -> Error {
    let place = |at: Position| Some((at.line, at.column));
    let is_hit = |it: &Password| (place(it.first)..=place(it.last)).contains(&error.position());
    passwords(request).into_iter().find(is_hit).map_or(error, |password| unreadable(password.first))
}

pub(super) fn unreadable(at: Position) -> Error {
    at.error(Code::Syntax, "this option cannot be understood")
        .hint("Put a password in double quotes unless it is one word.")
}

struct Password {
    bytes: Range<usize>,
    /// Where its first and last tokens start.
    first: Position,
    last: Position,
}

#[derive(Clone, Copy, PartialEq)]
enum Topic {
    Unknown,
    Data,
    User,
}

fn find(text: &str, word: &str) -> Option<usize> {
    text.as_bytes().windows(word.len()).position(|window| window.eq_ignore_ascii_case(word.as_bytes()))
}

/// One pass over the bytes, which is all that most requests cost.
fn may_have_one(request: &str) -> bool {
    request.as_bytes().windows(4).any(|window| {
        let lower = u32::from_ne_bytes([window[0], window[1], window[2], window[3]]) | 0x2020_2020;
        matches!(&lower.to_ne_bytes(), b"pass" | b"user" | b"logo")
    })
}

/// In comments, what follows `PASSWORD =` on its line.
fn commented_out(request: &str) -> Vec<Range<usize>> {
    let (mut found, mut lexer, mut at) = (Vec::new(), Lexer::new(request), 0);
    loop {
        let token = lexer.token();
        let end = if token.kind == Kind::End { request.len() } else { token.offset };
        while let Some(word) = find(&request[at..end], "PASSWORD") {
            at += word + "PASSWORD".len();
            if let Some(rest) = request[at..end].trim_start().strip_prefix('=').map(str::trim_start) {
                let line = rest.lines().next().unwrap_or("").trim_end();
                let start = end - rest.len();
                at = start + line.strip_suffix("*/").unwrap_or(line).len();
                found.push(start..at);
            }
        }
        if token.kind == Kind::End {
            return found;
        }
        at = token.end();
    }
}

fn passwords(request: &str) -> Vec<Password> {
    let mut found = Vec::new();
    let (mut lexer, mut topic) = (Lexer::new(request), Topic::Unknown);
    let (mut previous, mut token) = (Lexer::new("").token(), lexer.token());
    while token.kind != Kind::End {
        let mut next = lexer.token();
        if token.is(";") {
            topic = Topic::Unknown;
        } else if token.is_any("DATABASE ROLE USER") && previous.is_any("ALTER CREATE MODIFY REPLACE") {
            topic = Topic::User;
        } else if topic == Topic::Unknown && token.is_any(DATA_WORDS) {
            topic = Topic::Data;
        }
        // A stray quote may have swallowed the word.
        let is_quoted = matches!(token.kind, Kind::Unclosed | Kind::QuotedName | Kind::Text);
        let is_stray =
            token.kind == Kind::Unclosed || is_quoted && topic == Topic::User && token.text.contains('=');
        let swallowed = is_stray.then(|| find(token.text, "PASSWORD")).flatten();
        let is_logon = token.is("LOGON") && previous.is(".") && topic == Topic::Unknown;
        let announces = match topic {
            Topic::Data => false,
            Topic::Unknown => is_logon || token.is("PASSWORD") && (next.is("=") || next.kind == Kind::Text),
            Topic::User => {
                token.is("PASSWORD") && !previous.is("RELEASE")
                    || token.is_any("IDENTIFIED PASS PASSWD PASSWROD PASWORD PWD")
                        && !previous.is_any("DATABASE FROM ROLE USER")
            }
        };
        if let Some(at) = swallowed {
            // The error for a quote that is never closed repeats none of it.
            let first = if token.kind == Kind::Unclosed { next.at } else { token.at };
            let last = lexer.by_ref().last().unwrap_or(next).at;
            found.push(Password { bytes: token.offset + at + "PASSWORD".len()..request.len(), first, last });
            break;
        }
        if announces {
            if next.is("=") {
                next = lexer.token();
            }
            if next.kind != Kind::End {
                let password;
                (password, next) = value(request, next, &mut lexer);
                found.push(password);
            }
        }
        (previous, token) = (token, next);
    }
    found
}

/// The password that starts with `first`, and the token after it.
fn value<'a>(request: &str, first: Token<'a>, lexer: &mut Lexer<'a>) -> (Password, Token<'a>) {
    let starts_option = |token: Token| token.is_any(OPTION_WORDS);
    let mut last = first;
    loop {
        let next = lexer.token();
        let is_over = match next.text {
            "" => true,
            // With more straight after it, it may be part of a password that lacks its quotes.
            ";" => {
                !request[next.end()..].starts_with(|it: char| !it.is_whitespace())
                    || matches!(last.kind, Kind::QuotedName | Kind::Text)
                    || lexer.clone().token().is_any("CREATE GRANT MODIFY SELECT")
            }
            "," => starts_option(lexer.clone().token()),
            _ => next.offset > last.end() && starts_option(next),
        };
        if is_over {
            let end = request[..next.offset].trim_end().len().max(last.end());
            return (Password { bytes: first.offset..end, first: first.at, last: last.at }, next);
        }
        last = next;
    }
}
