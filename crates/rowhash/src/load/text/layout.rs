//! Works out a delimited file's layout from its first records: the delimiter, any title, the header, the width.
//!
//! Invariant: unless told otherwise, the first record under the title is a header only if it looks like one, and
//! a row only if it looks like one. In doubt it is an error. A title that is skipped is mentioned.

use std::cmp::Reverse;

use rowhash_core::{Code, Error, Result, TableDef};
use rowhash_expr::input::{Dialect, Span, Splitter, from_text, line_breaks, not_utf8, quoted};

use super::spelling::{dates, numbers};
use crate::export::is_guarded;
use crate::load::{DecimalMark, FileFormat, LoadOptions, Source, bad_input, columns};

/// The second is read only if the first has too few records.
const OPENING_BYTES: [usize; 2] = [256 << 10, 64 << 20];
const RECORDS_SEEN: usize = 100;
const NO_HEADER_HINT: &str = "If the first line is a row and not a header, add --no-header.";

pub struct Layout {
    pub dialect: Dialect,
    /// One for each field of a row.
    pub names: Vec<String>,
    /// For each field, whether the header has no name for it. Spreadsheets write such columns, empty.
    pub are_unnamed: Vec<bool>,
    /// Whether the first records have every field in quotes, needed or not, so that `""` is how it writes NULL.
    pub quotes_all: bool,
    /// The offset and the line at which the rows start.
    pub start: (u64, u64),
    pub notes: Vec<String>,
}

/// A record that is not blank.
struct Row {
    /// Without the blanks around them.
    fields: Vec<String>,
    filled: usize,
    is_spaced: bool,
    is_sound: bool,
    is_all_quoted: bool,
    follows_blank: bool,
    /// Where it starts, and where the next record does.
    extent: (usize, usize),
}

/// The opening of the file, as one delimiter would divide it.
struct Reading {
    delimiter: u8,
    /// From the header or the first row on.
    rows: Vec<Row>,
    title: Option<Row>,
    names_the_table: bool,
}

impl Layout {
    pub fn of(
        source: &Source,
        format: FileFormat,
        table: Option<&TableDef>,
        options: &LoadOptions,
    ) -> Result<Self> {
        let (opening, is_whole, mut skipped) = opening(source, options)?;
        let line_at = |at: usize| 1 + line_breaks(&opening[..at]);
        let place = |at: usize| format!("{}, line {}", source.name, line_at(at));
        // Excel's way to name the delimiter.
        let mut told = options.delimiter;
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', named, b'\r' | b'\n', ..] = opening[skipped..]
            && named.is_ascii()
            && !b"\"\r\n".contains(&named)
        {
            (told, skipped) = (told.or(Some(named)), after_lines(&opening, skipped, 1));
        }
        let usual = match source.extension.as_str() {
            _ if format == FileFormat::Tsv => b'\t',
            "tbl" | "psv" => b'|',
            _ => b',',
        };
        let mut delimiters = vec![told.unwrap_or(usual)];
        delimiters.extend(b"\t;|,".iter().filter(|&&other| told.is_none() && other != usual));
        let read = |delimiter| {
            Reading::new(delimiter, rows(&opening, skipped, is_whole, delimiter, options), table, options)
        };
        let Reading { delimiter, rows, title, .. } =
            choose(delimiters.into_iter().map(read).collect(), table)
                .map_err(|it| it.within(&source.name))?;

        let has_header = match rows.first() {
            None if table.is_some() && options.header == Some(false) => false,
            None => return Err(bad_input("the file is empty").within(&source.name)),
            Some(first) => {
                let text = &opening[first.extent.0..first.extent.1];
                // UTF-16 without a byte-order mark is valid UTF-8, but for its many zero bytes.
                let flaw = if text.contains(&0) { Some(zero_bytes()) } else { not_utf8(text) };
                let flaw = flaw.filter(|_| options.header != Some(false) || text.contains(&0));
                flaw.map_or_else(|| is_header(first, table, options), Err)
                    .map_err(|it| it.within(place(first.extent.0)))?
            }
        };
        let (header, body) = rows.split_at(usize::from(has_header));
        let mut names = match (header.first(), table) {
            (Some(header), _) => header.fields.clone(),
            (None, Some(table)) => table.columns.iter().map(|column| column.name.clone()).collect(),
            (None, None) => (1..=body[0].fields.len()).map(numbered).collect(),
        };
        if let (None, None, "tbl") = (header.first(), table, source.extension.as_str()) {
            names.pop_if(|_| body[0].fields.last().is_some_and(String::is_empty));
        }
        names.resize(width(&names, body), String::new());
        let are_unnamed = Vec::from_iter(names.iter().map(String::is_empty));
        for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = numbered(position + 1);
        }

