//! Lays out one result as lines, a chunk of rows at a time.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::SystemTime;

use rowhash::{ResultSet, Vector};
use rowhash_core::calendar::Civil;
use rowhash_core::vector::Texts;
use rowhash_core::{Code, Error, Result};

use super::cells::Cells;
use super::style::{Style, titled};
use crate::cli::output::visible;

/// A line after a fold starts this much further in than the one before.
const FOLD_INDENT: usize = 2;

pub struct Report {
    style: Rc<Style>,
    columns: Vec<Column>,
    /// Those that are shown.
    shown: Vec<usize>,
    heading: String,
    /// What centres it.
    margin: usize,
    /// Control characters are written as escapes, for a terminal.
    escapes: bool,
    rows_max: u64,
    /// Also those that are not shown.
    pub rows: u64,
    /// Whether WIDTH has cut anything but blanks and dashes.
    pub is_cut: bool,
    page: usize,
    lines_on_page: usize,
    /// The last row's values, if anything depends on them. `None` is NULL.
    last: Vec<Option<String>>,
    remembers: bool,
    line: Line,
}

struct Column {
    cells: Cells,
    titles: Vec<String>,
    width: usize,
}

/// Blanks are added only when something follows them, so a wide column costs no more than its text.
#[derive(Default)]
struct Line {
    text: String,
    /// In characters, with and without the blanks that are owed.
    end: usize,
    written: usize,
}

impl Line {
    fn add(&mut self, text: &str, width: usize, is_left: bool) {
        let text = text.trim_end_matches(' ');
        let length = if text.is_ascii() { text.len() } else { text.chars().count() };
        let start = if is_left { self.end } else { self.end + width.saturating_sub(length) };
        if length > 0 {
            self.text.extend(std::iter::repeat_n(' ', start - self.written));
            self.text.push_str(text);
            self.written = start + length;
        }
        self.end += width.max(length);
    }
}

/// The first so many characters.
fn cut(text: &str, characters: usize) -> &str {
    match text.len() <= characters {
        true => text,
        false => text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end]),
    }
}

pub fn unwritable(cause: io::Error) -> Error {
    Error::new(Code::Io, format!("cannot write the report: {cause}"))
}

