//! Lays a result out as a table. At a terminal that is too narrow, long text wraps; if that is not enough, each row
//! becomes a list of titles and values.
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

/// Prints every value twice, the first time to measure it, and so holds no more than a row.
pub fn write(out: &mut dyn Write, result: &ResultSet, screen: Screen) -> io::Result<()> {
    let titles: Vec<_> = result.columns.iter().map(|(title, _)| Format::Table.title(title)).collect();
    let (mut widest, mut cell, mut line) = (vec![1; titles.len()], Cell::default(), Vec::new());
    let fill = |cell: &mut Cell, chunk: &[Vector], row: usize, column: usize| {
        cell.set(b"", if chunk[column].is_null(row) { screen.style(FAINT) } else { Style::new() });
        Format::Table.value(&mut cell.text, &chunk[column], row, result.columns[column].1);
    };
    for (chunk, row) in rows_of(result) {
        for (column, widest) in widest.iter_mut().enumerate() {
            fill(&mut cell, chunk, row, column);
            *widest = width(&cell.text).max(*widest);
        }
    }
    let range = |column: usize| {
        let (values, data_type) = (widest[column], result.columns[column].1);
        let wanted = values.max(width(&titles[column]));
        let unbroken = if data_type.is_text() || data_type.is_bytes() { 0 } else { values };
        (wanted.min(WRAPPED_MIN).max(unbroken), wanted)
    };
    let Some(widths) = fit(&Vec::from_iter((0..titles.len()).map(range)), screen.columns) else {
        let title_width =
            titles.iter().map(|title| width(title)).max().unwrap_or(0).min(screen.columns / 3).max(2);
        let widths = [title_width, screen.columns.saturating_sub(title_width + GAP).max(2)];
        let mut cells = widths.map(|width| Cell { width, ..Cell::default() });
        if result.is_empty() {
            let mut all = [Cell { width: screen.columns.max(2), ..Cell::default() }];
            all[0].set(&titles.join(&b", "[..]), screen.style(TITLE));
            return write_row(out, &mut all, &mut line);
        }
        for (number, (chunk, row)) in rows_of(result).enumerate() {
            let heading = format!("{:-<1$}", format!("-- row {} ", number + 1), screen.columns.min(40));
            writeln!(out, "{}", screen.paint(FAINT, &heading))?;
            for (column, title) in titles.iter().enumerate() {
                cells[0].set(title, screen.style(TITLE));
                fill(&mut cells[1], chunk, row, column);
                write_row(out, &mut cells, &mut line)?;
            }
        }
        return Ok(());
    };

    let columns = widths.into_iter().zip(&*result.columns);
    let mut cells = Vec::from_iter(columns.map(|(width, (_, of))| Cell {
        width,
        is_right: of.is_numeric(),
        ..Cell::default()
    }));
    cells.iter_mut().zip(&titles).for_each(|(cell, title)| cell.set(title, screen.style(TITLE)));
    write_row(out, &mut cells, &mut line)?;
    cells.iter_mut().for_each(|cell| cell.set(&vec![b'-'; cell.width], screen.style(FAINT)));
    write_row(out, &mut cells, &mut line)?;
    rows_of(result).try_for_each(|(chunk, row)| {
        cells.iter_mut().enumerate().for_each(|(column, cell)| fill(cell, chunk, row, column));
        write_row(out, &mut cells, &mut line)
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
