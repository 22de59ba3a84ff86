//! Splits JSON objects into fields, one column for each key.
//!
//! An object's own members are found here, since a number must keep its digits and a JSON library would make it a
//! float. Strings with escapes and nested values are the library's to read.

use std::collections::HashMap;
use std::io::{self, Read};

use memchr::{memchr2, memchr2_iter};
use rowhash_core::object::name_key;
use rowhash_core::{Code, Error, Result, TableDef};
use rowhash_expr::input::{Chunk, Records, Span, not_utf8, quoted};

use super::Batch;
use crate::load::bad_input;

/// Each line of `chunk` is an object, or blank.
pub fn split(chunk: Chunk) -> Result<Batch<'static>> {
    let bytes = &chunk.bytes[..];
    let mut reader = Objects { bytes, at: 0, end: 0, copies: Vec::new(), members: Vec::new() };
    let (mut keys, mut columns) = (Keys::default(), Vec::<Vec<Span>>::new());
    let (mut rows, mut misfits, mut absent, mut start) = (Vec::new(), Vec::new(), Vec::<Vec<u32>>::new(), 0);
    for end in memchr2_iter(b'\n', b'\r', bytes).chain([bytes.len()]) {
        let line = Span::new(std::mem::replace(&mut start, end + 1), end);
        let text = line.of(bytes).unwrap_or_default();
        if text.trim_ascii().is_empty() {
            continue;
        }
        let read = not_utf8(text).map_or_else(|| reader.object(line).ok_or_else(|| fault(text)), Err);
        let positions = match read.and_then(|()| keys.positions(&reader)) {
            Ok(positions) => positions,
            Err(error) => {
                misfits.push((line, error));
                continue;
            }
        };
        let known = positions.iter().map(|&position| position + 1).fold(columns.len(), usize::max);
        columns.resize_with(known, || vec![Span::NULL; rows.len()]);
        absent.resize_with(known, || Vec::from_iter(0..rows.len() as u32));
        positions
            .iter()
            .zip(&reader.members)
            .for_each(|(&position, &(_, value))| columns[position].push(value));
        if positions.len() < known {
            for (column, absent) in
                columns.iter_mut().zip(&mut absent).filter(|(it, _)| it.len() == rows.len())
            {
                column.push(Span::NULL);
                absent.push(rows.len() as u32);
            }
        }
        rows.push(line);
    }
    keys.names.truncate(columns.len());
    let copies = reader.copies;
    Ok(Batch {
        records: Records::of(chunk, &copies, columns.concat(), rows, misfits),
        names: keys.names.into(),
        absent,
    })
}

/// The library's account of a line that is not an object.
#[cold]
fn fault(line: &[u8]) -> Error {
    let cause = match serde_json::from_slice::<serde_json::Value>(line) {
        Ok(_) => "it is some other value".into(),
        Err(cause) => cause.to_string().replace(" at line 1 column ", " at character "),
    };
    bad_input(format!("{} is not a JSON object: {cause}", quoted(line)))
}

/// The keys that a chunk has had. Those that differ only in case are one.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    known: HashMap<Vec<u8>, usize>,
    /// For each member of the last object.
    positions: Vec<usize>,
}

impl Keys {
    fn positions(&mut self, reader: &Objects) -> Result<&[usize]> {
        let keys = reader.members.iter().map(|&(key, _)| reader.text(key));
        if keys.clone().eq(self.positions.iter().map(|&position| self.names[position].as_bytes())) {
            return Ok(&self.positions);
        }
        let mut positions = Vec::new();
        for key in keys {
            let name = String::from_utf8_lossy(key);
            let position = *self.known.get(&name_key(&name)).unwrap_or(&self.names.len());
            if position == TableDef::COLUMNS_MAX {
                let message =
                    format!("there are more keys than the {} columns of a table", TableDef::COLUMNS_MAX);
                return Err(Error::new(Code::Limit, message));
            }
            if position == self.names.len() {
                self.known.insert(name_key(&name), position);
                self.names.push(name.into());
            } else if positions.contains(&position) {
                return Err(bad_input(format!("the object has the key {} twice", quoted(key))));
            }
            positions.push(position);
        }
        self.positions = positions;
        Ok(&self.positions)
    }
}

struct Objects<'a> {
    bytes: &'a [u8],
    /// What is left of the line.
    at: usize,
    end: usize,
    /// The strings that had escapes. Each follows a quote, as it would in the chunk.
    copies: Vec<u8>,
    /// The keys and values of the last object.
    members: Vec<(Span, Span)>,
}

