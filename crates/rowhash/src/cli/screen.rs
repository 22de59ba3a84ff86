//! What is known of the terminal.
//!
//! Invariant: no escape sequence goes to a pipe, a file or a dumb terminal, and no colour anywhere under NO_COLOR.

use std::io::IsTerminal;
use std::os::fd::AsFd;

use anstyle::Style;

#[derive(Clone, Copy)]
pub struct Screen {
    pub columns: usize,
    /// It takes escape sequences.
    pub is_smart: bool,
    has_colour: bool,
}

impl Screen {
    /// A pipe or a file.
    const NONE: Self = Self { columns: usize::MAX, is_smart: false, has_colour: false };

    pub fn of(stream: impl AsFd + IsTerminal) -> Self {
        if !stream.is_terminal() {
            return Self::NONE;
        }
        let columns = terminal_size::terminal_size_of(stream).map_or(usize::MAX, |(width, _)| width.0.into());
        let is_smart = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            columns,
            is_smart,
            has_colour: is_smart && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
        }
    }

    /// `style`, if the terminal takes any.
    pub fn style(self, style: Style) -> Style {
        if self.has_colour { style } else { Style::new() }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        let style = self.style(style);
        format!("{style}{text}{style:#}")
    }
}
