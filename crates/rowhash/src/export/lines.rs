//! Rows as CSV or JSON, for `--format` and for export.
//!
//! Invariant: a load gives back exactly what was written, and no text is written so that a spreadsheet would run it.

mod layout;

use std::collections::HashSet;
use std::io::{self, Write};

use rowhash_core::{DataType, Vector};
use rowhash_engine::ResultSet;

use self::layout::Layout;
use super::crew::Crew;

/// Enough rows to repay a change of thread, and few enough to stay in its cache.
const STRETCH_BYTES: usize = 512 << 10;

/// Alone in a row's first field, it says that the row is NULL throughout and not empty.
pub const NULL_ROW: &[u8] = br"\N";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Delimited {
        delimiter: u8,
        /// Whether text such as `=1+1` gets an apostrophe in front.
        guards_formulas: bool,
        /// Whether a row of NULLs is told from the empty rows that a load skips.
        marks_null_rows: bool,
    },
    JsonLines,
    JsonList,
}

impl Style {
    pub const CSV: Self = Self::Delimited { delimiter: b',', guards_formulas: true, marks_null_rows: false };
}

/// Whether a spreadsheet would take text for a formula, if not for any apostrophes in front. A signed number is none.
fn is_formula(text: &[u8]) -> bool {
    match text[text.iter().take_while(|&&byte| byte == b'\'').count()..].trim_ascii_start() {
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || b".,".contains(byte)),
        [b'=' | b'@', ..] => true,
        _ => false,
    }
}

/// Whether text is as an export writes a formula. One that had apostrophes of its own got one more.
pub fn is_guarded(text: &[u8]) -> bool {
    text.starts_with(b"'") && is_formula(text)
}

/// Writes one result, a chunk at a time.
pub struct Lines {
    style: Style,
    crew: Crew<Vec<u8>>,
    has_rows: bool,
}

impl Lines {
    /// With no number of `threads` a large result gets one for each core.
    pub fn write_all(
        style: Style,
        out: &mut dyn Write,
        result: &ResultSet,
        threads: Option<usize>,
    ) -> io::Result<()> {
        let mut lines = Self::start(style, out, &result.columns, threads)?;
        result.chunks.iter().try_for_each(|chunk| lines.write(out, chunk.clone()))?;
        lines.finish(out)
    }

    pub fn start(
        style: Style,
        out: &mut dyn Write,
        columns: &[(String, DataType)],
        threads: Option<usize>,
    ) -> io::Result<Self> {
        let written = |title: &String| {
            let mut text = Vec::new();
            style.text(&mut text, title.as_bytes());
            text
        };
        let before = match style {
            Style::Delimited { delimiter, .. } => {
                out.write_all(
                    &Vec::from_iter(columns.iter().map(|(title, _)| written(title))).join(&delimiter),
                )?;
                out.write_all(b"\n")?;
                (0..columns.len()).map(|at| Vec::from_iter((at > 0).then_some(delimiter))).collect()
            }
            Style::JsonLines | Style::JsonList => {
                let start = if style == Style::JsonList { &b",\n  {"[..] } else { b"{" };
                let keys = distinct_titles(columns, str::to_owned).into_iter().enumerate();
                keys.map(|(at, key)| [if at == 0 { start } else { b", " }, &written(&key), b": "].concat())
                    .collect()
            }
        };
        let layout =
            Layout { style, types: columns.iter().map(|&(_, data_type)| data_type).collect(), before };
        let crew = Crew::new(threads, STRETCH_BYTES, move |chunks| Ok(layout.write(chunks)));
        Ok(Self { style, crew, has_rows: false })
    }

    pub fn write(&mut self, out: &mut dyn Write, chunk: Vec<Vector>) -> io::Result<()> {
        self.crew.push(chunk, &mut |lines| pass_on(self.style, &mut self.has_rows, lines, out))
    }

    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.crew.finish(&mut |lines| pass_on(self.style, &mut self.has_rows, lines, out))?;
        match self.style {
            Style::JsonList => out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" }),
            _ => Ok(()),
        }
    }
}

/// Each row of a JSON list starts with a comma, which for the first is the list's bracket.
fn pass_on(style: Style, has_rows: &mut bool, mut lines: Vec<u8>, out: &mut dyn Write) -> io::Result<()> {
    if let Some(first) = lines.first_mut()
        && !std::mem::replace(has_rows, true)
        && style == Style::JsonList
    {
        *first = b'[';
    }
    out.write_all(&lines)
}

/// The titles, of which each that repeats an earlier one's `key` gets a number. Readers keep only one of equal names.
pub fn distinct_titles(columns: &[(String, DataType)], key: fn(&str) -> String) -> Vec<String> {
    let (titles, mut taken) =
        (HashSet::<_>::from_iter(columns.iter().map(|(title, _)| key(title))), HashSet::new());
    let distinct = columns.iter().map(|(title, _)| {
        let numbered =
            (2..).map(|number| format!("{title}_{number}")).filter(|name| !titles.contains(&key(name)));
        let mut names = [title.clone()].into_iter().chain(numbered);
        names.find(|name| taken.insert(key(name))).expect("the numbers do not run out")
    });
    distinct.collect()
}