        let mut notes = Vec::new();
        if let Some(title) = &title {
            let (shown, first) =
                (quoted(title.fields.join(" ").trim().as_bytes()), line_at(rows[0].extent.0));
            notes.push(format!(
                "{} has a title, {shown}, so the lines above line {first} were skipped.",
                source.name
            ));
        }
        let is_divided =
            |row: &Row| row.fields[0].contains([',', ';', '|', '\t']) && !is_number_or_date(&row.fields[0]);
        if names.len() == 1
            && table.is_none()
            && told.is_none()
            && !body.is_empty()
            && body.iter().all(is_divided)
        {
            let hint = "If its first line is a title, add --skip 1.";
            notes.push(format!("{} has one column, since its header has no delimiter. {hint}", source.name));
        }
        if !has_header && options.header.is_none() {
            notes.push(format!("{} has no header, so its columns went in by position.", source.name));
        }
        // Only a header can show a blank after each delimiter, since a value may start with one.
        let dialect = Dialect {
            delimiter,
            quoted: !options.has_no_quoting,
            spaced: header.first().is_some_and(|it| it.is_spaced),
        };
        let start = header.first().map_or(skipped, |header| header.extent.1);
        let is_word =
            |field: &String| !field.is_empty() && field.chars().all(|c| c.is_alphanumeric() || c == '_');
        let quotes_all =
            rows.iter().all(|row| row.is_all_quoted) && rows.iter().flat_map(|row| &row.fields).any(is_word);
        Ok(Self { dialect, names, are_unnamed, quotes_all, start: (start as u64, line_at(start)), notes })
    }
}

fn numbered(number: usize) -> String {
    format!("column{number}")
}

/// The file's first bytes, whether they are all of it, and where the line after the skipped ones starts.
fn opening(source: &Source, options: &LoadOptions) -> Result<(Vec<u8>, bool, usize)> {
    let mut found = (Vec::new(), false, 0);
    for wanted in OPENING_BYTES {
        let opening = source.opening(source.reader()?, wanted)?;
        let (is_whole, start) = (opening.len() < wanted, after_lines(&opening, 0, options.skip.unwrap_or(0)));
        let is_enough = is_whole || rows(&opening, start, false, b',', options).len() > 2;
        found = (opening, is_whole, start);
        if is_enough {
            break;
        }
    }
    if !found.1 && rows(&found.0, found.2, false, b',', options).is_empty() {
        let message = format!("no record ends within the first {} MiB", OPENING_BYTES[1] >> 20);
        return Err(Error::new(Code::Limit, message)
            .hint("Look for a quote that is never closed.")
            .within(&source.name));
    }
    Ok(found)
}

fn after_lines(bytes: &[u8], start: usize, lines: u64) -> usize {
    let mut splitter =
        Splitter::new(&bytes[start..], Dialect { delimiter: b',', quoted: false, spaced: false });
    _ = (0..lines).try_for_each(|_| splitter.record(|_, _| {}).map(drop));
    start + splitter.position()
}

fn rows(opening: &[u8], start: usize, is_whole: bool, delimiter: u8, options: &LoadOptions) -> Vec<Row> {
    let dialect = Dialect { delimiter, quoted: !options.has_no_quoting, spaced: false };
    let (bytes, mut rows, mut follows_blank) = (&opening[start..], Vec::new(), false);
    let read = |splitter: &mut Splitter| {
        let mut spans = Vec::new();
        // A record of more fields than any table has is refused by its count.
        let record = splitter
            .record(|position, span| spans.extend((position <= 2 * TableDef::COLUMNS_MAX).then_some(span)))?;
        let text = |&span| String::from_utf8_lossy(splitter.text(span).unwrap_or_default()).into_owned();
        // A field that had escapes lies past the end.
        let is_quoted = |span: &Span| {
            !span.is_null()
                && bytes.get(span.start().wrapping_sub(1)).map_or(span.start() > 0, |&byte| byte == b'"')
        };
        Some((record, Vec::from_iter(spans.iter().map(text)), spans.iter().all(is_quoted)))
    };
    // Quotes after a blank are read as quotes here, in case the header turns out to be spaced.
    let mut splitter = Splitter::new(bytes, Dialect { spaced: delimiter != b' ', ..dialect });
    while rows.len() < RECORDS_SEEN
        && let Some((record, fields, is_all_quoted)) = read(&mut splitter)
        && (is_whole || splitter.position() < bytes.len())
    {
        let fields = Vec::from_iter(fields.iter().map(|field| field.trim().to_owned()));
        let filled = fields.iter().filter(|field| !field.is_empty()).count();
        let text = record.span.of(bytes).unwrap_or_default();
        let blanks = text.windows(2).filter(|pair| *pair == [delimiter, b' ']).count();
        let is_spaced = delimiter != b' '
            && fields.len() > 1
            && blanks == fields.len() - 1
            && !has_quoted_blank(text, delimiter);
        let (is_sound, extent) =
            (record.flaw.is_none(), (start + record.span.start(), start + splitter.position()));
        rows.extend((filled > 0).then_some(Row {
            fields,
            filled,
            is_spaced,
            is_sound,
            is_all_quoted,
            follows_blank,
            extent,
        }));
        follows_blank = filled == 0;
    }
    rows
}

