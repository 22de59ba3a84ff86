//! Splits a chunk into records and fields. One vectorised pass finds every byte that can end a field, and
//! the rest looks only at those.
//!
//! Invariant: each record of the chunk is a row, a misfit or a blank line. The chunk's own bytes are never
//! changed: a field that has escapes is copied to after them.

use std::cell::OnceCell;

use memchr::{memchr, memchr_iter};
use rowhash_core::{Code, Error, Result, simd};

use super::{Chunk, Dialect, Fields, Span};

/// Lets a field near the end be read a word at a time.
const PADDING_BYTES: usize = 32;

/// A record that cannot be a row.
pub struct Misfit {
    pub line: u64,
    pub record: Vec<u8>,
    /// It does not name the line.
    pub error: Error,
}

/// A chunk's rows, each with the same count of fields. Their text is valid UTF-8.
pub struct Records {
    chunk: Chunk,
    /// Of the chunk's own bytes.
    length: usize,
    /// A column's fields start at each multiple of `stride`.
    spans: Vec<Span>,
    stride: usize,
    rows: Vec<Span>,
    breaks: OnceCell<Vec<u32>>,
    /// In the order of their lines.
    pub misfits: Vec<Misfit>,
    /// The records that have nothing but delimiters and blanks, and that are not rows.
    pub blank_lines: u64,
}

impl Records {
    /// A record of `columns` empty fields is a row of NULLs.
    pub fn split(chunk: Chunk, dialect: Dialect, columns: usize) -> Result<Self> {
        Self::split_by(chunk, dialect, columns, true)
    }

    /// Such a record is a row only if `keeps_empty`. The one error is a quote that is never closed.
    pub fn split_by(chunk: Chunk, dialect: Dialect, columns: usize, keeps_empty: bool) -> Result<Self> {
        let bytes = &chunk.bytes[..];
        let (mut splitter, is_utf8) = (Splitter::new(bytes, dialect), str::from_utf8(bytes).is_ok());
        let stride = splitter.marks.len() / columns + 1;
        let (mut spans, mut rows) = (vec![Span::NULL; stride * columns], Vec::with_capacity(stride));
        let (mut misfits, mut blank_lines, mut unclosed) = (Vec::new(), 0, None);
        loop {
            let row = rows.len();
            let record = splitter.record(|column, span| {
                if let Some(slot) = spans.get_mut(column * stride + row) {
                    *slot = span;
                }
            });
            let Some(Record { span, fields, flaw }) = record else { break };
            let text = span.of(bytes).unwrap_or_default();
            // DOS ends a file with Ctrl-Z.
            let is_filler = |&byte: &u8| byte == dialect.delimiter || matches!(byte, b' ' | b'\t' | 0x1A);
            match flaw {
                _ if (fields != columns || !keeps_empty) && text.iter().all(is_filler) => blank_lines += 1,
                Some(Flaw::Unclosed) => unclosed = Some(span),
                _ if !is_utf8 && let Some(error) = not_utf8(text) => misfits.push((span, error)),
                Some(Flaw::TextAfterQuote) => misfits.push((span, text_after_quote())),
                None if fields != columns => misfits.push((span, ragged(columns, fields, dialect.delimiter))),
                None => rows.push(span),
            }
        }
        let copies = splitter.copies;
        let records = Self { stride, blank_lines, ..Self::of(chunk, &copies, spans, rows, misfits) };
        match unclosed {
            Some(span) => Err(Error::new(Code::BadInput, "a quote is opened and never closed")
                .within(records.place(records.line_at(span.start())))),
            None => Ok(records),
        }
    }

    /// Records that another format has split. `spans` has all of one column's fields and then the next one's,
    /// and those past the chunk's end are in `copies`.
    pub fn of(
        mut chunk: Chunk,
        copies: &[u8],
        spans: Vec<Span>,
        rows: Vec<Span>,
        misfits: Vec<(Span, Error)>,
    ) -> Self {
        let (length, stride, breaks) = (chunk.bytes.len(), rows.len(), OnceCell::new());
        chunk.bytes.extend_from_slice(copies);
        chunk.bytes.extend_from_slice(&[0; PADDING_BYTES]);
        let records =
            Self { chunk, length, spans, stride, rows, breaks, misfits: Vec::new(), blank_lines: 0 };
        let misfits = misfits.into_iter().map(|(span, error)| Misfit {
            line: records.line_at(span.start()),
            record: span.of(&records.chunk.bytes).unwrap_or_default().into(),
            error,
        });
        Self { misfits: misfits.collect(), ..records }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn fields(&self, column: usize) -> Fields<'_> {
        Fields { bytes: &self.chunk.bytes, spans: &self.spans[column * self.stride..][..self.len()] }
    }

    pub fn replace(&mut self, column: usize, row: usize, span: Span) {
        self.spans[column * self.stride + row] = span;
    }

    /// A row as the file has it.
    pub fn record(&self, row: usize) -> &[u8] {
        self.rows[row].of(&self.chunk.bytes).unwrap_or_default()
    }

    /// The line on which a row starts.
    pub fn line(&self, row: usize) -> u64 {
        self.line_at(self.rows[row].start())
    }

    /// The line on which the chunk starts.
    pub fn first_line(&self) -> u64 {
        self.chunk.line
    }

    /// The line on which a field starts, or else its row.
    pub fn line_of_field(&self, column: usize, row: usize) -> u64 {
        match self.fields(column).spans[row] {
            span if span.is_null() || span.start() >= self.length => self.line(row),
            span => self.line_at(span.start()),
        }
    }

    /// The file and the line, for a message.
    pub fn place(&self, line: u64) -> String {
        format!("{} {line}", self.chunk.origin)
    }

