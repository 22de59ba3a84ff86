//! Shows where in a statement an error lies: its line, with a caret under the place.
//!
//! Invariant: a statement that has a password is never quoted.

use std::io;

use rowhash::Error;
use rowhash_sql::without_passwords;
use unicode_width::UnicodeWidthStr;

use crate::cli::output::visible;
use crate::cli::screen::Screen;

const COLUMNS_MAX: usize = 120;
const INDENT: &str = "  ";
const MORE: &str = "...";

/// The error with the excerpt as the start of its detail, if there can be one.
pub fn added(error: Error, statement: &str) -> Error {
    let Some(excerpt) = error.position().and_then(|position| excerpt(statement, position)) else {
        return error;
    };
    let detail = error.parts().1.map_or(String::new(), |detail| format!("\n{detail}"));
    error.detail(excerpt + &detail)
}

/// The same for a statement that has just been typed. Its line and column say no more, if it has only one line.
pub fn instead_of_position(error: Error, statement: &str) -> Error {
    let mut error = added(error, statement);
    if !statement.contains('\n') && without_passwords(statement) == statement {
        error.take_position();
    }
    error
}

fn excerpt(statement: &str, (line, column): (u32, u32)) -> Option<String> {
    let text = statement.split('\n').nth((line as usize).checked_sub(1)?)?.trim_end();
    if without_passwords(statement) != statement {
        return None;
    }
    let at = text.char_indices().nth((column as usize).checked_sub(1)?).map_or(text.len(), |(at, _)| at);
    let room =
        Screen::of(io::stderr()).columns.min(COLUMNS_MAX).saturating_sub(INDENT.len() + 2 * MORE.len() + 1);
    let (mut before, is_cut) = within(text[..at].chars().rev(), room * 2 / 3);
    before.extend(is_cut.then(|| MORE.into()));
    let before: String = before.into_iter().rev().collect();
    let (after, is_cut) = within(text[at..].chars(), room.saturating_sub(before.width()));
    let (after, more) = (after.concat(), if is_cut { MORE } else { "" });
    Some(format!("{INDENT}{before}{after}{more}\n{INDENT}{}^", " ".repeat(before.width())))
}

/// The first of `characters` that fit in `room`, each as it is shown, and whether there are more.
fn within(characters: impl Iterator<Item = char>, room: usize) -> (Vec<String>, bool) {
    let (mut kept, mut used) = (Vec::new(), 0);
    for character in characters {
        let shown = if character == '\t' { " ".into() } else { visible(character.encode_utf8(&mut [0; 4])) };
        used += shown.width();
        if used > room {
            return (kept, true);
        }
        kept.push(shown);
    }
    (kept, false)
}
