//! COPY TO STDOUT.
//!
//! Invariant: each CopyData has one row, as drivers expect, and COPY FROM with the same options reads the
//! same values back.

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use rowhash_core::{DataType, Result, Vector};

use super::delimited::ESCAPES;
use super::encoding::{BYTE_ORDER_MARK, Encoding};
use super::options::{Format, Header, Options};
use super::tuples;
use crate::values::{Encoder, Output, tuple};
use crate::wire::Wire;

const COPY_DATA: u8 = b'd';
/// How much is written between chances to flush.
const STRETCH_BYTES: usize = 64 << 10;

/// `fetch` gives the next rows, as a vector for each column.
pub fn rows(
    columns: &[(String, DataType)],
    options: &Options,
    wire: &mut Wire,
    mut fetch: impl FnMut() -> Result<Option<Vec<Vector>>>,
) -> Result<u64> {
    let (is_binary, mut lines) = (options.format == Format::Binary, Lines::new(columns, options)?);
    let mut next = fetch()?;
    let formats = vec![is_binary.into(); columns.len()];
    wire.send(Backend::CopyOutResponse(CopyOutResponse::new(
        is_binary.into(),
        columns.len() as i16,
        formats,
    )))?;
    if options.header != Header::Absent {
        lines.header(columns, &mut Output::new(wire.buffer()))?;
    }
    // The binary format's header shares a message with what follows it.
    let (mut header, mut count) = (Some(tuples::HEADER), 0);
    while let Some(chunk) = next {
        let mut rows = 0..chunk[0].len();
        let encoders = Encoder::for_chunk(columns, |_| is_binary, &chunk, rows.clone())?;
        count += rows.len() as u64;
        while !rows.is_empty() {
            let mut out = Output::new(wire.buffer());
            let limit = out.position() + STRETCH_BYTES;
            while out.position() < limit
                && let Some(row) = rows.next()
            {
                if !is_binary {
                    lines.row(&encoders, row, &mut out)?;
                    continue;
                }
                out.message(COPY_DATA, |out| {
                    header.take().into_iter().for_each(|header| out.put(header));
                    tuple(&encoders, row, out);
                });
            }
            drop(out);
            wire.flush_if_full()?;
        }
        next = fetch()?;
    }
    if is_binary {
        Output::new(wire.buffer())
            .message(COPY_DATA, |out| out.put(&[header.unwrap_or_default(), &tuples::END].concat()));
    }
    wire.send(Backend::CopyDone(CopyDone::new()))?;
    Ok(count)
}

/// Writes text or CSV. A value is written as it is, and again in the rare case that it needs quotes or escapes.
struct Lines<'a> {
    options: &'a Options,
    /// For each column.
    cares: Vec<Care>,
    is_special: [bool; 256],
    scratch: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    /// No value of its type needs any.
    None,
    IfNeeded,
    Always,
}

impl<'a> Lines<'a> {
    fn new(columns: &[(String, DataType)], options: &'a Options) -> Result<Self> {
        let mut is_special = [false; 256];
        let special = match options.format {
            Format::Csv => vec![options.quote, b'\n', b'\r'],
            _ => ESCAPES.iter().map(|it| it.1).chain([b'\\', 0]).collect(),
        };
        special.into_iter().chain([options.delimiter]).for_each(|byte| is_special[usize::from(byte)] = true);
        let is_in_values = |byte: &u8| byte.is_ascii_alphanumeric() || b" +-.:".contains(byte);
        let could_clash =
            [options.delimiter, options.quote].iter().chain(options.null.first()).any(is_in_values);
        let forced = options.force_quote.among(&Vec::from_iter(columns.iter().map(|(name, _)| &**name)))?;
        let cares = columns.iter().zip(forced).map(|((_, data_type), is_forced)| match is_forced {
            true => Care::Always,
            false if could_clash || data_type.is_text() || data_type.is_bytes() => Care::IfNeeded,
            false => Care::None,
        });
        Ok(Self { options, cares: cares.collect(), is_special, scratch: Vec::new() })
    }

    fn header(&mut self, columns: &[(String, DataType)], out: &mut Output) -> Result<()> {
        self.line(out, |lines, column, out| {
            let start = out.position();
            out.put(columns[column].0.as_bytes());
            lines.protect(start, Care::IfNeeded, out);
        })
    }

    #[inline(always)]
    fn row(&mut self, encoders: &[Encoder], row: usize, out: &mut Output) -> Result<()> {
        self.line(
            out,
            #[inline(always)]
            |lines, column, out| {
                let (encoder, care, start) = (&encoders[column], lines.cares[column], out.position());
                if encoder.is_null(row) {
                    return out.put(&lines.options.null);
                }
                encoder.write(row, out);
                if care != Care::None {
                    lines.protect(start, care, out);
                }
            },
        )
    }

    #[inline(always)]
    fn line(&mut self, out: &mut Output, field: impl Fn(&mut Self, usize, &mut Output)) -> Result<()> {
        let (start, count, mut encoded) = (out.position(), self.cares.len(), Ok(()));
        out.message(
            COPY_DATA,
            #[inline(always)]
            |out| {
                let body = out.position();
                for column in 0..count {
                    field(self, column, out);
                    out.push(if column + 1 < count { self.options.delimiter } else { b'\n' });
                }
                if self.options.encoding != Encoding::Utf8 && !out.since(body).is_ascii() {
                    self.scratch.clear();
                    encoded = self.options.encoding.encode(out.since(body), &mut self.scratch);
                    out.rewind(body);
                    out.put(&self.scratch);
                }
            },
        );
        encoded.inspect_err(|_| out.rewind(start))
    }

    /// Quotes or escapes the value that has been written since `start`.
    #[inline(always)]
    fn protect(&mut self, start: usize, care: Care, out: &mut Output) {
        let value = out.since(start);
        let is_mistakable = || value == self.options.null || value == b"\\." && self.cares.len() == 1;
        if care == Care::Always
            || value.iter().fold(false, |any, &byte| any | self.is_special[usize::from(byte)])
            || value.starts_with(BYTE_ORDER_MARK)
            || self.options.format == Format::Csv && is_mistakable()
        {
            self.rewrite(start, out);
        }
    }

    fn rewrite(&mut self, start: usize, out: &mut Output) {
        let &Options { format, quote, escape, .. } = self.options;
        self.scratch.clear();
        self.scratch.extend_from_slice(out.since(start));
        out.rewind(start);
        if format == Format::Csv {
            out.push(quote);
            for &byte in &self.scratch {
                if byte == quote || byte == escape {
                    out.push(escape);
                }
                out.push(byte);
            }
            return out.push(quote);
        }
        if self.scratch.starts_with(BYTE_ORDER_MARK) {
            out.push(b'\\');
        }
        for &byte in &self.scratch {
            match byte {
                _ if !self.is_special[usize::from(byte)] => out.push(byte),
                0 => out.put(b"\\000"),
                _ => out.put(&[b'\\', ESCAPES.iter().find(|it| it.1 == byte).map_or(byte, |it| it.0)]),
            }
        }
    }
}
