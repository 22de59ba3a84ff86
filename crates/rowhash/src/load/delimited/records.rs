//! Splits a chunk into records and fields, as RFC 4180 has them.
//!
//! Fields stay in the chunk. Undoing a doubled quote shortens a field in place and leaves every line
//! break inside it, so a field's place still gives its line.

use std::path::Path;

use memchr::memchr;
use rowhash_core::{Error, Result};
use rowhash_expr::input::{find_any, line_breaks};

use super::chunks::{Chunk, Separator, closing_quote};
use crate::load::bad_input;

/// A stretch of the chunk.
#[derive(Clone, Copy)]
pub struct Field {
    start: u32,
    /// `NULL` if the field is empty and has no quotes.
    len: u32,
}

impl Field {
    const NULL: u32 = u32::MAX;

    pub fn is_null(self) -> bool {
        self.len == Self::NULL
    }
}

pub struct Records<'a> {
    path: &'a Path,
    chunk: Chunk,
    pub separator: Separator,
    /// Where the next record starts.
    at: usize,
}

impl<'a> Records<'a> {
    pub fn new(path: &'a Path, chunk: Chunk, separator: Separator) -> Result<Self> {
        let records = Self { path, chunk, separator, at: 0 };
        let bytes = &records.chunk.bytes;
        match str::from_utf8(bytes) {
            Ok(_) => Ok(records),
            Err(cause) => Err(records.not_utf8(cause.valid_up_to())),
        }
    }

    /// Replaces `fields` with the next record's, or returns false at the end. A blank line is a
    /// record of one NULL.
    #[inline]
    pub fn read(&mut self, fields: &mut Vec<Field>) -> Result<bool> {
        fields.clear();
        let (mut at, Separator { delimiter, spaced }) = (self.at, self.separator);
        if at >= self.chunk.bytes.len() {
            return Ok(false);
        }
        loop {
            let end = if self.chunk.bytes.get(at) == Some(&b'"') {
                self.read_quoted(at, fields)?
            } else {
                let end = find_any(&self.chunk.bytes, at, [delimiter, b'\n', b'\r']);
                fields.push(Field {
                    start: at as u32,
                    len: if end == at { Field::NULL } else { (end - at) as u32 },
                });
                end
            };
            match self.chunk.bytes[end..] {
                [byte, b' ', ..] if spaced && byte == delimiter => at = end + 2,
                [byte, ..] if byte == delimiter => at = end + 1,
                [b'\r' | b'\n', ..] | [] => {
                    self.at = end + 1 + usize::from(self.chunk.bytes[end..].starts_with(b"\r\n"));
                    return Ok(true);
                }
                _ => return Err(self.text_after_quote(fields[fields.len() - 1], end)),
            }
        }
    }

    /// Adds the field that opens at `at`, and returns the place after its closing quote.
    fn read_quoted(&mut self, at: usize, fields: &mut Vec<Field>) -> Result<usize> {
        let Some(close) = closing_quote(&self.chunk.bytes, at) else {
            return Err(bad_input("a quote is opened and never closed").within(self.place_of(at)));
        };
        let text = &mut self.chunk.bytes[at + 1..close];
        let (mut from, mut len) = memchr(b'"', text).map_or((text.len(), text.len()), |first| (first, first));
        while let Some(&byte) = text.get(from) {
            text[len] = byte;
            len += 1;
            from += 1 + usize::from(byte == b'"');
        }
        text[len..].fill(b'"');
        fields.push(Field { start: at as u32 + 1, len: len as u32 });
        Ok(close + 1)
    }

    /// `None` is NULL.
    #[inline]
    pub fn text(&self, field: Field) -> Option<&[u8]> {
        (!field.is_null()).then(|| &self.chunk.bytes[field.start as usize..][..field.len as usize])
    }

    /// Whether a record is a line with nothing on it but blanks.
    pub fn is_blank(&self, record: &[Field]) -> bool {
        matches!(record, &[only] if self.text(only).is_none_or(|text| text.trim_ascii().is_empty()))
    }

    /// The offset and the line at which the next record starts.
    pub fn position(&self) -> (usize, u64) {
        let at = self.at.min(self.chunk.bytes.len());
        (at, self.line_of(at))
    }

    /// The file and the line on which a field starts, for a message.
    pub fn place(&self, field: Field) -> String {
        self.place_of(field.start as usize)
    }

    fn place_of(&self, at: usize) -> String {
        format!("{}, line {}", self.path.display(), self.line_of(at))
    }

    fn line_of(&self, at: usize) -> u64 {
        self.chunk.line + line_breaks(&self.chunk.bytes[..at])
    }

    /// UTF-16 without a byte-order mark is valid UTF-8, but for its many zero bytes.
    pub fn refuse_zero_bytes(&self) -> Result<()> {
        memchr(0, &self.chunk.bytes[..self.position().0]).map_or(Ok(()), |at| Err(self.not_utf8(at)))
    }

    fn not_utf8(&self, at: usize) -> Error {
        bad_input(format!("the file is not UTF-8 text: it has the byte {:#04X}", self.chunk.bytes[at]))
            .hint("Save the file as UTF-8, or convert it with iconv.")
            .within(self.place_of(at))
    }

    #[cold]
    fn text_after_quote(&self, field: Field, at: usize) -> Error {
        bad_input(format!(
            "a quoted field has more text after its closing quote, on line {}",
            self.line_of(at)
        ))
        .hint("Close each quoted field, and double any quote inside it.")
        .within(self.place(field))
    }
}
