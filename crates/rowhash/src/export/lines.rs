//! Rows as CSV or JSON, for `--format` and for export.
//!
//! Invariant: a load gives back exactly what was written, and no text is written so that a spreadsheet would run it.

use std::collections::HashSet;
use std::io::{self, Write};

use rowhash_core::{DataType, Values, Vector};
use rowhash_engine::ResultSet;

use crate::text::plain;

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
    types: Vec<DataType>,
    /// What stands before each column's value.
    before: Vec<Vec<u8>>,
    has_rows: bool,
}

impl Lines {
    pub fn write_all(style: Style, out: &mut dyn Write, result: &ResultSet) -> io::Result<()> {
        let mut lines = Self::start(style, out, &result.columns)?;
        result.chunks.iter().try_for_each(|chunk| lines.write(out, chunk))?;
        lines.finish(out)
    }

    pub fn start(style: Style, out: &mut dyn Write, columns: &[(String, DataType)]) -> io::Result<Self> {
        let types = columns.iter().map(|&(_, data_type)| data_type).collect();
        let mut lines = Self { style, types, before: Vec::new(), has_rows: false };
        let written = |title: &String| {
            let mut text = Vec::new();
            lines.text(&mut text, title.as_bytes());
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
                let keys = distinct_titles(columns, str::to_owned).into_iter().enumerate();
                keys.map(|(at, key)| {
                    [if at == 0 { &b"{"[..] } else { b", " }, &written(&key), b": "].concat()
                })
                .collect()
            }
        };
        lines.before = before;
        Ok(lines)
    }

    pub fn write(&mut self, out: &mut dyn Write, chunk: &[Vector]) -> io::Result<()> {
        const BUFFER_BYTES: usize = 64 << 10;
        let may_mark = matches!(self.style, Style::Delimited { marks_null_rows: true, .. })
            && chunk.iter().all(|vector| vector.nulls.is_some());
        // Other programs read "" as NULL too, outside text.
        let marked = self.types.iter().position(|it| !it.is_text() && !it.is_bytes());
        let mark = marked.map_or((0, NULL_ROW), |column| (column, b"\"\""));
        let mut lines = Vec::new();
        for row in 0..chunk[0].len() {
            if self.style == Style::JsonList {
                lines.extend_from_slice(if self.has_rows { b",\n  " } else { b"[\n  " });
            }
            let is_marked = may_mark && chunk.iter().all(|vector| vector.is_null(row));
            for (column, (vector, &data_type)) in chunk.iter().zip(&self.types).enumerate() {
                lines.extend_from_slice(&self.before[column]);
                match is_marked && column == mark.0 {
                    true => lines.extend_from_slice(mark.1),
                    false => self.value(&mut lines, vector, row, data_type),
                }
            }
            lines.extend_from_slice(match self.style {
                Style::Delimited { .. } => b"\n",
                Style::JsonLines => b"}\n",
                Style::JsonList => b"}",
            });
            self.has_rows = true;
            if lines.len() >= BUFFER_BYTES {
                out.write_all(&lines)?;
                lines.clear();
            }
        }
        out.write_all(&lines)
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        match self.style {
            Style::JsonList => out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" }),
            _ => Ok(()),
        }
    }

    #[inline]
    fn value(&self, line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
        let is_json = !matches!(self.style, Style::Delimited { .. });
        match &vector.values {
            _ if vector.is_null(row) => line.extend_from_slice(if is_json { b"null" } else { b"" }),
            Values::Text(texts)
                if data_type.is_text() || data_type.is_bytes() && texts.get(row).is_empty() =>
            {
                self.text(line, texts.get(row));
            }
            Values::Bool(values) if is_json => {
                line.extend_from_slice(if values[row] { b"true" } else { b"false" })
            }
            _ if is_json && !data_type.is_numeric() => {
                line.push(b'"');
                plain(line, vector, row, data_type);
                line.push(b'"');
            }
            _ => plain(line, vector, row, data_type),
        }
    }

    /// Adds text to a line, so that it reads as that text and nothing more.
    #[inline]
    fn text(&self, line: &mut Vec<u8>, text: &[u8]) {
        let Style::Delimited { delimiter, guards_formulas, .. } = self.style else {
            return serde_json::to_writer(line, &String::from_utf8_lossy(text))
                .expect("a Vec takes any bytes");
        };
        let guard = (guards_formulas && is_formula(text)).then_some(b'\'');
        let is_special = |byte| (byte == delimiter) | (byte == b'"') | (byte == b'\r') | (byte == b'\n');
        // Quotes tell blank text from NULL and from an empty row.
        let is_blank = text.iter().all(|byte| matches!(byte, b' ' | b'\t' | 0x1A));
        if !is_blank && text != NULL_ROW && !text.iter().fold(false, |found, &byte| found | is_special(byte))
        {
            line.extend(guard);
            return line.extend_from_slice(text);
        }
        line.push(b'"');
        line.extend(guard);
        for part in text.split_inclusive(|&byte| byte == b'"') {
            line.extend_from_slice(part);
            line.extend(part.last().filter(|&&last| last == b'"'));
        }
        line.push(b'"');
    }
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