/// Whether some delimiter outside quotes has no blank after it, so that those that have one are inside quotes.
fn has_quoted_blank(record: &[u8], delimiter: u8) -> bool {
    let mut bare = record.split(|&byte| byte == b'"').step_by(2);
    bare.any(|part| part.split(|&byte| byte == delimiter).skip(1).any(|after| !after.starts_with(b" ")))
}

impl Reading {
    fn new(delimiter: u8, mut rows: Vec<Row>, table: Option<&TableDef>, options: &LoadOptions) -> Self {
        // An export guards a column's name as it does a value.
        let fields = rows.iter_mut().flat_map(|row| &mut row.fields).filter(|_| !options.keeps_apostrophes);
        fields.filter(|field| is_guarded(field.as_bytes())).for_each(|field| _ = field.remove(0));
        let may_have_title = options.header != Some(false) && options.skip.is_none();
        let fullest_above = |at: usize| rows[..at].iter().map(|row| row.filled).max().unwrap_or(0);
        let names_table = |&at: &usize| {
            let (row, is_lenient) = (&rows[at], options.ignores_extra_columns);
            let matches =
                |table| columns::by_name(table, &row.fields, |at| is_lenient || row.fields[at].is_empty());
            table.is_some_and(|table| matches(table).is_ok_and(|sources| sources.iter().any(Option::is_some)))
                && (fullest_above(at) < row.filled
                    || row.follows_blank && table.is_some_and(|it| !is_row_of(it, &rows[0])))
        };
        let searched = if may_have_title { rows.len() } else { rows.len().min(1) };
        let named = (0..searched).find(names_table).filter(|_| options.header != Some(false));
        let first = named.unwrap_or_else(|| if may_have_title { title_rows(&rows) } else { 0 });
        let first = if named.is_none()
            && table.is_some_and(|it| rows.iter().take(first + 1).any(|row| is_row_of(it, row)))
        {
            0
        } else {
            first
        };
        let title = rows.drain(..first).next();
        Self { delimiter, rows, title, names_the_table: named.is_some() }
    }

    fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.fields.len())
    }

    /// The rows that are as wide as the first, but for a delimiter at their end.
    fn agreeing(&self) -> usize {
        let agrees = |row: &&Row| match row.fields.len().checked_sub(self.width()) {
            Some(0) => row.is_sound,
            Some(1) => row.is_sound && self.width() > 1 && row.fields[self.width()].is_empty(),
            _ => false,
        };
        self.rows.iter().filter(agrees).count()
    }
}

/// How many rows stand above the header. They have few fields, and are parted from it by an empty row, or padded to
/// its width as a spreadsheet would, or are single fields above three columns or above numbers or dates.
fn title_rows(rows: &[Row]) -> usize {
    let count = |width: usize| rows.iter().filter(|row| row.fields.len() == width).count();
    let Some(width) = rows.iter().map(|row| row.fields.len()).max_by_key(|&width| (count(width), width))
    else {
        return 0;
    };
    let full = rows.iter().filter(|row| row.fields.len() == width).map(|row| row.filled).max().unwrap_or(0);
    let Some(header) = rows.iter().position(|row| row.filled > (full / 2).max(2).min(full - 1)) else {
        return 0;
    };
    let has_values =
        rows[header + 1..].iter().any(|row| row.fields.iter().any(|field| is_number_or_date(field)));
    let is_title = |(at, row): (usize, &Row)| {
        let is_padded =
            row.fields.len() == width && 2 * row.filled <= full && !(width == 2 && row.fields[0].is_empty());
        rows[at + 1..=header].iter().any(|row| row.follows_blank)
            || is_padded
            || row.filled == 1 && (full > 2 || has_values)
    };
    let is_named =
        !rows[header].fields.iter().any(|field| is_number_or_date(field)) || rows[header].follows_blank;
    if is_named && rows[..header].iter().enumerate().all(is_title) { header } else { 0 }
}

