//! Prints results.
//!
//! Invariant: a value is never taken for part of the format. CSV and JSON are written as an export writes them;
//! a table and Markdown show control characters as escapes.

mod table;

use std::io::{self, Write};

use clap::ValueEnum;
use rowhash::export::{Lines, Style};
use rowhash::text::plain;
use rowhash::{DataType, ResultSet, Values, Vector};

use super::screen::Screen;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Markdown,
}

impl Format {
    /// `follows` says that another result was printed before this one.
    pub fn write(
        self,
        out: &mut dyn Write,
        result: &ResultSet,
        follows: bool,
        threads: Option<usize>,
    ) -> io::Result<()> {
        if follows && matches!(self, Self::Table | Self::Markdown) {
            out.write_all(b"\n")?;
        }
        match self {
            Self::Table if matches!(&*result.columns, [(title, of)] if title == "Request Text" && of.is_text()) => {
                definition(out, result)
            }
            Self::Table if matches!(&*result.columns, [(title, of)] if title == "Explanation" && of.is_text()) => {
                table::write_steps(out, result, Screen::of(io::stdout()))
            }
            Self::Table => table::write(out, result, Screen::of(io::stdout())),
            Self::Csv => Lines::write_all(Style::CSV, out, result, threads),
            Self::Json => Lines::write_all(Style::JsonList, out, result, threads),
            Self::Markdown => markdown(out, result),
        }
    }

    /// Adds one value to a line.
    #[inline]
    fn value(self, line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
        match &vector.values {
            _ if vector.is_null(row) => line.extend_from_slice(b"NULL"),
            Values::Text(texts) if data_type.is_text() => self.text(line, texts.get(row)),
            _ => plain(line, vector, row, data_type),
        }
    }

    /// Adds text to a line, so that it reads as that text and nothing more.
    fn text(self, line: &mut Vec<u8>, text: &[u8]) {
        let has =
            |is_special: fn(u8) -> bool| text.iter().fold(false, |found, &byte| found | is_special(byte));
        let decoded = || String::from_utf8_lossy(text);
        match self {
            Self::Table if has(|byte| !(b' '..=b'~').contains(&byte)) => {
                line.extend(visible(&decoded()).bytes())
            }
            Self::Markdown => {
                for byte in visible(&decoded()).bytes() {
                    line.extend(br"\`*_[]<>|&~$".contains(&byte).then_some(b'\\'));
                    line.push(byte);
                }
            }
            _ => line.extend_from_slice(text),
        }
    }

    fn title(self, title: &str) -> Vec<u8> {
        let mut shown = Vec::new();
        self.text(&mut shown, title.as_bytes());
        shown
    }
}

fn rows_of(result: &ResultSet) -> impl Iterator<Item = (&[Vector], usize)> {
    result.chunks.iter().flat_map(|chunk| (0..chunk[0].len()).map(move |row| (&chunk[..], row)))
}

fn markdown(out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
    let rule =
        result.columns.iter().map(|(_, data_type)| if data_type.is_numeric() { "| --: " } else { "| --- " });
    let titles = Vec::from_iter(result.columns.iter().map(|(title, _)| Format::Markdown.title(title)));
    out.write_all(
        &[b"| ", &titles.join(&b" | "[..])[..], b" |\n", String::from_iter(rule).as_bytes(), b"|\n"].concat(),
    )?;
    let mut line = Vec::new();
    rows_of(result).try_for_each(|(chunk, row)| {
        line.clear();
        for (vector, (_, data_type)) in chunk.iter().zip(&*result.columns) {
            line.extend_from_slice(b"| ");
            Format::Markdown.value(&mut line, vector, row, *data_type);
            line.push(b' ');
        }
        line.extend_from_slice(b"|\n");
        out.write_all(&line)
    })
}

/// The text of SHOW, which is meant to be run again, so it keeps its lines and has no heading.
fn definition(out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
    for (chunk, row) in rows_of(result) {
        for line in chunk[0].value(row).display(result.columns[0].1).to_string().lines() {
            writeln!(out, "{}", line.split('\t').map(visible).collect::<Vec<_>>().join("\t"))?;
        }
    }
    Ok(())
}

/// Escapes the characters that would move a terminal's cursor, or reverse the text after them.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