impl Objects<'_> {
    fn object(&mut self, line: Span) -> Option<()> {
        (self.at, self.end) = (line.start(), line.start() + line.len());
        self.members.clear();
        self.skip(b'{').then_some(())?;
        while !self.skip(b'}') {
            (self.members.is_empty() || self.skip(b',')).then_some(())?;
            let key = (self.peek()? == b'"').then(|| self.string())??;
            let value = self.skip(b':').then(|| self.value())??;
            self.members.push((key, value));
        }
        // Lines that were cut from a list keep their commas.
        self.skip(b',');
        self.peek().is_none().then_some(())
    }

    /// The next byte that is no blank.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        self.at = self.end - self.bytes[self.at..self.end].trim_ascii_start().len();
        self.bytes[..self.end].get(self.at).copied()
    }

    #[inline(always)]
    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// A nested value is its own text.
    fn value(&mut self) -> Option<Span> {
        let first = self.peek()?;
        let (start, rest) = (self.at, &self.bytes[self.at..self.end]);
        self.at += match first {
            b'"' => return self.string(),
            b'{' | b'[' => Self::leading::<serde_json::Value>(rest)?.1,
            _ => rest
                .iter()
                .take_while(|&&byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
                .count(),
        };
        match &self.bytes[start..self.at] {
            b"null" => Some(Span::NULL),
            // Python writes the last three. They are no numbers, and are refused or kept as text later.
            b"true" | b"false" | [b'{' | b'[', ..] | b"NaN" | b"Infinity" | b"-Infinity" => {
                Some(Span::new(start, self.at))
            }
            text => is_number(text).then(|| Span::new(start, self.at)),
        }
    }

    #[inline]
    fn string(&mut self) -> Option<Span> {
        let (start, rest) = (self.at + 1, &self.bytes[self.at..self.end]);
        let length = memchr2(b'"', b'\\', &rest[1..])?;
        if rest[1 + length] == b'"' {
            self.at = start + length + 1;
            return Some(Span::new(start, start + length));
        }
        let (text, length) = Self::leading::<String>(rest)?;
        self.at += length;
        self.copies.push(b'"');
        self.copies.extend_from_slice(text.as_bytes());
        let end = self.bytes.len() + self.copies.len();
        Some(Span::new(end - text.len(), end))
    }

    /// The value that `text` starts with, and its length.
    fn leading<T: serde::de::DeserializeOwned>(text: &[u8]) -> Option<(T, usize)> {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        Some((values.next()?.ok()?, values.byte_offset()))
    }

    fn text(&self, span: Span) -> &[u8] {
        match span.start().checked_sub(self.bytes.len()) {
            Some(start) => &self.copies[start..][..span.len()],
            None => &self.bytes[span.start()..][..span.len()],
        }
    }
}

fn is_number(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..])
        && (text.iter().all(u8::is_ascii_digit)
            || str::from_utf8(text).is_ok_and(|it| it.parse::<f64>().is_ok()))
}

/// Whether text that starts so is a list, or objects of several lines each.
pub fn is_document(opening: &[u8]) -> bool {
    let first_line = opening.trim_ascii_start().split(|&byte| byte == b'\n' || byte == b'\r').next();
    matches!(first_line.unwrap_or_default().trim_ascii(), [b'[', ..] | b"{")
}

/// Gives a document's objects one to a line.
pub struct OnLines<R> {
    reader: R,
    /// Counts brackets and braces, but not those of a list around the objects.
    depth: usize,
    is_in_list: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl<R> OnLines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, depth: 0, is_in_list: false, is_in_string: false, is_escaped: false }
    }
}

impl<R: Read> Read for OnLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        if read == 0 && !buffer.is_empty() && self.is_in_list {
            return Err(io::Error::other("the list of objects is never closed"));
        }
        for byte in &mut buffer[..read] {
            let is_between = self.depth == 0 && !self.is_in_string;
            match *byte {
                b',' if is_between && self.is_in_list => *byte = b'\n',
                b'[' if is_between && !self.is_in_list => (self.is_in_list, *byte) = (true, b' '),
                b']' if is_between && self.is_in_list => (self.is_in_list, *byte) = (false, b'\n'),
                b'\n' if is_between && !self.is_in_list => {}
                // Within a string it is no JSON, and parts the object so that this is seen.
                b'\n' | b'\r' if !self.is_in_string => *byte = b' ',
                b'"' if !self.is_escaped => self.is_in_string = !self.is_in_string,
                b'{' | b'[' if !self.is_in_string => self.depth += 1,
                b'}' | b']' if !self.is_in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.is_escaped = self.is_in_string && *byte == b'\\' && !self.is_escaped;
        }
        Ok(read)
    }
}
