//! Splits a piece of text or CSV into rows and fields, by PostgreSQL's rules.
//!
//! These differ from RFC 4180's: a quote opens wherever it stands in a field, and NULL is a word of the
//! client's choice.

use memchr::{memchr, memchr2};
use rowhash_core::Error;
use rowhash_core::vector::Pool;
use rowhash_expr::input::find_any;

use super::columns::Fields;
use super::cut::Piece;
use super::encoding::BYTE_ORDER_MARK;
use super::options::{Format, Options};
use super::{Fault, bad_input};
use crate::values::utf8;

/// What FORCE_NULL and FORCE_NOT_NULL say of a column.
#[derive(Clone, Copy)]
pub struct Nulls {
    pub when_quoted: bool,
    pub when_bare: bool,
}

pub struct Splitter<'a> {
    bytes: &'a [u8],
    is_last: bool,
    options: &'a Options,
    /// Where the next row starts.
    at: usize,
    /// Whether lines end with CR alone, once one has ended.
    ends_with_return: Option<bool>,
    /// A field without its quotes or escapes.
    plain: Vec<u8>,
}

impl<'a> Splitter<'a> {
    /// The piece is UTF-8.
    pub fn new(piece: &'a Piece, options: &'a Options) -> Self {
        let at = if piece.is_first && piece.bytes.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        Self {
            bytes: &piece.bytes,
            is_last: piece.is_last,
            options,
            at,
            ends_with_return: None,
            plain: Vec::new(),
        }
    }

    /// The fields of the next row, however many they are, up to `most`. `None` at the end.
    pub fn names(&mut self, most: usize) -> Result<Option<Pool>, Fault> {
        if self.is_at_end()? {
            return Ok(None);
        }
        let mut names = Pool::default();
        loop {
            let name = self.field(Nulls { when_quoted: false, when_bare: false })?;
            if names.len() < most {
                names.push(name.unwrap_or_default());
            }
            if self.ends_row()? {
                return Ok(Some(names));
            }
        }
    }

    /// Up to `most` rows as the fields of each column, and the offset of each row.
    pub fn rows(&mut self, nulls: &[Nulls], most: usize) -> Result<(Vec<Fields>, Vec<usize>), Fault> {
        let (mut columns, mut starts) = (Vec::from_iter(nulls.iter().map(|_| Fields::default())), Vec::new());
        while starts.len() < most && !self.is_at_end()? {
            // With one column, an empty line is a value.
            if matches!(self.bytes[self.at], b'\n' | b'\r') && nulls.len() > 1 {
                self.ends_row()?;
                continue;
            }
            let offset = self.at;
            for (column, (fields, &rule)) in columns.iter_mut().zip(nulls).enumerate() {
                fields.push(self.field(rule).map_err(|fault| Fault { column: Some(column), ..fault })?);
                if self.ends_row()? != (column + 1 == nulls.len()) {
                    return Err(self.ragged(offset, nulls.len()));
                }
            }
            starts.push(offset);
        }
        Ok((columns, starts))
    }

    /// psql ends the data of a script with a line of `\.`.
    #[inline(always)]
    fn is_at_end(&self) -> Result<bool, Fault> {
        match &self.bytes[self.at..] {
            [b'\\', b'.', rest @ ..] if matches!(rest, [] | [b'\n' | b'\r', ..]) => {
                if self.is_last && rest.trim_ascii().is_empty() {
                    return Ok(true);
                }
                Err(self.fault(
                    bad_input("data follows the line \\. that ends it")
                        .hint("Quote or escape it if it is a value."),
                ))
            }
            rest => Ok(rest.is_empty()),
        }
    }

    /// Reads up to the next delimiter or line break. `None` is NULL.
    #[inline(always)]
    fn field(&mut self, nulls: Nulls) -> Result<Option<&[u8]>, Fault> {
        let &Options { format, delimiter, quote, .. } = self.options;
        let (start, special) = (self.at, if format == Format::Csv { quote } else { b'\\' });
        let end = find_any(self.bytes, start, [delimiter, special, b'\n', b'\r']);
        if self.bytes.get(end) == Some(&special) {
            return if format == Format::Csv {
                self.quoted_field(end, nulls)
            } else {
                self.escaped_field(end, nulls)
            };
        }
        self.at = end;
        Ok(Some(&self.bytes[start..end]).filter(|&text| !(nulls.when_bare && self.is_null(text))))
    }

    #[inline(always)]
    fn is_null(&self, text: &[u8]) -> bool {
        text.len() == self.options.null.len() && text.iter().eq(&self.options.null)
    }

