//! Reads the bodies of a client's messages.
//!
//! pgwire's own decoders panic on a short body, read on into the next message, and replace bytes that are not
//! UTF-8. Invariant: a body is accepted only if its fields fill it exactly, and text is never altered.

use std::fmt::Display;

use bytes::Bytes;
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::copy::{CopyDone, CopyFail};
use pgwire::messages::extendedquery::{Bind, Close, Describe, Execute, Flush, Parse, Sync};
use pgwire::messages::simplequery::Query;
use rowhash_core::{Code, Error, Result};

pub fn violation(what: impl Display) -> Error {
    Error::new(Code::Protocol, format!("protocol violation: {what}"))
}

pub fn message(kind: u8, body: &[u8]) -> Result<Message> {
    let mut fields = Fields(body);
    let message = match kind {
        b'Q' => Message::Query(Query::new(fields.text()?.into())),
        b'P' => Message::Parse(Parse::new(
            fields.name()?,
            fields.text()?.into(),
            fields.list(|fields| fields.array().map(u32::from_be_bytes))?,
        )),
        b'B' => Message::Bind(Bind::new(
            fields.name()?,
            fields.name()?,
            fields.list(Fields::format)?,
            fields.list(|fields| Ok(fields.value()?.map(Bytes::copy_from_slice)))?,
            fields.list(Fields::format)?,
        )),
        b'D' => Message::Describe(Describe::new(fields.target()?, fields.name()?)),
        b'C' => Message::Close(Close::new(fields.target()?, fields.name()?)),
        b'E' => Message::Execute(Execute::new(fields.name()?, i32::from_be_bytes(fields.array()?))),
        b'H' => Message::Flush(Flush::new()),
        b'S' => Message::Sync(Sync::new()),
        b'c' => Message::CopyDone(CopyDone::new()),
        // The reason is only quoted back, and may be in the language of the client's machine.
        b'f' => Message::CopyFail(CopyFail::new(String::from_utf8_lossy(fields.terminated()?).into())),
        _ => return Err(violation("a message is out of place")),
    };
    fields.end().map(|()| message)
}

/// What is left of a body.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.terminated()?).map_err(|cause| {
            let message = format!("the client's text is not UTF-8 at byte {}", cause.valid_up_to() + 1);
            Error::new(Code::Untranslatable, message).hint("Set the client's encoding to UTF8.")
        })
    }

    /// Bytes after their length, which is -1 for a null.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match u32::from_be_bytes(self.array()?) {
            u32::MAX => Ok(None),
            bytes => self.0.split_off(..bytes as usize).map(Some).ok_or_else(too_short),
        }
    }

    pub fn end(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(violation("a message goes on after its last field")) }
    }

    fn terminated(&mut self) -> Result<&'a [u8]> {
        let end = memchr::memchr(0, self.0).ok_or_else(|| violation("a string has no terminator"))?;
        let bytes = &self.0[..end];
        self.0 = &self.0[end + 1..];
        Ok(bytes)
    }

    fn name(&mut self) -> Result<Option<String>> {
        let name = self.text()?;
        Ok((!name.is_empty()).then(|| name.into()))
    }

    fn format(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    fn target(&mut self) -> Result<u8> {
        match self.array()? {
            [target @ (b'S' | b'P')] => Ok(target),
            _ => Err(violation("a message names neither a statement nor a portal")),
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..u16::from_be_bytes(self.array()?)).map(|_| item(self)).collect()
    }
}

fn too_short() -> Error {
    violation("a message ends before its last field")
}
