//! Cuts a delimited file into chunks that threads can parse apart.
//!
//! Invariant: each chunk starts where a record starts. Whether a line break is inside quotes depends
//! on all that came before, so this one pass is sequential. It looks only at quotes.

use std::io::Read;
use std::path::Path;

use memchr::{memchr, memrchr2};
use rowhash_core::{Code, Error, Result};
use rowhash_expr::input::line_breaks;

/// Small enough that a chunk and its fields stay in cache while each column is converted.
pub const CHUNK_BYTES: usize = 1 << 20;
const RECORD_BYTES_MAX: usize = 64 << 20;

/// What stands between fields.
#[derive(Clone, Copy)]
pub struct Separator {
    pub delimiter: u8,
    /// Whether a blank after the delimiter belongs to it, as in `1, Ada`.
    pub spaced: bool,
}

/// Whole records.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The number of the line on which it starts.
    pub line: u64,
}

pub struct Chunks<'a, R> {
    path: &'a Path,
    /// `None` after the end or an error.
    reader: Option<R>,
    separator: Separator,
    /// What was read past the end of the last chunk.
    rest: Chunk,
}

impl<'a, R: Read> Chunks<'a, R> {
    /// `reader` is at the start of a record, on this line.
    pub fn new(path: &'a Path, reader: R, separator: Separator, line: u64) -> Self {
        Self { path, reader: Some(reader), separator, rest: Chunk { bytes: Vec::new(), line } }
    }

    fn read(&mut self, mut reader: R) -> Result<Chunk> {
        let (mut bytes, line) = (std::mem::take(&mut self.rest.bytes), self.rest.line);
        while bytes.len() < RECORD_BYTES_MAX {
            // Doubling keeps the time linear when a record is longer than a chunk.
            let wanted = bytes.len().max(CHUNK_BYTES);
            bytes.reserve(wanted);
            let read = reader.by_ref().take(wanted as u64).read_to_end(&mut bytes);
            if read.map_err(|cause| Error::io("read", self.path, &cause))? < wanted {
                return Ok(Chunk { bytes, line });
            }
            if let Some(end) = last_record_end(&bytes, self.separator) {
                self.rest = Chunk { bytes: bytes.split_off(end), line: line + line_breaks(&bytes) };
                self.reader = Some(reader);
                return Ok(Chunk { bytes, line });
            }
        }
        Err(Error::new(Code::Limit, format!("the record is longer than {} MiB", RECORD_BYTES_MAX >> 20))
            .hint("Look for a quote that is never closed.")
            .within(format!("{}, line {line}", self.path.display())))
    }
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reader.take().map(|reader| self.read(reader))
    }
}

/// The place after the last line break that is outside quotes.
fn last_record_end(bytes: &[u8], Separator { delimiter, spaced }: Separator) -> Option<usize> {
    // A final CR may be half of a CRLF.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let (mut at, mut end) = (0, None);
    loop {
        let quote = memchr(b'"', &bytes[at..]).map_or(bytes.len(), |found| at + found);
        end = memrchr2(b'\n', b'\r', &bytes[at..quote]).map(|found| at + found + 1).or(end);
        if quote == bytes.len() {
            return end;
        }
        // Inside an unquoted field a quote is an ordinary character, as in 5" pipe.
        let opens = match bytes[..quote] {
            [] | [.., b'\n' | b'\r'] => true,
            [.., before, b' '] if spaced => before == delimiter,
            [.., before] => before == delimiter,
        };
        at = match if opens { closing_quote(bytes, quote) } else { Some(quote) } {
            Some(last) => last + 1,
            None => return end,
        };
    }
}

/// The place of the quote that closes the one at `opening`. A doubled quote stands for itself.
#[inline]
pub fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
