//! Cuts the client's data into pieces that threads can read apart.
//!
//! Invariant: each piece starts where a row starts, however the data was split into messages. Only the last
//! piece has the data's last byte.

use memchr::{memchr_iter, memrchr2};
use rowhash_core::{Code, Error};
use rowhash_expr::input::line_breaks;

use super::options::{Format, Options};
use super::{Fault, tuples};

/// Small enough that a piece stays in cache, and that a short request does not wait long for a thread.
const PIECE_BYTES: usize = 1 << 20;
pub const ROW_BYTES_MAX: usize = 16 << 20;

pub struct Piece {
    pub bytes: Vec<u8>,
    /// The number of the line on which it starts. In binary data each row counts as a line.
    pub line: u64,
    pub is_first: bool,
    pub is_last: bool,
}

pub struct Cutter<'a> {
    options: &'a Options,
    columns: usize,
    /// What has not been handed out.
    pub rest: Piece,
    /// The length at which to look for a row's end again.
    wanted_bytes: usize,
}

impl<'a> Cutter<'a> {
    pub fn new(options: &'a Options, columns: usize) -> Self {
        let rest = Piece { bytes: Vec::new(), line: 1, is_first: true, is_last: true };
        Self { options, columns, rest, wanted_bytes: PIECE_BYTES }
    }

    /// A fault's place is in [`Self::rest`].
    pub fn add(&mut self, data: &[u8]) -> Result<Option<Piece>, Fault> {
        self.rest.bytes.extend_from_slice(data);
        let Piece { bytes, line, is_first, .. } = &self.rest;
        if bytes.len() < self.wanted_bytes {
            return Ok(None);
        }
        let (end, lines) = match self.options.format {
            Format::Binary => tuples::whole_rows(&bytes[..bytes.len() - 1], self.columns, *is_first)?,
            _ => last_row_end(bytes, self.options).map_or((0, 0), |end| (end, line_breaks(&bytes[..end]))),
        };
        if end == 0 && bytes.len() > ROW_BYTES_MAX {
            let error =
                Error::new(Code::Limit, format!("the row is longer than {} MiB", ROW_BYTES_MAX >> 20));
            let hint = "Look for a quote that is never closed, and check the FORMAT.";
            return Err(Fault { error: error.hint(hint), offset: 0, column: None });
        }
        if end == 0 {
            // Doubling keeps the time linear when a row is longer than a piece.
            self.wanted_bytes = (2 * bytes.len()).min(ROW_BYTES_MAX + 1);
            return Ok(None);
        }
        let mut rest = Piece {
            bytes: Vec::with_capacity(PIECE_BYTES / 4 * 5),
            line: line + lines,
            is_first: false,
            is_last: true,
        };
        rest.bytes.extend_from_slice(&bytes[end..]);
        let mut piece = std::mem::replace(&mut self.rest, rest);
        piece.bytes.truncate(end);
        (piece.is_last, self.wanted_bytes) = (false, PIECE_BYTES);
        Ok(Some(piece))
    }
}

/// The place after the last line break that ends a row and is not the last byte.
fn last_row_end(bytes: &[u8], options: &Options) -> Option<usize> {
    let &Options { format, quote, escape, .. } = options;
    let ends_line = |at: usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes[at + 1] != b'\n';
    let mut at = bytes.len() - 1;
    if format == Format::Csv && escape != quote {
        let (mut is_quoted, mut is_escaped, mut end) = (false, false, None);
        for (at, &byte) in bytes[..at].iter().enumerate() {
            is_quoted ^= byte == quote && !is_escaped;
            is_escaped = is_quoted && byte == escape && !is_escaped;
            end = if !is_quoted && ends_line(at) { Some(at + 1) } else { end };
        }
        return end;
    }
    // Each quote opens or closes, so a line break is inside quotes if their count before it is odd.
    let count_quotes = |bytes| if format == Format::Csv { memchr_iter(quote, bytes).count() } else { 0 };
    let mut quotes = count_quotes(&bytes[..at]);
    loop {
        let found = memrchr2(b'\n', b'\r', &bytes[..at])?;
        (quotes, at) = (quotes - count_quotes(&bytes[found..at]), found);
        let backslashes = || bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        if ends_line(at) && (if format == Format::Csv { quotes } else { backslashes() }) % 2 == 0 {
            return Some(at + 1);
        }
    }
}
