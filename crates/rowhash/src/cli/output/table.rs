//! Lays a result out as a table. At a terminal that is too narrow, long text wraps; if that is not enough, the columns
//! are printed in groups, or a single row as a list of titles and values.
//!
//! Invariant: no value is cut, and no number is broken over two lines while the terminal could hold it.

use std::io::{self, Write};

use anstyle::Style;
use rowhash::{ResultSet, Vector};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Format, rows_of};
use crate::cli::screen::Screen;

const GAP: usize = 2;
/// Text and titles are not wrapped to less.
const WRAPPED_MIN: usize = 12;
/// The groups of columns take turns with so many rows.
const PAGE_ROWS: usize = 25;
const TITLE: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();

/// One column of the line being written.
#[derive(Default)]
struct Cell {
    width: usize,
    is_right: bool,
    text: Vec<u8>,
    style: Style,
    /// How much of `text` earlier lines have taken.
    written: usize,
}

struct Table<'a> {
    result: &'a ResultSet,
    screen: Screen,
    titles: Vec<Vec<u8>>,
    /// For each column, the least width that it can do with, and the width that it wants.
    ranges: Vec<(usize, usize)>,
}

type Row<'a> = (&'a [Vector], usize);

/// Prints every value twice, the first time to measure it, and so holds no more than a row.
pub fn write(out: &mut dyn Write, result: &ResultSet, screen: Screen) -> io::Result<()> {
    let (table, all) = (Table::measured(result, screen), Vec::from_iter(0..result.columns.len()));
    if let Some(widths) = fit(&table.ranges, screen.columns) {
        return table.write_columns(out, &all, &widths, rows_of(result));
    }
    let Some(groups) = table.groups().filter(|_| result.len() != 1) else { return table.write_lists(out) };
    let mut rows = rows_of(result).peekable();
    loop {
        let page = Vec::from_iter(rows.by_ref().take(PAGE_ROWS));
        for (number, (columns, widths)) in groups.iter().enumerate() {
            table.write_columns(out, columns, widths, page.iter().copied())?;
            if number + 1 == groups.len() && rows.peek().is_none() {
                return Ok(());
            }
            writeln!(out)?;
        }
    }
}

impl<'a> Table<'a> {
    fn measured(result: &'a ResultSet, screen: Screen) -> Self {
        let titles = Vec::from_iter(result.columns.iter().map(|(title, _)| Format::Table.title(title)));
        let (mut widest, mut cell) = (vec![1; titles.len()], Cell::default());
        let table = Self { result, screen, titles, ranges: Vec::new() };
        for row in rows_of(result) {
            for (column, widest) in widest.iter_mut().enumerate() {
                table.fill(&mut cell, row, column);
                *widest = width(&cell.text).max(*widest);
            }
        }
        let range = |(column, values): (usize, usize)| {
            let (wanted, data_type) = (values.max(width(&table.titles[column])), result.columns[column].1);
            let unbroken = if data_type.is_text() || data_type.is_bytes() { 0 } else { values };
            (wanted.min(WRAPPED_MIN).max(unbroken), wanted)
        };
        Self { ranges: widest.into_iter().enumerate().map(range).collect(), ..table }
    }

    fn fill(&self, cell: &mut Cell, (chunk, row): Row, column: usize) {
        cell.set(b"", if chunk[column].is_null(row) { self.screen.style(FAINT) } else { Style::new() });
        Format::Table.value(&mut cell.text, &chunk[column], row, self.result.columns[column].1);
    }

    /// Columns that fit side by side, with their widths. Each group starts with the first, which tells the rows apart.
    fn groups(&self) -> Option<Vec<(Vec<usize>, Vec<usize>)>> {
        let room = self.screen.columns;
        let widths = |columns: &[usize]| {
            let roomy = |&column: &usize| {
                let (least, wanted) = self.ranges[column];
                ((room / 3).clamp(least, wanted), wanted)
            };
            fit(&Vec::from_iter(columns.iter().map(roomy)), room)
        };
        let mut groups = vec![vec![0]];
        for column in 1..self.ranges.len() {
            let last = groups.last_mut()?;
            last.push(column);
            if widths(last).is_none() {
                last.pop();
                groups.push(vec![0, column]);
            }
        }
        groups.into_iter().map(|columns| widths(&columns).map(|widths| (columns, widths))).collect()
    }

    fn write_columns(
        &self,
        out: &mut dyn Write,
        columns: &[usize],
        widths: &[usize],
        mut rows: impl Iterator<Item = Row<'a>>,
    ) -> io::Result<()> {
        let title = |(&column, &width): (&usize, &usize)| Cell {
            width,
            is_right: self.result.columns[column].1.is_numeric(),
            text: self.titles[column].clone(),
            style: self.screen.style(TITLE),
            written: 0,
        };
        let (mut cells, mut line) = (Vec::from_iter(columns.iter().zip(widths).map(title)), Vec::new());
        write_row(out, &mut cells, &mut line)?;
        cells.iter_mut().for_each(|cell| cell.set(&vec![b'-'; cell.width], self.screen.style(FAINT)));
        write_row(out, &mut cells, &mut line)?;
        rows.try_for_each(|row| {
            cells.iter_mut().zip(columns).for_each(|(cell, &column)| self.fill(cell, row, column));
            write_row(out, &mut cells, &mut line)
        })
    }

