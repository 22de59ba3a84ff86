//! Cuts a stream of text into chunks that threads can split apart.
//!
//! Invariant: each chunk starts where a record starts. Whether a line break is inside quotes depends
//! on all that came before, so this one pass is sequential. It looks only at quotes.

use std::io::Read;
use std::sync::Arc;

use memchr::{memchr, memrchr2};
use rowhash_core::{Code, Error, Result, simd};

use super::line_breaks;

/// Small enough that a chunk and its fields stay in cache while each column is converted.
const CHUNK_BYTES: usize = 512 << 10;
/// For the copies of fields that had escapes, which go after a chunk's own bytes.
const SPARE_BYTES: usize = 4 << 10;
const RECORD_BYTES_MAX: usize = 64 << 20;

/// How records are written. They end with LF, CRLF or CR.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a field may be quoted, as in RFC 4180.
    pub quoted: bool,
    /// Whether a blank after the delimiter belongs to it, as in `1, Ada`.
    pub spaced: bool,
}

/// Whole records.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The number of the line on which it starts.
    pub line: u64,
    /// What messages put before a line's number, such as `orders.csv, line`.
    pub origin: Arc<str>,
}

pub struct Chunks<R> {
    /// `None` after the end or an error.
    reader: Option<R>,
    dialect: Dialect,
    /// What was read past the end of the last chunk.
    rest: Chunk,
}

impl<R: Read> Chunks<R> {
    /// `reader` is at the start of a record, on this line. `origin` is as a [`Chunk`] has it.
    pub fn new(origin: &str, reader: R, dialect: Dialect, line: u64) -> Self {
        Self { reader: Some(reader), dialect, rest: Chunk { bytes: Vec::new(), line, origin: origin.into() } }
    }

    fn read(&mut self, mut reader: R) -> Result<Chunk> {
        let (mut bytes, line) = (std::mem::take(&mut self.rest.bytes), self.rest.line);
        let origin = self.rest.origin.clone();
        while bytes.len() < RECORD_BYTES_MAX {
            // Doubling keeps the time linear when a record is longer than a chunk.
            let wanted = bytes.len().max(CHUNK_BYTES);
            bytes.reserve(wanted + SPARE_BYTES);
            let read = reader.by_ref().take(wanted as u64).read_to_end(&mut bytes).map_err(|cause| {
                let place = format!("{origin} {}", line + line_breaks(&bytes));
                Error::new(Code::Io, format!("cannot read on: {cause}")).within(place)
            })?;
            if read < wanted {
                return Ok(Chunk { bytes, line, origin });
            }
            if let Some(end) = last_record_end(&bytes, self.dialect) {
                self.rest.bytes = bytes.split_off(end);
                self.rest.line += line_breaks(&bytes);
                self.reader = Some(reader);
                return Ok(Chunk { bytes, line, origin });
            }
        }
        Err(Error::new(Code::Limit, format!("the record is longer than {} MiB", RECORD_BYTES_MAX >> 20))
            .hint("Look for a quote that is never closed.")
            .within(format!("{origin} {line}")))
    }
}

/// Even an empty stream is one chunk.
impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reader.take().map(|reader| self.read(reader))
    }
}

/// The place after the last line break that is outside quotes.
fn last_record_end(bytes: &[u8], dialect: Dialect) -> Option<usize> {
    // A final CR may be half of a CRLF.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let has_quotes = dialect.quoted && memchr(b'"', bytes).is_some();
    let quoted = if has_quotes { quoted_stretches(bytes, dialect) } else { Vec::new() };
    let mut end = bytes.len();
    for &(opening, after) in quoted.iter().rev().chain(&[(0, 0)]) {
        if let Some(found) = memrchr2(b'\n', b'\r', &bytes[after as usize..end]) {
            return Some(after as usize + found + 1);
        }
        end = opening as usize;
    }
    None
}

/// Where each quoted field starts and ends. The last may run to the end of `bytes`.
fn quoted_stretches(bytes: &[u8], Dialect { delimiter, spaced, .. }: Dialect) -> Vec<(u32, u32)> {
    let mut quotes = simd::positions(&simd::map(bytes, |byte| byte == b'"')).into_iter();
    let mut stretches = Vec::<(u32, u32)>::with_capacity(quotes.len() / 2 + 1);
    while let Some(quote) = quotes.next() {
        // A doubled quote closes a stretch and opens the next. In an unquoted field a quote is an
        // ordinary character, as in 5" pipe.
        let opens = match bytes[..quote as usize] {
            [] | [.., b'\n' | b'\r'] => true,
            [.., b'"'] => stretches.last().is_some_and(|&(_, after)| after == quote),
            [.., before, b' '] if spaced => before == delimiter,
            [.., before] => before == delimiter,
        };
        if opens {
            stretches.push((quote, quotes.next().map_or(bytes.len() as u32, |closing| closing + 1)));
        }
    }
    stretches
}