impl Report {
    pub fn new(
        style: &Rc<Style>,
        result: &ResultSet,
        request: &str,
        rows_max: u64,
        escapes: bool,
    ) -> Result<Self> {
        let columns = result.columns.iter().zip(result.formats.iter()).map(|((title, data_type), format)| {
            let cells = Cells::new(*data_type, format.as_deref())?;
            let titles = Vec::from_iter(title.split("//").filter(|_| !title.is_empty()).map(visible));
            let widest =
                titles.iter().map(|title| title.chars().count()).max().filter(|_| !style.has_side_titles);
            Ok(Column { width: cells.width.max(widest.unwrap_or(0)), cells, titles })
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let all = 0..columns.len().min(style.columns_max);
        let shown = Vec::from_iter(all.filter(|&position| !style.omitted.has(position)));
        let separator = style.separator.chars().count();
        let width =
            shown.iter().map(|&at| columns[at].width + separator).sum::<usize>().saturating_sub(separator);
        let is_centred =
            style.has_pages && !style.has_side_titles && !shown.iter().any(|&at| style.folded.has(at));
        let watched = [&style.suppressed, &style.skips_line, &style.skips_two, &style.underlined];
        let request =
            || Vec::from_iter(request.split_whitespace()).join(" ").replace("||", "| |").replace("//", "/");
        Ok(Self {
            heading: style
                .heading
                .clone()
                .unwrap_or_else(|| titled(cut(&request(), style.width.saturating_sub(20).min(60)))),
            margin: if is_centred { style.width.saturating_sub(width) / 2 } else { 0 },
            remembers: style.has_pages || (0..columns.len()).any(|at| watched.iter().any(|it| it.has(at))),
            last: vec![None; columns.len()],
            rows_max: rows_max.min(style.rows_max),
            style: style.clone(),
            columns,
            shown,
            escapes,
            rows: 0,
            is_cut: false,
            page: 0,
            lines_on_page: 0,
            line: Line::default(),
        })
    }

    pub fn add(&mut self, chunk: &[Vector], out: &mut dyn Write) -> Result<()> {
        let count = chunk[0].len();
        let wanted = self.rows_max.saturating_sub(self.rows).min(count as u64) as usize;
        self.rows += count as u64;
        if wanted == 0 {
            return Ok(());
        }
        let texts = self.columns.iter_mut().zip(chunk).map(|(column, values)| column.cells.texts(values));
        let (texts, mut values) = (texts.collect::<Result<Vec<Texts>>>()?, Vec::with_capacity(chunk.len()));
        for row in 0..wanted {
            let cells = texts.iter().zip(chunk).zip(&self.columns);
            values.clear();
            values.extend(cells.map(|((texts, vector), column)| {
                let text = (!vector.is_null(row)).then(|| str::from_utf8(texts.get(row)).unwrap_or_default());
                text.map(|text| if column.cells.is_text { cut(text, column.cells.width) } else { text })
            }));
            self.row(&values, out).map_err(unwritable)?;
        }
        Ok(())
    }

    pub fn finish(&mut self, out: &mut dyn Write) -> Result<()> {
        if self.page > 0 { self.end_page(out).map_err(unwritable) } else { Ok(()) }
    }

    fn row(&mut self, values: &[Option<&str>], out: &mut dyn Write) -> io::Result<()> {
        let style = self.style.clone();
        let mut has_changed = Vec::<bool>::new();
        if self.remembers {
            has_changed.extend(values.iter().zip(&self.last).map(|(new, old)| *new != old.as_deref()));
        }
        let breaks = |columns: &super::style::Columns| {
            (0..has_changed.len()).any(|at| has_changed[at] && columns.has(at))
        };
        let footing = if style.footing.is_empty() { 0 } else { style.footing.split("//").count() + 1 };
        let is_full = self.lines_on_page + footing >= style.page_lines || breaks(&style.breaks_page);
        let starts_page = self.page == 0 || style.has_pages && is_full;
        if self.page > 0 && starts_page {
            self.end_page(out)?;
        } else if self.page > 0 {
            if breaks(&style.underlined) {
                self.dashes(out)?;
            }
            let blanks = if breaks(&style.skips_two) { 2 } else { usize::from(breaks(&style.skips_line)) };
            (0..blanks).try_for_each(|_| self.end_line(out).map(drop))?;
        }
        if self.remembers {
            self.last = values.iter().map(|value| value.map(String::from)).collect();
        }
        if starts_page {
            self.start_page(out)?;
        }
        let is_repeated =
            |at: usize| !starts_page && has_changed.get(at) == Some(&false) && style.suppressed.has(at);
        let value = |at: usize| if is_repeated(at) { "" } else { values[at].unwrap_or(&style.null) };
        self.is_cut |= self.lay_out(&style.separator, value, out)?;
        Ok(())
    }

    /// Writes one text for each column, and says whether any was cut.
    fn lay_out<'t>(
        &mut self,
        separator: &str,
        text: impl Fn(usize) -> &'t str,
        out: &mut dyn Write,
    ) -> io::Result<bool> {
        let (style, mut indent, mut is_cut) = (self.style.clone(), self.margin, false);
        let side_title = |column: &Column| column.titles.join(" ");
        let is_list = style.has_side_titles && self.shown.iter().all(|&at| style.folded.has(at));
        let side_widths =
            self.shown.iter().filter(|_| is_list).map(|&at| side_title(&self.columns[at]).chars().count());
        let side_width = side_widths.max().unwrap_or(0);
        self.line.end = indent;
        for place in 0..self.shown.len() {
            let (at, column) = (self.shown[place], &self.columns[self.shown[place]]);
            if style.has_side_titles {
                self.line.add(&side_title(column), side_width, false);
                self.line.end += 1;
            }
            match self.escapes {
                true => self.line.add(&visible(text(at)), column.width, column.cells.is_text),
                false => self.line.add(text(at), column.width, column.cells.is_text),
            }
            if place + 1 < self.shown.len() && style.folded.has(at) {
                is_cut |= self.end_line(out)?;
                indent += if is_list { 0 } else { FOLD_INDENT };
                self.line.end = indent;
            } else if place + 1 < self.shown.len() {
                self.line.add(separator, separator.chars().count(), true);
            }
        }
        Ok(self.end_line(out)? || is_cut)
    }

    fn dashes(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let dashes = Vec::from_iter(self.columns.iter().map(|column| "-".repeat(column.width)));
        self.lay_out(&" ".repeat(self.style.separator.chars().count()), |at| &dashes[at], out).map(drop)
    }

    fn start_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let style = self.style.clone();
        (self.page, self.lines_on_page) = (self.page + 1, 0);
        if style.has_pages && !self.heading.is_empty() {
            self.banner(&self.heading.clone(), out)?;
            self.end_line(out)?;
        }
        let titles = Vec::from_iter(self.columns.iter().map(|column| column.titles.clone()));
        let height = self.shown.iter().map(|&at| titles[at].len()).max().filter(|_| !style.has_side_titles);
        let height = height.unwrap_or(0);
        for line in 0..height {
            // Titles stand on the dashes.
            let title =
                |at: usize| (line + titles[at].len()).checked_sub(height).map_or("", |own| &*titles[at][own]);
            self.lay_out(&style.separator, title, out)?;
        }
        if height > 0 && style.has_dashes { self.dashes(out) } else { Ok(()) }
    }

