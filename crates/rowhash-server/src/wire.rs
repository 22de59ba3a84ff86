//! One client's messages, in and out.
//!
//! Invariant: a length is checked before its message is buffered, and output is written only when it is
//! large or the client has to be waited for. So a request that arrives whole costs one read and one write.

mod decode;
mod socket;

use std::sync::Arc;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use pgwire::messages::copy::CopyData;
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use rowhash_core::{Code, Error, Result};
use rowhash_sql::REQUEST_BYTES_MAX;

pub use self::decode::{Fields, violation};
use self::socket::Socket;
use crate::link::Link;
use crate::{Config, Tls, lock, sqlstate, tls};

/// A type and a length.
const HEADER_BYTES: usize = 5;
/// Before logon, and for messages that hold little but a name. It is PostgreSQL's limit.
const SMALL_BYTES_MAX: usize = 10_000;
/// What a Parse has besides its request: a name, and the types of 65,535 parameters.
const PARSE_EXTRA_BYTES: usize = SMALL_BYTES_MAX + (256 << 10);
/// COPY data is passed on in pieces, so its messages can be as long as PostgreSQL allows.
const COPY_BYTES_MAX: usize = 1 << 30;
const PIECE_BYTES: usize = 256 << 10;
const FULL_BYTES: usize = 128 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

/// After an error the connection is over, and every later call fails too. See [`Self::refused`] for the exception.
pub struct Wire {
    socket: Socket,
    out: BytesMut,
    message_bytes_max: usize,
    /// What is left of a CopyData, and of a message that is being skipped.
    copy_bytes: usize,
    skip_bytes: usize,
    refused: Option<u8>,
    broken: Option<Error>,
    has_left: bool,
}

/// What the session holds while the server waits for the client, which decides how long it will.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// Nothing.
    Idle,
    /// An explicit transaction, between its requests.
    InTransaction,
    /// A request that has not been synced, a COPY, or a suspended portal.
    InRequest,
}

impl Wire {
    pub fn new(link: Arc<Link>, config: &Config) -> Self {
        Self {
            socket: Socket::new(link, config),
            out: BytesMut::new(),
            message_bytes_max: config.message_bytes_max,
            copy_bytes: 0,
            skip_bytes: 0,
            refused: None,
            broken: None,
            has_left: false,
        }
    }

    /// Flushes first if it has to wait. Terminate, and the end of the input, are errors too. CopyData is joined
    /// and cut at will, as the protocol allows.
    pub fn receive(&mut self, waiting: Waiting) -> Result<PgWireFrontendMessage> {
        self.refused = None;
        self.flush_if_full()?;
        self.guard(|wire| wire.next(waiting))
    }

    /// The type of the message that [`Self::receive`] has just failed on, if the connection can go on: a Query
    /// or Parse whose request is too long or is not UTF-8.
    pub fn refused(&self) -> Option<u8> {
        self.refused
    }

    /// Only buffers it.
    pub fn send(&mut self, message: PgWireBackendMessage) -> Result<()> {
        self.guard(|wire| {
            let whole = wire.out.len();
            message.encode(&mut wire.out).map_err(|cause| {
                wire.out.truncate(whole);
                Error::new(Code::Limit, format!("cannot send a message: {cause}"))
            })
        })
    }