    /// Each row as a list of titles and values.
    fn write_lists(&self, out: &mut dyn Write) -> io::Result<()> {
        let (room, mut line) = (self.screen.columns, Vec::new());
        let titles = self.titles.iter().map(|title| width(title)).max().unwrap_or(0).min(room / 3).max(2);
        let mut cells =
            [titles, room.saturating_sub(titles + GAP).max(2)].map(|width| Cell { width, ..Cell::default() });
        for (number, row) in rows_of(self.result).enumerate() {
            if number > 0 {
                writeln!(out)?;
            }
            for (column, title) in self.titles.iter().enumerate() {
                cells[0].set(title, self.screen.style(TITLE));
                self.fill(&mut cells[1], row, column);
                write_row(out, &mut cells, &mut line)?;
            }
        }
        Ok(())
    }
}

/// The steps of EXPLAIN, which come wrapped for a wider terminal, wrapped anew.
pub fn write_steps(out: &mut dyn Write, result: &ResultSet, screen: Screen) -> io::Result<()> {
    let (table, mut cell) = (Table::measured(result, screen), Cell::default());
    if table.ranges[0].1 <= screen.columns {
        return write(out, result, screen);
    }
    let mut steps = Vec::<[Vec<u8>; 2]>::new();
    for row in rows_of(result) {
        table.fill(&mut cell, row, 0);
        let line = cell.text.trim_ascii_start();
        let (first, rest) = line.split_at(line.iter().position(|&byte| byte == b' ').unwrap_or(0));
        match steps.last_mut() {
            Some([_, text]) if cell.text.starts_with(b"     ") => text.extend([b" ", line].concat()),
            _ if first == b"->" || first.ends_with(b")") => {
                steps.push([first.into(), rest.trim_ascii_start().into()])
            }
            _ => steps.push([Vec::new(), line.into()]),
        }
    }
    let marks = steps.iter().map(|[mark, _]| mark.len()).max().unwrap_or(0).max(1);
    let room = screen.columns.saturating_sub(marks + GAP).max(2);
    let mut cells =
        [(marks, true), (room, false)].map(|(width, is_right)| Cell { width, is_right, ..Cell::default() });
    steps.iter().try_for_each(|step| {
        cells.iter_mut().zip(step).for_each(|(cell, text)| cell.set(text, Style::new()));
        write_row(out, &mut cells, &mut Vec::new())
    })
}

/// A width for each column, between the least that it can do with and what it wants. The widest give way first.
fn fit(ranges: &[(usize, usize)], room: usize) -> Option<Vec<usize>> {
    let capped = |cap: usize| ranges.iter().map(move |&(least, wanted)| cap.clamp(least, wanted));
    let fits = |cap: usize| capped(cap).sum::<usize>() + GAP * (ranges.len() - 1) <= room;
    let widest = ranges.iter().map(|&(_, wanted)| wanted).max()?;
    (1..=widest.min(room)).rev().find(|&cap| fits(cap)).map(|cap| capped(cap).collect())
}

fn width(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { String::from_utf8_lossy(text).width() }
}

impl Cell {
    fn set(&mut self, text: &[u8], style: Style) {
        self.text.clear();
        self.text.extend_from_slice(text);
        (self.style, self.written) = (style, 0);
    }

    /// How many bytes of what is left go on this line. It breaks after a blank, if there is one far enough along.
    fn piece(&self) -> usize {
        let rest = &self.text[self.written..];
        if rest.len() <= self.width || self.written == 0 && width(rest) <= self.width {
            return rest.len();
        }
        let (mut used, mut after_blank) = (0, None);
        for (at, character) in rest.utf8_chunks().next().map_or("", |chunk| chunk.valid()).char_indices() {
            used += character.width().unwrap_or(0);
            if used > self.width && at > 0 {
                return after_blank.unwrap_or(at);
            }
            if character == ' ' && used > self.width / 2 {
                after_blank = Some(at + 1);
            }
        }
        rest.len()
    }
}

/// Takes as many lines as its cells need.
fn write_row(out: &mut dyn Write, cells: &mut [Cell], line: &mut Vec<u8>) -> io::Result<()> {
    loop {
        line.clear();
        // Blanks are written only in front of a value, so that no line ends with padding.
        let mut blanks = 0;
        for cell in &mut *cells {
            let piece = &cell.text[cell.written..][..cell.piece()];
            let spare = cell.width.saturating_sub(width(piece));
            let (before, after) = if cell.is_right { (spare, 0) } else { (0, spare) };
            blanks += before;
            if !piece.is_empty() {
                line.resize(line.len() + std::mem::take(&mut blanks), b' ');
                if cell.style.is_plain() {
                    line.extend_from_slice(piece);
                } else {
                    write!(line, "{0}{1}{0:#}", cell.style, String::from_utf8_lossy(piece))?;
                }
            }
            blanks += after + GAP;
            cell.written += piece.len();
        }
        line.push(b'\n');
        out.write_all(line)?;
        if cells.iter().all(|cell| cell.written == cell.text.len()) {
            return Ok(());
        }
    }
}
