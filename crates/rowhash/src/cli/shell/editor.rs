//! The line editor: when an entry is whole, how it is coloured, and its history.
//!
//! Invariant: an entry that may hold a password is never put in the history.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use rowhash::{Code, Error, Result};
use rowhash_sql::{Lexer, TokenKind, is_type_name, split, without_passwords};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Helper};

use super::completion::{self, is_keyword};
use super::conversation::{Conversation, Word};
use crate::cli::note;

const HISTORY_ENTRIES_MAX: usize = 5000;
const KEYWORD: Style = AnsiColor::Blue.on_default().bold();
const TYPE: Style = AnsiColor::Cyan.on_default();
const TEXT: Style = AnsiColor::Green.on_default();
const NUMBER: Style = AnsiColor::Magenta.on_default();
const COMMENT: Style = Style::new().dimmed();

pub struct Editor<'a, 's> {
    lines: rustyline::Editor<Sql<'a, 's>, FileHistory>,
    history: Option<PathBuf>,
}

struct Sql<'a, 's>(&'a RefCell<Conversation<'s>>);

impl<'a, 's> Editor<'a, 's> {
    pub fn new(conversation: &'a RefCell<Conversation<'s>>) -> Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES_MAX).map_err(unreadable)?;
        // Standard output carries only results.
        let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        let config =
            config.behavior(behavior).history_ignore_space(true).completion_type(CompletionType::List);
        let mut lines = rustyline::Editor::with_config(config.completion_show_all_if_ambiguous(true).build())
            .map_err(unreadable)?;
        lines.set_helper(Some(Sql(conversation)));
        let history = history_file();
        // There is none the first time.
        history.iter().for_each(|path| _ = lines.load_history(path));
        Ok(Self { lines, history })
    }

    /// `None` at the end of the input. An entry that Ctrl-C has cleared is empty.
    pub fn read(&mut self, prompt: &str) -> Result<Option<String>> {
        let entry = match self.lines.readline(prompt) {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                note("That was not UTF-8 text, and has been cleared.");
                return Ok(Some(String::new()));
            }
            Err(other) => return Err(unreadable(other)),
        };
        if Word::of(&entry).is_none() && !may_hold_password(&entry) {
            self.remember(entry.trim_end());
        }
        Ok(Some(entry))
    }

    /// Each entry is saved at once, so shells that run side by side lose none of each other's.
    fn remember(&mut self, entry: &str) {
        let is_new = self.lines.add_history_entry(entry).unwrap_or(false);
        let Some(path) = self.history.as_ref().filter(|_| is_new) else { return };
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        if let Err(cause) = made.map_err(ReadlineError::from).and_then(|()| self.lines.append_history(path)) {
            note(format_args!("The history cannot be saved in {}: {cause}", path.display()));
            self.history = None;
        }
    }
}

/// The word alone counts, since it may stand in the quoted text of dynamic SQL.
fn may_hold_password(entry: &str) -> bool {
    let has_logon = |(_, rest): (&str, &str)| rest.contains('@');
    entry.to_ascii_lowercase().contains("password")
        || entry.split_once("://").is_some_and(has_logon)
        || without_passwords(entry) != entry
}

fn history_file() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let state = || {
        variable("XDG_STATE_HOME")
            .filter(|it| it.is_absolute())
            .or_else(|| Some(variable("HOME")?.join(".local/state")))
    };
    let path = variable("ROWHASH_HISTORY").or_else(|| Some(state()?.join("rowhash/history")))?;
    // The editor would change the permissions of a device such as /dev/null.
    (!path.as_os_str().is_empty() && (path.is_file() || !path.exists())).then_some(path)
}

fn unreadable(cause: ReadlineError) -> Error {
    Error::new(Code::Io, format!("cannot read the terminal: {cause}"))
}

impl Helper for Sql<'_, '_> {}

impl Hinter for Sql<'_, '_> {
    type Hint = String;
}

impl Validator for Sql<'_, '_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_whole = Word::of(context.input()).is_some() || !split(context.input()).unfinished;
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Sql<'_, '_> {
    type Candidate = String;

    fn complete(&self, entry: &str, at: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let Conversation { shell, names, .. } = &mut *self.0.borrow_mut();
        Ok(completion::complete(entry, at, names, &mut *shell.session))
    }
}

/// The editor calls it only where colour is wanted.
impl Highlighter for Sql<'_, '_> {
    fn highlight<'l>(&self, entry: &'l str, _: usize) -> Cow<'l, str> {
        let (mut painted, mut lexer, mut end) = (String::new(), Lexer::new(entry), 0);
        let mut paint = |style: Style, text: &str| painted += &format!("{style}{text}{style:#}");
        loop {
            let token = lexer.token();
            let gap = &entry[end..token.offset];
            paint(if gap.trim().is_empty() { Style::new() } else { COMMENT }, gap);
            let style = match token.kind {
                TokenKind::End => return painted.into(),
                TokenKind::Word if is_keyword(token.text) => KEYWORD,
                TokenKind::Word if is_type_name(token.text) => TYPE,
                TokenKind::Unclosed if token.text.starts_with('/') => COMMENT,
                TokenKind::Text | TokenKind::Unclosed => TEXT,
                TokenKind::Number => NUMBER,
                _ => Style::new(),
            };
            paint(style, token.text);
            end = token.end();
        }
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