    /// For rows, which are written in place. Call [`Self::flush_if_full`] between whole messages.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.out
    }

    /// Waits for a slow client, up to the limit.
    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.out.len() < FULL_BYTES { self.guard(|_| Ok(())) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.guard(|wire| wire.socket.write(&mut wire.out))
    }

    /// Whether the input that has been read goes on with a Sync.
    pub fn next_is_sync(&self) -> bool {
        self.copy_bytes + self.skip_bytes == 0 && self.socket.input().starts_with(b"S\0\0\0\x04")
    }

    /// Whether the next message has come, and is an Execute of that portal.
    pub fn next_executes(&self, portal: &str) -> bool {
        let input = self.socket.input();
        let name = input.get(5..).and_then(|body| body.strip_prefix(portal.as_bytes()));
        self.copy_bytes + self.skip_bytes == 0
            && input.starts_with(b"E")
            && name.is_some_and(|rest| rest.starts_with(b"\0"))
    }

    /// Has the session's request cancelled when that time comes, unless another is set first.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *lock(&self.socket.link.deadline) = deadline;
    }

    pub fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    /// Whether the client said Terminate.
    pub fn has_left(&self) -> bool {
        self.has_left
    }

    /// Sends what is buffered and then the reason, if the client takes them soon.
    pub fn close(mut self, reason: Option<&Error>) {
        if let Some(reason) = reason {
            let _ = sqlstate::response(reason, true, None).encode(&mut self.out);
        }
        self.socket.close(&mut self.out);
    }

    /// The body of a message that has no type: a startup message, or one of the requests that stand for it.
    pub fn receive_untyped(&mut self) -> Result<Vec<u8>> {
        self.receive_small(0)
    }

    /// The body of an answer to an authentication request.
    pub fn receive_password(&mut self) -> Result<Vec<u8>> {
        match self.need(1, Waiting::Idle)?[0] {
            b'p' => self.receive_small(1),
            b'X' => Err(self.leave()),
            _ => Err(violation("the client has not logged on")),
        }
    }

    /// Whether the client opens with a TLS handshake instead of asking for one.
    pub fn sees_handshake(&mut self) -> Result<bool> {
        Ok(self.need(1, Waiting::Idle)?[0] == TLS_HANDSHAKE)
    }

    /// Answers a request for encryption, which `tls` grants.
    pub fn answer_encryption(&mut self, tls: Option<&Tls>) -> Result<()> {
        // Anyone on the path could have put it there, and it must not pass for the client's.
        if !self.socket.input().is_empty() {
            return Err(violation("unencrypted data follows the request for encryption"));
        }
        self.out.extend_from_slice(if tls.is_some() { b"S" } else { b"N" });
        self.flush()?;
        tls.map_or(Ok(()), |tls| self.socket.encrypt(tls))
    }

    /// Takes all input so far as the start of a handshake.
    pub fn encrypt_directly(&mut self, tls: &Tls) -> Result<()> {
        self.socket.encrypt(tls)?;
        self.need(1, Waiting::Idle)?;
        match self.socket.protocol() {
            Some(tls::ALPN) => Ok(()),
            _ => Err(violation("a direct TLS connection must name the ALPN protocol \"postgresql\"")),
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.socket.is_encrypted()
    }

    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        let had_refused = self.refused.is_some();
        work(self).inspect_err(|error| {
            if had_refused || self.refused.is_none() {
                (self.broken, self.refused) = (Some(error.clone()), None);
            }
        })
    }

    fn next(&mut self, waiting: Waiting) -> Result<PgWireFrontendMessage> {
        self.socket.link.check()?;
        while self.skip_bytes > 0 {
            let bytes = self.need(1, Waiting::InRequest)?.len().min(self.skip_bytes);
            self.socket.consume(bytes);
            self.skip_bytes -= bytes;
        }
        if self.copy_bytes > 0 {
            return self.copy_data();
        }
        let header = self.need(HEADER_BYTES, waiting)?;
        let (kind, length) = (header[0], length_at(header, 1));
        let bytes = match kind {
            b'Q' | b'P' | b'B' => body_bytes(length, self.message_bytes_max).map_err(|error| {
                error.hint("Send rows with COPY, or start the server with a larger --max-message-size.")
            }),
            b'd' => body_bytes(length, COPY_BYTES_MAX),
            b'C' | b'D' | b'E' | b'H' | b'S' | b'c' | b'f' => body_bytes(length, SMALL_BYTES_MAX),
            b'X' => Err(self.leave()),
            b'F' => Err(Error::new(Code::Unsupported, "the protocol's function calls are not supported")),
            _ => Err(violation(format_args!("no message has the type '{}'", kind.escape_ascii()))),
        }?;
        let is_request = matches!(kind, b'Q' | b'P');
        if is_request && bytes > REQUEST_BYTES_MAX + PARSE_EXTRA_BYTES {
            (self.refused, self.skip_bytes) = (Some(kind), HEADER_BYTES + bytes);
            let message = format!("a request can have at most {REQUEST_BYTES_MAX} bytes");
            return Err(Error::new(Code::Limit, message).hint("Split it, or send its rows with COPY."));
        }
        if kind == b'd' {
            self.socket.consume(HEADER_BYTES);
            self.copy_bytes = bytes;
            return self.copy_data();
        }
        let end = HEADER_BYTES + bytes;
        let message = decode::message(kind, &self.need(end, waiting)?[HEADER_BYTES..end]);
        self.socket.consume(end);
        if is_request && message.as_ref().is_err_and(|error| error.code() == Code::Untranslatable) {
            self.refused = Some(kind);
        }
        message
    }

    /// The next piece of the current CopyData, with any whole ones that have arrived after it.
    fn copy_data(&mut self) -> Result<PgWireFrontendMessage> {
        let mut end = self.copy_bytes.min(PIECE_BYTES);
        self.need(end, Waiting::InRequest)?;
        self.copy_bytes -= end;
        let input = self.socket.input();
        let input = &input[..input.len().min(PIECE_BYTES)];
        let mut data = Vec::with_capacity(input.len());
        data.extend_from_slice(&input[..end]);
        while let [b'd', _, _, _, _, ..] = input[end..]
            && let Some(more) = input.get(end + HEADER_BYTES..end + 1 + length_at(input, end + 1))
        {
            data.extend_from_slice(more);
            end += HEADER_BYTES + more.len();
        }
        self.socket.consume(end);
        Ok(PgWireFrontendMessage::CopyData(CopyData::new(Bytes::from(data))))
    }

    fn receive_small(&mut self, type_bytes: usize) -> Result<Vec<u8>> {
        self.socket.link.check()?;
        let start = type_bytes + 4;
        let length = length_at(self.need(start, Waiting::Idle)?, type_bytes);
        let end = start + body_bytes(length, SMALL_BYTES_MAX)?;
        let body = self.need(end, Waiting::Idle)?[start..end].to_vec();
        self.socket.consume(end);
        Ok(body)
    }

    /// The input, once there are `bytes` of it.
    fn need(&mut self, bytes: usize, waiting: Waiting) -> Result<&[u8]> {
        while self.socket.input().len() < bytes {
            // Writing may read ahead.
            self.socket.write(&mut self.out)?;
            match self.socket.input().len() {
                0 => {
                    self.socket.shrink(&mut self.out, waiting);
                    self.socket.read(waiting)?;
                }
                some if some < bytes => self.socket.read(Waiting::InRequest)?,
                _ => {}
            }
        }
        Ok(self.socket.input())
    }

    fn leave(&mut self) -> Error {
        self.has_left = true;
        Error::new(Code::Disconnected, "the client logged off")
    }
}

fn length_at(input: &[u8], at: usize) -> usize {
    u32::from_be_bytes([input[at], input[at + 1], input[at + 2], input[at + 3]]) as usize
}

/// A length counts its own four bytes.
fn body_bytes(length: usize, bytes_max: usize) -> Result<usize> {
    match length.checked_sub(4) {
        Some(bytes) if bytes <= bytes_max => Ok(bytes),
        Some(bytes) => {
            Err(violation(format_args!("a message has {bytes} bytes, and the limit is {bytes_max}")))
        }
        None => Err(violation(format_args!("a message gives its length as {length}"))),
    }
}