    fn line_at(&self, at: usize) -> u64 {
        let bytes = &self.chunk.bytes[..self.length];
        let breaks = self.breaks.get_or_init(|| {
            let end = if memchr(b'\n', bytes).is_some() { b'\n' } else { b'\r' };
            memchr_iter(end, bytes).map(|at| at as u32).collect()
        });
        self.chunk.line + breaks.partition_point(|&end| (end as usize) < at) as u64
    }
}

/// Reads records of any length, one after another.
pub struct Splitter<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    /// The place of each delimiter, line break and quote, and then the end.
    marks: Vec<u32>,
    next_mark: usize,
    /// Where the next record starts.
    at: usize,
    copies: Vec<u8>,
}

pub struct Record {
    /// Without its line break.
    pub span: Span,
    pub fields: usize,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy)]
pub enum Flaw {
    Unclosed,
    TextAfterQuote,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        let (delimiter, quote) = (dialect.delimiter, if dialect.quoted { b'"' } else { b'\n' });
        let is_mark = move |byte| (byte == delimiter) | (byte == b'\n') | (byte == b'\r') | (byte == quote);
        let mut marks = simd::positions(&simd::map(bytes, is_mark));
        marks.push(bytes.len() as u32);
        Self { bytes, dialect, marks, next_mark: 0, at: 0, copies: Vec::new() }
    }

    /// Gives `take` each field of the next record, with its position. An empty field without quotes is NULL.
    #[inline(always)]
    pub fn record(&mut self, mut take: impl FnMut(usize, Span)) -> Option<Record> {
        let (bytes, start, Dialect { delimiter, spaced, quoted }) = (self.bytes, self.at, self.dialect);
        if start >= bytes.len() {
            return None;
        }
        let (mut at, mut mark, mut fields, mut flaw) = (start, self.next_mark, 0, None);
        loop {
            let mut end = self.marks[mark] as usize;
            let mut span = if end == at { Span::NULL } else { Span::new(at, end) };
            let mut ending = bytes.get(end).copied().unwrap_or(b'\n');
            if ending == b'"' && quoted {
                (span, mark) = self.field_with_quote(at, mark, &mut flaw);
                end = self.marks[mark] as usize;
                ending = bytes.get(end).copied().unwrap_or(b'\n');
            }
            take(fields, span);
            (fields, mark, at) = (fields + 1, mark + 1, end + 1);
            if ending != delimiter {
                let is_pair = usize::from(ending == b'\r' && bytes.get(at) == Some(&b'\n'));
                (self.at, self.next_mark) = (at + is_pair, mark + is_pair);
                return Some(Record { span: Span::new(start, end), fields, flaw });
            }
            if spaced && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
        }
    }

    /// The field that starts at `at` and whose first quote is at `mark`, and the mark that ends it.
    #[inline]
    fn field_with_quote(&mut self, at: usize, mut mark: usize, flaw: &mut Option<Flaw>) -> (Span, usize) {
        let (bytes, marks) = (self.bytes, &self.marks[..]);
        let is_quote = |mark: usize| bytes.get(marks[mark] as usize) == Some(&b'"');
        let past_quotes = |mark: usize| (mark..).find(|&mark| !is_quote(mark)).expect("the end is no quote");
        if marks[mark] as usize != at {
            mark = past_quotes(mark);
            return (Span::new(at, marks[mark] as usize), mark);
        }
        let mut has_escapes = false;
        let closing = loop {
            let Some(found) = (mark + 1..marks.len()).find(|&mark| is_quote(mark)) else {
                *flaw = Some(Flaw::Unclosed);
                return (Span::new(at + 1, bytes.len()), marks.len() - 1);
            };
            mark = found + 1;
            if bytes.get(marks[found] as usize + 1) != Some(&b'"') {
                break marks[found] as usize;
            }
            has_escapes = true;
        };
        mark = past_quotes(mark);
        if bytes[closing + 1..marks[mark] as usize].iter().any(|&byte| byte != b' ') {
            *flaw = Some(Flaw::TextAfterQuote);
        }
        if !has_escapes {
            return (Span::new(at + 1, closing), mark);
        }
        self.copies.push(b'"');
        let start = bytes.len() + self.copies.len();
        let parts = bytes[at + 1..closing].split_inclusive(|&byte| byte == b'"');
        parts.step_by(2).for_each(|part| self.copies.extend_from_slice(part));
        (Span::new(start, bytes.len() + self.copies.len()), mark)
    }

    /// The text of a field that it has given. `None` is NULL.
    pub fn text(&self, span: Span) -> Option<&[u8]> {
        match span.start().checked_sub(self.bytes.len()) {
            Some(start) if !span.is_null() => Some(&self.copies[start..][..span.len()]),
            _ => span.of(self.bytes),
        }
    }

    /// Where the next record starts.
    pub fn position(&self) -> usize {
        self.at.min(self.bytes.len())
    }
}

/// The error for text that is not UTF-8.
#[cold]
pub fn not_utf8(text: &[u8]) -> Option<Error> {
    let byte = text[str::from_utf8(text).err()?.valid_up_to()];
    let error =
        Error::new(Code::BadInput, format!("the file is not UTF-8 text: it has the byte {byte:#04X}"));
    Some(error.hint("Name its encoding, as in --encoding windows-1252, or save it as UTF-8."))
}

#[cold]
fn text_after_quote() -> Error {
    Error::new(Code::BadInput, "a quoted field has more text after its closing quote")
        .hint("Close each quoted field, and double any quote inside it.")
}

#[cold]
fn ragged(wanted: usize, found: usize, delimiter: u8) -> Error {
    Error::new(Code::BadInput, format!("expected {wanted} fields and found {found}"))
        .hint(format!("Check the delimiter, and quote values that contain {:?}.", char::from(delimiter)))
}
