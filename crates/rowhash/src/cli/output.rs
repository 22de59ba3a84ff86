//! Prints results.
//!
//! Invariant: a value is never taken for part of the format. CSV and JSON give back exactly what was
//! stored; a table and Markdown show control characters as escapes.

mod table;

use std::collections::HashSet;
use std::io::{self, Write};

use clap::ValueEnum;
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
    pub fn write(self, out: &mut dyn Write, result: &ResultSet, follows: bool) -> io::Result<()> {
        if follows && matches!(self, Self::Table | Self::Markdown) {
            out.write_all(b"\n")?;
        }
        match self {
            Self::Table if matches!(&*result.columns, [(title, of)] if title == "Request Text" && of.is_text()) => {
                definition(out, result)
            }
            Self::Table => table::write(out, result, Screen::of(io::stdout())),
            Self::Csv => csv(out, result),
            Self::Json => json(out, result),
            Self::Markdown => markdown(out, result),
        }
    }

    /// Adds one value to a line.
    #[inline]
    fn value(self, line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
        match (&vector.values, self) {
            (_, Self::Csv) if vector.is_null(row) => {}
            (_, Self::Json) if vector.is_null(row) => line.extend_from_slice(b"null"),
            _ if vector.is_null(row) => line.extend_from_slice(b"NULL"),
            (Values::Text(texts), Self::Csv) if data_type.is_bytes() && texts.get(row).is_empty() => {
                self.text(line, b"")
            }
            (Values::Text(texts), _) if data_type.is_text() => self.text(line, texts.get(row)),
            (Values::Bool(values), Self::Json) => {
                line.extend_from_slice(if values[row] { b"true" } else { b"false" })
            }
            (_, Self::Json) if !data_type.is_numeric() => {
                line.push(b'"');
                plain(line, vector, row, data_type);
                line.push(b'"');
            }
            _ => plain(line, vector, row, data_type),
        }
    }

    /// Adds text to a line, so that it reads as that text and nothing more.
    fn text(self, line: &mut Vec<u8>, text: &[u8]) {
        let has =
            |is_special: fn(u8) -> bool| text.iter().fold(false, |found, &byte| found | is_special(byte));
        let decoded = || String::from_utf8_lossy(text);
        match self {
            // Quotes tell the empty string from NULL.
            Self::Csv if text.is_empty() || has(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) => {
                line.push(b'"');
                for part in text.split_inclusive(|&byte| byte == b'"') {
                    line.extend_from_slice(part);
                    line.extend(part.last().filter(|&&last| last == b'"'));
                }
                line.push(b'"');
            }
            Self::Table if has(|byte| !(b' '..=b'~').contains(&byte)) => {
                line.extend(visible(&decoded()).bytes())
            }
            Self::Csv | Self::Table => line.extend_from_slice(text),
            Self::Json => serde_json::to_writer(line, &decoded()).expect("a Vec takes any bytes"),
            Self::Markdown => {
                for byte in visible(&decoded()).bytes() {
                    line.extend(br"\`*_[]<>|&~$".contains(&byte).then_some(b'\\'));
                    line.push(byte);
                }
            }
        }
    }

    fn title(self, title: &str) -> Vec<u8> {
        let mut shown = Vec::new();
        self.text(&mut shown, title.as_bytes());
        shown
    }

    /// Writes each row's values, with what `before` has for its column in front of each.
    fn rows(
        self,
        out: &mut dyn Write,
        result: &ResultSet,
        before: &[Vec<u8>],
        ends: [&[u8]; 2],
    ) -> io::Result<()> {
        let (mut line, mut left) = (Vec::new(), result.len());
        for (chunk, row) in rows_of(result) {
            line.clear();
            for ((vector, (_, data_type)), before) in chunk.iter().zip(&*result.columns).zip(before) {
                line.extend_from_slice(before);
                self.value(&mut line, vector, row, *data_type);
            }
            left -= 1;
            line.extend_from_slice(ends[usize::from(left == 0)]);
            out.write_all(&line)?;
        }
        Ok(())
    }

    /// Writes the titles, then `rule`, then the rows, for a format that only separates its values.
    fn separated(
        self,
        out: &mut dyn Write,
        result: &ResultSet,
        [start, between, end]: [&[u8]; 3],
        rule: &str,
    ) -> io::Result<()> {
        let titles: Vec<_> = result.columns.iter().map(|(title, _)| self.title(title)).collect();
        out.write_all(&[start, &titles.join(between), end, rule.as_bytes()].concat())?;
        let mut before = vec![between.to_vec(); titles.len()];
        before[0] = start.to_vec();
        self.rows(out, result, &before, [end; 2])
    }
}

fn rows_of(result: &ResultSet) -> impl Iterator<Item = (&[Vector], usize)> {
    result.chunks.iter().flat_map(|chunk| (0..chunk[0].len()).map(move |row| (&chunk[..], row)))
}

fn csv(out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
    Format::Csv.separated(out, result, [b"", b",", b"\n"], "")
}

fn markdown(out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
    let rule =
        result.columns.iter().map(|(_, data_type)| if data_type.is_numeric() { "| --: " } else { "| --- " });
    Format::Markdown.separated(out, result, [b"| ", b" | ", b" |\n"], &(rule.collect::<String>() + "|\n"))
}

/// A list of objects. A repeated title gets a number, because parsers keep only one of equal keys.
fn json(out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
    let titles: HashSet<&String> = result.columns.iter().map(|(title, _)| title).collect();
    let (mut keys, mut before) = (HashSet::new(), Vec::new());
    for (title, _) in &*result.columns {
        let numbered = (2..).map(|number| format!("{title}_{number}")).filter(|key| !titles.contains(key));
        let key = [title.clone()].into_iter().chain(numbered).find(|key| keys.insert(key.clone()));
        let key = Format::Json.title(&key.expect("the numbers do not run out"));
        before.push([if before.is_empty() { &b"  {"[..] } else { b", " }, &key, b": "].concat());
    }
    out.write_all(if result.is_empty() { b"[" } else { b"[\n" })?;
    Format::Json.rows(out, result, &before, [b"},\n", b"}\n"])?;
    out.write_all(b"]\n")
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