    /// `at` is that of the field's first backslash.
    fn escaped_field(&mut self, mut at: usize, nulls: Nulls) -> Result<Option<&[u8]>, Fault> {
        while self.bytes.get(at) == Some(&b'\\') {
            if at + 1 == self.bytes.len() {
                return Err(self.fault(bad_input("the data ends with a backslash")));
            }
            at = find_any(self.bytes, at + 2, [self.options.delimiter, b'\\', b'\n', b'\r']);
        }
        let written = &self.bytes[self.at..at];
        let is_null = nulls.when_bare && self.is_null(written);
        if !is_null {
            self.plain.clear();
            unescape(written, &mut self.plain);
            utf8(&self.plain).map_err(|error| self.fault(error))?;
        }
        self.at = at;
        Ok((!is_null).then_some(&self.plain))
    }

    /// `at` is that of the field's first quote.
    fn quoted_field(&mut self, mut at: usize, nulls: Nulls) -> Result<Option<&[u8]>, Fault> {
        let (bytes, &Options { delimiter, quote, escape, .. }) = (self.bytes, self.options);
        self.plain.clear();
        self.plain.extend_from_slice(&bytes[self.at..at]);
        while bytes.get(at) == Some(&quote) {
            loop {
                let Some(length) = memchr2(quote, escape, &bytes[at + 1..]) else {
                    let hint = "Put a value that contains a quote in quotes, and double the one inside.";
                    return Err(self.fault(bad_input("a quote is opened and never closed").hint(hint)));
                };
                self.plain.extend_from_slice(&bytes[at + 1..][..length]);
                at += 1 + length;
                match bytes[at..] {
                    [first, next, ..] if first == escape && (next == quote || next == escape) => at += 1,
                    [first, ..] if first == quote => break,
                    _ => {}
                }
                self.plain.push(bytes[at]);
            }
            let end = find_any(bytes, at + 1, [delimiter, quote, b'\n', b'\r']);
            self.plain.extend_from_slice(&bytes[at + 1..end]);
            at = end;
        }
        self.at = at;
        Ok(Some(&self.plain[..]).filter(|&text| !(nulls.when_quoted && self.is_null(text))))
    }

    /// Steps over what follows a field.
    #[inline(always)]
    fn ends_row(&mut self) -> Result<bool, Fault> {
        let (length, is_return) = match self.bytes[self.at..] {
            [] => return Ok(true),
            [b'\n', ..] => (1, false),
            [b'\r', b'\n', ..] => (2, false),
            [b'\r', ..] => (1, true),
            _ => {
                self.at += 1;
                return Ok(false);
            }
        };
        if *self.ends_with_return.get_or_insert(is_return) != is_return {
            let hint =
                "Quote a line break that is part of a value, or in the text format write it as \\r or \\n.";
            return Err(self.fault(
                bad_input("some lines end with a carriage return alone, and others do not").hint(hint),
            ));
        }
        self.at += length;
        Ok(true)
    }

    #[cold]
    fn ragged(&mut self, offset: usize, wanted: usize) -> Fault {
        self.at = offset;
        let found = match self.names(rowhash_core::TableDef::COLUMNS_MAX + 1) {
            Ok(fields) => fields.map_or(0, |fields| fields.len()),
            Err(fault) => return fault,
        };
        let delimiter = char::from(self.options.delimiter);
        let error = bad_input(format!("expected {wanted} fields and found {found}")).hint(format!(
            "Fields are separated by {delimiter:?}. Check FORMAT, DELIMITER and the list of columns."
        ));
        Fault { error, offset, column: None }
    }

    #[cold]
    fn fault(&self, error: Error) -> Fault {
        Fault { error, offset: self.at, column: None }
    }
}

/// The escapes of the text format, each with the byte that it stands for.
pub const ESCAPES: [(u8, u8); 6] =
    [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)];

/// Besides [`ESCAPES`] there are `\ooo` and `\xhh`. After a backslash, any other byte stands for itself.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr(b'\\', text).filter(|at| at + 1 < text.len()) {
        out.extend_from_slice(&text[..at]);
        let number = |from: usize, radix: u32, most: usize| {
            let digits = text[from..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
            digits.fold((0, from), |(value, end), digit| ((u32::from(value) * radix + digit) as u8, end + 1))
        };
        let (byte, end) = match text[at + 1..] {
            [b'0'..=b'7', ..] => number(at + 1, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => number(at + 2, 16, 2),
            _ => (ESCAPES.iter().find(|it| it.0 == text[at + 1]).map_or(text[at + 1], |it| it.1), at + 2),
        };
        out.push(byte);
        text = &text[end..];
    }
    out.extend_from_slice(text);
}