    fn end_page(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if !self.style.has_pages || self.style.footing.is_empty() {
            return Ok(());
        }
        self.end_line(out)?;
        self.banner(&self.style.clone().footing, out)
    }

    /// A heading or footing: `//` breaks its lines, and `||` divides one into a left, a centre and a right.
    fn banner(&mut self, banner: &str, out: &mut dyn Write) -> io::Result<()> {
        let width = self.style.width;
        for line in banner.split("//") {
            let parts = Vec::from_iter(line.splitn(3, "||").map(|part| self.substituted(part)));
            let centre = usize::from(parts.len() > 1);
            for (at, part) in parts.iter().enumerate() {
                let room = width.saturating_sub(part.chars().count());
                let start = if at < centre {
                    0
                } else if at == centre {
                    room / 2
                } else {
                    room
                };
                self.line.end = self.line.end.max(start);
                self.line.add(part, 0, true);
            }
            self.end_line(out)?;
        }
        Ok(())
    }

    /// With the date and time in UTC, the page's number and columns' values in place of their names.
    fn substituted(&self, text: &str) -> String {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let Civil { year, month, day } = Civil::of((seconds / 86_400) as i32);
        let mut parts = text.split('&');
        let mut done = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            let column =
                part[..digits].parse::<usize>().ok().and_then(|it| self.last.get(it.checked_sub(1)?));
            let (value, length) = match (&*part.get(..4).unwrap_or_default().to_ascii_uppercase(), column) {
                ("DATE", _) => (format!("{:02}/{month:02}/{day:02}", year % 100), 4),
                ("TIME", _) => (format!("{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60), 4),
                ("PAGE", _) => (format!("{:5}", self.page), 4),
                (_, Some(value)) => (visible(value.as_deref().unwrap_or(&self.style.null).trim()), digits),
                (_, None) => ("&".into(), 0),
            };
            done.extend([value.as_str(), &part[length..]]);
        }
        done
    }

    /// Says whether WIDTH has cut it.
    fn end_line(&mut self, out: &mut dyn Write) -> io::Result<bool> {
        let kept = cut(&self.line.text, self.style.width);
        let is_cut = kept.len() < self.line.text.len();
        out.write_all(kept.trim_end_matches(' ').as_bytes())?;
        out.write_all(b"\n")?;
        self.line.text.clear();
        (self.line.end, self.line.written, self.lines_on_page) = (0, 0, self.lines_on_page + 1);
        Ok(is_cut)
    }
}
