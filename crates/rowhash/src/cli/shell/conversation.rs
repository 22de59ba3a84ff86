//! The shell at a terminal: reads an entry, runs its statements, and says what each did and how long it took.
//!
//! Invariant: an error or Ctrl-C ends only the entry, and never the session.

use std::cell::RefCell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use rowhash::{Activity, Code, Error, Outcome};
use rowhash_sql::{Lexer, split};

use super::editor::Editor;
use super::names::Names;
use super::progress::CtrlC;
use super::{Shell, excerpt};
use crate::cli::output::visible;
use crate::cli::screen::Screen;
use crate::cli::{Stop, changed, note, print, rows};

const HELP: &str = "\
A statement ends with a semicolon, and may take several lines.

  Tab                Completes a keyword, table or column
  Up, Down, Ctrl-R   Recall and search earlier entries
  Ctrl-C             Cancels the running request, or clears the entry
  Ctrl-D, quit       Leaves

  HELP DATABASE d;   Lists the tables, views, macros and procedures of d
  HELP TABLE t;      Lists the columns of t
  SHOW TABLE t;      Prints its definition
  EXPLAIN SELECT ... Prints the steps of a query";
const FAILURE: Style = AnsiColor::Red.on_default().bold();
const FAINT: Style = Style::new().dimmed();

/// What can be typed with no semicolon.
#[derive(Clone, Copy)]
pub enum Word {
    Quit,
    Help,
}

impl Word {
    pub fn of(entry: &str) -> Option<Self> {
        match &*entry.trim().trim_matches(['.', ';']).to_ascii_lowercase() {
            "quit" | "exit" | "\\q" => Some(Self::Quit),
            "help" | "?" | "\\?" => Some(Self::Help),
            _ => None,
        }
    }
}

/// What both the loop and the editor's completion use.
pub struct Conversation<'a> {
    pub shell: &'a mut Shell,
    pub names: Names,
    ctrl_c: CtrlC,
}

pub fn converse(shell: &mut Shell) -> Result<(), Stop> {
    let conversation = RefCell::new(Conversation { shell, names: Names::default(), ctrl_c: CtrlC::catch()? });
    let mut editor = Editor::new(&conversation)?;
    note(concat!(
        "rowhash ",
        env!("CARGO_PKG_VERSION"),
        ". End statements with a semicolon. Type help, or quit."
    ));
    loop {
        let prompt =
            if conversation.borrow().shell.session.in_transaction() { "rowhash* " } else { "rowhash> " };
        let Some(entry) = editor.read(prompt)? else { return Ok(()) };
        let mut conversation = conversation.borrow_mut();
        match Word::of(&entry) {
            Some(Word::Quit) => return Ok(()),
            Some(Word::Help) => note(HELP),
            None => match conversation.run(&entry) {
                Err(Stop::Failed(error)) if !conversation.shell.session.is_closed() => {
                    conversation.complain(&error)
                }
                other => other?,
            },
        }
    }
}

impl Conversation<'_> {
    fn run(&mut self, entry: &str) -> Result<(), Stop> {
        self.ctrl_c.forget();
        for statement in split(entry).statements {
            if Lexer::new(statement.text).token().is_any("BEGIN BT") {
                self.names.refresh(&mut *self.shell.session);
            }
            let start = Instant::now();
            let outcomes = self.ctrl_c.run(&mut *self.shell.session, statement.text);
            let time = start.elapsed();
            self.names.follow(outcomes.as_deref().unwrap_or_default());
            let outcomes = outcomes.map_err(|error| excerpt::instead_of_position(error, statement.text))?;
            for (index, outcome) in outcomes.iter().enumerate() {
                self.report(outcome, (index + 1 == outcomes.len()).then_some(time))?;
            }
            if self.ctrl_c.is_pressed() {
                note("Stopped. The statement had already run to its end.");
                break;
            }
        }
        Ok(())
    }

    fn report(&self, outcome: &Outcome, time: Option<Duration>) -> Result<(), Stop> {
        let said = match outcome {
            Outcome::Rows(result) => {
                match print(|out| {
                    self.shell.format.write(&mut self.ctrl_c.stopping(out), result, false, self.shell.threads)
                }) {
                    Err(Stop::Failed(_)) if self.ctrl_c.is_pressed() => note(""),
                    other => other?,
                }
                format!("{}.", rows(result.len() as u64))
            }
            Outcome::Done(Activity::Begun) => "Transaction begun.".into(),
            Outcome::Done(Activity::Committed) => "Committed.".into(),
            Outcome::Done(Activity::RolledBack) => "Rolled back.".into(),
            Outcome::Done(activity) => changed(*activity).unwrap_or("Done.".into()),
        };
        let time = time.map(|time| match time.as_secs_f64() {
            seconds @ 1.0.. => format!(" ({seconds:.2} s)"),
            seconds => format!(" ({:.2} ms)", seconds * 1000.0),
        });
        say(FAINT, &(said + &time.unwrap_or_default()));
        Ok(())
    }

    fn complain(&self, error: &Error) {
        let text = error.to_string();
        let (headline, rest) = text.split_once('\n').unzip();
        say(FAILURE, headline.unwrap_or(&text));
        rest.into_iter().for_each(note);
        if self.shell.session.in_transaction() && error.code() != Code::TransactionFailed {
            note("The transaction has been rolled back. End it with ROLLBACK.");
        }
    }
}

fn say(style: Style, line: &str) {
    let _ = writeln!(io::stderr(), "{}", Screen::of(io::stderr()).paint(style, &visible(line)));
}