/// The reading that names the table's columns, or else the one under which most rows agree. The first wins a tie.
fn choose(mut readings: Vec<Reading>, table: Option<&TableDef>) -> Result<Reading> {
    let merit = |reading: &Reading| {
        let values = || {
            reading.rows.iter().take(1).flat_map(|row| &row.fields).filter(|it| is_number_or_date(it)).count()
        };
        let fits = table.filter(|table| table.columns.len() == reading.width()).map(|_| values());
        (reading.names_the_table, reading.width() > 1, reading.agreeing(), fits)
    };
    readings.sort_by_cached_key(|reading| Reverse(merit(reading)));
    // Spreadsheets write .csv files with semicolons, and leave their commas unquoted. A table's
    // columns would show the wrong choice, but a new table takes whatever comes.
    if let (None, [best, next, ..]) = (table, &readings[..])
        && best.delimiter == b','
        && best.width() > 1
        && merit(best) == merit(next)
    {
        let message = format!("the delimiter could be ',' or {:?}", char::from(next.delimiter));
        return Err(bad_input(message).hint("Name it with --delimiter."));
    }
    Ok(readings.swap_remove(0))
}

/// That of `names`, unless most rows have more or fewer fields at their end that have no name and no value.
fn width(names: &[String], rows: &[Row]) -> usize {
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1);
    let is_padded =
        |row: &&Row| row.fields.len() >= named && row.fields.iter().skip(names.len()).all(String::is_empty);
    let count = |width: usize| rows.iter().filter(is_padded).filter(|row| row.fields.len() == width).count();
    let widths = rows.iter().filter(is_padded).map(|row| row.fields.len()).chain([names.len().max(1)]);
    widths.max_by_key(|&width| (count(width), width == names.len())).expect("it has the names' own")
}

fn is_header(first: &Row, table: Option<&TableDef>, options: &LoadOptions) -> Result<bool> {
    if first.filled > TableDef::COLUMNS_MAX {
        let message = format!("it has more fields than the {} columns of a table", TableDef::COLUMNS_MAX);
        return Err(Error::new(Code::Limit, message));
    }
    let is_spare = |at: usize| options.ignores_extra_columns || first.fields[at].is_empty();
    match (table, options.header) {
        (_, Some(false)) => Ok(false),
        _ if !first.is_sound => Err(bad_input("a quoted field is not closed, or has more text after its closing quote")),
        (Some(table), told) => match columns::by_name(table, &first.fields, is_spare) {
            Ok(sources) if sources.iter().any(Option::is_some) => Ok(true),
            _ if told.is_none() && is_row_of(table, first) => Ok(false),
            Err(error) if first.fields.iter().any(|name| columns::find(table, name).is_some()) => Err(error),
            other => {
                let error = other.err().unwrap_or(bad_input("the header names no column of the table"));
                Err(error.hint(format!("{NO_HEADER_HINT} If it is a title, add --skip.")))
            }
        },
        (None, told) => match first.fields.iter().find(|text| told.is_none() && is_number_or_date(text)) {
            Some(value) => Err(bad_input(format!("{} looks like a value, not a column's name", quoted(value.as_bytes())))
                .hint("Add --header if the first line names the columns, --no-header if it is a row, or --skip if it is a title.")),
            None => Ok(true),
        },
    }
}

/// Whether it has a field for each column, and some field is a value for a column that is not text, and so could
/// not be a name.
fn is_row_of(table: &TableDef, row: &Row) -> bool {
    row.fields.len() >= table.columns.len()
        && table.columns.iter().zip(&row.fields).any(|(column, text)| {
            let is_value =
                || from_text([Some(text.as_bytes())].into_iter(), column).is_ok_and(|it| !it.is_null(0));
            !column.data_type.is_text() && (is_number_or_date(text) || is_value())
        })
}

fn is_number_or_date(text: &str) -> bool {
    let is_number = |mark| numbers::rewrite(text, mark, &mut Vec::new()).is_some_and(|shape| !shape.is_code);
    is_number(DecimalMark::Point) || is_number(DecimalMark::Comma) || dates::parse(text).is_some()
}

fn zero_bytes() -> Error {
    bad_input("the file is not UTF-8 text: it has zero bytes")
        .hint("If it is UTF-16, add --encoding utf-16le or utf-16be.")
}
